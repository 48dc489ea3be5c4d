"""Spreadsheets of Excel and OpenDocument, through calamine."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from kohonen_rs.tables.reading.grid import HEAD_ROWS, Grid
from kohonen_rs.tables.reading.layout import Record
from kohonen_rs.tables.reading.source import Options, listing

_XML_BYTES = 1 << 22
_FORMULA = re.compile(rb"<c ([^>]*)>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?")
"""A cell with a formula: its attributes, and its saved result."""
_PLACE = re.compile(rb'\br="([A-Z]+)(\d+)"')


class Workbook(Grid):
    """The sheet that the user names, or the only one with a table of numbers."""

    ragged = True

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        with self._errors(), path.open("rb") as file:
            self._book = CalamineWorkbook.from_filelike(file)
        self._sheet = self._choose()
        if len(self._book.sheet_names) > 1:
            self.notes["sheet"] = f"read the sheet {self._sheet.name!r}"
        with self._errors():
            unsaved = _uncalculated(path, self._sheet.name, options.skip_rows)
        if unsaved:
            raise self.error(
                f"the formula in {unsaved[0]}{unsaved[1]} has no saved result; recalculate the "
                f"workbook in a spreadsheet program and save it, or pass --skip-row {unsaved[1]}"
            )
        # Only numbers that are stored as text have a decimal mark.
        columns = zip(*islice(self._sheet.iter_rows(), HEAD_ROWS), strict=True)
        texts = ([cell for cell in column if isinstance(cell, str)] for column in columns)
        self._find_decimal([pa.array(text, pa.string()) for text in texts])
        self.expected_rows = self._sheet.height
        self._lay_out()

    def _choose(self) -> Any:
        sheets = [s for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        if self.options.sheet is not None:
            if self.options.sheet not in names:
                raise self.error(f"it has no sheet {self.options.sheet!r}: {listing(names)}")
            return self._load(self.options.sheet)
        shown = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible] or names
        if not shown:
            raise self.error("it has no sheet of cells")
        if len(shown) == 1:
            return self._load(shown[0])
        heads = ((name, islice(self._rows(self._load(name)), HEAD_ROWS)) for name in shown)
        rows = {name: sum(record.numbers > 0 for record in head) for name, head in heads}
        if len(tables := [name for name in shown if rows[name] > 1]) > 1:
            raise self.error(f"several sheets hold tables ({listing(tables)}); pass --sheet NAME")
        return self._load(max(shown, key=rows.__getitem__))

    def _load(self, name: str) -> Any:
        with self._errors():
            return self._book.get_sheet_by_name(name, load_merged_cells=False)

    def _records(self) -> Iterator[Record]:
        return self._rows(self._sheet)

    def _rows(self, sheet: Any) -> Iterator[Record]:
        with self._errors():
            for row, cells in enumerate(sheet.iter_rows(preserve_errors=True), 1):
                if cells.count("") < len(cells):
                    yield Record(row, list(map(self._text, cells)))

    def _text(self, value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", self.decimal or ".")
        if isinstance(value, bool):
            return str(value).upper()
        return value.value if isinstance(value, CellError) else str(value)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # A panic in calamine's Rust is no `Exception`.
            raise self.error(f"it cannot be read as a workbook ({error})") from error


def _uncalculated(path: Path, sheet: str, skipped: tuple[int, ...]) -> tuple[str, int] | None:
    """The column and row of a formula in an .xlsx file that was never calculated.

    calamine shows only results. Libraries that cannot calculate save none, or else save 0 for
    every formula and ask for a calculation on opening.
    """
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return None
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(e for e in book.iterfind("{*}sheets/*") if e.get("name") == sheet)
        link = next(value for key, value in entry.attrib.items() if key.endswith("}id"))
        target = next(e.attrib["Target"] for e in links if e.get("Id") == link)
        is_stale = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
        zeros: dict[bytes, int] = {}
        with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as xml:
            rest = b""
            while block := xml.read(_XML_BYTES):
                rows, _, rest = (rest + block).rpartition(b"row>")
                rows = rows.replace(b"<x:", b"<").replace(b"</x:", b"</")  # as .NET writes tags
                for attributes, result in _FORMULA.findall(rows):
                    if not (place := _PLACE.search(attributes)) or int(place[2]) in skipped:
                        continue
                    column, row = place.groups()
                    if not result and b't="str"' not in attributes:
                        return column.decode(), int(row)
                    # A column's first row is kept only while all of its results are 0.
                    zeros[column] = zeros.get(column, int(row)) * (result == b"0")
    return next(((c.decode(), row) for c, row in zeros.items() if row and is_stale), None)

"""Excel workbooks."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa
from openpyxl.cell.read_only import EMPTY_CELL

from kohonen_rs.tables.reading.grid import Grid
from kohonen_rs.tables.reading.header import Record
from kohonen_rs.tables.reading.numbers import Array, looks_like_number
from kohonen_rs.tables.reading.source import Options, listing


class Workbook(Grid):
    """The sheet that the user names, or the only one with a table of numbers."""

    ragged = True

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        with self._opened(values=True) as book:
            sheets = {sheet.title: sheet.sheet_state == "visible" for sheet in book.worksheets}
        self.sheet = self._choose(sheets)
        if len(sheets) > 1:
            self.notes["sheet"] = f"read the sheet {self.sheet!r}"
        self._find_decimal(self._typed_text(), None)
        head = self._head(self._records())
        self._lay_out(head, self._find_header(head))

    def _choose(self, sheets: dict[str, bool]) -> str:
        if self.options.sheet is not None:
            if self.options.sheet not in sheets:
                raise self.error(f"it has no sheet {self.options.sheet!r}: {listing(list(sheets))}")
            return self.options.sheet
        visible = [name for name, shown in sheets.items() if shown] or list(sheets)
        if not visible:
            raise self.error("it has no sheet of cells")
        if len(visible) == 1:
            return visible[0]
        rows = {name: self._rows_with_numbers(name) for name in visible}
        if len(tables := [name for name in visible if rows[name] > 1]) > 1:
            raise self.error(f"several sheets hold tables ({listing(tables)}); pass --sheet NAME")
        return max(visible, key=rows.__getitem__)

    def _rows_with_numbers(self, sheet: str) -> int:
        head = islice(self._rows(sheet, values=True), 200)
        return sum(any(looks_like_number(self._text(cell.value)) for cell in row) for row in head)

    def _typed_text(self) -> list[Array]:
        """The first cells of each column that are stored as text, as numbers sometimes are."""
        head = islice(self._rows(self.sheet, values=True), 200)
        columns = zip_longest(*([cell.value for cell in row] for row in head))
        texts = ([value for value in column if isinstance(value, str)] for column in columns)
        return [pa.array(text, pa.string()) for text in texts]

    def _records(self) -> Iterator[Record]:
        # A formula without a saved result looks like an empty cell, until the formulas are read.
        formulas = enumerate(self._rows(self.sheet, values=False), 1)
        for row, cells in enumerate(self._rows(self.sheet, values=True), 1):
            void = [i for i, cell in enumerate(cells) if _is_void(cell)]
            if void and row not in self.options.skip_rows:
                written = next(found for number, found in formulas if number == row)
                if unsaved := [written[i].coordinate for i in void if written[i].data_type == "f"]:
                    raise self.error(
                        f"the formula in {unsaved[0]} has no saved result; open the workbook in a "
                        f"spreadsheet program and save it again, or pass --skip-row {row}"
                    )
            yield Record(row, [self._text(cell.value) for cell in cells])

    def _text(self, value: Any) -> str:
        if isinstance(value, float):
            return repr(value).replace(".", self.notation.decimal)
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return str(value.date())
        return "" if value is None else str(value)

    def _rows(self, name: str, values: bool) -> Iterator[tuple[Any, ...]]:
        with self._opened(values) as book:
            book[name].reset_dimensions()  # Some programs state a wrong size.
            yield from book[name].iter_rows()

    @contextmanager
    def _opened(self, values: bool) -> Iterator[Any]:
        with self.path.open("rb") as file:
            try:
                with warnings.catch_warnings(action="ignore"):  # about styles and extensions
                    book = openpyxl.load_workbook(file, read_only=True, data_only=values)
                with closing(book):
                    yield book
            except MemoryError:
                raise
            except Exception as error:  # openpyxl lets through whatever its parsers raise.
                raise self.error(f"it is damaged or is not an .xlsx workbook ({error})") from error


def _is_void(cell: Any) -> bool:
    return cell.value is None and cell is not EMPTY_CELL and cell.data_type == "n"

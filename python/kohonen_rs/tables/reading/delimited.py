"""CSV and its relatives.

pyarrow parses the file for as long as its rows are regular. From the first batch with a row of
another length or a line break in a cell, the slower `csv` module takes over.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from kohonen_rs.support.text import text_lines
from kohonen_rs.tables.reading.grid import Grid
from kohonen_rs.tables.reading.layout import Record, is_blank, usual
from kohonen_rs.tables.reading.numbers import Array, looks_like_number
from kohonen_rs.tables.reading.source import Batch, Options

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_SEPARATOR_WORDS = {"tab": "\t", r"\t": "\t", "space": " "}
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)', re.ASCII)
_ONE_LINE = re.compile(rb"[^\r\n]*\r?\n")
_NEARLY_ALL = 0.9
_BLOCK_BYTES = 4 << 20
_LONGEST_CELL = 1 << 26
"""In characters. The `csv` module's own limit is too small for a country's outline."""


class _Split(NamedTuple):
    """How well a separator splits the first rows."""

    regular: float
    """The share of rows that have the usual length."""
    numeric: float
    """The share of cells that are numbers."""


class Delimited(Grid):
    """A text file with a separator between cells. The separator " " is any run of blanks."""

    separator: str

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        given = _SEPARATOR_WORDS.get(options.separator or "", options.separator)
        if given is not None and not re.fullmatch(r"[\t -!#-~]", given):
            raise ValueError(f"--separator must be one ASCII character; got {given!r}")
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        self._aligned: NDArray[np.intp] | None = None
        self.separator = given or self._find_separator()
        if self.separator == " ":
            self._aligned = self._find_alignment()
        first = self._lay_out()
        self._find_decimal(first.columns)
        if (self.separator != "," or self.decimal == ",") and self.width > 1:
            between = _SEPARATORS.get(self.separator, repr(self.separator))
            marks = "commas" if self.decimal == "," else "points"
            self.notes["format"] = f"read with {between} between cells, and decimal {marks}"
        row_bytes = np.mean([len(",".join(record.cells)) + 1 for record in self._layout.rows])
        self.expected_rows = int(path.stat().st_size / row_bytes)

    def _records(self) -> Iterator[Record]:
        return self._parse(self.separator, strict=True)

    def _parse(self, separator: str, strict: bool, skipped: int = 0) -> Iterator[Record]:
        lines = islice(text_lines(self.path, self.options.encoding), skipped, None)
        if separator == " ":
            yield from map(self._split_at_blanks, enumerate(lines, skipped + 1))
            return
        # Leading comments are parsed one by one, since a quote in them need not be closed.
        for text in lines:
            if not text.startswith("# "):
                lines = chain([text], lines)  # type: ignore[assignment]
                break
            skipped += 1
            yield Record(skipped, next(csv.reader([text.rstrip()], delimiter=separator)))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        line = skipped
        try:
            for row, cells in enumerate(reader, skipped + 1):
                line = skipped + reader.line_num
                yield Record(row, cells)
        except csv.Error as error:
            raise self.error(
                f"the row that starts on line {line + 1} cannot be read ({error}); "
                "look there for a quote that is not closed, or pass --separator"
            ) from None

    def _split_at_blanks(self, line: tuple[int, str]) -> Record:
        """In aligned columns, a word's place tells where a cell is empty or has several words."""
        row, text = line
        plain = text.isascii() and '"' not in text
        cells = (
            text.split() if plain else [a.replace('""', '"') or b for a, b in _WORD.findall(text)]
        )
        record, spans = Record(row, cells), self._aligned
        if spans is None or len(cells) == len(spans) or "  " not in text or record.is_comment:
            return record
        placed = [""] * len(spans)
        for cell, word in zip(cells, _WORD.finditer(text.expandtabs()), strict=False):
            overlap = np.minimum(spans[:, 1], word.end()) - np.maximum(spans[:, 0], word.start())
            placed[overlap.argmax()] += f" {cell}"
        return Record(row, [cell.strip() for cell in placed])

    def _find_alignment(self) -> NDArray[np.intp] | None:
        """Where each column starts and ends in a line, if the columns keep clear of each other."""
        if not (head := [r for r in self._head(self._records()) if r.numbers and not r.is_comment]):
            return None
        length, rows = usual(head, lambda record: len(record.cells)), {r.row for r in head}
        lines = enumerate(islice(text_lines(self.path, self.options.encoding), head[-1].row), 1)
        found = ([w.span() for w in _WORD.finditer(t.expandtabs())] for n, t in lines if n in rows)
        words = np.array([spans for spans in found if len(spans) == length]).reshape(-1, length, 2)
        if not len(words):
            return None
        starts, ends = words[..., 0].min(axis=0), words[..., 1].max(axis=0)
        return np.column_stack([starts, ends]) if (ends[:-1] <= starts[1:]).all() else None

    def _cells(self) -> Iterator[Batch]:
        row, skipped = self.first_row, 0
        if self.options.encoding is None and self.separator != " ":
            with suppress(pa.ArrowInvalid):
                for columns in self._regular_batches():
                    count = len(columns[0])
                    yield Batch(np.arange(row, row + count), [*columns, pa.repeat("", count)])
                    row, skipped = row + count, row + count - 1
                return
        records = self._parse(self.separator, strict=True, skipped=skipped)
        yield from self._gather(record for record in records if record.row >= row)

    def _regular_batches(self) -> Iterator[list[Array]]:
        """Raises `ArrowInvalid` where a row is not one line with a cell for each column.

        pyarrow's own stream would read 32 blocks ahead, so it is given one at a time.
        """
        names = list(map(str, range(self.width)))
        size = min(max(_BLOCK_BYTES, 1024 * self.width), 16 * _BLOCK_BYTES)
        options = (
            arrow_csv.ReadOptions(column_names=names, block_size=3 * size, use_threads=False),
            arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        with self.path.open("rb") as file:
            for record in islice(self._records(), self.first_row - 1):
                line = file.readline(size)
                if not _ONE_LINE.fullmatch(line) or any("\n" in cell for cell in record.cells):
                    raise pa.ArrowInvalid("a row above the data is not one line")
            while block := file.read(size) + file.readline(size):
                if not block.endswith(b"\n") and file.peek(1):
                    raise pa.ArrowInvalid("a line does not end")
                table = arrow_csv.read_csv(pa.BufferReader(block), *options)
                for batch in table.to_batches():
                    if b'"' in block and any(map(_needs_care, batch.columns)):
                        raise pa.ArrowInvalid("a cell needs the csv module")
                    yield batch.columns

    def _find_separator(self) -> str:
        """The one that gives rows of equal length with the most numbers; on a tie, the first."""
        splits = {}
        for separator in _SEPARATORS:
            with suppress(ValueError):
                if split := _judge(self._head(self._parse(separator, strict=False))):
                    splits[separator] = split
        blanks = splits.pop(" ", None)
        if not splits:
            return " " if blanks else "\t"
        best = max(splits, key=lambda separator: sum(splits[separator]))
        other = splits[best]
        # Blanks also split dates and names such as "Lot 7", so more numbers alone do not count.
        if blanks and sum(blanks) > sum(other) and blanks.regular >= other.regular:
            clearly = (
                blanks.regular > other.regular or not other.numeric or blanks.numeric > _NEARLY_ALL
            )
            return " " if clearly else best
        return best

    def _fit_header(self, header: Record | None, body: list[Record]) -> Record | None:
        data = [record.cells for record in body if self._layout.is_data(record)]
        # Where no number has a point, a cell too many may be the end of one with a decimal comma.
        no_points = self.decimal != "." and not any("." in cell for row in data for cell in row)
        ends = (looks_like_number(",".join(row[-2:])) for row in data)
        may_be_split = self.separator == "," and no_points and bool(data) and all(ends)
        if header is None:
            titled = (
                self._layout.rows[0].row < self.first_row and len(self._layout.rows[0].cells) < 2
            )
            if may_be_split and titled and self._layout.length == 2 and not self.options.separator:
                raise self.error(
                    "it could be one column with decimal commas, or two columns; "
                    "pass --separator ';' for one, or --separator ',' for two"
                )
            return None
        if data and all(len(row) == len(header.cells) + 1 for row in data):
            # A program that puts text in quotes would do the same for a number with a comma.
            lines = islice(text_lines(self.path, self.options.encoding), header.row, None)
            if may_be_split and not next(lines).startswith('"'):
                raise self.error(
                    "each row has a cell outside the table's columns; pass --decimal '.' if the "
                    "first column only lacks a name, or else put numbers with commas in quotes"
                )
            # R leaves out the name of the column of row names, which all differ.
            names = {row[0] for row in data if not re.fullmatch(r"-?\d+[.,]\d*", row[0])}
            if len(names) == len(data) and not all(is_blank(row[-1]) for row in data):
                self.notes["row names"] = "the header is one name short: column 1 gets none"
                return Record(header.row, ["", *header.cells])
        is_title = self.separator == " " and len(header.cells) != self._layout.length
        return None if is_title and self.options.header_row is None else header


def _judge(head: list[Record]) -> _Split | None:
    """None if the usual row is not split at all."""
    rows = [record for record in head if not record.is_comment]
    if not rows or (length := usual(rows, lambda record: len(record.cells))) < 2:
        return None
    regular = [record for record in rows if len(record.cells) == length]
    # Split at blanks, "1, 2" would give two numbers as well.
    later = regular[len(regular) // 2 :]
    numbers = sum(
        record.numbers - sum(c.endswith(",") for c in compress(record.cells, record.are_numbers))
        for record in later
    )
    return _Split(len(regular) / len(rows), numbers / sum(record.filled for record in later))


def _needs_care(column: Array) -> bool:
    """Whether a cell holds a line break or a quote after a space, which pyarrow keeps."""
    text = column.buffers()[2].to_pybytes() if len(column) else b""
    return b"\n" in text or b"\r" in text or (b'"' in text and b' "' in text)

"""CSV and its relatives.

pyarrow parses the file for as long as its rows are regular. From the first batch with a row of
another length or a line break in a cell, the slower `csv` module takes over.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from kohonen_rs.support.text import text_lines
from kohonen_rs.tables.reading.grid import Grid
from kohonen_rs.tables.reading.header import Record, is_blank
from kohonen_rs.tables.reading.numbers import Array, looks_like_number
from kohonen_rs.tables.reading.source import Batch, Options

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_BLOCK_BYTES = 4 << 20


class Delimited(Grid):
    """A text file with a separator between cells."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        if options.separator is not None and not re.fullmatch(r"[\t -!#-~]", options.separator):
            raise ValueError(f"--separator must be one ASCII character; got {options.separator!r}")
        self.separator = options.separator or self._find_separator()
        head = self._head(self._records())
        header = self._find_header(head)
        body = [record for record in head if record.row >= self.first_row]
        if header is not None and self._has_row_names(header, body):
            header = Record(header.row, ["", *header.cells])
        if header is None and "titles" in self.notes and self._is_split_number(body):
            raise self.error(
                "it could be one column with decimal commas, or two columns; "
                "pass --separator ';' for one, or --separator ',' for two"
            )
        self._find_decimal(self._lay_out(head, header).columns, self.separator)
        if (self.separator, self.notation.decimal) != (",", ".") and self.width > 1:
            between = SEPARATORS.get(self.separator, repr(self.separator))
            marks = "commas" if self.notation.decimal == "," else "points"
            self.notes["format"] = f"read with {between} between cells, and decimal {marks}"
        row_bytes = np.mean([len(",".join(record.cells)) + 1 for record in body])
        self.expected_rows = int(path.stat().st_size / row_bytes)

    def _records(self) -> Iterator[Record]:
        return self._parse(self.separator, strict=True)

    def _parse(self, separator: str, strict: bool) -> Iterator[Record]:
        lines, line = text_lines(self.path, self.options.encoding), 0
        lines = (f"{text.strip()}\n" for text in lines) if separator == " " else lines
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            for row, cells in enumerate(reader, 1):
                line = reader.line_num
                yield Record(row, cells)
        except csv.Error as error:
            raise self.error(
                f"the row that starts on line {line + 1} cannot be read ({error}); "
                "look there for a quote that is not closed, or pass --separator"
            ) from None

    def _cells(self) -> Iterator[Batch]:
        row = self.first_row
        with suppress(pa.ArrowInvalid):
            if self.options.encoding is None and self.separator != " " and self._plain_titles():
                for columns in self._regular_batches():
                    if any(map(_needs_care, columns)):
                        break
                    yield Batch(np.arange(row, row + len(columns[0])), columns)
                    row += len(columns[0])
                else:
                    return
        yield from self._gather(record for record in self._records() if record.row >= row)

    def _plain_titles(self) -> bool:
        """Whether each row above the data is one line, since pyarrow skips lines."""
        above = zip(range(1, self.first_row), self._records(), strict=False)
        return not any(re.search("[\r\n]", cell) for _, record in above for cell in record.cells)

    def _regular_batches(self) -> Iterator[list[Array]]:
        names = list(map(str, range(self.width)))
        with pa.OSFile(str(self.path)) as file:
            reader = arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(
                    column_names=names,
                    skip_rows=self.first_row - 1,
                    block_size=min(max(_BLOCK_BYTES, 1024 * self.width), 16 * _BLOCK_BYTES),
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            yield from (batch.columns for batch in reader)

    def _find_separator(self) -> str:
        """The one that gives rows of equal length with the most numbers; on a tie, the first."""
        scores = {}
        for separator in SEPARATORS:
            with suppress(ValueError):
                scores[separator] = _fitness(self._head(self._parse(separator, strict=False)))
        best = max(scores, key=scores.__getitem__, default=",")
        # Spaces also split dates and names, so they count only if nothing else does.
        others = {mark: score for mark, score in scores.items() if mark != " " and score[1]}
        if best == " " and others and not (scores[" "][1] and scores[" "][0] > 1.9):
            best = max(others, key=others.__getitem__)
        return best if scores.get(best, (0, False))[1] else "\t"

    def _has_row_names(self, header: Record, body: list[Record]) -> bool:
        """R's write.table leaves the name of the first column out. Commas could be decimal."""
        longer = all(len(record.cells) == len(header.cells) + 1 for record in body)
        return longer and self.separator != "," and not all(is_blank(r.cells[-1]) for r in body)

    def _is_split_number(self, body: list[Record]) -> bool:
        guessed = self.options.separator is None and self.separator == ","
        return guessed and all(looks_like_number(",".join(record.cells)) for record in body)


def _fitness(head: list[Record]) -> tuple[float, bool]:
    """The share of rows of the usual length plus that of numbers, and whether rows are split."""
    rows = [record.cells for record in head[len(head) // 2 :]]
    if not rows:
        return 0, False
    length, count = Counter(map(len, rows)).most_common(1)[0]
    cells = [cell.strip() for row in rows for cell in row if not is_blank(cell)]
    numbers = sum(looks_like_number(cell) is not None for cell in cells) / len(cells)
    return (count / len(rows) + numbers, True) if length > 1 else (0, False)


def _needs_care(column: Array) -> bool:
    """Whether a cell holds a line break or a quote after a space, which pyarrow keeps."""
    text = column.buffers()[2].to_pybytes() if len(column) else b""
    return b"\n" in text or b"\r" in text or (b'"' in text and b' "' in text)

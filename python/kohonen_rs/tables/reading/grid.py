"""Tables that people lay out themselves: cells of text among titles, gaps, totals and notes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kohonen_rs.tables.reading.layout import BLANK, Layout, Record, is_blank, usual
from kohonen_rs.tables.reading.numbers import Array, decimal_mark, mask
from kohonen_rs.tables.reading.source import Batch, Source, batch_rows, distinct_names
from kohonen_rs.tables.reading.summaries import subtotals, summary_start

HEAD_ROWS = 200
"""The rows by which a file's layout is judged."""
_HEAD_CHARACTERS, _FEWEST_HEAD_ROWS = 200_000, 12
"""A wide table is judged by fewer rows."""
_MOST_NOTES = 1_000
"""The longest run of comments above a table that is looked at, and of notes under it, in rows."""


class Grid(Source):
    """A subclass gives the `_records`, and calls `_lay_out`."""

    ragged = False
    """Whether the format leaves out the empty cells at the end of a row."""
    separator: str | None = None
    first_row: int
    width: int

    def _records(self) -> Iterator[Record]:
        raise NotImplementedError

    def _cells(self) -> Iterator[Batch]:
        """Every row from `first_row` on, as `width` columns of text, and one for any excess."""
        return self._gather(record for record in self._records() if record.row >= self.first_row)

    def _fit_header(self, header: Record | None, body: list[Record]) -> Record | None:
        """The header with a cell for each column, or None if it turns out to be a title."""
        return header

    def _head(self, records: Iterable[Record]) -> list[Record]:
        """The first rows that hold something, from the header on if the user has named it."""
        head, rows, size = list[Record](), 0, 0
        for record in records:
            wanted = record.row >= (self.options.header_row or 0)
            if wanted and record.row not in self.options.skip_rows and record.filled:
                head.append(record)
                if not record.is_comment or len(head) > _MOST_NOTES:
                    rows, size = rows + 1, size + len(",".join(record.cells))
            if rows == HEAD_ROWS or (size > _HEAD_CHARACTERS and rows >= _FEWEST_HEAD_ROWS):
                break
        return head

    def _lay_out(self) -> Batch:
        """Find the header, settle the columns and their names, and return the first rows."""
        if not (head := self._head(self._records())):
            raise self.error("it has no data rows")
        self._layout = Layout(head, self.missing_words(), self.separator == " ")
        header, self.first_row = self._find_header(head[0])
        self._legends = self._layout.legends(header) if header else []
        self.leave_out("units or rules", [record.row for record in self._legends])
        titles_end, self.first_row = (
            self.first_row,
            max([self.first_row, *(r.row + 1 for r in self._legends)]),
        )
        if not (body := [record for record in self._layout.rows if record.row >= self.first_row]):
            raise self.error("it has no data rows")
        header = self._fit_header(header, body)
        above = [r.row for r in head if r.row < titles_end]
        self.leave_out("titles", [row for row in above if not header or row != header.row])
        self.has_header = header is not None
        if header is None:
            self.notes["header"] = "no header found: columns are named by their position"
        elif header.numbers or header.row in (r.row for r in head if r.is_comment):
            self.notes["header"] = f"took the column names from row {header.row}"

        titles = ["" if is_blank(title) else title for title in header.cells] if header else []
        self.width = max(usual(body, lambda record: len(record.cells)), len(titles))
        room = self.width if header is None or self.ragged else len(titles)
        self._titles = titles + [""] * (self.width - len(titles))
        batches = self._filled()
        if (first := next(batches, None)) is None:
            raise self.error("it has no data rows")
        self._begun: Iterator[Batch] | None = chain([first], batches)
        data = first.where(np.arange(len(first.rows)) < self._notes_start(first))
        self._kept = [
            i for i in range(room) if self._titles[i] or not _blank(data.columns[i]).all()
        ]
        self.names = distinct_names(self._titles[i] for i in self._kept)
        return data

    def _find_header(self, first: Record) -> tuple[Record | None, int]:
        if (row := self.options.header_row) is None:
            try:
                return self._layout.header()
            except ValueError as error:
                raise self.error(str(error)) from None
        if row and first.row != row:
            raise self.error(f"--header-row is {row}, but that row is empty")
        return self._layout.uncommented(first) if row else None, row + 1

    def _find_decimal(self, columns: Sequence[Array]) -> None:
        if self.decimal is None:
            self.decimal, doubtful = decimal_mark(columns, self.separator)
            if doubtful:
                raise self.error(
                    f"{doubtful!r} could have a decimal mark or a thousands mark; "
                    "pass --decimal '.' or --decimal ','"
                )

    def _read(self) -> Iterator[Batch]:
        """A batch waits for the next one with data, since it may hold the end of the table."""
        batches, self._begun = self._begun or self._filled(), None
        held, is_whole = next(batches), True
        for batch in batches:
            if self._data_end(batch) or len(batch.rows) > _MOST_NOTES:
                yield self._columns(held)
                held, is_whole = batch, False
            else:
                pairs = zip(held.columns, batch.columns, strict=True)
                held = Batch(np.append(held.rows, batch.rows), list(map(pa.concat_arrays, pairs)))
        end = self._notes_start(held)
        self.leave_out("notes under the table", held.rows[end:])
        last = self._columns(held.where(np.arange(len(held.rows)) < end))
        if is_whole:
            last = self._without("totals or statistics", last, subtotals(last, self._values))
        earlier = (self._columns(b.where(b.rows < last.rows[0])) for b in self._filled())
        values = None if is_whole else (self._values(b) for b in earlier if len(b.rows))
        end = summary_start(last, lambda at: self.numbers(last, at).values, values)
        yield self._without("totals or statistics", last, np.arange(len(last.rows)) >= end)

    def _filled(self) -> Iterator[Batch]:
        """The rows under the header, but for empty ones, comments and repeats of the header."""
        headers = [self._titles, *(record.cells for record in self._legends)]
        headers = [cells for cells in headers if self._layout.has_words(cells)]
        for batch in self._cells():
            batch = batch.where(~np.isin(batch.rows, self.options.skip_rows))
            batch = self._without("empty", batch, _all(batch, lambda _, cells: _blank(cells)))
            marked = mask(pc.match_substring_regex(batch.columns[0], r"^\s*(#\D|#$|[%!]|//)"))
            marked[marked] = [
                _record(batch, at).is_comment for at in np.flatnonzero(marked).tolist()
            ]
            batch = self._without("comments", batch, marked)
            for cells in headers:
                same = _all(batch, partial(_equals, cells))
                batch = self._without("repeats of the header", batch, same)
            if len(batch.rows):
                yield batch

    def _without(self, what: str, batch: Batch, unwanted: NDArray[np.bool_]) -> Batch:
        self.leave_out(what, batch.rows[unwanted])
        return batch.where(~unwanted)

    def _gather(self, records: Iterator[Record]) -> Iterator[Batch]:
        while part := list(islice(records, batch_rows(4 * self.width))):
            for record in part:
                cells, excess = record.cells, ""
                if len(cells) != self.width:
                    if len(cells) < self.width and not self.ragged and "short" not in self.notes:
                        self._note_if_short(record)
                    excess = next((c for c in cells[self.width :] if not is_blank(c)), "")
                    cells[:] = cells[: self.width] + [""] * (self.width - len(cells))
                cells.append(excess)
            columns = zip(*(record.cells for record in part), strict=True)
            rows = np.array([record.row for record in part])
            yield Batch(rows, [pa.array(column, pa.string()) for column in columns])

    def _note_if_short(self, record: Record) -> None:
        wanted = record.row not in self.options.skip_rows and not record.is_comment
        if wanted and record.numbers:
            self.notes["short"] = f"rows that end early, from row {record.row}, have missing values"

    def _columns(self, batch: Batch) -> Batch:
        """The table's columns. A cell outside them means that the row was split wrongly."""
        for position in sorted(set(range(self.width + 1)) - set(self._kept)):
            if not (blank := _blank(batch.columns[position])).all():
                raise self.error(
                    f"row {batch.rows[blank.argmin()]} has a cell outside the table's columns. "
                    "Look there for a separator inside a value without quotes; or pass "
                    "--header-row, --separator or --skip-row"
                )
        return Batch(batch.rows, [batch.columns[i] for i in self._kept])

    def _data_end(self, batch: Batch) -> int:
        """The position after the last row that is surely data."""
        ends = range(len(batch.rows), max(len(batch.rows) - _MOST_NOTES, 0), -1)
        found = (end for end in ends if self._layout.is_data(_record(batch, end - 1)))
        return next(found, ends.stop)

    def _notes_start(self, batch: Batch) -> int:
        for at in range(max(self._data_end(batch), 1), len(batch.rows)):
            after_gap = batch.rows[at] > batch.rows[at - 1] + self._layout.step
            if self._layout.opens_notes(_record(batch, at), after_gap):
                return at
        return len(batch.rows)

    def _values(self, batch: Batch) -> NDArray[np.float64]:
        return np.array([self.numbers(batch, i).values for i in range(len(batch.columns))])


def _record(batch: Batch, at: int) -> Record:
    return Record(int(batch.rows[at]), [column[at].as_py() for column in batch.columns])


def _blank(column: Array) -> NDArray[np.bool_]:
    return mask(pc.match_substring_regex(column, BLANK))


def _equals(cells: list[str], position: int, column: Array) -> NDArray[np.bool_]:
    """Files that were joined keep their byte-order marks."""
    cell = cells[position] if position < len(cells) else ""
    return mask(pc.is_in(column, pa.array([cell, f"\ufeff{cell}", f'\ufeff"{cell}"'])))


def _all(batch: Batch, test: Callable[[int, Array], NDArray[np.bool_]]) -> NDArray[np.bool_]:
    """The rows in which every cell passes. A column is tested only where those before it did."""
    passed = np.ones(len(batch.rows), bool)
    for position, column in enumerate(batch.columns):
        if not passed.any():
            break
        passed[passed] = test(position, column if passed.all() else column.filter(passed))
    return passed

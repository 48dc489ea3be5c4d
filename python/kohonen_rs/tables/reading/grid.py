"""Tables that people lay out themselves: cells of text among titles, gaps and totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kohonen_rs.tables.reading.header import (
    BLANK,
    AmbiguousHeaderError,
    Record,
    find_header,
    is_blank,
)
from kohonen_rs.tables.reading.numbers import Array, Notation, decimal_mark, mask
from kohonen_rs.tables.reading.source import (
    Batch,
    Source,
    batch_rows,
    counted,
    distinct_names,
    listing,
)

_HEAD_ROWS, _HEAD_CELLS = 200, 20_000
_TOTAL = re.compile(r"\s*((grand )?totals?|sum)[\s:]*", re.IGNORECASE)


class Grid(Source):
    """A subclass gives the `_records`, and calls `_lay_out`."""

    ragged = False
    """Whether the format leaves out the empty cells at the end of a row."""
    first_row: int
    width: int
    """The number of cells in a usual row."""

    def _records(self) -> Iterator[Record]:
        raise NotImplementedError

    def _cells(self) -> Iterator[Batch]:
        """Every row from `first_row` on, as `width` columns of text."""
        return self._gather(record for record in self._records() if record.row >= self.first_row)

    def _head(self, records: Iterable[Record]) -> list[Record]:
        """The first rows that hold something, from the header on if the user has named it."""
        head, cells = list[Record](), 0
        for record in records:
            wanted = record.row >= (self.options.header_row or 0)
            if wanted and record.row not in self.options.skip_rows and record.filled:
                head.append(record)
                cells += len(record.cells)
            if len(head) == _HEAD_ROWS or (cells > _HEAD_CELLS and len(head) >= 12):
                break
        return head

    def _find_header(self, head: list[Record]) -> Record | None:
        if not head:
            raise self.error("it has no data rows")
        if (row := self.options.header_row) is not None:
            if row and head[0].row != row:
                raise self.error(f"--header-row is {row}, but that row is empty")
            self.first_row = row + 1
            return head[0] if row else None
        try:
            header, self.first_row = find_header(head, self.notation.words)
        except AmbiguousHeaderError as error:
            raise self.error(str(error)) from None
        if titles := [r.row for r in head if r.row < self.first_row and r is not header]:
            self.notes["titles"] = f"left out as a title: row {listing(titles, 5)}"
        return header

    def _lay_out(self, head: list[Record], header: Record | None) -> Batch:
        """Settle the columns and their names, and return the first rows."""
        self.has_header = header is not None
        body = [len(record.cells) for record in head if record.row >= self.first_row]
        if not body:
            raise self.error("it has no data rows")
        titles = [] if header is None else header.cells
        usual = max(body) if self.ragged else max(sorted(set(body))[::-1], key=body.count)
        self.width = max(usual, len(titles))
        batches = self._cells()
        first = next(batches)
        self._begun: Iterator[Batch] | None = chain([first], batches)
        titles = ["" if is_blank(title) else title for title in titles]
        titles += [""] * (self.width - len(titles))
        room = self.width if header is None or self.ragged else len(header.cells)
        self._kept = [i for i in range(room) if titles[i] or not _blank(first.columns[i]).all()]
        self.names = distinct_names(titles[i] for i in self._kept)
        if header is None:
            self.notes["header"] = "no header found: columns are named by their position"
        return first

    def _find_decimal(self, columns: Sequence[Array], separator: str | None) -> None:
        if self.options.decimal is not None:
            return
        decimal, doubtful = decimal_mark(columns, separator)
        if doubtful:
            raise self.error(
                f"{doubtful!r} could have a decimal mark or a thousands mark; "
                "pass --decimal '.' or --decimal ','"
            )
        self.notation = Notation(decimal, self.options.missing)

    def _read(self) -> Iterator[Batch]:
        outside = sorted(set(range(self.width)) - set(self._kept))
        held, empty, batches = None, 0, 0
        cells, self._begun = self._begun or self._cells(), None
        for batch in cells:
            batch = batch.where(~np.isin(batch.rows, self.options.skip_rows))
            for position in outside:
                if not (blank := _blank(batch.columns[position])).all():
                    at = int(blank.argmin())
                    raise self._overflow(batch.rows[at], batch.columns[position][at].as_py())
            batch = Batch(batch.rows, [batch.columns[i] for i in self._kept])
            filled = _filled_rows(batch)
            empty += int(np.count_nonzero(~filled))
            if filled.any():
                if held is not None:
                    yield held
                held, batches = batch.where(filled), batches + 1
        if empty:
            self.notes["empty"] = f"left out: {counted(empty, 'empty row')}"
        if held is not None:
            yield self._without_totals(held, whole=batches == 1)

    def _gather(self, records: Iterator[Record]) -> Iterator[Batch]:
        short = 0
        while part := list(islice(records, batch_rows(4 * self.width))):
            for record in part:
                cells = record.cells
                if len(cells) == self.width:
                    continue
                if record.row not in self.options.skip_rows:
                    if extra := [cell for cell in cells[self.width :] if not is_blank(cell)]:
                        raise self._overflow(record.row, extra[0])
                    if not self.ragged and len(cells) < self.width and record.filled and not short:
                        short = record.row
                cells[:] = cells[: self.width] + [""] * (self.width - len(cells))
            if short:
                self.notes["short"] = f"rows that end early, first row {short}, have missing values"
            columns: Any = zip(*(record.cells for record in part), strict=True)
            rows = np.array([record.row for record in part])
            yield Batch(rows, [pa.array(column, pa.string()) for column in columns])

    def _overflow(self, row: int, cell: str) -> ValueError:
        return self.error(
            f"row {row} has {cell[:40]!r} outside the table's columns. Look there for a separator "
            "inside a value without quotes; or pass --header-row, --separator or --skip-row"
        )

    def _without_totals(self, batch: Batch, whole: bool) -> Batch:
        """Drop a last row that is called a total. If the table is `whole`, it must add up too."""
        last = [column[-1].as_py() for column in batch.columns]
        if len(batch.rows) < 3 or not any(map(_TOTAL.fullmatch, last)):
            return batch
        columns = (self.notation.read(column).values for column in batch.columns)
        if whole and not any(v[-1] and np.isclose(np.nansum(v[:-1]), v[-1], 1e-3) for v in columns):
            return batch
        self.notes["totals"] = f"left out as a row of totals: row {batch.rows[-1]}"
        return batch.where(batch.rows != batch.rows[-1])


def _blank(column: Array) -> NDArray[np.bool_]:
    return mask(pc.match_substring_regex(column, BLANK))


def _filled_rows(batch: Batch) -> NDArray[np.bool_]:
    filled = np.zeros(len(batch.rows), bool)
    for column in batch.columns:
        filled[~filled] = ~_blank(column.filter(pa.array(~filled)) if filled.any() else column)
        if filled.all():
            break
    return filled

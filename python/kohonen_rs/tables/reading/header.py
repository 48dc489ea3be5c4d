"""Finding the header among the first rows of a sheet or a text file."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from statistics import median_high
from typing import NamedTuple

from kohonen_rs.tables.reading.numbers import looks_like_number

BLANK = r"^[\s,;]*$"
"""A cell of separators is blank too: files that were saved twice have them."""
is_blank = re.compile(BLANK).match


class Record(NamedTuple):
    """A row's number and its cells."""

    row: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(not is_blank(cell) for cell in self.cells)


class AmbiguousHeaderError(ValueError):
    """The first row could be names or data."""


def find_header(records: Sequence[Record], missing: Sequence[str]) -> tuple[Record | None, int]:
    """The header, if there is one, and the number of the row at which the data may begin.

    Columns in which numbers prevail are the witnesses. The header is the fullest row above the
    data that has more words than numbers in them; any rows above it are titles.
    """
    signs = [[_sign(cell, missing) for cell in record.cells] for record in records]
    lower_half = zip_longest(*signs[len(signs) // 2 :], fillvalue=0)
    witnesses = [i for i, column in enumerate(lower_half) if 1 in column and sum(column) >= 0]
    usual = median_high(record.filled for record in records[len(records) // 2 :])
    wordy = []
    for record, row in zip(records, signs, strict=True):
        seen = [row[i] for i in witnesses if i < len(row)]
        wide = 2 * _breadth(record) > usual
        if wide and (sum(seen) < 0 or not witnesses):
            wordy.append(record)
        elif wide and 1 in seen and (record.filled > 2 or record.filled >= usual):
            break
    if wordy:
        # Among equals the first wins, as over a row of units, unless a gap sets it apart.
        rows = {record.row for record in records}
        header = max(wordy, key=lambda record: (_breadth(record), record.row + 1 in rows))
        return header, header.row + 1
    data = [
        record
        for record, row in zip(records, signs, strict=True)
        if record.filled > 1 or not any(row) or any(row[i] > 0 for i in witnesses if i < len(row))
    ] or records
    if len(data) > 1 and _is_series(data[0], witnesses) and not _is_series(data[1], witnesses):
        raise AmbiguousHeaderError(
            f"row {data[0].row} could be column names or data; "
            f"pass --header-row {data[0].row}, or --header-row 0 for no header"
        )
    return None, data[0].row


def _breadth(record: Record) -> int:
    """The filled cells. The first column often has no name, so it counts anyway."""
    return record.filled + bool(is_blank(record.cells[0]))


def _sign(cell: str, missing: Sequence[str]) -> int:
    """1 for a number, 0 for nothing, −1 for a word."""
    cell = cell.strip()
    if looks_like_number(cell):
        return 1
    return 0 if is_blank(cell) or cell.lower() in missing else -1


def _is_series(record: Record, columns: Sequence[int]) -> bool:
    """Whether the numbers run like names: 0, 1, 2, or years, or the wavelengths of a spectrum."""
    cells = [record.cells[i] for i in columns if i < len(record.cells) and record.cells[i]]
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) >= 10:
        return min(steps) > 0 or max(steps) < 0
    if steps == {1} and cells[0] == "0":
        return True
    return len(steps) == 1 and steps <= {1, 5, 10} and 1800 <= numbers[0] <= 2100

"""Where a table begins and ends, among the titles, comments and notes around it.

A table runs from its header to its last row of data. The columns in which numbers prevail tell
the rows apart: there a row of data has numbers, a header has words, and a title or a note has
words or nothing.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.tables.reading.numbers import looks_like_number
from kohonen_rs.tables.reading.summaries import STATISTIC

BLANK = r"^[\s,;]*$"
"""A cell of separators is blank too: files that were saved twice have them."""
is_blank = re.compile(BLANK).match

_PLACEHOLDER = re.compile(r"[-–—.:?*/]+")
# A number, a color and a spreadsheet's error may also begin with #.
_COMMENT = re.compile(r"#(?!\d|[0-9a-fA-F]{6}$|N/A|[A-Z/0]+[!?])|([%!]|//)(\s|$)")
_SENTENCE = re.compile(r"\s(an|and|are|by|for|from|is|the|was|were|with)\s|[.:](\s|$)")
_UNIT = re.compile(
    r"[(\[](?![\d.,]+\)).*|(?![nN]/[a-zA-Z]$|#|\d+/\d)\S{1,7}/\S+|[Dd]eg.*|\D?[°%‰].*"
    r"|[kMdcmµμun]?([mgslLVAWNK]|Hz|Pa|Wh|mol|bar)[23²³]?"
    r"|hPa|pp[mb]|rpm|psi|dB|sec|min|h|yr|in|ft|lbs?|mph|USD|EUR|[$€£]|\d+[sdn]"
    r"|(?i:(kilo|centi|milli)?(volt|meter|metre|gram|second)s?|years|days|hours|percent|celsius)"
)
_RULE = re.compile(r"[-=_+:| ]*[-=_]{2}[-=_+:| ]*")
_CREDIT = re.compile(r"(?i)(sources?|notes?|legend|(last )?updated|exported|generated)\b *(:|$)")
_NOTE = re.compile(r"(?i)(sources?|notes?|legend)\b|[*†©]|.*:(\s|$)|\(?\d+ rows?|[\W_]+$")
_PROSE = re.compile(r"(\S+ ){6}")
_YEARS = 1700, 2100
_BY_CHANCE = 1e-3
"""Numbers are names if a row of data would look like them less often than this."""
_FEWEST_BELOW, _SELDOM = 5, 0.2
"""So many rows show what is usual in a column, and less than this share of them is not."""
_LARGEST_NAME = 1e100
"""Far larger numbers would overflow when they are compared."""
_LONG_SERIES = 10
"""So many numbers are never in order by chance."""


@dataclass
class Record:
    """A row's number and its cells."""

    row: int
    cells: list[str]

    @cached_property
    def filled(self) -> int:
        return list(map(is_blank, self.cells)).count(None)

    @cached_property
    def are_numbers(self) -> NDArray[np.bool_]:
        return np.array(list(map(bool, map(looks_like_number, map(str.strip, self.cells)))), bool)

    @cached_property
    def numbers(self) -> int:
        return int(self.are_numbers.sum())

    @property
    def is_comment(self) -> bool:
        """A row such as "# of visits,12,15" is data."""
        first = self.cells[0].strip() if self.cells else ""
        return bool(_COMMENT.match(first)) and (not first.strip("#%!/") or not self.numbers)


def usual(records: Sequence[Record], measure: Callable[[Record], int]) -> int:
    """The commonest measure. Rows with many numbers count far more, so data outweighs prose."""
    votes = Counter[int]()
    for record in records:
        votes[measure(record)] += 1 + record.numbers**2
    return max(votes, key=lambda value: (votes[value], value))


class Layout:
    """What a row of data looks like, judged by the first filled rows of a file."""

    def __init__(self, head: Sequence[Record], missing: Sequence[str], is_spaced: bool) -> None:
        """`is_spaced` says that blanks separate the cells."""
        self._missing, self._is_spaced = missing, is_spaced
        self._comments = [record for record in head if record.is_comment]
        self.rows = [record for record in head if not record.is_comment] or list(head)
        self.length = usual(self.rows, lambda record: len(record.cells))
        self._filled = usual(self.rows, lambda record: record.filled)
        self.step = int(np.median(np.diff([r.row for r in self.rows]))) if self.rows[4:] else 1
        """From one row of data to the next: 2 if an empty row follows each."""
        self._gaps = [b.row for a, b in pairwise(head) if b.row > a.row + self.step]
        self._span = max(len(record.cells) for record in self.rows)
        signs = np.array([self._signs(record) for record in self.rows])
        balance = (1 + (signs > 0).sum(axis=1) ** 2) @ signs
        self._numeric = (balance >= 0) & (signs > 0).any(axis=0)
        self._text = (balance < 0) & (2 * (signs < 0).sum(axis=0) > len(signs))

    def header(self) -> tuple[Record | None, int]:
        """The header, if there is one, and the number of the row at which the data may begin."""
        wordy, numbered, doubtful = self._candidates()
        # Among equals the first wins, unless an empty row sets it apart from the others.
        best = max(
            wordy,
            key=lambda r: (self._names(r), -r.numbers, bisect(self._gaps, r.row)),
            default=None,
        )
        if best and not (numbered and self._names(best) < self._names(numbered)):
            return best, best.row + 1
        first = next((r for r in self.rows if r.filled > 1 or not self._is_title(r)), self.rows[0])
        if commented := self._commented_header(first.row):
            return commented, commented.row + 1
        if numbered:
            return numbered, numbered.row + 1
        if doubtful:
            raise ValueError(
                f"row {doubtful.row} could be column names or data; "
                f"pass --header-row {doubtful.row}, or --header-row 0 for no header"
            )
        return None, first.row

    def legends(self, header: Record) -> list[Record]:
        """The rows between the header and the data: units, and rules drawn with dashes."""
        found, has_units = list[Record](), False
        for record in (record for record in self.rows if record.row > header.row):
            places = np.flatnonzero(self._numeric & (self._signs(record) < 0))
            words = [record.cells[at].strip() for at in places]
            # Under names that are blank or repeated, words are the rest of the names.
            names = {header.cells[at].strip() for at in places if at < len(header.cells)} - {""}
            # A quantity without a unit may be given the unit 1.
            is_wordy = record.numbers == record.cells.count("1") < len(words) == len(names)
            has_units |= is_wordy and 3 * sum(map(bool, map(_UNIT.fullmatch, words))) >= len(words)
            if not (is_wordy and has_units) and not _RULE.fullmatch("".join(record.cells)):
                break
            found.append(record)
        return found

    def uncommented(self, record: Record) -> Record:
        """A header without the mark that makes it a comment, as `numpy.savetxt` writes one."""
        mark, cells = record.cells[0].strip(), record.cells[1:]
        if not record.is_comment or not (mark.strip("#%!/") or self._is_spaced):
            return record
        first = re.sub(r"^#+ ?(?! ?of )|^([%!]|//)$", "", mark)
        cells = [first, *cells] if first else cells
        if len(cells) == 1 or (self._is_spaced and len(cells) != self.length):
            text = " ".join(cells)
            cells = re.split(r", *" if "," in text else r" +(?![(\[])", text)
        return Record(record.row, [cell.removesuffix(",") for cell in cells])

    def has_words(self, cells: list[str]) -> bool:
        """Whether a row has words in the columns of numbers, which no row of data has."""
        return self._count(Record(0, cells))[1] > 0

    def is_data(self, record: Record) -> bool:
        """Whether the row is surely data, and so the table cannot end above it."""
        first, is_full = record.cells[0].strip(), self._is_full(record)
        if STATISTIC.fullmatch(first) or (_CREDIT.match(first) and not is_full):
            return False
        numbers, words = self._count(record)
        if numbers > words or (is_full and (record.numbers or not words)):
            return True
        labels = self._signs(record)[self._text]
        return not words and len(labels) > 1 and bool(labels.all())

    def opens_notes(self, record: Record, after_gap: bool) -> bool:
        """Whether a row under the last sure data is a note, and not data without values."""
        at, first = next((i, c.strip()) for i, c in enumerate(record.cells) if not is_blank(c))
        in_numbers = at < self._span and self._numeric[at] and self._signs(record)[at] < 0
        misplaced = in_numbers or (self._beyond(record) > 0 and not record.numbers)
        if misplaced and not self._is_full(record):
            return True
        # Notes begin at the table's left edge. A cell further in belongs to its column.
        is_note = after_gap or _NOTE.match(first) or _CREDIT.match(first) or _PROSE.match(first)
        return bool(is_note) and not (self._numeric | self._text)[:at].any()

    def _candidates(self) -> tuple[list[Record], Record | None, Record | None]:
        """Above the data: the rows of words, one whose numbers are names, and one in doubt."""
        wide = [record for record in self.rows if 2 * _breadth(record) > self._filled]
        # A first column of numbers without a name is an index, which tells nothing.
        has_index = bool(wide and is_blank(wide[0].cells[0]))
        if has_index and wide[0].cells[1:] == list(map(str, range(self.length - 1))):
            return [], wide[0], None  # as pandas names the columns of an array
        if not self._numeric[int(has_index) :].any():
            return [r for r in wide if _breadth(r) >= self._filled][:1], None, None
        values = np.array([self._values(record) for record in wide])
        wordy, doubtful = list[Record](), None
        for at, record in enumerate(wide):
            numbers, words = self._count(record)
            verdict = _are_names(values[at], values[at + 1 :], words > 0) if numbers else False
            if verdict:
                return wordy, record, None
            doubtful = doubtful or (record if verdict is None else None)
            if words > numbers:
                wordy.append(record)
            # The data begins with a row of numbers, but not with a setting such as "Gain,5",
            # or with a row of a wider table of settings.
            is_short = record.filled < self._filled and (words or record.filled <= 2)
            if numbers > words and not is_short and not self._beyond(record):
                break
        return wordy, None, doubtful

    def _commented_header(self, first_row: int) -> Record | None:
        """The last comment above the data with a name for each column, but for one of units."""
        above = (self.uncommented(r) for r in self._comments if r.row < first_row)
        fitting = [r for r in above if len(r.cells) == self.length and not r.numbers]
        named = [r for r in fitting if r.filled >= min(2, self.length) and not _is_prose(r.cells)]
        if len(named) > 1 and any(_UNIT.fullmatch(cell.strip()) for cell in named[-1].cells):
            return named[-2] if named[-2].row + 1 == named[-1].row else named[-1]
        return named[-1] if named else None

    def _names(self, record: Record) -> int:
        """How many columns the row would name. One that is wider than the table is prose."""
        names = {cell.strip() for cell in record.cells[1 : self.length] if not is_blank(cell)}
        return len(names) - self._beyond(record)

    def _beyond(self, record: Record) -> int:
        return sum(not is_blank(cell) for cell in record.cells[self.length :])

    def _is_full(self, record: Record) -> bool:
        return record.filled >= self._filled and not self._beyond(record)

    def _is_title(self, record: Record) -> bool:
        return self._signs(record).min() < 0 and not self._count(record)[0]

    def _signs(self, record: Record) -> NDArray[np.intp]:
        """For each column, 1 for a number, −1 for a word, and 0 for no value."""
        signs, cells = np.zeros(self._span, np.intp), record.cells[: self._span]
        signs[: len(cells)] = record.are_numbers[: len(cells)]
        for at in np.flatnonzero(signs[: len(cells)] == 0).tolist():
            cell = cells[at].strip().lower()
            signs[at] = -(
                not (is_blank(cell) or _PLACEHOLDER.fullmatch(cell) or cell in self._missing)
            )
        return signs

    def _count(self, record: Record) -> tuple[int, int]:
        """The numbers and the words that a row has in the columns of numbers."""
        signs = self._signs(record)[self._numeric]
        return int((signs > 0).sum()), int((signs < 0).sum())

    def _values(self, record: Record) -> NDArray[np.float64]:
        """The numbers that a row has in the columns of numbers, and NaN elsewhere."""
        values = np.full(self._span, np.nan)
        for at in np.flatnonzero(self._numeric & (self._signs(record) > 0)).tolist():
            try:
                values[at] = float(record.cells[at].replace(",", "."))
            except ValueError:  # It has thousands marks, which no name has.
                continue
        return np.where(abs(values) < _LARGEST_NAME, values, np.nan)


def _breadth(record: Record) -> int:
    """The filled cells. The first column often has no name, so it counts anyway."""
    return record.filled + bool(is_blank(record.cells[0]))


def _is_prose(cells: list[str]) -> bool:
    return all(" " not in c.strip() for c in cells) and bool(_SENTENCE.search(" ".join(cells)))


def _are_names(row: NDArray[np.float64], below: NDArray[np.float64], has_word: bool) -> bool | None:
    """Whether a row's numbers are names, as years and wavelengths are. None if they may be."""
    row, below = row[~np.isnan(row)], below[:, ~np.isnan(row)]
    below = below[(~np.isnan(below)).sum(axis=1) >= min(len(row), 3)]
    if not below.size:
        return False
    # Each of these tests is made of the row itself, at [0], and of the rows below it.
    both = np.vstack([row, below])
    steps, whole = np.diff(both), both % 1 == 0
    ordered: Any = ~(steps <= 0).any(axis=1) | ~(steps >= 0).any(axis=1)
    even = ordered & np.isclose(steps, steps[:, :1]).all(axis=1)
    years = whole & (_YEARS[0] <= both) & (both <= _YEARS[1])
    chance = (years[1:].sum() / (~np.isnan(below)).sum()) ** len(row)
    dated = years[0].all() and chance < _BY_CHANCE

    # A name is also out of place in its column: far from the others, or alone in being whole.
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    far = (row < 2 * low - high) | (row > 2 * high - low)
    unlike = far | (whole[0] & (whole[1:].mean(axis=0) < _SELDOM))
    alien = has_word or (len(below) >= _FEWEST_BELOW and unlike.mean() > 0.5)

    long = len(row) >= _LONG_SERIES
    series = len(row) >= 3 and even[0] and not even[1:].any()
    series = series or (long and ordered[0] and not ordered[1:].any())
    if (dated and len(row) > 1 and ordered[0]) or (series and (alien or long)):
        return True
    is_count = len(row) == 2 and row.tolist() == [0, 1]  # as pandas names two columns
    are_serials = (far & whole[0]).all() and len(set(row)) == len(row)
    suspect = dated or is_count or (len(row) >= 3 and (ordered[0] or are_serials))
    return None if series or (alien and suspect) else False

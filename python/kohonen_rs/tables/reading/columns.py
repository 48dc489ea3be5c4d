"""Telling which columns of a table are measurements, and why the others are not."""

import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.tables.reading.numbers import Array, Numbers, as_text, looks_like_number
from kohonen_rs.tables.reading.source import Batch, Source

_SURELY_TEXT = 50
"""A column with this many words, and fewer numbers, in the first batch is read no further."""
_ROW_NAME = re.compile(r"id|index|row|no\.?|nr\.?|#|unnamed: 0|column 1", re.IGNORECASE)
_ID_NAME = re.compile(r"(.* )?id")
_DATE_NAME = re.compile(
    r"((?!to )\w+ )?(date|datetime|timestamp)|date (of \w+|time|\w+ed)|datum|fecha|dob"
    r"|(created|updated|modified|recorded|posted|started|ended) (at|on)"
)
_ACCOUNTING = re.compile(r"\([\d.,]*\d\)|[\d.,]*\d-")
_WITH_UNIT = re.compile(r"[-+−]?([$€£¥]\s?-?[\d.,]*\d|[\d.,]*\d(\s?[%‰°$€£¥]\w*|\s[^\W\d]\S{0,4}))")
_DATE_RANGES = [
    (3_654, 73_051),  # a spreadsheet's day counts, from 1910 to 2100
    (1900_01_01, 2100_01_01),
    *((1e8 * ticks, 4.2e9 * ticks) for ticks in (1, 1e3, 1e6, 1e9)),  # Unix time, s to ns
]


def stray_error(source: Source, batch: Batch, position: int, numbers: Numbers) -> ValueError:
    at = int(numbers.strays[0])
    cell, row = _cell(batch.columns[position], at), batch.rows[at]
    fixes = [f"--missing {cell!r} if it means a missing value", f"--skip-row {row}"]
    if re.fullmatch(r"[-+\d.,]*[.,]\d+", cell):
        fixes.insert(0, "--decimal if the decimal mark was misjudged")
    if row <= 20 and at < 3:
        fixes.append("--header-row if the names are in another row")
    return source.error(
        f"row {row} has {cell!r} in the numeric column {source.names[position]!r}. "
        f"Correct it, or pass {', or '.join(fixes)}"
    )


@dataclass(eq=False)
class Tally:
    """What has been seen of a column."""

    source: Source
    position: int
    required: bool
    rows: int = 0
    numbers: int = 0
    words: int = 0
    example: str = ""
    vocabulary: set[str] = field(default_factory=set)
    """Some of the words."""
    error: ValueError | None = None
    is_spelled: bool = False
    """Whether the cells are plain text, and not categories or dates."""
    counts_rows: bool = False
    origin: float = 0
    identifies: bool = False
    holds_dates: bool = False

    def add(self, batch: Batch, found: Numbers) -> None:
        """Take note of the column's next batch, read as `found`."""
        column = batch.columns[self.position]
        if len(found.strays) and not self.words:
            at = int(found.strays[0])
            self.example = f"{_cell(column, at)!r} in row {batch.rows[at]}"
            self.error = stray_error(self.source, batch, self.position, found)
        if len(self.vocabulary) < 2:
            self.vocabulary |= {_cell(column, at) for at in found.strays[:_SURELY_TEXT].tolist()}
        if not self.rows:
            self.origin, self.is_spelled = found.values[0], found.spelled is not None
            self.counts_rows = self.source.has_header and bool(_ROW_NAME.fullmatch(self.name))
            self.identifies = bool(_ID_NAME.fullmatch(_words(self.name))) and _differ(found.values)
            self.holds_dates = bool(_DATE_NAME.fullmatch(_words(self.name)))
        if self.identifies or self.holds_dates:
            present = found.values[~np.isnan(found.values)]
            self.identifies &= bool((present % 1 == 0).all())
            self.holds_dates &= _are_dates(present)
        if self.counts_rows:
            expected = self.origin + self.rows + np.arange(len(column))
            self.counts_rows = bool((found.values == expected).all())
        self.rows += len(column)
        self.numbers += found.present
        self.words += len(found.strays)

    @property
    def name(self) -> str:
        return self.source.names[self.position]

    @property
    def is_surely_text(self) -> bool:
        return self.words >= _SURELY_TEXT and len(self.vocabulary) > 1

    def objection(self, final: bool = False) -> str | None:
        """Why the column is no feature. Raises an error if it is one, but holds a word."""
        if self.required:
            if self.error:
                raise self.error
            if final and not self.numbers:
                raise self.source.error(f"the column {self.name!r} has no values")
            return None
        if (self.counts_rows and self.rows > 2) or self.name.startswith("__index_level_"):
            return "it only numbers the rows"
        if self.numbers and (self.identifies or self.holds_dates):
            kind = "identifiers" if self.identifies else "dates, saved as numbers"
            return f"{kind}; name it in --columns to use it"
        if self.words:
            return self._objection_to_words()
        return None if self.numbers else "no values"

    def _objection_to_words(self) -> str:
        if self.numbers and all(map(_ACCOUNTING.fullmatch, self.vocabulary)):
            raise self.source.error(
                f"the column {self.name!r} seems to write negative numbers as accountants do, such "
                f"as {self.example}; save it with minus signs, or pass --exclude {self.name!r}"
            )
        one_code = self.numbers and len(self.vocabulary) == 1
        other_mark = self.is_spelled and all(map(looks_like_number, self.vocabulary))
        if self.words <= self.numbers or one_code or other_mark:
            raise ValueError(f"{self.error}; --exclude {self.name!r} leaves the column out")
        if all(map(_WITH_UNIT.fullmatch, self.vocabulary)):
            return f"numbers with a unit, such as {self.example}; remove the unit to use them"
        return f"{'mostly ' * bool(self.numbers)}text, such as {self.example}"


def _cell(column: Array, at: int) -> str:
    return str(as_text(column[at : at + 1])[0].as_py()).strip()[:40]


def _words(name: str) -> str:
    """In lower case and apart: "customerID" and "Customer_id" give "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _differ(values: NDArray[np.float64]) -> bool:
    """Whether most are unlike the others, as a pipe's ID, its inner diameter, is not."""
    return 2 * len(np.unique(values)) > len(values[~np.isnan(values)])


def _are_dates(values: NDArray[np.float64]) -> bool:
    return any(((low <= values) & (values <= high)).all() for low, high in _DATE_RANGES)

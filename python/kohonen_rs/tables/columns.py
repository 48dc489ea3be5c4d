"""Telling which columns of a table are measurements or categories, and why the others are not.

A reason never quotes a cell, because reasons go into the report.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kohonen_rs.data.categories import MAX_VALUES
from kohonen_rs.tables.nines import Nines
from kohonen_rs.tables.reading.frame import loses_digits
from kohonen_rs.tables.reading.numbers import TRUTHS, Numbers, as_text, looks_like_number
from kohonen_rs.tables.reading.source import Batch, Source, name_words
from kohonen_rs.tables.vocabulary import BOOLEAN, Category, Vocabulary, Words

_MOST_VALUES = 60
"""Of a category that --columns does not name: enough for the states of a country."""
_FEWEST_REPEATS = 3
"""The cells for each value of a category, on average."""
_MOST_SINGLES = 0.1
"""The share of a category's cells whose value occurs only once."""
_LONGEST_VALUE = 80
"""In characters. The choices of a questionnaire are shorter, and longer values are free text."""
_MOST_AMOUNTS = 10
"""So few amounts with a unit, such as "1 year" and "2 years", are the choices of a category."""
_SAMPLED_WORDS = 50
"""How many words are looked at to tell what kind they are."""

_ROW_NAME = re.compile(
    r"id|index|row[ _]?(num|number)?|no\.?|nr\.?|#|unnamed: 0|column 1", re.IGNORECASE
)
_ID_NAME = re.compile(r"(.* )?id")
_SOMEONE = "user|cust|customer|client|patient|subject|participant|emp|employee|member|student"
_PRIVATE_NAME = re.compile(
    rf"(.* )?(({_SOMEONE}|account|card|order|invoice|serial|session|phone) ?(id|no|nr|num|number)"
    rf"|uuid|ssn|iban|password|surname)|(first|last|full|{_SOMEONE}) ?name"
)
"""Of a column that tells who or which, be it in words or in numbers."""
_FREE_TEXT_NAME = re.compile(
    rf"(.* )?(id|notes?|comments?|remarks?|e ?mail|address|phone|ip)|name|{_SOMEONE}"
)
_PRIVATE_VALUE = re.compile(r"\S+@\S+\.\w+|\w+://.*|.*\d{7}.*|\+?(\d[-. ()]*){9,}|[\da-f-]{32,}")
"""An address of mail or of the web, or a long number such as a telephone's."""
_ANSWERS = {"yes", "no"}, {"y", "n"}
"""These tell nothing private, even under a name such as "student" or "has email"."""
_DATE_NAME = re.compile(
    r"((?!to )\w+ )?(date|datetime|timestamp)|date (of \w+|time|\w+ed)|datum|fecha|dob"
    r"|(created|updated|modified|recorded|posted|started|ended) (at|on)"
)
_DATE_OR_TIME = re.compile(
    r"(\d{4}|\d\d?)([-/.])\w{1,3}\2\d{1,4}(?!\.)\b.*|\d{4}-[01]\d|\d\d?:\d\d\b[^-–]*"
)
_ACCOUNTING = re.compile(r"\([\d.,]*\d\)|[\d.,]*\d-")
_WITH_UNIT = re.compile(r"[-+−]?([$€£¥]\s?-?[\d.,]*\d|[\d.,]*\d(\s?[%‰°$€£¥]\w*|\s[^\W\d]\S{0,4}))")
_DATE_RANGES = [
    (3_654, 73_051),  # a spreadsheet's day counts, from 1910 to 2100
    (1900_01_01, 2100_01_01),
    *((1e8 * ticks, 4.2e9 * ticks) for ticks in (1, 1e3, 1e6, 1e9)),  # Unix time, s to ns
]

Reading = tuple[Numbers, Words | None]


@dataclass(eq=False)
class Tally:
    """What has been seen of a column."""

    source: Source
    position: int
    required: bool
    """Whether --columns names it, so that it is used or else is an error."""
    is_text: bool
    """Whether it is read as a category. Its first batch may yet show that it is one."""
    rows: int = 0
    numbers: int = 0
    words: int = 0
    some_words: set[str] = field(default_factory=set)
    first_word_row: int = 0
    error: ValueError | None = None
    """What to raise if it is a column of numbers, since it holds a word."""
    is_spelled: bool = False
    """Whether the cells are plain text, and not categories or dates."""
    counts_rows_from: float | None = None
    is_mixed: bool = False
    """Whether its numbers stand among codes, as 1 and 2 do among "3+"."""
    identifies: bool = False
    holds_codes: bool = False
    holds_dates: bool = False
    nines: Nines = field(default_factory=Nines)

    def __post_init__(self) -> None:
        self.name = self.source.names[self.position]
        self._name_words = name_words(self.name)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(MAX_VALUES if self.required else _MOST_VALUES)

    def read(self, batch: Batch) -> Reading:
        """The part of the work that any thread may do."""
        if not self.is_text:
            found = self.source.numbers(batch, self.position)
            if self.rows or not found.is_text:
                return found, None
            self.is_text, self.is_mixed = True, found.has_codes
        column, notation = batch.columns[self.position], self.source.notations[self.position]
        words = Words.of(column, notation)
        is_plain = pa.types.is_string(column.type)
        return words.numbers(notation) if is_plain else notation.read(column), words

    def add(self, batch: Batch, reading: Reading) -> NDArray[np.float64]:
        """Take note of the column's next batch. Returns its numbers, or its words' codes."""
        (found, words), column = reading, batch.columns[self.position]
        if len(found.strays) and not self.words:
            self.first_word_row = batch.rows[found.strays[0]]
            self.error = self.source.stray_error(batch, self.position, found)
            self.is_spelled = pa.types.is_string(column.type)
        if len(found.strays) and len(self.some_words) < 2:
            sample = as_text(column.slice(0, found.strays[:_SAMPLED_WORDS][-1] + 1))
            self.some_words |= {str(sample[at]).strip() for at in found.strays[:_SAMPLED_WORDS]}
        if words is None:
            self._add_numbers(batch, found)
        self.rows += len(column)
        self.numbers += found.present
        self.words += len(found.strays)
        self._refuse_mixture()
        return found.values if words is None else self.vocabulary.add(words)

    @property
    def is_settled(self) -> bool:
        """Whether it is text of so many kinds that it need not be read any further."""
        return len(self.some_words) > 1 and self.vocabulary.is_full

    @property
    def is_boolean(self) -> bool:
        return self.is_text and all(word.lower() in TRUTHS for word in self.vocabulary.codes)

    @property
    def values(self) -> list[str]:
        """A category's values. One that occurs only once may be private, and counts as missing."""
        return sorted(word for word, count in self.vocabulary.counts.items() if count > 1)

    def recoding(self) -> NDArray[np.float64]:
        """For each code that `add` gave, its position in `values`, or 0 and 1 for a boolean."""
        category = BOOLEAN if self.is_boolean else Category.of(self.values)
        return np.array([category.code(word) for word in self.vocabulary.codes], np.float64)

    def objection(self) -> str | None:
        """Why the column is not learned, once all of it has been seen."""
        why = self._objection_to_words() if self.words else self._objection_to_numbers()
        is_unnamed = self.source.has_header and self.name == f"column {self.position + 1}"
        if (
            not (why or self.required)
            and is_unnamed
            and 2 * (self.numbers + self.words) < self.rows
        ):
            return "it has no name and is mostly empty, like notes in the margin"
        if why and self.required:
            raise self.source.error(f"--columns names {self.name!r}, but it holds {why}")
        return why

    @property
    def _is_named_private(self) -> bool:
        """Whether its name says that any words in it are identifiers or free text."""
        patterns = _PRIVATE_NAME, _FREE_TEXT_NAME
        is_named = any(pattern.fullmatch(self._name_words) for pattern in patterns)
        return not self.required and (is_named or self.name.startswith("__index_"))

    def _add_numbers(self, batch: Batch, found: Numbers) -> None:
        values = found.values
        if not self.rows:
            if self.source.has_header and _ROW_NAME.fullmatch(self.name):
                self.counts_rows_from = values[0]
            self.identifies = bool(_PRIVATE_NAME.fullmatch(self._name_words)) or (
                bool(_ID_NAME.fullmatch(self._name_words) or "phone" in self._name_words.split())
                and _differ(values)
            )
            self.holds_dates = bool(_DATE_NAME.fullmatch(self._name_words))
            self.holds_codes = loses_digits(self.name, batch.columns[self.position], found)
        if self.identifies or self.holds_dates:
            present = values[~np.isnan(values)]
            self.identifies &= bool((present % 1 == 0).all())
            self.holds_dates &= _are_dates(present)
        first = self.counts_rows_from
        if first is not None and (values != first + self.rows + np.arange(len(values))).any():
            self.counts_rows_from = None
        self.nines.add(values, batch.rows)

    def _refuse_mixture(self) -> None:
        """A word among numbers is an error, unless the column is left out anyway."""
        if not self.words or self.is_mixed or self._is_named_private:
            return
        if self.numbers and self._objection_to_numbers():
            return
        if self.numbers and all(map(_ACCOUNTING.fullmatch, self.some_words)):
            raise self.source.error(
                f"the column {self.name!r} seems to write negative numbers as accountants do, "
                f"as in row {self.first_word_row}; save it with minus signs, or pass "
                f"--exclude {self.name!r}"
            )
        one_code = self.numbers and len(self.some_words) == 1
        other_mark = self.is_spelled and all(map(looks_like_number, self.some_words))
        if self.words <= self.numbers or one_code or other_mark:
            way_out = f"; --exclude {self.name!r} leaves the column out" * (not self.required)
            raise ValueError(f"{self.error}{way_out}")

    def _objection_to_numbers(self) -> str | None:
        if not self.numbers:
            return "no values"
        if self.required:
            return None
        is_counter = self.counts_rows_from is not None and self.rows > 2
        if is_counter or self.name.startswith("__index_level_"):
            return "it only numbers the rows"
        if self.identifies or self.holds_codes or self.holds_dates:
            kind = "dates, saved as numbers" if self.holds_dates else "identifiers"
            return f"{kind}; name it in --columns to use it"
        return None

    def _objection_to_words(self) -> str | None:
        if self.is_boolean and not self.vocabulary.is_full:
            return None
        is_answer = self.is_text and {word.lower() for word in self.vocabulary.codes} in _ANSWERS
        if self._is_named_private and not is_answer:
            return "identifiers or free text"
        if not self.is_text:
            return self._objection_to_numbers()
        counts = self.vocabulary.counts
        cells, singles = counts.total(), len(counts) - len(self.values)
        repeats = cells >= _FEWEST_REPEATS * len(counts) and singles <= _MOST_SINGLES * cells
        if not self.required:
            words = {*self.some_words, *counts}
            are_choices = repeats and 0 < len(counts) <= _MOST_AMOUNTS
            if all(map(_WITH_UNIT.fullmatch, words)) and not are_choices:
                return f"numbers with a unit, as in row {self.first_word_row}; remove the unit"
            if _mostly(_DATE_OR_TIME, words):
                return "dates or times"
            if _mostly(_PRIVATE_VALUE, words):
                return "identifiers or free text"
        if self.vocabulary.is_full:
            return f"text with over {self.vocabulary.limit:,} different values"
        if len(counts) == 1:
            return "text with a single value"
        is_short = max(map(len, self.values), default=0) <= _LONGEST_VALUE
        if len(self.values) > 1 and (self.required or (repeats and is_short)):
            return None
        return "text whose values seldom repeat" if is_short else "free text"


def _mostly(pattern: re.Pattern[str], words: set[str]) -> bool:
    return 2 * sum(pattern.fullmatch(word) is not None for word in words) > len(words)


def _differ(values: NDArray[np.float64]) -> bool:
    """Whether most are unlike the others, as a pipe's ID, its inner diameter, is not."""
    return 2 * len(np.unique(values)) > len(values[~np.isnan(values)])


def _are_dates(values: NDArray[np.float64]) -> bool:
    return any(((low <= values) & (values <= high)).all() for low, high in _DATE_RANGES)

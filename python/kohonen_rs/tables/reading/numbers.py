"""Which cells are numbers, and what they are worth."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = Any
"""A pyarrow array."""

MISSING_WORDS = "", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", r"\n"
TRUTHS = {"false": 0, "true": 1}
_SPACES = " \u00a0\u202f'’"
_EVIDENCE_CELLS, _ALL_EVIDENCE = 300, 100_000
"""How many cells of each column may vote for a decimal mark, and about how many of a wide table."""


def _pattern(decimal: str, groups: str) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+"
    return f"^[-+−]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


_WITH_POINT, _WITH_COMMA = _pattern(".", f",{_SPACES}"), _pattern(",", f".{_SPACES}")
NUMBER = f"{_WITH_POINT}|{_WITH_COMMA}"
looks_like_number = re.compile(NUMBER).match

_CODE = r"^\s*([A-Za-z].*\d.*|\d+\+)\s*$"
_FEWEST_CODES = 3
"""Fewer odd cells are more likely slips."""


class Numbers(NamedTuple):
    """A column, read as numbers."""

    values: NDArray[np.float64]
    """NaN where a cell is missing or stray."""
    strays: NDArray[np.intp]
    """The positions of cells that are neither a finite number nor missing."""
    spelled: Array | None
    """For a column of text: each finite number with a decimal point and no grouping, else null."""
    has_codes: bool = False
    """Whether whole numbers stand among codes such as "A5" or "3+", and so are codes as well."""

    @property
    def present(self) -> int:
        return len(self.values) - int(np.count_nonzero(np.isnan(self.values)))

    @property
    def is_text(self) -> bool:
        return self.has_codes or len(self.strays) > self.present


class Notation:
    """How a column writes its numbers and its missing values.

    With no `decimal` mark known, a point is taken for it, but a comma is not taken for grouping.
    """

    def __init__(self, decimal: str | None, missing: Iterable[str]) -> None:
        self.decimal = decimal or "."
        self.groups = _SPACES + {".": ",", ",": ".", None: ""}[decimal]
        self.words, self.codes = list(MISSING_WORDS), list[float]()
        for entry in missing:
            self.add_missing(entry)

    def add_missing(self, entry: str) -> None:
        self.words.append(entry.strip().lower())
        with suppress(ValueError):
            self.codes.append(float(entry.replace(",", ".").replace("−", "-")))

    def read(self, column: Array) -> Numbers:
        if not pa.types.is_string(column.type):
            return self._read_typed(column)
        spelled, words = column, None
        values = _cast(column) if self.decimal == "." else None
        if values is None and self.decimal == ".":  # Empty cells are the usual obstacle.
            spelled = pc.if_else(pc.binary_length(column).cast(pa.bool_()), column, None)
            values = _cast(spelled) if spelled.null_count else None
        if values is None:
            spelled = self.without_missing(column)
            ungrouped = self.decimal == "." or not pc.any(contains(spelled, ".")).as_py()
            pointed = self._with_point(spelled)
            if ungrouped and (values := _cast(pointed)) is not None:
                spelled = pointed
            else:
                spelled, words = self._respell(spelled)
                values = _cast(spelled)
        assert values is not None
        if not (finite := np.isfinite(values)).all():
            spelled = pc.if_else(finite, spelled, None)
        found = self._checked(values, words, spelled, np.float64)
        if (
            len(found.strays) >= _FEWEST_CODES
            and found.present
            and not (found.values % 1 > 0).any()
        ):
            codes = mask(pc.match_substring_regex(column.take(found.strays), _CODE))
            return found._replace(has_codes=bool(codes.mean() > 0.5))
        return found

    def without_missing(self, text: Array) -> Array:
        """The text, trimmed, with null for a word that means missing."""
        text = pc.utf8_trim_whitespace(text)
        return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(self.words)), None, text)

    def _with_point(self, text: Array) -> Array:
        return text if self.decimal == "." else pc.replace_substring(text, ",", ".")

    def _respell(self, text: Array) -> tuple[Array, NDArray[np.bool_]]:
        valid = pc.match_substring_regex(text, _pattern(self.decimal, self.groups))
        digits = pc.replace_substring_regex(pc.if_else(valid, text, None), f"[{self.groups}]", "")
        words = pc.and_kleene(pc.invert(valid), pc.not_equal(pc.utf8_lower(text), "none"))
        return self._with_point(pc.replace_substring(digits, "−", "-")), mask(words)

    def _read_typed(self, column: Array) -> Numbers:
        kind = column.type
        if not is_numeric(kind):
            return Numbers(
                np.full(len(column), np.nan), np.flatnonzero(mask(column.is_valid())), None
            )
        values = np.asarray(column.cast(pa.float64(), safe=False))
        return self._checked(values, None, None, np.float32 if kind == pa.float32() else np.float64)

    def _checked(self, values: Any, words: Any, spelled: Array | None, precision: Any) -> Numbers:
        if self.codes:
            values = np.where(np.isin(values, np.array(self.codes, precision)), np.nan, values)
        strays = np.isinf(values)
        if strays.any():
            values = np.where(strays, np.nan, values)
        return Numbers(values, np.flatnonzero(strays if words is None else strays | words), spelled)


def decimal_mark(columns: Sequence[Array], separator: str | None) -> tuple[str | None, str | None]:
    """The mark that most numbers need. If none tells, a cell that could be read in two ways.

    The evidence is each column's first cells with a mark, if at least half of them are numbers.
    All columns are looked at together, since a table may have tens of thousands.
    """
    text = pa.chunked_array(columns, pa.string()).combine_chunks()
    marked = np.flatnonzero(mask(pc.or_(contains(text, "."), contains(text, ","))))
    owners = np.searchsorted(np.cumsum([len(column) for column in columns]), marked, "right")
    places = np.arange(len(marked)) - np.searchsorted(owners, np.arange(len(columns)))[owners]
    early = places < np.clip(_ALL_EVIDENCE // max(len(columns), 1), 10, _EVIDENCE_CELLS)
    cells, owners = pc.utf8_trim_whitespace(text.take(marked[early])), owners[early]
    point, comma = (mask(pc.match_substring_regex(cells, p)) for p in (_WITH_POINT, _WITH_COMMA))
    counted = (2 * np.bincount(owners, point | comma) >= np.bincount(owners))[owners]
    points, commas = (np.count_nonzero(counted & only) for only in (point > comma, comma > point))
    if commas > points:
        unsure = set(owners[point & comma]) - set(owners[point != comma])
        grouped = (_grouped_by_commas(columns[at]) for at in sorted(unsure))
        return ",", next(filter(None, grouped), None)
    if points:
        return ".", None
    # 1.234 is in doubt only between semicolons, which hint at decimal commas.
    doubtful = counted & point & comma & (mask(contains(cells, ",")) | (separator == ";"))
    return None, cells[int(doubtful.argmax())].as_py() if doubtful.any() else None


def _grouped_by_commas(column: Array) -> str | None:
    """A cell such as 1,360 among such as 955, which is no decimal even where others are."""
    cells = [cell.strip() for cell in column[:_EVIDENCE_CELLS].to_pylist()]
    hundreds = [cell for cell in cells if re.fullmatch(r"[1-9]\d\d", cell)]
    thousands = [cell for cell in cells if re.fullmatch(r"[1-9],\d{3}", cell)]
    is_grouped = hundreds and thousands and 2 * len(hundreds + thousands) > len(cells)
    return thousands[0] if is_grouped else None


def is_numeric(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def as_text(column: Array) -> Array:
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return spelled_out(column.to_pylist())


def spelled_out(cells: Iterable[object]) -> Array:
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def contains(text: Array, part: str) -> Array:
    return pc.match_substring(text, part)


def mask(flags: Array) -> NDArray[np.bool_]:
    """Null counts as false."""
    return np.array(flags.fill_null(False) if flags.null_count else flags)


def _cast(text: Array) -> NDArray[np.float64] | None:
    try:
        if len(text) > 1024:
            text[:64].cast(pa.float64())  # Failing is slow, so a column of words fails here.
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None

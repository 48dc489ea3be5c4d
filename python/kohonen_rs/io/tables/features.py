"""Choosing the columns to learn from, and gathering them in bounded memory."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.io.tables.numbers import Array, Numbers, as_text, looks_like_number
from kohonen_rs.io.tables.source import Batch, Source, counted, listing
from kohonen_rs.io.tables.spool import Spool, spool

MAX_LABELS = 100_000
_SURELY_TEXT = 50
"""A column with this many words, and fewer numbers, in the first batch is read no further."""
_ROW_NAME = re.compile(r"id|index|row|no\.?|nr\.?|#|unnamed: 0|column 1", re.IGNORECASE)


@dataclass
class Features:
    """The rows that have a value, in the columns that were chosen."""

    values: NDArray[np.float64]
    """(rows, features), memory-mapped if it is large."""
    names: list[str]
    missing: NDArray[np.intp]
    """For each feature, the rows of `values` that lack it."""
    left_out: dict[str, str]
    """The other columns, each with the reason."""
    data_rows: int
    first_unusable: list[int]
    label: str | None
    label_codes: NDArray[np.int32] | None
    """(rows,): positions in `label_names`, or −1."""
    label_names: list[str]

    def describe(self) -> list[str]:
        """Which rows and columns are used, and why the others are not."""
        rows, gaps = len(self.values), zip(self.names, self.missing, strict=True)
        lines = [
            f"{counted(self.data_rows, 'data row')}, {rows:,} of them with a value",
            f"using {counted(len(self.names), 'numeric column')}: {listing(self.names)}",
            *(f"left out column {name!r}: {why}" for name, why in list(self.left_out.items())[:30]),
        ]
        if len(self.left_out) > 30:
            lines.append(f"left out {counted(len(self.left_out) - 30, 'more column')}")
        if unusable := self.data_rows - rows:
            first = listing(self.first_unusable) + ", …" * (unusable > len(self.first_unusable))
            lines.append(f"left out {counted(unusable, 'row')} with no usable value: row {first}")
        if incomplete := [f"{name} ({count:,})" for name, count in gaps if count]:
            lines.append(f"missing values, which distances skip: {listing(incomplete)}")
        return lines


def gather_features(
    source: Source,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    label: str | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> Features:
    """Read the given `columns`, or else all numeric ones, in bounded memory."""
    chosen = _named(source, columns, "--columns")
    left_out = dict.fromkeys(_named(source, exclude, "--exclude"), "excluded")
    if chosen:
        left_out = (
            dict.fromkeys(set(range(len(source.names))) - set(chosen), "not chosen") | left_out
        )
    labeled = None if label is None else _named(source, [label], "--label", split=False)[0]
    if labeled is not None:
        left_out[labeled] = "it is the label"
    tallies = [
        _Tally(source, position, required=bool(chosen))
        for position in chosen or range(len(source.names))
        if position not in left_out
    ]
    used, rows = None, source.expected_rows or 0
    while True:  # twice only if a column shows its kind late in a large file
        with spool(np.float64, rows * len(tallies)) as values, spool(np.int32, rows) as codes:
            reading = _Reading(source, labeled, values, codes)
            used = reading.fill(tallies, used, advance)
            if used != (numeric := [tally for tally in tallies if tally.objection() is None]):
                used = numeric
                continue
            left_out |= {t.position: why for t in tallies if (why := t.objection(final=True))}
            reasons = {source.names[position]: left_out[position] for position in sorted(left_out)}
            if not used:
                found = listing([f"{name!r} ({why})" for name, why in reasons.items()], 5)
                raise source.error(f"it has no numeric column to use: {found}")
            return reading.features(used, reasons)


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
class _Tally:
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

    def read(self, batch: Batch) -> NDArray[np.float64]:
        column = batch.columns[self.position]
        found = self.source.notation.read(column)
        if len(found.strays) and not self.words:
            at = int(found.strays[0])
            self.example = f"{_cell(column, at)!r} in row {batch.rows[at]}"
            self.error = stray_error(self.source, batch, self.position, found)
        if len(self.vocabulary) < 2:
            self.vocabulary |= {_cell(column, at) for at in found.strays[:_SURELY_TEXT].tolist()}
        if not self.rows:
            self.origin, self.is_spelled = found.values[0], found.spelled is not None
            self.counts_rows = self.source.has_header and bool(_ROW_NAME.fullmatch(self.name))
        if self.counts_rows:
            expected = self.origin + self.rows + np.arange(len(column))
            self.counts_rows = bool((found.values == expected).all())
        self.rows += len(column)
        self.numbers += found.present
        self.words += len(found.strays)
        return found.values

    @property
    def name(self) -> str:
        return self.source.names[self.position]

    @property
    def is_surely_text(self) -> bool:
        return self.words >= _SURELY_TEXT and len(self.vocabulary) > 1

    def objection(self, final: bool = False) -> str | None:
        """Why the column is no feature. Raises an error if it is one, but holds a word."""
        if self.error and self.required:
            raise self.error
        one_code = self.numbers and len(self.vocabulary) == 1
        other_mark = self.is_spelled and all(map(looks_like_number, self.vocabulary))
        if self.error and (self.words <= self.numbers or one_code or other_mark):
            raise ValueError(f"{self.error}; --exclude {self.name!r} leaves the column out")
        if self.words:
            return f"{'mostly ' * bool(self.numbers)}text, such as {self.example}"
        if self.required and not self.numbers and final:
            raise self.source.error(f"the column {self.name!r} has no values")
        if self.required:
            return None
        if (self.counts_rows and self.rows > 2) or self.name.startswith("__index_level_"):
            return "it only numbers the rows"
        return None if self.numbers else "no values"


class _Reading:
    """One pass over a table, which keeps its usable rows."""

    def __init__(self, source: Source, label: int | None, values: Spool, codes: Spool) -> None:
        self.source, self.label = source, label
        self.values, self.codes = values, codes
        self.data_rows, self.rows = 0, 0
        self.unusable: list[int] = []
        self.labels: dict[str, int] = {}

    def fill(
        self, tallies: list[_Tally], used: list[_Tally] | None, advance: Callable[[int], object]
    ) -> list[_Tally]:
        """Write the `used` columns, or those that the first batch shows to be numeric."""
        watched = tallies if used is None else used
        for tally in watched:
            tally.rows = tally.numbers = 0
        for batch in self.source.batches():
            columns = {tally: tally.read(batch) for tally in watched}
            numeric = [tally for tally in watched if tally.objection() is None]
            if used is None:
                used, watched = numeric, [t for t in watched if not t.is_surely_text]
            if used:
                self._write(batch, [columns[tally] for tally in used])
            advance(len(batch.rows))
        return used or []

    def _write(self, batch: Batch, columns: list[NDArray[np.float64]]) -> None:
        block, usable = np.array(columns).T, ~np.isnan(columns[0])
        usable[~usable] = ~np.isnan(block[~usable]).all(axis=1)
        self.unusable += batch.rows[~usable][: 5 - len(self.unusable)].tolist()
        self.data_rows += len(usable)
        self.rows += int(np.count_nonzero(usable))
        self.values.append(block if usable.all() else block[usable])
        if self.label is not None:
            self.codes.append(self._encode(batch.columns[self.label])[usable])

    def _encode(self, column: Array) -> NDArray[np.int32]:
        found = self.source.notation.without_missing(as_text(column)).dictionary_encode()
        names = (unicodedata.normalize("NFC", name) for name in found.dictionary.to_pylist())
        codes = [self.labels.setdefault(name, len(self.labels)) for name in names]
        if len(self.labels) > MAX_LABELS:
            raise self.source.error(f"the --label column has over {MAX_LABELS:,} distinct values")
        return np.array([*codes, -1], np.int32)[np.asarray(found.indices.fill_null(-1), np.intp)]

    def features(self, used: list[_Tally], left_out: dict[str, str]) -> Features:
        return Features(
            values=self.values.values().reshape(self.rows, len(used)),
            names=[tally.name for tally in used],
            missing=np.array([self.rows - tally.numbers for tally in used]),
            left_out=left_out,
            data_rows=self.data_rows,
            first_unusable=self.unusable,
            label=None if self.label is None else self.source.names[self.label],
            label_codes=None if self.label is None else self.codes.values(),
            label_names=list(self.labels),
        )


def _cell(column: Array, at: int) -> str:
    return str(as_text(column[at : at + 1])[0].as_py()).strip()[:40]


def _named(source: Source, entries: Sequence[str], option: str, split: bool = True) -> list[int]:
    """The columns of an option: names or positions from 1, several to an entry with commas."""
    names = [
        name.strip()
        for entry in entries
        for name in (entry.split(",") if split and source.positions([entry]) == [None] else [entry])
    ]
    names, positions = list(dict.fromkeys(names)), []
    for name, position in zip(names, source.positions(names), strict=True):
        if position is None and name.isdecimal() and 1 <= int(name) <= len(source.names):
            position = int(name) - 1
        if position is None:
            raise source.error(f"{option} {name!r} is none of its columns: {listing(source.names)}")
        positions.append(position)
    return list(dict.fromkeys(positions))

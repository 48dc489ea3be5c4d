"""Gathering the columns to learn from, in bounded memory."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.tables.reading.columns import Tally
from kohonen_rs.tables.reading.numbers import Array, Numbers, as_text
from kohonen_rs.tables.reading.parallel import map_ahead
from kohonen_rs.tables.reading.source import Batch, Source, counted, listing
from kohonen_rs.tables.reading.spool import Spool, spool

MAX_LABELS = 100_000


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
        Tally(source, position, required=bool(chosen))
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


class _Reading:
    """One pass over a table, which keeps its usable rows."""

    def __init__(self, source: Source, label: int | None, values: Spool, codes: Spool) -> None:
        self.source, self.label = source, label
        self.values, self.codes = values, codes
        self.data_rows, self.rows = 0, 0
        self.unusable: list[int] = []
        self.labels: dict[str, int] = {}

    def fill(
        self, tallies: list[Tally], used: list[Tally] | None, advance: Callable[[int], object]
    ) -> list[Tally]:
        """Write the `used` columns, or those that the first batch shows to be numeric."""
        watched = tallies if used is None else used
        for tally in watched:
            tally.rows = tally.numbers = 0

        def read(batch: Batch) -> tuple[Batch, dict[Tally, Numbers]]:
            return batch, {t: self.source.notation.read(batch.columns[t.position]) for t in watched}

        for batch, found in map_ahead(read, self.source.batches()):
            for tally in watched:
                tally.add(batch, found[tally])
            numeric = [tally for tally in watched if tally.objection() is None]
            if used is None:
                used, watched = numeric, [t for t in watched if not t.is_surely_text]
            if used:
                self._write(batch, [found[tally].values for tally in used])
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

    def features(self, used: list[Tally], left_out: dict[str, str]) -> Features:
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

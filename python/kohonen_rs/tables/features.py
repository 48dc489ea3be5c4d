"""Gathering the columns to learn from, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kohonen_rs.data.columns import Columns
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.data.table import ArrayTable
from kohonen_rs.tables.columns import Reading, Tally
from kohonen_rs.tables.nines import refuse_codes
from kohonen_rs.tables.parallel import map_ahead
from kohonen_rs.tables.reading.source import Batch, Source, batch_rows, counted, listing, loose_key
from kohonen_rs.tables.spool import spool
from kohonen_rs.tables.vocabulary import Vocabulary, Words

MAX_LABELS = 100_000
_ROWS_NAMED, _COLUMNS_NAMED = 5, 30
"""How many of those that are left out get a mention."""


@dataclass
class Features:
    """The rows that have a value, in the columns that were chosen."""

    values: NDArray[np.float64]
    """(rows, columns), memory-mapped if it is large. A category's cells are its codes."""
    encoding: Encoding
    missing: NDArray[np.intp]
    """For each column, the rows of `values` that lack it."""
    singles: dict[str, int]
    """For each category, how many of those have a value that no other row has."""
    left_out: dict[str, str]
    """The other columns, each with the reason."""
    data_rows: int
    first_unusable: list[int]
    row_numbers: NDArray[np.intp]
    """(rows,), as in the file."""
    label: Any
    """None, or a pandas series of numbers or of categories, named after its column."""

    @property
    def names(self) -> list[str]:
        return self.encoding.column_names

    def table(self, rows: slice | NDArray[np.intp] = slice(None)) -> ArrayTable:
        """The rows as an estimator takes them."""
        return ArrayTable(self.values[rows], "the table", self.encoding)

    def describe(self) -> list[str]:
        """Which rows and columns are used, and why the others are not. It quotes no cell."""
        rows, gaps = len(self.values), zip(self.names, self.missing, strict=True)
        kinds = dict.fromkeys(self.encoding.booleans, 2)
        kinds |= {at: len(values) for at, values in self.encoding.categories.items()}
        lines = [f"{counted(self.data_rows, 'data row')}, {rows:,} of them with a value"]
        if numeric := [name for at, name in enumerate(self.names) if at not in kinds]:
            lines.append(f"using {counted(len(numeric), 'numeric column')}: {listing(numeric)}")
        if sized := [f"{self.names[at]} ({kinds[at]} values)" for at in sorted(kinds)]:
            lines.append(f"using {counted(len(sized), 'category column')}: {listing(sized)}")
        for at, values in self.encoding.categories.items():
            if len({loose_key(str(value)) for value in values}) < len(values):
                lines.append(f"values of {self.names[at]!r} that differ in letter case stay apart")
        if singles := [f"{name} ({count:,})" for name, count in self.singles.items() if count]:
            lines.append(f"values that occur only once count as missing: {listing(singles)}")
        reasons = [f"left out column {name!r}: {why}" for name, why in self.left_out.items()]
        lines += reasons[:_COLUMNS_NAMED]
        if more := len(reasons[_COLUMNS_NAMED:]):
            lines.append(f"left out {counted(more, 'more column')}")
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
    keep: Sequence[str] = (),
) -> Features:
    """Read the given `columns`, or else all numbers and categories, in bounded memory."""
    every, chosen = range(len(source.names)), _named(source, columns, "--columns")
    left_out = dict.fromkeys(set(every) - set(chosen), "not chosen") if chosen else {}
    if source.label_column is not None and not chosen:
        left_out[source.label_column] = "the file gives it as labels"
    left_out |= dict.fromkeys(_named(source, exclude, "--exclude"), "excluded")
    labeled = None if label is None else source.find(label.strip(), "--label")
    if labeled is not None:
        left_out[labeled] = "it is the label"
    wanted, kept = [at for at in chosen or every if at not in left_out], source.each(keep, "--keep")

    texts: set[int] = set()
    while True:  # Twice only if a column shows late in a large file that it holds text.
        labels = None if labeled is None else _Label(source, labeled, labeled in texts)
        tallies = [Tally(source, at, bool(chosen), at in texts) for at in wanted]
        one_pass = _Pass(source, tallies, labels, source.batches(), advance)
        late = {t.position for t in tallies if t.words > t.numbers and not t.is_text}
        late |= {labels.position} if labels and labels.has_strays else set()
        if not late:
            break
        texts |= late

    left_out |= {tally.position: why for tally in tallies if (why := tally.objection())}
    reasons = {source.names[position]: left_out[position] for position in sorted(left_out)}
    if not (used := [tally for tally in tallies if tally.position not in left_out]):
        found = listing([f"{name!r} ({why})" for name, why in reasons.items()], 5)
        raise source.error(f"it has no numeric column or category to use: {found}")
    refuse_codes(source, {tally.position: tally.nines for tally in used}, kept)
    return one_pass.features(used, reasons)


class _Label:
    """The column that is shown and not learned. It is numeric if it holds no word at all."""

    def __init__(self, source: Source, position: int, is_text: bool) -> None:
        self._source, self.position, self.has_strays = source, position, False
        self._vocabulary = Vocabulary(MAX_LABELS) if is_text else None
        self._is_first = True

    def read(self, batch: Batch) -> NDArray[np.float64]:
        """Each row's number, or its word's code."""
        source, at = self._source, self.position
        if self._vocabulary is None:
            found = source.numbers(batch, at)
            is_first, self._is_first = self._is_first, False
            if not (is_first and len(found.strays)):
                self.has_strays |= len(found.strays) > 0
                return found.values
            self._vocabulary = Vocabulary(MAX_LABELS)
        codes = self._vocabulary.add(Words.of(batch.columns[at], source.notations[at]))
        if self._vocabulary.is_full:
            raise source.error(f"the --label column has over {MAX_LABELS:,} distinct values")
        return codes

    def series(self, values: NDArray[np.float64]) -> Any:
        cells: Any = values
        if self._vocabulary is not None:
            words = list(self._vocabulary.codes)
            cells = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(np.int32), words)
            cells = cells.reorder_categories(sorted(words))
        return pd.Series(cells, name=self._source.names[self.position])


class _Pass:
    """One pass over a table, which stores every column that may turn out to be of use."""

    def __init__(
        self,
        source: Source,
        tallies: list[Tally],
        label: _Label | None,
        batches: Iterator[Batch],
        advance: Callable[[int], object],
    ) -> None:
        self._label = label
        self._stored: list[Tally] = []

        def read(batch: Batch) -> tuple[Batch, dict[Tally, Reading]]:
            return batch, {tally: tally.read(batch) for tally in tallies if not tally.is_settled}

        # The first batch is read alone, since it shows which columns are text, and which of
        # those need no more reading.
        readings = chain([read(next(batches))], map_ahead(read, batches))
        with ExitStack() as stack:
            rows = source.expected_rows or 0
            values = stack.enter_context(spool(np.float64, rows * len(tallies)))
            margin = stack.enter_context(spool(np.float64, 2 * rows))
            for number, (batch, found) in enumerate(readings):
                added = {tally: tally.add(batch, reading) for tally, reading in found.items()}
                if not number:
                    self._stored = [tally for tally in tallies if not tally.is_settled]
                nothing = np.full(len(batch.rows), np.nan)
                values.append(np.array([added.get(t, nothing) for t in self._stored]).T)
                margin.append(
                    np.column_stack([batch.rows, label.read(batch) if label else nothing])
                )
                advance(len(batch.rows))
            self._margin = margin.values().reshape(-1, 2)
            """Each row's number in the file, and its label."""
            self._values = values.values().reshape(len(self._margin), len(self._stored))

    def features(self, used: list[Tally], left_out: dict[str, str]) -> Features:
        """Keep the `used` columns of the rows that have a value, by moving them up in place."""
        places = {tally: place for place, tally in enumerate(self._stored)}
        columns = [places[tally] for tally in used]
        recodings = {at: np.append(t.recoding(), np.nan) for at, t in enumerate(used) if t.is_text}
        rows, step = len(self._values), batch_rows(4 * len(self._stored))
        packed = self._values.ravel()[: rows * len(used)].reshape(rows, len(used))
        missing, unusable, count = np.zeros(len(used), np.intp), list[float](), 0
        for start in range(0, rows, step):
            block, margin = self._values[start : start + step], self._margin[start : start + step]
            block = block if len(used) == len(self._stored) else block[:, columns]
            for at, recoding in recodings.items():
                # fmin turns NaN into the position of the NaN at the end of the recoding.
                block[:, at] = recoding[np.fmin(block[:, at], len(recoding) - 1).astype(np.intp)]
            if (gaps := np.isnan(block)).any():
                empty = gaps.all(axis=1)
                missing += gaps.sum(axis=0) - empty.sum()
                unusable += margin[empty, 0][: _ROWS_NAMED - len(unusable)].tolist()
                block, margin = (block[~empty], margin[~empty]) if empty.any() else (block, margin)
            packed[count : count + len(block)] = block
            self._margin[count : count + len(block)] = margin
            count += len(block)
        encoding = Encoding(
            len(used),
            Columns([tally.name for tally in used], named=True),
            {at: list(used[at].values) for at in recodings if not used[at].is_boolean},
            [at for at in recodings if used[at].is_boolean],
        )
        return Features(
            values=packed[:count],
            encoding=encoding,
            missing=missing,
            singles={used[at].name: int(np.isnan(r[:-1]).sum()) for at, r in recodings.items()},
            left_out=left_out,
            data_rows=rows,
            first_unusable=list(map(int, unusable)),
            row_numbers=self._margin[:count, 0].astype(np.intp),
            label=self._label and self._label.series(self._margin[:count, 1]),
        )


def _named(source: Source, entries: Sequence[str], option: str) -> list[int]:
    """The columns of an option: names or positions from 1, several to an entry with commas."""
    names = (n for e in entries for n in (e.split(",") if source.positions([e]) == [None] else [e]))
    return list(dict.fromkeys(source.find(name.strip(), option) for name in names))

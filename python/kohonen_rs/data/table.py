"""Tables on this machine, read in blocks of bounded size."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kohonen_rs import _core
from kohonen_rs.data import containers, convert
from kohonen_rs.data.columns import Columns
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.support import checks

BLOCK_BYTES = 16 << 20
"""The most that is copied at a time."""
MAX_BLOCK_ROWS = 1 << 20
"""Bounds the per-row results of a block that need not be copied."""
_PIECES_PER_BLOCK = 64
_PART_VALUES = 1 << 18

Indices = NDArray[np.intp]
Weights = NDArray[np.float64] | None
Result = tuple[tuple[int, ...], DTypeLike]
"""The shape of one row's result, and its type."""


class Accumulator(Protocol):
    """Sums over rows that can be made in parts and merged."""

    def add(self, data: Floats, weights: Weights, n_jobs: int | None) -> None: ...
    def totals(self) -> Any: ...
    def merge(self, totals: Any) -> None: ...


A = TypeVar("A", bound=Accumulator)


class Thinning(NamedTuple):
    """One row at random from each run of `stride`, however the table is cut into blocks."""

    seed: int
    stride: int

    def rows(self, start: int, stop: int) -> Indices:
        """The chosen rows of `start:stop`, counted from `start`."""
        return _core.learn.stratified(self.seed, self.stride, start, stop)


class Table:
    """Rows of numbers. A subclass says how to `take` some of them."""

    def __init__(self, source: Any, name: str, dtype: np.dtype[np.floating[Any]]) -> None:
        convert.check_shape(tuple(source.shape), name)
        self.source, self.name = source, name
        self.rows, self.features = map(int, source.shape)
        self.dtype = dtype
        """The type of results."""
        self.encoding = Encoding(self.features)
        """What the columns hold. Only `encoded` applies it."""
        self.weights: Weights = None
        self.n_jobs: int | None = None
        """The threads to use on one block."""

    @property
    def columns(self) -> Columns | None:
        return self.encoding.columns

    def encoded(self) -> "Table":
        """The table of the features that its `encoding` makes of the columns."""
        return EncodedTable(self) if self.encoding.changes_rows else self

    def weighted(self, sample_weight: Any) -> Self:
        self.weights = checks.weights("sample_weight", sample_weight, self.rows)
        return self

    def take(self, rows: slice | Indices) -> Floats:
        """Some rows, as an array that the core can read."""
        raise NotImplementedError

    def take_for_search(self, rows: slice | Indices) -> Floats:
        """`take` for rows that only a `Codebook` will read. Sparse ones stay sparse."""
        return self.take(rows)

    def for_search(self) -> "Table":
        """The table for `map_rows` and `accumulate` with functions that only search its blocks."""
        return self

    def block(self, rows: slice | Indices) -> Floats:
        """Some rows, as `map_rows` and `accumulate` pass them on."""
        return self.take(rows)

    def weights_of(self, rows: slice | Indices) -> Weights:
        return None if self.weights is None else self.weights[rows]

    @property
    def copied_rows(self) -> int:
        """Rows in a block that has to be copied."""
        return max(1, min(MAX_BLOCK_ROWS, BLOCK_BYTES // (self.features * self.dtype.itemsize)))

    @property
    def block_rows(self) -> int:
        """Rows in a block of consecutive rows."""
        return self.copied_rows

    @property
    def searched_rows(self) -> int:
        """`copied_rows` for `take_for_search`."""
        return self.copied_rows

    def spans(self, size: int) -> Iterator[slice]:
        return (slice(at, min(at + size, self.rows)) for at in range(0, self.rows, size))

    def threaded(self, n_jobs: Any) -> Self:
        self.n_jobs = checks.jobs(n_jobs)
        return self

    def map_rows(self, compute: Callable[[Floats], Any], result: Result) -> Any:
        """The results of `compute` on all blocks, joined."""
        return self.map_many(lambda block: [compute(block)], result)[0]

    def map_many(self, compute: Callable[[Floats], Sequence[Any]], *kinds: Result) -> list[Any]:
        """`map_rows` for a function with several results."""
        if self.rows <= self.block_rows:
            parts = zip(compute(self.block(slice(None))), kinds, strict=True)
            return [part.astype(dtype, copy=False) for part, (_, dtype) in parts]
        results = [np.empty((self.rows, *shape), dtype) for shape, dtype in kinds]
        for span in self.spans(self.block_rows):
            for result, part in zip(results, compute(self.block(span)), strict=True):
                result[span] = part
        return results

    def accumulate(self, make: Callable[[], A], thinning: Thinning | None = None) -> A:
        """A new accumulator, fed with all rows or with those that `thinning` keeps."""
        accumulator = make()
        size = self.block_rows if thinning is None else self.copied_rows * thinning.stride
        for span in self.spans(size):
            rows = span if thinning is None else span.start + thinning.rows(span.start, span.stop)
            accumulator.add(self.block(rows), self.weights_of(rows), self.n_jobs)
        return accumulator

    def require_sequence(self) -> None:
        """Fail early if `sequence` is not to be had."""

    def sequence(self, seed: int | None, count: int) -> Iterator[tuple[slice | Indices, Floats]]:
        """The first `count` rows of a random order, or of the table's own without a seed."""
        for start in range(0, count, self.copied_rows):
            stop = min(start + self.copied_rows, count)
            rows = (
                slice(start, stop)
                if seed is None
                else _core.learn.shuffled(seed, self.rows, start, stop, self.n_jobs)
            )
            yield rows, self.take(rows)

    def sample(self, count: int, seed: int) -> tuple[Indices, Weights]:
        """At most `count` rows of positive weight that stand for the table, and their weights."""
        if self.weights is None:
            return Thinning(seed, -(-self.rows // count)).rows(0, self.rows), None
        if np.count_nonzero(self.weights) <= count:
            rows = np.flatnonzero(self.weights)
            return rows, self.weights[rows]
        running = np.cumsum(self.weights)
        marks = (Thinning(seed, 1024).rows(0, 1024 * count) + 0.5) / (1024 * count) * running[-1]
        rows, times = np.unique(np.searchsorted(running, marks), return_counts=True)
        return rows, times.astype(np.float64)


class ArrayTable(Table):
    """A NumPy array, which may be memory-mapped."""

    def __init__(self, array: NDArray[Any], name: str, encoding: Encoding | None = None) -> None:
        array = array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)
        super().__init__(array, name, convert.result_dtype(array.dtype, name))
        self.encoding = encoding or self.encoding

    def take(self, rows: slice | Indices) -> Floats:
        if not isinstance(rows, slice) and convert.is_readable(self.source):
            return _core.learn.take(self.source, rows, self.n_jobs)
        return convert.as_floats(self.source[rows], self.name)

    @property
    def block_rows(self) -> int:
        whole_or_by_rows = self.rows <= MAX_BLOCK_ROWS or self.source.flags.c_contiguous
        return (
            MAX_BLOCK_ROWS
            if whole_or_by_rows and convert.is_readable(self.source)
            else self.copied_rows
        )


class FrameTable(Table):
    """A large pandas frame whose columns do not form one array."""

    def __init__(self, frame: Any, name: str) -> None:
        super().__init__(frame, name, convert.frame_dtype(frame.dtypes, name))

    @classmethod
    def wrap(cls, frame: Any, name: str) -> Table:
        """A frame that is small, or is one array already, becomes an `ArrayTable`."""
        convert.check_shape(frame.shape, name)
        if 8 * math.prod(frame.shape) > BLOCK_BYTES:
            head = frame.iloc[:1]
            if not np.shares_memory(convert.as_floats(head, name), head.iloc[:, 0].to_numpy()):
                return cls(frame, name)
        return ArrayTable(convert.as_floats(frame, name), name)

    def take(self, rows: slice | Indices) -> Floats:
        return convert.as_floats(self.source.iloc[rows], self.name)


class SlicedTable(Table):
    """Anything that can be sliced by consecutive rows, such as a Zarr or HDF5 array."""

    def __init__(self, source: Any, name: str) -> None:
        if containers.is_arrow(source):
            dtype = convert.frame_dtype(containers.to_pandas(source[:0]).dtypes, name)
        else:
            dtype = convert.result_dtype(np.asarray(source[:1]).dtype, name)
        super().__init__(source, name, dtype)

    def loaded(self) -> Table:
        return ArrayTable(self.take(slice(None)).astype(self.dtype, copy=False), self.name)

    def take(self, rows: slice | Indices) -> Floats:
        if isinstance(rows, slice):
            return convert.as_floats(self.source[slice(*rows.indices(self.rows)[:2])], self.name)
        order = np.argsort(rows)
        ordered, taken = rows[order], np.empty((len(rows), self.features), self.dtype)
        cuts = np.flatnonzero(np.diff(ordered // self.copied_rows)) + 1
        for places, part in zip(np.split(order, cuts), np.split(ordered, cuts), strict=True):
            if len(part):
                taken[places] = self.take(slice(int(part[0]), int(part[-1]) + 1))[part - part[0]]
        return taken

    def sequence(self, seed: int | None, count: int) -> Iterator[tuple[slice | Indices, Floats]]:
        """With a seed, short runs of rows from all over the table are read and mixed."""
        if seed is None:
            yield from super().sequence(seed, count)
            return
        pieces = list(self.spans(max(1, self.copied_rows // _PIECES_PER_BLOCK)))
        for first in range(0, len(pieces), _PIECES_PER_BLOCK):
            if count <= 0:
                return
            chosen = [
                pieces[i]
                for i in _core.learn.shuffled(seed, len(pieces), first, first + _PIECES_PER_BLOCK)
            ]
            rows = np.concatenate([np.arange(piece.start, piece.stop) for piece in chosen])
            order = _core.learn.shuffled(seed ^ first, len(rows), 0, count)
            yield rows[order], np.concatenate([self.take(piece) for piece in chosen])[order]
            count -= len(order)


class EncodedTable(Table):
    """The features of another table's rows, made block by block as they are read."""

    def __init__(self, plain: Table) -> None:
        super().__init__(plain.source, plain.name, plain.dtype)
        self.encoding, self.features = plain.encoding, plain.encoding.features
        self.weights, self.n_jobs, self._plain = plain.weights, plain.n_jobs, plain

    def take(self, rows: slice | Indices) -> Floats:
        return self.encoding.encode(self._plain.take(rows), self.n_jobs)

    def sequence(self, seed: int | None, count: int) -> Iterator[tuple[slice | Indices, Floats]]:
        """In the order that the other table reads fastest."""
        for rows, block in self._plain.sequence(seed, count):
            order = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
            for start in range(0, len(block), self.copied_rows):
                part = slice(start, start + self.copied_rows)
                plain = convert.as_floats(block[part], self.name)
                yield order[part], self.encoding.encode(plain, self.n_jobs)


def in_parts(compute: Callable[[Floats], NDArray[Any]], width: int, block: Floats) -> NDArray[Any]:
    """`compute(block)`, for a function whose temporary arrays hold `width` values a row."""
    step = max(64, _PART_VALUES // width)
    if not isinstance(block, np.ndarray):  # Sparse rows are made dense, a part at a time.
        step = min(step, max(1, BLOCK_BYTES // np.asarray(block[:1]).nbytes))
    first = compute(convert.as_floats(block[:step], "X"))
    result = np.empty((len(block), *first.shape[1:]), first.dtype)
    result[:step] = first
    for start in range(step, len(block), step):
        result[start : start + step] = compute(convert.as_floats(block[start : start + step], "X"))
    return result

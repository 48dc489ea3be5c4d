"""Dask arrays and data frames. The rows stay on the workers; only codebooks and sums travel."""

import pickle
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import dask.array as da
import dask.base
import numpy as np
from dask.delayed import delayed

from kohonen_rs.data import convert
from kohonen_rs.data.columns import Columns
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import A, ArrayTable, Indices, Result, Table, Thinning, Weights

_FAN_IN = 8
_DIRECT_BYTES = 2 << 20


class DaskTable(Table):
    """A table cut into blocks of whole rows, run on whichever scheduler is active."""

    def __init__(self, source: Any, name: str) -> None:
        columns = Columns.of(source)
        if hasattr(source, "to_dask_array"):
            if source.ndim != 2:
                convert.check_shape((-1,), name)
            dtype = convert.frame_dtype(source.dtypes, name)
            meta = np.empty((0, len(source.columns)), dtype)
            parts = [delayed(convert.as_floats)(part, name) for part in source.to_delayed()]
            shape = np.nan, meta.shape[1]
            source = da.concatenate(
                [da.from_delayed(part, shape, meta=meta) for part in parts],
                allow_unknown_chunksizes=True,
            )
        convert.check_shape(source.shape, name)
        if np.isnan(source.shape[1]):
            source = source.copy().compute_chunk_sizes()
        # The length may be unknown, and is not computed until something needs it.
        self.source = source if source.numblocks[1] == 1 else source.rechunk({1: -1})
        self.name, self.columns, self.features = name, columns, int(source.shape[1])
        self.dtype, self.weights, self.n_jobs = convert.result_dtype(source.dtype, name), None, 1

    @property
    def rows(self) -> int:  # type: ignore[override]
        return int(self._measured().shape[0])

    def _measured(self) -> Any:
        if np.isnan(self.source.shape[0]):
            self.source = self.source.copy().compute_chunk_sizes()
            convert.check_shape(self.source.shape, self.name)
        return self.source

    @cached_property
    def _blocks(self) -> list[tuple[slice, Any]]:
        """Each block that has rows, with their place in the table."""
        stops = np.cumsum(self._measured().chunks[0]).tolist()
        blocks = zip([0, *stops], stops, self.source.to_delayed().ravel(), strict=False)
        return [(slice(start, stop), block) for start, stop, block in blocks if stop > start]

    def take(self, rows: slice | Indices) -> Floats:
        wanted = np.arange(*rows.indices(self.rows)) if isinstance(rows, slice) else rows
        places, parts = [], []
        for span, block in self._blocks:
            place = np.flatnonzero((wanted >= span.start) & (wanted < span.stop))
            if len(place):
                places.append(place)
                parts.append(delayed(_take)(block, wanted[place] - span.start, self.name))
        taken = np.empty((len(wanted), self.features), self.dtype)
        for place, part in zip(places, dask.base.compute(*parts), strict=True):
            taken[place] = part
        return taken

    def threaded(self, n_jobs: Any) -> Self:
        """One thread by default: the scheduler already runs a task on each core."""
        return super().threaded(1 if n_jobs is None else n_jobs)

    def map_rows(self, compute: Callable[[Floats], Any], result: Result) -> Any:
        """A lazy array."""
        shape, dtype = result
        return self.source.map_blocks(
            _map,
            delayed(compute, traverse=False),
            result,
            self.name,
            chunks=(self.source.chunks[0], *((size,) for size in shape)),
            drop_axis=None if shape else 1,
            meta=np.empty((0, *shape), dtype),
        )

    def map_many(self, compute: Callable[[Floats], Sequence[Any]], *kinds: Result) -> list[Any]:
        return [self.map_rows(partial(_part, compute, i), kind) for i, kind in enumerate(kinds)]

    def accumulate(self, make: Callable[[], A], thinning: Thinning | None = None) -> A:
        # A large codebook is a task of its own, so that each worker gets it once. A small one
        # rides with every task, and its sums come straight back: a hop takes longer than they do.
        small = len(pickle.dumps(make)) * len(self._blocks) <= _DIRECT_BYTES
        shared = make if small else delayed(make, traverse=False)
        parts = [
            delayed(_add)(
                shared, block, self.weights_of(span), span.start, thinning, self.n_jobs, self.name
            )
            for span, block in self._blocks
        ]
        while len(parts) > _FAN_IN and not small:
            groups = (parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN))
            parts = [delayed(_merge)(shared, *group) for group in groups]
        accumulator = make()
        for totals in dask.base.compute(*parts, optimize_graph=False):
            accumulator.merge(totals)
        return accumulator

    def require_sequence(self) -> None:
        raise ValueError(
            "online training visits one row after another and cannot run on a Dask collection; "
            "use SOM(algorithm='batch').fit, or call partial_fit on one computed block at a time"
        )


def _take(block: Any, rows: Indices, name: str) -> Floats:
    return convert.as_floats(block[rows], name)


def _map(block: Any, compute: Callable[[Floats], Any], result: Result, name: str) -> Any:
    shape, dtype = result
    if not len(block):
        return np.empty((0, *shape), dtype)
    return compute(convert.as_floats(block, name)).astype(dtype, copy=False)


def _part(compute: Callable[[Floats], Sequence[Any]], position: int, block: Floats) -> Any:
    return compute(block)[position]


def _add(
    make: Callable[[], A],
    block: Any,
    weights: Weights,
    start: int,
    thinning: Thinning | None,
    n_jobs: int | None,
    name: str,
) -> Any:
    rows = slice(None) if thinning is None else thinning.rows(start, start + len(block))
    accumulator = make()
    accumulator.add(
        ArrayTable(block, name).threaded(n_jobs).take(rows),
        None if weights is None else weights[rows],
        n_jobs,
    )
    return accumulator.totals()


def _merge(make: Callable[[], A], *parts: Any) -> Any:
    accumulator = make()
    for totals in parts:
        accumulator.merge(totals)
    return accumulator.totals()

"""Dask arrays and data frames. The rows stay on the workers; only codebooks and sums travel."""

import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import compress
from typing import Any, Self

import dask.array as da
import dask.base
import numpy as np
from dask.core import flatten
from dask.delayed import delayed

from kohonen_rs.data import convert
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.data.table import A, ArrayTable, Indices, Result, Table, Thinning, Weights

_FAN_IN = 8
_DIRECT_BYTES = 2 << 20


class DaskTable(Table):
    """A table cut into blocks of whole rows, run on whichever scheduler is active."""

    def __init__(self, source: Any, name: str) -> None:
        self._given = source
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
        self.name, self.features = name, int(source.shape[1])
        self.encoding = Encoding(self.features)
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

    @cached_property
    def _block_groups(self) -> list[list[int]]:
        """The `_blocks` in groups: one for each thread of a worker that holds them in memory.

        A block that is not persisted on a cluster is a group by itself.
        """
        keys, lengths = list(flatten(self._given.__dask_keys__())), self._measured().chunks[0]
        homes, threads = _whereabouts(self._given) if len(keys) == len(lengths) else ({}, {})
        if not homes:
            return self._singles()
        groups = defaultdict(list)
        for i, key in enumerate(compress(keys, lengths)):
            groups[min(homes.get(key) or [i])].append(i)
        shares = ((held, threads.get(worker, 1)) for worker, held in groups.items())
        return [held[i::count] for held, count in shares for i in range(min(count, len(held)))]

    def _singles(self) -> list[list[int]]:
        return [[i] for i in range(len(self._blocks))]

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

    def encoded(self) -> Table:
        if not self.encoding.changes_rows:
            return self
        features = self.map_rows(self.encoding.encode, ((self.encoding.features,), self.dtype))
        table = DaskTable(features, self.name)
        table.encoding, table.weights, table.n_jobs = self.encoding, self.weights, self.n_jobs
        return table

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
        # A sample of one block is too little work for a task, which has to index the codebook.
        groups = self._block_groups if thinning else self._singles()
        # A large codebook is a task of its own, so that each worker gets it once. A small one is
        # sent with every task, and the sums come straight back, since merging them on a worker
        # would cost one more round of scheduling.
        small = len(pickle.dumps(make)) * len(groups) <= _DIRECT_BYTES
        shared = make if small else delayed(make, traverse=False)
        pieces = [(block, self.weights_of(span), span.start) for span, block in self._blocks]
        add = delayed(_add)
        parts = [
            add(shared, [pieces[i] for i in group], thinning, self.n_jobs, self.name)
            for group in groups
        ]
        while len(parts) > _FAN_IN and not small:
            starts = range(0, len(parts), _FAN_IN)
            parts = [delayed(_merge)(shared, *parts[at : at + _FAN_IN]) for at in starts]
        accumulator = make()
        for totals in dask.base.compute(*parts, optimize_graph=False):
            accumulator.merge(totals)
        return accumulator

    def require_sequence(self) -> None:
        raise ValueError(
            "online training visits one row after another and cannot run on a Dask collection; "
            "use SOM(algorithm='batch').fit, or call partial_fit on one computed block at a time"
        )


def _whereabouts(collection: Any) -> tuple[dict[Any, Any], dict[str, int]]:
    """The workers that hold each persisted block, and each worker's number of threads."""
    distributed = sys.modules.get("distributed")
    if distributed is None or not (futures := distributed.futures_of(collection)):
        return {}, {}
    client = distributed.get_client()
    return client.who_has(futures), client.nthreads()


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
    pieces: Sequence[tuple[Any, Weights, int]],
    thinning: Thinning | None,
    n_jobs: int | None,
    name: str,
) -> Any:
    """The totals of some blocks, each with its weights and its first row's place in the table."""
    accumulator = make()
    # Dask's workers give freed memory back at once, and new pages cost more than filling them.
    room_for = lru_cache(1)(np.empty)
    for block, weights, start in pieces:
        rows: Any = slice(None) if thinning is None else thinning.rows(start, start + len(block))
        if thinning is not None and type(block) is np.ndarray and block.flags.c_contiguous:
            room = room_for((len(block) // thinning.stride + 2, block.shape[1]), block.dtype)
            taken = convert.as_floats(block.take(rows, 0, room[: len(rows)], "clip"), name)
        else:
            taken = ArrayTable(block, name).threaded(n_jobs).take(rows)
        accumulator.add(taken, None if weights is None else weights[rows], n_jobs)
    return accumulator.totals()


def _merge(make: Callable[[], A], *parts: Any) -> Any:
    accumulator = make()
    for totals in parts:
        accumulator.merge(totals)
    return accumulator.totals()

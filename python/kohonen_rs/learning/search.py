"""Exact winner search."""

from functools import cached_property, partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs import _core
from kohonen_rs.data import as_table, as_whole
from kohonen_rs.data.columns import require_same_columns
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.sparse import SparseBlock
from kohonen_rs.data.table import Indices
from kohonen_rs.learning.geometry import Space
from kohonen_rs.support import checks


class Codebook:
    """Units to search block by block. It can be pickled, so Dask can send it to its workers."""

    def __init__(self, weights: Floats, space: Space, n_jobs: int | None) -> None:
        self.weights, self.space, self.n_jobs = weights, space, n_jobs

    def __reduce__(self) -> tuple[Any, ...]:
        return Codebook, (self.weights, self.space, self.n_jobs)

    @cached_property
    def _searcher(self) -> "_core.search.Searcher":
        return _core.search.Searcher(self.weights, self.space)

    def nearest(self, block: Floats, k: int) -> Indices:
        """(rows, k) units, nearest first; −1 for a row without values."""
        return self._search(block, k, False)[0]

    def measure(self, block: Floats, k: int) -> tuple[Indices, NDArray[np.float64]]:
        """`nearest`, and the distances; NaN for a row without values."""
        return self._search(block, k, True)

    def _search(self, block: Floats | SparseBlock, k: int, measure: bool) -> tuple[Indices, Any]:
        if not isinstance(block, SparseBlock):
            return self._searcher.nearest(block, k, measure, self.n_jobs)
        if block.for_core and has_dot_products(self.space):
            weights = np.ascontiguousarray(self.weights)
            units, distances = _core.learn.sparse_nearest(
                block.for_core, weights, self.space, k, measure, self.n_jobs
            )
            return units.reshape(-1, k), distances.reshape(-1, k)
        parts = [self._search(part, k, measure) for part in block.dense_parts()]
        found, measured = zip(*parts, strict=True)
        return np.concatenate(found), np.concatenate(measured) if measure else None

    def winners(self, block: Floats) -> Indices:
        return self.nearest(block, 1)[:, 0]

    def distances(self, block: Floats) -> NDArray[np.float64]:
        return self.measure(block, 1)[1][:, 0]

    def look_up(self, values: NDArray[Any], fallback: Any, block: Floats) -> NDArray[Any]:
        """Each row's winner's entry in `values`, or `fallback` for a row without values."""
        units = self.winners(block)
        found: NDArray[Any] = values.take(units, axis=0)
        found[units < 0] = fallback
        return found


def has_dot_products(space: Space) -> bool:
    """Whether distances follow from dot products of the rows as they are, as sparse rows need."""
    return space.metric == "euclidean" or (space.metric == "cosine" and space.offset is None)


@overload
def winners(
    X: Any,
    codebook: ArrayLike,
    *,
    k: int = ...,
    metric: str = ...,
    feature_weights: ArrayLike | None = ...,
    return_distance: Literal[False] = ...,
    n_jobs: int | None = ...,
) -> Indices: ...
@overload
def winners(
    X: Any,
    codebook: ArrayLike,
    *,
    k: int = ...,
    metric: str = ...,
    feature_weights: ArrayLike | None = ...,
    return_distance: Literal[True],
    n_jobs: int | None = ...,
) -> tuple[Indices, Floats]: ...
def winners(
    X: Any,
    codebook: ArrayLike,
    *,
    k: int = 1,
    metric: str = "euclidean",
    feature_weights: ArrayLike | None = None,
    return_distance: bool = False,
    n_jobs: int | None = None,
) -> Indices | tuple[Indices, Floats]:
    """Find each row's nearest unit, or its `k` nearest, exactly. Ties go to the lowest index.

    Parameters
    ----------
    X : (rows, features), which may be a SciPy sparse matrix
        NaN marks a missing value, which is left out of the distance.
    codebook : (units, features)
    k : how many units to find for each row
    metric : "euclidean", "cosine", "manhattan" or "chebyshev"
    feature_weights : (features,), multiplies each feature's term in the distance
    return_distance : whether to return the distances too. They are not squared.
    n_jobs : threads; None means every core

    Returns
    -------
    indices : (rows,), or (rows, k) for k > 1; −1 for a row with no value
    distances : the same shape, if asked for; NaN for a row with no value
    """
    table, weights = as_table(X).threaded(n_jobs).for_search(), as_whole(codebook, "codebook")
    if table.features != weights.shape[1]:
        raise ValueError(f"X has {table.features} features, but codebook has {weights.shape[1]}")
    require_same_columns(table.columns, "codebook", codebook)
    require_same_columns(table.columns, "feature_weights", feature_weights)
    k = checks.integer("k", k, 1, len(weights))
    space = Space.checked(metric, feature_weights, table.features)
    book = Codebook(weights, space, table.n_jobs)
    shape = () if k == 1 else (k,)
    if not checks.flag("return_distance", return_distance):
        found: Indices = table.map_rows(partial(_nearest, book, k, shape), (shape, np.intp))
        return found
    dtype = np.result_type(table.dtype, weights.dtype)
    units, distances = table.map_many(
        partial(_measure, book, k, shape), (shape, np.intp), (shape, dtype)
    )
    return units, distances


def _nearest(book: Codebook, k: int, shape: tuple[int, ...], block: Floats) -> Indices:
    return book.nearest(block, k).reshape(-1, *shape)


def _measure(book: Codebook, k: int, shape: tuple[int, ...], block: Floats) -> list[NDArray[Any]]:
    return [part.reshape(-1, *shape) for part in book.measure(block, k)]

"""What a trained map can tell about the data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs import checks
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices
from kohonen_rs.estimators.quantizer import Quantizer
from kohonen_rs.geometry import Space
from kohonen_rs.search import Codebook
from kohonen_rs.training.ward import Tree

MAX_LEAVES = 4096
"""Ward's method takes quadratic time, so more units than this are first pooled."""
MAX_AUTO_CLUSTERS = 12
_SCORE_NOISE = 0.01

_NUMERIC_STATISTICS = "mean", "median", "sum", "min", "max", "std"
_STATISTICS = *_NUMERIC_STATISTICS, "count", "mode", "shares"


class MapAnalysis(Quantizer):
    """The part of `SOM` that reads a fitted map."""

    weights_: Floats
    wins_: NDArray[np.float64]

    def cluster(self, n_clusters: int | str = "auto", *, hits: ArrayLike | None = None) -> Indices:
        """Group the units by Ward's method, each weighted by its hits; shape `shape`.

        Clusters are numbered from 0 by falling weight. A unit without hits joins the nearest one
        that has some.

        Parameters
        ----------
        n_clusters : a number, or "auto" for the fewest within 0.01 of the best `cluster_scores`
        hits : shape `shape`, such as `som.hits(X)`. The default is the hits of the last epoch, or
            equal weights for a map that was not trained here.
        """
        weights, count = self._unit_weights(hits), check_n_clusters(n_clusters)
        if count is not None and count > min(len(weights), MAX_LEAVES):
            raise ValueError(
                f"cannot make {count} clusters of a map of {len(weights)} units; "
                f"n_clusters must be at most {min(len(weights), MAX_LEAVES)}"
            )
        tree, leaves = self._tree(weights, count or 1)
        if count is None:
            scores = _scores(tree, MAX_AUTO_CLUSTERS)
            good_enough = max(scores.values(), default=0) - _SCORE_NOISE
            count = min((n for n, score in scores.items() if score >= good_enough), default=1)
        clusters = tree.cut(count)[leaves]
        first_unit = np.unique(clusters, return_index=True)[1]
        rank = np.argsort(np.lexsort((first_unit, -np.bincount(clusters, weights))))
        return rank[clusters].reshape(self._shape)

    def cluster_scores(
        self, max_clusters: int = MAX_AUTO_CLUSTERS, *, hits: ArrayLike | None = None
    ) -> dict[int, float]:
        """The hit-weighted silhouette of the units for 2 to `max_clusters` clusters.

        It runs from −1 to 1. Above 0.5 the clusters are well apart; below 0.25 they are only
        convenient parts of one cloud.
        """
        limit = checks.integer("max_clusters", max_clusters, 2, 100)
        return _scores(self._tree(self._unit_weights(hits), 1)[0], limit)

    def summarize(
        self, X: Any, values: ArrayLike, statistic: str = "mean", *, by: ArrayLike | None = None
    ) -> Any:
        """A statistic of `values` over the rows of `X` that each unit wins; shape `shape`.

        Missing values are skipped. A unit without any gets NaN, or a count of 0.

        Parameters
        ----------
        values : (rows,), in the order of `X`
        statistic : "mean", "median", "sum", "min", "max" or "std" (of the sample) for numbers.
            For any values: "count"; "mode", the most frequent, the lowest on a tie; or "shares",
            which gives a dict from each distinct value to its share of every unit.
        by : (rows,), a group for each row. The result is then a dict with an entry for each group.
        """
        checks.choice("statistic", statistic, _STATISTICS)
        units = np.asarray(self.predict(X))
        column = _column("values", values, len(units))
        if statistic in _NUMERIC_STATISTICS:
            column = _numbers(column, statistic)
        column = column[(units >= 0) & column.notna().to_numpy()]
        if by is None:
            return _per_unit(units, column, statistic, self._shape)
        groups = column.groupby(_column("by", by, len(units)), observed=True)
        return {key: _per_unit(units, part, statistic, self._shape) for key, part in groups}

    def outlier_scores(self, X: Any, *, min_hits: float | None = None) -> Floats:
        """Each row's distance to the nearest unit that won training rows, (rows,).

        Units that only bridge the gap between clusters cannot hide an outlier here, as they can
        in `score_samples`. If the training rows held outliers too, set `min_hits` above the size
        of a group that should still count as unusual.
        """
        table, book = self._search(X)
        used = self._unit_weights(None) > 0
        if min_hits is not None:
            used = self.wins_.ravel() >= checks.number("min_hits", min_hits)
            if not used.any():
                raise ValueError(f"min_hits is {min_hits}, but no unit won over {self.wins_.max()}")
        distances = Codebook(book.weights[used], book.space, book.n_jobs).distances
        scores: Floats = table.map_rows(distances, ((), table.dtype))
        return scores

    def rows_of(self, X: Any, unit: int | tuple[int, ...]) -> Indices:
        """The positions of the rows of `X` that a unit wins. Give its index or its (row, col)."""
        shape = self._shape
        if np.iterable(unit):
            cell = [checks.integer("unit", index, 0) for index in np.ravel(unit).tolist()]
            if len(cell) != len(shape) or any(np.greater_equal(cell, shape)):
                raise ValueError(f"unit {tuple(cell)} is not on a map of shape {shape}")
            unit = int(np.ravel_multi_index(cell, shape))
        index = checks.integer("unit", unit, 0, len(self._units) - 1)
        return np.flatnonzero(np.asarray(self.predict(X)) == index)

    def to_frame(self) -> Any:
        """The weights as a pandas frame: a row for each unit, and the features by name."""
        import pandas as pd

        self._require_fit()
        names = vars(self).get("feature_names_in_")
        return pd.DataFrame(self._units, columns=names, copy=True).rename_axis("unit")

    @property
    def _shape(self) -> tuple[int, ...]:
        self._require_fit()
        return self.weights_.shape[:-1]

    def _unit_weights(self, hits: ArrayLike | None) -> NDArray[np.float64]:
        shape = self._shape
        if hits is None:
            hits = self.wins_ if self.wins_.any() else np.ones(shape)
        if np.shape(hits) != shape:
            raise ValueError(f"hits must have the map's shape, {shape}; got {np.shape(hits)}")
        return np.asarray(checks.weights("hits", np.ravel(hits), len(self._units)))

    def _tree(self, weights: NDArray[np.float64], least_leaves: int) -> tuple[Tree, Indices]:
        """Ward's tree over the units with hits, and the leaf that stands for each unit."""
        points, weights = _euclidean(self._units, self.space_), weights / weights.max()
        seeds = np.flatnonzero(weights)
        if len(seeds) < least_leaves:
            seeds = np.sort(np.argsort(-weights, kind="stable")[:least_leaves])
        elif len(seeds) > MAX_LEAVES:
            seeds = seeds[np.linspace(0, len(seeds) - 1, MAX_LEAVES).astype(np.intp)]
        leaves = Codebook(points[seeds], Space(), checks.jobs(self.n_jobs)).winners(points)
        leaves[seeds] = np.arange(len(seeds))
        weights[seeds] = np.maximum(weights[seeds], 1e-12)
        sizes, shifts = np.bincount(leaves, weights).astype(float), np.zeros_like(points[seeds])
        np.add.at(shifts, leaves, (points - points[seeds][leaves]) * weights[:, None])
        return Tree(points[seeds] + shifts / sizes[:, None], sizes), leaves


def check_n_clusters(n_clusters: Any) -> int | None:
    """The number, or None for "auto"."""
    if isinstance(n_clusters, str):
        checks.choice("n_clusters", n_clusters, ["auto"])
        return None
    return checks.integer("n_clusters", n_clusters, 1)


def _scores(tree: Tree, limit: int) -> dict[int, float]:
    counts = range(2, min(limit, len(np.unique(tree.points, axis=0))) + 1)
    return dict(zip(counts, tree.silhouettes(counts), strict=True)) if counts else {}


def _euclidean(units: Floats, space: Space) -> NDArray[np.float64]:
    """The units with the model's scaling and feature weights applied."""
    points = units.astype(np.float64, order="C")
    if space.offset is not None and space.scale is not None:
        points = (points - space.offset) / space.scale
    if space.feature_weights is not None:
        points *= space.feature_weights ** (0.5 if space.metric in ("euclidean", "cosine") else 1)
    if space.metric == "cosine":
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)
    return points


def _column(name: str, values: Any, rows: int) -> Any:
    """A pandas series whose index is the position."""
    import pandas as pd

    if np.ndim(values) != 1 or len(values) != rows:
        raise ValueError(
            f"{name} must have one entry for each row of X, ({rows},); got {np.shape(values)}"
        )
    half = getattr(values, "dtype", None) == np.float16  # pandas cannot group these
    return pd.Series(values.astype(float) if half else values).reset_index(drop=True)


def _numbers(column: Any, statistic: str) -> Any:
    from pandas.api.types import infer_dtype

    kind = infer_dtype(column.dropna().to_numpy())
    if kind not in ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"):
        raise ValueError(
            f"the {statistic} needs numbers, but values holds {kind} entries; "
            "use 'mode', 'shares' or 'count'"
        )
    return column.dropna().astype(np.float64).reindex(column.index)


def _per_unit(units: Indices, column: Any, statistic: str, shape: tuple[int, ...]) -> Any:
    """`column` holds no missing value, and its index points into `units`."""
    units, size = units[column.index], int(np.prod(shape))
    counts = np.bincount(units, minlength=size)
    if statistic == "count":
        return counts.reshape(shape)
    if statistic in _NUMERIC_STATISTICS:
        found = column.groupby(units).agg(statistic).reindex(range(size))
        return found.to_numpy(copy=True).reshape(shape)
    codes, distinct = column.factorize(sort=True)
    if statistic == "shares":
        tally = np.bincount(codes * size + units, minlength=len(distinct) * size)
        shares = tally.reshape(-1, size) / np.where(counts, counts, np.nan)
        return dict(zip(distinct.tolist(), shares.reshape(-1, *shape), strict=True))
    pairs, times = np.unique(codes * size + units, return_counts=True)
    pairs = pairs[np.argsort(-times, kind="stable")]
    won, first = np.unique(pairs % size, return_index=True)
    exact = distinct.dtype.kind == "f" or (
        distinct.dtype.kind in "iu" and np.abs(distinct.to_numpy(float)).max(initial=0) < 2**53
    )
    modes = np.full(size, np.nan, float if exact else object)
    modes[won] = distinct.to_numpy(modes.dtype)[pairs[first] // size]
    return modes.reshape(shape)

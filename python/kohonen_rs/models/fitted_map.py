"""What a trained map can tell about the data."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs import _core
from kohonen_rs.clusters import units as clusters
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices
from kohonen_rs.data.totals import mean_over
from kohonen_rs.learning.geometry import Lattice
from kohonen_rs.learning.search import Codebook
from kohonen_rs.models.quantizer import Quantizer
from kohonen_rs.support import checks


class FittedMap(Quantizer):
    """The part of a map that reads its weights."""

    _UNITS = "weights_"

    topology: str
    connectivity: int
    periodic: bool | Sequence[bool]
    weights_: Floats

    @property
    def lattice_(self) -> Lattice:
        """The fitted map's geometry."""
        return self._lattice(self._shape)

    def topographic_error(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose two nearest units are not neighbors on the lattice."""
        table, book = self._search(X)
        return mean_over(table.weighted(sample_weight), partial(_apart, book, self.lattice_))

    def umatrix(self) -> Floats:
        """Each unit's mean distance to its lattice neighbors, not normalized; shape `shape`."""
        lattice = self.lattice_
        heights = _core.learn.umatrix(self._units, self.space_, lattice, checks.jobs(self.n_jobs))
        return heights.astype(self._units.dtype, copy=False).reshape(lattice.shape)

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
        found = clusters.cluster(self._codebook(), self._unit_weights(hits), n_clusters)
        return found.reshape(self._shape)

    def cluster_scores(
        self, max_clusters: int = clusters.MAX_AUTO_CLUSTERS, *, hits: ArrayLike | None = None
    ) -> dict[int, float]:
        """The hit-weighted silhouette of the units for 2 to `max_clusters` clusters.

        It runs from −1 to 1. Above 0.5 the clusters are well apart; below 0.25 they are only
        convenient parts of one cloud.
        """
        limit = checks.integer("max_clusters", max_clusters, 2, 100)
        return clusters.silhouettes(self._codebook(), self._unit_weights(hits), limit)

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
        from kohonen_rs.clusters.summaries import STATISTICS, summarize

        checks.choice("statistic", statistic, STATISTICS)
        return summarize(np.asarray(self.predict(X)), self._shape, values, statistic, by)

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

    def _lattice(self, shape: Any) -> Lattice:
        return Lattice.checked(shape, self.topology, self.connectivity, self.periodic)

    def _unit_weights(self, hits: ArrayLike | None) -> NDArray[np.float64]:
        shape = self._shape
        if hits is None:
            hits = self.wins_ if self.wins_.any() else np.ones(shape)
        if np.shape(hits) != shape:
            raise ValueError(f"hits must have the map's shape, {shape}; got {np.shape(hits)}")
        return np.asarray(checks.weights("hits", np.ravel(hits), len(self._units)))

    def _after_loading(self) -> None:
        super()._after_loading()
        self._lattice(self._shape)
        self._unit_weights(None)


def _apart(book: Codebook, lattice: Lattice, block: Floats) -> Floats:
    """1 for a row whose two nearest units are not neighbors, else 0; NaN for an empty row."""
    nearest = book.nearest(block, min(2, lattice.units))
    return _core.learn.apart(lattice, nearest if lattice.units > 1 else nearest.repeat(2, axis=1))

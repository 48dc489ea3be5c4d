"""Clustering in two levels: rows to the units of a map, and units to clusters."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from kohonen_rs.clusters.grouping import METHODS, cluster_count
from kohonen_rs.clusters.survey import drawn
from kohonen_rs.data import Table, as_table
from kohonen_rs.data.table import Indices
from kohonen_rs.estimators.on_map import OnMap
from kohonen_rs.estimators.som import SOM
from kohonen_rs.learning.start import steady_epochs
from kohonen_rs.support import checks
from kohonen_rs.support.saved import saved

_LAST_SIGMA = 0.1
"""Training then ends almost as k-means: no unit is left in a gap, and rare rows get their own."""
_TRAINING_ROWS = 1 << 17
"""The links come from no more rows than these, so more would not change the clusters much."""
_TRAINING_BLOCKS = 8
"""Bounds the memory that those rows take, if they are wide."""


@saved
class SOMClustering(ClusterMixin, OnMap):  # type: ignore[misc]
    """A map and the clusters of its units: natural groups if the data has any, else segments.

    Parameters
    ----------
    n_clusters : a number, or "auto"
    som : an unfitted `SOM`, which is cloned; None means `SOM()`. Unless it sets `sigma`, its
        neighborhood ends narrower than usual, which costs order and gives better clusters.
    random_state : seeds the map, unless it is None
    method : as for `SOM.cluster`

    Attributes
    ----------
    som_ : the fitted map
    clusters_ : the map's shape; each unit's cluster, numbered from 0 by falling size
    n_clusters_ : their number
    labels_ : (rows,), each training row's cluster; −1 for a row with no value
    """

    clusters_: Indices
    n_clusters_: int
    labels_: Indices

    def __init__(
        self,
        n_clusters: int | str = 8,
        som: SOM | None = None,
        random_state: Any = None,
        *,
        method: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.som = som
        self.random_state = random_state
        self.method = method

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map on `X`, (rows, features), and group its units. `y` is ignored."""
        cluster_count(self.n_clusters)
        checks.choice("method", self.method, METHODS)
        som = self._train_map(X, sample_weight)
        clusters = som.cluster(self.n_clusters, self.method)
        labels = np.asarray(som._look_up(X, clusters))
        self.som_, self.clusters_, self.labels_ = som, clusters, labels
        self.n_clusters_, self.encoding_ = int(clusters.max()) + 1, som.encoding_
        return self

    def predict(self, X: Any) -> Indices:
        """Each row's cluster, (rows,); −1 for a row with no value."""
        self._require_fit()
        return self.som_._look_up(X, self.clusters_)

    def _train_map(self, X: Any, sample_weight: Any) -> SOM:
        """What the map leaves to be chosen is chosen for the sake of the clusters."""
        som = self._new_map()
        if som.sigma is None and som.neighborhood == "gaussian":
            som.sigma = None, _LAST_SIGMA
        whole = setup = som._set_up(X, sample_weight)
        if som.algorithm == "batch" and som.epochs == "auto":
            som.epochs = steady_epochs(whole.table.rows)
            if isinstance(som.shape, str) and whole.table.rows > _TRAINING_ROWS:
                setup = replace(whole, table=_sample(whole.table))
        return som._train(setup, whole)


def _sample(table: Table) -> Table:
    """Rows that stand for the table, and together weigh as much."""
    rows = drawn(table, min(_TRAINING_ROWS, _TRAINING_BLOCKS * table.searched_rows))
    return as_table(rows.block).weighted(rows.weights).threaded(table.n_jobs)

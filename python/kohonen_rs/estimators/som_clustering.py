"""Clustering in two levels: rows to the units of a map, and units to clusters."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from kohonen_rs.clusters.units import cluster_count
from kohonen_rs.data.table import Indices
from kohonen_rs.estimators.on_map import OnMap
from kohonen_rs.estimators.som import SOM
from kohonen_rs.support.saved import saved


@saved
class SOMClustering(ClusterMixin, OnMap):  # type: ignore[misc]
    """A map whose units are grouped by Ward's method, each weighted by its hits.

    Parameters
    ----------
    n_clusters : a number, or "auto" to choose it by `SOM.cluster_scores`
    som : an unfitted `SOM`, which is cloned; None means `SOM()`
    random_state : seeds the map, unless it is None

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
        self, n_clusters: int | str = 8, som: SOM | None = None, random_state: Any = None
    ) -> None:
        self.n_clusters = n_clusters
        self.som = som
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map on `X`, (rows, features), and group its units. `y` is ignored."""
        cluster_count(self.n_clusters)
        som = self._train_map(X, sample_weight)
        clusters = som.cluster(self.n_clusters)
        labels = np.append(clusters, -1)[np.asarray(som.predict(X))]
        self.som_, self.clusters_, self.labels_ = som, clusters, labels
        self.n_clusters_, self.encoding_ = int(clusters.max()) + 1, som.encoding_
        return self

    def predict(self, X: Any) -> Indices:
        """Each row's cluster, (rows,); −1 for a row with no value."""
        table, book = self.prepare(X)
        look_up = partial(book.look_up, self.clusters_.ravel(), -1)
        labels: Indices = table.map_rows(look_up, ((), np.intp))
        return labels

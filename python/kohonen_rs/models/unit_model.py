"""Models that are a set of units in the data's space."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs.data import Table, as_table
from kohonen_rs.data.columns import require_same_columns
from kohonen_rs.data.convert import Floats, as_floats
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.online import Feed
from kohonen_rs.learning.progress import Record
from kohonen_rs.learning.search import Codebook
from kohonen_rs.learning.statistics import Seen, with_scaling
from kohonen_rs.models.base import Model
from kohonen_rs.support import checks


class UnitModel(Model):
    """A model whose answers come from the unit nearest to a row."""

    _UNITS = "prototypes_"
    """The fitted attribute that holds the units, (..., features)."""

    metric: str = "euclidean"
    feature_weights: ArrayLike | None = None
    scale: str | None
    shuffle: bool
    random_state: Any
    n_jobs: int | None
    offset_: NDArray[np.float64] | None
    scale_: NDArray[np.float64] | None
    history_: list[Record]

    @property
    def space_(self) -> Space:
        """The metric with its feature weights and the stored scaling."""
        self._require_fit()
        metric, weights, *_ = Space.checked(self.metric, self.feature_weights, self.n_features_in_)
        return Space(metric, weights, self.offset_, self.scale_)

    @property
    def _units(self) -> Floats:
        """The fitted units, (units, features)."""
        units = getattr(self, self._UNITS)
        return as_floats(units.reshape(-1, units.shape[-1]), self._UNITS)

    def _codebook(self) -> Codebook:
        self._require_fit()
        return Codebook(self._units, self.space_, checks.jobs(self.n_jobs))

    def _search(self, X: Any) -> tuple[Table, Codebook]:
        """`X` as a table, and the units ready to be searched with the table's threads."""
        table = self._table(X).threaded(self.n_jobs)
        return table, Codebook(self._units, self.space_, table.n_jobs)

    def _after_loading(self) -> None:
        if self._units.shape[1] != self.n_features_in_:
            raise ValueError(f"its units do not have {self.n_features_in_} features")
        self._codebook().winners(self._units[:1])

    def _training_table(self, X: Any, sample_weight: Any, resume: bool = False) -> Table:
        table = self._table(X) if resume else as_table(X)
        return table.weighted(sample_weight).threaded(self.n_jobs)

    def _first_seen(self, table: Table) -> Seen:
        return Seen.of(table, with_moments=self.scale is not None)

    def _new_space(self, table: Table, seen: Seen) -> Space:
        require_same_columns(table.columns, "feature_weights", self.feature_weights)
        space = Space.checked(self.metric, self.feature_weights, table.features)
        return with_scaling(space, self.scale, seen)

    def _feed(self, table: Table, seen: Seen, seed: int, **targets: Any) -> Feed:
        shuffle = checks.flag("shuffle", self.shuffle)
        return Feed(table, seed if shuffle else None, seen.mean_weight, **targets)

    def _publish_units(
        self, table: Table, space: Space, units: Floats, history: list[Record], **more: Any
    ) -> None:
        more[self._UNITS] = units.astype(table.dtype)
        self._publish(table, history_=history, offset_=space.offset, scale_=space.scale, **more)

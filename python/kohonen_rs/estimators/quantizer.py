"""Estimators that are a set of units in the data's space."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from kohonen_rs import checks
from kohonen_rs.data import Table, as_table
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices, Weights
from kohonen_rs.estimators.base import Estimator
from kohonen_rs.geometry import Space
from kohonen_rs.search import Codebook, Total
from kohonen_rs.training.online import Feed
from kohonen_rs.training.statistics import with_scaling


class UnitModel(Estimator):
    """An estimator whose answers come from the unit nearest to a row."""

    metric: str = "euclidean"
    feature_weights: ArrayLike | None = None
    scale: str | None
    shuffle: bool
    n_jobs: int | None
    offset_: NDArray[np.float64] | None
    scale_: NDArray[np.float64] | None

    @property
    def _units(self) -> Floats:
        """The fitted units, (units, features)."""
        raise NotImplementedError

    @property
    def space_(self) -> Space:
        """The metric with its feature weights and the stored scaling."""
        self._require_fit()
        metric, weights, *_ = Space.checked(self.metric, self.feature_weights, self.n_features_in_)
        return Space(metric, weights, self.offset_, self.scale_)

    def _training_table(self, X: Any, sample_weight: Any, resume: bool = False) -> Table:
        table = self._table(X) if resume else as_table(X)
        return table.weighted(sample_weight).threaded(self.n_jobs)

    def _new_space(self, table: Table) -> Space:
        space = Space.checked(self.metric, self.feature_weights, table.features)
        return with_scaling(space, self.scale, table)

    def _feed(self, table: Table, seed: int, **targets: Any) -> Feed:
        shuffle = checks.flag("shuffle", self.shuffle)
        return Feed(table, seed if shuffle else None, **targets)

    def _search(self, X: Any) -> tuple[Table, Codebook]:
        table = self._table(X).threaded(self.n_jobs)
        return table, Codebook(self._units, self.space_, table.n_jobs)


class Quantizer(UnitModel):
    """An unsupervised model. A row with no value has unit −1, and the means skip it."""

    def predict(self, X: Any) -> Indices:
        """Each row's nearest unit, (rows,)."""
        table, book = self._search(X)
        units: Indices = table.map_rows(book.winners, ((), np.intp))
        return units

    def fit_predict(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Indices:
        """Fit, then return each row's nearest unit."""
        units: Indices = self.fit(X, sample_weight=sample_weight).predict(X)
        return units

    def activations(self, X: Any) -> Any:
        """The winner-takes-all outputs: a sparse (rows, units) matrix with a 1 at each winner."""
        units = np.asarray(self.predict(X))
        won = units >= 0
        starts = np.concatenate([[0], np.cumsum(won)])
        return sparse.csr_matrix(
            (np.ones(starts[-1]), units[won], starts), (len(units), len(self._units))
        )

    def quantize(self, X: Any) -> Floats:
        """Each row replaced by its winner's weights, (rows, features)."""
        table, book = self._search(X)
        look_up = partial(book.look_up, book.weights.astype(table.dtype), np.nan)
        rows: Floats = table.map_rows(look_up, ((table.features,), table.dtype))
        return rows

    def impute(self, X: Any) -> Floats:
        """A copy of `X` with each missing value taken from the row's winner."""
        table, book = self._search(X)
        rows: Floats = table.map_rows(partial(_impute, book), ((table.features,), table.dtype))
        return rows

    def score_samples(self, X: Any) -> Floats:
        """Minus each row's distance to its winner, (rows,): the lower, the more unusual."""
        table, book = self._search(X)
        scores: Floats = table.map_rows(partial(_closeness, book), ((), table.dtype))
        return scores

    def quantization_error(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean distance from a row to its winner."""
        table, book = self._search(X)
        return mean_over(table.weighted(sample_weight), book.distances)

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the quantization error, so that a grid search can maximize it."""
        return -self.quantization_error(X, sample_weight)

    def hits(self, X: Any, sample_weight: ArrayLike | None = None) -> NDArray[Any]:
        """How many rows each unit wins, or how much weight."""
        table, book = self._search(X)
        hits: NDArray[Any] = Total.over(table.weighted(sample_weight), partial(_hits, book))
        return hits


def mean_over(table: Table, measure: Callable[[Floats], Floats]) -> float:
    """The weighted mean of a measure of each row, over the rows where it is not NaN."""
    total, weight = Total.over(table, partial(_sum_and_weight, measure))
    if not weight:
        raise ValueError("X has no row with a value, so the mean is not defined")
    return float(total / weight)


def _sum_and_weight(measure: Callable[[Floats], Floats], block: Floats, weights: Weights) -> Floats:
    values = measure(block)
    kept = ~np.isnan(values)
    if weights is None:
        return np.array(
            [values.sum() if kept.all() else values[kept].sum(), np.count_nonzero(kept)]
        )
    return np.array([(values * weights)[kept].sum(), weights[kept].sum()])


def _hits(book: Codebook, block: Floats, weights: Weights) -> NDArray[Any]:
    return np.bincount(book.winners(block) + 1, weights, len(book.weights) + 1)[1:]


def _closeness(book: Codebook, block: Floats) -> Floats:
    return 0.0 - book.distances(block)


def _impute(book: Codebook, block: Floats) -> Floats:
    return np.where(np.isnan(block), book.look_up(book.weights, np.nan, block), block)

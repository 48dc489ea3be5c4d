"""Models that learn their units without labels, all at once or from a stream."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices, Weights
from kohonen_rs.data.totals import mean_over, sum_over
from kohonen_rs.learning.epochs import Training
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.search import Codebook
from kohonen_rs.learning.start import Units
from kohonen_rs.learning.statistics import Seen
from kohonen_rs.models.unit_model import UnitModel
from kohonen_rs.support import checks


class Quantizer(UnitModel):
    """A row with no value has unit −1, and the means skip it.

    A subclass gives `fit`, and for `partial_fit` the `_start` and the `_network`.
    """

    _STEPS_PER_UNIT: int
    """The length of an online schedule that the user has not set."""

    steps: int | None
    wins_: NDArray[np.float64]
    memory_: Any
    """The network's state, from which `partial_fit` goes on."""
    seen_: tuple[Any, ...]
    """The fields of a `Seen`."""
    empty_columns_: Indices
    """The columns without a value in the first table, whose weights are 0."""

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        raise NotImplementedError

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one online step for each row of `X`, (rows, features). `y` is ignored.

        The model keeps its place in the schedule of `steps`, and then stays at its last values,
        as it does after `fit`. A row's weight counts relative to the mean of all rows so far.
        If training began here, the first call sets the start and an automatic shape, and the
        scaling is that of all rows so far.
        """
        begun, seed = self.__sklearn_is_fitted__(), checks.seed(self.random_state)
        table = self._training_table(X, sample_weight, resume=begun)
        stored = vars(self)  # A model file need not hold `seen_`, nor `wins_` unless it is a map.
        seen = Seen(*stored.get("seen_", ())).including(table) if begun else self._first_seen(table)
        feed = self._feed(table, seen, seed)
        space = self.space_ if begun and seen.columns is None else self._new_space(table, seen)
        start = self._restart(table, space, seed) if begun else self._start(table, space, seed)
        wanted = self._STEPS_PER_UNIT * (start.size // table.features)
        steps = wanted if self.steps is None else checks.integer("steps", self.steps, 1)
        network = self._network(start, space, seen, steps)
        if not begun:
            weights, wins, record = feed.resume(network, None, 0)
            training = Training(weights, wins, [record])
            self._publish_training(table, space, start, training, seen, network.memory())
            return self
        weights, wins, record = feed.resume(network, self.memory_, len(self.history_))
        dtype = getattr(self, self._UNITS).dtype
        if dtype != table.dtype and np.abs(weights).max() > np.finfo(dtype).max:
            raise ValueError(f"X has values too large for a model that was fitted on {dtype}")
        stored.update(
            {self._UNITS: weights.astype(dtype).reshape(start.shape)},
            wins_=stored.get("wins_", 0) + wins.reshape(start.shape[:-1]),
            offset_=space.offset,
            scale_=space.scale,
            memory_=network.memory(),
            seen_=tuple(seen),
        )
        self.history_.append(record)
        return self

    def predict(self, X: Any) -> Indices:
        """Each row's nearest unit, (rows,)."""
        table, book = self._search(X)
        units: Indices = table.map_rows(book.winners, ((), np.intp))
        return units

    def fit_predict(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Indices:
        """Fit, then return each row's nearest unit, (rows,)."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def activations(self, X: Any) -> Any:
        """The winner-takes-all outputs: a sparse (rows, units) matrix with a 1 at each winner."""
        from scipy import sparse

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
        """A copy of `X` with each missing value taken from the row's winner, (rows, features).

        A column that had no value in training stays missing.
        """
        table, book = self._search(X)
        empty = np.asarray(vars(self).get("empty_columns_", []), np.intp)
        unknown = empty[~book.weights[:, empty].any(axis=0)]  # `partial_fit` may have seen some
        fill = partial(_impute, book, unknown)
        rows: Floats = table.map_rows(fill, ((table.features,), table.dtype))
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
        """How many rows each unit wins, or how much weight; (units,), or a map's `shape`."""
        table, book = self._search(X)
        hits: NDArray[Any] = sum_over(table.weighted(sample_weight), partial(_hits, book))
        return hits.reshape(self._shape)

    @property
    def _shape(self) -> tuple[int, ...]:
        self._require_fit()
        return tuple(getattr(self, self._UNITS).shape[:-1])

    def _start(self, table: Table, space: Space, seed: int) -> Units:
        """The first weights, (*shape, features)."""
        raise NotImplementedError

    def _restart(self, table: Table, space: Space, seed: int) -> Floats:
        """The weights from which `partial_fit` goes on, (*shape, features)."""
        return self._units.reshape(*self._shape, -1)

    def _network(
        self, start: Floats, space: Space, seen: Seen, steps: int
    ) -> "_core.learn.Network":
        raise NotImplementedError

    def _publish_training(
        self,
        table: Table,
        space: Space,
        start: Floats,
        training: Training,
        seen: Seen,
        memory: Any,
        **more: Any,
    ) -> None:
        """Publish the outcome of training, in the shape of its `start`."""
        self._publish_units(
            table,
            space,
            training.weights.reshape(start.shape),
            training.history,
            wins_=training.wins.reshape(start.shape[:-1]),
            memory_=memory,
            seen_=tuple(seen),
            empty_columns_=_empty_columns(table, training.weights),
            **more,
        )


def _empty_columns(table: Table, units: Floats) -> Indices:
    """The table is read only if its first row lacks a column in which all units are 0."""
    suspects = ~units.reshape(-1, table.features).any(axis=0)
    if suspects.any():
        suspects &= np.isnan(table.take(slice(0, 1))[0])
    if suspects.any():
        suspects &= Seen.of(table, with_moments=True).moments.weight == 0
    return np.flatnonzero(suspects)


def _hits(book: Codebook, block: Floats, weights: Weights) -> NDArray[Any]:
    return np.bincount(book.winners(block) + 1, weights, len(book.weights) + 1)[1:]


def _closeness(book: Codebook, block: Floats) -> Floats:
    return 0.0 - book.distances(block)


def _impute(book: Codebook, unknown: Indices, block: Floats) -> Floats:
    """Only rows with a gap are searched, and those with an infinity, which the search refuses."""
    filled = block.astype(np.result_type(block, book.weights))
    if not (finite := np.isfinite(block)).all():
        rows = np.flatnonzero(~finite.all(axis=1))
        part = block[rows]
        guesses = book.look_up(book.weights, np.nan, part)
        guesses[:, unknown] = np.nan
        filled[rows] = np.where(np.isnan(part), guesses, part)
    return filled

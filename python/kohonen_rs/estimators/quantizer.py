"""What `SOM` and `AVQ` share: learning from a stream, and the answers of the nearest unit."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from kohonen_rs import _core
from kohonen_rs.data import Table, as_frame, containers, gaps
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.data.table import Indices, Weights
from kohonen_rs.data.totals import mean_over, sum_over
from kohonen_rs.estimators.base import UnitEstimator
from kohonen_rs.learning.epochs import Training
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.history import continued
from kohonen_rs.learning.online import Memory
from kohonen_rs.learning.scaling import FROM_MOMENTS
from kohonen_rs.learning.search import Codebook
from kohonen_rs.learning.setup import Setup
from kohonen_rs.learning.statistics import Moments, Seen
from kohonen_rs.support import checks

_LEAST_FIRST_ROWS = 20
"""Fewer rows cannot place the quartiles by which a whole stream would be scaled."""


class Quantizer(UnitEstimator):
    """Units that are learned without labels. A row with no value has unit −1; the means skip it."""

    steps: int | None
    shuffle: bool

    memory_: Memory
    seen_: Seen
    empty_columns_: Indices
    """The features without a value in training. Their weights are 0, and count for nothing."""

    _STEPS_PER_UNIT: int
    """The length of an online schedule that the user has not set."""

    @property
    def space_(self) -> Space:
        space = super().space_
        if not len(self.empty_columns_):
            return space
        given = 1.0 if space.feature_weights is None else space.feature_weights
        known = ~np.isin(np.arange(self.encoding_.features), self.empty_columns_)
        return space._replace(feature_weights=np.where(known, given, 0.0))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Indices:
        """Fit, then return each row's nearest unit, (rows,)."""
        self.fit(X, sample_weight=sample_weight)
        return self.predict(X)

    def predict(self, X: Any) -> Indices:
        """Each row's nearest unit, (rows,)."""
        table, book = self.prepare(X)
        units: Indices = table.map_rows(book.winners, ((), np.intp))
        return units

    def activations(self, X: Any) -> Any:
        """The winner-takes-all outputs: a sparse (rows, units) matrix with a 1 at each winner."""
        units = np.asarray(self.predict(X))
        won = units >= 0
        starts = np.concatenate([[0], np.cumsum(won)])
        return sparse.csr_matrix(
            (np.ones(starts[-1]), units[won], starts), (len(units), len(self._units))
        )

    def to_frame(self) -> Any:
        """The units as a pandas frame, in the table's own columns and values.

        A category or a boolean shows the unit's commonest value.
        """
        known = self._known_units()
        return self.encoding_.to_frame(known).rename_axis("unit")

    def quantize(self, X: Any) -> Any:
        """Each row replaced by its winner's weights, (rows, features).

        A model with categories or booleans answers with a frame.
        """
        known = self._known_units()
        if not self.encoding_.is_numeric:
            return containers.through_pandas(self._winners_frame, as_frame(X))
        table, book = self.prepare(X)
        look_up = partial(book.look_up, known.astype(table.dtype), np.nan)
        return table.map_rows(look_up, ((table.features,), table.dtype))

    def impute(self, X: Any) -> Any:
        """A copy of `X` with each missing value taken from the row's winner, (rows, features).

        A column that had no value in training stays missing. A model with categories or booleans
        answers with a frame.
        """
        known = self._known_units()
        if not self.encoding_.is_numeric:
            return containers.through_pandas(self._filled_frame, as_frame(X))
        book, table = self.prepare(X)[1], self._matched(X)
        fill = partial(_impute, book, self.encoding_, known)
        return table.map_rows(fill, ((table.features,), table.dtype))

    def score_samples(self, X: Any) -> Floats:
        """Minus each row's distance to its winner, (rows,): the lower, the more unusual."""
        table, book = self.prepare(X)
        scores: Floats = table.map_rows(partial(_closeness, book), ((), table.dtype))
        return scores

    def quantization_error(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean distance from a row to its winner."""
        table, book = self.prepare(X)
        return mean_over(table.weighted(sample_weight), book.distances)

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the quantization error, so that a grid search can maximize it."""
        return -self.quantization_error(X, sample_weight)

    def hits(self, X: Any, sample_weight: ArrayLike | None = None) -> NDArray[Any]:
        """How many rows each unit wins, or how much weight; (units,), or a map's `shape`."""
        table, book = self.prepare(X)
        hits: NDArray[Any] = sum_over(table.weighted(sample_weight), partial(_hits, book))
        return hits.reshape(self._shape)

    @property
    def _shape(self) -> tuple[int, ...]:
        """How the units are laid out."""
        self._require_fit()
        return tuple(getattr(self, self._UNITS).shape[:-1])

    def _known_units(self) -> Floats:
        """(units, features) in the data's own scale, with NaN where training saw no value."""
        units = self._units.copy()
        units[:, self.empty_columns_] = np.nan
        return units

    def _winners_frame(self, frame: Any) -> Any:
        return self.to_frame().reindex(self.predict(frame)).set_axis(frame.index)

    def _filled_frame(self, frame: Any) -> Any:
        return gaps.filled(frame, self._winners_frame(frame), self.encoding_)

    def _set_up_stream(self, X: Any, weights: Any, moments: bool = False) -> Setup:
        """The table of a `partial_fit`, be it the first or a later one."""
        if self.__sklearn_is_fitted__():
            plain = self._matched(X).weighted(weights).threaded(self.n_jobs)
            space, seed = super().space_, checks.seed(self.random_state)
            return Setup.resumed(plain, space, self.scale, self.seen_, seed, self._units)
        setup = self._set_up(X, weights, moments=moments, stream=True)
        measured_once = setup.space.scale is not None and self.scale not in FROM_MOMENTS
        if measured_once and setup.seen.rows < _LEAST_FIRST_ROWS:
            raise ValueError(
                f"with scale={self.scale!r} the columns are weighed on the first call of "
                f"partial_fit; give at least {_LEAST_FIRST_ROWS} rows, not {setup.seen.rows}"
            )
        return setup

    def _current_units(self, setup: Setup) -> Floats:
        """Where a stream goes on from. A feature that was empty starts at its first mean."""
        units = setup.table.encoding.compressed(self._units)
        if len(empty := self.empty_columns_):
            units = units.astype(np.float64)
            units[:, empty] = Moments.of(setup.table).mean[empty]
        return units.reshape(*self._shape, -1)

    def _stream_steps(self, start: Floats) -> int:
        """The length of the schedule that `partial_fit` follows."""
        wanted = self._STEPS_PER_UNIT * (start.size // start.shape[-1])
        return wanted if self.steps is None else checks.integer("steps", self.steps, 1)

    def _learn_stream(
        self, setup: Setup, start: Floats, network: "_core.learn.Network"
    ) -> NDArray[np.float64]:
        """Show a network each row once and store the outcome. Returns what each unit won."""
        begun = self.__sklearn_is_fitted__()
        memory = self.memory_ if begun else Memory.of(network)
        weights, won, record = setup.feed(self.shuffle).resume(network, memory)
        if begun:
            dtype, history, suspects = self._units.dtype, self.history_, self.empty_columns_
        else:
            dtype, history, suspects = setup.table.dtype, [], None
        if dtype != setup.table.dtype and np.abs(weights).max() > np.finfo(dtype).max:
            raise ValueError(f"X has values too large for a model that was fitted on {dtype}")
        self.empty_columns_ = _empty_columns(setup.table, weights, suspects)
        self.memory_, self.seen_ = Memory.of(network), setup.seen
        self._keep(setup, weights.reshape(start.shape), continued(history, record), dtype)
        return won

    def _keep_fit(
        self, setup: Setup, shape: tuple[int, ...], training: Training, memory: Memory
    ) -> Self:
        """Store a whole fit, after which `partial_fit` keeps the scaling and the last rates."""
        self.empty_columns_ = _empty_columns(setup.table, training.weights, None)
        self.memory_, self.seen_ = memory.ended(), setup.seen.settled()
        self._keep(setup, training.weights.reshape(*shape, -1), training.history)
        return self


def _empty_columns(table: Table, units: Floats, among: Indices | None) -> Indices:
    """The features in which all units are 0 and the table has no value, optionally `among` some.

    The whole table is read only if its first row lacks such a feature.
    """
    suspects = np.flatnonzero(~units.any(axis=0)) if among is None else among
    if len(suspects):
        suspects = suspects[np.isnan(table.take(slice(0, 1))[0, suspects])]
    if len(suspects):
        suspects = suspects[Moments.of(table).weight[suspects] == 0]
    return suspects


def _hits(book: Codebook, block: Floats, weights: Weights) -> NDArray[Any]:
    return np.bincount(book.winners(block) + 1, weights, len(book.weights) + 1)[1:]


def _closeness(book: Codebook, block: Floats) -> Floats:
    return 0.0 - book.distances(block)


def _impute(book: Codebook, encoding: Encoding, known: Floats, block: Floats) -> Floats:
    """Only rows with a gap are searched, and those with an infinity, which the search refuses."""
    filled = block.astype(np.result_type(block, known))
    if not (finite := np.isfinite(block)).all():
        rows = np.flatnonzero(~finite.all(axis=1))
        part = block[rows]
        guesses = book.look_up(known, np.nan, encoding.encode(part))
        filled[rows] = np.where(np.isnan(part), guesses, part)
    return filled

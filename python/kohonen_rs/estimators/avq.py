"""Adaptive vector quantization without labels."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kohonen_rs import _core, checks
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats, as_floats
from kohonen_rs.estimators.quantizer import Quantizer
from kohonen_rs.geometry import MAX_UNITS, Space
from kohonen_rs.training import batch, online
from kohonen_rs.training.epochs import Training
from kohonen_rs.training.progress import Record
from kohonen_rs.training.start import prototypes
from kohonen_rs.training.statistics import moments

_STEPS_PER_PROTOTYPE = 8000


class AVQ(Quantizer):
    """Prototypes that compete for each row; only the winner learns.

    Parameters
    ----------
    n_prototypes : how many. With fewer distinct rows than that, the spare ones are copies.
    rule : "ucl" pulls the winner towards the row. "dcl" does so with the sign of the change in the
        winner's activation.
    inhibition : for DCL, "winner" lets only the winner inhibit the others, which is stable. "full"
        is the complete lateral sum, whose outputs saturate, after which it stops learning.
    epochs : passes over all rows. "auto" chooses, and ends plain UCL with its batch form.
    steps : the schedule's length in rows; overrides `epochs`
    schedule : "linear" is rate · (1 − t / T). "harmonic" is 1 / t for each prototype's own wins.
    learning_rate : the first rate; None means 0.1 for "linear" and 0.5 for "harmonic"
    init : "k-means++", "samples" or an array (n_prototypes, features)
    conscience : handicaps prototypes that win often, which revives dead ones; 1.0 suits any data
    metric, feature_weights, scale, shuffle, random_state, n_jobs, verbose : as for `SOM`

    Attributes
    ----------
    prototypes_ : (n_prototypes, features)
    history_ : one record for each epoch: `epoch`, `quantization_error` and `rows`
    """

    prototypes_: Floats
    history_: list[Record]
    memory_: Any
    """Where `partial_fit` goes on from."""
    center_: tuple[Floats, float] | None
    """The mean and the root mean square that DCL's activations are measured by."""

    def __init__(
        self,
        n_prototypes: int = 8,
        rule: str = "ucl",
        *,
        inhibition: str = "winner",
        epochs: int | str = "auto",
        steps: int | None = None,
        schedule: str = "linear",
        learning_rate: float | None = None,
        init: ArrayLike | str = "k-means++",
        conscience: float = 0.0,
        metric: str = "euclidean",
        feature_weights: ArrayLike | None = None,
        scale: str | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_prototypes = n_prototypes
        self.rule = rule
        self.inhibition = inhibition
        self.epochs = epochs
        self.steps = steps
        self.schedule = schedule
        self.learning_rate = learning_rate
        self.init = init
        self.conscience = conscience
        self.metric = metric
        self.feature_weights = feature_weights
        self.scale = scale
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on `X`, (rows, features). NaN marks a missing value; `y` is ignored."""
        return self._begin(self._training_table(X, sample_weight), whole=True)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step for each row, going on in the schedule of `steps`.

        The first call chooses the start and the scaling, so give it a fair sample.
        """
        if not self.__sklearn_is_fitted__():
            return self._begin(self._training_table(X, sample_weight), whole=False)
        table = self._training_table(X, sample_weight, resume=True)
        network = self._network(self._units, self.space_, self.center_, self._steps(None))
        last = self._feed(table, checks.seed(self.random_state)).resume(
            network, self.memory_, len(self.history_)
        )
        weights = last.weights.astype(self.prototypes_.dtype)
        self.prototypes_, self.memory_ = weights, network.memory()
        self.history_.append(last.record)
        return self

    @property
    def _units(self) -> Floats:
        return as_floats(self.prototypes_, "prototypes_")

    def _begin(self, table: Table, whole: bool) -> Self:
        seed, steps = checks.seed(self.random_state), self._steps(table.rows if whole else None)
        feed, space = self._feed(table, seed), self._new_space(table)
        is_dcl = checks.choice("rule", self.rule, ("ucl", "dcl")) == "dcl"
        center = self._center(table, space) if is_dcl else None
        network = self._network(
            prototypes(self.init, table, space, self.n_prototypes, seed), space, center, steps
        )
        training = (
            feed.train(network, steps, self.verbose)
            if whole
            else Training.of(feed.resume(network, None, 0))
        )
        is_plain = not (is_dcl or self.conscience) and self.metric == "euclidean"
        if whole and is_plain and self.epochs == "auto" and self.steps is None:
            training = batch.polish(table, space, training)
        self._publish(
            table,
            prototypes_=training.weights.astype(table.dtype),
            history_=training.history,
            offset_=space.offset,
            scale_=space.scale,
            center_=center,
            memory_=online.finished(network) if whole else network.memory(),
        )
        return self

    def _steps(self, rows: int | None) -> int:
        count = checks.integer("n_prototypes", self.n_prototypes, 1, MAX_UNITS)
        return online.schedule_length(self.epochs, self.steps, rows, _STEPS_PER_PROTOTYPE * count)

    def _center(self, table: Table, space: Space) -> tuple[Floats, float]:
        if space.metric != "euclidean":
            raise ValueError("rule='dcl' is defined for metric='euclidean' only")
        columns = moments(table)
        spread = space.distances(columns.deviation[None], np.zeros(1))[0] / np.sqrt(table.features)
        return columns.mean, float(spread) or 1.0

    def _network(
        self, start: Floats, space: Space, center: Any, steps: int
    ) -> "_core.learn.Network":
        full = checks.choice("inhibition", self.inhibition, ("winner", "full")) == "full"
        rule = _core.learn.Rule.ucl() if center is None else _core.learn.Rule.dcl(full, *center)
        rate, harmonic = online.falling_rate(self.schedule, self.learning_rate, 0.1)
        conscience = checks.number("conscience", self.conscience)
        return _core.learn.Network(start, space, rule, rate, steps, conscience, harmonic)

"""Adaptive vector quantization without labels."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats
from kohonen_rs.estimators.base import Estimator
from kohonen_rs.learning import batch, online
from kohonen_rs.learning.geometry import MAX_UNITS, Space
from kohonen_rs.learning.start import Units, prototypes, without_copies
from kohonen_rs.learning.statistics import Seen
from kohonen_rs.models.quantizer import Quantizer
from kohonen_rs.support import checks


class AVQ(Quantizer, Estimator):
    """Prototypes that compete for each row; only the winner learns.

    Parameters
    ----------
    n_prototypes : how many. With fewer distinct rows than that, the spare ones are copies,
        which `partial_fit` moves onto later rows.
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
    wins_ : (n_prototypes,), as for `SOM`
    history_ : one record for each epoch: `epoch`, `quantization_error` and `rows`
    """

    _STEPS_PER_UNIT = 8000

    prototypes_: Floats
    center_: tuple[Units, float] | None
    """The mean and the root mean square that DCL's activations are measured by after `fit`."""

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
        table, seed = self._training_table(X, sample_weight), checks.seed(self.random_state)
        seen = self._first_seen(table)
        feed, space = self._feed(table, seen, seed), self._new_space(table, seen)
        start = self._start(table, space, seed)
        wanted = online.steps_for_free_units(len(start), table.rows, self._STEPS_PER_UNIT)
        steps = feed.steps(self.epochs, self.steps, wanted)
        network, center = self._network(start, space, seen, steps), self._center(space, seen)
        training = feed.train(network, steps, self.verbose)
        is_plain = center is None and not self.conscience and self.metric == "euclidean"
        if is_plain and self.epochs == "auto" and self.steps is None:
            training = batch.polish(table, space, training)
        memory = online.ended(network.memory())
        self._publish_training(
            table, space, start, training, seen.settled(), memory, center_=center
        )
        return self

    def _is_dcl(self) -> bool:
        return checks.choice("rule", self.rule, ("ucl", "dcl")) == "dcl"

    def _first_seen(self, table: Table) -> Seen:
        return Seen.of(table, with_moments=self._is_dcl() or self.scale is not None)

    def _start(self, table: Table, space: Space, seed: int) -> Units:
        count = checks.integer("n_prototypes", self.n_prototypes, 1, MAX_UNITS)
        return prototypes(self.init, table, space, count, seed)

    def _restart(self, table: Table, space: Space, seed: int) -> Floats:
        """A copy of another prototype has never won, and never would."""
        may_have_copies = isinstance(self.init, str) and not np.all(vars(self).get("wins_", 1))
        return without_copies(self._units, table, space, seed) if may_have_copies else self._units

    def _center(self, space: Space, seen: Seen) -> tuple[Units, float] | None:
        if not self._is_dcl():
            return None
        if space.metric != "euclidean":
            raise ValueError("rule='dcl' is defined for metric='euclidean' only")
        if seen.columns is None:
            if (center := getattr(self, "center_", None)) is None:
                raise ValueError("a model that began with rule='ucl' cannot go on with 'dcl'")
            return tuple(center)
        _, mean, deviation, *_ = seen.moments
        spread = space.distances(deviation[None], np.zeros(1))[0] / np.sqrt(len(mean))
        return mean, float(spread) or 1.0

    def _network(
        self, start: Floats, space: Space, seen: Seen, steps: int
    ) -> "_core.learn.Network":
        full = checks.choice("inhibition", self.inhibition, ("winner", "full")) == "full"
        center = self._center(space, seen)
        rule = _core.learn.Rule.ucl() if center is None else _core.learn.Rule.dcl(full, *center)
        rate, harmonic = online.falling_rate(self.schedule, self.learning_rate, 0.1)
        conscience = checks.number("conscience", self.conscience)
        return _core.learn.Network(start, space, rule, rate, steps, conscience, harmonic)

"""Adaptive vector quantization without labels."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs import _core
from kohonen_rs.clusters.survey import Survey
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.sparse import SparseTable
from kohonen_rs.data.table import Indices
from kohonen_rs.estimators.quantizer import Quantizer
from kohonen_rs.learning import kmeans, online
from kohonen_rs.learning.geometry import MAX_UNITS
from kohonen_rs.learning.online import Center, Memory
from kohonen_rs.learning.setup import Setup
from kohonen_rs.learning.start import Units, copies, moved_onto_rows, prototypes
from kohonen_rs.support import checks
from kohonen_rs.support.saved import saved

_MOST_ONLINE_WORK = 1 << 34
"""Steps times weights: about half a second on the one core that single steps can use."""
_IDLE_WINS = 20
"""A prototype is given up once it has missed this many of the wins that its share would bring,
which chance does once in 500 million times."""
_IDLE_ROWS_PER_PROTOTYPE = 1000
"""Nor before this many rows, so that a stream may dwell on one kind of row for a while."""


@saved
class AVQ(Quantizer):
    """Prototypes that compete for each row; only the winner learns.

    Parameters
    ----------
    n_prototypes : how many. With fewer distinct rows than that, the spare ones are copies,
        which `partial_fit` moves onto later rows.
    rule : "ucl" pulls the winner towards the row. "dcl" does so with the sign of the change in the
        winner's activation.
    inhibition : for DCL, "winner" lets only the winner inhibit the others, which is stable. "full"
        is the complete lateral sum, whose outputs saturate, after which it stops learning.
    epochs : passes over all rows. "auto" chooses, and ends plain UCL with its batch form, k-means;
        a large codebook and sparse rows get that form alone. "fast" is a short run of it, with a
        little more error.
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
    wins_: NDArray[np.float64]
    center_: Center | None
    """For DCL, once `fit` has settled it."""
    idle_: NDArray[np.float64]
    """The weight of the rows that `partial_fit` has seen since each prototype last won."""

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
        setup = self._set_up(X, sample_weight, moments=self._is_dcl())
        feed, center, count = setup.feed(self.shuffle), self._center(setup), self._count
        effort = self._effort(center)
        wanted = online.steps_for_free_units(count, setup.table.rows, self._STEPS_PER_UNIT)
        steps = feed.steps("auto" if effort else self.epochs, self.steps, wanted)
        is_long = steps * count * setup.table.features > _MOST_ONLINE_WORK
        if effort and (is_long or self.epochs == "fast" or isinstance(setup.table, SparseTable)):
            grows = isinstance(self.init, str) and self.init == "k-means++"
            start = self._start(setup, min(count, kmeans.FIRST_PROTOTYPES) if grows else count)
            self._network(setup, start[:1], center, steps)  # checks what partial_fit would need
            run = kmeans.KMeans(setup.table, setup.space, effort, setup.seed)
            training, memory = run.train(start, count, self.verbose), Memory.blank(count)
        else:
            network = self._network(setup, self._start(setup, count), center, steps)
            training, memory = feed.train(network, steps, self.verbose), Memory.of(network)
            if effort and self.metric == "euclidean":
                training = kmeans.polish(setup.table, setup.space, training)
        with self._lock:
            self._keep_fit(setup, (count,), training, memory)
            self.center_, self.idle_ = center, np.zeros(count)
            self.wins_ = Survey.of(setup.table, training.wins, self.codebook_).wins
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one online step for each row of `X`, as `SOM.partial_fit` does.

        A prototype that the stream has left behind moves onto one of the new rows.
        """
        with self._lock:
            begun = self.__sklearn_is_fitted__()
            setup = self._set_up_stream(X, sample_weight, moments=self._is_dcl())
            if begun:
                units = self._current_units(setup)
                spare = self._spare(units)
                start = moved_onto_rows(units, spare, setup.table, setup.space, setup.seed)
                idle = np.where((start != units).any(axis=1), 0, self.idle_)
            else:
                start = self._start(setup, self._count)
                idle = np.zeros(len(start))
            network = self._network(setup, start, self._center(setup), self._stream_steps(start))
            won = self._learn_stream(setup, start, network)
            self.wins_ = self.wins_ + won if begun else won
            self.idle_ = np.where(won > 0, 0, idle + won.sum())
            self.center_ = self.center_ if begun else None
        return self

    def _is_dcl(self) -> bool:
        return checks.choice("rule", self.rule, ("ucl", "dcl")) == "dcl"

    @property
    def _count(self) -> int:
        return checks.integer("n_prototypes", self.n_prototypes, 1, MAX_UNITS)

    def _effort(self, center: Center | None) -> kmeans.Effort | None:
        """The effort of k-means, if that is what the parameters come to in the long run."""
        if not isinstance(self.epochs, str):
            return None
        if self.epochs not in kmeans.EFFORTS:
            raise ValueError(f"epochs must be an integer, 'auto' or 'fast'; got {self.epochs!r}")
        has_means = self.metric in ("euclidean", "cosine")
        if center is None and has_means and not self.conscience and self.steps is None:
            return kmeans.EFFORTS[self.epochs]
        if self.epochs == "fast":
            raise ValueError(
                "epochs='fast' needs rule='ucl' and the Euclidean or cosine metric, "
                "without conscience or steps"
            )
        return None

    def _start(self, setup: Setup, count: int) -> Units:
        return prototypes(self.init, setup.table, setup.space, count, setup.seed)

    def _spare(self, units: Floats) -> Indices:
        """The prototypes that would never win again: copies of others, and the long idle."""
        missed = self.idle_ * self.wins_ > _IDLE_WINS * self.wins_.sum()
        patience = _IDLE_ROWS_PER_PROTOTYPE * len(units) * self.seen_.weight
        spare = missed & (self.idle_ * self.seen_.rows > patience)
        if isinstance(self.init, str) and not self.wins_.all():
            spare[copies(units)] = True
        return np.flatnonzero(spare)

    def _center(self, setup: Setup) -> Center | None:
        if not self._is_dcl():
            return None
        if setup.space.metric != "euclidean":
            raise ValueError("rule='dcl' is defined for metric='euclidean' only")
        if (moments := setup.seen.moments) is None:
            if self.center_ is None:
                raise ValueError("a model that began with rule='ucl' cannot go on with 'dcl'")
            return self.center_
        length = setup.space.distances(moments.deviation[None], np.zeros(1))[0]
        return Center(moments.mean, float(length / np.sqrt(len(moments.mean))) or 1.0)

    def _network(
        self, setup: Setup, start: Floats, center: Center | None, steps: int
    ) -> "_core.learn.Network":
        full = checks.choice("inhibition", self.inhibition, ("winner", "full")) == "full"
        rule = (
            _core.learn.Rule.ucl() if center is None else _core.learn.Rule.dcl(full, center.spread)
        )
        rate, harmonic = online.falling_rate(self.schedule, self.learning_rate, 0.1)
        conscience = checks.number("conscience", self.conscience)
        return _core.learn.Network(start, setup.space, rule, rate, steps, conscience, harmonic)

"""Training a self-organising map."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kohonen_rs import _core
from kohonen_rs.data import Table, as_table, as_whole
from kohonen_rs.data.columns import Columns
from kohonen_rs.data.convert import Floats, to_array
from kohonen_rs.learning import batch, online
from kohonen_rs.learning.epochs import Tolerance, Training
from kohonen_rs.learning.geometry import Lattice, Space
from kohonen_rs.learning.schedule import Schedule
from kohonen_rs.learning.start import Sample, Units, given_units, prototypes
from kohonen_rs.learning.statistics import Seen
from kohonen_rs.models.fitted_map import FittedMap
from kohonen_rs.support import checks

_DEFAULT_SIGMA = {
    "gaussian": (0.25, 0.5),
    "bubble": (0.5, 1.0),
    "mexican_hat": (0.4, 0.8),
    "triangle": (0.6, 1.3),
}
"""For each neighborhood: the first sigma as a share of the longest side, and the last sigma."""
_MANY_FEATURES = 128
"""From here on a slightly wider last sigma buys much order for little quantization error."""
_PCA_ROWS = 1024


class Map(FittedMap):
    """`kohonen_rs.SOM` without scikit-learn. That class describes the parameters."""

    _STEPS_PER_UNIT = 500

    def __init__(
        self,
        shape: Sequence[int] | int | str = "auto",
        *,
        topology: str = "rectangular",
        connectivity: int = 8,
        periodic: bool | Sequence[bool] = False,
        neighborhood: str = "gaussian",
        algorithm: str = "batch",
        epochs: int | str = "auto",
        steps: int | None = None,
        tol: float | None = None,
        sigma: tuple[float, float] | float | None = None,
        learning_rate: tuple[float, float] | float = (0.5, 0.01),
        decay: str = "exponential",
        init: ArrayLike | str = "pca",
        metric: str = "euclidean",
        feature_weights: ArrayLike | None = None,
        scale: str | None = None,
        conscience: float = 0.0,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.shape = shape
        self.topology = topology
        self.connectivity = connectivity
        self.periodic = periodic
        self.neighborhood = neighborhood
        self.algorithm = algorithm
        self.epochs = epochs
        self.steps = steps
        self.tol = tol
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.decay = decay
        self.init = init
        self.metric = metric
        self.feature_weights = feature_weights
        self.scale = scale
        self.conscience = conscience
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_weights(cls, weights: ArrayLike, **params: Any) -> Self:
        """A fitted map with these weights, (*shape, features), and any other parameters."""
        array = to_array(weights, "weights")
        if array.ndim < 2 or not array.size:
            raise ValueError(f"weights must have shape (*shape, features); got {array.shape}")
        som = cls(**{"shape": array.shape[:-1], **params})
        lattice = som._lattice(som.shape)
        if som.scale is not None:
            raise ValueError("scale needs data to measure; with from_weights use feature_weights")
        table = as_table(as_whole(array.reshape(-1, array.shape[-1]), "weights"))
        table.columns = Columns.of(weights)
        units = given_units(array, lattice.shape, table, "weights").reshape(*lattice.shape, -1)
        space = som._new_space(table, Seen())
        untrained = Training(units, np.zeros(lattice.units), [])
        som._publish_training(table, space, units, untrained, Seen(), None)
        return som

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map on `X`, (rows, features). NaN marks a missing value; `y` is ignored."""
        table, seed = self._training_table(X, sample_weight), checks.seed(self.random_state)
        is_online = checks.choice("algorithm", self.algorithm, ("batch", "online")) == "online"
        if is_online:
            table.require_sequence()
        elif checks.number("conscience", self.conscience):
            raise ValueError("conscience acts on single steps, so it needs algorithm='online'")
        seen = self._first_seen(table)
        space = self._new_space(table, seen)
        start = self._start(table, space, seed)
        units = start.reshape(-1, table.features)
        tol = None if self.tol is None else Tolerance(checks.number("tol", self.tol), space)
        if is_online:
            feed = self._feed(table, seen, seed)
            steps = feed.steps(self.epochs, self.steps, self._STEPS_PER_UNIT * len(units))
            network = self._network(start, space, seen, steps)
            training, memory = feed.train(network, steps, self.verbose, tol), network.memory()
        else:
            plan = self._batch_plan(start, space, seed)
            training = plan.train(table, units, self.verbose, tol)
            memory = 0, np.ones(len(units)), np.zeros(len(units)), None
        self._publish_training(table, space, start, training, seen.settled(), online.ended(memory))
        return self

    def _start(self, table: Table, space: Space, seed: int) -> Units:
        shape, auto = self.shape, isinstance(self.shape, str) and self.shape == "auto"
        if not isinstance(self.init, str):
            lattice = self._lattice(to_array(self.init, "init").shape[:-1] if auto else shape)
            return given_units(self.init, lattice.shape, table).reshape(*lattice.shape, -1)
        init = checks.choice("init", self.init, ("pca", "samples", "random"))
        # The principal axes need no seed, so a batch map of a small table has none either.
        sample = cache(partial(Sample.draw, table, space, _PCA_ROWS, 0))
        if auto:
            probe = self._lattice((2, 2))
            even_rows = probe.topology == "hexagonal" and probe.periodic[0]
            shape = sample().shape_for(table.rows, even_rows)
        lattice = self._lattice(shape)
        if init == "pca":
            units = sample().sheet(lattice)
        elif init == "random":
            units = sample().near_mean(lattice.units, seed)
        else:
            units = prototypes("samples", table, space, lattice.units, seed)
        return units.reshape(*lattice.shape, -1)

    def _sigma(self, lattice: Lattice, features: int) -> Schedule:
        share, last = _DEFAULT_SIGMA[
            checks.choice("neighborhood", self.neighborhood, _DEFAULT_SIGMA)
        ]
        if features >= _MANY_FEATURES:
            last *= 1.05
        first = max(last, share * max(lattice.shape) * (1 if self._starts_in_order() else 2))
        return Schedule.checked(
            "sigma", (first, last) if self.sigma is None else self.sigma, self.decay
        )

    def _starts_in_order(self) -> bool:
        return isinstance(self.init, str) and self.init == "pca"

    def _network(
        self, start: Floats, space: Space, seen: Seen, steps: int
    ) -> "_core.learn.Network":
        lattice, features = self._lattice(start.shape[:-1]), start.shape[-1]
        sigma = self._sigma(lattice, features)
        rule = _core.learn.Rule.som(lattice, self.neighborhood, sigma)
        rate = Schedule.checked("learning_rate", self.learning_rate, self.decay, high=1)
        conscience = checks.number("conscience", self.conscience)
        units = start.reshape(-1, features)
        return _core.learn.Network(units, space, rule, rate, steps, conscience, False)

    def _batch_plan(self, start: Floats, space: Space, seed: int) -> batch.BatchPlan:
        lattice = self._lattice(start.shape[:-1])
        sigma = self._sigma(lattice, start.shape[-1])
        passes = checks.integer_or_auto("epochs", self.epochs, 0)
        epochs = batch.auto_epochs(sigma, self._starts_in_order()) if passes is None else passes
        thin = passes is None
        return batch.BatchPlan(space, lattice, self.neighborhood, sigma, epochs, thin, seed)

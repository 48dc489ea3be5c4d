"""The self-organising map."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin, clone

from kohonen_rs import _core, checks
from kohonen_rs.data import Table, as_table, as_whole
from kohonen_rs.data.convert import Floats, as_floats, to_array
from kohonen_rs.estimators.map_analysis import MapAnalysis
from kohonen_rs.estimators.quantizer import mean_over
from kohonen_rs.geometry import Lattice, Space
from kohonen_rs.search import Codebook
from kohonen_rs.training import batch, online
from kohonen_rs.training.epochs import Tolerance, Training
from kohonen_rs.training.progress import Record
from kohonen_rs.training.schedule import Schedule
from kohonen_rs.training.start import Sample, Units, given_units, prototypes

_DEFAULT_SIGMA = {
    "gaussian": (0.25, 0.5),
    "bubble": (0.5, 1.0),
    "mexican_hat": (0.4, 0.8),
    "triangle": (0.6, 1.3),
}
"""For each neighborhood: the first sigma as a share of the longest side, and the last sigma."""
_MANY_FEATURES = 128
"""From here on a slightly wider last sigma buys much order for little quantization error."""
_STEPS_PER_UNIT = 500
_PCA_ROWS = 1024


class SOM(TransformerMixin, MapAnalysis):  # type: ignore[misc]
    """A self-organising map: units on a lattice that learn to cover the data in order.

    Parameters
    ----------
    shape : (n,), (rows, cols), any N-D shape, or "auto" for about 5 √rows units (at most 2,500)
    topology : "rectangular" or "hexagonal"
    connectivity : 8 or 4; which units of a rectangular lattice count as neighbors
    periodic : whether the edges wrap; one flag, or one for each axis
    neighborhood : "gaussian", "bubble", "mexican_hat" or "triangle"
    algorithm : "batch" or "online"
    epochs : passes over all rows. "auto" chooses, and lets early batch epochs see a sample.
    steps : the length of the online schedule in rows; overrides `epochs`
    tol : once sigma is final, go on until an epoch moves no unit farther than this
    sigma : (first, last) radius in lattice units; None chooses it from the shape
    learning_rate : (first, last), for online steps
    decay : "exponential", "linear" or "inverse"; how sigma and the learning rate fall
    init : "pca", "samples", "random", or an array (*shape, features) or (units, features)
    metric : "euclidean", "cosine", "manhattan" or "chebyshev"
    feature_weights : (features,), multiplies each feature's term in the distance
    scale : None, "standard" or "minmax". It is stored; `weights_` stay in the data's units.
    conscience : handicaps units that win often, in online steps; 1.0 suits any data
    shuffle : whether online steps take the rows in random order
    random_state : one seed gives the same map at every thread count
    n_jobs : threads; None means every core
    verbose : whether to show a progress bar

    Attributes
    ----------
    weights_ : (*shape, features)
    history_ : one record for each epoch: `epoch`, `quantization_error`, `rows` and, for
        batch epochs, `sigma`
    wins_ : shape `shape`, the weight of the rows that each unit won in the last epoch
    offset_, scale_ : (features,), the stored scaling, or None
    """

    weights_: Floats
    history_: list[Record]
    wins_: NDArray[np.float64]
    memory_: Any
    """Where `partial_fit` goes on from."""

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
        units = given_units(array, lattice.shape, table.features, "weights")
        som._publish_map(
            table, som._new_space(table), lattice, Training(units, np.zeros(len(units)), []), None
        )
        return som

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map on `X`, (rows, features). NaN marks a missing value; `y` is ignored."""
        table, seed = self._training_table(X, sample_weight), checks.seed(self.random_state)
        is_online = checks.choice("algorithm", self.algorithm, ("batch", "online")) == "online"
        feed = self._feed(table, seed) if is_online else None
        if not is_online and checks.number("conscience", self.conscience):
            raise ValueError("conscience acts on single steps, so it needs algorithm='online'")
        space = self._new_space(table)
        lattice, start = self._start(table, space, seed)
        steps = self._steps(lattice, table.rows)
        tol = None if self.tol is None else Tolerance(checks.number("tol", self.tol), space)
        if feed:
            network = self._network(start, space, lattice, steps)
            training, memory = (
                feed.train(network, steps, self.verbose, tol),
                online.finished(network),
            )
        else:
            training = self._batch_plan(table, space, lattice, seed).train(
                table, start, self.verbose, tol
            )
            memory = online.FINISHED, np.ones(lattice.units), np.zeros(lattice.units), None
        self._publish_map(table, space, lattice, training, memory)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one online step for each row, whatever `algorithm` is.

        The map keeps its place in the schedule of `steps`, and then stays at the last rate and
        sigma, as it does after `fit`. The first call sets the shape, the scaling and the start.
        """
        fitted, seed = self.__sklearn_is_fitted__(), checks.seed(self.random_state)
        table = self._training_table(X, sample_weight, resume=fitted)
        feed = self._feed(table, seed)
        space = self.space_ if fitted else self._new_space(table)
        lattice, start = (self.lattice_, self._units) if fitted else self._start(table, space, seed)
        network = self._network(start, space, lattice, self._steps(lattice, None))
        if not fitted:
            training = Training.of(feed.resume(network, None, 0))
            self._publish_map(table, space, lattice, training, network.memory())
            return self
        last = feed.resume(network, self.memory_, len(self.history_))
        weights = last.weights.astype(self.weights_.dtype).reshape(self.weights_.shape)
        wins = self.wins_ + last.wins.reshape(lattice.shape)
        self.weights_, self.wins_, self.memory_ = weights, wins, network.memory()
        self.history_.append(last.record)
        return self

    def transform(self, X: Any) -> Floats:
        """Each row's winner as its index along each axis, (rows, axes); NaN for an empty row."""
        table, book = self._search(X)
        shape = self.weights_.shape[:-1]
        cells = np.indices(shape, table.dtype).reshape(len(shape), -1).T.copy()
        found: Floats = table.map_rows(
            partial(book.look_up, cells, np.nan), ((len(shape),), table.dtype)
        )
        return found

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of `transform`'s columns: "row" and "col", or "axis0" and so on."""
        axes = len(self.lattice_.shape)
        return np.array(["row", "col"] if axes == 2 else [f"axis{i}" for i in range(axes)], object)

    def hits(self, X: Any, sample_weight: ArrayLike | None = None) -> NDArray[Any]:
        """How many rows each unit wins, or how much weight; shape `shape`."""
        return super().hits(X, sample_weight).reshape(self.weights_.shape[:-1])

    def topographic_error(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose two nearest units are not neighbors on the lattice."""
        table, book = self._search(X)
        return mean_over(table.weighted(sample_weight), partial(_apart, book, self.lattice_))

    def umatrix(self) -> Floats:
        """Each unit's mean distance to its lattice neighbors, not normalized; shape `shape`."""
        lattice = self.lattice_
        heights = _core.learn.umatrix(self._units, self.space_, lattice, checks.jobs(self.n_jobs))
        return heights.astype(self._units.dtype, copy=False).reshape(lattice.shape)

    @property
    def lattice_(self) -> Lattice:
        """The fitted map's geometry."""
        self._require_fit()
        return self._lattice(self.weights_.shape[:-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _units(self) -> Floats:
        return as_floats(self.weights_.reshape(-1, self.weights_.shape[-1]), "weights_")

    def _lattice(self, shape: Any) -> Lattice:
        return Lattice.checked(shape, self.topology, self.connectivity, self.periodic)

    def _start(self, table: Table, space: Space, seed: int) -> tuple[Lattice, Units]:
        shape, auto = self.shape, isinstance(self.shape, str) and self.shape == "auto"
        if not isinstance(self.init, str):
            lattice = self._lattice(to_array(self.init, "init").shape[:-1] if auto else shape)
            return lattice, given_units(self.init, lattice.shape, table.features)
        init = checks.choice("init", self.init, ("pca", "samples", "random"))
        # The principal axes need no seed, so a batch map of a small table has none either.
        sample = cache(partial(Sample.draw, table, space, _PCA_ROWS, 0))
        if auto:
            probe = self._lattice((2, 2))
            shape = sample().shape_for(
                table.rows, probe.topology == "hexagonal" and probe.periodic[0]
            )
        lattice = self._lattice(shape)
        if init == "pca":
            return lattice, sample().sheet(lattice)
        if init == "random":
            return lattice, sample().near_mean(lattice.units, seed)
        return lattice, prototypes("samples", table, space, lattice.units, seed)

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

    def _steps(self, lattice: Lattice, rows: int | None) -> int:
        return online.schedule_length(
            self.epochs, self.steps, rows, _STEPS_PER_UNIT * lattice.units
        )

    def _network(
        self, start: Floats, space: Space, lattice: Lattice, steps: int
    ) -> "_core.learn.Network":
        sigma = self._sigma(lattice, start.shape[1])
        rule = _core.learn.Rule.som(lattice, self.neighborhood, sigma)
        rate = Schedule.checked("learning_rate", self.learning_rate, self.decay, high=1)
        conscience = checks.number("conscience", self.conscience)
        return _core.learn.Network(start, space, rule, rate, steps, conscience, False)

    def _batch_plan(
        self, table: Table, space: Space, lattice: Lattice, seed: int
    ) -> batch.BatchPlan:
        sigma, auto = self._sigma(lattice, table.features), self.epochs == "auto"
        epochs = batch.auto_epochs(sigma, self._starts_in_order()) if auto else int(self.epochs)
        return batch.BatchPlan(space, lattice, self.neighborhood, sigma, epochs, auto, seed)

    def _publish_map(
        self, table: Table, space: Space, lattice: Lattice, training: Training, memory: Any
    ) -> None:
        self._publish(
            table,
            weights_=training.weights.astype(table.dtype).reshape(*lattice.shape, -1),
            wins_=training.wins.reshape(lattice.shape),
            history_=training.history,
            offset_=space.offset,
            scale_=space.scale,
            memory_=memory,
        )


def fitted_copy(som: SOM | None, random_state: Any, X: Any, sample_weight: Any) -> SOM:
    """A clone of `som`, or a default map, trained for an estimator that is built on one."""
    if not isinstance(som, SOM | None):
        raise TypeError(f"som must be a SOM or None; got {type(som).__name__}")
    copy: SOM = SOM() if som is None else clone(som)
    if random_state is not None:
        copy.random_state = checks.seed(random_state)
    return copy.fit(X, sample_weight=sample_weight)


def _apart(book: Codebook, lattice: Lattice, block: Floats) -> Floats:
    pairs = (
        book.nearest(block, 2) if lattice.units > 1 else book.nearest(block, 1).repeat(2, axis=1)
    )
    return _core.learn.apart(lattice, pairs)

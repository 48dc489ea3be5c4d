"""The self-organising map."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin

from kohonen_rs import _core
from kohonen_rs.clusters.grouping import MAX_AUTO_SEGMENTS, Grouping, grouping
from kohonen_rs.clusters.links import Links
from kohonen_rs.clusters.nodes import UNUSUAL, subset, typical_units
from kohonen_rs.clusters.outliers import farthest_columns
from kohonen_rs.clusters.survey import Survey
from kohonen_rs.data import as_table, as_whole
from kohonen_rs.data.columns import Columns
from kohonen_rs.data.convert import Floats, to_array
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.data.table import Indices, in_parts
from kohonen_rs.data.totals import mean_over
from kohonen_rs.estimators.quantizer import Quantizer
from kohonen_rs.learning import batch
from kohonen_rs.learning.epochs import Tolerance, Training
from kohonen_rs.learning.geometry import Lattice
from kohonen_rs.learning.online import Memory
from kohonen_rs.learning.schedule import Schedule, default_sigma
from kohonen_rs.learning.search import Codebook
from kohonen_rs.learning.setup import Setup, space_for
from kohonen_rs.learning.start import Units, given_units, map_units
from kohonen_rs.learning.statistics import Seen
from kohonen_rs.support import checks
from kohonen_rs.support.saved import saved


@saved
class SOM(TransformerMixin, Quantizer):  # type: ignore[misc]
    """A self-organising map: units on a lattice that learn to cover the data in order.

    Parameters
    ----------
    shape : (n,), (rows, cols), any N-D shape, or "auto" for about 5 √rows units (at most 2,500)
    topology : "rectangular" or "hexagonal"
    connectivity : 8 or 4; which units of a rectangular lattice count as neighbors
    periodic : whether the edges wrap; one flag, or one for each axis
    neighborhood : "gaussian", "bubble", "mexican_hat" or "triangle"
    algorithm : "batch" or "online"
    epochs : passes over all rows. "auto" chooses, and lets the start and early batch epochs see a
        sample. With a number, a batch map of up to 65,536 rows does not depend on their order.
    steps : the length of the online schedule in rows; overrides `epochs`
    tol : once sigma is final, go on until an epoch moves no unit farther than this
    sigma : (first, last) radius in lattice units; None, for both or either, chooses it
    learning_rate : (first, last), for online steps
    decay : "exponential", "linear" or "inverse"; how sigma and the learning rate fall
    init : "pca", "samples", "random", or an array (*shape, features) or (units, features)
    metric : "euclidean", "cosine", "manhattan" or "chebyshev"
    feature_weights : (features,), multiplies each feature's term in the distance
    scale : None, "standard", "minmax", or "robust", which also shortens long tails. It is stored;
        `weights_` stay in the data's units.
    conscience : handicaps units that win often, in online steps; 1.0 suits any data
    shuffle : whether online steps take the rows in random order
    random_state : one seed gives the same map at every thread count
    n_jobs : threads; None means every core
    verbose : whether to show a progress bar

    Attributes
    ----------
    weights_ : (*shape, features). A category column has a feature for each of its values.
    history_ : one record for each epoch: `epoch`, `quantization_error`, `rows` and, for
        batch epochs, `sigma`
    wins_ : shape `shape`, the weight of the training rows that each unit wins. For a large table
        it is estimated from a sample.
    links_ : how those rows tie the units together, for `cluster`; None if they are not known
    offset_, scale_ : (features,), the stored scaling, or None
    """

    weights_: Floats
    survey_: Survey
    unit_labels_: NDArray[Any] | None
    """The labels of a map from a SOM_PAK file."""
    clusters_: Indices | None
    """The clusters that `kohonen train` made. This and the next three come from `keep_table`."""
    missing_codes_: list[str]
    table_columns_: list[str] | None
    table_header_: bool

    _UNITS = "weights_"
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
        sigma: tuple[float | None, float | None] | float | None = None,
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
    def from_weights(
        cls, weights: ArrayLike, *, unit_labels: ArrayLike | None = None, **params: Any
    ) -> Self:
        """A fitted map with these weights, (*shape, features), and any other parameters.

        `unit_labels` has a text for each unit, which `write_som_pak` writes.
        """
        array = to_array(weights, "weights")
        if array.ndim < 2 or not array.size:
            raise ValueError(f"weights must have shape (*shape, features); got {array.shape}")
        som = cls(**{"shape": array.shape[:-1], **params})
        lattice = som._lattice(som.shape)
        if som.scale is not None:
            raise ValueError("scale needs data to measure; with from_weights use feature_weights")
        table = as_table(as_whole(array.reshape(-1, array.shape[-1]), "weights"))
        table.encoding = Encoding(table.features, Columns.of(weights))
        units = given_units(array, lattice.shape, table, "weights")
        setup = Setup(table, space_for(table.encoding, som.metric, som.feature_weights), Seen(), 0)
        untrained = Training(units, np.zeros(lattice.units), [])
        som._keep_fit(setup, lattice.shape, untrained, Memory.blank(lattice.units))
        som.memory_ = Memory.blank(lattice.units)
        som.survey_ = Survey(np.zeros(lattice.shape))
        som._forget_source()
        if unit_labels is not None:
            som.unit_labels_ = np.reshape(unit_labels, lattice.shape)
        return som

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map on `X`, (rows, features). NaN marks a missing value; `y` is ignored."""
        setup = self._set_up(X, sample_weight)
        return self._train(setup, setup)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one online step for each row of `X`, (rows, features). `y` is ignored.

        The model keeps its place in the schedule of `steps`, and then stays at its last values,
        as it does after `fit`. A row's weight counts relative to the mean of all rows so far.
        If training began here, the first call sets the start and an automatic shape, and the
        scaling is that of all rows so far. Calls from several threads take turns.
        """
        with self._lock:
            begun, setup = self.__sklearn_is_fitted__(), self._set_up_stream(X, sample_weight)
            start = self._current_units(setup) if begun else self._start(setup)
            network = self._network(setup, start, self._stream_steps(start))
            won = self._learn_stream(setup, start, network).reshape(start.shape[:-1])
            earlier = self.survey_ if begun else Survey.new(won.shape)
            self.survey_ = earlier.including(setup.table, won, self.codebook_)
            if not begun:
                self._forget_source()
        return self

    def keep_table(
        self, clusters: Indices, missing_codes: Sequence[str], columns: Sequence[str], header: bool
    ) -> None:
        """Keep what `kohonen predict` needs to treat a table file as `kohonen train` did."""
        self.clusters_, self.missing_codes_ = clusters, list(missing_codes)
        self.table_columns_, self.table_header_ = list(columns), header

    @property
    def lattice_(self) -> Lattice:
        """The fitted map's geometry."""
        return self._lattice(self._shape)

    @property
    def wins_(self) -> NDArray[np.float64]:
        self._require_fit()
        return self.survey_.wins

    @property
    def links_(self) -> Links | None:
        self._require_fit()
        return self.survey_.links

    def transform(self, X: Any) -> Floats:
        """Each row's winner as its index along each axis, (rows, axes); NaN for an empty row."""
        table, book = self.prepare(X)
        shape = self._shape
        cells = np.indices(shape, table.dtype).reshape(len(shape), -1).T.copy()
        found: Floats = table.map_rows(
            partial(book.look_up, cells, np.nan), ((len(shape),), table.dtype)
        )
        return found

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of `transform`'s columns: "row" and "col", or "axis0" and so on."""
        axes = len(self.lattice_.shape)
        return np.array(["row", "col"] if axes == 2 else [f"axis{i}" for i in range(axes)], object)

    def topographic_error(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose two nearest units are not neighbors on the lattice."""
        table, book = self.prepare(X)
        return mean_over(table.weighted(sample_weight), partial(_apart, book, self.lattice_))

    def umatrix(self) -> Floats:
        """Each unit's mean distance to its lattice neighbors, not normalized; shape `shape`."""
        lattice, book = self.lattice_, self.codebook_
        heights = _core.learn.umatrix(book.weights, book.space, lattice, book.n_jobs)
        return heights.astype(book.weights.dtype, copy=False).reshape(lattice.shape)

    def cluster(
        self, n_clusters: int | str = "auto", method: str = "auto", *, hits: ArrayLike | None = None
    ) -> Indices:
        """Each unit's cluster, numbered from 0 by falling weight; shape `shape`.

        A unit without rows, or with only a few wild ones, joins the nearest other unit.

        Parameters
        ----------
        n_clusters : a number, or "auto"
        method : "links" finds natural groups of any shape; "k-means" and "ward" make compact
            segments. "auto" is "links" if the data has natural groups and else "k-means", but
            "ward" for a map without `links_`.
        hits : shape `shape`, such as `som.hits(X)`: weights for Ward's method, in place of all that
            the map knows of its training rows
        """
        return self.grouping(method, hits=hits).cut(n_clusters)

    def grouping(self, method: str = "auto", *, hits: ArrayLike | None = None) -> Grouping:
        """What `cluster` cuts: `cut(n)` for any number, `n_clusters`, `natural` and `method`."""
        with self._lock:
            links = self.links_ if hits is None else None
            return grouping(self.codebook_, self._shape, self._unit_weights(hits), links, method)

    def predict_clusters(
        self, X: Any, n_clusters: int | str = "auto", method: str = "auto"
    ) -> Indices:
        """Each row's cluster, (rows,); −1 for a row with no value. See `cluster`."""
        return self._look_up(X, self.cluster(n_clusters, method))

    def cluster_scores(
        self, max_clusters: int = MAX_AUTO_SEGMENTS, *, hits: ArrayLike | None = None
    ) -> dict[int, float]:
        """The silhouette of `cluster(n)` for n from 2 to `max_clusters`.

        It runs from −1 to 1. Above 0.5 the clusters are compact and well apart. Natural groups that
        are long or curved score low all the same.
        """
        limit = checks.integer("max_clusters", max_clusters, 2, 100)
        return self.grouping(hits=hits).scores(limit)

    def summarize(
        self, X: Any, values: ArrayLike, statistic: str = "mean", *, by: ArrayLike | None = None
    ) -> Any:
        """A statistic of `values` over the rows of `X` that each unit wins; shape `shape`.

        Missing values are skipped. A unit without any gets NaN, or a count of 0.

        Parameters
        ----------
        values : (rows,), in the order of `X`
        statistic : "mean", "median", "sum", "min", "max" or "std" (of the sample) for numbers.
            For any values: "count"; "mode", the most frequent, the lowest on a tie; or "shares",
            which gives a dict from each distinct value to its share of every unit.
        by : (rows,), a group for each row. The result is then a dict with an entry for each group.
        """
        from kohonen_rs.clusters.summaries import STATISTICS, summarize

        checks.choice("statistic", statistic, STATISTICS)
        return summarize(np.asarray(self.predict(X)), self._shape, values, statistic, by)

    def outlier_scores(self, X: Any, *, min_hits: float | None = None) -> Floats:
        """Each row's distance to the nearest unit that stands for ordinary training rows, (rows,).

        Unlike in `score_samples`, an outlier cannot hide behind a unit that only bridges a gap, nor
        behind one that a few wild training rows have pulled to themselves. With `min_hits`, just
        the units that won at least so much count.
        """
        table, book = self.prepare(X)
        ordinary = subset(book, self._ordinary_units(min_hits))
        scores: Floats = table.map_rows(ordinary.distances, ((), table.dtype))
        return scores

    def outlier_columns(self, X: Any, *, min_hits: float | None = None) -> Indices:
        """The column that adds most to each row's outlier score, (rows,); −1 for an empty row."""
        table, book = self.prepare(X)
        ordinary = subset(book, self._ordinary_units(min_hits))
        blame = partial(farthest_columns, ordinary, self.encoding_.column_of)
        columns: Indices = table.map_rows(partial(in_parts, blame, table.features), ((), np.intp))
        return columns

    def rows_of(self, X: Any, unit: int | tuple[int, ...]) -> Indices:
        """The positions of the rows of `X` that a unit wins. Give its index or its (row, col)."""
        shape = self._shape
        if np.iterable(unit):
            cell = [checks.integer("unit", index, 0) for index in unit]
            if len(cell) != len(shape) or any(np.greater_equal(cell, shape)):
                raise ValueError(f"unit {tuple(cell)} is not on a map of shape {shape}")
            unit = int(np.ravel_multi_index(cell, shape))
        index = checks.integer("unit", unit, 0, len(self._units) - 1)
        return np.flatnonzero(np.asarray(self.predict(X)) == index)

    def check_state(self) -> None:
        super().check_state()
        self._lattice(self._shape)
        self._unit_weights(None)
        if self.links_ is not None:
            self.links_.check(self.wins_.size)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _train(self, setup: Setup, whole: Setup) -> Self:
        """Learn from the rows of `setup`, which are those of `whole` or a sample of them."""
        is_online = checks.choice("algorithm", self.algorithm, ("batch", "online")) == "online"
        if not is_online and checks.number("conscience", self.conscience):
            raise ValueError("conscience acts on single steps, so it needs algorithm='online'")
        feed = setup.feed(self.shuffle) if is_online else None
        start = self._start(setup)
        units = start.reshape(-1, start.shape[-1])
        tol = None if self.tol is None else Tolerance(checks.number("tol", self.tol), setup.space)
        if feed is not None:
            steps = feed.steps(self.epochs, self.steps, self._STEPS_PER_UNIT * len(units))
            network = self._network(setup, start, steps)
            training, memory = feed.train(network, steps, self.verbose, tol), Memory.of(network)
        else:
            training = self._batch_plan(setup, start).train(setup.table, units, self.verbose, tol)
            memory = Memory.blank(len(units))
        with self._lock:
            self._keep_fit(whole, start.shape[:-1], training, memory)
            self.survey_ = Survey.of(
                whole.table, training.wins.reshape(self._shape), self.codebook_
            )
            self._forget_source()
        return self

    def _look_up(self, X: Any, clusters: Indices) -> Indices:
        table, book = self.prepare(X)
        found: Indices = table.map_rows(partial(book.look_up, clusters.ravel(), -1), ((), np.intp))
        return found

    def _ordinary_units(self, min_hits: float | None) -> Indices:
        wins, links = self._unit_weights(None), self.links_
        if min_hits is None:
            # A map without links is from an older file, and keeps the answers that it gave.
            return typical_units(self.codebook_, wins, links.crowd if links else 0, UNUSUAL)
        used = np.flatnonzero(self.wins_ >= checks.number("min_hits", min_hits))
        if not len(used):
            raise ValueError(f"min_hits is {min_hits}, but no unit won over {self.wins_.max()}")
        return used

    def _lattice(self, shape: Any) -> Lattice:
        return Lattice.checked(shape, self.topology, self.connectivity, self.periodic)

    def _unit_weights(self, hits: ArrayLike | None) -> NDArray[np.float64]:
        shape = self._shape
        if hits is None:
            hits = self.wins_ if self.wins_.any() else np.ones(shape)
        if (given := to_array(hits, "hits")).shape != shape:
            raise ValueError(f"hits must have the map's shape, {shape}; got {given.shape}")
        return np.asarray(checks.weights("hits", given.ravel(), given.size))

    def _forget_source(self) -> None:
        """What came with a file does not hold for a map that is trained anew."""
        self.unit_labels_ = self.clusters_ = self.table_columns_ = None
        self.missing_codes_, self.table_header_ = [], True

    def _start(self, setup: Setup) -> Units:
        table = setup.table
        thorough = self.algorithm == "batch" and not isinstance(self.epochs, str)
        return map_units(
            self.init, self.shape, self._lattice, table, setup.space, setup.seed, thorough
        )

    @property
    def _starts_in_order(self) -> bool:
        return isinstance(self.init, str) and self.init == "pca"

    def _sigma(self, start: Floats) -> Schedule:
        shape, features = start.shape[:-1], start.shape[-1]
        ends = default_sigma(self.neighborhood, shape, features, self._starts_in_order)
        given: Any = ends if self.sigma is None else self.sigma
        if isinstance(given, tuple | list) and len(given) == len(ends):
            given = [usual if end is None else end for end, usual in zip(given, ends, strict=True)]
        return Schedule.checked("sigma", given, self.decay)

    def _network(self, setup: Setup, start: Floats, steps: int) -> "_core.learn.Network":
        lattice, sigma = self._lattice(start.shape[:-1]), self._sigma(start)
        rule = _core.learn.Rule.som(lattice, self.neighborhood, sigma)
        rate = Schedule.checked("learning_rate", self.learning_rate, self.decay, high=1)
        conscience = checks.number("conscience", self.conscience)
        units = start.reshape(lattice.units, -1)
        return _core.learn.Network(units, setup.space, rule, rate, steps, conscience, False)

    def _batch_plan(self, setup: Setup, start: Floats) -> batch.BatchPlan:
        lattice, sigma = self._lattice(start.shape[:-1]), self._sigma(start)
        passes = checks.integer_or_auto("epochs", self.epochs, 0)
        epochs = batch.auto_epochs(sigma, self._starts_in_order) if passes is None else passes
        return batch.BatchPlan(
            setup.space, lattice, self.neighborhood, sigma, epochs, passes is None, setup.seed
        )


def _apart(book: Codebook, lattice: Lattice, block: Floats) -> Floats:
    """1 for a row whose two nearest units are not neighbors, else 0; NaN for an empty row."""
    nearest = book.nearest(block, min(2, lattice.units))
    return _core.learn.apart(lattice, nearest if lattice.units > 1 else nearest.repeat(2, axis=1))

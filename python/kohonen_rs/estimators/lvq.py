"""Learning vector quantization: prototypes that each stand for a class."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import in_parts
from kohonen_rs.estimators.base import UnitEstimator
from kohonen_rs.estimators.supervised import commonest, encode_labels
from kohonen_rs.learning import online
from kohonen_rs.learning.class_distances import ClassDistances
from kohonen_rs.learning.geometry import MAX_UNITS
from kohonen_rs.learning.history import Record
from kohonen_rs.learning.schedule import Schedule
from kohonen_rs.learning.search import Codebook
from kohonen_rs.learning.setup import Setup
from kohonen_rs.learning.start import Units, class_prototypes, given_units
from kohonen_rs.support import checks
from kohonen_rs.support.saved import saved


class _Stage(NamedTuple):
    rule: str
    rate: float
    steps_per_prototype: int


_SCL1 = _Stage("scl1", 0.1, 400)
_STAGES = {
    "scl1": _SCL1,
    "olvq1": _Stage("scl1", 0.3, 200),
    "scl2": _Stage("scl2", 0.12, 800),
    "lvq3": _Stage("lvq3", 0.1, 800),
    "glvq": _Stage("glvq", 0.25, 1000),
    "gmlvq": _Stage("glvq", 0.25, 1000),
}
_FINE_TUNERS = "scl2", "lvq3"
_RELEVANCE_RATE = 0.03
"""How far a batch first moves GMLVQ's matrix, whose length is 1."""
_MAX_RELEVANCE_FEATURES = 2048
"""A step of GMLVQ takes time by the square of the features; with this many, a fit takes minutes."""
_CALIBRATION_ROWS = 2048
"""Enough to fit the one number behind `predict_proba`."""


@saved
class LVQ(ClassifierMixin, UnitEstimator):  # type: ignore[misc]
    """A classifier that answers with the class of the nearest prototype.

    Parameters
    ----------
    prototypes_per_class : how many, or a dict with a number for each class. A class with fewer
        distinct rows gets one for each.
    rule : "glvq"; "gmlvq", which also learns the distance; "scl1" (LVQ1), "olvq1", "scl2" (LVQ2)
        or "lvq3". The last two only move class borders, so they run after a stage of SCL1, unless
        `init` is an array.
    epochs : passes over all rows in each stage, or "auto"
    steps : a stage's length in rows; overrides `epochs`
    schedule : "linear" is rate · (1 − t / T). "harmonic" is 1 / t for each prototype's own wins,
        and with SCL1 it is OLVQ1.
    learning_rate : the first rate; None chooses it for the rule
    window : for SCL2 and LVQ3, the width of the zone around a border in which rows count
    epsilon : for LVQ3, the share of the rate used when both nearest prototypes are right
    sharpness : for GLVQ and GMLVQ; the larger, the more learning keeps to the class borders
    init : "k-means++" or "samples" within each class, or an array (prototypes, features) in
        the order of the sorted classes
    scale, shuffle, random_state, n_jobs, verbose : as for `SOM`

    Attributes
    ----------
    prototypes_ : (prototypes, features)
    prototype_labels_ : (prototypes,)
    classes_ : the sorted labels
    relevances_ : (features, features), for GMLVQ: Λ in the squared distance (x − w)ᵀ Λ (x − w)
        between scaled rows. Its diagonal sums to 1, and tells how much each feature counts.
    projection_ : (features, features), with Λ = projection_ @ projection_.T; None for other rules
    steepness_ : see `predict_proba`
    history_ : one record for each epoch: `epoch`, `quantization_error` and `rows`
    """

    prototypes_: Floats
    prototype_classes_: NDArray[np.uint32]
    """Each prototype's position in `classes_`."""
    classes_: NDArray[Any]
    commonest_: int
    projection_: NDArray[np.float64] | None
    steepness_: float

    def __init__(
        self,
        prototypes_per_class: int | Mapping[Any, int] = 5,
        rule: str = "glvq",
        *,
        epochs: int | str = "auto",
        steps: int | None = None,
        schedule: str = "linear",
        learning_rate: float | None = None,
        window: float = 0.2,
        epsilon: float = 0.1,
        sharpness: float = 10.0,
        init: ArrayLike | str = "k-means++",
        scale: str | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.prototypes_per_class = prototypes_per_class
        self.rule = rule
        self.epochs = epochs
        self.steps = steps
        self.schedule = schedule
        self.learning_rate = learning_rate
        self.window = window
        self.epsilon = epsilon
        self.sharpness = sharpness
        self.init = init
        self.scale = scale
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on `X`, (rows, features), with labels of any sortable type."""
        setup = self._set_up(X, sample_weight)
        table, space, learns_distance = setup.table, setup.space, self.rule == "gmlvq"
        stage = _STAGES[checks.choice("rule", self.rule, _STAGES)]
        if learns_distance and table.features > _MAX_RELEVANCE_FEATURES:
            raise ValueError(
                f"rule='gmlvq' takes at most {_MAX_RELEVANCE_FEATURES} features, and X has "
                f"{table.features}; reduce them first, as with PCA, or use rule='glvq'"
            )
        if learns_distance and self.schedule == "harmonic":
            raise ValueError("rule='gmlvq' needs schedule='linear'")
        classes, codes = encode_labels(y, table)
        feed = setup.feed(self.shuffle, classes=codes)
        weights, owners = self._start(setup, codes, self._counts(classes))

        stages = [
            (stage, "harmonic" if self.rule == "olvq1" else self.schedule, self.learning_rate)
        ]
        if self.rule in _FINE_TUNERS and isinstance(self.init, str):
            stages.insert(0, (_SCL1, "linear", None))
        history: list[Record] = []
        for stage, schedule, first_rate in stages:
            steps = feed.steps(self.epochs, self.steps, stage.steps_per_prototype * len(owners))
            rate, harmonic = online.falling_rate(schedule, first_rate, stage.rate, stage.rate)
            network = _core.learn.Network(
                weights, space, self._rule(stage, owners), rate, steps, 0, harmonic
            )
            if learns_distance:
                network.learn_relevances(Schedule("learning_rate", _RELEVANCE_RATE, 0, "linear"))
            weights, _, records = feed.train(network, steps, self.verbose)
            history += [record | {"epoch": len(history) + i} for i, record in enumerate(records)]

        projection = network.projection().reshape(table.features, -1) if learns_distance else None
        book, usual = Codebook(weights, space, table.n_jobs), commonest(codes, table)
        rows, row_weights = table.sample(_CALIBRATION_ROWS, setup.seed)
        distances = ClassDistances(book, owners, len(classes), usual, projection)
        self.steepness_ = distances.fitted_steepness(table.take(rows), codes[rows], row_weights)
        self.prototype_classes_, self.classes_, self.commonest_ = owners, classes, usual
        self.projection_ = projection
        self._keep(setup, weights, history)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The nearest prototype's class; the commonest class for a row with no value."""
        table, book = self.prepare(X)
        nearest = partial(self._distances(book).nearest, self.classes_)
        labels: NDArray[Any] = table.map_rows(nearest, ((), self.classes_.dtype))
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, (rows, classes). It falls with a power of the class's distance.

        That power, `steepness_`, is fitted to the training rows.
        """
        table, book = self.prepare(X)
        compute = partial(self._distances(book).probabilities, self.steepness_)
        return self._for_each_class(table, compute, (len(self.classes_),))

    def decision_function(self, X: Any) -> Floats:
        """Each class's margin (b − a) / (b + a), from −1 to 1; (rows, classes).

        a is the distance to the class's nearest prototype and b to the nearest of any other class.
        With two classes it is the margin of the second, (rows,).
        """
        table, book = self.prepare(X)
        shape = () if len(self.classes_) == 2 else (len(self.classes_),)
        return self._for_each_class(table, self._distances(book).margins, shape)

    @property
    def relevances_(self) -> NDArray[np.float64]:
        self._require_fit()
        if self.projection_ is None:
            raise AttributeError("only rule='gmlvq' learns relevances_")
        return self.projection_ @ self.projection_.T

    @property
    def prototype_labels_(self) -> NDArray[Any]:
        self._require_fit()
        return self.classes_[self.prototype_classes_]

    def _distances(self, book: Codebook) -> ClassDistances:
        owners, classes = self.prototype_classes_, len(self.classes_)
        return ClassDistances(book, owners, classes, self.commonest_, self.projection_)

    def _for_each_class(self, table: Table, compute: Any, shape: tuple[int, ...]) -> Floats:
        bounded = partial(in_parts, compute, max(len(self.classes_), table.features))
        found: Floats = table.map_rows(bounded, (shape, table.dtype))
        return found

    def _counts(self, classes: NDArray[Any]) -> list[int]:
        """The number of prototypes of each class."""
        given: Any = self.prototypes_per_class
        if not isinstance(given, Mapping):
            given = dict.fromkeys(classes.tolist(), given)
        if absent := [label for label in classes.tolist() if label not in given]:
            raise ValueError(f"prototypes_per_class has no count for the class {absent[0]!r}")
        counts = (given[label] for label in classes.tolist())
        return [checks.integer("prototypes_per_class", count, 1, MAX_UNITS) for count in counts]

    def _start(
        self, setup: Setup, codes: NDArray[np.uint32], counts: list[int]
    ) -> tuple[Units, NDArray[np.uint32]]:
        if isinstance(self.init, str):
            return class_prototypes(self.init, setup.table, setup.space, codes, counts, setup.seed)
        shape = (len(counts), counts[0]) if len(set(counts)) == 1 else (sum(counts),)
        weights = given_units(self.init, shape, setup.table)
        return weights, np.arange(len(counts), dtype=np.uint32).repeat(counts)

    def _rule(self, stage: _Stage, owners: NDArray[np.uint32]) -> "_core.learn.Rule":
        window, epsilon = (
            checks.number(name, getattr(self, name), 0, 1) for name in ("window", "epsilon")
        )
        return _core.learn.Rule.supervised(
            stage.rule, owners, window, epsilon, checks.number("sharpness", self.sharpness)
        )

"""Learning vector quantization: prototypes that each stand for a class."""

from collections.abc import Sequence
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
from kohonen_rs.learning.geometry import MAX_UNITS, Space
from kohonen_rs.learning.history import Record
from kohonen_rs.learning.search import Codebook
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
}
_FINE_TUNERS = "scl2", "lvq3"


@saved
class LVQ(ClassifierMixin, UnitEstimator):  # type: ignore[misc]
    """A classifier that answers with the class of the nearest prototype.

    Parameters
    ----------
    prototypes_per_class : how many; a class with fewer distinct rows gets one for each
    rule : "scl1" (LVQ1), "olvq1", "scl2" (LVQ2), "lvq3" or "glvq". SCL2 and LVQ3 only move class
        borders, so they run after a stage of SCL1, unless `init` is an array.
    epochs : passes over all rows in each stage, or "auto"
    steps : a stage's length in rows; overrides `epochs`
    schedule : "linear" is rate · (1 − t / T). "harmonic" is 1 / t for each prototype's own wins,
        and with SCL1 it is OLVQ1.
    learning_rate : the first rate; None chooses it for the rule
    window : for SCL2 and LVQ3, the width of the zone around a border in which rows count
    epsilon : for LVQ3, the share of the rate used when both nearest prototypes are right
    sharpness : for GLVQ; the larger, the more learning keeps to the class borders
    init : "k-means++" or "samples" within each class, or an array (classes · prototypes_per_class,
        features) in the order of the sorted classes
    scale, shuffle, random_state, n_jobs, verbose : as for `SOM`

    Attributes
    ----------
    prototypes_ : (prototypes, features)
    prototype_labels_ : (prototypes,)
    classes_ : the sorted labels
    history_ : one record for each epoch: `epoch`, `quantization_error` and `rows`
    """

    prototypes_: Floats
    prototype_classes_: NDArray[np.uint32]
    """Each prototype's position in `classes_`."""
    classes_: NDArray[Any]
    commonest_: int

    def __init__(
        self,
        prototypes_per_class: int = 5,
        rule: str = "scl1",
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
        table, space, seed = setup.table, setup.space, setup.seed
        stage = _STAGES[checks.choice("rule", self.rule, _STAGES)]
        classes, codes = encode_labels(y, table)
        feed = setup.feed(self.shuffle, classes=codes)
        weights, owners = self._start(table, space, codes, len(classes), seed)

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
            weights, _, records = feed.train(network, steps, self.verbose)
            history += [record | {"epoch": len(history) + i} for i, record in enumerate(records)]
        self.prototype_classes_, self.classes_ = owners, classes
        self.commonest_ = commonest(codes, table)
        self._keep(setup, weights, history)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The nearest prototype's class; the commonest class for a row with no value."""
        table, book = self.prepare(X)
        look_up = partial(book.look_up, self.prototype_labels_, self.classes_[self.commonest_])
        labels: NDArray[Any] = table.map_rows(look_up, ((), self.classes_.dtype))
        return labels

    def decision_function(self, X: Any) -> Floats:
        """Each class's margin (b − a) / (b + a), from −1 to 1; (rows, classes).

        a is the distance to the class's nearest prototype and b to the nearest of any other class.
        With two classes it is the margin of the second, (rows,).
        """
        table, book = self.prepare(X)
        owned = (
            book.weights[self.prototype_classes_ == code] for code in range(len(self.classes_))
        )
        books = [Codebook(weights, book.space, book.n_jobs) for weights in owned]
        shape = () if len(books) == 2 else (len(books),)
        compute = partial(in_parts, partial(_margins, books, self.commonest_), len(books))
        margins: Floats = table.map_rows(compute, (shape, table.dtype))
        return margins

    @property
    def prototype_labels_(self) -> NDArray[Any]:
        self._require_fit()
        return self.classes_[self.prototype_classes_]

    def _start(
        self, table: Table, space: Space, codes: NDArray[np.uint32], classes: int, seed: int
    ) -> tuple[Units, NDArray[np.uint32]]:
        each = checks.integer("prototypes_per_class", self.prototypes_per_class, 1, MAX_UNITS)
        if isinstance(self.init, str):
            return class_prototypes(self.init, table, space, codes, each, seed)
        weights = given_units(self.init, (classes, each), table)
        return weights, np.arange(classes, dtype=np.uint32).repeat(each)

    def _rule(self, stage: _Stage, owners: NDArray[np.uint32]) -> "_core.learn.Rule":
        window, epsilon = (
            checks.number(name, getattr(self, name), 0, 1) for name in ("window", "epsilon")
        )
        return _core.learn.Rule.supervised(
            stage.rule, owners, window, epsilon, checks.number("sharpness", self.sharpness)
        )


def _margins(books: Sequence[Codebook], commonest: int, block: Floats) -> Floats:
    """A class without prototypes is infinitely far. A row with no value lies on the commonest."""
    own = np.full((len(books), len(block)), np.inf)
    first, second = np.full((2, len(block)), np.inf)
    for code, book in enumerate(books):
        if len(book.weights):
            own[code] = book.distances(block)
        own[code, np.isnan(own[code])] = 0 if code == commonest else np.inf
        np.minimum(second, np.maximum(first, own[code]), out=second)
        np.minimum(first, own[code], out=first)
    # Every class but the nearest has that one as its rival; the nearest has the runner-up.
    with np.errstate(invalid="ignore"):
        ratio, lead = np.fmin(first / own, 1), np.fmin(first / second, 1)
    margins: Floats = np.where(own == first, (1 - lead) / (1 + lead), (ratio - 1) / (ratio + 1))
    return margins[1] if len(books) == 2 else margins.T

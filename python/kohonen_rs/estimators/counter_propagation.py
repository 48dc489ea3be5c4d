"""The counter-propagation network: a Kohonen layer that feeds a Grossberg layer."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from kohonen_rs import _core
from kohonen_rs.data import Table, as_whole
from kohonen_rs.data.convert import Floats
from kohonen_rs.estimators.base import UnitEstimator
from kohonen_rs.estimators.supervised import require_targets
from kohonen_rs.learning.geometry import MAX_UNITS, Lattice, Space
from kohonen_rs.learning.online import steps_for_free_units
from kohonen_rs.learning.schedule import Schedule
from kohonen_rs.learning.search import Codebook
from kohonen_rs.learning.start import Sample, Units, given_units, prototypes
from kohonen_rs.support import checks
from kohonen_rs.support.saved import saved

_STEPS_PER_UNIT = 1000


@saved
class CounterPropagation(RegressorMixin, UnitEstimator):  # type: ignore[misc]
    """A regressor that answers with the output stored at the nearest unit.

    For a pair (x, y) with winner k: w_k ← w_k + α (x − w_k) and v_k ← v_k + β (y − v_k).

    Parameters
    ----------
    n_units : a number of free units, or a lattice shape such as (20, 20), whose units also pull
        their neighbors in the Kohonen layer
    normalize : compare the inputs by direction alone, as vectors of unit length. A zero vector is
        equally far from every unit. Outputs keep their length.
    sigma : (first, last) Gaussian radius on a lattice; None chooses it from the shape
    epochs : passes over all rows, or "auto"
    steps : the schedule's length in rows; overrides `epochs`
    learning_rate : α, (first, last)
    output_rate : β, (first, last)
    init : "auto", "k-means++", "samples" or an array (units, features). "auto" is k-means++ for
        free units and the principal axes for a lattice.
    scale, shuffle, random_state, n_jobs, verbose : as for `SOM`

    Attributes
    ----------
    prototypes_ : (units, features), the Kohonen weights
    outputs_ : (units,) or (units, outputs), the Grossberg weights
    mean_output_ : the answer for a row with no value
    history_ : one record for each epoch: `epoch`, `quantization_error` and `rows`
    """

    prototypes_: Floats
    outputs_: Floats
    mean_output_: Floats

    def __init__(
        self,
        n_units: int | Sequence[int] = 100,
        normalize: bool = False,
        *,
        sigma: tuple[float, float] | None = None,
        epochs: int | str = "auto",
        steps: int | None = None,
        learning_rate: tuple[float, float] = (0.1, 0.001),
        output_rate: tuple[float, float] = (0.3, 0.005),
        init: ArrayLike | str = "auto",
        scale: str | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_units = n_units
        self.normalize = normalize
        self.sigma = sigma
        self.epochs = epochs
        self.steps = steps
        self.learning_rate = learning_rate
        self.output_rate = output_rate
        self.init = init
        self.scale = scale
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def metric(self) -> str:  # type: ignore[override]
        return "cosine" if checks.flag("normalize", self.normalize) else "euclidean"

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on `X`, (rows, features), with `y` of shape (rows,) or (rows, outputs)."""
        setup = self._set_up(X, sample_weight)
        table, space, seed = setup.table, setup.space, setup.seed
        targets = require_targets(y, table)
        outputs = as_whole(targets[:, None] if targets.ndim == 1 else targets, "y")
        if not np.isfinite(outputs).all():
            raise ValueError("y contains NaN or infinity; leave those rows out")
        feed = setup.feed(self.shuffle, outputs=outputs)
        start, rule = self._kohonen_layer(table, space, seed)
        wanted = _STEPS_PER_UNIT * len(start)
        if not np.iterable(self.n_units):
            wanted = steps_for_free_units(len(start), table.rows, _STEPS_PER_UNIT)
        steps = feed.steps(self.epochs, self.steps, wanted)
        alpha, beta = (
            Schedule.checked(name, getattr(self, name), "exponential", high=1)
            for name in ("learning_rate", "output_rate")
        )
        network = _core.learn.Network(start, space, rule, alpha, steps, 0, False)
        network.add_grossberg_layer(_outputs_near(table, space, start, outputs, seed), beta)
        training = feed.train(network, steps, self.verbose)
        learned = network.grossberg_weights().reshape(len(start), -1)
        if training.history and (idle := training.wins == 0).any():
            # A unit that has stopped winning would answer with a stale output.
            learned[idle] = _outputs_near(table, space, training.weights[idle], outputs, seed)
        self.outputs_ = learned.astype(outputs.dtype).reshape(-1, *targets.shape[1:])
        self.mean_output_ = np.average(outputs, 0, table.weights).reshape(targets.shape[1:])
        self._keep(setup, training.weights, training.history)
        return self

    def predict(self, X: Any) -> Floats:
        """The winner's output, (rows,) or (rows, outputs) as `y` was."""
        table, book = self.prepare(X)
        look_up = partial(book.look_up, self.outputs_, self.mean_output_)
        outputs: Floats = table.map_rows(look_up, (self.outputs_.shape[1:], self.outputs_.dtype))
        return outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _kohonen_layer(
        self, table: Table, space: Space, seed: int
    ) -> tuple[Units, "_core.learn.Rule"]:
        auto = isinstance(self.init, str) and self.init == "auto"
        if not np.iterable(self.n_units):
            if self.sigma is not None:
                raise ValueError("sigma needs a lattice: give n_units as a shape, such as (10, 10)")
            count = checks.integer("n_units", self.n_units, 1, MAX_UNITS)
            init = "k-means++" if auto else self.init
            return prototypes(init, table, space, count, seed), _core.learn.Rule.ucl()
        sides = [checks.integer("n_units", side, 1, MAX_UNITS) for side in self.n_units]
        if not sides:
            raise ValueError(f"n_units must be a number or a shape; got {self.n_units!r}")
        lattice = Lattice.checked(sides, "rectangular", 8, False)
        ends = (max(lattice.shape) / 4, 0.15) if self.sigma is None else self.sigma
        rule = _core.learn.Rule.som(
            lattice, "gaussian", Schedule.checked("sigma", ends, "exponential")
        )
        if auto:
            return Sample.draw(table, space, 1024, seed).sheet(lattice), rule
        if isinstance(self.init, str):
            return prototypes(self.init, table, space, lattice.units, seed), rule
        return given_units(self.init, lattice.shape, table), rule


def _outputs_near(
    table: Table, space: Space, units: Units, outputs: Floats, seed: int
) -> NDArray[Any]:
    """For each unit, the output of the nearest row in a sample."""
    sample = Sample.draw(table, space, max(4096, 4 * len(units)), seed)
    rows = sample.as_units(np.arange(len(sample.rows)))
    return outputs[sample.rows[Codebook(rows, space, 1).winners(units)]]

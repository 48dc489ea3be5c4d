"""Online training: feeding rows to a network in the core, whatever its rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices, Weights
from kohonen_rs.learning.epochs import Outcome, Tolerance, Training, complete
from kohonen_rs.learning.history import record
from kohonen_rs.learning.schedule import Schedule, derived_seed
from kohonen_rs.learning.statistics import NO_VALUES
from kohonen_rs.support import checks
from kohonen_rs.support.progress import Advance, progress_bar
from kohonen_rs.support.saved import saved

_PAST_ANY_SCHEDULE = 2**60
_MAX_AUTO_EPOCHS = 500
_MAX_AUTO_STEPS = 2_000_000


@saved
class Memory(NamedTuple):
    """What a network keeps between calls of `partial_fit`, beside its weights."""

    step: int
    """Its place in the schedule, in rows."""
    shares: NDArray[np.float64]
    """For the conscience: each unit's share of the wins, times the number of units."""
    activations: NDArray[np.float64]
    """For DCL."""
    rates: NDArray[np.float64] | None
    """Each unit's own learning rate, under the harmonic schedule."""

    @classmethod
    def blank(cls, units: int) -> Self:
        return cls(0, np.ones(units), np.zeros(units), None)

    @classmethod
    def of(cls, network: "_core.learn.Network") -> Self:
        return cls(*network.memory())

    def ended(self) -> Self:
        """Marked so that `partial_fit` stays at the end of the schedule."""
        return self._replace(step=_PAST_ANY_SCHEDULE)


@saved
class Center(NamedTuple):
    """The data's middle and size. DCL divides by the size, so that its units do not matter."""

    mean: NDArray[np.float64]
    spread: float
    """One root mean square over all features."""


@dataclass
class Feed:
    """A table's rows, with their classes or wanted outputs, ready to be shown to a network."""

    table: Table
    seed: int | None
    """None keeps the table's order."""
    mean_weight: float
    """A row of this weight takes one plain step."""
    classes: NDArray[np.uint32] | None = None
    outputs: Floats | None = None

    def __post_init__(self) -> None:
        self.table.require_sequence()

    def steps(self, epochs: Any, steps: Any, wanted: int) -> int:
        """The length of a fit's schedule. `wanted` is what the rule needs."""
        passes, rows = checks.integer_or_auto("epochs", epochs, 0), self.table.rows
        if steps is not None:
            return checks.integer("steps", steps, 1)
        if passes is not None:
            return checks.integer("epochs times rows", passes * rows, 0)
        # Shuffled rows stand for the whole table, but its first rows do not.
        least = rows if self.seed is None else min(rows, _MAX_AUTO_STEPS)
        return max(min(wanted, _MAX_AUTO_EPOCHS * rows, _MAX_AUTO_STEPS), least)

    def _relative_weights(self, chosen: slice | Indices, rows: int) -> Weights:
        if self.table.weights is not None:
            return self.table.weights[chosen] / self.mean_weight
        return None if self.mean_weight == 1 else np.full(rows, 1 / self.mean_weight)

    def _passes(self, step: int, rows: int) -> Iterator[tuple[slice | Indices, Floats]]:
        for shown in range(0, rows, self.table.rows):
            seed = None if self.seed is None else derived_seed(self.seed, step + shown)
            yield from self.table.sequence(seed, min(self.table.rows, rows - shown))

    def _show(
        self, network: "_core.learn.Network", rows: int, epoch: int, advance: Advance
    ) -> Outcome:
        """Show the network `rows` rows, starting a new pass whenever the table ends."""
        table, wins, distance_sum = self.table, np.zeros(1), 0.0
        usual = self.mean_weight
        for chosen, block in self._passes(network.step, rows):
            weights = self._relative_weights(chosen, len(block))
            classes = None if self.classes is None else self.classes[chosen]
            outputs = None if self.outputs is None else self.outputs[chosen]
            won, distances = network.train(
                block.astype(table.dtype, copy=False), weights, classes, outputs, table.n_jobs
            )
            wins, distance_sum = wins + won * usual, distance_sum + distances * usual
            advance(len(block))
        weights = network.weights().reshape(-1, table.features)
        return Outcome(weights, wins, record(epoch, wins, distance_sum, rows=rows))

    def _epochs(
        self, network: "_core.learn.Network", steps: int, advance: Advance
    ) -> Iterator[Outcome]:
        """Yield each pass over the rows.

        The schedule's last pass also takes the steps that are left over. As an epoch of their own,
        those few rows would decide the final error and which units count as idle.
        """
        whole = self.table.rows
        for epoch in count():
            left = steps - network.step
            rows = left if 0 < left < 2 * whole else whole
            outcome = self._show(network, rows, epoch, advance)
            if rows >= whole and not outcome.wins.any():
                raise ValueError(NO_VALUES)
            yield outcome

    def train(
        self,
        network: "_core.learn.Network",
        steps: int,
        verbose: bool,
        tol: Tolerance | None = None,
    ) -> Training:
        """Run a new network through its whole schedule."""
        start = network.weights().reshape(-1, self.table.features)
        with progress_bar(verbose, steps, "row") as advance:
            passes = max(steps // self.table.rows, min(steps, 1))
            return complete(start, self._epochs(network, steps, advance), passes, tol)

    def resume(self, network: "_core.learn.Network", memory: Memory) -> Outcome:
        """Show every row once to a network that goes on from `memory`."""
        network.recall(memory)
        return self._show(network, self.table.rows, 0, lambda _: None)


def steps_for_free_units(units: int, rows: int, each: int) -> int:
    """`each` steps a unit, and fewer if there are more units than rows.

    Every row then starts with a unit on it, so training has little to do.
    """
    return each * units if units <= rows else each * rows * rows // units


def falling_rate(
    schedule: Any, first: Any, linear: float, harmonic: float = 0.5
) -> tuple[Schedule, bool]:
    """A quantizer's rate, and whether each unit keeps its own. `first` may be None for the default.

    It falls to a thousandth and not to 0, so that `partial_fit` still learns after the schedule.
    """
    own_rates = checks.choice("schedule", schedule, ("linear", "harmonic")) == "harmonic"
    default = harmonic if own_rates else linear
    rate = default if first is None else checks.number("learning_rate", first, 0, 1)
    return Schedule("learning_rate", rate, rate / 1000, "linear"), own_rates

"""Online training: feeding rows to a network in the core, whatever its rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices, Weights
from kohonen_rs.learning.epochs import Outcome, Tolerance, Training, complete
from kohonen_rs.learning.progress import Advance, progress_bar, record
from kohonen_rs.learning.schedule import Schedule, derived_seed
from kohonen_rs.learning.statistics import NO_VALUES
from kohonen_rs.support import checks

_PAST_ANY_SCHEDULE = 2**60
_MAX_AUTO_EPOCHS = 500
_MAX_AUTO_STEPS = 2_000_000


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

    def _show(
        self, network: "_core.learn.Network", rows: int, epoch: int, advance: Advance
    ) -> Outcome:
        """Show the network `rows` rows, at most all of them."""
        table, wins, distance_sum = self.table, np.zeros(1), 0.0
        seed = None if self.seed is None else derived_seed(self.seed, network.step)
        usual = self.mean_weight
        for chosen, block in table.sequence(seed, rows):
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
        """Yield each pass over the rows. The one that ends the schedule stops at its last step."""
        for epoch in count():
            left = steps - network.step
            rows = min(self.table.rows, left) if left > 0 else self.table.rows
            outcome = self._show(network, rows, epoch, advance)
            if rows == self.table.rows and not outcome.wins.any():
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
            return complete(
                start, self._epochs(network, steps, advance), -(-steps // self.table.rows), tol
            )

    def resume(self, network: "_core.learn.Network", memory: Any, epoch: int) -> Outcome:
        """Show every row once to a network that goes on from `memory`, if there is any."""
        if memory is not None:
            network.recall(memory)
        return self._show(network, self.table.rows, epoch, lambda _: None)


def steps_for_free_units(units: int, rows: int, each: int) -> int:
    """`each` steps a unit. The more they outnumber the rows, the less there is to learn."""
    return each * units if units <= rows else each * rows * rows // units


def ended(memory: Any) -> Any:
    """A network's memory, marked so that `partial_fit` stays at the end of the schedule."""
    return _PAST_ANY_SCHEDULE, *memory[1:]


def falling_rate(
    schedule: Any, first: Any, linear: float, harmonic: float = 0.5
) -> tuple[Schedule, bool]:
    """A quantizer's rate, and whether each unit keeps its own. `first` may be None for the default.

    The line ends just above 0, so that `partial_fit` still learns after the schedule.
    """
    own_rates = checks.choice("schedule", schedule, ("linear", "harmonic")) == "harmonic"
    default = harmonic if own_rates else linear
    rate = default if first is None else checks.number("learning_rate", first, 0, 1)
    return Schedule("learning_rate", rate, rate / 1000, "linear"), own_rates

"""Batch training of a map."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice

import numpy as np

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.table import Thinning
from kohonen_rs.learning.epochs import Outcome, Tolerance, Training, complete
from kohonen_rs.learning.geometry import Lattice, Space
from kohonen_rs.learning.history import record
from kohonen_rs.learning.schedule import Schedule, derived_seed
from kohonen_rs.learning.start import Units
from kohonen_rs.learning.statistics import NO_VALUES
from kohonen_rs.support.progress import Advance, progress_bar

_ROWS_PER_NEIGHBORHOOD = 6
_LEAST_ROWS = 1000
_MAX_STRIDE = 32
_MAX_POLISH_EPOCHS = 80
_SETTLED = 2e-6


@dataclass
class BatchPlan:
    """How a map is to be trained in batches."""

    space: Space
    lattice: Lattice
    neighborhood: str
    sigma: Schedule
    epochs: int
    thin: bool
    """Whether epochs before the last may visit a sample of the rows."""
    seed: int

    def train(self, table: Table, start: Units, verbose: bool, tol: Tolerance | None) -> Training:
        with progress_bar(verbose, self.epochs, "epoch") as advance:
            return complete(start, self.run(table, start, advance), self.epochs, tol)

    def run(
        self, table: Table, weights: Units, advance: Advance = lambda _: None
    ) -> Iterator[Outcome]:
        """Yield each epoch's outcome, at the last sigma once the schedule is over."""
        rows = _effective_rows(table)
        for index in count():
            sigma = self.sigma.at(index, self.epochs)
            stride = self._stride(rows, table.features, index, sigma)
            thinning = Thinning(derived_seed(self.seed, index), stride) if stride > 1 else None
            epoch = table.accumulate(partial(_new_epoch, weights, self.space), thinning)
            wins, distance_sum = epoch.tally()
            if thinning is None and not distance_sum and not wins.any():
                raise ValueError(NO_VALUES)
            weights = epoch.finish(self.lattice, self.neighborhood, sigma, table.n_jobs).reshape(
                weights.shape
            )
            del epoch
            advance(1)
            yield Outcome(
                weights,
                wins,
                record(index, wins, distance_sum, rows=table.rows // stride, sigma=sigma),
            )

    def _stride(self, rows: float, features: int, index: int, sigma: float) -> int:
        """A wide neighborhood averages over many units, so it needs few rows for each.

        Means of many features are noisier and get more.
        The stride is capped, and falls towards the end, so that rare populations are still seen.
        """
        left = self.epochs - 1 - index
        if not self.thin or left <= 0:
            return 1
        width = max(sigma, 0.5) ** min(2, sum(side > 1 for side in self.lattice.shape))
        each = _ROWS_PER_NEIGHBORHOOD * max(1, features / 16) ** 0.25
        wanted = max(_LEAST_ROWS, each * self.lattice.units / width)
        return max(1, min(int(rows / wanted), _MAX_STRIDE, 4 * 2 ** min(left, 9)))


def polish(table: Table, space: Space, training: Training) -> Training:
    """Move each unit to the mean of its rows, again and again, until the error stops falling."""
    chain = Lattice((len(training.weights),), periodic=(False,))
    plan = BatchPlan(space, chain, "bubble", Schedule("sigma", 0, 0, "linear"), 1, False, 0)
    history, before = list(training.history), math.inf
    for outcome in islice(plan.run(table, training.weights), _MAX_POLISH_EPOCHS):
        error = outcome.record["quantization_error"]
        history.append({"epoch": len(history), "quantization_error": error, "rows": table.rows})
        if abs(before - error) <= _SETTLED * error:
            break
        before = error
    return Training(outcome.weights, outcome.wins, history)


def auto_epochs(sigma: Schedule, ordered_start: bool) -> int:
    halvings = abs(math.log2(max(sigma.first, 0.25) / max(sigma.last, 0.25)))
    return max(10, math.ceil(2 * halvings)) * (1 if ordered_start else 2)


def _new_epoch(weights: Units, space: Space) -> "_core.learn.Epoch":
    """A function, because Dask has to pickle it and the core's classes have no import path."""
    return _core.learn.Epoch(weights, space)


def _effective_rows(table: Table) -> float:
    """How many rows of equal weight would hold as much information."""
    if table.weights is None:
        return table.rows
    shares = table.weights / table.weights.sum()
    return float(1 / np.einsum("i,i", shares, shares))

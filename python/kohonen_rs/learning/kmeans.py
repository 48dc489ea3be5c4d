"""The batch form of unsupervised competitive learning, which is k-means.

A large codebook is grown, as Linde, Buzo and Gray grew theirs: a few prototypes settle on a sample,
those with the most error are split, and so on until there are enough. Started on single rows, many
prototypes of an embedding would never win another row.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.data import Table
from kohonen_rs.data.table import Indices, Thinning
from kohonen_rs.learning import batch
from kohonen_rs.learning.epochs import Training
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.history import Record, record
from kohonen_rs.learning.schedule import derived_seed
from kohonen_rs.learning.search import Codebook
from kohonen_rs.learning.start import Units, as_units
from kohonen_rs.support.progress import Advance, progress_bar

FIRST_PROTOTYPES = 16
"""The most that growth starts from. k-means++ takes time in the square of their number."""

_GROWTH = 4
"""How many times more prototypes each round of splits gives."""
_ROWS_PER_SPLIT = 6
"""The rows that are measured for each prototype, to see where the error is."""
_SPLIT = 0.02
"""How far a new prototype starts from its parent towards a row. So near, it takes about half of
the parent's rows in any dimension."""
_OVERSHOOT = 1.9
"""A prototype moves this many times the way to its mean. Below 2 that still lowers the error, and
rows go on changing sides where plain steps would have stalled."""
_PATIENCE = 3
"""Progress is judged over this many epochs, since a rough search makes each one's error vary."""
_ROUGH_CODEBOOK = 1 << 15
"""From this many weights on the search is rough. Unlike a map, k-means has no order to lose."""
_MOST_EPOCHS = 80
"""On all rows, however cheap they are."""
_IDLE_ROUNDS, _IDLE_WORK = 12, 1 << 33
"""The most epochs that are added for idle prototypes, and their rows times weights in all."""
_POLISHED = 2e-6
"""Polishing ends once an epoch changes the mean distance by less than this share."""


class Effort(NamedTuple):
    """How long k-means goes on, and how exactly."""

    growing_epochs: int
    """Before each round of splits."""
    growing_rows: int
    """For each prototype, in those epochs."""
    epochs: tuple[int, int]
    """The fewest and the most that are planned on all rows, at the end."""
    row_visits: int
    """Within that range, a table gets as many epochs as add up to this many rows."""
    work: float
    """More are planned as long as they come to no more than this many rows times weights."""
    settled: float
    """Those stop early once the mean distance falls by less than this share."""
    slack: float
    """The share of its squared distance that a rough search may cost a row, on average."""


EFFORTS = {
    "auto": Effort(8, 128, (6, 12), 1_300_000, 1e11, 1e-4, 0.001),
    "fast": Effort(3, 32, (2, 3), 400_000, 4e9, 2e-3, 0.005),
}


def polish(table: Table, space: Space, training: Training) -> Training:
    """Move each prototype to the mean of its rows, again and again, until the error stays.

    Online training has placed these well, so unlike `KMeans` it takes only plain, exact steps.
    """
    weights, history, before = training.weights, list(training.history), math.inf
    for _ in range(_MOST_EPOCHS):
        weights, wins, distance_sum = batch.epoch(table, space, weights, None)
        history.append(record(len(history), wins, distance_sum, rows=table.rows))
        if abs(before - distance_sum) <= _POLISHED * distance_sum:
            break
        before = distance_sum
    return Training(weights, wins, history)


@dataclass
class KMeans:
    """One run of k-means on a table."""

    table: Table
    space: Space
    effort: Effort
    seed: int
    history: list[Record] = field(default_factory=list)

    def train(self, weights: Units, count: int, verbose: bool) -> Training:
        """Grow the `weights` to `count` prototypes, and let them settle on all rows."""
        sizes, effort = [count], self.effort
        while sizes[0] > len(weights):
            sizes.insert(0, max(len(weights), math.ceil(sizes[0] / _GROWTH)))
        last_epochs = int(np.clip(math.ceil(effort.row_visits / self.table.rows), *effort.epochs))
        affordable = effort.work / (self.table.rows * count * self.table.features)
        last_epochs = max(last_epochs, min(int(affordable), _MOST_EPOCHS))
        epochs = (len(sizes) - 1) * effort.growing_epochs + last_epochs
        with progress_bar(verbose, epochs, "epoch") as advance:
            for size in sizes[1:]:
                wanted = max(2 * batch.LEAST_SAMPLE, effort.growing_rows * len(weights))
                stride = max(1, int(batch.effective_rows(self.table) / wanted))
                weights = self._settle(weights, stride, effort.growing_epochs, advance).weights
                weights = np.vstack([weights, self._split(weights, size - len(weights))])
            step = self._settle(weights, 1, last_epochs, advance)
        weights, wins, _ = self._employ_idle(step)
        return Training(weights, wins, self.history)

    def _employ_idle(self, step: batch.Step) -> batch.Step:
        """Move idle prototypes onto rows. With few rows for each, splits leave some without any."""
        affordable = _IDLE_WORK // (self.table.rows * step.weights.size)
        for _ in range(min(affordable, _IDLE_ROUNDS)):
            if step.wins.all() or not step.distance_sum:
                break
            weights, idle = step.weights, np.flatnonzero(step.wins == 0)
            weights[idle] = self._split(weights, len(idle), 1.0)
            step = self._epoch(weights, 1, 0.0)
        return step

    def _epoch(self, weights: Units, stride: int, slack: float) -> batch.Step:
        """One epoch on one row in `stride`, which goes into the history."""
        index = len(self.history)
        thinning = Thinning(derived_seed(self.seed, index), stride) if stride > 1 else None
        step = batch.epoch(self.table, self.space, weights, None, thinning, slack)
        rows = self.table.rows // stride
        self.history.append(record(index, step.wins, step.distance_sum, rows=rows))
        return step

    def _settle(self, weights: Units, stride: int, epochs: int, advance: Advance) -> batch.Step:
        """Up to so many `epochs`, each on one row in `stride`. The last ends at the means."""
        slack = self.effort.slack if weights.size >= _ROUGH_CODEBOOK else 0.0
        errors: list[float] = []
        while True:
            step = self._epoch(weights, stride, slack)
            errors.append(self.history[-1]["quantization_error"])
            advance(1)
            earlier = min(errors[:-_PATIENCE], default=math.inf)
            if len(errors) == epochs or min(errors) >= (1 - self.effort.settled) * earlier:
                return step
            weights = weights + _OVERSHOOT * (step.weights - weights)
            if len(idle := np.flatnonzero(step.wins == 0)):
                weights[idle] = self._split(weights, len(idle))

    def _split(self, weights: Units, count: int, share: float = _SPLIT) -> Units:
        """`count` new prototypes, each beside an old one, in proportion to their squared errors.

        Each lies this `share` of the way from its parent to one of the parent's rows.
        """
        wanted = max(2 * batch.LEAST_SAMPLE, _ROWS_PER_SPLIT * count)
        rows, row_weights = self.table.sample(wanted, derived_seed(~self.seed, len(self.history)))
        book = Codebook(weights, self.space, self.table.n_jobs)
        nearest, measured = book.measure(self.table.take_for_search(rows), 1)
        units, distances = nearest[:, 0], np.nan_to_num(measured[:, 0])
        # A cosine distance is half a squared length already.
        errors = (distances / (distances.max() or 1)) ** (1 if self.space.metric == "cosine" else 2)
        errors = errors if row_weights is None else errors * row_weights
        order = np.argsort(units, kind="stable")
        chosen = order[_spaced(errors[order], count)]
        parents = weights[units[chosen]]
        if len(chosen):
            towards = as_units(self.table.take(rows[chosen]), self.space)
            parents += share * np.nan_to_num(towards - parents, copy=False)
        # With fewer distinct rows than prototypes, the spare ones are copies.
        return np.vstack([parents, weights[np.arange(count - len(chosen)) % len(weights)]])


def _spaced(shares: NDArray[np.float64], count: int) -> Indices:
    """Up to `count` distinct positions, evenly spaced in the running sum of the `shares`."""
    if np.count_nonzero(shares) <= count:
        return np.flatnonzero(shares)
    # A share that is longer than the spacing would be chosen twice, so shares are cut to it. If the
    # j largest are cut, the others hold count - j spacings. The right j gives the least spacing.
    falling = np.sort(shares)[::-1]
    spacings = np.cumsum(falling[::-1])[::-1][:count] / np.arange(count, 0, -1)
    running = np.cumsum(np.minimum(shares, spacings.min()))
    marks = (np.arange(count) + 0.5) * (running[-1] / count)
    return np.asarray(np.searchsorted(running, marks))

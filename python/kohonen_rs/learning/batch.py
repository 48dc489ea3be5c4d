"""Batch epochs, and the training of a map by them.

With `epochs="auto"` three short cuts apply. While sigma is wide, an epoch visits a sample of the
rows, and a large map is trained on a coarser lattice. A large map is also searched roughly.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.sparse import SparseTable
from kohonen_rs.data.table import Thinning
from kohonen_rs.learning.epochs import Outcome, Tolerance, Training, complete
from kohonen_rs.learning.geometry import Lattice, Space
from kohonen_rs.learning.history import record
from kohonen_rs.learning.schedule import Schedule, derived_seed
from kohonen_rs.learning.search import has_dot_products
from kohonen_rs.learning.start import Units
from kohonen_rs.learning.statistics import NO_VALUES
from kohonen_rs.support.progress import Advance, progress_bar

_LARGE_MAP = 1 << 17
"""From this many weights on, it pays to prepare a rough search or another lattice."""
_LONG_EPOCH = 1 << 31
"""In rows times weights. A shorter epoch takes milliseconds, and is left exact."""

_ROWS_PER_NEIGHBORHOOD = 6
"""The sampled rows for each sigma² units, with up to `_FEW_FEATURES` features."""
_FEW_FEATURES = 16
LEAST_SAMPLE = 1000
"""An epoch on fewer rows is hardly faster."""
_MAX_STRIDE = 32
"""Even the first epochs see one row in this many, so that rare populations are not lost."""
_LAST_STRIDE = 8
"""The same for the epoch before the last. It doubles with each epoch before that."""
_COARSE_SIDE = 4
"""The shortest side of a coarser lattice. A shorter one could not bend."""
_MAX_COARSE_AXES = 4
"""Interpolation takes 2 to the power of the axes units for each new one."""
_COARSE_SIGMAS = 0.7, 1.4
"""The least sigma on a coarser lattice, in its own steps, for few and for many features. On
embeddings the first would add 0.013 to the topographic error."""
_FEATURES_TO_FOLD = 64
"""From here on a map gets the second of those."""
_SLACKS = 0.001, 0.004
"""The share of its squared distance that a rough search may cost a row on average, on a large and
on a huge map. The second adds about 0.02 to the topographic error."""
_HUGE_MAP = 1 << 18
"""In units."""


class Spread(NamedTuple):
    """How far a row's pull spreads over a map."""

    lattice: Lattice
    neighborhood: str
    sigma: float


class Step(NamedTuple):
    """What one epoch gives."""

    weights: Units
    wins: NDArray[np.float64]
    distance_sum: float


def epoch(
    table: Table,
    space: Space,
    weights: Units,
    spread: Spread | None,
    thinning: Thinning | None = None,
    slack: float = 0.0,
) -> Step:
    """Apply the batch rule once. Without a `spread` that is a step of k-means."""
    jobs = table.n_jobs
    if isinstance(table, SparseTable) and has_dot_products(space) and table.whole.for_core:
        chosen = np.arange(table.rows) if thinning is None else thinning.rows(0, table.rows)
        rows = table.whole.for_core, chosen.astype(np.uint32), table.weights
        new, wins, distance_sum = _core.learn.sparse_epoch(rows, weights, space, spread, jobs)
    else:
        sums = table.accumulate(partial(_new_epoch, weights, space, slack, jobs), thinning)
        new, (wins, distance_sum) = sums.finish(spread, jobs), sums.tally()
    if thinning is None and not distance_sum and not wins.any():
        raise ValueError(NO_VALUES)
    return Step(new.reshape(weights.shape), wins, distance_sum)


@dataclass
class BatchPlan:
    """How a map is to be trained in batches."""

    space: Space
    lattice: Lattice
    neighborhood: str
    sigma: Schedule
    epochs: int
    short_cuts: bool
    seed: int

    def train(self, table: Table, start: Units, verbose: bool, tol: Tolerance | None) -> Training:
        with progress_bar(verbose, self.epochs, "epoch") as advance:
            return complete(start, self._run(table, start, advance), self.epochs, tol)

    def _run(self, table: Table, weights: Units, advance: Advance) -> Iterator[Outcome]:
        """Yield each epoch's outcome, at the last sigma once the schedule is over."""
        rows, lattice = effective_rows(table), self.lattice
        is_large = self.short_cuts and weights.size >= max(_LARGE_MAP, _LONG_EPOCH / table.rows)
        coarse_sigma = _COARSE_SIGMAS[table.features >= _FEATURES_TO_FOLD]
        rough = _SLACKS[lattice.units >= _HUGE_MAP]
        for index in count():
            sigma, left = self.sigma.at(index, self.epochs), self.epochs - 1 - index
            # A tolerance compares the last two epochs, so both have the map's own lattice.
            coarseness = self._coarseness(sigma / coarse_sigma) if is_large and left > 1 else 1
            if is_large and (wanted := _coarser(self.lattice, coarseness)) != lattice:
                weights = _core.learn.resample(weights, lattice, wanted, table.n_jobs)
                weights, lattice = weights.reshape(wanted.units, -1), wanted
            stride = self._stride(rows, table.features, left, sigma)
            thinning = Thinning(derived_seed(self.seed, index), stride) if stride > 1 else None
            spread = Spread(lattice, self.neighborhood, sigma / coarseness)
            slack = rough if is_large and left >= 0 else 0.0
            weights, wins, distance_sum = epoch(table, self.space, weights, spread, thinning, slack)
            advance(1)
            entry = record(index, wins, distance_sum, rows=table.rows // stride, sigma=sigma)
            yield Outcome(weights, wins, entry)

    def _coarseness(self, limit: float) -> int:
        """How many units along each side one unit may stand for: a power of two up to `limit`."""
        shape = self.lattice.shape
        # A torus that starts coarse ends with a higher topographic error.
        is_open = not any(self.lattice.periodic)
        if self.neighborhood != "gaussian" or len(shape) > _MAX_COARSE_AXES or not is_open:
            return 1
        shortest = min((side for side in shape if side > 1), default=1)
        most = min(limit, shortest / _COARSE_SIDE)
        return 1 << int(math.log2(max(most, 1)))

    def _stride(self, rows: float, features: int, left: int, sigma: float) -> int:
        """A wide neighborhood averages over many units, so it needs few rows for each.

        Means of many features are noisier and get more. `left` is the number of epochs to follow.
        """
        if not self.short_cuts or left <= 0:
            return 1
        width = max(sigma, 0.5) ** min(2, sum(side > 1 for side in self.lattice.shape))
        each = _ROWS_PER_NEIGHBORHOOD * max(1, features / _FEW_FEATURES) ** 0.25
        wanted = max(LEAST_SAMPLE, each * self.lattice.units / width)
        return max(1, min(int(rows / wanted), _MAX_STRIDE, _LAST_STRIDE << (left - 1)))


def auto_epochs(sigma: Schedule, ordered_start: bool) -> int:
    """Two epochs for each halving of sigma, and twice that for a map that must first unfold."""
    halvings = abs(math.log2(max(sigma.first, 0.25) / max(sigma.last, 0.25)))
    return max(10, math.ceil(2 * halvings)) * (1 if ordered_start else 2)


def effective_rows(table: Table) -> float:
    """How many rows of equal weight would hold as much information."""
    if table.weights is None:
        return table.rows
    shares = table.weights / table.weights.sum()
    return float(1 / np.einsum("i,i", shares, shares))


def _coarser(lattice: Lattice, coarseness: int) -> Lattice:
    """The lattice over the same area with sides that are `coarseness` times shorter."""
    return lattice._replace(shape=tuple(-(-side // coarseness) for side in lattice.shape))


def _new_epoch(weights: Units, space: Space, slack: float, jobs: int | None) -> "_core.learn.Epoch":
    """A function, because Dask has to pickle it and the core's classes have no import path."""
    return _core.learn.Epoch(weights, space, slack, jobs or 1)

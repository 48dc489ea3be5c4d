"""Running epochs to the end of the schedule, and on until the weights settle."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.history import Record

MAX_EXTRA_EPOCHS = 300


class Outcome(NamedTuple):
    """The state after one epoch."""

    weights: NDArray[np.float64]
    wins: NDArray[np.float64]
    """The weight of the rows that each unit won."""
    record: Record


class Training(NamedTuple):
    """The state after the last epoch, and the records of all."""

    weights: NDArray[np.float64]
    wins: NDArray[np.float64]
    history: list[Record]


class Tolerance(NamedTuple):
    """How far a unit may move in an epoch and still count as settled."""

    distance: float
    space: Space

    def allows(self, before: NDArray[np.float64], after: NDArray[np.float64]) -> bool:
        changed = (before != after).any(axis=1)
        return bool((self.space.distances(before[changed], after[changed]) <= self.distance).all())


def complete(
    start: NDArray[np.float64], epochs: Iterator[Outcome], count: int, tol: Tolerance | None
) -> Training:
    """Run `count` epochs and then, with a tolerance, more until the units have settled."""
    before, weights, wins, history = start, start, np.zeros(len(start)), list[Record]()
    while len(history) < count or (tol and not (history and tol.allows(before, weights))):
        if len(history) == count + MAX_EXTRA_EPOCHS:
            from sklearn.exceptions import ConvergenceWarning

            message = f"units still moved by more than tol after {MAX_EXTRA_EPOCHS} extra epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            break
        before, (weights, wins, record) = weights, next(epochs)
        history.append(record)
    return Training(weights, wins, history)

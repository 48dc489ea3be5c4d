"""What a model remembers of the rows that it has seen."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Weights
from kohonen_rs.support.saved import saved

NO_VALUES = "X has no values to learn from: every row is missing or has no weight"


@saved
class Moments(NamedTuple):
    """Each feature's summary, over the values that are present."""

    weight: NDArray[np.float64]
    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @classmethod
    def of(cls, table: Table) -> Self:
        """This reads every row, and refuses infinities."""
        return cls.from_flat(table.accumulate(_Accumulator).totals())

    @classmethod
    def from_flat(cls, numbers: NDArray[np.float64]) -> Self:
        """From the core's layout, which has all fields of one feature after another."""
        return cls(*numbers.reshape(-1, len(cls._fields)).T.copy())

    def merged(self, other: Self) -> Self:
        ours, theirs = (np.column_stack(each).ravel() for each in (self, other))
        return self.from_flat(_core.learn.merge_moments(ours, theirs))


@saved
class Seen(NamedTuple):
    """A summary of all the rows that a model was trained on."""

    weight: float = 0.0
    rows: int = 0
    """Those of positive weight."""
    moments: Moments | None = None
    """Kept only while the scaling follows a stream."""

    @classmethod
    def of(cls, table: Table, with_moments: bool = False) -> Self:
        moments = Moments.of(table) if with_moments else None
        if table.weights is None:
            return cls(float(table.rows), table.rows, moments)
        return cls(float(table.weights.sum()), int(np.count_nonzero(table.weights)), moments)

    def including(self, table: Table) -> "Seen":
        weight, rows, _ = Seen.of(table)
        moments = None if self.moments is None else self.moments.merged(Moments.of(table))
        return Seen(self.weight + weight, self.rows + rows, moments)

    def settled(self) -> "Seen":
        """Without the moments, so that later rows leave the scaling as it is."""
        return Seen(self.weight, self.rows)

    @property
    def mean_weight(self) -> float:
        return self.weight / self.rows


class _Accumulator:
    def __init__(self) -> None:
        self._columns: Any = None

    def add(self, data: Floats, weights: Weights, n_jobs: int | None) -> None:
        self.merge(_core.learn.moments(data, weights, n_jobs))

    def totals(self) -> Any:
        return self._columns

    def merge(self, totals: Any) -> None:
        first = self._columns is None
        self._columns = totals if first else _core.learn.merge_moments(self._columns, totals)

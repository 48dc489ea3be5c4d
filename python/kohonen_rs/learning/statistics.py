"""Column statistics, and the scaling that is stored with a model."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Weights
from kohonen_rs.learning.geometry import Space
from kohonen_rs.support import checks

NO_VALUES = "X has no values to learn from: every row is missing or has no weight"


class Moments(NamedTuple):
    """Each column's summary, over the values that are present."""

    weight: NDArray[np.float64]
    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


class Seen(NamedTuple):
    """What a model remembers of all the rows that it was trained on."""

    weight: float = 0.0
    rows: int = 0
    """Those of positive weight."""
    columns: NDArray[np.float64] | None = None
    """Their moments, in the core's flat layout, if these are kept up."""

    @classmethod
    def of(cls, table: Table, with_moments: bool = False) -> Self:
        """Taking the moments refuses infinities."""
        columns = table.accumulate(_Accumulator).totals() if with_moments else None
        if table.weights is None:
            return cls(float(table.rows), table.rows, columns)
        return cls(float(table.weights.sum()), int(np.count_nonzero(table.weights)), columns)

    def including(self, table: Table) -> "Seen":
        weight, rows, columns = Seen.of(table, self.columns is not None)
        if self.columns is not None and columns is not None:
            columns = _core.learn.merge_moments(self.columns, columns)
        return Seen(self.weight + weight, self.rows + rows, columns)

    def settled(self) -> "Seen":
        """Without the moments, so that later rows leave the scaling as it is."""
        return Seen(self.weight, self.rows)

    @property
    def mean_weight(self) -> float:
        return self.weight / self.rows

    @property
    def moments(self) -> Moments:
        assert self.columns is not None
        found = Moments(*self.columns.reshape(-1, len(Moments._fields)).T.copy())
        if not found.weight.any():
            raise ValueError(NO_VALUES)
        return found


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


def with_scaling(space: Space, scale: Any, seen: Seen) -> Space:
    """The space on scaled columns. A column that is constant or has no values keeps its size."""
    if scale is None:
        return space
    standard = checks.choice("scale", scale, ("standard", "minmax")) == "standard"
    columns = seen.moments
    offset = columns.mean if standard else np.where(columns.weight > 0, columns.low, 0.0)
    spread = columns.deviation if standard else columns.high - columns.low
    return space._replace(offset=offset, scale=np.where(spread > 1e-300, spread, 1.0))

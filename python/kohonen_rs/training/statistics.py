"""Column statistics, and the scaling that is stored with a model."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core, checks
from kohonen_rs.data import Table
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Weights
from kohonen_rs.geometry import Space

NO_VALUES = "X has no values to learn from: every row is missing or has no weight"


class Moments(NamedTuple):
    """Each column's summary, over the values that are present."""

    weight: NDArray[np.float64]
    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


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


def moments(table: Table) -> Moments:
    """Summarize all rows. This refuses infinities, and a table without a value."""
    found = Moments(*table.accumulate(_Accumulator).totals().reshape(-1, 5).T.copy())
    if not found.weight.any():
        raise ValueError(NO_VALUES)
    return found


def with_scaling(space: Space, scale: Any, table: Table) -> Space:
    """The space on scaled columns. A column that is constant or has no values keeps its size."""
    if scale is None:
        return space
    standard = checks.choice("scale", scale, ("standard", "minmax")) == "standard"
    columns = moments(table)
    offset = columns.mean if standard else np.where(columns.weight > 0, columns.low, 0.0)
    spread = columns.deviation if standard else columns.high - columns.low
    return space._replace(offset=offset, scale=np.where(spread > 1e-300, spread, 1.0))

"""Sums and means of a function of the rows, over a table of any kind."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Table, Weights


def sum_over(table: Table, compute: Callable[[Floats, Weights], Any]) -> Any:
    """The sum of `compute(block, weights)` over all blocks."""
    return table.accumulate(partial(_Sum, compute)).totals()


def mean_over(table: Table, measure: Callable[[Floats], Floats]) -> float:
    """The weighted mean of a measure of each row, over the rows where it is not NaN."""
    total, weight = sum_over(table, partial(_sum_and_weight, measure))
    if not weight:
        raise ValueError("X has no row with a value, so the mean is not defined")
    return float(total / weight)


class _Sum:
    def __init__(self, compute: Callable[[Floats, Weights], Any]) -> None:
        self._compute = compute
        self._sum: Any = 0

    def add(self, data: Floats, weights: Weights, n_jobs: int | None) -> None:
        self.merge(self._compute(data, weights))

    def totals(self) -> Any:
        return self._sum

    def merge(self, totals: Any) -> None:
        self._sum = self._sum + totals


def _sum_and_weight(measure: Callable[[Floats], Floats], block: Floats, weights: Weights) -> Floats:
    values = measure(block)
    kept = ~np.isnan(values)
    if weights is None:
        return np.array(
            [values.sum() if kept.all() else values[kept].sum(), np.count_nonzero(kept)]
        )
    return np.array([(values * weights)[kept].sum(), weights[kept].sum()])

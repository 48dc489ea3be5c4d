"""How a table's columns become the features that a model measures, and back.

A number is one feature. A category is one feature for each of its values, 1 for the row's own and
0 for the others, so that a unit's weights are the shares of the values among its rows. Under
`scale="robust"`, a number beyond one of its column's knees counts by the logarithm of its distance
from that knee.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.data.categories import Categories
from kohonen_rs.data.columns import Columns
from kohonen_rs.data.convert import Floats
from kohonen_rs.support.saved import saved

_USUAL_TAIL = 2.0
"""In widths, after compression. That is 6.4 widths before it, which no normal sample reaches."""


@saved
class Tails(NamedTuple):
    """For each feature: x above `high` counts as high + width · ln(1 + (x − high) / width).

    Below `low` it is mirrored, and between the two it is left as it is.
    """

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    width: NDArray[np.float64]

    def usual_range(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Compressed values beyond these are wild, and do not count towards a deviation."""
        return self.low - _USUAL_TAIL * self.width, self.high + _USUAL_TAIL * self.width


@saved
@dataclass(frozen=True)
class Encoding:
    """The columns of a table, and what each of them holds."""

    width: int
    """The number of columns."""
    columns: Columns | None = None
    categories: Categories = field(default_factory=dict)
    booleans: list[int] = field(default_factory=list)
    """The positions of the columns that are learned as 0 and 1, and shown as False and True."""
    tails: Tails | None = None

    def with_tails(self, tails: Tails | None) -> Self:
        return replace(self, tails=tails)

    @property
    def changes_rows(self) -> bool:
        return bool(self.categories) or self.tails is not None

    @property
    def is_numeric(self) -> bool:
        """Whether an array of floats can hold the table's own values."""
        return not (self.categories or self.booleans)

    @property
    def features(self) -> int:
        return self.width + sum(max(len(values), 1) - 1 for values in self.categories.values())

    @cached_property
    def column_of(self) -> NDArray[np.intp]:
        """The column that each feature comes from, (features,)."""
        return np.repeat(np.arange(self.width), np.maximum(self._value_counts, 1))

    def features_of(self, column: int) -> slice:
        return slice(*np.searchsorted(self.column_of, [column, column + 1]).tolist())

    @property
    def column_names(self) -> list[str]:
        if self.columns is not None and self.columns.named:
            return self.columns.labels
        return [f"feature {index}" for index in range(self.width)]

    @property
    def feature_names(self) -> list[str]:
        """A number's column name, and "name=value" for the values of a category."""
        return [
            feature
            for at, name in enumerate(self.column_names)
            for feature in [f"{name}={value}" for value in self.categories.get(at, ())] or [name]
        ]

    def encode(self, block: Floats, n_jobs: int | None = 1) -> Floats:
        """Rows of numbers and category codes, (rows, width), as (rows, features)."""
        if not self.changes_rows:
            return block
        return _core.learn.encode(block, self._value_counts, self.tails, n_jobs)

    def compressed(self, weights: Floats) -> Floats:
        """(units, features) in the data's units, with their tails compressed like those of rows."""
        if self.tails is None:
            return weights
        numbers = np.zeros(weights.shape[1], np.uint32)
        return _core.learn.encode(weights, numbers, self.tails, 1)

    def restored(self, units: Floats, dtype: Any = np.float64) -> Floats:
        """The inverse of `compressed`, as `dtype`."""
        if self.tails is not None:
            inside, width = units.clip(self.tails.low, self.tails.high), self.tails.width
            with np.errstate(over="ignore"):
                beyond = np.sign(units - inside) * width * np.expm1(np.abs(units - inside) / width)
            units = (inside + beyond).clip(np.finfo(dtype).min, np.finfo(dtype).max)
        return units.astype(dtype)

    def to_frame(self, weights: Floats) -> Any:
        """(units, features) in the data's units as a pandas frame of the table's own values.

        A category or a boolean shows its commonest value, and NaN is a missing one.
        """
        import pandas as pd

        firsts = np.searchsorted(self.column_of, np.arange(self.width))
        frame = pd.DataFrame(weights[:, firsts])
        for at, values in self.categories.items():
            shares = weights[:, self.features_of(at)]
            codes = np.where(np.isnan(shares[:, 0]), -1, shares.argmax(axis=1))
            frame.isetitem(at, pd.Categorical.from_codes(codes, values))
        for at in self.booleans:
            share = weights[:, firsts[at]]
            frame.isetitem(at, pd.arrays.BooleanArray(share > 0.5, np.isnan(share)))
        if self.columns is not None and self.columns.named:
            frame.columns = self.columns.labels
        return frame

    @cached_property
    def _value_counts(self) -> NDArray[np.uint32]:
        """For each column, its number of values if it is a category, and 0 if it is a number."""
        counts = np.zeros(self.width, np.uint32)
        counts[list(self.categories)] = [len(values) for values in self.categories.values()]
        return counts

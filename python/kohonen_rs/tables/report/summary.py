"""Sums over the rows of each unit, from which every figure of the page follows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from kohonen_rs.data import Table
from kohonen_rs.data.table import Indices
from kohonen_rs.estimators.som import SOM
from kohonen_rs.learning.statistics import NO_VALUES

Numbers = NDArray[np.float64]


class Sums(NamedTuple):
    """Of the values that are present, (groups, quantities)."""

    total: Numbers
    present: Numbers

    @classmethod
    def of(cls, groups: Indices, size: int, values: Any) -> "Sums":
        """`values` is (rows, quantities). Rows of group −1 are left out."""
        members, present = membership(groups, size), ~np.isnan(values)
        return cls(members @ np.where(present, values, 0), members @ present.astype(np.float32))

    def plus(self, other: "Sums") -> "Sums":
        return Sums(self.total + other.total, self.present + other.present)

    def pooled(self, groups: Indices) -> "Sums":
        members = membership(groups, int(groups.max()) + 1)
        return Sums(members @ self.total, members @ self.present)

    @property
    def means(self) -> Numbers:
        return self.total / np.where(self.present > 0, self.present, np.nan)

    @property
    def shared_means(self) -> Numbers:
        """NaN for the mean of a single value, which would be that cell of the table."""
        return np.where(self.present > 1, self.means, np.nan)

    @property
    def overall(self) -> Numbers:
        means: Numbers = self.pooled(np.zeros(len(self.total), np.intp)).means[0]
        return means


class Classes(NamedTuple):
    """A label that is no number."""

    names: list[str]
    counts: Any
    """Sparse, (units, classes)."""


class Summary:
    """What the rows of a table, and their label, come to in each unit of a map."""

    def __init__(self, som: SOM, table: Table, label: Any) -> None:
        self.som, self.table, self.encoding = som, table, som.encoding_
        self.units: Indices = np.asarray(som.predict(table))
        size = som.wins_.size
        self.hits = np.bincount(self.units + 1, minlength=size + 1)[1:]
        if not self.hits.any():
            raise ValueError(NO_VALUES)

        # Measuring from the units' middle keeps the digits of values that are far from 0.
        origin = np.median(som.codebook_.weights, axis=0).astype(np.float64)
        nothing = np.zeros(()), np.zeros(())
        self.columns = self.features = Sums(*nothing)
        squares = np.zeros(len(origin))
        for span in table.spans(table.encoded().copied_rows):
            block, units = table.take(span), self.units[span]
            features = self.encoding.encode(block, None) - origin
            self.columns = self.columns.plus(Sums.of(units, size, block))
            self.features = self.features.plus(Sums.of(units, size, features))
            squares += np.nansum(features[units >= 0] ** 2, axis=0)
        count = np.maximum(self.features.present.sum(axis=0), 1)
        self.origin = origin
        self.spread = np.sqrt(np.fmax(squares / count - self.features.overall**2, 0))
        """Each feature's standard deviation, with its tails compressed if the map's are."""

        self.label_name: str | None = None if label is None else label.name
        self.label = None if label is None else _label_sums(label, self.units, size)


def membership(groups: Indices, size: int) -> Any:
    """A sparse (size, rows) matrix with a 1 for each row in its group."""
    inside = groups >= 0
    starts = np.concatenate([[0], np.cumsum(inside)])
    return sparse.csc_array((np.ones(starts[-1]), groups[inside], starts), (size, len(groups)))


def _label_sums(label: Any, units: Indices, size: int) -> Sums | Classes:
    if pd.api.types.is_numeric_dtype(label) and not pd.api.types.is_bool_dtype(label):
        numbers = label.to_numpy(np.float64, na_value=np.nan)
        return Sums.of(units, size, np.where(np.isinf(numbers), np.nan, numbers)[:, None])
    codes, names = label.factorize(sort=True)
    counts = membership(units, size) @ membership(codes, max(len(names), 1)).T
    return Classes(list(map(str, names)) or ["none"], counts.tocsr())

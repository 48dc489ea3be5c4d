"""The category and boolean columns of frames. A category's cells become positions in its values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.data import containers

Value = str | int | float | bool
Categories = dict[int, list[Value]]
"""The values of each category column, by the column's position."""

MAX_VALUES = 1024
"""Each value becomes a feature, so this bounds the time and memory that one column can take."""
_FEW_VALUES = 20
"""Up to this many values are never taken for identifiers, however short the table."""


def find(X: Any, with_unused: bool) -> tuple[Categories, list[int]]:
    """A frame's categories, and the positions of its boolean columns.

    `with_unused` keeps the values that a column's type declares and no row has.
    """
    if containers.is_arrow(X):
        head = containers.to_pandas(X.slice(0, 0))
    elif containers.is_pandas(X) or containers.is_dask_frame(X):
        head = X
    else:
        return {}, []
    categories, booleans, dtypes = {}, [], head.dtypes.tolist()
    kinds = {dtype: _kind(dtype) for dtype in set(dtypes)}
    for at, dtype in enumerate(dtypes if any(kinds.values()) else ()):
        if kinds[dtype] == "category":
            categories[at] = _values(containers.column(X, at), head.columns[at], with_unused)
        elif kinds[dtype] == "boolean":
            booleans.append(at)
    return categories, booleans


def coded(X: Any, categories: Mapping[int, Sequence[Value]]) -> Any:
    """The frame with each category's cells as float32 positions; NaN if empty or unknown."""
    if containers.is_dask_frame(X):
        meta = [
            (label, np.float32 if at in categories else dtype)
            for at, (label, dtype) in enumerate(X.dtypes.items())
        ]
        return X.map_partitions(coded, categories, meta=meta)
    if containers.is_arrow(X):
        import pyarrow as pa

        for at, values in categories.items():
            X = X.set_column(
                at, X.column_names[at], pa.array(codes(containers.column(X, at), values))
            )
        return X
    frame = X.copy(deep=False)
    for at, values in categories.items():
        frame.isetitem(at, codes(containers.column(X, at), values))
    return frame


def codes(column: Any, values: Sequence[Value]) -> NDArray[np.float32]:
    """The position among `values` of each cell of a pandas series, whatever its type."""
    known = {_spelling(value): code for code, value in enumerate(values)}
    cells, distinct = column.factorize()
    positions = [known.get(_spelling(_plain(value)), np.nan) for value in distinct]
    found: NDArray[np.float32] = np.array([*positions, np.nan], np.float32)[cells]
    return found


def is_blank(column: Any) -> Any:
    """Which cells of a pandas series are null, or text of spaces alone."""
    cells, distinct = column.factorize()
    return np.array([*(not str(value).strip() for value in distinct), True])[cells]


def _kind(dtype: Any) -> str | None:
    if dtype.name == "category" or dtype.name.startswith("dictionary<"):
        return "category"
    return "boolean" if dtype.kind == "b" else None


def _values(column: Any, label: Any, with_unused: bool) -> list[Value]:
    counts = column.value_counts(sort=False)
    counts = counts.compute() if hasattr(counts, "compute") else counts
    used = np.count_nonzero(counts)
    found = counts.index if with_unused else counts.index[counts.to_numpy() > 0]
    if len(found) > MAX_VALUES or (used > _FEW_VALUES and 2 * used > counts.sum()):
        raise ValueError(
            f"the category column {label!r} has {len(found):,} values in {counts.sum():,} cells, "
            f"but a category needs values that repeat, and at most {MAX_VALUES:,}; "
            "drop the column if it holds identifiers, or pool its rare values"
        )
    distinct = {_spelling(value): value for value in map(_plain, found) if str(value).strip()}
    values = list(distinct.values())
    # Without an order of their own they are sorted, so that the order of the rows does not matter.
    if not getattr(column.dtype, "ordered", False):
        values.sort(key=lambda value: (isinstance(value, str), value))
    return values


def _plain(value: Any) -> Value:
    """A value that a model file can hold. Intervals, dates and the like become their text."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if type(value) in (str, int, float, bool) else str(value)


def _spelling(value: Value) -> str:
    """Values match by their text, since different readers give one cell as 1, 1.0 or "1"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)

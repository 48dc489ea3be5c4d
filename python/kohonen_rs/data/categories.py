"""The category and boolean columns of frames. A category's cells become positions in its values."""

import warnings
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
            categories[at] = _values(X, at, head.columns[at], with_unused)
        elif kinds[dtype] == "boolean" or (kinds[dtype] and _holds_booleans(X, at)):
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
    cells, distinct = column.factorize()
    found = positions(distinct, values)
    if len(found) > 1 and values and np.all(found < 0):
        warnings.warn(
            f"none of the values in column {column.name!r} was seen in training, "
            "so all count as missing; check that they are spelled alike",
            stacklevel=2,
        )
    known_or_nan = np.append(np.where(found < 0, np.nan, found), np.nan).astype(np.float32)
    return np.asarray(known_or_nan[cells])


def positions(wanted: Any, values: Any) -> NDArray[np.intp]:
    """Where each of some distinct values stands among others, or −1."""
    known = {_spelling(_plain(value)): at for at, value in enumerate(_cells(values))}
    return np.array([known.get(_spelling(_plain(each)), -1) for each in _cells(wanted)], np.intp)


def _kind(dtype: Any) -> str | None:
    if dtype.name == "category" or dtype.name.startswith("dictionary<"):
        return "category"
    return "boolean" if dtype.kind == "b" else "object" if dtype.name == "object" else None


def _holds_booleans(X: Any, at: int) -> bool:
    """pandas reads True and False beside empty cells as objects."""
    from pandas.api.types import infer_dtype

    return containers.is_pandas(X) and infer_dtype(containers.column(X, at)) == "boolean"


def _values(X: Any, at: int, label: Any, with_unused: bool) -> list[Value]:
    counts, ordered = _counts(X, at)
    found = counts.index if with_unused else counts.index[counts.to_numpy() > 0]
    if len(found) > MAX_VALUES or (len(found) > _FEW_VALUES and 2 * len(found) > counts.sum()):
        raise ValueError(
            f"the category column {label!r} has {len(found):,} values in {counts.sum():,} cells, "
            f"but a category needs values that repeat, and at most {MAX_VALUES:,}; "
            "drop the column if it holds identifiers, pool its rare values, or give more rows"
        )
    distinct = {
        _spelling(value): value for value in map(_plain, _cells(found)) if str(value).strip()
    }
    values = list(distinct.values())
    # Without an order of their own they are sorted, so that the order of the rows does not matter.
    if not ordered:
        values.sort(key=lambda value: (isinstance(value, str), value))
    return values


def _counts(X: Any, at: int) -> tuple[Any, bool]:
    """How often each value of a column occurs, and whether the values have an order."""
    if not containers.is_dask_frame(X):
        column = containers.column(X, at)
        return column.value_counts(sort=False), getattr(column.dtype, "ordered", False)
    import dask.base
    import pandas as pd
    from dask.delayed import delayed

    # Each partition may declare other values, which Dask's own count cannot join.
    parts = dask.base.compute(*(delayed(_counts)(part, at) for part in X.to_delayed()))
    counts = pd.concat([each.set_axis(each.index.astype(object)) for each, _ in parts])
    return counts.groupby(level=0, sort=False).sum(), parts[0][1]


def _cells(index: Any) -> Any:
    """The entries of a list or a pandas index, with float32 ones still float32."""
    is_list = isinstance(index, list)
    return index if is_list or np.asarray(index).dtype.kind != "f" else np.asarray(index)


def _plain(value: Any) -> Value:
    """A value that a model file can hold. Intervals, dates and the like become their text."""
    if isinstance(value, np.floating):
        return float(str(value))  # 0.1 stays 0.1 in any precision
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if type(value) in (str, int, float, bool) else str(value)


def _spelling(value: Value) -> str:
    """Values match by their text, since different readers give one cell as 1, 1.0 or "1"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)

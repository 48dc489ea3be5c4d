"""Statistics of a column over the rows that each unit wins, by way of pandas."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from kohonen_rs.data.table import Indices

_NUMERIC_STATISTICS = "mean", "median", "sum", "min", "max", "std"
STATISTICS = *_NUMERIC_STATISTICS, "count", "mode", "shares"


def summarize(units: Indices, shape: tuple[int, ...], values: Any, statistic: str, by: Any) -> Any:
    """`SOM.summarize`, given each row's unit."""
    column = _column("values", values, len(units))
    if statistic in _NUMERIC_STATISTICS:
        column = _numbers(column, statistic)
    column = column[(units >= 0) & column.notna().to_numpy()]
    if by is None:
        return _per_unit(units, column, statistic, shape)
    groups = column.groupby(_column("by", by, len(units)), observed=True)
    return {key: _per_unit(units, part, statistic, shape) for key, part in groups}


def _column(name: str, values: Any, rows: int) -> Any:
    """A pandas series whose index is the position."""
    shape = np.shape(np.array(values, object) if isinstance(values, list | tuple) else values)
    if shape != (rows,):
        raise ValueError(f"{name} must have one entry for each row of X, ({rows},); got {shape}")
    half = getattr(values, "dtype", None) == np.float16  # pandas cannot group these
    return pd.Series(values.astype(float) if half else values).reset_index(drop=True)


def _numbers(column: Any, statistic: str) -> Any:
    kind = infer_dtype(column.dropna().to_numpy())
    if kind not in ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"):
        raise ValueError(
            f"the {statistic} needs numbers, but values holds {kind} entries; "
            "use 'mode', 'shares' or 'count'"
        )
    return column.dropna().astype(np.float64).reindex(column.index)


def _per_unit(units: Indices, column: Any, statistic: str, shape: tuple[int, ...]) -> Any:
    """`column` holds no missing value, and its index points into `units`."""
    units, size = units[column.index], int(np.prod(shape))
    counts = np.bincount(units, minlength=size)
    if statistic == "count":
        return counts.reshape(shape)
    if statistic in _NUMERIC_STATISTICS:
        found = column.groupby(units).agg(statistic).reindex(range(size))
        return found.to_numpy(copy=True).reshape(shape)
    codes, distinct = column.factorize(sort=True)
    if statistic == "shares":
        tally = np.bincount(codes * size + units, minlength=len(distinct) * size)
        shares = tally.reshape(-1, size) / np.where(counts, counts, np.nan)
        return dict(zip(distinct.tolist(), shares.reshape(-1, *shape), strict=True))
    pairs, times = np.unique(codes * size + units, return_counts=True)
    pairs = pairs[np.argsort(-times, kind="stable")]
    won, first = np.unique(pairs % size, return_index=True)
    exact = distinct.dtype.kind == "f" or (
        distinct.dtype.kind in "iu" and np.abs(distinct.to_numpy(float)).max(initial=0) < 2**53
    )
    modes = np.full(size, np.nan, float if exact else object)
    modes[won] = distinct.to_numpy(modes.dtype)[pairs[first] // size]
    return modes.reshape(shape)

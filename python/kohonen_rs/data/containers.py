"""What differs between the frames of pandas, Polars, Arrow and Dask, and xarray's arrays.

None of these libraries is imported here unless the user's object already comes from it.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def _is(X: Any, library: str, name: str) -> bool:
    # Another thread may be halfway through importing the library, so its class can be absent.
    return isinstance(X, getattr(sys.modules.get(library), name, ()))


def is_pandas(X: Any) -> bool:
    return _is(X, "pandas", "DataFrame")


def is_arrow(X: Any) -> bool:
    return _is(X, "pyarrow", "Table") or _is(X, "pyarrow", "RecordBatch")


def is_polars(X: Any) -> bool:
    return _is(X, "polars", "DataFrame")


def is_xarray(X: Any) -> bool:
    return _is(X, "xarray", "DataArray")


def is_dask_frame(X: Any) -> bool:
    return _is(X, "dask.dataframe", "DataFrame")


def normalized(X: Any) -> Any:
    """A Polars frame as an Arrow table, and an Arrow table without the index that pandas put in."""
    if is_polars(X):
        return X.to_arrow()
    if not is_arrow(X):
        return X
    index = (X.schema.pandas_metadata or {}).get("index_columns", [])
    kept = [at for at, name in enumerate(X.column_names) if name not in index]
    return X.select(kept).replace_schema_metadata()


def column_labels(X: Any) -> Any:
    """The labels along the second axis, or None."""
    if X is None or isinstance(X, np.ndarray):
        return None
    if is_xarray(X):
        return X.indexes.get(X.dims[1]) if X.ndim == 2 else None
    return normalized(X).column_names if is_arrow(X) else getattr(X, "columns", None)


def select_columns(X: Any, labels: list[str]) -> Any:
    if is_xarray(X):
        return X.sel({X.dims[1]: labels})
    return X.select(labels) if hasattr(type(X), "select") else X[labels]


def column(X: Any, at: int) -> Any:
    """One column of an Arrow, pandas or Dask frame, as a series."""
    return to_pandas(X.column(at)) if is_arrow(X) else X.iloc[:, [at]].squeeze(1)


def to_pandas(X: Any) -> Any:
    """An Arrow table or column, whose booleans and integers stay so beside nulls."""
    import pandas as pd
    import pyarrow as pa

    types = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}
    return X.to_pandas(types_mapper=types.get, date_as_object=False, use_threads=False)


def through_pandas(change: Callable[[Any], Any], X: Any) -> Any:
    """Apply a function of pandas frames, and give the result in the library of `X`."""
    if is_dask_frame(X):
        return X.map_partitions(change)
    if not (is_arrow(X) or is_polars(X)):
        return change(X)
    import pyarrow as pa

    changed = pa.Table.from_pandas(change(to_pandas(normalized(X))), preserve_index=False)
    return changed if is_arrow(X) else sys.modules["polars"].from_arrow(changed)

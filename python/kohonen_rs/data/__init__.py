"""Tables of rows, wherever they live: in memory, on disk or on a cluster.

`as_table` wraps the user's object without copying it, and everything else reads it in blocks.
"""

import sys
from typing import Any

import numpy as np

from kohonen_rs.data.convert import Floats, as_floats, check_shape, column_error, is_frame, to_array
from kohonen_rs.data.table import BLOCK_BYTES, ArrayTable, FrameTable, SlicedTable, Table

__all__ = ["Table", "as_table", "as_whole"]


def as_table(X: Any, name: str = "X") -> Table:
    """Check the shape and type of `X`. Its values are checked as they are read."""
    if isinstance(X, np.ndarray):
        return ArrayTable(X, name)
    if "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X):
        from kohonen_rs.data.distributed import DaskTable

        return DaskTable(X, name)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X):
        raise TypeError(f"{name} is sparse, but dense data is required; use {name}.toarray()")
    if is_frame(X):
        return FrameTable.wrap(X, name)
    if "polars" in sys.modules and isinstance(X, sys.modules["polars"].DataFrame):
        for label, dtype in X.schema.items():
            if dtype.is_temporal():  # NumPy would get day counts.
                raise column_error(name, label, dtype)
    if hasattr(X, "shape") and hasattr(X, "__getitem__"):
        check_shape(tuple(X.shape), name)
        table = SlicedTable(X, name)
        return table.loaded() if table.rows * table.features * 8 <= BLOCK_BYTES else table
    return ArrayTable(to_array(X, name), name)


def as_whole(X: Any, name: str) -> Floats:
    """A small table, such as a codebook, as one array of floats."""
    table = as_table(X, name)
    return as_floats(table.take(slice(None)), name).astype(table.dtype, copy=False)

"""Tables of rows, wherever they live: in memory, on disk or on a cluster.

These functions wrap the user's object without copying it, and everything else reads it in blocks.
"""

import sys
from copy import copy
from typing import Any

import numpy as np

from kohonen_rs.data import categories, containers
from kohonen_rs.data.columns import Columns, aligned
from kohonen_rs.data.convert import Floats, as_floats, check_shape, to_array
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.data.sparse import SparseBlock, SparseTable
from kohonen_rs.data.table import BLOCK_BYTES, ArrayTable, FrameTable, SlicedTable, Table

__all__ = ["Table", "as_table", "as_table_like", "as_whole", "with_categories"]


def as_table(X: Any, name: str = "X") -> Table:
    """A table of numbers. Its shape and type are checked here, and its values as they are read."""
    if isinstance(X, np.ndarray):
        return ArrayTable(X, name)
    if isinstance(X, Table):
        return copy(X)
    X = containers.normalized(X)
    table = _wrap(X.data if containers.is_xarray(X) and X.chunks else X, name)
    table.encoding = Encoding(table.features, Columns.of(X))
    return table


def with_categories(X: Any, with_unused: bool = False) -> Table:
    """A table to learn from, which may have category and boolean columns.

    Its rows hold codes for the categories, which its `encoding` lists. A `Table` passes as it is,
    so a reader of files can hand over codes that it has made itself.
    """
    X = containers.normalized(X)
    found, booleans = categories.find(X, with_unused)
    table = as_table(categories.coded(X, found) if found else X)
    if found or booleans:
        table.encoding = Encoding(table.features, table.columns, found, booleans)
    return table


def as_table_like(X: Any, fitted: Encoding, model: str) -> Table:
    """`X` with the columns that a model was fitted on, in their order and with their codes."""
    if not isinstance(X, np.ndarray | Table):
        X = aligned(containers.normalized(X), fitted.columns)
    if fitted.categories and not isinstance(X, Table):
        X = as_frame(X)
        _require_width(len(containers.column_labels(X)), fitted, model)
        X = categories.coded(X, fitted.categories)
    table = as_table(X)
    _require_width(table.features, fitted, model)
    table.encoding = fitted
    return table


def as_frame(X: Any) -> Any:
    """A frame as it is, and rows of any other kind as a pandas frame."""
    import pandas as pd

    if containers.column_labels(X) is not None and not containers.is_xarray(X):
        return X
    rows = X if isinstance(X, np.ndarray) else np.array(X, object)
    check_shape(rows.shape, "X")
    return pd.DataFrame(rows).infer_objects()


def as_whole(X: Any, name: str) -> Floats:
    """A small table, such as a codebook, as one array of floats."""
    table = as_table(X, name)
    return as_floats(table.take(slice(None)), name).astype(table.dtype, copy=False)


def _wrap(X: Any, name: str) -> Table:
    if "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X):
        from kohonen_rs.data.distributed import DaskTable

        return DaskTable(X, name)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X):
        return SparseTable(X, name)
    if isinstance(X, SparseBlock):
        return SparseTable(X.matrix, name)
    if containers.is_pandas(X):
        return FrameTable.wrap(X, name)
    if hasattr(X, "shape") and hasattr(X, "__getitem__"):
        check_shape(tuple(X.shape), name)
        table = SlicedTable(X, name)
        return table.loaded() if table.rows * table.features * 8 <= BLOCK_BYTES else table
    return ArrayTable(to_array(X, name), name)


def _require_width(width: int, fitted: Encoding, model: str) -> None:
    if width != fitted.width:
        raise ValueError(
            f"X has {width} features, but {model} is expecting {fitted.width} features as input"
        )

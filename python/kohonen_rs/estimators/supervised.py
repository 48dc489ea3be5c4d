"""Reading class labels and wanted outputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from kohonen_rs.data import Table


def require_targets(y: Any, table: Table) -> NDArray[Any]:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if np.ma.is_masked(y):
        raise ValueError("y has masked entries; leave those rows out")
    targets = np.asarray(y)
    if targets.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy turns the numbers and NaN in a list of strings into text.
        as_given = np.asarray(y, object)
        if not all(issubclass(kind, str) for kind in set(map(type, as_given.flat))):
            targets = as_given
    if targets.shape[:1] != (table.rows,):
        raise ValueError(f"X has {table.rows} rows, but y has shape {targets.shape}")
    return targets


def encode_labels(y: Any, table: Table) -> tuple[NDArray[Any], NDArray[np.uint32]]:
    """The sorted classes, and each row's position among them."""
    labels = column_or_1d(require_targets(y, table), warn=True)
    if len(missing := np.flatnonzero(_is_missing(labels))):
        raise ValueError(
            f"y has {len(missing)} missing labels (None, NaN or infinity), the first in row "
            f"{missing[0]}; leave those rows out or give them a class"
        )
    if labels.dtype.kind == "f":
        check_classification_targets(labels)
    try:
        classes, codes = _distinct(labels)
    except TypeError as error:
        raise TypeError(f"y mixes labels that cannot be sorted together: {error}") from error
    return classes, codes.astype(np.uint32)


def commonest(codes: NDArray[np.uint32], table: Table) -> int:
    """The class with the most weight: the answer for a row without values."""
    return int(np.bincount(codes, table.weights).argmax())


def _distinct(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """`np.unique` with the inverse. Objects are slow to sort, so their repeats go first."""
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)
    import pandas as pd

    codes, found = pd.factorize(labels)
    classes, ranks = np.unique(found, return_inverse=True)
    return classes, ranks[codes]


def _is_missing(labels: NDArray[Any]) -> NDArray[np.bool_]:
    if labels.dtype.kind != "O":
        return ~np.isfinite(labels) if labels.dtype.kind in "fmM" else np.zeros(len(labels), bool)
    import pandas as pd

    return np.asarray(pd.isna(labels))

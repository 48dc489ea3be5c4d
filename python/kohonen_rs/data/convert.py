"""Turning what users pass into the floats that the core reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.data.containers import is_arrow, is_pandas, to_pandas

Floats = NDArray[np.floating[Any]]

_TEXT_ADVICE = "drop it, or have an estimator learn it by giving it the category type"


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        advice = "reshape(-1, 1) for one feature, or reshape(1, -1) for one row"
        if len(shape) > 2:
            advice = (
                f"reshape(-1, {shape[-1]}) if the last axis holds the features, as a picture's "
                f"bands do, or reshape({shape[0]}, -1) if each entry of the first axis is one row"
            )
        raise ValueError(
            f"{name} must be 2-D, (rows, features); got shape {shape}. "
            f"Reshape your data with {advice}."
        )
    for size, kind in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} is empty: 0 {kind}(s) (shape={shape}) while a minimum of 1 is required."
            )


def to_array(X: Any, name: str) -> NDArray[Any]:
    """Any array-like as an array. A masked one keeps its mask."""
    try:
        array = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from error
    if not array.ndim and array.dtype.kind in "OSU":
        raise TypeError(f"{name} must be an array or a data frame; got {type(X).__name__}")
    return array


def result_dtype(dtype: np.dtype[Any], name: str) -> np.dtype[np.floating[Any]]:
    """float32 stays float32, and every other number gives float64."""
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if dtype.kind not in "biufO":
        kind = "text" if dtype.kind in "SUT" else dtype
        raise ValueError(f"{name} must hold numbers, but it holds {kind}")
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def frame_dtype(dtypes: Any, name: str) -> np.dtype[np.floating[Any]]:
    """`result_dtype` for the `dtypes` of a pandas frame. The error names the column."""
    found = set()
    for dtype in set(dtypes.tolist()):
        plain = getattr(dtype, "numpy_dtype", dtype)
        # Arrow's dictionaries and nested types claim NumPy's object type.
        kinds = "biuf" if dtype.name.startswith(("dictionary<", "list<", "struct<")) else "biufO"
        if not isinstance(plain, np.dtype) or plain.kind not in kinds:
            label = next(label for label, other in dtypes.items() if other == dtype)
            raise ValueError(f"{name} must hold numbers, but its column {label!r} {_holds(dtype)}")
        found.add(result_dtype(plain, name))
    return np.result_type(*found)


def _holds(dtype: Any) -> str:
    if "str" in dtype.name and not dtype.name.startswith("struct"):
        return f"holds text; {_TEXT_ADVICE}"
    return f"holds {dtype.name}"


def is_readable(block: NDArray[Any]) -> bool:
    """Whether the core can read the array where it lies."""
    plain = block.dtype in (np.float32, np.float64) and not isinstance(block, np.ma.MaskedArray)
    return plain and block.flags.forc and block.flags.aligned


def as_floats(block: Any, name: str) -> Floats:
    """Rows as an array that the core can read, with NaN for masked and missing values."""
    if type(block) is np.ndarray and is_readable(block):
        return block
    if is_arrow(block):
        block = to_pandas(block)
    if is_pandas(block):
        block = _frame_values(block, name)
    block = np.asanyarray(block)
    if is_readable(block):
        return np.asarray(block)
    if block.dtype.kind == "O":
        return _objects_as_floats(block, name)
    # float32 holds every 8- and 16-bit integer exactly.
    dtype = np.float32 if block.dtype.itemsize <= 2 else result_dtype(block.dtype, name)
    floats: Floats = np.asarray(np.ma.filled(block.astype(dtype, order="A"), np.nan))
    return floats


def _frame_values(frame: Any, name: str) -> Any:
    dtypes = frame.dtypes
    dtype, kinds = frame_dtype(dtypes, name), set(dtypes.tolist())
    if np.dtype("O") in kinds:
        columns = [
            as_floats(column.to_numpy(na_value=np.nan), f"column {label!r} of {name}")
            for label, column in frame.items()
        ]
        return np.array(columns).T
    if all(isinstance(kind, np.dtype) for kind in kinds):
        return frame.to_numpy(dtype)
    return frame.to_numpy(dtype, na_value=np.nan)


def _objects_as_floats(block: NDArray[Any], name: str) -> Floats:
    if any(issubclass(kind, str | bytes) for kind in set(map(type, block.flat))):
        text = next(value for value in block.flat if isinstance(value, str | bytes))
        raise ValueError(
            f"{name} must hold numbers, but it holds the text {text!r}; {_TEXT_ADVICE}"
        )
    try:
        return np.asarray(np.ma.filled(block.astype(np.float64, order="C"), np.nan))
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must hold numbers: {error}") from error

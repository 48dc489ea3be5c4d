"""Users' arrays, checked and put in the form that the core reads."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs import _core

CHANNELS = range(3, 17)
"""The values that a point may have: x, y and z, then such as its intensity, color and normal."""

_NATIVE = tuple(map(np.dtype, (np.float32, np.uint16, np.float64, np.int16)))
_BAND = 1 << 20  # values handled at a time, so that Ctrl-C is seen and memory maps stay on disk
_BLOCK = 1024, 64  # rows and columns, which keep a transposing copy within the cache


def numeric(values: ArrayLike, name: str, hole: float = np.nan) -> NDArray[Any]:
    """An array of real numbers, with `hole` in the place of masked ones."""
    array = values if isinstance(values, np.memmap) else np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    mask = getattr(values, "_mask", False) if isinstance(values, np.ndarray) else False
    return np.where(mask, hole, array) if mask is not False else array


def coordinates(points: ArrayLike) -> NDArray[Any]:
    """`numeric`, for points that may also be records with the fields x, y and z."""
    if isinstance(points, np.ndarray) and {"x", "y", "z"} <= set(points.dtype.names or ()):
        points = np.stack([points[axis] for axis in "xyz"], axis=-1)
    array = numeric(points, "points")
    if array.dtype == np.uint8:
        raise ValueError("points of uint8 are a color picture: pass the x, y and z of each pixel")
    return array


def grid(values: ArrayLike, name: str, hole: float = np.nan) -> NDArray[Any]:
    """An (H, W) array that the core reads."""
    array = numeric(values, name, hole)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim == 3 and array.shape[2] in (3, 4):
        raise ValueError(
            f"{name} has shape {array.shape}: a colorized preview has lost its depths, so pass the "
            "sensor's own (H, W) values; for x, y and z use RangeImage.from_points"
        )
    if array.ndim != 2:
        raise ValueError(f"{name} must have shape (H, W), got {array.shape}")
    return for_core(array)


def for_core(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only, C-ordered array of a dtype that the core reads; a memory map stays on disk."""
    usable = array.dtype in _NATIVE and array.flags.c_contiguous and array.flags.aligned
    if usable and isinstance(array, np.memmap):
        stored = np.asarray(array).view()
    else:
        dtype = next((t for t in _NATIVE if np.can_cast(array.dtype, t, "equiv")), None)
        stored = np.empty(array.shape, dtype or (np.float32 if array.itemsize < 4 else np.float64))
        cols = _BAND if abs(array.strides[1]) <= abs(array.strides[0]) else _BLOCK[1]
        rows = max(1, _BAND // min(array.shape[1], _BAND) if cols == _BAND else _BLOCK[0])
        for top in range(0, array.shape[0], rows):
            for left in range(0, array.shape[1], cols):
                block = np.s_[top : top + rows, left : left + cols]
                stored[block] = array[block]
    stored.flags.writeable = False
    return stored


def refuse_all_outside(
    values: NDArray[Any],
    possible: tuple[float, float],
    valid: tuple[float, float],
    scale: float = 1.0,
) -> None:
    """Raise if some values lie strictly between the ends of `possible`, but none is `valid`."""
    if valid[0] <= possible[0] and possible[1] <= valid[1]:
        return
    flat, least, most = values.reshape(-1), np.inf, -np.inf
    low, high = np.clip(possible, -_core.surface.NO_DATA_FROM, _core.surface.NO_DATA_FROM)
    near, far = np.array(valid)
    for start in range(0, flat.size, _BAND):
        band = flat[start : start + _BAND]
        measured = (band > low) & (band < high)
        if (measured & (band >= near) & (band <= far)).any():
            return
        if measured.any():
            least, most = min(least, band[measured].min()), max(most, band[measured].max())
    if least <= most:
        raise ValueError(
            f"valid_range ({near / scale:g}, {far / scale:g}) leaves no pixel, because the values "
            f"run from {least / scale:g} to {most / scale:g}: give it in their unit, or set the "
            "scale of a depth or height map, such as 1000 for millimeters"
        )


def refuse_negative(depth: NDArray[Any]) -> None:
    if depth.dtype.kind == "u":
        return
    flat = depth.reshape(-1)
    for start in range(0, flat.size, _BAND):
        band = flat[start : start + _BAND]
        negative = band < 0
        if negative.any() and (band[negative] > np.float32(-_core.surface.NO_DATA_FROM)).any():
            raise ValueError(
                "depth has negative values: pass -depth if the camera looks along -z, set a "
                "no-data value to 0 or NaN, or use RangeImage.from_heights for a height map"
            )

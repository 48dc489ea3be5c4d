"""Depth maps, height maps and organized point clouds."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs import _core
from kohonen_rs.support import checks

_NATIVE = tuple(map(np.dtype, (np.float32, np.uint16, np.float64, np.int16)))
_BAND = 1 << 20  # values handled at a time, so that Ctrl-C is seen and memory maps stay on disk


class Noise(NamedTuple):
    """A frame's noise along the rays: σ(r) = sigma · (r / reference) ** exponent.

    `reference` is the median depth, range or height, and `footprint` the distance between
    neighboring rays there. `correlation` is the number of pixels that share one error.
    """

    sigma: float
    reference: float
    exponent: float
    correlation: float
    footprint: float


@dataclass(frozen=True, eq=False, repr=False)
class RangeImage:
    """A surface sampled on a grid. Make one with a `from_*` method or with `read`.

    NaN, masked values and any beyond ±1e30 are holes. The image keeps a copy of its values,
    except that a C-ordered memory map of float32, float64, uint16 or int16 stays on disk.
    """

    values: NDArray[Any]
    """(H, W) depths or heights, before `scale`; or (H, W, 3) points."""
    scale: float = 1.0
    intrinsics: tuple[float, float, float, float] | None = None
    """(fx, fy, cx, cy) of a depth map."""
    spacing: tuple[float, float] | None = None
    """The distances between the columns and between the rows of a height map."""
    measured: tuple[float, float] = (-np.inf, np.inf)
    """The least and the greatest of the stored depths or heights that are no holes."""

    @classmethod
    def from_depth(
        cls,
        depth: ArrayLike,
        *,
        fx: float | None = None,
        fy: float | None = None,
        cx: float | None = None,
        cy: float | None = None,
        scale: float = 1.0,
    ) -> Self:
        """A pinhole camera's (H, W) depth map, with z = depth / scale. Zero is a hole.

        `fx` is required. `fy` defaults to it, and (`cx`, `cy`) to the middle of the image.
        """
        values = _grid(depth, "depth")
        if fx is None:
            raise ValueError(
                "a depth map needs its camera's intrinsics: pass fx, fy, cx and cy in pixels, "
                "or give a spacing if this is a height map"
            )
        intrinsics = (
            _positive("fx", fx),
            _positive("fy", fx if fy is None else fy),
            _pixel("cx", (values.shape[1] - 1) / 2 if cx is None else cx),
            _pixel("cy", (values.shape[0] - 1) / 2 if cy is None else cy),
        )
        _refuse_negative(values)
        return cls(values, _positive("scale", scale), intrinsics=intrinsics)

    @classmethod
    def from_heights(
        cls, z: ArrayLike, spacing: float | tuple[float, float] = 1.0, *, scale: float = 1.0
    ) -> Self:
        """(H, W) heights z / scale, seen from +z, with x along the columns and y along the rows.

        `spacing` is in the heights' unit: one number, or (dx, dy).
        """
        steps: Any = (spacing, spacing) if np.ndim(spacing) == 0 else spacing
        if len(steps) != 2:
            raise ValueError(f"spacing must be one number or (dx, dy), got {spacing!r}")
        dx, dy = (_positive("spacing", step) for step in steps)
        return cls(_grid(z, "z"), _positive("scale", scale), spacing=(dx, dy))

    @classmethod
    def from_points(cls, points: ArrayLike) -> Self:
        """An (H, W, 3) cloud with the sensor at the origin and any axes. (0, 0, 0) is a hole."""
        array = _numeric(points, "points")
        if array.ndim == 2 and array.shape[1] == 3:
            raise ValueError(
                f"points of shape {array.shape} are an unorganized cloud: pass them as (H, W, 3) "
                "in the sensor's scan order, with NaN where a ray found nothing"
            )
        if array.ndim != 3 or array.shape[2] != 3:
            raise ValueError(f"points must have shape (H, W, 3), got {array.shape}")
        if array.dtype == np.uint8:
            raise ValueError(
                "points of uint8 are a color picture: pass the x, y and z of each pixel"
            )
        return cls(_stored(array))

    @classmethod
    def read(cls, path: str | os.PathLike[str], **camera: Any) -> Self:
        """Read a PNG, TIFF, `.npy` or organized PCD file.

        A depth map takes the keywords of `from_depth`; a height map takes `spacing` and `scale`.
        A cloud holds its own coordinates, so they do not apply to it.
        """
        from kohonen_rs.surface.files import read_range_file

        if unknown := camera.keys() - {"fx", "fy", "cx", "cy", "scale", "spacing"}:
            raise TypeError(f"read got unknown keywords: {', '.join(sorted(unknown))}")
        values = read_range_file(path)
        try:
            if values.ndim == 3 and values.shape[2] == 3:
                return cls.from_points(values)
            if "spacing" not in camera:
                return cls.from_depth(values, **camera)
            if camera.keys() & {"fx", "fy", "cx", "cy"}:
                raise ValueError("pass intrinsics for a depth map or spacing for a height map")
            return cls.from_heights(values, **camera)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.values.shape[0], self.values.shape[1]

    @property
    def points(self) -> NDArray[np.float64]:
        """The (H, W, 3) points, NaN at holes."""
        return _core.surface.points(self)

    @property
    def distance(self) -> NDArray[np.float64]:
        """What the sensor measured, (H, W): depth, height or a cloud's range. NaN at holes."""
        points = self.points
        return np.linalg.norm(points, axis=-1) if self.values.ndim == 3 else points[..., 2].copy()

    @cached_property
    def noise(self) -> Noise:
        """The noise, measured on a few hundred blocks of this frame."""
        return Noise(*_core.surface.estimate_noise(self))

    def __repr__(self) -> str:
        kind = "depth map" if self.intrinsics else "height map" if self.spacing else "point cloud"
        return f"<RangeImage: {kind} of {self.shape[0]} rows and {self.shape[1]} columns>"


def require_image(image: object) -> None:
    """Raise `TypeError` unless `image` is a `RangeImage`."""
    if not isinstance(image, RangeImage):
        raise TypeError(
            f"image must be a RangeImage, got {type(image).__name__}: make one with "
            "RangeImage.from_depth, from_heights, from_points or read"
        )


def _positive(name: str, value: Any) -> float:
    """Within these limits, curvatures and their squares fit float32."""
    return checks.number(name, value, 1e-15, 1e15)


def _pixel(name: str, value: Any) -> float:
    return checks.number(name, value, -1e9, 1e9)


def _numeric(values: ArrayLike, name: str) -> NDArray[Any]:
    array = values if isinstance(values, np.memmap) else np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    mask = getattr(values, "_mask", False) if isinstance(values, np.ndarray) else False
    return np.where(mask, np.nan, array) if mask is not False else array


def _grid(values: ArrayLike, name: str) -> NDArray[Any]:
    array = _numeric(values, name)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim == 3 and array.shape[2] in (3, 4):
        raise ValueError(
            f"{name} has shape {array.shape}: a colorized preview has lost its depths, so pass the "
            "sensor's own (H, W) values; for x, y and z use RangeImage.from_points"
        )
    if array.ndim != 2:
        raise ValueError(f"{name} must have shape (H, W), got {array.shape}")
    return _stored(array)


def _stored(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only, C-ordered array of a dtype that the core reads."""
    usable = array.dtype in _NATIVE and array.flags.c_contiguous and array.flags.aligned
    if usable and isinstance(array, np.memmap):
        stored = np.asarray(array).view()
    else:
        dtype = next((t for t in _NATIVE if np.can_cast(array.dtype, t, "equiv")), None)
        stored = np.empty(array.shape, dtype or (np.float32 if array.itemsize < 4 else np.float64))
        # Small blocks keep a transposing copy within the cache.
        cols = _BAND if abs(array.strides[1]) <= abs(array.strides[0]) else 64
        rows = max(1, _BAND // min(array.shape[1], _BAND) if cols == _BAND else 1024)
        for top in range(0, array.shape[0], rows):
            for left in range(0, array.shape[1], cols):
                block = np.s_[top : top + rows, left : left + cols]
                stored[block] = array[block]
    stored.flags.writeable = False
    return stored


def _refuse_negative(depth: NDArray[Any]) -> None:
    if depth.dtype.kind == "u":
        return
    flat = depth.reshape(-1)
    for start in range(0, flat.size, _BAND):
        band = flat[start : start + _BAND]
        negative = band < 0
        if negative.any() and (band[negative] > np.float32(-1e30)).any():
            raise ValueError(
                "depth has negative values: pass -depth if the camera looks along -z, set a "
                "no-data value to 0 or NaN, or use RangeImage.from_heights for a height map"
            )

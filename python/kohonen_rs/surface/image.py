"""Depth maps, height maps, organized point clouds and lidar sweeps."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs import _core
from kohonen_rs.support import checks
from kohonen_rs.surface import arrays
from kohonen_rs.surface.scan import NoSweepError, lay_out
from kohonen_rs.surface.viewpoint import ORIGIN, Position, find_sensor, is_point, seen_from

if TYPE_CHECKING:
    from kohonen_rs.surface.files.contents import Contents

Interval = tuple[float, float]

_INTRINSICS = {"fx", "fy", "cx", "cy"}
_LENGTHS = 1e-15, 1e15  # within these limits, curvatures and their squares fit float32
_SATURATED = 65535  # what a 16-bit depth camera writes for "too far" or "no return"
_ROUNDING = 1e-7  # relative; a value that float32 rounds across a bound still counts as on it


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
    measured: Interval = (-np.inf, np.inf)
    """The least and the greatest of the stored depths or heights that are no holes."""
    viewpoint: Position = ORIGIN
    """The sensor's position among the points that were given. Add it to return to their frame."""
    pixels_of_points: NDArray[np.intp] | None = None
    """For each point of a sweep, the flat index of its pixel, or -1 if it is a hole."""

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
        valid_range: Interval | None = None,
    ) -> Self:
        """A pinhole camera's (H, W) depth map, with z = depth / scale.

        `fx` is required. `fy` defaults to it, and (`cx`, `cy`) to the middle of the image. A
        negative focal length reverses its axis. Holes are 0, 65535 in uint16, and any z outside
        `valid_range`, which is (near, far).
        """
        values = arrays.grid(depth, "depth", hole=0)
        if fx is None:
            raise ValueError(
                "a depth map needs its camera's intrinsics: pass fx, fy, cx and cy in pixels, "
                "or give a spacing if this is a height map"
            )
        intrinsics = (
            _focal("fx", fx),
            _focal("fy", fx if fy is None else fy),
            _pixel("cx", (values.shape[1] - 1) / 2 if cx is None else cx),
            _pixel("cy", (values.shape[0] - 1) / 2 if cy is None else cy),
        )
        scale = _positive("scale", scale)
        near, far = _stored_range(valid_range, scale)
        if near < 0:
            arrays.refuse_negative(values)
        too_far = _SATURATED if values.dtype == np.uint16 else np.inf
        arrays.refuse_all_outside(values, (0, too_far), (near, far), scale)
        return cls(values, scale, intrinsics=intrinsics, measured=(near, min(far, too_far - 1)))

    @classmethod
    def from_heights(
        cls,
        z: ArrayLike,
        spacing: float | tuple[float, float] = 1.0,
        *,
        scale: float = 1.0,
        valid_range: Interval | None = None,
    ) -> Self:
        """(H, W) heights z / scale, seen from +z, with x along the columns and y along the rows.

        `spacing` is in the heights' unit: one number, or (dx, dy). Heights outside `valid_range`,
        which is (lowest, highest), are holes.
        """
        steps: Any = (spacing, spacing) if np.ndim(spacing) == 0 else spacing
        if len(steps) != 2:
            raise ValueError(f"spacing must be one number or (dx, dy), got {spacing!r}")
        dx, dy = (_positive("spacing", step) for step in steps)
        values, scale = arrays.grid(z, "z"), _positive("scale", scale)
        limits = _stored_range(valid_range, scale)
        arrays.refuse_all_outside(values, (-np.inf, np.inf), limits, scale)
        return cls(values, scale, spacing=(dx, dy), measured=limits)

    @classmethod
    def from_points(
        cls,
        points: ArrayLike,
        *,
        viewpoint: ArrayLike | None = None,
        valid_range: Interval | None = None,
    ) -> Self:
        """An organized (H, W, 3) cloud with any axes. Further channels are ignored.

        `viewpoint` is the sensor's position among the points. Without it, the sensor is found from
        the points, or `ValueError` is raised. Holes are (0, 0, 0), the sensor's own position, and
        points whose distance from it is outside `valid_range`, which is (near, far).
        """
        return cls._from_cloud(points, (ORIGIN,), viewpoint, valid_range)

    @classmethod
    def from_scan(
        cls,
        points: ArrayLike,
        *,
        viewpoint: ArrayLike | None = None,
        valid_range: Interval | None = None,
        rings: ArrayLike | None = None,
    ) -> Self:
        """One sweep of a spinning lidar: (n, 3) or wider, in any order.

        Each beam becomes a row, and `to_points` takes results back to the points. `viewpoint` is
        the sensor's position and `rings` each point's beam; both are otherwise found from the
        points, or `ValueError` is raised. Holes are as in `from_points`.
        """
        return cls._from_sweep(points, (ORIGIN,), viewpoint, valid_range, rings)

    @classmethod
    def _from_cloud(
        cls,
        points: ArrayLike,
        guesses: tuple[Position, ...],
        viewpoint: ArrayLike | None,
        valid_range: Interval | None,
    ) -> Self:
        array = arrays.coordinates(points)
        if array.ndim == 2 and array.shape[1] in arrays.CHANNELS:
            raise ValueError(
                f"points of shape {array.shape} are an unorganized cloud: pass them as (H, W, 3) "
                "in the sensor's scan order, with NaN where a ray found nothing, or use "
                "RangeImage.from_scan for a lidar's sweep"
            )
        if array.ndim != 3 or array.shape[2] not in arrays.CHANNELS:
            raise ValueError(f"points must have shape (H, W, 3), got {array.shape}")
        array = array[..., :3]
        sensor = find_sensor(array, guesses) if viewpoint is None else _position(viewpoint)
        if sensor != ORIGIN or valid_range is not None:
            array = seen_from(array, sensor, _stored_range(valid_range, 1))
        return cls(arrays.for_core(array), viewpoint=sensor)

    @classmethod
    def _from_sweep(
        cls,
        points: ArrayLike,
        guesses: tuple[Position, ...],
        viewpoint: ArrayLike | None,
        valid_range: Interval | None,
        rings: ArrayLike | None,
    ) -> Self:
        array = arrays.coordinates(points)
        if array.ndim != 2 or array.shape[1] not in arrays.CHANNELS:
            raise ValueError(
                f"points must have shape (n, 3) or a few more columns, got {array.shape}"
            )
        beams = None if rings is None else arrays.numeric(rings, "rings")
        if beams is not None and beams.shape != (len(array),):
            raise ValueError(f"rings must have shape ({len(array)},), got {beams.shape}")
        array, limits = array[:, :3], _stored_range(valid_range, 1)
        layout = lay_out(array, guesses, None if viewpoint is None else _position(viewpoint), beams)
        around = seen_from(array, layout.sensor, limits)
        values = np.where(layout.holders[..., None] < 0, np.nan, around[layout.holders])
        pixels = np.where(is_point(around), layout.pixels, -1)
        return cls(arrays.for_core(values), viewpoint=layout.sensor, pixels_of_points=pixels)

    @classmethod
    def read(cls, path: str | os.PathLike[str], **camera: Any) -> Self:
        """Read a PNG, TIFF, `.npy`, PCD or KITTI `.bin` file.

        A depth map takes the keywords of `from_depth`, or `camera`, the path of a ROS `camera_info`
        or Open3D JSON file. A height map takes those of `from_heights`; a GeoTIFF has its own
        spacing and scale. A cloud or a sweep takes `viewpoint` and `valid_range`, and ignores the
        other keywords. A keyword overrides what a file says.
        """
        from kohonen_rs.surface.files import read_range_file

        known = {*_INTRINSICS, "camera", "scale", "spacing", "valid_range", "viewpoint"}
        if unknown := camera.keys() - known:
            raise TypeError(f"read got unknown keywords: {', '.join(sorted(unknown))}")
        contents = read_range_file(path)
        try:
            return cls._from_contents(contents, {k: v for k, v in camera.items() if v is not None})
        except ValueError as error:
            advice = contents.advice if isinstance(error, NoSweepError) else ""
            raise ValueError(f"{path}: {error}{advice}") from None

    @classmethod
    def _from_contents(cls, contents: "Contents", options: dict[str, Any]) -> Self:
        values, place = contents.values, contents.georeference
        for_cloud = contents.sensors, options.pop("viewpoint", None), options.get("valid_range")
        is_depth = bool(options.keys() & {*_INTRINSICS, "camera"})
        is_list = values.ndim == 2 and values.shape[1] in arrays.CHANNELS and place is None
        is_list = is_list and len(values) > max(arrays.CHANNELS)
        if contents.is_sweep or (is_list and not is_depth and "spacing" not in options):
            return cls._from_sweep(values, *for_cloud, contents.rings)
        if values.ndim == 3 and values.shape[2] > 1:
            return cls._from_cloud(values, *for_cloud)
        if is_depth and "spacing" in options:
            raise ValueError("pass intrinsics for a depth map or spacing for a height map")
        if place and (place.gain, place.offset) != (1, 0) and "scale" not in options:
            if is_depth:
                values = np.ma.masked_where((values == 0) | (values == _SATURATED), values)
            values = values.astype(np.float64) * place.gain + place.offset
        if not is_depth and "spacing" not in options and place and place.transform:
            options["spacing"] = place.spacing(values.shape)
        if "spacing" in options:
            return cls.from_heights(values, **options)
        if "camera" in options:
            from kohonen_rs.surface.files.camera import read_camera

            options = read_camera(options.pop("camera")).intrinsics_for(values.shape) | options
        return cls.from_depth(values, **options)

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.values.shape[0], self.values.shape[1]

    @property
    def points(self) -> NDArray[np.float64]:
        """The (H, W, 3) points, NaN at holes. A cloud's are relative to `viewpoint`."""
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

    def to_points(self, result: ArrayLike) -> NDArray[Any]:
        """An (H, W, ...) result, such as labels or normals, for each of the n points of a sweep.

        A point that is a hole gets NaN, or 0 in integers. For an image that is not from a sweep,
        the points are its pixels, row by row.
        """
        array = np.asarray(result)
        if array.shape[:2] != self.shape:
            raise ValueError(
                f"result must be an array whose shape starts with {self.shape}, such as the "
                f"labels of this image's segmentation; got the shape {array.shape}"
            )
        by_pixel = array.reshape(self.shape[0] * self.shape[1], *array.shape[2:])
        if self.pixels_of_points is None:
            return by_pixel.copy()
        by_point = by_pixel[self.pixels_of_points]
        by_point[self.pixels_of_points < 0] = np.nan if array.dtype.kind in "fc" else 0
        return by_point

    def __repr__(self) -> str:
        kind = "depth map" if self.intrinsics else "height map" if self.spacing else "point cloud"
        return f"<RangeImage: {kind} of {self.shape[0]} rows and {self.shape[1]} columns>"


def require_image(image: object) -> None:
    """Raise `TypeError` unless `image` is a `RangeImage`."""
    if not isinstance(image, RangeImage):
        raise TypeError(
            f"image must be a RangeImage, got {type(image).__name__}: make one with "
            "RangeImage.from_depth, from_heights, from_points, from_scan or read"
        )


def _positive(name: str, value: Any) -> float:
    return checks.number(name, value, *_LENGTHS)


def _pixel(name: str, value: Any) -> float:
    return checks.number(name, value, -1e9, 1e9)


def _focal(name: str, value: Any) -> float:
    signed = checks.number(name, value, -_LENGTHS[1], _LENGTHS[1])
    return float(np.copysign(_positive(name, abs(signed)), signed))


def _position(viewpoint: ArrayLike) -> Position:
    position = arrays.numeric(viewpoint, "viewpoint")
    if position.shape != (3,) or not np.isfinite(position).all():
        raise ValueError(f"viewpoint must be three finite numbers (x, y, z), got {viewpoint!r}")
    return float(position[0]), float(position[1]), float(position[2])


def _stored_range(valid_range: Interval | None, scale: float) -> Interval:
    """`valid_range` in stored values, with both of its ends inside."""
    if valid_range is None:
        return -np.inf, np.inf
    ends = arrays.numeric(valid_range, "valid_range")
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"valid_range must be (near, far) with near < far, got {valid_range!r}")
    near, far = float(ends[0]) * scale, float(ends[1]) * scale
    return near - _ROUNDING * abs(near), far + _ROUNDING * abs(far)

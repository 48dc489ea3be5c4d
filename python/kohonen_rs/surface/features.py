"""Normals, curvature, edges and surface types of a range image."""

import math
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.support import checks
from kohonen_rs.surface.image import Noise, RangeImage, require_image

Outputs = tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32], NDArray[np.bool_]]
_NORMAL_NOISE = math.radians(2.5)  # what window="auto" aims for
_STACK_BAND = 1 << 14  # pixels at a time, which stay in the cache and let Ctrl-C in


class Edge(IntEnum):
    """What is discontinuous: the depth (jump), the normal (crease) or the curvature (smooth)."""

    NONE = 0
    JUMP = 1
    CREASE = 2
    SMOOTH = 3


class SurfaceType(IntEnum):
    """Besl and Jain's types, from the signs of H and K. Peaks and ridges have H > 0."""

    NONE = 0
    FLAT = 1
    PEAK = 2
    PIT = 3
    RIDGE = 4
    VALLEY = 5
    SADDLE_RIDGE = 6
    SADDLE_VALLEY = 7
    MINIMAL = 8


@dataclass(frozen=True, eq=False, repr=False)
class SurfaceFeatures:
    """The result of `surface_features`: float32 arrays that are NaN where `valid` is false."""

    normals: NDArray[np.float32]
    """(H, W, 3) unit normals that face the sensor."""
    mean_curvature: NDArray[np.float32]
    """(H, W); 1/R on a ball seen from outside."""
    gaussian_curvature: NDArray[np.float32]
    """(H, W); 1/R² on a ball."""
    valid: NDArray[np.bool_]
    """(H, W); whether enough of the pixel's own surface was in view."""
    image: RangeImage
    window: int
    noise: Noise
    n_jobs: int | None = None

    def stack(self) -> NDArray[np.float32]:
        """The (H, W, 8) feature vectors: x, y, z, the normal, H and K."""
        parts = self.image.points, self.normals, self.mean_curvature, self.gaussian_curvature
        stacked = np.empty((*self.valid.shape, 8), np.float32)
        rows = math.ceil(_STACK_BAND / self.valid.shape[1])
        for top in range(0, len(stacked), rows):
            band = np.s_[top : top + rows]
            np.concatenate([np.atleast_3d(part[band]) for part in parts], -1, out=stacked[band])
            stacked[band][~self.valid[band]] = np.nan
        return stacked

    def edges(self) -> NDArray[np.uint8]:
        """An (H, W) map of `Edge` codes, in lines one pixel thin."""
        return _core.surface.edges(self, self.n_jobs)

    def surface_types(self) -> NDArray[np.uint8]:
        """An (H, W) map of `SurfaceType` codes. Curvature within the noise counts as zero."""
        return _core.surface.surface_types(self, self.n_jobs)

    def __repr__(self) -> str:
        return f"<SurfaceFeatures: {self.window}×{self.window} windows on {self.image!r}>"


def surface_features(
    image: RangeImage,
    curvature: Literal["forms", "normals"] = "forms",
    *,
    window: int | Literal["auto"] = 5,
    noise: Noise | None = None,
    out: Outputs | None = None,
    n_jobs: int | None = None,
) -> SurfaceFeatures:
    """Compute each pixel's normal, mean curvature and Gaussian curvature.

    Parameters
    ----------
    image
        The range image.
    curvature
        "forms" uses the fundamental forms, "normals" the differences between normals.
    window
        The side of the window: odd, from 5 to 31. "auto" widens it until the noise moves a normal
        by 2 to 3°. No window takes in a hole or the far side of a jump.
    noise
        Decides what is a jump; `image.noise` by default. Give all tiles of one image the same.
    out
        Arrays to write into, such as memory maps: float32 (H, W, 3), (H, W) and (H, W), and
        bool (H, W), for the normals, H, K and `valid`.
    n_jobs
        The number of threads; every core by default.
    """
    require_image(image)
    noise = image.noise if noise is None else _checked_noise(noise, image)
    side, n_jobs = _window(window, noise), checks.jobs(n_jobs)
    outputs = _allocate(image.shape) if out is None else _checked_outputs(out, image)
    _core.surface.features(image, noise, side, curvature, outputs, n_jobs)
    return SurfaceFeatures(*outputs, image, side, noise, n_jobs)


def _window(window: Any, noise: Noise) -> int:
    smallest, largest = _core.surface.MIN_WINDOW, _core.surface.MAX_WINDOW
    if isinstance(window, str):
        checks.choice("window", window, ["auto"])
        # A plane through w×w independent values has a slope of deviation σ√12 / w².
        deviation = noise.sigma / noise.footprint * math.sqrt(12 * noise.correlation)
        return int(min(max(math.sqrt(deviation / _NORMAL_NOISE), smallest), largest)) | 1
    side = checks.integer("window", window, smallest, largest)
    if side % 2 == 0:
        raise ValueError(f"window must be odd; got {side}")
    return side


def _checked_noise(noise: Noise, image: RangeImage) -> Noise:
    if not isinstance(noise, Noise):
        raise TypeError(f"noise must be a Noise, such as image.noise, got {noise!r}")
    in_range = noise.sigma >= 0 and noise.footprint > 0 and noise.correlation >= 1
    in_range &= 0 <= noise.exponent <= 2 and (noise.reference > 0 or image.spacing is not None)
    if not (in_range and all(map(math.isfinite, noise))):
        raise ValueError(f"noise does not describe this kind of image: {noise}")
    return noise


def _allocate(shape: tuple[int, int]) -> Outputs:
    """One block, which the allocator hands out again for the next frame without page faults."""
    n = shape[0] * shape[1]
    block = np.empty(5 * n + -(-n // 4), np.float32)
    return (
        block[: 3 * n].reshape(*shape, 3),
        block[3 * n : 4 * n].reshape(shape),
        block[4 * n : 5 * n].reshape(shape),
        block[5 * n :].view(np.bool_)[:n].reshape(shape),
    )


def _checked_outputs(out: Outputs, image: RangeImage) -> Outputs:
    shape = image.shape
    wanted = [((*shape, 3), "float32"), (shape, "float32"), (shape, "float32"), (shape, "bool")]
    if not isinstance(out, tuple | list) or not all(isinstance(a, np.ndarray) for a in out):
        raise TypeError("out must be a tuple of four arrays: normals, H, K and valid")
    if [(array.shape, str(array.dtype)) for array in out] != wanted:
        raise ValueError(f"out must hold arrays of these shapes and dtypes: {wanted}")
    if not all(array.flags.writeable and array.flags.c_contiguous for array in out):
        raise ValueError("out must hold writable, C-ordered arrays")
    if any(np.may_share_memory(a, b) for a, b in combinations([*out, image.values], 2)):
        raise ValueError("the arrays in out must not overlap each other or the image")
    return out[0], out[1], out[2], out[3]

"""The speed of surface features and segmentation beside OpenCV 5, and on awkward inputs.

    python benches/range_speed.py [DEPTH.png]

The file is a real 640×480 depth frame; without one a generated frame is used.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from range_scenes import scene
from timing import seconds

import kohonen_rs as kr
from kohonen_rs.scenes import make_scene

D0, D1, D2 = np.float32([[1] * 5, [-2, -1, 0, 1, 2], [2, -1, -2, -1, 2]]) / np.float32(
    [[5], [10], [7]]
)


def milliseconds(run: Callable[[], object], budget: float = 0.9) -> str:
    return f"{1000 * seconds(run, budget):.3g} ms"


def filters(z: NDArray[np.float32]) -> object:
    """Normals, H and K by separable filters, blind to perspective, holes and jumps."""
    pairs = (D1, D0), (D0, D1), (D2, D0), (D1, D1), (D0, D2)
    p, q, r, s, t = (cv2.sepFilter2D(z, -1, *pair) for pair in pairs)
    g = 1 + p * p + q * q
    up = 1 / np.sqrt(g)
    mean = ((1 + q * q) * r - 2 * p * q * s + (1 + p * p) * t) * up / (2 * g)
    return np.dstack([-p * up, -q * up, up]), mean, (r * t - s * s) / (g * g)


def features(z: NDArray[np.float32]) -> None:
    (height, width), focal = z.shape, 0.82 * z.shape[1]
    points = np.float32(np.nan_to_num(kr.RangeImage.from_depth(z, fx=focal).points))
    points = np.dstack([points, np.zeros_like(z)])
    camera = np.float32([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    method = cv2.RgbdNormals_RGBD_NORMALS_METHOD_FALS
    fals = cv2.RgbdNormals.create(height, width, cv2.CV_32F, camera, 5, 50.0, method)
    runs = {
        "ours": lambda: kr.surface_features(kr.RangeImage.from_depth(z, fx=focal)),
        "FALS": lambda: fals.apply(points),
        "filters": lambda: filters(z),
    }
    print(f"features {width}×{height}:", *(f"{k} {milliseconds(run)};" for k, run in runs.items()))


def segmentation() -> None:
    """Four simulated 500×500 laser scans. OpenCV's pre-smoothing is not timed."""
    clouds = [np.float32(scene("lidar", seed)[0]) for seed in range(100, 104)]
    smooth = [np.dstack([cv2.GaussianBlur(p, (0, 0), 2), 0 * p[..., 0]]) for p in clouds]
    none = np.empty((0, 0), np.float32)

    def ours(**options: Any) -> object:
        return [kr.segment(kr.RangeImage.from_points(p), **options).labels for p in clouds]

    runs = {
        "findPlanes": lambda: [
            cv2.findPlanes(p, none, None, None, 8, 50, 0.01, 0, 0, 0) for p in smooth
        ],
        "fast planes": partial(ours, level="planes", fast=True),
        "defaults": ours,
        "features": partial(ours, method="features"),
    }
    print("four scans:", *(f"{name} {milliseconds(run)};" for name, run in runs.items()))


def edges(image: kr.RangeImage) -> object:
    return kr.surface_features(image).edges()


def corners() -> None:
    z, chance = make_scene().image.values, np.random.default_rng(0).random((480, 640))
    rows, cols = np.indices(z.shape)
    cases = {
        "plain": z,
        "float64": np.float64(z),
        "Fortran order": np.asfortranarray(z),
        "10% holes": np.where(chance < 0.1, 0, z),
        "50% holes": np.where(chance < 0.5, 0, z),
        "16 rows": np.tile(z[300:316], (1, 30)),
        "16 columns": np.tile(z[:, 300:316], (40, 1)),
        "4 rows": np.tile(z[300:304], (1, 120)),
        "4 columns": np.tile(z[:, 300:304], (160, 1)),
        "1 row": np.tile(z[300:301], (1, 480)),
        "curved all over": 2 + 0.2 * np.sin(cols / 70) * np.cos(rows / 70),
        "3840×3840": np.tile(z, (8, 6)),
    }
    for name, depth in cases.items():
        times = (
            milliseconds(lambda f=f, depth=depth: f(kr.RangeImage.from_depth(depth, fx=576)), 0.06)
            for f in (kr.surface_features, edges, kr.segment)
        )
        print("{}: features {}; with edges {}; segment {}".format(name, *times))


if __name__ == "__main__":
    real = np.float32(Image.open(sys.argv[1])) / np.float32(1000) if sys.argv[1:] else None
    features(make_scene().image.values if real is None else real)
    wave = np.linspace(0, 9, 4096, dtype=np.float32)
    features(2 + 0.2 * np.sin(wave) * np.cos(wave)[:, None])
    segmentation()
    corners()

"""Ray-cast scenes with known regions, for demonstrations and tests."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.surface.image import RangeImage

Floats = NDArray[np.float64]
Sensor = Literal["exact", "laser", "stereo", "rippled", "flight"]
_KINDS = "box", "ball", "cylinder", "pyramid", "prism", "cone"
_EYE = np.array([0.0, -1.25, 0.95])  # meters; the floor is z = 0
_PITCH = 0.58  # radians below the horizon
_BASELINE = 350  # disparity steps times meters, as in the first Kinect


class Scene(NamedTuple):
    """A depth map and its truth: (H, W) labels from 1, with 0 for holes and tiny slivers."""

    image: RangeImage
    surfaces: NDArray[np.int32]
    """Each connected piece of each face."""
    objects: NDArray[np.int32]
    """Each connected piece of each solid, of the floor and of the wall."""


class _Solid(NamedTuple):
    """The points with n·p ≤ d for each row (n, d) of `planes`, and Σ w (p − c)² ≤ r²."""

    planes: Floats
    quadric: tuple[Floats, Floats, float] | None = None
    """(w, c, r)."""


def make_scene(
    shape: tuple[int, int] = (480, 640),
    *,
    sensor: Sensor = "stereo",
    curved: bool = True,
    random_state: int | np.random.Generator | None = 0,
) -> Scene:
    """Six solids on a floor before a wall, seen by a depth camera, in meters.

    With `curved=False` all solids are polyhedra. The sensor is one of:

    - "exact";
    - "laser", with independent noise of 4 mm;
    - "stereo", whose noise is correlated, quantized and grows with the square of the depth;
    - "rippled", a stereo camera that smooths its depths: it rounds creases, loses the pixels at
      jumps, and has ripples of many widths, up to a warp of the whole frame;
    - "flight", a time-of-flight camera: it rounds creases, and towards the corners its noise grows
      and pixels drop out.
    """
    if sensor not in get_args(Sensor):
        raise ValueError(f"sensor must be one of {get_args(Sensor)}, got {sensor!r}")
    if np.shape(shape) != (2,) or min(shape) < 1:
        raise ValueError(f"shape must be (height, width), both at least 1, got {shape!r}")
    rng = np.random.default_rng(random_state)
    kinds = rng.permutation(_KINDS if curved else ("box", "pyramid", "prism") * 2)
    solids = [_Solid(np.array([[0.0, 0, 1, 0]])), _Solid(np.array([[0.15, -1, 0, -0.75]]))]
    for place, kind in enumerate(kinds):
        at = np.array([0.42 * (place % 3 - 1), 0.48 * (place // 3) - 0.26, 0])
        solids.append(_solid(kind, at + rng.uniform(-0.04, 0.04, 3) * [1, 1, 0], rng))

    focal = 0.9 * max(shape)
    v, u = ((np.arange(n) - (n - 1) / 2) / focal for n in shape)
    down = np.array([0, -np.sin(_PITCH), -np.cos(_PITCH)])
    forward = np.array([0, np.cos(_PITCH), -np.sin(_PITCH)])
    rays = u[:, None] * [1, 0, 0] + v[:, None, None] * down + forward
    depth, solid_ids, face_ids = np.full(shape, np.inf), np.zeros(shape, int), np.zeros(shape, int)
    for number, solid in enumerate(solids, 1):
        distance, face = _entry(solid, rays)
        nearer = distance < depth
        depth[nearer], solid_ids[nearer] = distance[nearer], number
        face_ids[nearer] = 16 * number + face[nearer]

    depth = _measured(depth, sensor, rng)
    image = RangeImage.from_depth(depth.astype(np.float32), fx=focal)
    seen = depth > 0
    return Scene(image, _connected(face_ids) * seen, _connected(solid_ids) * seen)


def _measured(depth: Floats, sensor: Sensor, rng: np.random.Generator) -> Floats:
    """What a sensor makes of the true depths, with 0 for a hole."""
    from scipy.ndimage import gaussian_filter

    def noise(width: float) -> Floats:
        """Noise with a deviation of 1, smoothed over `width` pixels."""
        white = rng.normal(0, 2 * np.sqrt(np.pi) * width, depth.shape)
        smooth: Floats = gaussian_filter(white, width, mode="wrap")
        return smooth

    if sensor == "exact":
        return depth
    if sensor == "laser":
        return depth + rng.normal(0, 0.004, depth.shape)
    disparity = _BASELINE / depth
    if sensor == "stereo":
        error = gaussian_filter(rng.normal(0, 1.5, depth.shape), 1.2)
        rounded: Floats = _BASELINE / np.round(disparity + error)
        return rounded
    smoothed = gaussian_filter(disparity, 2.5, mode="nearest")
    lost = np.abs(smoothed - disparity) > 0.008 * disparity
    if sensor == "rippled":
        depth = _BASELINE / (smoothed + 0.2 * noise(1.5) + 0.4 * noise(6) + 0.4 * noise(25))
    else:
        y, x = (np.linspace(-1, 1, n) for n in depth.shape)
        cornerness = ((y[:, None] ** 2 + x**2) / 2) ** 2
        depth = _BASELINE / smoothed + 0.0015 * (1 + 4 * cornerness) * noise(0.7)
        lost |= rng.random(depth.shape) < 0.6 * cornerness
    return np.where(lost, 0, np.round(depth, 3))


def _solid(kind: str, at: Floats, rng: np.random.Generator) -> _Solid:
    radius, height = rng.uniform(0.1, 0.14), rng.uniform(0.18, 0.3)
    lid, top = np.array([[0, 0, 1, height]]), at + np.array([0, 0, height])
    if kind == "ball":
        return _Solid(lid[:0], (np.ones(3), at + np.array([0, 0, radius]), radius))
    if kind == "cylinder":
        return _Solid(lid, (np.array([1.0, 1, 0]), at, 0.85 * radius))
    if kind == "cone":
        return _Solid(lid, (np.array([1, 1, -((radius / height) ** 2)]), top, 0))
    sides = 6 if kind == "prism" else 4
    turns = rng.uniform(0.5, 1.1) + 2 * np.pi * np.arange(sides) / sides
    lean = np.full(sides, 0.8 * radius / height if kind == "pyramid" else 0)
    normals = np.column_stack([np.cos(turns), np.sin(turns), lean])
    return _Solid(np.vstack([np.column_stack([normals, normals @ at + 0.8 * radius]), lid]))


def _entry(solid: _Solid, rays: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """How far along each ray the solid begins (infinity if it is missed), and at which face."""
    start, end = np.zeros(rays.shape[:2]), np.full(rays.shape[:2], np.inf)
    face = np.zeros(rays.shape[:2], np.intp)
    with np.errstate(divide="ignore", invalid="ignore"):
        for number, plane in enumerate(solid.planes):
            approach = rays @ plane[:3]
            crossing = (plane[3] - _EYE @ plane[:3]) / approach
            later = (approach < 0) & (crossing > start)
            start[later], face[later] = crossing[later], number
            end = np.where(approach >= 0, np.minimum(end, crossing), end)
        if solid.quadric is not None:
            weights, center, radius = solid.quadric
            offset = _EYE - center
            a, b = rays**2 @ weights, rays @ (weights * offset)
            c = offset**2 @ weights - radius**2
            outside = (a * start + 2 * b) * start + c > 0
            crossing = (-b - np.sqrt(b * b - a * c)) / a
            start = np.where(outside, np.where(crossing > start, crossing, np.inf), start)
            face[outside] = 15
    return np.where((start > 0) & (start < end), start, np.inf), face


def _connected(ids: NDArray[np.integer]) -> NDArray[np.int32]:
    from scipy.ndimage import label

    pieces = np.zeros(ids.shape, np.int32)
    for value in np.unique(ids[ids > 0]):
        own = ids == value
        pieces[own] = label(own)[0][own] + pieces.max()
    kept = np.bincount(pieces.ravel()) >= 40
    kept[0] = False
    return (np.cumsum(kept) * kept).astype(np.int32)[pieces]

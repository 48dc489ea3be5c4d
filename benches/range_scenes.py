"""Ray-cast range images with exact labels: one region per connected piece of each face.

``lidar``  imitates SynPEB: polyhedra in a room, 20 mm radial and 1 mrad angular noise.
``abw``    imitates SegComp ABW: polyhedra on a table, 8-bit depth, projector shadows.
``kinect`` adds cylinders, spheres and cones, correlated disparity noise, warp and holes.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from skimage.measure import label

Array = NDArray[np.float64]
Hit = tuple[Array, NDArray[np.intp]]
Solid = Callable[[Array, Array], Hit]
MIN_REGION = 40


def convex(planes: Array, quadric: tuple[Array, Array, float] | None = None) -> Solid:
    """Half-spaces n.p + d <= 0, optionally cut by the quadric (p-c)'A(p-c) <= k."""

    def hit(origin: Array, rays: Array) -> Hit:
        near, far = np.zeros(len(rays)), np.full(len(rays), np.inf)
        face = np.zeros(len(rays), dtype=np.intp)
        for index, plane in enumerate(planes):
            slope = rays @ plane[:3]
            t = -(origin @ plane[:3] + plane[3]) / slope
            enters = (slope < 0) & (t > near)
            near, face = np.where(enters, t, near), np.where(enters, index, face)
            far = np.where(slope > 0, np.minimum(far, t), far)
        if quadric is not None:
            matrix, center, level = quadric
            o = origin - center
            a, b = ((rays @ matrix) * rays).sum(axis=1), rays @ (matrix @ o)
            c = o @ matrix @ o - level
            t = (-b - np.sqrt(b * b - a * c)) / a
            on_cap = (a * near + 2 * b) * near + c <= 0
            near, face = (
                np.where(on_cap, near, np.where(t > near, t, np.inf)),
                np.where(on_cap, face, 99),
            )
        return np.where((near > 0) & (near < far), near, np.inf), face

    return hit


def solid(kind: str, at: Array, size: float, rng: np.random.Generator) -> Solid:
    """One random solid standing on z = 0 (an icosahedron floats)."""
    height = size * rng.uniform(1.2, 2.8)
    slab = np.array([[0, 0, -1.0, 0], [0, 0, 1.0, -height]])
    if kind == "sphere":
        return convex(np.zeros((0, 4)), (np.eye(3), at + np.array([0, 0, size]), size**2))
    if kind == "cylinder":
        return convex(slab, (np.diag([1.0, 1, 0]), at, (0.7 * size) ** 2))
    if kind == "cone":
        return convex(
            slab, (np.diag([1.0, 1, -((size / height) ** 2)]), at + np.array([0, 0, height]), 0.0)
        )
    sides = 4 if kind in ("box", "wedge") else int(rng.integers(5, 9))
    angle = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    base = size * np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=1)
    if sides == 4:
        base *= [rng.uniform(0.6, 1.5), rng.uniform(0.6, 1.5), 1]
    up = np.array([0, 0, height])
    if kind == "ico":
        g = (1 + 5**0.5) / 2
        corners = np.array(
            [np.roll([0, s, t * g], i) for s in (1, -1) for t in (1, -1) for i in range(3)]
        )
        corners = Rotation.random(random_state=rng).apply(corners * size * 0.6) + up * 1.2
    else:
        top = {"pyramid": up[None], "wedge": base[:2] + up, "frustum": base * 0.5 + up * 0.6}
        corners = np.vstack([base, top.get(kind, base + up)])
    corners = Rotation.from_euler("z", rng.uniform(0, 7)).apply(corners) + at
    return convex(np.unique(ConvexHull(corners).equations.round(9), axis=0))


def cast(solids: list[Solid], origin: Array, rays: Array) -> Hit:
    """Distance to, and id of, the first face along each ray."""
    best, ids = np.full(len(rays), np.inf), np.zeros(len(rays), dtype=np.intp)
    with np.errstate(all="ignore"):
        for index, item in enumerate(solids):
            t, face = item(origin, rays)
            best, ids = np.minimum(t, best), np.where(t < best, 100 * index + face + 1, ids)
    return best, ids


def scene(sensor: str, seed: int) -> tuple[Array, NDArray[np.intp]]:
    """Return (points, labels) for one random scene."""
    rng = np.random.default_rng(seed)
    kinds, count, scale, pitch = {
        "lidar": (["ico", "prism", "pyramid", "box"], 8, 3.2, 0.25),
        "abw": (["box", "wedge", "frustum", "prism"], 4, 1.0, 0.6),
        "kinect": (["box", "wedge", "cylinder", "sphere", "cone"], 8, 1.1, 0.6),
    }[sensor]
    spread = 0.2 if sensor == "abw" else 0.45
    solids = [
        convex(np.array([[0, 0, 1.0, 0]])),
        convex(np.array([[rng.uniform(-0.3, 0.3), -1, 0, 0.7 * scale]])),
    ]
    for _ in range(count):
        at = np.append(rng.uniform(-spread, spread, 2) * scale, 0)
        solids.append(solid(str(rng.choice(kinds)), at, scale * rng.uniform(0.06, 0.14), rng))
    origin = scale * np.array([0, -np.cos(pitch), np.sin(pitch) + 0.1])
    to_world = Rotation.from_euler("x", -np.pi / 2 - pitch)
    if sensor == "lidar":
        shape = (500, 500)
        el, az = np.meshgrid(
            np.linspace(-0.524, 0.524, 500), np.linspace(-0.61, 0.61, 500), indexing="ij"
        )
        rays, true_rays = (
            np.stack([np.cos(e) * np.sin(a), np.sin(e), np.cos(e) * np.cos(a)], axis=-1)
            for e, a in [
                (el, az),
                (el + rng.normal(0, 1e-3, shape), az + rng.normal(0, 1e-3, shape)),
            ]
        )
    else:
        shape, focal = ((512, 512), 800.0) if sensor == "abw" else ((480, 640), 525.0)
        v, u = np.indices(shape)
        rays = true_rays = np.stack(
            [(u - shape[1] / 2) / focal, (v - shape[0] / 2) / focal, np.ones(shape)], axis=-1
        )
    world = to_world.apply(true_rays.reshape(-1, 3))
    t, ids = cast(solids, origin, world)
    lit = np.isfinite(t)
    if sensor != "lidar":
        projector = origin + np.array([0.2 if sensor == "abw" else 0.075, 0, 0])
        lit &= cast(solids, projector, origin + world * t[:, None] - projector)[0] > 0.999
    t, ids, lit = t.reshape(shape), ids.reshape(shape), lit.reshape(shape)

    def field(width: float) -> Array:
        smooth: Array = ndimage.gaussian_filter(rng.normal(size=shape), width, mode="wrap")
        return smooth / smooth.std()

    if sensor == "lidar":
        t = t + rng.normal(0, 0.02, shape)
    elif sensor == "abw":
        step = float(np.ptp(t[lit])) / 255
        t = np.round(t / step + 0.2 * field(0.7)) * step
    else:
        v, u = np.indices(shape)
        jitter = [
            np.clip(np.rint(c + 0.6 * field(1.5)), 0, n - 1).astype(int)
            for c, n in zip((v, u), shape, strict=True)
        ]
        t, lit = t[jitter[0], jitter[1]], lit[jitter[0], jitter[1]] & (field(4) < 2.8)
        t = 348 / np.round(348 / t + 0.35 * field(1.5) + 0.25 * field(30))
    regions = label(np.where(lit, ids, 0), connectivity=1)
    regions[np.bincount(regions.ravel())[regions] < MIN_REGION] = 0
    return rays * np.where(lit, t, np.nan)[..., None], regions

"""The pose of a lidar that is tilted, away from the origin, or moving while it sweeps.

Neighbors in one beam have the same elevation as the sensor saw them. So the pose is the one that
makes the elevations of neighboring points agree, found by Gauss and Newton's method. The position
and the tilt may each change steadily during the turn, as they do in a sweep that was corrected for
the vehicle's motion.
"""

import numpy as np

from kohonen_rs.surface.scan.beams import Floats, Indices

_PAIRS = 8192  # of neighbors, sampled
_ALONG_BEAM = 4.0  # elevations count this many times in the search, so that it stays in one beam
_SAME_RAY = 2.0**-12  # radians; rays this close are returns of one pulse
_SAME_SURFACE = 0.05  # neighbors across a larger relative jump may be of different beams
_ON_AXIS = 1e-30  # stands in for a distance of zero, so that it can be divided by
_ROUNDS = 6  # of pairing and fitting; a tilt of 20° has settled by then
_REWEIGHTINGS = 8  # within each fit


def rough_axis(points: Floats) -> Floats:
    """Roughly the axis of the spin, whichever way that points.

    The nearest ray to any ray is mostly the next of its beam, and their difference is then
    perpendicular to the axis.
    """
    rays = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), np.finfo(float).tiny)
    first, second = _neighbors(rays)
    chords = rays[second] - rays[first]
    chords /= np.maximum(np.linalg.norm(chords, axis=1, keepdims=True), _SAME_RAY)
    weights = np.ones(len(chords))
    for _ in range(_REWEIGHTINGS):
        axis = np.linalg.eigh((chords.T * weights) @ chords)[1][:, 0]
        weights = _weights(chords @ axis)
    return np.asarray(axis if axis[2] >= 0 else -axis)


def as_measured(points: Floats, axis: Floats) -> tuple[Floats, Floats]:
    """The points as the sensor saw them, and its position in the middle of the turn.

    The search starts from the origin and from `axis`.
    """
    position, frame = np.zeros(3), _frame(axis)
    points = points @ frame
    for _ in range(_ROUNDS):
        radii, azimuths, elevations = _polar(points)
        first, second = _neighbors(np.c_[azimuths, _ALONG_BEAM * elevations])
        kept = np.abs(radii[second] - radii[first]) < _SAME_SURFACE * radii[first]
        if not kept.any():
            break
        points, shift, turn = _improved(points, first[kept], second[kept])
        position, frame = position + frame @ shift, frame @ turn
    return points, position


def polished(points: Floats, beams: Indices) -> Floats:
    """`as_measured` once most points' beams are known. Distant pairs fix the pose more exactly."""
    shuffled = np.random.default_rng(0).permutation(len(points))[:_PAIRS]
    chain = shuffled[np.argsort(beams[shuffled], kind="stable")]
    for _ in range(2):
        points = _improved(points, chain[:-1], chain[1:])[0]
    return points


def _improved(points: Floats, first: Indices, second: Indices) -> tuple[Floats, Floats, Floats]:
    """One step towards equal elevations in these pairs: the points, their shift and their turn."""
    wanted = _polar(points[first])[2] - _polar(points[second])[2]
    change = _fit(_effects(points[second]) - _effects(points[first]), wanted)
    shift, tilt, drift, sway = np.split(change, [3, 5, 8])
    times = np.arctan2(points[:, 1:2], points[:, :1])
    points, lean = points - shift - times * drift, times * sway
    points += np.c_[-lean * points[:, 2:], np.sum(lean * points[:, :2], axis=1)]
    turn = _frame(np.r_[tilt, 1])
    return points @ turn, shift, turn


def _polar(points: Floats) -> tuple[Floats, Floats, Floats]:
    """The distances from the axis, the azimuths and the elevations."""
    x, y, z = points.T
    radii = np.maximum(np.sqrt(x * x + y * y), _ON_AXIS)
    return radii, np.arctan2(y, x), np.arctan2(z, radii)


def step_between_rays(points: Floats) -> float:
    """The usual angle from a ray to the nearest other."""
    angles = np.column_stack(_polar(points)[1:])
    first, second = _neighbors(angles)
    return float(np.median(np.linalg.norm(angles[second] - angles[first], axis=1)))


def _neighbors(rays: Floats) -> tuple[Indices, Indices]:
    """The indices of a sample of `rays`, and of the nearest other ray to each."""
    from scipy.spatial import KDTree

    keys = np.rint(rays / _SAME_RAY).astype(np.int64) @ (1 << 20) ** np.arange(rays.shape[1])
    distinct = np.unique(keys, return_index=True)[1]
    some = distinct[:: len(distinct) // _PAIRS + 1]
    nearest = KDTree(rays[distinct], balanced_tree=False).query(rays[some], [2])[1][:, 0]
    return some, distinct[np.minimum(nearest, len(distinct) - 1)]


def _effects(points: Floats) -> Floats:
    """The derivatives of each elevation by the position and the tilt, then by their changes."""
    radii, azimuths, _ = _polar(points)
    outward, z = points[:, :2] / radii[:, None], points[:, 2]
    by_position = np.c_[outward * z[:, None], -radii] / (radii**2 + z**2)[:, None]
    steady = np.c_[by_position, outward]
    return np.asarray(np.c_[steady, steady * azimuths[:, None]])


def _fit(effects: Floats, wanted: Floats) -> Floats:
    """Least squares, reweighted to ignore the pairs that are of different beams."""
    scales = np.maximum(np.linalg.norm(effects, axis=0), np.finfo(float).tiny)
    effects, misses = effects / scales, wanted
    for _ in range(_REWEIGHTINGS):
        weighted = effects.T * _weights(misses)
        # What the scene leaves open, such as the height above level ground alone, stays zero.
        change = np.linalg.lstsq(weighted @ effects, weighted @ wanted, rcond=1e-6)[0]
        misses = wanted - effects @ change
    return np.asarray(change / scales)


def _weights(misses: Floats) -> Floats:
    """Geman and McClure's weights, which fall off beyond twice the upper quartile."""
    scale = max(2 * float(np.quantile(np.abs(misses), 0.75)), 1e-12)
    return 1 / (1 + (misses / scale) ** 2) ** 2


def _frame(axis: Floats) -> Floats:
    """Three columns at right angles, the last along `axis` and the first as near to x as can be."""
    z = axis / np.linalg.norm(axis)
    y = np.cross(z, np.eye(3)[0 if abs(z[0]) < 0.9 else 1])
    y /= np.linalg.norm(y)
    return np.asarray(np.c_[np.cross(y, z), y, z])

"""The points of a spinning lidar's sweep, laid out with a row for each beam.

No point is moved: the grid only says which points are neighbors.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.surface import beams
from kohonen_rs.surface.beams import Floats, Indices
from kohonen_rs.surface.viewpoint import Position, is_point, seen_from

_TURN = 2 * np.pi
_FEWEST_POINTS = 64  # fewer show neither beams nor a step
_EXACT = 0.99, 0.1  # this share of the points within this share of the spacing ends the search
_SHARP = 0.8, 0.25  # the same for being beams at all; half of any points would meet it
_REGULAR = 0.35  # the share of gaps that are one step wide; random points reach 0.2
_FURTHEST_FROM_RING = 2.0  # spacings on average; motion correction moves points by about one
_SAME_RAY = 0.3  # steps; points nearer to each other in a beam are returns of one pulse
_MOST_RETURNS = 4  # points for each pixel that is filled
_MOST_PIXELS = 64  # for each point, which bounds the memory
_PIXEL_COST = 0.15  # a row is worth adding if it makes room for points in this share of its pixels
_OPEN_ARC = 8  # steps; with a gap this wide in all beams, the sweep is no full turn
_CHORDS = 4096  # sampled to find a tilted axis
_COHERENT = 0.8, 0.1  # this share of a row's neighbors differ in range by less than this share
_AROUND = np.array([(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])


class Layout(NamedTuple):
    """A sweep on its grid."""

    sensor: Position
    holders: Indices
    """(H, W): the point in each pixel, or -1."""
    pixels: Indices
    """For each point, the flat index of the pixel whose result it shares, or -1."""


class _Sweep:
    """Points around a sensor and an axis, in order of their azimuth."""

    def __init__(self, points: Floats, sensor: Position, axis: Floats | None = None) -> None:
        around = points - sensor
        if axis is not None:
            side = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
            side /= np.linalg.norm(side)
            around = around @ np.array([np.cross(side, axis), side, axis]).T
        # Azimuths run clockwise from the back, so that the picture is not mirrored.
        self.listed_azimuths = -np.arctan2(around[:, 1], around[:, 0])
        self.order = np.argsort(self.listed_azimuths)
        self.sensor, self.points = sensor, around[self.order]
        self.azimuths = self.listed_azimuths[self.order]
        radii = np.hypot(self.points[:, 0], self.points[:, 1])
        self.ranges = np.hypot(radii, self.points[:, 2])
        radii = np.maximum(radii, 1e-6 * np.median(self.ranges))
        self.slopes, self.nearness = self.points[:, 2] / radii, np.median(radii) / radii

    def step(self, rows: Indices) -> tuple[float, float]:
        """The azimuth between a beam's pulses, and the share of its gaps that are this wide."""
        gaps = np.diff(self.azimuths[_by_row(rows)])
        gaps = gaps[gaps > 0]
        if not gaps.size:
            return _TURN, 0.0
        # Gaps near zero lie between the returns of one pulse, and wide ones are dropouts.
        gaps = gaps[gaps > 0.1 * np.quantile(gaps[:: len(gaps) // 4096 + 1], 0.8)]
        step = float(np.quantile(gaps, 0.3, method="lower"))
        for _ in range(3):
            step = float(gaps[np.abs(gaps - step) < 0.5 * step].mean())
        return step, float(np.mean(np.abs(gaps - step) < 0.25 * step))

    def pulses(self, step: float) -> Indices:
        """Each point's azimuth in whole steps."""
        return np.asarray(np.rint((self.azimuths - self.azimuths[0]) / step), np.intp)

    def worth(self, rows: Indices, step: float) -> float:
        """The pixels that these rows would fill, less a cost for all their pixels."""
        cols = self.pulses(step)
        keys = (rows * (cols[-1] + 1) + cols)[_by_row(rows)]
        pixels = (rows.max() + 1) * (np.count_nonzero(np.diff(cols)) + 1)
        return float(np.count_nonzero(np.diff(keys)) + 1 - _PIXEL_COST * pixels)

    def is_coherent(self, rows: Indices) -> bool:
        """Whether neighbors in a row mostly lie on one surface."""
        ranges = self.ranges[_by_row(rows)]
        return bool(np.mean(np.abs(np.diff(ranges)) < _COHERENT[1] * ranges[1:]) >= _COHERENT[0])


class _Rows(NamedTuple):
    sweep: _Sweep
    rows: Indices
    """Each point's row, counted from the lowest."""
    step: float
    blur: float = 0.0
    """The mean angle of a point from its beam, as a share of the spacing."""


def lay_out(
    points: NDArray[Any], sensors: Sequence[Position], rings: NDArray[Any] | None
) -> Layout:
    """The grid of (n, 3) points, around the one of `sensors` that fits best."""
    kept = np.flatnonzero(is_point(seen_from(points, sensors[0], (0, np.inf))))
    pixels = np.full(len(points), -1)
    if not kept.size:
        return Layout(sensors[0], np.full((1, 1), -1), pixels)
    if kept.size >= _FEWEST_POINTS:
        present = points[kept].astype(np.float64), sensors, None if rings is None else rings[kept]
        for sweep, rows, step, _ in _ways_to_rows(*present):
            if (filled := _fill(sweep, rows, step)) is not None:
                holders, listed = filled[0], kept[sweep.order]
                pixels[listed] = filled[1]
                return Layout(sweep.sensor, np.where(holders < 0, -1, listed[holders]), pixels)
    raise ValueError(
        "this unorganized cloud is not one sweep of a spinning lidar around its origin: pass the "
        "sensor's position as viewpoint=(x, y, z) if it is in another frame, and keep the rows and "
        "columns of a camera's cloud"
    )


def _ways_to_rows(
    points: Floats, sensors: Sequence[Position], rings: NDArray[Any] | None
) -> Iterator[_Rows]:
    """Divisions into rows, the most trustworthy first."""
    upright = [_Sweep(points, sensor) for sensor in sensors]
    if rings is not None:
        yield from _labeled([(sweep, rings) for sweep in upright])
    yield from sorted(filter(None, map(_by_cones, upright)), key=lambda way: way.blur)
    chords = [_chords(sweep) for sweep in upright]
    tilted = [_Sweep(points, at, _axis(some)) for at, some in zip(sensors, chords, strict=True)]
    yield from sorted(filter(None, map(_by_cones, tilted)), key=lambda way: way.blur)
    # A sweep that was corrected for the vehicle's motion has no single center, and so no cones.
    yield from _labeled([(sweep, beams.from_order(sweep.listed_azimuths)) for sweep in upright])
    for sweep, some in zip(upright, chords, strict=True):
        if way := _by_bands(sweep, some):
            warnings.warn(
                "the lidar's beams cannot be told apart, so the rows are bands of elevation; pass "
                "viewpoint if the sensor is not at the origin, or rings if you have them",
                stacklevel=5,
            )
            yield way


def _by_cones(sweep: _Sweep) -> _Rows | None:
    """The rows that the points' elevations give, if they fall into beams."""
    elevations = np.arctan(sweep.slopes)
    best = beams.peaks(elevations, beams.BLURS[0])
    step, regular = sweep.step(best.of_points)
    if regular < _REGULAR or np.mean(best.misses < _EXACT[1]) < _EXACT[0]:
        corrected = beams.without_heights(sweep.slopes, sweep.nearness)
        trials = [(e, beams.peaks(e, b)) for e in (corrected, elevations) for b in beams.BLURS]
        # Rows that hold two beams give too small a step, so the larger one is the fair measure.
        step = max(step, sweep.step(trials[0][1].of_points)[0])
        used, best = max(trials, key=lambda trial: sweep.worth(trial[1].of_points, step))
        for _ in range(2):
            joined = beams.joined(best.of_points, sweep.pulses(step))
            best = beams.refitted(joined, used, sweep.nearness)
        step, regular = sweep.step(best.of_points)
    if regular < _REGULAR or np.mean(best.misses < _SHARP[1]) < _SHARP[0]:
        return None
    return _Rows(sweep, best.of_points, step, float(best.misses.mean()))


def _labeled(choices: Sequence[tuple[_Sweep, NDArray[Any] | None]]) -> list[_Rows]:
    """The rows of points whose beams are known, for the sweeps in which those are nearly cones."""
    ways = []
    for sweep, rings in choices:
        if rings is None:
            continue
        ring = np.unique(rings, return_inverse=True)[1][sweep.order]
        elevations = np.arctan(sweep.slopes)
        # Rings are often numbered in the order in which they fire.
        levels = np.bincount(ring, elevations) / np.bincount(ring)
        rows = np.argsort(np.argsort(levels))[ring]
        step, regular = sweep.step(rows)
        blur = np.abs(elevations - levels[ring]).mean() * len(levels) / (np.ptp(levels) or np.inf)
        if regular >= _REGULAR and blur < _FURTHEST_FROM_RING:
            ways.append(_Rows(sweep, rows, step, float(blur)))
    return sorted(ways, key=lambda way: way.blur)


def _chords(sweep: _Sweep) -> Floats:
    """The differences between some rays and the rays nearest to them, mostly of the same beam."""
    from scipy.spatial import KDTree

    rays = sweep.points / np.maximum(sweep.ranges, np.finfo(float).tiny)[:, None]
    # Equal rays, such as those of dual returns, would make the search quadratic.
    keys = np.rint(rays * 2**12).astype(np.int64) @ np.array([1, 2**14, 2**28])
    rays = rays[np.unique(keys, return_index=True)[1]]
    some = rays[:: len(rays) // _CHORDS + 1]
    nearest = KDTree(rays, balanced_tree=False).query(some, [2])[1][:, 0]
    return np.asarray(rays[np.minimum(nearest, len(rays) - 1)] - some)


def _axis(chords: Floats) -> Floats:
    """The axis of the spin, to which chords within a beam are perpendicular."""
    along = chords / np.maximum(np.linalg.norm(chords, axis=1, keepdims=True), 1e-12)
    weights = np.ones(len(along))
    for _ in range(8):
        axis = np.linalg.eigh((along.T * weights) @ along)[1][:, 0]
        misses = (along @ axis) ** 2
        weights = 1 / (1 + misses / max(4 * np.median(misses), 1e-12)) ** 2
    return np.asarray(axis if axis[2] >= 0 else -axis)


def _by_bands(sweep: _Sweep, chords: Floats) -> _Rows | None:
    """Rows with equally many points, for a full turn whose beams overlap."""
    step = float(np.median(np.linalg.norm(chords, axis=1)))
    if step == 0 or np.ptp(sweep.azimuths) < _TURN - _OPEN_ARC * step:
        return None
    count = max(1, round(len(sweep.slopes) * step / _TURN))
    rows = np.argsort(np.argsort(sweep.slopes)) * count // len(sweep.slopes)
    step, regular = sweep.step(rows)
    return _Rows(sweep, rows, step) if regular >= _REGULAR and sweep.is_coherent(rows) else None


def _by_row(rows: Indices) -> Indices:
    """The order that sorts by row and keeps the order within each. Small integers sort fastest."""
    return np.argsort(rows.astype(np.min_scalar_type(rows.max())), kind="stable")


def _columns(azimuths: Floats, rows: Indices, step: float) -> tuple[Indices, int]:
    """Each point's column, and the number of columns."""
    per_turn = max(1, round(_TURN / step))
    places = azimuths * (per_turn / _TURN)
    places -= np.angle(np.exp(1j * _TURN * places[:: len(places) // 4096 + 1]).sum()) / _TURN
    order = _by_row(rows)
    gaps = np.diff(places[order], prepend=-np.inf)
    new_pulse = (gaps > _SAME_RAY) | (np.diff(rows[order], prepend=-1) != 0)
    pulses = order[new_pulse]
    # An uneven spin rounds two pulses to one column and leaves another empty. So a pulse whose
    # column is taken moves one on. The offsets keep the rows from pushing each other.
    offsets = rows[pulses] * (2 * per_turn + len(places)) - np.arange(len(pulses))
    nearest = np.rint(places[pulses]).astype(np.intp)
    free = np.maximum.accumulate(nearest + offsets) - offsets
    cols = np.empty(len(places), np.intp)
    cols[order] = np.minimum(free, nearest + 1)[np.cumsum(new_pulse) - 1]
    cols = (cols + per_turn // 2) % per_turn
    used = np.unique(cols)
    empty = np.diff(used, prepend=used[-1] - per_turn) - 1
    if empty.max() < _OPEN_ARC:
        return cols, per_turn
    return (cols - used[empty.argmax()]) % per_turn, int(per_turn - empty.max())


def _fill(sweep: _Sweep, rows: Indices, step: float) -> tuple[Indices, Indices] | None:
    """The `holders` and `pixels` of a `Layout`, or None if the points do not fill such a grid.

    A point that holds no pixel shares the neighboring one that is nearest to it in space.
    """
    cols, width = _columns(sweep.azimuths, rows, step)
    height = int(rows.max()) + 1
    if height * width > _MOST_PIXELS * len(rows):
        return None
    pixels = (height - 1 - rows) * width + cols
    counts = np.bincount(pixels, minlength=height * width)
    if _MOST_RETURNS * np.count_nonzero(counts) < len(rows):
        return None
    holders = np.full(height * width, -1)
    holders[pixels] = np.arange(len(rows))

    # Of several returns, the pixel holds the one that continues its neighbors; or the nearest.
    rivals = np.flatnonzero(counts[pixels] > 1)
    row, col = np.divmod(pixels[rivals], width)
    around = np.clip(row + _AROUND[:, :1], 0, height - 1) * width
    around += np.clip(col + _AROUND[:, 1:], 0, width - 1)
    ranges = sweep.ranges[rivals]
    gaps = np.abs(sweep.ranges[holders[around]] - ranges)
    support = np.sum((counts[around] == 1) & (gaps < _COHERENT[1] * ranges), axis=0)
    ranking = rivals[np.lexsort((ranges, -support, pixels[rivals]))]
    contested, first = np.unique(pixels[ranking], return_index=True)
    holders[contested] = ranking[first]

    apart = np.linalg.norm(sweep.points[holders[around]] - sweep.points[rivals], axis=-1)
    pixels[rivals] = np.choose(np.where(counts[around] > 0, apart, np.inf).argmin(axis=0), around)
    return holders.reshape(height, width), pixels

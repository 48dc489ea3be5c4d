"""The ways to divide a sweep into rows, from the most trustworthy to the least."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.surface.scan import beams, pose
from kohonen_rs.surface.scan.beams import Floats, Indices
from kohonen_rs.surface.scan.sweep import OPEN_ARC, REGULAR, TURN, Sweep
from kohonen_rs.surface.viewpoint import Position

_EXACT = 0.99, 0.1  # this share of the points within this share of the spacing ends the search
_SHARP = 0.8, 0.25  # the same for being beams at all; half of any points would meet it
_FEWEST_BEAMS, _FEWEST_PULSES = 4, 32  # with fewer, only an even step shows that this is a lidar
_FURTHEST_FROM_RING = 1.5  # spacings on average; motion correction moves points by about one
_COHERENT = 0.8  # the least share of a row's neighbors on one surface, if the rows are mere bands
_CLEAR = 0.04  # a blur below which no other pose is worth seeking
_UP = np.array([0.0, 0.0, 1.0])
_ABOVE = 0.1  # of the median range: a car's lidar is about 1 m above the median point, at 10 m
_ELSEWHERE = 0.03  # of the median range; a sensor found nearer than this to a guess is at the guess


class Rows(NamedTuple):
    """One division of a sweep into rows."""

    sweep: Sweep
    rows: Indices
    """Each point's row, counted from the lowest."""
    step: float
    blur: float = 0.0
    """The mean angle of a point from its beam, as a share of the spacing."""


def ways_to_rows(
    points: Floats, sensors: Sequence[Position], rings: NDArray[Any] | None
) -> Iterator[Rows]:
    """Divisions of the points into rows. The later ones are worked out only if they are needed."""
    given = [Sweep(points - sensor, sensor) for sensor in sensors]
    yield from _sharpest(_by_rings(sweep, rings) for sweep in given)
    direct = _sharpest(map(_by_cones, given))
    yield from (way for way in direct if way.blur < _CLEAR)
    if listed := _sharpest(_by_rings(s, beams.from_order(s.listed_azimuths)) for s in given):
        yield max([*listed, *direct], key=lambda way: way.sweep.worth(way.rows, way.step))

    posed = [_posed(points, sensors, np.array(sensor), _UP) for sensor in sensors]
    ways = _sharpest([*direct, *map(_by_polished_cones, posed)])
    if not direct and not (ways and ways[0].blur < _CLEAR):
        ways = _sharpest([*ways, *map(_by_polished_cones, _posed_otherwise(points, sensors))])
    yield from _sharpest(_by_rings(sweep, rings) for sweep in [w.sweep for w in ways] or posed)
    yield from ways

    for way in filter(None, map(_by_bands, given)):
        warnings.warn(
            "the lidar's beams cannot be told apart, so the rows are bands of elevation; pass "
            "viewpoint if the sensor is not at the origin, or rings if you have them",
            stacklevel=6,
        )
        yield way


def _sharpest(ways: Iterable[Rows | None]) -> list[Rows]:
    return sorted(filter(None, ways), key=lambda way: way.blur)


def _posed(points: Floats, guesses: Sequence[Position], start: Floats, axis: Floats) -> Sweep:
    """The sweep as the sensor saw it, from the pose that is found near `start` and `axis`."""
    around, shift = pose.as_measured(points - start, axis)
    x, y, z = (start + shift).tolist()
    nearest = min(guesses, key=lambda guess: math.dist(guess, (x, y, z)))
    reach = _ELSEWHERE * np.median(np.linalg.norm(around, axis=1))
    return Sweep(around, nearest if math.dist(nearest, (x, y, z)) <= reach else (x, y, z))


def _posed_otherwise(points: Floats, guesses: Sequence[Position]) -> Iterator[Sweep]:
    """`_posed` for a sensor on its side, and for one that is far from all guesses."""
    for guess in guesses:
        yield _posed(points, guesses, np.array(guess), pose.rough_axis(points - guess))
    # A full turn has half of its points on either side of the sensor, and most of them below it.
    middle = np.median(points, axis=0)
    above = _ABOVE * np.median(np.linalg.norm(points - middle, axis=1))
    yield _posed(points, guesses, middle + above * _UP, _UP)


def _by_cones(sweep: Sweep) -> Rows | None:
    """The rows that the points' elevations give, if they fall into beams."""
    elevations = np.arctan(sweep.slopes)
    best = beams.peaks(elevations, beams.BLURS[0])
    step, regular = sweep.step(best.of_points)
    if np.mean(best.misses < _EXACT[1]) < _EXACT[0] or regular < REGULAR:
        corrected = beams.without_heights(sweep.slopes, sweep.nearness)
        trials = [(e, beams.peaks(e, b)) for e in (corrected, elevations) for b in beams.BLURS]
        # Rows that hold two beams give too small a step, so the larger one is the fair measure.
        step = max(step, sweep.step(trials[0][1].of_points)[0])
        used, best = max(trials, key=lambda trial: sweep.worth(trial[1].of_points, step))
        for _ in range(2):
            joined = beams.joined(best.of_points, sweep.pulses(step))
            best = beams.refitted(joined, used, sweep.nearness)
        step, regular = sweep.step(best.of_points)
    rows = best.of_points
    is_exact = np.mean(best.misses < _EXACT[1]) >= _EXACT[0]
    is_sharp = np.mean(best.misses < _SHARP[1]) >= _SHARP[0]
    is_large = _FEWEST_BEAMS <= rows.max() + 1 <= len(rows) / _FEWEST_PULSES
    if (is_sharp and regular >= REGULAR) or (is_exact and is_large):
        return Rows(sweep, rows, step, float(best.misses.mean()))
    return None


def _by_polished_cones(sweep: Sweep) -> Rows | None:
    """`_by_cones` for a pose that was found, which a first division into rows then improves."""
    first = _by_cones(sweep)
    if first is None or first.blur < _CLEAR:
        return first
    around = np.empty_like(sweep.points)
    around[sweep.order] = pose.polished(sweep.points, first.rows)
    return _sharpest([first, _by_cones(Sweep(around, sweep.sensor))])[0]


def _by_rings(sweep: Sweep, rings: NDArray[Any] | None) -> Rows | None:
    """The rows of points whose beams are known, if those are nearly cones."""
    if rings is None:
        return None
    ring = np.unique(rings, return_inverse=True)[1][sweep.order]
    elevations = np.arctan(sweep.slopes)
    # Rings are often numbered in the order in which they fire.
    levels = np.bincount(ring, elevations) / np.bincount(ring)
    rows = np.argsort(np.argsort(levels))[ring]
    step, regular = sweep.step(rows)
    blur = float(
        np.abs(elevations - levels[ring]).mean() * len(levels) / (np.ptp(levels) or np.inf)
    )
    return (
        Rows(sweep, rows, step, blur) if regular >= REGULAR and blur < _FURTHEST_FROM_RING else None
    )


def _by_bands(sweep: Sweep) -> Rows | None:
    """Rows with equally many points, for a full turn whose beams overlap."""
    step = pose.step_between_rays(sweep.points)
    if step == 0 or np.ptp(sweep.azimuths) < TURN - OPEN_ARC * step:
        return None
    count = max(1, round(len(sweep.slopes) * step / TURN))
    rows = np.argsort(np.argsort(sweep.slopes)) * count // len(sweep.slopes)
    step, regular = sweep.step(rows)
    return (
        Rows(sweep, rows, step)
        if regular >= REGULAR and sweep.coherence(rows) >= _COHERENT
        else None
    )

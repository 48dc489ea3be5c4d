"""Which beam of a spinning lidar measured each point.

A beam sweeps a cone: z = h + ρ tan θ, where ρ is the distance from the axis, θ the beam's elevation
and h the height at which it leaves the axis. If h is zero, the beams are the peaks in the histogram
of the elevations, however they are spaced. Otherwise near points smear the peaks, and h is
first sought as the value that makes them sharpest.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_BIN = np.radians(0.01)  # a tenth of the spacing of the densest lidars' beams
BLURS = 1.5, 4.0, 10.0  # standard deviations, in bins, by which the histogram may be smoothed
_STRAYS = 0.02  # a peak with less than this share of a usual beam's points is no beam
_SHARED = 0.15  # two true beams both have a point at more than this share of either's pulses
_WIDEST_SPACING = np.radians(4)  # between beams; a lone beam is judged as if it had such neighbors
# The heights that are tried, as shares of the median distance. An HDL-64E's beams leave the axis up
# to 0.2 m above the origin of its frame, which is 5% of the distances in a large room.
_HEIGHTS = np.linspace(-0.08, 0.08, 65)
_HEIGHT_BIN = np.radians(0.06)  # about what half a step between those heights smears
_HEIGHT_POINTS = 24_000  # sampled for that search
_BANDS = 16  # of elevations, each with a height of its own
_HEIGHT_CHANGE = 0.02  # the cost of one step of height between bands, in nats a point


class Beams(NamedTuple):
    """One way to divide the points among beams."""

    of_points: Indices
    """Each point's beam, counted from the lowest."""
    misses: Floats
    """Each point's angle from its beam, as a share of the angle to the next beam."""


def peaks(elevations: Floats, blur: float) -> Beams:
    """The beams as the peaks of the elevations' histogram, smoothed by `blur` bins."""
    bins = ((elevations - elevations.min()) / _BIN).astype(np.intp)
    reach = int(3 * blur) + 1
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / blur) ** 2)
    density = np.convolve(np.bincount(bins).astype(np.float64), kernel)[reach:-reach]
    groups = np.searchsorted(_valleys(density), np.arange(len(density)))[bins]
    sizes = np.bincount(groups)
    kept = sizes > _STRAYS * (sizes @ sizes) / len(bins)
    centers = np.bincount(groups, elevations)[kept] / sizes[kept]
    nearest = np.searchsorted((centers[1:] + centers[:-1]) / 2, elevations)
    return Beams(nearest, np.abs(elevations - centers[nearest]) / _spacings(centers)[nearest])


def _valleys(density: Floats) -> list[int]:
    """The lowest bins between peaks that are both more than twice as high."""
    turns = np.flatnonzero(np.diff(np.sign(np.diff(density)))) + 1
    valleys: list[int] = []
    peak, low, low_at = density[0], density[0], 0
    for at in [*turns.tolist(), len(density) - 1]:
        here = density[at]
        parted = min(peak, here) > 2 * low
        if parted:
            valleys.append(low_at)
        if parted or here > peak:
            peak, low, low_at = here, here, at
        elif here < low:
            low, low_at = here, at
    return valleys


def _spacings(centers: Floats) -> Floats:
    """The mean angle from each beam to its neighbors."""
    gaps = np.abs(np.gradient(centers)) if len(centers) > 1 else np.full(1, np.inf)
    return np.clip(gaps, _BIN, _WIDEST_SPACING)


def without_heights(slopes: Floats, nearness: Floats) -> Floats:
    """The elevations θ of the points' own beams, from z / ρ and the median of ρ over ρ."""
    sample = np.s_[:: max(1, len(slopes) // _HEIGHT_POINTS)]
    order = np.argsort(slopes[sample])
    some_slopes, some_nearness = slopes[sample][order], nearness[sample][order]
    bands = np.arange(len(order)) * _BANDS // len(order)
    sharpness = np.empty((_BANDS, len(_HEIGHTS)))
    for column, height in enumerate(_HEIGHTS):
        angles = np.arctan(some_slopes - height * some_nearness)
        bins = ((angles + np.pi) / _HEIGHT_BIN).astype(np.intp)
        crowding = np.log(np.convolve(np.bincount(bins), [1, 2, 1])[1:] + 1)
        sharpness[:, column] = np.bincount(bands, crowding[bins]) * _BANDS / len(order)
    heights = _HEIGHTS[_best_path(sharpness)]
    tangents = some_slopes - heights[bands] * some_nearness
    middles = np.sort(np.bincount(bands, tangents) / np.bincount(bands))
    # The height depends on the elevation that is sought, so the two are found in turns.
    tangents = slopes
    for _ in range(4):
        tangents = slopes - np.interp(tangents, middles, heights) * nearness
    return np.arctan(tangents)


def _best_path(sharpness: Floats) -> list[int]:
    """Each band's height, by Viterbi's algorithm.

    Beams that see only level ground are sharp at any height, and so follow their neighbors.
    """
    steps = np.arange(len(_HEIGHTS))
    costs = _HEIGHT_CHANGE * np.abs(steps - steps[:, None])
    totals, origins = sharpness[0], []
    for band in sharpness[1:]:
        origins.append((totals - costs).argmax(axis=1))
        totals = (totals - costs).max(axis=1) + band
    path = [int(totals.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def joined(beam: Indices, pulses: Indices) -> Indices:
    """Each point's beam, after joining neighbors that seldom have a point at the same pulse.

    Those are the near and the far points of one beam, which an error in its height has parted.
    """
    fired = np.split(pulses[np.argsort(beam, kind="stable")], np.cumsum(np.bincount(beam))[:-1])
    numbers, number, so_far = np.zeros(len(fired), np.intp), 0, fired[0]
    for index, own in enumerate(fired[1:], 1):
        shared = min(np.isin(own, so_far).sum(), np.isin(so_far, own).sum())
        is_new = shared > _SHARED * min(len(own), len(so_far))
        number, so_far = (number + 1, own) if is_new else (number, np.r_[so_far, own])
        numbers[index] = number
    return numbers[beam]


def refitted(beam: Indices, elevations: Floats, nearness: Floats) -> Beams:
    """The beams after each has had a height of its own fitted, and the points have chosen again."""
    count = beam.max() + 1
    for _ in range(3):
        sizes = np.maximum(np.bincount(beam, minlength=count), 1)
        level, middle = (np.bincount(beam, x, count) / sizes for x in (elevations, nearness))
        spread = nearness - middle[beam]
        # The added term keeps a beam whose points are all equally far from any wild height.
        variances = np.bincount(beam, spread**2, count) + 1e-3 * sizes
        heights = np.bincount(beam, spread * elevations, count) / variances
        level -= heights * middle
        rivals = np.clip(beam + np.array([[0], [-1], [1]]), 0, count - 1)
        misses = np.abs(elevations - level[rivals] - heights[rivals] * nearness)
        beam = np.choose(misses.argmin(axis=0), rivals)
    return Beams(beam, misses.min(axis=0) / _spacings(level + heights * middle)[beam])


def from_order(azimuths: Floats) -> Indices | None:
    """The beams of points that are listed one whole turn after another, as in KITTI's files."""
    turns = np.diff(azimuths)
    for sense in (1, -1):
        if np.mean(sense * turns > 0) > 0.9:
            # KITTI's turns start straight ahead, and most drivers' at the back.
            start = np.pi * np.round(azimuths[0] / np.pi)
            around = sense * (azimuths - start) % (2 * np.pi)
            beams = np.cumsum(np.diff(around, prepend=around[0]) < -np.pi / 8)
            return beams if beams[-1] > 0 else None
    return None

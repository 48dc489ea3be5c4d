"""A sweep's points in the sensor's own coordinates, and measures of a division into rows."""

import numpy as np

from kohonen_rs.surface.scan.beams import Floats, Indices
from kohonen_rs.surface.viewpoint import Position

TURN = 2 * np.pi
OPEN_ARC = 8
"""With a gap of this many steps in all beams, a sweep is no full turn."""
REGULAR = 0.35
"""The least share of a lidar's gaps that are one step wide. Random points reach 0.2."""
SAME_SURFACE = 0.1
"""Neighbors whose ranges differ by less than this share count as one surface."""

_FINEST = 1e-6  # radians; rounding alone parts rays by less
_PIXEL_COST = 0.15  # a row is worth adding if it makes room for points in this share of its pixels
_WINDOWS = 0.5, 0.5, 0.25, 0.15  # in steps; the step is the mean of the gaps this near to it


class Sweep:
    """Points around the z axis, in order of their azimuth."""

    def __init__(self, around: Floats, sensor: Position) -> None:
        # Azimuths run clockwise from the back, so that the picture is not mirrored.
        self.listed_azimuths = -np.arctan2(around[:, 1], around[:, 0])
        self.order = np.argsort(self.listed_azimuths)
        self.sensor, self.points = sensor, around[self.order]
        self.azimuths = self.listed_azimuths[self.order]
        radii = np.hypot(self.points[:, 0], self.points[:, 1])
        self.ranges = np.hypot(radii, self.points[:, 2])
        radii = np.maximum(radii, _FINEST * self.ranges + np.finfo(np.float32).tiny)
        self.slopes, self.nearness = self.points[:, 2] / radii, np.median(radii) / radii

    def step(self, rows: Indices) -> tuple[float, float]:
        """The azimuth between a beam's pulses, and the share of its gaps that are this wide."""
        gaps = np.diff(self.azimuths[by_row(rows)])
        gaps = gaps[gaps > _FINEST]
        if not gaps.size:
            return TURN, 0.0
        # Gaps near zero lie between the returns of one pulse, and wide ones are dropouts. The
        # former are added to the next gap.
        wide = gaps > 0.1 * np.quantile(gaps, 0.8)
        gaps = np.diff(np.cumsum(gaps)[wide], prepend=0)
        step = float(np.quantile(gaps, 0.25, method="lower"))
        for window in _WINDOWS:
            near = gaps[np.abs(gaps - step) < window * step]
            step = float(near.mean()) if near.size else step
        regular = float(np.mean(np.abs(gaps - step) < 0.25 * step))
        if regular < REGULAR:
            step = float(gaps[gaps <= 4 * np.median(gaps)].mean())
        return step, regular

    def pulses(self, step: float) -> Indices:
        """Each point's azimuth in whole steps."""
        return np.asarray(np.rint((self.azimuths - self.azimuths[0]) / step), np.intp)

    def worth(self, rows: Indices, step: float) -> float:
        """The pixels that these rows would fill, less a cost for all their pixels."""
        cols = self.pulses(step)
        keys = (rows * (cols[-1] + 1) + cols)[by_row(rows)]
        pixels = (rows.max() + 1) * (np.count_nonzero(np.diff(cols)) + 1)
        return float(np.count_nonzero(np.diff(keys)) + 1 - _PIXEL_COST * pixels)

    def coherence(self, rows: Indices) -> float:
        """The share of neighbors in a row that lie on one surface."""
        ranges = self.ranges[by_row(rows)]
        return float(np.mean(np.abs(np.diff(ranges)) < SAME_SURFACE * ranges[1:]))


def by_row(rows: Indices) -> Indices:
    """The order that sorts by row and keeps the order within each. Small integers sort fastest."""
    return np.argsort(rows.astype(np.min_scalar_type(rows.max())), kind="stable")

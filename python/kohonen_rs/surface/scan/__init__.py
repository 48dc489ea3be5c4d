"""The points of a spinning lidar's sweep, laid out with a row for each beam.

No point is moved: the grid only says which points are neighbors.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.surface.scan.beams import Indices
from kohonen_rs.surface.scan.grid import fill
from kohonen_rs.surface.scan.rows import ways_to_rows
from kohonen_rs.surface.viewpoint import Position, is_point, refined_sensor, seen_from

_FEWEST_POINTS = 64  # fewer show neither beams nor a step


class NoSweepError(ValueError):
    """The points do not fall into a lidar's beams."""


class Layout(NamedTuple):
    """A sweep on its grid."""

    sensor: Position
    holders: Indices
    """(H, W): the point in each pixel, or -1."""
    pixels: Indices
    """For each point, the flat index of the pixel whose result it shares, or -1."""


def lay_out(
    points: NDArray[Any],
    guesses: Sequence[Position],
    viewpoint: Position | None,
    rings: NDArray[Any] | None,
) -> Layout:
    """The grid of (n, 3) points around `viewpoint`, or else around the sensor that they show.

    The beams fix its position roughly. The noise and the jumps in their grid then fix it exactly.
    """
    layout = _around(points, guesses if viewpoint is None else (viewpoint,), rings)
    if viewpoint is None:
        grid = np.where(layout.holders[..., None] < 0, np.nan, points[layout.holders])
        if (sensor := refined_sensor(grid, layout.sensor, guesses)) != layout.sensor:
            with suppress(NoSweepError):
                return _around(points, (sensor,), rings)
    return layout


def _around(
    points: NDArray[Any], sensors: Sequence[Position], rings: NDArray[Any] | None
) -> Layout:
    """The grid of (n, 3) points, around the one of `sensors` that fits best."""
    kept = np.flatnonzero(is_point(seen_from(points, sensors[0], (0, np.inf))))
    pixels = np.full(len(points), -1)
    if not kept.size:
        return Layout(sensors[0], np.full((1, 1), -1), pixels)
    if kept.size >= _FEWEST_POINTS:
        present = points[kept].astype(np.float64), sensors, None if rings is None else rings[kept]
        for sweep, rows, step, _ in ways_to_rows(*present):
            if (filled := fill(sweep, rows, step)) is not None:
                holders, listed = filled[0], kept[sweep.order]
                pixels[listed] = filled[1]
                return Layout(sweep.sensor, np.where(holders < 0, -1, listed[holders]), pixels)
    raise NoSweepError(
        "this unorganized cloud is not one sweep of a spinning lidar around its origin: pass the "
        "sensor's position as viewpoint=(x, y, z) if it is in another frame, and keep the rows and "
        "columns of a camera's cloud"
    )

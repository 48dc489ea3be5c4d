"""Where the sensor of an organized cloud stands.

A sensor's rays turn smoothly from pixel to pixel, and only the distances along them are rough. So
whatever is rough in a run of four points, be it noise, a crease or a jump, lies along their rays:
the run's third difference points at the sensor. The sensor is where these lines meet.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.surface.arrays import refuse_all_outside

Vectors = NDArray[np.float64]
ORIGIN = (0.0, 0.0, 0.0)
Position = tuple[float, float, float]

_FEW_RUNS, _MANY_RUNS = 96, 8192  # sampled to confirm a position, and to search for one
_ROUGHEST = 256  # runs that are kept, because a jump shows its ray even in rounded coordinates
_FEWEST_LINES = 24  # fewer could meet by chance
_LEAST_ROUGHNESS = 0.05  # in steps between pixels; a smooth, exact surface stays below it
# These are sines of the median angle by which the lines miss a position.
_CLOSE = 0.02  # about 1°: near enough that the results do not change
_ASTRAY = 0.5  # 30°; lines in random directions miss by 60°
_PARALLEL = 0.1  # about 6° from each other
_SURE, _DOUBTFUL = 0.01, 0.15  # a position's doubt that ends the search, and the most that is used
# Rounding blurs what is rough from pixel to pixel. Between pixels further apart, creases stand out.
_STRIDES = 1, 4, 16
_FEWEST_COLUMNS = 48  # with fewer, even a smooth ball looks rough
_NARROWEST = 1e-3  # radians: less than the field of view of any range sensor
# These are shares of a typical distance from the sensor.
_AT_SENSOR = 0.002  # nearer than any sensor measures
_WITHIN_SENSOR = 0.02  # how far from its rays' meeting point a sensor may have its origin
_SAME_PLACE = 0.05  # a lidar on a car moves by this much during half a turn
_COARSEST = 0.01  # coordinates in steps this large hide the surfaces
_ROUNDS = 8  # of reweighting; the position has settled by then
_POLISHES = 3  # steps of `_Lines.straightened`
_THIRD_DIFFERENCE = np.array([-1.0, 3.0, -3.0, 1.0])
_ORDERED = 4  # times as far as its neighbor is a usual other point; 1 for points in no order
_PILED = 0.05  # of the neighbors coincide if about a quarter of the pixels are holes at one place
_SQUARES = 24  # along each side of the grid, to see which way the surface faces
_MOST_BACKS = 0.15  # of those squares; thin things and jumps turn a few over


class _Lines(NamedTuple):
    through: Vectors
    along: Vectors
    """Unit vectors."""
    runs: Vectors
    """The (4, n, 3) points that they come from."""

    def misses(self, position: Position | Vectors) -> Vectors:
        """The sine of the angle between each line and the way to `position`."""
        way = self.through - position
        cosines = _dot(way, self.along) ** 2 / np.maximum(_dot(way, way), np.finfo(float).tiny)
        return np.sqrt(np.maximum(1 - cosines, 0))

    def miss(self, position: Position | Vectors) -> float:
        """The median of `misses`."""
        return float(np.sort(self.misses(position))[len(self.along) // 2])

    def straightened(self, position: Vectors) -> "_Lines":
        """The lines without the error that the turn of the rays within a run gives them.

        This is a step of Gauss and Newton's method towards the position from which the third
        differences of the rays themselves vanish.
        """
        ways = self.runs - position
        weights = _THIRD_DIFFERENCE[:, None] / np.sqrt(_dot(ways, ways))
        aside = np.einsum("kn,kni->ni", weights, ways) / weights.sum(axis=0)[:, None]
        ahead = self.through - position
        along = ahead / np.linalg.norm(ahead, axis=1, keepdims=True)
        kept = np.isfinite(aside + along).all(axis=1)
        lines = _Lines((self.through + aside)[kept], along[kept], self.runs[:, kept])
        return lines if kept.any() else self

    def meeting_point(self) -> Vectors:
        """The point nearest to the lines, by least squares that is reweighted to ignore strays."""
        center = np.median(self.through, axis=0)
        position, weights = center, np.ones(len(self.along))
        across = np.eye(3) - self.along[:, :, None] * self.along[:, None, :]
        pulls = np.einsum("nij,nj->ni", across, self.through - center)
        for _ in range(_ROUNDS):
            matrix = np.einsum("n,nij->ij", weights, across)
            position = center + np.linalg.lstsq(matrix, weights @ pulls, rcond=None)[0]
            misses = self.misses(position)
            weights = 1 / (1 + (misses / max(np.median(misses), 1e-6)) ** 2) ** 2
        return position


class _Meeting(NamedTuple):
    """Where some lines come nearest to meeting."""

    lines: _Lines
    position: Vectors
    fan: float
    """The sine of the lines' median angle from their common direction."""
    doubt: float
    """The uncertainty of the position as a share of its distance. Parallel lines meet nowhere."""

    def distance(self, other: Position) -> float:
        """From `position` to `other`, as a share of the distance to the points."""
        reach = np.median(np.linalg.norm(self.lines.through - self.position, axis=1))
        return float(np.linalg.norm(self.position - other) / reach)

    def agrees_with(self, guesses: Sequence[Position]) -> Position | None:
        """The nearest of `guesses`, if it is as good as the same place."""
        guess = min(guesses, key=self.distance)
        return guess if self.distance(guess) <= self.doubt / 2 + _SAME_PLACE else None


def _meeting(lines: _Lines) -> _Meeting:
    position = lines.meeting_point()
    for _ in range(_POLISHES):
        straight = lines.straightened(position)
        position = straight.meeting_point()
    common = np.linalg.eigh(lines.along.T @ lines.along)[1][:, -1]
    fan = float(np.median(np.linalg.norm(np.cross(lines.along, common), axis=1)))
    miss = lines.miss(position)
    doubt = straight.miss(position) / fan if fan > _CLOSE and miss < _ASTRAY else np.inf
    return _Meeting(lines, position, fan, doubt)


def _meetings(points: NDArray[Any], near: Position | None = None) -> Iterator[list[_Meeting]]:
    """The meetings at each stride in turn."""
    for stride in _STRIDES:
        # Rays may be unevenly spaced along one axis, as a lidar's beams are, so both are tried.
        grids = points[:, ::stride], points.swapaxes(0, 1)[:, ::stride]
        wide = (grid for grid in grids if stride == 1 or grid.shape[1] >= _FEWEST_COLUMNS)
        yield [_meeting(lines) for grid in wide if (lines := _rough_lines(grid, _MANY_RUNS, near))]


def _is_confirmed(points: NDArray[Any], guesses: Sequence[Position]) -> bool:
    """Whether there is only one guess, and a few lines show that it is right."""
    lines = _rough_lines(points, _FEW_RUNS) if len(guesses) == 1 else None
    return lines is not None and lines.miss(guesses[0]) <= _CLOSE


def refined_sensor(points: NDArray[Any], rough: Position, guesses: Sequence[Position]) -> Position:
    """The sensor of a grid that was laid out around `rough`, and so may have faults.

    `rough` stays if the points leave doubt, or if it is one of `guesses` and they agree with it.
    """
    kept = [rough] if rough in guesses else []
    with np.errstate(all="ignore"):
        if _is_confirmed(points, kept):
            return rough
        for found in _meetings(points, rough):
            best = min(found, key=lambda meeting: meeting.doubt, default=None)
            if best and best.doubt <= _SURE:
                return (
                    rough if kept and best.agrees_with(kept) else _at_holes(points, best.position)
                )
    return rough


def find_sensor(points: NDArray[Any], guesses: Sequence[Position]) -> Position:
    """The one of `guesses` that fits the (H, W, 3) points best, or else the position that does.

    A cloud that shows nothing of its sensor gets the first guess that it does not contradict.
    """
    with np.errstate(all="ignore"):
        if _is_confirmed(points, guesses) or not _is_ordered(points):
            return guesses[0]
        meetings: list[_Meeting] = []
        best = None
        for found in _meetings(points):
            meetings += found
            if best := min(meetings, key=lambda meeting: meeting.doubt, default=None):
                if best.doubt <= _DOUBTFUL and (guess := best.agrees_with(guesses)):
                    return guess
                if best.doubt <= _SURE:
                    break
        if best and best.doubt <= _DOUBTFUL:
            return _at_holes(points, best.position)
        parallel = [meeting.lines for meeting in meetings[:1] if meeting.fan <= _PARALLEL]
        for guess in guesses:
            if all(lines.miss(guess) <= _ASTRAY for lines in parallel) and _could_see(
                points, guess
            ):
                return guess
    raise ValueError(
        "the sensor is not at the origin of these points, and they do not show where it is: pass "
        "its position as viewpoint=(x, y, z), or use RangeImage.from_heights if the rays are "
        "parallel"
    )


def seen_from(points: NDArray[Any], sensor: Position, limits: tuple[float, float]) -> NDArray[Any]:
    """The (..., 3) points relative to `sensor`; NaN at holes and at distances outside `limits`."""
    present = is_point(points)
    around = np.where(present[..., None], points, np.nan) - np.array(sensor)
    ranges = np.sqrt(_dot(around, around))
    nearest = 0.0
    if sensor != ORIGIN and present.any():
        typical = _typical(ranges[present])
        # A driver's (0, 0, 0) for "no return" lands on the sensor when the cloud is moved.
        nearest = _AT_SENSOR * typical
        rounding = np.finfo(points.dtype).eps if points.dtype.kind == "f" else 0
        if rounding * np.abs(sensor).max() > _COARSEST * typical:
            raise ValueError(
                f"{points.dtype} is too coarse for points this far from their origin: keep them in "
                "float64, or subtract the viewpoint before they are rounded"
            )
    refuse_all_outside(ranges, (nearest, np.inf), limits)
    around[(ranges < max(nearest, limits[0])) | (ranges > limits[1])] = np.nan
    return np.asarray(around, np.float32 if points.dtype == np.float32 else np.float64)


def is_point(points: NDArray[Any]) -> NDArray[np.bool_]:
    """Which entries of an (..., 3) array are no holes."""
    x, y, z = np.moveaxis(np.abs(points), -1, 0)
    largest = np.maximum(np.maximum(x, y), z)
    with np.errstate(invalid="ignore"):  # a file may hold signaling NaNs
        return np.asarray((largest > 0) & (largest < np.float64(_core.surface.NO_DATA_FROM)))


def _typical(ranges: Vectors) -> float:
    """The upper quartile of the distinct ranges, because most points may be holes at the sensor."""
    return float(np.quantile(np.unique(ranges[:: len(ranges) // _MANY_RUNS | 1]), 0.75))


def _at_holes(points: NDArray[Any], position: Vectors) -> Position:
    """`position`, or the point next to it at which the driver's holes have piled up."""
    present = points[is_point(points)]
    ranges = np.linalg.norm(present - position, axis=1)
    if ranges.min() < _WITHIN_SENSOR * _typical(ranges) and np.sum(ranges == ranges.min()) > 1:
        position = present[ranges.argmin()]
    return float(position[0]), float(position[1]), float(position[2])


def _dot(a: Vectors, b: Vectors) -> Vectors:
    return np.asarray(np.einsum("...i,...i", a, b))


@lru_cache(maxsize=8)
def _runs(height: int, width: int, count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows and the columns of up to `count` runs of four pixels, the same for every frame."""
    places = height * (width - 3)
    chosen = np.random.default_rng(0).choice(places, min(count, places), replace=False)
    rows, cols = np.divmod(chosen, width - 3)
    return rows, cols + np.arange(4)[:, None]


def _is_ordered(points: NDArray[Any]) -> bool:
    """Whether neighbors in the grid are much nearer to each other than any two points are.

    Holes that are piled at one place hide that order, but show the sensor, so they count as it.
    """
    grid = points if points.shape[1] >= points.shape[0] else points.swapaxes(0, 1)
    if grid.shape[1] < 4:
        return False
    pairs = grid[_runs(*grid.shape[:2], _MANY_RUNS)][:2].astype(np.float64)
    first, second = pairs[:, is_point(pairs).all(axis=0)]
    if len(first) < _FEWEST_LINES:
        return False
    near, far = (np.linalg.norm(first - other, axis=1) for other in (second, first[::-1]))
    return bool(np.median(far) > _ORDERED * np.median(near) or np.mean(near == 0) > _PILED)


def _rough_lines(points: NDArray[Any], count: int, near: Position | None = None) -> _Lines | None:
    """The third differences of the roughest among `count` runs along the rows, if enough are.

    A skipped column is rough too, but across the rays. `near`, a rough sensor, rules those out.
    """
    if points.shape[1] < 4:
        return None
    runs = points[_runs(*points.shape[:2], count)].astype(np.float64)
    steps = runs[1:] - runs[:-1]
    bumps = steps[0] - 2 * steps[1] + steps[2]
    heights = np.sqrt(_dot(bumps, bumps))
    roughness = heights / np.sqrt(np.sort(_dot(steps, steps), axis=0)[1])
    usable = is_point(runs).all(axis=0) & (roughness > _LEAST_ROUGHNESS) & (roughness < np.inf)
    lines = _Lines((runs[1] + runs[2]) / 2, bumps / heights[:, None], runs)
    kept = np.flatnonzero(usable if near is None else usable & (lines.misses(near) <= _ASTRAY))
    if len(kept) < _FEWEST_LINES:
        return None
    kept = kept[np.argsort(roughness[kept])[-_ROUGHEST:]]
    return _Lines(lines.through[kept], lines.along[kept], runs[:, kept])


def _could_see(points: NDArray[Any], position: Position) -> bool:
    """Whether `position` sees the surface as a sensor does: from one side, and not as a speck."""
    rows, cols = (max(1, side // _SQUARES) for side in points.shape[:2])
    coarse = points[::rows, ::cols].astype(np.float64)
    coarse[~is_point(coarse)] = np.nan
    corner = coarse[:-1, :-1]
    across, down = coarse[:-1, 1:] - corner, coarse[1:, :-1] - corner
    sides = _dot(np.cross(across, down), corner - position)
    fronts, backs = np.sum(sides > 0), np.sum(sides < 0)
    if fronts + backs < _FEWEST_LINES:
        return True
    seen = corner[np.isfinite(sides)]
    view = np.ptp(seen, axis=0).max() / np.median(np.linalg.norm(seen - position, axis=1))
    return bool(min(fronts, backs) <= _MOST_BACKS * (fronts + backs) and view > _NARROWEST)

"""The two geometries of a model: the space of the data, and the lattice of the units."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.support import checks

MAX_UNITS = _core.search.MAX_UNITS


class Space(NamedTuple):
    """A metric on (x − offset) / scale, with a weight on each feature's term."""

    metric: str = "euclidean"
    feature_weights: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    scale: NDArray[np.float64] | None = None

    @classmethod
    def checked(cls, metric: Any, feature_weights: Any, features: int) -> Self:
        weights = checks.weights("feature_weights", feature_weights, features)
        return cls(checks.choice("metric", metric, _core.search.METRICS), weights)

    def distances(self, a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
        """The distance from each row of `a` to the same row of `b`."""
        a, b = (np.require(rows, np.float64, ["C", "A"]) for rows in np.broadcast_arrays(a, b))
        return _core.learn.paired_distances(a, b, self)


class Lattice(NamedTuple):
    """Where the units of a map lie. A unit's index is its row-major position."""

    shape: tuple[int, ...]
    topology: str = "rectangular"
    connectivity: int = 8
    periodic: tuple[bool, ...] = (False, False)

    @classmethod
    def checked(cls, shape: Any, topology: Any, connectivity: Any, periodic: Any) -> Self:
        if isinstance(shape, str):
            raise ValueError(f"shape must be 'auto' or a tuple such as (10, 10); got {shape!r}")
        sides = tuple(checks.integer("shape", side, 1, MAX_UNITS) for side in _sequence(shape))
        wraps = _sequence(periodic) if np.iterable(periodic) else [periodic] * len(sides)
        if checks.integer("connectivity", connectivity, 0) not in (4, 8):
            raise ValueError(f"connectivity must be 4 or 8; got {connectivity}")
        lattice = cls(
            sides,
            checks.choice("topology", topology, ("rectangular", "hexagonal")),
            int(connectivity),
            tuple(checks.flag("periodic", wrap) for wrap in wraps),
        )
        _core.learn.check_lattice(lattice)
        return lattice

    @property
    def units(self) -> int:
        return math.prod(self.shape)

    def positions(self) -> NDArray[np.float64]:
        """Where each unit lies, (units, axes), with its nearest neighbors 1 away."""
        return _core.learn.positions(self).reshape(self.units, -1)

    def neighbor_pairs(self) -> NDArray[np.intp]:
        """Every pair of neighboring units, (pairs, 2), the lower index first."""
        return _core.learn.neighbor_pairs(self).reshape(-1, 2)


def _sequence(value: Any) -> list[Any]:
    return list(value) if np.iterable(value) else [value]

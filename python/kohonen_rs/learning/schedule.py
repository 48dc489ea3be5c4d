"""Values that fall during training, and the seeds of its parts."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from kohonen_rs import _core
from kohonen_rs.support import checks

_DEFAULT_SIGMA = {
    "gaussian": (0.25, 0.5),
    "bubble": (0.5, 1.0),
    "mexican_hat": (0.4, 0.8),
    "triangle": (0.6, 1.3),
}
"""For each neighborhood: the first sigma as a share of the longest side, and the last sigma."""
_MANY_FEATURES = 128
"""From here on a slightly wider last sigma buys much order for little quantization error."""


class Schedule(NamedTuple):
    """A path from a first value to a last one. Both are reached."""

    name: str
    first: float
    last: float
    decay: str

    @classmethod
    def checked(cls, name: str, ends: Any, decay: Any, high: float = math.inf) -> Self:
        """`ends` is (first, last), or one number for a value that stays the same."""
        pair = list(ends) if np.iterable(ends) and not isinstance(ends, str) else [ends, ends]
        if len(pair) != 2:
            raise ValueError(f"{name} must be a pair (first, last); got {ends!r}")
        first, last = (checks.number(name, end, 0, high) for end in pair)
        schedule = cls(name, first, last, checks.choice("decay", decay, _core.learn.DECAYS))
        schedule.at(0, 1)  # the core refuses ends that the decay cannot join
        return schedule

    def at(self, step: int, steps: int) -> float:
        return _core.learn.scheduled(self, step, steps)


def default_sigma(
    neighborhood: Any, shape: tuple[int, ...], features: int, ordered_start: bool
) -> tuple[float, float]:
    """A map's first and last radius. A start without order needs twice the reach to gain some."""
    name = checks.choice("neighborhood", neighborhood, _core.learn.NEIGHBORHOODS)
    share, last = _DEFAULT_SIGMA[name]
    if features >= _MANY_FEATURES:
        last *= 1.05
    return max(last, share * max(shape) * (1 if ordered_start else 2)), last


def derived_seed(seed: int, part: int) -> int:
    """A seed for one part of training, such as an epoch."""
    return (seed * 0x9E3779B97F4A7C15 + part * 0xD1342543DE82EF95) % 2**64

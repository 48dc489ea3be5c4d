"""Checks of arguments. Each returns the clean value, or raises an error that names the argument."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_INTEGER = 2**53


def integer(name: str, value: Any, low: int, high: int = _MAX_INTEGER) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if not low <= int(value) <= high:
        limit = f"at least {low}" if int(value) < low else f"at most {high}"
        raise ValueError(f"{name} must be {limit}; got {value}")
    return int(value)


def integer_or_auto(name: str, value: Any, low: int) -> int | None:
    """None stands for "auto"."""
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} must be an integer or 'auto'; got {value!r}")
    return None if isinstance(value, str) else integer(name, value, low)


def number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, float | Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    huge = isinstance(value, int) and abs(value) > sys.float_info.max
    if huge or not (low <= float(value) <= high and math.isfinite(value)):
        limits = f"from {low:g} to {high:g}" if high < math.inf else f"finite and at least {low:g}"
        raise ValueError(f"{name} must be {limits}; got {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def jobs(n_jobs: Any) -> int | None:
    return None if n_jobs is None else integer("n_jobs", n_jobs, -(2**31), 2**31)


def weights(name: str, values: Any, count: int) -> NDArray[np.float64] | None:
    """`count` finite weights that are not negative and not all zero, or None."""
    if values is None:
        return None
    try:
        if np.ma.is_masked(values):
            raise ValueError("some of its entries are masked")
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        array = np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},); got {array.shape}")
    if not (array.min() >= 0 and array.max() < np.inf):
        raise ValueError(f"{name} must be finite and not negative")
    with np.errstate(over="ignore"):
        if not array.sum() < np.inf:
            raise ValueError(f"{name} is too large: its sum overflows")
    if not array.any():
        raise ValueError(f"{name} must not be all zero: at least one weight must be positive")
    return array


def seed(random_state: Any) -> int:
    """One integer from anything that scikit-learn takes as `random_state`, or a `Generator`."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**32, dtype=np.int64))
    return integer("random_state", random_state, 0, 2**64 - 1)

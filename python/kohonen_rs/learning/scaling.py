"""The scalings that are stored with a model, so that no column outweighs the others."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.data import Table, as_table
from kohonen_rs.data.encoding import Encoding, Tails
from kohonen_rs.learning.statistics import NO_VALUES, Moments

FROM_MOMENTS = "standard", "minmax"
SCALES = *FROM_MOMENTS, "robust"

_ROUNDING = {np.dtype(np.float32): 5e-7, np.dtype(np.float64): 1e-13}
"""Values this close, relative to their size, differ by rounding alone: a few steps of float32, or
the few hundred steps of float64 that a long sum can gather."""
_SAMPLE_ROWS = 1 << 14
"""Enough to place a quartile within about 1% of the rows."""
_SAMPLE_VALUES = 1 << 22
_KNEE = 1.0
"""How far outside its quartiles a column stays linear, in distances between them. That is all of a
uniform column, and ±2 standard deviations of a normal one."""
_FARTHEST_STEP = 4.0
"""In standard deviations. A rare flag or category lies at most this far from the usual value."""


class Scaling(NamedTuple):
    """Distances are measured on (x − offset) / scale, both (features,)."""

    offset: NDArray[np.float64]
    scale: NDArray[np.float64]


def from_moments(scale: str, moments: Moments, table: Table) -> Scaling:
    """The "standard" or "minmax" scaling."""
    if not moments.weight.any():
        raise ValueError(NO_VALUES)
    low, high = (np.where(moments.weight > 0, end, 0.0) for end in (moments.low, moments.high))
    offset, spread = (low, high - low) if scale == "minmax" else (moments.mean, moments.deviation)
    # A constant column keeps its size, and rounding noise must stay as small as it is.
    noise = np.maximum(1, np.abs(high))
    spread = np.where(_differ(low, high, table.dtype), spread, np.where(high > low, noise, 1))
    spread = np.where(spread > 1e-300, spread, 1.0)
    return Scaling(offset, _with_categories(spread, moments.deviation, table.encoding))


def robust(plain: Table) -> tuple[Tails, Scaling]:
    """Where the tails of a table's features begin, and the standard scaling once they are short."""
    tails, moments = _short_tailed(plain)
    spread = np.maximum(moments.deviation, tails.width / _FARTHEST_STEP)
    return tails, Scaling(moments.mean, _with_categories(spread, moments.deviation, plain.encoding))


def categories_alone(plain: Table) -> Scaling:
    """For `scale=None`: numbers stay as they are, and categories are weighed against them."""
    deviation = _short_tailed(plain)[1].deviation
    spread = _with_categories(np.ones(len(deviation)), deviation, plain.encoding)
    return Scaling(np.zeros(len(deviation)), spread)


def _short_tailed(plain: Table) -> tuple[Tails, Moments]:
    """The tails of a sample, and its moments with those compressed. Wild cells hardly count."""
    encoding = plain.encoding.with_tails(None)
    count = max(256, min(_SAMPLE_ROWS, _SAMPLE_VALUES // encoding.features))
    rows, weights = plain.sample(count, 0)
    sample = np.asfortranarray(encoding.encode(plain.take(rows)), np.float64)
    if np.isinf(sample).any():
        raise ValueError(f"{plain.name} contains infinity")
    tails = Tails(*np.array([_tail(column, weights, plain.dtype) for column in sample.T]).T.copy())
    short = encoding.with_tails(tails).compressed(sample).clip(*tails.usual_range())
    moments = Moments.of(as_table(short).weighted(weights))
    if not moments.weight.any():
        raise ValueError(NO_VALUES)
    return tails, moments


def _tail(column: NDArray[np.float64], weights: Any, dtype: Any) -> tuple[float, float, float]:
    """One feature's knees and width, as in `Tails`."""
    present = ~np.isnan(column)
    values, weights = column[present], None if weights is None else weights[present]
    if not len(values):
        return -np.inf, np.inf, 1.0
    first, third = _quantiles(values, weights, [0.25, 0.75])
    if _differ(first, third, dtype):
        width = third - first
    elif (others := _differ(values, first, dtype)).any():
        # Most values are equal, often 0. The rest then say what a usual step is.
        steps = np.abs(values[others] - first)
        width = _quantiles(steps, None if weights is None else weights[others], [0.5])[0]
    else:
        width = max(1.0, abs(first))
    return first - _KNEE * width, third + _KNEE * width, width


def _quantiles(values: NDArray[np.float64], weights: Any, shares: list[float]) -> Any:
    if weights is None:
        return np.quantile(values, shares, method="inverted_cdf")
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]]


def _differ(a: Any, b: Any, dtype: Any) -> Any:
    """Whether by more than rounding."""
    with np.errstate(over="ignore"):
        # A float32 column of a float64 table shows by fractions that float32 holds exactly.
        single = (np.float32(a) == a) & (np.float32(b) == b) & ((a - b) % 1 != 0)
    share = np.where(single, _ROUNDING[np.dtype(np.float32)], _ROUNDING[dtype])
    return np.abs(a - b) > share * np.maximum(np.abs(a), np.abs(b))


def _with_categories(
    spread: NDArray[np.float64], deviation: NDArray[np.float64], encoding: Encoding
) -> NDArray[np.float64]:
    """`spread`, set so that each category's features together vary as much as a typical number."""
    if not encoding.categories:
        return spread
    is_number = ~np.isin(encoding.column_of, list(encoding.categories))
    varying = (deviation / spread)[is_number & (deviation > 0)]
    typical, spread = np.median(varying) if len(varying) else 1.0, spread.copy()
    for at in encoding.categories:
        own = encoding.features_of(at)
        # Two different values lie √2 apart before scaling.
        together = max(float(np.linalg.norm(deviation[own])), np.sqrt(2) / _FARTHEST_STEP)
        spread[own] = together / typical
    return spread

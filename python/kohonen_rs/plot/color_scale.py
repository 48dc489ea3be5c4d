"""Color scales that suit skewed values."""

from functools import partial

import numpy as np
from matplotlib.colors import FuncNorm, Normalize

from kohonen_rs.data.convert import Floats

_FAR_OUT = 3.0
"""Tukey's outer fence, in distances between the quartiles. A normal sample stays inside it."""
_STOPS = 21


def color_scale(values: Floats) -> Normalize:
    """Linear, unless some values lie far out and would leave the others a single color.

    Half of the scale then goes by rank, and the other half is linear up to the fences.
    """
    known = values[np.isfinite(values)].astype(np.float64)
    if not len(known):
        return Normalize(0, 1)
    ranks = np.linspace(0, 1, _STOPS)
    stops = np.quantile(known, ranks)
    first, third = np.quantile(known, [0.25, 0.75])
    fenced = stops.clip(first - _FAR_OUT * (third - first), third + _FAR_OUT * (third - first))
    if first == third or np.array_equal(fenced, stops):
        return Normalize(stops[0], stops[-1])
    shades = (ranks + (fenced - fenced[0]) / np.ptp(fenced)) / 2
    stops, distinct = np.unique(stops, return_index=True)
    shades = shades[distinct]
    both_ways = partial(np.interp, xp=stops, fp=shades), partial(np.interp, xp=shades, fp=stops)
    return FuncNorm(both_ways, stops[0], stops[-1])

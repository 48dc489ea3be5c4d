"""Color scales that suit skewed values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import FuncNorm, Normalize

from kohonen_rs.data.convert import Floats
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.learning.scaling import tails_of


def color_scale(values: Floats) -> Normalize:
    """Linear, unless the values have a tail, which is then compressed as by `scale="robust"`.

    Wild values get the color at the end, and leave the others all the rest.
    """
    known = values[np.isfinite(values)].astype(np.float64).reshape(-1, 1)
    if not len(known):
        return Normalize(0, 1)
    tails = tails_of(known, None, np.dtype(np.float64))
    if tails.low[0] <= known.min() and known.max() <= tails.high[0]:
        return Normalize(known.min(), known.max())
    alone = Encoding(1, tails=tails)
    shown = alone.restored(alone.compressed(known).clip(*tails.usual_range()))
    both_ways = partial(_of_any_shape, alone.compressed), partial(_of_any_shape, alone.restored)
    return FuncNorm(both_ways, shown.min(), shown.max())


def _of_any_shape(change: Callable[[Floats], Floats], values: Any) -> Floats:
    return change(np.array(values, np.float64).reshape(-1, 1)).reshape(np.shape(values))

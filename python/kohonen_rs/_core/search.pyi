from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.learning.geometry import Space

_Table = NDArray[np.floating[Any]]

MAX_UNITS: int
METRICS: tuple[str, ...]

class Searcher:
    def __init__(self, codebook: _Table, space: Space) -> None: ...
    def nearest(
        self, data: _Table, k: int, measure: bool, n_jobs: int | None
    ) -> tuple[NDArray[np.intp], NDArray[np.float64] | Any]: ...

def as_units(data: _Table, space: Space) -> NDArray[np.float64]: ...

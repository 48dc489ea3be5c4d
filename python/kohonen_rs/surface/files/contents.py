"""What the readers of range files return."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from kohonen_rs.surface.files.georeference import Georeference
from kohonen_rs.surface.viewpoint import ORIGIN, Position


class Contents(NamedTuple):
    """The values in a file, and what it says about them."""

    values: NDArray[Any]
    """As stored, masked where the file has no data: (H, W), (H, W, 3) or a sweep's (n, 3)."""
    georeference: Georeference | None = None
    sensors: tuple[Position, ...] = (ORIGIN,)
    """Where the sensor may be, the likeliest first."""
    is_sweep: bool = False
    rings: NDArray[Any] | None = None
    """The beam of each point of a sweep."""
    advice: str = ""
    """What to add to the error if the points turn out to be no sweep."""


class UnsuitableError(Exception):
    """The file is sound, but holds no range image."""

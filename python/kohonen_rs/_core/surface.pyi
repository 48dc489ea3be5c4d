import numpy as np
from numpy.typing import NDArray

from kohonen_rs.surface.features import Outputs, SurfaceFeatures
from kohonen_rs.surface.image import Noise, RangeImage

NO_DATA_FROM: float
MIN_WINDOW: int
MAX_WINDOW: int

def estimate_noise(image: RangeImage) -> list[float]: ...
def points(image: RangeImage) -> NDArray[np.float64]: ...
def features(
    image: RangeImage, noise: Noise, window: int, curvature: str, out: Outputs, n_jobs: int | None
) -> None: ...
def edges(features: SurfaceFeatures, n_jobs: int | None) -> NDArray[np.uint8]: ...
def surface_types(features: SurfaceFeatures, n_jobs: int | None) -> NDArray[np.uint8]: ...

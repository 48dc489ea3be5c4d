import numpy as np
import pytest
from skimage import data


@pytest.fixture(scope="session")
def photo():
    """256×256 pixels of a portrait by NASA. It is one tile."""
    return np.ascontiguousarray(data.astronaut()[20:276, 100:356])


@pytest.fixture(scope="session")
def wide_photo():
    """Two rows of two tiles."""
    picture = data.astronaut()[:300]
    return np.hstack([picture, picture[:, ::-1], picture[:, :100]])


@pytest.fixture(scope="session")
def page():
    """Black print on white."""
    from scipy.ndimage import uniform_filter

    scan = data.page().astype(float)
    return scan > uniform_filter(scan, 25) - 15

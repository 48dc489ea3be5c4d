"""How close a decoded image is, and JPEG as the yardstick."""

import io
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kohonen_rs.codec.pictures.pillow_images import saved

Bytes = NDArray[np.uint8]

# SSIM as in scikit-image's `structural_similarity`: the side of its window in pixels, and the two
# shares of the range that keep its ratios finite (Wang, Bovik, Sheikh and Simoncelli, 2004).
_WINDOW = 7
_K1, _K2 = 0.01, 0.03
_LUMA_WEIGHTS = 0.299, 0.587, 0.114  # ITU-R BT.601, as in JPEG
_STRIP_ROWS = 64


def psnr(original: Bytes, decoded: Bytes) -> float:
    """The peak signal-to-noise ratio of two 8-bit images, in decibels."""
    strips = _strips(original, decoded, overlap=0)
    error = (
        sum(int(np.square(a.astype(np.int32) - b).sum(dtype=np.int64)) for a, b in strips)
        / original.size
    )
    return 10 * math.log10(255**2 / error) if error else math.inf


def ssim(original: Bytes, decoded: Bytes) -> float:
    """The mean structural similarity of the luma, over 7×7 windows. NaN for a smaller image."""
    height, width = (side - _WINDOW + 1 for side in original.shape[:2])
    if min(height, width) < 1:
        return math.nan
    strips = _strips(original, decoded, overlap=_WINDOW - 1)
    return float(sum(_similarities(a, b).sum() for a, b in strips) / (height * width))


def to_jpeg(pixels: Bytes, quality: int) -> bytes:
    """A baseline JPEG file with optimized Huffman codes."""
    return saved(pixels, "JPEG", quality=quality, optimize=True)


def from_jpeg(data: bytes) -> Bytes:
    """The pixels of a JPEG file."""
    return np.asarray(Image.open(io.BytesIO(data)))


def _strips(a: Bytes, b: Bytes, overlap: int) -> Iterator[tuple[Bytes, Bytes]]:
    """The two images a few rows at a time, which keeps the work in the cache."""
    for top in range(0, len(a) - overlap, _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS + overlap)
        yield a[rows], b[rows]


def _similarities(original: Bytes, decoded: Bytes) -> NDArray[np.float64]:
    from scipy.ndimage import uniform_filter

    def mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
        reach = _WINDOW // 2
        return np.asarray(uniform_filter(values, _WINDOW)[reach:-reach, reach:-reach])

    a, b = (x @ list(_LUMA_WEIGHTS) if x.ndim == 3 else x / 1.0 for x in (original, decoded))
    mean_a, mean_b = mean(a), mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    covariance, variances = mean(a * b) - product, mean(a * a + b * b) - squares
    # Scaling the second constant down stands for scaling the variances up to unbiased ones.
    c1, c2 = (_K1 * 255) ** 2, (_K2 * 255) ** 2 * (1 - 1 / _WINDOW**2)
    return (2 * product + c1) / (squares + c1) * (2 * covariance + c2) / (variances + c2)

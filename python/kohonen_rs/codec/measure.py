"""How close a decoded image is, and JPEG as the yardstick."""

import io
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Bytes = NDArray[np.uint8]


def psnr(original: Bytes, decoded: Bytes) -> float:
    """The peak signal-to-noise ratio of two 8-bit images, in decibels."""
    error = float(np.mean(np.square(original.astype(np.float32) - decoded), dtype=np.float64))
    return 10 * math.log10(255**2 / error) if error else math.inf


def ssim(original: Bytes, decoded: Bytes) -> float:
    """The mean structural similarity of the luma, over 7×7 windows. NaN for a smaller image."""
    from scipy.ndimage import uniform_filter

    if min(original.shape[:2]) < 7:
        return math.nan

    def mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(uniform_filter(values, 7)[3:-3, 3:-3])

    a, b = (x @ [0.299, 0.587, 0.114] if x.ndim == 3 else x / 1.0 for x in (original, decoded))
    mean_a, mean_b = mean(a), mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    covariance, variances = mean(a * b) - product, mean(a * a + b * b) - squares
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2 * 48 / 49
    brightness = (2 * product + c1) / (squares + c1)
    return float(np.mean(brightness * (2 * covariance + c2) / (variances + c2)))


def to_jpeg(pixels: Bytes, quality: int) -> bytes:
    """A baseline JPEG file with optimised Huffman codes."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality, optimize=True)
    return buffer.getvalue()


def from_jpeg(data: bytes) -> Bytes:
    """The pixels of a JPEG file."""
    return np.asarray(Image.open(io.BytesIO(data)))

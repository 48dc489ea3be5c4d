"""Samples with the metadata that says what they mean."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]

SAMPLE_TYPES = tuple(map(np.dtype, ("bool", "uint8", "uint16", "int16", "float32")))

_HUGE_PAGE_BYTES = 2 << 20  # on Linux, for x86-64 and most of ARM


class Picture(NamedTuple):
    """One picture, apart from any file format."""

    pixels: Pixels
    """(H, W) or (H, W, channels), of one of `SAMPLE_TYPES`."""
    metadata: dict[str, bytes]
    """Entries under the names of `metadata.DESCRIPTIONS`."""
    alpha: bool | None = None
    """Whether the last channel is alpha. None leaves that to the shape, as in `encode`."""
    left_out: tuple[str, ...] = ()
    """What the source had and this picture has not, in words for the user."""


class TooManyPixelsError(ValueError):
    """A file's header claims more pixels than the caller allows."""


def check_size(height: int, width: int, max_pixels: int | None) -> None:
    """Refuse a picture before its samples are allocated."""
    if max_pixels is not None and height * width > max_pixels:
        raise TooManyPixelsError(f"it has over {max_pixels} pixels")


def fitted(picture: Picture) -> Picture:
    """The picture with the same values in one of `SAMPLE_TYPES`, or `ValueError`."""
    samples = picture.pixels
    if (own := samples.dtype.newbyteorder("=")) in SAMPLE_TYPES:
        return picture._replace(pixels=samples.astype(own, copy=False))
    candidates = {"i": ("uint16", "int16"), "u": ("uint16",), "f": ("float32",)}
    for name in candidates.get(own.kind, ()):
        with np.errstate(over="ignore"):
            converted = samples.astype(name)
        if np.array_equal(converted, samples, equal_nan=True):
            change = f"the sample type {own} (the same values are stored as {name})"
            return picture._replace(pixels=converted, left_out=(*picture.left_out, change))
    raise ValueError(f"its samples are {own}, and neither 16 bits nor float32 hold them exactly")


def empty_pixels(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Pixels:
    """`np.empty`, but on huge pages if the pixels fill at least half of one.

    Touching fresh memory in pages of 4 KiB can take as long as decoding a photo into it. NumPy
    asks for huge pages only for an array of two or more, and only aligned parts of it get them.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_PAGE_BYTES // 2:
        return np.empty(shape, dtype)
    memory = np.empty(size + 2 * _HUGE_PAGE_BYTES, np.uint8)
    start = -memory.ctypes.data % _HUGE_PAGE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def has_alpha(shape: tuple[int, ...], dtype: np.dtype[Any], alpha: bool | None) -> bool:
    """Whether the last channel of such a picture is alpha."""
    return shape[2:] in ((2,), (4,)) and dtype.kind in "bu" if alpha is None else alpha


def to_8_bits(pixels: Pixels) -> NDArray[np.uint8]:
    """The same brightness in 0 to 255, of bool, uint8 or uint16 samples."""
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    return np.asarray(pixels >> 8 if pixels.itemsize == 2 else pixels, np.uint8)


def without_lone_channel(pixels: Pixels) -> Pixels:
    """(H, W) in place of (H, W, 1)."""
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels

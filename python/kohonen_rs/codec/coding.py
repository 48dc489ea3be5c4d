"""Encoding and decoding: the arguments are checked here, and the work is done in Rust."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from kohonen_rs._core import codec as _core
from kohonen_rs.codec.pictures import Picture, Pixels, from_pillow
from kohonen_rs.support import checks

MAX_PIXELS: int = _core.MAX_PIXELS

_DTYPES: dict[int, np.dtype[Any]] = {1: np.dtype(bool), 8: np.dtype("u1"), 16: np.dtype("u2")}
_BITS = {("b", 1): 1, ("u", 1): 8, ("u", 2): 16}
_DEFAULT_QUALITY = 75

Data = bytes | bytearray | memoryview | NDArray[np.uint8]


class Info(NamedTuple):
    """What the header of a file says."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    metadata: dict[str, bytes]


class _Request(NamedTuple):
    goal: str
    amount: float
    block: int
    units: int
    tune: str
    effort: int


def encode(
    image: ArrayLike | Image.Image,
    quality: float | None = None,
    *,
    psnr: float | None = None,
    max_bytes: int | None = None,
    lossless: bool | None = None,
    method: Literal["pyramid", "blocks"] = "pyramid",
    tune: Literal["ssim", "psnr"] | None = None,
    effort: int = 5,
    block: int | None = None,
    units: int | None = None,
    metadata: Mapping[str, bytes] | None = None,
    n_jobs: int | None = None,
) -> bytes:
    """Compress an image to the bytes of a `.koh` file.

    Give at most one of `quality`, `psnr`, `max_bytes`, `lossless=True` and `method="blocks"`.
    Alpha is always kept exactly.

    Parameters
    ----------
    image : (H, W) or (H, W, 1 to 4) array of bool, uint8 or uint16, or a Pillow image
        Two channels are gray and alpha, four are RGBA. A memory map is read a tile at a time.
    quality : from 1 to 100, default 75
        Gives photos about the PSNR that JPEG gives at the same number. Black-and-white and 16-bit
        images stay exact unless `lossless=False`, and from 75 so do icons of up to 48×48 pixels.
    psnr : decibels
        The least PSNR over the color channels. It is always met, losslessly if need be.
    max_bytes : int
        The largest size of the file.
    method : "pyramid" or "blocks"
        "blocks" trains `units` units (default 8) on the image's squares of `block` pixels a side
        (default 4), and stores one winner for each square.
    tune : "ssim" or "psnr"
        "ssim" keeps faint texture, and is the default unless `psnr` is given.
    effort : from 1 (fastest) to 9 (smallest)
    metadata : names and bytes to store
        By default a Pillow image's color profile, EXIF data and resolution.
    """
    picture = _as_picture(image)
    goal, amount = _goal(quality, psnr, max_bytes, lossless, method)
    if method != "blocks" and (block is not None or units is not None):
        raise ValueError('block and units belong to method="blocks"')
    usual_tune = "ssim" if psnr is None else "psnr"
    request = _Request(
        goal,
        amount,
        block=checks.integer("block", 4 if block is None else block, 1),
        units=checks.integer("units", 8 if units is None else units, 1),
        tune=checks.choice("tune", usual_tune if tune is None else tune, ("ssim", "psnr")),
        effort=checks.integer("effort", effort, 1, 9),
    )
    entries = _entries(picture.metadata if metadata is None else metadata)
    samples, bits = _as_bytes(picture.pixels)
    return _core.encode(
        samples, bits, request, picture.pixels.ndim == 3, entries, checks.jobs(n_jobs)
    )


def info(data: Data, *, max_pixels: int | None = None) -> Info:
    """The shape, dtype and metadata of a file, without decoding it."""
    limit = (
        sys.maxsize if max_pixels is None else checks.integer("max_pixels", max_pixels, 1, 2**63)
    )
    shape, bits, entries = _core.describe(_as_buffer(data), limit)
    return Info(tuple(shape), _DTYPES[bits], dict(entries))


def decode(
    data: Data,
    region: Sequence[int] | None = None,
    *,
    out: Pixels | None = None,
    max_pixels: int | None = MAX_PIXELS,
    n_jobs: int | None = None,
) -> Pixels:
    """The image in the bytes of a `.koh` file, with the shape and dtype that it had.

    Truncated or damaged data raises `ValueError`.

    Parameters
    ----------
    region : (top, left, height, width)
        Decode this part only, from the tiles that it needs.
    out : a C-contiguous array, such as a memory map
        Filled a tile at a time, and returned.
    max_pixels : int or None
        A larger image is refused before anything is allocated.
    """
    buffer = _as_buffer(data)
    shape, dtype, _ = info(buffer, max_pixels=max_pixels)
    area = (0, 0, shape[0], shape[1]) if region is None else _area(region, shape)
    shape = (*area[2:], *shape[2:])
    if out is None:
        if math.prod(shape) * dtype.itemsize > sys.maxsize:
            raise MemoryError(f"cannot allocate an image of shape {shape}")
        out = np.empty(shape, dtype)
    else:
        _check_output(out, shape, dtype, buffer)
    _core.decode_into(buffer, area, np.asarray(out).reshape(-1).view(np.uint8), checks.jobs(n_jobs))
    return out


def palette(
    image: ArrayLike | Image.Image,
    n_colors: int = 256,
    *,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> tuple[NDArray[np.uint8], Pixels]:
    """Reduce an image to at most `n_colors` colors (1 to 256) by competitive learning.

    Returns `(indices, palette)`, so that `palette[indices]` has the image's shape and dtype. An
    image that has no more colors than that keeps them exactly.
    """
    pixels = _as_picture(image).pixels
    samples, bits = _as_bytes(pixels)
    n_colors, seed = checks.integer("n_colors", n_colors, 1, 256), checks.seed(random_state)
    indices = np.empty(pixels.shape[:2], np.uint8)
    colors = _core.palette(samples, bits, n_colors, seed, indices, checks.jobs(n_jobs))
    return indices, np.array(colors, _DTYPES[bits]).reshape(-1, *pixels.shape[2:])


def _as_picture(image: ArrayLike | Image.Image) -> Picture:
    if isinstance(image, Image.Image):
        return from_pillow(image)
    if isinstance(image, np.ma.MaskedArray):
        raise TypeError("image is a masked array: fill it, or pass the mask as an alpha channel")
    return Picture(np.asarray(image), {})


def _as_bytes(pixels: Pixels) -> tuple[NDArray[np.uint8], int]:
    """A view of the shape (H, W, channels, bytes of a sample), and the bits of a sample."""
    bits = _BITS.get((pixels.dtype.kind, pixels.dtype.itemsize))
    if bits is None:
        raise TypeError(f"image must be of dtype bool, uint8 or uint16, not {pixels.dtype}")
    if pixels.ndim not in (2, 3) or np.atleast_3d(pixels).shape[2] > 4 or pixels.size == 0:
        raise ValueError(
            f"image must have the shape (H, W) or (H, W, 1 to 4) and a pixel, not {pixels.shape}"
        )
    samples = np.atleast_3d(pixels)[..., np.newaxis].view(np.uint8)
    return (samples if pixels.dtype.isnative else samples[..., ::-1]), bits


def _as_buffer(data: Data) -> NDArray[np.uint8]:
    try:
        return np.frombuffer(data, np.uint8)
    except (TypeError, ValueError, BufferError) as error:
        kind = type(data).__name__
        raise TypeError(f"data must be the contiguous bytes of a .koh file, not {kind}") from error


def _goal(
    quality: float | None,
    psnr: float | None,
    max_bytes: int | None,
    lossless: bool | None,
    method: str,
) -> tuple[str, float]:
    checks.choice("method", method, ("pyramid", "blocks"))
    lossless = None if lossless is None else checks.flag("lossless", lossless)
    given = {
        "quality": quality is not None,
        "psnr": psnr is not None,
        "max_bytes": max_bytes is not None,
        "lossless": lossless,
        'method="blocks"': method == "blocks",
    }
    if len(names := [name for name, is_given in given.items() if is_given]) > 1:
        raise ValueError(f"{' and '.join(names)} cannot be combined: each sets the file's size")
    if psnr is not None:
        exact = isinstance(psnr, float) and psnr == math.inf
        return ("lossless", 0) if exact else ("psnr", checks.number("psnr", psnr))
    if max_bytes is not None:
        return "max_bytes", checks.integer("max_bytes", max_bytes, 1, 2**63)
    if lossless or method == "blocks":
        return ("lossless" if lossless else "blocks"), 0
    amount = checks.number("quality", _DEFAULT_QUALITY if quality is None else quality, 1, 100)
    return ("quality" if lossless is None else "lossy"), amount


def _entries(metadata: Mapping[str, bytes]) -> list[tuple[str, bytes]]:
    if not isinstance(metadata, Mapping) or not all(
        isinstance(name, str) and isinstance(value, bytes) for name, value in metadata.items()
    ):
        raise TypeError("metadata must map names (str) to bytes")
    return list(metadata.items())


def _area(region: Sequence[int], shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    if np.shape(region) != (4,):
        raise ValueError(f"region must be (top, left, height, width), not {region!r}")
    top, left, height, width = (checks.integer("each part of region", part, 0) for part in region)
    if not (0 < height <= shape[0] - top and 0 < width <= shape[1] - left):
        raise ValueError(
            f"region {top, left, height, width} is empty or leaves the image of shape {shape}"
        )
    return top, left, height, width


def _check_output(
    out: Pixels, shape: tuple[int, ...], dtype: np.dtype[Any], data: NDArray[np.uint8]
) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if (out.shape, out.dtype) != (shape, dtype):
        raise ValueError(f"out must be {shape} of {dtype}, not {out.shape} of {out.dtype}")
    if not (out.flags.c_contiguous and out.flags.writeable) or np.may_share_memory(out, data):
        raise ValueError("out must be writable, C-contiguous and apart from data")

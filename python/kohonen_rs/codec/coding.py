"""Encoding and decoding: the arguments are checked here, and the work is done in Rust."""

import math
import sys
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from kohonen_rs._core import codec as _core
from kohonen_rs.codec.pictures import Picture, Pixels, from_pillow, no_data_value
from kohonen_rs.codec.source import Data, Source, opened
from kohonen_rs.support import checks

MAX_PIXELS: int = _core.MAX_PIXELS

_DEFAULT_QUALITY = 75
_FACTORS = [2**halvings for halvings in range(_core.MOST_HALVINGS + 1)]


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    metadata: dict[str, bytes]


class Info(_Header):
    """What the header of a file says. It unpacks to `shape, dtype, metadata`.

    `alpha` tells whether the last channel is alpha.
    """

    alpha: bool = False


class _Request(NamedTuple):
    goal: str
    amount: float
    block: int
    units: int
    tune: str | None
    effort: int
    alpha: bool | None
    hole: float | None


def encode(
    image: ArrayLike | Image.Image,
    quality: float | None = None,
    *,
    psnr: float | None = None,
    max_bytes: int | None = None,
    max_error: float | None = None,
    lossless: bool | None = None,
    method: Literal["pyramid", "blocks"] = "pyramid",
    tune: Literal["perceptual", "ssim", "psnr"] | None = None,
    effort: int = 5,
    block: int | None = None,
    units: int | None = None,
    alpha: bool | None = None,
    hole: float | None = None,
    metadata: Mapping[str, bytes] | None = None,
    n_jobs: int | None = None,
) -> bytes:
    """Compress an image to the bytes of a `.koh` file.

    Give at most one of `quality`, `psnr`, `max_bytes`, `max_error`, `lossless=True` and
    `method="blocks"`. Alpha is always kept exactly.

    Parameters
    ----------
    image : (H, W) or (H, W, channels) array, or a Pillow image
        Of bool, uint8, uint16, int16 or float32. A memory map is read a tile at a time.
    quality : from 1 to 100, default 75
        On the scale of JPEG. Unless `lossless=False`, only 8-bit gray and RGB pictures lose
        anything, and not if they are masks or labels, or drawings of which loss would save
        less than a quarter.
    psnr : decibels
        The least PSNR over the color channels. It is always met, losslessly if need be.
    max_bytes : int
        The largest size of the file.
    max_error : float
        No sample is further off. Holes stay holes, and no other sample becomes one: NaN, 0 in
        unsigned data, and a code such as -9999 that lies far from all other samples.
    method : "pyramid" or "blocks"
        "blocks" trains `units` units (default 8) on the image's squares of `block` pixels a side
        (default 4), and stores one winner for each square.
    tune : "perceptual", "ssim" or "psnr"
        What counts as error in an 8-bit picture. By default "perceptual", or "psnr" with `psnr`.
    effort : from 1 (fastest) to 9 (smallest)
    alpha : bool
        Whether the last channel is alpha. By default it is in 2 or 4 channels without a sign.
    hole : float
        A further value that marks holes. It makes the image count as measurements. By default
        the no-data value in the metadata of a GeoTIFF.
    metadata : names and bytes to store
        By default those of a Pillow image, such as its color profile.
    """
    picture = _as_picture(image)
    goal, amount = _goal(quality, psnr, max_bytes, max_error, lossless, method)
    if method != "blocks" and (block is not None or units is not None):
        raise ValueError('block and units belong to method="blocks"')
    if not isinstance(tune, str | None):
        raise TypeError(f"tune must be a name; got {tune!r}")
    if not isinstance(hole, Real | None):
        raise TypeError(f"hole must be a number; got {hole!r}")
    entries = _entries(picture.metadata if metadata is None else metadata)
    samples, dtype = _as_bytes(picture.pixels)
    request = _Request(
        goal,
        amount,
        block=checks.integer("block", 4 if block is None else block, 1),
        units=checks.integer("units", 8 if units is None else units, 1),
        tune=tune,
        effort=checks.integer("effort", effort, 1),
        alpha=picture.alpha if alpha is None else checks.flag("alpha", alpha),
        hole=no_data_value(dict(entries), picture.pixels.dtype) if hole is None else float(hole),
    )
    return _core.encode(
        samples, dtype, request, picture.pixels.ndim == 3, entries, checks.jobs(n_jobs)
    )


def info(data: Data, *, max_pixels: int | None = None) -> Info:
    """The shape, dtype and metadata of a file, from its header alone.

    `data` is the file's bytes, its path, or a binary file that can seek.
    """
    with opened(data) as source:
        shape, dtype, alpha, entries = _core.describe(_start(source, max_pixels))
    described = Info(tuple(shape), np.dtype(dtype), dict(entries))
    described.alpha = alpha
    return described


def decode(
    data: Data,
    region: Sequence[int] | None = None,
    *,
    reduce: int = 1,
    out: Pixels | None = None,
    max_pixels: int | None = MAX_PIXELS,
    n_jobs: int | None = None,
) -> Pixels:
    """The image in a `.koh` file, with the shape and dtype that it had.

    Truncated or damaged data raises `ValueError`.

    Parameters
    ----------
    data : the file's bytes, its path, or a binary file that can seek
        Only the header and the tiles that are needed are read.
    region : (top, left, height, width)
        Decode this part only. It is in the pixels of the full image.
    reduce : 1, 2, 4 or 8
        Divide the height and the width by this, rounding up. Photos then decode faster.
    out : a C-contiguous array, such as a memory map
        Filled a tile at a time, and returned. For 8-bit RGB it may have a fourth channel, which
        becomes 255.
    max_pixels : int or None
        A larger image is refused before anything is allocated.
    """
    if checks.integer("reduce", reduce, 1) not in _FACTORS:
        raise ValueError(f"reduce must be one of {_FACTORS}; got {reduce}")
    wanted = None if region is None else _area(region), _FACTORS.index(reduce)
    with opened(data) as source:
        start = _start(source, max_pixels)
        sides, name, spans = _core.plan(start, wanted)
        parts = [(offset, source.read(offset, size)) for offset, size in spans]
    shape, dtype = tuple(sides), np.dtype(name)
    if out is None:
        if math.prod(shape) * dtype.itemsize > sys.maxsize:
            raise MemoryError(f"cannot allocate an image of shape {shape}")
        out = np.empty(shape, dtype)
    else:
        _check_output(out, shape, dtype, [start[0], *(part for _, part in parts)])
    samples = np.asarray(out).reshape(-1).view(np.uint8)
    _core.decode_into(start, wanted, parts, samples, out.shape != shape, checks.jobs(n_jobs))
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
    image that has no more colors than that keeps them exactly. Clear pixels stay clear, and opaque
    ones opaque.
    """
    pixels = _as_picture(image).pixels
    samples, dtype = _as_bytes(pixels)
    n_colors, seed = checks.integer("n_colors", n_colors, 1), checks.seed(random_state)
    indices = np.empty(pixels.shape[:2], np.uint8)
    colors = _core.palette(samples, dtype, n_colors, seed, indices, checks.jobs(n_jobs))
    return indices, np.array(colors, dtype).reshape(-1, *pixels.shape[2:])


def _as_picture(image: ArrayLike | Image.Image) -> Picture:
    if isinstance(image, Image.Image):
        return from_pillow(image)
    if isinstance(image, np.ma.MaskedArray):
        raise TypeError("image is a masked array: fill it, or pass the mask as an alpha channel")
    return Picture(np.asarray(image), {})


def _as_bytes(pixels: Pixels) -> tuple[NDArray[np.uint8], str]:
    """A view of the shape (H, W, channels, bytes of a sample), and the name of the dtype."""
    if (dtype := pixels.dtype.name) not in _core.DTYPES:
        raise TypeError(f"image must be of a dtype in {_core.DTYPES}, not {pixels.dtype}")
    if pixels.ndim not in (2, 3):
        raise ValueError(
            f"image must have the shape (H, W) or (H, W, channels), not {pixels.shape}"
        )
    samples = np.atleast_3d(pixels)[..., np.newaxis].view(np.uint8)
    return (samples if pixels.dtype.isnative else samples[..., ::-1]), dtype


def _start(source: Source, max_pixels: int | None) -> tuple[NDArray[np.uint8], int, int]:
    """What the core needs to open a file."""
    limit = sys.maxsize if max_pixels is None else max_pixels
    return source.header(), source.size, checks.integer("max_pixels", limit, 1, 2**63)


def _goal(
    quality: float | None,
    psnr: float | None,
    max_bytes: int | None,
    max_error: float | None,
    lossless: bool | None,
    method: str,
) -> tuple[str, float]:
    checks.choice("method", method, ("pyramid", "blocks"))
    lossless = None if lossless is None else checks.flag("lossless", lossless)
    given = {
        "quality": quality is not None,
        "psnr": psnr is not None,
        "max_bytes": max_bytes is not None,
        "max_error": max_error is not None,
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
    if max_error is not None:
        return "max_error", checks.number("max_error", max_error)
    if lossless or method == "blocks":
        return ("lossless" if lossless else "blocks"), 0
    amount = checks.number("quality", _DEFAULT_QUALITY if quality is None else quality)
    return ("quality" if lossless is None else "lossy"), amount


def _entries(metadata: Mapping[str, bytes]) -> list[tuple[str, bytes]]:
    if not isinstance(metadata, Mapping) or not all(
        isinstance(name, str) and isinstance(value, bytes) for name, value in metadata.items()
    ):
        raise TypeError("metadata must map names (str) to bytes")
    return list(metadata.items())


def _area(region: Sequence[int]) -> tuple[int, ...]:
    if np.shape(region) != (4,):
        raise ValueError(f"region must be (top, left, height, width), not {region!r}")
    return tuple(checks.integer("each part of region", part, 0) for part in region)


def _check_output(
    out: Pixels, shape: tuple[int, ...], dtype: np.dtype[Any], inputs: Sequence[NDArray[np.uint8]]
) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    padded = (*shape[:2], 4) if shape[2:] == (3,) and dtype == np.uint8 else shape
    if out.shape not in (shape, padded) or out.dtype != dtype:
        raise ValueError(f"out must be {shape} of {dtype}, not {out.shape} of {out.dtype}")
    overlaps = any(np.may_share_memory(out, part) for part in inputs)
    if not (out.flags.c_contiguous and out.flags.writeable) or overlaps:
        raise ValueError("out must be writable, C-contiguous and apart from data")

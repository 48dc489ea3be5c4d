"""Writing a picture in an ordinary format, or refusing one that cannot hold its samples."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from kohonen_rs.codec.pictures import netpbm, pillow_images, png, tiff
from kohonen_rs.codec.pictures.metadata import Metadata, described
from kohonen_rs.codec.pictures.orientation import upright
from kohonen_rs.codec.pictures.picture import SAMPLE_TYPES, Picture, Pixels, has_alpha
from kohonen_rs.support.atomic import PathLike, atomic_path

JPEG_LONGEST_SIDE = 65_500
_WEBP_LONGEST_SIDE = 16_383
_TIFF_MOST_BANDS = 65_535

_UP_TO_8_BITS, _UP_TO_16_BITS = SAMPLE_TYPES[:2], SAMPLE_TYPES[:3]


def write_npy_rows(
    file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], strips: Iterable[Pixels]
) -> None:
    """Write an array that comes as strips of rows, from the top down."""
    # A memory map would end the process with SIGBUS when the disk is full, where this raises.
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for strip in strips:
        file.write(np.ascontiguousarray(strip).data)


def _write_npy(file: IO[bytes], picture: Picture) -> set[str]:
    write_npy_rows(file, picture.pixels.shape, picture.pixels.dtype, [picture.pixels])
    return set()


class _Format(NamedTuple):
    """A format's writer, which returns the names of the entries that it wrote, and its limits."""

    write: Callable[[IO[bytes], Picture], set[str]]
    dtypes: tuple[np.dtype[Any], ...]
    holds_alpha: bool = False
    most_bands: float = 0
    """Of a picture that is neither gray nor RGB."""
    longest_side: float = math.inf


_FORMATS = {
    ".png": _Format(png.write, _UP_TO_16_BITS, holds_alpha=True),
    **dict.fromkeys((".tif", ".tiff"), _Format(tiff.write, SAMPLE_TYPES, True, _TIFF_MOST_BANDS)),
    ".webp": _Format(pillow_images.write_webp, _UP_TO_8_BITS, True, 0, _WEBP_LONGEST_SIDE),
    **dict.fromkeys(
        (".jpg", ".jpeg"),
        _Format(pillow_images.write_jpeg, _UP_TO_8_BITS, longest_side=JPEG_LONGEST_SIDE),
    ),
    ".bmp": _Format(pillow_images.write_bmp, _UP_TO_8_BITS),
    **dict.fromkeys((".pbm", ".pgm", ".ppm", ".pnm"), _Format(netpbm.write, _UP_TO_16_BITS)),
    ".npy": _Format(_write_npy, SAMPLE_TYPES, True, math.inf),
}
SUFFIXES = tuple(_FORMATS)

# These formats hold no color profile, and viewers take their colors as sRGB.
_SRGB_WRITERS = pillow_images.write_bmp, netpbm.write


def check_writable(
    path: PathLike, shape: tuple[int, ...], dtype: np.dtype[Any], alpha: bool | None
) -> None:
    """Raise `ValueError` unless the format that `path` names can hold such samples."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"cannot write {path}: its name must end in one of {' '.join(SUFFIXES)}")
    if obstacle := _obstacle(suffix, shape, dtype, alpha):
        able = [s for s in (".png", ".tif", ".npy") if not _obstacle(s, shape, dtype, alpha)]
        raise ValueError(f"cannot write {path}: {suffix} {obstacle}; use {' or '.join(able[:2])}")


def is_same_format(suffix: str, other: str) -> bool:
    """Whether two of `SUFFIXES` name one format, as .jpg and .JPEG do."""
    return _FORMATS[suffix.lower()] is _FORMATS[other.lower()]


def fitting_suffix(
    shape: tuple[int, ...], dtype: np.dtype[Any], alpha: bool | None, metadata: Metadata
) -> str:
    """PNG where that holds the samples and the metadata, and otherwise TIFF."""
    needs_tags = metadata.keys() & {"geotiff", "tiff_tags", "max_value"}
    return ".tif" if needs_tags or _obstacle(".png", shape, dtype, alpha) else ".png"


def write_picture(path: PathLike, picture: Picture) -> list[str]:
    """Write the picture upright and atomically, and return in words what the file lacks."""
    check_writable(path, picture.pixels.shape, picture.pixels.dtype, picture.alpha)
    picture, write = upright(picture), _FORMATS[Path(path).suffix.lower()].write
    pixels, profile = picture.pixels, picture.metadata.get("icc_profile")
    changes = []
    if profile and write in _SRGB_WRITERS and pixels.ndim == 3 and pixels.dtype == np.uint8:
        converted = np.asarray(pillow_images.in_srgb(pillow_images.to_image(pixels), profile))
        if not np.array_equal(converted, pixels):
            picture, changes = picture._replace(pixels=converted), ["the samples (now sRGB)"]
    with atomic_path(path) as draft, draft.open("w+b") as file:
        written = write(file, picture)
    return changes + described(name for name in picture.metadata if name not in written)


def _obstacle(suffix: str, shape: tuple[int, ...], dtype: np.dtype[Any], alpha: bool | None) -> str:
    """Why the format cannot hold such samples, or nothing."""
    limits, alpha = _FORMATS[suffix], has_alpha(shape, dtype, alpha)
    channels = math.prod(shape[2:])
    if dtype not in limits.dtypes:
        return "would lose the 16 bits" if dtype == np.uint16 else f"holds no {dtype} samples"
    if channels - alpha not in (1, 3) and channels > limits.most_bands:
        return f"cannot hold {channels} bands"
    if alpha and not limits.holds_alpha:
        return "would lose the alpha"
    if max(shape[:2]) > limits.longest_side:
        return f"holds {limits.longest_side} pixels a side"
    return ""

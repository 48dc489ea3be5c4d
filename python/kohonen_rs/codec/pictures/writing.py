"""Writing a picture in an ordinary format, or refusing one that cannot hold it."""

import io
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kohonen_rs.codec.pictures.picture import (
    Picture,
    Pixels,
    in_srgb,
    pillow_info,
    to_pillow,
    upright,
    without_lone_channel,
)
from kohonen_rs.support.atomic import PathLike, atomic_path

JPEG_LONGEST_SIDE = 65_500

_PNG_HEADER_BYTES = 33
_PLAIN_FORMATS = ".bmp", ".pbm", ".pgm", ".ppm", ".pnm"
_SUFFIXES = ".png", ".tif", ".tiff", ".webp", ".jpg", ".jpeg", *_PLAIN_FORMATS, ".npy"
_LONGEST_SIDES = {".webp": 16_383, ".jpg": JPEG_LONGEST_SIDE, ".jpeg": JPEG_LONGEST_SIDE}


def check_writable(path: PathLike, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Raise `ValueError` unless the format that `path` names can hold such an image."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"cannot write {path}: its name must end in one of {' '.join(_SUFFIXES)}")
    if suffix in (".png", ".tif", ".tiff", ".npy"):
        return
    if dtype == np.uint16:
        raise ValueError(f"cannot write {path}: {suffix} would lose the 16 bits; use .png or .tif")
    if shape[2:] in ((2,), (4,)) and suffix != ".webp":
        raise ValueError(f"cannot write {path}: {suffix} would lose the alpha; use .png or .tif")
    if suffix in _LONGEST_SIDES and max(shape[:2]) > (side := _LONGEST_SIDES[suffix]):
        raise ValueError(
            f"cannot write {path}: {suffix} holds {side} pixels a side; use .png or .tif"
        )


def write_picture(path: PathLike, picture: Picture) -> None:
    """Write the picture upright, atomically, in the format that the suffix names."""
    check_writable(path, picture.pixels.shape, picture.pixels.dtype)
    picture, suffix = upright(picture), Path(path).suffix.lower()
    pixels, info = without_lone_channel(picture.pixels), pillow_info(picture.metadata)
    deep_color = pixels.ndim == 3 and pixels.dtype == np.uint16
    with atomic_path(path) as draft:
        if suffix == ".npy":
            with draft.open("wb") as file:
                np.save(file, picture.pixels)
        elif suffix == ".png":
            draft.write_bytes(_png(pixels, info, deep_color))
        elif deep_color:
            draft.write_bytes(_deep_tiff(pixels, info))
        else:
            image = to_pillow(picture)
            if suffix in _PLAIN_FORMATS and "icc_profile" in info:
                image = in_srgb(image, info["icc_profile"])
            image.save(draft, **info, **_best_settings(suffix))


def _best_settings(suffix: str) -> dict[str, Any]:
    if suffix == ".webp":
        return {"lossless": True, "exact": True}
    return {"quality": 95, "subsampling": 0} if suffix in (".jpg", ".jpeg") else {}


def _png(pixels: Pixels, info: Mapping[str, Any], deep_color: bool) -> bytes:
    if deep_color:
        import imagecodecs

        data = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    else:
        to_pillow(Picture(pixels, {})).save(buffer := io.BytesIO(), "PNG")
        data = buffer.getvalue()
    return b"".join([data[:_PNG_HEADER_BYTES], *_png_chunks(info), data[_PNG_HEADER_BYTES:]])


def _png_chunks(info: Mapping[str, Any]) -> Iterable[bytes]:
    """Pillow writes none of the last three, and imagecodecs none at all."""

    def whole(name: str, factor: float) -> bytes:
        return bytes(np.round(np.nan_to_num(np.ravel(info[name])) * factor).astype(">u4").data)

    bodies: dict[str, Callable[[], bytes]] = {
        "icc_profile": lambda: b"iCCPICC\0\0" + zlib.compress(info["icc_profile"]),
        "exif": lambda: b"eXIf" + info["exif"].removeprefix(b"Exif\0\0"),
        "dpi": lambda: b"pHYs" + whole("dpi", 1 / 0.0254) + b"\1",
        "gamma": lambda: b"gAMA" + whole("gamma", 1e5),
        "chromaticity": lambda: b"cHRM" + whole("chromaticity", 1e5),
        "srgb": lambda: b"sRGB" + whole("srgb", 1)[-1:],
    }
    for body in (make() for name, make in bodies.items() if name in info):
        yield struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def _deep_tiff(pixels: Pixels, info: Mapping[str, Any]) -> bytes:
    import imagecodecs

    channels = pixels.shape[2]
    data = imagecodecs.tiff_encode(
        np.ascontiguousarray(pixels),
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig",
        extrasample="unassalpha" if channels % 2 == 0 else None,
        resolution=info.get("dpi"),
        iccprofile=info.get("icc_profile"),
    )
    return bytes(data)

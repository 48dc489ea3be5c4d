"""Pictures from files and from Pillow images.

Pillow does the work, except where it would cut samples to 8 bits or misread them. Those come from
the file itself, through imagecodecs or tifffile.
"""

import io
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from kohonen_rs.codec.pictures import tiff
from kohonen_rs.codec.pictures.picture import Picture, Pixels, fitted, in_srgb, stored_metadata
from kohonen_rs.support.atomic import PathLike

# libpng remarks on every interlaced file, which it reads correctly.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def read_picture(path: PathLike) -> Picture:
    """Read an image file, or map a `.npy` file into memory."""
    try:
        if Path(path).suffix.lower() == ".npy":
            return Picture(_mapped(path), {})
        # Given a name, Pillow maps an uncompressed TIFF, and scrambles one that lies on its side.
        with open(path, "rb") as file:
            return _read(file)
    except (FileNotFoundError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:  # each of Pillow's parsers fails in its own way on a damaged file
        raise ValueError(f"cannot read {path}: {error}") from error


def from_pillow(image: Image.Image, overrides: Mapping[str, Any] | None = None) -> Picture:
    """The picture in a Pillow image. `overrides` replace entries of its `info`."""
    # The further frames of these two formats are previews and layers.
    if getattr(image, "n_frames", 1) > 1 and image.format not in ("MPO", "PSD"):
        raise ValueError("the image is an animation or has several pages; only one frame fits")
    pixels = _exact_samples(image)
    image.load()
    info: dict[Any, Any] = dict(image.info)
    info.update(overrides or {})
    if pixels is None:
        # These become RGB, which their profile does not describe.
        profile = info.pop("icc_profile", None) if image.mode in ("CMYK", "LAB") else None
        pixels = _samples(in_srgb(image, profile) if profile else image)
    return Picture(pixels, stored_metadata(info))


def _read(file: IO[bytes]) -> Picture:
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        file.seek(0)
        if (start := file.read(4)) not in tiff.SIGNATURES:
            raise ValueError("it is not an image in a known format") from None
        return tiff.read(start + file.read(), Image.MAX_IMAGE_PIXELS)
    with image:
        return from_pillow(image)


def _mapped(path: PathLike) -> Pixels:
    pixels: Pixels = np.lib.format.open_memmap(path, mode="r")
    if pixels.dtype.str[1:] not in ("b1", "u1", "u2"):
        raise ValueError(f"its samples are {pixels.dtype}; only bool, uint8 and uint16 fit")
    return pixels


def _samples(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):
        pixels = fitted(np.asarray(image))
        if (key := image.info.get("transparency")) is not None:
            return np.dstack([pixels, np.where(pixels == key, np.uint16(0), np.uint16(65535))])
        return pixels
    gray = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        return np.asarray(image.convert("LA" if gray else "RGBA"))
    return np.asarray(image if gray or image.mode == "RGB" else image.convert("RGB"))


def _exact_samples(image: Image.Image) -> Pixels | None:
    """The file's own samples where Pillow's fall short, unless the image has been edited since."""
    if not _may_fall_short(image) or not (data := _original_file(image)) or _is_edited(image, data):
        return None
    if image.format == "TIFF":
        return tiff.read(data).pixels
    import imagecodecs

    if image.format == "PNG":
        return np.asarray(imagecodecs.png_decode(data))
    read = imagecodecs.avif_decode if image.format == "AVIF" else imagecodecs.jpeg2k_decode
    if image.format == "PPM" or read(data).itemsize > 1:
        raise ValueError(
            f"this kind of {image.format} with over 8 bits a sample is not supported; "
            "save it as a 16-bit PNG"
        )
    return None


def _may_fall_short(image: Image.Image) -> bool:
    if image.format == "TIFF":
        return tiff.is_beyond_pillow(image)
    if image.mode.startswith(("I", "F")):
        return False
    if image.format == "PNG":
        is_keyed = "transparency" in image.info and image.mode in ("L", "RGB")
        return is_keyed or _original_file(image, 25)[24:] == b"\x10"
    if image.format == "PPM" and image.mode == "RGB":
        arguments = [tile.args for tile in getattr(image, "tile", ())]
        return any(isinstance(found, tuple) and found[-1] > 255 for found in arguments)
    return image.format in ("JPEG2000", "AVIF")


def _is_edited(image: Image.Image, data: bytes) -> bool:
    if getattr(image, "tile", None):  # not even loaded
        return False
    with Image.open(io.BytesIO(data)) as original:
        return (original.size, original.tobytes()) != (image.size, image.tobytes())


def _original_file(image: Image.Image, length: int = -1) -> bytes:
    """The start of the file that the image was opened from, if it is still at hand."""
    if (file := getattr(image, "fp", None)) and not getattr(file, "closed", False):
        position = file.tell()
        file.seek(0)
        data: bytes = file.read(length)
        file.seek(position)
        return data
    if (name := getattr(image, "filename", None)) and Path(name).is_file():
        with open(name, "rb") as file:
            return file.read(length)
    return b""

"""Pictures from files and from Pillow images."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from kohonen_rs.codec.pictures import boxed, indexed, netpbm, pillow_images, png, tiff
from kohonen_rs.codec.pictures.metadata import (
    PRIVATE,
    Metadata,
    from_info,
    text_entry,
    text_notes,
)
from kohonen_rs.codec.pictures.orientation import UPRIGHT, orientation, orientation_exif
from kohonen_rs.codec.pictures.picture import (
    SAMPLE_TYPES,
    Picture,
    TooManyPixelsError,
    fitted,
)
from kohonen_rs.support.atomic import PathLike

_SIGNATURE_BYTES = 12

# Pillow's names of the formats whose files may hold more than Pillow's image of them does.
_RICHER_THAN_PILLOW = "PNG", "TIFF", "PPM", "JPEG2000", "AVIF", "SGI", "FITS"


def read_picture(path: PathLike, max_pixels: int | None = None) -> Picture:
    """Read a picture file, or map a `.npy` file into memory."""
    try:
        if Path(path).suffix.lower() == ".npy":
            return _mapped(path)
        with open(path, "rb") as file:
            return _read(file, max_pixels)
    except (FileNotFoundError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except (TooManyPixelsError, Image.DecompressionBombError) as error:
        raise TooManyPixelsError(f"cannot read {path}: {error}") from error
    except Exception as error:  # each decoder fails in its own way on a damaged file
        raise ValueError(f"cannot read {path}: {error}") from error


def from_pillow(image: Image.Image, *, keeps_private: bool = True) -> Picture:
    """The picture in a Pillow image.

    An image that is as it was opened gives its file's own samples. One that was edited, or made
    from another by cropping for example, leaves behind what is private: EXIF data holds the place
    and often a preview of the whole.
    """
    was_loaded = _is_loaded(image)
    picture = _from_source(image)
    if picture is None:
        pillow_images.check_one_frame(image)
        picture = pillow_images.to_picture(image)
        if keeps_private and PRIVATE & picture.metadata.keys():
            keeps_private = bool(image.format) and not (was_loaded and _differs_from_file(image))
    picture = indexed.without_palette(picture)
    return (
        picture if keeps_private else picture._replace(metadata=without_private(picture.metadata))
    )


def may_be_rescaled(image: Image.Image) -> bool:
    """Whether Pillow may have changed the samples of a file that can no longer be consulted."""
    return (
        image.format in ("PPM", "JPEG2000") and image.mode not in ("1", "F") and not _source(image)
    )


def without_private(metadata: Metadata) -> dict[str, bytes]:
    """Only the entries that say how to read the samples, such as EXIF's orientation."""
    kept = {name: entry for name, entry in metadata.items() if name not in PRIVATE}
    if (value := orientation(metadata)) != UPRIGHT:
        kept["exif"] = orientation_exif(value)
    if meaning := tiff.meaning_tags(metadata.get("tiff_tags", b"")):
        kept["tiff_tags"] = meaning
    return kept


def _read(file: IO[bytes], max_pixels: int | None) -> Picture:
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    return _reader(start)(file, max_pixels)


def _reader(start: bytes) -> Callable[[IO[bytes], int | None], Picture]:
    if start.startswith(png.SIGNATURE):
        return png.read
    if start.startswith(tiff.SIGNATURES):
        return tiff.read
    if start.startswith(netpbm.SIGNATURES):
        return netpbm.read
    if start.startswith(boxed.JPEG2000_SIGNATURES):
        return boxed.read_jpeg2000
    return boxed.read_avif if start.endswith(boxed.AVIF_BRANDS) else pillow_images.read


def _mapped(path: PathLike) -> Picture:
    pixels = np.lib.format.open_memmap(path, mode="r")
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(f"its shape is {pixels.shape}, not (H, W) or (H, W, channels)")
    picture = Picture(pixels, {})
    return picture if pixels.dtype.newbyteorder("=") in SAMPLE_TYPES else fitted(picture)


def _from_source(image: Image.Image) -> Picture | None:
    """The picture in the image's file, if that is at hand and the pixels have not been edited."""
    if image.format not in _RICHER_THAN_PILLOW or image.tell() or not (data := _source(image)):
        return None
    was_loaded = _is_loaded(image)
    try:
        stored = _read(io.BytesIO(data), None)
    except MemoryError:
        raise
    except Exception as error:  # each decoder fails in its own way on a damaged file
        if was_loaded and _is_edited(image, data):
            return None
        raise ValueError(f"cannot read the image's file: {error}") from error
    # Most files give the very pixels that Pillow holds, which saves decoding them once more.
    is_same = np.array_equal(stored.pixels, np.asarray(image)) and "transparency" not in image.info
    if not is_same and _is_edited(image, data):
        return None
    return stored._replace(metadata=_with_edited_info(stored.metadata, image, data))


def _is_loaded(image: Image.Image) -> bool:
    """Whether the pixels are in memory, without which they cannot have been edited."""
    return not getattr(image, "tile", None)


def _differs_from_file(image: Image.Image) -> bool:
    return bool(data := _source(image)) and _is_edited(image, data)


def _source(image: Image.Image) -> bytes:
    # Loading clears `fp`. The formats that can have several frames keep the file in `_fp`.
    for name in "fp", "_fp":
        with suppress(AttributeError, ValueError):  # there is no such file, or it is closed
            file = getattr(image, name)
            position = file.tell()
            file.seek(0)
            data: bytes = file.read()
            file.seek(position)
            return data
    if not (path := _path(image)):
        return b""
    with open(path, "rb") as named:
        return named.read()


def _path(image: Image.Image) -> str:
    path = getattr(image, "filename", "")
    return path if os.path.isfile(path) else ""


def _opened_again(image: Image.Image, data: bytes) -> Image.Image:
    # Pillow maps a named file into memory, and then scrambles a gray TIFF that lies on its side.
    # Opening the file in the same way gives the same pixels.
    return Image.open(_path(image) or io.BytesIO(data))


def _is_edited(image: Image.Image, data: bytes) -> bool:
    try:
        with _opened_again(image, data) as original:
            return _contents(original) != _contents(image)
    except OSError:  # another file has taken its place
        return True


def _contents(image: Image.Image) -> tuple[object, ...]:
    pixels = image.tobytes()
    return image.mode, image.size, image.getpalette(), image.info.get("transparency"), pixels


def _with_edited_info(metadata: Metadata, image: Image.Image, data: bytes) -> dict[str, bytes]:
    """The file's entries, with what the user has set in the image's `info` or taken from it."""
    with _opened_again(image, data) as original:
        opened = from_info(original.info)
    held = from_info(image.info)
    # Pillow lists each text of a PNG in `info` under its keyword.
    notes = [note for note in text_notes(metadata) if note[0] in image.info or "text" in held]
    kept = {
        name: entry
        for name, entry in metadata.items()
        if name != "text" and (name in held or name not in opened)
    }
    changed = {name: entry for name, entry in held.items() if entry != opened.get(name)}
    return kept | changed | ({"text": text_entry(notes)} if notes else {})

"""Pixels with the metadata that says how to show them."""

import io
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag

Pixels = NDArray[Any]

# Metadata that Pillow gives as numbers, and how many. They are stored as text.
_NUMERIC = {"dpi": 2, "gamma": 1, "chromaticity": 8, "srgb": 1}


class Picture(NamedTuple):
    """Pixels as they are stored, and what says how to show them.

    `pixels` is (H, W) or (H, W, 1 to 4), of bool, uint8 or uint16. `metadata` may hold
    "icc_profile", "exif", "dpi", "gamma", "chromaticity" and "srgb".
    """

    pixels: Pixels
    metadata: dict[str, bytes]


def stored_metadata(info: Mapping[Any, Any]) -> dict[str, bytes]:
    """What a picture keeps of Pillow's `Image.info`."""
    metadata = {
        name: value.tobytes() if isinstance(value, Image.Exif) else bytes(value)
        for name in ("icc_profile", "exif")
        if (value := info.get(name))
    }
    for name in _NUMERIC:
        if info.get(name) is not None:
            metadata[name] = " ".join(repr(float(x)) for x in np.ravel(info[name])).encode()
    return metadata


def pillow_info(metadata: Mapping[str, bytes]) -> dict[str, Any]:
    """The metadata as Pillow keeps it in `Image.info`, without numbers that make no sense."""
    info: dict[str, Any] = {n: metadata[n] for n in ("icc_profile", "exif") if n in metadata}
    for name in metadata.keys() & _NUMERIC.keys():
        with suppress(ValueError):
            values = tuple(map(float, metadata[name].split()))
            if len(values) == _NUMERIC[name] and all(0 <= value < 40_000 for value in values):
                info[name] = values[0] if len(values) == 1 else values
    return info


def to_pillow(picture: Picture) -> Image.Image:
    """The picture as a Pillow image, which holds only the upper 8 bits of 16-bit color."""
    pixels = without_lone_channel(picture.pixels)
    image = Image.fromarray(to_8_bits(pixels) if pixels.ndim == 3 else pixels)
    image.info.update(pillow_info(picture.metadata))
    return image


def fitted(samples: Pixels) -> Pixels:
    """The same values as bool, uint8 or uint16, if they fit."""
    if samples.dtype.kind not in "biu":
        raise ValueError(
            f"the image's samples are floating point ({samples.dtype}); only 1, 8 and 16 bits fit"
        )
    if samples.dtype == bool:
        return samples
    if (
        not np.can_cast(samples.dtype, np.uint16)
        and samples.size
        and not 0 <= samples.min() <= samples.max() <= 65535
    ):
        raise ValueError("the image's samples are signed or 32-bit, and leave 0 to 65535")
    return samples.astype(np.uint8 if samples.itemsize == 1 else np.uint16, copy=False)


def to_8_bits(pixels: Pixels) -> NDArray[np.uint8]:
    """The same brightness in 0 to 255."""
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    return np.asarray(pixels >> 8 if pixels.itemsize == 2 else pixels, np.uint8)


def without_lone_channel(pixels: Pixels) -> Pixels:
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def upright(picture: Picture) -> Picture:
    """The picture turned as its EXIF orientation says, with that orientation removed."""
    exif = Image.Exif()
    try:
        exif.load(picture.metadata.get("exif", b""))
        orientation = exif.pop(Tag.Orientation, 1)
    except (SyntaxError, struct.error):  # viewers ignore EXIF data that they cannot parse
        return Picture(picture.pixels, {k: v for k, v in picture.metadata.items() if k != "exif"})
    if orientation not in range(2, 9):
        return picture
    pixels = turned(picture.pixels, orientation)
    metadata = {**picture.metadata, "exif": exif.tobytes()}
    if orientation > 4 and "dpi" in metadata:
        metadata["dpi"] = b" ".join(metadata["dpi"].split()[::-1])
    return Picture(pixels, metadata)


def turned(pixels: Pixels, orientation: int) -> Pixels:
    """The pixels as a viewer shows them at an EXIF orientation. Any but 2 to 8 leaves them."""
    if orientation not in range(2, 9):
        return pixels
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    rows, columns = [(1, 1), (1, -1), (-1, -1), (-1, 1)][(orientation - 1) % 4]
    return pixels[::rows, ::columns]


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """The image converted from its ICC profile to sRGB."""
    from PIL import ImageCms

    srgb = ImageCms.createProfile("sRGB")
    try:
        converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    except ImageCms.PyCMSError:  # viewers ignore a profile that does not fit the image
        return image
    assert converted is not None
    return converted

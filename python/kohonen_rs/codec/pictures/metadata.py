"""The entries of a picture's metadata, and their values in Python and in Pillow's `info`.

docs/picture-files.md gives the bytes of each entry. A `.koh` file may hold any bytes under any
name, so the functions that read an entry return nothing for one that makes no sense.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

Metadata = Mapping[str, bytes]

DESCRIPTIONS = {
    "icc_profile": "the color profile",
    "cicp": "the color coding (cICP)",
    "mastering_display": "the HDR mastering display",
    "light_level": "the HDR light levels",
    "gamma": "the gamma",
    "chromaticity": "the chromaticity",
    "srgb": "the sRGB rendering intent",
    "max_value": "the sample value of white",
    "palette": "the palette",
    "index_offsets": "the indices of colors that repeat in the palette",
    "dpi": "the resolution",
    "geotiff": "the GeoTIFF tags",
    "exif": "the EXIF data",
    "xmp": "the XMP data",
    "text": "the text",
    "png_chunks": "further PNG chunks",
    "tiff_tags": "further TIFF tags",
}

# These entries may tell who took a picture and where. The others say how to read its samples.
PRIVATE = frozenset({"exif", "xmp", "text", "png_chunks", "tiff_tags"})

EXIF_PREFIX = b"Exif\0\0"

_BYTES_IN_INFO = "icc_profile", "cicp", "mastering_display", "light_level", "exif", "xmp"
_NUMBER_COUNTS = {"dpi": 2, "gamma": 1, "chromaticity": 8, "srgb": 1, "max_value": 1}


def described(names: Iterable[str]) -> list[str]:
    """The entries in words for the user."""
    return [DESCRIPTIONS.get(name, f"the entry {name!r}") for name in names]


def number_entry(values: Any) -> bytes:
    """One number or several, as an entry."""
    return " ".join(repr(float(value)) for value in np.ravel(values)).encode()


def numbers(metadata: Metadata, name: str, below: float = math.inf) -> tuple[float, ...]:
    """The numbers of an entry, if each is from 0 to under `below`."""
    try:
        values = tuple(map(float, metadata.get(name, b"").split()))
    except ValueError:
        return ()
    is_sound = len(values) == _NUMBER_COUNTS[name] and all(0 <= v < below for v in values)
    return values if is_sound else ()


def text_entry(notes: Iterable[Sequence[str]]) -> bytes:
    """Notes of (keyword, text), or (keyword, text, language, translated keyword), as an entry."""
    return json.dumps(list(notes), ensure_ascii=False).encode(errors="replace")


def text_notes(metadata: Metadata) -> list[list[str]]:
    """The notes that `text_entry` stored."""
    try:
        notes = json.loads(metadata.get("text", b"[]"))
        is_sound = all(
            isinstance(note, list) and len(note) in (2, 4) and "".join(note).encode()
            for note in notes
        )
    except (ValueError, TypeError, RecursionError):
        return []
    return list(notes) if is_sound else []


def from_info(info: Mapping[Any, Any]) -> dict[str, bytes]:
    """The entries in Pillow's `Image.info`, or in the options of `Image.save`."""
    # Pillow files a PNG's text in `info` too, under any keyword, so a string is only ever text.
    info = {
        name: value
        for name, value in info.items()
        if value is not None and (name in ("xmp", "comment") or not isinstance(value, str))
    }
    metadata = {name: number_entry(info[name]) for name in _NUMBER_COUNTS if name in info}
    for name in _BYTES_IN_INFO:
        if value := info.get(name):
            value = value.tobytes() if isinstance(value, Image.Exif) else value
            metadata[name] = value.encode() if isinstance(value, str) else bytes(value)
    if comment := info.get("comment"):
        text = comment if isinstance(comment, str) else eight_bit_text(comment)
        metadata["text"] = text_entry([("Comment", text)])
    return metadata


def to_info(metadata: Metadata) -> dict[str, Any]:
    """The entries as Pillow keeps them in `Image.info`."""
    info: dict[str, Any] = {name: metadata[name] for name in _BYTES_IN_INFO if name in metadata}
    if "exif" in info:
        # WebP files hold EXIF data without the prefix, and JPEG files need it.
        info["exif"] = EXIF_PREFIX + info["exif"].removeprefix(EXIF_PREFIX)
    for name in _NUMBER_COUNTS:
        if values := numbers(metadata, name):
            info[name] = values[0] if len(values) == 1 else values
    for keyword, text, *_ in text_notes(metadata):
        if keyword == "Comment":
            info["comment"] = text.encode()
    return info


def eight_bit_text(data: bytes) -> str:
    """A comment of JPEG, GIF or Netpbm, whose standards name no encoding."""
    return data.rstrip(b"\0").decode(errors="backslashreplace")

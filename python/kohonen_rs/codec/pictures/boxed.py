"""JPEG 2000 and AVIF files, which are both made of the nested boxes of ISO/IEC 14496-12."""

import struct
from collections.abc import Iterator
from typing import IO

import numpy as np

from kohonen_rs.codec.pictures import pillow_images
from kohonen_rs.codec.pictures.metadata import eight_bit_text, number_entry, text_entry
from kohonen_rs.codec.pictures.picture import Picture, check_size, fitted

_CODESTREAM = b"\xff\x4f\xff\x51"
JPEG2000_SIGNATURES = b"\0\0\0\x0cjP  ", _CODESTREAM
AVIF_BRANDS = b"ftypavif", b"ftypavis", b"ftypmif1"

# The boxes that hold boxes, with the bytes that come before those.
_CONTAINERS = {b"jp2h": 0, b"res ": 0, b"meta": 4, b"iprp": 0, b"ipco": 0}
_DEEPEST_NESTING = 3

_JP2_STRUCTURE = b"jP  ftyprreqihdrbpcccolrpclrcmapcdefrescjp2c"
_JP2_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_JP2_GEOTIFF = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_JP2_CMYK = b"\1\0\0\0\0\0\x0c"
_JP2_PROFILE_METHODS = b"\2", b"\3"
_J2K_COMMENT, _J2K_FIRST_TILE = b"\xff\x64", b"\xff\x90"
_J2K_SIGNING = b"Created by OpenJPEG"
_INCHES_PER_METER = 1 / 0.0254

_AV1_HIGH_DEPTH = 0x40
# The code points of ITU-T H.273 that viewers show as sRGB; 2 is "unspecified".
_SRGB_PRIMARIES, _SRGB_TRANSFERS = (1, 2), (2, 13)


def read_jpeg2000(file: IO[bytes], max_pixels: int | None) -> Picture:
    """A JP2 file or a bare codestream, through OpenJPEG."""
    import imagecodecs

    data = file.read()
    is_bare = data.startswith(_CODESTREAM)
    boxes = [(b"jp2c", memoryview(data))] if is_bare else list(_boxes(memoryview(data)))
    first = dict(reversed(boxes))
    if b"jp2c" not in first:
        raise ValueError("it is cut short")
    # These are fields of the codestream's SIZ segment (ITU-T T.800, A.5.1).
    right, bottom, left, top, depth_code = struct.unpack_from(">8x4I18xB", first[b"jp2c"])
    check_size(bottom - top, right - left, max_pixels)
    color = bytes(first.get(b"colr", b""))
    if color == _JP2_CMYK and depth_code == 7:
        file.seek(0)
        return pillow_images.read(file, max_pixels)
    pixels = np.asarray(imagecodecs.jpeg2k_decode(data))

    metadata, unread = {}, set()
    if pixels.dtype.kind == "u" and depth_code + 1 not in (8, 16) and b"pclr" not in first:
        metadata["max_value"] = number_entry(2 ** (depth_code + 1) - 1)
    if color.startswith(_JP2_PROFILE_METHODS):
        metadata["icc_profile"] = color[3:]
    if b"resc" in first:
        y, y_divisor, x, x_divisor, y_power, x_power = struct.unpack(">4H2b", first[b"resc"])
        if x_divisor and y_divisor:
            per_meter = np.array([x / x_divisor * 10.0**x_power, y / y_divisor * 10.0**y_power])
            metadata["dpi"] = number_entry(per_meter / _INCHES_PER_METER)
    if comments := [("Comment", text) for text in _comments(first[b"jp2c"])]:
        metadata["text"] = text_entry(comments)
    for name, body in boxes:
        if name == b"uuid" and body[:16] == _JP2_XMP:
            metadata["xmp"] = bytes(body[16:])
        elif name == b"uuid" and body[:16] == _JP2_GEOTIFF:
            metadata["geotiff"] = bytes(body[16:])
        elif name not in _JP2_STRUCTURE:
            unread.add(f"the JPEG 2000 box {name.decode('latin-1')!r}")
    # A JP2 file declares alpha among its channel definitions. A codestream cannot.
    alpha = None if is_bare or b"cdef" in first else False
    return fitted(Picture(pixels, metadata, alpha, tuple(sorted(unread))))


def read_avif(file: IO[bytes], max_pixels: int | None) -> Picture:
    """An 8-bit file, through Pillow, with the color coding that Pillow passes over."""
    boxes = list(_boxes(memoryview(file.read())))
    if any(name == b"av1C" and body[2] & _AV1_HIGH_DEPTH for name, body in boxes):
        raise pillow_images.too_deep("AVIF")
    picture = pillow_images.read(file, max_pixels)
    metadata, unread = dict(picture.metadata), set()
    for name, body in reversed(boxes):
        if name == b"colr" and bytes(body[:4]) == b"nclx":
            primaries, transfer = struct.unpack_from(">HH", body, 4)
            if primaries not in _SRGB_PRIMARIES or transfer not in _SRGB_TRANSFERS:
                # The decoded samples are RGB (matrix 0) of the full range (1).
                metadata["cicp"] = bytes([primaries, transfer, 0, 1])
        elif name == b"iinf" and b"tmap" in bytes(body):
            unread.add("the HDR gain map")
        elif name in (b"clli", b"mdcv", b"clap", b"pasp"):
            unread.add(f"the AVIF box {name.decode()!r}")
    return picture._replace(metadata=metadata, left_out=(*picture.left_out, *sorted(unread)))


def _comments(codestream: memoryview) -> Iterator[str]:
    """The texts among the segments that come before the first tile (ITU-T T.800, A.9.2)."""
    rest = codestream[2:]
    while len(rest) >= 4 and rest[:2] != _J2K_FIRST_TILE:
        end = 2 + int.from_bytes(rest[2:4])
        if rest[:2] == _J2K_COMMENT and not (text := bytes(rest[6:end])).startswith(_J2K_SIGNING):
            yield eight_bit_text(text)
        rest = rest[end:]


def _boxes(data: memoryview, depth: int = 0) -> Iterator[tuple[bytes, memoryview]]:
    """The names and bodies of the innermost boxes."""
    while len(data) >= 8:
        size, name = struct.unpack_from(">I4s", data)
        # A size of 1 announces one of 8 bytes, and a size of 0 reaches to the end.
        start, size = (16, int.from_bytes(data[8:16])) if size == 1 else (8, size or len(data))
        if size < start:
            raise ValueError("one of its boxes is damaged")
        if name in _CONTAINERS and depth < _DEEPEST_NESTING:
            yield from _boxes(data[start + _CONTAINERS[name] : size], depth + 1)
        else:
            yield name, data[start:size]
        data = data[size:]

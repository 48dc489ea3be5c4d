"""PNG files: libpng codes the samples, and the other chunks are metadata.

The chunks are those of the PNG Specification, third edition.
"""

import io
import logging
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import Image

from kohonen_rs.codec.pictures import indexed, pillow_images
from kohonen_rs.codec.pictures.metadata import (
    EXIF_PREFIX,
    Metadata,
    number_entry,
    numbers,
    text_entry,
    text_notes,
)
from kohonen_rs.codec.pictures.picture import Picture, check_size, without_lone_channel

SIGNATURE = b"\x89PNG\r\n\x1a\n"

Chunk = tuple[bytes, bytes]

_SAMPLE_CHUNKS = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"
_ANIMATION_CHUNKS = b"acTL", b"fcTL", b"fdAT"
_TEXT_CHUNKS = b"tEXt", b"zTXt", b"iTXt"
# Chunks whose bytes are an entry.
_VERBATIM = {b"cICP": "cicp", b"mDCV": "mastering_display", b"cLLI": "light_level", b"eXIf": "exif"}
# Chunks of numbers: the entry, the type of a number, and the stored value of 1.
_NUMERIC = {
    b"gAMA": ("gamma", ">u4", 1e5),
    b"cHRM": ("chromaticity", ">u4", 1e5),
    b"sRGB": ("srgb", "u1", 1),
}
# Standard chunks that are copied although their names do not mark them as safe to copy. The second
# group is true only while the file's color type and depth stay the same.
_COPIED = b"tIME", b"sPLT", b"pCAL", b"sCAL", b"sTER"
_COPIED_WITH_SAME_SAMPLES = b"sBIT", b"bKGD"

_XMP_KEYWORD = "XML:com.adobe.xmp"
_PALETTE_TYPE = 3
_METERS_PER_INCH = 0.0254
_PER_METER = b"\1"
# Pillow's limit for all the text of a file, in bytes.
_INFLATED_LIMIT = 64 << 20

# libpng remarks on every interlaced file, which it reads correctly.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def read(file: IO[bytes], max_pixels: int | None) -> Picture:
    """A still picture. Gray of 2 or 4 bits is spread over 0 to 255, as the standard says."""
    import imagecodecs

    chunks = list(_chunks(memoryview(file.read())[len(SIGNATURE) :]))
    first = dict(reversed(chunks))
    if b"IHDR" not in first or b"IDAT" not in first:
        raise ValueError("it is cut short")
    width, height, depth, color_type = struct.unpack_from(">IIBB", first[b"IHDR"])
    check_size(height, width, max_pixels)
    if b"fdAT" in first:
        raise ValueError("the image is an animation; only one frame fits")
    bare = SIGNATURE + _joined(chunk for chunk in chunks if chunk[0] in _SAMPLE_CHUNKS)
    if color_type == _PALETTE_TYPE or (depth == 1 and b"tRNS" not in first):
        # Pillow returns indices and single bits as they are, where libpng expands them.
        picture = pillow_images.read(io.BytesIO(bare), max_pixels)
    else:
        picture = Picture(np.asarray(imagecodecs.png_decode(bare)), {})
    is_expanded = color_type == _PALETTE_TYPE or depth in (2, 4) or b"tRNS" in first
    others = (chunk for chunk in chunks if chunk[0] not in _SAMPLE_CHUNKS + _ANIMATION_CHUNKS)
    metadata, unread = _metadata(others, is_expanded)
    return Picture(picture.pixels, picture.metadata | metadata, None, (*picture.left_out, *unread))


def write(file: IO[bytes], picture: Picture) -> set[str]:
    """Write the picture, and return the names of the entries written."""
    import imagecodecs

    pixels, entries = without_lone_channel(picture.pixels), dict(_entry_chunks(picture.metadata))
    if pixels.dtype == np.uint16:
        bare = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    else:
        if found := indexed.to_indices(picture):
            image = Image.fromarray(found[0])
            image.putpalette(found[1].tobytes(), "RGBA"[: pixels.shape[2]])
            entries |= dict.fromkeys(indexed.ENTRIES, b"")
        else:
            image = pillow_images.to_image(pixels)
        image.save(buffer := io.BytesIO(), "PNG")
        bare = buffer.getvalue()
    header_end = len(SIGNATURE) + len(_joined([next(_chunks(memoryview(bare)[len(SIGNATURE) :]))]))
    file.writelines([bare[:header_end], *entries.values(), memoryview(bare)[header_end:]])
    return set(entries)


def _chunks(data: memoryview) -> Iterator[Chunk]:
    """The names and bodies up to the end chunk. A chunk that is cut short ends them too."""
    while len(data) >= 12 and len(data) >= (end := 8 + int.from_bytes(data[:4])) + 4:
        name = bytes(data[4:8])
        if zlib.crc32(data[4:end]) != int.from_bytes(data[end : end + 4]):
            raise ValueError(f"its chunk {name.decode('latin-1')!r} is damaged")
        yield name, bytes(data[8:end])
        if name == b"IEND":
            return
        data = data[end + 4 :]


def _joined(chunks: Iterable[Chunk]) -> bytes:
    return b"".join(
        len(body).to_bytes(4) + name + body + zlib.crc32(body, zlib.crc32(name)).to_bytes(4)
        for name, body in chunks
    )


def _metadata(chunks: Iterable[Chunk], is_expanded: bool) -> tuple[dict[str, bytes], list[str]]:
    """The entries that the chunks give, and the chunks that give none."""
    metadata: dict[str, bytes] = {}
    notes, copied, unread = [], [], set()
    copyable = _COPIED if is_expanded else _COPIED + _COPIED_WITH_SAME_SAMPLES
    inflater = _Inflater()
    for name, body in chunks:
        try:
            if name in _VERBATIM:
                metadata[_VERBATIM[name]] = body
            elif name in _NUMERIC:
                entry, dtype, one = _NUMERIC[name]
                metadata[entry] = number_entry(np.frombuffer(body, dtype) / one)
            elif name == b"iCCP":
                metadata["icc_profile"] = inflater.inflated(body.partition(b"\0")[2][1:])
            elif name == b"pHYs" and body[8:] == _PER_METER:
                metadata["dpi"] = number_entry(np.frombuffer(body[:8], ">u4") * _METERS_PER_INCH)
            elif name in _TEXT_CHUNKS:
                note = _note(name, body, inflater)
                if note[0] == _XMP_KEYWORD:
                    metadata["xmp"] = note[1].encode()
                else:
                    notes.append(note)
            elif name in copyable or name[3:].islower():
                copied.append((name, body))
            else:
                unread.add(name)
        except (ValueError, zlib.error):
            unread.add(name)
    if notes:
        metadata["text"] = text_entry(notes)
    if copied:
        metadata["png_chunks"] = _joined(copied)
    return metadata, [f"the PNG chunk {name.decode('latin-1')!r}" for name in sorted(unread)]


class _Inflater:
    """Inflates the chunks of one file, up to `_INFLATED_LIMIT` bytes in all."""

    def __init__(self) -> None:
        self._room = _INFLATED_LIMIT

    def inflated(self, data: bytes) -> bytes:
        stream = zlib.decompressobj()
        result = stream.decompress(data, max(self._room, 1))
        self._room -= len(result)
        if not stream.eof:
            raise ValueError("the chunk is too large or cut short")
        return result


def _note(name: bytes, body: bytes, inflater: _Inflater) -> list[str]:
    keyword, rest = body.split(b"\0", 1)
    if name != b"iTXt":
        text = inflater.inflated(rest[1:]) if name == b"zTXt" else rest
        return [keyword.decode("latin-1"), text.decode("latin-1")]
    language, translated, text = rest[2:].split(b"\0", 2)
    text = inflater.inflated(text) if rest[0] else text
    extras = [language.decode(), translated.decode()] if language or translated else []
    return [keyword.decode("latin-1"), text.decode(), *extras]


def _text_chunk(keyword: str, text: str, language: str = "", translated: str = "") -> Chunk:
    start = keyword.encode("latin-1", "replace") + b"\0"
    if text.isascii() and not (language or translated or keyword == _XMP_KEYWORD):
        return b"tEXt", start + text.encode()
    return b"iTXt", start + f"\0\0{language}\0{translated}\0{text}".encode()


def _entry_chunks(metadata: Metadata) -> Iterator[tuple[str, bytes]]:
    """Each entry that PNG can hold, with the bytes of its chunks."""
    for name, entry in _VERBATIM.items():
        if entry in metadata:
            yield entry, _joined([(name, metadata[entry].removeprefix(EXIF_PREFIX))])
    for name, (entry, dtype, one) in _NUMERIC.items():
        if values := numbers(metadata, entry, below=np.iinfo(dtype).max / one):
            yield entry, _joined([(name, np.round(np.array(values) * one).astype(dtype).tobytes())])
    if "icc_profile" in metadata:
        body = b"ICC\0\0" + zlib.compress(metadata["icc_profile"])
        yield "icc_profile", _joined([(b"iCCP", body)])
    if dpi := numbers(metadata, "dpi", below=2**31 * _METERS_PER_INCH):
        per_meter = np.round(np.array(dpi) / _METERS_PER_INCH).astype(">u4")
        yield "dpi", _joined([(b"pHYs", per_meter.tobytes() + _PER_METER)])
    if notes := text_notes(metadata):
        yield "text", _joined(_text_chunk(*note) for note in notes)
    with suppress(KeyError, UnicodeDecodeError):
        yield "xmp", _joined([_text_chunk(_XMP_KEYWORD, metadata["xmp"].decode())])
    with suppress(KeyError, ValueError):
        # A chunk whose name starts with a capital would change how the samples are read.
        copied = _chunks(memoryview(metadata["png_chunks"]))
        yield "png_chunks", _joined(chunk for chunk in copied if chunk[0][:1].islower())

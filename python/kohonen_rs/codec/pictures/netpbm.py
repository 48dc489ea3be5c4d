"""PBM, PGM and PPM files. Pillow would stretch their samples, and pass over further pages."""

import re
from typing import IO

import numpy as np

from kohonen_rs.codec.pictures import pillow_images
from kohonen_rs.codec.pictures.metadata import eight_bit_text, number_entry, numbers, text_entry
from kohonen_rs.codec.pictures.picture import Picture, check_size, without_lone_channel

SIGNATURES = b"P2", b"P3", b"P4", b"P5", b"P6"

_COMMENT = re.compile(rb"#([^\r\n]*+)")
_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
# The kind, the width, the height, and white, which a file of bits does not state.
_HEADER = re.compile(rb"P((4)|\d)%b%b(?(2)|%b)(?:#[^\r\n]*+)?\s" % (_NUMBER, _NUMBER, _NUMBER))
_PLAIN_KINDS, _COLOR_KINDS, _BITS_KIND = (2, 3), (3, 6), 4


def read(file: IO[bytes], max_pixels: int | None) -> Picture:
    """A file of binary or decimal samples."""
    data = file.read()
    if not (header := _HEADER.match(data)):
        raise ValueError("its header is damaged")
    kind, _, width, height, white = map(int, header.groups(b"255"))
    if not (0 < white <= 65535 and width and height):
        raise ValueError("its header is damaged")
    check_size(height, width, max_pixels)
    shape = (height, width, 3) if kind in _COLOR_KINDS else (height, width)
    if kind == _BITS_KIND:
        shape = height, -(-width // 8)
    dtype, count = np.min_scalar_type(white), int(np.prod(shape, dtype=object))
    if kind in _PLAIN_KINDS:
        words = _COMMENT.sub(b"", data[header.end() :]).split()
        samples, rest = np.array(list(map(int, words[:count])), dtype), b"".join(words[count:])
    else:
        end = header.end() + count * dtype.itemsize
        whole = min(count, (len(data) - header.end()) // dtype.itemsize)
        samples = np.frombuffer(data, dtype.newbyteorder(">"), whole, header.end()).astype(dtype)
        rest = data[end:].strip()
    if len(samples) < count:
        raise ValueError("it is cut short")
    if rest:
        raise ValueError("it holds several pictures, or more samples than its header says")
    metadata = {} if white == np.iinfo(dtype).max else {"max_value": number_entry(white)}
    if comments := _COMMENT.findall(header[0]):
        text = eight_bit_text(b"\n".join(comment.strip() for comment in comments))
        metadata["text"] = text_entry([("Comment", text)])
    samples = samples.reshape(shape)
    if kind == _BITS_KIND:
        samples = np.unpackbits(samples, axis=1, count=width) == 0  # a set bit is black
    return Picture(samples, metadata)


def write(file: IO[bytes], picture: Picture) -> set[str]:
    """Write the picture as PBM, PGM or PPM, and return the names of the entries written."""
    pixels = without_lone_channel(picture.pixels)
    if pixels.dtype == bool:
        file.write(pillow_images.saved(pixels, "PPM"))
        return set()
    white, written = np.iinfo(pixels.dtype).max, set()
    for stated in map(int, numbers(picture.metadata, "max_value", below=white)):
        if stated and np.min_scalar_type(stated) == pixels.dtype:
            # Lossy coding may overshoot white, which the format forbids.
            white, written, pixels = stated, {"max_value"}, np.minimum(pixels, stated)
    height, width = pixels.shape[:2]
    file.write(f"P{5 if pixels.ndim == 2 else 6}\n{width} {height}\n{white}\n".encode())
    file.write(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).data)
    return written

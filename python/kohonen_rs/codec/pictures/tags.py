"""TIFF directories, which also are the form of EXIF data, copied without interpreting them.

tifffile writes no EXIF or GPS directory, and Pillow guesses each tag's type anew and replaces text
that is not ASCII. Here a tag keeps its type and its bytes. The layout is that of TIFF 6.0, section
2, and of BigTIFF, which widens counts and offsets to 8 bytes.
"""

import io
import struct
from collections.abc import Mapping
from typing import IO, NamedTuple, TypeAlias

import numpy as np
from PIL.ExifTags import IFD

from kohonen_rs.codec.pictures.metadata import EXIF_PREFIX

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8 = 1, 2, 3, 4, 5, 7, 16

# For each type of tag: the bytes of one number, and how many numbers make a value.
_TYPE_SIZES = {
    **dict.fromkeys((1, 2, 6, 7), (1, 1)),
    **dict.fromkeys((3, 8), (2, 1)),
    **dict.fromkeys((4, 9, 11, 13), (4, 1)),
    **dict.fromkeys((5, 10), (4, 2)),
    **dict.fromkeys((12, 16, 17, 18), (8, 1)),
}
_BIG_VERSION = 43
_EMPTY_FILE = b"II*\0\0\0\0\0"

# The tags that point to a directory, each with those that do so in that directory.
_Nesting: TypeAlias = Mapping[int, "_Nesting"]
_NESTING: _Nesting = {IFD.Exif: {IFD.Interop: {}}, IFD.GPSInfo: {}}


class Field(NamedTuple):
    """A tag's type, and its values in little-endian order."""

    kind: int
    data: bytes

    def first_integer(self) -> int:
        return int.from_bytes(self.data[: _TYPE_SIZES[self.kind][0]], "little")


Directory: TypeAlias = dict[int, "Field | Directory"]


class _Layout(NamedTuple):
    """The `struct` formats of a file."""

    order: str
    entry_count: str
    offset: str

    @classmethod
    def of(cls, file: IO[bytes]) -> "_Layout":
        file.seek(0)
        start = file.read(4)
        if start[:2] not in (b"II", b"MM"):
            raise ValueError("its tags are damaged")
        order = "<" if start[:2] == b"II" else ">"
        return cls(order, "Q", "Q") if _BIG_VERSION in start[2:] else cls(order, "H", "I")

    @property
    def offset_size(self) -> int:
        """The bytes of an offset. The first directory's offset also stands this far in."""
        return struct.calcsize(self.offset)


def read_directory(file: IO[bytes], offset: int | None = None) -> Directory:
    """The directory at `offset`, or the first, without the tags whose values the file lacks."""
    order, count_format, offset_format = layout = _Layout.of(file)
    entry = struct.Struct(f"{order}HH{offset_format}{layout.offset_size}s")
    file_size = file.seek(0, io.SEEK_END)
    # Tags may share bytes, but a damaged file must not multiply them without end.
    allowance = 4 * file_size

    def take(start: int, size: int) -> bytes:
        nonlocal allowance
        if start + size > file_size or size > allowance:
            return b""
        allowance -= size
        file.seek(start)
        return file.read(size)

    def integer(data: bytes) -> int:
        return int.from_bytes(data, "little" if order == "<" else "big")

    def directory(start: int, nesting: _Nesting) -> Directory:
        count_size = struct.calcsize(count_format)
        entries = take(start + count_size, integer(take(start, count_size)) * entry.size)
        found: Directory = {}
        for code, kind, count, slot in entry.iter_unpack(entries):
            width, parts = _TYPE_SIZES.get(kind, (0, 0))
            size = width * parts * count
            if not (data := slot[:size] if size <= len(slot) else take(integer(slot), size)):
                continue
            field = Field(
                kind, np.frombuffer(data, f"{order}u{width}").astype(f"<u{width}").tobytes()
            )
            if code not in nesting:
                found[code] = field
            elif inner := directory(field.first_integer(), nesting[code]):
                found[code] = inner
        return found

    first = integer(take(layout.offset_size, layout.offset_size))
    return directory(first if offset is None else offset, _NESTING)


def replace_directory(file: IO[bytes], directory: Directory) -> None:
    """Append `directory` to a little-endian file, and make it the file's only one."""
    layout = _Layout.of(file)
    offset_format = f"<{layout.offset}"

    def append(data: bytes) -> bytes:
        """Write at the next even offset, as TIFF demands, and return that offset's bytes."""
        file.write(bytes(file.seek(0, io.SEEK_END) % 2))
        start = file.tell()
        file.write(data)
        return struct.pack(offset_format, start)

    def append_directory(tags: Directory) -> bytes:
        table = [struct.pack(f"<{layout.entry_count}", len(tags))]
        for code, tag in sorted(tags.items()):
            pointer_kind = LONG if layout.offset == "I" else LONG8
            kind, data = tag if isinstance(tag, Field) else (pointer_kind, append_directory(tag))
            width, parts = _TYPE_SIZES[kind]
            table.append(
                struct.pack(f"<HH{layout.offset}", code, kind, len(data) // width // parts)
            )
            fits = len(data) <= layout.offset_size
            table.append(data.ljust(layout.offset_size, b"\0") if fits else append(data))
        return append(b"".join(table) + bytes(layout.offset_size))

    start = append_directory(directory)
    file.seek(layout.offset_size)
    file.write(start)


def directory_entry(directory: Directory) -> bytes:
    """The directory as a metadata entry: a TIFF file without a picture."""
    replace_directory(file := io.BytesIO(_EMPTY_FILE), directory)
    return file.getvalue()


def entry_directory(entry: bytes) -> Directory:
    """The tags of such an entry or of EXIF data. Other bytes have none."""
    try:
        return read_directory(io.BytesIO(entry.removeprefix(EXIF_PREFIX)))
    except ValueError:
        return {}

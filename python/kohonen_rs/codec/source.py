"""The bytes of a `.koh` file, read a part at a time from memory, a path or an open file."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs._core import codec as _core

Data = bytes | bytearray | memoryview | NDArray[np.uint8] | str | os.PathLike[str] | IO[bytes]


class Source(NamedTuple):
    """A file's size, and a function that gives up to so many bytes from an offset."""

    size: int
    read: Callable[[int, int], NDArray[np.uint8]]

    def header(self) -> NDArray[np.uint8]:
        """All that comes before the tiles."""
        # A damaged length must not ask for more memory than the file has bytes.
        return self.read(0, min(_core.header_size(self.read(0, _core.PREFIX_BYTES)), self.size))


@contextmanager
def opened(data: Data) -> Iterator[Source]:
    if isinstance(data, str | os.PathLike):
        with open(data, "rb") as file:
            # A pipe can have a path too, as in /dev/stdin.
            yield _of_file(file) if file.seekable() else _of_buffer(file.read())
    else:
        # A memory map can also seek and read, but as a buffer it needs no copy.
        try:
            source = _of_buffer(data)
        except (TypeError, ValueError, BufferError):
            source = _of_file(data)
        yield source


def _of_buffer(data: Any) -> Source:
    buffer = np.frombuffer(data, np.uint8)
    return Source(len(buffer), lambda offset, size: buffer[offset : offset + size])


def _of_file(file: Any) -> Source:
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "seek") and hasattr(file, "read")):
        raise TypeError(
            "data must be the contiguous bytes of a .koh file, its path, or the file opened in "
            f"binary mode, not {type(file).__name__}"
        )
    if hasattr(file, "seekable") and not file.seekable():
        raise ValueError("data is a stream that cannot seek: pass the bytes that read() gives")

    def read(offset: int, size: int) -> NDArray[np.uint8]:
        file.seek(offset)
        parts = []
        # A file without a buffer may give fewer bytes than it has.
        while size > 0 and (part := file.read(size)):
            parts.append(part)
            size -= len(part)
        return np.frombuffer(b"".join(parts), np.uint8)

    file.seek(0, os.SEEK_END)
    return Source(file.tell(), read)

"""An array that grows by rows, and moves to a temporary file when it gets large."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

MEMORY_BYTES = 192 << 20


class Spool:
    """Values in memory up to `MEMORY_BYTES`, and from then on all of them in `file`."""

    def __init__(self, file: IO[bytes], dtype: DTypeLike, expected_values: int) -> None:
        self._file, self._dtype, self._length = file, np.dtype(dtype), 0
        room = MEMORY_BYTES // self._dtype.itemsize
        # Pages that are never written take no memory.
        self._memory = np.empty(room if expected_values <= room else 0, dtype)

    def append(self, block: NDArray[Any]) -> None:
        start, self._length = self._length, self._length + block.size
        if self._length <= len(self._memory):
            self._memory[start : self._length].reshape(block.shape)[:] = block
            return
        try:
            self._file.write(self._memory[:start].data)
            self._file.write(block.ravel().data)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"cannot keep the table's numbers in {gettempdir()} ({error}); "
                "set TMPDIR to a folder with more room"
            ) from error
        self._memory = np.empty(0, self._dtype)

    def values(self) -> NDArray[Any]:
        """All values, flat. A mapping keeps the data after its file is closed."""
        if self._length <= len(self._memory):
            return self._memory[: self._length]
        return np.memmap(self._file, self._dtype, "r+")


@contextmanager
def spool(dtype: DTypeLike, expected_values: int) -> Iterator[Spool]:
    with TemporaryFile() as file:
        yield Spool(file, dtype, expected_values)

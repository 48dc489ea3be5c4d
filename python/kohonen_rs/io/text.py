"""Reading and writing the lines of text files."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kohonen_rs.io.atomic import PathLike


def text_lines(path: PathLike, encoding: str | None) -> Iterator[str]:
    """The lines with their own line ends. None means UTF-8, with or without a byte-order mark."""
    try:
        with open(path, encoding=encoding or "utf-8-sig", newline="") as file:
            yield from file
    except UnicodeError:
        raise ValueError(
            f"{path}: it is not {encoding or 'UTF-8'} text; "
            "name its encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding") from None


def write_lines(file: IO[bytes], lines: pa.Array) -> None:
    """Write strings as UTF-8, each with a line feed."""
    whole = pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines)
    file.write(pc.binary_join(whole, "\n")[0].as_buffer())
    file.write(b"\n")

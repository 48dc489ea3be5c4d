"""Reading and writing the lines of text files."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kohonen_rs.support.atomic import PathLike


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


def encoded_lines(lines: pa.Array) -> list[bytes]:
    """Pieces that hold the strings as UTF-8, each with a line feed, for `writelines`."""
    whole = pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines)
    return [pc.binary_join(whole, "\n")[0].as_buffer(), b"\n"]

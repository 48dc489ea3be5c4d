"""Range files: PNG, TIFF, `.npy`, PCD and KITTI's `.bin`."""

import os
from pathlib import Path

import numpy as np

from kohonen_rs.surface.files.clouds import read_bin, read_pcd
from kohonen_rs.surface.files.contents import Contents, UnsuitableError
from kohonen_rs.surface.files.rasters import read_png, read_tiff

_MAPPED_FROM = 1 << 28  # bytes; a smaller .npy file is loaded


def read_range_file(path: str | os.PathLike[str]) -> Contents:
    """What a file holds. Any fault in it is a `ValueError` that names the file."""
    path = Path(path)
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise ValueError(f"{path}: a range file must end in {', '.join(_READERS)}")
    path.open("rb").close()  # a missing or forbidden file is not a damaged one
    try:
        contents = reader(path)
        if (dtype := contents.values.dtype).kind not in "fiu":
            raise UnsuitableError(f"it holds {dtype}, where real numbers are needed")
        return contents
    except UnsuitableError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise all kinds on damaged files
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ValueError(f"{path}: cannot be read as {path.suffix}: {cause}") from error


def _read_array(path: Path) -> Contents:
    values = np.lib.format.open_memmap(path, mode="r")
    return Contents(values if values.nbytes >= _MAPPED_FROM else np.array(values))


_READERS = {
    ".png": read_png,
    ".tif": read_tiff,
    ".tiff": read_tiff,
    ".npy": _read_array,
    ".pcd": read_pcd,
    ".bin": read_bin,
}

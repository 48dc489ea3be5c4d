"""The arrays in range files: PNG, TIFF, `.npy` and organised PCD."""

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SUBFILE_TYPE = 254
_GDAL_NODATA = 42113
_POINTS_PER_BYTE = 100  # more than a PCD's compression reaches
_MAPPED_FROM = 1 << 28  # bytes; a smaller .npy file is loaded


def read_range_file(path: str | os.PathLike[str]) -> NDArray[Any]:
    """The (H, W) values or (H, W, 3) points in a file, exactly as stored."""
    path = Path(path)
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise ValueError(f"{path}: a range file must end in {', '.join(_READERS)}")
    path.open("rb").close()  # a missing or forbidden file is not a damaged one
    try:
        return reader(path)
    except _Unsuitable as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise all kinds on damaged files
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ValueError(f"{path}: cannot be read as {path.suffix}: {cause}") from error


class _Unsuitable(Exception):
    """The file is sound, but holds no range image."""


def _picture(path: Path) -> NDArray[Any]:
    from PIL import Image

    with Image.open(path, formats=["PNG", "TIFF"]) as picture:
        picture.verify()  # a PNG's checksums
    with Image.open(path, formats=["PNG", "TIFF"]) as picture:
        if picture.mode not in ("L", "F") and not picture.mode.startswith("I"):
            raise _Unsuitable(
                f"this is a picture in mode {picture.mode}; a colorized preview has lost its "
                "depths, so export the sensor's own values as 16-bit gray PNG, TIFF or .npy"
            )
        if (frames := _frames(picture)) > 1:
            raise _Unsuitable(f"it holds {frames} frames; save each in a file of its own")
        values = np.asarray(picture)
        no_data = getattr(picture, "tag_v2", {}).get(_GDAL_NODATA)
    if no_data is None:
        return values
    return np.ma.masked_where(values == float(no_data), values)


def _frames(picture: Any) -> int:
    """The number of frames, not counting a TIFF's reduced copies and masks."""
    count = 1
    for index in range(1, getattr(picture, "n_frames", 1)):
        picture.seek(index)
        count += not getattr(picture, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & 0b101
    picture.seek(0)
    return count


def _array(path: Path) -> NDArray[Any]:
    values = np.lib.format.open_memmap(path, mode="r")
    if values.dtype.kind not in "fiu":
        raise _Unsuitable(f"it holds {values.dtype}, where real numbers are needed")
    return values if values.nbytes >= _MAPPED_FROM else np.array(values)


def _cloud(path: Path) -> NDArray[Any]:
    from pypcd4.pypcd4 import PointCloud

    contents = path.read_bytes()
    promised = re.search(rb"^POINTS (\d+)", contents, re.MULTILINE)
    if promised and int(promised[1]) > _POINTS_PER_BYTE * len(contents):
        raise ValueError(f"it is too short for its {int(promised[1])} points")
    if text := re.search(rb"^DATA ascii\s+", contents, re.MULTILINE):
        if not contents[-1:].isspace():
            raise ValueError("the last line has no end, so the file may be cut short")
        # pypcd4 wants exactly one space between values.
        rows = (b" ".join(row.split()) for row in contents[text.end() :].splitlines())
        contents = contents[: text.end()] + b"\n".join(rows)
    cloud = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(contents)))
    header = cloud.metadata
    if header.height <= 1:
        raise _Unsuitable(
            "this cloud is unorganized (HEIGHT 1); save it with the sensor's rows and columns, "
            "keeping NaN where a ray found nothing"
        )
    if not {"x", "y", "z"} <= set(header.fields):
        raise _Unsuitable(f"its fields {header.fields} lack x, y or z")
    if cloud.pc_data.size != header.height * header.width:
        raise ValueError(f"{cloud.pc_data.size} points do not fill {header.width}×{header.height}")
    points = np.stack([cloud.pc_data[axis] for axis in "xyz"], axis=-1)
    if any(sensor := header.viewpoint[:3]):
        points = np.where(points.any(axis=-1, keepdims=True), points - np.array(sensor), np.nan)
    return points.reshape(header.height, header.width, 3)


_READERS = {".png": _picture, ".tif": _picture, ".tiff": _picture, ".npy": _array, ".pcd": _cloud}

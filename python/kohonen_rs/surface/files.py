"""The arrays in range files: PNG, TIFF, `.npy` and organized PCD."""

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PREVIEW = (
    "this is a color picture; a colorized preview has lost its depths, so export the sensor's own "
    "values as 16-bit gray PNG, TIFF or .npy"
)
_TIFF_RATIO = 10_000  # more than a TIFF's compression reaches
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
        values = reader(path)
        if values.dtype.kind not in "fiu":
            raise _Unsuitable(f"it holds {values.dtype}, where real numbers are needed")
        return values
    except _Unsuitable as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise all kinds on damaged files
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ValueError(f"{path}: cannot be read as {path.suffix}: {cause}") from error


class _Unsuitable(Exception):
    """The file is sound, but holds no range image."""


def _png(path: Path) -> NDArray[Any]:
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as picture:
        picture.verify()  # the checksums
    with Image.open(path, formats=["PNG"]) as picture:
        if picture.mode not in ("L", "I;16", "I"):
            raise _Unsuitable(_PREVIEW)
        return np.asarray(picture)


def _tiff(path: Path) -> NDArray[Any]:
    """Pillow cannot read float64, and misreads compressed big-endian files."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        stack, page = file.series[0], file.series[0].keyframe
        frames = sum(len(series) for series in file.series if not series.keyframe.is_mask)
        if frames > 1:
            raise _Unsuitable(f"it holds {frames} frames; save each in a file of its own")
        colored = page.samplesperpixel > 1 and stack.dtype.kind != "f"
        if colored or page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            raise _Unsuitable(_PREVIEW)
        if stack.nbytes > _TIFF_RATIO * file.filehandle.size + _MAPPED_FROM:
            raise ValueError(f"it is too short for its shape {stack.shape}")
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        no_data = page.tags.valueof("GDAL_NODATA")
    return values if no_data is None else np.ma.masked_where(values == float(no_data), values)


def _array(path: Path) -> NDArray[Any]:
    values = np.lib.format.open_memmap(path, mode="r")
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


_READERS = {".png": _png, ".tif": _tiff, ".tiff": _tiff, ".npy": _array, ".pcd": _cloud}

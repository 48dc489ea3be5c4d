"""PCD files, and the bare floats of KITTI's and nuScenes' sweeps."""

import io
import re
from pathlib import Path

import numpy as np

from kohonen_rs.surface.files.contents import Contents, UnsuitableError
from kohonen_rs.surface.viewpoint import ORIGIN

_POINTS_PER_BYTE = 100  # more than a PCD's compression reaches
_FIELD_KEYS = b"FIELDS", b"SIZE", b"TYPE", b"COUNT"


def read_bin(path: Path) -> Contents:
    """x, y, z and the intensity as float32; in nuScenes' `.pcd.bin` also the ring."""
    columns = 5 if path.name.lower().endswith(".pcd.bin") else 4
    advice = "; if a point has five values, the name must end in .pcd.bin" if columns == 4 else ""
    size = path.stat().st_size
    if size == 0 or size % (4 * columns):
        raise ValueError(f"its {size} bytes are not rows of {columns} float32 values{advice}")
    rows = np.fromfile(path, "<f4").reshape(-1, columns)
    rings = rows[:, 4] if columns == 5 else None
    return Contents(rows[:, :3], is_sweep=True, rings=rings, advice=advice)


def read_pcd(path: Path) -> Contents:
    from pypcd4.pypcd4 import PointCloud

    cloud = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(_tidied(path.read_bytes()))))
    header, table = cloud.metadata, np.atleast_1d(cloud.pc_data)
    if not {"x", "y", "z"} <= set(header.fields):
        raise UnsuitableError(f"its fields {header.fields} lack x, y or z")
    if table.size != header.height * header.width:
        raise ValueError(f"{table.size} points do not fill {header.width}×{header.height}")
    points = np.stack([table[axis] for axis in "xyz"], axis=-1)
    # Some programs write the points in the frame in which VIEWPOINT places the sensor. Others leave
    # them in the sensor's own frame, and note its pose there.
    x, y, z = header.viewpoint[:3]
    sensors = tuple(dict.fromkeys([(x, y, z), ORIGIN]))
    if min(header.height, header.width) > 1:
        return Contents(points.reshape(header.height, header.width, 3), sensors=sensors)
    rings = table["ring"] if "ring" in header.fields else None
    return Contents(points, sensors=sensors, is_sweep=True, rings=rings)


def _tidied(contents: bytes) -> bytes:
    """A PCD file in the strict form that pypcd4 reads."""
    end = re.search(rb"^DATA\s+(\w+).*\n", contents, re.MULTILINE)
    if end is None:
        raise ValueError("its header has no DATA line")
    lines = (line.split() for line in contents[: end.start()].splitlines())
    header = {words[0]: words[1:] for words in lines if words}
    if missing := [k for k in (*_FIELD_KEYS[:3], b"WIDTH", b"POINTS") if not header.get(k)]:
        raise ValueError(f"its header lacks {b', '.join(missing).decode()}")
    if (promised := int(header[b"POINTS"][0])) > _POINTS_PER_BYTE * len(contents):
        raise ValueError(f"it is too short for its {promised} points")
    # COUNT is optional, and PCL writes a count of zero for padding that takes no room.
    counts = header.setdefault(b"COUNT", [b"1"] * len(header[b"FIELDS"]))
    for key in _FIELD_KEYS:
        header[key] = [word for word, count in zip(header[key], counts, strict=True) if int(count)]
    body = contents[end.end() :]
    if end[1] == b"ascii":
        if not contents[-1:].isspace():
            raise ValueError("the last line has no end, so the file may be cut short")
        body = b"\n".join(b" ".join(row.split()) for row in body.splitlines())
    keys = *_FIELD_KEYS, b"WIDTH", b"HEIGHT", b"VIEWPOINT", b"POINTS"
    head = [b" ".join([key, *header[key]]) for key in keys if key in header]
    return b"\n".join([*head, b"DATA " + end[1], body])

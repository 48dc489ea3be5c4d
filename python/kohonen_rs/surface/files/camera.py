"""A camera's intrinsics, from a ROS `camera_info` file or an Open3D JSON file."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Camera(NamedTuple):
    """The pinhole model of one image size."""

    intrinsics: dict[str, float]
    """fx, fy, cx and cy, in pixels."""
    shape: tuple[int, int] | None
    """(H, W), if the file gives it."""

    def intrinsics_for(self, shape: tuple[int, ...]) -> dict[str, float]:
        """`intrinsics`, unless they are those of another image size."""
        if self.shape not in (None, shape[:2]):
            raise ValueError(
                f"the camera file is for images of shape {self.shape}, and this one has {shape}: "
                "use the file of the depth stream, or pass fx, fy, cx and cy instead"
            )
        return self.intrinsics


def read_camera(path: str | os.PathLike[str]) -> Camera:
    """The camera in a file: JSON if its name ends in `.json`, and YAML otherwise."""
    import yaml

    data = Path(path).read_bytes()
    try:
        # `rostopic echo` ends each message with "---", so the first of several is taken.
        is_json = Path(path).suffix.lower() == ".json"
        fields: Any
        fields = json.loads(data) if is_json else next(filter(None, yaml.safe_load_all(data)), {})
        fields = fields.get("intrinsic", fields)  # Open3D's file with a pose
        return _camera({str(key).lower(): value for key, value in fields.items()})
    except (ValueError, TypeError, KeyError, AttributeError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"{path} is no ROS camera_info or Open3D camera file: {cause}") from None


def _camera(fields: dict[str, Any]) -> Camera:
    name = next((key for key in ("intrinsic_matrix", "camera_matrix", "k") if key in fields), None)
    if name is None:
        raise ValueError("it has no camera_matrix, K or intrinsic_matrix")
    numbers = fields[name]["data"] if isinstance(fields[name], dict) else fields[name]
    matrix = np.array(numbers, float).reshape(3, 3)
    # Open3D lists the matrix by columns, and ROS by rows. The last row of either is (0, 0, 1).
    (fx, _, cx), (_, fy, cy), last = matrix.T if matrix[2, :2].any() else matrix
    if not (fx and fy and np.isfinite(matrix).all() and last.tolist() == [0, 0, 1]):
        raise ValueError(f"its {name} is not that of a calibrated camera")
    # A ROS message gives the matrix of the whole sensor, and the part of it that is sent.
    part = fields.get("roi") or {}
    height, width = (
        int(part.get(side) or fields.get(side) or fields.get(f"image_{side}") or 0)
        for side in ("height", "width")
    )
    across, down = (int(fields.get(f"binning_{axis}") or 1) for axis in "xy")
    intrinsics = {
        "fx": float(fx / across),
        "fy": float(fy / down),
        "cx": float((cx - part.get("x_offset", 0)) / across),
        "cy": float((cy - part.get("y_offset", 0)) / down),
    }
    return Camera(intrinsics, (height // down, width // across) if height and width else None)

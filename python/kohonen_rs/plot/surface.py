"""Pictures of a range image's surface features."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from numpy.typing import NDArray

from kohonen_rs.surface import Edge, SurfaceFeatures, SurfaceType, surface_features
from kohonen_rs.surface.image import RangeImage

_EDGE_COLORS = "white", "black", "#d55e00", "#0072b2"
_TYPE_COLORS = (
    *("white", "#d9d9d9", "#d7301f", "#2166ac", "#fdae61"),
    *("#92c5de", "#c994c7", "#5aae61", "#542788"),
)


def surface_maps(
    source: RangeImage | SurfaceFeatures, axes: Sequence[Axes] | None = None
) -> list[Axes]:
    """Draw the distance, normals, H, K, edges and surface types on six axes.

    An image's features are computed with `window="auto"`.
    """
    features = (
        source if isinstance(source, SurfaceFeatures) else surface_features(source, window="auto")
    )
    axes = picture_axes(axes, features.image.shape, rows=2, cols=3)
    _show_values(axes[0], features.image.distance, "Distance", signed=False)
    axes[1].imshow(_normal_colors(features))
    axes[1].set_title("Normals")
    _show_values(axes[2], features.mean_curvature, "Mean curvature H", signed=True)
    _show_values(axes[3], features.gaussian_curvature, "Gaussian curvature K", signed=True)
    _show_codes(axes[4], features.edges(), "Edges", Edge, _EDGE_COLORS)
    _show_codes(axes[5], features.surface_types(), "Surface types", SurfaceType, _TYPE_COLORS)
    return axes


def picture_axes(
    axes: Sequence[Axes] | None, shape: tuple[int, int], rows: int, cols: int
) -> list[Axes]:
    """The given axes, or a new grid that suits pictures of this shape, without ticks."""
    if axes is None:
        height = 4.4 * min(max(shape[0] / shape[1], 0.3), 1.5) + 0.5 * rows + 0.1
        size = 4.6 * cols, height * rows
        _, grid = plt.subplots(rows, cols, figsize=size, layout="constrained", squeeze=False)
        axes = list(grid.flat)
    flat: list[Axes] = list(np.ravel(np.array(axes, dtype=object)))
    if len(flat) != rows * cols:
        raise ValueError(f"axes must hold {rows * cols} axes, got {len(flat)}")
    for ax in flat:
        ax.set(xticks=[], yticks=[])
    return flat


def _normal_colors(features: SurfaceFeatures) -> NDArray[Any]:
    """The normals as RGB, turned so that blue is the axis along which most face the sensor."""
    normals = np.nan_to_num(features.normals)
    facing = normals.sum(axis=(0, 1))
    forward = int(np.abs(facing).argmax()) if features.image.values.ndim == 3 else 2
    normals = np.roll(normals, 2 - forward, axis=-1) * [1, 1, np.sign(facing[forward])]
    return np.where(features.valid[..., None], np.clip(0.5 + 0.5 * normals, 0, 1), 1)


def _show_values(ax: Axes, values: NDArray[Any], title: str, *, signed: bool) -> None:
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.02, 0.98]) if finite.size else (0, 1)
    if signed:
        high = max(-low, high) or 1
        low = -high
    shown = ax.imshow(values, cmap="coolwarm" if signed else "viridis", vmin=low, vmax=high)
    ax.figure.colorbar(shown, cax=ax.inset_axes((0.1, -0.06, 0.8, 0.035)), orientation="horizontal")
    ax.set_title(title)


def _show_codes(
    ax: Axes, codes: NDArray[np.uint8], title: str, kinds: type[IntEnum], colors: Sequence[str]
) -> None:
    palette = ListedColormap(list(colors))
    ax.imshow(codes, cmap=palette, vmin=-0.5, vmax=len(colors) - 0.5, interpolation_stage="rgba")
    keys = [Patch(color=colors[k], label=k.name.lower().replace("_", " ")) for k in kinds if k]
    ax.legend(
        handles=keys,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=4,
        fontsize="small",
        frameon=False,
        handlelength=0.8,
        columnspacing=0.8,
    )
    ax.set_title(title)

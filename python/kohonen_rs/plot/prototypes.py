"""Plots of the units' weights, and of how they were learned."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from kohonen_rs.data import as_table_like
from kohonen_rs.data.convert import Floats
from kohonen_rs.estimators.som import SOM
from kohonen_rs.plot.cells import (
    Cells,
    add_colorbar,
    axes_or_new,
    feature_indices,
    lattice_of,
    literal,
)
from kohonen_rs.support import checks

_MAX_DOTS = 20_000


def prototype_images(
    som: SOM,
    image_shape: Sequence[int],
    *,
    ax: Axes | None = None,
    cmap: str = "gray_r",
    colorbar: bool = True,
    **style: Any,
) -> Axes:
    """Each unit's weights as a picture or a field, all on one color scale.

    `image_shape` is (height, width), or (height, width, 3) for colors from 0 to 1 or 0 to 255.
    `style` goes to `imshow`: `clim=(-50, 50)`.
    """
    cells, features = Cells.of(som), som.encoding_.features
    shape = tuple(checks.integer("image_shape", side, 1) for side in np.ravel(image_shape).tolist())
    if len(shape) < 2 or shape[2:] not in ((), (3,)) or np.prod(shape) != features:
        raise ValueError(
            "image_shape must be (height, width) or (height, width, 3), and hold "
            f"{features} values; got {shape}"
        )
    tiles, ax, colored = som.weights_.reshape(-1, *shape), axes_or_new(ax), len(shape) == 3
    if colored:
        tiles = np.clip(tiles / (255 if tiles.max() > 1.5 else 1), 0, 1)
        tiles = np.concatenate([tiles, np.ones_like(tiles[..., :1])], axis=-1)
    mosaic, (height, width) = _mosaic(tiles, cells, 0 if colored else np.nan)
    pitch = np.sqrt(0.75) if cells.hexagonal else 1
    extent = -0.5, mosaic.shape[1] / width - 0.5, (cells.rows - 0.5) * pitch, -0.5 * pitch
    image = ax.imshow(
        mosaic, extent=extent, origin="upper", cmap=None if colored else cmap, **style
    )
    cells.frame(ax)
    ax.set_aspect(height / width / pitch)
    if colorbar and not colored:
        add_colorbar(ax, image, None)
    return ax


def prototype_curves(som: SOM, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Each unit's weights as a curve in its cell, all on one scale, after the map's scaling."""
    cells, ax = Cells.of(som), axes_or_new(ax)
    units = som.codebook_.weights.astype(float)
    if som.offset_ is not None and som.scale_ is not None:
        units = (units - som.offset_) / som.scale_
    units = units.repeat(2, axis=1) if units.shape[1] == 1 else units
    heights = (units - (units.max() + units.min()) / 2) / (np.ptp(units) or 1)
    x = np.linspace(-0.42, 0.42, units.shape[1])
    curves = np.stack(np.broadcast_arrays(x, -heights * (0.6 if cells.hexagonal else 0.84)), 2)
    width = min(1.2, cells.points_per_cell(ax) / 12)
    cells.draw(ax, facecolors="white", edgecolors="0.85", linewidths=width / 2)
    style = {"color": "tab:blue", "linewidth": width, **style}
    ax.add_collection(LineCollection(list(cells.centers[:, None] + curves), **style), autolim=False)
    return ax


def lattice(
    som: SOM,
    X: Any = None,
    *,
    features: Sequence[int | str] = (0, 1),
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The units and their links in the plane of two features, over up to 20,000 rows of `X`."""
    links = lattice_of(som)._replace(connectivity=4).neighbor_pairs()
    chosen, names = feature_indices(som, features), som.encoding_.column_names
    if len(chosen) != 2:
        raise ValueError(f"features must name two features; got {len(chosen)}")
    encoding = som.encoding_
    if any(column in encoding.categories for column in chosen):
        raise ValueError("features must name columns of numbers, not categories")
    drawn, ax = [encoding.features_of(column).start for column in chosen], axes_or_new(ax)
    units = som.weights_.reshape(-1, encoding.features)[:, drawn]
    if X is not None:
        table = as_table_like(X, encoding, "SOM")
        rows = table.take(table.sample(_MAX_DOTS, 0)[0])[:, chosen]
        size = np.clip(4000 / len(rows), 1, 12)
        ax.scatter(rows[:, 0], rows[:, 1], size, "0.7", linewidths=0, rasterized=True)
    width = np.clip(15 / np.sqrt(len(units)), 0.2, 1.2)
    style = {"color": "tab:blue", "linewidth": width, **style}
    ax.add_collection(LineCollection(list(units[links]), **style))
    ax.scatter(
        units[:, 0], units[:, 1], 10 * width**2, color=style["color"], linewidths=0, zorder=3
    )
    ax.set(xlabel=literal(names[chosen[0]]), ylabel=literal(names[chosen[1]]))
    return ax


def learning_curve(model: Any, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The quantization error of each epoch, for any estimator that has a `history_`."""
    history = getattr(getattr(model, "som_", model), "history_", None)
    if not history:
        raise ValueError("model has no learning curve: it has not been trained")
    errors, ax = [record["quantization_error"] for record in history], axes_or_new(ax)
    epochs = [record["epoch"] + 1 for record in history]
    ax.plot(epochs, errors, **{"marker": "." * (len(errors) <= 50), **style})
    ax.set(xlabel="epoch", ylabel="quantization error")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _mosaic(tiles: Floats, cells: Cells, blank: float) -> tuple[Floats, tuple[int, int]]:
    """One image of all tiles, and the size of a tile with its margin."""
    side = max(tiles.shape[1:3])
    zoom = max(1, min(24 // side, 2000 // (side * max(cells.rows, cells.cols))))
    if cells.hexagonal and tiles.shape[2] * zoom % 2 and side < 12:
        zoom += 1  # so that half a tile is a whole number of pixels
    margin = 0 if side == 1 else max(1, side * zoom // 40)
    padding = [(0, 0), (margin, margin), (margin, margin), (0, 0)][: tiles.ndim]
    tiles = np.pad(tiles.repeat(zoom, 1).repeat(zoom, 2), padding, constant_values=blank)
    height, width, *channels = tiles.shape[1:]
    shift = width // 2 if cells.hexagonal and cells.rows > 1 else 0
    mosaic = np.full((cells.rows, height, cells.cols * width + shift, *channels), blank, np.float32)
    for row, strip in enumerate(np.split(tiles, cells.rows)):
        mosaic[row, :, row % 2 * shift :][:, : cells.cols * width] = np.hstack(list(strip))
    return mosaic.reshape(-1, *mosaic.shape[2:]), (height, width)

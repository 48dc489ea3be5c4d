"""Plots that color or mark the cells of a map."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, ListedColormap, to_rgba
from numpy.typing import ArrayLike, NDArray

from kohonen_rs.estimators.som import SOM
from kohonen_rs.plot.cells import (
    EMPTY,
    Cells,
    Points,
    add_colorbar,
    add_legend,
    axes_or_new,
    feature_indices,
    literal,
    palette,
)
from kohonen_rs.plot.color_scale import color_scale

MAX_CLASSES = 40
MAX_PLANES = 100
_MAX_PIES = 900
_MAX_TEXTS = 1000
_SMALLEST_FONT = 6.5
RELIEF = ListedColormap(colormaps["bone_r"](np.linspace(0.08, 1, 256)))
"""Without white, which would look like a hole in the map."""


def heatmap(
    som: SOM,
    values: ArrayLike,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    cmap: str | Colormap = "viridis",
    colorbar: bool = True,
    **style: Any,
) -> Axes:
    """Color each unit by a number, such as a result of `som.summarize`. NaN is gray.

    `label` goes on the color bar, and `style` to the `PolyCollection`: `clim=(0, 1)`, `norm="log"`.
    """
    cells = Cells.of(som)
    numbers = cells.flat("values", values)
    if numbers.dtype.kind not in "biuf":
        raise ValueError("values must be numbers; plot.labels draws text")
    return _paint(cells, None, numbers, axes_or_new(ax), label, cmap, colorbar, style)


def umatrix(
    som: SOM,
    *,
    expanded: bool = False,
    ax: Axes | None = None,
    cmap: str | Colormap = RELIEF,
    colorbar: bool = True,
    **style: Any,
) -> Axes:
    """Each unit's mean distance to its neighbors: dark ridges part the clusters.

    `expanded` adds a cell between each two neighbors, which shows the distance of that pair.
    """
    cells, heights, outlines = Cells.of(som), som.umatrix().ravel(), None
    if expanded:
        middles, gaps = _between(som, cells)
        outlines = np.vstack([cells.centers, middles])[:, None] + cells.corners / 2
        heights = np.concatenate([heights, gaps])
    label = "distance to neighbors"
    return _paint(cells, outlines, heights, axes_or_new(ax), label, cmap, colorbar, style)


def hits(
    som: SOM, X: Any, *, ax: Axes | None = None, cmap: str | Colormap = "YlGnBu", **style: Any
) -> Axes:
    """How many rows of `X` each unit wins. Empty units are gray."""
    cells, counts = Cells.of(som), som.hits(X).ravel()
    style = {"label": "rows", **({} if "norm" in style else {"clim": (0, counts.max())}), **style}
    ax = heatmap(som, np.where(counts, counts, np.nan), ax=ax, cmap=cmap, **style)
    _write(cells, ax, counts, counts > 0, np.asarray(ax.collections[-1].to_rgba(counts)))
    return ax


def component_planes(
    som: SOM,
    features: Sequence[int | str] | int | str | None = None,
    *,
    axes: Any = None,
    **style: Any,
) -> NDArray[np.object_]:
    """One plane for each column, in the table's own values. Returns a flat array of the axes.

    A category shows each unit's commonest value, and a boolean its share of True. The colors of
    a skewed column go partly by rank, unless `norm` or `clim` is given.
    """
    cells = Cells.of(som)
    chosen = feature_indices(som, range(som.n_features_in_) if features is None else features)
    if not 1 <= len(chosen) <= MAX_PLANES:
        raise ValueError(f"choose 1 to {MAX_PLANES} features to draw; got {len(chosen)}")
    if axes is None:
        axes = _panels(len(chosen), cells.rows / cells.cols)
    panels = np.array(axes, object).ravel()[: len(chosen)]
    if len(panels) < len(chosen):
        raise ValueError(f"axes has {len(panels)} entries, but there are {len(chosen)} features")
    encoding, units = som.encoding_, som.to_frame()
    for ax, column in zip(panels, chosen, strict=True):
        values, feature = units.iloc[:, column], encoding.features_of(column).start
        if column in encoding.categories:
            _categories(cells, values.to_numpy(object), ax)
        else:
            numbers = np.where(values.isna(), np.nan, som.weights_[..., feature].ravel())
            heatmap(
                som,
                numbers,
                ax=ax,
                **{"norm": None if "clim" in style else color_scale(numbers), **style},
            )
        ax.set(xticks=[], yticks=[])
        ax.set_title(literal(encoding.column_names[column]), fontsize="medium")
    return panels


def labels(som: SOM, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Each unit's most frequent label, as a color and, where it fits, as text."""
    cells = Cells.of(som)
    return _categories(
        cells, som.summarize(X, _per_row(som, X, y), "mode").ravel(), axes_or_new(ax)
    )


def class_shares(som: SOM, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """A pie of the labels in each unit. Above 900 units, cells are split into bands instead."""
    cells = Cells.of(som)
    if (count := len(set(map(str, np.ravel(y))))) > MAX_CLASSES:
        raise ValueError(f"y has {count} classes, but at most {MAX_CLASSES} fit; use plot.labels")
    by_class, ax = som.summarize(X, _per_row(som, X, y), "shares"), axes_or_new(ax)
    shares = np.nan_to_num(list(by_class.values())).reshape(-1, len(cells.centers))
    classes, units = np.nonzero(shares)
    ends = shares.cumsum(axis=0)[classes, units]
    spans = np.column_stack([ends - shares[classes, units], ends])
    outlines = _slices(spans) if len(cells.centers) <= _MAX_PIES else _bands(spans, cells)
    colors = palette(len(shares))
    cells.draw(ax, facecolors=EMPTY, edgecolors="white")
    cells.draw(ax, cells.centers[units, None] + outlines, facecolors=colors[classes], linewidths=0)
    if by_class:
        add_legend(ax, list(by_class), colors)
    return ax


def clusters(som: SOM, clusters: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Color the units by cluster, such as `som.cluster(3)`, with borders and numbers."""
    cells, ax = Cells.of(som), axes_or_new(ax)
    try:
        names, codes = np.unique(cells.flat("clusters", clusters), return_inverse=True)
    except TypeError as error:
        raise TypeError(f"clusters must be numbers or text: {error}") from error
    cells.draw(ax, facecolors=palette(len(names))[codes])
    cluster_borders(som, clusters, ax=ax, color="white")
    badge = {"boxstyle": "round", "facecolor": "white", "linewidth": 0}
    for code, name in enumerate(names if len(names) <= MAX_CLASSES else ()):
        members = cells.centers[codes == code]
        x, y = members[np.square(members - np.median(members, axis=0)).sum(axis=1).argmin()]
        ax.text(x, y, literal(name), ha="center", va="center", bbox=badge)
    return ax


def cluster_borders(som: SOM, clusters: ArrayLike, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Lines between units of different clusters. Pass the axes of another plot to add them."""
    cells, ax = Cells.of(som), axes_or_new(ax)
    sides, codes = cells.sides(), cells.flat("clusters", clusters)
    ends = cells.centers[sides[codes[sides[:, 0]] != codes[sides[:, 1]]]]
    middles, steps = ends.mean(axis=1), ends[:, 1] - ends[:, 0]
    half = steps[:, ::-1] * [1, -1] * abs(cells.corners[0, 1])
    style = {"color": "tab:red", "linewidth": 1.5, "capstyle": "round", **style}
    ax.add_collection(LineCollection(list(np.stack([middles - half, middles + half], 1)), **style))
    cells.frame(ax)
    return ax


def _per_row(som: SOM, X: Any, y: Any) -> Any:
    rows = som.prepare(X)[0].rows
    if np.ndim(y) != 1 or len(y) != rows:
        raise ValueError(f"y must have one entry for each row of X, ({rows},); got {np.shape(y)}")
    return y


def _paint(
    cells: Cells,
    outlines: Points | None,
    numbers: NDArray[Any],
    ax: Axes,
    label: str | None,
    cmap: str | Colormap,
    colorbar: bool,
    style: dict[str, Any],
) -> Axes:
    colors = colormaps.get_cmap(cmap).with_extremes(bad=EMPTY)
    shapes = cells.draw(ax, outlines, array=numbers.astype(float), cmap=colors, **style)
    if colorbar:
        add_colorbar(ax, shapes, label)
    return ax


def _between(som: SOM, cells: Cells) -> tuple[Points, Points]:
    """The points halfway between neighbors, and their distance. Crossing diagonals share one."""
    # The corners of a square need both diagonals, whatever the connectivity.
    flat = som.lattice_._replace(connectivity=8, periodic=(False,) * len(cells.shape))
    pairs, units = flat.neighbor_pairs(), som.codebook_.weights
    if not len(pairs):
        return np.empty((0, 2)), np.empty(0)
    parts = np.array_split(pairs, min(len(pairs), 1 + pairs.size * units.shape[1] // 2**22))
    gaps = np.concatenate([som.space_.distances(*units[part.T]) for part in parts])
    middles, place = np.unique(cells.centers[pairs].mean(axis=1), axis=0, return_inverse=True)
    return middles, np.bincount(place.ravel(), gaps) / np.bincount(place.ravel())


def _categories(cells: Cells, names: NDArray[Any], ax: Axes) -> Axes:
    import pandas as pd

    codes, distinct = pd.factorize(names, sort=True)
    colors = np.vstack([palette(len(distinct)), to_rgba(EMPTY)])
    cells.draw(ax, facecolors=colors[codes], edgecolors="white" if len(names) <= 900 else "face")
    written = _write(cells, ax, names, codes >= 0, colors[codes])
    if not written and 0 < len(distinct) <= MAX_CLASSES:
        add_legend(ax, list(distinct), colors[:-1])
    elif not written:
        _write(cells, ax, names, codes >= 0, colors[codes], shorten=True)
    return ax


def _write(
    cells: Cells,
    ax: Axes,
    values: NDArray[Any],
    shown: NDArray[np.bool_],
    backgrounds: Points,
    shorten: bool = False,
) -> bool:
    """Write the values that are `shown` into their cells, if all would be legible."""
    texts = {unit: literal(values[unit]) for unit in np.flatnonzero(shown)}
    width = cells.points_per_cell(ax)
    letters = int(1.35 * width / _SMALLEST_FONT) if shorten else None
    texts = {unit: text[:letters] for unit, text in texts.items()}
    size = min(10, 1.35 * width / max([2, *map(len, texts.values())]))
    if size < _SMALLEST_FONT or len(texts) > _MAX_TEXTS:
        return False
    for unit, text in texts.items():
        ink = "black" if backgrounds[unit, :3] @ [0.3, 0.59, 0.11] > 0.5 else "white"
        x, y = cells.centers[unit]
        ax.text(x, y, text, ha="center", va="center", size=size, color=ink, in_layout=False)
    return True


def _slices(spans: Points) -> Points:
    """Pie slices, clockwise from the top, for (start, end) shares."""
    angles = 2 * np.pi * np.linspace(spans[:, 0], spans[:, 1], 25, axis=1)
    arcs = 0.46 * np.stack([np.sin(angles), -np.cos(angles)], axis=2)
    return np.concatenate([np.zeros((len(spans), 1, 2)), arcs], axis=1)


def _bands(spans: Points, cells: Cells) -> Points:
    half_height = np.sqrt(0.75) / 2 if cells.hexagonal else 0.5
    y = np.broadcast_to(half_height * np.array([-1, -1, 1, 1]), (len(spans), 4))
    return np.stack([spans[:, [0, 1, 1, 0]] - 0.5, y], axis=2)


def _panels(count: int, tallness: float) -> list[Axes]:
    from matplotlib import pyplot

    across = count if count <= 4 else math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    width, height = 0.9 + 2 / min(max(tallness, 1), 2), 0.5 + 2 * min(max(tallness, 0.4), 1)
    figure = pyplot.figure(figsize=(width * across, height * down), layout="constrained")
    return [figure.add_subplot(down, across, index + 1) for index in range(count)]

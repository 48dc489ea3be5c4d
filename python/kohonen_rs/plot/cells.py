"""Where a map's cells lie in a plot, and what all map plots share.

A unit is drawn at x = col, y = row, with y running down. On a hexagonal map odd rows move right
by 0.5 and y = row · √0.75.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import FuncNorm
from matplotlib.patches import Patch
from matplotlib.ticker import FormatStrFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from kohonen_rs.estimators.som import SOM
from kohonen_rs.learning.geometry import Lattice
from kohonen_rs.support import checks

Points = NDArray[np.float64]

EMPTY = "#eeeeee"
_MAX_VECTOR_SHAPES = 1000
_MAX_TEXT = 40


class Cells:
    """The squares or hexagons of a map with one or two axes."""

    def __init__(self, lattice: Lattice) -> None:
        if len(lattice.shape) > 2:
            raise ValueError(f"only a map with one or two axes can be drawn; got {lattice.shape}")
        self.shape = lattice.shape
        self.rows, self.cols = (1, *lattice.shape)[-2:]
        self.hexagonal = lattice.topology == "hexagonal"
        self.centers = np.zeros((lattice.units, 2))
        self.centers[:, : len(self.shape)] = lattice.positions()[:, ::-1]
        sides = 6 if self.hexagonal else 4
        angles = (2 * np.arange(sides) + 1) * np.pi / sides
        self.corners = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(angles[0]))
        self._lattice = lattice

    @classmethod
    def of(cls, som: SOM) -> Self:
        return cls(lattice_of(som))

    def sides(self) -> NDArray[np.intp]:
        """The pairs of units whose cells share a side, (pairs, 2). Wrapped edges share none."""
        pairs = self._lattice.neighbor_pairs()
        steps = self.centers[pairs[:, 1]] - self.centers[pairs[:, 0]]
        return pairs.compress(np.isclose(np.linalg.norm(steps, axis=1), 1), axis=0)

    def flat(self, name: str, values: ArrayLike) -> NDArray[Any]:
        array = np.asanyarray(values)
        if array.shape not in (self.shape, (len(self.centers),)):
            raise ValueError(f"{name} must have the map's shape, {self.shape}; got {array.shape}")
        return array.ravel()

    def draw(self, ax: Axes | None, outlines: Points | None = None, **style: Any) -> PolyCollection:
        """Add the cells, or other outlines, and fit the axes to the map."""
        ax = axes_or_new(ax)
        outlines = self.centers[:, None] + self.corners if outlines is None else outlines
        # Smoothed edges let the background show between cells, unless a line covers the seam.
        few = len(outlines) <= _MAX_VECTOR_SHAPES
        style = {"edgecolors": "face", "linewidths": 0.3 * few, "antialiaseds": few, **style}
        shapes = PolyCollection(outlines, **style)  # type: ignore[arg-type]
        shapes.set_rasterized(not few)
        ax.add_collection(shapes, autolim=False)
        self.frame(ax)
        return shapes

    def frame(self, ax: Axes) -> None:
        """Show the whole map, row 0 at the top, with rows and columns as ticks."""
        reach = self.corners.max(axis=0)
        (left, top), (right, bottom) = -reach, self.centers.max(axis=0) + reach
        ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        longest, pitch = max(self.rows, self.cols), np.sqrt(0.75) if self.hexagonal else 1
        step = max(1, int(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, longest)[1]))
        rows = np.arange(0, self.rows, step)
        ax.set_xticks(np.arange(0, self.cols, step))
        ax.set_yticks(rows * pitch, map(str, rows))
        ax.tick_params(length=0, labelsize="small", labelcolor="0.35")
        ax.spines[:].set_visible(False)

    def points_per_cell(self, ax: Axes) -> float:
        """About how wide a cell is on the page."""
        box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
        return float(min(box.width / self.cols, box.height / self.rows) * 72 / ax.figure.dpi)


def lattice_of(som: SOM) -> Lattice:
    if not isinstance(som, SOM):
        hint = "; pass its som_" if hasattr(som, "som_") else ""
        raise TypeError(f"som must be a fitted SOM; got {type(som).__name__}{hint}")
    return som.lattice_


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a matplotlib Axes or None; got {type(ax).__name__}")
    return ax


def add_colorbar(ax: Axes, shapes: Any, label: str | None) -> None:
    """Beside the map, or below one that is much wider than tall."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    width, height = right - left, bottom - top
    box: tuple[float, float, float, float]
    if width > 3 * height:
        box, side = (0, -0.12 * width / height, 1, 0.03 * width / height), "horizontal"
    else:
        thickness = 0.04 * max(1, height / width)
        box, side = (1 + thickness, 0, thickness, 1), "vertical"
    bar = ax.figure.colorbar(shapes, cax=ax.inset_axes(box), orientation=side)
    if isinstance(shapes.norm, FuncNorm):  # Evenly spaced values would crowd one end.
        bar.set_ticks(shapes.norm.inverse(np.linspace(0, 1, 5)).tolist())
        bar.formatter = FormatStrFormatter("%.3g")
    bar.set_label(literal(label or ""))
    bar.ax.tick_params(labelsize="small")


def add_legend(ax: Axes, names: Sequence[Any], colors: Sequence[Any] | Points) -> None:
    legend = ax.legend(
        [Patch(color=color) for color in colors],
        ["-"] * len(names),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize="small",
        ncols=1 + (len(names) - 1) // 16,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(literal(name))  # `legend` itself would skip a name that starts with "_"


def palette(count: int) -> Points:
    """(count, 4) colors that are easy to tell apart, up to 40; then they repeat."""
    paired, more = colormaps["tab20"](np.arange(20)), colormaps["tab20b"](np.arange(20))
    return np.resize(np.vstack([paired[::2], paired[1::2], more]), (count, 4))


def literal(value: Any) -> str:
    """A short line that matplotlib shows as it is, and never as a formula."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    text = "".join(c if c.isprintable() else " " for c in str(int(value) if whole else value))
    return (text if len(text) <= _MAX_TEXT else f"{text[: _MAX_TEXT - 1]}…").replace("$", r"\$")


def feature_indices(som: SOM, features: Sequence[int | str] | int | str) -> list[int]:
    names = som.encoding_.column_names
    return [
        names.index(checks.choice("features", feature, names))
        if isinstance(feature, str)
        else checks.integer("features", feature, 0, len(names) - 1)
        for feature in np.array(features, object, ndmin=1)
    ]

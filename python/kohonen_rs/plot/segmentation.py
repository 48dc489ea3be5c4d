"""Pictures of a segmentation and of its tree."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from kohonen_rs.plot.surface import picture_axes
from kohonen_rs.segmentation import Segmentation, Tree
from kohonen_rs.segmentation.preview import label_colors, preview
from kohonen_rs.segmentation.result import LEVELS


def regions(segmentation: Segmentation, ax: Axes | None = None) -> Axes:
    """Draw each region in its own color, and pixels without one in black."""
    (ax,) = picture_axes(None if ax is None else [ax], segmentation.labels.shape, rows=1, cols=1)
    ax.imshow(preview(segmentation.labels))
    ax.set_title(f"{(segmentation.level or 'regions').capitalize()}: {segmentation.n_regions}")
    return ax


def tree_levels(segmentation: Segmentation, axes: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw the tree's levels side by side, finest first.

    They are the planes, surfaces and objects; or, without refinement, the layers of the map.
    """
    tree = segmentation.tree
    if set(LEVELS) <= set(tree.layer_names):
        axes = picture_axes(axes, tree.leaves.shape, rows=1, cols=len(LEVELS))
        return [regions(segmentation.cut(level=x), ax) for x, ax in zip(LEVELS, axes, strict=True)]
    axes = picture_axes(axes, tree.leaves.shape, rows=1, cols=len(tree.layer_names))
    for layer, (name, ax) in enumerate(zip(tree.layer_names, axes, strict=True)):
        nodes = tree.tops(tree.layer <= layer)[: tree.n_leaves]
        ax.imshow(preview(np.append(0, nodes + 1)[tree.leaves]))
        ax.set_title(f"Winners of {name}: {len(np.unique(nodes))}")
    return axes


def abstraction_tree(segmentation: Segmentation, ax: Axes | None = None) -> Axes:
    """Draw the tree, a row for each layer. Closed nodes have the colors of their regions."""
    if ax is None:
        _, ax = plt.subplots(figsize=(10, 3.6), layout="constrained")
    tree = segmentation.tree
    lowest = int(tree.layer_names[0] == "patches")  # thousands of them: the planes stand in
    rows = np.maximum(tree.layer, lowest)
    # Of a run of fusions within one layer, only the last is drawn.
    shown = tree.closed | (tree.parent < 0) | (rows[tree.parent] > rows)
    nodes = np.flatnonzero(shown)
    above = tree.parent[tree.tops(~shown)]
    x = _positions(tree, nodes, above)

    lower = nodes[above[nodes] >= 0]
    upper = above[lower]
    knee = np.maximum(rows[upper] - 1.0, rows[lower])
    ends = np.array([[x[lower], rows[lower]], [x[lower], knee], [x[upper], rows[upper]]])
    ax.add_collection(LineCollection(list(ends.transpose(2, 0, 1)), colors="0.7", linewidths=0.7))
    ax.scatter(x[nodes], rows[nodes], s=8, color="0.45", zorder=2)

    closed = np.flatnonzero(tree.closed)
    label = np.zeros(len(tree) + 1, np.int32)
    label[np.append(-1, tree.tops(~_ancestors(tree, closed)))[tree.leaves]] = segmentation.labels
    area = 30 + 400 * np.sqrt(tree.size[closed] / tree.size.max(initial=1))
    colors = label_colors(label[closed]) / 255
    ax.scatter(x[closed], rows[closed], s=area, c=colors, edgecolors="black", zorder=3)
    ax.set_yticks(range(lowest, len(tree.layer_names)), tree.layer_names[lowest:])
    ax.set(xticks=[], ylim=(lowest - 0.4, len(tree.layer_names) - 0.6))
    ax.set_title(f"Abstraction tree: {len(closed)} closed nodes")
    ax.spines[:].set_visible(False)
    return ax


def _ancestors(tree: Tree, nodes: NDArray[np.intp]) -> NDArray[np.bool_]:
    found = np.zeros(len(tree), np.bool_)
    while (nodes := np.unique(tree.parent[nodes][tree.parent[nodes] >= 0])).size:
        found[nodes] = True
    return found


def _positions(
    tree: Tree, nodes: NDArray[np.intp], above: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Each node over the middle of its children, the largest of which is on the left."""
    children: dict[int, list[int]] = {}
    for node in nodes[np.argsort(tree.size[nodes], kind="stable")]:
        children.setdefault(above[node], []).append(node)
    x, pending, column = np.zeros(len(tree)), list(children.get(-1, [])), 0.0
    while pending:
        if (node := pending.pop()) in children:
            pending += children[node]
        else:
            width = 1 + 0.02 * len(nodes) * bool(
                tree.closed[node] or len(children[above[node]]) < 2
            )
            x[node], column = column + width / 2, column + width
    for node in nodes:
        if node in children:
            x[node] = x[children[node]].mean()
    return x

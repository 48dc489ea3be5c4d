"""Plots of how a map's rows hang together: the tree of clusters and the graph of links."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist

from kohonen_rs.clusters.grouping import LinkedMap
from kohonen_rs.estimators.som import SOM
from kohonen_rs.plot.cells import Points, add_legend, axes_or_new, lattice_of, literal, palette
from kohonen_rs.support import checks
from kohonen_rs.support.blas import one_blas_thread

_MAX_LEGEND = 40
_LAYOUT_STEPS = 200
_CIRCLES_AREA = 6000
"""Of all circles together, in square points."""
_NO_LINK = 1e-6
"""In shares of a circle's rows. It lets the spanning tree join islands, by their distance."""
_LONGEST_EDGE = 4.0
"""In usual edges. A gap is drawn no wider, or it would squeeze the groups into dots."""


def cluster_tree(
    som: SOM, clusters: ArrayLike | None = None, *, leaves: int = 20, ax: Axes | None = None
) -> Axes:
    """How the rows split as the number of natural groups grows, up to `leaves` of them.

    A line's width shows its share of the rows. It has a cluster's color if nearly all those rows
    are in that cluster, and is black if not. `clusters` is `som.cluster()` unless it is given.
    """
    linked, ax = _linked(som), axes_or_new(ax)
    tree = linked.tree
    count = min(checks.integer("leaves", leaves, 1, 200), int(tree.makes_cluster.sum()) + 1)
    names, shares = _cluster_shares(som, linked, tree.branches(count), clusters)
    # Branch b leaves its parent when there come to be b + 1 clusters, and is drawn just below it.
    leaving = tree.splits.smaller[tree.chosen(count)].astype(np.intp)
    parents, order = [int(tree.branches(b)[node]) for b, node in enumerate(leaving, 1)], [0]
    for branch, parent in enumerate(parents, 1):
        order.insert(order.index(parent) + 1, branch)
    heights, ends = np.argsort(order).astype(float), np.full(count, count + 0.5)
    owners = [f"in {literal(name)}" for name in names[shares.argmax(axis=1)].tolist()]
    pure = _is_pure(shares)
    labels = zip(shares.sum(axis=1), np.where(pure, owners, "mixed"), strict=True)
    ax.set_yticks(heights.copy(), [f"{share:.1%} {owner}" for share, owner in labels])

    lines, held = [], []
    for branch, parent in reversed(list(enumerate(parents, 1))):
        fork, middle = branch + 0.5, (heights[branch] + heights[parent]) / 2
        for part in parent, branch:
            lines.append([(fork, middle), (fork, heights[part]), (ends[part], heights[part])])
            held.append(shares[part].copy())
        heights[parent], ends[parent], shares[parent] = middle, fork, held[-1] + held[-2]
    lines.append([(0.5, heights[0]), (ends[0], heights[0])])
    parts = np.array([*held, shares[0]])
    colors = palette(len(names))[parts.argmax(axis=1)]
    colors[~_is_pure(parts)] = 0, 0, 0, 1
    widths = 0.7 + 7 * np.sqrt(parts.sum(axis=1))
    ax.add_collection(LineCollection(lines, colors=colors, linewidths=widths, joinstyle="round"))
    ax.set(xlim=(0.5, count + 0.5), ylim=(count - 0.5, -0.5), xlabel="number of clusters")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.tick_right()
    ax.tick_params(axis="y", length=0, labelsize="small")
    ax.spines[["left", "right", "top"]].set_visible(False)
    return ax


def link_graph(
    som: SOM,
    clusters: ArrayLike | None = None,
    *,
    values: ArrayLike | None = None,
    circles: int = 100,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The spanning tree of the strongest links, as FlowSOM draws one, over the other links.

    A circle is a unit, or on a map of more units than `circles` a small branch of the tree. Its
    area shows its rows, and its color its cluster in `clusters`, by default `som.cluster()`. With
    `values`, a number for each unit, it shows their mean. `style` goes to `scatter`.
    """
    linked, ax = _linked(som), axes_or_new(ax)
    points, hits, _ = linked.nodes
    count = min(checks.integer("circles", circles, 1, 500), len(hits))
    circle = linked.tree.branches(count)
    sizes, means, links = (
        np.bincount(circle, hits),
        np.zeros((count, points.shape[1])),
        np.eye(count),
    )
    np.add.at(means, circle, points * (hits / sizes[circle])[:, None])
    np.add.at(links, tuple(circle[linked.links.pairs.T]), linked.links.strengths)
    links = np.triu(links + links.T, 1) * (hits.sum() / linked.links.hits.sum())
    links /= np.sqrt(np.outer(sizes, sizes))
    distances = cdist(means, means)
    distances = distances / (np.median(distances) or 1.0) + 1e-6
    edges = np.array(minimum_spanning_tree(np.triu(distances / (links + _NO_LINK), 1)).nonzero())
    places = _layout(edges, distances)

    strong = np.argwhere(links > 0.1 * np.median(links[tuple(edges)]) if count > 1 else links)
    ax.add_collection(LineCollection(list(places[strong]), colors="0.88", linewidths=0.5, zorder=0))
    dashes = ["-" if link else ":" for link in links[tuple(edges)]] or ["-"]
    tree = list(places[edges.T])
    ax.add_collection(LineCollection(tree, colors="0.3", linewidths=1, linestyles=dashes, zorder=1))
    x, y = places.T
    style = {"s": _CIRCLES_AREA * sizes / sizes.sum(), "edgecolors": "white", **style}
    if values is None:
        names, shares = _cluster_shares(som, linked, circle, clusters)
        ax.scatter(x, y, c=palette(len(names))[shares.argmax(axis=1)], **style)
        if len(names) <= _MAX_LEGEND:
            add_legend(ax, names.tolist(), palette(len(names)))
    else:
        numbers = _of_nodes(som, linked, "values", values).astype(float)
        shapes = ax.scatter(x, y, c=np.bincount(circle, hits * numbers) / sizes, **style)
        ax.figure.colorbar(shapes, ax=ax, shrink=0.7)
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    return ax


def _is_pure(shares: Points) -> NDArray[np.bool_]:
    """Whether nine tenths of each branch's rows are in one cluster."""
    pure: NDArray[np.bool_] = shares.max(axis=1) >= 0.9 * shares.sum(axis=1)
    return pure


def _linked(som: SOM) -> LinkedMap:
    lattice_of(som)
    if som.links_ is None:
        raise ValueError("som has no links_: it was made from weights, or is from an older file")
    return LinkedMap(som.codebook_, som.links_)


def _of_nodes(som: SOM, linked: LinkedMap, name: str, values: ArrayLike) -> NDArray[Any]:
    array, lattice = np.asarray(values), som.lattice_
    if array.shape not in (lattice.shape, (lattice.units,)):
        raise ValueError(f"{name} must have the map's shape, {lattice.shape}; got {array.shape}")
    return array.ravel()[linked.links.units]


def _cluster_shares(
    som: SOM, linked: LinkedMap, branches: NDArray[np.uint32], clusters: ArrayLike | None
) -> tuple[NDArray[Any], Points]:
    """The clusters' names, and (branches, clusters) shares of all rows."""
    clusters = som.cluster() if clusters is None else clusters
    names, hits = np.unique(clusters), linked.nodes.hits
    codes = np.searchsorted(names, _of_nodes(som, linked, "clusters", clusters))
    shares = np.zeros((branches.max() + 1, len(names)))
    np.add.at(shares, (branches, codes), hits / hits.sum())
    return names, shares


@one_blas_thread()
def _layout(edges: NDArray[np.intp], distances: Points) -> Points:
    """Places whose distances follow those along the tree: Kamada and Kawai's, by majorization."""
    count, lengths = len(distances), np.zeros(distances.shape)
    if count == 1:
        return np.zeros((1, 2))
    along = distances[tuple(edges)]
    lengths[tuple(edges)] = (along / np.median(along)).clip(1 / _LONGEST_EDGE, _LONGEST_EDGE)
    wanted = shortest_path(lengths, directed=False)
    centering = np.eye(count) - 1 / count
    spreads, axes = np.linalg.eigh(centering @ (-(wanted**2) / 2) @ centering)
    # Twigs that start on one spot would never part, so the start is shaken a little.
    places: Points = (axes[:, -2:] * np.sqrt(np.abs(spreads[-2:])))[:, ::-1]
    places = places + np.random.default_rng(0).normal(0, 0.1, places.shape)
    springs = 1 / (wanted + np.diag(np.full(count, np.inf))) ** 2
    solver = np.linalg.pinv(np.diag(springs.sum(axis=1)) - springs, hermitian=True, rcond=1e-10)
    for _ in range(_LAYOUT_STEPS):
        pulls = springs * wanted / np.maximum(cdist(places, places), 1e-9)
        places = solver @ (np.diag(pulls.sum(axis=1)) - pulls) @ places
    return places

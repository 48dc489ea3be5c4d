"""Clusters of a map's units: Ward's method, with each unit weighted by its hits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.clusters.ward import Tree
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.search import Codebook
from kohonen_rs.support import checks

MAX_LEAVES = 4096
"""Ward's method takes quadratic time, so more units than this are first pooled."""
MAX_AUTO_CLUSTERS = 12
_SCORE_NOISE = 0.01


def cluster_count(n_clusters: Any, units: int = MAX_LEAVES) -> int | None:
    """The parameter `n_clusters` as a number, or None for "auto"."""
    count = checks.integer_or_auto("n_clusters", n_clusters, 1)
    if count is not None and count > min(units, MAX_LEAVES):
        cause = f" of a map of {units} units" if units < MAX_LEAVES else ""
        raise ValueError(
            f"cannot make {count} clusters{cause}; there can be at most {min(units, MAX_LEAVES)}"
        )
    return count


def cluster(book: Codebook, hits: NDArray[np.float64], n_clusters: Any) -> Indices:
    """Each unit's cluster, numbered from 0 by falling weight."""
    count = cluster_count(n_clusters, len(hits))
    tree, leaves = _tree(book, hits, count or 1)
    if count is None:
        scores = _scores(tree, MAX_AUTO_CLUSTERS)
        good_enough = max(scores.values(), default=0) - _SCORE_NOISE
        count = min((n for n, score in scores.items() if score >= good_enough), default=1)
    clusters = tree.cut(count)[leaves]
    first_unit = np.unique(clusters, return_index=True)[1]
    rank = np.argsort(np.lexsort((first_unit, -np.bincount(clusters, hits))))
    return rank[clusters]


def silhouettes(book: Codebook, hits: NDArray[np.float64], limit: int) -> dict[int, float]:
    """The score of each number of clusters from 2 to `limit`."""
    return _scores(_tree(book, hits, 1)[0], limit)


def _tree(book: Codebook, hits: NDArray[np.float64], least_leaves: int) -> tuple[Tree, Indices]:
    """Ward's tree over the units with hits, and the leaf that stands for each unit."""
    points, weights = _euclidean(book.weights, book.space), hits / hits.max()
    seeds = np.flatnonzero(weights)
    if len(seeds) < least_leaves:
        seeds = np.sort(np.argsort(-weights, kind="stable")[:least_leaves])
    elif len(seeds) > MAX_LEAVES:
        seeds = seeds[np.linspace(0, len(seeds) - 1, MAX_LEAVES).astype(np.intp)]
    leaves = Codebook(points[seeds], Space(), book.n_jobs).winners(points)
    leaves[seeds] = np.arange(len(seeds))
    weights[seeds] = np.maximum(weights[seeds], 1e-12)
    sizes, shifts = np.bincount(leaves, weights).astype(float), np.zeros_like(points[seeds])
    np.add.at(shifts, leaves, (points - points[seeds][leaves]) * weights[:, None])
    return Tree(points[seeds] + shifts / sizes[:, None], sizes), leaves


def _scores(tree: Tree, limit: int) -> dict[int, float]:
    counts = range(2, min(limit, len(np.unique(tree.points, axis=0))) + 1)
    return dict(zip(counts, tree.silhouettes(counts), strict=True)) if counts else {}


def _euclidean(units: Floats, space: Space) -> NDArray[np.float64]:
    """The units with the model's scaling and feature weights applied."""
    points = units.astype(np.float64, order="C")
    if space.offset is not None and space.scale is not None:
        points = (points - space.offset) / space.scale
    if space.feature_weights is not None:
        points *= space.feature_weights ** (0.5 if space.metric in ("euclidean", "cosine") else 1)
    if space.metric == "cosine":
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)
    return points

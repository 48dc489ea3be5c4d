"""Ward's clustering of weighted points, and the silhouette that chooses where to cut it.

Merging clusters of weights a and b and means p and q costs  a b / (a + b) · |p − q|².
A merge never brings a cluster closer to a third one, so all pairs that are each other's cheapest
partner can merge in the same round, and the tree is still the greedy one.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.clusters.nodes import Points, centered
from kohonen_rs.support.blas import one_blas_thread

Labels = NDArray[np.intp]

_BLOCK_VALUES = 1 << 16


class Tree:
    """All merges of (points, features) with positive weights."""

    def __init__(self, points: Points, weights: Points) -> None:
        self.points, self.weights = centered(points, weights)[0], weights
        self._merges = _merges(self.points.copy(), weights / weights.mean())

    def cut(self, clusters: int) -> Labels:
        """Each point's cluster, numbered from 0 in no particular order."""
        parent = np.arange(len(self.points))
        kept, absorbed = self._merges[: len(parent) - clusters].T
        parent[absorbed] = kept
        while (parent != (grandparent := parent[parent])).any():
            parent = grandparent
        return np.unique(parent, return_inverse=True)[1]

    @one_blas_thread()
    def silhouettes(self, counts: Sequence[int]) -> list[float]:
        """The weighted mean of (b − a) / max(a, b) for the cut into each number of clusters.

        `a` is a point's mean distance to the others in its cluster, and `b` that to the nearest
        other cluster. A point that is alone in its cluster scores 0.
        """
        cuts, everyone = [self.cut(count) for count in counts], np.arange(len(self.points))
        members = np.hstack([np.eye(count)[cut] for count, cut in zip(counts, cuts, strict=True)])
        members *= self.weights[:, None]
        blocks = _squared_distances(self.points, everyone)
        sums = np.vstack([np.sqrt(squared, out=squared) @ members for _, squared in blocks])
        scores = []
        for cut, total in zip(cuts, np.split(sums, np.cumsum(counts)[:-1], axis=1), strict=True):
            sizes = np.bincount(cut, self.weights)
            alone, others = np.bincount(cut)[cut] == 1, sizes[cut] - self.weights
            inside = total[everyone, cut] / np.where(others > 0, others, 1)
            total[everyone, cut] = np.inf
            outside = (total / sizes).min(axis=1)
            score = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
            scores.append(float(np.average(np.where(alone, 0, score), weights=self.weights)))
        return scores


@one_blas_thread()
def _merges(means: Points, sizes: Points) -> Labels:
    """(points − 1, 2): the point that names each merged cluster and the absorbed one, by cost."""
    names, partner = np.arange(len(means)), np.zeros(len(means), np.intp)
    cost, height, stale = np.zeros(len(means)), np.zeros(len(means)), np.ones(len(means), bool)
    pairs, heights = [np.empty((0, 2), np.intp)], [np.empty(0)]
    while len(names) > 1:
        own, inverse = np.arange(len(names)), 1 / sizes
        for rows, costs in _squared_distances(means, np.flatnonzero(stale)):
            costs /= inverse[rows, None] + inverse
            costs[own[: len(rows)], rows] = np.inf
            partner[rows] = costs.argmin(axis=1)
            cost[rows] = costs[own[: len(rows)], partner[rows]]
        kept = np.flatnonzero((partner[partner] == own) & (own < partner))
        if not len(kept):  # Ties can leave no mutual pair.
            kept = np.array([cost.argmin()])
        gone = partner[kept]
        # Rounding must not sort a merge before those that it builds on.
        height[kept] = np.maximum(cost[kept], np.maximum(height[kept], height[gone]))
        pairs.append(np.column_stack([names[kept], names[gone]]))
        heights.append(height[kept])
        sizes[kept] += sizes[gone]
        means[kept] += (means[gone] - means[kept]) * (sizes[gone] / sizes[kept])[:, None]
        alive, merged = ~np.isin(own, gone), np.isin(own, [kept, gone])
        stale, partner = merged[partner][alive], (np.cumsum(alive) - 1)[partner][alive]
        names, means, sizes = names[alive], means[alive], sizes[alive]
        cost, height = cost[alive], height[alive]
    return np.concatenate(pairs)[np.argsort(np.concatenate(heights), kind="stable")]


def _squared_distances(points: Points, rows: Labels) -> Iterator[tuple[Labels, Points]]:
    """From some of the points to all, in blocks that fit the cache."""
    norms, ones = np.einsum("ij,ij->i", points, points), np.ones(len(points))
    right, step = np.vstack([points.T, ones, norms]), max(16, _BLOCK_VALUES // len(points))
    left = np.column_stack([-2 * points[rows], norms[rows], ones[rows]])
    for start in range(0, len(rows), step):
        squared = left[start : start + step] @ right
        yield rows[start : start + step], np.abs(squared, out=squared)

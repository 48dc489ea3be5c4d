"""The clusterings of a map's units, for every number of clusters and by each method."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.clusters import ward
from kohonen_rs.clusters.links import Links
from kohonen_rs.clusters.nodes import (
    FARTHEST,
    Nodes,
    centered,
    euclidean,
    nearest_of,
    subset,
    typical_units,
)
from kohonen_rs.clusters.tree import LinkTree, adjusted_rand
from kohonen_rs.data.table import Indices
from kohonen_rs.learning.search import Codebook
from kohonen_rs.support import checks

METHODS = "auto", "links", "k-means", "ward"
MAX_CLUSTERS = 4096
"""Ward's method takes quadratic time, so more units than this are first pooled."""
MAX_AUTO_SEGMENTS = 12

_WELL_APART = 0.6
"""The silhouette above which compact clusters are real ones. Halving a line gives 0.55."""
_SCORE_NOISE = 0.01
"""Silhouettes this close count as equal, and the fewer clusters win."""

_MAX_COMPARED_GROUPS = 64
"""Up to this many natural groups, their compactness has a say in their number."""
_COMPACTNESS = 5.0
"""Its weight beside the expected agreement, if the links leave all in doubt. From 4 to 8 do about
equally well on labelled data."""
_LOST_COMPACTNESS, _RIVAL = 0.7, 0.7
"""The weight of the silhouette that a cut loses against a coarser one, and the share of the best
agreement that the coarser one needs. Links alone tend to slice long, thin groups."""
_PLAUSIBLE = 0.2
"""A cut whose expected agreement is below this share of the best is out, however compact."""
_NATURAL = 0.5
"""The expected agreement above which groups are natural. One skewed cloud reaches about 0.35."""
_SECOND_OPINION = 0.25
"""The most that is added to the expected agreement, for groups that are also compact."""
_LOPSIDED = 0.9
"""With more of the rows than this in one cluster, a high silhouette may show only a long tail."""
_LEAST_ROWS = 3
"""In a cluster of fewer rows, the silhouette is high by chance."""

_SEGMENT_COUNTS = range(3, 9)
"""As many as a person can name and tell apart."""
_LARGEST_SEGMENT = 0.5
_SEGMENT_NOISE = 0.025
"""As `_SCORE_NOISE`. In one cloud the silhouette hardly depends on the number, so it is wider."""
_STARTS, _QUICK_STARTS = 24, 4
"""The runs of k-means for segments, and for a second opinion."""
_WIDEST = 30
"""A node's radius counts up to this many usual ones. More comes from a wild row."""


def cluster_count(n_clusters: Any, units: int = MAX_CLUSTERS) -> int | None:
    """The parameter `n_clusters` as a number, or None for "auto"."""
    count = checks.integer_or_auto("n_clusters", n_clusters, 1)
    if count is not None and count > min(units, MAX_CLUSTERS):
        cause = f" of a map of {units} units" if units < MAX_CLUSTERS else ""
        raise ValueError(
            f"cannot make {count} clusters{cause}; there can be at most {min(units, MAX_CLUSTERS)}"
        )
    return count


class Grouping:
    """One way to cluster a map's units. It keeps what it has computed, so further cuts are cheap.

    Attributes
    ----------
    method : "links", "k-means" or "ward"
    n_clusters : the number that "auto" stands for
    natural : whether the data has natural groups, rather than being one cloud cut into segments
    """

    method: str

    def __init__(self, book: Codebook, shape: tuple[int, ...], hits: NDArray[np.float64]) -> None:
        self._book, self._shape, self._hits = book, shape, hits

    @property
    def n_clusters(self) -> int:
        return _fewest_of_the_best(self._auto_scores, _SCORE_NOISE)

    @property
    def natural(self) -> bool:
        return max(self._auto_scores.values(), default=0) >= _WELL_APART

    def cut(self, n_clusters: int | str = "auto") -> Indices:
        """Each unit's cluster, numbered from 0 by falling weight; the map's shape."""
        count = cluster_count(n_clusters, len(self._hits)) or self.n_clusters
        clusters = self._labels(count)
        first_unit = np.unique(clusters, return_index=True)[1]
        rank = np.argsort(np.lexsort((first_unit, -np.bincount(clusters, self._hits))))
        return rank[clusters].reshape(self._shape)

    def scores(self, limit: int) -> dict[int, float]:
        """The silhouette of each number of clusters from 2 to `limit`."""
        raise NotImplementedError

    @cached_property
    def _auto_scores(self) -> dict[int, float]:
        return self.scores(MAX_AUTO_SEGMENTS)

    def _labels(self, count: int) -> Indices:
        """Each unit's cluster, in any order."""
        raise NotImplementedError


class WardSegments(Grouping):
    """Ward's method, with each unit weighted by its hits. It needs no links."""

    method = "ward"

    def scores(self, limit: int) -> dict[int, float]:
        tree = self._usual_tree[0]
        counts = range(2, min(limit, len(np.unique(tree.points, axis=0))) + 1)
        return dict(zip(counts, tree.silhouettes(counts), strict=True)) if counts else {}

    @cached_property
    def _usual_tree(self) -> tuple[ward.Tree, Indices]:
        return self._tree(1)

    def _labels(self, count: int) -> Indices:
        enough = count <= np.count_nonzero(self._hits)
        tree, leaves = self._usual_tree if enough else self._tree(count)
        return tree.cut(count)[leaves]

    def _tree(self, least_leaves: int) -> tuple[ward.Tree, Indices]:
        """The tree over the units with hits, and the leaf that stands for each unit."""
        points, weights = euclidean(self._book), self._hits / self._hits.max()
        seeds = np.flatnonzero(weights)
        if len(seeds) < least_leaves:
            seeds = np.sort(np.argsort(-weights, kind="stable")[:least_leaves])
        elif len(seeds) > MAX_CLUSTERS:
            seeds = seeds[np.linspace(0, len(seeds) - 1, MAX_CLUSTERS).astype(np.intp)]
        leaves = nearest_of(points, seeds, self._book.n_jobs)
        weights[seeds] = np.maximum(weights[seeds], 1e-12)
        sizes, shifts = np.bincount(leaves, weights).astype(float), np.zeros_like(points[seeds])
        np.add.at(shifts, leaves, (points - points[seeds][leaves]) * weights[:, None])
        return ward.Tree(points[seeds] + shifts / sizes[:, None], sizes), leaves


class LinkedMap:
    """The nodes of a map that has links, as both of their methods need them."""

    def __init__(self, book: Codebook, links: Links) -> None:
        self.links, self._book = links, book
        points, length = centered(euclidean(subset(book, links.units)), links.hits)
        radii = links.radii / length
        widest = _WIDEST * np.median(radii[radii > 0]) if radii.any() else 0
        hits = links.hits * (links.sampled / links.hits.sum())
        self.nodes = Nodes(points, hits, radii.clip(0, min(widest, FARTHEST)) ** 2)

    @cached_property
    def node_of_unit(self) -> Indices:
        """A unit that is no node itself goes with the nearest."""
        return nearest_of(euclidean(self._book), self.links.units, self._book.n_jobs)

    @cached_property
    def tree(self) -> LinkTree:
        return LinkTree(self.nodes, self.links, self._book.n_jobs)

    def silhouette(self, labels: NDArray[np.uint32]) -> float:
        return _core.cluster.silhouette(self.nodes, labels)


class _OfNodes(Grouping):
    def __init__(
        self, book: Codebook, shape: tuple[int, ...], hits: NDArray[np.float64], linked: LinkedMap
    ) -> None:
        super().__init__(book, shape, hits)
        self.linked = linked
        self._cuts: dict[int, NDArray[np.uint32]] = {}

    def scores(self, limit: int) -> dict[int, float]:
        counts = range(2, min(limit, len(self.linked.nodes.hits)) + 1)
        return {count: self.linked.silhouette(self._node_labels(count)) for count in counts}

    def _labels(self, count: int) -> Indices:
        if len(self.linked.nodes.hits) == 1 and not self.linked.nodes.errors.any():
            return np.zeros(len(self._hits), np.intp)  # All rows are the same.
        if count > len(self.linked.nodes.hits):
            return WardSegments(self._book, self._shape, self._hits).cut(count).ravel()
        return self._node_labels(count).astype(np.intp)[self.linked.node_of_unit]

    def _sizes(self, count: int) -> NDArray[np.float64]:
        """The sampled rows in each cluster."""
        return np.bincount(self._node_labels(count), self.linked.nodes.hits).astype(float)

    def _largest_share(self, count: int) -> float:
        return float(self._sizes(count).max() / self.linked.nodes.hits.sum())

    def _node_labels(self, count: int) -> NDArray[np.uint32]:
        if count not in self._cuts:
            self._cuts[count] = self._cut_nodes(count)
        return self._cuts[count]

    def _cut_nodes(self, count: int) -> NDArray[np.uint32]:
        raise NotImplementedError


class NaturalGroups(_OfNodes):
    """The branches of the tree of links. They may have any shape, size and density."""

    method = "links"

    @property
    def n_clusters(self) -> int:
        if self._is_convincing:
            return self._best_count
        # Beside one large cloud, a rare population hardly adds to the agreement.
        islands = self.linked.tree.islands
        apart = islands > 1 and self.linked.silhouette(self._node_labels(islands)) >= _WELL_APART
        return islands if apart else 1

    @property
    def natural(self) -> bool:
        return self.n_clusters > 1

    @cached_property
    def _is_convincing(self) -> bool:
        """Weak links count if the groups are well apart, or if k-means finds the same ones."""
        best = self.linked.tree.agreements.max(initial=0)
        if not _NATURAL - _SECOND_OPINION < best < _NATURAL:
            return bool(best >= _NATURAL)
        nodes, groups = self.linked.nodes, self._node_labels(self._best_count)
        if self._largest_share(self._best_count) > _LOPSIDED:
            return False
        compact = _core.cluster.k_means(nodes, self._best_count, _QUICK_STARTS, self._book.n_jobs)
        support = max(self.linked.silhouette(groups), _agreement(groups, compact, nodes.hits))
        return bool(best + _SECOND_OPINION * support >= _NATURAL)

    @cached_property
    def _best_count(self) -> int:
        """Links tell little of groups that touch, so the less they tell, the more shape counts."""
        tree = self.linked.tree
        merits, best, rival = tree.agreements.copy(), tree.agreements.max(), 0.0
        for index in np.flatnonzero(merits[:_MAX_COMPARED_GROUPS] >= _PLAUSIBLE * best):
            compactness = self.linked.silhouette(tree.branches(2 + int(index)))
            if merits[index] >= _RIVAL * best:
                rival = max(rival, compactness)
            merits[index] += _COMPACTNESS * (1 - best) ** 2 * compactness
            merits[index] -= _LOST_COMPACTNESS * max(rival - compactness, 0)
        return 2 + int(merits.argmax())

    def _cut_nodes(self, count: int) -> NDArray[np.uint32]:
        return self.linked.tree.cut(count)


class Segments(_OfNodes):
    """The best of many runs of k-means on the nodes: compact parts of like size."""

    method = "k-means"

    @cached_property
    def n_clusters(self) -> int:
        if self.natural:
            return _fewest_of_the_best(self._well_apart, _SCORE_NOISE)
        scores = self._auto_scores
        counts = [count for count in scores if count in _SEGMENT_COUNTS] or list(scores)
        even = {n: scores[n] for n in counts if self._largest_share(n) <= _LARGEST_SEGMENT}
        if even:
            return _fewest_of_the_best(even, _SEGMENT_NOISE)
        return min(counts, key=self._largest_share, default=1)

    @property
    def natural(self) -> bool:
        return bool(self._well_apart)

    @property
    def _well_apart(self) -> dict[int, float]:
        """The scores of the cuts into real clusters."""
        least = max(_LEAST_ROWS, self.linked.tree.crowd)
        return {
            count: score
            for count, score in self._auto_scores.items()
            if score >= _WELL_APART
            and self._sizes(count).min() >= least
            and self._even_silhouette(count) >= _WELL_APART
        }

    def _even_silhouette(self, count: int) -> float:
        """With every cluster counting alike, so that a dense core cannot vouch for its tails."""
        nodes, labels = self.linked.nodes, self._node_labels(count)
        evened = nodes._replace(hits=nodes.hits / self._sizes(count)[labels])
        return _core.cluster.silhouette(evened, labels)

    def _cut_nodes(self, count: int) -> NDArray[np.uint32]:
        return _core.cluster.k_means(self.linked.nodes, count, _STARTS, self._book.n_jobs)


def grouping(
    book: Codebook,
    shape: tuple[int, ...],
    hits: NDArray[np.float64],
    links: Links | None,
    method: Any,
) -> Grouping:
    """`SOM.grouping`, given the weight of each unit."""
    checks.choice("method", method, METHODS)
    if links is None:
        if method not in ("auto", "ward"):
            raise ValueError(
                f"method={method!r} needs the links that training gathers. A map from weights or "
                "from an older file has none, and hits= replaces them; use method='ward'"
            )
        return WardSegments(book, shape, hits)
    if method == "ward":
        typical = np.isin(np.arange(len(hits)), typical_units(book, hits, links.crowd))
        return WardSegments(book, shape, hits * typical)
    linked = LinkedMap(book, links)
    groups = NaturalGroups(book, shape, hits, linked)
    # Each row links five nodes, so among a dozen nearly all are linked, whatever the data.
    has_enough_nodes = len(links.units) > MAX_AUTO_SEGMENTS
    if method == "links" or (method == "auto" and has_enough_nodes and groups.natural):
        return groups
    return Segments(book, shape, hits, linked)


def _agreement(a: NDArray[np.uint32], b: NDArray[np.uint32], hits: NDArray[np.float64]) -> float:
    """The adjusted Rand index of two clusterings of weighted nodes."""
    in_a, in_b, in_both = (
        np.square(np.bincount(labels, hits)).sum() for labels in (a, b, a * (b.max() + 1) + b)
    )
    return float(adjusted_rand(hits.sum() ** 2, in_a, in_b, in_both))


def _fewest_of_the_best(scores: dict[int, float], noise: float) -> int:
    good_enough = max(scores.values(), default=0) - noise
    return min((count for count, score in scores.items() if score >= good_enough), default=1)

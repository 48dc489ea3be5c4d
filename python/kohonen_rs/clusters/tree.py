"""The tree of natural groups, and the choice of where to cut it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.clusters.links import Links
from kohonen_rs.clusters.nodes import Nodes, nearest_of

Values = NDArray[np.float64]

ONE_CLASS = np.array([4.95, 1.2, 2.61, -0.83, 0.24, 2.06, 0.59])
"""The weights of `Splits.evidence` in the log odds that a row of each part has the same class.

`examples/fit_cluster_model.py` fits them to labelled data.
"""
_PRIOR_LINK = 0.03
"""In rows: about what one row adds to a link. Parts without any link count as having this much."""
_LINK_IN_A_NODE = 0.1
"""For each row: about the link between the halves of a single node, were it split."""


class Splits(NamedTuple):
    """The merges from the root down, an array for each field of the core's `Split`.

    Weights and links are in sampled rows.
    """

    larger: Values
    smaller: Values
    larger_weight: Values
    smaller_weight: Values
    smaller_nodes: Values
    link: Values
    leak: Values
    border_density: Values

    def evidence(self, flatness: float) -> Values:
        """(splits, 7): what tells a cut through one class from a border between two.

        Parts of one class share many links for each row, and their border is as dense as they are.
        Only the rows on a part's surface make links, and of n nodes in D dimensions a share of
        n^(−1/D) lies there; the third and fourth column allow for that. A border is also
        a bottleneck: its link is weak beside the strongest merge inside the parts.
        """
        link, size = self.link + _PRIOR_LINK, np.log(self.smaller_nodes)
        density = (self.border_density * self.link + _PRIOR_LINK) / link
        return np.column_stack(
            [
                np.ones(len(link)),
                np.log(link / self.smaller_weight),
                size * flatness,
                size,
                np.log((self.leak + _PRIOR_LINK) / self.larger_weight),
                np.log(density),
                np.log(link / (self._strongest_inside() + _PRIOR_LINK)),
            ]
        )

    def _strongest_inside(self) -> Values:
        strongest, found = [0.0] * (len(self.link) + 1), []
        for larger, smaller, *weights, _, link, _, _ in np.column_stack(self)[::-1].tolist():
            parts = [strongest[int(larger)], strongest[int(smaller)]]
            pairs = zip(parts, weights, strict=True)
            found.append(max(part or _LINK_IN_A_NODE * weight for part, weight in pairs))
            strongest[int(larger)] = max(*parts, link)
        return np.array(found[::-1])


class LinkTree:
    """The nodes, merged along their links."""

    def __init__(self, nodes: Nodes, links: Links, n_jobs: int | None) -> None:
        """The hits of `nodes` are in sampled rows."""
        row = links.hits.sum() / nodes.hits.sum()
        self._core = _core.cluster.Tree(
            nodes, links.pairs, links.strengths / row, links.crowd / row
        )
        self._nodes, self._n_jobs = nodes, n_jobs
        self.splits = Splits(*self._core.splits().reshape(-1, len(Splits._fields)).T)
        self.evidence = self.splits.evidence(links.flatness)
        self.crowd = links.crowd / row
        self.makes_cluster = self.splits.smaller_weight >= self.crowd
        """For each split, whether the smaller part is more than a few strays."""

    def chosen(self, count: int) -> NDArray[np.bool_]:
        """Marks the splits that give `count` clusters. Strays get one only if no other is left."""
        marks = np.zeros(len(self.makes_cluster), bool)
        marks[np.argsort(~self.makes_cluster, kind="stable")[: count - 1]] = True
        return marks

    def branches(self, count: int) -> NDArray[np.uint32]:
        """Each node's branch of the tree. Strays that leave above the cut join the nearest node."""
        labels = self._core.branches(self.chosen(count))
        if len(placed := np.flatnonzero(labels >= 0)) < len(labels):
            labels = labels[placed][nearest_of(self._nodes.points, placed, self._n_jobs)]
        return labels.astype(np.uint32)

    def cut(self, count: int) -> NDArray[np.uint32]:
        """Each node's cluster: its branch, unless it is better tied to another."""
        branches = self.branches(count)
        clusters = self._core.straighten(branches)
        before, after = (np.bincount(each, self._nodes.hits) for each in (branches, clusters))
        return clusters if (after >= np.minimum(before, self.crowd)).all() else branches

    @property
    def islands(self) -> int:
        """The number of clusters at the top of the tree that share no link."""
        unlinked = self.splits.link[self.makes_cluster] < _PRIOR_LINK
        return 1 + int(unlinked.cumprod().sum())

    @cached_property
    def agreements(self) -> Values:
        """For 2, 3, … clusters, the expected adjusted Rand index with the true classes.

        Each pair of rows is parted by one split. So the chance that a split runs through one class
        gives the number of pairs that belong together, and how many of them each cut keeps.
        """
        parted = self.splits.larger_weight * self.splits.smaller_weight
        wrongly_parted = parted / (1 + np.exp(-self.evidence @ ONE_CLASS))
        pairs = self._nodes.hits.sum() ** 2 / 2
        true = wrongly_parted.sum() + (self._nodes.hits**2).sum() / 2
        found, both = pairs - parted.cumsum(), true - wrongly_parted.cumsum()
        index: Values = adjusted_rand(pairs, found, true, both)[self.makes_cluster]
        return index


def adjusted_rand(pairs: float, in_one: Any, in_other: Any, in_both: Any) -> Any:
    """The index, from the pairs of rows that are together in one clustering, another, and both."""
    by_chance = in_one * in_other / pairs
    return (in_both - by_chance) / ((in_one + in_other) / 2 - by_chance)

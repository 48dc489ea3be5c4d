"""The abstraction tree and its cuts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """An abstraction tree. The leaves come first, and every node comes before its parent."""

    leaves: NDArray[np.int32]
    """(H, W): each pixel's leaf plus one, or 0 for none."""
    parent: NDArray[np.int32]
    """Each node's parent, or −1 for the root."""
    size: NDArray[np.int64]
    """Each node's number of pixels."""
    layer: NDArray[np.uint8]
    """The layer that formed each node, as an index into `layer_names`. The leaves' is 0."""
    layer_names: tuple[str, ...]
    closed: NDArray[np.bool_]
    """Whether a node is the highest one that lies within a single region."""

    def __len__(self) -> int:
        return len(self.parent)

    def __repr__(self) -> str:
        return f"<Tree: {len(self)} nodes, {self.n_leaves} leaves, {self.closed.sum()} closed>"

    @property
    def n_leaves(self) -> int:
        """The most regions that a cut can have."""
        return int(np.count_nonzero(self.layer == 0))

    def children(self, node: int) -> NDArray[np.intp]:
        """The nodes directly below `node`."""
        return np.flatnonzero(self.parent == node)

    def mask(self, node: int) -> NDArray[np.bool_]:
        """The (H, W) pixels under `node`."""
        tops = self.tops(np.arange(len(self)) <= node)
        return np.append(False, tops[: self.n_leaves] == node)[self.leaves]

    def tops(self, formed: NDArray[np.bool_]) -> NDArray[np.intp]:
        """For each node, the highest one that is reached by climbing through `formed` nodes."""
        top = np.where((self.parent >= 0) & formed[self.parent], self.parent, np.arange(len(self)))
        while not np.array_equal(top, higher := top[top]):
            top = higher
        return top

    def partition(self, n_regions: int) -> NDArray[np.intp]:
        """A group for each leaf, after nodes have formed in order until `n_regions` are left."""
        inner = np.bincount(self.parent + 1, minlength=len(self) + 1)[1 + self.n_leaves :]
        left = self.n_leaves - np.cumsum(np.append(0, inner - 1))
        steps = int(np.count_nonzero(left >= n_regions)) - 1
        unformed = self.n_leaves + steps
        groups = self.tops(np.arange(len(self)) < unformed)[: self.n_leaves]
        if surplus := left[steps] - n_regions:
            # The next node has more children than may join, so its smallest ones do.
            children = self.children(unformed)
            joined = children[np.argsort(self.size[children], kind="stable")[: surplus + 1]]
            groups[np.isin(groups, joined)] = unformed
        return groups

    def closed_at(self, labels: NDArray[np.int32]) -> Self:
        """This tree with the closed nodes of a label image in which no leaf is divided."""
        region = np.zeros(len(self) + 1, np.int32)
        region[self.leaves] = labels
        region = np.append(region[1:], 0)
        # A node is mixed if two of its children differ, or if one of them is mixed.
        nodes: NDArray[np.integer] = np.arange(self.n_leaves)
        while nodes.size:
            above = self.parent[nodes]
            fresh = (above >= 0) & (region[above] == 0)
            region[above[fresh]] = region[nodes[fresh]]
            nodes = np.unique(above[fresh])
        mixed = np.zeros(len(self) + 1, np.bool_)
        nodes = self.parent[region[:-1] != region[self.parent]]
        while (nodes := np.unique(nodes[~mixed[nodes] & (nodes >= 0)])).size:
            mixed[nodes] = True
            nodes = self.parent[nodes]
        mixed[-1] = True  # stands for the root's parent
        return replace(self, closed=~mixed[:-1] & mixed[self.parent])

"""The multilayer map on surface features, and the search for its closed nodes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.segmentation.result import Labels, ranked, relabeled
from kohonen_rs.segmentation.tree import Tree
from kohonen_rs.support import checks
from kohonen_rs.surface import surface_features
from kohonen_rs.surface.image import RangeImage

_LAYERS = 16, 8, 4, 2, 1
_WEIGHTS = 0.7, 1.0, 0.1, 0.05
_FIT = 1.3  # a node closes below this RMS distance from its plane, in standard deviations
_SPREAD = 0.2  # without `refine`: below this RMS spread of its normals and scaled curvatures
_LARGEST_SIDE = 128


def closed_nodes(
    image: RangeImage,
    layers: int | Sequence[int] | None,
    weights: Sequence[float] | None,
    homogeneity: float | None,
    by_fit: bool,
    n_jobs: int | None,
) -> tuple[Labels, Tree]:
    """Train the layers, and label the highest nodes whose pixels are homogeneous."""
    sides, factors = _sides(layers), _weights(weights)
    usual = _FIT if by_fit else _SPREAD
    limit = usual if homogeneity is None else checks.number("homogeneity", homogeneity)

    features = surface_features(image, window="auto", n_jobs=n_jobs)
    valid = features.valid.copy()
    vectors = _core.segment.feature_vectors(features, factors, int(valid.sum()), n_jobs)
    del features
    inputs, links = vectors, []
    for side in sides:
        inputs, winners = _core.segment.train_layer(inputs, side, n_jobs)
        links.append(winners)
    tree = _linked(links, valid, sides)

    if by_fit:
        del vectors
        frame = _core.segment.Whitened(image, image.noise, n_jobs)
        scores = _core.segment.plane_misfits(frame, tree.leaves, tree.parent)
    else:
        scores = _core.segment.spreads(vectors, links[0], tree.parent)
    # Walking down from the root, the first homogeneous node closes. So does a leaf.
    inside = (scores < limit) | (tree.layer == 0)
    for layer in reversed(range(1, len(sides) - 1)):
        nodes = tree.layer == layer
        inside[nodes] |= inside[tree.parent[nodes]]
    groups = tree.tops(inside)[: tree.n_leaves]
    labels = relabeled(tree.leaves, ranked(groups, tree.size[: tree.n_leaves]))
    return labels, _reordered(tree, np.argsort(~inside, kind="stable"))


def _linked(links: list[NDArray[np.uint32]], valid: NDArray[np.bool_], sides: list[int]) -> Tree:
    """The tree in which each layer's winners hang from those that win them in the next."""
    sizes = [np.bincount(links[0])]
    for winners in links[1:]:
        sizes.append(np.bincount(winners, sizes[-1]).astype(np.int64))
    counts = [len(size) for size in sizes]
    parents = [
        winners + start for winners, start in zip(links[1:], np.cumsum(counts), strict=False)
    ]
    leaves = np.zeros(valid.shape, np.int32)
    leaves[valid] = links[0] + 1
    return Tree(
        leaves,
        np.concatenate([*parents, np.full(counts[-1], -1)]).astype(np.int32),
        np.concatenate(sizes),
        np.repeat(np.arange(len(sides), dtype=np.uint8), counts),
        tuple(f"{side}×{side}" for side in sides),
        np.zeros(sum(counts), np.bool_),
    )


def _reordered(tree: Tree, order: NDArray[np.intp]) -> Tree:
    """Cuts follow the order of the nodes, so those within closed ones must come first."""
    place = np.append(np.argsort(order), -1).astype(np.int32)
    parent = place[tree.parent[order]]
    return replace(tree, parent=parent, size=tree.size[order], layer=tree.layer[order])


def _sides(layers: Any) -> list[int]:
    if layers is None:
        return list(_LAYERS)
    if not np.iterable(layers):
        count = checks.integer("layers", layers, 1, _LARGEST_SIDE.bit_length())
        return [1 << shift for shift in reversed(range(count))]
    sides = [checks.integer("layers", side, 1, _LARGEST_SIDE) for side in layers]
    if not sides or any(lower <= upper for lower, upper in pairwise(sides)):
        raise ValueError(f"layers must be sides that shrink, such as {_LAYERS}; got {layers!r}")
    return sides if sides[-1] == 1 else [*sides, 1]


def _weights(weights: Any) -> list[float]:
    factors = checks.weights("weights", _WEIGHTS if weights is None else weights, 4)
    return [checks.number("weights", factor, 0, 1) for factor in np.ravel(np.asarray(factors))]

"""Scoring a segmentation against the truth, after Hoover et al. (IEEE TPAMI 18(7), 1996)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kohonen_rs.segmentation.result import Segmentation


class Comparison(NamedTuple):
    """How the regions of a segmentation map onto the true ones."""

    regions: int
    """True regions."""
    correct: int
    """Those that one found region matches."""
    over: int
    """Those that are split into several."""
    under: int
    """Found regions that run several true ones together."""
    missed: int
    """True regions in none of these mappings."""
    noise: int
    """Found regions in none of them."""

    @property
    def found(self) -> float:
        """The share of the true regions that are correct."""
        return self.correct / max(self.regions, 1)


def compare_segmentations(
    truth: ArrayLike | Segmentation, result: ArrayLike | Segmentation, tolerance: float = 0.8
) -> Comparison:
    """Compare two label images, in which 0 or less is no region.

    Regions match if their overlap is at least `tolerance` of each side. A region that takes part in
    two mappings keeps the one that overlaps more. Pixels without a true region are ignored.
    """
    true_labels, found_labels = _labels(truth, "truth"), _labels(result, "result")
    if true_labels.shape != found_labels.shape:
        raise ValueError(f"the labels differ in shape: {true_labels.shape}, {found_labels.shape}")
    if not 0.5 < tolerance <= 1:
        raise ValueError(f"tolerance must be above 0.5 and at most 1, got {tolerance}")
    sizes, ends, overlap = _overlaps(true_labels.ravel(), found_labels.ravel())
    inside = [overlap / size[end] >= tolerance for size, end in zip(sizes, ends, strict=True)]

    # A mapping is a kind and some of the overlapping pairs.
    mappings = [("correct", pair) for pair in np.flatnonzero(inside[0] & inside[1])[:, None]]
    for kind, whole, part in ("over", 0, 1), ("under", 1, 0):
        pairs = np.flatnonzero(inside[part])
        pairs = pairs[np.argsort(ends[whole][pairs], kind="stable")]
        groups = np.split(pairs, np.flatnonzero(np.diff(ends[whole][pairs])) + 1)
        mappings += [(kind, group) for group in groups if len(group) > 1]

    def shares(pairs: NDArray[np.intp]) -> list[float]:
        return [overlap[pairs].sum() / sizes[i][np.unique(ends[i][pairs])].sum() for i in (0, 1)]

    counts = {"correct": 0, "over": 0, "under": 0}
    free = [np.ones(len(size), np.bool_) for size in sizes]
    for kind, pairs in sorted(mappings, key=lambda mapping: -sum(shares(mapping[1]))):
        if min(shares(pairs)) >= tolerance and all(free[i][ends[i][pairs]].all() for i in (0, 1)):
            free[0][ends[0][pairs]] = free[1][ends[1][pairs]] = False
            counts[kind] += 1
    return Comparison(len(sizes[0]), **counts, missed=int(free[0].sum()), noise=int(free[1].sum()))


def _overlaps(
    truth: NDArray[np.integer], found: NDArray[np.integer]
) -> tuple[list[NDArray[Any]], tuple[NDArray[Any], NDArray[Any]], NDArray[Any]]:
    """Each side's region sizes; the pairs of regions that overlap; and the pixels they share."""
    # Counting runs of equal pixels leaves little to sort.
    changes = np.ones(len(truth), np.bool_)
    changes[1:] = (truth[1:] != truth[:-1]) | (found[1:] != found[:-1])
    starts = np.flatnonzero(changes)
    known = truth[starts] > 0
    lengths, starts = np.diff(starts, append=len(truth))[known], starts[known]
    labeled = found[starts] > 0
    true_ids = np.unique(truth[starts], return_inverse=True)[1]
    found_ids = np.unique(found[starts[labeled]], return_inverse=True)[1]
    sizes = [np.bincount(true_ids, lengths), np.bincount(found_ids, lengths[labeled])]
    codes, pairs = np.unique(true_ids[labeled] * len(sizes[1]) + found_ids, return_inverse=True)
    return sizes, np.divmod(codes, max(len(sizes[1]), 1)), np.bincount(pairs, lengths[labeled])


def _labels(labels: ArrayLike | Segmentation, name: str) -> NDArray[np.integer]:
    array = labels.labels if isinstance(labels, Segmentation) else np.asarray(labels)
    if array.dtype.kind not in "iub":
        raise TypeError(f"{name} must hold integer labels, got dtype {array.dtype}")
    return array

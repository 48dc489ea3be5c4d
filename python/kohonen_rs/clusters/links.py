"""What a map keeps of its training rows in order to cluster them: links between its units."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.clusters.nodes import FARTHEST, as_lengths, euclidean, subset, typical_units
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.search import Codebook
from kohonen_rs.support.saved import saved

_NEAREST = 5
"""The nodes that each row links. Two leave a cloud of many dimensions in shreds."""
_NODES_PER_ROOT_ROW = 10
"""Twice the automatic size of a map. More nodes would have too few rows each to be linked."""
_MAX_NODES = 2600
_LINKS_PER_NODE = 64
"""The strongest so many are kept, on average. It bounds a model that is resumed again and again."""
_LEAST_CROWD = 6
"""In sampled rows. Fewer never make a cluster, unless they are a tenth of all."""


class Rows(NamedTuple):
    """A sample of the training rows."""

    block: Floats
    weights: NDArray[np.float64]
    """The weight of all the rows that each stands for."""
    population: int
    """The number of rows that it was drawn from."""


@saved
@dataclass(frozen=True)
class Links:
    """How strongly the training rows tie a map's units together. It holds no row."""

    units: Indices
    """(nodes,), rising: the units that take part."""
    hits: NDArray[np.float64]
    """(nodes,): the weight of the rows that are nearest to each."""
    radii: NDArray[np.float64]
    """(nodes,): the root mean square distance of those rows, as a Euclidean length."""
    pairs: NDArray[np.uint32]
    """(links, 2): positions in `units`, the lower first."""
    strengths: NDArray[np.float64]
    """(links,): the weight of the rows that each pair shares."""
    flatness: float
    """About 1 / D, where the data has D dimensions locally."""
    sampled: int
    """The number of rows that the links were made from."""
    population: int
    """The number of rows that those were drawn from."""

    @property
    def crowd(self) -> float:
        """The least weight of a cluster. Fewer rows are strays."""
        return _crowd(float(self.hits.sum()), self.sampled, self.population)

    def check(self, units: int) -> None:
        """Fail unless these can be the links of a map with so many units."""
        sizes = np.concatenate([self.hits, self.strengths, [self.sampled, self.population]])
        fits = (
            self.units.shape == self.hits.shape == self.radii.shape == (len(self.units),)
            and self.pairs.shape == (len(self.strengths), 2)
            and 0 <= self.units.min() <= self.units.max() < units
            and (self.pairs < len(self.units)).all()
            and (sizes > 0).all()
            and np.isfinite([sizes.max(), self.radii.max(), self.flatness]).all()
        )
        if not fits:
            raise ValueError("its links do not fit its units")


def link(
    book: Codebook, rows: Rows, winners: Indices, wins: NDArray[np.float64], earlier: Links | None
) -> Links | None:
    """The links of `rows`, added to `earlier` ones; None if no row has a value.

    `winners` has each row's unit, and `wins` the weight that each unit won from all rows so far.
    """
    weights = np.where(winners >= 0, rows.weights, 0)
    if not (count := int(np.count_nonzero(weights))):
        return earlier
    sampled = count + (earlier.sampled if earlier else 0)
    population = round(rows.population * count / len(weights))
    population += earlier.population if earlier else 0
    units = typical_units(book, wins, _crowd(float(wins.sum()), sampled, population))
    weights[~np.isin(winners, units)] = 0
    if not weights.any():
        return earlier
    units = _thinned(units, sampled, earlier)
    nodes = subset(book, units)

    nearest, distances = nodes.measure(rows.block, min(_NEAREST, len(units)))
    lengths = as_lengths(distances, book.space)
    usual = float(np.median(lengths[weights > 0, -1])) or 1.0
    squared = np.minimum(lengths / usual, FARTHEST) ** 2
    hits, squares, flat, strengths, flatness = _core.cluster.links(
        len(units), nearest, squared, weights
    )
    pairs = flat.reshape(-1, 2)
    radii = np.sqrt(squares / np.where(hits, hits, 1)) * usual * _to_euclidean(nodes, pairs)
    found = Links(units, hits, radii, pairs, strengths, flatness, sampled, population)
    return _pruned(found if earlier is None else _including(found, earlier))


def _crowd(weight: float, sampled: int, population: int) -> float:
    """Strays grow in number with the rows, but more slowly than a real population does."""
    share = max(_LEAST_CROWD / sampled, 0.25 / math.sqrt(population))
    return weight * min(share, 0.1) * (1 - 1e-9)


def _thinned(units: Indices, sampled: int, earlier: Links | None) -> Indices:
    """The earlier nodes, and as many of the other `units` as the rows can link, evenly spread."""
    kept = units[:0] if earlier is None else earlier.units
    others = np.setdiff1d(units, kept)
    room = min(_MAX_NODES, int(_NODES_PER_ROOT_ROW * math.sqrt(sampled))) - len(kept)
    if len(others) > room:
        others = others[np.linspace(0, len(others) - 1, max(room, 0)).astype(np.intp)]
    return np.union1d(kept, others)


def _to_euclidean(nodes: Codebook, pairs: NDArray[np.uint32]) -> float:
    """The Euclidean length of a usual link, over its length in the model's metric."""
    if nodes.space.metric in ("euclidean", "cosine") or not len(pairs):
        return 1.0
    ends = pairs[:: len(pairs) // 256 + 1].T
    own = nodes.space.distances(*nodes.weights[ends])
    return float(np.median(Space().distances(*euclidean(nodes)[ends])) / (np.median(own) or 1.0))


def _including(new: Links, old: Links) -> Links:
    """The sum of both. `new` has all the nodes of `old`, and counts its rows already."""
    places, nodes = np.searchsorted(new.units, old.units), len(new.units)
    hits = new.hits + np.bincount(places, old.hits, nodes)
    radii = new.radii * new.hits + np.bincount(places, old.radii * old.hits, nodes)
    keys, same = np.unique(
        np.vstack([new.pairs, places[old.pairs]]) @ [nodes, 1], return_inverse=True
    )
    pairs = np.column_stack(divmod(keys, nodes)).astype(np.uint32)
    strengths = np.bincount(same, np.concatenate([new.strengths, old.strengths])).astype(float)
    flatness = new.flatness + (old.flatness - new.flatness) * old.sampled / new.sampled
    radii /= np.where(hits, hits, 1)
    return Links(new.units, hits, radii, pairs, strengths, flatness, new.sampled, new.population)


def _pruned(links: Links) -> Links:
    """Without the nodes that are nearest to no row, and without the weakest of very many links."""
    used, most = links.hits > 0, _LINKS_PER_NODE * len(links.units)
    kept = np.flatnonzero(used[links.pairs].all(axis=1))
    if len(kept) > most:
        kept = np.sort(kept[np.argsort(-links.strengths[kept], kind="stable")[:most]])
    return Links(
        links.units[used],
        links.hits[used],
        links.radii[used],
        (np.cumsum(used) - 1)[links.pairs[kept]].astype(np.uint32),
        links.strengths[kept].astype(np.float64),
        links.flatness,
        links.sampled,
        links.population,
    )

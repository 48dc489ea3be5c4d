"""The units that stand for the data, as points in a plain Euclidean space."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.data.table import Indices
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.search import Codebook

Points = NDArray[np.float64]

_FAR = 1e4
"""In median distances from the median. Points beyond it do not set the origin or the unit."""
FARTHEST = 1e60
"""Lengths are clipped to this many ordinary ones, so that their fourth powers stay finite."""
_NEIGHBORS = 16
"""How many units around a unit are counted. Wild rows hardly pull that many to one place."""
WILD, UNUSUAL = 5.0, 2.0
"""Isolations for `typical_units`. A wild unit takes no part in clustering, where a thin tail still
helps. An unusual one no longer vouches for its rows when they are scored as outliers."""


class Nodes(NamedTuple):
    """Points, each standing for the rows that are nearest to it."""

    points: Points
    """(nodes, features)"""
    hits: NDArray[np.float64]
    """The weight of those rows."""
    errors: NDArray[np.float64]
    """Their mean squared distance from the point."""


def euclidean(book: Codebook) -> Points:
    """The units with the model's scaling and feature weights applied."""
    points, space = book.weights.astype(np.float64, order="C"), book.space
    if space.offset is not None and space.scale is not None:
        points = (points - space.offset) / space.scale
    if space.feature_weights is not None:
        points *= space.feature_weights ** (0.5 if space.metric in ("euclidean", "cosine") else 1)
    if space.metric == "cosine":
        points /= np.maximum(np.sqrt(np.nansum(points**2, axis=1, keepdims=True)), 1e-300)
    return points


def centered(points: Points, weights: NDArray[np.float64]) -> tuple[Points, float]:
    """The points around their mean and within ±1, and the length that became 1.

    Far points are left out of both. One cell of 1e20 would otherwise move the origin so far that
    all other points lost their digits.
    """
    reach = np.abs(points - np.median(points, axis=0)).max(axis=1)
    near = reach <= _FAR * (np.median(reach) or np.inf)
    around = points - np.average(points[near], axis=0, weights=weights[near])
    length = float(np.abs(around[near]).max()) or 1.0
    return (around / length).clip(-FARTHEST, FARTHEST), length


def subset(book: Codebook, units: Indices) -> Codebook:
    return Codebook(book.weights[units], book.space, book.n_jobs)


def nearest_of(points: Points, chosen: Indices, n_jobs: int | None) -> Indices:
    """For each point, the position in `chosen` of the nearest chosen point."""
    nearest, others = np.empty(len(points), np.intp), np.ones(len(points), bool)
    nearest[chosen], others[chosen] = np.arange(len(chosen)), False
    if others.any():
        nearest[others] = Codebook(points[chosen], Space(), n_jobs).winners(points[others])
    return nearest


def typical_units(
    book: Codebook, wins: NDArray[np.float64], crowd: float, isolation: float = WILD
) -> Indices:
    """The units that won rows, less those that a few wild rows have pulled to themselves.

    Around each unit a ball grows until the units in it hold a `crowd` of rows; the last to enter is
    its anchor. The unit is wild if its ball is over `isolation` times as wide as the one in which
    its anchor has a crowd besides its own rows. Only that ratio counts, so it suits any density.
    """
    occupied = np.flatnonzero(wins)
    hits, units = wins[occupied], subset(book, occupied)
    if len(occupied) < 3 or hits.min() >= crowd:
        return occupied
    near, distances = units.measure(units.weights, min(_NEIGHBORS, len(occupied)))
    distances, gathered = as_lengths(distances, book.space), hits[near].cumsum(axis=1)
    own = np.arange(len(near))
    found, found_others = (
        (count[:, :-1] < crowd).sum(axis=1) for count in (gathered, gathered - gathered[:, :1])
    )
    spacing = distances[own, found_others][near[own, found]]
    typical: Indices = occupied[distances[own, found] <= isolation * spacing]
    return typical if len(typical) else occupied


def as_lengths(distances: NDArray[np.float64], space: Space) -> NDArray[np.float64]:
    """The cosine distance is half the square of a length; the other metrics give lengths."""
    return np.sqrt(2 * distances) if space.metric == "cosine" else distances

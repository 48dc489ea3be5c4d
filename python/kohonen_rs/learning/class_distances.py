"""How far rows are from each class of a set of labelled prototypes, and what follows from that."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Weights, in_parts
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.search import Codebook
from kohonen_rs.support.blas import one_blas_thread

Values = NDArray[np.float64]

USUAL_STEEPNESS = 10.0
"""For a model whose own was never fitted. Real tables give about 4 to 30."""
_STEEPNESS_RANGE = 0.5, 500.0
_BISECTIONS = 12
"""They narrow that range to 0.2% of the result."""
_LEAST_RATIO = 0.2
"""In fitting, a class counts as at most five times farther than the nearest. Training rows that lie
almost on a prototype would otherwise decide the result."""


class ClassDistances:
    """Prototypes with their classes. It can be pickled, so Dask can send it to its workers."""

    def __init__(
        self,
        book: Codebook,
        owners: NDArray[np.uint32],
        classes: int,
        commonest: int,
        projection: Values | None,
    ) -> None:
        """With a `projection`, distances are Euclidean after it is applied to the scaled rows."""
        self._owners, self.classes, self._commonest = owners, classes, commonest
        self._plain = self._book = book
        self._origin = np.median(book.weights.astype(np.float64), axis=0)
        self._projection = projection
        if projection is not None:
            self._book = Codebook(self._projected(book.weights), Space(), book.n_jobs)
        self._books = [
            Codebook(self._book.weights[owners == code], self._book.space, book.n_jobs)
            for code in range(classes)
        ]

    def nearest(self, labels: NDArray[Any], block: Floats) -> NDArray[Any]:
        """The entry of `labels` for each row's class. A row with no value has the commonest."""
        look_up = partial(self._book.look_up, labels[self._owners], labels[self._commonest])
        if self._projection is None:
            return look_up(block)
        return in_parts(lambda part: look_up(self._projected(part)), len(self._origin), block)

    def margins(self, block: Floats) -> Values:
        """`LVQ.decision_function`."""
        ratios = self._ratios(block)
        # Every class but the nearest has that one as its rival; the nearest has the runner-up.
        lead = np.partition(ratios, -2, axis=1)[:, -2:-1] if self.classes > 1 else 0 * ratios
        margins: Values = np.where(
            ratios == 1, (1 - lead) / (1 + lead), (ratios - 1) / (ratios + 1)
        )
        return margins[:, 1] if self.classes == 2 else margins

    def probabilities(self, steepness: float, block: Floats) -> Values:
        """Each class's share, in proportion to its distance to the power −`steepness`."""
        shares: Values = self._ratios(block) ** steepness
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def fitted_steepness(self, block: Floats, codes: NDArray[np.uint32], weights: Weights) -> float:
        """The steepness under which the classes of these rows are likeliest.

        As in Platt's scaling, a label is doubted a little, or separable classes would drive it to
        infinity. The likelihood is concave, so the zero of its slope is found by bisection.
        """
        ratios, rows = self._ratios(block), np.arange(len(codes))
        logs = np.log(np.maximum(ratios, _LEAST_RATIO))
        weights = np.ones(len(rows)) if weights is None else weights
        # A row on a prototype, or without a value, says nothing about the steepness.
        weights = weights * (np.count_nonzero(ratios, axis=1) > 1) * (ratios[rows, codes] > 0)
        if not weights.any():
            return USUAL_STEEPNESS
        doubt = 1 / (np.count_nonzero(weights) + 2)
        runner_up = np.partition(logs, -2, axis=1)[:, -2]
        wanted = (1 - doubt) * logs[rows, codes] + doubt * runner_up
        low, high = _STEEPNESS_RANGE
        for _ in range(_BISECTIONS):
            middle = (low * high) ** 0.5
            shares = np.exp(middle * logs)
            expected = (shares * logs).sum(axis=1) / shares.sum(axis=1)
            too_flat = np.average(wanted - expected, weights=weights) > 0
            low, high = (middle, high) if too_flat else (low, middle)
        return float((low * high) ** 0.5)

    def _ratios(self, block: Floats) -> Values:
        """(rows, classes): the distance to the nearest class over the distance to each.

        A class without prototypes is infinitely far. A row with no value lies on the commonest.
        """
        rows, own = self._projected(block), np.full((self.classes, block.shape[0]), np.inf)
        for code, book in enumerate(self._books):
            if len(book.weights):
                own[code] = book.distances(rows)
            own[code, np.isnan(own[code])] = 0 if code == self._commonest else np.inf
        with np.errstate(invalid="ignore"):
            ratios: Values = np.fmin(own.min(axis=0) / own, 1)
        return ratios.T

    def _projected(self, block: Floats) -> Floats:
        """A projection needs whole rows, so as in training the nearest prototype fills the gaps."""
        if self._projection is None:
            return block
        rows = block.astype(np.float64)
        if len(gapped := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
            guesses = self._plain.look_up(self._plain.weights, np.nan, rows[gapped])
            rows[gapped] = np.where(np.isnan(rows[gapped]), guesses, rows[gapped])
        rows -= self._origin
        if self._plain.space.scale is not None:
            rows /= self._plain.space.scale
        with one_blas_thread():
            return rows @ self._projection

"""A second look at the training rows, once the units have stopped moving.

What an epoch counts on its way is out of date when it ends, and in a stream it may be from a map
that had no order yet. So training only copies a bounded sample of its rows. They are searched when
the wins or the links are first needed, which many maps never are, and they are never saved.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.clusters.links import Links, Rows, link
from kohonen_rs.data import Table
from kohonen_rs.data.table import Indices, Thinning
from kohonen_rs.learning.search import Codebook

_ROWS_PER_UNIT = 50
_ROW_RANGE = 1 << 16, 1 << 17
"""The sample's size, however few or many units there are. A wide table gets fewer rows."""
_LEAST_ROWS_PER_UNIT = 8
"""Even in a very wide table. Training holds several copies of the units, so this is no burden."""
_ROWS_TO_COUNT_WINS = 20
"""For each unit. A smaller sample counts the wins less well than training did on all rows."""
_MAX_PARTS = 256


class Findings(NamedTuple):
    wins: NDArray[np.float64]
    """In the layout of the units: the weight of the training rows that each unit wins."""
    links: Links | None


class Survey:
    """The `Findings` of a model's training rows. Its owner makes threads take turns."""

    def __init__(self, earlier: Findings) -> None:
        """`earlier` is what is known of rows that are no longer at hand."""
        self._earlier = earlier
        self.found: Findings | None = earlier
        """None while there are rows that `search` has not seen."""
        self._parts: list[Rows] = []
        self._stride, self._offered, self._held = 1, 0, 0
        self._tally = np.zeros(earlier.wins.shape)

    @classmethod
    def of(cls, table: Table, tally: NDArray[np.float64]) -> "Survey":
        """For a whole fit. `tally` is the weight that each unit won in its last epoch."""
        survey = cls(Findings(np.zeros(tally.shape), None))
        part = drawn(table, survey._capacity(table))
        survey._stride = -(-part.population // len(part.weights))
        survey._hold(part, tally)
        return survey

    def add(self, table: Table, tally: NDArray[np.float64]) -> None:
        """Take in the next table of a stream. All rows so far have the same chance to be held."""
        while self._held + table.rows // self._stride > self._capacity(table):
            self._halve()
        rows = Thinning(0, self._stride).rows(self._offered, self._offered + table.rows)
        given = table.weights_of(rows)
        weights = self._stride * (np.ones(len(rows)) if given is None else given)
        self._hold(Rows(table.take(rows), weights, table.rows), tally)
        if len(self._parts) > _MAX_PARTS:
            self._parts = [self._rows()]

    def search(self, book: Codebook) -> Findings:
        """The wins and the links under the units of `book`."""
        rows, (before, links) = self._rows(), self._earlier
        winners = book.winners(rows.block)
        counted = before + self._count(rows, winners)
        # Links of the later rows alone would misrepresent a map that has none for its first.
        if links is not None or not before.any():
            links = link(book, rows, winners, counted.ravel(), links)
        self.found = Findings(counted if self._is_ample else before + self._tally, links)
        return self.found

    def wins(self, book: Codebook) -> NDArray[np.float64]:
        """The wins alone, for units that need no links."""
        if not self._is_ample:
            return self._earlier.wins + self._tally
        rows = self._rows()
        return self._earlier.wins + self._count(rows, book.winners(rows.block))

    @property
    def _is_ample(self) -> bool:
        enough = self._held >= _ROWS_TO_COUNT_WINS * self._tally.size
        return self._stride == 1 or enough or not self._tally.any()

    def _count(self, rows: Rows, winners: Indices) -> NDArray[np.float64]:
        counts = np.bincount(winners + 1, rows.weights, self._tally.size + 1)
        return counts[1:].astype(np.float64).reshape(self._tally.shape)

    def _capacity(self, table: Table) -> int:
        units, (least, most) = self._tally.size, _ROW_RANGE
        affordable = max(table.copied_rows, _LEAST_ROWS_PER_UNIT * units)
        return min(max(least, _ROWS_PER_UNIT * units), most, affordable)

    def _hold(self, part: Rows, tally: NDArray[np.float64]) -> None:
        self._parts.append(part)
        self._held, self._offered = self._held + len(part.weights), self._offered + part.population
        self._tally, self.found = self._tally + tally, None

    def _rows(self) -> Rows:
        if len(self._parts) == 1:
            return self._parts[0]
        blocks, weights, _ = zip(*self._parts, strict=True)
        return Rows(np.concatenate(blocks), np.concatenate(weights), self._offered)

    def _halve(self) -> None:
        if self._parts:
            rows, kept = self._rows(), Thinning(self._stride, 2).rows(0, self._held)
            self._parts = [Rows(rows.block[kept], 2 * rows.weights[kept], rows.population)]
            self._held = len(kept)
        self._stride *= 2


def drawn(table: Table, count: int) -> Rows:
    """A copy of at most `count` rows that stand for the table."""
    rows, weights = table.sample(count, 0)
    weights = np.ones(len(rows)) if weights is None else weights
    total = table.rows if table.weights is None else table.weights.sum()
    population = table.rows if table.weights is None else np.count_nonzero(table.weights)
    return Rows(table.take(rows), weights * (total / weights.sum()), int(population))

"""A second look at the training rows, once the units have stopped moving.

What an epoch counts on its way is out of date when it ends, and in a stream it may be from a map
that had no order yet. So training only copies a bounded sample of its rows. They are searched when
the wins or the links are first needed, which many maps never are, and they are never saved.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.clusters.links import Links, Rows, link
from kohonen_rs.data import Table
from kohonen_rs.data.sparse import joined
from kohonen_rs.data.table import Indices, Thinning
from kohonen_rs.learning.search import Codebook
from kohonen_rs.support.saved import saved

_ROWS_PER_UNIT = 50
_ROW_RANGE = 1 << 16, 1 << 17
"""The sample's size, however few or many units there are. A wide table gets fewer rows."""
_LEAST_ROWS_PER_UNIT = 8
"""Even in a very wide table. Training holds several copies of the units, so this is no burden."""
_ROWS_TO_COUNT_WINS = 20
"""For each unit. A smaller sample counts the wins less well than training did on all rows."""
_MAX_PARTS = 256
"""So many tables of a stream are held apart before they are joined."""


@saved
class Survey:
    """What is known of a model's training rows.

    The private methods that change it run only while it is being made, so threads may share it.
    """

    _fields = "wins", "links"
    """What a model file holds, as of a named tuple."""

    def __init__(self, wins: NDArray[np.float64], links: Links | None = None) -> None:
        """For rows that are no longer at hand."""
        self._earlier_wins, self._earlier_links = wins, links
        self._gets_links = links is not None
        """Links of later rows alone would misrepresent a map that came without any."""
        self._book: Codebook | None = None
        """The final units, if there are rows at hand to search them for."""
        self._parts: list[Rows] = []
        self._stride, self._offered, self._held = 1, 0, 0
        self._tally = np.zeros(wins.shape)
        """What training itself counted, on all rows but while the units moved."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Survey, (self.wins, self.links)

    @classmethod
    def new(cls, shape: tuple[int, ...]) -> "Survey":
        """For a model that has seen no rows yet."""
        survey = cls(np.zeros(shape))
        survey._gets_links = True
        return survey

    @classmethod
    def of(cls, table: Table, tally: NDArray[np.float64], book: Codebook) -> "Survey":
        """For a whole fit. `tally` is the weight that each unit won in its last epoch."""
        survey = cls.new(tally.shape)
        part = drawn(table, survey._capacity(table))
        survey._stride = -(-part.population // len(part.weights))
        survey._hold(part, tally, book)
        return survey

    def including(self, table: Table, tally: NDArray[np.float64], book: Codebook) -> "Survey":
        """With the next table of a stream. All rows so far have the same chance to be held."""
        grown = Survey(self._earlier_wins, self._earlier_links)
        grown._parts = [self._rows()] if len(self._parts) >= _MAX_PARTS else list(self._parts)
        grown._stride, grown._offered, grown._held = self._stride, self._offered, self._held
        grown._tally, grown._gets_links = self._tally, self._gets_links
        grown._add(table, tally, book)
        return grown

    @property
    def wins(self) -> NDArray[np.float64]:
        """In the layout of the units: the weight of the training rows that each unit wins."""
        return self._counted if self._is_ample else self._earlier_wins + self._tally

    @cached_property
    def links(self) -> Links | None:
        links = self._earlier_links
        if self._book is None or not self._gets_links:
            return links
        return link(self._book, self._rows(), self._winners, self._counted.ravel(), links)

    @cached_property
    def _winners(self) -> Indices:
        assert self._book is not None
        return self._book.winners(self._rows().block)

    @cached_property
    def _counted(self) -> NDArray[np.float64]:
        """The wins, with those of the rows at hand estimated from their sample."""
        wins = self._earlier_wins
        if self._book is None:
            return wins
        counts = np.bincount(self._winners + 1, self._rows().weights, wins.size + 1)
        return wins + counts[1:].reshape(wins.shape)

    def _add(self, table: Table, tally: NDArray[np.float64], book: Codebook) -> None:
        while self._held + table.rows // self._stride > self._capacity(table):
            self._halve()
        rows = Thinning(0, self._stride).rows(self._offered, self._offered + table.rows)
        given = table.weights_of(rows)
        weights = self._stride * (np.ones(len(rows)) if given is None else given)
        self._hold(Rows(table.take_for_search(rows), weights, table.rows), tally, book)

    @property
    def _is_ample(self) -> bool:
        enough = self._held >= _ROWS_TO_COUNT_WINS * self._tally.size
        return self._stride == 1 or enough or not self._tally.any()

    def _capacity(self, table: Table) -> int:
        units, (least, most) = self._tally.size, _ROW_RANGE
        affordable = max(table.searched_rows, _LEAST_ROWS_PER_UNIT * units)
        return min(max(least, _ROWS_PER_UNIT * units), most, affordable)

    def _hold(self, part: Rows, tally: NDArray[np.float64], book: Codebook) -> None:
        self._parts.append(part)
        self._held, self._offered = self._held + len(part.weights), self._offered + part.population
        self._tally, self._book = self._tally + tally, book

    def _rows(self) -> Rows:
        if len(self._parts) == 1:
            return self._parts[0]
        blocks, weights, _ = zip(*self._parts, strict=True)
        return Rows(joined(blocks), np.concatenate(weights), self._offered)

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
    return Rows(table.take_for_search(rows), weights * (total / weights.sum()), int(population))

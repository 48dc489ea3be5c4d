"""A table made ready for training: encoded, summarized and given its space."""

from dataclasses import dataclass
from typing import Any, Self

from kohonen_rs.data import Table
from kohonen_rs.data.columns import require_same_columns
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.learning import scaling
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.online import Feed
from kohonen_rs.learning.statistics import Seen
from kohonen_rs.support import checks


@dataclass(frozen=True)
class Setup:
    """What every kind of training starts from."""

    table: Table
    """Of features: its categories are spread out and its tails compressed."""
    space: Space
    seen: Seen
    """All rows so far, those of `table` included."""
    seed: int

    @classmethod
    def new(
        cls, plain: Table, metric: Any, feature_weights: Any, scale: Any, seed: int, moments: bool
    ) -> Self:
        """For a model's first table. `moments` has them taken even if the scaling needs none."""
        require_same_columns(plain.columns, "feature_weights", feature_weights)
        space = space_for(plain.encoding, metric, feature_weights)
        if scale is not None and checks.choice("scale", scale, scaling.SCALES) == "robust":
            tails, (offset, spread) = scaling.robust(plain)
            plain.encoding = plain.encoding.with_tails(tails)
            table = plain.encoded()
            return cls(
                table, space._replace(offset=offset, scale=spread), Seen.of(table, moments), seed
            )
        table = plain.encoded()
        seen = Seen.of(table, moments or scale is not None or bool(table.encoding.categories))
        return cls(table, _rescaled(space, scale, seen, table), seen, seed)

    @classmethod
    def resumed(cls, table: Table, space: Space, scale: Any, before: Seen, seed: int) -> Self:
        """For a further table of a stream. The scaling follows while the moments are kept up."""
        seen = before.including(table)
        follows = table.encoding.tails is None
        return cls(table, _rescaled(space, scale, seen, table) if follows else space, seen, seed)

    def feed(self, shuffle: Any, **targets: Any) -> Feed:
        """The rows for online steps, with their `classes` or `outputs`."""
        seed = self.seed if checks.flag("shuffle", shuffle) else None
        return Feed(self.table, seed, self.seen.mean_weight, **targets)


def space_for(encoding: Encoding, metric: Any, feature_weights: Any) -> Space:
    """The unscaled space of the features, given a weight for each column."""
    space = Space.checked(metric, feature_weights, encoding.width)
    if space.feature_weights is None or not encoding.categories:
        return space
    return space._replace(feature_weights=space.feature_weights[encoding.column_of])


def _rescaled(space: Space, scale: Any, seen: Seen, table: Table) -> Space:
    if seen.moments is None:
        return space
    name = None if scale is None else checks.choice("scale", scale, ("standard", "minmax"))
    offset, spread = scaling.from_moments(name, seen.moments, table) or (None, None)
    return space._replace(offset=offset, scale=spread)

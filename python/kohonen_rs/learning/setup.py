"""A table made ready for training: encoded, summarized and given its space."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kohonen_rs.data import Table
from kohonen_rs.data.columns import require_same_columns
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.encoding import Encoding, Tails
from kohonen_rs.learning import scaling
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.online import Feed
from kohonen_rs.learning.statistics import Seen
from kohonen_rs.support import checks

_ALIKE = 1e-6
"""Units that differ by this share of their size differ by the rounding of float32 steps alone."""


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
        scale = None if scale is None else checks.choice("scale", scale, scaling.SCALES)
        if scale == "robust":
            tails, found = scaling.robust(plain)
            plain.encoding, space = plain.encoding.with_tails(tails), _scaled(space, found)
        elif scale is None and plain.encoding.categories:
            space = _scaled(space, scaling.categories_alone(plain))
        table = plain.encoded()
        seen = Seen.of(table, moments or scale in scaling.FROM_MOMENTS)
        return cls(table, _following(space, scale, seen, table), seen, seed)

    @classmethod
    def resumed(
        cls, plain: Table, space: Space, scale: Any, before: Seen, seed: int, units: Floats
    ) -> Self:
        """For a further table of a stream, which the model's `units` have not seen yet.

        A standard or minmax scaling follows the rows while their moments are kept up. A robust one
        stays, but for the features that were empty or constant so far, which it measures now.
        """
        tails, unmeasured = plain.encoding.tails, False
        if tails is not None and len(units) > 1:
            unmeasured = np.ptp(units, axis=0) <= _ALIKE * np.abs(units[0])
        if tails is not None and np.any(unmeasured):
            new_tails, found = scaling.robust(plain)
            tails = Tails(*np.where(unmeasured, new_tails, tails))
            offset, spread = np.where(unmeasured, found, np.array([space.offset, space.scale]))
            plain.encoding = plain.encoding.with_tails(tails)
            space = _scaled(space, scaling.Scaling(offset, spread))
        table = plain.encoded()
        seen = before.including(table)
        return cls(table, _following(space, scale, seen, table), seen, seed)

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


def _scaled(space: Space, found: scaling.Scaling) -> Space:
    return space._replace(offset=found.offset, scale=found.scale)


def _following(space: Space, scale: Any, seen: Seen, table: Table) -> Space:
    """The space with the scaling of all rows so far, if it is one that follows their moments."""
    if seen.moments is None or scale not in scaling.FROM_MOMENTS:
        return space
    return _scaled(space, scaling.from_moments(scale, seen.moments, table))

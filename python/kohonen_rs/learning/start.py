"""The weights that training starts from. All are chosen from a sample of the rows."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.data import Table, as_whole
from kohonen_rs.data.columns import require_same_columns
from kohonen_rs.data.convert import Floats, to_array
from kohonen_rs.data.sparse import dense
from kohonen_rs.data.table import Indices, Weights
from kohonen_rs.learning.geometry import Lattice, Space
from kohonen_rs.learning.statistics import NO_VALUES
from kohonen_rs.support import checks
from kohonen_rs.support.blas import one_blas_thread

Units = NDArray[np.float64]

_SAMPLE_VALUES = 1 << 21
"""The values in a sample that is copied: 16 MB in float64."""
_ROWS_PER_SEED = 64
"""The sampled rows that k-means++ chooses from, for each prototype."""
_PCA_ROWS = 1024
"""Enough to place the first axes roughly, which is all that a start needs."""
_THOROUGH_ROWS, _THOROUGH_EPOCHS = 1 << 16, 10
"""Up to this many rows, so many whole epochs take a fraction of a second. They give the same map
for every seed and order of the rows, and so the same clusters."""
_MAX_AUTO_UNITS = 2500
_MAX_AUTO_WEIGHTS = 1 << 23
_MAX_AUTO_RATIO = 4
"""An automatic shape has at most so many units and weights, and this ratio of its sides."""


class Sample:
    """Rows that stand for a table, each with at least one value."""

    def __init__(self, block: Floats, weights: Weights, space: Space, rows: Indices) -> None:
        self.block, self.weights, self.space, self.rows = block, weights, space, rows
        self.principal_axes = cache(partial(_principal_axes, block, weights, space))

    @classmethod
    def draw(cls, table: Table, space: Space, count: int, seed: int, least: int = 48) -> "Sample":
        """About `count` rows; fewer if they are very wide, but `least` if the table has them."""
        count = max(min(count, _SAMPLE_VALUES // table.features), 2 * least)
        while True:
            rows, weights = table.sample(count, seed)
            block = table.take(rows)
            kept = _has_values(block)
            if kept.all():
                return cls(block, weights, space, rows)
            if kept.sum() >= least or count >= table.rows:
                break
            count *= 8
        if not kept.any():
            raise ValueError(NO_VALUES)
        return cls(block[kept], None if weights is None else weights[kept], space, rows[kept])

    def as_units(self, chosen: Indices) -> Units:
        """Units on the `chosen` rows, with the mean in place of missing values."""
        units = as_units(self.block[chosen], self.space)
        missing = np.isnan(units)
        return np.where(missing, self.principal_axes(0)[0], units) if missing.any() else units

    def choose(self, init: str, count: int, seed: int) -> Indices:
        """`count` of the rows. None repeats before all have been used."""
        distinct = min(count, len(self.block))
        if checks.choice("init", init, ("k-means++", "samples")) == "samples":
            return np.resize(_core.learn.shuffled(seed, len(self.block), 0, distinct), count)
        spread = _core.learn.kmeans_plus_plus(self.block, self.weights, self.space, distinct, seed)
        return np.resize(spread, count)

    def near_mean(self, count: int, seed: int) -> Units:
        """Small random weights: each feature moves a little of the way to a random row's."""
        mean, rng = self.principal_axes(0)[0], np.random.default_rng(seed)
        rows = self.as_units(np.arange(len(self.block)))
        mixed = np.take_along_axis(rows, rng.integers(len(rows), size=(count, len(mean))), axis=0)
        return mean + (mixed - mean) * rng.uniform(0, 0.2, mixed.shape)

    def sheet(self, lattice: Lattice) -> Units:
        """The lattice laid over the principal axes, its longest side along the first."""
        waves = _waves(lattice)
        mean, axes, spreads = self.principal_axes(len(waves))
        axes = axes.copy()
        for rank in np.flatnonzero(spreads == 0):
            # Equal units would stay equal, so a side without an axis gets a sliver of the first.
            axes[rank] = axes[0] * (0.6 / max(lattice.shape)) ** rank
        places = np.column_stack([np.ones(lattice.units), *waves])
        with one_blas_thread():
            weights: Units = places @ np.vstack([mean, axes])
        largest = np.finfo(self.block.dtype).max
        return weights.clip(-largest, largest, out=weights)

    def shape_for(self, rows: int, even_rows: bool) -> tuple[int, int]:
        """About 5 √rows units, with sides in the ratio of the first two principal axes."""
        features = self.block.shape[1]
        units = min(5 * math.sqrt(rows), _MAX_AUTO_UNITS, max(9, _MAX_AUTO_WEIGHTS / features))
        second = self.principal_axes(2)[2][1]
        # Data along one line cannot order a sheet, so it gets a chain.
        ratio = min(1 / second, _MAX_AUTO_RATIO) if second > 1e-3 else units
        across = max(1, round(math.sqrt(units / ratio)))
        down = max(across, round(units / across))
        return down + (even_rows and down % 2), across


def as_units(block: Floats, space: Space) -> Units:
    """Units that lie on these rows: in the data's own scale, but of unit length for cosine."""
    return _core.search.as_units(block, space).reshape(len(block), -1)


def _principal_axes(
    block: Floats, weights: Weights, space: Space, count: int
) -> tuple[Units, Units, Units]:
    """The mean, (count, features) axes of one standard deviation, and their relative sizes."""
    mean, axes, spreads = _core.learn.principal_axes(block, weights, space, count)
    return mean, axes.reshape(count, len(mean)), spreads


def _waves(lattice: Lattice) -> list[Units]:
    """Each unit's place along successive principal axes, in standard deviations.

    An open side spans ±2. A wrapped one is a circle, which takes two axes.
    """
    positions, first, second = lattice.positions(), [], []
    for side in sorted(range(len(lattice.shape)), key=lambda side: -lattice.shape[side]):
        length, along = lattice.shape[side], positions[:, side]
        if length == 1:
            continue
        share = along / along.max()
        if lattice.periodic[side] and length > 2:
            angle = 2 * np.pi * share * (length - 1) / length + 0.1
            first.append(math.sqrt(2) * np.cos(angle))
            second.append(math.sqrt(2) * np.sin(angle))
        else:
            first.append(4 * share - 2)
    return first + second


def given_units(init: Any, shape: tuple[int, ...], table: Table, name: str = "init") -> Units:
    """The user's own start, as (units, features)."""
    require_same_columns(table.columns, name, init)
    array, features = to_array(dense(init), name), table.features
    flat = math.prod(shape), features
    if array.shape not in ((*shape, features), flat):
        raise ValueError(f"{name} must have shape {(*shape, features)}; got {array.shape}")
    units = as_whole(array.reshape(flat), name).astype(np.float64, order="C")
    if not np.isfinite(units).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return np.asarray(table.encoding.compressed(units), np.float64)


def steady_epochs(rows: int) -> int | str:
    """The `epochs` for a map whose clusters should not depend on chance, if that is affordable."""
    return _THOROUGH_EPOCHS if rows <= _THOROUGH_ROWS else "auto"


def map_units(
    init: Any,
    shape: Any,
    lattice_of: Callable[[Any], Lattice],
    table: Table,
    space: Space,
    seed: int,
    thorough: bool = False,
) -> Units:
    """The start of a map, (*shape, features). `shape` may be "auto".

    If `thorough`, it comes from all rows of a table of moderate size, whatever their order.
    """
    auto = isinstance(shape, str) and shape == "auto"
    if not isinstance(init, str):
        given = to_array(dense(init), "init").shape
        if len(given) < 2 or 0 in given:
            raise ValueError(f"init must be a name or an array (*shape, features); got {init!r}")
        lattice = lattice_of(given[:-1] if auto else shape)
        return given_units(init, lattice.shape, table).reshape(*lattice.shape, -1)
    checks.choice("init", init, ("pca", "samples", "random"))
    # The principal axes need no seed, so a batch map of a small table has none either.
    sample = cache(partial(Sample.draw, table, space, _THOROUGH_ROWS if thorough else _PCA_ROWS, 0))
    if auto:
        probe = lattice_of((2, 2))
        shape = sample().shape_for(table.rows, probe.topology == "hexagonal" and probe.periodic[0])
    lattice = lattice_of(shape)
    if init == "pca":
        units = sample().sheet(lattice)
    elif init == "random":
        units = sample().near_mean(lattice.units, seed)
    else:
        units = prototypes("samples", table, space, lattice.units, seed)
    return units.reshape(*lattice.shape, -1)


def prototypes(init: Any, table: Table, space: Space, count: int, seed: int) -> Units:
    """The start of a quantizer: "k-means++", "samples" or an array."""
    if not isinstance(init, str):
        return given_units(init, (count,), table)
    sample = Sample.draw(table, space, max(4096, _ROWS_PER_SEED * count), seed, least=count)
    return sample.as_units(sample.choose(init, count, seed))


def copies(units: Floats) -> Indices:
    """The units that only repeat an earlier one."""
    as_bytes = np.ascontiguousarray(units).view(f"V{units[0].nbytes}").ravel()
    return np.delete(np.arange(len(units)), np.unique(as_bytes, return_index=True)[1])


def moved_onto_rows(units: Floats, spare: Indices, table: Table, space: Space, seed: int) -> Floats:
    """The units, with the `spare` ones on random rows of the table, as far as those go."""
    if not len(spare):
        return units
    rows, weights = table.sample(max(4096, len(spare)), seed)
    block = table.take(rows)
    if not len(usable := np.flatnonzero(_has_values(block))):
        return units
    chosen = usable[_core.learn.shuffled(seed, len(usable), 0, len(spare))]
    moved = units.astype(np.float64)
    moved[spare[: len(chosen)]] = Sample(block, weights, space, rows).as_units(chosen)
    return moved


def class_prototypes(
    init: str, table: Table, space: Space, codes: NDArray[np.uint32], counts: list[int], seed: int
) -> tuple[Units, NDArray[np.uint32]]:
    """Up to `counts[class]` distinct units on the rows of every class, and each unit's class."""
    usable = np.asarray(table.map_rows(_has_values, ((), bool)))
    rows = np.flatnonzero(usable if table.weights is None else usable & (table.weights > 0))
    if not len(rows):
        raise ValueError(NO_VALUES)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    units, owners = [], []
    for members in np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1):
        each = counts[codes[members[0]]]
        members = members[
            _core.learn.shuffled(seed, len(members), 0, max(256, _ROWS_PER_SEED * each))
        ]
        sample = Sample(table.take(members), table.weights_of(members), space, members)
        chosen = np.unique(sample.choose(init, min(each, len(members)), seed))
        units.append(sample.as_units(chosen))
        owners.append(codes[members[chosen]])
    return np.concatenate(units), np.concatenate(owners)


def _has_values(block: Floats) -> NDArray[np.bool_]:
    found = ~np.isnan(block[:, 0])
    found[~found] = ~np.isnan(block[~found]).all(axis=1)
    return found

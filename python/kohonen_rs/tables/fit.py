"""Training and clustering a map on the features of a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kohonen_rs.data.table import Indices
from kohonen_rs.estimators.som import SOM
from kohonen_rs.tables.features import Features
from kohonen_rs.tables.reading.source import Source, counted, listing, split_entry

_SAMPLE_ROWS = 50_000
"""Enough to tell the errors, and each cluster's share of the rows, to two decimals."""
_SCALINGS = {
    "robust": "robustly scaled",
    "standard": "standardized",
    "minmax": "0 to 1",
    None: "raw",
}


@dataclass
class Fit:
    """How a map fits the rows that it was trained on."""

    som: SOM
    clusters: Indices
    sizes: Indices
    """The rows in each cluster."""
    quantization_error: float
    topographic_error: float
    sampled: int | None
    """How many rows stand behind these figures, if not all do."""
    chosen: bool
    """Whether the number of clusters was left to the map."""
    natural: bool

    @classmethod
    def train(cls, som: SOM, source: Source, features: Features, n_clusters: int | str) -> Self:
        """Fit `som`, cluster it, and store in it what `TableMap` needs."""
        whole = features.table()
        grouping = som.fit(whole).grouping()
        clusters = grouping.cut(n_clusters)
        som.keep_table(clusters, _missing_codes(source), source.names, source.has_header)
        sample = whole.sample(_SAMPLE_ROWS, 0)[0]
        sampled = len(sample) if len(sample) < whole.rows else None
        part = features.table(sample) if sampled else whole
        counts = np.bincount(clusters.ravel(), som.hits(part).ravel())
        sizes = np.rint(counts * whole.rows / part.rows).astype(np.intp)
        errors = som.quantization_error(part), som.topographic_error(part)
        return cls(som, clusters, sizes, *errors, sampled, n_clusters == "auto", grouping.natural)

    def describe(self) -> list[str]:
        lattice, is_sampled = self.som.lattice_, self.sampled is not None
        shape, scaling = "x".join(map(str, lattice.shape)), _SCALINGS[self.som.scale]
        sampled = f" (on {self.sampled:,} rows)" if is_sampled else ""
        kind = "natural groups" if self.natural else "segments of one cloud"
        chosen = f" ({kind}; --clusters sets the number)" * self.chosen
        sizes = listing([f"{size:,}" for size in self.sizes]).replace(", ", "; ")
        return [
            f"{shape} {lattice.topology} map of {scaling} columns",
            f"quantization error {self.quantization_error:.4g}, "
            f"topographic error {self.topographic_error:.3f}{sampled}",
            f"{counted(len(self.sizes), 'cluster')}{chosen} of size {'about ' * is_sampled}{sizes}",
        ]


def _missing_codes(source: Source) -> list[str]:
    """The entries of --missing, with each column under its exact name."""
    return [
        value if name is None else f"{source.names[source.find(name, '--missing')]}={value}"
        for name, value in map(split_entry, source.options.missing)
    ]

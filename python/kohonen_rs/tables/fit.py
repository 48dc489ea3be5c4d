"""Training and clustering a map on the features of a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kohonen_rs.data.table import Indices
from kohonen_rs.estimators.som import SOM
from kohonen_rs.tables.features import Features
from kohonen_rs.tables.reading.source import Source, counted, listing, split_entry

_SAMPLE_ROWS = 50_000
"""Enough to tell the topographic error to two decimals."""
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
    hits: Indices
    quantization_error: float
    topographic_error: float
    sample: Indices
    """The rows behind the topographic error: all, or an even sample of a large table."""
    chosen: bool
    """Whether the number of clusters was chosen by its silhouette."""

    @classmethod
    def train(cls, som: SOM, source: Source, features: Features, n_clusters: int | str) -> Self:
        """Fit `som`, cluster it, and store in it what `TableMap` needs."""
        table, book = som.fit(features.table()).prepare(features.table())
        hits, total = np.zeros(som.wins_.shape, np.intp), 0.0
        for span in table.spans(table.block_rows):
            units, distances = book.measure(table.take(span), 1)
            hits += np.bincount(units[:, 0], minlength=hits.size).reshape(hits.shape)
            total += distances.sum()
        clusters, sample = som.cluster(n_clusters), table.sample(_SAMPLE_ROWS, 0)[0]
        som.keep_table(clusters, _missing_codes(source), source.names, source.has_header)
        disorder = som.topographic_error(features.table(sample))
        return cls(som, clusters, hits, total / table.rows, disorder, sample, n_clusters == "auto")

    @property
    def sizes(self) -> Indices:
        """The rows in each cluster."""
        return np.bincount(self.clusters.ravel(), self.hits.ravel()).astype(np.intp)

    def describe(self) -> list[str]:
        lattice = self.som.lattice_
        scaling = _SCALINGS[self.som.scale]
        sampled = f" (on {len(self.sample):,} rows)" * (len(self.sample) < int(self.hits.sum()))
        chosen = " (chosen by silhouette; --clusters sets the number)" * self.chosen
        return [
            f"{'x'.join(map(str, lattice.shape))} {lattice.topology} map of {scaling} columns",
            f"quantization error {self.quantization_error:.4g}, "
            f"topographic error {self.topographic_error:.3f}{sampled}",
            f"{counted(len(self.sizes), 'cluster')}{chosen} "
            f"of size {listing([f'{size:,}' for size in self.sizes]).replace(', ', '; ')}",
        ]


def _missing_codes(source: Source) -> list[str]:
    """The entries of --missing, with each column under its exact name."""
    return [
        value if name is None else f"{source.names[source.find(name, '--missing')]}={value}"
        for name, value in map(split_entry, source.options.missing)
    ]

"""Training and clustering a map on the features of a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kohonen_rs.data.columns import Columns
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.data.table import ArrayTable, Indices
from kohonen_rs.estimators.som import SOM
from kohonen_rs.tables.reading.features import Features
from kohonen_rs.tables.reading.source import Source, counted, listing

_SAMPLE_ROWS = 50_000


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
        encoding = Encoding(len(features.names), Columns(features.names, named=True))
        plain = ArrayTable(features.values, "the table", encoding)
        table, book = som.fit(plain).prepare(plain)
        hits, total = np.zeros(som.wins_.shape, np.intp), 0.0
        for span in table.spans(table.block_rows):
            units, distances = book.measure(table.take(span), 1)
            hits += np.bincount(units[:, 0], minlength=hits.size).reshape(hits.shape)
            total += distances.sum()
        clusters, sample = som.cluster(n_clusters), table.sample(_SAMPLE_ROWS, 0)[0]
        som.keep_table(clusters, source.options.missing, source.names, source.has_header)
        disorder = som.topographic_error(ArrayTable(plain.take(sample), plain.name))
        return cls(som, clusters, hits, total / table.rows, disorder, sample, n_clusters == "auto")

    @property
    def sizes(self) -> Indices:
        """The rows in each cluster."""
        return np.bincount(self.clusters.ravel(), self.hits.ravel()).astype(np.intp)

    def describe(self) -> list[str]:
        lattice = self.som.lattice_
        scaling = {"standard": "standardized", "minmax": "0 to 1"}.get(self.som.scale or "", "raw")
        sampled = f" (on {len(self.sample):,} rows)" * (len(self.sample) < int(self.hits.sum()))
        chosen = " (chosen by silhouette; --clusters sets the number)" * self.chosen
        return [
            f"{'x'.join(map(str, lattice.shape))} {lattice.topology} map of {scaling} columns",
            f"quantization error {self.quantization_error:.4g}, "
            f"topographic error {self.topographic_error:.3f}{sampled}",
            f"{counted(len(self.sizes), 'cluster')}{chosen} "
            f"of size {listing([f'{size:,}' for size in self.sizes]).replace(', ', '; ')}",
        ]

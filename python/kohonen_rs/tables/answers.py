"""Writing the rows of a table back, each with its unit and cluster."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kohonen_rs.data.table import Indices
from kohonen_rs.estimators.files import load
from kohonen_rs.estimators.som import SOM
from kohonen_rs.estimators.som_clustering import SOMClustering
from kohonen_rs.estimators.som_pak import read_som_pak
from kohonen_rs.tables.reading.columns import stray_error
from kohonen_rs.tables.reading.numbers import Numbers
from kohonen_rs.tables.reading.output import csv_cells, header_line, row_lines
from kohonen_rs.tables.reading.parallel import map_ahead
from kohonen_rs.tables.reading.source import Batch, Source, counted, listing


class TableMap:
    """A map with a cluster for each unit, which adds its answers to the rows of a table."""

    def __init__(self, som: SOM, clusters: Indices) -> None:
        self.som, self.clusters = som, clusters
        self.missing: tuple[str, ...] = tuple(som.missing_codes_)

    @classmethod
    def load(cls, path: Path, n_clusters: int | str | None) -> Self:
        """Read a model. Its units are clustered anew if it has no clusters, or if asked to."""
        model = read_som_pak(path) if path.suffix.lower() == ".cod" else load(path)
        if not isinstance(model, SOM | SOMClustering):
            raise ValueError(f"{path} holds no SOM or SOMClustering, so it cannot map a table")
        som = model if isinstance(model, SOM) else model.som_
        if n_clusters is None and model.clusters_ is not None:
            return cls(som, model.clusters_)
        return cls(som, som.cluster(n_clusters or "auto"))

    def write(self, source: Source, file: IO[bytes], advance: Callable[[int], object]) -> str:
        """Write every data row with its unit, cluster and distance. Returns a summary."""
        book, answers, batches = self.som.codebook_, self._answers(), source.batches()
        first = next(batches)
        numeric = [
            i for i, cells in enumerate(first.columns) if not source.notation.read(cells).is_text
        ]
        features = self._match(source, numeric)

        def answer(batch: Batch) -> tuple[Indices, list[bytes]]:
            found = {i: source.notation.read(batch.columns[i]) for i in {*numeric, *features}}
            block = self.som.encoding_.encode(_block(source, batch, features, found))
            units, distances = book.measure(block, 1)
            cells = [csv_cells(column, found.get(i)) for i, column in enumerate(batch.columns)]
            cells += [texts.take(units[:, 0] + 1) for texts in answers.values()]
            cells.append(csv_cells(pa.array(distances[:, 0], from_pandas=True)))
            return units, row_lines(cells)

        rows = unusable = 0
        for units, lines in map_ahead(answer, chain([first], batches)):
            if not rows:
                file.write(header_line(_header(source, [*answers, "distance"])))
            file.writelines(lines)
            rows, unusable = rows + len(units), unusable + int(np.count_nonzero(units < 0))
            advance(len(units))
        summary = counted(rows, "row")
        return f"{summary}, {unusable:,} with no usable value (unit -1)" if unusable else summary

    def _answers(self) -> dict[str, pa.Array]:
        """The text of each added column: first for a row with no value, then for each unit."""
        shape = self.clusters.shape if self.clusters.ndim > 1 else (1, self.clusters.size)
        axes = ["row", "col", *(f"axis{axis}" for axis in range(2, len(shape)))]
        columns: dict[str, Any] = {
            "unit": np.arange(self.clusters.size),
            **dict(zip(axes, np.indices(shape), strict=True)),
            "cluster": self.clusters,
        }
        return {name: csv_cells(pa.array(np.append(-1, unit))) for name, unit in columns.items()}

    def _match(self, source: Source, numeric: list[int]) -> list[int]:
        """Where the features stand: by name if the model and the table both have names."""
        columns, count = self.som.encoding_.columns, self.som.n_features_in_
        names = columns.labels if columns is not None and columns.named else []
        trained_on = self.som.table_columns_
        if names and self.som.table_header_ and source.has_header:
            positions = source.positions(names)
            if absent := [n for n, at in zip(names, positions, strict=True) if at is None]:
                raise source.error(
                    f"the model needs {listing(absent)}, but it has only {listing(source.names)}"
                )
            return [at for at in positions if at is not None]
        if trained_on is not None and len(trained_on) == len(source.names):
            numeric = [trained_on.index(name) for name in names]
        if len(numeric) != count:
            raise source.error(
                f"it has {counted(len(numeric), 'numeric column')} and the model has {count}; "
                "they cannot be matched by name, because the table or the model has no names"
            )
        used = listing([source.names[i] for i in numeric])
        source.notes["match"] = f"matched by position, for lack of names: {used}"
        return numeric


def _block(
    source: Source, batch: Batch, features: list[int], found: dict[int, Numbers]
) -> NDArray[np.float64]:
    for position in features:
        if len(found[position].strays):
            raise stray_error(source, batch, position, found[position])
    return np.array([found[position].values for position in features]).T


def _header(source: Source, added: list[str]) -> list[str]:
    """The added columns keep their names, and a column of the table makes way for them."""
    names, renamed = list(source.names), []
    for position, name in enumerate(source.names):
        if name in added:
            while name in added or name in names:
                name = f"input_{name}"
            names[position] = name
            renamed.append(name)
    if renamed:
        source.notes["renamed"] = f"renamed, to make way for the added columns: {listing(renamed)}"
    return names + added

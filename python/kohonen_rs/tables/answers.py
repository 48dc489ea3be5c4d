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
from kohonen_rs.tables.nines import Nines
from kohonen_rs.tables.output import csv_cells, header_line, row_lines
from kohonen_rs.tables.parallel import map_ahead
from kohonen_rs.tables.reading.numbers import Numbers
from kohonen_rs.tables.reading.source import Batch, Source, counted, listing, split_entry
from kohonen_rs.tables.vocabulary import BOOLEAN, Category, Words


class TableMap:
    """A map with a cluster for each unit, which adds its answers to the rows of a table."""

    def __init__(self, som: SOM, clusters: Indices) -> None:
        self.som, self.clusters = som, clusters
        self._codes = [split_entry(entry) for entry in som.missing_codes_]
        self.missing = tuple(value for name, value in self._codes if name is None)
        """The codes of training that hold for every column."""
        categories = {at: Category.of(values) for at, values in som.encoding_.categories.items()}
        self._categories = categories | dict.fromkeys(som.encoding_.booleans, BOOLEAN)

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
        positions = self._match(source, first)
        for name, position in zip(self.som.encoding_.column_names, positions, strict=True):
            for value in (value for column, value in self._codes if column == name):
                source.notations[position].add_missing(value)

        def answer(
            batch: Batch,
        ) -> tuple[Indices, Indices, Indices, dict[int, Numbers], list[bytes]]:
            block, found, unseen = self._read(source, batch, positions)
            units, distances = book.measure(self.som.encoding_.encode(block), 1)
            cells = [csv_cells(column, found.get(i)) for i, column in enumerate(batch.columns)]
            cells += [texts.take(units[:, 0] + 1) for texts in answers.values()]
            cells.append(csv_cells(pa.array(distances[:, 0], from_pandas=True)))
            return batch.rows, units, unseen, found, row_lines(cells)

        rows, unusable, all_unseen = 0, 0, np.zeros(len(positions), np.intp)
        nines = {position: Nines() for position in positions}
        for row_numbers, units, unseen, found, lines in map_ahead(answer, chain([first], batches)):
            if not rows:
                file.write(header_line(_header(source, [*answers, "distance"])))
            file.writelines(lines)
            rows, unusable = rows + len(units), unusable + int(np.count_nonzero(units < 0))
            all_unseen += unseen
            for position, column in found.items():
                nines[position].add(column.values, row_numbers)
            advance(len(units))
        counts = zip(positions, all_unseen, strict=True)
        if new := [f"{source.names[at]} ({count:,})" for at, count in counts if count]:
            source.notes["unseen"] = f"values that the map lacks count as missing: {listing(new)}"
        if codes := [f"{source.names[at]}={c}" for at in nines for c in nines[at].suspects()]:
            source.notes["nines"] = f"taken as real values, for lack of --missing: {listing(codes)}"
        summary = counted(rows, "row")
        return f"{summary}, {unusable:,} with no usable value (unit -1)" if unusable else summary

    def _read(
        self, source: Source, batch: Batch, positions: list[int]
    ) -> tuple[NDArray[np.float64], dict[int, Numbers], Indices]:
        """The model's columns, the numeric ones by position, and each one's unseen values."""
        block, found = np.empty((len(positions), len(batch.rows))), {}
        unseen = np.zeros(len(positions), np.intp)
        for at, position in enumerate(positions):
            if at in self._categories:
                words = Words.of(batch.columns[position], source.notations[position])
                block[at] = words.coded(self._categories[at].code)
                unseen[at] = np.count_nonzero(np.isnan(block[at]) & words.present)
                continue
            found[position] = numbers = source.numbers(batch, position)
            if len(numbers.strays):
                raise source.stray_error(batch, position, numbers)
            block[at] = numbers.values
        return block.T, found, unseen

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

    def _match(self, source: Source, first: Batch) -> list[int]:
        """Where the features stand: by name if the model and the table both have names."""
        columns, count = self.som.encoding_.columns, self.som.encoding_.width
        names = columns.labels if columns is not None and columns.named else []
        trained_on = self.som.table_columns_
        if names and self.som.table_header_ and source.has_header:
            positions = source.positions(names)
            if absent := [n for n, at in zip(names, positions, strict=True) if at is None]:
                raise source.error(
                    f"the model needs {listing(absent)}, but it has only {listing(source.names)}"
                )
            return [at for at in positions if at is not None]
        found = list(range(len(source.names)))
        if trained_on is not None and len(trained_on) == len(found):
            found = [trained_on.index(name) for name in names]
        elif not self._categories:
            found = [at for at in found if not source.numbers(first, at).is_text]
        if len(found) != count:
            kind = "column" if self._categories else "numeric column"
            raise source.error(
                f"it has {counted(len(found), kind)} and the model has {count}; "
                "they cannot be matched by name, because the table or the model has no names"
            )
        used = listing([source.names[i] for i in found])
        source.notes["match"] = f"matched by position, for lack of names: {used}"
        return found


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

"""One self-contained page on which to explore a map.

`summary` reads the rows once, `profiles` describes the clusters, `layers` colors the map, and
`page` joins them with the script and the style sheet beside it. The page holds no row of the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from kohonen_rs.data import Table, as_table_like, containers
from kohonen_rs.data.columns import Columns
from kohonen_rs.estimators.som import SOM
from kohonen_rs.estimators.som_clustering import SOMClustering
from kohonen_rs.plot.cells import Cells
from kohonen_rs.support.atomic import PathLike, atomic_file
from kohonen_rs.tables.report.page import page
from kohonen_rs.tables.report.summary import Summary

__all__ = ["Report", "report"]


@dataclass(frozen=True, repr=False)
class Report:
    """A page. As the last value of a notebook's cell, it shows there."""

    html: str

    def save(self, path: PathLike) -> None:
        with atomic_file(path) as file:
            file.write(self.html.encode("utf-8", "replace"))

    def _repr_html_(self) -> str:
        # The frame keeps the page's script and styles apart from the notebook's.
        return (
            f'<iframe title="Map" sandbox="allow-scripts" srcdoc="{escape(self.html)}" '
            'style="width: 100%; height: 56rem; border: 0"></iframe>'
        )


def report(
    som: SOM | SOMClustering,
    X: Any,
    path: PathLike | None = None,
    label: Any = None,
    *,
    n_clusters: int | str | None = None,
    title: str = "the table",
    notes: Sequence[str] = (),
    row_numbers: Any = None,
) -> Report:
    """A page on which to explore a fitted map of the rows of `X`. It works offline.

    Parameters
    ----------
    X : the rows. Further columns of a frame, such as identifiers, are ignored.
    path : where to write the page, if anywhere
    label : the name of a column of `X`, or a value for each row. Numbers show as a mean, and
        anything else as classes.
    n_clusters : how many the page opens with. None means the model's own number, or else "auto".
    title : what the page calls the table
    notes : lines to add under "Data"
    row_numbers : (rows,), what to call the unusual rows; None means their positions, from 0
    """
    model, method = som, "auto"
    if isinstance(som, SOMClustering):
        check_is_fitted(som)
        som, method = som.som_, som.method
    cells, grouping = Cells.of(som), som.grouping(method)
    first = model.clusters_ if n_clusters is None else grouping.cut(n_clusters)
    first = grouping.cut() if first is None else first
    X = containers.normalized(X)
    table = as_table_like(_learned_columns(X, som), som.encoding_, "SOM")
    summary = Summary(som, table, _label(label, X, table.rows))
    if row_numbers is not None and len(row_numbers) != table.rows:
        raise ValueError(f"row_numbers must have {table.rows} entries; got {len(row_numbers)}")
    result = Report(page(summary, cells, grouping, first.ravel(), title, notes, row_numbers))
    if path is not None:
        result.save(path)
    return result


def _learned_columns(X: Any, som: SOM) -> Any:
    fitted, given = som.encoding_.columns, None if isinstance(X, Table) else Columns.of(X)
    has_more = fitted and given and fitted.named and set(fitted.labels) < set(given.labels)
    return containers.select_columns(X, fitted.labels) if fitted and has_more else X


def _label(label: Any, X: Any, rows: int) -> Any:
    """A pandas series with a name, or None."""
    if label is None:
        return None
    if isinstance(label, str):
        given = None if isinstance(X, Table) else Columns.of(X)
        if given is None or given.labels.count(label) != 1:
            raise ValueError(f"label must name one column of X, or give its values; got {label!r}")
        label = containers.column(X, given.labels.index(label)).rename(label)
    label = label.compute() if hasattr(label, "compute") else label
    if not pd.api.types.is_list_like(label) or getattr(label, "ndim", 1) != 1 or len(label) != rows:
        raise ValueError(f"label must name a column, or have an entry for each of {rows} rows")
    series = pd.Series(label.to_pandas() if hasattr(label, "to_pandas") else label).infer_objects()
    return series.rename("label" if series.name is None else str(series.name))

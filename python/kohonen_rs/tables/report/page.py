"""The HTML. Text from the table is escaped here, and the script sets it only as text."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
from matplotlib import colormaps

from kohonen_rs.clusters.grouping import Grouping
from kohonen_rs.data.table import ArrayTable, Indices
from kohonen_rs.plot.cells import Cells, palette
from kohonen_rs.plot.maps import MAX_CLASSES, RELIEF
from kohonen_rs.tables.report import layers, wording
from kohonen_rs.tables.report.profiles import profiles
from kohonen_rs.tables.report.summary import Summary

_MOST_CLUSTERS = 20
"""Where the control ends. The page's own first number is added if it is larger."""
_MOST_COLUMNS, _MOST_VALUES = 200, 500_000
"""Columns, and units times columns, that keep the page at a few megabytes."""
_UNUSUAL_ROWS = 10
_ORDER_ROWS = 50_000
"""Enough to tell the topographic error to two decimals."""


def page(
    summary: Summary,
    cells: Cells,
    grouping: Grouping,
    first: Indices,
    title: str,
    notes: Sequence[str],
    row_numbers: Any,
) -> str:
    """`first` has the cluster of each unit that the page opens with."""
    width, units = summary.encoding.width, len(summary.hits)
    columns = min(width, _MOST_COLUMNS, max(4, _MOST_VALUES // units))
    only_first = f" These are the first {columns} of {width:,}." if columns < width else ""
    script, style, body = (
        files(__package__).joinpath(f"explorer.{kind}").read_text("utf-8")
        for kind in ("js", "css", "html")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Without "<", no text can close the element that holds the data.
    data = json.dumps(
        _data(summary, cells, grouping, first, columns), separators=(",", ":"), allow_nan=False
    )
    return body.format(
        policy=f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'",
        title=escape(title),
        style=style,
        rows=f"{summary.hits.sum():,}",
        units=f"{units:,}",
        kind=_kind(grouping),
        only_first=only_first,
        counting="Rows are counted from 0." if row_numbers is None else "",
        unusual="".join(_unusual(summary, row_numbers)),
        notes="".join(f"<li>{escape(line)}" for line in [*notes, _quality(summary)]),
        data=data.replace("<", r"\u003c"),
        script=script,
    )


def _data(
    summary: Summary, cells: Cells, grouping: Grouping, first: Indices, columns: int
) -> dict[str, Any]:
    most = min(_MOST_CLUSTERS, np.count_nonzero(summary.som.wins_) or len(first))
    every = (grouping.cut(count).ravel() for count in range(1, most + 1))
    cuts = {int(cut.max()) + 1: cut for cut in every}
    cuts[int(first.max()) + 1] = first
    ramps = {"values": colormaps["viridis"], "hits": colormaps["YlGnBu"], "relief": RELIEF}
    steps = np.linspace(0, 1, layers.NO_SHADE)
    return {
        "centers": layers.packed(cells.centers, "<f4"),
        "corners": cells.corners.tolist(),
        "rows": cells.rows,
        "cols": cells.cols,
        "sides": layers.packed(cells.sides(), "<i4"),
        "hits": layers.packed(summary.hits, "<f8"),
        "ramps": {
            name: layers.packed(255 * ramp(steps)[:, :3], "u1") for name, ramp in ramps.items()
        },
        "palette": np.rint(255 * palette(MAX_CLASSES)[:, :3]).astype(int).tolist(),
        "label": summary.label_name and wording.name(summary.label_name),
        "overview": layers.overview(summary),
        "planes": layers.planes(summary, columns),
        "first": sorted(cuts).index(int(first.max()) + 1),
        "cuts": [
            {"codes": layers.packed(cut, "<i2"), "clusters": profiles(summary, cut, columns)}
            for _, cut in sorted(cuts.items())
        ],
    }


def _kind(grouping: Grouping) -> str:
    if grouping.natural:
        return (
            "The clusters are <b>natural groups</b>: the data has "
            f"{grouping.n_clusters}, with few rows between them. "
            "Another number joins or splits these."
        )
    return (
        "The clusters are <b>segments</b>: compact parts of one cloud, with no clear gaps "
        "between them. Choose the number that serves you."
    )


def _unusual(summary: Summary, row_numbers: Any) -> Iterable[str]:
    som, table = summary.som, summary.table
    scores = np.asarray(som.outlier_scores(table))
    count = min(_UNUSUAL_ROWS, summary.hits.sum())
    rows = np.sort(np.argpartition(-scores, count - 1)[:count])  # NaN, for an empty row, sorts last
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    columns = som.outlier_columns(ArrayTable(table.take(rows), table.name))
    numbers = rows if row_numbers is None else np.asarray(row_numbers)[rows]
    for number, score, column in zip(numbers, scores[rows], columns, strict=True):
        name = escape(wording.name(summary.encoding.column_names[column]))
        yield f"<tr><td>{escape(str(number))}<td>{wording.number(score)}<td>{name}"


def _quality(summary: Summary) -> str:
    som, table = summary.som, summary.table
    chosen = table.sample(_ORDER_ROWS, 0)[0]
    if not np.any(summary.units[chosen] >= 0):
        chosen = np.flatnonzero(summary.units >= 0)[:_ORDER_ROWS]
    sample = ArrayTable(table.take(chosen), table.name)
    return (
        f"quantization error {som.quantization_error(sample):.4g}, the mean distance from a row to "
        f"its unit; topographic error {som.topographic_error(sample):.3f}, the share of rows whose "
        "two nearest units are not neighbors"
    ) + f" (both on {len(chosen):,} rows)" * (len(chosen) < table.rows)

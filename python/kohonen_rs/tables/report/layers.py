"""The ways to color the map. A layer has either numbers or classes, with one entry for each unit.

The long lists travel as base64, which keeps 2,500 units of 50 columns well under 2 MB.
"""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from kohonen_rs.data.table import Indices
from kohonen_rs.plot.color_scale import color_scale
from kohonen_rs.tables.report import wording
from kohonen_rs.tables.report.summary import Classes, Summary, Sums

Layer = dict[str, Any]

NO_SHADE = 255
"""Shades run from 0 to one less than this, which stands for a unit without a value."""
_TICKS = 5


def packed(values: Any, dtype: str) -> str:
    return base64.b64encode(np.asarray(values).astype(dtype).tobytes()).decode()


def overview(summary: Summary) -> list[Layer]:
    """The U-matrix, the hits and the label."""
    hits, label = summary.hits, summary.label
    layers = [
        _numbers("U-matrix", summary.som.umatrix().ravel(), "relief"),
        _numbers("Hits", np.where(hits, hits, np.nan), "hits", spread=100),
    ]
    if isinstance(label, Sums):
        layers.append(_numbers(f"{summary.label_name} (mean)", label.means[:, 0]))
    elif isinstance(label, Classes):
        totals = label.counts.sum(axis=1)
        shares = label.counts.max(axis=1).toarray().ravel() / np.maximum(totals, 1)
        codes = np.where(totals > 0, np.ravel(label.counts.argmax(axis=1)), -1)
        layers.append(_classes(str(summary.label_name), label.names, codes, shares))
    return layers


def planes(summary: Summary, columns: int) -> list[Layer]:
    """The units' own values in the first `columns` columns."""
    encoding, som = summary.encoding, summary.som
    weights, layers = som.weights_.reshape(-1, encoding.features), []
    for column, name in enumerate(encoding.column_names[:columns]):
        own = encoding.features_of(column)
        values = weights[:, own] + (np.nan if own.start in som.empty_columns_ else 0)
        names: Sequence[Any] | None = encoding.categories.get(column)
        if column in encoding.booleans:
            names, values = [False, True], np.column_stack([1 - values, values])
        if names is None:
            layers.append(_numbers(name, values[:, 0], spread=summary.spread[own.start]))
        else:
            codes = np.where(np.isnan(values[:, 0]), -1, values.argmax(axis=1))
            layers.append(_classes(name, names, codes, np.nan_to_num(values.max(axis=1))))
    return layers


def _numbers(name: str, values: Any, colors: str = "values", spread: float | None = None) -> Layer:
    values = values.astype(np.float64)
    known, scale = np.isfinite(values), color_scale(values)
    low, high = float(scale.vmin or 0), float(scale.vmax or 0)
    shades, ticks = np.where(known, NO_SHADE // 2, NO_SHADE), np.array([low] if known.any() else [])
    if high > low and known.any():
        shades[known] = np.rint(np.clip(scale(values[known]), 0, 1) * (NO_SHADE - 1))
        ticks = np.asarray(scale.inverse(np.linspace(0, 1, _TICKS)))
    spread = spread or float(np.ptp(ticks[:2]) if len(ticks) else 0) or None
    # Single precision is enough once the values are counted from the scale's own start and size.
    unit = high - low or 1.0
    return {
        "name": wording.name(name),
        "colors": colors,
        "shades": packed(shades, "u1"),
        "ticks": [wording.number(tick, spread) for tick in ticks],
        "values": packed(np.clip((values - low) / unit, -1e38, 1e38), "<f4"),
        "start": low,
        "unit": unit,
        "spread": spread,
    }


def _classes(name: str, names: Sequence[Any], codes: Indices, shares: Any) -> Layer:
    """Only the classes that lead in some unit are named."""
    used, places = np.unique(np.append(-1, codes), return_inverse=True)
    return {
        "name": wording.name(name),
        "classes": [wording.name(names[code]) for code in used[1:]],
        "codes": packed(places[1:] - 1, "<i4"),
        "shares": packed(np.rint(100 * np.clip(shares, 0, 1)), "u1"),
    }

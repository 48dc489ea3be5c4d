"""One self-contained HTML page about a trained map. It has no scripts, and fetches nothing."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kohonen_rs.plot import maps, prototypes
from kohonen_rs.plot.cells import palette
from kohonen_rs.tables.features import Features
from kohonen_rs.tables.fit import Fit

_MAX_PLANES, _MAX_PROFILE_ROWS = 40, 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2rem; border-bottom: 1px solid #ddd }
.plots { display: grid; gap: 1.2rem; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr)) }
.small { grid-template-columns: repeat(auto-fill, minmax(12rem, 1fr)) }
figure { margin: 0 } img { width: 100% } small { color: #666 }
figcaption span { display: block; color: #666 }
.scroll { overflow-x: auto } table { border-collapse: collapse }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #e5e5e5; text-align: right }
th:first-child, .text td, .text th { text-align: left } td { font-variant-numeric: tabular-nums }
i { display: inline-block; width: .8em; height: .8em; margin-right: .4em }
"""


def report_page(title: str, notes: Sequence[str], features: Features, fit: Fit) -> str:
    """`notes` say how the table was read."""
    profile = _Profile(features, fit)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Map of {escape(title)}</title>
<style>{_STYLE}</style>
<h1>Map of {escape(title)}</h1>
<p>Each row of the table belongs to one cell, or unit, of the map. Similar rows lie close together.
<div class="plots">{"".join(_overview(features, fit))}</div>
<h2>Clusters</h2>
{profile.summary()}
<p>The mean of each column: red is above that of all rows, and blue below.
{_only_first(_MAX_PROFILE_ROWS, features)}
{profile.means()}
<h2>Columns</h2>
<p>Each column across the map. Columns that look alike vary together.
{_only_first(_MAX_PLANES, features)}
<div class="plots small">{"".join(_planes(features, fit))}</div>
<h2>Quality</h2>
{_list(fit.describe())}
<p>The quantization error is the mean distance from a row to its unit. The topographic error is the
share of rows whose two nearest units are not neighbors. Lower is better for both.
<div class="plots">{"".join(_quality(fit))}</div>
<h2>Data</h2>
{_list([*notes, *features.describe()])}
</html>
"""


class _Profile:
    """Each cluster's column means and labels, over all of its rows."""

    def __init__(self, features: Features, fit: Fit) -> None:
        self.features, self.sizes = features, fit.sizes
        table, count = fit.som.prepare(features.table())[0], len(self.sizes)
        sums, present = np.zeros((2, count, table.features))
        label = None if features.label is None else features.label.astype("category").cat
        self.label_names = [] if label is None else list(map(str, label.categories))
        self.labels = np.zeros((count, len(self.label_names) + 1), np.intp)
        squares, origin = np.zeros(table.features), fit.som.codebook_.weights.mean(axis=0)
        for span in table.spans(table.copied_rows):
            clusters = fit.clusters.ravel()[fit.som.predict(features.table(span))]
            block = features.encoding.encode(features.values[span]) - origin
            squares += np.nansum(block**2, axis=0)
            for cluster in np.unique(clusters):
                rows = block[clusters == cluster]
                sums[cluster] += np.nansum(rows, axis=0)
                present[cluster] += np.count_nonzero(~np.isnan(rows), axis=0)
            if label is not None:
                np.add.at(self.labels, (clusters, label.codes.to_numpy()[span]), 1)
        overall = sums.sum(axis=0) / present.sum(axis=0)
        spread = np.sqrt(np.maximum(squares / present.sum(axis=0) - overall**2, 0))
        means = sums / np.where(present > 0, present, np.nan)
        self.scores = np.nan_to_num((means - overall) / np.where(spread > 0, spread, np.inf))
        self.values, self.spread = np.vstack([means, overall]) + origin, spread
        self.titles = [
            f'<i style="background:{to_hex(color)}"></i>{cluster}'
            for cluster, color in enumerate(palette(count).tolist())
        ]

    def summary(self) -> str:
        label = [] if self.features.label is None else [escape(self.features.label.name)]
        rows = [
            [
                f"<th>{self.titles[cluster]}",
                f"<td>{size:,} {_share(size / self.sizes.sum())}",
                f"<td>{self._traits(cluster)}",
                *(f"<td>{self._commonest(cluster)}" for _ in label),
            ]
            for cluster, size in enumerate(self.sizes)
        ]
        return _table(["Cluster", "Rows", "Stands out by", *label], rows, "text")

    def means(self) -> str:
        rows = []
        for column, name in enumerate(self.features.encoding.feature_names[:_MAX_PROFILE_ROWS]):
            shades = map(_shade, [*self.scores[:, column], 0])
            texts = _rounded(self.values[:, column], self.spread[column])
            cells = (f'<td style="background:{s}">{t}' for s, t in zip(shades, texts, strict=True))
            rows.append([f"<th>{escape(name)}", *cells])
        return _table(["Column", *self.titles, "All"], rows, "")

    def _traits(self, cluster: int) -> str:
        scores = self.scores[cluster]
        traits = [
            f"{'high' if scores[column] > 0 else 'low'} "
            + escape(self.features.encoding.feature_names[column])
            for column in np.argsort(-np.abs(scores), kind="stable")[:3]
            if abs(scores[column]) >= 0.5
        ]
        return ", ".join(traits) or "near the average"

    def _commonest(self, cluster: int) -> str:
        counts, names = self.labels[cluster, :-1], self.label_names
        return ", ".join(
            f"{escape(names[code])} {_share(counts[code] / self.sizes[cluster])}"
            for code in np.argsort(-counts, kind="stable")[:3]
            if counts[code]
        )


def _overview(features: Features, fit: Fit) -> Iterable[str]:
    som = fit.som
    yield _figure("Clusters", "Groups of similar units.", partial(maps.clusters, som, fit.clusters))
    yield _figure(
        "U-matrix",
        "Dark ridges are gaps in the data.",
        lambda ax: maps.cluster_borders(som, fit.clusters, ax=maps.umatrix(som, ax=ax)),
    )
    yield _figure("Hits", "The rows in each unit.", partial(maps.hits, som, features.table()))
    if features.label is not None:
        names = features.label.iloc[fit.sample]
        few = features.label.nunique() <= 20
        yield _figure(
            features.label.name,
            "Its shares in each unit." if few else "The most frequent in each unit.",
            partial(
                maps.class_shares if few else maps.labels, som, features.table(fit.sample), names
            ),
        )


def _planes(features: Features, fit: Fit) -> Iterable[str]:
    def draw(column: int, ax: Any) -> None:
        maps.heatmap(fit.som, fit.som.weights_[..., column], ax=ax).set(xticks=[], yticks=[])
        maps.cluster_borders(fit.som, fit.clusters, ax=ax, color="white", linewidth=0.8)
        ax.set_axis_off()

    for column, name in enumerate(features.encoding.feature_names[:_MAX_PLANES]):
        yield _figure(name, "", partial(draw, column), (2.5, 2.2))


def _quality(fit: Fit) -> Iterable[str]:
    def draw(ax: Any) -> None:
        ax.plot(list(scores), list(scores.values()), marker=".")
        ax.axvline(len(fit.sizes), color="0.6", linestyle=":")
        ax.set(xlabel="clusters", ylabel="silhouette", xticks=list(scores))

    curve = partial(prototypes.learning_curve, fit.som)
    yield _figure("Learning curve", "The error in each epoch.", curve, (3.2, 2.3))
    if scores := fit.som.cluster_scores(hits=fit.hits):
        yield _figure("Number of clusters", "Above 0.5 they are well apart.", draw, (3.2, 2.3))


def _figure(
    title: str, caption: str, draw: Callable[..., Any], inches: tuple[float, float] = (3.5, 3.3)
) -> str:
    """As SVG, so that the browser supplies the letters of any script."""
    figure, picture = Figure(inches), io.BytesIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "kohonen"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        draw(ax=figure.add_axes((0, 0, 1, 1)))
        box = figure.get_tightbbox().padded(0.05)
        box = box.expanded(max(1, 1.15 * inches[0] / box.width), 1)
        figure.savefig(picture, format="svg", dpi=150, bbox_inches=box, metadata={"Date": None})
    return (
        f"<figure><figcaption><b>{escape(title)}</b> <span>{caption}</span></figcaption>"
        f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,'
        f'{base64.b64encode(picture.getvalue()).decode()}"></figure>\n'
    )


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]], kind: str) -> str:
    head = "".join(f"<th>{title}" for title in titles)
    body = "".join(f"<tr>{''.join(row)}\n" for row in rows)
    return f'<div class="scroll"><table class="{kind}"><tr>{head}\n{body}</table></div>'


def _list(lines: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}' for line in lines)}</ul>"


def _only_first(limit: int, features: Features) -> str:
    count = len(features.encoding.feature_names)
    return f"These are the first {limit} of {count:,} columns." if count > limit else ""


def _share(part: float) -> str:
    """Never rounded to none or to all."""
    text = "<1%" if 0 < part < 0.01 else ">99%" if 0.99 < part < 1 else f"{part:.0%}"
    return f"<small>{escape(text)}</small>"


def _shade(score: float) -> str:
    return f"rgb({'214 96 77' if score > 0 else '67 147 195'} / {min(abs(score) / 3, 0.7):.2f})"


def _rounded(values: NDArray[np.float64], spread: float) -> list[str]:
    """With enough digits to show a hundredth of the column's spread."""
    digits = 2 - int(np.floor(np.log10(spread))) if 0 < spread < np.inf else 3
    style = f",.{max(digits, 0)}f" if -12 < digits < 8 else ".4g"
    return ["–" if np.isnan(value) else format(value, style) for value in values]

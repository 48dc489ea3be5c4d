"""What sets each cluster apart: a plain line, and a column of figures."""

from typing import Any

import numpy as np

from kohonen_rs.data.table import Indices
from kohonen_rs.tables.report import wording
from kohonen_rs.tables.report.summary import Classes, Numbers, Summary, Sums, membership

_NOTABLE = 0.5
"""In standard deviations from all rows: Cohen's effect of medium size, which shows to the eye."""
_TRAITS = 3
"""Of numbers, of categories and of a label's classes, in one line."""


def profiles(summary: Summary, clusters: Indices, columns: int) -> list[dict[str, Any]]:
    """An entry for each cluster of the units, with figures for the first `columns` columns."""
    sizes = np.bincount(clusters, summary.hits).astype(int)
    means, features = (
        summary.columns.pooled(clusters).shared_means,
        summary.features.pooled(clusters).shared_means,
    )
    spread = np.where(summary.spread > 0, summary.spread, np.inf)
    scores = np.nan_to_num((features - summary.features.overall) / spread)
    labels = _labels(summary, clusters)
    found = []
    for cluster, size in enumerate(sizes):
        profile = _Profile(summary, means[cluster], features[cluster], scores[cluster])
        figures = [profile.figure(at) for at in range(columns)]
        found.append(
            {
                "rows": f"{size:,}",
                "share": wording.share(size / sizes.sum()),
                "line": profile.line() if size > 1 else ["No rows.", "A single row."][size],
                "label": labels[cluster] if size > 1 else "–",
                "figures": [text for text, _ in figures],
                "scores": [round(score, 1) for _, score in figures],
            }
        )
    return found


class _Profile:
    def __init__(
        self, summary: Summary, means: Numbers, features: Numbers, scores: Numbers
    ) -> None:
        self._encoding, self._spread = summary.encoding, summary.spread
        self._means, self._shares, self._scores = means, features + summary.origin, scores

    def figure(self, column: int) -> tuple[str, float]:
        """A number's mean, or a category's commonest value; and how far that is from all rows."""
        own = self._encoding.features_of(column)
        if column in self._encoding.categories:
            if np.isnan(self._shares[own.start]):
                return "–", 0.0
            feature = own.start + int(self._shares[own].argmax())
            text = f"{self._value(feature)} {wording.share(self._shares[feature])}"
            return text, float(self._scores[feature])
        mean, score = self._means[column], float(self._scores[own.start])
        if column in self._encoding.booleans:
            return f"True {wording.share(mean)}", score
        return wording.number(mean, self._spread[own.start]), score

    def line(self) -> str:
        encoding, numbers, categories, told = self._encoding, [], [], set()
        of_category = np.isin(encoding.column_of, list(encoding.categories))
        # A category is described by the values that it has, and not by those that it lacks.
        strength = np.where(of_category, self._scores, np.abs(self._scores))
        for feature in np.argsort(-strength, kind="stable")[: np.sum(strength >= _NOTABLE)]:
            if (column := int(encoding.column_of[feature])) in told:
                continue
            told.add(column)
            name, high = wording.name(encoding.column_names[column]), self._scores[feature] > 0
            part = self._shares[feature]
            if of_category[feature]:
                categories.append(f"{name} is {self._value(feature)} ({wording.share(part)})")
            elif column in encoding.booleans:
                categories.append(f"{name} is {high} ({wording.share(part if high else 1 - part)})")
            else:
                numbers.append(f"{'high' if high else 'low'} {name} ({self.figure(column)[0]})")
        sentence = ", ".join(numbers[:_TRAITS])
        parts = [sentence[:1].upper() + sentence[1:], ", ".join(categories[:_TRAITS])]
        return ("; ".join(filter(None, parts)) or "Near the average in every column") + "."

    def _value(self, feature: int) -> str:
        column = int(self._encoding.column_of[feature])
        first = self._encoding.features_of(column).start
        return wording.name(self._encoding.categories[column][feature - first])


def _labels(summary: Summary, clusters: Indices) -> list[str]:
    """Each cluster's mean of the label, or its commonest classes."""
    count, label = int(clusters.max()) + 1, summary.label
    if isinstance(label, Sums):
        known = label.means[~np.isnan(label.means)]
        spread = float(known.std()) if len(known) else None
        return [
            f"mean {wording.number(mean, spread)}"
            for mean in label.pooled(clusters).shared_means[:, 0]
        ]
    if not isinstance(label, Classes):
        return [""] * count
    return [
        ", ".join(
            f"{wording.name(label.names[code])} {wording.share(counts[code] / counts.sum())}"
            for code in np.argsort(-counts, kind="stable")[:_TRAITS]
            if counts[code]
        )
        for counts in (membership(clusters, count) @ label.counts).toarray()
    ]

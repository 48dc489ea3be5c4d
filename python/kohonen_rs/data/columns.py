"""The labels of a table's columns, which keep features from being mixed up."""

from typing import Any, NamedTuple, Self

from kohonen_rs.data.containers import column_labels, select_columns
from kohonen_rs.support.saved import saved


@saved
class Columns(NamedTuple):
    """Labels, as text. Only those that were text in the frame are names, and move columns."""

    labels: list[str]
    named: bool

    @classmethod
    def of(cls, X: Any) -> Self | None:
        labels = column_labels(X)
        return None if labels is None else cls.labeled(labels)

    @classmethod
    def labeled(cls, labels: Any) -> Self:
        levels = getattr(labels, "names", [None])
        if len(levels) > 1 and None not in levels:
            # A grid cell keeps its label in whichever order the grid's axes were stacked.
            labels = labels.reorder_levels(sorted(range(len(levels)), key=lambda i: str(levels[i])))
        found = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        return cls(list(map(str, found)), all(isinstance(label, str) for label in found))

    def conflicts_with(self, other: "Columns") -> bool:
        """Whether matching the two by position would be a mistake."""
        if self.labels == other.labels:
            return False
        return (self.named and other.named) or sorted(self.labels) == sorted(other.labels)


def aligned(X: Any, fitted: Columns | None) -> Any:
    """`X` with its columns in the order of the fit."""
    if fitted is None or (given := Columns.of(X)) is None or not given.conflicts_with(fitted):
        return X
    known, labels = set(fitted.labels), set(given.labels)
    if known != labels:
        raise ValueError(
            "The feature names should match those that were passed during fit. "
            f"Missing from X: {sorted(known - labels)}. Not seen in fit: {sorted(labels - known)}."
        )
    distinct = len(given.labels) == len(labels) == len(fitted.labels)
    if not (given.named and fitted.named and distinct):
        raise ValueError(
            f"X has the columns {_some(given)}, but fit had {_some(fitted)}. Only distinct names "
            "of text are realigned: reorder the columns, or pass an array to match by position."
        )
    return select_columns(X, fitted.labels)


def require_same_columns(columns: Columns | None, name: str, value: Any) -> None:
    """Refuse a frame, or a series with an entry for each feature, that is not in X's order."""
    if columns is None:
        return
    is_series = getattr(value, "ndim", None) == 1 and hasattr(value, "index")
    own = Columns.labeled(value.index) if is_series else Columns.of(value)
    if own is not None and own.conflicts_with(columns):
        raise ValueError(f"X has the columns {_some(columns)}, but {name} has {_some(own)}")


def _some(columns: Columns, most: int = 20) -> str:
    more = len(columns.labels) - most
    return f"{columns.labels[:most]}" + (f" and {more} more" if more > 0 else "")

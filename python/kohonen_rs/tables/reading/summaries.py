"""Rows that hold a table's totals or other statistics, and so are no data."""

import re
from collections.abc import Callable, Iterable
from itertools import chain, takewhile

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from kohonen_rs.tables.reading.numbers import mask
from kohonen_rs.tables.reading.source import Batch

Values = NDArray[np.float64]
"""(columns, rows), with NaN where a cell is no number."""

_NAMES = {
    "mean": "mean|average|avg|overall|mittelwert|durchschnitt|moyenne|media|promedio",
    "median": "median",
    "min": "min|minimum",
    "max": "max|maximum",
    "count": "count|n",
    "unchecked": r"sem?|sd|std?\W*(?:dev|err)?|standard \w+|variance|range|\d\d%",
}
_ANY_NAME = "|".join(f"(?P<{kind}>{names})" for kind, names in _NAMES.items())
STATISTIC = re.compile(rf"(?i)\W*(?:(?:overall|grand|column) )?(?:{_ANY_NAME})(?: \(.*)?\W*")
_TOTAL = re.compile(r"(?i)\btota+l|^\s*(sum|all)\W*$|summe|gesamt")
_MOST_ROWS = 12
_FEWEST_TERMS = 5
"""Fewer numbers may add up to the next one by chance."""
_TOLERANCE = 1e-3
"""Relative. Published figures are rounded one by one, so they do not quite add up."""


def subtotals(batch: Batch, values: Callable[[Batch], Values]) -> NDArray[np.bool_]:
    """A whole table's rows named "Total", if the first or last row is the sum of all the others."""
    ends = [at for at in (0, len(batch.rows) - 1) if _kind(batch, at) == "sum"]
    if not ends:
        return np.zeros(len(batch.rows), bool)
    found = (pc.match_substring_regex(cells, _TOTAL.pattern) for cells in batch.columns)
    named, numbers = np.logical_or.reduce(list(map(mask, found))), values(batch)
    terms = np.nan_to_num(numbers[:, ~named])
    adds_up = np.isclose(terms.sum(axis=1), numbers[:, ends].T, _TOLERANCE, 0)
    is_grand = (adds_up & (np.count_nonzero(terms, axis=1) >= _FEWEST_TERMS)).any()
    return np.asarray(named & is_grand)


def summary_start(
    batch: Batch, column: Callable[[int], NDArray[np.float64]], earlier: Iterable[Values] | None
) -> int:
    """Where the summary begins in a table's last batch, which is its length if there is none.

    A summary is a run of rows with names such as "Total" and "Mean", of which one really is a
    statistic of the rows above. A last row of any name is one if all of its numbers are sums.
    `column` gives the batch's numbers, and `earlier` those of a long table's other batches.
    """
    end = len(batch.rows)
    kinds = list(takewhile(bool, (_kind(batch, end - n) for n in range(1, min(_MOST_ROWS, end)))))
    run = len(kinds)
    is_total = any(_TOTAL.search(cells[-1].as_py()) for cells in batch.columns)
    start, columns = end - max(run, 1), range(len(batch.columns))
    is_small = (0 < abs(v[-1]) < abs(np.nansum(v[:-1])) / 2 for v in map(column, columns))
    if not start or (not run and not is_total and any(is_small)):
        return end
    values = np.array(list(map(column, columns)))
    above, rows = values[:, :start], values[:, start:].T
    stated = ~np.isnan(rows) & (rows != 0)
    if stated.sum() < (1 if run or is_total else 2):
        return end

    # Only rows that are suspect cost a second pass over a long file.
    parts = np.array([_statistics(part) for part in chain([above], earlier or ())])
    sums, counts = parts[:, :2].sum(axis=0)
    terms = np.count_nonzero(np.nan_to_num(above), axis=1) if earlier is None else counts
    adds_up = np.isclose(sums, rows, _TOLERANCE, 0) & stated
    if not run and not is_total:
        return start if (adds_up & (terms >= _FEWEST_TERMS))[stated].all() else end
    exact = {"mean": sums / np.maximum(counts, 1), "count": counts}
    exact |= {"min": np.fmin.reduce(parts[:, 2]), "max": np.fmax.reduce(parts[:, 3])}
    if earlier is None:
        exact["median"] = np.nanmedian(np.where(counts[:, None], above, 0), axis=1)
    is_statistic = start > 2 and any(
        kind in exact and 2 * _rounds_to(exact[kind], row)[given].sum() > given.sum()
        for kind, row, given in zip(reversed(kinds), rows, stated, strict=False)
    )
    return start if is_statistic or (adds_up & (terms >= 2)).any() else end


def _kind(batch: Batch, at: int) -> str | None:
    """The statistic that a row is named after. A name that other rows share is a category's."""
    for cells in batch.columns:
        if name := cells[at].as_py().strip():
            found = STATISTIC.fullmatch(name)
            kind = found.lastgroup if found else "sum" if _TOTAL.search(name) else None
            return kind if kind and mask(pc.equal(cells, cells[at])).sum() == 1 else None
    return None


def _statistics(values: Values) -> list[NDArray[np.float64]]:
    """Each column's sum, count, minimum and maximum."""
    extremes = (pick.reduce(values, axis=1, initial=np.nan) for pick in (np.fmin, np.fmax))
    return [np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1), *extremes]


def _rounds_to(exact: NDArray[np.float64], typed: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether they differ by no more than half of the last digit that was typed."""
    slack = np.max([(typed.round(digits) == typed) / 10**digits for digits in range(7)], axis=0)
    return np.isclose(exact, typed, 1e-6, 0.501 * slack)

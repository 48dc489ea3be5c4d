"""Noticing a code for "missing", such as −9999, that the user has not declared."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.tables.reading.source import Source, listing

_NINES = re.compile(r"(-9|-?9\.?9)[9.]*(\.0)?(e\+\d+)?|-999\.25|-(7777+|8888+)\.0|9\.9692\d*e\+36")
"""Also their relatives: the codes of well logs and of weather services, and netCDF's fill value."""


class Nines:
    """The runs of nines at either end of a column's values, and the range of the other values."""

    def __init__(self) -> None:
        self._low, self._high = np.inf, -np.inf
        self._first_rows: dict[str, int] = {}

    def add(self, values: NDArray[np.float64], rows: NDArray[np.intp]) -> None:
        while True:
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            if not (codes := {end: code for end in (low, high) if (code := _spelled(end))}):
                break
            for end, code in codes.items():
                self._first_rows.setdefault(code, int(rows[(values == end).argmax()]))
                values = np.where(values == end, np.nan, values)
        self._low, self._high = np.fmin(self._low, low), np.fmax(self._high, high)

    def suspects(self) -> dict[str, int]:
        """Those further from the other values than these are apart, or alone below zero."""
        low, high = float(self._low), float(self._high)
        return {
            code: row
            for code, row in self._first_rows.items()
            if low <= high
            and (max(low - float(code), float(code) - high) > high - low or float(code) < 0 <= low)
        }


def refuse_codes(source: Source, columns: dict[int, Nines], kept: Sequence[list[str]]) -> None:
    """Stop at suspects, but for those that are `kept` in their column."""
    found = []
    for position, nines in columns.items():
        real = {value.strip().replace(",", ".").removesuffix(".0") for value in kept[position]}
        suspects = nines.suspects().items()
        found += [(source.names[position], code, row) for code, row in suspects if code not in real]
    if found:
        name, code, row = found[0]
        entries = [shlex.quote(f"{name}={code}") for name, code, _ in found]
        others = f" The like holds for {listing(entries[1:], 10)}." * (len(found) > 1)
        raise source.error(
            f"row {row} has {code} in the column {name!r}, far from its other values.{others} If "
            f"that means missing, pass --missing {entries[0]}, or --missing {code} for all "
            f"columns. If it is a real value, pass --keep {entries[0]}, or --keep {code}"
        )


def _spelled(value: float) -> str | None:
    """A run of nines as it is typed. It may have been stored in single precision."""
    single = np.float32(value) if abs(value) < 1e38 else value
    for text in repr(float(value)), str(single) if float(single) == value else "":
        if _NINES.fullmatch(text):
            return text.removesuffix(".0")
    return None

"""What every kind of table file offers: column names, and rows in batches of bounded size."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kohonen_rs.tables.reading.numbers import Array, Notation

BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class Options:
    """What the user says about a file. None leaves it to the reader. Rows count from 1."""

    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    """0 if there is no header."""
    skip_rows: tuple[int, ...] = ()
    sheet: str | None = None


class Batch(NamedTuple):
    """Consecutive rows."""

    rows: NDArray[np.intp]
    """Their numbers, as a spreadsheet would show them."""
    columns: list[Array]

    def where(self, kept: NDArray[np.bool_]) -> "Batch":
        if kept.all():
            return self
        return Batch(self.rows[kept], [column.filter(pa.array(kept)) for column in self.columns])


class Source:
    """An opened table. A subclass sets `names`, and says how to `_read` it."""

    names: list[str]

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.notation = Notation(options.decimal, options.missing)
        self.has_header = True
        self.expected_rows: int | None = None
        self.notes: dict[str, str] = {}
        """What the reader assumed or left out, by topic."""

    def batches(self) -> Iterator[Batch]:
        """All data rows, from the start. No batch is empty, and there is at least one."""
        rows = 0
        for batch in self._read():
            batch = batch.where(~np.isin(batch.rows, self.options.skip_rows))
            rows += len(batch.rows)
            if len(batch.rows):
                yield batch
        if not rows:
            raise self.error("it has no data rows")

    def _read(self) -> Iterator[Batch]:
        raise NotImplementedError

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.path}: {problem}")

    def positions(self, wanted: Sequence[str]) -> list[int | None]:
        """Where each name stands. Letter case and spacing count only where they tell two apart."""
        exact = {name: position for position, name in enumerate(self.names)}
        loose: dict[str, list[int]] = {}
        taken = set(wanted)
        for name, position in exact.items():
            if name not in taken:
                loose.setdefault(_key(name), []).append(position)
        alike = (
            loose.pop(_key(name), []) if name not in exact else [exact[name]] for name in wanted
        )
        return [found[0] if len(found) == 1 else None for found in alike]


def distinct_names(cells: Iterable[str]) -> list[str]:
    """A blank name becomes "column 3", and a repeated one "mass (2)"."""
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for position, cell in enumerate(cells, 1):
        name = stem = cell.strip() or f"column {position}"
        while name in names:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem} ({copies[stem]})"
        names[name] = None
    return list(names)


def batch_rows(columns: int) -> int:
    return max(64, BATCH_CELLS // max(columns, 16))


def listing(items: Sequence[object], limit: int = 30) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())

"""What every kind of table file offers: column names, and rows in batches of bounded size."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kohonen_rs.tables.reading.numbers import MISSING_WORDS, Array, Notation, Numbers, as_text

BATCH_CELLS = 1 << 20
_ROWS_NAMED = 5
"""How many rows a note gives by number."""


@dataclass(frozen=True)
class Options:
    """What the user says about a file. None leaves it to the reader. Rows count from 1."""

    missing: tuple[str, ...] = ()
    """Each is a value, or COLUMN=VALUE."""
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
        flags = pa.array(kept)
        return Batch(self.rows[kept], [column.filter(flags) for column in self.columns])


class Source:
    """An opened table. A subclass sets `names`, and says how to `_read` it."""

    names: list[str]
    label_column: int | None = None
    """A column that the format itself sets apart from the measurements."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.decimal = options.decimal
        self.has_header = True
        self.expected_rows: int | None = None
        self.notes: dict[str, str] = {}
        """What the reader assumed or left out, by topic. No note quotes a cell."""
        self._left_out: dict[str, tuple[int, list[int], int]] = {}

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

    def leave_out(self, what: str, rows: Sequence[int] | NDArray[np.intp]) -> None:
        """Report rows that are no data. Those that an earlier pass has reported count once."""
        count, first, last = self._left_out.get(what, (0, [], 0))
        if new := [int(row) for row in rows if row > last]:
            count, first = count + len(new), (first + new)[:_ROWS_NAMED]
            self._left_out[what] = count, first, new[-1]
            more = f" and {count - len(first):,} more" * (count > len(first))
            self.notes[what] = f"left out as {what}: row {listing(first)}{more}"

    @cached_property
    def notations(self) -> list[Notation]:
        """How each column is written."""
        return [Notation(self.decimal, own) for own in self.each(self.options.missing, "--missing")]

    def numbers(self, batch: Batch, position: int) -> Numbers:
        return self.notations[position].read(batch.columns[position])

    def stray_error(self, batch: Batch, position: int, numbers: Numbers) -> ValueError:
        at = int(numbers.strays[0])
        cell, row = str(as_text(batch.columns[position][at : at + 1])[0]).strip(), batch.rows[at]
        fixes = [f"--missing {cell[:40]!r} if it means a missing value", f"--skip-row {row}"]
        if re.fullmatch(r"[-+\d.,]*[.,]\d+", cell):
            fixes.insert(0, "--decimal if the decimal mark was misjudged")
        if row <= 100 and at < 3:
            fixes.append("--header-row if the names are in another row")
        return self.error(
            f"row {row} has {cell[:40]!r} in the numeric column {self.names[position]!r}. "
            f"Correct it, or pass {', or '.join(fixes)}"
        )

    def missing_words(self) -> list[str]:
        """All that may mean missing in any column, for use before the columns are known."""
        return [*MISSING_WORDS, *(split_entry(e)[1].strip().lower() for e in self.options.missing)]

    def each(self, entries: Sequence[str], option: str) -> list[list[str]]:
        """For each column, the values that an option gives as VALUE or as COLUMN=VALUE."""
        values: list[list[str]] = [[] for _ in self.names]
        for entry in entries:
            name, value = split_entry(entry)
            for own in values if name is None else [values[self.find(name, option)]]:
                own.append(value)
        return values

    def find(self, name: str, option: str) -> int:
        """The column that an option gives by its name, or by its position from 1."""
        if (position := self.positions([name])[0]) is not None:
            return position
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise self.error(f"{option} {name!r} is none of its columns: {listing(self.names)}")

    def positions(self, wanted: Sequence[str]) -> list[int | None]:
        """Where each name stands. Letter case and spacing count only where they tell two apart."""
        exact = {name: position for position, name in enumerate(self.names)}
        loose: dict[str, list[int]] = {}
        taken = set(wanted)
        for name, position in exact.items():
            if name not in taken:
                loose.setdefault(loose_key(name), []).append(position)
        alike = (
            loose.pop(loose_key(name), []) if name not in exact else [exact[name]]
            for name in wanted
        )
        return [found[0] if len(found) == 1 else None for found in alike]


def split_entry(entry: str) -> tuple[str | None, str]:
    """The parts of COLUMN=VALUE. A value alone, even one such as "<=5", has no column."""
    name, _, value = entry.rpartition("=")
    return (name.strip(), value) if name.strip("<>= ") else (None, entry)


def name_words(name: str) -> str:
    """In lower case and apart: "customerID" and "Customer_id" give "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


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


def loose_key(name: str) -> str:
    """What stays of a name without its letter case and spacing."""
    folded = unicodedata.normalize("NFKC", name).casefold().removeprefix("#")
    return " ".join(folded.replace("_", " ").split())

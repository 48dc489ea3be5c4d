"""The distinct values of a column of text, and their numbers."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from kohonen_rs.tables.reading.numbers import TRUTHS, Array, Notation, Numbers, as_text, mask
from kohonen_rs.tables.reading.source import loose_key

_FEW = 100
_NO_NUMBER = re.compile(r"(?!none$)[^\W\d]", re.IGNORECASE)
"""A word that begins with a letter. Among numbers, "None" means missing."""


class Words(NamedTuple):
    """A batch of a column whose values repeat, so that each is looked at only once."""

    distinct: Array
    """Trimmed text, with null for a value that means missing."""
    cells: NDArray[np.intp]
    """For each row, its position in `distinct`."""

    @classmethod
    def of(cls, column: Array, notation: Notation) -> Self:
        found = as_text(column).dictionary_encode(null_encoding="encode")
        return cls(notation.without_missing(found.dictionary), np.asarray(found.indices, np.intp))

    @property
    def present(self) -> NDArray[np.bool_]:
        return mask(self.distinct.is_valid())[self.cells]

    def numbers(self, notation: Notation) -> Numbers:
        """Every row as a number. That is quick if no value looks like one, as is usual."""
        few = self.distinct.to_pylist() if len(self.distinct) <= _FEW else None
        if few and all(word is None or _NO_NUMBER.match(word) for word in few):
            return Numbers(np.full(len(self.cells), np.nan), np.flatnonzero(self.present), None)
        found = notation.read(self.distinct)
        is_stray = np.isin(np.arange(len(self.distinct)), found.strays)
        return Numbers(found.values[self.cells], np.flatnonzero(is_stray[self.cells]), None)

    def coded(self, code_of: Callable[[str], float]) -> NDArray[np.float64]:
        """Each row's code, or NaN where it is missing."""
        codes = [np.nan if word is None else code_of(word) for word in self.distinct.to_pylist()]
        return np.array(codes, np.float64)[self.cells]


class Vocabulary:
    """Numbers the values in the order in which they come, until there are more than `limit`."""

    def __init__(self, limit: int) -> None:
        self.limit, self.is_full = limit, False
        self.codes: dict[str, int] = {}
        self.counts = Counter[str]()

    def add(self, words: Words) -> NDArray[np.float64]:
        """Each row's code."""
        # A value may stand in several places, with different spaces around it.
        self.is_full |= len(pc.unique(words.distinct).drop_null()) > self.limit
        if self.is_full:
            return np.full(len(words.cells), np.nan)
        for word, count in zip(words.distinct.to_pylist(), np.bincount(words.cells), strict=True):
            if word is not None:
                self.codes.setdefault(word, len(self.codes))
                self.counts[word] += int(count)
        self.is_full = len(self.codes) > self.limit
        return words.coded(self.codes.__getitem__)


class Category:
    """The codes of a column's learned values. Another spelling counts if just one is like it."""

    def __init__(self, codes: Mapping[str, int]) -> None:
        self._codes, self._alike = codes, dict[str, float]()
        for value, code in codes.items():
            self._alike[_key(value)] = np.nan if _key(value) in self._alike else code

    @classmethod
    def of(cls, values: Sequence[object]) -> Self:
        return cls({str(value): code for code, value in enumerate(values)})

    def code(self, value: str) -> float:
        """NaN for a value that was not learned."""
        code = self._codes.get(value)
        return self._alike.get(_key(value), np.nan) if code is None else code


def _key(value: str) -> str:
    return loose_key(value).removesuffix(".0").removesuffix(".")


BOOLEAN = Category(TRUTHS | {"0": 0, "1": 1})

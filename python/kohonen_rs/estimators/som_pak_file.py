"""The text files of SOM_PAK and LVQ_PAK.

    3 hexa 12 8 bubble      components; for a map also hexa or rect, columns, rows, neighborhood
    #n red green blue       lines that start with # are comments; the SOM Toolbox's #n names
    0.5 x 1 sky cloud       one vector a line, with x for a missing value, and then any labels

A map's units come row by row, and odd rows of a hexagonal map lie half a unit to the right.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kohonen_rs.data import Table
from kohonen_rs.support.atomic import PathLike, atomic_path
from kohonen_rs.support.text import encoded_lines, text_lines

_BATCH_VALUES = 1 << 18
_HEADER = re.compile(
    r"([1-9][0-9]{0,8})(?: lvq| data| (hexa|rect) ([0-9]{1,9}) ([0-9]{1,9}) (bubble|gaussian))?"
)
_QUALIFIER = "(?:^| )(?:weight|fixed)=[^ ]*"


class SomPakFile:
    """A file's header, and its vectors in batches."""

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        self.has_qualifiers = False
        """Whether a line that was read had `weight=` or `fixed=`."""
        head = list(islice(_content(path, encoding), 2))
        header = _HEADER.fullmatch(_spaced(head[0][1])) if head else None
        if header is None:
            raise ValueError(
                f"{path} is not a SOM_PAK file: its first line must be the number of components, "
                "as in '5' or '5 hexa 12 8 bubble'"
            )
        if len(head) < 2:
            raise ValueError(f"{path} has no vectors")
        self.dimension, self.topology, self.neighborhood = int(header[1]), header[2], header[5]
        self.shape = (int(header[4]), int(header[3])) if self.topology else None
        self._parse(head[1:])  # so that no false dimension is ever allocated
        above = map(str.split, islice(text_lines(path, encoding), head[1][0]))
        named = [words[1:] for words in above if words[:1] == ["#n"]]
        self.names = next((names for names in named if len(names) == self.dimension), None)

    def batches(self) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float64], pa.Array]]:
        """Line numbers, (rows, components) vectors, and each one's labels joined by spaces."""
        lines = islice(_content(self.path, self._encoding), 1, None)
        while part := list(islice(lines, 1 + _BATCH_VALUES // self.dimension)):
            yield self._parse(part)

    def has_labels(self) -> bool:
        lines = islice(_content(self.path, self._encoding), 1, None)
        rests = (" ".join(text.split()[self.dimension :]) for _, text in lines)
        return any(rest and re.sub(_QUALIFIER, "", rest) for rest in rests)

    def _parse(
        self, lines: list[tuple[int, str]]
    ) -> tuple[NDArray[np.intp], NDArray[np.float64], pa.Array]:
        numbers, texts = zip(*lines, strict=True)
        words = pc.utf8_split_whitespace(pa.array(texts, pa.string()))
        counts = pc.list_value_length(words).to_numpy()
        if (short := counts < self.dimension).any():
            at = short.argmax()
            raise self._error(numbers[at], f"{counts[at]} components, not {self.dimension}")
        cells = pc.list_slice(words, 0, self.dimension).flatten()
        cells = pc.if_else(pc.is_in(cells, pa.array(["x", "X"])), None, cells)
        try:
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid as error:
            if len(lines) == 1:
                raise self._error(numbers[0], str(error)) from None
            self._parse(lines[: len(lines) // 2])  # Halving finds the line.
            self._parse(lines[len(lines) // 2 :])
            raise
        rests = pc.binary_join(pc.list_slice(words, self.dimension), " ")
        labels = pc.utf8_ltrim(pc.replace_substring_regex(rests, _QUALIFIER, ""), " ")
        self.has_qualifiers |= not labels.equals(rests)
        return np.array(numbers), values.reshape(len(lines), -1), labels

    def _error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {problem}")


def is_som_pak(path: PathLike, encoding: str | None) -> bool:
    """Whether the file starts with SOM_PAK's header. Other programs use `.dat` too."""
    return any(_HEADER.fullmatch(_spaced(text)) for _, text in islice(_content(path, encoding), 1))


def write_vectors(path: PathLike, header: str, table: Table, labels: NDArray[Any] | None) -> None:
    """Write a file, atomically. `labels` is (rows,), of any objects."""
    names = table.columns.labels if table.columns and table.columns.named else []
    if names and all(name.strip() for name in names):
        header += "\n#n " + " ".join("_".join(name.split()) for name in names)
    texts = None if labels is None else _label_texts(labels)
    with atomic_path(path) as draft, draft.open("wb") as file:
        file.write(f"{header}\n".encode())
        for span in table.spans(1 + _BATCH_VALUES // table.features):
            block = table.take(span).astype(np.float64)
            if np.isinf(block).any():
                raise ValueError("source contains infinity")
            cells = pa.array(block.ravel(), from_pandas=True).cast(pa.string()).fill_null("x")
            starts = np.arange(0, block.size + 1, table.features, dtype=np.int32)
            lines = pc.binary_join(pa.ListArray.from_arrays(starts, cells), " ")
            if texts is not None:
                lines = pc.binary_join_element_wise(lines, texts[span], " ", null_handling="skip")
            file.writelines(encoded_lines(lines))


def _label_texts(labels: NDArray[Any]) -> pa.Array:
    """Each label's words, or null. A whole number has no ".0", even if NaN made it a float."""
    import pandas as pd

    codes, distinct = pd.factorize(labels)
    plain = (int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct)
    texts = [" ".join(str(label).split()) for label in plain]
    if clash := next((text for text in texts if re.search(_QUALIFIER, text)), None):
        raise ValueError(f"SOM_PAK would take the label {clash!r} for a qualifier")
    words = pa.array([text or None for text in texts], pa.string())
    return words.take(pa.array(codes, mask=codes < 0))


def _content(path: PathLike, encoding: str | None) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor comments, trimmed, with their numbers."""
    for number, line in enumerate(text_lines(path, encoding), 1):
        if (text := line.strip()) and text[0] != "#":
            yield number, text


def _spaced(text: str) -> str:
    return " ".join(text.split()).lower()

"""The text files of SOM_PAK and LVQ_PAK.

    3 hexa 12 8 bubble      components; for a map also hexa or rect, columns, rows, neighborhood
    #n red green blue       lines that start with # are comments; the SOM Toolbox's #n names
    0.5 x 1 sky cloud       one vector a line, with x for a missing value, and then any labels

A map's units come row by row, and odd rows of a hexagonal map lie half a unit to the right.
"""

import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kohonen_rs.data import as_table
from kohonen_rs.io.atomic import PathLike, atomic_path
from kohonen_rs.io.text import text_lines

_TOPOLOGIES = {"hexa": "hexagonal", "rect": "rectangular"}
_HEADER = re.compile(
    r"([1-9][0-9]{0,8})(?: lvq| data| (hexa|rect) ([0-9]{1,9}) ([0-9]{1,9}) (bubble|gaussian))?"
)
_QUALIFIERS = "weight=", "fixed="


class SomPakFile:
    """A file's header, and its vectors one by one."""

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        head = list(islice(self._lines(), 2))
        header = _HEADER.fullmatch(" ".join(head[0][1]).lower()) if head else None
        if header is None:
            raise ValueError(
                f"{path} is not a SOM_PAK file: its first line must be the number of components, "
                "as in '5' or '5 hexa 12 8 bubble'"
            )
        if len(head) < 2:
            raise ValueError(f"{path} has no vectors")
        self.dimension, self.topology, self.neighborhood = int(header[1]), header[2], header[5]
        self.shape = (int(header[4]), int(header[3])) if self.topology else None
        next(self.entries())  # so that no false dimension is ever allocated
        above = map(str.split, islice(text_lines(path, encoding), head[1][0]))
        named = [words[1:] for words in above if words[:1] == ["#n"]]
        self.names = next((names for names in named if len(names) == self.dimension), None)

    def entries(self) -> Iterator[tuple[int, list[float], str]]:
        """Each vector with its line number, and its labels joined by spaces."""
        for line, words in islice(self._lines(), 1, None):
            components = words[: self.dimension]
            try:
                vector = [math.nan if word in ("x", "X") else float(word) for word in components]
            except ValueError as error:
                raise ValueError(f"{self.path}, line {line}: {error}") from None
            if len(vector) < self.dimension:
                raise ValueError(
                    f"{self.path}, line {line}: {len(vector)} components, not {self.dimension}"
                )
            yield line, vector, self._label(words)

    def has_labels(self) -> bool:
        return any(self._label(words) for _, words in islice(self._lines(), 1, None))

    def _label(self, words: list[str]) -> str:
        return " ".join(
            word for word in words[self.dimension :] if not word.startswith(_QUALIFIERS)
        )

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        for line, text in enumerate(text_lines(self.path, self._encoding), 1):
            if (words := text.split()) and not words[0].startswith("#"):
                yield line, words


def is_som_pak(path: PathLike, encoding: str | None) -> bool:
    """Whether the file starts with SOM_PAK's header. Other programs use `.dat` too."""
    lines = (" ".join(line.split()).lower() for line in text_lines(path, encoding))
    return bool(_HEADER.fullmatch(next((line for line in lines if line[:1] not in "#"), "")))


def read_som_pak(path: PathLike, *, encoding: str | None = None) -> Any:
    """Read a map (`.cod`) as a fitted `SOM`, or data (`.dat`) as `(X, labels)`.

    `X` is (rows, components), with NaN for a missing value. `labels` is (rows,): each row's labels
    joined by spaces, or "". A map has them as `unit_labels_`, in its shape. An LVQ_PAK codebook has
    no lattice, so it is read as data. The qualifiers `weight=` and `fixed=` are skipped.
    """
    file = SomPakFile(path, encoding)
    _, vectors, texts = zip(*file.entries(), strict=True)
    X, labels = np.array(vectors), np.array(texts, object)
    if file.shape is None or Path(path).suffix.lower() == ".dat":
        return X, labels
    if len(X) != math.prod(file.shape):
        raise ValueError(f"{path} has {len(X)} units, but its header says {math.prod(file.shape)}")
    if not np.isfinite(X).all():
        raise ValueError(f"{path} has a unit with a missing or infinite weight")
    from kohonen_rs.estimators.som import SOM

    som = SOM.from_weights(
        X.reshape(*file.shape, -1),
        topology=_TOPOLOGIES[file.topology],
        neighborhood=file.neighborhood,
    )
    som.unit_labels_ = labels.reshape(file.shape)
    if file.names is not None:
        som.feature_names_in_ = np.array(file.names, object)
    return som


def write_som_pak(path: PathLike, source: Any, labels: ArrayLike | None = None) -> None:
    """Write a fitted `SOM` as a codebook, or rows of data, (rows, components), as a data file.

    `labels` has one entry for each unit or row; None, NaN and "" mean none, and spaces part several
    labels. A map that the format cannot describe, such as a scaled one, is refused.
    """
    if hasattr(type(source), "lattice_"):
        header, table = _map_header(source), as_table(source.to_frame())
        labels = vars(source).get("unit_labels_") if labels is None else labels
        shapes = [(table.rows,), source.lattice_.shape]
    else:
        table = as_table(source, "source")
        header, shapes = str(table.features), [(table.rows,)]
    texts = np.full(table.rows, "") if labels is None else np.array(labels, object)
    if texts.shape not in shapes:
        raise ValueError(f"labels must have shape {shapes[-1]}; got {texts.shape}")
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        print(header, file=file)
        if table.names and all(name.strip() for name in table.names):
            print("#n", *("_".join(name.split()) for name in table.names), file=file)
        for span in table.spans(max(1, table.copied_rows // 16)):
            block = table.take(span)
            if np.isinf(block).any():
                raise ValueError("source contains infinity")
            for vector, label in zip(block.tolist(), texts.ravel()[span], strict=True):
                numbers = " ".join(map(repr, vector)).replace("nan", "x")
                print(numbers, *_label_words(label), file=file)


def _map_header(som: Any) -> str:
    lattice, space = som.lattice_, som.space_
    lacking = {
        "more than two axes": len(lattice.shape) > 2,
        "wrapped edges": any(lattice.periodic),
        f"the {space.metric} metric": space.metric != "euclidean",
        "feature weights": space.feature_weights is not None,
        "scaling (scale the data yourself, and train without it)": space.scale is not None,
    }
    if needs := [what for what, needed in lacking.items() if needed]:
        raise ValueError(f"a SOM_PAK file cannot describe a map with {' or '.join(needs)}")
    rows, cols = (1, *lattice.shape)[-2:]
    neighborhood = "bubble" if som.neighborhood == "bubble" else "gaussian"
    return f"{som.n_features_in_} {lattice.topology[:4]} {cols} {rows} {neighborhood}"


def _label_words(label: Any) -> list[str]:
    import pandas as pd

    words = [] if pd.isna(label) is True else str(label).split()
    if any(word.startswith(_QUALIFIERS) for word in words):
        raise ValueError(f"SOM_PAK would take the label {label!r} for a qualifier")
    return words

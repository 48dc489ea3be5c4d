"""Maps and data to and from SOM_PAK's files, whose layout `som_pak_file` knows."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kohonen_rs.data import as_table
from kohonen_rs.estimators.som import SOM
from kohonen_rs.estimators.som_pak_file import SomPakFile, write_vectors
from kohonen_rs.support.atomic import PathLike

_TOPOLOGIES = {"hexa": "hexagonal", "rect": "rectangular"}


def read_som_pak(path: PathLike, *, encoding: str | None = None) -> Any:
    """Read a map (`.cod`) as a fitted `SOM`, or data (`.dat`) as `(X, labels)`.

    `X` is (rows, components), with NaN for a missing value. `labels` is (rows,): each row's labels
    joined by spaces, or "". A map has them as `unit_labels_`, in its shape. An LVQ_PAK codebook has
    no lattice, so it is read as data. The qualifiers `weight=` and `fixed=` are skipped.
    """
    file = SomPakFile(path, encoding)
    _, vectors, texts = zip(*file.batches(), strict=True)
    X: Any = np.concatenate(vectors)
    labels = np.concatenate([text.to_numpy(zero_copy_only=False) for text in texts])
    if file.shape is None or Path(path).suffix.lower() == ".dat":
        return X, labels
    if len(X) != math.prod(file.shape):
        raise ValueError(f"{path} has {len(X)} units, but its header says {math.prod(file.shape)}")
    if not np.isfinite(X).all():
        raise ValueError(f"{path} has a unit with a missing or infinite weight")
    if file.names is not None:
        import pandas as pd

        X = pd.DataFrame(X, columns=file.names)
    return SOM.from_weights(
        X,
        unit_labels=labels,
        shape=file.shape,
        topology=_TOPOLOGIES[file.topology],
        neighborhood=file.neighborhood,
    )


def write_som_pak(path: PathLike, source: Any, labels: ArrayLike | None = None) -> None:
    """Write a fitted `SOM` as a codebook, or rows of data, (rows, components), as a data file.

    `labels` has one entry for each unit or row; None, NaN and "" mean none, and spaces part several
    labels. A map that the format cannot describe, such as a scaled one, is refused.
    """
    if isinstance(source, SOM):
        header, table = _map_header(source), as_table(source.codebook_.weights)
        table.encoding = source.encoding_
        labels = source.unit_labels_ if labels is None else labels
        shapes = [(table.rows,), source.lattice_.shape]
    else:
        table = as_table(source, "source")
        header, shapes = str(table.features), [(table.rows,)]
    texts: Any = None if labels is None else np.ma.filled(np.ma.array(labels, object), "")
    if texts is not None and texts.shape not in shapes:
        raise ValueError(f"labels must have shape {shapes[-1]}; got {texts.shape}")
    write_vectors(path, header, table, None if texts is None else texts.ravel())


def _map_header(som: SOM) -> str:
    lattice, space = som.lattice_, som.space_
    lacking = {
        "more than two axes": len(lattice.shape) > 2,
        "wrapped edges": any(lattice.periodic),
        f"the {space.metric} metric": space.metric != "euclidean",
        "categories": bool(som.encoding_.categories),
        "feature weights": som.feature_weights is not None,
        "scaling (scale the data yourself, and train without it)": space.scale is not None,
    }
    if needs := [what for what, needed in lacking.items() if needed]:
        raise ValueError(f"a SOM_PAK file cannot describe a map with {' or '.join(needs)}")
    rows, cols = (1, *lattice.shape)[-2:]
    neighborhood = "bubble" if som.neighborhood == "bubble" else "gaussian"
    return f"{som.n_features_in_} {lattice.topology[:4]} {cols} {rows} {neighborhood}"

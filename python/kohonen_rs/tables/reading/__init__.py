"""Table files as people save them.

`open_table` picks a reader: `delimited` and `workbook` are a `grid` whose header has to be found,
and the `typed` formats describe themselves. All give batches of pyarrow columns, which `numbers`
interprets, `columns` judges, `features` gathers for training, and `output` writes back.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kohonen_rs.estimators.som_pak_file import is_som_pak
from kohonen_rs.support import checks
from kohonen_rs.support.atomic import PathLike
from kohonen_rs.tables.reading.columns import stray_error
from kohonen_rs.tables.reading.delimited import Delimited
from kohonen_rs.tables.reading.numbers import as_text
from kohonen_rs.tables.reading.source import Options, Source

__all__ = ["Options", "open_table", "read_table"]

_OTHER_FORMATS = ".xls", ".xlsb", ".ods", ".numbers", ".json", ".npz", ".zip", ".gz", ".bz2", ".xz"


def open_table(path: PathLike, options: Options) -> Source:
    """The suffix tells the format. An unknown one means text with separators."""
    file, suffix = Path(path), Path(path).suffix.lower()
    if not os.path.isfile(file):
        file.stat()
        raise ValueError(f"{file}: a table must be a regular file, not a folder or a pipe")
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{file}: {suffix} files cannot be read; use CSV, .xlsx, Parquet or .npy")
    if suffix in (".xlsx", ".xlsm"):
        from kohonen_rs.tables.reading.workbook import Workbook

        return Workbook(file, options)
    laid_out = options.separator is not None or options.header_row is not None
    som_pak = suffix == ".dat" and not laid_out and is_som_pak(file, options.encoding)
    if som_pak or suffix in (".parquet", ".pq", ".npy"):
        from kohonen_rs.tables.reading.typed import Npy, Parquet, SomPakData

        return {".dat": SomPakData, ".npy": Npy}.get(suffix, Parquet)(file, options)
    return Delimited(file, options)


def read_table(
    path: PathLike,
    *,
    missing: str | float | Iterable[str | float] = (),
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    skip_rows: Iterable[int] = (),
    sheet: str | None = None,
) -> Any:
    """Read a table as `kohonen train` does, into a pandas frame of float64 and text columns.

    The arguments are that command's options, which error messages name.
    """
    import pandas as pd

    options = Options(
        missing=tuple(map(str, [missing] if np.isscalar(missing) else missing)),  # type: ignore[arg-type]
        separator=separator,
        decimal=None if decimal is None else checks.choice("decimal", decimal, (".", ",")),
        encoding=encoding,
        header_row=None if header_row is None else checks.integer("header_row", header_row, 0),
        skip_rows=tuple(checks.integer("skip_rows", row, 1) for row in skip_rows),
        sheet=sheet,
    )
    source = open_table(path, options)
    batches, columns = list(source.batches()), {}
    for position, name in enumerate(source.names):
        parts = [batch.columns[position] for batch in batches]
        found = [source.notation.read(part) for part in parts]
        if sum(len(numbers.strays) - numbers.present for numbers in found) > 0:
            text = [source.notation.without_missing(as_text(part)) for part in parts]
            columns[name] = pa.chunked_array(text).to_pandas()
            continue
        for batch, numbers in zip(batches, found, strict=True):
            if len(numbers.strays):
                raise stray_error(source, batch, position, numbers)
        columns[name] = np.concatenate([numbers.values for numbers in found])
    return pd.DataFrame(columns)

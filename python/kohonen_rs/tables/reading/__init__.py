"""Table files as people save them.

`open_table` picks a reader: `delimited` and `workbook` are a `grid` whose `layout` has to be found,
and the `typed` formats describe themselves. All are a `source` of batches of pyarrow columns, which
`numbers` interprets.
"""

import codecs
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kohonen_rs.estimators.som_pak_file import is_som_pak
from kohonen_rs.support import checks
from kohonen_rs.support.atomic import PathLike
from kohonen_rs.tables.reading.delimited import Delimited
from kohonen_rs.tables.reading.frame import whole_frame
from kohonen_rs.tables.reading.source import Options, Source

__all__ = ["Options", "open_table", "read_table"]

Codes = str | float | Iterable[str | float]

_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_OTHER_FORMATS = re.compile(r"\.(fcs|tiff?|png|bmp|pdf|nc|h5|mat|numbers|jsonl?|npz|zip|gz|bz2|xz)")
_CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0e-\x19]")
_CONTAINERS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
"""How a zip archive and an old Office file begin."""
_SNIFFED_BYTES = 1 << 16


def open_table(path: PathLike, options: Options) -> Source:
    """The suffix tells the format. An unknown one means text with separators."""
    file, suffix = Path(path), Path(path).suffix.lower()
    if not os.path.isfile(file):
        file.stat()
        raise ValueError(f"{file}: a table must be a regular file, not a folder or a pipe")
    is_binary = _is_binary(file, options)
    if suffix in _WORKBOOKS and (is_binary or suffix != ".xls"):  # Instruments call text .xls.
        from kohonen_rs.tables.reading.workbook import Workbook

        return Workbook(file, options)
    if suffix in (".parquet", ".pq", ".npy"):
        from kohonen_rs.tables.reading.typed import Npy, Parquet

        return (Npy if suffix == ".npy" else Parquet)(file, options)
    if is_binary or _OTHER_FORMATS.fullmatch(suffix):
        raise ValueError(
            f"{file}: this {suffix or 'binary'} file cannot be read as a table; "
            "export it as CSV, .xlsx, Parquet or .npy"
        )
    laid_out = options.separator is not None or options.header_row is not None
    if suffix == ".dat" and not laid_out and is_som_pak(file, options.encoding):
        from kohonen_rs.tables.reading.typed import SomPakData

        return SomPakData(file, options)
    return Delimited(file, options)


def _is_binary(path: Path, options: Options) -> bool:
    """Whether it is an archive, or has more control codes than any text but UTF-16."""
    with path.open("rb") as file:
        head = file.read(_SNIFFED_BYTES)
    if head.startswith(_CONTAINERS):
        return True
    is_text = options.encoding or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not is_text and len(_CONTROL_BYTES.findall(head)) > max(len(head) // 200, 2)


def read_table(
    path: PathLike,
    *,
    missing: Codes | Mapping[str, Codes] = (),
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    skip_rows: Iterable[int] = (),
    sheet: str | None = None,
) -> Any:
    """Read a table as `kohonen train` does, into a pandas frame of float64, booleans and text.

    The arguments are that command's options, which error messages name. `missing` may also map
    columns to their own codes. Identifiers whose digits float64 would change stay integers or
    text. The frame's `attrs["notes"]` say what was assumed, and which rows were left out.
    """
    if isinstance(missing, Mapping):
        missing = [f"{name}={code}" for name, own in missing.items() for code in _listed(own)]
    options = Options(
        missing=_listed(missing),
        separator=separator,
        decimal=None if decimal is None else checks.choice("decimal", decimal, (".", ",")),
        encoding=encoding,
        header_row=None if header_row is None else checks.integer("header_row", header_row, 0),
        skip_rows=tuple(checks.integer("skip_rows", row, 1) for row in skip_rows),
        sheet=sheet,
    )
    return whole_frame(open_table(path, options))


def _listed(codes: Any) -> tuple[str, ...]:
    return tuple(map(str, [codes] if np.isscalar(codes) else codes))

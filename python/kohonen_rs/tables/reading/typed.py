"""Formats that say for themselves where the columns are: Parquet, NumPy and SOM_PAK."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kohonen_rs.estimators.som_pak_file import SomPakFile
from kohonen_rs.tables.reading.numbers import Array, as_text, spelled_out
from kohonen_rs.tables.reading.source import Batch, Options, Source, batch_rows, distinct_names


class Parquet(Source):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        with self._opened() as file:
            self.names = distinct_names(file.schema_arrow.names)
            self.expected_rows = file.metadata.num_rows

    def _read(self) -> Iterator[Batch]:
        row = 1
        with self._opened() as file:
            for batch in file.iter_batches(batch_rows(len(self.names))):
                batch.validate(full=True)
                columns = list(map(_plain, batch.columns, batch.schema))
                yield Batch(np.arange(row, row + len(batch)), columns)
                row += len(batch)
            if row - 1 != self.expected_rows:
                raise pa.ArrowInvalid(f"it has {row - 1} of its {self.expected_rows} rows")

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with pa.OSFile(str(self.path)) as file:
            try:
                yield pq.ParquetFile(
                    file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise self.error(f"it is damaged or is not a Parquet file ({error})") from error


class Npy(Source):
    """A 2-D array, one column, or records with named fields."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        try:
            array = np.lib.format.open_memmap(path, "r")
        except (ValueError, TypeError, SyntaxError, OverflowError, TokenError) as error:
            raise self.error(f"it is damaged or is not a .npy file of numbers ({error})") from error
        fields = array.dtype.names or ()
        kinds = {array.dtype[name].kind for name in fields} or {array.dtype.kind}
        if not 1 <= array.ndim <= (1 if fields else 2) or not kinds <= set("biufUSM"):
            raise self.error(f"it holds {array.dtype} of shape {array.shape}, not a 2-D table")
        if not array.size:
            raise self.error("it has no data rows")
        self._array = np.asarray(array if fields else array.reshape(len(array), -1))
        self.names = distinct_names(fields or [""] * self._array.shape[1])
        self.has_header, self.expected_rows = bool(fields), len(array)

    def _read(self) -> Iterator[Batch]:
        step, fields = batch_rows(len(self.names)), self._array.dtype.names
        for start in range(0, len(self._array), step):
            block = self._array[start : start + step]
            columns = [block[name] for name in fields] if fields else block.T
            yield Batch(np.arange(len(block)) + start + 1, list(map(_from_numpy, columns)))


class SomPakData(Source):
    """The components, and then a column "label" if any row has one."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self._file = SomPakFile(path, options.encoding)
        self.has_header, self._labeled = self._file.names is not None, self._file.has_labels()
        names = self._file.names or [""] * self._file.dimension
        self.names = distinct_names([*names, *["label"] * self._labeled])
        self.label_column = len(names) if self._labeled else None

    def _read(self) -> Iterator[Batch]:
        for rows, vectors, labels in self._file.batches():
            if self._file.has_qualifiers:
                self.notes["qualifiers"] = "left out: the qualifiers weight= and fixed="
            columns = [pa.array(column, from_pandas=True) for column in vectors.T]
            # A dictionary keeps labels such as "7" from being taken for measurements.
            yield Batch(rows, columns + [labels.dictionary_encode()] * self._labeled)


def _plain(column: Array, field: Any) -> Array:
    """One type for all text, and float32 for float16. Categories stay categories."""
    # Periods and durations are stored as counts, which mean nothing without their unit.
    tags, kind = field.metadata or {}, column.type
    if b"pandas.period" in tags.values() or getattr(kind, "extension_name", "") == "pandas.period":
        import pandas as pd

        unit = getattr(kind, "freq", None) or json.loads(tags[b"ARROW:extension:metadata"])["freq"]
        counts = column.cast(pa.int64()).to_pylist()
        periods = (None if n is None else pd.Period(ordinal=n, freq=unit) for n in counts)
        return spelled_out(periods).dictionary_encode()
    if pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType):
        return spelled_out(column.to_pylist()).dictionary_encode()
    if pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type):
        return as_text(column)
    if pa.types.is_float16(column.type):
        return _from_numpy(column.to_numpy(zero_copy_only=False))
    return column


def _from_numpy(column: Any) -> Array:
    if column.dtype.kind in "SM":
        return pa.array(column.astype(str))
    if column.dtype.kind == "b":
        return pa.array(column.astype(np.uint8))
    if column.dtype.kind == "f":
        column = column.astype(np.float32 if column.dtype.itemsize <= 4 else np.float64)
    return pa.array(column.astype(column.dtype.newbyteorder("="), copy=False), from_pandas=True)

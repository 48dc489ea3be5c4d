"""SciPy's sparse matrices as tables. No more than one block of rows is ever made dense."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.data import convert
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import BLOCK_BYTES, MAX_BLOCK_ROWS, Indices, Table

_LARGEST_VALUE = 1e30
"""Sums and squares of values up to this size are safe in float64."""
_MAX_FEATURES = np.iinfo(np.int32).max


class SparseRows(NamedTuple):
    """Compressed rows as the core reads them."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: Floats
    features: int


class SparseBlock:
    """Rows that stay sparse. It stands in for a block of floats that is only to be searched."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, rows: slice | Indices) -> "SparseBlock":
        whole = isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1)
        return self if whole else SparseBlock(self.matrix[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self.matrix.toarray(), dtype)

    @cached_property
    def for_core(self) -> SparseRows | None:
        """None if a value is missing or extreme, which only the dense search can deal with."""
        matrix = self.matrix
        ends = matrix.data.min(initial=0), matrix.data.max(initial=0)
        if not np.abs(ends).max() <= _LARGEST_VALUE:
            return None
        kinds = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, None)
        starts, columns, values = (np.ascontiguousarray(part, dtype) for part, dtype in kinds)
        return SparseRows(starts, columns, values, matrix.shape[1])

    def dense_parts(self) -> Iterator[Floats]:
        """The rows in order, as arrays of bounded size."""
        step = max(1, BLOCK_BYTES // (self.matrix.shape[1] * self.matrix.dtype.itemsize))
        return (np.asarray(self[at : at + step]) for at in range(0, max(len(self), 1), step))


class SparseTable(Table):
    """A SciPy matrix or array in any format. One that is not compressed by rows is converted."""

    def __init__(self, source: Any, name: str) -> None:
        super().__init__(source, name, convert.result_dtype(source.dtype, name))
        if self.features > _MAX_FEATURES:
            raise ValueError(f"{name} has {self.features} features; the most is {_MAX_FEATURES}")
        if source.format in ("csr", "csc"):
            _check_indices(source, name)
        matrix = source.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy() if matrix is source else matrix
            matrix.sum_duplicates()
        self.whole = SparseBlock(matrix.astype(self.dtype, copy=False))
        self._is_searched = False

    def for_search(self) -> Table:
        table = copy(self)
        table._is_searched = True
        return table

    def take(self, rows: slice | Indices) -> Floats:
        return np.asarray(self.whole[rows])

    def take_for_search(self, rows: slice | Indices) -> Floats:
        return cast(Floats, self.whole[rows])

    def block(self, rows: slice | Indices) -> Floats:
        return self.take_for_search(rows) if self._is_searched else self.take(rows)

    @property
    def block_rows(self) -> int:
        return MAX_BLOCK_ROWS if self._is_searched else self.copied_rows

    @property
    def searched_rows(self) -> int:
        matrix = self.whole.matrix
        stored = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
        return max(1, int(BLOCK_BYTES * self.rows // stored))


def _check_indices(matrix: Any, name: str) -> None:
    """SciPy builds a matrix from any indices, and would then write outside its arrays."""
    try:
        copy(matrix).check_format()
    except ValueError as error:
        raise ValueError(f"{name} is a damaged sparse matrix: {error}") from error


def dense(array: Any) -> Any:
    """A small sparse matrix, such as a start, as an array. Anything else stays as it is."""
    return array.toarray() if hasattr(array, "tocsr") else array


def joined(blocks: Sequence[Floats]) -> Floats:
    """Several blocks from `take_for_search` as one, which is sparse if any of them is."""
    if not any(isinstance(block, SparseBlock) for block in blocks):
        return np.concatenate(blocks)
    from scipy import sparse

    parts = [sparse.csr_array(getattr(block, "matrix", block)) for block in blocks]
    return cast(Floats, SparseBlock(sparse.vstack(parts, format="csr")))

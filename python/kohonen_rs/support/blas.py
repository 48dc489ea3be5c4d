"""Keeping the matrix products of NumPy and SciPy on one thread.

Their threads spin while they wait for each other. On a busy machine that makes a run of small
products up to a hundred times slower, and on an idle one it gains little.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process. If it is set already, its owner will lift it."""
    libraries = _libraries("scipy.linalg" in sys.modules)
    is_set = all(library.num_threads == 1 for library in libraries.lib_controllers)
    with nullcontext() if is_set else libraries.limit(limits=1):
        yield


@cache
def _libraries(with_scipy: bool) -> Any:
    """Looking for them is slow, so it is done again only once SciPy has brought its own."""
    return ThreadpoolController().select(user_api="blas")

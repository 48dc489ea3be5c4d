"""Working on several batches at once. pyarrow, NumPy and the core all release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 4
"""More would only wait for the one that parses, while each holds a batch."""


def map_ahead(compute: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, on threads that run only a few items ahead of the caller. One fetches the items."""
    threads, remaining = min(pa.cpu_count(), _MAX_THREADS), iter(items)
    with ThreadPoolExecutor(threads) as pool, ThreadPoolExecutor(1) as fetcher:
        running: deque[Future[R]] = deque()
        coming = fetcher.submit(list, islice(remaining, 1))
        while fetched := coming.result():
            coming = fetcher.submit(list, islice(remaining, 1))
            running.append(pool.submit(compute, fetched[0]))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

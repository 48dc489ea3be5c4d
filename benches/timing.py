"""Timing for the benchmark scripts."""

import time
from collections.abc import Callable


def seconds(run: Callable[[], object], budget: float = 1.0, least: int = 2) -> float:
    """The best wall time of `run`, called `least` times and until `budget` seconds are spent."""
    time.sleep(min(budget, 0.3))  # lets the last contender's spinning threads fall asleep
    times: list[float] = []
    while len(times) < least or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)

"""Time and memory for the benchmark scripts."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def seconds(run: Callable[[], object], budget: float = 1.0, least: int = 2) -> float:
    """The best wall time of `run`, called `least` times and until `budget` seconds are spent."""
    time.sleep(min(budget, 0.3))  # lets the last contender's spinning threads fall asleep
    times: list[float] = []
    while len(times) < least or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def anonymous_megabytes(process: int | str = "self") -> float:
    """A process's memory that no file backs, on Linux; 0 once it has ended."""
    with suppress(OSError):
        if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return 0


def peak_megabytes(run: Callable[[], object], process: int | str = "self") -> float:
    """The most `anonymous_megabytes` while `run` is called."""
    readings, done = [anonymous_megabytes(process)], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            readings.append(anonymous_megabytes(process))

    threading.Thread(target=watch).start()
    try:
        run()
    finally:
        done.set()
    return max(*readings, anonymous_megabytes(process))

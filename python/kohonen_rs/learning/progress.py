"""The learning curve and the progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

Record = dict[str, float]
Advance = Callable[[int], object]


def record(epoch: int, wins: NDArray[np.float64], distance_sum: float, **more: float) -> Record:
    """One epoch of the learning curve. The error is that of the rows as they were visited."""
    weight = float(wins.sum())
    return {
        "epoch": epoch,
        "quantization_error": distance_sum / weight if weight else np.nan,
        **more,
    }


@contextmanager
def progress_bar(verbose: bool | int, total: int, unit: str) -> Iterator[Advance]:
    """Yield a function that advances a bar on standard error, or does nothing."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit, unit_scale=total > 9999, desc="training") as bar:
        yield bar.update

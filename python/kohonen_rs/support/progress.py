"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], object]


@contextmanager
def progress_bar(verbose: bool | int, total: int, unit: str) -> Iterator[Advance]:
    """Yield a function that advances a bar, or does nothing."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit, unit_scale=total > 9999, desc="training") as bar:
        yield bar.update

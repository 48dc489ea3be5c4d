from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MAGIC: bytes
MAX_PIXELS: int

def encode(
    image: NDArray[np.uint8],
    bits: int,
    request: object,
    channel_axis: bool,
    entries: Sequence[tuple[str, bytes]],
    n_jobs: int | None,
) -> bytes: ...
def describe(
    data: NDArray[np.uint8], max_pixels: int
) -> tuple[list[int], int, list[tuple[str, bytes]]]: ...
def decode_into(
    data: NDArray[np.uint8],
    region: tuple[int, int, int, int],
    out: NDArray[np.uint8],
    n_jobs: int | None,
) -> None: ...
def palette(
    image: NDArray[np.uint8],
    bits: int,
    n_colors: int,
    seed: int,
    indices: NDArray[np.uint8],
    n_jobs: int | None,
) -> list[int]: ...
def train_tables(
    photos: Sequence[NDArray[np.uint8]], rounds: int, seed: int, perceptual: bool
) -> bytes: ...

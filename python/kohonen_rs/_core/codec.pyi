from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MAGIC: bytes
MAX_PIXELS: int
MOST_HALVINGS: int
PREFIX_BYTES: int
DTYPES: list[str]

_Start = tuple[NDArray[np.uint8], int, int]
_Wanted = tuple[tuple[int, ...] | None, int]

def encode(
    image: NDArray[np.uint8],
    dtype: str,
    request: object,
    channel_axis: bool,
    entries: Sequence[tuple[str, bytes]],
    n_jobs: int | None,
) -> bytes: ...
def header_size(prefix: NDArray[np.uint8]) -> int: ...
def describe(start: _Start) -> tuple[list[int], str, bool, list[tuple[str, bytes]]]: ...
def plan(start: _Start, wanted: _Wanted) -> tuple[list[int], str, list[tuple[int, int]]]: ...
def decode_into(
    start: _Start,
    wanted: _Wanted,
    parts: Sequence[tuple[int, NDArray[np.uint8]]],
    out: NDArray[np.uint8],
    padded: bool,
    n_jobs: int | None,
) -> None: ...
def palette(
    image: NDArray[np.uint8],
    dtype: str,
    n_colors: int,
    seed: int,
    indices: NDArray[np.uint8],
    n_jobs: int | None,
) -> list[int]: ...
def train_tables(
    photos: Sequence[NDArray[np.uint8]], rounds: int, seed: int, perceptual: bool
) -> bytes: ...

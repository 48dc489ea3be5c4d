"""The learning curve."""

import numpy as np
from numpy.typing import NDArray

Record = dict[str, float]

MAX_STREAM_RECORDS = 1000
"""Keeps a model that learns from an endless stream at a fixed size."""


def record(epoch: int, wins: NDArray[np.float64], distance_sum: float, **more: float) -> Record:
    """One epoch of the learning curve. The error is that of the rows as they were visited."""
    weight = float(wins.sum())
    return {
        "epoch": epoch,
        "quantization_error": distance_sum / weight if weight else np.nan,
        **more,
    }


def continued(history: list[Record], latest: Record) -> list[Record]:
    """The history with one more record. Once it is full, earlier records are joined in pairs."""
    epoch = history[-1]["epoch"] + 1 if history else 0
    if len(history) >= MAX_STREAM_RECORDS:
        history = [_joined(history[at : at + 2]) for at in range(0, len(history), 2)]
    return [*history, latest | {"epoch": epoch}]


def _joined(records: list[Record]) -> Record:
    measured = [each for each in records if not np.isnan(each["quantization_error"])] or records
    error = sum(each["quantization_error"] * each["rows"] for each in measured)
    return records[-1] | {
        "quantization_error": error / sum(each["rows"] for each in measured),
        "rows": sum(each["rows"] for each in records),
    }

"""Filling the missing cells of rows and frames."""

from typing import Any

import numpy as np

from kohonen_rs.data import categories
from kohonen_rs.data.encoding import Encoding


def filled(frame: Any, guesses: Any, encoding: Encoding) -> Any:
    """A copy of a pandas frame, with its missing cells taken from a frame in the fitted order."""
    import pandas as pd

    result, fitted, given = frame.copy(), encoding.columns, list(frame.columns)
    by_name = fitted is not None and fitted.named and given != fitted.labels
    for at in range(encoding.width):
        label = guesses.columns[at]
        place = given.index(label) if by_name and label in given else at
        column, guess = frame.iloc[:, place], guesses.iloc[:, at].set_axis(frame.index)
        gaps = categories.is_blank(column) if at in encoding.categories else column.isna()
        if not np.any(gaps):
            continue
        if at in encoding.categories:
            # The column's own type keeps its order and its values that the model does not know.
            own = column.astype("category").cat
            whole = column.astype(object).mask(gaps, guess.astype(object))
            values = own.categories.append(pd.Index(whole.dropna().unique())).unique()
            column = pd.Series(pd.Categorical(whole, values, own.ordered), frame.index)
        else:
            column = column.astype(guess.dtype if at in encoding.booleans else np.float64)
            column = column.mask(gaps, guess)
        result.isetitem(place, column)
    return result

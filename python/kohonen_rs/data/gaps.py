"""Filling the missing cells of a frame, and leaving its other cells and its types as they are."""

from typing import Any

import numpy as np

from kohonen_rs.data import categories
from kohonen_rs.data.encoding import Encoding


def filled(frame: Any, guesses: Any, encoding: Encoding) -> Any:
    """A copy of a pandas frame, with its gaps filled from a frame in the fitted order."""
    result, fitted, given = frame.copy(), encoding.columns, list(frame.columns)
    by_name = fitted is not None and fitted.named and given != fitted.labels
    for at, label in enumerate(guesses.columns):
        place = given.index(label) if by_name and label in given else at
        column, guess = frame.iloc[:, place], guesses.iloc[:, at].set_axis(frame.index)
        if at in encoding.categories:
            result.isetitem(place, _filled_category(column, guess))
        elif column.isna().any():
            guess = guess.round() if column.dtype.kind in "iu" else guess
            own = guess.dtype if column.dtype.kind == "O" else column.dtype
            result.isetitem(place, column.astype(own).mask(column.isna(), guess.astype(own)))
    return result


def _filled_category(column: Any, guess: Any) -> Any:
    """The column keeps its own spelling of a value, and gains those that it lacks."""
    import pandas as pd

    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    codes, own = (column.cat.codes, column.cat.categories) if is_declared else column.factorize()
    is_blank = np.array([*(not str(value).strip() for value in own), True])[codes]
    if not is_blank.any():
        return column
    guess = guess[is_blank].cat.remove_unused_categories().cat
    places = categories.positions(guess.categories, own)
    lacking, values = guess.categories[places < 0], pd.Index(list(own))
    places[places < 0] = len(own) + np.arange(len(lacking))
    if len(lacking):
        values = values.append(lacking.astype(str) if values.inferred_type == "string" else lacking)
    codes = np.array(codes, np.intp)
    codes[is_blank] = np.append(places, -1)[guess.codes]
    whole = pd.Categorical.from_codes(codes, values, is_declared and column.cat.ordered)
    is_plain = not is_declared and not column.dtype.name.startswith("dictionary<")
    return pd.Series(whole, column.index).astype(column.dtype if is_plain else "category")

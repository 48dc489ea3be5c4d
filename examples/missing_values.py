"""Train on a table with a fifth of its values missing, and fill the gaps from the map.

The UCI Breast Cancer Wisconsin data ships with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer

import kohonen_rs as kr

complete = load_breast_cancer().data
hidden = np.random.default_rng(0).random(complete.shape) < 0.2
X = np.where(hidden, np.nan, complete)

som = kr.SOM(scale="standard", random_state=0).fit(X)


def error(guess):
    """The root mean square over the hidden values, in standard deviations."""
    return np.sqrt(np.mean(((guess - complete) / complete.std(axis=0))[hidden] ** 2))


by_map, by_mean = error(som.impute(X)), error(np.nanmean(X, axis=0))
print(f"error when filled from the map: {by_map:.2f}; with the column means: {by_mean:.2f}")

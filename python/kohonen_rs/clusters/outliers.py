"""What makes a row unusual."""

import numpy as np

from kohonen_rs.clusters.nodes import euclidean
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import Indices
from kohonen_rs.learning.search import Codebook


def farthest_columns(book: Codebook, column_of: Indices, block: Floats) -> Indices:
    """For each row, the column that adds most to its distance from the nearest unit; else −1.

    `column_of` gives each feature's column, since a category has several features.
    """
    winners = book.winners(block)
    ends = (Codebook(each, book.space, book.n_jobs) for each in (block, book.weights[winners]))
    differences = np.nan_to_num(np.abs(np.subtract(*map(euclidean, ends))))
    differences /= np.maximum(differences.max(axis=1, keepdims=True), np.finfo(float).tiny)
    firsts = np.flatnonzero(np.diff(column_of, prepend=-1))
    shares = np.add.reduceat(differences**2, firsts, axis=1)
    return np.where(winners < 0, -1, shares.argmax(axis=1))

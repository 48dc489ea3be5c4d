"""Fit the weights by which `SOM.cluster` chooses the number of natural groups.

    python examples/fit_cluster_model.py FOLDER [FOLDER ...]

Each .npz file in the folders has rows `X` and integer classes `y`, where −1 is a row without one.
The result goes into `ONE_CLASS` in `kohonen_rs/clusters/tree.py`. docs/clustering.md lists the sets
behind the present weights.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import kohonen_rs as kr
from kohonen_rs.clusters.grouping import LinkedMap


def splits_of(X, y):
    """The evidence of each split, the share of its parted pairs in one class, and its weight."""
    som = kr.SOMClustering(1).fit(X).som_
    linked, known = LinkedMap(som.codebook_, som.links_), y >= 0
    tree, counts = linked.tree, np.zeros((len(linked.nodes.hits), y.max() + 1))
    np.add.at(counts, (linked.node_of_unit[som.predict(X[known])], y[known]), 1)
    same, pairs = np.zeros((2, len(tree.evidence)))
    for step in reversed(range(len(same))):
        larger, smaller = (counts[int(part[step])] for part in tree.splits[:2])
        same[step], pairs[step] = larger @ smaller, larger.sum() * smaller.sum()
        larger += smaller
    kept = tree.makes_cluster & (pairs > 0)
    # Weighted by their pairs, the top two or three splits would drown all others.
    weights = np.sqrt(pairs[kept])
    return tree.evidence[kept], same[kept] / pairs[kept], weights / weights.sum()


def fit(sets):
    """Logistic regression in which every data set counts the same."""
    evidence, same, weights = map(np.concatenate, zip(*(splits_of(*s) for s in sets), strict=True))
    model = LogisticRegression(C=300, fit_intercept=False, solver="newton-cholesky")
    outcomes = np.repeat([1, 0], len(same))
    model.fit(np.tile(evidence, (2, 1)), outcomes, np.append(weights * same, weights * (1 - same)))
    return model.coef_[0]


if __name__ == "__main__":
    files = [
        np.load(path) for folder in sys.argv[1:] for path in sorted(Path(folder).glob("*.npz"))
    ]
    if not files:
        sys.exit(__doc__)
    print(
        f"ONE_CLASS = np.array({fit((file['X'], file['y']) for file in files).round(2).tolist()})"
    )

"""The competitive-learning rules beside R's `class::lvq1`, sklvq and scikit-learn's KMeans.

    python benches/avq_peers.py [scl1 glvq kmeans]

`scl1` needs `Rscript` with the `class` package on the PATH.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from som_workloads import cytometry
from timing import seconds

import kohonen_rs as kr

STEPS = 200_000
R_PROGRAM = """
table <- read.csv(commandArgs(TRUE)[1], header = FALSE)
x <- as.matrix(table[, -1]); y <- factor(table[, 1])
start <- class::lvqinit(x, y, size = 50, prior = rep(0.1, 10))
stopifnot(nrow(start$x) == 50)
cat(min(replicate(3, system.time(class::lvq1(x, y, start, niter = %d))["elapsed"])))
"""


def digits() -> list[np.ndarray]:
    X, y = load_digits(return_X_y=True)
    return train_test_split(X / 16, y, random_state=0)


def scl1() -> None:
    """Whole calls in float64, with 50 prototypes of 64 features."""
    X, _, y, _ = digits()
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(table := Path(folder, "digits.csv"), np.column_stack([y, X]), delimiter=",")
        theirs = float(subprocess.check_output(["Rscript", "-e", R_PROGRAM % STEPS, table]))
    ours = seconds(lambda: kr.LVQ(5, "scl1", steps=STEPS).fit(X, y))
    print(
        f"SCL1 step: {1e6 * ours / STEPS:.3f} µs,",
        f"R {1e6 * theirs / STEPS:.3f} µs, {theirs / ours:.1f}×",
    )


def glvq() -> None:
    """Both make ten passes, one row a step, with 50 prototypes."""
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import validate_data
    from sklvq import GLVQ
    from sklvq.models import _base

    def validate(self, *arrays, force_all_finite=True, **options):
        return validate_data(self, *arrays, ensure_all_finite=force_all_finite, **options)

    # sklvq 0.1.2 calls what scikit-learn has since removed.
    BaseEstimator._validate_data, _base.check_array = validate, lambda X, **_: X
    X, X_test, y, y_test = digits()
    solver = {"solver_params": {"max_runs": 10, "batch_size": 1}, "activation_type": "sigmoid"}
    models = kr.LVQ(5, "glvq", epochs=10, random_state=0), GLVQ(prototype_n_per_class=5, **solver)
    ours, theirs = (seconds(lambda model=model: model.fit(X, y)) for model in models)
    right = " and ".join(f"{100 * np.mean(m.predict(X_test) == y_test):.1f}%" for m in models)
    print(
        f"GLVQ: {1000 * ours:.1f} ms, sklvq {1000 * theirs:.0f} ms,",
        f"{theirs / ours:.0f}×; {right} right",
    )


def kmeans() -> None:
    """256 prototypes on a million simulated cells of 16 features, both with their defaults."""
    X = np.random.default_rng(0).permutation(cytometry(1_000_000, 16, 0))
    for model in kr.AVQ(256, random_state=0), KMeans(256, random_state=0):
        elapsed = seconds(lambda model=model: model.fit(X), budget=0, least=1)
        centers = model.cluster_centers_ if isinstance(model, KMeans) else model.prototypes_
        error = np.mean(kr.winners(X, centers, return_distance=True)[1].astype(float) ** 2)
        print(f"{type(model).__name__}: {elapsed:.2f} s, mean squared error {error:.5f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("scl1", "glvq", "kmeans"):
        {"scl1": scl1, "glvq": glvq, "kmeans": kmeans}[part]()

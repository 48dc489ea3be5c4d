"""Draw the rules' paths to the centroids and their errors, and print how soon each arrives.

python benches/avq_picture.py docs/images/avq-rules.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

import kohonen_rs as kr

CENTROIDS = np.array([[-20.0, -20], [-20, 20], [20, -20], [20, 20]])
START = np.array([[-6.0, -1], [-1, 6], [1, -6], [6, 1]])
STEPS, STRIDE, RUNS, SPREAD, ARRIVED = 1000, 5, 20, 8, 3
RULES = {
    "UCL": (kr.AVQ, 4, {"rule": "ucl"}),
    "SCL1": (kr.LVQ, 1, {"rule": "scl1"}),
    "DCL": (kr.AVQ, 4, {"rule": "dcl"}),
    "DCL, full inhibition": (kr.AVQ, 4, {"rule": "dcl", "inhibition": "full"}),
}


def data(seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=STEPS)
    return CENTROIDS[y] + rng.normal(0, SPREAD, (STEPS, 2)), y


def path(name: str, seed: int) -> np.ndarray:
    """The prototypes after 0, 5, 10... steps. At a rate of 1 / t, a short fit begins a long one."""
    estimator, count, options = RULES[name]
    model = estimator(
        count, init=START, schedule="harmonic", learning_rate=0.3, shuffle=False, **options
    )
    X, y = data(seed)
    later = (
        model.set_params(steps=n).fit(X, y).prototypes_ for n in range(STRIDE, STEPS + 1, STRIDE)
    )
    return np.array([START, *later])


def main(output: str) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    axes = figure.subplot_mosaic([list(RULES), ["error"] * len(RULES)])
    steps = np.arange(0, STEPS + 1, STRIDE)
    for (name, ax), color, dashes in zip(
        axes.items(), ["C0", "C1", "C2", "C3"], ["-", "-", "--", "-"], strict=False
    ):
        paths = np.array([path(name, seed) for seed in range(RUNS)])
        ax.scatter(*data(0)[0].T, s=3, color="0.8")
        ax.plot(paths[0, ..., 0], paths[0, ..., 1], color=color, linewidth=1.2)
        ax.scatter(*START.T, s=14, color=color)
        ax.scatter(*CENTROIDS.T, marker="+", color="black", zorder=3)
        ax.set(title=name, aspect="equal", xticks=[], yticks=[])
        errors = np.array([[cdist(CENTROIDS, W).min(1).mean() for W in run] for run in paths]).mean(
            0
        )
        axes["error"].plot(steps, errors, dashes, color=color, label=name)
        arrival = next(iter(steps[errors < ARRIVED]), "none of the")
        print(f"{name}: within {ARRIVED} after {arrival} steps; {errors[-1]:.2f} at the end")
    axes["error"].set(xlabel="steps", ylabel="mean distance to the centroids", yscale="log")
    axes["error"].legend()
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(sys.argv[1])

"""Every option of search and training against the plain case, slowest first.

python benches/som_corners.py          # again with KOHONEN_SIMD=avx2
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from timing import seconds

import kohonen_rs as kr

RNG = np.random.default_rng(0)
Case = tuple[str, Callable[[], object]]


def table(rows: int, features: int) -> np.ndarray:
    """Rows near a curved four-dimensional sheet."""
    latent = np.tanh(
        RNG.normal(size=(rows, 4)).astype("f4") @ RNG.normal(size=(4, features)).astype("f4")
    )
    return latent + 0.1 * RNG.standard_normal((rows, features), "f4")


def layouts(X: np.ndarray) -> dict[str, object]:
    return {
        "float64": X.astype(float),
        "uint8": (X * 60 + 128).astype(np.uint8),
        "Fortran order": np.asfortranarray(X),
        "data frame": pd.concat([pd.Series(column) for column in X.T], axis=1),
        "1% NaN": np.where(RNG.random(X.shape) < 0.01, np.nan, X),
        "far from 0": X + np.float32(1e4),
    }


def search_cases(X: np.ndarray, side: int) -> Iterator[Case]:
    som = kr.SOM((side, side)).fit(X)
    W = som.weights_.reshape(side * side, -1)
    yield "plain", partial(kr.winners, X, W)
    for name, rows in layouts(X).items():
        yield name, partial(kr.SOM((side, side)).fit(rows).predict, rows)
    for metric in "cosine", "manhattan", "chebyshev":
        yield metric, partial(kr.winners, X, W, metric=metric)
    yield "feature weights", partial(kr.winners, X, W, feature_weights=RNG.random(X.shape[1]))
    for k in 2, 8:
        yield f"k={k}", partial(kr.winners, X, W, k=k)
    for method in (
        som.transform,
        som.quantize,
        som.impute,
        som.hits,
        som.quantization_error,
        som.topographic_error,
    ):
        yield method.__name__, partial(method, X)


def training_cases(X: np.ndarray, side: int, **base: object) -> Iterator[Case]:
    def fit(rows: object = X, weights: object = None, **params: object) -> Callable[[], object]:
        return partial(
            kr.SOM(**{"shape": (side, side), **base, **params}).fit, rows, sample_weight=weights
        )

    yield "plain", fit()
    for name, rows in layouts(X).items():
        yield name, fit(rows)
    yield "sample weights", fit(weights=RNG.random(len(X)) + 0.5)
    options = {
        "metric": ("cosine", "manhattan", "chebyshev"),
        "neighborhood": ("bubble", "mexican_hat", "triangle"),
        "topology": ("hexagonal",),
        "periodic": (True,),
        "shape": ((side * side,), (side, side // 2, 2)),
        "scale": ("standard",),
        "init": ("samples", "random"),
        "conscience": (1.0,) if base else (),
    }
    for option, values in options.items():
        yield from ((f"{option}={value}", fit(**{option: value})) for value in values)


def ratios() -> Iterator[tuple[float, float, str]]:
    for rows, features, side in (200_000, 5, 12), (40_000, 24, 50), (8000, 300, 16):
        X, size = table(rows, features), f"{rows}×{features} on {side}²"
        groups = {
            "search": search_cases(X, side),
            "batch": training_cases(X, side),
            "online": training_cases(X[: rows // 8], side, algorithm="online", epochs=1),
        }
        for group, cases in groups.items():
            times = {name: seconds(run, 0.06, 3) for name, run in cases}
            yield from (
                (time / times["plain"], time, f"{group} {size}: {name}")
                for name, time in times.items()
            )


def extremes() -> Iterator[Case]:
    X, wide = table(1_000_000, 8), table(56, 200_000)
    som = kr.SOM((10, 10), steps=10**6).fit(X[:1000])
    huge = kr.SOM((500, 500), epochs=0).fit(X)
    yield "winners, one row", partial(kr.winners, X[:1], som.weights_.reshape(100, 8))
    sheet = kr.SOM((50, 50), epochs=0).fit(X).weights_.reshape(2500, 8)
    yield "winners, one row, 2,500 units", partial(kr.winners, X[:1], sheet)
    yield "predict, one row", partial(som.predict, X[:1])
    yield "partial_fit, 32 rows", partial(som.partial_fit, X[:32])
    yield "fit, a million rows, 2 units", partial(kr.SOM((2,)).fit, X)
    yield "fit, a million rows, 1 feature", partial(kr.SOM().fit, X[:, :1].copy())
    yield (
        "fit, a million rows of 0 or 1",
        partial(kr.SOM((20, 20)).fit, (X[:, :3] > 0).astype("f4")),
    )
    yield "fit, 56 rows of 200,000 features", partial(kr.SOM().fit, wide)
    yield "predict, 100,000 rows, 250,000 units", partial(huge.predict, X[:100_000])
    yield "fit, 100,000 rows, 250,000 units", partial(kr.SOM((500, 500)).fit, X[:100_000])


if __name__ == "__main__":
    print(kr.simd_level())
    for ratio, time, name in sorted(ratios(), reverse=True)[:20]:
        print(f"{ratio:5.1f}× {1000 * time:7.1f} ms  {name}")
    for name, run in extremes():
        print(f"{1000 * seconds(run, 0.02, 1):10.3f} ms  {name}")

"""`kr.winners` against NumPy, on every kind of input."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import kohonen_rs as kr

METRICS = "euclidean", "cosine", "manhattan", "chebyshev"


def naive_distances(X, W, metric, f):
    X, W = X.astype(float)[:, None], W.astype(float)[None]
    if metric == "cosine":
        W = np.where(np.isnan(X), 0, W)
        dot, xx, ww = (np.nansum(f * a * b, -1) for a, b in ((X, W), (X, X), (W, W)))
        return 1 - np.divide(dot, np.sqrt(xx * ww), out=np.zeros_like(dot), where=xx * ww > 0)
    e = np.nan_to_num(np.abs(X - W))
    if metric == "euclidean":
        return np.sqrt((f * e**2).sum(-1))
    return (f * e).sum(-1) if metric == "manhattan" else (f * e).max(-1)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from(METRICS),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([0, 0.2]),
)
def test_the_nearest_units_match_numpy(seed, metric, dtype, missing):
    rng = np.random.default_rng(seed)
    rows, features, units = rng.integers(1, [80, 40, 90])
    X, W = (rng.normal(size=(n, features)).astype(dtype) for n in (rows, units))
    X[:, 1:][rng.random((rows, features - 1)) < missing] = np.nan
    f, k = rng.uniform(0.1, 3, features), rng.integers(1, units + 1)
    found, distances = kr.winners(X, W, k=k, metric=metric, feature_weights=f, return_distance=True)
    naive = naive_distances(X, W, metric, f)
    assert distances.dtype == dtype
    assert found.shape == ((rows,) if k == 1 else (rows, k))
    chosen = np.take_along_axis(naive, found.reshape(rows, k), 1)
    assert_allclose(chosen, np.sort(naive, 1)[:, :k], atol=1e-12)
    assert_allclose(distances.reshape(rows, k), chosen, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize(("offset", "dtype"), [(1e9, np.float64), (1e4, np.float32)])
def test_data_far_from_the_origin(offset, dtype, rows):
    W = np.array([[offset], [offset + 1]], dtype)
    found, distances = kr.winners(W[[1] * rows], W, return_distance=True)
    assert (found == 1).all()
    assert (distances == 0).all()


def test_unsigned_integers_do_not_wrap():
    found, distances = kr.winners(
        np.uint8([[190]]), np.uint8([[0], [200]]), k=2, return_distance=True
    )
    assert (found.tolist(), distances.tolist()) == ([[1, 0]], [[10, 190]])


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(
    ("x", "W", "options", "winner"),
    [
        ([0, 0], [[1, 1], [10, 10]], {"metric": "chebyshev"}, 0),
        ([1, 0], [[10, 0], [1, 1]], {"metric": "cosine"}, 0),
        ([0, 0], [[1, 0], [0, 0]], {"metric": "cosine"}, 0),
        ([1, 0], [[-1, 0.1], [0, 0]], {"metric": "cosine"}, 1),
        ([0.9, 0], [[0, 0], [1, 10]], {}, 0),
        ([0.9, 0], [[0, 0], [1, 10]], {"feature_weights": [1, 0]}, 1),
        ([9, np.nan], [[0, 0], [10, 10]], {}, 1),
        ([np.nan, np.nan], [[0, 0]], {}, -1),
        ([5], [[9], [6], [4], [6]], {}, 1),
    ],
)
def test_small_cases(x, W, options, winner, rows):
    assert kr.winners([x] * rows, W, **options).tolist() == [winner] * rows


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.int64),
        lambda X: X.astype(object),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
        np.ma.masked_invalid,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32", 2: object}),
    ],
)
def test_every_layout_gives_the_same_winners(convert):
    rng = np.random.default_rng(0)
    X, W = rng.integers(0, 200, (300, 5)).astype(float), rng.uniform(0, 200, (17, 5))
    assert_array_equal(kr.winners(convert(X), W), naive_distances(X, W, "euclidean", 1).argmin(1))


def test_masked_and_nullable_values_are_missing():
    W = [[0, 0], [10, 10]]
    assert kr.winners(np.ma.array([[9, -999]], mask=[[0, 1]]), W) == [1]
    assert kr.winners(pd.DataFrame({"a": [9], "b": pd.array([None], "Int64")}), W) == [1]
    assert kr.winners([[9, None]], W) == [1]


@pytest.mark.parametrize(
    ("X", "W", "options", "error", "message"),
    [
        (np.empty((0, 1)), [[0]], {}, ValueError, "X is empty"),
        ([[0]], np.empty((0, 1)), {}, ValueError, "codebook is empty"),
        ([0], [[0]], {}, ValueError, "2-D"),
        ([[0], [1, 2]], [[0]], {}, ValueError, "equal length"),
        ([[0], [np.inf]], [[0]], {}, ValueError, "infinity"),
        ([[0]], [[np.nan]], {}, ValueError, "codebook contains NaN"),
        ([["1"]], [[0]], {}, ValueError, "text"),
        (pd.DataFrame({"town": ["a"]}), [[0]], {}, ValueError, "'town'"),
        ([[1j]], [[0]], {}, ValueError, "Complex"),
        (None, [[0]], {}, TypeError, "X must be an array"),
        ([[0, 1]], [[0]], {}, ValueError, "2 features"),
        ([[0]], [[0]], {"k": 2}, ValueError, "k must be at most 1"),
        ([[0]], [[0]], {"k": 1.0}, TypeError, "k must be an integer"),
        ([[0]], [[0]], {"metric": "taxi"}, ValueError, "metric must be one of"),
        ([[0]], [[0]], {"feature_weights": [-1]}, ValueError, "feature_weights"),
        ([[0]], [[0]], {"n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_bad_input_is_named(X, W, options, error, message):
    with pytest.raises(error, match=message):
        kr.winners(X, W, **options)


def test_searching_imports_nothing_heavy():
    code = (
        "import sys, kohonen_rs as kr; kr.winners([[0]], [[1]]);"
        "print(sorted({'sklearn', 'pandas', 'matplotlib', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"

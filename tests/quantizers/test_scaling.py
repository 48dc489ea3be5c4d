"""No column takes over through its tail, a wild cell or its rounding noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import kohonen_rs as kr

RNG = np.random.default_rng(0)
GROUP = RNG.integers(3, size=900)
BLOBS = 10 * np.eye(3)[GROUP] + RNG.normal(size=(900, 3))


def purity(units, groups):
    counts = np.zeros((units.max() + 1, groups.max() + 1))
    np.add.at(counts, (units, groups), 1)
    return counts.max(axis=1).sum() / len(units)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_rounding_noise_is_not_scaled_up(scale, dtype):
    noise = np.where(RNG.random(900) < 0.5, dtype(0.3), np.nextafter(dtype(0.3), dtype(1)))
    X = np.c_[BLOBS, noise, 1e20 * noise].astype(dtype)
    labels = kr.AVQ(3, scale=scale, random_state=0).fit_predict(X)
    assert adjusted_rand_score(GROUP, labels) > 0.99


def test_small_real_differences_are_scaled_up():
    seconds = 1.7e9 + RNG.random((100, 1))
    assert kr.SOM((2,), scale="minmax").fit(seconds).scale_ == pytest.approx(np.ptp(seconds))


@pytest.mark.parametrize("wild", [-9999, 1e12, 9.97e36])
def test_a_wild_cell_leaves_the_robust_map_as_it_was(wild):
    X = BLOBS.copy()
    X[0, 0] = wild
    clean, spoiled = (kr.SOM((6, 6), scale="robust").fit(rows) for rows in (BLOBS, X))
    assert_allclose(spoiled.scale_, clean.scale_, rtol=0.03)
    assert spoiled.quantization_error(X[1:]) < 1.2 * clean.quantization_error(X[1:])
    assert purity(spoiled.predict(X), GROUP) > 0.99


def test_a_long_tail_does_not_crowd_the_other_rows():
    X = RNG.lognormal(0, 2.5, (3000, 3))
    standard, robust = (kr.SOM((6, 6), scale=scale).fit(X) for scale in ("standard", "robust"))
    assert robust.hits(X).max() < 0.8 * standard.hits(X).max()
    assert robust.weights_.min() >= X.min()
    assert robust.weights_.max() > np.quantile(X, 0.9)


def test_well_behaved_columns_change_little():
    X = np.c_[RNG.random(2000), RNG.normal(50, 7, 2000), RNG.integers(2, size=2000)]
    standard, robust = (kr.SOM((5, 4), scale=scale).fit(X) for scale in ("standard", "robust"))
    assert_allclose(robust.scale_, standard.scale_, rtol=0.02)
    assert_allclose(robust.scale_[[0, 2]], standard.scale_[[0, 2]])
    assert robust.quantization_error(X) == pytest.approx(standard.quantization_error(X), rel=0.05)
    plain = X[:, [0, 2]]
    assert_array_equal(robust.encoding_.compressed(X)[:, [0, 2]], plain)


def test_the_robust_scaling_is_invertible_and_stored(tmp_path):
    X = RNG.standard_cauchy((50, 2)) * [1, 1e6]
    som = kr.SOM((50,), init=X, epochs=0, scale="robust").fit(X)
    som.save(tmp_path / "map")
    assert_allclose(som.weights_, X, rtol=1e-9)
    assert_array_equal(kr.load(tmp_path / "map").predict(X), np.arange(50))
    gappy = np.c_[X[:, 0], np.full(50, np.nan)]
    assert_allclose(som.impute(gappy), X, rtol=1e-9)
    assert_array_equal(som.impute(gappy)[:, 0], X[:, 0])


def test_robust_scaling_follows_weights_and_ignores_units():
    X = RNG.lognormal(size=(400, 2))
    twice = kr.SOM((2, 2), scale="robust").fit(np.vstack([X, X[:100]]))
    weighted = kr.SOM((2, 2), scale="robust").fit(1000 * X, sample_weight=[2] * 100 + [1] * 300)
    assert_allclose(weighted.scale_, 1000 * twice.scale_)


def test_a_robust_stream_needs_a_fair_first_call():
    som = kr.SOM((3, 3), scale="robust")
    with pytest.raises(ValueError, match="at least 20 rows"):
        som.partial_fit(BLOBS[:1])
    first = som.partial_fit(BLOBS[:100]).scale_
    assert_array_equal(som.partial_fit(BLOBS[100:]).scale_, first)


@pytest.mark.parametrize("at_first", [np.nan, 5e4])
def test_a_robust_stream_measures_a_column_once_it_varies(at_first):
    X = np.c_[BLOBS, RNG.normal(5e4, 1e4, 900)]
    X[:100, 3] = at_first
    som = kr.SOM((4, 4), scale="robust", steps=900, random_state=0)
    for batch in np.split(X, 9):
        som.partial_fit(batch)
    assert som.scale_[3] == pytest.approx(1e4, rel=0.2)
    assert purity(som.predict(X), GROUP) > 0.99


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_float32_noise_in_a_float64_table_is_not_scaled_up(scale):
    noise = np.float32([0.7, 0.70000005])[RNG.integers(2, size=900)]
    assert kr.SOM((2, 2), scale=scale).fit(np.c_[BLOBS, noise]).scale_[3] > 0.1

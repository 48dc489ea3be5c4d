"""`partial_fit` learns the same from a stream however it is cut into batches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

import kohonen_rs as kr

X = make_blobs(400, 3, centers=5, random_state=3)[0]


def stream(model, rows, size, weights=None):
    for at in range(0, len(rows), size):
        part = None if weights is None else weights[at : at + size]
        model.partial_fit(rows[at : at + size], sample_weight=part)
    return model


@pytest.mark.parametrize("size", [1, 100])
def test_weights_count_across_batches(size):
    rows, weights = np.tile([[0.0], [10]], (500, 1)), np.tile([9.0, 1], 500)
    som = kr.SOM((1,), steps=1000, learning_rate=(0.05, 0.005), random_state=0)
    assert stream(som, rows, size, weights).weights_[0, 0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("kind", [kr.SOM, kr.AVQ])
def test_the_scaling_is_that_of_all_rows_so_far(kind, size, tmp_path):
    rows = X * [1, 1, 1000]
    stream(kind(4, scale="standard"), rows[:140], size).save(tmp_path / "half")
    model = stream(kr.load(tmp_path / "half"), rows[140:], size)
    assert_allclose([model.offset_, model.scale_], [rows.mean(0), rows.std(0)])


def test_the_scaling_of_a_fit_stays():
    som = kr.SOM((2, 2), scale="minmax").fit(X)
    assert_allclose(som.partial_fit(100 * X).scale_, np.ptp(X, axis=0))


@pytest.mark.parametrize("size", [1, 5])
def test_a_small_first_batch_wastes_no_prototypes(size):
    small, whole = (stream(kr.AVQ(16, random_state=0), X, n) for n in (size, len(X)))
    assert len(np.unique(small.prototypes_, axis=0)) == 16
    assert small.quantization_error(X) < 1.15 * whole.quantization_error(X)


def test_a_batch_that_would_overflow_the_weights_changes_nothing():
    som = kr.SOM((2, 2)).fit(X.astype(np.float32))
    before = som.weights_.copy()
    with pytest.raises(ValueError, match="too large for a model that was fitted on float32"):
        som.partial_fit(1e60 * X)
    assert_array_equal(som.weights_, before)


def test_an_unshuffled_fit_reaches_the_end_of_a_long_table(monkeypatch):
    monkeypatch.setattr("kohonen_rs.learning.online._MAX_AUTO_STEPS", 100)
    som = kr.SOM((3,), algorithm="online", shuffle=False).fit(X)
    assert [record["rows"] for record in som.history_] == [len(X)]


def test_far_more_prototypes_than_rows_take_few_steps():
    model = kr.AVQ(50_000, random_state=0).fit(X[:10])
    assert model.quantization_error(X[:10]) == pytest.approx(0, abs=1e-9)
    assert len(model.history_) < 10


@pytest.mark.parametrize("model", [kr.SOM((3, 3)), kr.AVQ(4)], ids=["SOM", "AVQ"])
def test_a_column_that_was_never_seen_is_not_imputed(model, tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 4))
    X[:, 1], X[:, 2], X[0, 2:] = np.nan, 0, np.nan
    model.fit(X).save(tmp_path / "model")
    filled = kr.load(tmp_path / "model").impute(X)
    assert np.isnan(filled).any(axis=0).tolist() == [False, True, False, False]
    assert filled[0, 2] == 0
    assert not np.isnan(model.partial_fit(np.ones((5, 4))).impute(X)).any()

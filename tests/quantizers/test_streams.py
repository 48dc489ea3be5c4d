"""`partial_fit` learns the same from a stream however it is cut into batches."""

from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.parametrize("model", [kr.SOM((3, 3)), kr.AVQ(4)], ids=["SOM", "AVQ"])
def test_a_column_that_was_never_seen_counts_for_nothing_until_it_is(model):
    gappy = np.c_[X, np.full(len(X), np.nan)]
    whole = np.nan_to_num(gappy, nan=300)
    model.fit(gappy)
    assert np.isnan(model.quantize(whole)).all(axis=0).tolist() == [False] * 3 + [True]
    assert model.to_frame().isna().all().tolist() == [False] * 3 + [True]
    assert_allclose(model.score_samples(whole), model.score_samples(gappy))
    assert_allclose(model.partial_fit(whole[:5]).impute(gappy), whole)


@pytest.mark.parametrize("kind", [kr.SOM, kr.AVQ])
def test_threads_lose_no_steps(kind):
    batches = [np.tile(X, (5, 1))] * 24
    alone, shared = (kind(30, steps=50_000, random_state=0) for _ in range(2))
    for batch in batches:
        alone.partial_fit(batch)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(shared.partial_fit, batches))
    assert_array_equal(shared.codebook_.weights, alone.codebook_.weights)


def test_prototypes_follow_a_stream_that_moves():
    rng, model = np.random.default_rng(0), kr.AVQ(8, random_state=0)
    for shift in [0] * 20 + [10] * 6:
        model.partial_fit(rng.normal(shift, size=(5000, 3)))
    assert model.hits(rng.normal(10, size=(5000, 3))).all()


def test_a_rare_cluster_keeps_its_prototype_in_a_long_stream():
    rng = np.random.default_rng(0)
    model = kr.AVQ(2, random_state=0).fit(np.r_[rng.normal(size=9995), [50] * 5][:, None])
    for _ in range(10):
        model.partial_fit(rng.normal(size=(2000, 1)))
    assert model.prototypes_.max() == 50


def test_the_history_of_a_long_stream_stays_short(monkeypatch):
    monkeypatch.setattr("kohonen_rs.learning.history.MAX_STREAM_RECORDS", 10)
    history = stream(kr.SOM((2, 2), random_state=0), X, 4).history_
    assert len(history) <= 10
    assert (history[-1]["epoch"], sum(record["rows"] for record in history)) == (99, len(X))


@pytest.mark.parametrize("model", [kr.SOM((4, 4), algorithm="online"), kr.AVQ(16)], ids=repr)
def test_a_few_steps_left_over_are_no_epoch_of_their_own(model):
    model.set_params(steps=3 * len(X) + 1, random_state=0).fit(X)
    assert [record["rows"] for record in model.history_] == [400, 400, 401]


def test_counter_propagation_keeps_its_outputs_at_any_number_of_rows():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (3333, 1))
    model = kr.CounterPropagation(10, random_state=0).fit(rows, rows[:, 0] + rng.normal(size=3333))
    assert np.mean((model.predict(rows) - rows[:, 0]) ** 2) < 0.02

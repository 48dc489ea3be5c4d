"""Sparse rows give what the same rows give when they are dense."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import kohonen_rs as kr


def texts(rows, terms, topics=4):
    """Counts of 30 words a row, most of them from the row's topic."""
    rng = np.random.default_rng(0)
    topic, text = rng.integers(topics, size=rows), np.repeat(np.arange(rows), 30)
    own = topic[text] * 40 + rng.integers(40, size=len(text))
    word = np.where(rng.random(len(text)) < 0.7, own, rng.integers(terms, size=len(text)))
    return sparse.csr_array((np.ones(len(text)), (text, word)), (rows, terms)), topic


COUNTS, TOPIC = texts(600, 300)
X = normalize(COUNTS.multiply(np.random.default_rng(1).uniform(0.5, 1, COUNTS.shape)).tocsr())
DENSE = X.toarray()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, bool])
def test_winners_are_those_of_the_dense_rows(metric, kind, dtype):
    rows = COUNTS[:100].toarray().astype(dtype)
    rows[3] = 0
    options = {"k": 3, "metric": metric, "return_distance": True}
    units, distances = kr.winners(kind(rows), rows[::2], **options)
    expected = kr.winners(rows, rows[::2], **options)
    assert_array_equal(units, expected[0])
    assert_allclose(distances, expected[1], rtol=1e-6)
    assert distances.dtype == expected[1].dtype


def test_repeated_entries_are_added_and_the_input_is_left_alone():
    rows = sparse.csr_matrix(([1.0, 2.0, 1.0], [1, 0, 1], [0, 3]), (1, 2))
    assert kr.winners(rows, [[2, 1], [2, 2]], return_distance=True) == ([1], [0])
    assert rows.indices.tolist() == [1, 0, 1]


def test_a_stored_nan_is_missing_and_an_infinity_is_refused():
    rows = X.copy()
    rows.data[::7] = np.nan
    assert_array_equal(kr.winners(rows, DENSE[:9]), kr.winners(rows.toarray(), DENSE[:9]))
    rows.data[0] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        kr.SOM((2, 2)).fit(rows)


def test_a_column_out_of_range_is_refused():
    rows = X.copy()
    rows.indices[-1] = 300
    for call in lambda: kr.winners(rows, DENSE[:9]), lambda: kr.SOM((2, 2)).fit(rows):
        with pytest.raises(ValueError, match="damaged"):
            call()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "cosine", "topology": "hexagonal"},
        {"neighborhood": "mexican_hat", "scale": "standard"},
        {"neighborhood": "bubble", "feature_weights": np.arange(300) % 3},
        {"metric": "cosine", "scale": "standard"},
        {"algorithm": "online", "epochs": 1},
    ],
)
def test_a_map_equals_that_of_the_dense_rows(params):
    weights = np.arange(600) % 4
    params = {"shape": (4, 5), "epochs": 4, "random_state": 0} | params
    som, dense = (kr.SOM(**params).fit(rows, sample_weight=weights) for rows in (X, DENSE))
    assert_allclose(som.weights_, dense.weights_, atol=1e-9)
    for answer in "predict", "hits", "quantization_error", "topographic_error", "quantize":
        assert_allclose(getattr(som, answer)(X), getattr(som, answer)(DENSE), atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_quantizers_and_clusters_find_the_topics(metric):
    som = kr.SOM(metric=metric, random_state=0)
    for model in kr.AVQ(4, metric=metric, random_state=0), kr.SOMClustering(4, som, random_state=0):
        assert adjusted_rand_score(TOPIC, model.fit_predict(X)) > 0.95


def test_a_stream_may_mix_sparse_and_dense_rows():
    mixed, dense = kr.SOM((3, 3), random_state=0), kr.SOM((3, 3), random_state=0)
    mixed.partial_fit(X[:300]).partial_fit(DENSE[300:])
    dense.partial_fit(DENSE[:300]).partial_fit(DENSE[300:])
    assert_array_equal(mixed.weights_, dense.weights_)
    assert_array_equal(mixed.wins_, dense.wins_)


def test_rows_are_never_dense_as_a_whole():
    rows = texts(20_000, 50_000)[0]  # 8 GB if dense
    tracemalloc.start()
    som = kr.SOM((3, 3), random_state=0).fit(rows)
    som.predict_clusters(rows, 4), som.topographic_error(rows), kr.AVQ(4).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


def test_a_column_far_from_zero_does_not_blur_training():
    rows = np.c_[DENSE, 1.7e9 + np.random.default_rng(0).random(len(DENSE))]
    som, dense = (kr.SOM((4, 5), epochs=4).fit(each) for each in (sparse.csr_array(rows), rows))
    assert_allclose(som.weights_, dense.weights_, atol=1e-4)
    errors = [model.history_[-1]["quantization_error"] for model in (som, dense)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-3)


def test_a_repeated_truth_is_still_one():
    rows = sparse.csr_matrix(([True, True], [0, 0], [0, 2]), (1, 1))
    assert kr.winners(rows, [[1], [2]]) == [0]


def test_the_start_may_be_sparse():
    for make in lambda init: kr.AVQ(4, init=init), lambda init: kr.SOM(init=init):
        assert_array_equal(make(X[:4]).fit(X).predict(X), make(DENSE[:4]).fit(X).predict(X))

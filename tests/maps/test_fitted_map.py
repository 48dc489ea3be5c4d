"""What a map with known weights answers."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import kohonen_rs as kr


def scalar_map(values, **params):
    return kr.SOM.from_weights(np.array(values, float)[..., None], **params)


def test_quantization_error_is_not_squared():
    assert kr.SOM.from_weights([[0, 0]]).quantization_error([[3, 4]]) == 5


def test_errors_on_a_folded_line():
    som = scalar_map([0, 10, 1])
    assert (som.quantization_error([[0.4]]), som.topographic_error([[0.4]])) == (0.4, 1)
    assert som.topographic_error([[0.4], [9]], sample_weight=[1, 3]) == 0.25


def test_every_method_marks_the_same_cell():
    som = scalar_map(np.arange(6).reshape(2, 3))
    assert som.predict([[2]]) == [2]
    assert_array_equal(som.transform([[2]]), [[0, 2]])
    assert_array_equal(som.hits([[2]]), [[0, 0, 1], [0, 0, 0]])
    assert_array_equal(som.activations([[2]]).toarray(), [[0, 0, 1, 0, 0, 0]])


def test_every_method_uses_the_metric():
    som, x = kr.SOM.from_weights([[10, 0], [1, 1]], metric="cosine"), [[1, 0]]
    assert (som.predict(x), som.quantization_error(x), som.score_samples(x)) == (0, 0, 0)
    assert_array_equal(som.quantize(x), [[10, 0]])
    assert_allclose(som.umatrix(), 1 - 0.5**0.5)


def test_missing_values_are_imputed_and_empty_rows_skipped():
    som, X = kr.SOM.from_weights([[0, 0], [10, 10]]), np.array([[9, np.nan], [np.nan, np.nan]])
    assert_array_equal(som.predict(X), [1, -1])
    assert_array_equal(som.impute(X), [[9, 10], [np.nan, np.nan]])
    assert_array_equal(som.transform(X), [[1], [np.nan]])
    assert_array_equal(som.quantize(X), [[10, 10], [np.nan, np.nan]])
    assert_array_equal(som.score_samples(X), [-1, np.nan])
    assert_array_equal(som.activations(X).toarray(), [[0, 1], [0, 0]])
    assert_array_equal(som.hits(X), [0, 1])
    assert (som.quantization_error(X), som.topographic_error(X)) == (1, 0)
    assert np.isnan(X[0, 1])


def test_a_constant_map_is_flat():
    assert_array_equal(scalar_map(np.full((3, 4), 7)).umatrix(), np.zeros((3, 4)))


@pytest.mark.parametrize(("row", "shift"), [(1, 1), (2, -1)])
def test_hexagons_have_six_neighbors(row, shift):
    values = np.zeros((5, 4))
    values[row, 1] = 1
    raised = set(map(tuple, np.argwhere(scalar_map(values, topology="hexagonal").umatrix())))
    others = {(row + step, col) for step in (-1, 1) for col in (1, 1 + shift)}
    assert raised == {(row, 0), (row, 1), (row, 2)} | others


@pytest.mark.parametrize(
    ("second_row", "params", "error"),
    [
        ([1, 150, 200], {"topology": "hexagonal"}, 0),
        ([150, 1, 200], {"topology": "hexagonal"}, 1),
        ([150, 1, 200], {"connectivity": 8}, 0),
        ([150, 1, 200], {"connectivity": 4}, 1),
    ],
)
def test_topographic_error_follows_the_lattice(second_row, params, error):
    assert scalar_map([[0, 50, 100], second_row], **params).topographic_error([[0.4]]) == error


def test_a_hexagonal_torus():
    pairs = scalar_map(
        np.zeros((4, 4)), topology="hexagonal", periodic=True
    ).lattice_.neighbor_pairs()
    assert set(pairs[pairs[:, 0] == 0, 1]) == {1, 3, 4, 7, 12, 15}
    with pytest.raises(ValueError, match="even number of rows"):
        scalar_map(np.zeros((3, 4)), topology="hexagonal", periodic=True)


def test_a_ring():
    ring = scalar_map([0, 10, 20, 1], periodic=True)
    assert (ring.umatrix()[0], ring.topographic_error([[0.4]])) == (5.5, 0)
    assert scalar_map([0, 10, 20, 1]).umatrix()[0] == 10


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)) * [1, 9], columns=["a", "b"])
    som = kr.SOM((3, 3)).fit(frame)
    assert_array_equal(som.predict(frame[["b", "a"]]), som.predict(frame))
    with pytest.raises(ValueError, match=r"Missing from X: \['b'\]"):
        som.predict(frame.rename(columns={"b": "c"}))
    assert list(som.set_output(transform="pandas").transform(frame)) == ["row", "col"]
    assert not hasattr(som.fit(frame.to_numpy()), "feature_names_in_")


@pytest.mark.parametrize(("given", "returned"), [("f4", "f4"), ("f8", "f8"), ("u1", "f8")])
def test_results_keep_the_precision(given, returned):
    X = np.arange(40).reshape(20, 2).astype(given)
    som = kr.SOM((2, 3)).fit(X)
    results = [method(X) for method in (som.transform, som.quantize, som.impute, som.score_samples)]
    assert {result.dtype for result in (som.weights_, som.umatrix(), *results)} == {
        np.dtype(returned)
    }


def test_errors_need_no_table_of_all_distances():
    rng = np.random.default_rng(0)
    som, X = kr.SOM.from_weights(rng.random((20, 20, 6))), rng.random((10_000, 6))
    tracemalloc.start()
    som.quantization_error(X), som.topographic_error(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def test_an_unfitted_map_says_so():
    with pytest.raises(NotFittedError):
        kr.SOM().umatrix()

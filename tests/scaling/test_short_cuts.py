"""The short cuts of "auto" and "fast" keep the quality, and the bytes at every thread count."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

import kohonen_rs as kr


def embeddings(rows, features):
    rng = np.random.default_rng(0)
    spread = np.arange(1, features + 1) ** -0.7
    centers = rng.normal(size=(200, features)) * spread
    return np.float32(rng.choice(centers, rows) + 0.7 * spread * rng.normal(size=(rows, features)))


def squared_error(X, prototypes):
    return np.mean(kr.winners(X, prototypes, return_distance=True)[1] ** 2)


@pytest.mark.parametrize(
    "params", [{}, {"topology": "hexagonal", "periodic": True}, {"metric": "cosine"}]
)
def test_a_large_map_is_as_good_as_ten_full_epochs(params):
    X = embeddings(8000, 256)
    quick, threaded, full = (
        kr.SOM((34, 31), random_state=0, **params, **more).fit(X)
        for more in ({"n_jobs": 1}, {"n_jobs": 3}, {"epochs": 10})
    )
    assert_array_equal(quick.weights_, threaded.weights_)
    assert quick.quantization_error(X) < 1.02 * full.quantization_error(X)
    assert quick.topographic_error(X) < full.topographic_error(X) + 0.03


@pytest.mark.parametrize(("epochs", "excess"), [("auto", 1.01), ("fast", 1.05)])
@pytest.mark.parametrize("features", [16, 128])
def test_a_large_codebook_is_as_good_as_k_means(epochs, excess, features):
    X = embeddings(6000, features)
    one, three = (kr.AVQ(600, epochs=epochs, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert_array_equal(one.prototypes_, three.prototypes_)
    peer = KMeans(600, init="random", n_init=1, random_state=0).fit(X)
    assert squared_error(X, one.prototypes_) < excess * peer.inertia_ / len(X)
    assert_array_equal(one.wins_, one.hits(X))
    assert one.partial_fit(X[:100]).wins_.sum() == 6100


def test_growth_finds_every_separate_cluster():
    X, _, centers = make_blobs(10_000, 32, centers=100, random_state=0, return_centers=True)
    found = kr.AVQ(150, epochs="fast", random_state=0).fit(X).prototypes_
    assert len(set(kr.winners(found, centers))) == 100


def test_growth_copes_with_few_distinct_rows_and_with_gaps():
    X = np.tile([[0.0, 0], [1, 0], [5, 5], [np.nan, np.nan], [9, np.nan]], (20, 1))
    model = kr.AVQ(40, epochs="fast", random_state=0).fit(X)
    assert_allclose(model.quantization_error(X), 0, atol=1e-12)


def test_fast_names_what_it_cannot_do():
    with pytest.raises(ValueError, match="epochs='fast' needs rule='ucl'"):
        kr.AVQ(2, "dcl", epochs="fast").fit(np.eye(3))
    with pytest.raises(ValueError, match="'auto' or 'fast'"):
        kr.AVQ(2, epochs="quick").fit(np.eye(3))


@pytest.mark.parametrize("wild", [1e12, -1e20, 9.96921e36])
@pytest.mark.parametrize("rows", [900, 20_000])
def test_a_fill_value_costs_a_unit_or_two(wild, rows):
    clean = make_blobs(rows, 3, random_state=0)[0]
    X = clean.copy()
    X[0, 0] = wild
    for model in kr.SOM((6, 6)), kr.SOM((6, 6), epochs=10), kr.AVQ(36, epochs="fast"):
        model.set_params(random_state=0)
        usual = model.fit(clean).quantization_error(clean)
        assert model.fit(X).quantization_error(clean) < 1.08 * usual


@pytest.mark.parametrize(("count", "copies"), [(400, 1), (512, 10)])
def test_enough_prototypes_leave_no_error(count, copies):
    X = np.tile(np.random.default_rng(0).normal(size=(400, 64)), (copies, 1))
    assert kr.AVQ(count, epochs="fast", random_state=0).fit(X).quantization_error(X) < 1e-9

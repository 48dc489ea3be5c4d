"""Training a map: the rules, the defaults and the refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import kohonen_rs as kr

both_algorithms = pytest.mark.parametrize("algorithm", ["batch", "online"])
NEIGHBORHOODS = "gaussian", "bubble", "mexican_hat", "triangle"


def square(rows=2000, seed=0):
    return np.random.default_rng(seed).random((rows, 2)) * [1.2, 1]


def test_batch_epochs_follow_the_textbook():
    X, start = square(300), square(12, 1)
    grid, W = np.indices((3, 4)).reshape(2, -1).T, start
    for sigma in np.geomspace(2, 0.5, 4):
        winners = ((X[:, None] - W) ** 2).sum(-1).argmin(1)
        phi = np.exp(-((grid[:, None] - grid[winners]) ** 2).sum(-1) / (2 * sigma**2))
        W = phi @ X / phi.sum(1, keepdims=True)
    som = kr.SOM((3, 4), epochs=4, sigma=(2, 0.5), init=start).fit(X)
    assert_allclose(som.weights_.reshape(12, 2), W, rtol=1e-12)
    assert_allclose([record["sigma"] for record in som.history_], np.geomspace(2, 0.5, 4))


@both_algorithms
def test_sorted_data_is_learnt_whole(algorithm):
    som = kr.SOM((1, 2), algorithm=algorithm, random_state=0).fit([[0]] * 100 + [[10]] * 100)
    assert_allclose(np.sort(som.weights_.ravel()), [0, 10], atol=1.5)


@pytest.mark.parametrize("options", [{"sigma": (0, 0)}, {"sigma": 0.5, "neighborhood": "bubble"}])
def test_a_unit_without_rows_stays(options):
    som = kr.SOM((3,), init=[[0], [5], [10]], epochs=1, **options).fit([[1], [9]])
    assert som.weights_.ravel().tolist() == [1, 5, 9]


@both_algorithms
@pytest.mark.parametrize("decay", ["exponential", "linear", "inverse"])
def test_one_epoch_is_finite(algorithm, decay):
    som = kr.SOM((3, 3), algorithm=algorithm, epochs=1, decay=decay).fit(square(50))
    assert np.isfinite(som.weights_).all()
    assert len(som.history_) == 1


def test_sample_weights_count_like_repeats():
    assert kr.SOM((1,)).fit([[0], [10]], sample_weight=[3, 1]).weights_.item() == 2.5
    X, times = square(80), np.random.default_rng(1).integers(0, 4, 80)
    weighted = kr.SOM((4, 3), epochs=5, scale="standard").fit(X, sample_weight=times)
    repeated = kr.SOM((4, 3), epochs=5, scale="standard").fit(X.repeat(times, 0))
    assert_allclose(weighted.weights_, repeated.weights_)


@both_algorithms
def test_rows_without_weight_are_ignored(algorithm):
    X = np.vstack([square(3000), square(3000) + 50])
    som = kr.SOM((3, 3), algorithm=algorithm).fit(X, sample_weight=np.arange(6000) < 3000)
    assert som.weights_.max() < 1.2


@both_algorithms
@pytest.mark.parametrize("init", ["pca", "samples", "random"])
@pytest.mark.parametrize("scale", [None, "standard", "minmax"])
def test_missing_cells_rows_and_columns(algorithm, init, scale):
    X = np.column_stack([square(60) + 5, np.full(60, np.nan)])
    X[0], X[1, 0] = np.nan, np.nan
    som = kr.SOM((3, 3), algorithm=algorithm, init=init, scale=scale, epochs=3).fit(X)
    assert np.isfinite(som.weights_).all()
    assert som.weights_[..., :2].min() > 4.5
    assert som.predict(X)[0] == -1


@both_algorithms
@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_a_constant_column_is_restored(algorithm, scale):
    som = kr.SOM((2, 2), algorithm=algorithm, scale=scale).fit([[1, 7], [3, 7]])
    assert np.isfinite(som.weights_).all()
    assert (som.weights_[..., 1] == 7).all()


@both_algorithms
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_scaling_equals_scaling_first(algorithm, metric):
    X = np.random.default_rng(0).normal(size=(200, 3)) * [1e-6, 1, 1e8] + [0, 500, 0]
    Z = (X - X.mean(0)) / X.std(0)
    options = {"algorithm": algorithm, "metric": metric, "epochs": 3, "random_state": 0}
    start = Z[:12] / np.linalg.norm(Z[:12], axis=1, keepdims=True)
    plain = kr.SOM((4, 3), init=start, **options).fit(Z)
    scaled = kr.SOM((4, 3), init=start * X.std(0) + X.mean(0), scale="standard", **options).fit(X)
    assert_allclose((scaled.weights_ - X.mean(0)) / X.std(0), plain.weights_, atol=1e-9)
    assert scaled.quantization_error(X) == pytest.approx(plain.quantization_error(Z))
    assert_allclose(scaled.umatrix(), plain.umatrix(), atol=1e-9)


@both_algorithms
@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [
        (1e-200, 0, "f8"),
        (1e200, 0, "f8"),
        (1, 1e9, "f8"),
        (1e-30, 0, "f4"),
        (1e30, 0, "f4"),
        (1, 1e3, "f4"),
    ],
)
def test_units_and_offset_do_not_matter(algorithm, scale, offset, dtype):
    X = square(500)
    som = kr.SOM((6, 5), algorithm=algorithm, random_state=0)
    plain = som.fit(X).quantization_error(X)
    moved = (X * scale + offset).astype(dtype)
    assert som.fit(moved).quantization_error(moved) / scale == pytest.approx(plain, rel=0.03)


def test_the_pca_start_does_not_overflow():
    assert np.isfinite(kr.SOM((5,), epochs=0).fit(np.float32([[0], [3e38]])).weights_).all()


def test_the_pca_start_spans_the_data():
    X = [[110, 50, 7], [90, 50, 7], [100, 51, 7], [100, 49, 7]]
    start = kr.SOM((3, 3), epochs=0).fit(X).weights_
    assert_allclose(start[1, 1], [100, 50, 7])
    spans = np.ptp(start, axis=(0, 1))
    assert_allclose(spans / spans[1], [10, 1, 0], rtol=1e-4)


@both_algorithms
@pytest.mark.parametrize("neighborhood", NEIGHBORHOODS)
@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
def test_every_neighborhood_orders_a_sheet(algorithm, neighborhood, topology):
    X = square()
    som = kr.SOM(
        (9, 8), algorithm=algorithm, neighborhood=neighborhood, topology=topology, random_state=0
    )
    assert som.fit(X).topographic_error(X) < 0.1
    assert som.quantization_error(X) < (0.08 if neighborhood == "mexican_hat" else 0.06)


@both_algorithms
@pytest.mark.parametrize("init", ["samples", "random"])
def test_a_disordered_start_unfolds(algorithm, init):
    X = square()
    assert (
        kr.SOM((8, 8), algorithm=algorithm, init=init, random_state=0).fit(X).topographic_error(X)
        < 0.05
    )


@both_algorithms
def test_the_mexican_hat_stays_near_the_data(algorithm):
    X = np.vstack([square(5), square(300) + 9])
    som = kr.SOM(
        (12, 12),
        algorithm=algorithm,
        neighborhood="mexican_hat",
        sigma=2,
        init="samples",
        epochs=40,
    )
    assert 0 <= som.fit(X).weights_.min() < som.weights_.max() <= X.max()


def test_a_ring_closes_and_a_cube_fills():
    angles = np.linspace(0, 2 * np.pi, 500)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    assert np.ptp(kr.SOM((24,), periodic=True).fit(circle).umatrix()) < 0.05
    cube = np.random.default_rng(0).random((3000, 3)) * [1.4, 1.2, 1]
    assert kr.SOM((5, 4, 4)).fit(cube).topographic_error(cube) < 0.02


@pytest.mark.parametrize(
    ("rows", "features"), [(20, 4), (1, 3), (5000, 1), (30, 20_000), (200_000, 2)]
)
def test_the_defaults_give_an_ordered_map(rows, features):
    rng = np.random.default_rng(0)
    X = (rng.random((rows, 2)) @ rng.normal(size=(2, features))).astype(np.float32)
    som = kr.SOM(random_state=0).fit(X)
    assert som.topographic_error(X) <= 0.15
    assert som.quantization_error(X) <= 0.35 * np.linalg.norm(X.std(0))


def test_one_feature_uses_a_whole_sheet():
    X = np.random.default_rng(0).random((2000, 1))
    assert (kr.SOM((6, 6)).fit(X).hits(X) > 0).mean() > 0.9


def test_sampled_epochs_keep_a_rare_population():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(300_000, 4)), rng.normal(12, 0.5, (300, 4))])
    sampled, full = (
        kr.SOM((10, 10), epochs=epochs, random_state=0).fit(X) for epochs in ("auto", 10)
    )
    assert sum(record["rows"] for record in sampled.history_) < 2 * len(X)
    assert sampled.quantization_error(X[-300:]) < 1.2 * full.quantization_error(X[-300:])


@both_algorithms
def test_one_seed_gives_the_same_bytes_at_every_thread_count(algorithm):
    X = np.tile(load_digits().data, (4, 1)) + np.random.default_rng(0).random((4 * 1797, 64))
    maps = [
        kr.SOM((18, 18), algorithm=algorithm, epochs=2, random_state=3, n_jobs=n).fit(X)
        for n in (1, 2, 7)
    ]
    assert len({(som.weights_.tobytes(), repr(som.history_)) for som in maps}) == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_two_halves_equal_one_pass(tmp_path, dtype):
    X = square(200).astype(dtype)
    options = {"init": X[:12], "steps": 200, "shuffle": False}
    kr.SOM((3, 4), **options).partial_fit(X[:100]).save(tmp_path / "half")
    halves = kr.load(tmp_path / "half").partial_fit(X[100:])
    assert_array_equal(
        halves.weights_, kr.SOM((3, 4), algorithm="online", **options).fit(X).weights_
    )


@both_algorithms
def test_partial_fit_after_fit_stays_at_the_last_rate(algorithm):
    som = kr.SOM((1,), algorithm=algorithm, learning_rate=(0.5, 0.125)).fit([[0.0]])
    assert som.partial_fit([[8]]).weights_.item() == 1


def test_tol_goes_on_until_the_map_settles():
    X = square(500)
    som = kr.SOM((5, 5), epochs=3, tol=1e-9).fit(X)
    again = kr.SOM((5, 5), epochs=1, sigma=0.5, init=som.weights_).fit(X)
    assert len(som.history_) > 3
    assert_allclose(again.weights_, som.weights_, atol=1e-9)
    with pytest.warns(ConvergenceWarning):
        kr.SOM((2, 2), algorithm="online", epochs=1, tol=0).fit(X[:20])


@both_algorithms
def test_the_learning_curve_falls_and_a_bar_shows(algorithm, capsys):
    som = kr.SOM((6, 6), algorithm=algorithm, epochs=6, verbose=True, random_state=0).fit(square())
    errors = [record["quantization_error"] for record in som.history_]
    assert errors[-1] == pytest.approx(som.quantization_error(square()), rel=0.1)
    assert errors[1] > errors[-1]
    assert "100%" in capsys.readouterr().err


def test_conscience_evens_out_the_wins():
    X = np.random.default_rng(0).lognormal(size=(3000, 2))
    plain, fair = (
        kr.SOM((4, 4), algorithm="online", conscience=c, random_state=0).fit(X) for c in (0, 1)
    )
    assert fair.hits(X).std() < 0.8 * plain.hits(X).std()


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"shape": (0, 3)}, ValueError, "shape"),
        ({"shape": ()}, ValueError, "axes"),
        ({"shape": (2.5, 3)}, TypeError, "shape"),
        ({"shape": "10x10"}, ValueError, "shape"),
        ({"shape": (10**5, 10**5)}, ValueError, "units"),
        ({"shape": (2, 2, 2), "topology": "hexagonal"}, ValueError, "hexagonal"),
        ({"topology": "round"}, ValueError, "topology"),
        ({"connectivity": 6}, ValueError, "connectivity"),
        ({"periodic": [True]}, ValueError, "periodic"),
        ({"periodic": "yes"}, TypeError, "periodic"),
        ({"neighborhood": "box"}, ValueError, "neighborhood"),
        ({"epochs": -1}, ValueError, "epochs"),
        ({"epochs": "many"}, ValueError, "epochs"),
        ({"sigma": (1, 0)}, ValueError, "decay='linear'"),
        ({"sigma": (1, 2, 3)}, ValueError, "sigma"),
        ({"sigma": (np.nan, 1)}, ValueError, "sigma"),
        ({"learning_rate": (2, 1), "algorithm": "online"}, ValueError, "learning_rate"),
        ({"conscience": 1}, ValueError, "online"),
        ({"init": np.zeros((3, 3, 5)), "shape": (3, 3)}, ValueError, "init must have shape"),
        ({"init": [[np.nan, 0]], "shape": (1,)}, ValueError, "init contains NaN"),
        ({"scale": True}, TypeError, "scale"),
        ({"feature_weights": [1]}, ValueError, "feature_weights"),
        ({"random_state": "seed"}, TypeError, "random_state"),
    ],
)
def test_bad_parameters_are_named(params, error, message):
    with pytest.raises(error, match=message):
        kr.SOM(**params).fit(square(20))


@both_algorithms
def test_bad_data_is_refused_and_leaves_the_map_alone(algorithm):
    som = kr.SOM((2, 2), algorithm=algorithm).fit(square(20))
    before, X = som.weights_.copy(), square(50_000)
    X[31_337, 1] = np.inf
    for method in som.fit, som.partial_fit:
        with pytest.raises(ValueError, match="infinity"):
            method(X)
    with pytest.raises(ValueError, match="no values"):
        som.fit(np.full((5, 3), np.nan))
    assert_array_equal(som.weights_, before)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

import kohonen_rs as kr
from kohonen_rs.clusters import grouping, ward
from kohonen_rs.clusters.summaries import STATISTICS

nan = np.nan


def chain(*weights, **params):
    return kr.SOM.from_weights(np.array(weights, float).reshape(len(weights), -1), **params)


@pytest.mark.parametrize("seed", range(8))
def test_clusters_are_wards_of_the_units_repeated_by_their_hits(seed):
    rng = np.random.default_rng(seed)
    units, hits = rng.normal(size=(60, 3)) + 1e6 * seed, rng.integers(0, 5, 60)
    tree = hierarchy.ward(units.repeat(hits, axis=0))
    for count in 2, 3, 7, 20:
        found = chain(*units).cluster(count, hits=hits)
        expected = hierarchy.fcluster(tree, count, "maxclust")
        assert adjusted_rand_score(expected, found.repeat(hits)) == 1
        assert (np.diff(np.bincount(found, hits)) <= 0).all()


def test_an_empty_unit_joins_the_nearest_with_hits():
    assert_array_equal(chain(0, 1, 8, 10, 500).cluster(2, hits=[3, 3, 0, 2, 0]), [0, 0, 1, 1, 1])


def test_clusters_follow_scaling_and_feature_weights():
    som = chain([0, 0], [0, 9], [1, 0], [1, 9], feature_weights=[1, 0])
    assert_array_equal(som.cluster(2), [0, 0, 1, 1])
    assert_array_equal(chain([1, 0], [90, 1], [0, 1], metric="cosine").cluster(2), [0, 0, 1])
    X, y = make_blobs(300, centers=[[0, 0], [20, 0]], random_state=0)
    model = kr.SOMClustering(2, kr.SOM(scale="standard")).fit(X * [1, 1e6])
    assert adjusted_rand_score(y, model.labels_) == 1


def test_equal_and_evenly_spaced_units_still_give_the_number_asked_for():
    for som in chain(*[7] * 9), chain(*range(9)):
        for count in range(1, 10):
            assert set(som.cluster(count)) == set(range(count))
    assert_array_equal(chain(7, 7, 7).cluster(), 0)
    assert set(chain(0, 1, 2).cluster(3, hits=[0, 1, 0])) == {0, 1, 2}


def test_scores_are_silhouettes():
    units = np.random.default_rng(0).normal(size=(40, 2))
    som = chain(*units)
    for count, score in som.cluster_scores(12).items():
        assert score == pytest.approx(silhouette_score(units, som.cluster(count)), abs=1e-6)


@pytest.mark.parametrize("count", [2, 4, 7])
def test_auto_finds_the_blobs_also_on_a_map_that_is_pooled(count, monkeypatch):
    monkeypatch.setattr(grouping, "MAX_CLUSTERS", 64)
    X, y = make_blobs(1500, centers=20 * np.eye(count), random_state=0)
    model = kr.SOMClustering("auto", method="ward").fit(X)
    assert model.n_clusters_ == count
    assert adjusted_rand_score(y, model.labels_) == 1


def test_clustering_keeps_names_and_empty_rows_through_a_file(tmp_path):
    frame = pd.DataFrame(make_blobs(90, random_state=1)[0], columns=["a", "b"])
    frame.iloc[4] = nan
    model = kr.SOMClustering(3, kr.SOM((4, 4))).fit(frame)
    model.save(tmp_path / "model")
    loaded = kr.load(tmp_path / "model")
    assert model.labels_[4] == -1
    assert_array_equal(loaded.predict(frame[["b", "a"]]), model.labels_)
    assert list(loaded.som_.to_frame()) == ["a", "b"]
    assert_array_equal(loaded.som_.to_frame().iloc[6], model.som_.weights_[1, 2])


@parametrize_with_checks(
    [kr.SOMClustering(3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "the shape follows the number of rows"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 2, 1]])
def test_medians_in_any_row_order(order):
    X, values = np.array([[10.0], [0], [10], [0]]), pd.Series([9, 1, 8, 2])
    assert_array_equal(
        chain(0, 10, 20).summarize(X[order], values[order], "median"), [1.5, 8.5, nan]
    )


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        ("mean", [2, 5, nan]),
        ("sum", [6, 5, nan]),
        ("min", [1, 5, nan]),
        ("max", [4, 5, nan]),
        ("std", [3**0.5, nan, nan]),
        ("mode", [1, 5, nan]),
        ("count", [3, 1, 0]),
    ],
)
def test_statistics_skip_missing_values_and_empty_rows(statistic, expected):
    X, values = [[0], [0], [0], [10], [10], [nan], [20]], [1, 4, 1, 5, nan, 99, None]
    assert_allclose(chain(0, 10, 20).summarize(X, values, statistic), expected)


def test_text_values_and_groups():
    som, X, kinds = chain(0, 10, 20), [[0], [0], [10], [10], [10]], ["b", "a", "b", "b", None]
    modes = som.summarize(X, kinds, "mode")
    assert modes[:2].tolist() == ["a", "b"]
    assert np.isnan(modes[2])
    assert_array_equal(som.summarize(X, pd.Categorical(kinds), "shares")["b"], [0.5, 1, nan])
    groups = som.summarize(X, [1, 2, 3, 5, 7], by=kinds)
    assert list(groups) == ["a", "b"]
    assert_array_equal(groups["b"], [1, 4, nan])
    with pytest.raises(ValueError, match="needs numbers"):
        som.summarize(X, kinds)


def test_a_bridging_unit_does_not_hide_an_outlier():
    som = kr.SOM((3,), init=[[0], [5], [10]], sigma=0.01, epochs=1).fit([[0], [0], [10]])
    assert_array_equal(som.score_samples([[5]]), [0])
    assert_array_equal(som.outlier_scores([[5], [9], [nan]]), [5, 1, nan])
    assert_array_equal(som.outlier_scores([[9]], min_hits=2), [9])


def test_rows_behind_a_unit():
    som, X = kr.SOM.from_weights(np.arange(6.0).reshape(2, 3, 1)), [[2], [3], [2.1], [nan]]
    assert som.rows_of(X, (0, 2)).tolist() == som.rows_of(X, 2).tolist() == [0, 2]
    for unit in (0, 3), 6, -1, (1,):
        with pytest.raises(ValueError, match="unit"):
            som.rows_of(X, unit)


SOM, ROWS = chain(0, 1, 2), [[0], [1], [nan]]
CALLS = {
    "n_clusters": (SOM.cluster, [1, 3, "auto"]),
    "method": (lambda a: SOM.cluster(2, a), ["auto", "ward"]),
    "hits": (lambda a: SOM.cluster(2, hits=a), [None, [1, 0, 2.5]]),
    "max_clusters": (lambda a: np.array([0, *SOM.cluster_scores(a).values(), 0])[:3], [2, 50]),
    "values": (lambda a: SOM.summarize(ROWS, a), [[1, 2, 3], [None, 1.5, nan]]),
    "statistic": (lambda a: SOM.summarize(ROWS, [1, 2, 3], a), STATISTICS[:-1]),
    "min_hits": (lambda a: SOM.outlier_scores(ROWS, min_hits=a), [None, 0]),
    "unit": (lambda a: np.resize(SOM.rows_of(ROWS, a), 3), [0, 2, (1,)]),
}
"""For each argument: a call whose result has three entries, and some valid values."""
scalars = st.none() | st.integers(-2, 6) | st.floats() | st.sampled_from(["auto", "mode", "é"])
anything = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4), max_leaves=8)


@pytest.mark.parametrize("name", CALLS)
def test_valid_arguments_succeed(name):
    call, valid = CALLS[name]
    assert [call(value).shape for value in valid] == [(3,)] * len(valid)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(anything | st.lists(scalars, min_size=3, max_size=3))
def test_any_argument_gives_a_result_or_an_error_that_names_it(value):
    for name, (call, _) in CALLS.items():
        try:
            outcome = call(value).shape
        except (ValueError, TypeError) as error:
            outcome = str(error)
        assert outcome == (3,) or name.removeprefix("n_") in outcome


def test_clustering_holds_blas_to_one_thread_and_lets_it_go(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    during, distances = set(), ward._squared_distances
    monkeypatch.setattr(
        ward, "_squared_distances", lambda *args: during.update(threads()) or distances(*args)
    )
    with threadpool_limits(2):
        before = threads()
        kr.SOM.from_weights([[0], [1], [5], [6]]).cluster()
        assert (during <= {1}, threads()) == (True, before)

"""Natural groups, segments and unusual rows, by every way that rows can reach a map."""

import pickle
import runpy
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_wine, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

import kohonen_rs as kr
from kohonen_rs.clusters import survey
from kohonen_rs.clusters.tree import ONE_CLASS

X, Y = make_blobs(3000, centers=12 * np.eye(4), random_state=0)
MOONS = make_moons(1000, noise=0.06, random_state=0)


def skewed(rows=4000):
    """One cloud of correlated amounts with long tails."""
    rng = np.random.default_rng(0)
    return np.exp(
        rng.normal(size=(rows, 2)) @ rng.normal(0, 0.5, (2, 8)) + rng.normal(0, 0.5, (rows, 8))
    )


@pytest.mark.parametrize(
    ("data", "least"),
    [
        (MOONS, 0.99),
        (make_circles(1500, noise=0.04, factor=0.5, random_state=0), 0.99),
        (make_blobs(1500, cluster_std=[1, 2.5, 0.5], random_state=170), 0.9),
        (make_blobs(2000, centers=np.indices((4, 4)).reshape(2, -1).T * 6, random_state=0), 0.95),
        (load_digits(return_X_y=True), 0.72),
    ],
    ids=["moons", "circles", "densities", "grid", "digits"],
)
def test_natural_groups_are_found_with_and_without_their_number(data, least):
    rows, classes = data
    som = kr.SOMClustering().fit(rows).som_
    assert (som.grouping().method, som.grouping().natural) == ("links", True)
    for count in int(classes.max()) + 1, "auto":
        assert ari(classes, som.predict_clusters(rows, count)) > least


@pytest.mark.parametrize("seed", range(6))
def test_tight_groups_stay_apart_from_wide_ones(seed):
    rng = np.random.default_rng(seed)
    classes, widths = np.repeat(range(5), rng.integers(50, 400, 5)), np.array([1, 1, 0.01, 0, 0])
    rows = 12 * np.eye(5)[classes] + rng.normal(size=(len(classes), 5)) * widths[classes, None]
    som = kr.SOM(random_state=0).fit(rows)
    assert (
        ari(classes, som.predict_clusters(rows, 5)) == ari(classes, som.predict_clusters(rows)) == 1
    )


def test_a_few_distinct_rows_are_as_many_groups():
    assert kr.SOMClustering("auto").fit(X[np.arange(600) % 10]).n_clusters_ == 10
    assert not kr.SOM().fit(skewed(10)).grouping().natural
    assert ari(Y, kr.SOMClustering("auto").fit_predict(np.eye(4)[Y])) == 1
    constant = kr.SOMClustering().fit(np.full((50, 3), 7.0))
    assert (constant.n_clusters_, constant.labels_.max()) == (1, 0)


def test_one_cloud_gives_even_segments_in_any_order_of_the_rows():
    rows, model = skewed(), kr.SOMClustering("auto", kr.SOM(scale="robust"))
    labels, groups = model.fit_predict(rows), model.som_.grouping()
    assert (groups.method, groups.natural) == ("k-means", False)
    assert 3 <= groups.n_clusters <= 8
    assert np.bincount(labels).max() <= len(rows) / 2
    assert not model.som_.cluster(method="links").any()
    assert ari(labels[::-1], model.set_params(random_state=1).fit_predict(rows[::-1])) > 0.95


@pytest.mark.parametrize("method", ["auto", "links", "k-means", "ward"])
def test_one_map_and_one_number_give_one_clustering(method, tmp_path):
    wine = load_wine().data
    model = kr.SOMClustering(4, kr.SOM(scale="standard"), method=method).fit(wine)
    model.som_.save(tmp_path / "som")
    for som in model.som_, kr.load(tmp_path / "som"), pickle.loads(pickle.dumps(model.som_)):
        assert_array_equal(som.predict_clusters(wine, 4, method), model.labels_)
        groups = som.grouping(method)
        assert_array_equal(groups.cut(), som.cluster(groups.n_clusters, method))
        for count in 1, 7, som.wins_.size:
            assert set(groups.cut(count).flat) == set(range(count))


@pytest.mark.parametrize("method", ["links", "k-means", "ward"])
@pytest.mark.parametrize("wild", [1e3, 1e12, 1e20])
def test_wild_rows_take_no_cluster_and_are_the_most_unusual(wild, method):
    rows = X.copy()
    rows[:3, 2] = wild
    som = kr.SOMClustering().fit(rows).som_
    assert ari(Y[3:], som.predict_clusters(rows[3:], 4, method)) > 0.99
    assert set(np.argsort(som.outlier_scores(rows))[-3:]) == {0, 1, 2}
    assert_array_equal(som.outlier_columns(rows[:3]), 2)


@pytest.mark.parametrize("wild", [1e12, 1e20])
def test_a_wild_unit_does_not_blur_the_others_in_wards_method(wild):
    som = kr.SOM.from_weights(np.array([[0, 1, 10, 11, 30, 31, wild]]).T)
    assert_array_equal(som.cluster(4), [0, 0, 1, 1, 2, 2, 3])


@pytest.mark.parametrize("method", ["auto", "links"])
@pytest.mark.parametrize("sizes", [[9000, 6000, 45], [3000, 20]])
def test_a_rare_population_keeps_its_cluster(sizes, method):
    rows, classes = make_blobs(sizes, centers=15 * np.eye(3)[: len(sizes)], random_state=0)
    assert ari(classes, kr.SOMClustering("auto", method=method).fit_predict(rows)) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_column_of_noise_does_not_slice_the_groups(seed):
    classes = np.arange(1500) % 3
    rows = np.random.default_rng(seed).normal(size=(1500, 4)) + 12 * np.eye(4)[classes]
    assert ari(classes, kr.SOMClustering("auto", kr.SOM(scale="standard")).fit_predict(rows)) == 1


@pytest.mark.parametrize("shape", [(2000, 2), (5000, 4)])
def test_a_long_tail_is_no_group(shape):
    model = kr.SOMClustering("auto").fit(np.random.default_rng(1).lognormal(size=shape))
    assert not model.som_.grouping().natural
    assert np.mean(model.labels_ == 0) < 0.7


def test_the_column_at_fault_is_one_of_the_tables_own():
    frame = pd.DataFrame({"kind": pd.Categorical(Y), "a": X[:, 0], "b": 1000 * X[:, 1]})
    som, odd = kr.SOM(scale="standard").fit(frame), frame.head(3).copy()
    odd.loc[0, "a"], odd.loc[1, "b"], odd.loc[2] = 100, -90_000, np.nan
    assert_array_equal(som.outlier_columns(odd), [1, 2, -1])


@pytest.mark.parametrize("metric", ["cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_links_work_in_every_metric_and_unit(metric, unit):
    assert ari(Y, kr.SOM(metric=metric).fit(X * unit).predict_clusters(X * unit)) == 1


def test_links_skip_missing_values_and_follow_the_weights():
    rows = np.where(np.random.default_rng(0).random((3000, 8)) < 0.1, np.nan, np.tile(X, 2))
    rows[:20] = np.nan
    found = kr.SOM().fit(rows).predict_clusters(rows)
    assert_array_equal(found[:20], -1)
    assert ari(Y[20:], found[20:]) > 0.97
    som = kr.SOM().fit(X, sample_weight=np.array([0, 1e-3, 3e-3, 2e-3])[Y])
    assert_array_equal(som.predict_clusters(12 * np.eye(4)[1:]), [2, 0, 1])
    assert som.grouping().n_clusters == 3


def test_a_dask_array_gives_the_links_of_an_array():
    plain, lazy = (kr.SOM(random_state=0).fit(rows) for rows in (X, da.from_array(X, chunks=700)))
    assert_array_equal(lazy.links_.pairs, plain.links_.pairs)
    assert_allclose(lazy.links_.strengths, plain.links_.strengths, rtol=1e-4)


@pytest.mark.parametrize(
    "model", [kr.SOM(epochs=1), kr.SOM(algorithm="online", steps=3001), kr.AVQ(9, steps=50)]
)
def test_wins_are_those_of_the_final_units(model):
    rows = X.copy()
    model.fit(rows)
    rows[:] = 0
    assert_array_equal(model.wins_, model.hits(X))


def test_a_large_table_is_sampled(monkeypatch):
    monkeypatch.setattr(survey, "_ROW_RANGE", (1000, 1000))
    som = kr.SOM((6, 6)).fit(X)
    assert (som.links_.sampled, som.links_.population, som.wins_.sum()) == (1000, 3000, 3000)
    assert np.corrcoef(som.wins_.ravel(), som.hits(X).ravel())[0, 1] > 0.9
    assert ari(Y, som.predict_clusters(X)) == 1


def test_a_map_with_far_more_units_than_rows_is_clustered_by_some():
    som = kr.SOM((60, 60)).fit(MOONS[0])
    assert len(som.links_.units) < 400
    assert ari(MOONS[1], som.predict_clusters(MOONS[0], 2)) > 0.99


@pytest.mark.parametrize("reloaded", [False, True])
def test_a_stream_is_linked_in_bounded_space(reloaded, monkeypatch):
    monkeypatch.setattr(survey, "_ROW_RANGE", (2000, 2000))
    som, sizes = kr.SOM((12, 12), steps=6000, random_state=0), []
    for seed in range(30):
        for part in np.split(make_moons(500, noise=0.06, random_state=seed)[0], [1, 3]):
            som.partial_fit(part)
        sizes.append(len(data := pickle.dumps(som)))
        som = pickle.loads(data) if reloaded else som
    assert som.wins_.sum() == pytest.approx(15_000, rel=0.01)
    assert sizes[-1] < 1.5 * sizes[10]
    assert ari(MOONS[1], som.predict_clusters(MOONS[0], 2)) > 0.95


def test_no_row_is_saved_or_pickled(tmp_path):
    som = kr.SOM((4, 4)).fit(X)
    som.save(tmp_path / "som")
    for data in (tmp_path / "som").read_bytes(), pickle.dumps(kr.SOM((4, 4)).fit(X)):
        assert not any(row.tobytes() in data for row in X[:50])


def test_a_map_without_links_uses_wards_method_and_says_what_it_lacks():
    som = kr.SOM.from_weights(kr.SOM((5, 5)).fit(X).weights_).partial_fit(X[:3])
    assert (som.links_, som.grouping().method) == (None, "ward")
    for call in lambda: som.cluster(3, "links"), lambda: kr.plot.link_graph(som):
        with pytest.raises(ValueError, match="links"):
            call()


def test_the_plots_show_each_cluster():
    som = kr.SOM(random_state=0).fit(X)
    ax = kr.plot.cluster_tree(som, leaves=4)
    assert {label.get_text() for label in ax.get_yticklabels()} == {
        f"25.0% in {c}" for c in range(4)
    }
    assert len(np.unique(ax.collections[0].get_colors(), axis=0)) == 4 + 1
    _, tree, circles = kr.plot.link_graph(som, circles=30).collections
    assert (len(tree.get_segments()), len(np.unique(circles.get_facecolors(), axis=0))) == (29, 4)
    circles = kr.plot.link_graph(som, values=som.weights_[..., 0], circles=4).collections[2]
    assert_allclose(np.sort(circles.get_array()), [0, 0, 0, 12], atol=0.3)
    for draw in kr.plot.cluster_tree, kr.plot.link_graph:
        assert draw(kr.SOM().fit(np.ones((9, 2)))).collections
    pyplot.close("all")


def test_the_fitting_script_gives_weights_like_those_in_use():
    fit = runpy.run_path(str(Path(__file__).parents[2] / "examples/fit_cluster_model.py"))["fit"]
    found = fit([MOONS, (X, Y), load_digits(return_X_y=True)])
    assert_array_equal(np.sign(found[:3]), np.sign(ONE_CLASS[:3]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stream", [False, True])
def test_a_fill_value_does_not_drag_an_online_map_away(stream, dtype):
    rows, som = X.astype(dtype), kr.SOM((8, 8), algorithm="online", steps=9000, random_state=0)
    rows[700, 0] = 9.97e36
    for part in np.split(rows, 10) if stream else [rows]:
        (som.partial_fit if stream else som.fit)(part)
    assert np.count_nonzero(np.abs(som.weights_).max(axis=-1) > 100) <= 2
    assert ari(Y, som.predict_clusters(X, 4)) > 0.99

"""LVQ's learned distance, its probabilities and its counts of prototypes; DCL at the mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

import kohonen_rs as kr

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=1200)
X = RNG.normal(size=(1200, 12))
X[:, 1] = X[:, 0] + 0.6 * Y + 0.1 * X[:, 1]
"""Only the difference of the first two features tells the classes apart."""


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-100, 0), (1e100, 1e104)])
def test_gmlvq_learns_what_tells_the_classes_apart(unit, offset, tmp_path):
    rows = X * unit + offset
    kr.LVQ(rule="gmlvq", random_state=0).fit(rows[:600], Y[:600]).save(tmp_path / "model")
    model = kr.load(tmp_path / "model")
    assert model.score(rows[600:], Y[600:]) > 0.98
    assert np.trace(model.relevances_) == pytest.approx(1)
    assert_allclose(model.relevances_[:2, :2], [[0.5, -0.5], [-0.5, 0.5]], atol=0.1)


def test_gmlvq_takes_missing_values_and_repeats_at_any_thread_count():
    rows = np.hstack([X, RNG.normal(0, 0.1, (1200, 250))])
    rows[::7, 5], rows[3] = np.nan, np.nan
    one, two = (kr.LVQ(2, "gmlvq", random_state=0, n_jobs=n).fit(rows, Y) for n in (1, 2))
    assert_array_equal(one.relevances_, two.relevances_)
    assert one.score(rows[::7], Y[::7]) > 0.9
    assert one.predict(rows[3:4]) == np.bincount(Y).argmax()
    with pytest.raises(ValueError, match="infinity"):
        one.predict(np.full((1, 262), np.inf))


def test_only_gmlvq_has_relevances():
    assert not hasattr(kr.LVQ().fit(X, Y), "relevances_")


@parametrize_with_checks(
    [kr.LVQ(rule="gmlvq")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "online steps depend on the rows' order"
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rule", ["glvq", "gmlvq", "scl1"])
def test_probabilities_match_how_often_the_answer_is_right(rule):
    rows, classes = make_blobs(6000, centers=2 * np.eye(3), random_state=0)
    model = kr.LVQ(2, rule, random_state=0).fit(rows[:3000], classes[:3000])
    shares, found = model.predict_proba(rows[3000:]), model.predict(rows[3000:])
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(shares.argmax(axis=1), found)
    assert shares.max(axis=1).mean() == pytest.approx(np.mean(found == classes[3000:]), abs=0.05)


def test_a_few_rows_far_apart_give_confident_probabilities():
    rows, classes = make_blobs([8, 8], centers=12 * np.eye(2), random_state=0)
    assert kr.LVQ(random_state=0).fit(rows, classes).predict_proba([[12, 1]])[0, 0] > 0.9


def test_each_class_gets_its_own_number_of_prototypes(tmp_path):
    labels = np.array(["a", "b"])[Y]
    kr.LVQ({"b": 8, "a": 3}).fit(X, labels).save(tmp_path / "model")
    assert "".join(kr.load(tmp_path / "model").prototype_labels_) == "aaabbbbbbbb"
    assert "".join(kr.LVQ({"a": 1, "b": 2}, init=X[:3]).fit(X, labels).prototype_labels_) == "abb"
    with pytest.raises(ValueError, match="prototypes_per_class has no count for the class 'b'"):
        kr.LVQ({"a": 3, "B": 8}).fit(X, labels)


@pytest.mark.parametrize("seed", range(4))
def test_dcl_keeps_the_cluster_at_the_mean(seed):
    centers = (np.indices((3, 3)).reshape(2, -1).T - 1) * 30.0
    rows = make_blobs(4500, centers=centers, cluster_std=4, random_state=seed)[0]
    assert (
        cdist(centers, kr.AVQ(9, "dcl", random_state=seed).fit(rows).prototypes_).min(1).max() < 2
    )

"""The quantizers, classifiers and regressor on ordinary and awkward data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kohonen_rs as kr

RULES = "scl1", "scl2", "olvq1", "lvq3", "glvq"
CLASSIFIERS = [kr.LVQ(rule=rule, random_state=0) for rule in RULES] + [
    kr.SOMClassifier(readout, random_state=0) for readout in ("vote", "perceptron")
]
every_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
CENTERS = np.array([[-30.0, -30], [-30, 30], [30, -30], [30, 30]])
BLOBS = CENTERS.repeat(500, 0) + np.random.default_rng(0).normal(0, 4, (2000, 2))


@pytest.mark.parametrize("rule", ["ucl", "dcl"])
@pytest.mark.parametrize("schedule", ["linear", "harmonic"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e3, 1e9)])
def test_prototypes_find_the_centroids(rule, schedule, scale, offset):
    found = (
        kr.AVQ(4, rule, schedule=schedule, random_state=0).fit(BLOBS * scale + offset).prototypes_
    )
    assert cdist(CENTERS, (found - offset) / scale).min(1).max() < 1


def test_default_prototypes_end_on_the_means_of_their_rows():
    model = kr.AVQ(4, random_state=0).fit(BLOBS)
    means = [BLOBS[model.predict(BLOBS) == unit].mean(0) for unit in range(4)]
    assert_allclose(model.prototypes_, means)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_conscience_revives_dead_prototypes(scale):
    start = np.array([[0, 0], [500, 500], [501, 500], [500, 501]]) * scale
    models = (kr.AVQ(4, init=start, conscience=c, random_state=0) for c in (0, 1))
    assert [len(set(model.fit_predict(BLOBS * scale))) for model in models] == [1, 4]


@pytest.mark.parametrize("options", [{}, {"conscience": 1}, {"schedule": "harmonic"}])
def test_partial_fit_keeps_its_place(tmp_path, options):
    model = kr.AVQ(4, init=BLOBS[::500], steps=2000, shuffle=False, **options)
    clone(model).partial_fit(BLOBS[:700]).save(tmp_path / "part")
    parts = kr.load(tmp_path / "part").partial_fit(BLOBS[700:])
    assert_allclose(parts.prototypes_, model.fit(BLOBS).prototypes_)


@pytest.mark.parametrize("init", ["k-means++", "samples"])
def test_more_prototypes_than_rows(init):
    assert kr.AVQ(10, init=init).fit(CENTERS).quantization_error(CENTERS) == 0


@every_classifier
def test_digits_are_recognised_in_any_units(model):
    X, y = load_digits(return_X_y=True)
    X = X * 1e-4 + 1e3
    assert clone(model).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.89


@pytest.mark.parametrize("rule", RULES)
def test_overlapping_classes_do_not_diverge(rule):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), rng.integers(4, size=600)
    prototypes = kr.LVQ(1, rule, epochs=100, random_state=0).fit(X, y).prototypes_
    assert (X.min(0) <= prototypes).all()
    assert (prototypes <= X.max(0)).all()


def test_glvq_on_a_row_equal_to_two_prototypes():
    model = kr.LVQ(1, "glvq", init=[[1.0], [1.0]]).fit([[1.0], [1.0]], [0, 1])
    assert_array_equal(model.prototypes_, [[1], [1]])


@every_classifier
@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "c", "d"],
        [True, False, True, False],
        [7] * 4,
        np.arange(4).astype("M8[D]"),
        pd.Categorical(list("xyzx")),
    ],
)
def test_any_labels_even_of_a_single_row(model, labels):
    counts = [40, 40, 40, 1]
    y = np.asarray(labels).repeat(counts)
    assert_array_equal(clone(model).fit(CENTERS.repeat(counts, 0), y).predict(CENTERS), labels)


@every_classifier
@pytest.mark.parametrize("y", [["a", None, "b", "a"], ["a", np.nan, "b", "a"], [0, np.nan, 1, 0]])
def test_missing_labels_are_refused(model, y):
    with pytest.raises(ValueError, match=r"missing labels.*row 1"):
        clone(model).fit(CENTERS, y)


@every_classifier
def test_a_row_without_values_gets_the_commonest_class(model):
    X, y = np.vstack([BLOBS[400:1000], [[np.nan, np.nan]]]), ["a"] * 100 + ["b"] * 500 + ["c"]
    model = clone(model).fit(X, y)
    queries = [[np.nan, np.nan], [np.nan, -30]]
    scores = getattr(model, "predict_proba", None) or model.decision_function
    assert (
        list(model.predict(queries))
        == list(model.classes_[scores(queries).argmax(1)])
        == ["b", "a"]
    )


def test_an_empty_unit_answers_with_the_nearest_labelled_one():
    som = kr.SOM((3,), init=[[0], [9], [10]], epochs=0)
    model = kr.SOMClassifier(som=som).fit([[0], [0], [10]], ["low", "low", "high"])
    assert model.predict([[8]]) == ["high"]


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), kr.SOMClassifier(som=kr.SOM(), random_state=0))
    search = GridSearchCV(pipeline, {"somclassifier__som__shape": [(1, 1), (6, 6)]}, cv=3)
    assert search.fit(*load_iris(return_X_y=True)).best_params_ == {
        "somclassifier__som__shape": (6, 6)
    }


@pytest.mark.parametrize("units", [144, (12, 12)])
def test_counter_propagation_learns_several_outputs(units):
    X = np.random.default_rng(0).uniform(-2, 2, (4000, 2))
    Y = np.column_stack([np.sin(X[:, 0]), 1e6 + X.prod(1)])
    model = kr.CounterPropagation(units, random_state=0).fit(X[500:], Y[500:])
    assert model.score(X[:500], Y[:500]) > 0.97
    assert_allclose(model.predict([[np.nan, np.nan]]), [Y[500:].mean(0)])


def test_normalizing_keeps_outputs_and_copes_with_zero():
    X = np.array([[1.0, 0], [9, 0], [0, 2], [0, 5], [0, 0]])
    y = [40.0, 40, -7, -7, 3]
    model = kr.CounterPropagation(3, normalize=True, random_state=0).fit(X, y)
    assert_allclose(model.predict([[100, 1], [0, 0.01], [0, 0]]), [40, -7, 3], atol=1e-6)

"""Column labels and masks are honored or refused, never dropped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kohonen_rs as kr

X = np.random.default_rng(0).normal(size=(40, 3))
FRAME, Y = pd.DataFrame(X, columns=list("abc")), np.arange(40) % 3
REVERSED = FRAME[list("cba")]


@pytest.mark.parametrize("labels", [range(3), [400.0, 410.5, 420], ["a", 1, 2], list("aab")])
def test_labels_that_cannot_be_realigned_are_refused_in_another_order(labels, tmp_path):
    frame = pd.DataFrame(X, columns=labels)
    kr.SOM((2, 2)).fit(frame).save(tmp_path / "map")
    som = kr.load(tmp_path / "map")
    assert_array_equal(som.predict(frame), som.predict(X))
    with pytest.raises(ValueError, match="reorder the columns"):
        som.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="but codebook has"):
        kr.winners(frame.iloc[:, ::-1], frame[:4])


@pytest.mark.parametrize(
    "model",
    [
        kr.SOM((4,), init=REVERSED[:4]),
        kr.AVQ(4, init=REVERSED[:4]),
        kr.LVQ(1, init=REVERSED[:3]),
        kr.SOM((4,), feature_weights=REVERSED.std()),
    ],
)
def test_parameters_with_columns_in_another_order_are_refused(model):
    with pytest.raises(ValueError, match=r"has \['c', 'b', 'a'\]"):
        model.fit(FRAME, Y)
    assert len(model.fit(REVERSED, Y).predict(FRAME)) == len(X)


def test_a_map_from_a_frame_keeps_the_names():
    som = kr.SOM((2, 3)).fit(FRAME)
    twin = kr.SOM.from_weights(som.to_frame(), shape=(2, 3))
    assert_array_equal(twin.predict(REVERSED), som.predict(FRAME))


@pytest.mark.parametrize(
    "call",
    [
        lambda masked: kr.LVQ().fit(X, masked),
        lambda masked: kr.CounterPropagation().fit(X, masked),
        lambda masked: kr.SOM().fit(X, sample_weight=masked),
        lambda masked: kr.SOM.from_weights(masked[:, None]),
    ],
)
def test_masked_entries_are_not_read(call):
    with pytest.raises(ValueError, match=r"masked|NaN"):
        call(np.ma.masked_equal(Y, 2))


def test_a_number_and_its_text_are_not_one_class():
    with pytest.raises(TypeError, match="mixes labels"):
        kr.LVQ().fit(X, [1, "1"] * 20)


def test_what_is_no_array_is_named():
    with pytest.raises(TypeError, match="got generator"):
        kr.SOM().fit(row for row in X)


@pytest.mark.parametrize("kind", [kr.SOMClassifier, kr.SOMClustering])
def test_a_grid_search_can_set_the_default_map(kind):
    assert kind().set_params(som__shape=(3, 4)).fit(X, Y).som_.weights_.shape == (3, 4, 3)


def test_answers_in_parts_are_those_of_the_definition(monkeypatch):
    monkeypatch.setattr("kohonen_rs.data.table._PART_VALUES", 1)
    rows, model = np.asfortranarray(np.tile(X, (5, 1))), kr.LVQ(1).fit(X, Y)
    own = np.linalg.norm(rows[:, None] - model.prototypes_, axis=2)
    other = np.minimum(np.roll(own, 1, axis=1), np.roll(own, 2, axis=1))
    assert_allclose(model.decision_function(rows), (other - own) / (other + own))
    for readout in "vote", "perceptron":
        model = kr.SOMClassifier(readout).fit(X, Y)
        assert_array_equal(model.predict(rows), np.tile(model.predict_proba(X).argmax(1), 5))

"""Column labels and masks are honored or refused, never dropped."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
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


def test_the_pandas_index_of_an_arrow_table_is_no_feature():
    table = pa.Table.from_pandas(FRAME.sample(frac=1, random_state=0))
    assert list(kr.SOM((2, 2)).fit(table).feature_names_in_) == list("abc")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_dates_are_not_learned_as_numbers(convert):
    with pytest.raises(ValueError, match="'day'"):
        kr.SOM().fit(convert(FRAME.assign(day=pd.date_range("2020-01-01", periods=40).date)))


@pytest.mark.parametrize("as_given", [lambda field: field, lambda field: field.to_pandas()])
def test_a_grid_stacked_in_another_order_is_refused(as_given):
    axes = {"time": np.arange(20), "lat": [0.0, 1], "lon": [5.0, 6, 7]}
    field = xr.DataArray(X.reshape(20, 2, 3), axes)
    som = kr.SOM((2, 2)).fit(as_given(field.stack(cell=("lat", "lon"))))
    with pytest.raises(ValueError, match="reorder the columns"):
        som.predict(as_given(field.stack(cell=("lon", "lat"))))


def test_an_xarray_is_matched_by_name_and_may_lie_on_dask():
    array = xr.DataArray(X, {"row": np.arange(40), "band": list("abc")})
    som = kr.SOM((2, 2)).fit(array.chunk(row=10))
    assert_allclose(som.weights_, kr.SOM((2, 2)).fit(X).weights_)
    assert_array_equal(som.predict(array[:, ::-1]), som.predict(FRAME))


def test_a_cube_is_told_how_to_become_rows():
    with pytest.raises(ValueError, match=r"reshape\(-1, 3\).*reshape\(8, -1\)"):
        kr.SOM().fit(X.reshape(8, 5, 3))

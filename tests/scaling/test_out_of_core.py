"""Tables that are read in blocks give what whole arrays give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kohonen_rs as kr
from kohonen_rs import data

X = np.random.default_rng(0).normal(size=(20_000, 4)).cumsum(1).astype(np.float32)
X = X[X[:, 0].argsort()]
X[::97, 1] = np.nan


class Sliceable:
    """Like a Zarr or HDF5 array, but it allows nothing except short runs of rows."""

    shape = X.shape

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        assert len(X[rows]) <= 1000
        return X[rows].copy()


@pytest.fixture(params=["memmap", "sliceable", "fortran", "frame"])
def source(request, monkeypatch, tmp_path):
    for module in data, data.table:
        monkeypatch.setattr(module, "BLOCK_BYTES", 16_000)
    monkeypatch.setattr(data.table, "MAX_BLOCK_ROWS", 3000)
    if request.param == "memmap":
        np.save(tmp_path / "rows.npy", X)
        return np.load(tmp_path / "rows.npy", mmap_mode="r")
    if request.param == "frame":
        return pd.concat([pd.Series(column) for column in X.T], axis=1)
    return Sliceable() if request.param == "sliceable" else np.asfortranarray(X)


def test_a_batch_map_is_the_same(source, monkeypatch):
    weights = np.arange(len(X)) % 3
    streamed = kr.SOM((5, 4), scale="standard", random_state=0).fit(source, sample_weight=weights)
    answers = [method(source) for method in (streamed.predict, streamed.impute, streamed.hits)]
    errors = streamed.quantization_error(source), streamed.topographic_error(source)
    monkeypatch.undo()
    whole = kr.SOM((5, 4), scale="standard", random_state=0).fit(X, sample_weight=weights)
    assert_allclose(streamed.weights_, whole.weights_, atol=1e-5)
    for answer, method in zip(
        answers, (streamed.predict, streamed.impute, streamed.hits), strict=True
    ):
        assert_array_equal(answer, method(X))
    assert_allclose(errors, (streamed.quantization_error(X), streamed.topographic_error(X)))


def test_online_training_mixes_sorted_rows(source):
    som = kr.SOM((5, 4), algorithm="online", epochs=2, random_state=0).fit(source)
    assert som.wins_.sum() == len(X)
    assert som.quantization_error(X) < 1.05 * kr.SOM((5, 4)).fit(X).quantization_error(X)


def test_labels_stay_with_their_rows(source):
    y = X[:, 0] > 0
    assert kr.LVQ(4, "glvq", epochs=1, random_state=0).fit(source, y).score(source, y) > 0.93

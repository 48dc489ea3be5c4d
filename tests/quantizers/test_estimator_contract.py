"""scikit-learn's estimator checks, and model files."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import kohonen_rs as kr
from kohonen_rs.estimators.model_file import fitted_names
from kohonen_rs.support.saved import CLASSES

ESTIMATORS = [
    kr.SOM(),
    kr.SOM((3, 4), algorithm="online", epochs=3, scale="standard", feature_weights=None),
    kr.AVQ(epochs=5),
    kr.AVQ(rule="dcl", conscience=1.0, epochs=5),
    kr.LVQ(),
    kr.LVQ(rule="glvq", epochs=10),
    kr.SOMClassifier(),
    kr.SOMClassifier("perceptron"),
    kr.CounterPropagation(epochs=10),
]
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "é"])
LABELS = pd.Series(np.where(FRAME.a > 0, "high", "low"), dtype=object)
GOLDEN = Path(__file__).parent / "golden"


def samples_rows(estimator):
    reason = "the shape is automatic, or training takes rows in a random order"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=samples_rows)
def test_scikit_learn(estimator, check):
    check(estimator)


def fitted(estimator):
    y = FRAME[["b", "a"]] if isinstance(estimator, kr.CounterPropagation) else LABELS
    return clone(estimator).set_params(random_state=1).fit(FRAME, y)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_seed_and_a_file_both_repeat_the_model(estimator, tmp_path):
    model = fitted(estimator)
    model.save(tmp_path / "first.model")
    loaded = kr.load(tmp_path / "first.model")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.predict(FRAME[["é", "a", "b"]]), model.predict(FRAME))
    fitted(estimator).save(tmp_path / "second.model")
    assert (tmp_path / "first.model").read_bytes() == (tmp_path / "second.model").read_bytes()


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.model")), ids=lambda path: path.name)
def test_files_of_every_released_version_open(path):
    expected = json.loads((GOLDEN / "predictions.json").read_text())
    rows = pd.DataFrame(expected["rows"], columns=FRAME.columns)
    model = kr.load(path)
    assert model.predict(rows).tolist() == expected[path.name]
    if hasattr(model, "partial_fit"):
        epochs = len(model.history_)
        assert len(model.partial_fit(rows).history_) == epochs + 1


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.pickle")), ids=lambda path: path.name)
def test_pickles_of_version_0_2_open_and_can_be_saved(path, tmp_path):
    expected = json.loads((GOLDEN / "predictions.json").read_text())
    rows = pd.DataFrame(expected["rows"], columns=FRAME.columns)
    pickle.loads(path.read_bytes()).save(tmp_path / "model")
    found = kr.load(tmp_path / "model").predict(rows[["b", "é", "a"]])
    assert found.tolist() == expected[path.with_suffix(".model").name]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_the_format_page_describes_all_that_is_saved(estimator):
    page = (Path(__file__).parents[2] / "docs/model-format.md").read_text("utf-8")
    names = [*fitted_names(type(estimator)), *CLASSES]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    som = kr.SOM((2, 2)).fit(FRAME)
    som.weights_[0, 0] = np.nan
    with pytest.raises(ValueError, match="weights_ contains NaN"):
        som.save(tmp_path / "map")
    with pytest.raises(ValueError, match="topology"):
        som.fit(FRAME).set_params(topology="round").save(tmp_path / "map")
    assert list(tmp_path.iterdir()) == []


def test_damage_is_an_error_or_harmless(tmp_path):
    path, model = tmp_path / "map.model", kr.SOM((2, 2), epochs=1).fit(FRAME)
    model.save(path)
    whole, refused = path.read_bytes(), 0
    flipped = (
        whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for at in range(0, len(whole), 3)
    )
    for damaged in (*flipped, *(whole[:size] for size in range(0, len(whole), 97))):
        path.write_bytes(damaged)
        try:
            assert_array_equal(kr.load(path).weights_, model.weights_)
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > len(whole) / 6


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "upgrade"),
        ('"SOM"', '"load"', "damaged"),
        ('"weights_"', '"other_"', "damaged"),
        ('"width": 3', '"width": 30000000000', "damaged"),
    ],
)
def test_a_foreign_header_is_refused(tmp_path, old, new, message):
    kr.SOM((2, 2)).fit(FRAME).save(tmp_path / "map.npz")
    arrays = dict(np.load(tmp_path / "map.npz"))
    arrays["model"] = np.frombuffer(
        arrays["model"].tobytes().replace(old.encode(), new.encode()), np.uint8
    )
    np.savez(tmp_path / "map.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        kr.load(tmp_path / "map.npz")


def test_a_claimed_shape_is_not_allocated(tmp_path):
    with zipfile.ZipFile(tmp_path / "map", "w") as archive, archive.open("model.npy", "w") as entry:
        header = {"descr": "|u1", "fortran_order": False, "shape": (2**60,)}
        np.lib.format.write_array_header_1_0(entry, header)
    with pytest.raises(ValueError, match="too short for the shape"):
        kr.load(tmp_path / "map")


def test_a_failed_save_keeps_the_old_file(tmp_path):
    model, path = kr.SOM((2, 2)).fit(FRAME), tmp_path / "map.model"
    model.save(path)
    with pytest.raises(TypeError, match="cannot hold"):
        model.set_params(verbose=object()).save(path)
    assert zipfile.is_zipfile(path)
    assert list(tmp_path.iterdir()) == [path]

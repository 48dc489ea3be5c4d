import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import kohonen_rs as kr

CODEBOOK = "2 hexa 3 2 bubble\n# trained\n0 0 a\n1 0\n2 0 b c \n0 1\n1 1\n2 1 d\n"


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_a_codebook_runs_along_its_rows(tmp_path):
    som = kr.read_som_pak(written(tmp_path, "a.cod", CODEBOOK))
    assert (som.weights_.shape, som.topology, som.neighborhood) == (
        (2, 3, 2),
        "hexagonal",
        "bubble",
    )
    assert_array_equal(som.transform([[2, 0]]), [[0, 2]])
    assert som.unit_labels_.tolist() == [["a", "", "b c"], ["", "", "d"]]
    X, _ = kr.read_som_pak(written(tmp_path, "a.dat", "2\n5 5 far\n1 0 near\n"))
    assert som.quantization_error(X) == 2.5


def test_data_with_labels_comments_and_missing_values(tmp_path):
    text = "# above\n2 \r\n\n1e3 x #\n# between\nx -2 7 b weight=3\n.5 1 fixed=1,2\n"
    X, labels = kr.read_som_pak(written(tmp_path, "a.dat", text))
    assert_array_equal(X, [[1000, np.nan], [np.nan, -2], [0.5, 1]])
    assert labels.tolist() == ["#", "7 b", ""]


def test_the_manuals_two_phase_recipe_trains_a_map(tmp_path):
    kr.write_som_pak(tmp_path / "a.dat", np.random.default_rng(0).random((2000, 2)) * [12, 7])
    X, init = kr.read_som_pak(tmp_path / "a.dat")[0], "samples"
    for steps, rate, radius in (1000, 0.05, 10), (10_000, 0.02, 3):
        som = kr.SOM(
            (8, 12), topology="hexagonal", neighborhood="bubble", algorithm="online", steps=steps,
            learning_rate=(rate, 0), sigma=(radius, 1), decay="linear", init=init, random_state=0,
        ).fit(X)  # fmt: skip
        init = som.weights_
    # A perfect tiling by 96 hexagons would give 0.35.
    assert 0.33 < som.quantization_error(X) < 0.55


def test_round_trips_are_exact(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["a", "b"])
    frame.iloc[2, 1] = np.nan
    kr.write_som_pak(tmp_path / "a.dat", frame, ["nan x", None, 3] * 3)
    X, labels = kr.read_som_pak(tmp_path / "a.dat")
    assert_array_equal(X, frame)
    assert labels.tolist() == ["nan x", "", "3"] * 3
    som = kr.SOM((2, 3)).fit(frame)
    kr.write_som_pak(tmp_path / "a.cod", som, som.summarize(frame, list("abc") * 3, "mode"))
    assert (tmp_path / "a.cod").read_text().startswith("2 rect 3 2 gaussian\n#n a b\n")
    again = kr.read_som_pak(tmp_path / "a.cod")
    assert again.to_frame().equals(som.to_frame())
    kr.write_som_pak(tmp_path / "b.cod", again)
    assert (tmp_path / "b.cod").read_text() == (tmp_path / "a.cod").read_text()


@pytest.mark.parametrize(
    "params",
    [{"scale": "standard"}, {"metric": "cosine"}, {"periodic": True}, {"shape": (2, 2, 2)}],
)
def test_a_map_that_would_be_misread_is_not_written(tmp_path, params):
    with pytest.raises(ValueError, match="cannot describe"):
        kr.write_som_pak(tmp_path / "a.cod", kr.SOM(**{"shape": (3, 3), **params}).fit(np.eye(3)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a SOM_PAK file"),
        ("999999999\n1 2\n", "line 2: 2 components"),
        ("2\n1 2\n3 oops\n", "line 3.*oops"),
        (CODEBOOK[: CODEBOOK.index("1 1")], "4 units, but its header says 6"),
        (CODEBOOK.replace("1 1", "1 x"), "missing or infinite"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        kr.read_som_pak(written(tmp_path, "a.cod", text))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, len(CODEBOOK)), st.integers(0, 60), st.binary(max_size=2))
def test_a_damaged_codebook_is_read_or_named(tmp_path_factory, at, lost, patch):
    path = tmp_path_factory.getbasetemp() / "damaged.cod"
    path.write_bytes(CODEBOOK[:at].encode() + patch + CODEBOOK[at + lost :].encode())
    try:
        outcome = kr.read_som_pak(path)
    except ValueError as error:
        outcome = str(error)
    assert (
        "damaged.cod" in outcome
        if isinstance(outcome, str)
        else isinstance(outcome, kr.SOM | tuple)
    )


def test_batches_keep_values_labels_and_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("kohonen_rs.estimators.som_pak_file._BATCH_VALUES", 16)
    path, rows = tmp_path / "a.dat", np.random.default_rng(0).normal(size=(50, 2)) * [1e-9, 1e20]
    kr.write_som_pak(path, rows, np.resize([1.0, np.nan], 50))
    X, labels = kr.read_som_pak(path)
    assert (X.tolist(), labels.tolist()) == (rows.tolist(), ["1", ""] * 25)
    path.write_text(path.read_text() + "1 oops\n2 3\n")
    with pytest.raises(ValueError, match=r"line 52.*oops"):
        kr.read_som_pak(path)


@pytest.mark.parametrize("rest", ["a", "a weight=3"])
def test_the_command_says_that_it_skips_qualifiers(kohonen, tmp_path, rest):
    (tmp_path / "a.dat").write_text(f"2\n1 2\n3 5 {rest}\n")
    assert ("qualifiers" in kohonen("train", "a.dat", "-o", "map").stdout) == ("=" in rest)

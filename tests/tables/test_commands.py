import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import kohonen_rs as kr
from kohonen_rs.tables import answers as table_answers
from kohonen_rs.tables import spool
from kohonen_rs.tables.reading import delimited, source

ADDED = ["unit", "row", "col", "cluster", "distance"]


@pytest.fixture
def frame(kohonen):
    X, y = make_blobs(120, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    table = pd.DataFrame({"kind": np.array(list("abc"))[y], "x": X[:, 0], "y": 1000 * X[:, 1]})
    table.round(3).to_csv("table.csv", index=False)
    return pd.read_csv("table.csv")


def test_one_command_gives_the_map_that_python_gives_and_a_cluster_for_each_row(kohonen, frame):
    said = kohonen("train", "table.csv", "-o", "map", "--rows", "rows.csv").stdout
    assert "using 2 numeric columns: x, y" in said
    assert "using 1 category column: kind (3 values)" in said
    rows, X = pd.read_csv("rows.csv"), frame.astype({"kind": "category"})
    som = kr.SOM(scale="robust", random_state=0).fit(X)
    assert_allclose(kr.load("map").weights_, som.weights_)
    assert list(rows) == [*frame, *ADDED]
    pd.testing.assert_frame_equal(rows[list(frame)], frame)
    assert_array_equal(rows["unit"], som.predict(X))
    assert_array_equal(rows[["row", "col"]], som.transform(X))
    assert_allclose(rows["distance"], -som.score_samples(X))
    assert adjusted_rand_score(rows["kind"], rows["cluster"]) == 1
    assert kohonen("predict", "map", "table.csv").stdout == Path("rows.csv").read_text()


def test_every_format_and_batch_size_gives_the_same_answers(kohonen, predicted, frame, monkeypatch):
    def answers(path):
        label = ["--label", "kind"] * (path[-3:] not in ("npy", "dat"))
        kohonen("train", path, "-o", "map", "--shape", "3x4", "--clusters", "2", *label)
        return [[row[name] for name in ADDED] for row in predicted("map", path)]

    expected = answers("table.csv")
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    monkeypatch.setattr(source, "BATCH_CELLS", 1)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1024)
    frame.to_csv("table.tsv", sep="\t", decimal=",")
    frame.to_excel("table.xlsx", index=False)
    frame.to_parquet("table.parquet")
    np.save("table.npy", frame[["x", "y"]])
    kr.write_som_pak("table.dat", frame[["x", "y"]], frame["kind"])
    for suffix in "csv", "tsv", "xlsx", "parquet", "npy", "dat":
        assert answers(f"table.{suffix}") == expected


def test_predict_matches_by_name_and_writes_plain_csv(kohonen, frame):
    kohonen("train", "table.csv", "-o", "map", "--missing", "Y=-9", "--exclude", "kind")
    Path("new.csv").write_text(
        "Title\n\nY;cluster;x;id\n1.000,5;a,b;-0,5;007\n;;;\n-9;é;NA;8,5\n", "utf-8"
    )
    kohonen("predict", "map", "new.csv", "-o", "out.csv")
    header, first, second = Path("out.csv").read_text("utf-8").splitlines()
    unit = kr.load("map").predict([[-0.5, 1000.5]])[0]
    assert header == "Y,input_cluster,x,id,unit,row,col,cluster,distance"
    assert first.startswith(f'1000.5,"a,b",-0.5,007,{unit},')
    assert second == '-9,é,NA,"8,5",-1,-1,-1,-1,'


@pytest.mark.parametrize(
    ("text", "message"),
    [("x,z\n1,2\n", "the model needs y"), ("x,y\n1,2\n3,oops\n", "row 3 has 'oops'")],
)
def test_predict_never_guesses(kohonen, frame, text, message):
    kohonen("train", "table.csv", "-o", "map", "--exclude", "kind")
    Path("new.csv").write_text(text)
    assert message in kohonen("predict", "map", "new.csv", "-o", "out.csv", status=1).stderr
    assert not Path("out.csv").exists()


def test_an_unseen_or_empty_value_is_missing(kohonen, frame):
    frame.assign(far=frame["x"] > 10).to_csv("table.csv", index=False)
    kohonen("train", "table.csv", "-o", "map")
    Path("new.csv").write_text("kind,x,y,far\nb,,,\n B ,,,\nz,1,2,TRUE\n,1,2,1\nz,,,\n")
    said = kohonen("predict", "map", "new.csv", "-o", "out.csv").stderr
    assert "count as missing: kind (2)" in said
    known = {"kind": ["b", None], "x": [np.nan, 1], "y": [np.nan, 2], "far": [None, True]}
    known = pd.DataFrame(known).astype({"kind": "category", "far": "boolean"})
    assert list(pd.read_csv("out.csv")["unit"]) == [*kr.load("map").predict(known).repeat(2), -1]


def test_cells_that_are_not_learned_come_back_as_typed_and_are_never_quoted(
    kohonen, predicted, frame
):
    others = {
        "month": pd.period_range("2020-01", periods=120, freq="M"),
        "wait": pd.Timedelta(90, "min"),
        "serial": 1234567890123456789 + np.arange(120),
        "phone": "+999 123 456 789",
        "diary": [f"private {i}" for i in range(120)],
    }
    frame.assign(**others).to_parquet("table.parquet")
    said = kohonen("train", "table.parquet", "-o", "map", "--exclude=phone", "--report=a.html")
    assert (
        b"private" not in said.stdout_bytes + Path("map").read_bytes() + Path("a.html").read_bytes()
    )
    first = predicted("map", "table.parquet")[0]
    assert [first[name] for name in others] == [
        "2020-01",
        "1:30:00",
        "1234567890123456789",
        "+999 123 456 789",
        "private 0",
    ]


def test_one_map_and_one_number_give_one_clustering(kohonen, predicted, frame):
    kohonen("train", "table.csv", "-o", "map", "--clusters", "6", "--rows", "rows.csv")
    trained = list(pd.read_csv("rows.csv")["cluster"])
    assert [int(row["cluster"]) for row in predicted("map", "table.csv", "--clusters=6")] == trained
    assert list(kr.load("map").predict_clusters(kr.read_table("table.csv"), 6)) == trained


def test_predict_points_out_a_run_of_nines(kohonen, frame):
    kohonen("train", "table.csv", "-o", "map")
    frame.assign(x=[-9999, *frame["x"][1:]]).to_csv("new.csv", index=False)
    assert "--missing: x=-9999" in kohonen("predict", "map", "new.csv").stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it has no /dev/stdout")
def test_a_dash_sends_the_rows_to_standard_output(kohonen, frame, capfd):
    kohonen("train", "table.csv", "-o", "map", "--rows", "-")
    assert capfd.readouterr().out.count("\n") == 121
    assert not Path("-").exists()


def test_a_model_replaces_only_a_model(kohonen, frame):
    Path("other.txt").write_text("a,b\n1,2\n")
    assert "is no model" in kohonen("train", "table.csv", "-o", "other.txt", status=1).stderr
    assert Path("other.txt").read_text() == "a,b\n1,2\n"
    for _ in range(2):
        kohonen("train", "table.csv", "-o", "map")
    assert "is a model" in kohonen("train", "table.csv", "-o", "b", "--rows=map", status=1).stderr


def test_predict_takes_models_made_in_python(kohonen, predicted, frame):
    model = kr.SOMClustering(4).fit(frame[["y", "x"]])
    model.save("clustering")
    assert [int(row["cluster"]) for row in predicted("clustering", "table.csv")] == list(
        model.labels_
    )
    kr.write_som_pak("chain.cod", kr.SOM.from_weights([[0, 0], [0, 20_000]]))
    rows = predicted("chain.cod", "table.csv", "--clusters", "1")
    assert [row["col"] == "1" for row in rows] == list(frame["kind"] == "c")
    kr.AVQ(2).fit(frame[["x", "y"]]).save("other")
    assert "no SOM" in kohonen("predict", "other", "table.csv", status=1).stderr


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_no_text_becomes_a_formula(kohonen, predicted, suffix):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-inf", "a\n=1", 'a";=1', "-1.5"]
    table = pd.DataFrame(
        {"=name": texts, "x": -(np.arange(10.0) ** 2), "few": [*"123456789", "=2"]}
    )
    getattr(table, f"to_{suffix}")(f"table.{suffix}", index=False)
    kohonen("train", f"table.{suffix}", "-o", "map", "--columns", "x")
    rows = predicted("map", f"table.{suffix}")
    assert [row["'=name"] for row in rows] == [f"'{t.strip(' ')}" for t in texts[:7]] + texts[7:]
    assert [float(row["x"]) for row in rows] == list(table["x"])
    assert rows[-1]["few"] == "'=2"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train table.csv -o table.csv", 1, "overwrite an input"),
        ("train table.csv -o map --report map", 1, "different files"),
        ("train table.csv -o other.csv", 1, "pass --rows"),
        ("train table.csv -o no/map", 1, "does not exist"),
        ("train table.csv -o map --shape 0x3", 2, "10x10"),
        ("train table.csv -o map --shape 2x2 --clusters 5", 1, "at most 4"),
        ("train table.csv -o map --rows rows.xlsx", 1, "written as CSV"),
        ("train table.csv -o map --separator ab", 1, "one ASCII character"),
        ("train table.csv -o map --encoding what", 1, "not a known"),
        ("predict table.csv table.csv", 1, "not a kohonen_rs model"),
    ],
)
def test_refusals_write_nothing(kohonen, frame, arguments, status, message):
    before = Path("table.csv").read_bytes()
    assert message in kohonen(*arguments.split(), status=status).stderr
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"table.csv": before}


@pytest.mark.parametrize(
    "command",
    ["train table.csv -o map --shape 2x2 --rows out.csv", "predict map table.csv -o out.csv"],
)
def test_ctrl_c_leaves_the_outputs_as_they_were(kohonen, frame, monkeypatch, command):
    def interrupt(cells):
        raise KeyboardInterrupt

    kohonen("train", "table.csv", "-o", "map")
    Path("out.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(table_answers, "row_lines", interrupt)
    assert "Aborted" in kohonen(*command.split(), status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_imports_nothing_heavy():
    code = (
        "import sys, kohonen_rs.cli.train, kohonen_rs.cli.predict; sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

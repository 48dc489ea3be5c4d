import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kohonen_rs.tables.reading import Options, delimited, open_table, read_table, source, spool
from kohonen_rs.tables.reading.features import gather_features

nan = np.nan
CLEAN = "name,width,mass\nAda,1.5,3750\nBo,-2.25,\nCy,1200.5,40\nDi,4,7\n"
VALUES = [[1.5, 3750], [-2.25, nan], [1200.5, 40], [4, 7]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def gather(tmp_path):
    def read(text, columns=(), exclude=(), label=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return gather_features(open_table(path, Options(**options)), columns, exclude, label)

    return read


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(source, "BATCH_CELLS", 1)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 4096)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        GERMAN,
        GERMAN.replace("1200", "1.200").replace("3750", "3.750"),
        GERMAN.replace("1200", "1\u00a0200"),
        GERMAN.replace("\n", ";;,,,\n") + ";;;;,,\n",
        GERMAN.replace(";", "\t"),
        CLEAN.replace("1200.5", '"1,200.5"').replace("3750", '"3,750"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
        CLEAN.replace(",\n", ", n/a\n"),
        CLEAN.replace(",\n", "\n"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("Ada", '"A,\n""da"""'),
        CLEAN.replace("Ada", ' "A, da"'),
        CLEAN.replace("name,", "").replace(",\n", ",NA\n").replace(",", " "),
        CLEAN + "Total,1203.75,3797\n",
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "Survey of 2024; first part\n\n" + CLEAN,
        '"Survey\nof 2024",,\n' + CLEAN,
        "Year,2024\n# from the lab\n" + CLEAN,
        "sep=;\n" + GERMAN,
        "Who,Size,\n" + CLEAN,
        "Survey, spring, north\n\n" + CLEAN,
    ],
)
def test_tables_as_people_save_them(gather, text):
    features = gather(text)
    assert features.names == ["width", "mass"]
    assert features.data_rows == 4
    assert_array_equal(features.values, VALUES)


@pytest.mark.parametrize("text", [CLEAN, GERMAN])
@pytest.mark.parametrize("title", ["", "Survey\n"])
def test_no_header_loses_no_row(gather, text, title):
    features = gather(title + text.split("\n", 1)[1])
    assert features.names == ["column 2", "column 3"]
    assert_array_equal(features.values, VALUES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n\n2.5\n", [[1], [2.5]]),
        ("a,b\n1,2\n", [[1, 2]]),
        ("1,2\n", [[1, 2]]),
        ("1,5;2,5\n3,5;4,5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("5,,\n1,2,4\n7,3,2\n", [[5, nan, nan], [1, 2, 4], [7, 3, 2]]),
        ("when,x\n2024-01-02 10:00,3\n2024-01-02 11:00,4\n", [[3], [4]]),
        ("name,x\nA B,3\nC D,4\n", [[3], [4]]),
        ("x,tags\n3,a;b\n4,c;d\n", [[3], [4]]),
        (",x\n0,5\n1,3\n2,9\n", [[5], [3], [9]]),
        ("x,x\n1,5\n2,3\n3,9\n", [[1, 5], [2, 3], [3, 9]]),
        ("name,x\nA,1\nB,2\nTotal,9\n", [[1], [2], [9]]),
    ],
)
def test_small_and_odd_tables(gather, text, expected):
    assert_array_equal(gather(text).values, expected)


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        ("a;b\n1,234;2\n5,678;3\n", "--decimal", {"decimal": ","}, [1.234, 2]),
        ("a;b\n1.234;2\n5.678;3\n", "--decimal", {"decimal": ","}, [1234, 2]),
        ("x\n1,5\n2,25\n", "--separator", {"separator": ";"}, [1.5]),
        ("0,1,2\n7,3,5\n4,4,1\n", "--header-row 1", {"header_row": 1}, [7, 3, 5]),
        ("land,2019,2020\nA,3,5\nB,4,1\n", "--header-row 0", {"header_row": 1}, [3, 5]),
        ("a,b\nmm,g\n1,2\n3,5\n", "--skip-row 2", {"skip_rows": (2,)}, [1, 2]),
        ("a,b\n1,?\n2,?\n3,5\n", r"--missing '\?'", {"missing": ("?",)}, [1, nan]),
        ("a,b\n1,inf\n3,5\n", "row 2 has 'inf'", {"missing": ("inf",)}, [1, nan]),
        ("a;b\n1,5;2.5\n3,5;4.5\n1,5;\n", "--decimal", {"exclude": ["b"]}, [1.5]),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [1, 2]),
        ("a\tb\n1\t2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [1, 2]),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has '5' outside", {"skip_rows": (3,)}, [1, 2]),
    ],
)
def test_the_message_names_the_option_that_settles_it(gather, text, message, options, first):
    with pytest.raises(ValueError, match=message):
        gather(text)
    assert_array_equal(gather(text, **options).values[0], first)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no data rows"),
        ("a,b\n", "no data rows"),
        ("a,b\nx,y\n", "no numeric column"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2.*quote"),
        ("name,x\nA,1,5\nB,2,5\n", "outside the table's columns"),
        ("a,b\n1,(2.5)\n3,(4)\n5,6\n", "'b' seems to write negative numbers"),
        ("a,b\n1,2.5-\n3,4-\n5,6\n", "'b' seems to write negative numbers"),
        ("1,oops,3\n4,5,6\n7,8,1\n", "row 1 has 'oops'"),
    ],
)
def test_refusals(gather, text, message):
    with pytest.raises(ValueError, match=message):
        gather(text)


def test_missing_codes_are_compared_as_numbers(gather):
    features = gather("a;b\n-200;1,5\n-200,0;-200\n3;-2000\n", missing=("-200",))
    assert_array_equal(features.values, [[nan, 1.5], [3, -2000]])
    assert (features.data_rows, features.first_unusable) == (3, [3])
    assert features.missing.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("Visit date", "45292 45301.5 44000", "dates"),
        ("created_at", "1704067200 1704067300 1604067200", "dates"),
        ("orderDate", "20240102 20240301 20231231", "dates"),
        ("customerID", "7001 12 7001", "identifiers"),
        ("price", "$12 $3.50 -$4", "with a unit"),
        ("length", "39.1 mm|40 mm|12 mm", "with a unit"),
        ("flowering date", "120 131 118", None),
        ("sales per day", "45292 45301 44000", None),
        ("Date of birth", "25292 15301 34000", "dates"),
        ("Revenue to date", "45292 45301 44000", None),
        ("Price at sale date", "45292 45301 44000", None),
        ("Height above datum", "4529.2 4530.1 4400", None),
        ("Valued at", "200000000 900000000 350000000", None),
        ("Day", "4529 4530 4400", None),
        ("pipe ID", "50 50 80 80 50", None),
        ("lipid", "7001 12 7001", None),
        ("pipe ID", "1.5 2 2.5", None),
    ],
)
def test_numbers_that_measure_nothing_are_left_out_with_the_reason(gather, name, cells, reason):
    rows = (f"{x},{cell}" for x, cell in enumerate(cells.split("|" if "|" in cells else " ")))
    text = "\n".join([f"x,{name}", *rows])
    features = gather(text)
    assert reason in features.left_out[name] if reason else features.names == ["x", name]
    if reason != "with a unit":
        assert gather(text, columns=[name]).names == [name]


@pytest.mark.usefixtures("small_batches")
def test_a_column_that_only_begins_like_dates_is_read_whole(gather):
    values = [*range(45_000, 45_900), 7]
    text = "\n".join(["x,date", *(f"0.5,{value}" for value in values)])
    assert_array_equal(gather(text).values[:, 1], values)


def test_choosing_columns(gather):
    assert gather(CLEAN, columns=["MASS,2"]).names == ["mass", "width"]
    labeled = gather(CLEAN, label="mass")
    assert labeled.left_out == {"name": "text, such as 'Ada' in row 2", "mass": "it is the label"}
    assert (labeled.label_names, labeled.label_codes.tolist()) == (
        ["3750", "40", "7"],
        [0, -1, 1, 2],
    )
    with pytest.raises(ValueError, match="'size' is none of its columns: name, width, mass"):
        gather(CLEAN, exclude=["size"])
    with pytest.raises(ValueError, match="row 2 has 'Ada'"):
        gather(CLEAN, columns=["name"])


@pytest.mark.parametrize("late", ["t,900,1", '"t\nu",900,1', "t,900", "t,900,1,,"])
@pytest.mark.usefixtures("small_batches")
def test_a_long_file_keeps_its_rows_and_their_numbers_when_it_turns_irregular(gather, late):
    lines = ["note,x,late", *(f"t,{i}," for i in range(900)), late, "", "t,901,2"]
    features = gather("\n".join(lines))
    assert isinstance(features.values, np.memmap)
    assert features.names == ["x", "late"]
    assert_array_equal(features.values[:, 0], range(902))
    assert features.values[-1, 1] == 2
    with pytest.raises(ValueError, match="row 905 has 'oops' in the numeric column 'x'"):
        gather("\n".join([*lines, "t,oops,3"]))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbooks(tmp_path):
    rows = [["Title"], [], [None, "a", "b"], [None, 1.234, "2,5"], [], [None, 3]]
    path = workbook(tmp_path / "a.XLSX", Cover=[["About", 2024]], Data=rows)
    assert_array_equal(read_table(path), [[1.234, 2.5], [3, nan]])
    workbook(path, One=rows, Two=[["c"], [1], [2]])
    with pytest.raises(ValueError, match="--sheet"):
        read_table(path)
    assert read_table(path, sheet="Two").to_dict("list") == {"c": [1, 2]}
    with pytest.raises(ValueError, match="formula in B3 has no saved result"):
        read_table(workbook(path, One=[["a", "b"], [1, 2], [3, "=A3"]]))


def test_parquet_types(tmp_path):
    columns = {
        "single": pa.array([-999.9, 1.5, 2], pa.float32()),
        "whole": [1, None, 7],
        "text": pa.array(["1.5", None, "NA"], pa.large_string()),
        "kind": pa.array(["1", "2", "1"]).dictionary_encode(),
        "nested": [[1], [2], []],
        "void": [None] * 3,
        "__index_level_0__": [4, 9, 2],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    features = gather_features(open_table(tmp_path / "a.parquet", Options(missing=("-999.9",))))
    assert features.names == ["single", "whole", "text"]
    assert_array_equal(features.values, [[nan, 1, 1.5], [1.5, nan, nan], [2, 7, nan]])


@pytest.mark.parametrize("dtype", [">f8", "f2", "u1", [("a", "f4"), ("b", ">i2")]])
def test_npy(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.array([(1, 2), (3, 4)], dtype, order="F"))
    assert_array_equal(read_table(tmp_path / "a.npy"), [[1, 2], [3, 4]])


@pytest.mark.parametrize("array", [np.zeros((2, 2, 2)), np.ones((2, 2), complex), np.array([{}])])
def test_an_npy_that_is_no_table(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match="not a"):
        read_table(tmp_path / "a.npy")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    (folder / "a.csv").write_text(CLEAN.replace("Ada", '"A,da"'))
    (folder / "a.dat").write_text("2\n#n a b\n1 x one\n2.5 3\n")
    FRAME.to_excel(folder / "a.xlsx", index=False)
    FRAME.to_parquet(folder / "a.parquet")
    np.save(folder / "a.npy", VALUES)
    return folder


@pytest.mark.parametrize("suffix", ["csv", "dat", "xlsx", "parquet", "npy"])
@settings(max_examples=60, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_damaged_file_gives_finite_numbers_or_an_error_that_names_it(samples, suffix, data):
    whole, path = (samples / f"a.{suffix}").read_bytes(), samples / f"damaged.{suffix}"
    at, cut = data.draw(st.integers(0, len(whole) - 1)), data.draw(st.booleans())
    patch = data.draw(st.binary(min_size=1, max_size=3))
    path.unlink(missing_ok=True)
    path.write_bytes(whole[:at] if cut else whole[:at] + patch + whole[at + len(patch) :])
    try:
        outcome = gather_features(open_table(path, Options())).values
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert path.name in outcome
    else:
        assert not np.isinf(outcome).any()
        assert not cut or suffix in ("csv", "dat")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text('12a.,;\t "\n\r-', max_size=30))
def test_any_text_gives_a_table_or_an_error_that_names_it(samples, text):
    (samples / "any.csv").write_text(text, newline="")
    try:
        outcome = read_table(samples / "any.csv")
    except ValueError as error:
        outcome = str(error)
    assert "any.csv" in outcome if isinstance(outcome, str) else outcome.size

import io
import re
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kohonen_rs.tables import spool
from kohonen_rs.tables.features import gather_features
from kohonen_rs.tables.reading import Options, delimited, open_table, read_table, source

nan = np.nan
CLEAN = "name,width,mass\nAda,1.5,3750\nBo,-2.25,\nCy,1200.5,40\nDi,4,7\n"
VALUES = [[1.5, 3750], [-2.25, nan], [1200.5, 40], [4, 7]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def gather(tmp_path):
    def read(text, columns=(), exclude=(), label=None, keep=(), **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return gather_features(
            open_table(path, Options(**options)), columns, exclude, label, keep=keep
        )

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
        "Survey, spring, north, all birds, wet\n" + CLEAN,
        "Operator,Bo\nGain,5\nRange,0.5\n" * 2 + "\n" + CLEAN,
        '# A 12" pipe, "open\n' * 300 + CLEAN,
        "# Made in the lab\n# " + CLEAN,
        "#" + CLEAN.replace("mass\n", "mass\n#-,m/s,g\n"),
        CLEAN.replace("Cy", "# after lunch\n# new, cold, dry, calm\nCy"),
        CLEAN.replace("Cy", "name,width,mass\nCy"),
        CLEAN.replace("Ada", "#ff0000").replace("Cy", "# of visits"),
        CLEAN.replace("Ada", "Lot 1").replace("Bo", "Lot 2").replace(",", "\t"),
        CLEAN.replace("name,", ""),
        CLEAN + "Source: the lab, 2024, north, wet\n",
        CLEAN + "Grand total (4),1203.75,3797\n\nLegend,,\n:,no figure,\n",
        CLEAN + "\nMean,300.9,1265.7\nMax,1200.5,3750\n",
        CLEAN.replace("Di", "Max"),
        CLEAN.replace("Di", "Max").replace("\n", "\r\r\n"),
        CLEAN + "Mean,300.94,1266\n",
        CLEAN + "Total,1203.75,3797\nAverage,300.9,1265.7\nSD,599.7,2151.5\n",
        CLEAN + "Min,-2.25,7\nMax,1200.5,3750\n",
        CLEAN + "Median,2.75,40\n",
        CLEAN + "Count,4\n",
        CLEAN + "Source: Census,2020\n",
        CLEAN + "__________\n",
        CLEAN.replace("mass\n", "mass\n,mm,g\n"),
        CLEAN.replace("mass\n", "mass\n[-],[m],kg/m3\n"),
        CLEAN.replace("mass\n", "mass\n----,-----,-\n"),
        "TOA5,north,1234\n" + CLEAN.replace("mass\n", "mass\nTS,Volts,Deg C\n,Min,Avg\n"),
        CLEAN.replace("mass\n", "mass\n,mm,g\n").replace("Cy", "\ufeffname,width,mass\n,mm,g\nCy"),
        "|"
        + CLEAN.replace("mass\n", "mass\n---,--:,---\n").replace(",", "|").replace("\n", "|\n|"),
        "latitude,longitude,height,offset,zone\n52.5,13.4,38,no,GMT\n\n" + CLEAN,
        CLEAN.replace(",\n", ",\\N\n"),
        CLEAN + "\nThe birds were weighed at dawn\n",
        "name     width  mass\nAda        1.5  3750\nBo       -2.25\nCy Li   1200.5    40\n"
        "Di           4     7\n",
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
        ("name,x\nA,1\nB,2\nC,6\nMean,4\n", [[1], [2], [6], [4]]),
        ("name,x\nA,1\nB,2\nC,6\nMax,1\n", [[1], [2], [6], [1]]),
        ("x,is\n1,mean\n2,low\n6,high\n3,mean\n", [[1], [2], [6], [3]]),
        (",0\n0,5.5\n1,3.5\n2,9\n", [[5.5], [3.5], [9]]),
        ('"a","b"\n"x",1,5\n"y",2,7\n', [[1, 5], [2, 7]]),
        ("Points,2\nModel,X1\nRate,0.5\n\ntime,volt\n" + "1,2\n" * 9, [[1, 2]] * 9),
    ],
)
def test_small_and_odd_tables(gather, text, expected):
    assert_array_equal(gather(text).values, expected)


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        ("a;b\n1,234;2\n5,678;3\n", "--decimal", {"decimal": ","}, [1.234, 2]),
        ("a;b\n1.234;2\n5.678;3\n", "--decimal", {"decimal": ","}, [1234, 2]),
        ("a;b\n2,5;1,360\n3;955\n", "'1,360' could", {"decimal": ","}, [2.5, 1.36]),
        ("0,1\n" + "3.5,2.5\n" * 5, "--header-row 1", {"header_row": 1}, [3.5, 2.5]),
        ("x\n1,5\n2,25\n", "--separator", {"separator": ";"}, [1.5]),
        ("0,1,2\n7,3,5\n4,4,1\n", "--header-row 1", {"header_row": 1}, [7, 3, 5]),
        ("land,2019\n" + "A,3.5\nB,4.1\n" * 3, "--header-row 0", {"header_row": 1}, [3.5]),
        ("a,b\nx,1,5\ny,2,7\n", "--decimal '.'", {"decimal": "."}, [1, 5]),
        ("a,b\nold,new\n1,2\n3,5\n", "--skip-row 2", {"skip_rows": (2,)}, [1, 2]),
        ("a,a,b,b\nh,w,h,w\n4,4,1,2\n7,6,3,5\n", "--skip-row 2", {"skip_rows": (2,)}, [1, 2]),
        ("n,812,807,833\n" + "x,1,2,4\ny,3,5,2\n" * 3, "--header-row 1", {"header_row": 1}, [4]),
        ("a,b\n1,?\n2,?\n3,5\n", r"--missing '\?'", {"missing": ("?",)}, [1, nan]),
        ("a,b\n1,inf\n3,5\n", "row 2 has 'inf'", {"missing": ("inf",)}, [1, nan]),
        ("a;b\n1,5;2.5\n3,5;4.5\n1,5;\n", "--decimal", {"exclude": ["b"]}, [1.5]),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [1, 2]),
        ("a\tb\n1\t2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [1, 2]),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has a cell outside", {"skip_rows": (3,)}, [1, 2]),
    ],
)
def test_the_message_names_the_option_that_settles_it(gather, text, message, options, first):
    with pytest.raises(ValueError, match=message):
        gather(text)
    assert_array_equal(gather(text, **options).values[0, -len(first) :], first)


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
        ("n,town,age\nA,Rome,lost\nB,Oslo,\nC,Bern,lost\n" + "D,Pisa,3\n" * 5, "row 2 has 'lost'"),
        ("n,rate\nA,#DIV/0!\nB,2\nC,3\n", "row 2 has '#DIV/0!'"),
        ("1,oops,3\n4,5,6\n7,8,1\n", "row 1 has 'oops'"),
    ],
)
def test_refusals(gather, text, message):
    with pytest.raises(ValueError, match=message):
        gather(text)


def table_of(tmp_path, lines, **options):
    (tmp_path / "table.txt").write_text("\n".join([*lines, ""]), "utf-8")
    return read_table(tmp_path / "table.txt", **options)


def noise(rows, columns, separator=","):
    values = np.random.default_rng(0).uniform(1, 9, (rows, columns)).round(2)
    return [separator.join(map(str, row)) for row in values]


@pytest.mark.parametrize(
    "names",
    [
        range(1960, 2020),
        [1990, 2000, 2015, 2019],
        [2020, 2019],
        [0, 1, 2],
        [0, 5, 10, 15],
        [400.1, 401.3, 402.4, 403.8, 405, 406.1, 407.4, 408.5, 409.9, 411],
        [1990, 2000, 2010, "mean"],
    ],
)
@pytest.mark.parametrize("titles", [[], ["Source,Some indicators", "", "Updated,2020-01-31", ""]])
def test_numbers_as_names(tmp_path, names, titles):
    rows = [f"Land {i},{row}" for i, row in enumerate(noise(20, len(names)))]
    frame = table_of(tmp_path, [*titles, ",".join(map(str, ["land", *names])), *rows])
    assert (list(frame), len(frame)) == (["land", *map(str, names)], 20)


def test_a_first_row_that_looks_like_names_is_data_under_a_header(tmp_path):
    assert len(table_of(tmp_path, ["a,b,c", "1990,2000,2010", *noise(20, 3)])) == 21


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("between_names", [" ", ","])
def test_the_header_of_savetxt(tmp_path, separator, between_names):
    header = "Measured at dawn\n" + between_names.join(["mass", "speed", "height"])
    np.savetxt(tmp_path / "a.txt", VALUES[2:] @ np.eye(2, 3), "%g", separator, header=header)
    assert read_table(tmp_path / "a.txt").to_dict("list") == {
        "mass": [1200.5, 4],
        "speed": [40, 7],
        "height": [0, 0],
    }


@pytest.mark.parametrize("names", ["# time (s), speed (m/s)", "% time (s)   speed (m/s)"])
def test_commented_names_keep_their_units(tmp_path, names):
    assert list(table_of(tmp_path, [names, *noise(9, 2, " ")])) == ["time (s)", "speed (m/s)"]


def test_subtotals_go_with_a_grand_total_at_either_end(tmp_path):
    north, south = ["a,1,2", "b,2,2", "c,4,2"], ["d,8,2", "e,16,2", "f,32,2"]
    grouped = [*north, "North total,7,6", *south, "South total,56,6"]
    for rows in [*grouped, "Grand total,63,12"], ["Total,63,12", *north, *south]:
        assert list(table_of(tmp_path, ["name,x,y", *rows])["name"]) == list("abcdef")
    assert len(table_of(tmp_path, ["name,x,y", "Total,5,13", *north, *south])) == 7


def test_a_calculation_in_the_margin_is_not_learned(gather):
    features = gather("x,y,,\n1,2,,4.5\n" + "3,5,,\n" * 4)
    assert features.names == ["x", "y"]
    assert "no name" in features.left_out["column 3"]


def test_a_last_row_with_only_a_category_is_data(tmp_path):
    assert len(table_of(tmp_path, ["x,y,kind", "1,2,a", "3,5,b", "", ",,b"])) == 3


def test_columns_between_blanks(tmp_path):
    doubled = [row.replace("\t", "\t\t", i % 2) for i, row in enumerate(noise(9, 3, "\t"))]
    assert table_of(tmp_path, ["# Gaps are filled", *doubled]).count().to_dict() == {
        f"column {i}": 9 for i in (1, 2, 3)
    }
    cars = table_of(tmp_path, [f'{row}\t"small car"' for row in noise(9, 3, "   ")])
    assert cars.iloc[0, 3] == "small car"
    aligned = table_of(
        tmp_path,
        ["top speed   b   c", "      1.5   2   3", "      2.5       4", "      3.5   1   7"],
    )
    assert_array_equal(aligned[["top speed", "b", "c"]], [[1.5, 2, 3], [2.5, nan, 4], [3.5, 1, 7]])


@pytest.mark.parametrize("rows", [9, 3000])
@pytest.mark.usefixtures("small_batches")
def test_a_table_runs_to_its_last_row_of_data(tmp_path, rows):
    lines = ["group,a,b", *(f"{('Male', 'Female', 'Total')[i % 3]},{i + 1},2" for i in range(rows))]
    assert len(table_of(tmp_path, lines)) == rows
    assert len(table_of(tmp_path, [*lines, "", "Male,5", "Saint Kitts and Nevis,,"])) == rows + 2
    assert len(table_of(tmp_path, [*lines, f"Mean,{(rows + 1) / 2},2", "SD,1,0"])) == rows
    for name in "Total", "":
        totals = f"{name},{rows * (rows + 1) // 2},{2 * rows}"
        frame = table_of(tmp_path, [*lines, totals, "", *["A note, as it were"] * 40])
        assert len(frame) == rows
        assert f"left out as totals or statistics: row {rows + 2}" in frame.attrs["notes"]
        assert any("notes under the table" in n and "35 more" in n for n in frame.attrs["notes"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1234567890123456789", "5"], [1234567890123456789, 5]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["123456789012345678901", "5"], ["123456789012345678901", "5"]),
        (["01234", "99501"], ["01234", "99501"]),
        (["045", "270"], [45, 270]),
        (["1e20", "5"], [1e20, 5]),
        (["TRUE", "false"], [True, False]),
        (["x" * 200_000, "y"], ["x" * 200_000, "y"]),
    ],
    ids=lambda cells: str(cells[0])[:20],
)
def test_cells_keep_their_digits(tmp_path, cells, expected):
    column = table_of(tmp_path, ["a,b", *(f"1.5,{cell}" for cell in cells)])["b"]
    assert [None if pd.isna(cell) else cell for cell in column.tolist()] == expected


def test_a_missing_code_for_one_column(tmp_path):
    lines = ["wind speed,bearing", "99.0,99", "3,?", "5,7"]
    frame = table_of(tmp_path, lines, missing={"Wind_Speed": 99, "bearing": ["?", 7]})
    assert_array_equal(frame, [[nan, 99], [3, nan], [5, nan]])
    with pytest.raises(ValueError, match="--missing 'gust' is none of its columns"):
        table_of(tmp_path, lines, missing={"gust": 99})


@pytest.mark.parametrize(
    ("others", "code", "stops"),
    [
        ("1 5 8", "-9999", True),
        ("1 5 8", "99.9", True),
        ("1 5 8 -999", "999", True),
        ("0 50000 9", "-9999", True),
        ("1 2 5", "-9", True),
        ("1 2 5", "-999.25", True),
        ("1 2 5 -999", "-8888", True),
        ("0 70 40", "99", False),
        ("990 1030 1001", "999", False),
        ("1 5 8", "9998", False),
    ],
)
def test_training_stops_at_a_run_of_nines_far_from_the_rest(gather, tmp_path, others, code, stops):
    text = "\n".join(["a,b", *(f"0.5,{cell}" for cell in [code, *others.split()])])
    if stops:
        with pytest.raises(ValueError, match=f"b={code}") as caught:
            gather(text)
        assert all(option in str(caught.value) for option in ("--missing", "--keep"))
    keep = (f"b={code}", "-999") * stops
    assert gather(text, keep=keep).values[0, 1] == float(code)
    assert read_table(tmp_path / "table.csv")["b"][0] == float(code)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("plan", ["b", " a", "a ", "", "NA", "b"] * 5 + ["typo"], ["a", "b"]),
        ("size", ["S", "7", "M"] * 4, ["7", "M", "S"]),
        ("plan", [f"p{i // 2}" for i in range(20)], "seldom repeat"),
        ("plan", ["fine"] * 20 + ["good"] * 20 + list("abcdefgh"), "seldom repeat"),
        ("plan", [f"p{i % 70}" for i in range(700)], "over 60"),
        ("plan", ["a" * 90, "b"] * 5, "free text"),
        ("plan", ["a"] * 9, "single value"),
        ("userid", ["ada", "bo"] * 5, "identifiers"),
        ("student", ["Yes", "No"] * 5, ["No", "Yes"]),
        ("name", ["Ada", "Bo"] * 5, "identifiers"),
        ("notes", ["12", "13", "call back"] * 5, "free text"),
        ("contact", ["a@example.org", "b@example.org"] * 5, "identifiers"),
        ("line", ["+1 202 555 0100", "+1 202 555 0101"] * 5, "identifiers"),
        ("ticket", [f"{'PC ' * (i % 4 == 0)}{1000 + i}" for i in range(20)], "seldom repeat"),
        ("children", ["0", "1", "2", "3+"] * 4, ["0", "1", "2", "3+"]),
        ("term", ["1 year", "2 years"] * 4, ["1 year", "2 years"]),
        ("patientID", ["P1", "P2"] * 5, "identifiers"),
        ("when", ["2024-01-02", "2024-01-03"] * 5, "dates"),
        ("when", ["18.00.00", "19.00.00"] * 5, "times"),
    ],
)
def test_text_with_a_few_repeated_values_is_a_category(gather, name, cells, expected):
    features = gather("\n".join([f"x,{name}", *(f"1.5,{cell}" for cell in cells)]))
    if isinstance(expected, str):
        assert expected in features.left_out[name]
        return
    assert features.encoding.categories == {1: expected}
    codes = [expected.index(c.strip()) if c.strip() in expected else nan for c in cells]
    assert_array_equal(features.values[:, 1], codes)


def test_a_value_that_is_once_spelled_otherwise_is_that_value(gather):
    features = gather("\n".join(["x,sex", *["1,male", "1,female"] * 15, "1,MALE.", "1,other"]))
    assert_array_equal(features.values[-2:, 1], [1, nan])
    assert "values that occur only once count as missing: sex (1)" in features.describe()


@pytest.mark.usefixtures("small_batches")
def test_columns_that_show_their_kind_late(gather):
    rows = [
        f"t{i // 9},{i},{'ab'[i // 500]},{'xy'[i % 2] * (i > 900)},{i % 2 > 0}" for i in range(1000)
    ]
    features = gather("\n".join(["many,x,sorted,late,flag", "t0,,,,", *rows]), label="many")
    assert features.encoding.categories == {1: ["a", "b"], 2: ["x", "y"]}
    assert (features.encoding.booleans, features.first_unusable) == ([3], [2])
    assert_array_equal(features.values[[0, -1]], [[0, 0, nan, 0], [999, 1, 1, 1]])
    assert (features.label.iloc[-1], features.row_numbers[-1]) == ("t111", 1002)
    assert_array_equal(
        gather("\n".join(["many,x,sorted,late,flag", *rows])).values, features.values
    )


@pytest.mark.parametrize("name", ["a.fcs", "a.tif", "a.sav", "a.csv"])
def test_a_binary_file_is_not_told_to_name_an_encoding(tmp_path, name):
    (tmp_path / name).write_bytes(b"FCS3.0" + bytes(range(256)) * 9)
    with pytest.raises(ValueError, match="cannot be read as a table; export it"):
        read_table(tmp_path / name)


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
        ("CUSTOMERID", "7001 12 7001", "identifiers"),
        ("subject_id", "1 1 1 2 2", "identifiers"),
        ("order no", "7001 12 7003", "identifiers"),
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
    assert labeled.left_out == {
        "name": "identifiers or free text",
        "mass": "it is the label",
    }
    assert_array_equal(labeled.label, [3750, nan, 40, 7])
    assert list(gather(CLEAN.replace(",7", ",none yet"), label="3").label.cat.codes) == [
        0,
        -1,
        1,
        2,
    ]
    with pytest.raises(ValueError, match="'size' is none of its columns: name, width, mass"):
        gather(CLEAN, exclude=["size"])
    with pytest.raises(ValueError, match="'name', but it holds text whose values seldom repeat"):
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


def test_formulas_with_a_placeholder_for_their_result(tmp_path):
    for result in 0, 2:
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["a", 0, 1])
            sheet.write("B1", "b")
            sheet.write_formula("B2", "=A2*2")
            sheet.write_formula("B3", "=A3*2", value=result)
        if result:
            assert read_table(tmp_path / "a.xlsx")["b"].tolist() == [0, 2]
        else:
            with pytest.raises(ValueError, match="formula in B2"):
                read_table(tmp_path / "a.xlsx")


def test_strict_open_xml_and_text_that_is_called_xls(tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False)
    with ZipFile(tmp_path / "a.xlsx") as usual, ZipFile(tmp_path / "strict.xlsx", "w") as strict:
        for name in usual.namelist():
            old = rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006"
            strict.writestr(name, re.sub(old, rb"purl.oclc.org/ooxml/\1", usual.read(name)))
    FRAME.to_csv(tmp_path / "text.xls", sep="\t", index=False)
    for name in "strict.xlsx", "text.xls":
        assert_array_equal(read_table(tmp_path / name)[["width", "mass"]], VALUES)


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

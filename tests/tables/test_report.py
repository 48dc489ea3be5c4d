"""The report, as a file and in a real browser."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import kohonen_rs as kr
from kohonen_rs.tables.report import Report

RNG = np.random.default_rng(0)
GROUP = np.repeat([0, 1, 2], [300, 200, 100])
TABLE = pd.DataFrame(
    {
        "income": RNG.normal(1000 + 4000 * (GROUP == 1), 500),
        "age": RNG.normal(30 + 40 * (GROUP == 2), 12),
        "plan": pd.Categorical(np.array(["basic", "plus", "pro"])[GROUP]),
        "paper": GROUP == 2,
    }
)
EXTRA = TABLE.assign(who=[f"person {i}" for i in range(600)], spent=10.0 * GROUP, left=GROUP == 1)


@pytest.fixture(scope="module")
def som():
    return kr.SOM((8, 6), topology="hexagonal", scale="robust", random_state=0).fit(TABLE)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("the report was not tested in a browser; install Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page's HTML, and fails if it complains or fetches anything."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("console", lambda message: message.type != "error" or trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))

    def show(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
    page.close()
    assert trouble == []


def clusters_of(report, count):
    data = json.loads(re.search(r'id="data">(.*?)</script>', report.html)[1])
    return next(cut["clusters"] for cut in data["cuts"] if len(cut["clusters"]) == count)


def test_clusters_are_described_by_numbers_and_categories(som):
    clusters = clusters_of(kr.report(som, EXTRA, label="spent"), 3)
    assert [(c["rows"], c["share"]) for c in clusters] == [
        ("300", "50%"),
        ("200", "33%"),
        ("100", "17%"),
    ]
    income = TABLE.income[GROUP == 1].mean()
    assert clusters[1]["line"] == f"High income ({income:.0f}); plan is plus (100%)."
    assert "paper is True (100%)" in clusters[2]["line"]
    assert clusters[1]["figures"][::2] == [f"{income:.0f}", "plus 100%"]
    assert [float(c["label"].removeprefix("mean ")) for c in clusters] == [0, 10, 20]


@pytest.mark.parametrize("label", ["left", EXTRA.left, list(EXTRA.left), pl.Series(EXTRA.left)])
def test_a_label_that_is_no_number_shows_as_classes(som, label):
    clusters = clusters_of(kr.report(som, pl.from_pandas(EXTRA), label=label), 3)
    assert [c["label"] for c in clusters] == ["False 100%", "True 100%", "False 100%"]


def test_a_bad_label_is_named(som):
    for label in "absent", [1, 2], np.zeros((600, 2)), 5:
        with pytest.raises(ValueError, match="label"):
            kr.report(som, TABLE, label=label)


def test_the_page_holds_no_rows_and_names_the_unusual_ones(som):
    table = EXTRA.copy()
    table.loc[123, "age"] = 987654
    html = kr.report(som, table).html
    assert re.search(r"<tbody><tr><td>123<td>[\d.,]+<td>age", html)
    assert "person" not in html
    assert not re.search("987,?654", html)


def test_it_says_what_kind_of_clusters_they_are(som):
    cloud = RNG.normal(size=(2000, 3))
    assert "are <b>natural groups</b>" in kr.report(som, TABLE).html
    assert "are <b>segments</b>" in kr.report(kr.SOM(random_state=0).fit(cloud), cloud).html


def test_a_large_map_makes_a_small_page(tmp_path):
    X = RNG.lognormal(size=(3000, 50))
    kr.report(kr.SOM((50, 50), epochs=1).fit(X), X, tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 2_000_000


def test_the_number_of_clusters_moves_borders_and_profiles(som, opened):
    page = opened(kr.report(som, TABLE, n_clusters=3).html)
    before = page.get_attribute("#borders", "d")
    assert page.locator("#clusters li").count() == 3
    page.press("#count", "ArrowRight")
    sizes = np.bincount(som.predict_clusters(TABLE, 4))
    titles = page.locator("#clusters b").all_inner_texts()
    assert [int(re.search(r": (\d+) row", title)[1]) for title in titles] == sizes.tolist()
    assert page.locator("#profiles thead th").count() == 4 + 2
    assert page.get_attribute("#borders", "d") != before


def test_a_unit_is_found_by_pointer_and_by_keyboard(som, opened):
    page, unit = opened(kr.report(som, TABLE).html), 3 * 6 + 2
    box = page.locator("#map canvas").bounding_box()
    down, across = som.lattice_.positions()[unit]
    zoom = box["width"] / 6.5
    page.mouse.move(box["x"] + (across + 0.5) * zoom, box["y"] + (down + 0.577) * zoom)
    assert f"Unit {unit} (row 3, col 2): {som.hits(TABLE)[3, 2]} row" in page.inner_text("#unit")
    income, _, plan, _ = page.locator("#planes .value").all_inner_texts()
    assert float(income.replace(",", "")) == pytest.approx(som.to_frame().income[unit], abs=1)
    assert plan.startswith(som.to_frame().plan[unit])
    assert page.locator("#planes use[href='#mark'].mark").count() == 4
    page.press("#map", "ArrowDown")
    assert page.inner_text("#unit").startswith(f"Unit {unit + 6} ")


def test_the_map_takes_the_colors_of_a_column(opened):
    line = np.arange(3.0)[:, None]
    page = opened(kr.report(kr.SOM.from_weights(line), line).html)
    page.press("#planes button", "Enter")
    colors = page.eval_on_selector(
        "#map canvas",
        """(canvas) => [9, canvas.width - 9].map(
            (x) => [...canvas.getContext("2d").getImageData(x, 9, 1, 1).data])""",
    )
    assert colors == [[68, 1, 84, 255], [253, 231, 36, 255]]
    assert page.inner_text("#caption") == "feature 0"


def test_text_stays_text_also_in_a_notebook(opened):
    markup = '</script><img src=x onerror=alert(1)><!--"{0}'
    kinds = pd.Categorical([markup, "雷"] * 5)
    table = pd.DataFrame({markup: np.arange(10.0), "kind": kinds})
    som = kr.SOM((2, 2), scale="standard").fit(table)
    label = pd.Series(kinds, name=markup)
    report = kr.report(som, table, label=label, title=markup, notes=[markup], n_clusters=2)
    for html, frame in (report.html, 0), (report._repr_html_(), 1):
        shown = opened(html).frames[frame]
        assert shown.locator("img").count() == 0
        assert shown.inner_text("h1") == f"Map of {markup}"
        assert shown.locator("#planes b").first.inner_text() == markup
        assert f"kind is {markup}" in shown.inner_text("#clusters")


def test_it_fits_a_phone(som, opened):
    page = opened(kr.report(som, TABLE, n_clusters=12).html)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_command_counts_rows_as_the_file_does(kohonen):
    table = EXTRA.copy()
    table.loc[123, "age"] = 4321
    table.to_csv("table.csv", index=False)
    kohonen("train", "table.csv", "-o", "map", "--label=spent", "--clusters=3", "--report=a.html")
    report = Report(Path("a.html").read_text("utf-8"))
    assert re.search(r"<tbody><tr><td>125<td>[\d.,]+<td>age", report.html)
    assert all(cluster["label"].startswith("mean ") for cluster in clusters_of(report, 3))
    assert "left out column &#x27;who&#x27;" in report.html
    assert "person" not in report.html


def test_an_empty_column_and_a_single_cell_show_nothing(opened):
    table = TABLE.assign(empty=np.nan, once=np.where(TABLE.index == 7, 4321.0, np.nan))
    page = opened(kr.report(kr.SOM((4, 4), scale="robust").fit(table), table).html)
    assert page.locator("#planes button").count() == 6
    assert "4321" not in page.inner_text("#profiles") + page.inner_text("#clusters")

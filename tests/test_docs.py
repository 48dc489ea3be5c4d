"""The README and the docs: every code sample runs, and every link leads somewhere."""

import inspect
import operator
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import kohonen_rs as kr

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples(page)], ids=lambda page: page.name
)
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {}
    for sample in samples(page):
        exec(compile(sample, page.name, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    names = [*kr.__all__, *dir(kr.plot), *kr.codec.__all__]
    assert [name for name in names if not re.search(rf"\b{name}\b", reference)] == []


def test_the_reference_shows_arguments_as_they_are_passed():
    calls = re.findall(r"`([\w.]+)\((.*?)\)`", (ROOT / "docs/api.md").read_text("utf-8"))
    checked = 0
    for name, arguments in calls:
        home = next((home for home in (kr, kr.SOM) if hasattr(home, name.split(".")[0])), None)
        if home is None:
            continue
        parameters = inspect.signature(operator.attrgetter(name)(home)).parameters
        before, _, after = re.sub(r"\(.*?\)|\*\*\w+|\.\.\.", "", arguments).partition("*")
        positional, keywords = (re.findall(r"(?:^|, )(\w+)", part) for part in (before, after))
        assert positional == [each for each in parameters if each != "self"][: len(positional)], (
            name
        )
        assert all(parameters[each].kind.name == "KEYWORD_ONLY" for each in keywords), name
        checked += 1
    assert checked > 30


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_rows_of_a_table_have_the_cells_of_its_header(page):
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text("utf-8"), re.M):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table

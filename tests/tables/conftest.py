import csv
import io

import matplotlib
import pytest
from click.testing import CliRunner

from kohonen_rs.cli import main

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    from matplotlib import pyplot

    yield
    pyplot.close("all")


@pytest.fixture
def kohonen(tmp_path, monkeypatch):
    """Run a command in a temporary folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def predicted(kohonen):
    """The rows that `kohonen predict` prints, as dicts."""
    return lambda *arguments: list(
        csv.DictReader(io.StringIO(kohonen("predict", *arguments).stdout, newline=""))
    )

"""Each example runs in an empty folder, and shows what it claims to."""

import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("Agg")

EXAMPLES = Path(__file__).parents[1] / "examples"
CLAIMS = {
    "anomalies": lambda v: v["found"] > 0.9 and v["false_alarms"] < 0.03,
    "clustering": lambda v: v["agreement"] > 0.6,
    "colors": lambda v: v["after"] < v["before"] / 2,
    "gallery": lambda v: all(ax.has_data() for ax in v["grid"].ravel()),
    "missing_values": lambda v: v["by_map"] < 0.7 * v["by_mean"],
    "phonemes": lambda v: v["accuracy"] > 0.9,
    "texts": lambda v: v["purity"] > 0.65 and any("filter" in name for name in v["names"]),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    pyplot.close("all")
    assert CLAIMS[name](variables)
    assert all(picture.name in variables["__doc__"] for picture in tmp_path.iterdir())

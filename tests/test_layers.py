"""The package's imports run one way, and its lazy names are the ones that type checkers see."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import kohonen_rs as kr

PACKAGE = Path(kr.__file__).parent
LAYERS = [
    "_core",
    "support",
    "data",
    "learning",
    "clusters",
    "estimators",
    "surface",
    "scenes",
    "segmentation",
    "codec",
    "plot",
    "tables",
    "cli",
    "__init__ __main__",
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer.split()}
FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(module):
    """The package's modules that one imports anywhere in its text."""
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "kohonen_rs":
            parent = node.module.partition(".")[2]
            for alias in node.names:
                child = f"{parent}.{alias.name}".lstrip(".")
                yield child if child in FILES or not parent else parent


def test_a_part_imports_only_from_lower_layers():
    links = {(m.split(".")[0], other.split(".")[0]) for m in FILES for other in imported_by(m)}
    assert [(a, b) for a, b in links if a != b and RANK[b] >= RANK[a]] == []


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: set(imported_by(module)) for module in FILES})
    assert set(order.static_order()) >= set(FILES)


@pytest.mark.parametrize("package", [kr, kr.plot], ids=["kohonen_rs", "plot"])
def test_every_lazy_name_loads(package):
    assert all(getattr(package, name) for name in package.__all__)


def test_only_the_estimators_import_scikit_learn():
    code = """
import sys
import kohonen_rs as kr
kr.winners, kr.segment, kr.codec.encode, kr.read_table
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)

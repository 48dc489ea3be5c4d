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
    "_core blas checks lazy",
    "geometry data",
    "io search",
    "training analysis",
    "models range_image",
    "estimators surface scenes codec",
    "segmentation",
    "plot",
    "table_map",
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
def test_lazy_names_are_typed(package):
    nodes = ast.walk(ast.parse(Path(package.__file__).read_text("utf-8")))
    typed = {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}
    assert typed == set(package.__all__) - {"__version__", "simd_level"}
    assert all(getattr(package, name) for name in typed)


def test_the_table_commands_do_not_wait_for_scikit_learn(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n3,5\n4,1\n")
    code = """
import sys
from kohonen_rs.cli import main
main("train a.csv -o map".split(), standalone_mode=False)
main("predict map a.csv -o b.csv".split(), standalone_mode=False)
assert not {"sklearn", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)

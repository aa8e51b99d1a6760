"""Imports point one way, and the heavy libraries load only where they are needed."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin

SOURCE = Path(nearkin.__file__).parent
LAYERS = [
    "cli",
    "report",
    "evaluation",
    "saving",
    "files",
    "tables",
    "estimators",
    "voting",
    "distributed",
    "search",
    "kernels",
]
MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path for path in SOURCE.glob("*/**/*.py")
}


def imports(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_layers_import_only_downwards():
    upward = [
        (module, name)
        for module in MODULES
        for name in imports(module)
        if name in MODULES and LAYERS.index(name.split(".")[1]) < LAYERS.index(module.split(".")[1])
    ]
    assert upward == []


def test_modules_form_no_cycle():
    graph = {module: set(imports(module)) & MODULES.keys() for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_kernels_import_numba():
    users = {
        module.split(".")[1]
        for module in MODULES
        for name in imports(module)
        if name.startswith(("numba", "llvmlite"))
    }
    assert users == {"kernels"}


def test_nothing_private_or_searching_comes_from_scikit_learn():
    names = {name for module in MODULES for name in imports(module) if name.startswith("sklearn")}
    assert [name for name in names if "._" in name or name.startswith("sklearn.neighbors")] == []


@pytest.mark.parametrize("arguments", [["-c", "import nearkin"], ["-m", "nearkin", "--help"]])
def test_starting_loads_no_heavy_library(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    loaded = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert "nearkin" in loaded
    assert not loaded & {"numba", "sklearn", "numpy"}

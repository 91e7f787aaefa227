"""Imports point down through the packages, and no modules import each other in a cycle."""

import ast
from graphlib import TopologicalSorter

import pytest

from tests.conftest import REPOSITORY

# A package may import those after it.
ORDER = [
    *("cli", "workflow", "demo", "report", "inspection", "crosscheck", "engine", "inference"),
    *("visualization", "checkpoint"),
    *("config", "evaluation", "solver", "methods", "labellers", "meta_arch", "data", "detectors", "adaptation"),
    *("layers", "ops", "runtime"),
]
ROOT = REPOSITORY / "projects"


def imported_names(path, package):
    """The dotted names in all of a file's import statements, also those inside functions."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            module = ".".join(filter(None, [*base, node.module]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """For each module in a package of aqt, the modules of aqt that it imports."""
    paths = {}
    for path in ROOT.glob("aqt/*/**/*.py"):
        paths[".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")] = path
    graph = {}
    for module, path in paths.items():
        graph[module] = set()
        for name in imported_names(path, path.parent.relative_to(ROOT).parts):
            imported = name if name in paths else name.rpartition(".")[0]
            if imported in paths:
                graph[module].add(imported)
            elif "aqt" in (name, imported):  # Its lazy names lead to any package.
                assert module.startswith("aqt.cli"), f"{module} imports {name}"
    return graph


def package_of(module):
    return module.split(".")[1]


def test_imports_point_down(imports):
    assert set(map(package_of, imports)) == set(ORDER)
    upward = [
        f"{module} imports {imported}"
        for module, its_imports in imports.items()
        for imported in its_imports
        if ORDER.index(package_of(imported)) < ORDER.index(package_of(module))
    ]
    assert upward == []


def test_no_modules_form_a_cycle(imports):
    TopologicalSorter(imports).prepare()


def test_visualization_cannot_reach_a_model(imports):
    used = {package_of(name) for module in imports if package_of(module) == "visualization" for name in imports[module]}
    assert used <= {"visualization", "data", "layers", "runtime"}

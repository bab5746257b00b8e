import ast
import subprocess
import sys
from pathlib import Path

import pytest

import skoutlier

PACKAGE = Path(skoutlier.__file__).parent
GROUND = "_core", "_numba"


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "skoutlier.<relative>" if node.level else node.module
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", GROUND)
def test_the_ground_imports_nothing_above_it(folder):
    allowed = tuple(f"skoutlier.{name}." for name in GROUND)
    ours = [
        (path.name, name)
        for path in (PACKAGE / folder).rglob("*.py")
        for name in imported_names(path)
        if name.split(".")[0] == "skoutlier"
    ]
    assert ours
    assert [(file, name) for file, name in ours if not name.startswith(allowed)] == []


def test_importing_the_package_loads_no_library():
    code = "import skoutlier, sys; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=PACKAGE.parent)


def test_submodules_are_attributes_but_stay_out_of_a_star_import():
    assert skoutlier.metrics.__name__ == "skoutlier.metrics"
    assert "export" in dir(skoutlier) and "export" not in skoutlier.__all__
    assert all(callable(getattr(skoutlier, name)) for name in skoutlier.__all__)

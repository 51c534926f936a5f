import ast
import subprocess
import sys
from pathlib import Path

import pytest

import foretrain

ORDER = "cli report models netsearch forecast difficulty ensemble runs engine nets data core".split()  # noqa: SIM905
SOURCE = Path(foretrain.__file__).parent


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(start + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "foretrain" and len(name) > 1)


def test_imports_point_down_the_layout():
    upward = {
        (path.relative_to(SOURCE).as_posix(), target)
        for place, package in enumerate(ORDER)
        for path in (SOURCE / package).rglob("*.py")
        for target in imported_packages(path)
        if target not in ORDER[place:]
    }
    assert upward == {("core/result.py", "report")}  # for notebooks and `print`


@pytest.mark.parametrize(
    "names", ["foretrain.cli", "foretrain.forecast.estimate, foretrain.report.views.forecast"]
)
def test_help_and_cached_forecasts_import_nothing_heavy(names):
    script = f"import sys, {names}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "scipy", "sklearn", "matplotlib", "pyarrow"} & set(loaded.split())


def test_every_public_name_loads():
    assert all(getattr(foretrain, name) is not None for name in foretrain.__all__)

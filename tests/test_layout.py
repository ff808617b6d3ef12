import ast
import subprocess
import sys
from pathlib import Path

import multinomial

PACKAGE = Path(multinomial.__file__).parent
LAYERS = [
    "errors limits progress keywords",
    "core",
    "formula",
    "data",
    "fitting",
    "inference",
    "report",
    "results",
    "model",
    "alternatives comparison splitting paper sklearn",
    "plot datasets",
    "__init__",
    "cli",
    "__main__",
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}


def imports():
    """Yield (importing part of the package, imported module), apart from type-only imports."""
    for path in PACKAGE.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        tree.body = [n for n in tree.body if "TYPE_CHECKING:" not in ast.unparse(n)[:20]]
        owner = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                yield from ((owner, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((owner, alias.name) for alias in node.names)


def test_imports_point_one_way():
    ours = [
        (owner, name.split(".")[1]) for owner, name in imports() if name.startswith("multinomial.")
    ]
    assert len(ours) > 100
    assert not {(a, b) for a, b in ours if RANK.get(b, RANK["__init__"]) > RANK[a]}


def test_only_the_formula_layer_imports_formulaic():
    assert {owner for owner, name in imports() if name.startswith("formulaic")} == {"formula"}


def test_importing_and_fitting_load_no_optional_dependency():
    script = (
        "import sys, multinomial as mn\n"
        "mn.multinom('party ~ age', mn.datasets.load('election')).summary()\n"
        "print([m for m in ('matplotlib', 'docx', 'openpyxl', 'sklearn', 'dask', 'polars', "
        "'pyreadstat', 'rdata', 'xlrd') "
        "if m in sys.modules])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[]"

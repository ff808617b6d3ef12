import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import multinomial

PACKAGE = Path(multinomial.__file__).parent
LAYERS = [
    "errors limits progress text",
    "keywords",
    "numerics",
    "formula",
    "files",
    "data",
    "models",
    "fitting",
    "inference",
    "effects imputation",
    "diagnostics selection describe",
    "validation",
    "output",
    "storage",
    "results",
    "api ensembles sklearn plot datasets",
    "__init__",
    "cli",
    "__main__",
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}


MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports():
    """Yield (module, what it imports), with imports inside functions and those for typing."""
    for module, path in MODULES.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from ((module, name if name in MODULES else node.module) for name in names)
            elif isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)


def part(module):
    return f"{module}.__init__".split(".")[1]


def test_imports_point_one_way():
    ours = {(part(a), part(b)) for a, b in imports() if b in MODULES}
    assert len(ours) > 50
    assert not {(a, b) for a, b in ours if a != b and RANK[b] >= RANK[a]}


def test_no_modules_import_each_other():
    graph = graphlib.TopologicalSorter()
    for module, imported in imports():
        graph.add(module, imported)
    assert set(graph.static_order()) >= {"multinomial.api"}  # a cycle raises an error


def test_only_the_formula_layer_imports_formulaic():
    assert {part(owner) for owner, name in imports() if name.startswith("formulaic")} == {"formula"}


def printed(script):
    """Run a script in a new process, where nothing is imported yet."""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


def test_importing_and_fitting_load_no_optional_dependency():
    script = (
        "import sys, multinomial as mn\n"
        "mn.multinom('party ~ age', mn.datasets.load('election')).summary()\n"
        "print([m for m in ('matplotlib', 'docx', 'openpyxl', 'sklearn', 'dask', 'polars', "
        "'pyreadstat', 'rdata', 'xlrd') "
        "if m in sys.modules])"
    )
    assert printed(script) == "[]"


def test_a_plain_fit_loads_nothing_slow_and_nothing_after_the_import():
    script = (
        "import sys, multinomial as mn\n"
        "data, before = mn.datasets.load('election'), set(sys.modules)\n"
        "str(mn.multinom('party ~ age + education', data).summary())\n"
        "print(*sys.modules)\n"
        "print('new:', *set(sys.modules) - before)"
    )
    loaded, new = map(str.split, printed(script).splitlines())
    slow = "scipy.stats scipy.optimize scipy.interpolate scipy.sparse.linalg formulaic patsy tqdm"
    ours = "multinomial.plot multinomial.files multinomial.output.tables.regression"
    assert not {*loaded} & {*slow.split(), *ours.split()}
    assert not [name for name in new if name.startswith(("multinomial", "scipy"))]


def test_names_that_load_on_first_use_are_listed_before_it():
    script = (
        "import pickle, multinomial as mn\n"
        "assert [name for name in dir(mn) if name[0] != '_'] == sorted(mn.__all__)\n"
        "assert pickle.loads(pickle.dumps(mn.table)) is mn.table\n"
        "from multinomial import *\n"
        "print(plot.forest.__name__, read.__name__, flow.__name__, Table.__name__)"
    )
    assert printed(script) == "forest read flow Table"

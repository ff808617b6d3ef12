"""Write the pickles in this folder, and expected.json, with release 0.1.0.

From the root of a clone, with Python 3.11:

    git worktree add ../release d54a548
    script=$PWD/tests/storage/pickles_0_1_0/write.py
    cd ../release
    PYTHONPATH=. python "$script" write    # once with pandas 2.2.2 and SciPy 1.16.0, once with 3
    PYTHONPATH=. python "$script" check    # in each environment

Under pandas 3, `write` writes only the files named pandas3_*; under pandas 2, only the others.
`check` loads the pickles with 0.1.0 and lists the results that differ from expected.json.
"""

import hashlib
import json
import math
import pickle
import platform
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

import multinomial as mn

FOLDER = Path(__file__).resolve().parent
EXPECTED = FOLDER / "expected.json"
PANDAS_3 = int(pd.__version__.split(".")[0]) >= 3
# Later commits also call themselves 0.1.0, so the release is known by its source.
RELEASE_DIGEST = "eb33dea5c996f764abb5667e1641dc03c34e9a98ede64e09bfa48e5674bca01f"

# Compiled under a neutral name, because a pickled function records the name of its file.
USER_CODE = """
import dask.dataframe as dd
import numpy as np
import pandas as pd

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier

adult = 18
unit = 10

def decades(years, start):
    return (years - start) / unit

def band(years):
    return np.where(years > 45, "older", "younger")

def ranked(values):
    return values.rank() / len(values)

def from_typical(years):
    return years - data["age"].median()

outside = np.cos(np.arange(len(data)))
exog = data[["x", "age"]].assign(const=1.0)[["const", "x", "age"]]
"""

NEW_ROWS = {
    "x": [-0.8, 0.1, 1.2],
    "z": [0.5, -0.3, 0.0],
    "age": [30.0, 47.0, 62.0],
    "dose": [1.5, 4.0, 2.25],
    "g": ["a", "c", "b"],
    "sex": ["male", "female", "female"],
    "grade": ["low", "high", "mid"],
    "site": [1, 3, 2],
    "smoker": [True, False, True],
    "outside": [0.5, -0.5, 0.0],
    "const": [1.0, 1.0, 1.0],
}
# To keep the files small, a model's frame has these columns only if its code names them.
RARELY_USED = "clinic region weight times nA nB nC y_gaps y_empty_cell y_split sex grade".split()


def frame(n=96):
    """Return synthetic rows. No model uses `record`; `z`, `sex` and `y_gaps` have gaps."""
    random, row = np.random.default_rng(10), np.arange(n)
    x, z = random.normal(size=(2, n)).round(2)
    age, g = random.integers(20, 76, n).astype(float), random.choice(list("abc"), n)
    eta = np.c_[0 * x, 0.7 * x + 0.4 * (g == "b"), -0.6 * x + (age - 48) / 40]
    y = np.array(list("ABC"))[(eta + random.gumbel(size=(n, 3))).argmax(axis=1)]
    counts = random.poisson(np.exp(eta / 2) + 0.5)
    data = pd.DataFrame(
        {
            "record": [f"record-{i + 1:04}" for i in row],
            "y": y,
            "x": x,
            "z": np.where(row % 17 == 2, np.nan, z),
            "age": age,
            "dose": random.uniform(0.5, 6, n).round(2),
            "g": g,
            "sex": np.where(row % 29 == 7, None, random.choice(["female", "male"], n)),
            "grade": pd.Categorical.from_codes(random.integers(0, 3, n), ["low", "mid", "high"]),
            "site": random.integers(1, 4, n),
            "smoker": random.random(n) < 0.4,
            "clinic": [f"clinic-{i // 4 + 1:02}" for i in row],
            "region": [f"region-{i // 32 + 1}" for i in row],
            "weight": random.uniform(0.5, 3, n).round(2),
            "times": random.integers(0, 4, n),
            "nA": counts[:, 0],
            "nB": counts[:, 1],
            "nC": counts[:, 2],
            "y_gaps": np.where(row % 31 == 5, None, y),
            "y_empty_cell": np.where((g == "c") & (y == "C"), "A", y),
            "y_split": np.where(x > 0.6, "C", np.where(y == "C", "A", y)),
        }
    )
    return data.set_axis(row * 2 + 101)  # so that a row's label is not its position


def multinom(formula, options=""):
    return f"mn.multinom({formula!r}, data{options and ', ' + options})"


PLAIN = multinom("y_gaps ~ x + z + g", "subset='age > 24'")
SEPARATED = multinom("y_empty_cell ~ x + g")
FITS = {
    "newton": PLAIN,
    "firth": multinom("y_empty_cell ~ x + g", "method='firth'"),
    "nnet": multinom("y ~ x + z + g", "method='nnet'"),
    "nnet_decay": multinom("y ~ x + g", "method='nnet', decay=0.1"),
    "gd": multinom("y ~ x + g", "method='gd', batch_size=32, seed=1"),
    "ridge": multinom("y ~ x + z + g", "ridge=2"),
    "ridge_cv": multinom("y ~ x + g", "ridge='cv', seed=1"),
    "hc1": multinom("y ~ x + sex", "cov_type='HC1'"),
    "clusters": multinom("y ~ x + z + g", "cluster='clinic'"),
    "survey": multinom(
        "y ~ x + z + sex",
        "sampling_weights='weight', strata='region', cluster='clinic', "
        "subset='age > 28 & clinic != \"clinic-03\"'",
    ),
    "frequency_weights": multinom("y ~ x + smoker", "weights='times'"),
    "counts": multinom("cbind(nA, nB, nC) ~ x + g"),
    "offset": multinom("y ~ x + offset(cbind(0, log(dose), z))"),
    "contrasts": multinom(
        "y ~ g + grade + C(factor(site), contr.helmert)",
        "contrasts={'g': 'sum', 'grade': np.array([[-1, 0.5], [0, -1], [2, 0.5]])}",
    ),
    "scale_poly": multinom("y ~ scale(x) * smoker + poly(age, 2)", "subset='dose < 5.5'"),
    "splines": multinom("y ~ bs(age, df = 4) + ns(z, df = 2)", "subset='dose < 5.5'"),
    "factors": multinom("y ~ cut(age, 3) + factor(site) + relevel(g, 'b') + ordered(grade)"),
    "interaction": multinom("y ~ x + interaction(sex, smoker)"),
    "arithmetic": multinom(
        "y ~ log(dose) + np.tanh(x) + pmin(age, 60) + round(z, 1) + I((x - mean(x))^2)"
    ),
    "conversions": multinom(
        "y ~ ifelse(x > 0, x, 0) + I(g %in% c('a', 'c')) + as.numeric(grade) + as.character(site)"
    ),
    "function_by_row": multinom("y ~ decades(age, adult) + band(age) + x"),
    "function_across_rows": multinom("y ~ ranked(x) + g"),
    "function_of_frame": multinom("y ~ from_typical(age) + x", "subset='dose < 5.5'"),
    "outside_vector": multinom("y ~ x + outside", "subset=(data.age > 24).to_numpy()"),
    "arrays": "mn.MultinomialLogit(data.y, exog).fit()",
    "aliased": multinom("y ~ x + I(2 * x) + g"),
    "separated_cell": SEPARATED,
    "separated_class": multinom("y_split ~ x + age"),
    "step": multinom("y ~ x + dose + g") + ".step('~ . + age')",
    "baseline": multinom("y ~ x + grade", "baseline='C'"),
    "dask": "mn.multinom('y ~ scale(x) + z + g', dd.from_pandas(data, npartitions=2))",
}
SETS = {
    "one_vs_baseline": "mn.one_vs_baseline('y ~ x + g', data, baseline='B')",
    "one_vs_rest": "mn.one_vs_rest('y ~ x + z', data, subset='age > 24')",
    "one_vs_one": "mn.one_vs_one('y ~ x + g', data)",
    "output_codes": "mn.output_codes('y ~ x + g', data, seed=1)",
    "multilabel": "mn.multilabel(\"cbind(first = y == 'A', smokes = smoker) ~ x + z\", data)",
}
CASES = {
    **{name: ("fit", code) for name, code in FITS.items()},
    **{name: ("set", code) for name, code in SETS.items()},
    "unfitted": ("model", "mn.MultinomialLogit.from_formula('y ~ x + z', data, baseline='B')"),
    "crude_models": ("crude", f"mn.crude_models({PLAIN})"),
    "sklearn": ("sklearn", "MultinomialClassifier().fit(data[['x', 'age']], data.y)"),
    "summary": ("summary", f"{PLAIN}.summary()"),
    "summary_r": ("summary", f"{FITS['nnet']}.summary(style='r')"),
    "table": ("table", f"mn.table({PLAIN})"),
    "table_one": ("table", f"mn.table_one({PLAIN})"),
    "evaluation": ("evaluation", f"{PLAIN}.evaluate()"),
    "separation": ("separation", f"{SEPARATED}.separation"),
    "pandas3_splines": ("fit", FITS["splines"]),
    "pandas3_text": ("fit", multinom("y_gaps ~ x + g + sex + grade", "cluster='clinic'")),
    "pandas3_dask": ("fit", FITS["dask"]),
}


def of(owner, parts):
    return [f"{owner}.{part}" for part in parts.split()]


CORE = "params bse estimable llf aic cov_params() predict().head(5) predict(new)"
RESULTS = {
    "fit": [
        *of("obj", f"{CORE} nobs classes baseline method cov_type ridge predict_interval(new)"),
        *of("obj", "anova() margins() marginal_effects() summary().as_text()"),
        "mn.table(obj).to_text()",
    ],
    "set": of("obj", "params bse estimable nobs predict().head(5) predict(new) summary().as_text()")
    + [f"[fit.{part} for fit in obj.members.values()]" for part in ("llf", "aic", "cov_params()")],
    "model": of("obj", "exog_names formula") + of("obj.fit()", CORE),
    "crude": ["list(obj)", "mn.table(obj).to_text()"]
    + [f"[fit.{part} for fit in obj.values()]" for part in CORE.split()],
    "sklearn": of("obj", "coef_ intercept_ classes_ get_params() predict_proba(new[['x','age']])")
    + of("obj.results_", CORE.removesuffix(" predict(new)")),
    "summary": of("obj", "as_text() as_html()"),
    "table": of("obj", "to_text() to_markdown() to_latex() to_frame()"),
    "evaluation": of("obj", "nobs accuracy log_loss confusion per_class") + ["str(obj)"],
    "separation": of("obj", "causes pairs empty_cells") + ["str(obj)"],
}
MORE_RESULTS = {
    "firth": ["obj.conf_int(method='profile')"],
    "nnet": ["obj.summary(style='r').as_text()"],
    "nnet_decay": ["obj.summary(style='r').as_text()"],
    "gd": ["obj.loss_history"],
    "ridge": ["obj.effective_df"],
    "ridge_cv": ["obj.ridge_search"],
    "step": ["obj.step_history"],
    "newton": ["obj.update('. ~ . + dose').params"],
    "separated_cell": ["obj.separation.causes"],
    "separated_class": ["obj.separation.causes"],
}


def plain(value):
    """Return a result as strict JSON: 13 digits, with nan and the infinities as text."""
    if isinstance(value, pd.Series):
        value = value.to_frame()
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("split"))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return float(f"{value:.13g}") if math.isfinite(value) else str(value)
    return value


def result(expression, obj):
    value = eval(expression, {"mn": mn, "obj": obj, "new": pd.DataFrame(NEW_ROWS)})
    if type(value).__module__.startswith("dask"):
        value = value.compute()
    return plain(value)


def same(a, b):
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=1e-7, abs_tol=1e-9)
    return a == b


def as_json(value, depth=0):
    """Return JSON with one result on each line."""
    if depth == 4 or not isinstance(value, dict) or not value:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    pad = " " * depth
    lines = [f"{pad} {json.dumps(key)}: {as_json(each, depth + 1)}" for key, each in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{pad}}}"


def write():
    entries = json.loads(EXPECTED.read_text("utf-8"))["pickles"] if EXPECTED.exists() else {}
    libraries = ["numpy", "pandas", "scipy", "dask", "scikit-learn"]
    versions = {"python": platform.python_version()} | {name: version(name) for name in libraries}
    for name, (kind, code) in CASES.items():
        if name.startswith("pandas3_") != PANDAS_3:
            continue
        unused = [column for column in RARELY_USED if column not in code]
        scope = {"__name__": "__main__", "data": frame().drop(columns=unused)}
        exec(compile(USER_CODE, "analysis.py", "exec"), scope)
        obj = eval(code, scope)
        if name == "newton":
            obj.summary()  # a fit that has been used also pickles what it has cached
        content = pickle.dumps(obj)
        for path in (FOLDER, Path.cwd(), Path(sys.prefix), Path(sys.base_prefix)):
            assert bytes(path) not in content, f"{name} holds the path {path}"
        (FOLDER / f"{name}.pkl").write_bytes(content)
        results, refused = {}, {}
        for expression in RESULTS[kind] + MORE_RESULTS.get(name, []):
            try:
                results[expression] = result(expression, obj)
            except mn.MultinomialError as error:
                refused[expression] = str(error)
        entries[name] = {
            "kind": kind,
            "code": code,
            "columns": list(scope["data"]),
            "versions": versions,
            "results": results,
            "refused": refused,
        }
    whole = {
        "data": frame().pipe(lambda data: data.astype(object).where(data.notna(), None)),
        "new_rows": NEW_ROWS,
        "pickles": {name: entries[name] for name in CASES if name in entries},
    }
    EXPECTED.write_text(as_json(plain(whole)) + "\n", "utf-8")


def check():
    for name, entry in json.loads(EXPECTED.read_text("utf-8"))["pickles"].items():
        if name.startswith("pandas3_") and not PANDAS_3:
            continue
        try:
            obj = pickle.loads((FOLDER / f"{name}.pkl").read_bytes())
        except Exception as error:
            print(f"{name}: does not load: {error!r}")
            continue
        for expression, expected in entry["results"].items():
            try:
                if not same(result(expression, obj), expected):
                    print(f"{name}: {expression} differs")
            except Exception as error:
                print(f"{name}: {expression} raises {error!r}")


def source_digest():
    package = Path(mn.__file__).parent
    paths = sorted(package.rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


if __name__ == "__main__":
    assert source_digest() == RELEASE_DIGEST, f"{mn.__file__} is not that of commit d54a548"
    if sys.argv[1:] not in (["write"], ["check"]):
        sys.exit(__doc__)
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    write() if sys.argv[1] == "write" else check()

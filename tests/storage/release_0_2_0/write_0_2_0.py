"""Write the files in this folder: every kind of fit and variance, as release 0.2.0 stored it.

Run it with that release (commit 430acab) on the path, and the oldest supported libraries. The
files stand for users' own, so never write them with a later version.
"""

import gzip
import json
import pickle
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import multinomial as mn

FOLDER = Path(__file__).parent
SURVEY = 'sampling_weights="w", cluster="psu", strata="stratum"'
REPLICATES = 'sampling_weights="w", replicate_weights="r[0-9]+"'
FITS = {
    "plain": 'mn.multinom("y ~ x * g + ns(z, 2)", d, baseline="B", subset="z > 1.2")',
    "two classes": 'mn.multinom("two ~ x + g + offset(z / 10)", d, weights="w")',
    "counts": 'mn.multinom("cbind(w, grade, stratum) ~ x + g", d)',
    "offsets": 'mn.multinom("y ~ x + offset(cbind(0, z / 9, -z / 9))", d)',
    "aliased": 'mn.multinom("y ~ x + I(2 * x) + g", d)',
    "separated": 'mn.multinom("y ~ x + rare", d)',
    "arrays": 'mn.MultinomialLogit(d.y, d[["x", "z"]].assign(const=1)).fit()',
    "firth": 'mn.multinom("y ~ x + rare", d, method="firth")',
    "firth, robust": 'mn.multinom("y ~ x + rare", d, method="firth", cov_type="HC0")',
    "nnet": 'mn.multinom("y ~ x + g", d, method="nnet", baseline="C")',
    "nnet, two classes": 'mn.multinom("two ~ x + g", d, method="nnet")',
    "nnet, decay": 'mn.multinom("y ~ x + g", d, method="nnet", decay=0.1)',
    "descent": 'mn.multinom("y ~ x + g", d, method="gd")',
    "ridge": 'mn.multinom("y ~ x + g", d, ridge=2)',
    "ridge, chosen": 'mn.multinom("y ~ x + g", d, ridge="cv")',
    "lasso": 'mn.lasso("y ~ x + g + z", d, cv=3, unpenalised="~ x").best()',
    "stepwise": 'mn.multinom("y ~ x + g + z", d).step()',
    "constrained": 'mn.multinom("y ~ x + g", d, constraints="B:x = C:x, B:gb = 0.1")',
    "constrained, clusters": 'mn.multinom("y ~ x + g", d, constraints="B:x = C:x", cluster="id")',
    "HC1": 'mn.multinom("y ~ x + g", d, cov_type="HC1")',
    "CR1": 'mn.multinom("y ~ x + g", d, cluster="id", cov_type="CR1")',
    "CR2": 'mn.multinom("y ~ x + g", d, cluster="id")',
    "CR2, large": 'mn.multinom("factor(grade) ~ x * g + ns(z, 7)", d, cluster="id")',
    "CR3": 'mn.multinom("y ~ x + g", d, cluster="id", cov_type="CR3")',
    "survey": f'mn.multinom("y ~ x + g", d, subset="z > 2", fpc="population", {SURVEY})',
    "sampling weights": 'mn.multinom("y ~ x + g", d, sampling_weights="w")',
    "replicate weights": f'mn.multinom("y ~ x + g", d, replicate_type="JK1", {REPLICATES})',
    "bootstrap": 'mn.multinom("y ~ x + g", d, cov_type="bootstrap", replications=20)',
    "bootstrap, separated": 'mn.multinom("y ~ x + rare", d, cov_type="bootstrap", replications=9)',
    "jackknife": 'mn.multinom("y ~ x", d, cov_type="jackknife")',
    "jackknife, survey": f'mn.multinom("y ~ x + g", d, cov_type="jackknife", {SURVEY})',
    "imputed": 'mn.multinom("y ~ x + g", copies)',
    "imputed, survey": f'mn.multinom("y ~ x + g", copies, {SURVEY})',
    "pooled": 'mn.pool([mn.multinom("y ~ x + g", each, cluster="id") for each in copies])',
    "cumulative": 'mn.ordinal("grade ~ x + g", d)',
    "cumulative, nominal": 'mn.ordinal("grade ~ x + g", d, nominal="~ g")',
    "cumulative, separated": 'mn.ordinal("grade ~ x + top", d)',
    "cumulative, clusters": 'mn.ordinal("grade ~ x + g", d, cluster="id")',
    "cumulative, survey": f'mn.ordinal("grade ~ x + g", d, {SURVEY})',
    "cumulative, bootstrap": 'mn.ordinal("grade ~ x", d, cov_type="bootstrap", replications=20)',
    "cumulative, jackknife": 'mn.ordinal("grade ~ x", d, cov_type="jackknife")',
    "cumulative, imputed": 'mn.ordinal("grade ~ x + g", copies)',
    "adjacent": 'mn.ordinal("y ~ x + g", d, kind="adjacent", order=["C", "A", "B"], nominal="x")',
    "continuation": 'mn.ordinal("grade ~ x + g", d, kind="continuation", cov_type="HC0")',
    "random": 'mn.multinom("y ~ x + (1 | id)", d)',
    "random, independent": 'mn.multinom("y ~ x + (1 | id)", d, re_covariance="independent")',
    "random, shared": 'mn.multinom("y ~ x + (1 | id)", d, re_covariance="shared", baseline="B")',
    "random, constrained": 'mn.multinom("y ~ x + (1 | id)", d, constraints="B:x = C:x")',
    "random, ordinal": 'mn.ordinal("grade ~ x + g + (1 | id)", d)',
    "random, imputed": 'mn.multinom("two ~ x + (1 | id)", copies)',
    "random, one group": 'mn.multinom("y ~ x + (1 | id)", d).conditional(3)',
    "unfitted": 'mn.MultinomialLogit.from_formula("y ~ x + g", d, cluster="id")',
    "crude": 'mn.crude_models(mn.multinom("y ~ x + g", d))',
    "one vs rest": 'mn.one_vs_rest("y ~ x + g", d)',
    "one vs one": 'mn.one_vs_one("y ~ x + g", d, ridge=1)',
    "several labels": 'mn.multilabel("cbind(two, top) ~ x + g", d)',
}
# `it` is the stored object. What 0.2.0 refuses is left out of the expected results.
QUESTIONS = [
    "it.tidy()",
    "it.params",
    "it.cov_params()",
    "it.glance()",
    'it.anova(test="wald")',
    'it.relevel("C").tidy()',
    "it.predict(d[:3])",
    'it.predict(d[:3], which="linear")',
    "it.predict_interval(d[:3])",
    "it.variance_components()",
    "it.anova()",
    "it.margins()",
    'it.marginal_effects("x")',
    "it.random_effects[:4]",
    'it.update(". ~ . + I(x^2)").params',
    "it.fit().tidy()",
    'it["x"].tidy()',
]


def data():
    d = pd.read_csv(FOLDER / "data.csv")
    for number in range(12):
        d[f"r{number}"] = d.w * (d.psu != number) * 12 / 11
    return {"mn": mn, "d": d, "copies": [d, d.assign(x=d.x.mask(d.index % 9 == 0, 0.5))]}


def write_data():
    generator = np.random.default_rng(2)
    rows = np.arange(240)
    x, effects = generator.normal(size=240).round(2), generator.normal(size=(3, 40))[:, rows // 6]
    y = (np.outer([0, 0.7, -0.5], x) + effects + generator.gumbel(size=(3, 240))).argmax(axis=0)
    grade = 1 + np.digitize(0.6 * x + effects[0] + generator.logistic(size=240), [-1.2, 0, 1.3])
    columns = {
        "y": np.array(list("ABC"))[y],
        "two": 1 * (y == 1),
        "grade": grade,
        "x": x,
        "z": generator.uniform(1, 5, 240).round(2),
        "g": generator.choice(["a", "b"], 240),
        "rare": np.where((rows % 7 == 0) & (y < 2), "yes", "no"),
        "top": 1 * ((rows % 5 == 0) & (grade == 4)),
        "w": generator.integers(1, 4, 240),
        "id": rows // 6,
        "psu": rows // 20,
        "stratum": rows // 80,
        "population": 10 + rows // 80,
    }
    pd.DataFrame(columns).to_csv(FOLDER / "data.csv", index=False)


def figures(result):
    """The numeric columns of a result, by name."""
    frame = pd.DataFrame(result).select_dtypes("number")
    return {str(name): own.astype(float).tolist() for name, own in frame.items()}


def routes(archive, name, names, folder):
    """Open a stored object in each way."""
    given = names["copies" if "copies" in FITS[name] else "d"]
    given = (given.y, given[["x", "z"]].assign(const=1)) if name == "arrays" else given
    path = archive.extract(f"{name}.json", folder)
    return {
        "alone": mn.load(path),
        "with data": mn.load(path, data=given),
        "pickle": pickle.loads(archive.read(f"{name}.pkl")),
    }


def answers(it, names):
    for question in QUESTIONS:
        try:
            yield question, figures(eval(question, names | {"it": it}))
        except (ValueError, AttributeError, TypeError, KeyError):
            continue


if __name__ == "__main__":
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    write_data()
    names, folder = data(), Path(tempfile.mkdtemp())
    with zipfile.ZipFile(FOLDER / "stored.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, code in FITS.items():
            made = eval(code, names)
            archive.writestr(f"{name}.pkl", pickle.dumps(made))
            made.save(folder / "made.json")
            archive.write(folder / "made.json", f"{name}.json")
    with zipfile.ZipFile(FOLDER / "stored.zip") as archive:
        expected = {
            name: {
                route: dict(answers(it, names))
                for route, it in routes(archive, name, names, folder).items()
            }
            for name in FITS
        }
    (FOLDER / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))

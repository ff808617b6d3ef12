"""Try every result with every kind of error, and compare with the table in the manual.

In tests/, `python -m inference.test_combinations` writes that table.
"""

import re
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import flat_params, plain_information, plain_probabilities, simulate

PAGE = Path(__file__).resolve().parents[2] / "docs" / "standard-errors.md"
TABLE = re.compile(r"^\| Works with \|.*?\n\n", re.MULTILINE | re.DOTALL)
FORMULA = "y ~ x + z + h"
DATA = simulate(500).assign(stratum=lambda d: d.site % 3)
DATA = DATA.assign(**{f"r{at}": DATA.w * (DATA.site % 12 != at) * 12 / 11 for at in range(12)})
KINDS = {
    "Model-based": {},
    "HC0, HC1": {"cov_type": "HC1"},
    "Clusters": {"cluster": "site"},
    "Survey": {"sampling_weights": "w", "cluster": "site", "strata": "stratum"},
    "Replicate weights": {
        "sampling_weights": "w",
        "replicate_weights": r"r\d+",
        "replicate_type": "JK1",
    },
    "Bootstrap": {"cov_type": "bootstrap", "replications": 40},
    "Jackknife": {"cov_type": "jackknife", "cluster": "site"},
    "Imputations": {"data": [DATA, DATA.assign(x=DATA.x + 0.2 * np.sin(DATA.index))]},
}


def fitted(options):
    return mn.multinom(FORMULA, **{"data": DATA} | options)


def saved(fit, options):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "fit.json"))
        pd.testing.assert_frame_equal(mn.load(path).tidy(), fit.tidy())
        return mn.load(path).anova("wald")


def on_dask(fit, options):
    data = options.get("data", DATA)
    lazy = [dd.from_pandas(d, 2) for d in data] if "data" in options else dd.from_pandas(data, 2)
    found = fitted(options | {"data": lazy}).tidy()
    pd.testing.assert_frame_equal(found, fit.tidy(), rtol=1e-6)
    return found


def imputed(fit, options):
    return fitted(options | KINDS["Imputations"]).anova()


def by_row(fit, options):
    """Both depend on the weights, and not on the kind of error."""
    residuals, influence = fit.residuals(), fit.influence()
    weights = DATA.w / DATA.w.mean() if "sampling_weights" in options else np.ones(len(DATA))
    x, flat = fit.model.exog, flat_params(fit)
    assert_allclose(residuals, pd.get_dummies(DATA.y) - plain_probabilities(x, flat), atol=1e-12)
    each = np.array(
        [w * plain_information(row[None], flat) for w, row in zip(weights, x, strict=True)]
    )
    assert_allclose(
        influence.leverage, np.einsum("nij,ji->n", each, np.linalg.inv(each.sum(axis=0)))
    )
    score = weights[0] * np.kron(residuals.iloc[0, 1:], x[0])
    step = np.linalg.solve(each[1:].sum(axis=0), score)
    assert_allclose(influence.cooks_distance[0], step @ each.sum(axis=0) @ step / len(flat))


# Each is given the fit and its keywords.
RESULTS = {
    "`summary`, `tidy`, `glance`": lambda fit, _: [fit.summary(), fit.tidy(), fit.glance()],
    "`anova`, `t_test`, `wald_test`, `heterogeneity_test`": lambda fit, _: [
        fit.heterogeneity_test(),
        fit.wald_test(terms=["x", "h"]),
        fit.anova(),
        fit.t_test("B:x = C:x"),
        fit.wald_test("B:x, C:z"),
    ],
    "`pairwise`, `merge_tests`, `iia_test`": lambda fit, _: [
        fit.pairwise(),
        fit.merge_tests(),
        fit.iia_test(),
    ],
    "`margins`, `marginal_effects`, `predict_interval`": lambda fit, _: [
        fit.margins(by="h"),
        fit.marginal_effects(),
        fit.marginal_effects("h", measure="ratio", outcomes={"not A": ["B", "C"]}),
        fit.marginal_effects("z", measure="elasticity"),
        fit.predict_interval(DATA[:2]),
    ],
    "`mn.estimate`": lambda fit, _: [
        mn.estimate(lambda m: 1 - m.margins({"h": "u"}) / m.margins(), fit),
        mn.estimate(lambda a, b: a["x"] - b["x"], fit, fit.update(". ~ . - z")),
    ],
    "tables and plots": lambda fit, _: [
        mn.table(fit, overall_p=True, counts=True),
        mn.table_one(fit),
        mn.plot.forest(fit),
        mn.plot.probabilities(fit, "x", values=[0, 1]),
    ],
    "`update`, `crude_models`": lambda fit, _: [
        fit.update(". ~ . - z", subset="z > 2").tidy(),
        mn.crude_models(fit)["x"].tidy(),
    ],
    "`save`": saved,
    "percentile intervals": lambda fit, _: fit.tidy(method="percentile"),
    "profile intervals": lambda fit, _: fit.tidy(method="profile"),
    "`compare`, `drop1`, `add1`, `step` by p-value": lambda fit, _: [
        mn.compare(fit.update(". ~ . - z"), fit)[1:],
        fit.drop1("h")[1:],
        fit.add1("~ . + g")[1:],
        fit.step(criterion="p", keep="~ x + z").tidy(),
    ],
    "`step` by AIC or BIC": lambda fit, _: fit.step(criterion="aic", keep="~ x + z").tidy(),
    "`residuals`, `influence`": by_row,
    '`method="firth"`': lambda _, options: fitted(options | {"method": "firth"}).tidy(),
    "imputations": imputed,
    "Dask": on_dask,
}


def works(result, fit, options):
    try:
        found = result(fit, options)
    except mn.MultinomialError:
        return "no"
    for frame in found if isinstance(found, list) else [found]:
        if isinstance(frame, pd.DataFrame):
            figures = frame.filter(["estimate", "std_error", "p_value", "conf_low"])
            assert np.isfinite(figures.to_numpy(float)).all()
    return "yes"


def column(kind):
    fit = fitted(KINDS[kind])
    return {name: works(result, fit, KINDS[kind]) for name, result in RESULTS.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_the_manual_says_what_combines(kind):
    lines = TABLE.search(PAGE.read_text(encoding="utf-8"))[0].strip().splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    assert {row[0]: row[header.index(kind)] for row in rows} == column(kind)


if __name__ == "__main__":
    columns = [column(kind) for kind in KINDS]
    lines = [["Works with", *KINDS], ["---"] * (1 + len(KINDS))]
    lines += [[name, *(each[name] for each in columns)] for name in RESULTS]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"
    PAGE.write_text(TABLE.sub(table, PAGE.read_text(encoding="utf-8")), encoding="utf-8")

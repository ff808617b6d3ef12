"""`equation`: its text is worked out for one row at a time, as a reader would."""

import math
import re
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import load, quietly, refused, simulate, with_empty_cell

DATA = simulate(400, 4, seed=2).assign(
    year=lambda d: 1990 + d.site,
    flag=lambda d: d.w > 1,
    grade=lambda d: pd.Categorical(d.g, ["c", "a", "b"], ordered=True),
)
# These lie beyond the boundary knots too.
WIDER = DATA[:60].assign(x=lambda d: 1.7 * d.x)
FUNCTIONS = {
    **{name: getattr(math, name) for name in "exp log log2 sqrt floor".split()},
    **{"pmax": max, "pmin": min, "abs": abs, "round": round, "pnorm": NormalDist().cdf},
    **{"ifelse": lambda test, yes, no: yes if test else no, "as_numeric": float},
    **{"TRUE": True, "FALSE": False, "NA": None, "is_na": pd.isna},
}
SIGNS = {"^": "**", "!": "not ", "%%": "%", "%/%": "//"}


def in_python(name):
    return name if name.isidentifier() else f"v{name.encode().hex()}"


def by_hand(text, data, **functions):
    def respelled(match):
        if match[0][0] == "`":
            return in_python(match[0][1:-1])
        return match[0] if match[0][0] in '"#' else SIGNS.get(match[0], match[0].replace(".", "_"))

    pattern = r'#.*|"(?:\\.|[^"\\])*"|`[^`]*`|\^|!(?!=)|%%|%/%|\b[A-Za-z]\w*\.[\w.]+'
    code, found = compile(re.sub(pattern, respelled, text), "equation", "exec"), []
    for row in data.to_dict("records"):
        given = FUNCTIONS | functions | {in_python(name): value for name, value in row.items()}
        exec(code, given, results := {})
        found.append([v for n, v in results.items() if n.startswith("p_") and "_imp" not in n])
    return np.array(found)


def check(fit, data=WIDER, **functions):
    with quietly():
        expected = fit.predict(data).dropna()
    data = data.loc[expected.index]
    assert len(data) > 20
    assert_allclose(by_hand(fit.equation(), data, **functions), expected, atol=2e-5)
    assert_allclose(by_hand(fit.equation(17), data, **functions), expected, atol=1e-9)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x * g + z:h",
        "0 + g + x",
        "ns(x, 4) + ns(z, 1)",
        "ns(log(z), knots = c(0.5, 1)):h + ns(x, 3, intercept = TRUE) - 1",
        "bs(x, 5) + bs(z, degree = 1, knots = 3)",
        "bs(x, knots = c(0, 0, 0.5), degree = 2)",
        "bs(z, knots = c(3, 3), degree = 1)",
        "rcs(x, 5) * h + rcs(z, c(2, 3, 4))",
        "poly(x, 4) + poly(z, 2, raw = TRUE) + poly(year, 2)",
        "year + I(year^2) + I(year^3)",
        "scale(x) + center(z) + I(scale(x)^2) + standardize(year)",
        "I((x - mean(x))^2 / -2) + I(2^-z) + I(-x^3) + log(z, 2) + sqrt(abs(x)) + I(site %% 3)",
        "pmin(x, 1, z / 4) + np.clip(z, 2, 3) + round(z) + np.square(x) + I(site %/% 7)",
        "cut(z, 3) + cut(site, quantile(site), include.lowest = TRUE)",
        "cut(site, c(-Inf, 5, 12, Inf), right = FALSE, labels = c('lo', 'mid', 'hi'))",
        "grade + C(h, sum) + C(factor(w), helmert)",
        "relevel(g, 'b') + factor(site %% 3, labels = c('p', 'q', 'p')) + flag",
        "interaction(g, flag) + as.character(site %% 2)",
        "I(x > 0 & g != 'a') + I(!flag | z < 2) + I(g %in% c('a', 'c')) + I(site %in% 1:9)",
        "I(grade >= 'a') + as.numeric(grade):x + I(cut(z, c(0, 3, 9)) == '(0,3]')",
        "ifelse(x > 0, z, 0) + ifelse(z > 3, 'high', 'low') + ifelse(flag, g, 'none')",
        "cbind(x, z) + offset(cbind(0, x / 2, z / 9, 0))",
    ],
)
def test_every_kind_of_term(terms):
    with quietly():
        check(mn.multinom(f"y ~ {terms}", DATA, baseline="C"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"link": "probit"},
        {"link": "cloglog"},
        {"link": "loglog", "ridge": 3},
        {"nominal": "~ h"},
        {"kind": "adjacent", "nominal": "~ g"},
        {"kind": "continuation", "link": "probit", "nominal": "~ z"},
    ],
)
def test_ordinal(options):
    fit = mn.ordinal("y ~ ns(x, 3) + g + offset(z / 5)", DATA, order=list("ABCD"), **options)
    check(fit)
    check(fit.recalibrate(DATA[100:], slopes=True))


@pytest.mark.parametrize(
    "options",
    [
        {"ridge": 5},
        {"method": "firth"},
        {"method": "nnet", "maxiter": 8},
        {"constraints": "B:z = C:z, D:gb = 0.5"},
        {"subset": "g != 'a'"},
    ],
)
def test_other_fits(options):
    with quietly():
        check(mn.multinom("y ~ rcs(x, 3) + z + g", DATA, **options), WIDER.query("g != 'a'"))


def test_two_classes_with_an_offset_and_arrays():
    check(mn.multinom("h ~ x + offset(z / 3)", DATA, baseline="v"))
    exog = DATA[["x", "z"]].assign(one=1.0)
    check(mn.MultinomialLogit(DATA.y, exog).fit(), exog[:30])


def test_a_lasso_shows_only_what_it_kept():
    fit = mn.lasso("y ~ x + g + ns(year, 3)", DATA, whole_terms=True, cv=None).at(0.04)
    assert "year" not in fit.equation().partition("\n")[2]
    check(fit, WIDER.drop(columns="year"))


def test_imputations():
    formula = "y ~ ns(x, 2) + g"
    copies = mn.impute(formula, DATA.assign(x=DATA.x.mask(DATA.index % 3 == 0)), 3)
    fit = mn.multinom(formula, copies)
    for each in (fit, mn.ordinal(formula, copies, order=list("ABCD"))):
        check(each)
    check(mn.lasso(formula, copies, cv=None).at(0.01))
    check(fit.recalibrate(shrinkage=0.9))
    # The linear predictors of the pooled coefficients are the means of the copies'.
    odds = np.exp(fit.predict(WIDER, "linear"))
    expected = odds.div(odds.sum(axis=1), axis=0)
    assert_allclose(by_hand(fit.equation(pooled=True), WIDER), expected, atol=2e-5)


def test_a_function_of_ones_own_is_named(tmp_path):
    def hinge(x, at):
        return np.maximum(x - at, 0)

    fit = mn.multinom("y ~ hinge(x, at = 0.5)", DATA)
    check(fit, hinge=hinge)
    fit.save(path := tmp_path / "fit.json")
    assert "hinge() is defined outside" in fit.equation() == mn.load(path).equation()


def test_names_stay_text_and_hide_no_column():
    data = DATA.rename(columns={"x": "total", "z": "z score"}).assign(
        g=DATA.g.map({"a": 'say "a"', "b": "b # ^!", "c": "年\\"}),
        y=DATA.y.map({"A": "a b", "B": "a-b", "C": "1/0", "D": "高"}),
    )
    data.attrs["labels"] = {"total": "Total\n1 / 0"}
    fit = mn.multinom("y ~ total + `z score` + g", data)
    check(fit, data[:30])
    assert "# total: Total 1 / 0\n" in fit.equation()


def test_the_coefficients_are_those_of_the_table():
    fit = mn.multinom("party ~ age + education", load("election"))
    for value in fit.params.to_numpy().ravel():
        assert f"{abs(value):.3g}" in fit.equation(3)


def test_refusals():
    with quietly(), refused("finite coefficients"):
        mn.multinom("y ~ g", with_empty_cell()).equation()
    with refused("digits"):
        mn.multinom("y ~ g", DATA).equation(0)

"""method="nnet" against R's stored output and the published iris tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support import load, quiet_fit, reference, refused

CASES = pytest.mark.parametrize(
    "case", reference("nnet"), ids=lambda case: f"{case['formula']} {case['options']}"
)


def fit_case(case, **more):
    options = dict(case["options"]) | more
    return quiet_fit(case["formula"], load(case["data"]), method="nnet", **options)


@CASES
def test_numbers(case):
    fit = fit_case(case)
    assert_allclose(fit.params.T, case["coef"], rtol=1e-6)
    assert_allclose(fit.bse.T, case["se"], rtol=1e-6)
    assert_allclose([fit.deviance, fit.aic], [case["deviance"], case["aic"]], rtol=1e-6)
    assert fit.converged == case["converged"]
    names = [str(label).upper() for label in fit.classes]
    columns = [names.index(label.upper()) for label in case["fitted_classes"]]
    assert_allclose(fit.predict().iloc[:8, columns], case["fitted"], rtol=1e-6, atol=1e-12)
    assert_allclose(fit.residuals().iloc[:8, columns], case["residuals"], rtol=1e-6, atol=1e-12)


@CASES
def test_printout_and_trace(case, capsys):
    lines = str(fit_case(case, trace=True).summary(style="r")).splitlines()
    expected = case["printed"]
    if case["data"] == "Chile":
        # Its information has a condition number of 2e11, so the seventh digit of its
        # standard errors depends on the LAPACK build. test_numbers checks their values.
        expected = expected[: expected.index("Std. Errors:")]
    assert lines[lines.index("Coefficients:") :][: len(expected)] == expected
    assert capsys.readouterr().out.splitlines() == case["trace"]


def test_the_tutorials_tables():
    fit = quiet_fit("Species ~ .", load("iris_train"), method="nnet")
    printed = str(fit.summary(style="r"))
    assert "versicolor    17.29267    -5.643165   -8.391525     14.61331   -2.091772" in printed
    assert "virginica     43.68199     119.7252    198.5908     91.81816    59.59031" in printed
    assert "Residual Deviance: 9.934194 \nAIC: 29.93419 " in printed
    test = load("iris_test")
    assert (fit.predict(test, "class") == test.Species).sum() == 29

    second = fit.relevel("virginica")
    setosa = [4.47206, 11.161570, 14.296543, -24.112990, -13.74613]
    assert_allclose(second.params["setosa"], setosa, atol=5e-6, rtol=0)
    versicolor = [39.22635, 1.014115, 6.122661, -7.400841, -16.18753]
    assert_allclose(second.params["versicolor"], versicolor, atol=5e-6, rtol=0)
    errors = [404.54054, 193.44504, 230.829526, 188.961051, 583.551798]
    assert_allclose(second.bse["setosa"], errors, rtol=2e-6)
    assert_allclose(
        second.bse["versicolor"], [26.34756, 2.51553, 4.268089, 4.693256, 9.820313], 2e-6
    )
    assert round(second.deviance, 6) == 9.934285


def test_the_summary_audits_rs_figures():
    chile = quiet_fit("vote ~ sex + age + income + statusquo", load("Chile"), method="nnet")
    notes = " ".join(chile.summary().notes)
    assert "R's standard errors are wrong" in notes and "singular values" in notes
    iris = quiet_fit("Species ~ .", load("iris"), method="nnet")
    notes = " ".join(iris.summary().notes)
    assert (
        "cut off" in notes and "11.89855" in notes and "right standard errors are infinite" in notes
    )
    assert np.isnan(iris.pvalues).all(axis=None)
    clean = quiet_fit("Sat ~ Infl + Cont", load("housing"), weights="Freq", method="nnet")
    assert "R's" not in " ".join(clean.summary().notes)


def test_decay_is_refused_elsewhere():
    with refused("decay", "nnet"):
        quiet_fit("party ~ age", load("election"), decay=0.1)

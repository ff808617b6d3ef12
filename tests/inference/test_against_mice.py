"""Rubin's rules against mice, and D1 against mitml."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import assert_coefficients, assert_f_test, load_dependent, reference

R, LONG = reference("dependent")["imputations"], load_dependent("imputed")
PLAIN = ["plain_2", "plain_3"]


def options_of(case):
    is_survey = "sampling_weights" in case["options"]
    return {"cov_type": "linearized" if is_survey else None, **case["options"]}


def fit_case(case):
    return mn.multinom(case["formula"], LONG, imputations=".imp", **options_of(case))


@pytest.mark.parametrize("form", ["long", "list"])
@pytest.mark.parametrize("name", R)
def test_coefficients(name, form):
    case = R[name]
    if form == "long":
        fit = fit_case(case)
    else:
        copies = [c.drop(columns=".imp").reset_index(drop=True) for _, c in LONG.groupby(".imp")]
        fit = mn.multinom(case["formula"], copies, **options_of(case))
    assert_coefficients(fit.tidy(), case)
    assert_allclose(fit.tidy().fmi, case["fmi"], rtol=1e-6)


@pytest.mark.parametrize("name", PLAIN)
def test_a_contrast_is_computed_in_each_copy(name):
    contrast = R[name]["contrast"]
    assert_coefficients(fit_case(R[name]).t_test(np.array([contrast["weights"]])), contrast)


@pytest.mark.parametrize("name", PLAIN)
def test_a_joint_test_is_d1_with_reiters_df(name):
    fit, joint = fit_case(R[name]), R[name]["joint"]
    assert fit.df_resid == R[name]["df_complete"]
    assert_f_test(fit.wald_test(np.array(joint["matrix"])).iloc[0], joint["test"])


def test_terms_are_tested_by_d1():
    found = fit_case(R["plain_3"]).anova()
    for term in ("x", "z"):
        assert_f_test(found.loc[term], R["plain_3"]["anova"][term])


def test_the_digits_that_mice_prints():
    fit = fit_case(R["plain_3"])
    found = [fit.params.loc["x", "b"], fit.bse.loc["x", "b"]]
    assert_allclose(found, [0.6001406, 0.1840634], rtol=1e-6)
    assert fit.tidy().df[1] < R["plain_3"]["df_if_infinite"][1] == pytest.approx(56.33, abs=0.005)

"""Survey designs, replicate weights and the jackknife against R's survey and svyVGAM."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import assert_coefficients, assert_f_test, load_dependent, reference

R = reference("dependent")


def fit_case(case):
    data, options = load_dependent(case["data"]), case["options"]
    if "replicate_type" in options:
        multipliers = np.array(R["multipliers"][options["replicate_type"]])[data.psu - 1]
        weights = pd.DataFrame(multipliers).mul(data.w, axis=0).add_prefix("rep")
        data, options = data.join(weights), options | {"replicate_weights": list(weights)}
    else:
        options = {"cov_type": "linearized"} | options
    return mn.multinom(case["formula"], data, **options)


def cases(*groups):
    return pytest.mark.parametrize(
        "case",
        [
            pytest.param(R[group][name], id=f"{group}-{name}")
            for group in groups
            for name in R[group]
        ],
    )


@cases("surveys", "replicates", "jackknives")
def test_coefficients(case):
    assert_coefficients(fit_case(case).tidy(), case)


@cases("surveys", "replicates")
def test_terms_by_rao_scott_and_by_adjusted_wald(case):
    fit = fit_case(case)
    for found, expected in [(fit.anova(), case["rao_scott"]), (fit.anova("wald"), case["wald"])]:
        assert list(found.index) == list(expected)
        for term, test in expected.items():
            assert_f_test(found.loc[term], test)


@pytest.mark.parametrize("case", [R["surveys"]["design_3"], R["replicates"]["Fay_3"]])
def test_wald_test_is_the_adjusted_f(case):
    assert_f_test(fit_case(case).wald_test("b:x, c:x").iloc[0], case["wald"]["x"])


@cases("replicates")
def test_margins_are_computed_in_each_replicate(case):
    fit, fixed = fit_case(case), {"predictors": "fixed"}
    found = pd.concat(
        [fit.margins(**fixed), fit.margins({"x": 1}, **fixed), fit.marginal_effects("x", **fixed)]
    )
    assert_allclose(found.estimate, case["margins"]["estimate"], rtol=1e-6)
    assert_allclose(found.std_error, case["margins"]["se"], rtol=1e-5)
    assert (found.df == case["df"]).all()


@pytest.mark.parametrize(("rule", "error"), [("certainty", 0.1221892), ("adjust", 0.1226286)])
def test_a_lone_cluster_to_the_digits_that_r_prints(rule, error):
    assert_allclose(fit_case(R["surveys"][f"rows_{rule}"]).bse.loc["x", "b"], error, rtol=1e-6)


def test_nhanes_to_the_digits_that_r_prints():
    """These come from svyglm's default convergence, which stops a little short."""
    scaled = fit_case(R["surveys"]["nhanes_scaled"]).tidy()
    assert_allclose(scaled.estimate, [-1.2720604, 0.1509848, -0.1092180], rtol=1e-6)
    assert_allclose(scaled.std_error, [0.04538552, 0.03049904, 0.03065668], rtol=1e-5)
    assert (scaled.df == 33).all()
    fit = fit_case(R["surveys"]["nhanes_race"])
    assert_allclose(fit.anova().loc["Race1", ["statistic", "df"]], [9.126374, 3.338553], rtol=5e-5)
    assert_allclose(fit.anova("wald").statistic["Race1"], 26.46954 * 30 / (33 * 4), rtol=5e-5)

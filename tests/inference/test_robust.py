"""Robust and design-based errors against sandwich and survey."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import flat_params, load, quiet_fit, reference, refused, simulate, with_empty_cell

SCHOOLS = load("apiclus1").assign(
    w=lambda d: d.pw * (1 + d.mobility / 20), half=lambda d: d.dnum % 2
)
STRATIFIED = {"sampling_weights": "pw", "strata": "stype"}
SURVEY = {"sampling_weights": "w", "cluster": "dnum", "strata": "half"}


@pytest.mark.parametrize(
    ("name", "formula", "data", "options"),
    [
        ("binary_hc0", "awards ~ meals + ell", SCHOOLS, {"cov_type": "HC0"}),
        ("binary_hc1", "awards ~ meals + ell", SCHOOLS, {"cov_type": "HC1"}),
        ("binary_cluster", "awards ~ meals + ell", SCHOOLS, {"cluster": "dnum", "cov_type": "CR1"}),
        ("binary_strata", "awards ~ meals + ell", load("apistrat"), STRATIFIED),
        (
            "binary_domain",
            "awards ~ meals + ell",
            load("apistrat"),
            STRATIFIED | {"subset": "mobility > 12"},
        ),
        ("hc0", "stype ~ meals + ell", SCHOOLS, {"cov_type": "HC0"}),
        ("cluster", "stype ~ meals + ell", SCHOOLS, {"cluster": "dnum", "cov_type": "CR1"}),
        ("weighted", "stype ~ meals + ell", SCHOOLS, {"sampling_weights": "w"}),
        ("survey", "stype ~ meals + ell", SCHOOLS, SURVEY),
        ("survey_missing", "stype ~ meals + avg.ed", SCHOOLS, SURVEY),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_matches_r(name, formula, data, options):
    options = {"cov_type": "linearized"} | options
    expected, fit = reference("inference")["errors"][name], mn.multinom(formula, data, **options)
    assert_allclose(flat_params(fit), expected["coef"], rtol=1e-6)
    assert_allclose(fit.bse.T.to_numpy().ravel(), expected["se"], rtol=1e-6)


@pytest.mark.parametrize("method", ["newton", "firth"])
def test_the_scale_of_sampling_weights_and_the_way_they_are_given_change_nothing(method):
    named = mn.multinom("stype ~ meals + avg.ed", SCHOOLS, method=method, **SURVEY)
    values = {
        "sampling_weights": SCHOOLS.w / 1e6,
        "cluster": list("d" + SCHOOLS.dnum.astype(str)),
        "strata": SCHOOLS.half,
    }
    given = mn.multinom("stype ~ meals + avg.ed", SCHOOLS, method=method, **values)
    for result in ("tidy", "glance", "marginal_effects", "anova"):
        pd.testing.assert_frame_equal(getattr(named, result)(), getattr(given, result)())


def test_a_cluster_label_in_two_strata_is_two_clusters():
    data = SCHOOLS.assign(within=SCHOOLS.groupby("half").dnum.rank(method="dense"))
    reused = mn.multinom("stype ~ meals", data, **SURVEY | {"cluster": "within"})
    assert_allclose(reused.bse, mn.multinom("stype ~ meals", data, **SURVEY).bse)


def test_tests_and_margins_use_the_chosen_covariance():
    fit = mn.multinom("stype ~ meals + ell", SCHOOLS, cluster="dnum", cov_type="CR1")
    rows = [("H", "ell"), ("M", "ell")]
    coef, covariance = fit.params.loc["ell"], fit.cov_params().loc[rows, rows]
    assert_allclose(fit.anova().loc["ell", "statistic"], coef @ np.linalg.solve(covariance, coef))
    assert_allclose(fit.t_test("H:ell").std_error, fit.bse.loc["ell", "H"])
    assert np.isnan([fit.aic, fit.bic, fit.llr, fit.llr_pvalue]).all()
    assert "Wald χ²(4)" in str(fit.summary()) and "15 clusters" in str(fit.summary())
    with refused("not valid with cluster"):
        fit.anova("lr")
    with refused("no AIC", 'criterion="p"'):
        fit.step(criterion="aic")


def test_too_few_clusters_give_no_joint_test():
    data = simulate().assign(site=lambda d: d.site % 4)
    fit = mn.multinom("y ~ x + z + g", data, cluster="site", cov_type="CR2")
    assert np.isnan(fit.glance().p_value[0]) and np.isnan(fit.anova().p_value["g"])
    assert fit.anova().p_value["x"] > 0


def test_separation_keeps_its_marks_and_the_rest_its_robust_errors():
    data = with_empty_cell()
    fit, alone = quiet_fit("y ~ 0 + g", data, cov_type="HC0"), quiet_fit("y ~ 0 + g", data)
    assert_allclose(fit.bse, alone.bse)  # in a saturated model the two kinds agree
    assert np.isinf(fit.bse.loc["gc", "C"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"cluster": "dnum", "strata": np.where(SCHOOLS.dnum == 637, "lone", "rest")},
            "Stratum 'lone' has only one cluster",
        ),
        ({"cluster": np.ones(len(SCHOOLS))}, "only one cluster"),
        ({"cluster": "avg.ed"}, "cluster is missing in 26"),
        ({"sampling_weights": "w", "cov_type": "nonrobust"}, "leave cov_type out"),
        ({"cov_type": "cluster"}, "needs cluster="),
        ({"cov_type": "HC3"}, "Unknown cov_type"),
        ({"cluster": "dnum", "method": "nnet"}, "cluster is not available"),
        ({"cov_type": "HC0", "ridge": 1}, "cov_type.* is not available"),
    ],
)
def test_refusals(options, words):
    with refused(words):
        mn.multinom("stype ~ meals", SCHOOLS, **options)


def test_a_variance_that_the_clusters_cannot_estimate_gives_no_error():
    fit = mn.multinom("y ~ g", simulate(), cluster="g")
    assert fit.bse.isna().all(axis=None) and fit.params.notna().all(axis=None)
    for frame in (fit.marginal_effects(), fit.predict_interval(), fit.t_test("B:gb")):
        assert frame.std_error.isna().all()
    assert np.isnan(fit.wald_test("B:gb").p_value[0])
    assert "too few clusters" in str(fit.summary()) and "<0.001" not in str(mn.table(fit))

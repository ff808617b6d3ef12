import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import multinomial as mn
from support import (
    flat_params,
    load,
    plain_information,
    plain_loglik,
    quiet_fit,
    reference,
    refused,
    simulate,
    with_empty_cell,
)


@pytest.mark.parametrize("case", reference("inference")["firth"], ids=lambda case: case["formula"])
def test_firth_matches_brglm2(case):
    fit = mn.multinom(case["formula"], load(case["data"]), method="firth", **dict(case["options"]))
    assert np.abs((fit.params.T.to_numpy() - case["coef"]) / case["se"]).max() < 1e-6
    assert_allclose(fit.bse.T, case["se"], rtol=1e-6)
    assert fit.separation is None


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    data = with_empty_cell()
    counts = pd.crosstab(data.g, data.y).to_numpy() + 0.5
    fit = mn.multinom("y ~ 0 + g", data, method="firth")
    assert_allclose(fit.params, np.log(counts[:, 1:] / counts[:, :1]), atol=1e-9)


def drop_in_objective(fit, held, values):
    """Twice the fall of the objective with some coefficients held, by a general optimiser."""
    x, codes, best = fit.model.exog, fit.model.endog.cat.codes, flat_params(fit)
    free = np.setdiff1d(np.arange(len(best)), held)

    def objective(flat):
        firth = fit.method == "firth"
        penalty = np.linalg.slogdet(plain_information(x, flat))[1] / 2 if firth else 0
        return plain_loglik(x, codes, flat) + penalty

    def loss(own):
        flat = np.empty(len(best))
        flat[free], flat[held] = own, values
        return -objective(flat)

    highest = objective(best) if fit.separation is None else fit.llf
    return 2 * (highest + optimize.minimize(loss, np.zeros(len(free))).fun)


def test_profile_intervals_match_rs_for_two_classes():
    fit = mn.multinom("gender ~ age + vote + Europe + Blair", load("BEPS"))
    assert_allclose(fit.conf_int(0.1, "profile"), reference("inference")["profile"], rtol=1e-6)


@pytest.mark.parametrize("method", ["newton", "firth"])
def test_each_finite_end_is_where_the_profile_reaches_the_critical_value(method):
    fit = quiet_fit("y ~ I(g == 'c')", with_empty_cell(60), method=method)
    ends = fit.conf_int(0.1, method="profile").to_numpy()
    assert np.isinf(ends).tolist() == [[False, False]] * 3 + [[method == "newton", False]]
    for (place, _), end in np.ndenumerate(ends):
        if np.isfinite(end):
            assert_allclose(drop_in_objective(fit, [place], end), stats.chi2.ppf(0.9, 1), atol=1e-4)


def test_a_coefficient_that_separation_frees_both_ways_is_unbounded():
    data = pd.DataFrame(
        {"x": [-2, -1, -1, 1, 1, 2], "z": [0, 1, -1, 1, -1, 0], "y": list("aaabbb")}
    )
    ends = quiet_fit("y ~ x + z", data).conf_int(method="profile").loc["b"]
    assert np.isinf(ends).to_numpy().tolist() == [[True, True], [False, True], [True, True]]
    assert ends.loc["x", "conf_low"] > 0


def test_profile_intervals_follow_the_baseline_and_skip_aliased_columns():
    fit = quiet_fit("y ~ x + I(2 * x)", simulate(100))
    first, second = fit.conf_int(method="profile"), fit.relevel("B").conf_int(method="profile")
    assert_allclose(second.loc["A"], -first.loc["B"].to_numpy()[:, ::-1], rtol=1e-6)
    assert first.loc["B"].isna().all(axis=1).tolist() == [False, False, True]


def test_firths_model_tests_keep_the_full_models_penalty():
    data = with_empty_cell(60)
    fit = mn.multinom("y ~ x + g", data, method="firth")
    expected = drop_in_objective(fit, [2, 3, 6, 7], 0)
    assert_allclose(fit.anova().loc["g", "statistic"], expected, atol=1e-5)
    assert_allclose(fit.drop1().loc["g", "statistic"], expected, atol=1e-5)
    assert_allclose(mn.compare(fit.update("~ x"), fit).statistic[1], expected, atol=1e-5)
    assert_allclose(fit.llr, drop_in_objective(fit, [1, 2, 3, 5, 6, 7], 0), atol=1e-5)


def test_firths_intervals_on_iris_are_finite():
    fit = mn.multinom("Species ~ Petal.Width", load("iris"), method="firth")
    ends = fit.conf_int(method="profile")
    assert (ends.conf_low < flat_params(fit)).all() and (flat_params(fit) < ends.conf_high).all()
    assert np.isfinite(ends).all(axis=None)


HELD_OUT = [4, 5, 9, 11, 15, 16, 32, 33, 36, 49, 58, 63, 64, 66, 72]
HELD_OUT += [75, 77, 81, 90, 94, 100, 108, 110, 123, 129, 130, 134, 136, 144, 147]


@pytest.mark.parametrize(
    ("left_out", "baseline", "witness", "at"),
    [
        # The nearest peaks stop at -28.2 and at 65.7.
        (
            [],
            0,
            [-48.967, 23.485, -30, 17.999, -42.916, -71.452, 21.701, -33.452, 23.148, -32.035],
            2,
        ),
        (
            HELD_OUT,
            2,
            [69, -20.929, 30.259, -21.121, 30.8, 20.304, 0.993, 3.127, -4.218, -8.972],
            0,
        ),
    ],
)
def test_firths_profile_follows_the_highest_of_several_peaks(left_out, baseline, witness, at):
    """The witness is not rejected, so its value is inside the interval."""
    iris = load("iris").drop(left_out)
    order = np.roll(["setosa", "versicolor", "virginica"], -baseline)
    iris["Species"] = pd.Categorical(iris.Species.astype(str), order)
    fit = mn.multinom("Species ~ .", iris, method="firth")
    x, codes = fit.model.exog, fit.model.endog.cat.codes
    best, other = (
        plain_loglik(x, codes, flat) + np.linalg.slogdet(plain_information(x, flat))[1] / 2
        for flat in (flat_params(fit), np.array(witness))
    )
    assert 2 * (best - other) < stats.chi2.ppf(0.95, 1)
    low, high = fit.conf_int(method="profile").iloc[at]
    assert low < witness[at] < high


@pytest.mark.parametrize(
    "options", [{"cluster": "site"}, {"ridge": 1}, {"method": "nnet"}], ids=str
)
def test_no_profile_where_the_likelihood_is_not_the_measure(options):
    with refused("profile interval"):
        mn.multinom("y ~ x", simulate(), **options).conf_int(method="profile")


def test_firth_finds_the_highest_peak():
    # The outlier gives a low peak near a slope of 0, where a climb from the null stops.
    data = pd.DataFrame({"x": [*np.linspace(-1, 1, 14), 40], "y": list("aaaaababbabbbbb")})
    fit = mn.multinom("y ~ x", data, method="firth")
    x, codes = fit.model.exog, fit.model.endog.cat.codes

    def objective(flat):
        return plain_loglik(x, codes, flat) + np.linalg.slogdet(plain_information(x, flat))[1] / 2

    along = [objective(np.array([0, slope])) for slope in np.linspace(0, 5, 201)]
    assert np.count_nonzero(np.diff(np.sign(np.diff(along))) < 0) == 2
    assert objective(flat_params(fit)) >= max(along)

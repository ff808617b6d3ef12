"""`mn.estimate` of one fit: its derivatives, its labels and what it refuses."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import multinomial as mn
from multinomial.inference.quantities import DERIVATIVES
from support import (
    flat_params,
    jacobian,
    plain_probabilities,
    quiet_fit,
    refused,
    simulate,
    with_empty_cell,
)

DATA = simulate()
FIT = mn.multinom("y ~ x + h", DATA)
FIGURES = ["estimate", "std_error", "conf_low", "conf_high"]


def assert_delta_method(found, function, fit=FIT):
    gradient = np.atleast_2d(jacobian(function, flat_params(fit)))
    assert_allclose(found.estimate, function(flat_params(fit)))
    variances = np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T)
    assert_allclose(found.std_error, np.sqrt(variances), rtol=1e-6)


@pytest.mark.parametrize("function", DERIVATIVES, ids=lambda each: each.__name__)
def test_derivatives_against_differences(function):
    def of(*slopes):
        return function(*(0.5 + each / 4 for each in slopes[: function.nin]))

    found = mn.estimate(lambda m: of(m["B:x"], m["C:hv"]), FIT)
    assert_delta_method(found, lambda flat: of(flat[1], flat[5]))


def test_an_attributable_fraction():
    def fraction(flat):
        unexposed = plain_probabilities(FIT.model.exog * [1, 1, 0], flat)
        return 1 - unexposed.mean(axis=0) / plain_probabilities(FIT.model.exog, flat).mean(axis=0)

    assert_delta_method(mn.estimate(partial(attributable, predictors="fixed"), FIT), fraction)


def attributable(m, **options):
    return 1 - m.margins({"h": "u"}, **options) / m.margins(**options)


def test_margins_as_observed_beside_a_scenario_count_the_predictors_as_sampled():
    def by_profiles(m):
        observed, unexposed = m.margins([{}, {"h": "u"}])["B"]
        return 1 - unexposed / observed

    sampled = mn.estimate(partial(attributable, predictors="sampled"), FIT)
    fixed = mn.estimate(partial(attributable, predictors="fixed"), FIT)
    assert (sampled.std_error > fixed.std_error).all()
    assert_allclose(mn.estimate(attributable, FIT)[FIGURES], sampled[FIGURES])
    assert_allclose(mn.estimate(by_profiles, FIT).std_error, sampled.std_error[1])
    by_default, said = (
        mn.estimate(lambda a, b, f=each: f(a) + f(b), FIT, FIT.update(". ~ h"))
        for each in (attributable, partial(attributable, predictors="sampled"))
    )
    assert_allclose(by_default[FIGURES], said[FIGURES])
    at_means = mn.estimate(partial(attributable, at_means=True), FIT)
    assert at_means.std_error.notna().all()


def test_a_table_of_counts_has_the_attributable_fraction_of_its_people():
    table = pd.crosstab([DATA.g, DATA.h], DATA.y).reset_index()
    people, counts = mn.multinom("y ~ g + h", DATA), mn.multinom("cbind(A, B, C) ~ g + h", table)
    assert_allclose(*(mn.estimate(attributable, each)[FIGURES] for each in (counts, people)), 1e-6)


def test_a_factor_and_its_levels_by_name():
    fit = mn.multinom("y ~ x + g", DATA)
    tidy, effects = fit.tidy(), fit.marginal_effects("g")
    for function, expected in [
        (lambda m: m["g"], tidy.query("term in ['gb', 'gc']")),
        (lambda m: m["g"]["c"], tidy.query("term == 'gc'")),
        (lambda m: m["C", "g"]["c"], tidy.query("term == 'gc' and outcome == 'C'")),
        (lambda m: m.marginal_effects("g")["c"], effects.query("level == 'c'")),
        (lambda m: (1 * m.marginal_effects())[{"level": "b"}], effects.query("level == 'b'")),
    ]:
        assert_allclose(mn.estimate(function, fit)[FIGURES], expected[FIGURES])
    alike = mn.multinom("y ~ g", DATA.assign(g=DATA.g.str.upper()))
    with pytest.raises(mn.MultinomialError, match="is a label in 'outcome' and 'level'"):
        mn.estimate(lambda m: m.marginal_effects("g")["C"], alike)


def test_a_scale_for_each_result():
    def both(m):
        return {"ratio": np.exp(m["B:x"]), "slope": m["B:x"]}

    ratio, slope = mn.estimate(both, FIT, scale={"ratio": "log"})[FIGURES[2:]].to_numpy()
    assert_allclose([np.log(ratio), slope], [FIT.tidy()[FIGURES[2:]].iloc[1]] * 2)
    with pytest.raises(mn.MultinomialError, match="result 'ration'"):
        mn.estimate(both, FIT, scale={"ration": "log"})
    with pytest.raises(mn.MultinomialError, match="must return one too"):
        mn.estimate(lambda m: m["x"], FIT, scale={"ratio": "log"})


def test_several_groupings_of_sampled_rows_against_each_clusters_weight():
    """A cluster's influence is the derivative in its weight, through the fit and the averages."""
    data = DATA.assign(site=DATA.site % 6)

    def function(m):
        ratio = m.margins(by="g")["b"] / m.margins({"x": lambda x: x + 1}, by="h")["v"]
        return ratio - m.marginal_effects("x") * m.margins(by=["h", "g"])["u", "c"]

    def values(weights):
        fit = mn.multinom("y ~ x + h", data, weights=weights[data.site], cov_type="nonrobust")
        return mn.estimate(function, fit).estimate

    influences = jacobian(values, np.ones(6), 1e-4)
    fit = mn.multinom("y ~ x + h", data, cluster="site", cov_type="CR1")
    sampled = mn.estimate(lambda m: function(Sampled(m)), fit)
    assert_allclose(sampled.std_error**2, (influences**2).sum(axis=1) * 6 / 5, rtol=1e-5)
    twice = mn.estimate(lambda a, b: function(Sampled(a)) + function(Sampled(b)), fit, fit)
    assert_allclose(twice.std_error, 2 * sampled.std_error)


class Sampled:
    def __init__(self, stand_in):
        self.margins, self.marginal_effects = (
            lambda *given, own=own, **options: own(*given, **options, predictors="sampled")
            for own in (stand_in.margins, stand_in.marginal_effects)
        )


def test_scales():
    exponentiated = mn.estimate(lambda m: np.exp(m["x"]), FIT, scale="log")
    tidy, ends = FIT.tidy().query("term == 'x'"), ["estimate", "conf_low", "conf_high"]
    assert_allclose(exponentiated[ends], np.exp(tidy[ends]))
    assert_allclose(exponentiated.p_value, tidy.p_value)
    share = mn.estimate(lambda m: special.expit(m["x"]), FIT, scale="logit")
    assert_allclose(share[ends], special.expit(tidy[ends]))
    assert_allclose(mn.estimate(lambda m: m.margins(), FIT)[FIGURES], FIT.margins()[FIGURES])


def test_a_bootstrap_evaluates_the_function_in_each_replicate():
    fit, ends = FIT.update(cov_type="bootstrap", replications=60), ["conf_low", "conf_high"]
    found = mn.estimate(lambda m: np.exp(m["x"]), fit, method="percentile")
    assert_allclose(found[ends], np.exp(fit.tidy(method="percentile").query("term == 'x'")[ends]))


def test_rows_are_paired_by_label_and_named_by_a_dict():
    def function(m):
        backwards = m.margins({"h": "u"}, outcomes=["C", "B", "A"])
        return {"gap": m.margins({"h": "v"}) - backwards, "total": m.margins()[["B", "C"]].sum()}

    found = mn.estimate(function, FIT)
    assert list(found.term) == ["gap"] * 3 + ["total"] and list(found.outcome[:3]) == list("ABC")
    assert_allclose(found[FIGURES][:3], FIT.marginal_effects("h")[FIGURES])
    assert found.estimate[3] == pytest.approx((DATA.y != "A").mean())


def test_what_the_data_do_not_determine_gets_no_number():
    separated = quiet_fit("y ~ x + g", with_empty_cell())
    aliased = quiet_fit("y ~ x + twice", DATA.assign(twice=2 * DATA.x))
    held = mn.multinom("y ~ x + z", DATA, constraints="B:z = 0")
    for function, fit, status in [
        (lambda m: np.exp(m["C:gc"]), separated, "undetermined"),
        (lambda m: m["C:x"] / m["C:gc"], separated, "undetermined"),
        (lambda m: 1 / m.margins({"g": "c"})["C"], separated, "undefined"),
        (lambda m: m["B:x"] + m["B:twice"], aliased, "aliased"),
        (lambda m: m["B:x"] / m["B:z"], held, "undefined"),
        (lambda m: np.log(-m.margins()["A"]), FIT, "undefined"),
    ]:
        found = mn.estimate(function, fit)
        assert found.status.item() == status and found[FIGURES].isna().all(axis=None)
    at_zero = mn.estimate(lambda m: m.margins({"g": "c"})["C"], separated)
    assert (at_zero.estimate.item(), at_zero.status.item()) == (0, "boundary")


def test_a_constant_has_no_test():
    fit = mn.multinom("y ~ x", DATA, constraints="B:x = C:x")
    found = mn.estimate(lambda m: [m["B:x"] / m["C:x"], m.margins().sum()], fit)
    assert_allclose(found[["estimate", "std_error"]], [[1, 0]] * 2)
    assert set(found.status) == {"fixed"} and found.p_value.isna().all()


def test_a_slope_that_the_lasso_drops_is_not_known_exactly():
    fit = mn.lasso("y ~ x + z", DATA, cv=None).at(0.05)
    found = mn.estimate(lambda m: m["B:x"] / m["B:z"], fit)
    assert found.estimate.item() == 0 and found.std_error.isna().all()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda m: m.margins(by="g") - m.margins(by="h"), "don't match"),
        (lambda m: m.margins({"x": [1, 2]}) - m.margins({"x": [3, 4]}), "don't match"),
        (lambda m: m["x"] * [1, 2, 3], "3 numbers don't match 2"),
        (lambda m: m["x"] * pd.Series([1, 2]), "not with a Series"),
        (lambda m: m["A:x"], "Unknown parameter"),
        (lambda m: m.margins()["D"], "Unknown label"),
        (lambda m: math.exp(m["B:x"]), "would lose"),
        (lambda m: max(m["B:x"], 0), "would lose"),
        (lambda m: m.margins(alpha=0.1), "no alpha"),
        (lambda m: 1.0, "must return estimates"),
        (lambda a, b: a["x"], "one argument for each fit"),
    ],
)
def test_refusals(function, words):
    with refused(words):
        mn.estimate(function, FIT)

"""The conditional logit, against survival::clogit, published figures and derivations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, special, stats

import multinomial as mn
from support import jacobian, load, reference, refused, simulate

R = reference("choice")
TRIPS = load("travel").assign(w=lambda d: 1 + d.trip % 3, site=lambda d: d.trip % 30)
OFFERED = (TRIPS.chosen == 1) | ((TRIPS.trip + TRIPS["mode"].cat.codes + 1) % 4 != 0)
FORMULA = "chosen ~ cost + wait | income | time"


def choice(formula=FORMULA, data=TRIPS, **options):
    return mn.choice(formula, data, **{"case": "trip", "alternative": "mode"} | options)


FIT = choice()


@pytest.mark.parametrize(
    ("name", "fit", "factor"),
    [
        ("whole", lambda: choice(data=TRIPS.sample(frac=1, random_state=0)), 1),
        ("fewer", lambda: choice(data=TRIPS[OFFERED], baseline="car"), 1),
        ("fewer", lambda: choice(data=TRIPS.assign(on=OFFERED), available="on"), 1),
        ("fewer", lambda: choice(data=TRIPS.assign(cost=TRIPS.cost.where(OFFERED))), 1),
        ("offset", lambda: choice("chosen ~ cost + wait + offset(fare / 50) | income | time"), 1),
        ("unnamed", lambda: choice("chosen ~ cost + wait", TRIPS[OFFERED], alternative=None), 1),
        ("robust", lambda: choice(cov_type="HC0"), 1),
        ("clustered", lambda: choice(cluster="site", cov_type="CR1"), 30 / 29),
        ("weighted", lambda: choice(sampling_weights="w", cov_type="linearized"), 210 / 209),
    ],
)
def test_it_matches_clogit(name, fit, factor):
    found = fit()
    assert_allclose(found.params, R[name]["coef"], 1e-6)
    assert_allclose(found.bse, np.sqrt(factor) * np.array(R[name]["se"]), 1e-6)
    assert name == "weighted" or found.llf == pytest.approx(R[name]["llf"], abs=1e-7)


def test_it_matches_greenes_table():
    """Greene, Econometric Analysis, on the travel data."""
    fit = choice('chosen ~ cost + wait + I(income * (mode == "air"))', baseline="car")
    assert_allclose(fit.params[:3], [-0.015501, -0.09612, 0.01329], atol=1e-5)
    assert_allclose(fit.params[3:], [5.2074, 3.8690, 3.1632], atol=1e-4)
    assert fit.llf == pytest.approx(-199.1284, abs=1e-4)
    assert fit.llnull == pytest.approx(-283.7588, abs=1e-4)


def test_terms_are_tested_in_all_their_parameters():
    assert_allclose(FIT.anova().statistic, R["anova"], 1e-7)
    assert list(FIT.anova().df) == list(FIT.anova("wald").df) == [1, 1, 3, 4]
    assert_allclose(mn.compare(FIT.update(". ~ . | 1"), FIT).statistic[1], R["anova"][2], 1e-7)


@pytest.mark.parametrize("options", [{}, {"method": "firth"}, {"ridge": 3}, {"cluster": "site"}])
def test_with_only_the_cases_variables_it_is_the_multinomial_logit(options):
    data = simulate(200)
    long = data.reset_index().merge(pd.DataFrame({"option": list("ABC")}), how="cross")
    long["chosen"] = np.where(long.y == long.option, "Yes", "No")
    fit = mn.choice("chosen ~ 1 | x + g", long, case="index", alternative="option", **options)
    plain = mn.multinom("y ~ x + g", data, **options)
    assert_frame_equal(fit.tidy(), plain.tidy(), rtol=1e-6)
    assert_frame_equal(fit.glance(), plain.glance(), rtol=1e-6)
    assert_allclose(fit.predict(), plain.predict(), 1e-7)
    assert_allclose(fit.residuals(), plain.residuals(), atol=1e-8)


def pairs(exposed_case, exposed_control):
    exposure = [1, 0] * exposed_case + [0, 1] * exposed_control + [1, 1, 0, 0] * 3
    rows = np.arange(len(exposure))
    return pd.DataFrame({"set": rows // 2, "case": rows % 2 == 0, "exposure": exposure})


def test_matched_pairs_give_mcnemars_odds_ratio():
    fit = mn.choice("case ~ exposure", pairs(12, 4), case="set")
    assert_allclose([*fit.params, *fit.bse], [np.log(3), np.sqrt(1 / 12 + 1 / 4)])
    for end in fit.conf_int(method="profile").iloc[0]:
        fall = stats.binom.logpmf(12, 16, [0.75, special.expit(end)]) @ [2, -2]
        assert fall == pytest.approx(stats.chi2.ppf(0.95, 1))
    assert_allclose(fit.predict()[:2], [0.75, 0.25])


def test_separation_is_named_and_firth_adds_a_half_to_each_kind_of_pair():
    with pytest.warns(mn.SeparationWarning, match="exposure"):
        fit = mn.choice("case ~ exposure", pairs(7, 0), case="set")
    assert fit.params.isna().all() and fit.conf_int(method="profile").conf_high.iloc[0] == np.inf
    assert_allclose(fit.update(method="firth").params, np.log(7.5 / 0.5))


def test_an_alternative_that_nobody_chooses_leaves_the_rest_as_without_it():
    others = TRIPS[~TRIPS.trip.isin(TRIPS.trip[(TRIPS["mode"] == "bus") & (TRIPS.chosen == 1)])]
    with pytest.warns(mn.SeparationWarning, match="bus"):
        fit = choice("chosen ~ cost + wait", others)
    rest = choice("chosen ~ cost + wait", others[others["mode"] != "bus"])
    assert_allclose(fit.params.dropna(), rest.params, 1e-7)


def test_a_term_that_is_constant_within_cases_is_named():
    with pytest.warns(mn.MultinomialWarning, match="Constant within cases.*: income"):
        fit = choice("chosen ~ cost + income")
    assert_allclose(fit.params.dropna(), choice("chosen ~ cost").params)


def test_constraints_and_ridge_reach_the_maximum_of_the_written_out_likelihood():
    x = TRIPS[["cost", "wait"]].to_numpy(float).reshape(210, 4, 2)
    chosen = TRIPS.chosen.to_numpy().reshape(210, 4)

    def loss(slopes, ridge=0):
        return ridge * slopes @ slopes / 2 - (special.log_softmax(x @ slopes, 1) * chosen).sum()

    tied = choice("chosen ~ cost + wait | 0", constraints="wait = 2 * cost - 0.01")
    best = optimize.minimize_scalar(
        lambda b: loss(np.array([b, 2 * b - 0.01])), (-0.1, 0), tol=1e-12
    )
    assert_allclose([tied.params["cost"], -tied.llf], [best.x, best.fun], 1e-5)
    shrunk = choice("chosen ~ cost + wait | 0", ridge=5e4).params.to_numpy()
    assert_allclose(jacobian(lambda b: loss(b, 5e4), shrunk, 1e-7), 0, atol=1e-3)


def test_predictions_follow_each_cases_own_alternatives():
    new = TRIPS[TRIPS.trip <= 2].drop(columns="chosen")
    whole, fewer = FIT.predict(new[::-1]), FIT.predict(new[new["mode"] != "bus"])
    assert list(whole.index) == [1, 2] and list(whole.columns) == FIT.classes
    assert_allclose(fewer, whole.assign(bus=0).div(1 - whole.bus, axis=0))
    assert_allclose(FIT.predict().sum(), TRIPS.groupby("mode", observed=True).chosen.sum())
    assert FIT.predict(new.assign(cost=new.cost.mask(new.index == 1))).loc[1].isna().all()
    assert len(FIT.predict_interval(new[new["mode"] != "bus"])) == 6


def test_a_case_that_loses_its_chosen_row_is_left_out_and_counted():
    fit = choice(data=TRIPS.assign(cost=TRIPS.cost.mask((TRIPS.trip == 1) & (TRIPS.chosen == 1))))
    assert_allclose(fit.params, choice(data=TRIPS[TRIPS.trip > 1]).params)
    assert fit.nobs == 209 and "3 rows" in str(fit.summary())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": TRIPS.assign(chosen=TRIPS.chosen * (TRIPS.trip != 7))}, "Case 7: no row is"),
        ({"data": TRIPS.assign(chosen=TRIPS.chosen | (TRIPS.trip == 7))}, "Case 7: several"),
        ({"data": pd.concat([TRIPS, TRIPS[4:5]])}, "Case 2 has the alternative 'air' more"),
        ({"available": "mode != 'bus'"}, "Case .*not available"),
        ({"formula": "mode ~ cost"}, "must mark each case's chosen row"),
        ({"formula": "chosen ~ cost | wait"}, "wait varies within case 1"),
        ({"formula": "chosen ~ cost | 1 | cost"}, "in two parts"),
        ({"formula": "chosen ~ cost + (1 | site)"}, "person= and random="),
        ({"formula": "chosen ~ cost | 1 | cost:factor(w)"}, "earlier part"),
        ({"weights": "cost"}, "cost varies within case"),
        ({"cluster": "mode"}, "varies within case"),
        ({"alternative": None}, "need alternative="),
        ({"case": "trp"}, "trp"),
        ({"baseline": "boat"}, "boat"),
    ],
)
def test_refusals(options, words):
    with refused(words):
        choice(**options)


def test_a_table_has_a_row_for_each_alternatives_own_slope():
    rows = mn.table(FIT, "coef").to_frame().iloc[:, 0]
    assert rows["income", "train vs car"].startswith("-0.063")
    assert rows["time", "air"].startswith("-0.034")
    assert len(mn.plot.forest(FIT).axes[0].get_yticklabels()) == 11


def test_update_forgets_the_part_of_a_term_that_it_drops():
    def names(fit):
        return list(fit.params.index)

    first, plain = choice("chosen ~ cost | 0 | time"), names(choice("chosen ~ cost + time"))
    assert names(first.update(". ~ . - time").update(". ~ . + time + 1")) == plain
    assert names(first.update("chosen ~ cost + time")) == plain
    assert names(first.update(". ~ . + wait")) == names(choice("chosen ~ cost + wait | 0 | time"))


def test_a_matched_table_counts_cases_and_controls():
    table = mn.table(mn.choice("case ~ factor(exposure)", pairs(12, 4), case="set"), counts=True)
    counts = table.to_frame()["Observations"]
    assert counts.iloc[-1].tolist() == ["7", "15"] and "(n = 22)" in str(counts.columns)
    assert "sets, with 44 rows" in " ".join(str(table).split())


def test_a_dot_may_be_in_any_part():
    few = TRIPS[["trip", "mode", "chosen", "wait", "income"]]
    assert choice("chosen ~ wait | .", few).llf == choice("chosen ~ wait | income").llf


def test_an_alternative_can_be_left_out():
    by_bus = TRIPS.trip[(TRIPS["mode"] == "bus") & (TRIPS.chosen == 1)]
    rest = TRIPS[~TRIPS.trip.isin(by_bus)]
    expected = choice(data=rest[rest["mode"] != "bus"])
    for fit in (choice(subset="mode != 'bus'"), choice(data=rest, available="mode != 'bus'")):
        assert_frame_equal(fit.tidy(), expected.tidy())
    assert_allclose(fit.predict(rest), expected.predict())


def test_other_choice_sets_are_other_rows():
    found = mn.compare(choice("chosen ~ cost"), choice("chosen ~ cost + wait", TRIPS[OFFERED]))
    assert "different rows" in found.note[1]


@pytest.mark.parametrize(
    ("formula", "name", "squares"),
    [
        ("chosen ~ cost + I(cost^2)", "cost", 1),
        ("chosen ~ wait | income + I(income^2)", "income", 3),
        ("chosen ~ wait | 1 | time + I(time^2)", "time", 4),
    ],
)
def test_a_curve_in_any_part(formula, name, squares):
    fit = choice(formula)
    hypotheses = [each for each in fit.params.index if "^2" in each]
    found = fit.nonlinearity_test(name).iloc[0]
    assert_allclose([found.statistic, found.df], [fit.wald_test(hypotheses).statistic[0], squares])
    slopes = fit.params.filter(like=name).to_numpy().reshape(squares, 2)
    ratios = fit.odds_ratio_curve(name, reference=30, values=[40]).estimate
    assert_allclose(np.log(ratios), slopes @ [10, 700])
    assert len(mn.plot.odds_ratio_curve(fit, name).axes) >= squares

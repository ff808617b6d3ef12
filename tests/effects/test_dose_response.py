import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import multinomial as mn
from tests.support import load, quiet_fit, reference, refused, simulate, with_empty_cell

R = reference("dose_response")
FIGURES = ["estimate", "std_error", "df", "p_value", "conf_low", "conf_high"]
VARIANCES = {
    "weights": {"weights": "w"},
    "clusters": {"cluster": "site"},
    "survey": {"sampling_weights": "w", "cluster": "site"},
    "jackknife": {"cluster": "site", "cov_type": "jackknife"},
    "bootstrap": {"cov_type": "bootstrap", "replications": 50, "seed": 1},
    "imputations": {},
    "imputed survey": {"sampling_weights": "w", "cluster": "site"},
}


def fitted(formula, variance):
    data = simulate(400)
    if variance.startswith("imput"):
        noise = np.random.default_rng(1).uniform(-0.4, 0.4, (3, len(data)))
        data = [data.assign(z=data.z + each) for each in noise]
    return mn.multinom(formula, data, **VARIANCES[variance])


def numbers(frame):
    return frame.select_dtypes("number").to_numpy()


def test_curve_and_tests_against_vgam():
    fit = mn.multinom("vote ~ rcs(age, 4) + gender + Europe", load("BEPS"))
    curve = fit.odds_ratio_curve("age", reference=50, values=R["ages"], alpha=0.1)
    log, se = (np.ravel([each[key] for each in R["curve"]]) for key in ("log_ratio", "se"))
    assert list(curve.columns[:3]) == ["outcome", "term", "age"]
    assert list(curve.outcome) == ["Labour"] * 4 + ["Liberal Democrat"] * 4
    assert_allclose(curve.estimate, np.exp(log), 1e-6)
    assert_allclose(curve.std_error, se, 1e-6)
    assert_allclose(curve.conf_low, np.exp(log - stats.norm.ppf(0.95) * se), 1e-6)
    tests = fit.nonlinearity_test("age")
    assert list(tests.outcome) == ["(all)", "Labour", "Liberal Democrat"]
    assert_allclose(tests.statistic, R["nonlinear"], 1e-6)
    assert_allclose(tests.p_value, stats.chi2.sf(R["nonlinear"], [4, 2, 2]), 1e-6)


def test_nonlinearity_includes_interactions_as_rms_does():
    fit = mn.multinom("I(vote == 'Labour') ~ rcs(age, 4) * gender + Europe", load("BEPS"))
    assert_allclose(numbers(fit.nonlinearity_test("age"))[0, :2], R["crossed"], 1e-6)


def test_against_survey():
    formula = "awards ~ rcs(meals, c(10, 40, 80)) + ell"
    design = {"sampling_weights": "pw", "strata": "stype", "cov_type": "linearized"}
    fit = mn.multinom(formula, load("apistrat"), **design)
    curve, expected = fit.odds_ratio_curve("meals", reference=30, values=[70]), R["survey"]
    assert_allclose(np.log(curve.estimate), expected["log_ratio"], 1e-6)
    assert_allclose(curve.std_error, expected["se"], 1e-6)
    assert_allclose(fit.nonlinearity_test("meals").statistic, expected["nonlinear"], 1e-6)


@pytest.mark.parametrize(("scores", "key"), [(None, "ranks"), ("median", "medians")])
def test_trend_against_vgam(scores, key):
    fit = mn.multinom("vote ~ cut(age, c(20, 35, 50, 65, 95)) + gender", load("BEPS"))
    slopes, expected = fit.trend_test("age", scores=scores), R["trends"][key]
    assert_allclose(slopes.estimate, expected["coef"], 1e-6)
    assert_allclose(slopes.std_error, expected["se"], 1e-6)
    joint = fit.trend_test("age", scores=scores, joint=True)
    assert_allclose(joint[["statistic", "df"]], [[expected["joint"], 2]], 1e-6)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("poly(z, 3)", "z + I(z^2) + I(z^3)"),
        ("bs(z, 3)", "poly(z, 3, raw = TRUE)"),
        ("rcs(z, c(2, 3, 4))", "ns(z, knots = 3, Boundary.knots = c(2, 4))"),
        ("rcs(z, 4)", "rcs(I(1e6 * z + 2e9), 4)"),
        ("rcs(z, 4)", "z + rcs(z, 4)"),
        ("poly(z, 2) * g", "g + g:z + g:I(z^2)"),
        ("poly(z, 2) + g", "0 + g + z + z:I(z + 1)"),
    ],
)
def test_the_basis_does_not_matter(one, other):
    fits = [quiet_fit(f"y ~ {terms}", simulate()) for terms in (one, other)]
    assert_allclose(*(numbers(fit.nonlinearity_test("z")) for fit in fits), 1e-6)
    at = {"g": ["a", "c"]} if "g" in one else None
    assert_allclose(*(numbers(fit.odds_ratio_curve("z", at=at)) for fit in fits), 1e-6)


def test_a_spline_of_a_logarithm_is_tested_against_the_logarithm():
    data = simulate().assign(u=lambda d: np.log(d.z))
    inside = mn.multinom("y ~ ns(log(z), 3)", data).nonlinearity_test("z")
    assert_allclose(
        numbers(inside), numbers(mn.multinom("y ~ ns(u, 3)", data).nonlinearity_test("u"))
    )


@pytest.mark.parametrize("variance", VARIANCES)
def test_every_variance_gives_the_tests_of_the_coefficients(variance):
    fit = fitted("y ~ z + I(z^2) + h", variance)
    tests = fit.nonlinearity_test("z")
    expected = fit.anova(test="wald" if variance == "weights" else None).loc["I(z^2)"]
    assert_allclose(tests.loc[0, expected.index].astype(float), expected, 1e-6)
    # From 2 to 4, z rises by 2 and its square by 12.
    expected = fit.t_test([f"2 * {k}:z + 12 * {k}:I(z^2) = 0" for k in "BC"])
    for column in ("estimate", "conf_low", "conf_high"):
        expected[column] = np.exp(expected[column])
    curve = fit.odds_ratio_curve("z", reference=2, values=[2, 4])
    assert_allclose(curve[curve.z == 4][FIGURES], expected[FIGURES], 1e-6)
    assert (curve[curve.z == 2][["estimate", "conf_low", "conf_high"]] == 1).all(axis=None)
    assert "status" not in curve
    alone = fit.odds_ratio_curve("z", reference=2, values=[2])
    assert list(alone.estimate) == [1, 1]


@pytest.mark.parametrize("variance", VARIANCES)
def test_every_variance_gives_the_trend_of_a_fit_to_the_scores(variance):
    fit = fitted("y ~ cut(z, c(0, 2, 3, 4, 6)) + h", variance)
    scored = fitted("y ~ h + cut(z, c(0, 2, 3, 4, 6), labels = FALSE)", variance)
    assert_allclose(fit.trend_test("z")[FIGURES], scored.tidy()[FIGURES][2::3], 1e-6)
    expected = scored.anova(test="wald" if variance == "weights" else None).iloc[-1]
    assert_allclose(numbers(fit.trend_test("z", joint=True))[0], expected, 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_weights_are_repeated_rows_and_the_baseline_does_not_matter(seed):
    data, formula = simulate(seed=seed), "y ~ rcs(z, c(2, 3, 4)) + cut(x, c(-9, -1, 0, 1, 9))"
    weighted = mn.multinom(formula, data, weights="w")
    rows = data.loc[data.index.repeat(data.w)]
    repeated, other = mn.multinom(formula, rows), mn.multinom(formula, rows, baseline="C")
    for ask in (
        lambda fit: fit.odds_ratio_curve("z"),
        lambda fit: fit.nonlinearity_test("z"),
        lambda fit: fit.trend_test("x", scores="median"),
    ):
        assert_allclose(numbers(ask(weighted)), numbers(ask(repeated)), 1e-6)
    for ask in (lambda f: f.nonlinearity_test("z"), lambda f: f.trend_test("x", joint=True)):
        assert_allclose(numbers(ask(other))[0], numbers(ask(repeated))[0], 1e-6)
    forwards, backwards = weighted.odds_ratio_curve("z"), other.odds_ratio_curve("z")
    assert forwards.attrs["reference"] == rows.z.median()
    there, back = forwards[forwards.outcome == "C"], backwards[backwards.outcome == "A"]
    assert_allclose(there.conf_low, 1 / back.conf_high, 1e-6)


def test_a_curve_at_some_values_is_a_difference_of_predictions():
    fit = mn.multinom("y ~ rcs(z, 3) * g + z:x + h", simulate())
    curve = fit.odds_ratio_curve("z", reference=2, values=[4], at={"g": "b", "x": 1.5})
    new = pd.DataFrame({"z": [2, 4], "g": "b", "x": 1.5, "h": "u"})
    assert_allclose(np.log(curve.estimate), fit.predict(new, "linear").diff().iloc[1, 1:])
    with refused("'z' depends on 'x'", "at="):
        fit.odds_ratio_curve("z", at={"g": "b"})


@pytest.mark.parametrize("variance", ["weights", "survey", "imputations"])
def test_a_loaded_fit_needs_no_rows(variance, tmp_path):
    fit = fitted("y ~ ns(z, 3) * h", variance)
    fit.save(tmp_path / "fit.json")
    loaded, where = mn.load(tmp_path / "fit.json"), {"values": [2, 4], "at": {"h": "v"}}
    for ask in (
        lambda each: each.nonlinearity_test("z"),
        lambda each: each.odds_ratio_curve("z", reference=3, **where),
    ):
        assert_allclose(numbers(ask(loaded)), numbers(ask(fit)), 1e-9)
    with refused("data"):
        loaded.odds_ratio_curve("z", **where)


def test_dask():
    data, formula = simulate(), "y ~ poly(z, 2) + factor(w)"
    lazy, fit = (mn.multinom(formula, d) for d in (dd.from_pandas(data, npartitions=2), data))
    for ask in (
        lambda each: each.nonlinearity_test("z"),
        lambda each: each.trend_test("w"),
        lambda each: each.odds_ratio_curve("z", reference=3, values=[2, 4]),
    ):
        assert_allclose(numbers(ask(lazy)), numbers(ask(fit)), 1e-6)
    with refused("Dask", "reference="):
        lazy.odds_ratio_curve("z")


def test_separation_spoils_only_its_own_rows():
    fit = quiet_fit("y ~ poly(z, 2) * g", with_empty_cell(600))
    curve = fit.odds_ratio_curve("z", reference=2, values=[4], at={"g": ["a", "c"]})
    assert list(curve.status) == ["ok", "ok", "ok", "separated"]
    assert list(curve.estimate.isna()) == [False, False, False, True]
    assert list(fit.nonlinearity_test("z").p_value.isna()) == [True, False, True]


def ordered_data():
    data = simulate()
    return data.assign(o=pd.Categorical(data.g, ["c", "a", "b"]), n=data.w**2)


@pytest.mark.parametrize(
    ("term", "name", "scores", "expected"),
    [
        ("o", "o", None, {"c": 1, "a": 2, "b": 3}),
        ("0 + o", "o", None, {"c": 1, "a": 2, "b": 3}),
        ("relevel(o, 'b')", "o", [0, 1, 5], {"c": 0, "a": 1, "b": 5}),
        ("C(o, Sum)", "C(o,Sum)", None, {"c": 1, "a": 2, "b": 3}),
        ("factor(g, levels = c('b', 'c', 'a'))", "g", None, {"b": 1, "c": 2, "a": 3}),
        ("relevel(factor(n), '9')", "n", None, {1: 1, 4: 2, 9: 3}),
        ("factor(n)", "n", "median", {1: 1, 4: 4, 9: 9}),
        ("factor(n)", "n", "w", {1: 1, 4: 2, 9: 3}),
        ("g", "g", {"b": 0, "a": 2, "c": 3}, {"b": 0, "a": 2, "c": 3}),
    ],
)
def test_scores(term, name, scores, expected):
    data = ordered_data()
    found = mn.multinom(f"y ~ {term} + x", data).trend_test(name, scores=scores)
    assert found.attrs["scores"] == expected
    data["score"] = data["n" if name == "n" else "g"].map(expected)
    assert_allclose(found.estimate, mn.multinom("y ~ score + x", data).params.loc["score"], 1e-7)


def test_labelled_intervals_keep_their_order_and_an_empty_one_its_place():
    term = "relevel(cut(z, c(0, 2, 2.0001, 4, 6), labels = c('low', 'no', 'mid', 'high')), 'mid')"
    found = mn.multinom(f"y ~ {term}", simulate()).trend_test("z")
    assert found.attrs["scores"] == {"low": 1, "mid": 3, "high": 4}


def test_a_trend_keeps_the_fitted_rows():
    data = ordered_data()
    data.loc[:30, "o"] = np.nan
    whole = mn.multinom("y ~ o + x", data, subset="z > 2")
    part = mn.multinom("y ~ o + x", data[data.z > 2].dropna())
    assert_allclose(*(numbers(fit.trend_test("o", scores="z")) for fit in (whole, part)), 1e-7)


@pytest.mark.parametrize(
    ("terms", "method", "name", "options", "words"),
    [
        ("z * g", "nonlinearity_test", "z", {}, "'z' enters the model linearly"),
        ("z + I(2 * z)", "nonlinearity_test", "z", {}, "linearly"),
        ("cut(z, 3)", "nonlinearity_test", "z", {}, "'z' enters the model as a factor"),
        ("I(z^2) + I(z^3)", "nonlinearity_test", "z", {}, "not a special case"),
        ("rcs(z) + I(z * x)", "nonlinearity_test", "z", {}, "other columns"),
        ("rcs(z)", "nonlinearity_test", "zz", {}, "Did you mean 'z'"),
        ("g", "odds_ratio_curve", "g", {}, "'g' enters the model as a factor"),
        ("log(z)", "odds_ratio_curve", "z", {"reference": 0}, "no value where z is 0"),
        ("z", "odds_ratio_curve", "z", {"reference": [1, 2]}, "one finite number"),
        ("z", "odds_ratio_curve", "z", {"values": [1, np.nan]}, "finite numbers"),
        ("z", "odds_ratio_curve", "z", {"at": {"z": 1}}, "go in values"),
        ("z + offset(cbind(0, z, 0))", "odds_ratio_curve", "z", {}, "offset"),
        ("rcs(z)", "trend_test", "z", {}, "'z' enters the model as a number, through rcs"),
        ("o * x", "trend_test", "o", {}, "interaction o:x"),
        ("z + cut(z, 3)", "trend_test", "z", {}, "no single trend"),
        ("g", "trend_test", "g", {}, "no declared order"),
        ("ordered(g)", "trend_test", "g", {"scores": [1, 2, 3]}, "no declared order"),
        ("relevel(factor(g), 'b')", "trend_test", "g", {}, "no declared order"),
        ("o", "trend_test", "o", {"scores": [1, 2]}, "needs 3 numbers"),
        ("o", "trend_test", "o", {"scores": [1, 1, 1]}, "different scores"),
        ("o", "trend_test", "o", {"scores": {"a": 1, "b": 2}}, "no number for 'c'"),
        ("o", "trend_test", "o", {"scores": {"d": 1}}, "Unknown level"),
        ("o", "trend_test", "o", {"scores": "median"}, "no medians"),
        ("o", "trend_test", "o", {"scores": "h"}, "not numeric"),
    ],
)
def test_refusals(terms, method, name, options, words):
    fit = quiet_fit(f"y ~ {terms}", ordered_data())
    with refused(words):
        getattr(fit, method)(name, **options)


def test_a_penalised_fit_has_a_curve_but_no_tests():
    fit = mn.multinom("y ~ rcs(z, 3) + o", ordered_data(), ridge=1)
    curve = fit.odds_ratio_curve("z", reference=2, values=[4])
    assert curve.estimate.notna().all()
    assert curve.conf_low.isna().all()
    for ask in (lambda: fit.nonlinearity_test("z"), lambda: fit.trend_test("o")):
        with refused("penalised"):
            ask()

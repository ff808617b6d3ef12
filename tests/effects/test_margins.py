"""Margins against emmeans, and against numerical derivatives of the textbook formula."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import multinomial as mn
from support import (
    flat_params,
    jacobian,
    load,
    plain_probabilities,
    quiet_fit,
    reference,
    refused,
    simulate,
    with_empty_cell,
)

R, BEPS, DATA = reference("inference"), load("BEPS"), simulate()
FORMULA = "y ~ x * g + log(z) + I(x^2):h + I(x / z)"


def design(d):
    b, c, u = d.g == "b", d.g == "c", d.h == "u"
    columns = [
        d.x * 0 + 1,
        d.x,
        b,
        c,
        np.log(d.z),
        d.x / d.z,
        d.x * b,
        d.x * c,
        d.x**2 * u,
        d.x**2 * ~u,
    ]
    return np.column_stack(columns).astype(float)


def assert_delta_method(found, fit, function):
    flat = flat_params(fit)
    gradient = jacobian(function, flat, 1e-4)
    assert_allclose(found.estimate, function(flat), rtol=1e-6)
    assert_allclose(
        found.std_error, np.sqrt(np.diag(gradient @ fit.cov_params() @ gradient.T)), rtol=1e-5
    )


def mean_probabilities(data, flat):
    return np.average(plain_probabilities(design(data), flat), axis=0, weights=data.w)


@pytest.mark.parametrize(
    "options",
    [{"weights": "w"}, {"sampling_weights": "w", "cluster": "site", "cov_type": "linearized"}],
    ids=str,
)
def test_margins_and_effects_through_interactions_and_transforms(options):
    fit = mn.multinom(FORMULA, DATA, **options)
    assert_allclose(fit.model.exog, design(DATA))
    part = DATA[DATA.h == "v"].assign(z=2.0)
    found = fit.margins(at={"z": [1, 2]}, by="h", predictors="fixed").query("z == 2 and h == 'v'")
    assert_delta_method(found, fit, lambda flat: mean_probabilities(part, flat))
    effects = fit.marginal_effects(at={"z": 2}, by="h", predictors="fixed").query("h == 'v'")
    assert effects.term.unique().tolist() == ["x", "g", "z", "h"]

    def change(upper, lower, size=1):
        return lambda flat: (
            (mean_probabilities(upper, flat) - mean_probabilities(lower, flat)) / size
        )

    for name in ("x", "z"):
        moved = (part.assign(**{name: part[name] + step}) for step in (1e-4, -1e-4))
        assert_delta_method(effects[effects.term == name], fit, change(*moved, 2e-4))
    assert_delta_method(
        effects[effects.contrast == "c vs a"], fit, change(part.assign(g="c"), part.assign(g="a"))
    )


@pytest.mark.parametrize(
    "term",
    [
        "poly(z, 3)",
        "ns(z, 3)",
        "bs(z, 4)",
        "scale(z)",
        "sqrt(z) + exp(-z)",
        "I(z^x)",
        "pmax(z, 3)",
        "own(z)",
        "ifelse(g == 'a', z, 0)",
        "np.tanh(z * x)",
    ],
)
def test_slopes_of_each_transform(term):
    def own(values):
        return np.sin(values)

    fit = mn.multinom(f"y ~ {term}", DATA)
    upper, lower = (fit.predict(DATA.assign(z=DATA.z + step)).mean() for step in (1e-6, -1e-6))
    assert_allclose(fit.marginal_effects("z").estimate, (upper - lower) / 2e-6, rtol=1e-5)


def test_the_interaction_that_statsmodels_ignores():
    effects = mn.multinom(
        "vote ~ age + gender + Europe * political.knowledge", BEPS
    ).marginal_effects("Europe")
    assert effects.outcome.tolist() == ["Conservative", "Labour", "Liberal Democrat"]
    assert effects.estimate[0] > 0.02 and abs(effects.estimate.sum()) < 1e-15


def test_at_the_means():
    fit = mn.multinom("y ~ x + I(x^2) + g", DATA, weights="w")
    x, b, c = np.average([DATA.x, DATA.g == "b", DATA.g == "c"], axis=1, weights=DATA.w)

    def at(flat, x=x, b=b, c=c):
        return plain_probabilities(np.array([[1, x, x**2, b, c]]), flat)[0]

    assert_delta_method(fit.margins(at_means=True), fit, at)
    effects = fit.marginal_effects(at_means=True)
    assert_delta_method(effects[:3], fit, lambda f: (at(f, x + 1e-4) - at(f, x - 1e-4)) / 2e-4)
    assert_delta_method(effects[3:6], fit, lambda f: at(f, b=1, c=0) - at(f, b=0, c=0))


def test_matches_emmeans():
    fit = mn.multinom("vote ~ gender + Blair + Europe * political.knowledge", BEPS)
    # emmeans takes numbers at their means, and averages probabilities over factors.
    at = {"Europe": [2, 9], **BEPS[["Blair", "political.knowledge"]].mean()}
    assert_allclose(fit.margins(at)[["estimate", "std_error"]], R["emmeans"], rtol=1e-6)


def test_numbers_that_enter_as_levels_get_discrete_changes():
    fit = mn.multinom("y ~ factor(w) + cut(z, c(0, 3, 9)) + relevel(g, 'c') + I(x > 0)", DATA)
    effects = fit.marginal_effects().set_index(["term", "contrast"])
    assert effects.index.unique().tolist() == [
        ("w", "2 vs 1"),
        ("w", "3 vs 1"),
        ("z", "(3,9] vs (0,3]"),
        ("g", "a vs c"),
        ("g", "b vs c"),
        ("x", "TRUE vs FALSE"),
    ]
    expected = fit.predict(DATA.assign(z=4)).mean() - fit.predict(DATA.assign(z=2)).mean()
    assert_allclose(effects.estimate.loc["z"], expected)


def test_a_row_on_a_threshold_gets_no_huge_slope():
    fit = mn.multinom("y ~ site + ifelse(site > 12, 1, 0)", DATA)
    assert fit.marginal_effects().estimate.abs().max() < 0.05


def test_predict_interval_matches_glm_for_two_classes():
    found = mn.multinom("gender ~ age + vote * Europe", BEPS).predict_interval(BEPS[:5], alpha=0.1)
    link, reach = np.array(R["link"]["fit"]), stats.norm.ppf(0.95) * np.array(R["link"]["se"])
    expected = special.expit(np.column_stack([link, link - reach, link + reach]))
    assert_allclose(
        found[found.outcome == "male"][["estimate", "conf_low", "conf_high"]], expected, rtol=1e-6
    )


def test_predict_interval_for_three_classes():
    fit, new = mn.multinom(FORMULA, DATA), DATA[:4].assign(x=[-6, 0, 1, 6])
    found = fit.predict_interval(new)
    assert_delta_method(found, fit, lambda flat: plain_probabilities(design(new), flat).ravel())
    assert found.index.tolist() == new.index.repeat(3).tolist()
    assert (
        (found.conf_low >= 0) & (found.conf_low < found.estimate) & (found.conf_high <= 1)
    ).all()


def test_an_empty_cell_loses_only_its_own_errors():
    data = with_empty_cell()
    fit = quiet_fit("y ~ g", data)
    shares = pd.crosstab(data.g, data.y, normalize="index").to_numpy()
    errors = np.sqrt(shares * (1 - shares) / data.g.value_counts().sort_index().to_numpy()[:, None])
    expected = np.column_stack([shares.ravel(), np.where(shares > 0, errors, np.nan).ravel()])
    for found in (fit.margins({"g": list("abc")}), fit.predict_interval({"g": list("abc")})):
        assert_allclose(found[["estimate", "std_error"]], expected, atol=1e-9)
    effects = quiet_fit("y ~ x + g", data).marginal_effects()
    assert effects[effects.p_value.isna()][["outcome", "contrast"]].to_numpy().tolist() == [
        ["C", "c vs a"]
    ]


def test_a_slope_that_only_interacts_with_an_empty_cell_is_determined():
    data = with_empty_cell()
    effects = quiet_fit("y ~ x * g", data).marginal_effects("x")
    # With every term by g, the model is a separate fit for each group.
    parts = [
        (len(d) / len(data), mn.multinom("y ~ x", d).marginal_effects())
        for _, d in data.groupby("g")
    ]
    joined = pd.concat(
        [own.set_index("outcome")[["estimate", "std_error"]] * share for share, own in parts]
    )
    assert_allclose(effects.estimate, joined.estimate.groupby("outcome").sum())
    assert_allclose(effects.std_error**2, (joined.std_error**2).groupby("outcome").sum())


def test_the_gap_between_separated_classes_is_undetermined():
    fit = quiet_fit("Species ~ Petal.Length", load("iris"))
    found = fit.margins({"Petal.Length": [2.5, 5]})
    assert found.estimate.isna().tolist() == [True] * 3 + [False] * 3
    assert found.std_error.isna().tolist() == [True] * 4 + [False] * 2


def test_a_separated_class_has_no_slope_and_the_others_have_their_own():
    iris = load("iris")
    found = quiet_fit("Species ~ .", iris).marginal_effects("Petal.Width")
    assert_allclose(found.estimate, [0, -0.220, 0.220], atol=5e-4)
    assert found.status.tolist() == ["boundary", "ok", "ok"] and np.isnan(found.p_value[0])
    shares = quiet_fit("Species ~ .", iris).margins()
    assert_allclose(shares.estimate, 1 / 3)
    assert shares.std_error.isna().tolist() == [True, False, False]
    # The other two species are two thirds of the rows.
    rest = quiet_fit("Species ~ .", iris[50:]).marginal_effects("Petal.Width")
    assert_allclose(
        found[["estimate", "std_error"]][1:], rest[["estimate", "std_error"]] * 2 / 3, 1e-6
    )


def test_a_slope_across_the_boundary_is_undetermined():
    data = DATA.assign(x=DATA.x.round())
    data = data[(data.x == 0) | ((data.x > 0) == (data.y == "C"))]
    # At x = 0, where the classes overlap, the probabilities jump.
    assert set(quiet_fit("y ~ x", data).marginal_effects().status) == {"undetermined"}


def test_probabilities_are_drawn_where_they_are_determined_or_refused_with_a_reason():
    iris = load("iris")
    figure = mn.plot.probabilities(quiet_fit("Species ~ Petal.Length", iris), "Petal.Length")
    x, y = figure.axes[0].lines[0].get_data()
    assert (np.isnan(y) == ((x > 1.9) & (x < 3))).all()
    assert "separated classes" in figure.axes[0].get_xlabel()
    with refused("separated classes", "firth"):
        mn.plot.probabilities(quiet_fit("Species ~ .", iris), "Petal.Width")
    with refused("collinear"):
        mn.plot.probabilities(quiet_fit("y ~ x + twice", DATA.assign(twice=2 * DATA.x)), "x")


def test_a_series_is_a_column_unless_it_is_indexed_by_columns():
    fit = mn.multinom("y ~ x", DATA)
    pd.testing.assert_frame_equal(fit.predict(DATA.x), fit.predict(DATA))
    pd.testing.assert_frame_equal(fit.predict_interval(DATA.x), fit.predict_interval(DATA))
    assert_allclose(fit.predict(DATA.iloc[3]), fit.predict(DATA[3:4]))
    assert len(mn.multinom("y ~ 1", DATA).predict(DATA.x)) == len(DATA)
    with refused("no column 'z'"):
        mn.multinom("y ~ x + z", DATA).predict(DATA.x)


def test_aliasing_leaves_undetermined_only_what_breaks_it():
    data = DATA.assign(twice=2 * DATA.x)
    fit = quiet_fit("y ~ x + twice + z", data)
    effects = fit.marginal_effects()
    assert effects.std_error.isna().tolist() == [True] * 6 + [False] * 3
    plain = mn.multinom("y ~ x + z", data).marginal_effects()
    assert_allclose(effects.std_error[6:], plain.std_error[3:])
    assert_allclose(
        quiet_fit("y ~ x + I(2 * x) + z", data).marginal_effects().std_error, plain.std_error
    )
    assert (
        fit.predict_interval(data[:2].assign(twice=[0, data.twice[1]])).std_error.isna().sum() == 3
    )
    with pytest.warns(mn.MultinomialWarning, match="don't determine the prediction for 2 rows"):
        fit.predict(data[:2].assign(twice=0))


def test_an_empty_combination_of_levels_is_undetermined():
    fit = quiet_fit("y ~ g * h", DATA.query("g != 'c' or h != 'v'"))
    assert fit.margins({"g": list("abc")}).std_error.isna().tolist() == [False] * 6 + [True] * 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"variables": "xx"}, "Did you mean 'x'"),
        ({"at": {"g": "d"}}, "never saw"),
        ({"at": {"site": 1}}, "Unknown predictor 'site'"),
        ({"at": {"z": -1}}, r"log\(z\) has no value"),
        ({"at": {"g": "a"}, "by": "g"}, "both at and by"),
        ({"by": "hh"}, "Did you mean 'h'"),
        ({"alpha": 5}, "alpha"),
    ],
)
def test_refusals(options, words):
    with refused(words):
        mn.multinom(FORMULA, DATA).marginal_effects(**options)


def test_an_undetermined_prediction_is_nan_unless_the_method_settles_it():
    data, new = DATA.query("g != 'c' or h != 'v'"), {"g": ["c", "a"], "h": ["v", "v"]}
    fit = quiet_fit("y ~ g * h", data)
    shares = data.query("g == 'a' and h == 'v'").y.value_counts(normalize=True).sort_index()
    for model in (fit, fit.relevel(fit.classes[-1])):
        with pytest.warns(mn.MultinomialWarning, match="don't determine"):
            assert_allclose(model.predict(new), [[np.nan] * 3, shares], atol=1e-7)
    found = fit.predict_interval(new)
    assert found.status.tolist() == ["undetermined"] * 3 + ["ok"] * 3
    assert found.estimate.isna().tolist() == [True] * 3 + [False] * 3
    assert quiet_fit("y ~ g * h", data, ridge=1).predict(new).notna().all(axis=None)
    with pytest.warns(mn.MultinomialWarning, match="don't determine"):
        assert quiet_fit("y ~ g * h", data, method="nnet").predict(new).notna().all(axis=None)

"""Changes, comparisons, profiles and type III tests, against marginaleffects, emmeans and car."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from support import load, quiet_fit, reference, refused, simulate, with_empty_cell

R = reference("effects")
ROWS = load("rows").assign(high=lambda d: 1.0 * (d.x > 5))
PRODUCT = mn.multinom("y ~ g * x + z", ROWS)
LEVELS = ["p", "q", "r"]


def assert_matches(found, expected):
    """R's figures come from nnet, which stops about 1e-7 short, and from numerical gradients."""
    found = found.sort_values("outcome", kind="stable")
    expected = pd.DataFrame(expected).sort_values("outcome", kind="stable")
    assert list(found.outcome) == list(expected.outcome)
    for column in expected.columns[1:]:
        assert_allclose(found[column], expected[column], rtol=2e-5, atol=1e-6, err_msg=column)


@pytest.mark.parametrize(
    ("case", "variable", "options", "contrast"),
    [
        ("sd", "x", {"change": "sd"}, f"+1 SD ({ROWS.x.std():.3g})"),
        ("amount", "x", {"change": 2.5}, "+2.5"),
        ("amount", "x", {"change": {"x": 2.5}}, "+2.5"),
        ("from_to", "x", {"change": (3, 7)}, "7 vs 3"),
        ("pairs", "g", {"compare": "pairwise"}, "q vs p"),
        ("by_group", "z", {"change": 1, "by": "g"}, "+1"),
    ],
)
def test_changes(case, variable, options, contrast):
    found = PRODUCT.marginal_effects(variable, **options)
    assert_matches(found, R[case])
    assert found.contrast[0] == contrast


def test_a_zero_one_number_gets_its_change_and_a_slope_on_request():
    fit = mn.multinom("y ~ high + z", ROWS)
    assert_matches(fit.marginal_effects("high"), R["binary"])
    assert list(fit.marginal_effects(change="sd").contrast[::3].str[:5]) == ["1 vs ", "+1 SD"]
    step = fit.marginal_effects("high", change=1e-6).estimate / 1e-6
    assert_allclose(fit.marginal_effects(change="slope").estimate[:3], step, atol=1e-6)


@pytest.mark.parametrize("adjust", [None, "holm", "bonferroni", "tukey"])
def test_pairs_of_margins(adjust):
    fit, at = mn.multinom("y ~ g + x", ROWS), {"g": LEVELS, "x": ROWS.x.mean()}
    found = fit.margins(at, compare="pairwise", adjust=adjust)
    assert_matches(found, R["adjusted"][adjust or "none"])
    assert list(found.contrast[::3]) == ["q vs p", "r vs p", "r vs q"] and set(found.term) == {"g"}
    effects = fit.marginal_effects("g", {"x": ROWS.x.mean()}, compare="pairwise", adjust=adjust)
    assert_allclose(effects.p_value, found.p_value)


def test_a_second_difference_by_either_route():
    fit = mn.multinom("y ~ g * x", ROWS)
    weighted = fit.margins({"g": ["p", "q"], "x": [3, 7]}, compare={"gap": [1, -1, -1, 1]})
    assert_matches(weighted, R["second"])
    effects = fit.marginal_effects("g", at={"x": [3, 7]}, compare="reference")
    assert_matches(effects[effects.contrast == "q vs p"], R["second"])
    assert set(effects.comparison) == {"x: 7 vs 3"} and set(weighted.contrast) == {"gap"}


def test_points_are_compared_within_groups_and_otherwise_groups_are():
    plain = PRODUCT.margins({"z": [0, 1]}, by="g").estimate.to_numpy().reshape(3, 2, 3)
    within = PRODUCT.margins({"z": [0, 1]}, by="g", compare="pairwise")
    assert_allclose(within.estimate, (plain[:, 1] - plain[:, 0]).ravel())
    assert list(within.g[::3]) == LEVELS
    across = PRODUCT.margins({"z": 0}, by="g", compare="reference")
    assert_allclose(across.estimate, (plain[1:, 0] - plain[0, 0]).ravel())


def test_profiles():
    types = {"Low": {"g": "q", "x": 4}, "High": {"x": 8, "z": 1, "g": "r"}}
    found = PRODUCT.margins(types)
    assert_matches(found[found.profile == "Low"], R["profile"])
    assert_allclose(found.estimate[3:], PRODUCT.predict(types["High"]).iloc[0])
    assert_allclose(PRODUCT.margins(list(types.values())).estimate, found.estimate)
    gap = PRODUCT.margins(types, compare="pairwise")
    assert_allclose(gap.estimate, found.estimate[3:].to_numpy() - found.estimate[:3])
    assert set(gap.contrast) == {"High vs Low"}


@pytest.mark.parametrize("contrasts", [None, "sum", "helmert"])
def test_type_three_is_the_same_under_any_coding(contrasts):
    fit = mn.multinom("y ~ g * x", ROWS, contrasts=contrasts)
    assert_allclose(fit.anova("lr", type=3).statistic, R["type_three"], rtol=1e-6)
    summed = mn.multinom("y ~ g * x", ROWS, contrasts="sum")
    expected = summed.wald_test("b:x, c:x").statistic[0]
    assert_allclose(fit.anova("wald", type="III").statistic["x"], expected)


def test_type_three_has_no_main_effects_beside_an_empty_cell():
    data = simulate().query("g != 'c' or h != 'v'")
    found = quiet_fit("y ~ g * h + x", data).anova(type=3).p_value
    assert found.isna().to_dict() == {"g": True, "h": True, "x": False, "g:h": False}


def test_weights_are_repeated_rows_and_units_change_nothing():
    data, options = simulate(), {"change": "sd", "by": "h", "compare": "pairwise"}
    weighted = mn.multinom("y ~ x * h + g", data, weights="w").marginal_effects(**options)
    repeated = data.loc[data.index.repeat(data.w)].assign(x=lambda d: 1000 * d.x + 7)
    found = mn.multinom("y ~ x * h + g", repeated).marginal_effects(**options)
    assert_frame_equal(found.drop(columns="contrast"), weighted.drop(columns="contrast"), atol=1e-8)


def test_a_contrast_is_pooled_and_follows_the_design():
    data, design = simulate(), {"sampling_weights": "w", "cluster": "site"}
    design["cov_type"] = "linearized"
    copies = [data, data.assign(x=data.x + np.sin(data.index))]
    frames = [
        mn.multinom("y ~ x * g", each, **design).margins({"x": [0, 1]}, compare="reference")
        for each in (copies, *copies)
    ]
    values, errors = (np.array([f[name] for f in frames[1:]]) for name in ("estimate", "std_error"))
    assert_allclose(frames[0].std_error ** 2, (errors**2).mean(0) + 1.5 * values.var(0, ddof=1))
    assert (frames[1].df == 24).all()


def test_a_boundary_spoils_only_the_contrasts_that_use_it():
    found = quiet_fit("y ~ g + x", with_empty_cell()).marginal_effects(
        "g", compare="pairwise", adjust="tukey"
    )
    assert list(found.p_value[found.outcome == "C"].isna()) == [False, True, True]


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("margins", {"compare": "pairwise"}, "something to compare"),
        ("margins", {"by": "g", "compare": [1, -1]}, "3 numbers"),
        ("margins", {"by": "g", "compare": "pairs"}, "pairwise"),
        ("margins", {"by": "g", "adjust": "holm"}, "compare="),
        ("margins", {"by": "g", "compare": "reference", "adjust": "tukey"}, "all pairs"),
        ("margins", {"at": [{"x": [1, 2]}]}, "one value"),
        ("margins", {"at": [{"xx": 1}]}, "xx"),
        ("marginal_effects", {"variables": "g", "change": "sd"}, "not a number"),
        ("marginal_effects", {"variables": "g", "change": "slope"}, "no slope"),
        ("marginal_effects", {"change": 0}, "other than 0"),
        ("marginal_effects", {"change": {"xx": 1}}, "xx"),
        ("anova", {"type": 1}, "type"),
    ],
)
def test_refusals(method, options, words):
    with refused(words):
        getattr(PRODUCT, method)(**options)

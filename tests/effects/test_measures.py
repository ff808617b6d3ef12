"""Ratios, elasticities, sums of classes and scenarios, against marginaleffects and emmeans."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import multinomial as mn
from support import load, quiet_fit, reference, refused, simulate, with_empty_cell

R = reference("measures")
ROWS = load("rows").assign(grade=R["grade"])
FIT = mn.multinom("y ~ g * x + z", ROWS)
FIGURES = ["estimate", "std_error", "conf_low", "conf_high"]


def assert_matches(found, expected, logs=False):
    """R's figures come from nnet, which stops about 1e-7 short, and from numerical gradients."""
    expected = pd.DataFrame({name: np.atleast_1d(own) for name, own in expected.items()})
    if "outcome" in expected:
        found, expected = (each.sort_values("outcome", kind="stable") for each in (found, expected))
    scaled = np.log if logs else np.positive
    assert_allclose(scaled(found.estimate), expected.estimate, rtol=2e-5, atol=1e-6)
    assert_allclose(found.std_error, expected.std_error, rtol=2e-5)
    if logs:
        reach = stats.norm.ppf(0.975) * expected.std_error
        assert_allclose(np.log(found.conf_high), expected.estimate + reach, atol=1e-4)
        assert_allclose(
            found.p_value, 2 * stats.norm.sf(abs(expected.estimate) / expected.std_error), 1e-3
        )


@pytest.mark.parametrize(
    ("measure", "case"), [("ratio", "log_ratio"), ("odds ratio", "log_odds_ratio")]
)
def test_ratios_by_either_route(measure, case):
    assert_matches(FIT.marginal_effects("g", measure=measure), R[case], logs=True)
    compared = FIT.margins({"g": ["p", "q", "r"]}, compare="reference", measure=measure)
    assert_matches(compared, R[case], logs=True)


def test_the_ratio_for_a_step():
    found = FIT.marginal_effects("x", change=2, measure="ratio")
    assert_matches(found, R["log_ratio_of_step"], logs=True)


def test_elasticities():
    assert_matches(FIT.marginal_effects("x", measure="elasticity"), R["elasticity"])
    by_group = FIT.marginal_effects("x", by="g", measure="elasticity")
    assert_matches(by_group, R["elasticity_by_group"])


def test_sums_and_scores_of_classes():
    assert_matches(FIT.margins(outcomes={"not a": ["b", "c"]}), R["sum"])
    assert_matches(FIT.margins(outcomes={"cost": {"b": 1, "c": 5}}), R["score"])
    chosen = FIT.margins(outcomes=["c", "a"])
    assert_allclose(chosen[FIGURES], FIT.margins()[FIGURES].iloc[[2, 0]])


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_classes_in_order(link):
    fit, expected = mn.ordinal("grade ~ g + x", ROWS, link=link), R["ordinal"][link]
    at = {"g": ["p", "q", "r"], "x": 4}
    for outcomes in ("mean", "cumulative"):
        assert_matches(fit.margins(at, outcomes=outcomes), expected[outcomes])
        rows = fit.predict_interval(pd.DataFrame(at), outcomes=outcomes)
        assert_matches(rows, expected[outcomes])
    differences = fit.marginal_effects("g", {"x": 4}, outcomes="mean")
    assert_matches(differences, expected["mean_difference"])
    ratios = fit.margins(at, compare="reference", measure="ratio")
    assert_matches(ratios.sort_values("outcome", kind="stable"), expected["log_ratio"], logs=True)


def test_a_two_way_table_against_emmeans_printout():
    counts = [12, 15, 16, 13, 8, 16, 13, 27]
    data = pd.DataFrame({"g": np.repeat(["p", "q"], 4), "y": [1, 2, 3, 4] * 2, "n": counts})
    fit, at = mn.ordinal("y ~ g", data, weights="n"), {"g": ["p", "q"]}
    means, high = fit.margins(at, outcomes="mean"), fit.margins(at, outcomes={"high": [3, 4]})
    assert [*means.estimate.round(2), *means.std_error.round(3)] == [2.54, 2.93, 0.144, 0.133]
    assert [*high.estimate.round(3), *high.std_error.round(4)] == [0.493, 0.651, 0.0625, 0.0567]
    ratio = fit.marginal_effects(measure="ratio", outcomes=[4])
    assert ratio.estimate.item() == pytest.approx(1.551317, abs=1e-6)


@pytest.mark.parametrize(
    "at",
    [
        {"x": 1.1 * ROWS.x},
        {"x": 1.1 * ROWS.x.to_numpy()},
        {"x": lambda x: 1.1 * x},
        {"as it is": {}, "raised": {"x": lambda x: 1.1 * x}},
    ],
    ids=["series", "array", "function", "profiles"],
)
def test_a_scenario_against_the_data_as_they_are(at):
    assert_matches(FIT.margins(at, compare="reference"), R["scenario"])


@pytest.mark.parametrize("design", [{}, {"sampling_weights": "w", "cluster": "psu"}], ids=str)
def test_a_scenario_follows_the_fitted_rows(design):
    data = ROWS.assign(z=ROWS.z.mask(ROWS.index % 7 == 0)).sample(frac=1, random_state=0)
    fit = quiet_fit("y ~ g + x + z", data, subset="x > 1", **design)
    kept = data.dropna(subset="z").query("x > 1")
    changed = kept.assign(x=kept.x.clip(upper=5), g=kept.g.replace("r", "p"))
    expected = np.average(fit.predict(changed), axis=0, weights=kept.w if design else None)
    by_function = fit.margins({"x": lambda x: x.clip(upper=5), "g": lambda g: g.replace("r", "p")})
    assert_allclose(by_function.estimate, expected)
    for rows in (data, kept):
        by_row = fit.margins({"x": rows.x.clip(upper=5), "g": rows.g.replace("r", "p")})
        assert_allclose(by_row[FIGURES], by_function[FIGURES])


def test_a_function_reads_each_imputed_copy():
    copies = [ROWS.assign(x=ROWS.x + np.sin(m * ROWS.index)) for m in (1, 2)]
    at = {"x": lambda x: 2 * x}
    each = [mn.multinom("y ~ x", copy).margins(at).estimate for copy in copies]
    assert_allclose(mn.multinom("y ~ x", copies).margins(at).estimate, np.mean(each, axis=0))


def test_a_probability_of_zero_has_no_ratio_or_elasticity():
    fit = quiet_fit("y ~ z + g", with_empty_cell())
    ratios = fit.marginal_effects("g", measure="ratio", outcomes="C")
    slopes = fit.marginal_effects("z", by="g", measure="elasticity", outcomes="C")
    for found in (ratios, slopes):
        assert list(found.status) == ["ok"] * (len(found) - 1) + ["undefined"]
        assert found[FIGURES].iloc[-1].isna().all() and found[FIGURES][:-1].notna().all(axis=None)


def test_a_replicate_that_lacks_a_group_leaves_its_ratio_no_error():
    data = simulate().assign(rare=lambda d: d.index < 2)
    fit = mn.multinom("y ~ x", data, cov_type="bootstrap", replications=40)
    found = fit.margins(by="rare", compare="reference", measure="ratio")
    assert set(found.status) == {"unstable"} and found.std_error.isna().all()


def test_frames_keep_their_meaning_in_a_file():
    frames = [FIT.marginal_effects("g", measure=each) for each in ("difference", "ratio")]
    both = pd.concat([*frames, FIT.marginal_effects("g", measure="odds ratio", alpha=0.1)])
    read = pd.read_csv(io.StringIO(both.to_csv()))
    assert read.measure.nunique() == 3 and list(read.conf_level[::6]) == [0.95, 0.95, 0.9]
    assert set(zip(read.level, read.reference, strict=True)) == {("q", "p"), ("r", "p")}


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("margins", {"measure": "ratio"}, "compare="),
        ("margins", {"measure": "elasticity", "compare": "reference"}, "marginal_effects"),
        ("margins", {"outcomes": "mean"}, "classes in order"),
        ("margins", {"outcomes": ["a", "a"]}, "each once"),
        ("margins", {"outcomes": ["d"]}, "'d'"),
        ("margins", {"outcomes": {"all": ["a", "b", "c"]}}, "never varies"),
        ("margins", {"at": {"x": ROWS.x[::-1]}}, "index"),
        ("margins", {"at": {"x": lambda d: d.z}}, "the column 'x' itself"),
        ("margins", {"at": {"x": lambda x: x[:5]}}, "each row"),
        ("marginal_effects", {"measure": "odds ratio", "outcomes": {"m": {"b": 2}}}, "no odds"),
        ("marginal_effects", {"variables": "g", "measure": "elasticity"}, "'g'"),
    ],
)
def test_refusals(method, options, words):
    with refused(words):
        getattr(FIT, method)(**options)

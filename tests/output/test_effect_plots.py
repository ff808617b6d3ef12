"""Curves and rows of effects are read from the figure, and compared with the fit's frames."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import special

import multinomial as mn
from support import refused

ENDS = ["estimate", "conf_low", "conf_high"]
AGES = [25, 45, 70]


@pytest.fixture(scope="module")
def fit(voters):
    return mn.multinom("party ~ age * ideology + income + education", voters)


@pytest.fixture(scope="module")
def rare():
    random = np.random.default_rng(1)
    x, z, chance = *random.normal(size=(2, 6000)), random.random(6000)
    y = np.where(chance < special.expit(-6.5 + 1.8 * x), "rare", "a")
    y[(y == "a") & (random.random(6000) < special.expit(z))] = "b"
    z[0] = 400
    y[0] = "b"
    data = pd.DataFrame({"y": y, "x": x, "z": z})
    return mn.multinom("y ~ x + z", data), data


def bands(axes):
    """Return each curve's rows of (estimate, low, high)."""
    found = []
    for line, band in zip(axes.lines, axes.collections, strict=False):
        corners = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1]
        found.append(np.column_stack([line.get_ydata(), corners.min(), corners.max()]))
    return np.array(found)


def rows(axes, series=0):
    dots = [line for line in axes.lines if line.get_marker() != "None"][2 * series]
    bars = np.array(axes.collections[series].get_segments())[:, :, 0]
    return np.column_stack([dots.get_xdata(), bars])


def words(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")


def key(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "income: per unit Average marginal effect on the probability (95% CI)"),
        ({"change": 10, "measure": "ratio"}, "income: +10 Adjusted risk ratio"),
        ({"change": (20, 80), "measure": "odds ratio"}, "income: 80 vs 20 Odds ratio"),
        ({"measure": "elasticity", "alpha": 0.1}, "income Elasticity (90% CI)"),
        ({"at_means": True}, "Other predictors are at their means"),
        ({"predictors": "sampled", "outcomes": ["Republican", "Democrat"]}, "Republican"),
        (
            {"outcomes": {"Partisan": ["Democrat", "Republican"]}},
            "Partisan: either Democrat or Republican",
        ),
    ],
)
def test_an_effect_along_a_moderator(fit, options, said):
    figure = mn.plot.marginal_effects(fit, "income", at={"age": AGES}, **options)
    frame = fit.marginal_effects("income", at={"age": AGES}, **options)
    is_ratio = "ratio" in options.get("measure", "")
    for axes, (outcome, own) in zip(figure.axes, frame.groupby("outcome", sort=False), strict=True):
        assert axes.get_title() == outcome and list(axes.lines[0].get_xdata()) == AGES
        assert_allclose(bands(axes)[0], own[ENDS])
        assert axes.get_yscale() == ("log" if is_ratio else "linear")
        assert axes.lines[-1].get_ydata()[0] == is_ratio
        assert axes.get_ylim()[0] < is_ratio < axes.get_ylim()[1]
    assert said in words(figure)


def test_each_contrast_and_setting_has_a_curve(fit):
    at = {"income": [20, 80], "age": AGES[::-1], "education": "degree"}
    levels = {"ideology": {"liberal": "Left", "moderate": "Centre"}}
    figure = mn.plot.marginal_effects(fit, "ideology", at, level_labels=levels)
    assert key(figure) == [
        f"{a} vs Centre, {b}" for b in (20, 80) for a in ("Left", "conservative")
    ]
    frame = fit.marginal_effects("ideology", at).query("outcome == 'Republican'")
    frame = frame.sort_values(["income", "level", "age"], ascending=[True, False, True])
    assert_allclose(bands(figure.axes[2]).reshape(-1, 3), frame[ENDS])
    assert "At education = degree" in words(figure)


def test_a_factor_as_moderator(fit):
    axes = mn.plot.marginal_effects(fit, "age", along="ideology").axes[0]
    levels = [text.get_text() for text in axes.get_xticklabels()]
    frame = fit.marginal_effects("age", {"ideology": levels}, outcomes=["Democrat"])
    assert_allclose(axes.lines[0].get_ydata(), frame.estimate)
    assert_allclose(np.array(axes.collections[0].get_segments())[:, :, 1], frame[ENDS[1:]])


def test_a_0_1_moderator_has_nothing_between(voters):
    fit = mn.multinom("party ~ income * old", voters.assign(old=(voters.age > 50) * 1))
    axes = mn.plot.marginal_effects(fit, "income", along="old").axes[0]
    frame = fit.marginal_effects("income", {"old": [0, 1]}, outcomes=["Democrat"])
    assert_allclose(axes.lines[0].get_ydata(), frame.estimate)


def test_columns_that_are_named_as_a_frame_s_own(fit, voters):
    renamed = voters.rename(columns={"age": "level", "education": "estimate"})
    other = mn.multinom("party ~ level * ideology + income + estimate", renamed)
    a = mn.plot.marginal_effects(fit, "ideology", {"age": AGES}, "education")
    b = mn.plot.marginal_effects(other, "ideology", {"level": AGES}, "estimate")
    assert key(a) == key(b)
    assert_allclose(bands(a.axes[0]), bands(b.axes[0]))


@pytest.mark.parametrize("measure", ["difference", "ratio"])
def test_probabilities_against_a_reference(fit, voters, measure):
    options = {"values": AGES, "measure": measure, "reference": 40}
    figure = mn.plot.probabilities(fit, "age", "education", **options)
    frame = fit.margins({"age": [40, *AGES]}, "education", compare="reference", measure=measure)
    drawn = bands(figure.axes[0])
    assert_allclose(drawn[:, [0, 2, 3]].reshape(-1, 3), frame.query("outcome == 'Democrat'")[ENDS])
    assert (drawn[:, 1] == (measure == "ratio")).all() and "Reference: 40" in words(figure)
    assert f"Reference: {voters.age.median():g}" in words(
        mn.plot.probabilities(fit, "age", measure=measure)
    )


@pytest.mark.parametrize("outcomes", ["cumulative", "mean"])
def test_sums_of_ordered_classes(voters, outcomes):
    fit = mn.ordinal("education ~ age + income", voters)
    options = {"at": {"age": AGES, "income": 30}, "outcomes": outcomes}
    levels = {"education": {"high school": "School"}}
    figure = mn.plot.probabilities(fit, "age", level_labels=levels, ax=plt.gca(), **options)
    drawn = bands(figure.axes[0]).transpose(1, 0, 2).reshape(-1, 3)
    assert_allclose(drawn, fit.margins(**options)[ENDS])
    assert ("Predicted mean" if outcomes == "mean" else "≤ School") in words(figure)


def test_rows_take_the_options_of_the_method(fit, voters):
    crude = mn.crude_models(mn.multinom("party ~ income + education", voters))
    options = {"change": 10, "measure": "ratio", "outcomes": ["Republican"]}
    both = ["income", "education"]
    (axes,) = mn.plot.marginal_effects({"Crude": crude, "Adjusted": fit}, both, **options).axes
    assert axes.get_xscale() == "log" and "risk ratio" in axes.get_xlabel()
    assert_allclose(rows(axes, 1), fit.marginal_effects(both, **options)[ENDS])
    assert_allclose(rows(axes)[:1], crude["income"].marginal_effects(**options)[ENDS])
    assert len(rows(axes)) == 3
    (axes,) = mn.plot.marginal_effects(fit, both, {"age": AGES}, **options).axes
    frame = fit.marginal_effects(both, {"age": AGES}, **options)
    assert_allclose(np.sort(rows(axes), axis=0), np.sort(frame[ENDS], axis=0))


def test_a_rare_outcome_has_its_own_scale(rare):
    fit, data = rare
    figure = mn.plot.probabilities(fit, "z")
    line = figure.axes[2].lines[0]
    assert line.get_xdata()[-1] == pytest.approx(data.z.quantile(0.99), abs=0.02)
    assert line.get_ydata().max() > 0.25 * figure.axes[2].get_ylim()[1]
    assert "own scale" in words(figure)
    common, _, own = mn.plot.marginal_effects(fit).axes
    assert np.ptp(own.get_xlim()) < np.ptp(common.get_xlim()) / 3
    figure, shared = plt.subplots(1, 3, sharey=True)
    mn.plot.probabilities(fit, "z", ax=shared)
    assert shared[2].get_ylim()[1] > 0.8 and "own scale" not in words(figure)


def test_a_huge_interval_ends_in_arrowheads():
    frame = pd.DataFrame(
        {"term": ["a", "b"], "estimate": [2, 1], "conf_low": [1.5, 1e-9], "conf_high": [3, 1e9]}
    )
    (axes,) = mn.plot.forest(frame.assign(measure="ratio")).axes
    assert 1e-3 < axes.get_xlim()[0] < axes.get_xlim()[1] < 1e3
    assert tuple(each.get_offsets()[0, 0] for each in axes.collections[1:]) == axes.get_xlim()


def test_calibration_spreads_a_rare_class_over_its_panel(rare):
    fit, data = rare
    axes, risks = mn.plot.calibration(fit).axes[2], fit.predict()["rare"]
    across = (axes.transScale + axes.transLimits).transform(axes.lines[0].get_xydata())[:, 0]
    assert across[5] > 0.1 and across[-1] > 0.4 and "square-root" in words(axes)
    edges = [bar.get_x() for bar in axes.patches] + [axes.get_xlim()[1]]
    counts, heights = np.histogram(risks, edges)[0], [bar.get_height() for bar in axes.patches]
    assert_allclose(heights / np.max(heights), counts / counts.max())
    assert counts.sum() >= 0.99 * len(data)


@pytest.mark.parametrize("copies", [1, 2])
def test_calibration_gives_the_slopes_of_evaluate(fit, voters, copies):
    test = voters.iloc[::3]
    test = test if copies == 1 else [test, test.assign(income=test.income.to_numpy()[::-1])]
    slopes = fit.evaluate(test).tidy().query("term == 'class_slope'").estimate
    shown = [axes.texts[0].get_text() for axes in mn.plot.calibration(fit, test).axes]
    assert shown == [f"slope {slope:.2f}".replace("-", "−") for slope in slopes]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"along": "age"}, "one variable"),
        ({"variables": "income", "along": "vote"}, "Unknown predictor"),
        ({"variables": "income", "along": "age", "numbers": True}, "for rows"),
        ({"variables": "income", "along": "age", "at": {"age": 30}}, "two or more"),
        ({"variables": "income", "along": "age", "at": [{"income": 1}]}, "must be a dict"),
        ({"variables": "income", "along": "age", "at": {"income": []}}, "needs values"),
        ({"variables": "income", "along": "age", "at": {"income": range(9)}}, "at most 8"),
        ({"variables": "income", "along": "age", "measure": "rate"}, "measure"),
        ({"language": "xx"}, "Unknown language"),
    ],
)
def test_bad_input_leaves_no_figure(fit, options, message):
    with refused(message):
        mn.plot.marginal_effects(fit, **options)
    assert not plt.get_fignums()

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import multinomial as mn
from tests.support import load, reference, refused, simulate


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


def test_the_curve_its_band_and_its_p_values():
    fit = mn.multinom("vote ~ rcs(age, 4) + gender + Europe", load("BEPS"))
    figure = mn.plot.odds_ratio_curve(fit, "age", reference=50, labels={"age": "Age ($)"})
    expected = reference("dose_response")
    curves = fit.odds_ratio_curve("age", reference=50).groupby("outcome")
    assert figure.get_supxlabel() == "Age ($); reference: 50"
    for k, (axes, (outcome, curve)) in enumerate(zip(figure.axes, curves, strict=True)):
        assert (axes.get_title(), axes.get_yscale()) == (f"{outcome} vs Conservative", "log")
        assert_allclose(axes.lines[1].get_xydata(), curve[["age", "estimate"]])
        band = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert_allclose([band.min(), band.max()], [curve.conf_low.min(), curve.conf_high.max()])
        p = stats.chi2.sf([expected["curve"][k]["overall"], expected["nonlinear"][k + 1]], [3, 2])
        shown = ["< 0.001" if each < 0.001 else f"= {each:.3f}" for each in p]
        assert axes.texts[0].get_text() == "p overall {}\np for non-linearity {}".format(*shown)


def test_the_histogram_is_weighted_and_a_line_has_one_p_value():
    data = simulate().assign(dose=lambda d: d.site % 4)
    axes = mn.plot.odds_ratio_curve(mn.multinom("y ~ dose", data, weights="w"), "dose").axes[0]
    heights, totals = np.array([b.get_height() for b in axes.patches]), data.groupby("dose").w.sum()
    assert_allclose(heights / heights.sum(), totals / totals.sum())
    assert "linear" not in axes.texts[0].get_text()


def test_p_values_are_of_the_curve_that_is_drawn():
    data = simulate(600)
    both = mn.multinom("y ~ poly(z, 2) * h", data)
    alone = mn.multinom("y ~ poly(z, 2)", data[data.h == "v"])
    figures = (
        mn.plot.odds_ratio_curve(both, "z", at={"h": "v"}),
        mn.plot.odds_ratio_curve(alone, "z"),
    )
    first, second = ([axes.texts[0].get_text() for axes in each.axes] for each in figures)
    assert first == second
    with refused("one value"):
        mn.plot.odds_ratio_curve(both, "z", at={"h": ["u", "v"]})


def test_your_own_axes(voters):
    fit = mn.multinom("party ~ rcs(age, 3)", voters)
    figure, axes = plt.subplots(1, 3)
    assert mn.plot.odds_ratio_curve(fit, "age", ax=axes[:2]) is figure
    assert mn.plot.odds_ratios(fit, ax=axes[2]) is figure
    with refused("for each comparison"):
        mn.plot.odds_ratio_curve(fit, "age", ax=axes[0])


def letters(axes):
    return [text for text in axes.texts if len(text.get_text()) == 1]


def test_letters_are_at_the_odds_ratios_and_lines_join_those_alike(party):
    axes = mn.plot.odds_ratios(party, alpha=0.1).axes[0]
    places = np.array([text.get_position() for text in letters(axes)]).reshape(-1, 3, 2)
    assert [text.get_text() for text in letters(axes)[:3]] == ["D", "I", "R"]
    assert_allclose(places[:, 0, 0], 1)
    assert_allclose(places[:, 1:, 0], np.exp(party.params[1:]))
    lane = {
        round(y, 6): (term, outcome)
        for term, row in zip(party.params.index[1:], places, strict=True)
        for outcome, (_, y) in zip(party.classes, row, strict=True)
    }
    ends = (line.get_ydata()[[0, -1]] for line in axes.lines if line.get_zorder() == 2)
    joined = {(*lane[round(a, 6)], lane[round(b, 6)][1]) for a, b in ends}
    alike = party.pairwise(adjust=None).query("p_value >= 0.1 and term != '(Intercept)'")
    assert joined == set(zip(alike.term, alike.baseline, alike.outcome, strict=True))
    assert len(joined) > 2


def test_a_change_of_one_sd_applies_to_numbers_alone():
    data = simulate().assign(flag=lambda d: (d.h == "v") * 1)
    fit = mn.multinom("y ~ z + flag + g", data, weights="w")
    axes = mn.plot.odds_ratios(fit, change="sd", drop="g", labels={"z": "Dose"}).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["Dose, per SD", "flag"]
    ratios = np.reshape([text.get_position()[0] for text in letters(axes)], (2, 3))[:, 1:]
    steps = [[data.z.repeat(data.w).std()], [1]]
    assert_allclose(ratios, np.exp(fit.params.loc[["z", "flag"]] * np.array(steps)))


def test_a_separated_estimate_is_marked_and_not_drawn(empty_cell):
    axes = mn.plot.odds_ratios(empty_cell).axes[0]
    assert [text.get_text() for text in axes.texts].count("I: not estimable") == 1
    assert len(letters(axes)) == 3 * 3 - 1
    assert axes.get_xlim()[0] > 0.1

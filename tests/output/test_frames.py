"""Tables and forests of long frames, and the row for trend."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import quiet_fit, refused, simulate, with_empty_cell

DATA = simulate().assign(g=lambda d: pd.Categorical(d.g))
FIT = mn.multinom("y ~ x + g + h", DATA)
FRAMES = {
    "tidy": FIT.tidy(exponentiate=True),
    "odds ratios": FIT.odds_ratios(),
    "pairs of outcomes": FIT.pairwise("holm"),
    "hypotheses": FIT.t_test("B:x = C:x, B:gb"),
    "predictions": FIT.predict_interval(DATA[:2]),
    "margins": FIT.margins({"x": [0, 1]}, by="h"),
    "overall margins": FIT.margins(),
    "profiles": FIT.margins({"One": {"x": 1}, "Two": {"g": "b", "h": "v"}}),
    "unnamed profiles": FIT.margins([{"x": 1}, {"g": "b", "h": "v"}]),
    "contrasts": FIT.margins(by="g", compare="pairwise"),
    "effects": FIT.marginal_effects(change="sd", by="h"),
    "second differences": FIT.marginal_effects("g", {"x": [0, 1]}, compare="pairwise"),
    "curve": FIT.odds_ratio_curve("x", values=[1, 2]),
    "subgroups": mn.subgroups(FIT, "g", ["h", "z > 3"]),
    "without its description": pd.DataFrame(FIT.margins(by="g").to_dict("list")),
}


def words(table):
    return " ".join(table.to_text().split())


@pytest.mark.parametrize("name", FRAMES)
def test_every_estimate_is_printed_and_drawn(name):
    frame = FRAMES[name]
    cells = mn.table(frame, digits=5, intercept=True).to_frame().to_numpy().ravel()
    expected = [
        f"{r.estimate:.5f} ({r.conf_low:.5f}, {r.conf_high:.5f})" for r in frame.itertuples()
    ]
    assert sorted(cell.replace("−", "-") for cell in cells if "(" in cell) == sorted(expected)
    lines = [line for axes in mn.plot.forest(frame).axes for line in axes.lines]
    drawn = [x for line in lines if line.get_marker() != "None" for x in line.get_xdata()]
    slopes = frame.reset_index().pipe(lambda f: f[f.term != "(Intercept)"] if "term" in f else f)
    assert all(np.isclose(drawn, value).any() for value in slopes.estimate)


def test_rows_and_columns_say_what_they_are():
    frame = FIT.pairwise(alpha=0.1).query("term == 'gb' and baseline == 'B'")
    labels = {"labels": {"g": "Group"}, "level_labels": {"g": {"b": "Bee"}, "y": {"C": "Sea"}}}
    found = mn.table(frame, "or", **labels).to_frame()
    assert found.loc[("Group", "Bee vs a"), ("Sea vs B", "OR (90% CI)")].startswith(
        f"{np.exp(frame.estimate.item()):.2f}"
    )
    assert "adjusted by Holm's method" in words(mn.table(FRAMES["pairs of outcomes"]))
    assert "Two: g = b, h = v." in words(mn.table(FRAMES["profiles"]))
    bare = FRAMES["without its description"]
    assert "Probability (95% CI)" in words(mn.table(bare))
    assert "Estimate (CI)" in words(mn.table(bare.drop(columns=["measure", "conf_level"])))


def test_subgroups_have_sizes_and_a_test_in_the_table_and_the_forest():
    frame = mn.subgroups(FIT, "x", "h")
    wanted = {*map(str, DATA.h.value_counts()), f"{frame.p_interaction[0]:.3f}"}
    assert wanted <= set(words(mn.table(frame)).split())
    figure = mn.plot.forest(frame)
    texts = {text.get_text() for text in figure.findobj(lambda each: hasattr(each, "get_text"))}
    assert wanted <= texts and any("Exposure: x, per unit" in text for text in texts)


def test_marks_reach_the_table():
    table = mn.table(quiet_fit("y ~ g", with_empty_cell()).pairwise())
    assert "Not estimable†" in words(table) and "† No finite estimate" in words(table)


def test_a_frame_of_tests():
    fit = mn.multinom(
        "y ~ x + g", DATA, sampling_weights="w", cluster="site", cov_type="linearized"
    )
    tests = fit.anova()
    found = mn.table(tests).to_frame()
    assert_allclose(found.iloc[:, 0].astype(float), tests.statistic, atol=0.005)
    assert "Test: Rao–Scott." in words(mn.table(tests)) and " F df p" in words(mn.table(tests))


def test_the_row_for_trend_is_the_refit_with_scores():
    models = {"Crude": mn.crude_models(FIT), "Adjusted": FIT}
    found = mn.table(models, trend={"g": [0, 1, 5]}).to_frame().loc["g", "p for trend"]
    scored = DATA.assign(s=DATA.g.map({"a": 0, "b": 1, "c": 5}).astype(float))
    for name, formula in (("Crude", "y ~ s"), ("Adjusted", "y ~ s + x + h")):
        expected = mn.multinom(formula, scored).pvalues.loc["s"]
        assert [found[f"{k} vs A", name, "p"] for k in "BC"] == [f"{p:.3f}" for p in expected]


def test_a_zero_one_number_is_explained():
    fit = mn.multinom("y ~ x + v", DATA.assign(v=1 * (DATA.h == "v")))
    table = mn.table(fit, "effects", details=True)
    assert "The effect of v is that of a change from 0 to 1." in words(table)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (DATA, {}, "table_one"),
        (FRAMES["margins"], {"kind": "or"}, "kind='or'"),
        (FRAMES["margins"], {"alpha": 0.1}, "needs a fit"),
        (pd.concat([FRAMES["margins"]] * 2), {}, "two rows"),
        ({"A": FIT.tidy(), "B": FIT.tidy(alpha=0.1)}, {}, "same alpha"),
        (pd.concat([FIT.margins(), FIT.margins(by="h", alpha=0.1)]), {}, "different levels"),
        ([FIT.margins(), FIT.update(subset="z > 2").margins(by="h")], {}, "one fit"),
        ([FIT.margins(), FIT.update(". ~ x").margins(by="h")], {}, "one fit"),
        (FRAMES["margins"], {"counts": True}, "counts needs"),
        (FRAMES["margins"], {"heterogeneity": True}, "needs a fit"),
        (FIT, {"trend": "x"}, "ordered groups"),
        (FIT, {"trend": "gg"}, "gg"),
    ],
)
def test_refusals(given, options, message):
    with refused(message):
        mn.table(given, **options)


def test_a_forest_has_one_kind_of_estimate():
    with refused("same kind"):
        mn.plot.forest({"A": FRAMES["margins"], "B": FRAMES["contrasts"]})


@pytest.mark.parametrize(
    "name", "baseline note status outcome n profile measure level reference conf_level".split()
)
def test_a_column_may_have_one_of_our_names(name):
    fit = mn.multinom(f"y ~ x + {name}", DATA.assign(**{name: DATA.h}))
    named = {"labels": {name: "Arm"}, "level_labels": {name: {"v": "Vee"}}}
    found = mn.table(fit.margins(by=name), **named).to_frame()
    assert list(found.index[1:]) == [("Arm", "u"), ("Arm", "Vee")]
    assert list(found.columns.unique(0)) == ["A", "B", "C"]


def test_a_level_may_contain_vs():
    data = DATA.assign(h=DATA.h.map({"u": "A vs B", "v": "B"}))
    frame = mn.multinom("y ~ h", data).marginal_effects()
    assert "Bee vs A vs B " in words(mn.table(frame, level_labels={"h": {"B": "Bee"}}))


def test_notes_say_what_was_set_and_tested():
    types = {"One": {"x": 1}, "Two": {"x": 2}}
    for options in ({"compare": "pairwise"}, {"by": "h"}):
        assert "One: x = 1. Two: x = 2." in words(mn.table(FIT.margins(types, **options)))
    assert "x is set to" in words(mn.table(FIT.margins({"x": DATA.x + 1})))
    assert "Type III" in words(mn.table(FIT.update(". ~ x * h").anova(type=3)))
    assert "Reference" in words(mn.table(FIT.odds_ratio_curve("x", reference=0, values=[0, 1])))

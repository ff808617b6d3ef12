"""Tables of scores by group and at thresholds, and decision curves."""

import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import load, quietly, refused

VOTERS = load("election")
TRAIN, TEST = VOTERS[::2], VOTERS[1::2]
FIT = mn.multinom("party ~ age + ideology", TRAIN)
SCORES = FIT.evaluate(TEST, by="education")
OTHERS = {"others": ["Independent", "Republican"]}


def cell(row):
    return f"{row.estimate:.3f} ({row.conf_low:.3f}, {row.conf_high:.3f})"


def flat(table):
    return " ".join(table.to_text(1000).split())


def line_of(table, start):
    (line,) = (each for each in table.to_text(1000).splitlines() if each.strip().startswith(start))
    return re.split(r"\s{2,}", line.strip())[1:]


@pytest.mark.parametrize("scores", [SCORES, pickle.loads(pickle.dumps(SCORES))])
def test_groups_stand_beside_the_overall_scores(scores):
    parts = [TEST, *(own for _, own in TEST.groupby("education", observed=True))]
    table = mn.table(
        scores, level_labels={"education": {"degree": "BA"}, "party": {"Democrat": "D"}}
    )
    assert line_of(table, "Brier") == [cell(FIT.evaluate(e).tidy().iloc[2]) for e in parts]
    assert line_of(table, "N ") == [str(len(each)) for each in parts]
    assert line_of(table, "Overall") == ["high school", "some college", "BA"]
    assert "Republican vs D " in table.to_text(1000) and "optimistic" not in table.to_text(1000)


def test_thresholds_are_rows_and_measures_columns():
    for frame in (
        SCORES.overall.at_thresholds(0.625, OTHERS),
        SCORES.overall.decision_curve(0.625, OTHERS),
    ):
        assert line_of(mn.table(frame), "≥ 62.5%") == [cell(row) for row in frame.itertuples()]
    text = flat(mn.table(SCORES.at_thresholds([0.3, 0.99], ["Democrat"])))
    assert "Democrat, degree" in text and "no risk reaches the threshold" in text


def test_sites_that_were_left_out():
    frame = FIT.validate(by="education")
    assert line_of(mn.table(frame), "Brier") == [f"{x:.3f}" for x in frame.loc["brier"]]
    assert line_of(mn.table(frame), "N ") == list(
        map(str, TRAIN.education.value_counts(sort=False))
    )


def test_all_our_words_have_chinese():
    data = VOTERS.assign(
        果=VOTERS.party.cat.rename_categories(list("甲乙丙")),
        地区=VOTERS.education.cat.rename_categories(list("东南西")),
        龄=VOTERS.age,
    )
    data = data[(data.地区 != "东") | (data.果 != "乙")]
    with quietly():
        fit = mn.multinom("果 ~ 龄", data, cluster="income")
        scores, sums = fit.evaluate(by="地区"), {"其他": ["乙", "丙"]}
        frames = [scores, scores.at_thresholds([0, 0.99]), scores.decision_curve(0.5, sums)]
        frames += [fit.validate(by="地区"), fit.recalibrate(shrinkage=0.9), fit.recalibrate(data)]
    for each in frames:
        words = re.findall("[A-Za-z]+", mn.table(each, language="zh").to_text(1000))
        assert set(words) <= {"N", "CI", "AUC", "ROC", "Hand", "Till", "Brier", "vs", "OR"}
    figure = mn.plot.decision_curve(fit, language="zh")
    texts = [*figure.legends[0].get_texts(), *figure.texts, figure.axes[0].yaxis.label]
    assert not re.search("[A-Za-z]", "".join(each.get_text() for each in texts))


def test_a_decision_curve_counts_true_and_false_positives():
    small = FIT.update(". ~ age")
    (axes,) = mn.plot.decision_curve({"A": FIT, "B": small}, TEST, outcomes=OTHERS).axes
    is_case = TEST.party != "Democrat"
    risks = [1 - each.predict(TEST).Democrat for each in (FIT, small)]
    for line, risk in zip(axes.lines, [*risks, np.ones(len(TEST))], strict=False):
        gains = [
            ((risk >= t) * np.where(is_case, 1, -t / (1 - t))).mean() for t in line.get_xdata()
        ]
        assert_allclose(line.get_ydata(), gains, atol=1e-12)
    assert axes.get_title() == "others" and axes.get_xlim()[1] > risks[0].quantile(0.99)


def test_figures_of_imputed_rows_agree_with_the_tables():
    formula = "party ~ age + ideology"
    copies = mn.impute(formula, TEST.assign(ideology=TEST.ideology.mask(TEST.index % 3 == 0)), 3)
    fit = mn.multinom(formula, copies)
    scores = fit.evaluate()
    line = mn.plot.decision_curve(fit, thresholds=[0.2, 0.5]).axes[0].lines[0]
    net = scores.decision_curve([0.2, 0.5], ["Democrat"]).query("term == 'net_benefit'")
    assert_allclose(line.get_ydata(), net.estimate)
    own = scores.tidy().query("outcome == 'Democrat'").set_index("term").estimate
    assert f"{own.class_slope:.2f}" in mn.plot.calibration(fit).axes[0].texts[0].get_text()
    assert f"{own.auc_class:.2f}" in mn.plot.roc(fit).axes[0].get_legend().get_texts()[0].get_text()
    assert "Pooled over 3 imputations. Scored on the fitted" in flat(mn.table(scores))


def test_refusals():
    with refused("can't be compared"):
        mn.plot.decision_curve({"A": FIT, "B": FIT.update(subset="age > 30")})
    with refused("two thresholds"):
        mn.plot.decision_curve(FIT, thresholds=0.2)
    with refused("an Axes for each outcome"):
        mn.plot.decision_curve(FIT, ax=plt.subplots()[1])
    with refused("mean score"):
        mn.plot.decision_curve(FIT, outcomes={"score": {"Independent": 1, "Republican": 2}})
    with refused("needs a fit"):
        mn.plot.decision_curve(SCORES)

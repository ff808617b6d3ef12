import pickle
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, special, stats
from sklearn import metrics

import multinomial as mn
from multinomial.validation import calibration
from multinomial.validation.discrimination import Discrimination
from support import load, reference, refused, simulate

R = reference("validation")
BY_CLASS = pd.DataFrame(R["classes"])
BEPS = load("BEPS")
TRAIN, TEST = BEPS[:300], BEPS[300:]
FORMULA = "vote ~ Blair + Hague + gender"
DATA, NEW = simulate(600)[:300], simulate(600)[300:]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def by_term(evaluation):
    return evaluation.tidy().set_index("term")


def test_aucs_and_calibration_match_r():
    assert_allclose(mn.multinom("y ~ x + z", load("rows")).evaluate().auc, R["rows_auc"])
    found = by_term(mn.multinom(FORMULA, TRAIN).evaluate(TEST))
    assert_allclose(found.estimate["auc"], R["auc"])
    assert_allclose(found.estimate["auc_class"], BY_CLASS.auc)
    assert_allclose(found.std_error["auc_class"], BY_CLASS.auc_se)
    assert_allclose(found.estimate["class_intercept"], BY_CLASS.intercept, 1e-6)
    assert_allclose(found.estimate["class_slope"], BY_CLASS.slope, 1e-6)


def test_weights_and_clusters_match_svyglm():
    train = TRAIN.assign(w=1, area=np.arange(300))
    test = TEST.assign(w=1 + TEST.age / 30, area=np.arange(1, len(TEST) + 1) % 40)
    fit = mn.multinom(FORMULA, train, sampling_weights="w", cluster="area")
    slopes = by_term(fit.evaluate(test)).loc["class_slope"]
    assert_allclose(slopes.estimate, BY_CLASS.survey_slope, 1e-6)
    assert_allclose(slopes.std_error, BY_CLASS.survey_slope_se, 1e-6)
    assert_allclose(slopes.conf_high - slopes.estimate, stats.t.ppf(0.975, 39) * slopes.std_error)
    assert_frame_equal(fit.evaluate().tidy(), fit.evaluate(train).tidy())


@pytest.mark.parametrize("n_classes", [3, 5])
def test_scores_match_scikit_learn(n_classes):
    data = simulate(n_classes=n_classes)
    fit = mn.multinom("y ~ x + g", data)
    found, probs = fit.evaluate(), fit.predict()
    assert_allclose(found.auc, metrics.roc_auc_score(data.y, probs, multi_class="ovo"))
    assert_allclose(found.brier, ((pd.get_dummies(data.y) - probs) ** 2).sum(axis=1).mean())
    assert_allclose(found.calibration_slope, 1)  # by the score equations


def test_a_pairs_auc_is_that_of_its_conditional_probability_with_delongs_error():
    voters = load("election")
    fit = mn.multinom("party ~ income + ideology", voters)
    probs, found = fit.predict(), by_term(fit.evaluate()).loc["auc_pair"]
    for row in found.itertuples():
        share = (probs[row.outcome] / (probs[row.outcome] + probs[row.versus])).round(12)
        cases, controls = (share[voters.party == k].to_numpy() for k in (row.outcome, row.versus))
        wins = (1 + np.sign(cases[:, None] - controls)) / 2
        variance = sum(each.var(ddof=1) / len(each) for each in (wins.mean(0), wins.mean(1)))
        assert_allclose([row.estimate, row.std_error**2], [wins.mean(), variance])
    assert_allclose(found.estimate.iloc[2], 0.728, atol=5e-4)


def test_the_common_slope_maximises_its_likelihood():
    fit = mn.multinom("y ~ x + z + g", DATA)
    logs, observed = np.log(fit.predict(NEW).to_numpy()), pd.get_dummies(NEW.y).to_numpy()

    def scores(point):
        residuals = observed - special.softmax(point[0] * logs + [0, *point[1:]], axis=1)
        return [(residuals * logs).sum(), *residuals.sum(axis=0)[1:]]

    assert_allclose(fit.evaluate(NEW).calibration_slope, optimize.fsolve(scores, [1, 0, 0])[0])


def tied_rows(seed, n_classes):
    generator = np.random.default_rng(seed)
    probs = generator.dirichlet(np.ones(n_classes), 4)[generator.integers(4, size=7)].T
    return generator.integers(1, 4, probs.shape).astype(float), probs


@pytest.mark.parametrize(("seed", "n_classes"), list(product(range(3), [2, 3, 4])))
def test_the_pdi_is_the_mean_over_all_sets_of_cases(seed, n_classes):
    counts, probs = tied_rows(seed, n_classes)
    classes, expected = np.arange(n_classes), 0
    for cases in product(range(7), repeat=n_classes):
        tops = probs[:, cases] == probs[:, cases].max(axis=1, keepdims=True)
        chance = (counts[classes, cases] / counts.sum(axis=1)).prod()
        expected += chance * (tops.diagonal() / tops.sum(axis=1)).mean()
    assert_allclose(Discrimination(counts, probs).pdi()[0], expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "score",
    [
        lambda *rows: Discrimination(*rows).auc(),
        lambda *rows: Discrimination(*rows).pdi(),
        lambda *rows: Discrimination(*rows).against_rest(1),
        lambda *rows: Discrimination(*rows).pair(3, 1),
        calibration.brier,
        calibration.common_slope,
        lambda *rows: calibration.class_intercept(*rows, 2),
        lambda *rows: calibration.class_slope(*rows, 2),
    ],
)
def test_an_influence_is_the_derivative_by_each_count(score, seed):
    counts, probs = tied_rows(seed, 4)
    steps = 1e-4 * np.eye(counts.size).reshape(-1, *counts.shape)
    slopes = [(score(counts + h, probs)[0] - score(counts - h, probs)[0]) / 2e-4 for h in steps]
    assert_allclose(score(counts, probs)[1].ravel(), slopes, atol=1e-9)


def test_frequency_weights_are_repeats_and_the_baseline_has_no_effect():
    weighted = mn.multinom("y ~ x + g", DATA, weights="w").evaluate(NEW)
    train, test = (part.loc[part.index.repeat(part.w)] for part in (DATA, NEW))
    repeated = mn.multinom("y ~ x + g", train, baseline="C").evaluate(test)
    assert_frame_equal(weighted.tidy(), repeated.tidy())


def test_a_missing_figure_has_a_reason():
    fit = mn.multinom("y ~ x", DATA, cluster="site")
    for test, reason in [
        (NEW.drop(columns="site"), "no column 'site'"),
        (NEW[NEW.site < 4], "under 5 clusters"),
        (NEW.assign(site=NEW.site.mask(NEW.x > 2)), "no cluster"),
    ]:
        found = fit.evaluate(test).tidy()
        assert found.estimate.notna().all() and found.conf_low.isna().all()
        assert found.note.str.contains(reason).all()
    two = by_term(fit.evaluate(NEW[NEW.y != "C"]))
    rows = NEW[NEW.y != "C"]
    aucs = [metrics.roc_auc_score(rows.y == k, fit.predict(rows)[k]) for k in "AB"]
    assert_allclose(two.estimate["auc"], np.mean(aucs))
    assert set(two.note[two.outcome == "C"]) == {"a class has no observations"}
    assert np.isnan(fit.evaluate(NEW[:1]).auc)
    assert by_term(fit.evaluate(NEW[:1])).note["pdi"] == "a class has no observations"
    null = by_term(mn.multinom("y ~ 1", DATA).evaluate())
    assert_allclose(null.estimate[["auc", "pdi"]], [1 / 2, 1 / 3])
    assert "constant" in null.note["calibration_slope"]


def test_a_pickle_keeps_the_scores_and_no_rows():
    fit = mn.multinom("y ~ x", DATA)
    found = fit.evaluate(NEW)
    again = pickle.loads(pickle.dumps(found))
    assert_frame_equal(again.tidy(0.1), found.tidy(0.1))
    assert repr(again) == repr(found) and again.pdi == found.pdi
    assert len(pickle.dumps(fit.evaluate(pd.concat([NEW] * 20)))) < len(pickle.dumps(found)) + 100


def test_sets_of_models_have_the_scores_that_apply():
    rest = mn.one_vs_rest("y ~ x + z", DATA)
    expected = metrics.roc_auc_score(NEW.y, rest.predict(NEW), multi_class="ovo")
    assert_allclose(rest.evaluate(NEW).auc, expected)
    labels = mn.multilabel("cbind(a = y == 'A', u = h == 'u') ~ x", DATA).evaluate()
    assert labels.auc is None
    with refused("several labels"):
        labels.tidy()


def test_roc_curves_match_scikit_learn():
    fit = mn.multinom("y ~ x + z", DATA, weights="w")
    (axes,) = mn.plot.roc(fit, NEW).axes
    for line, key, name in zip(axes.lines, axes.get_legend().texts, "ABC", strict=False):
        hits, probs = NEW.y == name, fit.predict(NEW)[name]
        rates = metrics.roc_curve(hits, probs, sample_weight=NEW.w, drop_intermediate=False)[:2]
        assert_allclose(line.get_xydata().T, rates)
        assert key.get_text() == f"{name} (AUC {metrics.auc(*rates):.2f})"
    with refused("two classes"):
        mn.plot.roc(fit, NEW[NEW.y == "A"])


def test_the_smooth_calibration_curve_matches_rms():
    figure = mn.plot.calibration(mn.multinom(FORMULA, TRAIN), TEST, smooth=True)
    for axes, ends in zip(figure.axes, BY_CLASS.smooth_ends, strict=True):
        assert_allclose(axes.lines[1].get_ydata()[[0, -1]], ends, 1e-6)
    null = mn.plot.calibration(mn.multinom("y ~ 1", DATA), smooth=True)
    assert "not estimable" in null.get_supxlabel()

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics

import multinomial as mn
from multinomial.validation.shares import Shares
from support import load, reference, refused, simulate

R = reference("thresholds")
BEPS = load("BEPS")
TRAIN, TEST = BEPS[:300], BEPS[300:]
FORMULA = "vote ~ Blair + Hague + gender"
DATA, NEW = simulate(600)[:300], simulate(600)[300:]
ENDS = ["conf_low", "conf_high"]
CUTS = [0, 0.2, 0.35, 0.5, 0.99]


def wilson(share, n, z=stats.norm.ppf(0.975)):  # noqa: B008
    """Solve (share - p)² = z² p (1 - p) / n."""
    return np.sort(np.roots([1 + z**2 / n, -2 * share - z**2 / n, share**2]))


def frames(scores):
    return pd.concat([scores.at_thresholds(CUTS), scores.decision_curve(CUTS)])


@pytest.mark.parametrize("members", [["Labour"], ["Conservative", "Liberal Democrat"]])
def test_accuracy_matches_scikit_learn_and_intervals_match_scipy(members):
    fit = mn.multinom(FORMULA, TRAIN)
    found = fit.evaluate(TEST).at_thresholds(0.4, {"it": members}, alpha=0.1).set_index("term")
    high = fit.predict(TEST)[members].sum(axis=1) >= 0.4
    tn, fp, fn, tp = metrics.confusion_matrix(TEST.vote.isin(members), high).ravel()
    cells = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    for term, (hits, misses) in cells.items():
        test = stats.binomtest(hits, hits + misses)
        expected = [test.statistic, *test.proportion_ci(0.9, "wilson"), test.n]
        assert_allclose(found.loc[term, ["estimate", *ENDS, "effective_n"]].tolist(), expected)
    assert set(found.conf_level) == {0.9} and set(found.outcome) == {"it"}


def test_net_benefit_matches_dcurves():
    others = {"other": ["Conservative", "Liberal Democrat"]}
    found = mn.multinom(FORMULA, TRAIN).evaluate(TEST).decision_curve([0.7, 0.2, 0.5], others)
    model, everyone = (found[found.term == term] for term in ("net_benefit", "treat_all"))
    # From dca() in dcurves 1.1.7.
    assert_allclose(model.estimate, [0.4573469388, 0.2424489796, 0.1482993197])
    assert_allclose(everyone.estimate, [0.4469387755, 0.1151020408, -0.4748299320])
    # Treating all has (prevalence - t) / (1 - t), so its interval is the prevalence's.
    ends, t = wilson((TEST.vote != "Labour").mean(), len(TEST)), everyone[["threshold"]].to_numpy()
    assert_allclose(everyone[ENDS], (ends - t) / (1 - t))


def test_weights_and_clusters_match_survey():
    train = TRAIN.assign(w=1, area=np.arange(300))
    test = TEST.assign(w=1 + TEST.age / 30, area=TEST.Europe + 11 * TEST["political.knowledge"])
    scores = mn.multinom(FORMULA, train, sampling_weights="w", cluster="area").evaluate(test)
    t = stats.t.ppf(0.975, R["df"])
    ratio = scores.tidy().query("term == 'oe_ratio' and outcome == 'Labour'").iloc[0]
    assert_allclose([ratio.estimate, ratio.std_error], [R["oe"], R["oe_se"]], 1e-6)
    expected = R["oe"] * np.exp(np.array([-t, t]) * R["oe_se"] / R["oe"])
    assert_allclose(ratio[ENDS].tolist(), expected, 1e-6)
    for row in scores.at_thresholds(0.4, ["Labour"]).itertuples():
        share, error = R[row.term].values()
        size = share * (1 - share) / error**2
        assert_allclose([row.estimate, row.effective_n], [share, size])
        assert_allclose([row.conf_low, row.conf_high], wilson(share, size, t))
    net = scores.decision_curve(0.4, ["Labour"]).iloc[0]
    assert_allclose(net.estimate, R["net_benefit"]["estimate"])
    # The interval is not Wald's, but is about as wide.
    assert_allclose(net.conf_high - net.conf_low, 2 * t * R["net_benefit"]["se"], 0.06)


@pytest.mark.parametrize("n", [5, 15, 40, 200])
def test_few_cases_keep_the_level_at_every_true_share(n):
    """Wilson's own interval falls to 84% near 0 and 1."""
    counts, truths = np.arange(n + 1), np.linspace(0.0005, 0.9995, 2000)[:, None]
    low, high = Shares(counts / n, np.nan, n, np.inf).interval(0.05)
    coverage = (stats.binom.pmf(counts, n, truths) * (low <= truths) * (truths <= high)).sum(axis=1)
    assert coverage.min() > 0.9 and 0.945 < coverage.mean() < 0.98
    assert (low[0], high[-1]) == (0, 1)
    assert_allclose(low[1], -np.log(0.95) / n)


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
def test_frequency_weights_are_repeats_in_any_order(options):
    weighted = mn.multinom("y ~ x + g", DATA, weights="w", **options).evaluate(NEW)
    train, test = (part.loc[part.index.repeat(part.w)] for part in (DATA, NEW))
    fit = mn.multinom("y ~ x + g", train, baseline="C", **options)
    assert_frame_equal(frames(weighted), frames(fit.evaluate(test.sample(frac=1, random_state=0))))


def test_the_scale_of_sampling_weights_has_no_effect():
    fit = mn.multinom("y ~ x + g", DATA, sampling_weights="w")
    assert_frame_equal(frames(fit.evaluate(NEW)), frames(fit.evaluate(NEW.assign(w=NEW.w * 9.7))))


def test_copies_of_a_row_in_its_cluster_add_nothing_even_at_0_and_1():
    fit = mn.multinom("y ~ x + z", DATA, cluster="site")
    people = NEW.assign(site=range(len(NEW)))
    once, often = (fit.evaluate(pd.concat([people] * n)).at_thresholds(CUTS) for n in (1, 8))
    assert once.estimate.isin([0, 1]).any()
    assert_allclose(often[ENDS], once[ENDS], atol=0.005)


def test_imputations_follow_rubins_rules():
    fit = mn.multinom("y ~ x + z", DATA)
    noise = np.random.default_rng(0).normal(size=(4, len(NEW)))
    copies = [NEW.assign(x=NEW.x + each) for each in noise]
    found = fit.evaluate(copies).at_thresholds(0.3, ["B"]).iloc[0]
    shares = np.array([(fit.predict(each).B[NEW.y == "B"] >= 0.3).mean() for each in copies])
    share, between = shares.mean(), 1.25 * shares.var(ddof=1)
    total = share * (1 - share) / (NEW.y == "B").sum() + between
    t = stats.t.ppf(0.975, 3 * (total / between) ** 2)
    assert_allclose(found[ENDS].tolist(), wilson(share, share * (1 - share) / total, t))
    assert_frame_equal(frames(fit.evaluate([NEW, NEW])), frames(fit.evaluate(NEW)))


def test_a_risk_at_the_threshold_is_positive_and_missing_figures_have_reasons():
    data = pd.DataFrame({"y": list("AAAAAAABBC") * 3, "site": range(30)})
    found = mn.multinom("y ~ 1", data).evaluate().at_thresholds([0.2, 0.21], ["B"])
    assert_allclose(found.estimate, [1, 0, 0.2, np.nan, 0, 1, np.nan, 0.8])
    assert (found.note != "").tolist() == found.estimate.isna().tolist()
    unknown = frames(mn.multinom("y ~ 1", data, cluster="site").evaluate(data[["y"]]))
    assert unknown.conf_low.isna().all() and (unknown.note != "").all()


def test_ordered_classes_and_sets_of_models():
    ordered = DATA.assign(y=pd.Categorical(DATA.y, ordered=True))
    for fit in (mn.ordinal("y ~ x + z", ordered), mn.one_vs_rest("y ~ x + z", ordered)):
        found = fit.evaluate(NEW).at_thresholds(0.6, "cumulative").set_index(["outcome", "term"])
        high = fit.predict(NEW)["C"] <= 0.4
        assert_allclose(found.estimate["≤ B", "sensitivity"], high[NEW.y != "C"].mean())


def test_refusals():
    scores = mn.multinom("y ~ x", DATA).evaluate()
    for bad in (20, 1, -0.1, np.nan, "0.2", [[0.2]], None):
        with refused("risk from 0 to below 1"):
            scores.at_thresholds(bad)
    with refused("from 1 to"):
        scores.decision_curve([])
    with refused("mean score"):
        scores.decision_curve(outcomes={"score": {"A": 1, "B": 2}})
    with refused("was stored"):
        pickle.loads(pickle.dumps(scores)).at_thresholds(0.2)

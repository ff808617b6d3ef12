import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn import metrics

import multinomial as mn
from multinomial.validation.calibration import smooth_curve
from multinomial.validation.evaluation import scored_rows
from multinomial.validation.internal import SCORES
from support import quietly, refused, simulate

DATA, NEW = simulate(600)[:300], simulate(600)[300:]
COPIES = [
    DATA.assign(x=DATA.x + each) for each in np.random.default_rng(0).normal(0, 0.4, (3, 300))
]


def scores(evaluation):
    return [getattr(evaluation, name) for name in SCORES]


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"sampling_weights": "w"}, {"cluster": "site"}]
)
def test_a_group_is_scored_as_its_rows_alone(options):
    fit = mn.multinom("y ~ x + z", DATA, **options)
    found = fit.evaluate(NEW, by="g")
    assert list(found.groups) == ["a", "b", "c"]
    assert scores(found) == scores(fit.evaluate(NEW))
    assert_frame_equal(found.overall.tidy(), fit.evaluate(NEW).tidy())
    for frame_of in (
        lambda each: each.tidy(0.1),
        lambda each: each.at_thresholds([0.2, 0.4]),
        lambda each: each.decision_curve([0.2, 0.4]),
    ):
        frame, alone = frame_of(found), frame_of(fit.evaluate(NEW[NEW.g == "b"]))
        assert_frame_equal(frame[frame.g == "b"].reset_index(drop=True)[alone.columns], alone)
        assert_frame_equal(frame_of(fit.evaluate(NEW[::-1], by="g")), frame)
    sizes = NEW.groupby("g").w.agg("sum" if "weights" in options else "size")
    assert_allclose(found.tidy().groupby("g").nobs.first(), sizes)
    assert [line.split()[0] for line in repr(found).splitlines()[-3:]] == ["a", "b", "c"]
    assert_frame_equal(pickle.loads(pickle.dumps(found)).tidy(), found.tidy())


def test_fitted_rows_have_groups_after_a_subset_and_after_loading(tmp_path):
    data = DATA.assign(x=DATA.x.mask(DATA.site == 3))
    with quietly():
        fit = mn.multinom("y ~ x", data, subset="z > 2")
    expected = fit.evaluate(data.dropna().query("z > 2"), by="h").tidy()
    assert_frame_equal(fit.evaluate(by="h").tidy(), expected)
    fit.save(tmp_path / "fit.json")
    assert_frame_equal(mn.load(tmp_path / "fit.json", data=data).evaluate(by="h").tidy(), expected)


def test_within_its_own_cluster_a_group_has_independent_rows():
    clustered, plain = (mn.multinom("y ~ x", DATA, cluster=each) for each in ("site", None))
    test = NEW.assign(site=NEW.site % 3)
    assert_frame_equal(*(fit.evaluate(test, by="site").tidy() for fit in (clustered, plain)))


def test_odd_groups_get_notes():
    fit = mn.multinom("y ~ x + z", DATA)
    test = NEW.assign(term=np.where(NEW.y == "C", "only C", "no C"))
    test.loc[test.index[:3], "term"] = [None, None, "one row"]
    with pytest.warns(mn.MultinomialWarning, match="missing in 2 rows"):
        found = fit.evaluate(test, by="term")
    assert found.nobs == 300 and sum(each.nobs for each in found.groups.values()) == 298
    for frame in (found.tidy(), found.at_thresholds(0.3), found.decision_curve(0.3)):
        assert frame.columns[0] == "term.1"
        assert (frame.conf_low.isna() == (frame.note != "")).all()
    assert "only C" in repr(found)


def test_observed_to_expected_ratios():
    fit = mn.multinom("y ~ x + z", DATA)
    found = fit.evaluate(NEW).tidy().query("term == 'oe_ratio'")
    assert_allclose(found.estimate, pd.get_dummies(NEW.y).sum() / fit.predict(NEW).sum())
    # With constant risks, log O/E has the variance (1 - share) / O, times n / (n - 1).
    null = mn.multinom("y ~ 1", DATA).evaluate(NEW).tidy().query("term == 'oe_ratio'")
    observed = pd.get_dummies(NEW.y).sum().to_numpy()
    error = np.sqrt((1 - observed / 300) / observed * 300 / 299)
    assert_allclose(np.log(null.conf_high / null.estimate), 1.959964 * error, 1e-6)


@pytest.mark.parametrize("options", [{}, {"subset": "x > -1"}, {"cluster": "site"}])
def test_an_imputed_fit_scores_each_copy_with_its_own_fit(options):
    fit = mn.multinom("y ~ x + z", COPIES, **options)
    apart = [mn.multinom("y ~ x + z", copy, **options).evaluate(by="h") for copy in COPIES]
    found, frames = fit.evaluate(by="h"), [each.tidy() for each in apart]
    values, errors = (np.array([each[n] for each in frames]) for n in ("estimate", "std_error"))
    assert_allclose(found.tidy().estimate, values.mean(axis=0), atol=1e-8)
    total = (errors**2).mean(axis=0) + 4 / 3 * values.var(axis=0, ddof=1)
    assert_allclose(found.tidy().std_error ** 2, total, 1e-6)
    assert_allclose(found.confusion, np.mean([each.confusion for each in apart], axis=0))
    assert_allclose(scored_rows(fit._analysis, None).counts.sum(), found.nobs)


def test_a_smooth_curves_band_counts_the_differences_between_imputations():
    analysis = mn.multinom("y ~ x + z", DATA)._analysis
    same, once = (smooth_curve(scored_rows(analysis, e), 1, 0.05) for e in ([NEW, NEW], NEW))
    assert_allclose(same, once)
    opposed = smooth_curve(scored_rows(analysis, [NEW, NEW.assign(x=-NEW.x)]), 1, 0.05)
    assert np.mean(opposed[3] - opposed[2]) > 2 * np.mean(once[3] - once[2])


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ ns(x, 3) + z"])
@pytest.mark.parametrize("options", [{}, {"sampling_weights": "w"}])
def test_each_site_is_scored_by_a_fit_to_the_others(formula, options):
    fit = mn.multinom(formula, DATA, **options)
    found, probs, sizes = fit.validate(by="g"), [], []
    weights = DATA.w if options else pd.Series(1, DATA.index)
    for site, own in DATA.groupby("g"):
        others = mn.multinom(formula, DATA[DATA.g != site], **options)
        assert_allclose(found[f"g={site}"], scores(others.evaluate(own)), 1e-6)
        assert found.attrs["nobs"][f"g={site}"] == len(own)
        probs.append(others.predict(own))
        sizes.append(weights[own.index].sum())
    assert_allclose(found.apparent, scores(fit.evaluate()))
    assert_allclose(found.corrected, found.apparent - found.optimism)
    assert_allclose(found.corrected["auc"], np.average(found.loc["auc"].iloc[3:], weights=sizes))
    loss = metrics.log_loss(DATA.y, pd.concat(probs).loc[DATA.index], sample_weight=weights)
    assert_allclose(found.corrected["log_loss"], loss, 1e-6)


def test_leaving_out_sites_repeats_the_search_and_averages_imputations():
    def search(data):
        return mn.multinom("y ~ 1", data).step(["x", "z", "h", "w", "site"])

    found = search(DATA).validate(by="g")
    for site, own in DATA.groupby("g"):
        assert_allclose(
            found[f"g={site}"], scores(search(DATA[DATA.g != site]).evaluate(own)), 1e-6
        )
    assert "own stepwise search" in found.attrs["notes"][0]
    apart = [mn.multinom("y ~ x", copy).validate(by="g") for copy in COPIES]
    assert_allclose(mn.multinom("y ~ x", COPIES).validate(by="g"), sum(apart) / 3, atol=1e-7)


def test_leaving_out_sites_takes_weights_as_repeats():
    repeated = DATA.loc[DATA.index.repeat(DATA.w)].sample(frac=1, random_state=0)
    weighted = mn.multinom("y ~ x + z", DATA, weights="w").validate(by="g")
    assert_frame_equal(weighted, mn.multinom("y ~ x + z", repeated).validate(by="g"))


def test_refusals_and_cautions():
    data = DATA.assign(one=1, gaps=DATA.g.mask(DATA.x > 1), has_c=DATA.y == "C")
    fit = mn.multinom("y ~ x + h", data)
    for options, reason in [
        ({"by": "h"}, "is in the model"),
        ({"by": "y"}, "is in the model"),
        ({"by": "g", "cv": 5}, "no bootstrap or cv"),
        ({"by": "g", "bootstrap": 50}, "no bootstrap or cv"),
        ({"by": "one"}, "one group"),
        ({"by": "gaps"}, "missing in some fitted rows"),
        ({"by": "has_c"}, "without has_c False"),
        ({"by": "sit"}, "'site'"),
        ({"by": ["g", "site"]}, "one column"),
    ]:
        with refused(reason):
            fit.validate(**options)
    with refused("or its search"):
        mn.multinom("y ~ x", DATA).step(["x", "g"]).validate(by="g")
    with refused("limit is 1,000"):
        fit.evaluate(simulate(1001), by="x")
    with refused("no rows in some imputations"):
        fit.evaluate([NEW, NEW.assign(g="a")], by="g")
    with pytest.warns(mn.MultinomialWarning, match="clusters have rows in several groups"):
        mn.multinom("y ~ x", DATA, cluster="site").validate(by="g")

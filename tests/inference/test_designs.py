"""Bad designs, few clusters, fractional weights, and the shortcuts of CR2."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize

import multinomial as mn
from multinomial.inference.variances import bias_reduced, leverages
from support import load, plain_probabilities, refused, simulate

DATA = simulate(400).assign(stratum=lambda d: d.site % 3)
REPLICATED = DATA.assign(**{f"r{at}": DATA.w * (DATA.site % 5 != at) * 1.25 for at in range(5)})
JK1 = {"sampling_weights": "w", "replicate_weights": r"r\d", "replicate_type": "JK1"}


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"r2": REPLICATED.r2.mask(DATA.index == 7)}, JK1, "1 missing value.*'r2'"),
        ({}, JK1 | {"replicate_scales": 0.8}, "count it twice"),
        ({"r2": "text"}, JK1, "r2"),
        ({}, JK1 | {"replicate_weights": ["r0", "r9"]}, "r9"),
        ({}, JK1 | {"replicate_type": None}, "replicate_type"),
        ({}, JK1 | {"replicate_type": "Fay"}, "replicate_rho"),
        ({}, JK1 | {"replicate_type": "JKn"}, "replicate_scales"),
        ({}, JK1 | {"cluster": "site"}, "stand for the clusters"),
        ({}, JK1 | {"cov_type": "bootstrap"}, "follow the design"),
        ({f"r{at}": 1.25 * (DATA.site % 5 != at) for at in range(5)}, JK1, "multipliers"),
        ({}, {"strata": "stratum", "fpc": 500}, "different rates"),
        ({}, {"cluster": "site", "fpc": 20}, "below the 25 clusters"),
        ({}, {"strata": "stratum", "fpc": 50}, "in stratum.*below"),
        ({}, {"strata": "stratum", "fpc": "z"}, "varies"),
        ({"stratum": DATA.site.clip(upper=1)}, {"strata": "stratum", "cluster": "site"}, "lone"),
        ({"w": DATA.w / 2}, {"weights": "w"}, 'sampling_weights=.*cov_type="nonrobust"'),
    ],
)
def test_bad_designs_are_named(changes, options, words):
    with refused(words):
        mn.multinom("y ~ x", REPLICATED.assign(**changes), **options)


@pytest.mark.parametrize("options", [{"cov_type": "nonrobust"}, {"method": "nnet"}, {"ridge": 1}])
def test_fractional_weights_on_request(options):
    fit = mn.multinom("y ~ x", DATA, weights=DATA.w / 2, **options)
    assert fit.nobs == DATA.w.sum() / 2


def test_a_surveys_transforms_learn_from_its_subpopulation():
    people = load("nhanes")
    design = {"sampling_weights": "wt", "cluster": "SDMVPSU", "strata": "SDMVSTRA"}
    scaled, plain = (
        mn.multinom(f"Depressed ~ {age}", people, subset="Age >= 20", **design).params.iloc[1]
        for age in ("scale(Age)", "Age")
    )
    assert_allclose(scaled, plain * people.Age[people.Age >= 20].std())


def test_four_clusters_are_marked_in_every_output():
    data = DATA.assign(site=DATA.site % 4)
    fit = mn.multinom("y ~ x + z + g", data, cluster="site", cov_type="CR2")
    for frame in (
        fit.tidy(),
        fit.margins(),
        fit.marginal_effects(),
        fit.pairwise(),
        fit.anova()[:2],
        fit.wald_test("B:x"),
    ):
        assert (frame.status == "few clusters").all()
    assert np.isnan(fit.glance().p_value[0]) and np.isnan(fit.anova().p_value["g"])
    for shown in (fit.summary(), mn.table(fit), mn.table(fit, "effects")):
        assert "#" in str(shown) and "degrees of freedom" in str(shown)


def figures(fit):
    return fit.tidy(), fit.anova(), fit.marginal_effects("x")


def test_the_saved_form_and_the_leverages_give_the_same_df(monkeypatch):
    by_form = figures(mn.multinom("y ~ x + g", DATA, cluster="site"))
    monkeypatch.setattr(bias_reduced, "_MOST_FOR_FORM", 0)
    by_leverages = figures(mn.multinom("y ~ x + g", DATA, cluster="site"))
    for one, other in zip(by_form, by_leverages, strict=True):
        assert_frame_equal(one, other, rtol=1e-8)


def test_many_small_clusters_share_a_correction_and_say_so(monkeypatch):
    data = simulate(4000).assign(site=lambda d: np.maximum(d.index // 4, 100))
    exact = mn.multinom("y ~ x + g", data, cluster="site", cov_type="CR2").tidy()
    monkeypatch.setattr(leverages, "_MOST_CLUSTERS", 200)
    monkeypatch.setattr(leverages, "_LARGEST", 20)
    fit = mn.multinom("y ~ x + g", data, cluster="site", cov_type="CR2")
    assert "20 clusters with most leverage" in " ".join(str(fit.summary()).split())
    assert_allclose(fit.tidy().std_error, exact.std_error, rtol=0.002)
    assert_allclose(fit.tidy().conf_high - exact.estimate, exact.conf_high - exact.estimate, 0.005)


def test_a_survey_marks_what_one_cluster_or_a_small_domain_cannot_support():
    data, design = DATA.assign(one=DATA.site == 1), {"cluster": "site", "strata": "stratum"}
    fit = mn.multinom("y ~ x + one", data, **design)
    assert list(fit.tidy().status[:3]) == ["ok", "ok", "unsupported"]
    assert np.isnan(fit.anova().p_value["one"])
    stata = mn.multinom("y ~ x + one", data, cluster="site", cov_type="CR1").tidy()
    assert stata.status[2] == "few clusters" and stata.std_error[2] > 0
    domain = mn.multinom("y ~ x", data, subset="site < 3", **design)
    assert set(domain.tidy().status) == set(domain.anova().status) == {"few clusters"}


@pytest.mark.parametrize("factor", [1e-3, 50])
def test_replicate_weights_need_not_share_the_scale_of_the_full_ones(factor):
    data = REPLICATED.assign(rw=DATA.w * factor)
    scaled = mn.multinom(
        "y ~ x", data, **JK1 | {"sampling_weights": "rw", "replicate_weights": "r."}
    )
    plain = mn.multinom("y ~ x", REPLICATED, **JK1)
    assert_frame_equal(scaled.tidy(), plain.tidy())
    assert_frame_equal(scaled.iia_test(), plain.iia_test())


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC1"},
        {"cluster": "site"},
        {"sampling_weights": "w"},
        {"cov_type": "jackknife", "cluster": "site"},
    ],
)
def test_firths_robust_errors_see_an_empty_cell(options):
    rare = DATA[DATA.y != "C"].drop_duplicates("site").groupby("y").head(3).index
    data = DATA.assign(rare=DATA.index.isin(rare))
    found, model = (
        mn.multinom("y ~ x + rare", data, method="firth", **o).bse for o in (options, {})
    )
    assert 0.9 < found.loc["rareTRUE", "C"] / model.loc["rareTRUE", "C"] < 1.2


@pytest.mark.parametrize("subset", [None, "z > 2"])
def test_a_second_update_learns_from_the_same_rows(subset):
    data, design = (
        DATA.assign(y=DATA.y.mask(DATA.x > 1)),
        {"sampling_weights": "w", "subset": subset},
    )
    updated = mn.multinom("y ~ g", data, **design).update(". ~ 1").update(". ~ scale(x)")
    assert_frame_equal(updated.params, mn.multinom("y ~ scale(x)", data, **design).params)


@pytest.mark.parametrize(
    ("kind", "factor", "about_estimate"),
    [("JK2", 1, False), ("successive-difference", 4 / 8, False), ("ACS", 4 / 8, True)],
)
def test_published_replicates_with_negative_weights(kind, factor, about_estimate):
    """The factors and centres are those of R's survey. A replicate solves its score equations."""
    data = simulate()
    multipliers = np.random.default_rng(3).choice(
        [0.3, 1, 1.7, -0.2], (8, 300), p=[0.3, 0.35, 0.3, 0.05]
    )
    data = data.assign(**{f"r{at}": data.w * each for at, each in enumerate(multipliers)})
    x, y = np.column_stack([np.ones(300), data.x]), pd.get_dummies(data.y).to_numpy(float)

    def solved(weights):
        def score(flat):
            return ((y - plain_probabilities(x, flat))[:, 1:].T * weights @ x).ravel()

        return optimize.fsolve(score, np.zeros(4), xtol=1e-12)

    draws = np.array([solved(data.w.to_numpy() * each) for each in multipliers])
    centre = solved(data.w.to_numpy()) if about_estimate else draws.mean(axis=0)
    fit = mn.multinom("y ~ x", data, **JK1 | {"replicate_type": kind})
    assert_allclose(
        fit.tidy().std_error, np.sqrt(factor * ((draws - centre) ** 2).sum(axis=0)), 1e-6
    )
    own = JK1 | {"replicate_type": "other", "replicate_scales": factor}
    assert_allclose(
        mn.multinom("y ~ x", data, **own).tidy().std_error,
        np.sqrt(8 * factor * draws.var(axis=0)),
        1e-6,
    )


def test_a_pattern_that_would_miss_some_replicates_is_refused():
    data = simulate().assign(**{f"r{at}": lambda d: d.w for at in range(12)})
    options = {"sampling_weights": "w", "replicate_type": "BRR", "replicate_weights": "^r[0-9]"}
    with refused("matches 'r1' but not 'r10'"):
        mn.multinom("y ~ x", data, **options)

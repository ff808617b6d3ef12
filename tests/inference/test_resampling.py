"""The bootstrap and the jackknife, against loops of plain fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import multinomial as mn
from support import flat_params, quiet_fit, refused, simulate

FORMULA = "y ~ x + h"
DATA = simulate(120).assign(stratum=lambda d: d.site % 3)


def peer(data):
    x = np.column_stack([np.ones(len(data)), data.x, data.h == "v"])
    found = sm.MNLogit(data.y.to_numpy(str), x).fit(disp=0, tol=1e-12)
    return np.asarray(found.params).T.ravel()


def jackknife_errors(draws):
    return np.sqrt((len(draws) - 1) * np.var(draws, axis=0))


@pytest.mark.parametrize("cluster", [None, "site"])
def test_the_jackknife_leaves_out_each_unit(cluster):
    units = DATA.index if cluster is None else DATA.site
    draws = [peer(DATA[units != unit]) for unit in np.unique(units)]
    found = mn.multinom(FORMULA, DATA, cluster=cluster, cov_type="jackknife").tidy()
    assert_allclose(found.estimate, peer(DATA), rtol=1e-7)
    assert_allclose(found.std_error, jackknife_errors(draws), rtol=1e-6)
    assert (found.df == len(draws) - 1).all()


@pytest.mark.parametrize("predictors", [None, "fixed"])
def test_an_effect_is_computed_in_each_replicate(predictors):
    def effect(data):
        fit, rows = mn.multinom(FORMULA, data), DATA if predictors == "fixed" else data
        return (fit.predict(rows.assign(h="v")) - fit.predict(rows.assign(h="u"))).mean()

    draws = [effect(DATA[DATA.site != site]) for site in DATA.site.unique()]
    fit = mn.multinom(FORMULA, DATA, cluster="site", cov_type="jackknife")
    found = fit.marginal_effects("h", predictors=predictors)
    assert_allclose(found.std_error, jackknife_errors(draws), rtol=1e-6)


def test_the_jackknife_of_weights_is_that_of_repeated_rows():
    weighted = mn.multinom(FORMULA, DATA, weights="w", cov_type="jackknife")
    repeated = mn.multinom(FORMULA, DATA.loc[DATA.index.repeat(DATA.w)], cov_type="jackknife")
    pd.testing.assert_frame_equal(weighted.tidy(), repeated.tidy(), rtol=1e-6)


@pytest.mark.parametrize(
    ("design", "kind"),
    [
        ({}, "HC0"),
        ({"cluster": "site"}, "CR1"),
        ({"cluster": "site", "strata": "stratum", "sampling_weights": "w"}, None),
        ({"strata": "stratum", "sampling_weights": "w", "fpc": 0.5, "subset": "z > 2"}, None),
    ],
)
def test_in_a_large_sample_the_bootstrap_is_near_the_sandwich(design, kind):
    data = simulate(2500).assign(stratum=lambda d: d.site % 8)
    drawn = mn.multinom(FORMULA, data, cov_type="bootstrap", replications=400, **design)
    # The SD of 400 draws has a relative error of 1 / sqrt(800): allow four of those.
    assert_allclose(drawn.bse, mn.multinom(FORMULA, data, cov_type=kind, **design).bse, rtol=0.14)


def test_the_seed_decides_the_draws_and_the_baseline_does_not():
    def fit(**options):
        return mn.multinom(FORMULA, DATA, cov_type="bootstrap", replications=30, **options)

    assert fit(seed=1).bse.equals(fit(seed=1).bse)
    assert not np.allclose(fit(seed=1).bse, fit(seed=2).bse)
    assert_allclose(fit(baseline="B").bse["A"], fit().bse["B"])


def test_percentile_intervals_are_those_of_a_plain_bootstrap():
    data, generator = simulate(400), np.random.default_rng(5)
    draws = np.array([peer(data.iloc[generator.integers(400, size=400)]) for _ in range(1000)])
    fit = mn.multinom(FORMULA, data, cov_type="bootstrap", replications=799)
    gaps = fit.conf_int(0.2, "percentile").to_numpy().T - np.quantile(draws, [0.1, 0.9], axis=0)
    # Two such deciles differ by 0.08 SD, as an SD.
    assert (np.abs(gaps) < 0.32 * draws.std(axis=0)).all()
    margins = fit.margins(method="percentile")
    assert ((margins.conf_low < margins.estimate) & (margins.estimate < margins.conf_high)).all()


def test_separated_replicates_are_counted_and_widen_the_interval():
    data = simulate(200)
    rare = data.index[(data.h == "v") & (data.y == "C")]
    with pytest.warns(mn.MultinomialWarning, match=r"Of 200 replicates, \d+ were separated"):
        fit = mn.multinom(FORMULA, data.drop(rare[1:]), cov_type="bootstrap", replications=200)
    found = fit.tidy(method="percentile").set_index(["outcome", "term"])
    row = found.loc["C", "hv"]
    assert row.status == "unstable" and np.isnan(row.std_error) and np.isnan(row.p_value)
    assert row.conf_low == -np.inf and row.estimate < row.conf_high < 0
    assert np.isfinite(found.drop(("C", "hv")).std_error).all()
    assert "replicates" in str(mn.table(fit))


def test_a_replicate_that_lacks_a_level_spoils_only_that_level():
    data = DATA.assign(alone=np.where(DATA.site < 1, "first", "another"))
    data = pd.concat([data, data[:30].assign(site=0, alone="first")])
    fit = quiet_fit("y ~ x + alone", data, cluster="site", cov_type="jackknife")
    assert fit.bse.loc["alonefirst"].isna().all() and np.isfinite(fit.bse.loc["x"]).all()


def test_firth_is_refitted_in_each_replicate():
    # The other 24 clusters make up the weight of the one that is left out.
    options = {"method": "firth", "cov_type": "nonrobust"}
    weights = ((DATA.site != site) * 25 / 24 for site in range(25))
    draws = [flat_params(mn.multinom(FORMULA, DATA, weights=w, **options)) for w in weights]
    fit = mn.multinom(FORMULA, DATA, cluster="site", cov_type="jackknife", method="firth")
    assert_allclose(fit.tidy().std_error, jackknife_errors(draws), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"replications": 50}, "replications"),
        ({"cov_type": "bootstrap", "replications": 1}, "replications"),
        ({"cov_type": "bootstrap", "replications": 10**9}, "limit is 20,000"),
        ({"cov_type": "bootstrap", "ridge": 1}, "ridge"),
    ],
)
def test_refusals(options, words):
    with refused(words):
        mn.multinom(FORMULA, DATA, **options)


def test_percentiles_need_the_bootstrap():
    with refused("bootstrap"):
        mn.multinom(FORMULA, DATA).conf_int(method="percentile")


def test_few_replications_limit_the_degrees_of_freedom():
    fit = mn.multinom(FORMULA, DATA, cov_type="bootstrap", replications=10)
    assert (fit.tidy().df == 9).all() and (fit.anova().df_denom == 9 - 2 + 1).all()

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import multinomial as mn
from support import load, quiet_fit, reference, simulate

R, BEPS = reference("inference"), load("BEPS")


def test_r_squared_from_statsmodels_likelihoods():
    fit = mn.multinom("vote ~ age + Europe", BEPS)
    peer = sm.MNLogit(BEPS.vote.cat.codes, fit.model.exog).fit(disp=0)
    cox_snell = 1 - np.exp(-peer.llr / peer.nobs)
    expected = [peer.prsquared, cox_snell, cox_snell / (1 - np.exp(2 * peer.llnull / peer.nobs))]
    assert_allclose(
        fit.glance()[["r2_mcfadden", "r2_cox_snell", "r2_nagelkerke"]], [expected], rtol=1e-6
    )


def test_goodness_of_fit_equals_the_poisson_models():
    housing = load("housing")
    peer = sm.GLM.from_formula(
        "Freq ~ Infl * Type * Cont + Sat * (Infl + Type + Cont)",
        housing,
        family=sm.families.Poisson(),
    ).fit()
    repeated = housing.loc[housing.index.repeat(housing.Freq)]
    found = mn.multinom("Sat ~ Infl + Type + Cont", housing, weights="Freq").goodness_of_fit()
    assert_allclose(found.statistic[:2], [peer.pearson_chi2, peer.deviance], rtol=1e-7)
    assert_allclose(
        found.p_value["deviance"], stats.chi2.sf(peer.deviance, peer.df_resid), rtol=1e-6
    )
    pd.testing.assert_frame_equal(
        found, mn.multinom("Sat ~ Infl + Type + Cont", repeated).goodness_of_fit()
    )


def test_hosmer_lemeshow_on_deciles_and_no_p_value_for_sparse_patterns():
    data = simulate(503)
    fit = mn.multinom("y ~ x + g", data, baseline="B")
    deciles = pd.qcut(1 - fit.predict()["B"], 10)
    observed, expected = (
        pd.crosstab(deciles, data.y),
        fit.predict().groupby(deciles, observed=True).sum(),
    )
    found = fit.goodness_of_fit()
    statistic = ((observed - expected) ** 2 / expected).to_numpy().sum()
    assert_allclose(found.iloc[2, :3].astype(float), [statistic, 16, stats.chi2.sf(statistic, 16)])
    assert found.p_value[:2].isna().all() and "too sparse" in found.note["pearson"]


def test_vif_matches_car():
    assert_allclose(
        mn.multinom("gender ~ age + vote + Europe + Blair", BEPS).vif(), R["vif"], rtol=1e-8
    )
    assert np.isinf(quiet_fit("y ~ x + z + I(2 * x)", simulate()).vif().vif).tolist() == [
        True,
        False,
        True,
    ]


def test_influence_matches_glm_for_two_classes():
    found = mn.multinom("gender ~ age + vote * Europe", BEPS).influence()
    assert_allclose(found[:20], R["influence"], rtol=1e-6)


def test_cooks_distance_is_near_that_of_leaving_the_row_out():
    data = simulate(600)
    fit = mn.multinom("y ~ x + g", data)
    found = fit.influence()
    assert_allclose(found.leverage.sum(), 8)
    for row in found.cooks_distance.nlargest(3).index:
        shift = (fit.params - mn.multinom("y ~ x + g", data.drop(row)).params).T.to_numpy().ravel()
        assert_allclose(
            found.cooks_distance[row],
            shift @ np.linalg.solve(fit.cov_params(), shift) / 8,
            rtol=0.05,
        )


def test_pearson_residuals_make_up_the_pearson_statistic():
    fit = mn.multinom("cbind(Low, Medium, High) ~ Infl + Type + Cont", load("housing_counts"))
    assert_allclose(
        (fit.residuals("pearson") ** 2).to_numpy().sum(), fit.goodness_of_fit().statistic["pearson"]
    )

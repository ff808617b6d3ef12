"""Defaults for overdispersed counts, sparse tables and few groups, and adjusted intervals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import multinomial as mn
from support import load, quiet_fit, simulate


def test_overdispersed_counts_are_quasi_binomial():
    generator = np.random.default_rng(0)
    x, z, noise = generator.normal(size=(3, 30))
    yes = generator.binomial(50, special.expit(x + 0.6 * noise))
    data = pd.DataFrame({"x": x, "z": z, "yes": yes, "no": 50 - yes})
    larger, smaller = (
        sm.GLM.from_formula(f"yes + no ~ {terms}", data, family=sm.families.Binomial()).fit()
        for terms in ("x + z", "x")
    )
    dispersion = larger.pearson_chi2 / 27
    fit = mn.multinom("cbind(no, yes) ~ x + z", data)
    assert_allclose(fit.tidy().std_error, larger.bse * np.sqrt(dispersion), rtol=1e-5)
    assert (fit.tidy().df == 27).all()
    expected = stats.f.sf((smaller.deviance - larger.deviance) / dispersion, 1, 27)
    assert_allclose(fit.anova().p_value["z"], expected, rtol=1e-5)
    assert_allclose(mn.compare(fit.update(". ~ x"), fit).p_value.iloc[1], expected, rtol=1e-5)
    assert_allclose(fit.update(cov_type="nonrobust").tidy().std_error, larger.bse, rtol=1e-5)
    assert f"{dispersion:.3g}" in str(fit.summary())
    # This lowers the deviance by more than AIC's 2, but not once that is scaled.
    wider = mn.multinom("cbind(no, yes) ~ x + z", data.assign(z=z + 0.05 * noise))
    assert 2 < smaller.deviance - wider.goodness_of_fit().statistic["deviance"] < 2 * dispersion
    assert list(wider.step().params.index) == ["(Intercept)", "x"]
    assert "z" in wider.update(cov_type="nonrobust").step().params.index


def test_brants_test_of_overdispersed_counts_is_an_f_test():
    counts = np.random.default_rng(4).integers(1, 60, (25, 3))
    data = pd.DataFrame(counts, columns=list("abc")).assign(x=np.arange(25))
    fit = mn.ordinal("cbind(a, b, c) ~ x", data)
    found, plain = (
        each.proportional_odds_test() for each in (fit, fit.update(cov_type="nonrobust"))
    )
    dispersion = (fit.bse / fit.update(cov_type="nonrobust").bse).iloc[0] ** 2
    assert_allclose(found.statistic.iloc[0], plain.statistic.iloc[0] / dispersion)
    assert found.df_denom.iloc[0] == 47


def test_counts_that_fit_keep_their_errors():
    fit = mn.multinom("cbind(Low, Medium, High) ~ Infl + Type + Cont", load("housing_counts"))
    assert_allclose(fit.bse, fit.update(cov_type="nonrobust").bse)


def test_a_sparse_table_gets_pearsons_test_with_n_less_one():
    generator = np.random.default_rng(1)
    data = pd.DataFrame({"y": generator.choice(list("ABCD"), 100), "g": list("abcdefghij") * 10})
    expected = stats.chi2_contingency(pd.crosstab(data.g, data.y))
    fit = quiet_fit("y ~ g", data)
    for found in (fit.anova().loc["g"], fit.drop1().loc["g"], fit.glance().iloc[0]):
        assert_allclose([found.statistic, found.df], [expected.statistic * 0.99, expected.dof])
    assert fit.anova().test["g"] == fit.drop1().test["g"] == "Rao's score"
    assert fit.step(criterion="p", p_remove=1e-6).step_history.test[1] == "Rao's score"
    assert "Score χ²(27) vs null" in str(fit.summary())
    assert_allclose(fit.llr, 2 * (fit.llf - fit.llnull))


def test_ample_data_keep_the_likelihood_ratio():
    fit = mn.multinom("y ~ x + g", simulate())
    pd.testing.assert_frame_equal(fit.anova(), fit.anova("lr"))


def test_the_deviance_is_set_against_its_mean():
    generator = np.random.default_rng(2)
    x = generator.normal(size=150)
    yes = generator.binomial(10, special.expit(x))
    fit = mn.multinom("cbind(no, yes) ~ x", pd.DataFrame({"x": x, "yes": yes, "no": 10 - yes}))
    p, y = fit.predict().to_numpy()[:, 1:], np.arange(11)
    deviances = 2 * (special.rel_entr(y, 10 * p) + special.rel_entr(10 - y, 10 - 10 * p))
    mean, found = (stats.binom.pmf(y, 10, p) * deviances).sum() - 2, fit.goodness_of_fit()
    expected = stats.chi2.sf(found.statistic["deviance"] * 148 / mean, 148)
    assert_allclose(found.p_value["deviance"], expected, rtol=1e-6)


def grouped(n_classes, spread):
    generator, group = np.random.default_rng(3), np.arange(12).repeat(30)
    z, x = generator.normal(size=12)[group], generator.normal(size=360)
    scores = spread * generator.normal(size=(12, n_classes))[group]
    y = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    return pd.DataFrame({"y": y, "x": x, "z": z, "group": group})


def test_terms_between_groups_get_the_groups_df():
    fit = mn.multinom("y ~ x + z + (1 | group)", grouped(2, 0.8))
    found, plain = (
        each.tidy().set_index("term") for each in (fit, fit.update(cov_type="nonrobust"))
    )
    assert found.df.to_dict() == {"(Intercept)": 10, "x": np.inf, "z": 10}
    assert_allclose(found.std_error / plain.std_error, np.sqrt([1.2, 1, 1.2]), rtol=0.01)


def test_a_term_that_is_nearly_constant_in_groups_counts_as_between_them():
    data = grouped(2, 0.8)
    exact, nearly = (
        mn.multinom("y ~ z + (1 | group)", data.assign(z=data.z + noise * data.x)).tidy()
        for noise in (0, 0.01)
    )
    assert (nearly.df == 10).all()
    assert_allclose(nearly.std_error, exact.std_error, rtol=0.01)


def test_the_spelling_of_a_column_changes_no_comparison():
    smaller = mn.multinom("y ~ z + (1 | group)", grouped(2, 0.8))
    one, other = (
        mn.compare(smaller, smaller.update(f"y ~ {terms} + (1 | group)")).statistic.iloc[1]
        for terms in ("z + I(z^2)", "poly(z, 2)")
    )
    assert_allclose(one, other, rtol=1e-4)


def test_pooling_nearly_equal_copies_keeps_the_test_between_groups():
    data = grouped(3, 0.8)
    fit, pooled = (
        mn.multinom("y ~ x + z + (1 | group)", each)
        for each in (data, [data, data.assign(x=data.x + 1e-5 * np.sin(data.index))])
    )
    assert_allclose(pooled.anova().p_value["z"], fit.anova("wald").p_value["z"], rtol=1e-3)


def test_three_groups_give_no_test_between_them():
    fit = quiet_fit("y ~ x + z + (1 | group)", grouped(3, 0.8).query("group < 3"))
    assert fit.anova().p_value.isna().to_dict() == {"x": False, "z": True}


def test_no_random_intercepts_is_a_mixture_of_chi_squares():
    """The weights are those of the cone of positive 2 x 2 matrices (Kuriki, 1993)."""
    data = grouped(3, 0.3)
    mixed, plain = (mn.multinom(each, data) for each in ("y ~ x + (1 | group)", "y ~ x"))
    weights = [np.sqrt(2) / 4, np.sqrt(2) / 4, 0.5 - np.sqrt(2) / 4]
    expected = stats.chi2.sf(2 * (mixed.llf - plain.llf), [1, 2, 3]) @ weights
    found = mn.compare(plain, mixed.update(cov_type="nonrobust"))
    assert_allclose(found.p_value.iloc[1], expected, rtol=2e-4)


@pytest.mark.parametrize(("terms", "between"), [("x", 1), ("x + z", 2)])
def test_no_random_intercepts_allows_for_few_groups(terms, between):
    """In G large groups the ratio is G (u - 1 - log u), where G u is chi-squared on G - p df."""
    mixed, plain = (
        mn.multinom(f"y ~ {terms}{more}", grouped(2, 0.45)) for more in (" + (1 | group)", "")
    )
    ratio = 2 * (mixed.llf - plain.llf)
    u = optimize.brentq(lambda u: 12 * (u - 1 - np.log(u)) - ratio, 1, 99)
    expected, found = stats.chi2.sf(12 * u, 12 - between), mn.compare(plain, mixed).p_value.iloc[1]
    assert found == pytest.approx(expected, rel=0.05)
    assert mixed.random_effects_test().p_value.item() == pytest.approx(found)


def test_adjusting_widens_intervals():
    found = mn.multinom("y ~ x", simulate()).pairwise(adjust="bonferroni").query("term == 'x'")
    assert_allclose(found.conf_high - found.estimate, stats.norm.isf(0.025 / 3) * found.std_error)

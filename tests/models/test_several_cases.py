"""Matched sets with several cases, against survival::clogit and sums over all subsets."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, special, stats

import multinomial as mn
from multinomial.models.several_cases import SEVERAL_CASES
from support import jacobian, reference, refused


def matched(sizes):
    i = np.arange(1, sum(sizes) + 1)
    sets = pd.DataFrame({"set": np.arange(len(sizes)).repeat(sizes), "x": np.sin(1.7 * i)})
    sets["z"] = 1.0 * (i % 7 < 3)
    return sets.assign(ill=(i * np.sqrt(2)) % 1 < special.expit(sets.x + sets.z - 2))


SMALL, LARGE = matched(2 + np.arange(1, 61) % 9), matched([500, 3, 40, 300, 8])
USED = SMALL[SMALL.groupby("set").ill.transform("nunique") == 2]


def fitted(data=SMALL, formula="ill ~ x + z", **options):
    return mn.choice(formula, data, case="set", **options)


def by_subsets(slopes, data=USED):
    """Return each set's log-likelihood, score and information."""
    found = []
    for _, own in data.groupby("set"):
        x, ill = own[["x", "z"]].to_numpy(), own.ill.to_numpy()
        sums = np.array(
            [np.sum(rows, axis=0) for rows in combinations(x - x[ill].mean(0), ill.sum())]
        )
        chances = special.softmax(sums @ slopes)
        mean = chances @ sums
        spread = (sums - mean).T * chances @ (sums - mean)
        found.append((-special.logsumexp(sums @ slopes), -mean, spread))
    return [np.array(each) for each in zip(*found, strict=True)]


@pytest.mark.parametrize(("name", "data"), [("small_sets", SMALL), ("large_sets", LARGE)])
def test_it_matches_clogit(name, data):
    fit, expected = fitted(data.sample(frac=1, random_state=0)), reference("choice")[name]
    assert_allclose([*fit.params, *fit.bse], expected["coef"] + expected["se"], 1e-7)
    assert_allclose([fit.llf, fit.llnull], [expected["llf"], expected["llnull"]], 1e-11)


def test_sets_are_counted_and_those_that_tell_nothing_are_left_out():
    fit = fitted()
    assert fit.nobs == USED.set.nunique() and np.isnan(fit.glance().r2_cox_snell).all()
    text = " ".join(str(fit.summary()).split())
    assert f"{len(SMALL) - len(USED)} rows of sets with no case or no control" in text
    assert "exact conditional" in text and "no case or no control" in str(mn.flow(fit))
    assert f"(n = {USED.ill.sum()})" in str(mn.table(fit, counts=True).to_frame().columns)


@pytest.mark.parametrize("scale", [1, 30, 1e4])
def test_extreme_linear_predictors(scale):
    own, slopes = matched([14]), np.array([scale, -scale / 3])
    x, counts = own[["x", "z"]].to_numpy(), (own.ill / own.ill.sum()).to_numpy()[:, None]
    rows, given, z = SEVERAL_CASES(x @ slopes[:, None] + 1e3), (counts, np.ones(1)), x[1:] - x[0]
    value, score, information = (each[0] for each in by_subsets(slopes, own))
    assert own.ill.sum() > 2
    assert_allclose(rows.log_likelihoods(*given), value, 1e-12)
    assert_allclose(rows.scores(*given)[:, 0] @ z, score, 1e-9, 1e-12)
    assert_allclose(
        rows.information_times(*given, z.T[..., None])[..., 0] @ z, information, 1e-8, 1e-14
    )


def test_one_large_table_gives_fishers_conditional_odds_ratio():
    """Here e_m is above 1e500."""
    cells = [400, 100, 50, 450]
    table = pd.DataFrame(
        {"ill": np.repeat([1, 1, 0, 0], cells), "x": np.repeat([1, 0, 1, 0], cells)}
    )
    fit = fitted(table.assign(set=1), "ill ~ x")
    ratio = stats.contingency.odds_ratio(np.reshape(cells, (2, 2))).statistic
    exposed = stats.nchypergeom_fisher(1000, 450, 500, ratio)
    assert_allclose([*fit.params, *fit.bse], [np.log(ratio), 1 / exposed.std()], 1e-7)


def test_robust_errors_and_profiles_against_all_subsets():
    fit = fitted(cov_type="HC0")
    _, scores, information = by_subsets(fit.params.to_numpy())
    influences = scores @ np.linalg.inv(information.sum(axis=0))
    assert_allclose(fit.cov_params(), influences.T @ influences, 1e-7)
    for end in fitted().conf_int(method="profile").iloc[0]:
        best = optimize.minimize_scalar(lambda b, a=end: -by_subsets(np.array([a, b]))[0].sum())
        assert 2 * (fit.llf + best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-6)


@pytest.mark.parametrize("design", [{"cluster": "site"}, {"sampling_weights": "w"}], ids=str)
def test_errors_are_the_same_if_cases_and_controls_swap(design):
    """That turns sets with one case, and the softmax, into sets with several."""
    single = USED[USED.groupby("set").ill.transform("sum") == 1]
    single = single.assign(site=single.set % 7, w=1 + single.set % 3 / 2)
    one, several = (fitted(single.assign(ill=single.ill == kind), **design) for kind in (1, 0))
    assert_allclose(several.params, -one.params, 1e-7)
    assert_allclose(*(each.tidy()[["std_error", "df"]] for each in (one, several)), 1e-6)
    assert_frame_equal(one.influence(), several.influence())


def test_firth_is_at_the_maximum_of_its_objective():
    def objective(slopes):
        values, _, information = by_subsets(slopes)
        return values.sum() + np.linalg.slogdet(information.sum(axis=0))[1] / 2

    assert_allclose(jacobian(objective, fitted(method="firth").params.to_numpy()), 0, atol=1e-6)


@pytest.mark.parametrize("ill", [True, False])
def test_a_mark_that_only_cases_or_only_controls_have_separates(ill):
    data = USED.assign(rare=1.0 * ((USED.ill == ill) & (USED.index % 4 == 0)))
    with pytest.warns(mn.SeparationWarning, match="rare tell cases from controls in"):
        fit = fitted(data, "ill ~ x + z + rare")
    rest = fitted(data[data.rare == 0])
    assert np.isnan(fit.params["rare"]) and fit.llf == pytest.approx(rest.llf)
    assert_allclose([fit.params[:2], fit.bse[:2]], [rest.params, rest.bse], 1e-7)
    ends = fit.conf_int(method="profile").iloc[2]
    assert np.isinf(ends).tolist() == [not ill, ill]
    end = float(ends[np.isfinite(ends)].iloc[0])
    held = fitted(data.assign(known=end * data.rare), "ill ~ x + z + offset(known)")
    assert 2 * (fit.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-6)
    assert np.isfinite(fit.update(method="firth").params).all()


def test_a_refit_follows_the_number_of_cases():
    data = SMALL.assign(single=SMALL.groupby("set").ill.transform("sum") == 1)
    single = fitted(data).update(subset="single")
    assert_allclose(single.predict().groupby(data.set).sum(), 1)
    assert_frame_equal(single.update(subset=None).tidy(), fitted().tidy())
    with refused("marks no row as chosen"):
        fitted().update("I(x > 0.99) ~ .")


def test_complete_separation():
    with pytest.warns(mn.SeparationWarning):
        fit = fitted(LARGE.assign(ill=LARGE.x > 0.5))
    assert fit.params.isna().all() and fit.llf == 0


@pytest.mark.parametrize(
    "options", [{"random": ["x"]}, {"latent_classes": 2}, {"ridge": "cv"}], ids=str
)
def test_refusals(options):
    with refused("several chosen rows"):
        fitted(**options)
    with refused("several chosen rows"):
        fitted().update(**options)

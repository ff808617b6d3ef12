"""The default errors for clusters, weights and surveys, against their definition written out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import multinomial as mn
from multinomial.inference.variances import leverages
from support import load, simulate

NHANES = {"sampling_weights": "wt", "cluster": "SDMVPSU", "strata": "SDMVSTRA"}
DESIGNS = {
    "clusters": {"cluster": "site"},
    "weights": {"sampling_weights": "u"},
    "both": {"cluster": "site", "sampling_weights": "u"},
    "survey": {"cluster": "site", "sampling_weights": "u", "strata": "band"},
}


def correlated(n_rows=150):
    data = simulate(n_rows)
    shared = np.array(list("ABC"))[data.site % 3]
    return data.assign(
        y=data.y.where(data.index % 3 > 0, shared), u=data.z**2 / 7, band=data.site // 5
    )


def written_out(fit, data, options):
    """Return each coefficient's error and df, from the whole G x G matrix P."""
    x, y = np.column_stack([np.ones(len(data)), data.x]), pd.get_dummies(data.y).to_numpy()
    w = data.u.to_numpy() if "sampling_weights" in options else np.ones(len(data))
    p = fit.predict().to_numpy()
    unit = data.site.to_numpy() if "cluster" in options else np.arange(len(data))
    members = [np.flatnonzero(unit == each) for each in np.unique(unit)]
    e = (y - p) / np.sqrt(p)
    products = sum(((e[g].sum(0) ** 2).sum() - (e[g] ** 2).sum()) / len(g) for g in members)
    rho = np.clip(products / max(2 * (len(data) - len(members)), 1), 0, 1)
    roots = [np.diag(np.sqrt(own)) - np.outer(own, np.sqrt(own)) for own in p]
    rows = np.array([np.kron(f[1:], own[:, None]) for f, own in zip(roots, x, strict=True)])
    information = rows @ rows.mT
    r = np.linalg.cholesky(np.linalg.inv(np.tensordot(w, information, 1)))
    scores = (w[:, None, None] * (y - p)[:, 1:, None] * x[:, None]).reshape(len(x), -1) @ r
    lever = np.array([r.T @ np.tensordot(w[g], information[g], 1) @ r for g in members])
    sums = np.array([r.T @ np.tensordot(w[g], rows[g], 1) for g in members])
    within = np.array([r.T @ np.tensordot(w[g] ** 2, information[g], 1) @ r for g in members])
    omega = (1 - rho) * within + rho * sums @ sums.mT
    correct = np.array([np.linalg.inv(linalg.sqrtm(np.eye(4) - each)) for each in lever])
    centre = np.eye(len(members))
    if "strata" in options:
        band = data.band.to_numpy()[[g[0] for g in members]]
        same = band[:, None] == band
        centre = (centre - same / same.sum(1)) * np.sqrt(same.sum(1) / (same.sum(1) - 1))
    found = []
    for c in r:
        a = correct @ c
        b, weighed = np.einsum("gij,gj->gi", lever, a), np.einsum("gij,gj->gi", omega, a)
        whole = np.diag((a * weighed).sum(1)) - weighed @ b.T - b @ weighed.T
        whole = centre @ (whole + b @ omega.sum(0) @ b.T) @ centre.T
        u = centre @ [own @ scores[g].sum(0) for own, g in zip(a, members, strict=True)]
        bias = np.trace(whole) / (c @ omega.sum(0) @ c)
        found.append([np.sqrt(u @ u / bias), np.trace(whole) ** 2 / (whole**2).sum()])
    return found


@pytest.mark.parametrize("design", DESIGNS)
def test_errors_and_df_follow_the_definition(design):
    data = correlated()
    fit = mn.multinom("y ~ x", data, **DESIGNS[design])
    assert_allclose(fit.tidy()[["std_error", "df"]], written_out(fit, data, DESIGNS[design]), 1e-6)


def test_nhanes_matches_an_independent_computation():
    fit = mn.multinom(
        "Depressed ~ Age + Gender + Race1", load("nhanes"), subset="Age >= 20", **NHANES
    )
    found = fit.tidy().set_index(["outcome", "term"]).loc[fit.params.columns[0]]
    found = found.loc[["Age", "Gendermale", "Race1Mexican"]]
    assert_allclose(found.std_error, [0.002212, 0.064079, 0.125324], atol=5e-7, rtol=0)
    assert_allclose(found.df, [22.65, 22.95, 19.74], atol=5e-3, rtol=0)
    assert_allclose(fit.anova().p_value["Race1"], 1.1304e-6, rtol=5e-5)
    assert "linearized" in str(fit.summary())


def test_with_no_correlation_it_is_cr2():
    data = simulate().sort_values("y").assign(site=np.arange(300) % 20)  # evenly mixed clusters
    found, expected = (
        mn.multinom("y ~ x + g", data, cluster="site", cov_type=each) for each in ("BRL", "CR2")
    )
    pd.testing.assert_frame_equal(found.tidy(), expected.tidy(), rtol=1e-7)


@pytest.mark.parametrize("design", DESIGNS)
def test_units_order_and_baseline_change_no_test(design):
    data = correlated()
    other = data.sample(frac=1, random_state=0).assign(
        x=lambda d: 50 * d.x + 3, u=lambda d: 9 * d.u
    )
    one = mn.multinom("y ~ x + g", data, **DESIGNS[design])
    two = mn.multinom("y ~ x + g", other, baseline="C", **DESIGNS[design])
    pd.testing.assert_frame_equal(one.anova(), two.anova(), rtol=1e-6)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_stored_fit_gives_the_same_tests(design):
    fit = mn.multinom("y ~ x + g", correlated(), **DESIGNS[design])
    stored = pickle.loads(pickle.dumps(fit))
    for result in (
        lambda each: each.tidy(),
        lambda each: each.anova(),
        lambda each: each.pairwise(),
    ):
        pd.testing.assert_frame_equal(result(stored), result(fit), rtol=1e-6)


@pytest.mark.parametrize("design", ["clusters", "weights", "survey"])
def test_many_units_are_close_to_the_exact_figures(design, monkeypatch):
    data = simulate(2000).assign(
        site=np.arange(2000) // 3, u=lambda d: d.z, band=lambda d: d.site // 9
    )
    data = data[data.band < 74]
    found = mn.multinom("y ~ x + g", data, **DESIGNS[design]).tidy()
    monkeypatch.setattr(leverages, "_LARGEST", 10_000)
    exact = mn.multinom("y ~ x + g", data, **DESIGNS[design]).tidy()
    assert not found.df.equals(exact.df)
    assert_allclose(found.conf_high - found.conf_low, exact.conf_high - exact.conf_low, rtol=0.01)


def test_a_plain_margin_is_svymean():
    """R's svymean gives 0.0031575 for the share with diabetes."""
    fit = mn.multinom("Diabetes ~ Age + BMI", load("nhanes"), cov_type="linearized", **NHANES)
    found = fit.margins().iloc[-1]
    assert_allclose(found.std_error, 0.0031575, atol=5e-8)
    half = stats.t.ppf(0.975, found.df) * found.std_error / found.estimate / (1 - found.estimate)
    assert_allclose(found.conf_high, special.expit(special.logit(found.estimate) + half))


def test_a_replicate_averages_its_own_rows():
    """A model's mean prediction is the class's share, so this is the jackknife of that share."""
    data = correlated()
    fit = mn.multinom("y ~ x", data, cluster="site", cov_type="jackknife")
    shares = np.array([(data.y[data.site != each] == "A").mean() for each in data.site.unique()])
    expected = np.sqrt((len(shares) - 1) * shares.var())
    assert_allclose(fit.margins().std_error[0], expected, rtol=1e-3)

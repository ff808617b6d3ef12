import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import multinomial as mn
from multinomial.fitting.ridge import _held_out
from support import (
    assert_same_fit,
    flat_params,
    load,
    plain_information,
    quiet_fit,
    refused,
    simulate,
    with_empty_cell,
)


def wide(n_rows, width, n_classes):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(n_rows, width)) * generator.uniform(0.2, 3, width) + 1
    x[:, 3], x[:, 4] = 0, x[:, 5]
    return pd.DataFrame(x).assign(
        y=(x[:, :n_classes] + generator.normal(size=(n_rows, n_classes))).argmax(axis=1)
    )


@pytest.mark.parametrize(
    ("formula", "data", "weights"),
    [
        ("Species ~ .", load("iris"), None),
        ("y ~ x + z + g", simulate(n_classes=2), "w"),
        ("y ~ 0 + x + z + g", simulate(n_classes=5), "w"),
        ("y ~ .", wide(300, 120, 4), None),
        ("y ~ .", wide(30, 200, 3), None),
    ],
    ids=[
        "separated",
        "two classes",
        "no intercept",
        "conjugate gradients",
        "more columns than rows",
    ],
)
@pytest.mark.parametrize("ridge", [0.1, 20])
def test_ridge_matches_scikit_learn(formula, data, weights, ridge):
    fit = mn.multinom(formula, data, ridge=ridge, weights=weights)
    intercept = "(Intercept)" in fit.params.index
    x = fit.model.exog[:, int(intercept) :]
    peer = LogisticRegression(
        C=1 / ridge, solver="newton-cg", tol=1e-11, fit_intercept=intercept, max_iter=500
    )
    peer.fit(x, fit.model.endog, sample_weight=weights and data[weights])
    assert_allclose(fit.predict(), peer.predict_proba(x), atol=1e-7)
    weights = fit.params if len(fit.classes) == 2 else fit.softmax_params
    assert_allclose(weights.iloc[int(intercept) :].T, peer.coef_, atol=1e-6)


def hard_case(kind):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(100, 45)) * (generator.random((100, 45)) < 0.2)
    y = (x @ generator.normal(size=(45, 4)) + generator.gumbel(size=(100, 4))).argmax(axis=1)
    weights, ridge = np.ones(100), 0.01
    if kind == "outlier":
        x[3, 9], y[0] = 1e5, 4
    elif kind == "units":
        x, ridge = x * np.logspace(-4, 4, 45), 1e-4
    elif kind == "separated":
        ridge = 1e-7
    else:
        weights, ridge = weights * kind, ridge * kind
    x[:, 0] = 1
    return y, x, weights, ridge


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["outlier", "units", "separated", 1e-40, 1e40])
def test_conjugate_gradients_reach_the_maximum_that_the_hessian_does(kind, form, monkeypatch):
    y, x, weights, ridge = hard_case(kind)
    exact = mn.MultinomialLogit(y, x, weights=weights).fit(ridge=ridge)
    monkeypatch.setattr("multinomial.fitting.ridge._MOST_TO_FACTOR", 0)
    fit = mn.MultinomialLogit(y, form(x), weights=weights).fit(ridge=ridge)
    assert_allclose(fit.predict(), exact.predict(), atol=1e-8)
    assert_allclose(fit.params, exact.params, atol=1e-5 * exact.params.abs().max(axis=None))


def test_conjugate_gradients_take_offsets_and_large_factors(monkeypatch):
    data = simulate(600).assign(f=pd.Categorical(np.arange(600) % 45))
    formula = "y ~ x + f + g + offset(cbind(0, z, 2 * z))"
    exact = mn.multinom(formula, data, ridge=0.3, weights="w")
    monkeypatch.setattr("multinomial.fitting.ridge._MOST_TO_FACTOR", 0)
    assert_allclose(
        mn.multinom(formula, data, ridge=0.3, weights="w").params, exact.params, 0, 1e-9
    )


def test_the_strength_may_be_one_of_numpys_numbers():
    assert_same_fit(*(mn.multinom("y ~ x", simulate(), ridge=r) for r in (np.float64(2), 2)))


def test_ridge_reports_effective_df_and_no_p_values():
    fit = mn.multinom("y ~ x + g", simulate(), ridge=10)
    information = plain_information(fit.model.exog, flat_params(fit))
    penalty = 10 * np.kron(np.eye(2) - 1 / 3, np.diag([0, 1, 1, 1]))
    assert_allclose(fit.effective_df, np.linalg.solve(information + penalty, information).trace())
    assert fit.pvalues.isna().all(axis=None) and np.isnan(fit.llr_pvalue)
    assert fit.marginal_effects().std_error.isna().all() and "P>|z|" not in str(fit.summary())
    with refused("penalised"):
        fit.anova()


def test_a_ridge_fit_too_large_for_effective_df_still_has_a_summary(monkeypatch):
    fit = mn.multinom("y ~ x + g", simulate(), ridge=10)
    monkeypatch.setattr("multinomial.limits.COEFFICIENTS", 5)
    assert np.isnan([fit.effective_df, fit.aic]).all()
    assert "Effective df" not in str(fit.summary()) and "nan" not in str(mn.table(fit))


def test_cross_validation_is_seeded_and_finds_an_inner_best():
    data = wide(150, 30, 3)
    fit, again, other = (mn.multinom("y ~ .", data, ridge="cv", seed=seed) for seed in (1, 1, 2))
    assert fit.ridge_search.equals(again.ridge_search) and not fit.ridge_search.equals(
        other.ridge_search
    )
    assert fit.ridge_search.index.min() < fit.ridge < fit.ridge_search.index.max()
    assert_same_fit(fit, mn.multinom("y ~ .", data, ridge=fit.ridge))


def test_the_held_out_loss_is_scikit_learns_on_the_same_folds():

    data = simulate(120)
    fit = mn.multinom("y ~ x + z", data, ridge="cv", weights="w")
    folds = _held_out(fit._analysis.sample, fit._analysis.fit.parameters, 0)
    assert_allclose(sum(folds).sum(axis=0), data.w)
    assert np.ptp([fold.sum(axis=1) for fold in folds], axis=0).max() <= 1
    x, loss = data[["x", "z"]], 0
    for fold in folds:
        peer = LogisticRegression(C=1 / fit.ridge, solver="newton-cg", tol=1e-10)
        peer.fit(x, data.y, sample_weight=data.w - fold.sum(axis=0))
        loss -= (fold.T * peer.predict_log_proba(x)).sum()
    assert_allclose(fit.ridge_search.log_loss.min(), loss / data.w.sum(), rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{}, {"learning_rate": 1.0}, {"batch_size": 32}, {"batch_size": 50, "learning_rate": 0.5}],
    ids=str,
)
@pytest.mark.parametrize(
    "model", [{}, {"ridge": 3.0}, {"weights": "w", "cov_type": "HC0"}], ids=str
)
def test_descent_reaches_newtons_optimum(options, model):
    data = with_empty_cell().assign(z=lambda d: d.z * (1 if "ridge" in model else 1e4))
    fit = quiet_fit("y ~ x + z + g", data, method="gd", **options, **model)
    assert_same_fit(fit, quiet_fit("y ~ x + z + g", data, **model), rtol=1e-6)
    assert len(fit.loss_history) > 5 and (fit.loss_history.diff()[1:] < 1e-12).all()


def test_the_loss_history_runs_from_even_odds_to_the_fit_and_follows_the_seed():
    one, same, other = (
        mn.multinom("y ~ x", simulate(), method="gd", batch_size=16, seed=s) for s in (1, 1, 2)
    )
    assert_allclose(one.loss_history.iloc[[0, -1]], [np.log(3), -one.llf / one.nobs])
    assert one.loss_history.equals(same.loss_history) and not one.loss_history.equals(
        other.loss_history
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "gd", "learning_rate": 1e3}, "diverged"),
        ({"method": "gd", "learning_rate": 1e3, "batch_size": 10}, "diverged"),
        ({"method": "gd", "maxiter": 2}, "did not converge"),
        ({"learning_rate": 0.1}, "option of method 'gd'"),
        ({"ridge": -1}, "ridge must be"),
        ({"ridge": "auto"}, '"cv"'),
    ],
)
def test_refusals(options, words):
    with refused(words):
        mn.multinom("y ~ x", simulate(), **options)


@pytest.mark.parametrize("options", [{"ridge": 1}, {"method": "firth"}], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_a_penalised_fit_to_separated_data_stops_at_its_optimum(seed, options):
    generator, y = np.random.default_rng(seed), np.arange(450) % 3
    x = (generator.normal(size=(3, 3))[y] * 8 + generator.normal(size=(450, 3))) * 1e4
    fit = mn.multinom("y ~ .", pd.DataFrame(x).assign(y=y), **options)
    assert fit.evaluate().accuracy > 0.9

    # At the optimum, the score X'(Y - P) equals the gradient of the penalty.
    design, probs = np.c_[np.ones(450), x], fit.predict().to_numpy()
    # Each row sums to 0. Taking the observed class from the others avoids rounding in 1 - p.
    others = probs * (1 - np.eye(3)[y])
    residuals = np.eye(3)[y] * others.sum(axis=1, keepdims=True) - others
    if "ridge" in options:
        weights = fit.softmax_params.to_numpy()
        pull = options["ridge"] * np.diag([0, 1, 1, 1]) @ weights
        score, size = design.T @ residuals, np.abs(design).T @ np.abs(residuals)
    else:
        # Firth's penalty is -log det(information) / 2. It has the same optimum in any units,
        # so take its numerical gradient on standardised columns.
        standard = (x - x.mean(axis=0)) / x.std(axis=0)
        design = np.c_[np.ones(450), standard]
        coef = np.linalg.lstsq(design, np.log(probs[:, 1:] / probs[:, :1]))[0].T.ravel()

        def penalty(at):
            return -np.linalg.slogdet(plain_information(design, at))[1] / 2

        pull = [(penalty(coef + step) - penalty(coef - step)) / 2e-4 for step in 1e-4 * np.eye(8)]
        score = (residuals[:, 1:].T @ design).ravel()
        size = (np.abs(residuals[:, 1:]).T @ np.abs(design)).ravel()
    assert_allclose((score - pull) / size, 0, atol=1e-4)


@pytest.mark.parametrize("data", [wide(100, 8, 3), wide(20, 40, 3)], ids=["tall", "wide"])
def test_ridge_spares_the_constant_of_an_array_wherever_it_is(data):
    fit = mn.MultinomialLogit(data.y, data.drop(columns="y").assign(const=1)).fit(ridge=30)
    expected = mn.multinom("y ~ .", data, ridge=30)
    assert_allclose(np.roll(fit.params, 1, axis=0), expected.params, atol=1e-8)
    assert_allclose(fit.effective_df, expected.effective_df)

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier
from support import assert_same_fit, quietly, refused, simulate

DATA = simulate()


@pytest.mark.parametrize("penalty", [{}, {"ridge": 1.0}, {"lasso": 0.01}])
def test_passes_scikit_learns_checks(penalty):
    with quietly():
        outcomes = check_estimator(MultinomialClassifier(**penalty), on_skip=None)
    assert sum(outcome["status"] == "passed" for outcome in outcomes) > 40


@pytest.mark.parametrize("outcome", ["y", "h"])
def test_has_the_attributes_of_logistic_regression(outcome):
    x, y = DATA[["x", "z"]], DATA[outcome]
    ours, peer = (
        MultinomialClassifier(ridge=2).fit(x, y),
        LogisticRegression(C=0.5, tol=1e-12, solver="newton-cg").fit(x, y),
    )
    assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    assert_allclose(ours.decision_function(x), peer.decision_function(x), atol=1e-7)


def test_works_in_a_search_and_exposes_the_results():
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), MultinomialClassifier()
    )
    search = GridSearchCV(
        pipeline, {"multinomialclassifier__ridge": [0, 1e6]}, scoring="neg_log_loss"
    )
    results = search.fit(DATA[["x", "z"]], DATA.y).best_estimator_[-1].results_
    assert list(results.params.index) == ["(Intercept)", "x", "z"]
    assert_same_fit(results, mn.multinom("y ~ standardize(x) + standardize(z)", DATA))


def test_without_an_intercept_a_column_of_ones_is_penalised():
    x, options = DATA[["x"]].assign(one=1.0).iloc[:, ::-1], {"fit_intercept": False}
    peer = LogisticRegression(C=0.01, tol=1e-12, solver="newton-cg", **options).fit(x, DATA.y)
    assert_allclose(
        MultinomialClassifier(ridge=100, **options).fit(x, DATA.y).coef_, peer.coef_, atol=1e-8
    )


@pytest.mark.parametrize("penalty", [0.02, "1se"])
def test_the_lasso_is_that_of_the_formula_interface(penalty):
    settings = {"l1_ratio": 0.7, "grouped": False}
    path = mn.lasso("y ~ x + z", DATA, **settings)
    fit = path.best(penalty) if penalty == "1se" else path.at(penalty)
    ours = MultinomialClassifier(lasso=penalty, **settings).fit(DATA[["x", "z"]], DATA.y)
    assert_allclose(ours.predict_proba(DATA[["x", "z"]]), fit.predict(), atol=1e-9)


@pytest.mark.parametrize("outcome", ["y", "h"])
def test_a_formula_gives_the_estimator_of_its_design(outcome):
    x, y, formula = DATA[["x", "z", "g"]].rename(columns={"x": "y"}), DATA[outcome], "~ . + log(z)"
    ours = MultinomialClassifier(formula=formula).fit(x, y, DATA.w)
    design = ours.results_.model.exog[:, 1:]
    assert design.shape[1] == 5
    plain = MultinomialClassifier().fit(design, y, DATA.w)
    assert_allclose(ours.coef_, plain.coef_, atol=1e-8)
    restored = pickle.loads(pickle.dumps(ours))
    assert_allclose(restored.decision_function(x), plain.decision_function(design), atol=1e-8)


def test_a_search_over_formulas_and_penalties():
    grid = {"formula": ["~ w", "~ rcs(x, 3) + np.log(z) + g + h"], "lasso": [0.01, 1]}
    search = GridSearchCV(MultinomialClassifier(), grid, scoring="neg_log_loss", cv=3)
    search.fit(DATA.drop(columns="y"), DATA.y)
    assert search.best_params_ == {"formula": grid["formula"][1], "lasso": 0.01}


def test_refusals_of_penalties_and_formulas():
    x = DATA[["x", "z"]]
    for settings, given, words in [
        ({"lasso": 1, "ridge": 1}, x, "not both"),
        ({"lasso": "cv"}, x, "1se"),
        ({"lasso": 1, "fit_intercept": False}, x, "intercept"),
        ({"formula": "y ~ x"}, x, "right side"),
        ({"formula": "~ x"}, x.to_numpy(), "pandas frame"),
    ]:
        with refused(words):
            MultinomialClassifier(**settings).fit(given, DATA.y)
    fitted = MultinomialClassifier(formula="~ x").fit(x, DATA.y)
    with refused("missing values"), quietly():
        fitted.predict(x.assign(x=np.nan))

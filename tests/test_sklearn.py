import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier
from support import assert_same_fit, quietly, simulate

DATA = simulate()


@pytest.mark.parametrize("ridge", [0.0, 1.0])
def test_passes_scikit_learns_checks(ridge):
    with quietly():
        outcomes = check_estimator(MultinomialClassifier(ridge=ridge), on_skip=None)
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

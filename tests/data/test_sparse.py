"""Sparse input gives the dense fit, stays sparse under a penalty, and is refused in time."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import multinomial as mn
from multinomial import limits
from multinomial.sklearn import MultinomialClassifier
from support import refused

X = sparse.random_array((90, 4), density=0.5, format="csr", rng=0)
Y = np.arange(90) % 3


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8


def as_frame(x):
    columns = {f"x{j + 1}": pd.arrays.SparseArray(own, fill_value=0) for j, own in enumerate(x.T)}
    return pd.DataFrame(columns)


@pytest.mark.parametrize("given", [X, sparse.coo_matrix(X), as_frame(X.toarray())])
def test_sparse_input_gives_the_dense_fit(given):
    fit, dense = mn.MultinomialLogit(Y, given).fit(), mn.MultinomialLogit(Y, X.toarray()).fit()
    assert_allclose(fit.predict(given), dense.predict())
    fit, dense = (MultinomialClassifier(ridge=1).fit(x, Y) for x in (given, X.toarray()))
    assert_allclose(fit.predict_proba(given), dense.predict_proba(X.toarray()))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: MultinomialClassifier().fit(x, y),
        lambda x, y: mn.MultinomialLogit(y, x).fit(),
        lambda x, y: mn.MultinomialLogit(y, x).fit("gd", ridge=1),
        lambda x, y: mn.MultinomialLogit(y, x).exog,
        lambda x, y: mn.MultinomialLogit(x, y),
        lambda x, y: mn.MultinomialLogit(Y, X).fit().predict(x),
    ],
)
@pytest.mark.parametrize("shape", [(50_000, 30_000), (100_000, 10_000), (1000, 200_000)])
def test_a_large_matrix_is_refused_before_it_is_made_dense(call, shape, little_memory):
    with refused("(The limit|the limit|at most)"):
        call(sparse.eye_array(*shape, format="csr"), np.arange(shape[0]) % 2)


def test_ridge_has_a_limit_on_sparse_coefficients(little_memory):
    with refused("5,000,000"):
        MultinomialClassifier(1).fit(sparse.eye_array(1000, 30_000), np.arange(1000) % 200)


def test_the_limit_covers_a_frames_sparse_columns(monkeypatch):
    fit, frame = mn.MultinomialLogit(Y, X).fit(), as_frame(X.toarray())
    monkeypatch.setattr(limits, "DENSE_CELLS", 359)
    for call in (
        fit.predict,
        lambda x: mn.MultinomialLogit(Y, x),
        lambda x: mn.multinom("y ~ .", x.assign(y=Y)),
    ):
        with refused("90 rows of 4 columns"):
            call(frame)
        call(frame.sparse.to_dense())


def test_the_classifier_predicts_without_making_its_input_dense(little_memory):
    classifier = MultinomialClassifier(ridge=1).fit(sparse.eye_array(90, 500, format="csr"), Y)
    assert (classifier.predict(sparse.eye_array(1_100_000, 500, format="csr"))[:90] == Y).all()


def wide(n_rows=150, width=60, n_classes=3, ones_at=0):
    """Return classes, and a matrix with an empty column, a repeated one and one of years."""
    generator = np.random.default_rng(1)
    x = generator.normal(size=(n_rows, width)) * (generator.random((n_rows, width)) < 0.1)
    linear = x @ generator.normal(size=(width, n_classes))
    x[:, 3], x[:, 4], x[:, 9] = 0, x[:, 5], generator.integers(2000, 2010, n_rows)
    if ones_at is not None:
        x[:, ones_at] = 1
    return (linear + generator.gumbel(size=linear.shape)).argmax(axis=1), sparse.csr_array(x)


def both_fits(y, x, model=None, **options):
    return (mn.MultinomialLogit(y, e, **model or {}).fit(**options) for e in (x, x.toarray()))


@pytest.mark.parametrize("ones_at", [0, 7, 20, None])
@pytest.mark.parametrize("shape", [(150, 60, 3), (80, 400, 2), (400, 120, 5)])
def test_ridge_on_a_sparse_matrix_is_the_dense_fit(shape, ones_at):
    y, x = wide(*shape, ones_at)
    fit, dense = both_fits(y, x, ridge=0.5)
    assert fit._analysis.spec.is_sparse
    pd.testing.assert_frame_equal(fit.params, dense.params, rtol=1e-7, atol=1e-8)
    assert_allclose([fit.llf, fit.llnull, fit.aic], [dense.llf, dense.llnull, dense.aic], 1e-8)
    for new in (None, x, x.toarray(), sparse.coo_matrix(x)):
        assert_allclose(fit.predict(new), dense.predict(), atol=1e-8)
    assert str(fit.summary()).splitlines()[:12] == str(dense.summary()).splitlines()[:12]


def test_a_sparse_matrix_may_be_full():
    y, x = wide()
    fit, dense = both_fits(y, sparse.csr_array(x.toarray() + 1), ridge=1)
    assert_allclose(fit.params, dense.params, atol=1e-8)


def test_a_sparse_fit_names_its_columns_and_says_what_it_lacks():
    fit, dense = both_fits(*wide(), ridge=1)
    assert str(mn.table(fit)) == str(mn.table(dense))
    twice = (mn.estimate(lambda m: 2 * m["1:x2"], each) for each in (fit, dense))
    pd.testing.assert_frame_equal(*twice)
    with refused("toarray"):
        fit.margins()


def test_rows_are_chosen_and_weighted_as_in_the_dense_fit():
    y, x = wide()
    x.data[20] = np.nan
    model = {"weights": np.arange(150) % 3, "subset": np.arange(150) < 140}
    for options in ({"ridge": 2}, {"ridge": "cv"}):
        fit, dense = both_fits(y, x, model, **options)
        assert fit.nobs == dense.nobs
        assert_allclose(fit.params, dense.params, atol=1e-7)
        assert_allclose(fit.predict(x), dense.predict(x), atol=1e-7)
    x.data[20] = np.inf
    for call in (fit.predict, lambda x: mn.MultinomialLogit(y, x)):
        with refused("infinite in 1 row"):
            call(x)


def test_without_a_penalty_each_column_is_a_term():
    y, x = wide(600, 45, 2)
    x = x[:, np.r_[:3, 5:45]]
    fit, dense = both_fits(y, x, {"cluster": np.arange(600) // 3})
    for ask in (
        lambda f: f.bse,
        lambda f: f.t_test("1:x2 = 0"),
        lambda f: f.marginal_effects("x2"),
    ):
        pd.testing.assert_frame_equal(ask(fit), ask(dense))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(), dense.predict())
    assert_allclose(fit.with_data((y, x)).predict(x), dense.predict())


def test_a_sparse_fit_is_stored_and_knows_its_data(tmp_path):
    y, x = wide()
    fit = mn.MultinomialLogit(y, x, subset=np.arange(150) > 4).fit(ridge=1)
    fit.save(tmp_path / "fit.json")
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())
    assert_allclose(mn.load(tmp_path / "fit.json").predict(x), fit.predict(x))
    for same in (x, x.toarray()):
        assert_allclose(mn.load(tmp_path / "fit.json", data=(y, same)).predict(), fit.predict())
    changed = x.copy()
    changed.data[-1] += 1
    for other in (changed, x[:, np.r_[0, 2, 1, 3:60]]):
        with refused("not the data of the fit"):
            mn.load(tmp_path / "fit.json", data=(y, other)).predict()


def test_new_rows_must_have_the_fits_columns():
    y, x = wide()
    fit = mn.MultinomialLogit(y, x).fit(ridge=1)
    frame = pd.DataFrame(x.toarray(), np.arange(150) + 7, fit.params.index)
    expected = fit.predict().set_axis(frame.index)
    pd.testing.assert_frame_equal(fit.predict(frame.iloc[:, ::-1]), expected)
    for new, why in [(x[:, 1:], "59 columns"), (2 * x, "all 1s"), (frame.iloc[:, :-1], "x59")]:
        with refused(why):
            fit.predict(new)


def test_the_users_matrix_is_neither_changed_nor_shared():
    y, x = wide()
    x.data[5] = 0
    model, expected = mn.MultinomialLogit(y, x), x.toarray()
    assert x.nnz == wide()[1].nnz
    x.data[:] = 2
    assert_allclose(model.exog, expected)


@pytest.mark.parametrize("options", [{"ridge": 1}, {"lasso": 0.02}])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_classifier_gives_the_dense_coefficients(options, fit_intercept):
    y, x = wide(ones_at=None)
    fit_intercept |= "lasso" in options
    fit, dense = (
        MultinomialClassifier(**options, fit_intercept=fit_intercept).fit(each, y)
        for each in (x, x.toarray())
    )
    assert_allclose(fit.coef_, dense.coef_, atol=1e-7)
    assert_allclose(fit.predict_proba(x), dense.predict_proba(x), atol=1e-7)


def test_a_corpus_is_fitted_and_pickled_in_little_memory(little_memory):
    x = sparse.random_array((50_000, 30_000), density=1e-4, format="csr", rng=0)
    y = np.random.default_rng(0).integers(3, size=50_000)
    fit = pickle.loads(pickle.dumps(MultinomialClassifier(ridge=2).fit(x, y)))
    residuals = np.eye(3)[y] - fit.predict_proba(x)
    assert_allclose(x.T @ residuals, 2 * fit.coef_.T, atol=1e-8)
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-6)
    assert_allclose(fit.results_.predict(), fit.predict_proba(x))

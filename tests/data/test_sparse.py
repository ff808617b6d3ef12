"""Sparse input gives the dense fit, and is refused in time if it is too large to be made dense."""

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
        lambda x, y: MultinomialClassifier(ridge=1).fit(x, y),
        lambda x, y: MultinomialClassifier(lasso=0.1).fit(x, y),
        lambda x, y: mn.MultinomialLogit(y, x),
        lambda x, y: mn.MultinomialLogit(x, y),
        lambda x, y: mn.MultinomialLogit(Y, X).fit().predict(x),
    ],
)
@pytest.mark.parametrize("shape", [(50_000, 30_000), (1000, 200_000)])
def test_a_large_matrix_is_refused_before_it_is_made_dense(call, shape, little_memory):
    with refused("(The limit|the limit|at most)"):
        call(sparse.eye_array(*shape, format="csr"), np.arange(shape[0]) % 2)


@pytest.mark.parametrize("ridge", [0, 1])
def test_too_many_coefficients_are_refused_before_the_matrix_is_made_dense(ridge, little_memory):
    with refused("12,000"):
        MultinomialClassifier(ridge).fit(sparse.eye_array(13_000), np.arange(13_000) % 2)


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

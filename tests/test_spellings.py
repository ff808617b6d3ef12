"""Code as users of R, statsmodels and scikit-learn type it. The deviances are R's."""

# ruff: noqa: F841  (formulas read these variables)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier
from support import assert_same_fit, load, refused

d = load("rows")
FIT = mn.multinom("y ~ x", d)


@pytest.mark.parametrize(
    "options",
    [
        {"maxit": 1000, "MaxNWts": 5000, "Hess": True, "model": True, "trace": True},
        {"na_action": "na.omit", "reltol": 1e-12, "decay": 0},
        {"na.action": "na.fail"},
        {"method": "bfgs", "disp": 0, "full_output": True},
    ],
    ids=str,
)
def test_keywords(options):
    assert round(mn.multinom("y ~ x", d, **options).deviance, 4) == 218.3076


def test_a_synonym_has_its_meaning():
    assert not mn.multinom("y ~ x", d, method="nnet", maxit=2).converged
    with refused("missing values"):
        mn.multinom("y ~ x", d.assign(x=d.x.shift()), na_action="na.fail")
    with refused("maxiter is given twice"):
        mn.multinom("y ~ x", d, maxiter=5, maxit=9)


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: mn.multinom("y ~ x", d, **options),
        lambda **options: mn.one_vs_rest("y ~ x", d, **options),
        FIT.model.fit,
        FIT.update,
    ],
)
def test_an_unknown_keyword_gets_the_nearest(call):
    assert call(maxit=50, Hess=True).nobs == 120
    with refused("'maxitr'", "Did you mean 'maxiter'"):
        call(maxitr=5)


def test_statsmodels_clusters():
    model = mn.MultinomialLogit.from_formula("y ~ x", d)
    fit = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": d.psu})
    assert_same_fit(fit, mn.multinom("y ~ x", d, cluster="psu"))
    assert_same_fit(model.fit(), FIT)


def test_predict():
    expected = FIT.predict(d)
    assert_allclose(FIT.predict(newdata=d, type="probs"), expected)
    assert FIT.predict(newdata=d, type="class").tolist() == expected.idxmax(axis=1).tolist()
    arrays = mn.MultinomialLogit(d.y, d[["x"]].assign(const=1.0)).fit()
    for fit in (FIT, arrays):
        assert_allclose(fit.predict(exog=pd.Series({"const": 1.0, "x": d.x[0]})), expected[:1])


@pytest.mark.parametrize(
    "subset",
    [range(80), np.arange(80), list(range(80)), slice(80), d.index[:80], "1:80", "-(81:120)"],
)
def test_subset_as_positions(subset):
    assert round(mn.multinom("y ~ x", d, subset=subset).deviance, 4) == 134.2123


@pytest.mark.parametrize(
    ("subset", "words"),
    [
        ([0, 0, 1], "each row once"),
        ([-1, 5], "outside 0 to 119"),
        (range(80), "positions or labels"),
    ],
)
def test_doubtful_positions_are_refused(subset, words):
    with refused(words):
        mn.multinom("y ~ x", d[::-1], subset=subset)


@pytest.mark.parametrize("formula", ["y ~ x", "d$y ~ d$x", "d[,4] ~ x", 'd[["y"]] ~ d[, "x"]'])
@pytest.mark.parametrize("data", [None, d], ids=["alone", "with data"])
def test_variables_and_indexing(formula, data):
    y, x = d.y.tolist(), d.x.to_numpy()
    assert round(mn.multinom(formula, data).deviance, 4) == 218.3076


def test_a_picked_column_has_rs_name_and_is_read_from_new_data():
    fit = mn.multinom("d$y ~ d$x")
    assert fit.model.exog_names == ["(Intercept)", "d$x"]
    assert_allclose(fit.predict({"x": [3]}), FIT.predict({"x": [3]}))
    assert_allclose(fit.marginal_effects().estimate, FIT.marginal_effects().estimate)


@pytest.mark.parametrize("formula", ["y ~ X[,-1]", "y ~ X[, 2:3]", "y ~ 1 | x + z", "d[,4] ~ ."])
def test_matrices_and_mlogits_bar(formula):
    X = d[["w", "x", "z"]].to_numpy()
    assert round(mn.multinom(formula, d[["x", "z", "y"]]).deviance, 4) == 199.6566


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ d[, 0]", "from 1 to 8"),
        ("y ~ d[:, 1]", "Indexing is R's"),
        ("y ~ d[1:5, 1]", "subset="),
        ("y ~ d$xx", "Did you mean 'x'"),
        ("y ~ x | z", "mn.choice"),
    ],
)
def test_refusals(formula, words):
    with refused(words):
        mn.multinom(formula, d)


@pytest.mark.parametrize(
    "day",
    [d.day, pd.to_datetime(d.day), pd.to_datetime(d.day).dt.date],
    ids=["text", "time", "date"],
)
def test_dates_are_days_since_1970(day):
    data = d.assign(day=day)
    fit = mn.multinom("y ~ as.numeric(day)", data)
    assert (round(fit.deviance, 4), fit.model.exog[0, 1]) == (220.7749, 19096)
    assert_allclose(fit.predict(data[:2]), fit.predict()[:2])
    since = mn.multinom("y ~ as.numeric(as.Date(day) - as.Date('2022-04-01'))", data)
    assert since.model.exog[0, 1] == 13
    assert (
        mn.multinom("y ~ x", data, subset="as.Date(day) > '2022-04-14'").nobs
        == (d.day > "2022-04-14").sum()
    )


def test_np_round_rounds_as_numpy_does():
    data = d.assign(v=np.arange(120) / 10 + 0.05)
    exog = mn.MultinomialLogit.from_formula("y ~ 0 + np.round(v, 1)", data).exog
    assert exog[:, 0].tolist() == np.round(data.v, 1).tolist()


@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3, "b": 1, "c": 0.5}], ids=str)
def test_a_pipeline_with_sparse_columns_and_class_weights(class_weight):
    ours, peer = (
        make_pipeline(OneHotEncoder(drop="first"), model).fit(d[["g", "w"]], d.y)
        for model in (
            MultinomialClassifier(ridge=1, class_weight=class_weight),
            LogisticRegression(class_weight=class_weight, tol=1e-12, solver="newton-cg"),
        )
    )
    assert_allclose(ours.predict_proba(d[["g", "w"]]), peer.predict_proba(d[["g", "w"]]), atol=1e-8)


@pytest.mark.parametrize(
    ("keyword", "logit"), [("method", "logistic"), ("link", "logit"), ("distr", "logit")]
)
def test_an_ordinal_model_s_link(keyword, logit):
    voters = load("election")
    fit = mn.ordinal("identity ~ age", voters, **{keyword: logit})
    assert fit.llf == mn.ordinal("identity ~ age", voters).llf
    probit = mn.ordinal("identity ~ age", voters, **{keyword: "probit"})
    assert fit.llf != probit.llf == mn.ordinal("identity ~ age", voters, link="probit").llf
    with refused("cauchit"):
        mn.ordinal("identity ~ age", voters, **{keyword: "cauchit"})


def test_relevel_takes_ref():
    assert FIT.relevel(ref=FIT.classes[1]).baseline == FIT.classes[1]


@pytest.mark.parametrize("right", ["0 + age + education", "age + education - 1"])
def test_an_ordinal_model_has_thresholds_however_it_is_written(right):
    voters = load("election")
    fit = mn.ordinal(f"identity ~ {right}", voters)
    assert fit.params.equals(mn.ordinal("identity ~ age + education", voters).params)

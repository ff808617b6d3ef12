import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import multinomial as mn
from support import assert_same_fit, quiet_fit, refused, simulate, with_empty_cell

DATA = simulate()
FIT = mn.multinom("y ~ x + g", DATA)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_shapes_and_labels(n_classes):
    fit = mn.multinom("y ~ x + g", simulate(n_classes=n_classes))
    terms, outcomes = ["(Intercept)", "x", "gb", "gc"], list("BCD"[: n_classes - 1])
    for frame in (fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.estimable):
        assert (list(frame.index), list(frame.columns)) == (terms, outcomes)
    for frame in (fit.cov_params(), fit.conf_int(), fit.odds_ratios()):
        assert list(frame.index) == [(outcome, term) for outcome in outcomes for term in terms]
    assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.bse.T.to_numpy().ravel())
    figures = "estimate std_error statistic df p_value conf_low conf_high".split()
    assert list(fit.tidy()) == ["outcome", "term", *figures, "baseline", "measure", "conf_level"]
    assert fit.predict(simulate()[:1], "linear").shape == (1, n_classes)
    assert fit.pred_table().to_numpy().sum() == fit.nobs == 300


def test_intervals_honour_alpha():
    tidy, ratios = FIT.tidy(alpha=0.2), FIT.odds_ratios(0.2)
    assert_allclose(tidy.conf_high, tidy.estimate + stats.norm.ppf(0.9) * tidy.std_error)
    assert_allclose(ratios.conf_low, np.exp(tidy.conf_low))
    assert "[0.1" in str(FIT.summary(alpha=0.2))
    with refused("alpha must be between 0 and 1"):
        FIT.conf_int(95)


def test_pred_table_crosses_observed_with_predicted():
    expected = pd.crosstab(DATA.y, FIT.predict(which="class"), dropna=False)
    assert_allclose(FIT.pred_table(), expected)


def test_ties_go_to_the_first_class():
    fit = mn.multinom("y ~ 1", pd.DataFrame({"y": list("cab") * 7}), baseline="c")
    assert set(fit.predict(which="class")) == {"a"}


@pytest.mark.parametrize(
    "options", [{}, {"ridge": 1.0}, {"method": "nnet", "baseline": "C"}], ids=str
)
def test_softmax_params_sum_to_zero_and_predict(options):
    fit = quiet_fit("y ~ x + g", with_empty_cell() if options else simulate(), **options)
    assert_allclose(fit.softmax_params.sum(axis=1), 0, atol=1e-12)
    scores = fit.model.exog @ fit.softmax_params.to_numpy()
    assert_allclose(special.softmax(scores, axis=1), fit.predict(), atol=1e-10)


def test_a_fit_is_silent_and_owns_its_data(capsys):
    data, weights = DATA.copy(), DATA.w.to_numpy().copy()
    model = mn.MultinomialLogit.from_formula("y ~ x + g", data, weights=weights)
    pd.testing.assert_frame_equal(data, DATA)
    data.loc[:, ["x", "z"]], weights[:] = 0.0, 1
    fit = model.fit()
    params = fit.params
    params.iloc[:] = 0
    assert fit.model is model and capsys.readouterr() == ("", "")
    assert_same_fit(fit, mn.multinom("y ~ x + g", DATA, weights="w"))
    assert_same_fit(fit.update(". ~ . + z"), mn.multinom("y ~ x + g + z", DATA, weights="w"))


@pytest.mark.parametrize(
    "options", [{}, {"method": "nnet"}, {"cluster": "site"}, {"ridge": "cv"}], ids=str
)
def test_pickling(options):
    data = with_empty_cell()
    fit = quiet_fit("y ~ ns(x, 3) + poly(z, 2) + C(g, Sum) + pmax(z, 2)", data, **options)
    loaded = pickle.loads(pickle.dumps(fit))
    assert str(loaded.summary()) == str(fit.summary())
    pd.testing.assert_frame_equal(loaded.predict(data), fit.predict())
    pd.testing.assert_frame_equal(loaded.marginal_effects(), fit.marginal_effects())


def test_datasets():
    for name in mn.datasets.names():
        assert mn.datasets.load(name).attrs["credit"]
    assert not mn.datasets.load("election").isna().any(axis=None)
    nhanes = mn.datasets.load("nhanes")
    assert len(nhanes) == 20293
    assert nhanes.select_dtypes("category").count().sum() == 108367  # no level is misspelt
    with refused("Did you mean 'iris'"):
        mn.datasets.load("Iris")

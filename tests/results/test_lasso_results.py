"""What a path and its fits offer, and what they refuse."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from multinomial.inference.analysing import analyse
from support import refused, simulate, with_empty_cell

DATA, FORMULA = simulate(), "y ~ x + z + g + h + w"
SETTINGS = {"cv": 4, "seed": 3, "l1_ratio": 0.8, "whole_terms": True, "unpenalised": ["h"]}


@pytest.fixture(scope="module")
def path():
    return mn.lasso(FORMULA, DATA, **SETTINGS)


@pytest.fixture(scope="module")
def fit(path):
    return path.at(path.penalties[3])


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_a_fits_options_repeat_the_choice_on_other_rows(path, rule, tmp_path):
    path.best(rule).save(tmp_path / "fit.json")
    options, other = mn.load(tmp_path / "fit.json")._analysis.fit.settings, simulate(seed=1)
    again = analyse(mn.MultinomialLogit.from_formula(FORMULA, other)._rows(), 0, options).fit
    expected = mn.lasso(FORMULA, other, **SETTINGS).best(rule)
    assert again.model.penalty.strength == expected.penalty != path.best(rule).penalty
    assert_allclose(again.coefficients[1:].T, expected.params, atol=1e-12)


def test_a_refit_keeps_a_given_penalty_unless_it_is_taken_off(fit):
    assert fit.update(". ~ . - h").penalty == fit.penalty
    assert_allclose(fit.update(lasso=None).bse, mn.multinom(FORMULA, DATA).bse)


def test_a_stored_fit_is_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    for stored in (mn.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(stored.predict(DATA), fit.predict())
        assert stored.evaluate(DATA).log_loss == pytest.approx(-fit.llf / fit.nobs)
        assert str(stored.summary()) == str(fit.summary())
        assert str(mn.table(stored)) == str(mn.table(fit))


def test_a_zero_reads_as_not_selected(fit):
    frame = fit.tidy()
    zeros = frame.estimate == 0
    assert 0 < zeros.sum() < len(frame) and (zeros == (frame.status == "not selected")).all()
    assert frame[["std_error", "p_value", "conf_low"]].isna().all(axis=None)
    assert np.isnan(fit.aic) and fit.df_model == (~zeros).sum() - 2
    table, summary = " ".join(str(mn.table(fit)).split()), str(fit.summary())
    assert table.count("Not selected") == summary.count("not selected") == zeros.sum()
    assert "Elastic net penalty" in table and "Not penalised: h." in table
    assert "P>|z|" not in summary
    texts = [text.get_text() for axes in mn.plot.forest(fit).axes for text in axes.texts]
    assert texts.count("not selected") == zeros.sum()


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.anova(),
        lambda fit: fit.wald_test("B:x = 0"),
        lambda fit: fit.predict_interval(),
        lambda fit: fit.conf_int(method="profile"),
        lambda fit: fit.step(),
        lambda fit: fit.influence(),
    ],
)
def test_what_needs_standard_errors_is_refused(fit, call):
    with refused("penalised"):
        call(fit)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"l1_ratio": 0}, "ridge="),
        ({"l1_ratio": "1"}, "l1_ratio"),
        ({"grouped": "terms"}, "True or False"),
        ({"cv": 1}, "cv must"),
        ({"cv": 301}, "as many observations"),
        ({"cluster": "g"}, "as many clusters"),
        ({"cluster": "y", "cv": 3}, "two clusters"),
        ({"seed": -1}, "seed"),
        ({"unpenalised": "site"}, "Unknown term"),
        ({"unpenalised": 3}, "must be text"),
        ({"unpenalised": "~ ."}, "nothing to select"),
        ({"formula": "y ~ 1"}, "nothing to select"),
        ({"formula": "y ~ x - 1"}, "intercept"),
        ({"data": with_empty_cell(), "unpenalised": "g"}, "separate"),
    ],
)
def test_bad_input(options, words):
    with refused(words):
        mn.lasso(**{"formula": FORMULA, "data": DATA} | options)


def test_bad_requests(path, fit):
    unvalidated = mn.lasso(FORMULA, DATA, cv=None)
    for call, words in [
        (lambda: path.at(0), "above 0"),
        (lambda: path.at("min"), "best"),
        (lambda: path.best("max"), "Unknown rule"),
        (lambda: pickle.dumps(path), "Save one"),
        (unvalidated.best, "cv=None"),
        (lambda: mn.plot.lasso_validation(unvalidated), "cv=None"),
        (lambda: mn.plot.lasso_path(fit), "needs a path"),
        (lambda: fit.update(cov_type="HC0"), "takes no cov_type"),
        (lambda: fit.update(lasso=0.1), "mn.lasso"),
    ]:
        with refused(words):
            call()


def test_the_plots_draw_the_path(path):
    curve, *rules = mn.plot.lasso_validation(path).axes[0].lines
    assert_allclose(curve.get_ydata(), path.summary().log_loss)
    assert [line.get_xdata()[0] for line in rules] == [path.best(r).penalty for r in ("min", "1se")]
    figure = mn.plot.lasso_path(path)
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names[0] == "hv" and [axes.get_title() for axes in figure.axes] == ["A", "B", "C"]
    expected = path.softmax_params.xs("x", level="term")["B"] * DATA.x.std(ddof=0)
    assert_allclose(figure.axes[1].lines[names.index("x")].get_ydata(), expected, atol=1e-12)

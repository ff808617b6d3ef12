"""`recalibrate`, against the maximum of a likelihood that is written out here."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import multinomial as mn
from support import load, quietly, refused, simulate, with_empty_cell

VOTERS = load("election")
OLD, NEW = VOTERS.query("income < 40"), VOTERS.query("income >= 40")
FIT = mn.multinom("party ~ ns(age, 3) + ideology", OLD)
SWAPPED = {"Democrat": "Republican", "Independent": "Independent", "Republican": "Democrat"}


def best_of(probabilities, start, codes):
    def loss(values):
        return -np.log(probabilities(values)[np.arange(len(codes)), codes].clip(1e-300)).sum()

    return probabilities(optimize.minimize(loss, start, method="BFGS", jac="3-point", tol=1e-9).x)


@pytest.mark.parametrize("options", [{}, {"slopes": True}, {"shrinkage": 0.8}])
def test_multinomial(options):
    linear = FIT.predict(NEW, "linear").to_numpy()

    def probabilities(v):
        slope = v[2] if "slopes" in options else options.get("shrinkage", 1)
        return special.softmax([0, *v[:2]] + slope * linear, axis=1)

    found = FIT.recalibrate(NEW, **options).predict(NEW)
    assert_allclose(found, best_of(probabilities, [0, 0, 1], NEW.party.cat.codes), atol=1e-6)
    assert_allclose(found.mean(), NEW.party.value_counts(normalize=True, sort=False))


@pytest.mark.parametrize(("link", "cdf"), [("logit", special.expit), ("probit", special.ndtr)])
def test_ordinal(link, cdf):
    fit = mn.ordinal("party ~ age + ideology", OLD, link=link, order=FIT.classes)
    linear = fit.predict(NEW, "linear").to_numpy()

    def probabilities(v):
        above = cdf(v[:2] + v[2] * linear)
        return np.column_stack([1 - above[:, 0], above[:, 0] - above[:, 1], above[:, 1]])

    expected = best_of(probabilities, [0, 0, 1], NEW.party.cat.codes)
    assert_allclose(fit.recalibrate(NEW, slopes=True).predict(NEW), expected, atol=1e-6)


def test_the_factor_is_the_calibration_slope_whatever_the_baseline():
    found = FIT.relevel("Republican").recalibrate(NEW, slopes=True).relevel("Democrat")
    assert_allclose(found.params[1:], FIT.evaluate(NEW).calibration_slope * FIT.params[1:])
    assert found.evaluate(NEW).calibration_slope == pytest.approx(1)
    assert_allclose(FIT.recalibrate(NEW).params[1:], FIT.params[1:])


def test_shrinkage_from_validation():
    checked = FIT.validate(20, seed=1)
    found, slope = FIT.recalibrate(shrinkage=checked), checked.corrected["calibration_slope"]
    assert_allclose(found.params[1:], slope * FIT.params[1:])
    assert_allclose(found.predict(OLD).mean(), FIT.predict().mean())
    assert f"multiplied by {slope:.3f}" in str(found.summary()).replace("\n", " ")


def test_an_offset_keeps_its_coefficient():
    fit = mn.multinom("vote ~ ideology + offset(age / 100)", OLD)
    scores = fit.predict(NEW, "linear").Dole - NEW.age / 100
    direct = mn.multinom("vote ~ s + offset(age / 100)", NEW.assign(s=scores))
    assert_allclose(fit.recalibrate(NEW, slopes=True).predict(NEW), direct.predict())


@pytest.mark.parametrize("role", ["weights", "sampling_weights"])
def test_weights_count(role):
    new = simulate(200, seed=0).query("x > -1")
    fit = mn.multinom("y ~ x + g", simulate(seed=0), **{role: "w"})
    found = fit.recalibrate(new, slopes=False)
    repeated = new.loc[new.index.repeat(new.w)].assign(w=1)
    assert_allclose(found.params, fit.recalibrate(repeated).params)
    count = new.w.sum() if role == "weights" else len(new)
    assert f"on {count} new observations" in str(found.summary())


def test_imputations_become_one_model(tmp_path):
    formula = "party ~ age + ideology"
    old, new = (
        mn.impute(formula, e.assign(age=e.age.mask(e.index % 4 == 0)), 3) for e in (OLD, NEW)
    )
    fit = mn.multinom(formula, old)
    found = fit.recalibrate(new)
    assert_allclose(found.params[1:], fit.params[1:])
    assert_allclose(found.evaluate(new).tidy().query("term == 'oe_ratio'").estimate, 1, 1e-4)
    shrunk = fit.recalibrate(shrinkage=0.5)
    assert_allclose(shrunk.params[1:], fit.params[1:] / 2)
    assert_allclose(shrunk.predict(pd.concat(old)).mean(), fit.predict().mean())
    found.save(path := tmp_path / "fit.json")
    assert mn.load(path).imputations == []
    assert_allclose(mn.load(path).predict(NEW), found.predict(NEW))


@pytest.mark.parametrize("make", [mn.multinom, lambda *given: mn.lasso(*given, cv=None).at(0.03)])
def test_a_saved_fit_of_imputations(make, tmp_path):
    formula = "party ~ age + ideology + tv_news"
    fit = make(formula, mn.impute(formula, OLD.assign(age=OLD.age.mask(OLD.index % 4 == 0)), 3))
    fit.save(path := tmp_path / "fit.json")
    found, slopes = mn.load(path).recalibrate(NEW), fit.params[1:]
    assert_allclose(found.params[1:], slopes)
    assert_allclose(found.predict(NEW), fit.recalibrate(NEW).predict(NEW))


def test_a_saved_fit_needs_no_rows_and_the_update_holds_none(tmp_path):
    FIT.save(path := tmp_path / "fit.json")
    found = mn.load(path).recalibrate(NEW)
    assert_allclose(found.params, FIT.recalibrate(NEW).params)
    for each in (found, pickle.loads(pickle.dumps(FIT.recalibrate(NEW)))):
        for call in (each.predict, each.evaluate, each.update, each.residuals, each.vif):
            with refused("a recalibrated fit has none"):
                call()
        with pytest.warns(mn.MultinomialWarning, match="far outside"):
            each.predict(NEW.head(1).assign(age=999))


@pytest.mark.parametrize("options", [{}, {"cluster": "income"}, {"cov_type": "bootstrap"}])
def test_nothing_of_the_old_errors_or_likelihood_remains(options):
    with quietly():
        found = FIT.update(**options).recalibrate(NEW, slopes=True)
    assert found.tidy()[["std_error", "p_value", "conf_low"]].isna().all(axis=None)
    assert found.cov_params().isna().all(axis=None)
    assert found.glance().drop(columns=["nobs", "converged"]).isna().all(axis=None)
    for name in ("anova", "predict_interval", "validate", "margins", "wald_test"):
        with refused("recalibrated"):
            getattr(found, name)
    assert "CI" not in str(mn.table(found)) and "在470例新样本上" in str(
        mn.table(found, language="zh")
    )


def test_a_row_that_breaks_a_collinearity_still_has_no_prediction():
    with quietly():
        fit = mn.multinom("party ~ age + twice", OLD.assign(twice=2 * OLD.age))
        found = fit.recalibrate(NEW.assign(twice=2 * NEW.age))
        assert found.predict({"age": 40, "twice": [80, 3]}).Democrat.isna().tolist() == [
            False,
            True,
        ]


def test_incomplete_rows_are_left_out():
    with pytest.warns(mn.MultinomialWarning, match="Left out 20 test rows"):
        found = FIT.recalibrate(NEW.assign(age=NEW.age.mask(np.arange(len(NEW)) < 20)))
    assert_allclose(found.params, FIT.recalibrate(NEW[20:]).params)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (None, {}, "needs new data"),
        (FIT.validate(cv=2), {}, "shrinkage="),
        (NEW, {"slopes": 0.9}, "True or False"),
        (NEW, {"slopes": True, "shrinkage": 0.9}, "not both"),
        (None, {"shrinkage": True}, "number above 0"),
        (None, {"shrinkage": -1}, "number above 0"),
        (None, {"shrinkage": pd.DataFrame({"corrected": {"calibration_slope": np.nan}})}, "signal"),
        (NEW.drop(columns="party"), {}, "no column 'party'"),
        (NEW.query("party != 'Independent'"), {}, "no row of class 'Independent'"),
        (NEW.assign(age=40, ideology="liberal"), {"slopes": True}, "same in every row"),
        (NEW.assign(party=NEW.party.map(SWAPPED)), {"slopes": True}, "slope in these data is -"),
    ],
)
def test_bad_input(data, options, message):
    with refused(message):
        FIT.recalibrate(data, **options)


def test_models_that_have_no_update():
    with quietly():
        separated = mn.multinom("y ~ g", with_empty_cell())
    with refused("finite coefficients"):
        separated.recalibrate(simulate())
    with refused("an intercept"):
        mn.multinom("party ~ 0 + age", OLD).recalibrate(NEW)
    with refused("slope is infinite"):
        sorted_out = NEW.assign(vote=np.where(NEW.age > 40, "Dole", "Clinton"))
        mn.multinom("vote ~ age", OLD).recalibrate(sorted_out, slopes=True)

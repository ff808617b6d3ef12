import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from multinomial.fitting import ridge
from multinomial.validation.internal import SCORES
from multinomial.validation.procedure import Procedure
from support import load, quiet_fit, quietly, refused, simulate

DATA = simulate(200)


def scores(fit, data=None):
    found = fit.evaluate(data)
    return np.array([getattr(found, name) for name in SCORES])


@pytest.fixture
def draws(monkeypatch):
    """Record what each resample multiplies the rows' weights by."""
    seen, predictions = [], Procedure.quick_predictions

    def recording(self, resamples, count):
        seen.extend(drawn := list(resamples))
        return predictions(self, drawn, count)

    monkeypatch.setattr(Procedure, "quick_predictions", recording)
    return seen


def squared(x):
    return x**2


PROCEDURES = {
    "transforms": lambda d: mn.multinom("y ~ ns(x, 3) + I(z > median(z)) + g", d),
    "own function": lambda d: mn.multinom("y ~ squared(scale(z)) + x", d, baseline="B"),
    "ridge": lambda d: mn.multinom("y ~ scale(x) + scale(z)", d, ridge=20),
    "firth": lambda d: mn.multinom("y ~ x + g", d, method="firth"),
    "ordinal": lambda d: mn.ordinal("y ~ x + g", d, order=["B", "A", "C"], nominal="~ h"),
    "constraints": lambda d: mn.multinom("y ~ x + z", d, constraints="B:x = C:x"),
    "offset": lambda d: mn.multinom("I(y == 'A') ~ x + offset(z / 4)", d, baseline=True),
    "step": lambda d: mn.multinom("y ~ x + h", d).step("~ . + ns(z, 2) + g", keep="h"),
    "two steps": lambda d: mn.multinom("y ~ x + z + g", d).step().step("~ . + h", criterion="p"),
}


@pytest.mark.parametrize("name", PROCEDURES)
def test_the_bootstrap_equals_a_loop_that_starts_from_the_data(name, draws):
    fit = PROCEDURES[name](DATA)
    found, gaps = fit.validate(4), []
    for factors in draws:
        refit = PROCEDURES[name](DATA.loc[DATA.index.repeat(factors.round().astype(int))])
        gaps.append(scores(refit) - scores(refit, DATA))
    assert len(gaps) == 4
    assert_allclose(found.apparent, scores(fit))
    assert_allclose(found.optimism, np.mean(gaps, axis=0), atol=1e-7)
    assert_allclose(found.corrected, found.apparent - found.optimism)


def test_cross_validation_equals_a_loop_over_stratified_folds(draws):
    found = PROCEDURES["step"](DATA).validate(cv=4).corrected
    held = [factors == 0 for factors in draws]
    assert (np.sum(held, axis=0) == 1).all()
    assert np.ptp([DATA.y[rows].value_counts().sort_index() for rows in held], axis=0).max() <= 1
    by_fold = np.array([scores(PROCEDURES["step"](DATA[~rows]), DATA[rows]) for rows in held])
    assert_allclose(found[:5], by_fold.mean(axis=0)[:5])  # the folds are of one size


def test_the_seed_sets_the_result():
    fit = mn.multinom("y ~ x", DATA)
    for options in ({"bootstrap": 3}, {"cv": 3}):
        assert_frame_equal(fit.validate(**options, seed=1), fit.validate(**options, seed=1))
        assert not fit.validate(**options, seed=1).equals(fit.validate(**options, seed=2))


@pytest.mark.parametrize("options", [{"bootstrap": 3}, {"cv": 3}])
@pytest.mark.parametrize("design", [{}, {"sampling_weights": "z", "strata": DATA.site % 3}])
def test_clusters_stay_whole(options, design, draws):
    fit = mn.multinom("y ~ x", DATA, cluster="site", subset="x < 1", **design)
    assert_allclose(fit.validate(**options).apparent, scores(fit))
    by_site = pd.DataFrame(np.transpose(draws)).groupby(DATA.site[DATA.x < 1].to_numpy())
    assert (by_site.nunique() == 1).all(axis=None) and (by_site.min() == 0).any().all()


def test_a_frequency_weight_is_that_many_observations(draws):
    housing = load("housing")
    fit = mn.multinom("Sat ~ Infl + Type", housing, weights="Freq")
    fit.validate(2)
    assert_allclose(np.array(draws) @ housing.Freq, housing.Freq.sum())
    draws.clear()
    fit.validate(cv=5)
    held = (1 - np.array(draws)) * housing.Freq.to_numpy()
    assert_allclose(held.sum(axis=0), housing.Freq)
    assert np.ptp(held.round(), axis=0).max() == 1


def test_the_penalty_is_chosen_again_and_copies_share_a_fold(monkeypatch):
    fit, dealt, deal = mn.multinom("y ~ x + z", DATA, ridge="cv"), [], ridge._held_out

    def recording(*arguments):
        dealt.append(deal(*arguments))
        return dealt[-1]

    monkeypatch.setattr(ridge, "_held_out", recording)
    fit.validate(2)
    assert len(dealt) == 2 and np.max(dealt[0]) > 1
    assert all((np.count_nonzero(folds, axis=(0, 1)) == 1).all() for folds in dealt)


def test_a_stored_fit_repeats_its_search(tmp_path):
    fit = mn.multinom("y ~ x + scale(w) + h", DATA, subset="x < 2").step("~ . + z + g")
    assert "w" not in fit.model.formula
    fit.save(tmp_path / "fit.json")
    expected = fit.validate(3)
    assert_frame_equal(mn.load(tmp_path / "fit.json", data=DATA).validate(3), expected)
    assert_frame_equal(pickle.loads(pickle.dumps(fit)).with_data(DATA).validate(3), expected)
    with refused("data="):
        mn.load(tmp_path / "fit.json").validate(3)
    with refused("with_data"):
        pickle.loads(pickle.dumps(fit)).validate(3)
    with refused("no longer finds"):
        mn.load(tmp_path / "fit.json", data=DATA.assign(w=(DATA.y == "A") + DATA.z)).validate(3)


def test_arrays_and_imputations():
    exog = DATA[["x", "z"]].assign(const=1.0)
    expected = mn.multinom("y ~ x + z", DATA, ridge=5).validate(3)
    assert_frame_equal(mn.MultinomialLogit(DATA.y, exog).fit(ridge=5).validate(3), expected)
    copies = [DATA, DATA.assign(x=DATA.x.where(DATA.w > 1, 0))]
    first, second = (mn.multinom("y ~ scale(x)", copy).validate(cv=3) for copy in copies)
    assert_frame_equal(mn.multinom("y ~ scale(x)", copies).validate(cv=3), (first + second) / 2)


def test_one_warning_counts_what_went_amiss(draws):
    data = DATA.assign(g=DATA.g.mask(DATA.index == 0, "rare"), y=DATA.y.mask(DATA.index > 197, "D"))
    fit = quiet_fit("y ~ x + g", data)
    with pytest.warns(mn.MultinomialWarning) as caught:
        found = fit.validate(20)
    (text,) = (str(each.message) for each in caught)
    draws = [factors for factors in draws if factors[198:].any()]  # those with class D
    assert f"{len(draws)} of 20 bootstrap samples were separated" in text
    assert f"{sum(f[0] == 0 for f in draws)} of 20 bootstrap samples could not predict" in text
    assert f"{20 - len(draws)} of 20 bootstrap samples could not be fitted" in text
    assert found.notna().all(axis=None)
    table = mn.table(found)
    assert "separated" in str(table)
    assert table.to_frame().iloc[0, -1] == f"{found.corrected.auc:.3f}"


def test_a_row_with_a_level_that_the_resample_lacks_gets_the_class_shares():
    analysis = mn.multinom("y ~ x + g", DATA)._analysis
    procedure, lacking = Procedure(analysis, {}, analysis.sample), (DATA.g == "c").to_numpy()
    probs, count = procedure.predict(procedure.refit(1.0 * ~lacking), np.arange(200))
    rest = DATA[~lacking]
    assert count == lacking.sum()
    assert_allclose(probs.T[~lacking], mn.multinom("y ~ x + g", rest).predict(), atol=1e-8)
    assert_allclose(probs.T[lacking][0], rest.y.value_counts(normalize=True).sort_index())


def test_a_function_of_all_the_rows_is_refused():
    def ranked(x):
        return x.rank()

    for term in ("ranked(x)", "scale(DATA$x)"):
        with quietly(), refused("computed from all the rows"):
            mn.multinom(f"y ~ {term}", DATA).validate(2)
    by_row, plain = (mn.multinom(f"y ~ exp({x})", DATA).validate(2) for x in ("DATA$x", "x"))
    assert_frame_equal(by_row, plain)


def test_update_keeps_the_search_with_the_terms():
    chosen = mn.multinom("y ~ x + z + g + h", DATA).step()
    for same in (chosen.update(), chosen.update(cov_type="HC0")):
        found = same.validate(cv=2)
        assert "stepwise search" in found.attrs["notes"][0]
        assert_frame_equal(found, chosen.validate(cv=2))
    assert "stepwise" not in chosen.update(". ~ 1").validate(cv=2).attrs["notes"][0]
    with refused("step is not available for a penalised fit"):
        chosen.update(ridge=1).validate(cv=2)


def test_refusals():
    knots = 2
    fit = mn.multinom("y ~ ns(x, knots)", DATA)
    assert_frame_equal(fit.validate(2), mn.multinom("y ~ ns(x, 2)", DATA).validate(2))
    knots += 1
    with refused("has changed"):
        fit.validate(2)
    fit = mn.multinom("y ~ x", DATA)
    lone = quiet_fit("y ~ 1", DATA.assign(y=DATA.y.mask(DATA.index == 0, "D")))
    for model, options, words in [
        (fit, {"bootstrap": 5, "cv": 5}, "not both"),
        (fit, {"cv": 1}, "cv must be"),
        (fit, {"bootstrap": True}, "bootstrap must be"),
        (fit, {"seed": -1}, "seed must be"),
        (fit, {"cv": 201}, "200 observations"),
        (lone, {"cv": 5}, "No row has class 'D'"),
        (mn.multinom("y ~ x", dd.from_pandas(DATA, npartitions=2)), {}, "Dask"),
        (mn.multinom("cbind(Low, Medium, High) ~ Infl", load("housing_counts")), {}, "weights="),
    ]:
        with refused(words):
            model.validate(**options)


def noise(n_rows, width, seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(n_rows, width))).add_prefix("x")
    return frame.assign(y=generator.choice(list("abc"), n_rows))


def test_a_wide_lasso_is_cross_validated_by_default():
    fit = mn.lasso("y ~ .", noise(45, 40, 0), cv=None).at(0.05)
    with quietly():
        found = fit.validate()
    assert found.attrs["notes"][0] == "Corrected by 10 folds."
    assert found.apparent.auc > 0.95 and found.corrected.auc < 0.65
    with pytest.warns(mn.MultinomialWarning, match="corrects too little"):
        fit.validate(2)


def test_a_fit_with_no_predictors_stays_at_chance():
    fit = mn.lasso("y ~ .", noise(90, 4, 1), cv=None).at(0.13)
    assert not fit.params.iloc[1:].any(axis=None)
    with quietly():
        assert fit.validate(10).corrected.auc == pytest.approx(0.5)
        assert np.isnan(fit.validate(cv=3).corrected.calibration_slope)


def test_an_unsteady_calibration_slope_is_withheld():
    with pytest.warns(mn.MultinomialWarning, match="slope is not corrected"):
        found = mn.multinom("y ~ .", noise(90, 2, 3), ridge="cv").validate(10)
    assert np.isnan(found.corrected.calibration_slope)


def test_a_penalty_is_chosen_within_the_cells_of_a_frequency_table():
    cells = pd.DataFrame({"s": [0, 0, 0, 1, 1, 1], "y": [*"abcabc"], "n": [90, 30, 30, 30, 90, 30]})
    found = mn.lasso("y ~ s", cells, weights="n").best("min").validate(3)
    assert "own choice of penalty" in found.attrs["notes"][0]
    assert found.corrected.calibration_slope == pytest.approx(1, abs=0.3)


def test_a_resample_of_few_clusters_takes_fewer_folds():
    fit = mn.lasso("y ~ x + z", DATA.assign(site=DATA.index % 10), cluster="site").best("min")
    assert fit.validate(cv=2).corrected.auc > 0.55


def test_a_searched_fit_is_cross_validated_by_default():
    fit = mn.multinom("y ~ 1", DATA).step("~ x + z")
    assert_frame_equal(fit.validate(), fit.validate(cv=10))

"""Subsets that depend on imputed values, and choosing one model for all the copies."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from support import load, refused, simulate

WHOLE = simulate(400).astype({"y": pd.CategoricalDtype(ordered=True)})
WHOLE["noise"] = np.random.default_rng(8).normal(size=400)
FORMULA = "y ~ x + z + g + noise"
COPIES = mn.impute(FORMULA, WHOLE.assign(x=WHOLE.x.mask(WHOLE.index % 3 == 0)), 3, rounds=3)
SIZES = [int((copy.x > 0).sum()) for copy in COPIES]


def assert_rubin(pooled, singles):
    estimates = np.array([each.estimate for each in singles])
    within = np.mean([each.std_error**2 for each in singles], axis=0)
    assert_allclose(pooled.estimate, estimates.mean(axis=0), 1e-6)
    assert_allclose(pooled.std_error**2, within + 4 / 3 * estimates.var(axis=0, ddof=1), 1e-6)


@pytest.mark.parametrize("function", [mn.multinom, mn.ordinal])
@pytest.mark.parametrize(
    "design",
    [{}, {"cluster": "site"}, {"cluster": "site", "strata": "h", "sampling_weights": "w"}],
)
def test_each_copy_has_its_own_subset(function, design):
    fit, *singles = (function(FORMULA, e, subset="x > 0", **design) for e in (COPIES, *COPIES))
    assert len(set(SIZES)) > 1 and fit.nobs == pytest.approx(np.mean(SIZES), abs=0.5)
    assert_rubin(fit.tidy(), [each.tidy() for each in singles])
    assert_rubin(fit.margins(), [each.margins() for each in singles])


def test_a_case_whose_choice_is_outside_the_subset_in_one_copy():
    trips = load("travel").assign(kept=True)
    first = trips.trip == trips.trip.iloc[0]
    trips.loc[trips.index[first & ~trips.chosen.astype(bool)][:2], "kept"] = False
    copies = [trips, trips, trips.assign(kept=trips.kept & ~(first & trips.chosen.astype(bool)))]
    fit, *singles = (
        mn.choice("chosen ~ cost + wait", each, case="trip", alternative="mode", subset="kept")
        for each in (copies, *copies)
    )
    assert_rubin(fit.tidy(), [each.tidy() for each in singles])


def test_tables_say_that_n_is_a_mean(tmp_path):
    fit = mn.multinom(FORMULA, COPIES, subset="x > 0")
    fit.save(tmp_path / "fit.json")
    for shown in (
        mn.table(fit),
        mn.table(fit, details=True),
        mn.table(fit.margins()),
        mn.table(fit.update(". ~ z")),
        mn.table(mn.load(tmp_path / "fit.json")),
        mn.flow(fit),
        fit.summary(),
    ):
        assert " ".join(str(shown).split()).count("N is their mean") == 1
    assert "N为其均值" in mn.table(fit, language="zh").to_text(1000).replace("\n", "")
    for other in (fit.imputations[0], mn.multinom(FORMULA, COPIES, subset="z > 2")):
        assert "mean" not in str(mn.table(other))
    for each, size in zip(fit.imputations, SIZES, strict=True):
        assert each.nobs == size and f"Dropped {400 - size} rows" in str(each.summary())


def test_such_a_fit_is_stored_without_its_rows():
    fit = mn.multinom(FORMULA, COPIES, subset="x > 0")
    back = pickle.loads(pickle.dumps(fit))
    assert_frame_equal(back.tidy(), fit.tidy())
    assert_frame_equal(back.with_data(COPIES).margins(), fit.margins())
    with refused("data="):
        back.margins()
    with refused("fit.imputations"):
        fit.predict()


def test_only_a_subset_may_make_the_rows_differ():
    one = WHOLE.assign(x=WHOLE.x.mask(WHOLE.index == 0, -1))
    two = WHOLE.assign(x=WHOLE.x.mask(WHOLE.index == 0, 1))
    three = two.assign(z=two.z.mask(two.index == 0))
    with refused("Imputations 2 and 3", "still missing"):
        mn.multinom(FORMULA, [one, two, three], subset="x > 0")
    with refused("No rows are left in imputation 2"):
        mn.multinom(FORMULA, [WHOLE, WHOLE.assign(x=-1.0)], subset="x > 0")


def test_step_goes_by_the_pooled_tests():
    fit = mn.multinom(FORMULA, COPIES)
    tests, chosen = fit.anova(), fit.step()
    assert tests.p_value.idxmax() == "noise"
    assert chosen.step_history.step[1] == "- noise"
    assert chosen.step_history.p_value[1] == pytest.approx(tests.p_value["noise"])
    direct = mn.multinom(f"y ~ {' + '.join(chosen.anova().index)}", COPIES)
    assert_frame_equal(chosen.tidy(), direct.tidy())


def test_the_lasso_is_that_of_the_stacked_rows_with_a_rows_copies_in_one_fold():
    stacked = pd.concat(COPIES).rename_axis("row").reset_index()
    path, expected = (
        mn.lasso(FORMULA, COPIES, cv=4),
        mn.lasso(FORMULA, stacked, cv=4, cluster="row"),
    )
    fit = path.best()
    assert_allclose(fit.params, expected.best().params, atol=1e-7)
    assert fit.nobs == 400 and "fitted to 3 imputations together" in str(fit.summary())
    assert "fitted to 3 imputations together" in " ".join(str(mn.table(fit)).split())
    assert_allclose(fit.margins().estimate, fit.predict(stacked).mean())
    assert_allclose(pickle.loads(pickle.dumps(fit)).margins().estimate, fit.margins().estimate)

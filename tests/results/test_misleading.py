"""Numbers that would mislead are withheld, and hard inputs get an answer or a reason."""

import multiprocessing
import os
import shutil
import threading
from itertools import permutations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import multinomial as mn
from multinomial.numerics.threads import one_blas_thread
from support import assert_same_fit, load, quiet_fit, refused, simulate, with_empty_cell

V, ROWS = load("election"), load("rows")


def test_a_model_with_no_intercept_is_compared_with_the_class_shares():
    peer = sm.MNLogit(ROWS.y, ROWS[["x", "z"]]).fit(disp=0)
    for fit in (
        mn.MultinomialLogit(ROWS.y, ROWS[["x", "z"]]).fit(),
        mn.multinom("y ~ 0 + x + z", ROWS),
    ):
        assert_allclose([fit.llnull, fit.prsquared], [peer.llnull, peer.prsquared], atol=1e-6)
        assert np.isnan([fit.llr, fit.llr_pvalue, fit.glance().p_value[0]]).all()
        assert "y ~ x + z - 1" in str(fit.summary()) and "no intercept" in str(fit.summary())


def test_a_separated_coefficient_is_nan_except_in_rs_figures():
    fit = quiet_fit("y ~ x + g", with_empty_cell())
    assert (fit.params.isna() == ~fit.estimable).all(
        axis=None
    ) and fit.params.isna().sum().sum() == 1
    assert fit.softmax_params.isna().all(axis=1).tolist() == [False, False, False, True]
    assert quiet_fit("y ~ x + g", with_empty_cell(), method="nnet").params.notna().all(axis=None)


def test_an_empty_cell_leaves_no_ratio_under_a_wrong_label():
    data = V.assign(daily=V.tv_news == 7)
    data = data[~(data.daily & (data.education == "high school"))]
    fit = quiet_fit("vote ~ education * daily", data)
    assert fit.estimable.Dole.tolist() == [True, True, True, False, False, False]
    assert "1.37" not in str(mn.table(fit)) + str(fit.summary())
    table = pd.crosstab(
        *(data[data.education == "degree"][name] for name in ("daily", "vote"))
    ).to_numpy()
    among_degrees = fit.t_test("Dole:dailyTRUE + Dole:educationdegree:dailyTRUE = 0")
    assert_allclose(
        np.exp(among_degrees.estimate), table[0, 0] * table[1, 1] / table[0, 1] / table[1, 0]
    )
    assert fit.anova("wald").df.tolist() == fit.anova().df.tolist() == [2, 1, 1]


@pytest.mark.parametrize("outcome", ["factor(vote)", "as.character(vote)"])
def test_a_new_outcome_keeps_the_baseline_and_the_offsets_class(outcome):
    fit = mn.multinom("vote ~ age + offset(income / 100)", V, baseline="Dole")
    refit = fit.update(f"{outcome} ~ .")
    assert refit.baseline == "Dole"
    assert_same_fit(refit, fit)
    assert_allclose(fit.update("relevel(vote, 'Dole') ~ .").llf, fit.llf)


def test_a_new_outcome_may_choose_the_baseline_but_not_move_an_offset():
    assert (
        mn.multinom("party ~ age", V).update("relevel(., 'Republican') ~ .").baseline
        == "Republican"
    )
    with refused("offset's columns would move"):
        mn.multinom("party ~ offset(cbind(0, age, 0) )", V).update("relevel(., 'Republican') ~ .")


@pytest.mark.parametrize("form", [lambda x: x, np.asarray, list])
def test_at_takes_a_value_for_each_row(form):
    fit = mn.multinom("party ~ poly(age, 2) + income", V, subset="income > 10")
    older = V.assign(age=V.age + 10)
    expected = fit.predict(older[V.income > 10]).mean()
    for ages in (older.age, older.age[V.income > 10]):
        assert_allclose(fit.margins(at={"age": form(ages)}).estimate, expected)
    assert len(fit.margins(at={"age": V.age.quantile([0.25, 0.75])})) == 6


def test_new_rows_outside_the_breaks_are_reported():
    fit = mn.multinom("party ~ cut(age, 3)", V)
    with pytest.warns(mn.MultinomialWarning, match=r"cut\(age, 3\) has no value for 1 row"):
        assert fit.predict({"age": [50, 200, None]}).isna().all(axis=1).tolist() == [
            False,
            True,
            True,
        ]


def test_a_set_of_binary_models_warns_of_a_broken_collinearity():
    with pytest.warns(mn.MultinomialWarning, match="Aliased"):
        models = mn.one_vs_rest("party ~ age + months", V.assign(months=12 * V.age))
    with pytest.warns(mn.MultinomialWarning, match="don't determine the prediction for 1 row"):
        models.predict({"age": [30, 30], "months": [360, 0]})


def test_an_infinite_slope_spoils_no_other_effect():
    fit = mn.multinom("party ~ age + sqrt(tv_news)", V)
    with pytest.warns(mn.MultinomialWarning, match="'tv_news' is infinite"):
        effects = fit.marginal_effects()
    assert effects.estimate.isna().tolist() == [False] * 3 + [True] * 3
    assert_allclose(effects.estimate[:3], fit.marginal_effects("age").estimate)
    with refused("'tv_news' is infinite"):
        fit.marginal_effects("tv_news")


def test_iia_on_rows_sorted_by_the_outcome():
    data = simulate(90_000)
    expected = mn.multinom("y ~ x + z + g", data).iia_test().statistic
    ordered = data.sort_values("y", ignore_index=True)
    for rows in (ordered, dd.from_pandas(ordered, npartitions=6)):
        assert_allclose(mn.multinom("y ~ x + z + g", rows).iia_test().statistic, expected, 1e-6)


@pytest.mark.parametrize("order", list(permutations("abc")), ids="".join)
def test_near_separation_is_decided_in_any_order_of_levels(order):
    data = load("close")
    fit = quiet_fit("y ~ g/x", data.assign(g=pd.Categorical(data.g, order)), sampling_weights="sw")
    assert round(fit.llf, 5) == -12.92159


def fit_in_blocks():
    mn.multinom("y ~ x", simulate(70_000))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_during_a_fit_can_fit():
    started, finish = threading.Event(), threading.Event()

    def hold():
        with one_blas_thread() as (pool, _):
            pool.submit(started.set).result()
            finish.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=fit_in_blocks)
    child.start()
    finish.set()
    thread.join()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


class TestDataThatChange:
    @pytest.fixture
    def folder(self, tmp_path):
        dd.from_pandas(simulate(), npartitions=2).to_parquet(tmp_path / "data")
        return tmp_path / "data"

    def test_deleted_files(self, folder):
        fit = mn.multinom("y ~ x", dd.read_parquet(folder))
        shutil.rmtree(folder)
        with refused("Dask could not read the data", "FileNotFoundError"):
            fit.margins()

    def test_rewritten_files(self, folder):
        fit = mn.multinom("y ~ x + g", dd.read_parquet(folder))
        part = pd.read_parquet(folder / "part.0.parquet")
        part.assign(x=part.x.to_numpy()[::-1]).to_parquet(folder / "part.0.parquet")
        for use in (fit.anova, lambda: fit.margins(by="h"), lambda: fit.add1("z")):
            with refused("data have changed"):
                use()

    def test_partitions_that_differ_at_each_pass(self):
        frame = dd.from_pandas(simulate(), npartitions=2)
        with refused("data have changed"):
            mn.multinom("y ~ x", frame.map_partitions(lambda part: part.sample(frac=0.9)))

    def test_a_type_that_differs_between_files(self, tmp_path):
        data = simulate()
        data.to_csv(tmp_path / "0.csv")
        data.assign(w=data.w / 2).to_csv(tmp_path / "1.csv")
        with refused("Dask could not read the data", "Mismatched dtypes"):
            mn.multinom("y ~ w", dd.read_csv(tmp_path / "*.csv"))

    @pytest.mark.parametrize(
        "change",
        [
            lambda x: np.multiply(x, 10, out=x),
            lambda x: np.negative(x, out=x),
            np.random.default_rng(0).shuffle,
        ],
    )
    def test_a_write_to_the_array_beneath_a_large_frame(self, change, monkeypatch):
        monkeypatch.setattr("multinomial.data.sources.memory._MOST_CELLS_COPIED", 10)
        data = simulate()
        array = data[["x", "z"]].to_numpy().copy()
        fit = mn.multinom(
            "y ~ x + z", pd.DataFrame(array, columns=["x", "z"], copy=False).assign(y=data.y)
        )
        before = fit.marginal_effects()
        change(array)
        if int(pd.__version__.split(".")[0]) < 3:
            pd.testing.assert_frame_equal(fit.marginal_effects(), before)
        else:
            with refused("data have changed"):
                fit.marginal_effects()


def test_a_variable_that_is_constant_within_a_factors_levels_has_no_estimate():
    fit = quiet_fit("y ~ x + I(psu > 6) + factor(psu)", ROWS)
    assert fit.estimable.b[["x", "I(psu > 6)TRUE"]].tolist() == [True, False]


def test_a_level_typed_as_alpha_is_refused():
    fit = mn.multinom("y ~ x", ROWS)
    with refused("5% interval", "alpha=0.05"):
        fit.conf_int(0.95)
    assert_allclose(fit.conf_int(level=0.9), fit.conf_int(0.1))


def test_margins_refuse_a_ready_design_with_a_square_or_a_product():
    for made in (ROWS.x**2, ROWS.x * ROWS.z):
        fit = mn.MultinomialLogit(ROWS.y, ROWS[["x", "z"]].assign(made=made, one=1.0)).fit()
        with refused("'made' is a function of 'x'"):
            fit.margins({"x": 1})

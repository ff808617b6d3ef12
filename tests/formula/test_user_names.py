"""The user's own variables and functions give the right answer or a refusal."""

# ruff: noqa: F841  (formulas read these variables)

import importlib
import os
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import assert_same_fit, load, refused

V = load("election")
FIT = mn.multinom("party ~ age", V)


def test_a_refit_reads_the_present_value_of_a_name():
    found = []
    for cut in (30, 50, 70):
        rich = V.income > cut
        above = lambda x, cut=cut: x > cut  # noqa: E731
        expected = mn.multinom("party ~ age + rich", V.assign(rich=rich))
        for term in ("rich", "I(income > cut)", "above(income)"):
            assert_same_fit(FIT.update(f". ~ . + {term}"), expected)
            assert_allclose(FIT.add1(f"~ . + {term}").deviance.iloc[1], expected.deviance)
            assert_allclose(FIT.step(f"~ . + {term}", keep="age").llf, expected.llf)
        found.append(round(expected.llf, 2))
    assert found == [-1002.50, -993.22, -1005.20]


def test_a_name_in_the_fit_changes_only_where_it_is_spelt_out():
    rich = (V.income > 30).where(V.index > 9)
    fit, old = mn.multinom("party ~ age * rich", V), V.assign(rich=rich)
    rich = V.income > 50
    assert_same_fit(fit.update(". ~ . + tv_news"), mn.multinom("party ~ age * rich + tv_news", old))
    assert_same_fit(
        fit.update(". ~ . + rich"), mn.multinom("party ~ age * rich", V[10:].assign(rich=rich))
    )
    assert_same_fit(fit.update(), fit)
    with refused("rich has changed since the fit"):
        fit.add1("~ . + tv_news + rich")


@pytest.mark.parametrize(
    ("function", "written_out"),
    [
        (lambda x: (x >= 65).astype(int), "I(age >= 65)"),
        (lambda x: x // 10, "I(age // 10)"),
        (lambda x: np.mod(x, 10), "I(age %% 10)"),
        (lambda x: np.heaviside(x - 65, 1), "I(age >= 65)"),
        (lambda x: np.where(x >= 65, x, 0), "ifelse(age >= 65, age, 0)"),
    ],
)
def test_a_step_in_a_function_is_no_slope(function, written_out):
    ours = mn.multinom("party ~ age + function(age)", V).marginal_effects()
    expected = mn.multinom(f"party ~ age + {written_out}", V).marginal_effects()
    assert_allclose(ours[["estimate", "std_error"]], expected[["estimate", "std_error"]], 1e-6)


def test_a_function_that_only_steps_gets_discrete_changes():
    senior = lambda x: (x >= 65).astype(int)  # noqa: E731
    shares = pd.crosstab(V.age >= 65, V.party, normalize="index").to_numpy()
    assert_allclose(
        mn.multinom("party ~ senior(age)", V).marginal_effects().estimate, shares[1] - shares[0]
    )


def test_a_function_sees_the_datas_index():
    adults = V[V.age > 25]

    def within(x):
        return x - x.groupby(adults.education, observed=True).transform("mean")

    fit = mn.multinom("party ~ within(income)", adults)
    assert fit.nobs == 878
    assert_same_fit(fit, mn.multinom("party ~ own", adults.assign(own=within(adults.income))))
    with refused("all the rows at once"):
        fit.predict(V)


def test_a_function_that_ignores_the_index_works_on_shuffled_rows():
    logged, shuffled = lambda x: pd.Series(np.log(x.to_numpy())), V.sample(frac=1, random_state=0)
    fit = mn.multinom("party ~ logged(age)", shuffled)
    assert_allclose(fit.predict(V), mn.multinom("party ~ log(age)", V).predict())


def test_rows_that_come_back_in_another_order_are_refused():
    ordered_rows = lambda x: x.sort_values()  # noqa: E731
    with refused("another order"):
        mn.multinom("party ~ ordered_rows(age)", V)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clip(upper=x.mean() + 4 * x.std()),
        lambda x: x.clip(lower=x.mean() - 6 * x.std()),
        lambda x: x / x.max(),
        lambda x: x > x.median(),
        lambda x: x - x.iloc[0],
        lambda x: x * V.age,
    ],
)
def test_a_function_that_looks_across_rows_fits_but_never_predicts(function):
    fit = mn.multinom("party ~ function(income)", V)
    assert_same_fit(fit, mn.multinom("party ~ own", V.assign(own=function(V.income))))
    with refused("all the rows at once"):
        fit.predict({"income": [500]})


def test_a_function_may_refuse_values_outside_the_data():
    def score(x):
        return pd.Series([{0: 0, 1: 1, 2: 1, 3: 2, 4: 2, 5: 3, 6: 3, 7: 5}[each] for each in x])

    fit = mn.multinom("party ~ score(tv_news)", V)
    assert_allclose(fit.predict(V[:3]), fit.predict()[:3])


def test_a_modules_constant_that_changes_is_noticed(tmp_path, monkeypatch):
    (tmp_path / "recodes.py").write_text("AGE = 65\ndef senior(x):\n    return x >= AGE\n")
    monkeypatch.syspath_prepend(tmp_path)
    senior = importlib.import_module("recodes").senior
    fit = mn.multinom("party ~ senior(age)", V)
    sys.modules.pop("recodes").AGE = 66
    for use in (lambda: fit.predict({"age": [65]}), fit.anova, fit.margins):
        with refused(r"senior\(\) no longer gives"):
            use()


def test_a_column_that_changed_after_the_fit_is_refused_until_the_data_are_passed():
    data = V.assign(rich=V.income > 30)
    fit = mn.multinom("party ~ age", data)
    data["rich"], data["poor"] = V.income > 50, V.income <= 70
    for name, llf in (("rich", -993.22), ("poor", -1005.20)):
        with refused(f"'{name}' has been added to your data frame, or changed", "data="):
            fit.update(f". ~ . + {name}")
        assert round(fit.update(f". ~ . + {name}", data=data).llf, 2) == llf


def test_an_inherited_variable_never_changes_with_a_new_one():
    cut = 30
    fit = mn.multinom("party ~ I(income > cut)", V)
    cut = 50
    with refused(r"I\(income > cut\) has changed"):
        fit.update(". ~ . + I(age > cut)")


cut_off = 70


def test_a_comprehension_sees_its_functions_names():
    cut_off = 30
    (fit,) = (mn.multinom("party ~ age + I(income > cut_off)", V) for _ in range(1))
    assert round(fit.llf, 2) == -1002.50


def test_a_change_in_one_corner_of_a_functions_arguments_is_noticed(monkeypatch):
    def boosted(age, income):
        return np.where((age > 60) & (income < 20), float(os.environ["BOOST"]), 1) * age

    monkeypatch.setenv("BOOST", "5")
    fit = mn.multinom("party ~ boosted(age, income)", V)
    monkeypatch.setenv("BOOST", "50")
    with refused("no longer gives"):
        fit.predict({"age": [70], "income": [10]})


def test_a_function_that_fills_missing_values_is_refused():
    filled, holed = lambda x: x.fillna(0), V.assign(income=V.income.mask(V.index < 100))
    with refused(r"ifelse\(is.na"):
        mn.multinom("party ~ filled(income)", holed)
    assert mn.multinom("party ~ np.isnan(income)", holed).nobs == 944

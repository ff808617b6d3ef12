import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from multinomial.formula.bases import harrell_knots
from tests.support import assert_same_fit, load, reference, refused, simulate

R = reference("dose_response")


@pytest.mark.parametrize("name", R["splines"])
def test_knots_are_those_of_rms(name):
    case = R["splines"][name]
    for count, expected in enumerate(case["knots"], start=3):
        assert_allclose(harrell_knots(np.sort(case["x"]), count), expected, atol=1e-11)


def test_columns_and_names_are_those_of_rms():
    formula = "vote ~ rcs(age, 4) + rcs(Europe, c(2, 5, 9)) + rcs(log(age))"
    model = mn.MultinomialLogit.from_formula(formula, load("BEPS"))
    assert model.exog_names == R["names"]
    assert_allclose(model.exog[:10], R["design"], rtol=1e-10, atol=1e-12)


def test_new_data_margins_and_saving_agree_with_a_natural_spline(tmp_path):
    data, new = simulate(), pd.DataFrame({"z": [-3, 1.5, 3, np.nan, 9]})
    fit = mn.multinom("y ~ rcs(z, c(1.5, 2, 3, 4.5))", data)
    natural = mn.multinom("y ~ ns(z, knots = c(2, 3), Boundary.knots = c(1.5, 4.5))", data)
    fit.save(tmp_path / "fit.json")
    assert_allclose(mn.load(tmp_path / "fit.json").predict(new), natural.predict(new), 1e-7)
    figures = ["estimate", "std_error"]
    assert_allclose(fit.marginal_effects()[figures], natural.marginal_effects()[figures], 1e-6)


def test_equal_imputations_have_the_knots_of_one():
    data = simulate(80)
    one, pooled = (mn.multinom("y ~ rcs(x, 4)", each) for each in (data, [data] * 3))
    assert_allclose(pooled.params, one.params, 1e-7)


def test_dask_needs_the_knots():
    data = simulate()
    lazy, formula = dd.from_pandas(data, npartitions=2), "y ~ rcs(z, knots = c(2, 3, 4))"
    assert_same_fit(mn.multinom(formula, lazy), mn.multinom(formula, data))
    with refused("Dask", "give the knots"):
        mn.multinom("y ~ rcs(z, 4)", lazy)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("rcs(x, 2)", "number of knots"),
        ("rcs(x, c(0, 0, 1))", "distinct"),
        ("rcs(x, c(0, 1, Inf))", "finite"),
        ("rcs(x, 3, knots = c(0, 1, 2))", "twice"),
        ("rcs(w, 3)", "too few"),
        ("rcs(g)", "needs numbers"),
    ],
)
def test_refusals(term, words):
    with refused("rcs", words):
        mn.multinom(f"y ~ {term}", simulate())

"""Tests of a block of variables, and of heterogeneity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import multinomial as mn
from support import quiet_fit, refused, simulate, with_empty_cell

DATA = simulate(500, 4)


def wald(fit, matrix):
    values = matrix @ fit.tidy().estimate
    return values @ np.linalg.solve(matrix @ fit.cov_params().to_numpy() @ matrix.T, values)


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("z", ["z", "I(z^2)"]),
        (["I(z^2)", "g"], ["I(z^2)", "gb", "gc"]),
        ("x", ["x", "x:hv"]),
        ("h:x", ["x:hv"]),
    ],
)
def test_a_block_has_every_term_that_contains_its_variables(terms, columns):
    fit = mn.multinom("y ~ x * h + z + I(z^2) + g", DATA)
    matrix = np.eye(len(fit.tidy()))[fit.tidy().term.isin(columns)]
    found, expected = fit.wald_test(terms=terms).iloc[0], wald(fit, matrix)
    assert_allclose([found.statistic, found.df], [expected, len(matrix)])
    assert found.p_value == pytest.approx(stats.chi2.sf(expected, len(matrix)))


def test_heterogeneity_is_association_among_the_cases():
    """With one factor, the controls cancel from the differences between subtypes."""
    found = mn.multinom("y ~ g", DATA).heterogeneity_test()
    assert_allclose(found, mn.multinom("y ~ g", DATA[DATA.y != "A"]).anova("wald"))


def test_heterogeneity_follows_the_baseline():
    fit = mn.multinom("y ~ x + z", DATA, baseline="C")
    matrix = np.kron([[1, -1, 0], [1, 0, -1]], [0, 1, 0])
    for each in (fit, mn.multinom("y ~ x + z", DATA).relevel("C")):
        assert each.heterogeneity_test("x").statistic.item() == pytest.approx(wald(fit, matrix))


def test_heterogeneity_beside_an_interaction_ignores_the_coding():
    one, other = (
        mn.multinom("y ~ x * h", data).heterogeneity_test()
        for data in (DATA, DATA.assign(x=DATA.x + 5, h=DATA.h.replace("u", "w")))
    )
    assert_allclose(one, other)


def test_nominal_effects_of_an_ordinal_model():
    fit = mn.ordinal("y ~ x + z", DATA.assign(y=DATA.y.rank(method="dense")), nominal="~ z")
    picks = np.eye(len(fit.tidy()))[fit.tidy().term == "z"]
    found = fit.heterogeneity_test()
    assert found.statistic.to_dict() == pytest.approx({"z": wald(fit, np.diff(picks, axis=0))})


def test_an_infinite_coefficient_gives_no_test():
    fit = quiet_fit("y ~ x + g", with_empty_cell())
    assert fit.heterogeneity_test().p_value.isna().to_dict() == {"x": False, "g": True}
    assert fit.wald_test(terms=["x", "g"]).p_value.isna().all()


def test_refusals():
    fit = mn.multinom("y == 'A' ~ x", DATA)
    for call, words in [
        (fit.heterogeneity_test, "nothing to compare"),
        (fit.wald_test, "either"),
        (lambda: fit.wald_test("x", terms="x"), "either"),
        (lambda: fit.wald_test(terms="z"), "Unknown term 'z'"),
        (lambda: fit.wald_test(terms=[]), "empty"),
    ]:
        with refused(words):
            call()

import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import quiet_fit, refused, simulate

SCOPE = ["x", "z", "g", "h", "w"]


@pytest.mark.parametrize("seed", range(6))
def test_the_search_ends_where_no_term_may_enter_or_leave(seed):
    data = simulate(150, seed=seed).assign(u=lambda d: d.site % 2)
    fit = mn.multinom("y ~ u + w", data).step([".", *SCOPE], criterion="p")
    assert (fit.drop1().p_value.dropna() <= 0.10).all()
    assert (fit.add1(SCOPE).p_value.dropna() >= 0.05).all()


def test_each_step_takes_the_extreme_likelihood_ratio_p_value():
    data = simulate()
    full, null = mn.multinom("y ~ x + z + g + h + w", data), mn.multinom("y ~ 1", data)
    back = full.step(criterion="p", direction="backward", p_remove=0.01).step_history.iloc[1]
    assert back.step == f"- {full.drop1().p_value.idxmax()}"
    assert_allclose(back.p_value, full.drop1().p_value.max())
    ahead = null.step(SCOPE, criterion="p", direction="forward", p_enter=0.2).step_history.iloc[1]
    assert ahead.step == f"+ {null.add1(SCOPE).p_value.idxmin()}"
    assert_allclose(ahead.p_value, null.add1(SCOPE).p_value.min())


def test_an_aliased_term_leaves_and_no_model_comes_twice():
    start = quiet_fit("y ~ z + I(2 * z)", simulate())
    history = start.step(criterion="p", p_enter=0.999, p_remove=0.999).step_history
    assert list(history.step) == ["", "- z"]


def test_bad_levels_are_refused():
    fit = mn.multinom("y ~ x", simulate())
    with refused("only used with"):
        fit.step(p_enter=0.05)
    with refused("between 0 and 1"):
        fit.step(criterion="p", p_remove=5)
    with refused("can't be above"):
        fit.step(criterion="p", p_enter=0.2, p_remove=0.1)

"""Constrained fits, against VGAM and the same models written without constraints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from support import load, quiet_fit, reference, refused, with_empty_cell

ROWS = load("rows")
SHARED = mn.multinom("y ~ x + z", ROWS, constraints="b:x = c:x")


def test_a_shared_slope_matches_vgam():
    expected = reference("ordinal")["shared"]
    assert_allclose(SHARED.tidy().estimate, expected["coef"], 1e-6)
    assert_allclose(SHARED.tidy().std_error, expected["se"], 1e-6)
    assert_allclose([SHARED.deviance, SHARED.aic], np.array([0, 10]) - 2 * expected["llf"])
    assert SHARED.df_model == 3 and list(SHARED.anova().df) == list(SHARED.anova("wald").df) == [
        1,
        2,
    ]
    assert_allclose(SHARED.anova("lr").statistic, SHARED.drop1().statistic[1:])
    assert_allclose(SHARED.anova("wald").statistic["x"], SHARED.tvalues.loc["x", "b"] ** 2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster": "psu"},
        {"sampling_weights": "w"},
        {"cov_type": "jackknife", "cluster": "psu"},
    ],
)
def test_fixed_slopes_are_offsets(options):
    fixed = mn.multinom("y ~ x + z", ROWS, constraints=["b:x = 0.5", "c:x = 0"], **options)
    offset = mn.multinom("y ~ z + offset(cbind(0, 0.5 * x, 0))", ROWS, **options)
    found = fixed.tidy()
    free = found[found.term != "x"].drop(columns="status").reset_index(drop=True)
    assert_frame_equal(free, offset.tidy(), rtol=1e-6)
    held = found[found.term == "x"]
    assert (
        list(held.estimate) == [0.5, 0] and not held.std_error.any() and held.p_value.isna().all()
    )
    assert_frame_equal(fixed.marginal_effects("z"), offset.marginal_effects("z"), rtol=1e-6)
    assert_allclose(fixed.anova().p_value["z"], offset.anova().p_value["z"], 1e-6)
    assert np.isnan(fixed.anova().p_value["x"]) and np.isnan(fixed.llr_pvalue)
    assert "constrained" in str(fixed.summary()) and "Fixed by a constraint" in str(mn.table(fixed))


def test_profiles_keep_to_the_constraints():
    for end in SHARED.conf_int(method="profile").loc["b", "x"]:
        held = SHARED.update(constraints=f"b:x = c:x = {end!r}".replace("np.float64", ""))
        assert_allclose(held.deviance - SHARED.deviance, 3.841459, 1e-5)


def test_another_baseline_and_refits_keep_their_meaning(tmp_path):
    moved = SHARED.relevel("b")
    again = mn.multinom("y ~ x + z", ROWS, baseline="b", constraints="c:x = 0")
    assert_frame_equal(moved.tidy(), again.tidy(), atol=1e-9)
    assert_frame_equal(moved.update().tidy(), again.tidy(), atol=1e-9)
    moved.save(tmp_path / "fit.json")
    assert_frame_equal(
        mn.load(tmp_path / "fit.json", ROWS).update().tidy(), again.tidy(), atol=1e-9
    )
    assert list(SHARED.merge_tests().df) == list(SHARED.merge_tests("lr").df) == [2, 2, 1]


def test_compare_knows_which_constraints_are_nested():
    free = SHARED.update(constraints=None)
    found = mn.compare(SHARED, free).iloc[1]
    assert found.df == 1 and found.statistic == pytest.approx(SHARED.deviance - free.deviance)
    other = mn.multinom("y ~ x + z + g", ROWS, constraints="b:z = 0")
    assert mn.compare(SHARED, other).note[1] == "not nested"
    assert mn.compare(SHARED, SHARED.update(". ~ . + g")).df[1] == 4


def test_an_effect_that_the_constraints_remove_has_no_test():
    found = SHARED.update(constraints="b:x = 0, c:x = 0").marginal_effects("x")
    assert not found.estimate.any() and found.p_value.isna().all()


def test_units_and_repeats_change_nothing():
    moved = ROWS.assign(x=1e7 * ROWS.x + 1e9)
    fit = mn.multinom("y ~ x + z", moved, constraints="b:x = c:x, 2 * c:x = 2 * b:x")
    assert_allclose(fit.tvalues[1:], SHARED.tvalues[1:], 1e-6)
    assert fit.df_model == 3


def test_a_constraint_can_remove_separation_or_leave_it():
    data = with_empty_cell()
    assert mn.multinom("y ~ g + x", data, constraints="B:gc = C:gc").estimable.all(axis=None)
    left = quiet_fit("y ~ g + x", data, constraints="B:x = C:x")
    assert left.estimable.to_numpy().sum() == 7 and "g = c and y = C" in left.separation.text


@pytest.mark.parametrize(
    ("constraints", "options", "words"),
    [
        (
            "b:x = c:x, b:z = 0, b:x = 1, c:x = 2",
            {},
            "contradict.*b:x - c:x = 0, b:x = 1 and c:x = 2",
        ),
        ("b:xx = 0", {}, "b:xx"),
        ("a:x = 0", {}, "a:x"),
        ("b:x = 0", {"method": "nnet"}, "constrained model"),
    ],
)
def test_refusals(constraints, options, words):
    with refused(words):
        mn.multinom("y ~ x + z", ROWS, constraints=constraints, **options)


def test_hypotheses_and_refits_that_conflict_with_them_are_refused():
    with refused("or the model's constraints"):
        SHARED.wald_test("b:x - c:x = 1")
    with refused("needs a coefficient"):
        SHARED.update(constraints="b:x = b:z").update(". ~ x")


def test_a_constraint_follows_its_interaction_and_is_not_lost_in_a_recoding():
    fit = mn.multinom("y ~ x:z + z + x + g", ROWS, constraints="b:x:z = 0, c:x:z = 0")
    assert fit.update().df_model == fit.update(". ~ z * x + g").df_model == fit.df_model
    assert_allclose(fit.drop1("g").statistic["g"], fit.anova("lr").statistic["g"])
    assert fit.update(". ~ . - x:z").llf == pytest.approx(fit.llf)
    with refused("needs a coefficient"):
        fit.update(constraints="b:gq = 0").update(". ~ . - g + C(g)")

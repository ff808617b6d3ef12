"""Rows that are not separate people: imputed copies, declared weights and matched sets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import refused, simulate

DATA = simulate(120).assign(person=np.arange(120))
_DRAWS = np.random.default_rng(1).normal(size=(5, 120))
COPIES = [DATA.assign(x=DATA.x.mask(DATA.person % 8 == 0, draws)) for draws in _DRAWS]


def long(name, first=1):
    return pd.concat([each.assign(**{name: at}) for at, each in enumerate(COPIES, first)])


@pytest.mark.parametrize(
    "name", [".imp", "_imputation_", "X_Imputation_", "X_mi_m", "_MULT_", "imp", "imputation_id"]
)
@pytest.mark.parametrize(
    "call",
    [
        lambda data: mn.multinom("y ~ x", data),
        lambda data: mn.lasso("y ~ x + z", data),
        lambda data: mn.one_vs_rest("y ~ x", data),
        lambda data: mn.table_one(data, ["x"]),
    ],
)
def test_stacked_copies_are_refused(name, call):
    with refused(f"imputations=.{name}"):
        call(long(name))


def test_a_column_that_only_has_such_a_name_is_left_alone():
    data = simulate().assign(imp=np.arange(300) % 3)
    assert mn.multinom("y ~ x", data).nobs == 300
    assert mn.multinom("y ~ x + imp", long("imp")).nobs == 600


def test_statas_wide_style_is_refused_where_it_would_drop_rows():
    wide = DATA.assign(x=DATA.x.mask(DATA.person % 8 == 0), _1_x=COPIES[0].x, _2_x=COPIES[1].x)
    with refused("wide style", "flong"):
        mn.multinom("y ~ x", wide)
    assert mn.multinom("y ~ z", wide).nobs == 120
    assert mn.multinom("y ~ x", wide, imputations=False).nobs == 105


def test_copy_0_is_an_imputation_if_it_is_complete():
    expected = mn.multinom("y ~ x", COPIES).tidy()
    original = DATA.assign(x=DATA.x.mask(DATA.person % 8 == 0), m=0)
    for data in (long("m", 0), pd.concat([original, long("m")])):
        pd.testing.assert_frame_equal(mn.multinom("y ~ x", data, imputations="m").tidy(), expected)


@pytest.mark.parametrize("test", [COPIES, long("m"), long(".imp")])
def test_an_evaluation_pools_imputed_test_data(test):
    fit = mn.multinom("y ~ x + g", long("m"), imputations="m")
    found, singles = fit.evaluate(test), [fit.evaluate(each).tidy() for each in COPIES]
    values, errors = (
        np.array([each[name] for each in singles]) for name in ("estimate", "std_error")
    )
    assert found.nobs == pytest.approx(found.confusion.to_numpy().sum()) == 120
    assert_allclose(found.tidy().estimate, values.mean(axis=0))
    assert_allclose(found.auc, values[:, 0].mean())
    total = (errors**2).mean(axis=0) + 1.2 * values.var(axis=0, ddof=1)
    assert_allclose(found.tidy().std_error, np.sqrt(total))


@pytest.mark.parametrize("smooth", [False, True])
def test_a_calibration_plot_counts_each_person_once(smooth):
    fit = mn.multinom("y ~ x + g", DATA)
    repeated = pd.concat([DATA.assign(**{".imp": at}) for at in (1, 2, 3, 4)])
    once, copied = (mn.plot.calibration(fit, d, smooth=smooth).axes[0] for d in (DATA, repeated))
    for one, other in zip(once.collections, copied.collections, strict=True):
        for a, b in zip(one.get_paths(), other.get_paths(), strict=True):
            assert_allclose(a.vertices, b.vertices, atol=0.03 if smooth else 1e-9)


def test_pooled_random_intercepts_have_the_single_fits_df():
    copies = [each.assign(id=each.person // 12, two=each.y == "A") for each in COPIES[:1] * 3]
    pooled, single = (mn.multinom("two ~ x + (1 | id)", d).tidy() for d in (copies, copies[0]))
    assert (pooled.df > 100).all()
    assert_allclose(pooled.p_value, single.p_value, atol=0.01)


def test_declared_weights_are_never_passed_over():
    data = pd.DataFrame({"y": list("abcabc"), "g": list("pppqqq"), "n": [30, 10, 5, 6, 10, 15]})
    data.attrs["weights"] = "n"
    for call in (lambda: mn.multinom("y ~ g", data), lambda: mn.table_one(data, ["g"])):
        with refused("weighted by 'n'", "weights=False"):
            call()
    assert_allclose(mn.multinom("y ~ g", data, weights="n").params.loc["gq"], np.log([5, 15]))
    assert mn.multinom("y ~ g", data, weights=False).nobs == 6


def test_matched_sets_are_not_fitted_as_single_rows():
    data = simulate(240).assign(set=np.arange(240) // 3, case=np.arange(240) % 3 == 0)
    for formula, options in [("case ~ x", {"strata": "set"}), ("case ~ x + factor(set)", {})]:
        with refused("matched sets", "conditional logit"):
            mn.multinom(formula, data, **options)
    assert mn.multinom("y ~ x", data, strata="set").nobs == 240

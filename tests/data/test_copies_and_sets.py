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


@pytest.mark.parametrize(
    "data",
    [
        long("imp").sample(frac=1, random_state=1),
        long("imp").query("x > -1"),
        pd.concat([DATA[DATA.person % 8 > 0].assign(imp=0), long("imp")]),
        long("imp").set_index("imp"),
        long(".imp").set_index([".imp", "person"]),
        long("implicate"),
        long("Imputation Number"),
    ],
)
def test_copies_are_found_in_any_order_size_or_place(data):
    with refused("numbers imputed copies", "imputations="):
        mn.multinom("y ~ x", data)
    with refused("numbers imputed copies", "both parts"):
        mn.train_test_split(data)


def test_copies_may_be_numbered_in_the_index_but_are_no_predictor():
    data = long("imp").set_index("imp")
    fit = mn.multinom("y ~ x", data, imputations="imp")
    assert fit.nobs == fit.evaluate(data).nobs == mn.multinom("y ~ x", data.loc[1]).nobs == 120
    with refused("numbers imputed copies"):
        mn.multinom("y ~ .", long("imp"))


def test_a_flag_of_imputed_rows_numbers_no_copies():
    data = DATA.assign(imputation_=(DATA.person % 8 == 0).astype(int))
    assert mn.multinom("y ~ x", data).evaluate(data).nobs == 120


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
    formula, both = "two ~ x + (1 | id)", (copies, copies[0])
    pooled, single = (mn.multinom(formula, d, cov_type="nonrobust").tidy() for d in both)
    assert (pooled.df > 100).all()
    assert_allclose(pooled.p_value, single.p_value, atol=0.01)
    # Barnard and Rubin's df for the intercept of 10 groups, where no information is missing.
    pooled, single = (mn.multinom(formula, d).tidy() for d in both)
    assert_allclose([single.df[0], pooled.df[0]], [9, 9 * 10 / 12])
    assert pooled.df[1] > 100


def test_declared_weights_are_never_passed_over():
    data = pd.DataFrame({"y": list("abcabc"), "g": list("pppqqq"), "n": [30, 10, 5, 6, 10, 15]})
    data.attrs["weights"] = "n"
    for call in (lambda: mn.multinom("y ~ g", data), lambda: mn.table_one(data, ["g"])):
        with refused("weighted by 'n'", "weights=False"):
            call()
    assert_allclose(mn.multinom("y ~ g", data, weights="n").params.loc["gq"], np.log([5, 15]))
    for lost in (data[["y", "g"]], data.rename(columns={"n": "count"})):
        with refused("weighted by 'n'", "dropped or renamed"):
            mn.multinom("y ~ g", lost)
    assert mn.multinom("y ~ g", data, weights=False).nobs == 6


def test_matched_sets_are_not_fitted_as_single_rows():
    data = simulate(240).assign(set=np.arange(240) // 3, case=np.arange(240) % 3 == 0)
    for formula, options in [
        ("case ~ x", {"strata": "set"}),
        ("case ~ x", {"cluster": "set"}),
        ("case ~ x + (1 | set)", {}),
        ("case ~ x + factor(set)", {}),
        ("case ~ x + factor(set)", {"sampling_weights": np.ones(240)}),
    ]:
        with refused("set.? look like matched sets", "mn.choice"):
            mn.multinom(formula, data, **options)
    assert mn.multinom("y ~ x", data, strata="set").nobs == 240
    assert mn.multinom("case ~ x + factor(set)", data, method="nnet").nobs == 240
    with refused("too few rows", "conditional logit"):
        mn.multinom("y ~ x + factor(set)", data)


def test_a_balanced_trial_and_periods_of_survival_are_no_matched_sets():
    trial = simulate(320).assign(site=np.arange(320) // 16, arm=np.arange(320) % 2)
    assert mn.multinom("arm ~ x + factor(site)", trial).nobs == 320
    person = np.repeat(np.arange(60), np.arange(60) % 4 + 1)
    periods = simulate(150).assign(id=person, event=np.diff(person, append=60))
    assert mn.multinom("event ~ x", periods, cluster="id").nobs == 150


def test_factor_takes_the_labels_of_random_intercepts_as_they_are():
    data = DATA.assign(id=[f"{'aA'[at % 2]}{at % 12 // 2}" for at in range(120)], two=DATA.y == "A")
    with refused("letter case"):
        mn.multinom("two ~ x + (1 | id)", data)
    fit = mn.multinom("two ~ x + (1 | factor(id))", data)
    assert "(1 | factor(id))" in str(fit.update(". ~ . + z", data=data).summary())
    assert fit.llf == pytest.approx(
        mn.multinom("two ~ x + (1 | id)", data.assign(id=data.person % 12)).llf
    )
    assert "|" not in str(fit.update(". ~ . - (1 | id)").summary()).replace("P>|z|", "")


@pytest.mark.parametrize("keyword", ["weights", "subset", "cluster"])
def test_a_huge_range_is_refused_before_it_is_built(keyword):
    with refused(keyword, "more values"):
        mn.multinom("y ~ x", DATA, **{keyword: range(10**12)})


@pytest.mark.parametrize("function", ["rcs", "cut"])
def test_a_huge_count_is_refused(function):
    with refused("whole number from"):
        mn.multinom(f"y ~ {function}(x, {10**30})", DATA)

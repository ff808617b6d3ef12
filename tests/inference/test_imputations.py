"""The forms that imputed data come in, their one design, and `pool`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from support import flat_params, quiet_fit, refused, simulate

FORMULA = "y ~ x + g"
WHOLE = simulate(200)
GAPS = WHOLE.index % 4 == 0
ORIGINAL = WHOLE.assign(x=WHOLE.x.mask(GAPS))
COPIES = [
    WHOLE.assign(x=WHOLE.x + GAPS * np.random.default_rng(seed).normal(size=200))
    for seed in range(1, 5)
]
POOLED = mn.multinom(FORMULA, COPIES)


def long_frame(number, row=None):
    parts = [each.assign(**{number: m}) for m, each in enumerate([ORIGINAL, *COPIES])]
    parts = [each.assign(**{row: each.index + 1}) if row else each for each in parts]
    return pd.concat(parts, ignore_index=True)


def stata_mlong():
    long = long_frame("_mi_m", "_mi_id")
    return long[(long["_mi_m"] == 0) | GAPS[long["_mi_id"] - 1]]


@pytest.mark.parametrize(
    ("data", "column"),
    [
        (long_frame(".imp", ".id"), ".imp"),
        (long_frame(".imp", ".id").sample(frac=1, random_state=0), ".imp"),
        (long_frame(".imp", ".id")[200:], ".imp"),
        (long_frame("_mi_m", "_mi_id"), "_mi_m"),
        (stata_mlong(), "_mi_m"),
        (long_frame("Imputation_").replace({"Imputation_": {0: "Original data"}}), "Imputation_"),
        ([COPIES[0], *(each[::-1] for each in COPIES[1:])], None),
    ],
)
def test_every_form_gives_the_same_fit(data, column):
    fit = mn.multinom(FORMULA, data, imputations=column)
    assert_frame_equal(fit.tidy(), POOLED.tidy(), rtol=1e-7)
    assert fit.nobs == 200


def test_the_numbering_columns_are_no_predictors():
    long = long_frame(".imp", ".id")[[".imp", ".id", "y", "x", "g"]]
    assert_frame_equal(mn.multinom("y ~ .", long, imputations=".imp").params, POOLED.params)


def test_stacked_copies_are_not_taken_for_a_large_sample():
    long = long_frame(".imp")
    for subset in (None, ".imp > 0", long.z > 2):
        with refused("imputations="):
            mn.multinom(FORMULA, long, subset=subset)
    with refused("imputations="):
        mn.multinom(FORMULA, dd.from_pandas(long_frame("_Imputation_"), 2))
    assert mn.multinom(FORMULA, long, subset=".imp == 2").nobs == 200
    assert mn.multinom(FORMULA, long_frame(".imp"), imputations=False).nobs == 950


def test_one_design_serves_all_copies():
    stacked = pd.concat(COPIES).x
    knots = (
        f"knots = {stacked.median()!r}, Boundary.knots = c({stacked.min()!r}, {stacked.max()!r})"
    )
    alone = [mn.multinom(f"y ~ ns(x, {knots})".replace("np.float64", ""), c) for c in COPIES]
    pooled = mn.multinom("y ~ ns(x, 2)", COPIES)
    assert_allclose(flat_params(pooled), np.mean([flat_params(f) for f in alone], axis=0), 1e-7)


def test_effects_and_predictions_follow_rubins_rules():
    each = [mn.multinom(FORMULA, copy) for copy in COPIES]
    frames = [fit.marginal_effects() for fit in each]
    values, errors = (np.array([f[name] for f in frames]) for name in ("estimate", "std_error"))
    found = POOLED.marginal_effects()
    assert_allclose(found.estimate, values.mean(axis=0), atol=1e-9)
    assert_allclose(found.std_error**2, (errors**2).mean(0) + 1.25 * values.var(0, ddof=1), 1e-6)
    assert found.fmi.between(0, 1).all()
    assert_allclose(POOLED.predict(WHOLE), sum(fit.predict(WHOLE) for fit in each) / 4)


@pytest.mark.parametrize("options", [{}, {"method": "firth"}, {"cluster": "site"}])
def test_pool_is_the_fit_to_the_list(options):
    pooled = mn.pool([mn.multinom(FORMULA, copy, **options) for copy in COPIES])
    together = mn.multinom(FORMULA, COPIES, **options)
    for method in ("tidy", "anova", "marginal_effects"):
        assert_frame_equal(getattr(pooled, method)(), getattr(together, method)(), rtol=1e-6)


def test_equal_copies_give_the_complete_data_errors():
    for options in ({}, {"cluster": "site"}, {"sampling_weights": "w", "cluster": "site"}):
        pooled, plain = (mn.multinom("y ~ poly(x, 2)", d, **options) for d in ([WHOLE] * 3, WHOLE))
        assert_allclose(pooled.bse, plain.bse)


def test_separation_in_one_copy_is_not_averaged_away():
    empty = COPIES[1].assign(g=COPIES[1].g.mask((WHOLE.g == "c") & (WHOLE.y == "C"), "a"))
    with pytest.warns(mn.SeparationWarning, match="in imputation 2"):
        fit = mn.multinom(FORMULA, [COPIES[0], empty])
    assert np.isnan(fit.params.loc["gc", "C"]) and fit.estimable.to_numpy().sum() == 7


@pytest.mark.parametrize(
    ("formula", "second", "options", "words"),
    [
        ("y ~ ns(x, 3)", COPIES[1], {}, "knots"),
        ("y ~ scale(x)", COPIES[1], {}, "scaling"),
        (FORMULA, COPIES[1][1:], {}, "rows"),
        (FORMULA, COPIES[1], {"cluster": "site"}, "differ"),
        (FORMULA, COPIES[1], {"method": "firth"}, "differ"),
    ],
)
def test_pool_refuses_fits_that_differ(formula, second, options, words):
    fits = [quiet_fit(formula, COPIES[0]), quiet_fit(formula, second, **options)]
    with refused(words):
        mn.pool(fits)


@pytest.mark.parametrize(
    ("copies", "options", "words"),
    [
        (COPIES[:1], {}, "two imputations"),
        ([COPIES[0], COPIES[1][1:]], {}, "Imputation 2 has 199 rows"),
        ([COPIES[0], COPIES[1].drop(columns="z")], {}, "columns: 'z'"),
        ([COPIES[0], COPIES[1].set_axis(WHOLE.index + 1)], {}, "different rows"),
        ([COPIES[0], ORIGINAL], {}, "rows"),
        ([COPIES[0], COPIES[1].assign(site=WHOLE.site // 2)], {"cluster": "site"}, "cluster"),
        ([COPIES[0], COPIES[1].replace({"g": {"a": "b"}})], {}, "Imputation 2 doesn't determine"),
        (COPIES, {"ridge": 1}, "imputations"),
    ],
)
def test_copies_that_are_not_copies(copies, options, words):
    with refused(words):
        mn.multinom(FORMULA, copies, **options)

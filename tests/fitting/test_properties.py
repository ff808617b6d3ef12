"""What must not change a multinomial fit, beyond the common checks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import assert_same_fit, quiet_fit, simulate, with_empty_cell

FORMULA = "y ~ x * h + z + g"


def test_raw_powers_of_a_year_equal_orthogonal_ones():
    data = simulate().assign(year=lambda d: 1990 + d.site)
    raw = mn.multinom("y ~ year + I(year^2) + I(year^3)", data)
    orthogonal = mn.multinom("y ~ poly(year, 3)", data)
    assert_allclose(raw.llf, orthogonal.llf, rtol=1e-10)
    assert_allclose(raw.tvalues.iloc[-1], orthogonal.tvalues.iloc[-1], rtol=1e-6)
    for result in ("predict_interval", "marginal_effects"):
        ours, theirs = (getattr(fit, result)()["std_error"] for fit in (raw, orthogonal))
        assert_allclose(ours, theirs, rtol=1e-6)


def test_a_far_origin_changes_only_the_intercept():
    data = simulate()
    near, far = (mn.multinom("y ~ site + x", d) for d in (data, data.assign(site=data.site + 1e9)))
    assert_allclose(far.params.iloc[1:], near.params.iloc[1:], rtol=1e-9)
    assert_allclose(far.bse.iloc[1:], near.bse.iloc[1:], rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_weights_leaves_the_estimates(scale):
    data = with_empty_cell()
    plain, scaled = (
        quiet_fit(FORMULA, data, weights=data.w * s, cov_type="nonrobust") for s in (1, scale)
    )
    assert_allclose(scaled.tidy().estimate, plain.tidy().estimate, rtol=1e-7)
    assert_allclose(scaled.bse * np.sqrt(scale), plain.bse, rtol=1e-7)


@pytest.mark.parametrize("method", ["newton", "firth", "nnet", "gd"])
def test_counts_equal_rows(method):
    data = simulate()
    counts = pd.crosstab([data.g, data.h], data.y).reset_index()
    grouped = mn.multinom("cbind(A, B, C) ~ g + h", counts, method=method)
    assert_same_fit(grouped, mn.multinom("y ~ g + h", data, method=method), rtol=1e-6)
    assert grouped.nobs == len(data)


@pytest.mark.parametrize("method", ["newton", "firth", "gd"])
def test_an_offset_moves_its_coefficient_by_one(method):
    data = simulate(n_classes=2)
    plain, shifted = (mn.multinom(f, data, method=method) for f in ("y ~ x", "y ~ x + offset(x)"))
    assert_allclose(shifted.params["B"], plain.params["B"] - [0, 1], atol=1e-7)
    assert_allclose(shifted.marginal_effects().estimate, plain.marginal_effects().estimate, 1e-6)


def test_a_full_set_of_dummies_equals_an_intercept():
    data = simulate()
    for options in ({}, {"method": "firth"}, {"cov_type": "HC0"}):
        one, other = (mn.multinom(f, data, **options) for f in ("y ~ g + x", "y ~ 0 + g + x"))
        pd.testing.assert_frame_equal(one.glance(), other.glance())
        pd.testing.assert_frame_equal(one.merge_tests(), other.merge_tests())

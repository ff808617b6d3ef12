"""A lasso fit reads only the columns that it kept."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import multinomial as mn
from support import refused, simulate

DATA = simulate(600, seed=2).assign(noise=np.cos(np.arange(600)), many=np.arange(600) % 45)
FORMULA = "y ~ noise + factor(many) + x + g + noise:h + z"
FIT = mn.lasso(FORMULA, DATA, whole_terms=True, cv=None).at(0.05)
EXPECTED = special.softmax(FIT.model.exog @ FIT.softmax_params.to_numpy(), axis=1)
KEPT = DATA.drop(columns=["noise", "many", "h"])


@pytest.mark.parametrize(
    "data", [KEPT, DATA.assign(noise=np.nan, many=99, h="new"), DATA.assign(noise=1e9)]
)
def test_the_others_may_be_absent_missing_or_strange(data, tmp_path):
    FIT.save(path := tmp_path / "fit.json")
    for fit in (FIT, mn.load(path)):
        assert_allclose(fit.predict(data), EXPECTED)
        assert fit.evaluate(data).log_loss == pytest.approx(FIT.evaluate().log_loss)
    assert_allclose(FIT.recalibrate(data).predict(data), EXPECTED, atol=1e-8)


def test_a_kept_column_is_needed():
    with refused("no column 'x'"):
        FIT.predict(KEPT.drop(columns="x"))


def test_a_wide_factor_that_is_kept_stays_in_its_place():
    data = DATA.assign(y=DATA.y.mask(DATA.many < 3, "A"), noise=1.0)
    fit = mn.lasso("y ~ noise + factor(many) + x", data, cv=None).at(0.04)
    expected = special.softmax(fit.model.exog @ fit.softmax_params.to_numpy(), axis=1)
    assert fit.params.filter(like="many", axis=0).any(axis=None)
    assert_allclose(fit.predict(data.drop(columns="noise")), expected)


def test_a_fit_that_kept_nothing():
    fit = mn.lasso(FORMULA, DATA, cv=None).at(10)
    assert_allclose(fit.predict(DATA[["w"]][:2]), [DATA.y.value_counts(True).sort_index()] * 2)


def test_dask():
    frame = pytest.importorskip("dask.dataframe").from_pandas(KEPT, npartitions=2)
    assert_allclose(FIT.predict(frame).compute(), EXPECTED)

"""`compare`, `drop1`, `add1` and `step` test as `anova` does, where likelihood ratios fail."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import multinomial as mn
from multinomial.fitting import sparseness
from multinomial.fitting.refits import Refits
from support import quiet_fit, simulate

DATA = simulate(400)
KINDS = {
    "HC1": {"cov_type": "HC1"},
    "BRL": {"cluster": "site"},
    "CR2": {"cluster": "site", "cov_type": "CR2"},
    "survey": {"cluster": "site", "sampling_weights": "w", "cov_type": "linearized"},
    "bootstrap": {"cov_type": "bootstrap", "replications": 40},
    "imputations": {
        "data": [DATA.assign(x=DATA.x + np.sin(m * DATA.index) / 2) for m in (1, 2, 3)]
    },
}


def assert_same_tests(large, term, change):
    small, expected = large.update(change.format("-")), large.anova().loc[term]
    figures = [name for name in ("statistic", "df", "df_denom", "p_value") if name in expected]
    rows = [mn.compare(*each).iloc[1] for each in ((small, large), (large, small))]
    rows.append(large.drop1().loc[term])
    if "|" not in change:  # add1 adds to a choice model's first part
        rows.append(small.add1(change.format("+")).loc[term])
    for found in rows:
        assert_allclose(found[figures].astype(float), expected[figures].astype(float), rtol=1e-6)
        assert found.get("test") == expected.get("test")


@pytest.mark.parametrize("kind", KINDS)
def test_robust_errors_and_imputations(kind):
    fit = mn.multinom("y ~ x + z + g", **{"data": DATA} | KINDS[kind])
    assert_same_tests(fit, "g", ". ~ . {} g")
    found = fit.step(criterion="p", direction="backward", p_enter=0.01, p_remove=0.01)
    while (p_values := fit.anova().p_value).max() > 0.01:
        fit = fit.update(f". ~ . - {p_values.idxmax()}")
    assert list(found.params.index) == list(fit.params.index)
    assert_allclose(found.bse, fit.bse)


def test_a_smaller_model_that_ties_or_holds_coefficients():
    large = mn.multinom("y ~ x + z", DATA, cov_type="HC0")
    for formula, hypothesis in [
        ("y ~ I(x + z)", "B:x = B:z, C:x = C:z"),
        ("y ~ x + offset(cbind(0, z, z))", "B:z = 1, C:z = 1"),
    ]:
        found = mn.compare(mn.multinom(formula, DATA, cov_type="HC0"), large).iloc[1]
        assert found.statistic == pytest.approx(large.wald_test(hypothesis).statistic.item())


def test_a_term_that_adds_nothing_has_no_test():
    fit = quiet_fit("y ~ x + twice + z", DATA.assign(twice=2 * DATA.x), cluster="site")
    assert fit.drop1().p_value.notna().to_dict() == {
        "<none>": False,
        "x": False,
        "twice": False,
        "z": True,
    }


def test_fits_with_different_kinds_of_error_get_no_test():
    found = mn.compare(mn.multinom("y ~ x", DATA), mn.multinom("y ~ x + z", DATA, cluster="site"))
    assert np.isnan(found.p_value[1]) and "model-based" in found.note[1]


@pytest.mark.parametrize("model", ["multinomial", "ordinal", "choice"])
@pytest.mark.filterwarnings("ignore::multinomial.MultinomialWarning")
def test_sparse_data(model):
    data = simulate(480, 6).assign(f=lambda d: (d.index % 40).astype("category"))
    if model == "multinomial":
        fit = mn.multinom("y ~ x + f", data)
    elif model == "ordinal":
        fit = mn.ordinal("y ~ x + f", data.assign(y=(data.z > 4.4) * data.w))
    else:
        offers = data.reset_index().merge(pd.DataFrame({"option": list("ABCDEF")}), how="cross")
        offers = offers.assign(y=offers.y == offers.option, x=np.sin(offers.index))
        fit = mn.choice("y ~ x | f", offers, case="index", alternative="option")
    assert "score" in fit.anova().test["f"]
    assert_same_tests(fit, "f", ". ~ . | . {} f" if model == "choice" else ". ~ . {} f")


def test_the_sparse_test_of_one_factor_is_pearsons():
    """It has the factor (n - 1) / n, which gives it the right mean given the margins."""
    data = simulate(120, 4).assign(f=lambda d: (d.index % 30).astype("category"))
    found = mn.compare(quiet_fit("y ~ 1", data), quiet_fit("y ~ f", data)).iloc[1]
    table = data.groupby(["f", "y"], observed=False).size().unstack()
    expected = sm.stats.Table(table, shift_zeros=False).test_nominal_association()
    assert_allclose([found.statistic, found.df], [expected.statistic * 119 / 120, expected.df])


def test_a_sample_of_the_rows_gives_williams_correction(monkeypatch):
    """Williams (1976), for a table with a few rare levels."""
    data = simulate(3000, 8).assign(f=lambda d: np.floor(2 * d.x).astype("category"))
    refits, table = quiet_fit("y ~ f", data)._analysis.refits(), pd.crosstab(data.f, data.y)
    rows, columns = ((3000 / table.sum(axis=axis)).sum() - 1 for axis in (1, 0))
    null = refits.without(np.arange(len(table)) == 0)
    for work, tolerance in ((2**28, 1e-6), (0, 0.01)):
        monkeypatch.setattr(sparseness, "_MOST_WORK", work)
        refits = Refits(refits.fit, refits.sample)
        found = refits.sparseness.excess(refits.unrestricted, null)
        assert found == pytest.approx(rows * columns / (6 * 3000), rel=tolerance)

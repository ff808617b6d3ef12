"""Converged fits against VGAM, glm and Stata."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import load, reference, refused


@pytest.mark.parametrize("method", ["newton", "gd"])
@pytest.mark.parametrize("case", reference("exact"), ids=lambda case: case["formula"])
def test_matches_vglm(case, method):
    fit = mn.multinom(case["formula"], load(case["data"]), method=method, **dict(case["options"]))
    assert list(fit.params.index) == case["terms"]
    assert np.abs((fit.params.to_numpy() - case["coef"]) / case["se"]).max() < 1e-6
    assert_allclose(fit.bse, case["se"], rtol=1e-6)
    assert_allclose(fit.llf, case["llf"], rtol=1e-10)
    assert_allclose(fit.predict().head(5), case["fitted"], rtol=1e-6)


def test_matches_stata_on_anes96():
    import statsmodels.api as sm
    from statsmodels.discrete.tests.results.results_discrete import Anes

    stata, data = Anes.mnlogit_basezero, sm.datasets.anes96.load_pandas()
    fit = mn.MultinomialLogit(data.endog, sm.add_constant(data.exog, prepend=False)).fit()
    assert np.abs((fit.params.to_numpy() - stata.params) / stata.bse).max() < 1e-6
    assert_allclose(fit.bse, stata.bse, rtol=1e-6)
    assert_allclose(fit.tvalues, stata.z, atol=1e-5)
    assert_allclose(fit.pvalues, stata.pvalues, atol=1e-5)
    assert_allclose(fit.conf_int(), stata.conf_int.reshape(-1, 2), atol=1e-5)
    for name in "llf llnull llr llr_pvalue prsquared aic bic nobs df_model df_resid".split():
        assert_allclose(getattr(fit, name), getattr(stata, name), rtol=1e-6, err_msg=name)


def test_offsets_enter_the_model_and_its_null():
    expected = reference("exact_special")["offset"]
    fit = mn.multinom("vote ~ age + offset(cbind(0, Blair / 2, Kennedy / 3))", load("BEPS"))
    assert_allclose(fit.params, expected["coef"], rtol=1e-7)
    assert_allclose([fit.llf, fit.llnull], [expected["llf"], expected["llnull"]], rtol=1e-10)
    assert_allclose(fit.relevel("Labour").predict(load("BEPS")), fit.predict())


def test_later_collinear_columns_are_aliased_as_in_glm():
    expected = reference("exact_special")["aliased"]
    formula = "gender ~ age + I(2 * age + 1) + Blair + Hague + I(Blair - Hague) + Europe"
    with pytest.warns(mn.MultinomialWarning, match=r"I\(2 \* age \+ 1\) and I\(Blair - Hague\)"):
        fit = mn.multinom(formula, load("BEPS"))
    assert_allclose(fit.params["male"], np.array(expected["coef"], float), rtol=1e-7)
    assert_allclose(fit.bse["male"], np.array(expected["se"], float), rtol=1e-6)
    assert_allclose(fit.aic, expected["aic"])
    assert fit.df_model == 4
    assert "aliased" in str(fit.summary())


def test_running_out_of_iterations_is_an_error():
    with refused("did not converge"):
        mn.multinom("vote ~ age + statusquo", load("Chile"), maxiter=1)

"""The numbers of a fit, with their labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multinomial.checks.diagnostics import pseudo_r_squared
from multinomial.errors import check_choice
from multinomial.estimators.fit import Fit
from multinomial.inference.coefficients import Coefficients, coefficient_frame, exponentiated
from multinomial.inference.model_tests import against_null
from multinomial.inference.profile import profile_intervals
from multinomial.numerics import Array
from multinomial.separation.explanation import Separation, describe_separation


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Coefficients and fit statistics. Frames are p x (K-1): terms by outcomes."""

    _fitted: Fit

    @cached_property
    def _coefficients(self) -> Coefficients:
        return Coefficients.of(self._fitted, self._fitted.baseline)

    @cached_property
    def _null_test(self) -> dict[str, float]:
        return against_null(self._fitted)

    def _wide(self, values: Array) -> pd.DataFrame:
        sample = self._fitted.sample
        outcomes = pd.Index([sample.classes[k] for k in self._fitted.others], tupleize_cols=False)
        return pd.DataFrame(values.T, list(sample.design.names), outcomes, copy=True)

    @property
    def classes(self) -> list[Any]:
        """The K class labels, in their own order and type."""
        return list(self._fitted.sample.classes)

    @property
    def baseline(self) -> Any:
        """The class that the others are compared with."""
        return self.classes[self._fitted.baseline]

    @cached_property
    def separation(self) -> Separation | None:
        """Why some coefficients have no finite estimate, or None if all have one."""
        return describe_separation(self._fitted)

    @property
    def params(self) -> pd.DataFrame:
        """Log-odds coefficients; NaN where the data don't determine one."""
        return self._wide(self._coefficients.values)

    @property
    def bse(self) -> pd.DataFrame:
        """Standard errors: infinite under separation, NaN if aliased or with ridge."""
        return self._wide(self._coefficients.errors)

    @property
    def tvalues(self) -> pd.DataFrame:
        """z statistics."""
        return self._wide(self._coefficients.columns(0.05)["statistic"])

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided p-values of the z statistics."""
        return self._wide(self._coefficients.columns(0.05)["p_value"])

    @property
    def estimable(self) -> pd.DataFrame:
        """Whether the data determine each coefficient."""
        return self._wide(self._coefficients.estimable)

    @property
    def softmax_params(self) -> pd.DataFrame:
        """The log-linear form: p x K weights that sum to zero over the classes."""
        fitted = self._fitted
        estimate, terms = fitted.estimate, list(fitted.sample.design.names)
        weights = estimate.coef - estimate.coef.mean(axis=0)
        if fitted.audit is None:
            weights[estimate.diverges(None) | fitted.unidentified_columns()] = np.nan
        return pd.DataFrame(weights.T, terms, fitted.labels)

    @property
    def llf(self) -> float:
        """The log-likelihood, without Firth's or the ridge penalty."""
        return float(self._fitted.estimate.llf)

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model, on the same rows."""
        return self._fitted.llnull

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null; NaN where it isn't valid."""
        valid = self._fitted.has_likelihood_ratios
        return (self._null_test["statistic"] if self.df_model else 0.0) if valid else np.nan

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`."""
        return self._null_test["p_value"] if self._fitted.has_likelihood_ratios else np.nan

    @property
    def prsquared(self) -> float:
        """McFadden's R². `glance` also has Cox and Snell's, and Nagelkerke's."""
        return pseudo_r_squared(self._fitted)["mcfadden"]

    @property
    def deviance(self) -> float:
        """Minus twice `llf`."""
        return -2 * self.llf

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN for clustered or survey data."""
        return self._fitted.criterion("aic")

    @property
    def bic(self) -> float:
        """Schwarz's criterion; NaN for clustered or survey data."""
        return self._fitted.criterion("bic")

    @property
    def nobs(self) -> int | float:
        """The number of observations. Frequency weights and counts count in full."""
        return self._fitted.sample.nobs

    @property
    def df_model(self) -> int | float:
        """The number of coefficients beyond the null's; with ridge, the effective number."""
        return self._fitted.df_model

    @property
    def df_resid(self) -> int | float:
        """`nobs` less the number of coefficients."""
        return self.nobs - self._fitted.n_params

    @property
    def effective_df(self) -> int | float:
        """The number of coefficients, intercepts included; with ridge, the effective number."""
        return self._fitted.n_params

    @property
    def converged(self) -> bool:
        """False only where `method="nnet"` was cut off: other methods raise an error."""
        return self._fitted.estimate.converged

    @property
    def method(self) -> str:
        """The fitting method."""
        return self._fitted.options.method

    @property
    def cov_type(self) -> str:
        """One of "nonrobust", "HC0", "HC1", "cluster" and "survey"."""
        return self._fitted.cov_type

    @property
    def ridge(self) -> float:
        """The ridge penalty, as given or as cross-validation chose it; 0 for none."""
        return self._fitted.ridge

    @property
    def ridge_search(self) -> pd.DataFrame | None:
        """With `ridge="cv"`, the held-out log-loss of each penalty tried."""
        search = self._fitted.ridge_search
        return None if search is None else search.copy()

    @property
    def loss_history(self) -> pd.Series:
        """The objective per observation at each step: the cross-entropy and any penalty."""
        losses = -np.array(self._fitted.estimate.history) / self.nobs
        return pd.Series(losses, name="loss").rename_axis("iteration")

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the coefficients, indexed by (outcome, term).

        Returns
        -------
        DataFrame
            Equation by equation. A coefficient that isn't estimable has NaN covariances.
        """
        fitted, errors = self._fitted, self._coefficients.errors.ravel()
        matrix = np.full((len(errors), len(errors)), np.nan)
        if fitted.covariance is not None:
            matrix = fitted.covariance.of_coefficients(fitted.baseline)
        lost = np.flatnonzero(~np.isfinite(errors))
        matrix[lost] = matrix[:, lost] = np.nan
        matrix[lost, lost] = errors[lost]
        index = self.conf_int().index
        return pd.DataFrame(matrix, index, index)

    def tidy(
        self, alpha: float = 0.05, exponentiate: bool = False, method: str = "wald"
    ) -> pd.DataFrame:
        """Return one row per coefficient.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - alpha.
        exponentiate : bool
            Give odds ratios. `std_error` stays on the log-odds scale.
        method : {"wald", "profile"}
            How the intervals are made. Tests are always z-tests.

        Returns
        -------
        DataFrame
            outcome, term, estimate, std_error, statistic, p_value, conf_low, conf_high.
            The estimate is NaN where the data don't determine it.
        """
        check_choice("method", method, ["wald", "profile"])
        frame = coefficient_frame(self._fitted, self._fitted.baseline, alpha)
        if method == "profile":
            frame[["conf_low", "conf_high"]] = profile_intervals(self._fitted, alpha)
        return exponentiated(frame) if exponentiate else frame

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Return confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - alpha.
        method : {"wald", "profile"}
            A profile interval is one-sided where separated data bound one side.

        Returns
        -------
        DataFrame
            conf_low and conf_high, indexed by (outcome, term).
        """
        frame = self.tidy(alpha, method=method).set_index(["outcome", "term"])
        return frame[["conf_low", "conf_high"]]

    def odds_ratios(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Return odds ratios, which Stata calls relative-risk ratios.

        Parameters
        ----------
        alpha, method
            As for `conf_int`.

        Returns
        -------
        DataFrame
            estimate, conf_low, conf_high and p_value, indexed by (outcome, term).
        """
        frame = self.tidy(alpha, True, method).set_index(["outcome", "term"])
        return frame[["estimate", "conf_low", "conf_high", "p_value"]]

    def glance(self) -> pd.DataFrame:
        """Return the fit statistics in one row.

        Returns
        -------
        DataFrame
            `statistic`, `df` and `p_value` test the model against the null: by likelihood
            ratio where that is valid, and otherwise by Wald.
        """
        scalars = "nobs df_model df_resid llf llnull deviance aic bic".split()
        r_squared = {f"r2_{name}": value for name, value in pseudo_r_squared(self._fitted).items()}
        row = {name: getattr(self, name) for name in scalars} | self._null_test | r_squared
        return pd.DataFrame([row | {"converged": self.converged}])

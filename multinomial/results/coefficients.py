"""The numbers of a fit, with their labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multinomial.inference import statistics
from multinomial.inference.analysis import Analysis
from multinomial.inference.coefficients import (
    centred_coefficients,
    relevelled,
    shown_figures,
    tidy,
)
from multinomial.inference.intervals import estimate
from multinomial.inference.model_tests import null_test
from multinomial.inference.variances.delta import ModelBased
from multinomial.inference.watching import methods_show_progress
from multinomial.keywords import methods_take_synonyms
from multinomial.numerics import Array
from multinomial.output.descriptions import finished_frame
from multinomial.results.attributes import properties_may_be_absent
from multinomial.separation.explanation import Separation


@properties_may_be_absent
@methods_show_progress
@methods_take_synonyms
@dataclass(frozen=True, eq=False, repr=False)
class Coefficients:
    """Coefficients and fit statistics. Frames are p x (K-1): terms by outcomes.

    An ordinal model has a Series in their place, with a value for each parameter.
    """

    _analysis: Analysis

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return estimate(self._analysis, relevelled(self._analysis.fit.baseline), 0.05)

    def _wide(self, values: Array) -> Any:
        parameters = self._analysis.fit.parameters
        if parameters.is_ordered:
            return pd.Series(values, parameters.names, copy=True)
        by_term = values.reshape(-1, len(parameters.columns)).T
        return pd.DataFrame(by_term, list(parameters.columns), parameters.outcomes, copy=True)

    def _shown(self, name: str) -> pd.DataFrame:
        if self._analysis.fit.approximate:
            return self._wide(shown_figures(self._analysis)[name == "std_error"])
        return self._wide(self._columns[name])

    @property
    def classes(self) -> list[Any]:
        """The K class labels, in their own order and type."""
        return list(self._analysis.spec.classes)

    @property
    def baseline(self) -> Any:
        """The class that the others are compared with."""
        return self.classes[self._analysis.fit.baseline]

    @property
    def separation(self) -> Separation | None:
        """Why some coefficients have no finite estimate, or None if all have one."""
        return statistics.separation(self._analysis)

    @property
    def params(self) -> pd.DataFrame:
        """Log-odds coefficients; NaN where the data don't determine one."""
        return self._shown("estimate")

    @property
    def bse(self) -> pd.DataFrame:
        """Standard errors: infinite under separation, NaN if aliased or with ridge."""
        return self._shown("std_error")

    @property
    def tvalues(self) -> pd.DataFrame:
        """z or t statistics."""
        return self._wide(self._columns["statistic"])

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided p-values of `tvalues`."""
        return self._wide(self._columns["p_value"])

    @property
    def estimable(self) -> pd.DataFrame:
        """Whether the data determine each coefficient."""
        return self._wide(~np.isnan(self._columns["estimate"]))

    @property
    def softmax_params(self) -> pd.DataFrame:
        """The log-linear form: p x K weights that sum to zero over the classes."""
        spec = self._analysis.spec
        weights = self._analysis.mean(lambda copy: centred_coefficients(copy.fit))
        return pd.DataFrame(weights.T, list(spec.design.names), spec.labels)

    @property
    def llf(self) -> float:
        """The log-likelihood, without Firth's or the ridge penalty."""
        return statistics.log_likelihood(self._analysis)

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model, on the same rows."""
        return statistics.null_log_likelihood(self._analysis)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null; NaN where it isn't valid."""
        if not self._analysis.has_likelihood_ratios or self._analysis.fit.n_random:
            return np.nan
        return null_test(self._analysis).row["statistic"] if self.df_model else 0.0

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`."""
        return np.nan if np.isnan(self.llr) else null_test(self._analysis).p_value

    @property
    def prsquared(self) -> float:
        """McFadden's R². `glance` also has Cox and Snell's, and Nagelkerke's."""
        return statistics.pseudo_r_squared(self._analysis)["mcfadden"]

    @property
    def deviance(self) -> float:
        """Minus twice `llf`."""
        return -2 * self.llf

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN for clustered, survey or imputed data."""
        return statistics.information_criterion(self._analysis, "aic")

    @property
    def bic(self) -> float:
        """Schwarz's criterion; NaN for clustered or survey data."""
        return statistics.information_criterion(self._analysis, "bic")

    @property
    def nobs(self) -> int | float:
        """The number of observations. Frequency weights and counts count in full."""
        return self._analysis.spec.nobs

    @property
    def df_model(self) -> int | float:
        """The number of coefficients beyond the null's; with ridge, the effective number."""
        return statistics.df_model(self._analysis)

    @property
    def df_resid(self) -> int | float:
        """`nobs` less the number of coefficients."""
        return self.nobs - statistics.n_parameters(self._analysis)

    @property
    def effective_df(self) -> int | float:
        """The number of coefficients, intercepts included; with ridge, the effective number."""
        return statistics.n_parameters(self._analysis)

    @property
    def converged(self) -> bool:
        """False only where `method="nnet"` was cut off: other methods raise an error."""
        return self._analysis.fit.solution.converged

    @property
    def method(self) -> str:
        """The fitting method."""
        return self._analysis.fit.options.method

    @property
    def cov_type(self) -> str:
        """The kind of standard error, such as "nonrobust", "CR2" or "survey"."""
        return self._analysis.variance.cov_type

    @property
    def ridge(self) -> float:
        """The ridge penalty, as given or as cross-validation chose it; 0 for none."""
        return self._analysis.fit.ridge

    @property
    def ridge_search(self) -> pd.DataFrame | None:
        """With `ridge="cv"`, the held-out log-loss of each penalty tried."""
        search = self._analysis.fit.ridge_search
        return None if search is None else search.copy()

    @property
    def penalty(self) -> float:
        """The lasso's penalty, as given or as cross-validation chose it; 0 for none."""
        return self._analysis.fit.penalty

    @property
    def loss_history(self) -> pd.Series:
        """The objective per observation at each step: the cross-entropy and any penalty."""
        losses = -np.array(self._analysis.fit.solution.history) / self.nobs
        return pd.Series(losses, name="loss").rename_axis("iteration")

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the coefficients, indexed by (outcome, term).

        Returns
        -------
        DataFrame
            Equation by equation. A coefficient that isn't estimable has NaN covariances.
        """
        analysis, errors = self._analysis, self.bse.to_numpy().T.ravel()
        variance = ModelBased() if analysis.fit.approximate else analysis.variance
        matrix = variance.covariance(analysis, relevelled(analysis.fit.baseline))[1]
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
        method : {"wald", "profile", "percentile"}
            How the intervals are made. Tests are always Wald's.

        Returns
        -------
        DataFrame
            outcome, term, estimate, std_error, statistic, df, p_value, conf_low, conf_high.
            `df` is infinite for a z-test. If any figure is missing, `status` says why.
        """
        frame = tidy(self._analysis, alpha, exponentiate, method)
        return finished_frame(
            frame, self._analysis, "or" if exponentiate else "coef", alpha, method=method
        )

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Return confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - alpha.
        method : {"wald", "profile", "percentile"}
            A profile interval is one-sided where separated data bound one side. Percentiles
            need `cov_type="bootstrap"`.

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
        r_squared = {
            f"r2_{name}": value
            for name, value in statistics.pseudo_r_squared(self._analysis).items()
        }
        row = (
            {name: getattr(self, name) for name in scalars}
            | null_test(self._analysis).row
            | r_squared
        )
        return pd.DataFrame([row | {"converged": self.converged}])

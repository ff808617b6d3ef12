"""The numbers of a fit, with their labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from multinomial.fitting.separation.explanation import Separation
from multinomial.inference import statistics
from multinomial.inference.analysis import Analysis
from multinomial.inference.coefficients import (
    coefficient_columns,
    parameter_covariance,
    shown_figures,
    tidy,
)
from multinomial.inference.model_tests import has_null_ratio, null_ratio, null_test
from multinomial.models.penalties import Lasso, Ridge
from multinomial.numerics import Array
from multinomial.output.descriptions import finished_frame
from multinomial.results.members import ShowsWhatApplies, public_methods

# A frame of terms by outcomes for a multinomial model, and otherwise a Series.
Labelled = TypeVar("Labelled", pd.DataFrame, pd.Series)
IntervalMethod: TypeAlias = Literal["wald", "profile", "percentile"]


@public_methods
@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(ShowsWhatApplies, Generic[Labelled]):
    """Coefficients and fit statistics."""

    _analysis: Analysis

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return coefficient_columns(self._analysis, self._analysis.fit, 0.05)

    @property
    def _kinds(self) -> list[str]:
        return self._analysis.fit.kinds

    @cached_property
    def _shown(self) -> tuple[Array, Array]:
        return shown_figures(self._analysis, self._columns)

    def _wide(self, values: Array) -> Labelled:
        return self._analysis.fit.parameters.labelled(values)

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
    def params(self) -> Labelled:
        """The estimates; NaN where the data don't determine one."""
        return self._wide(self._shown[0])

    @property
    def bse(self) -> Labelled:
        """Standard errors: infinite under separation, NaN if aliased or with ridge."""
        return self._wide(self._shown[1])

    @property
    def tvalues(self) -> Labelled:
        """z or t statistics."""
        return self._wide(self._columns["statistic"])

    @property
    def pvalues(self) -> Labelled:
        """Two-sided p-values of `tvalues`."""
        return self._wide(self._columns["p_value"])

    @property
    def estimable(self) -> Labelled:
        """Whether the data determine each coefficient."""
        return self._wide(~np.isnan(self._columns["estimate"]))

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
        if not has_null_ratio(self._analysis):
            return np.nan
        return null_ratio(self._analysis).row["statistic"] if self.df_model else 0.0

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`."""
        return np.nan if np.isnan(self.llr) else null_ratio(self._analysis).p_value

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
        return self._analysis.fit.settings.method

    @property
    def cov_type(self) -> str:
        """The kind of standard error, such as "nonrobust", "BRL" or "quasi"."""
        return self._analysis.variance.cov_type

    def _strength(self, kind: type) -> float:
        penalty = self._analysis.fit.model.penalty
        return penalty.strength * isinstance(penalty, kind)

    @property
    def ridge(self) -> float:
        """The ridge penalty, as given or as cross-validation chose it; 0 for none."""
        return self._strength(Ridge)

    @property
    def ridge_search(self) -> pd.DataFrame | None:
        """With `ridge="cv"`, the held-out log-loss of each penalty tried."""
        search = getattr(self._analysis.fit.model.penalty, "search", None)
        return None if search is None else search.copy()

    @property
    def penalty(self) -> float:
        """The lasso's penalty, as given or as cross-validation chose it; 0 for none."""
        return self._strength(Lasso)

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
        index = pd.MultiIndex.from_frame(pd.DataFrame(self._analysis.fit.parameters.keys))
        return pd.DataFrame(parameter_covariance(self._analysis), index, index)

    def tidy(
        self, alpha: float = 0.05, exponentiate: bool = False, method: IntervalMethod = "wald"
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

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.tidy().query("term == 'age'").estimate.round(4).tolist()
        [-0.001, 0.004]
        """
        frame = tidy(self._analysis, alpha, exponentiate, method)
        return finished_frame(
            frame, self._analysis, "or" if exponentiate else "coef", alpha, method=method
        )

    def conf_int(self, alpha: float = 0.05, method: IntervalMethod = "wald") -> pd.DataFrame:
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

        References
        ----------
        Venzon and Moolgavkar (1988), *Applied Statistics* 37, 87-94.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.conf_int(method="profile").loc[("Republican", "age")].round(4).tolist()
        [-0.0052, 0.0132]
        """
        frame = self.tidy(alpha, method=method).set_index(["outcome", "term"])
        return frame[["conf_low", "conf_high"]]

    def odds_ratios(self, alpha: float = 0.05, method: IntervalMethod = "wald") -> pd.DataFrame:
        """Return odds ratios, which Stata calls relative-risk ratios.

        Parameters
        ----------
        alpha, method
            As for `conf_int`.

        Returns
        -------
        DataFrame
            estimate, conf_low, conf_high and p_value, indexed by (outcome, term).

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.odds_ratios().loc[("Republican", "educationdegree")].round(2).tolist()
        [1.77, 1.25, 2.51, 0.0]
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

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.glance().r2_mcfadden.round(3).item()
        0.007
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

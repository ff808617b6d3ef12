"""Figures of a whole fit. Those that need the rows are computed once, and saved with it."""

from dataclasses import replace

import numpy as np

from multinomial.data.sample import RowsNotStored
from multinomial.fitting.refits import null_maximum
from multinomial.fitting.separation.estimability import Estimability, boundary_cells
from multinomial.fitting.separation.explanation import Separation, describe_separation
from multinomial.inference.analysis import Analysis, statistic
from multinomial.numerics import Array


def log_likelihood(analysis: Analysis) -> float:
    return float(analysis.mean(lambda copy: copy.fit.solution.llf))


@statistic
def null_log_likelihood(analysis: Analysis) -> float:
    """Return the log-likelihood with only intercepts and the offsets."""
    if not analysis.fit.supports("R²"):
        return np.nan  # it would take another fit, and R² has no agreed meaning here
    if len(analysis.copies) > 1:
        return float(analysis.mean(null_log_likelihood))
    return null_maximum(analysis.fit, analysis.rows)


@statistic
def n_parameters(analysis: Analysis) -> int | float:
    """Return the number of free parameters; for ridge, the effective number."""
    fit = analysis.fit.exact
    model, likelihood = fit.model, lambda: fit.likelihood(analysis.sample)
    return (
        model.penalty.n_parameters(model.predictor, fit.solution.theta, likelihood)
        + model.mixing.n_estimated
    )


def df_model(analysis: Analysis) -> int | float:
    model = analysis.fit.exact.model
    n_constants = 0 if (constants := model.predictor.constants) is None else constants.shape[1]
    return n_parameters(analysis) - model.mixing.n_estimated - n_constants


def aliased_parameters(analysis: Analysis) -> Array:
    """Mark those that are aliased in any imputation."""
    return np.any([copy.fit.exact.reporter.aliased for copy in analysis.copies], axis=0)


@statistic
def separation(analysis: Analysis) -> Separation | None:
    """Describe the separation, or that of the first imputation that has any."""
    for number, copy in enumerate(copies := analysis.copies, start=1):
        if copy.fit.solution.limit is not None:
            found = describe_separation(copy.fit, copy.sample)
            causes = tuple(f"{cause} in imputation {number}" for cause in found.causes)
            return replace(found, causes=causes) if len(copies) > 1 else found
    return None


def information_criterion(analysis: Analysis, name: str) -> float:
    """Return AIC or BIC, or NaN where the likelihood is not that of the data, or for the lasso."""
    fit = analysis.fit
    if (
        not (analysis.variance.information_criteria and fit.model.penalty.has_criteria)
        or fit.crossing
    ):
        return np.nan
    return criteria_of(log_likelihood(analysis), n_parameters(analysis), analysis.spec.nobs)[name]


def criteria_of(llf: float, n_params: float, nobs: float) -> dict[str, float]:
    aic, bic = (float(-2 * llf + price * n_params) for price in (2, np.log(nobs)))
    return {"n_params": n_params, "deviance": -2 * llf, "aic": aic, "bic": bic}


def fit_statistics(analysis: Analysis) -> dict[str, float]:
    criteria = {name: information_criterion(analysis, name) for name in ("aic", "bic")}
    return {
        "n_params": n_parameters(analysis),
        "deviance": -2 * log_likelihood(analysis),
        **criteria,
    }


def has_slow_df(analysis: Analysis) -> bool:
    """Say whether a ridge fit's effective df would take far longer than the fit did."""
    return analysis.fit.model.penalty.is_slow_to_count(analysis.fit.model.predictor)


def unasked_statistics(analysis: Analysis) -> dict[str, float]:
    """Return the figures of fit that output shows by default. Slow ones are NaN."""
    if has_slow_df(analysis):
        return criteria_of(log_likelihood(analysis), np.nan, analysis.spec.nobs)
    return fit_statistics(analysis)


def pseudo_r_squared(analysis: Analysis) -> dict[str, float]:
    llf, llnull, nobs = log_likelihood(analysis), null_log_likelihood(analysis), analysis.spec.nobs
    if not analysis.fit.supports("Cox and Snell's R²"):
        nobs = np.nan
    cox_snell = float(-np.expm1(2 * (llnull - llf) / nobs))
    return {
        "mcfadden": 1 - llf / llnull,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / float(-np.expm1(2 * llnull / nobs)),
    }


@statistic
def separating_cells(analysis: Analysis) -> Array | None:
    limit = analysis.fit.solution.limit
    return (
        None
        if limit is None
        else boundary_cells(analysis.fit.exact.likelihood(analysis.sample), limit)
    )


def estimability_of(analysis: Analysis) -> Estimability:
    try:
        return Estimability(analysis.fit, separating_cells(analysis))
    except RowsNotStored:
        return Estimability(analysis.fit, np.empty((0, 0)))

"""Figures of a whole fit. Those that need the rows are computed once, and saved with it."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from multinomial import limits
from multinomial.data.sample import RowsNotStored
from multinomial.estimators.fit import Fit
from multinomial.estimators.maximum import maximum_likelihood, null_start
from multinomial.estimators.ridge import effective_df, ridge_penalty
from multinomial.families.likelihood import Likelihood
from multinomial.inference.analysis import Analysis, statistic
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.covariance import invert
from multinomial.numerics.rows import Block
from multinomial.separation.estimability import Estimability, boundary_cells
from multinomial.separation.explanation import Separation, describe_separation

MOST_FOR_QUICK_DF = 1000


def log_likelihood(analysis: Analysis) -> float:
    return float(analysis.mean(lambda copy: copy.fit.solution.llf))


@statistic
def null_log_likelihood(analysis: Analysis) -> float:
    """Return the log-likelihood with only intercepts and the offsets."""
    if analysis.fit.solution.random is not None:
        return np.nan  # it would take another fit, and R² has no agreed meaning here
    if len(analysis.copies) > 1:
        return float(analysis.mean(null_log_likelihood))
    totals = analysis.spec.class_totals
    if not analysis.spec.recipe.offset.nodes:
        return float(special.xlogy(totals, totals / totals.sum()).sum())

    def constant_only(block: Block) -> Block:
        return replace(block, x=Columns(np.ones((1, len(block.totals)))))

    rows = analysis.sample.blocks().map(constant_only).cache()
    null = Likelihood(rows, len(totals), 1, analysis.fit.family)
    return maximum_likelihood(null, null_start(null, np.ones(1)))[0].point.value


@statistic
def n_parameters(analysis: Analysis) -> int | float:
    """Return the number of free coefficients; for ridge, the effective number."""
    fit, basis = analysis.fit, analysis.fit.solution.basis
    if fit.penalty:
        # A column's distinct values over the classes, less one, whatever the baseline.
        slopes = np.delete(fit.solution.coef, fit.spec.intercept_at or 0, axis=1)
        return fit.n_classes - 1 + int(np.count_nonzero(np.diff(np.sort(slopes, axis=0), axis=0)))
    size = (fit.n_classes - 1) * basis.width - fit.n_fixed + fit.n_random
    if not fit.ridge:
        return size
    if size > limits.COEFFICIENTS:
        return np.nan  # it needs the whole information matrix
    penalty = ridge_penalty(analysis.likelihood(), basis, fit.spec.intercept_at, fit.ridge)
    return effective_df(penalty, fit.solution.working)


def df_model(analysis: Analysis) -> int | float:
    fit = analysis.fit
    n_intercepts = (fit.n_classes - 1) * fit.has_constant
    if n_intercepts and fit.restriction is not None:
        intercepts = np.kron(np.eye(n_intercepts), np.asarray(fit.solution.basis.constant))
        n_intercepts -= int(np.linalg.matrix_rank(intercepts @ fit.restriction.fixed, 1e-8))
    return n_parameters(analysis) - fit.n_random - n_intercepts


@statistic
def separation(analysis: Analysis) -> Separation | None:
    """Describe the separation, or that of the first imputation that has any."""
    for number, copy in enumerate(copies := analysis.copies, start=1):
        if copy.fit.solution.limit is not None:
            found = describe_separation(copy.fit.solution, copy.sample)
            if copy.fit.options.kind or copy.fit.restriction or copy.fit.n_random:
                found = replace(found, advice="Merge sparse levels or classes, or drop the term.")
            causes = tuple(f"{cause} in imputation {number}" for cause in found.causes)
            return replace(found, causes=causes) if len(copies) > 1 else found
    return None


def with_expected_counts(fit: Fit, block: Block) -> Block:
    """Make a working block's information the expected one, where the observed one differs much.

    A cumulative model's observed information puts a rare class's whole gap on its few rows.
    """
    if not fit.family.can_cross:
        return block
    expected = fit.family(block.linear(fit.solution.working)).probabilities * block.totals
    return replace(block, counts=np.where(np.isnan(expected), block.counts, expected))


def expected_covariance(analysis: Analysis) -> Array:
    """Return the inverse of that information, on which leverages rest."""
    fit, limit = analysis.fit, analysis.fit.solution.limit
    if not fit.family.can_cross:
        return analysis.model_covariance.matrix
    likelihood = analysis.likelihood()
    rows = (likelihood if limit is None else likelihood.limited(limit)).rows
    expected = replace(likelihood, rows=rows.map(partial(with_expected_counts, fit)))
    information = expected.at(fit.solution.working, curvature=True).curvature
    return invert(information, likelihood.holding(None if limit is None else limit.null))


def information_criterion(analysis: Analysis, name: str) -> float:
    """Return AIC or BIC, or NaN where the likelihood is not that of the data, or for the lasso."""
    if not analysis.variance.information_criteria or analysis.fit.penalty or analysis.fit.crossing:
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
    return bool(analysis.fit.ridge) and len(analysis.fit.solution.working) > MOST_FOR_QUICK_DF


def unasked_statistics(analysis: Analysis) -> dict[str, float]:
    """Return the figures of fit that output shows by default. Slow ones are NaN."""
    if has_slow_df(analysis):
        return criteria_of(log_likelihood(analysis), np.nan, analysis.spec.nobs)
    return fit_statistics(analysis)


def pseudo_r_squared(analysis: Analysis) -> dict[str, float]:
    llf, llnull, nobs = log_likelihood(analysis), null_log_likelihood(analysis), analysis.spec.nobs
    cox_snell = float(-np.expm1(2 * (llnull - llf) / nobs))
    return {
        "mcfadden": 1 - llf / llnull,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / float(-np.expm1(2 * llnull / nobs)),
    }


@statistic
def separating_cells(analysis: Analysis) -> Array | None:
    limit = analysis.fit.solution.limit
    return None if limit is None else boundary_cells(analysis.likelihood(), limit)


def estimability_of(analysis: Analysis) -> Estimability:
    try:
        return Estimability(analysis.fit.solution, separating_cells(analysis))
    except RowsNotStored:
        return Estimability(analysis.fit.solution, np.empty((0, 0)))

"""Tests of linear hypotheses, through the analysis's variance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.estimators.fit import Fit
from multinomial.inference.analysis import Analysis, Linear
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.hypotheses import parse_hypotheses, written_out
from multinomial.inference.intervals import estimate
from multinomial.inference.joint import quadratic_form
from multinomial.inference.quantities import Status, contrasts_of
from multinomial.numerics import Array
from multinomial.numerics.restriction import DEPENDENT

_CONTRADICTED = Test("", np.nan, np.nan)


def linear_contrasts(contrasts: Array, null: Any = 0.0) -> Linear:
    return Linear(lambda analysis: contrasts_of(analysis.fit, contrasts, null))


def t_test(analysis: Analysis, hypotheses: Any, alpha: float) -> pd.DataFrame:
    analysis.require_errors("t_test")
    parameters = analysis.fit.parameters
    matrix, null = parse_hypotheses(hypotheses, names := parameters.names)
    contrasts = parameters.contrasts(matrix)
    columns = estimate(analysis, linear_contrasts(contrasts), alpha, null)
    terms = [written_out(row, value, names) for row, value in zip(matrix, null, strict=True)]
    return pd.DataFrame({"term": terms, **columns})


def wald_test(analysis: Analysis, hypotheses: Any) -> pd.DataFrame:
    parameters = analysis.fit.parameters
    matrix, null = parse_hypotheses(hypotheses, parameters.names)
    test = joint_test(analysis, parameters.contrasts(matrix), True, null)
    if test is _CONTRADICTED:
        constrained = " or the constraints" * (analysis.fit.restriction is not None)
        raise MultinomialError(f"The hypotheses contradict each other{constrained}.")
    return pd.DataFrame([test.row])


def joint_test(analysis: Analysis, contrasts: Array, wald: bool, null: Any = 0.0) -> Test:
    """Test that q x K x p contrasts equal `null`, by Wald's test or the variance's default."""
    analysis.require_errors("A Wald test")
    if not len(contrasts):
        return Test("", np.nan, 0)
    if (contrasts_of(analysis.fit, contrasts).status == Status.ALIASED).any():
        return NO_TEST
    mixing, consistent = _independent(analysis.fit, contrasts, null)
    if not consistent or not len(mixing):
        return Test("", np.nan, 0) if consistent else _CONTRADICTED
    null = mixing @ np.broadcast_to(null, len(contrasts))
    contrasts = np.tensordot(mixing, contrasts, 1)
    return analysis.variance.joint(analysis, linear_contrasts(contrasts, null), wald)


def _independent(fit: Fit, contrasts: Array, null: Any) -> tuple[Array, bool]:
    """Return the mixtures of hypotheses that are orthonormal on the free working directions.

    There the columns' units can't make a covariance look singular. Also say whether the
    hypotheses can all hold.
    """
    working, restriction = fit.solution.basis.working_contrasts(contrasts), fit.restriction
    lengths = np.linalg.norm(working, axis=1).clip(1e-300)
    rows, wanted = working / lengths[:, None], null / lengths
    tolerance, size = 1e-11, np.linalg.norm(wanted)
    if restriction is not None:
        rows, wanted = restriction.free_part(rows), wanted - rows @ restriction.origin
        tolerance, size = DEPENDENT, size + np.linalg.norm(restriction.origin)
    left, sizes, _ = linalg.svd(rows, full_matrices=False)
    kept = left[:, sizes > tolerance * max(sizes[0], 1)]
    consistent = np.linalg.norm(wanted - kept @ (kept.T @ wanted)) <= 1e-8 * size
    return (kept / sizes[: kept.shape[1]]).T / lengths, bool(consistent)


def _in_each_equation(fit: Fit, equations: Array, working: Array) -> Array:
    """Return contrasts for each of some equations and each row over the working columns."""
    rows = fit.solution.basis.raw_contrasts(working)
    return (equations[:, None, :, None] * rows[:, None, :]).reshape(-1, *fit.solution.coef.shape)


def slope_contrasts(fit: Fit, equations: Array) -> Array:
    """Return contrasts that are all 0 when these equations' log-odds are constant."""
    basis = fit.solution.basis
    constant = np.empty((0, basis.width)) if basis.constant is None else basis.constant[None]
    return _in_each_equation(fit, equations, _complement(constant))


def _complement(rows: Array) -> Array:
    return linalg.null_space(rows).T if len(rows) else np.eye(rows.shape[1])


def term_test(analysis: Analysis, columns: Array, relatives: Array, wald: bool) -> Test:
    """Test a term's columns in all equations, as if its `relatives` were not in the model.

    The hypothesis is the part of "term and relatives are 0" that is uncorrelated with
    "relatives are 0" (Fox, 2016, on type II tests).
    """
    fit, basis = analysis.fit, analysis.fit.solution.basis
    inner, outer = (
        basis.outside(np.eye(len(columns))[:, ~marked])
        if marked.any()
        else np.empty((0, basis.width))
        for marked in (relatives, columns | relatives)
    )
    # Orthonormal rows for what the term adds to its relatives.
    added = _complement(inner @ outer.T) @ outer if len(outer) else outer
    term, others = (
        _in_each_equation(fit, fit.parameters.equations, rows) for rows in (added, inner)
    )
    if fit.restriction is not None and len(others):
        others = np.tensordot(_independent(fit, others, 0.0)[0], others, 1)
    if not len(others) or not len(term):
        return joint_test(analysis, term, wald)
    both, size = np.concatenate([others, term]), len(others)
    if (contrasts_of(fit, both).status > Status.FIXED).any():
        return Test("", np.nan, len(term))
    covariance = analysis.mean(lambda copy: copy.model_covariance.of(both))
    if analysis.variance.adjusts_by_own_covariance(wald):
        chosen = analysis.variance.covariance(analysis, linear_contrasts(both))[1]
        usable = quadratic_form(np.zeros(size), chosen[:size, :size], covariance[:size, :size]) == 0
        covariance = chosen if usable else covariance
    slopes = linalg.solve(covariance[:size, :size], covariance[:size, size:], assume_a="pos")
    return joint_test(analysis, term - np.tensordot(slopes.T, others, 1), wald)

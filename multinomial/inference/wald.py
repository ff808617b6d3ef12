"""Tests of linear hypotheses, through the analysis's variance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.estimators.fit import Fit
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.hypotheses import parse_hypotheses, written_out
from multinomial.inference.intervals import estimate
from multinomial.inference.joint import quadratic_form
from multinomial.inference.quantities import Status, contrasts_of
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis


def t_test(analysis: Analysis, hypotheses: Any, alpha: float) -> pd.DataFrame:
    analysis.require_errors("t_test")
    parameters = analysis.fit.parameters
    matrix, null = parse_hypotheses(hypotheses, names := parameters.names)
    contrasts = parameters.contrasts(matrix)
    columns = estimate(analysis, lambda each: contrasts_of(each.fit, contrasts), alpha, null)
    terms = [written_out(row, value, names) for row, value in zip(matrix, null, strict=True)]
    return pd.DataFrame({"term": terms, **columns})


def wald_test(analysis: Analysis, hypotheses: Any) -> pd.DataFrame:
    parameters = analysis.fit.parameters
    matrix, null = parse_hypotheses(hypotheses, parameters.names)
    return pd.DataFrame([joint_test(analysis, parameters.contrasts(matrix), True, null).row])


def joint_test(analysis: Analysis, contrasts: Array, wald: bool, null: Any = 0.0) -> Test:
    """Test that q x K x p contrasts equal `null`, by Wald's test or the variance's default."""
    analysis.require_errors("A Wald test")
    if not len(contrasts):
        return Test("", np.nan, 0)
    if (contrasts_of(analysis.fit, contrasts).status == Status.ALIASED).any():
        return NO_TEST
    contrasts, null = _independent(analysis.fit.solution.basis, contrasts, null)
    return analysis.variance.joint(analysis, lambda a: contrasts_of(a.fit, contrasts, null), wald)


def _independent(basis: Basis, contrasts: Array, null: Any) -> tuple[Array, Array]:
    """Restate hypotheses as orthonormal ones on the working columns, dropping repeats.

    There the columns' units can't make a covariance look singular.
    """
    working = basis.working_contrasts(contrasts)
    lengths = np.linalg.norm(working, axis=1)
    left, sizes, _ = linalg.svd(working / lengths[:, None], full_matrices=False)
    independent = sizes > 1e-11 * sizes[0]
    wanted, kept = np.broadcast_to(null, len(contrasts)) / lengths, left[:, independent]
    if np.linalg.norm(wanted - kept @ (kept.T @ wanted)) > 1e-8 * np.linalg.norm(wanted):
        raise MultinomialError("The hypotheses contradict each other.")
    mixing = (kept / sizes[independent]).T
    return np.tensordot(mixing / lengths, contrasts, 1), mixing @ wanted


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
    if not len(others) or not len(term):
        return joint_test(analysis, term, wald)
    both, size = np.concatenate([others, term]), len(others)
    if contrasts_of(fit, both).status.any():
        return Test("", np.nan, len(term))
    covariance = analysis.mean(lambda copy: copy.model_covariance.of(both))
    if analysis.variance.adjusts_by_own_covariance(wald):
        chosen = analysis.variance.covariance(analysis, lambda a: contrasts_of(a.fit, both))[1]
        usable = quadratic_form(np.zeros(len(both)), chosen, covariance) == 0
        covariance = chosen if usable else covariance
    slopes = linalg.solve(covariance[:size, :size], covariance[:size, size:], assume_a="pos")
    return joint_test(analysis, term - np.tensordot(slopes.T, others, 1), wald)

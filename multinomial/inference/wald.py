"""Tests of linear hypotheses, through the analysis's variance.

A hypothesis is a matrix over the reported parameters, so it means the same in every imputation.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.inference.analysis import Analysis, Linear
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.intervals import estimate
from multinomial.inference.joint import quadratic_form
from multinomial.inference.quantities import combinations_of
from multinomial.inference.variances.delta import ModelBased
from multinomial.models.hypotheses import equal_within, parse_hypotheses, written_out, zero_unless
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import dense, lengths_of
from multinomial.numerics.restriction import Restriction

_CONTRADICTED = Test("", np.nan, np.nan)


def linear_combinations(matrix: Array, null: Any = 0.0) -> Linear:
    return Linear(lambda analysis: combinations_of(analysis.fit, matrix, null))


def t_test(analysis: Analysis, hypotheses: Any, alpha: float) -> pd.DataFrame:
    matrix, null = parse_hypotheses(hypotheses, names := analysis.fit.parameters.names)
    columns = estimate(analysis, linear_combinations(matrix), alpha, null)
    terms = [written_out(row, value, names) for row, value in zip(matrix, null, strict=True)]
    return pd.DataFrame({"term": terms, **columns})


def hypothesis_test(analysis: Analysis, hypotheses: Any) -> Test:
    matrix, null = parse_hypotheses(hypotheses, analysis.fit.parameters.names)
    test = joint_test(analysis, matrix, True, null)
    if test is _CONTRADICTED:
        raise MultinomialError("The hypotheses contradict each other, or the model's constraints.")
    return test


def joint_test(analysis: Analysis, matrix: Array, wald: bool, null: Any = 0.0) -> Test:
    """Test that q x P combinations equal `null`, by Wald's test or the variance's default."""
    analysis.fit.require("tests", "A Wald test")
    if (analysis.fit.status_of(matrix) == Status.ALIASED).any():
        return NO_TEST
    if (found := analysis.fit.exact.reporter.restriction(matrix, null)) is None:
        return _CONTRADICTED
    if not len(mixtures := found[0]):
        return Test("", np.nan, 0)
    null = mixtures @ np.broadcast_to(null, len(matrix))
    return analysis.variance.joint(analysis, linear_combinations(mixtures @ matrix, null), wald)


def term_test(
    analysis: Analysis, columns: Array, relatives: Array, wald: bool, alike: bool = False
) -> Test:
    """Test a term's columns in all equations, as if its `relatives` were not in the model.

    The hypothesis is the part of "term and relatives are 0" that is uncorrelated with
    "relatives are 0" (Fox, 2016, on type II tests). With `alike`, it is that each column's
    coefficients are equal, and not 0.
    """
    fit, predictor = analysis.fit, analysis.fit.exact.reporter
    inner, outer = (
        equal_within(predictor, marked)
        if alike
        else zero_unless(predictor, ~np.isin(fit.parameters.column_of, np.flatnonzero(marked)))
        for marked in (relatives, columns | relatives)
    )
    if not len(inner):
        return joint_test(analysis, outer, wald)
    narrow, wide = predictor.restriction(inner), predictor.restriction(outer)
    if narrow is None or wide is None:
        return NO_TEST
    others, size = narrow[0] @ inner, narrow[1].count
    # Orthonormal rows for what the term adds to its relatives.
    term = (
        linalg.svd(wide[1].fixed.T @ narrow[1].fixed)[0][:, size:].T
        if size
        else np.eye(wide[1].count)
    )
    term = term @ wide[0] @ outer
    if not size or not len(term):
        return joint_test(analysis, term, wald)
    both = np.concatenate([others, term])
    if fit.status_of(both).any():
        return Test("", np.nan, len(term))
    covariance = analysis.mean(
        lambda copy: ModelBased().covariance(copy, linear_combinations(both))[1]
    )
    if analysis.variance.adjusts_by_own_covariance(wald):
        chosen = analysis.variance.covariance(analysis, linear_combinations(both))[1]
        usable = quadratic_form(np.zeros(size), chosen[:size, :size], covariance[:size, :size]) == 0
        covariance = chosen if usable else covariance
    slopes = linalg.solve(covariance[:size, :size], covariance[:size, size:], assume_a="pos")
    return joint_test(analysis, term - slopes.T @ others, wald)


def restriction_test(analysis: Analysis, restriction: Restriction) -> Test:
    """Test a restriction on the first copy's θ, by the variance's default test."""
    if not restriction.fixed.size:
        return Test("", np.nan, 0)
    predictor = analysis.copies[0].fit.exact.model.predictor
    gradient = dense(predictor.reported_gradient)
    lengths = np.where(lengths_of(gradient) > 0, lengths_of(gradient), np.inf)
    matrix = linalg.lstsq(gradient.T / lengths, restriction.fixed)[0].T
    matrix = matrix * (np.abs(matrix) > 1e-10) / lengths
    null = matrix @ predictor.reported(restriction.origin)
    padding = len(analysis.fit.estimates) - matrix.shape[1]
    return joint_test(analysis, np.pad(matrix, [(0, 0), (0, padding)]), False, null)

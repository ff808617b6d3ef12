"""Likelihood-ratio tests. For a Firth fit they use the penalised likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.estimators.fit import Fit
from multinomial.estimators.maximum import null_start
from multinomial.estimators.random_intercepts import fit_random_intercepts
from multinomial.estimators.refits import Refits
from multinomial.families.likelihood import Likelihood
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.statistics import n_parameters
from multinomial.numerics import Array
from multinomial.numerics.basis import whiten
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.newton import project
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Solution


def zero_test(fit: Fit, solution: Solution, likelihood: Likelihood, working: Array) -> Test:
    """Test that independent contrasts, q x m on working columns, are all 0."""
    objective = fit.objective
    if not len(working):
        return Test(objective.ratio_name, 0.0, 0)
    fixed = linalg.qr(working.T, mode="economic")[0]
    start = project(null_start(likelihood, solution.basis.constant), fixed)
    [found] = objective.highest(
        likelihood, [objective.climb(likelihood, start, fixed)], fixed[None]
    )
    return Test(objective.ratio_name, 2 * (solution.objective - found.value), len(working))


def restricted_maxima(
    analysis: Analysis, likelihood: Likelihood, additions: Sequence[Restriction | None]
) -> Iterator[float]:
    """Yield the highest log-likelihood under each addition to the fit's restriction; NaN for
    None."""
    fit, random = analysis.fit, analysis.fit.solution.random
    own = fit.restriction or Restriction.none(likelihood.size)
    refits = Refits(fit.objective, likelihood, fit.exact)
    quick = refits.maxima([None] * len(additions) if random else additions)
    for addition, value in zip(additions, quick, strict=True):
        if addition is not None and not addition.count:
            value = fit.exact.llf
        elif addition is not None and np.isnan(value):
            confined = replace(likelihood, restriction=own.plus(addition))
            found = fit.objective.fit(confined, fit.exact.basis)
            if random is not None:
                given = analysis.sample, fit.parameters, fit.options
                found = fit_random_intercepts(*given, confined, found, random)
            value = found.llf
        yield value


def contrasts_test(analysis: Analysis, likelihood: Likelihood, contrasts: Array) -> Test:
    fit = analysis.fit
    working = fit.exact.basis.working_contrasts(contrasts)
    if fit.objective.keeps_penalty:
        return zero_test(fit, fit.exact, likelihood, working)
    addition = (fit.restriction or Restriction.none(likelihood.size)).addition(working)
    if addition is None:
        return NO_TEST  # the constraints rule out 0
    [value] = restricted_maxima(analysis, likelihood, [addition])
    return Test(fit.objective.ratio_name, 2 * (fit.exact.llf - value), addition.count)


def _design_and_offsets(sample: Sample) -> Array:
    def of_chunk(chunk: Chunk) -> Array:
        block = sample.recipe.block(chunk)
        offset = np.zeros_like(block.counts) if block.offset is None else block.offset
        return np.vstack([block.x.to_array(), offset[1:] - offset[0]])

    return sample.by_row(of_chunk, "compare")


def nesting(smaller: Analysis, larger: Analysis) -> Array | None:
    """Write the smaller design as combinations of the larger's columns, if it is nested.

    Both fits must be to the same rows, in memory.
    """
    width, n_offsets = len(larger.spec.design.names), larger.fit.n_classes - 1
    x, y = _design_and_offsets(larger.sample), _design_and_offsets(smaller.sample)
    shift = y[-n_offsets:] - x[-n_offsets:]
    if larger.fit.objective.keeps_penalty and shift.any():
        return None
    joint = np.vstack([x[:width], y[:-n_offsets], shift])
    ones = np.ones(joint.shape[1])
    rows: Blocks[Block] = LocalBlocks([Block(Columns(joint), ones[None], ones)])
    basis = whiten(rows, larger.spec.design.intercept)
    if basis.kept[width:].any():
        return None
    return -basis.aliases[:width, width - len(joint) : -n_offsets]


def nested_test(smaller: Analysis, larger: Analysis, combinations: Array | None = None) -> Test:
    """Test two fits that are known to be nested."""
    fit, df = larger.fit, n_parameters(larger) - n_parameters(smaller)
    if fit.crossing or smaller.fit.crossing:
        return Test("", np.nan, df)
    if not fit.objective.keeps_penalty:
        return Test(fit.objective.ratio_name, 2 * (fit.solution.llf - smaller.fit.solution.llf), df)
    combinations = nesting(smaller, larger) if combinations is None else combinations
    if combinations is None:
        return Test("", np.nan, df)
    working = np.kron(np.eye(fit.n_classes - 1), fit.solution.basis.outside(combinations))
    return zero_test(fit, fit.solution, larger.likelihood(), working)

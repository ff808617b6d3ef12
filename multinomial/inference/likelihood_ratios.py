"""Likelihood-ratio tests. For a Firth fit they use the penalised likelihood."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import linalg

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.estimators.fit import Fit
from multinomial.estimators.maximum import null_start
from multinomial.estimators.random_intercepts import fit_random_intercepts
from multinomial.families.likelihood import Likelihood
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.statistics import n_parameters
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis, whiten
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.newton import project
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Solution


def _zero_test(fit: Fit, solution: Solution, likelihood: Likelihood, working: Array) -> Test:
    """Test that independent contrasts, q x m on working columns, are all 0."""
    objective = fit.objective
    if not len(working):
        return Test(objective.ratio_name, 0.0, 0)
    fixed = linalg.qr(working.T, mode="economic")[0]
    start = project(null_start(likelihood, solution.basis.constant), fixed)
    found = objective.highest(likelihood, objective.climb(likelihood, start, fixed), fixed)
    return Test(objective.ratio_name, 2 * (solution.objective - found.value), len(working))


def _restricted_test(
    analysis: Analysis, likelihood: Likelihood, given: Array, tested: Array
) -> Test:
    """Test that some working contrasts are 0 beside `given` ones, within the fit's restriction."""
    fit, size = analysis.fit, likelihood.size
    larger = (fit.restriction or Restriction.none(size)).with_zero(given)
    if larger is None or (smaller := larger.with_zero(tested)) is None:
        return NO_TEST  # the constraints rule out 0

    def maximum(restriction: Restriction) -> float:
        if restriction.count == fit.n_fixed:
            return fit.solution.llf
        confined = replace(likelihood, restriction=restriction)
        plain, random = fit.objective.fit(confined, fit.solution.basis), fit.solution.random
        if random is None:
            return plain.llf
        sample = analysis.sample
        return fit_random_intercepts(
            sample, fit.parameters, fit.options, confined, plain, random
        ).llf

    ratio = 2 * (maximum(larger) - maximum(smaller))
    return Test(fit.objective.ratio_name, ratio, smaller.count - larger.count)


def contrasts_test(analysis: Analysis, likelihood: Likelihood, contrasts: Array) -> Test:
    fit = analysis.fit
    working = fit.exact.basis.working_contrasts(contrasts)
    if fit.restriction is not None or fit.n_random:
        return _restricted_test(analysis, likelihood, working[:0], working)
    return _zero_test(fit, fit.exact, likelihood, working)


class Submodels:
    """Fits to subsets of a fit's columns, each made once."""

    def __init__(self, analysis: Analysis) -> None:
        self.fit, self.rows = analysis.fit, analysis.sample.blocks()
        self.analysis, self._whole = analysis, cache(analysis.likelihood)
        everything = np.ones(len(analysis.spec.design.names), bool)
        self._found = {everything.tobytes(): analysis.fit.exact}

    def _rows(self, columns: Array) -> Blocks[Block]:
        return self.rows.map(lambda block: replace(block, x=block.x.select(columns)))

    def _likelihood(self, basis: Basis, columns: Array) -> Likelihood:
        return Likelihood.on(basis, self._rows(columns), self.fit.n_classes, self.fit.family)

    def solution(self, columns: Array) -> Solution:
        if (key := columns.tobytes()) not in self._found:
            basis = whiten(self._rows(columns), self.fit.spec.design.intercept)
            self._found[key] = self.fit.objective.fit(self._likelihood(basis, columns), basis)
        return self._found[key]

    def test(self, columns: Array, tested: Array) -> Test:
        """Test some of the columns of the model that has `columns`."""
        fit, rest = self.fit, columns & ~tested
        if fit.restriction is not None or fit.n_random:
            given, zero = (
                np.kron(
                    np.eye(fit.n_classes - 1),
                    fit.solution.basis.outside(np.eye(len(kept))[:, kept]),
                )
                for kept in (columns, rest)
            )
            return _restricted_test(self.analysis, self._whole(), given, zero)
        larger, equations = self.solution(columns), fit.n_classes - 1
        if not fit.objective.keeps_penalty and rest.any():
            smaller = self.solution(rest)
            df = equations * (larger.basis.width - smaller.basis.width)
            return Test(fit.objective.ratio_name, 2 * (larger.llf - smaller.llf), df)
        outside = larger.basis.outside(np.eye(columns.sum())[:, rest[columns]])
        working = np.kron(np.eye(equations), outside)
        return _zero_test(fit, larger, self._likelihood(larger.basis, columns), working)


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
    return _zero_test(fit, fit.solution, larger.likelihood(), working)

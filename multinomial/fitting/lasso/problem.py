"""The lasso's problem: the mean cross-entropy on standardised columns, and its penalty."""

from dataclasses import dataclass

import numpy as np

from multinomial.data.sample import Specification
from multinomial.fitting.lasso.penalty import GroupPenalty
from multinomial.fitting.lasso.standardised import Standardised, standardise
from multinomial.formula.design import TermColumns
from multinomial.models.penalties import LassoOptions
from multinomial.numerics import Array
from multinomial.numerics.rows import Block

# A direction of a term with less than this share of the largest variance is a collinearity.
_COLLINEAR = 1e-12


def cross_entropy(linear: Array, counts: Array) -> tuple[float, Array]:
    """Return minus the log-likelihood, and the K x n probabilities."""
    linear = linear - linear.max(axis=0)
    odds = np.exp(linear)
    sums = odds.sum(axis=0)
    return float(counts.sum(axis=0) @ np.log(sums) - np.vdot(counts, linear)), odds / sums


@dataclass(frozen=True)
class Problem:
    """`shares` are the K x n counts over their sum, and `weights` each row's share.

    `free` marks the intercept and the unpenalised columns. Coefficients are K x p.
    """

    x: Standardised
    shares: Array
    weights: Array
    offset: Array | float
    penalty: GroupPenalty
    free: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.shares), len(self.free)

    def take(self, columns: Array) -> "Problem":
        """Hold all but some columns at 0. They are in rising order, and make up whole groups."""
        if len(columns) == len(self.free):
            return self
        x, penalty = self.x.take(columns), self.penalty.take(columns)
        return Problem(x, self.shares, self.weights, self.offset, penalty, self.free[columns])

    def loss(self, coef: Array) -> tuple[float, Array]:
        """Return the mean cross-entropy and the probabilities."""
        return cross_entropy(self.x.times(coef) + self.offset, self.shares)

    def gradient(self, probabilities: Array) -> Array:
        """Return the gradient. With m x K x n probabilities, return m of them from one product."""
        residuals = probabilities * self.weights - self.shares
        sums = self.x.cross(residuals.reshape(-1, len(self.weights)))
        return sums.reshape(*residuals.shape[:-1], -1)


@dataclass(frozen=True)
class Scaling:
    """A problem's columns are (design - means) * scales, with `rotations` of whole terms."""

    intercept_at: int
    means: Array
    scales: Array
    rotations: list[tuple[slice, Array]]

    def raw(self, coef: Array) -> Array:
        """Return the coefficients on the design's own columns."""
        raw = coef.copy()
        for span, rotation in self.rotations:
            raw[:, span] = raw[:, span] @ rotation
        raw *= self.scales
        raw[:, self.intercept_at] -= raw @ self.means
        return raw


def whole_terms(spec: Specification, options: LassoOptions) -> list[TermColumns]:
    """List the terms of several columns that are penalised as one."""
    free = [set(term) for term in options.unpenalised]
    terms = spec.design.terms if options.whole_terms and not spec.is_sparse else ()
    return [t for t in terms if t.stop - t.start > 1 and set(t.variables) not in free]


def set_up(rows: Block, spec: Specification, options: LassoOptions) -> tuple[Problem, Scaling]:
    """To save memory, the rows' design is overwritten."""
    total, intercept_at = rows.totals.sum(), spec.intercept_at
    assert intercept_at is not None
    weights = rows.totals / total
    x, means, scales = standardise(rows.x, weights, intercept_at)
    terms, sizes, penalised = np.arange(len(scales)), np.ones(len(scales)), scales > 0
    penalised[intercept_at] = False
    free, rotations = [set(term) for term in options.unpenalised], []
    for term in spec.design.terms if free else ():
        if set(term.variables) in free:
            penalised[term.span] = False
    for term in whole_terms(spec, options):
        rotation, rank = _decorrelating(x.values[term.span], weights)
        x.values[term.span] = rotation @ x.values[term.span]
        terms[term.span], sizes[term.span], penalised[term.span] = term.start, rank, rank > 0
        rotations.append((term.span, rotation))
    penalty = GroupPenalty(
        options.l1_ratio * np.sqrt(sizes) * penalised,
        (1.0 - options.l1_ratio) * penalised,
        options.grouped,
        terms if rotations else None,
    )
    offset = 0.0 if rows.offset is None else rows.offset
    problem = Problem(x, rows.counts / total, weights, offset, penalty, ~penalised & (scales > 0))
    return problem, Scaling(intercept_at, means, scales, rotations)


def _decorrelating(x: Array, weights: Array) -> tuple[Array, int]:
    """Return the inverse square root of some columns' correlations, and their rank.

    On columns so rotated, a term's penalty doesn't depend on its reference level or its basis.
    """
    variances, directions = np.linalg.eigh((x * weights) @ x.T)
    kept = variances > _COLLINEAR * variances.max()
    directions = directions[:, kept]
    return directions / np.sqrt(variances[kept]) @ directions.T, int(kept.sum())

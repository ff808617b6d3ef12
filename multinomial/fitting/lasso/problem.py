"""The lasso's problem: the mean cross-entropy on standardised columns, and its penalty.

Coefficients are K x p, and are flattened class by class.
"""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.data.sample import Specification
from multinomial.models.penalties import LassoOptions
from multinomial.numerics import Array
from multinomial.numerics.rows import Block

# A direction of a term with less than this share of the largest variance is a collinearity.
_COLLINEAR = 1e-12


@dataclass(frozen=True)
class GroupPenalty:
    """For each coefficient: the number of its group, and that group's two weights."""

    groups: Array
    l1: Array
    l2: Array

    def scaled(self, strength: float) -> "GroupPenalty":
        return replace(self, l1=strength * self.l1, l2=strength * self.l2)

    def take(self, places: Array) -> "GroupPenalty":
        """Keep some coefficients, which must make up whole groups."""
        groups = np.unique(self.groups[places], return_inverse=True)[1]
        return GroupPenalty(groups, self.l1[places], self.l2[places])

    def sums(self, values: Array) -> Array:
        """Give each coefficient the sum over its group."""
        return np.bincount(self.groups, values)[self.groups]

    def norms(self, values: Array) -> Array:
        """Give each coefficient the length of its group."""
        return np.sqrt(self.sums(values * values)).clip(1e-150)

    def value(self, coef: Array) -> float:
        return float((self.l1 / self.norms(coef) + self.l2 / 2) @ (coef * coef))

    def slope(self, coef: Array) -> Array:
        """Return the gradient, with 0 for a group at 0."""
        return coef / self.norms(coef) * self.l1 + self.l2 * coef

    def proximal(self, point: Array, step: float) -> Array:
        """Minimise |b - point|^2 / (2 step) plus the penalty."""
        return point * (1 - step * self.l1 / self.norms(point)).clip(0) / (1 + step * self.l2)

    def violations(self, coef: Array, gradient: Array) -> Array:
        """Measure how far each group is from optimal, given the gradient of the loss.

        A group in the model needs a total gradient of 0, and a group at 0 one no longer than l1.
        """
        at_zero = self.sums(coef * coef) == 0
        return self.norms(gradient + self.slope(coef)) - self.l1 * at_zero


def cross_entropy(linear: Array, counts: Array) -> tuple[float, Array]:
    """Return minus the log-likelihood, and the K x n probabilities."""
    linear = linear - linear.max(axis=0)
    odds = np.exp(linear)
    sums = odds.sum(axis=0)
    return float(counts.sum(axis=0) @ np.log(sums) - np.vdot(counts, linear)), odds / sums


@dataclass(frozen=True)
class Problem:
    """`x` is p x n, and is (design - means) * scales, with `rotations` applied to whole terms.

    `shares` are the K x n counts over their sum, and `weights` each row's share.
    """

    x: Array
    shares: Array
    weights: Array
    offset: Array | float
    penalty: GroupPenalty
    intercept_at: int
    means: Array
    scales: Array
    rotations: list[tuple[slice, Array]]

    @classmethod
    def of(cls, rows: Block, spec: Specification, options: LassoOptions) -> "Problem":
        """Set it up. To save memory, the rows' design is overwritten."""
        x, total, intercept_at = rows.x.dense, rows.totals.sum(), spec.intercept_at
        assert intercept_at is not None
        weights = rows.totals / total
        means, scales = _standardise(x, weights, intercept_at)
        groups, sizes, penalised = np.arange(len(x)), np.ones(len(x)), scales > 0
        penalised[intercept_at] = False
        free, rotations = [set(term) for term in options.unpenalised], []
        for term in spec.design.terms:
            if set(term.variables) in free:
                penalised[term.span] = False
            elif options.whole_terms and term.stop - term.start > 1:
                rotation, rank = _decorrelating(x[term.span], weights)
                x[term.span] = rotation @ x[term.span]
                groups[term.span], sizes[term.span], penalised[term.span] = (
                    term.start,
                    rank,
                    rank > 0,
                )
                rotations.append((term.span, rotation))
        n_classes = len(rows.counts)
        apart = 0 if options.grouped else len(x)
        penalty = GroupPenalty(
            (groups + apart * np.arange(n_classes)[:, None]).ravel(),
            np.tile(options.l1_ratio * np.sqrt(sizes) * penalised, n_classes),
            np.tile((1.0 - options.l1_ratio) * penalised, n_classes),
        )
        offset = 0.0 if rows.offset is None else rows.offset
        shares = rows.counts / total
        return cls(x, shares, weights, offset, penalty, intercept_at, means, scales, rotations)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.shares), len(self.x)

    @property
    def free_columns(self) -> Array:
        """Mark the intercept and the unpenalised columns."""
        return (self.penalty.l1[: len(self.x)] == 0) & (self.scales > 0)

    def loss(self, coef: Array) -> tuple[float, Array]:
        """Return the mean cross-entropy and the probabilities."""
        by_class = coef.reshape(self.shape)
        used = np.flatnonzero(by_class.any(axis=0))
        few = 4 * len(used) < len(self.x)
        linear = by_class[:, used] @ self.x[used] if few else by_class @ self.x
        return cross_entropy(linear + self.offset, self.shares)

    def gradient(self, probabilities: Array) -> Array:
        return (self.x @ (probabilities * self.weights - self.shares).T).T.ravel()

    def raw(self, coef: Array) -> Array:
        """Return K x p coefficients on the design's own columns."""
        raw = coef.reshape(self.shape).copy()
        for span, rotation in self.rotations:
            raw[:, span] = raw[:, span] @ rotation
        raw *= self.scales
        raw[:, self.intercept_at] -= raw @ self.means
        return raw


def _standardise(x: Array, weights: Array, intercept_at: int) -> tuple[Array, Array]:
    """Give each column mean 0 and variance 1, in place. One that doesn't vary becomes 0."""
    varies = np.ptp(x, axis=1) > 1e-14 * np.abs(x[:, 0])
    means = x @ weights
    means[intercept_at] = 0
    x -= means[:, None]
    varies[intercept_at] = True
    deviations = np.sqrt(np.einsum("pn,pn,n->p", x, x, weights))
    scales = np.divide(1, deviations, out=np.zeros(len(x)), where=varies)
    x *= scales[:, None]
    return means, scales


def _decorrelating(x: Array, weights: Array) -> tuple[Array, int]:
    """Return the inverse square root of some columns' correlations, and their rank.

    On columns so rotated, a term's penalty doesn't depend on its reference level or its basis.
    """
    variances, directions = np.linalg.eigh((x * weights) @ x.T)
    kept = variances > _COLLINEAR * variances.max()
    directions = directions[:, kept]
    return directions / np.sqrt(variances[kept]) @ directions.T, int(kept.sum())

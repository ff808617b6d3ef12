"""The lasso's penalty on K x p coefficients: l1 |b| + l2 |b|^2 / 2 for each group b."""

from dataclasses import dataclass

import numpy as np

from multinomial.numerics import Array


@dataclass(frozen=True)
class GroupPenalty:
    """`l1` and `l2` have the weights of each column's group.

    A group spans the classes if `grouped`. It spans neighbouring columns that have the same number
    in `terms`, if that is given.
    """

    l1: Array
    l2: Array
    grouped: bool
    terms: Array | None = None

    @property
    def is_curved(self) -> bool:
        """Say whether a group can have several coefficients, so that its length has curvature."""
        return self.grouped or self.terms is not None

    def scaled(self, strength: float) -> "GroupPenalty":
        return GroupPenalty(strength * self.l1, strength * self.l2, self.grouped, self.terms)

    def take(self, columns: Array) -> "GroupPenalty":
        """Keep some columns, which must make up whole groups."""
        terms = None if self.terms is None else self.terms[columns]
        return GroupPenalty(self.l1[columns], self.l2[columns], self.grouped, terms)

    def sums(self, values: Array) -> Array:
        """Give each coefficient the sum over its group, in an array that broadcasts to K x p."""
        if self.grouped:
            values = np.add.reduce(values, axis=0, keepdims=True)
        if self.terms is None:
            return values
        return np.array([np.bincount(self.terms, row)[self.terms] for row in values])

    def norms(self, values: Array) -> Array:
        """Give each coefficient the length of its group, which is never quite 0."""
        return np.sqrt(self.sums(values * values) + 1e-300)

    def numbers(self, n_classes: int) -> Array:
        """Give each coefficient the number of its group."""
        terms = np.arange(len(self.l1)) if self.terms is None else self.terms
        return terms + np.arange(n_classes)[:, None] * (0 if self.grouped else terms[-1] + 1)

    def nonzero(self, coef: Array) -> Array:
        """Mark the coefficients whose group is not at 0."""
        return self.sums(coef * coef) > 0

    def value(self, coef: Array) -> float:
        return float(np.vdot(coef, coef / self.norms(coef) * self.l1 + self.l2 / 2 * coef))

    def slope(self, coef: Array) -> Array:
        """Return the gradient, with 0 for a group at 0."""
        return coef / self.norms(coef) * self.l1 + self.l2 * coef

    def proximal(self, point: Array, steps: Array) -> Array:
        """Minimise |b - point|^2 / (2 step) plus the penalty, with a step for each group."""
        kept = np.maximum(1 - steps * self.l1 / self.norms(point), 0)
        return point * (kept / (1 + steps * self.l2))

    def recentred(self, coef: Array) -> Array:
        """Shift each column that has no 0 to its least penalty, which changes no probability.

        The best shift is the median of the K coefficients and of their mean + j l1 / (K l2), for
        j = -K, 2 - K, ..., K. With no l2, that leaves a 0 or as many of either sign.
        """
        if self.is_curved or not (full := coef.all(axis=0) & (self.l1 > 0)).any():
            return coef
        own, ratios = coef[:, full], self.l1[full] / (self.l2[full] + 1e-200)
        others = (
            own.mean(axis=0) + np.arange(-len(coef), len(coef) + 1, 2)[:, None] / len(coef) * ratios
        )
        shifts = np.zeros(len(full))
        shifts[full] = np.sort(np.vstack([own, others]), axis=0)[len(coef)]
        return coef - shifts

    def violations(self, coef: Array, gradient: Array) -> Array:
        """Measure how far each group is from optimal, given the gradient of the loss.

        A group in the model needs a total gradient of 0, and a group at 0 one no longer than l1.
        """
        return self.norms(gradient + self.slope(coef)) - self.l1 * ~self.nonzero(coef)

    def pulls(self, gradient: Array) -> Array:
        """Return the strength below which each column at 0 would leave it, or 0 if it is free."""
        return self.norms(gradient).max(axis=0) / np.where(self.l1 > 0, self.l1, np.inf)

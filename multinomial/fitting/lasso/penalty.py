"""The penalty on flat coefficients: sum over groups g of  l1_g |b_g| + l2_g |b_g|^2 / 2."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.numerics import Array


@dataclass(frozen=True)
class Penalty:
    """For each coefficient: the number of its group, and that group's two weights."""

    groups: Array
    l1: Array
    l2: Array

    def scaled(self, strength: float) -> "Penalty":
        return replace(self, l1=strength * self.l1, l2=strength * self.l2)

    def take(self, places: Array) -> "Penalty":
        """Keep some coefficients, which must make up whole groups."""
        groups = np.unique(self.groups[places], return_inverse=True)[1]
        return Penalty(groups, self.l1[places], self.l2[places])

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

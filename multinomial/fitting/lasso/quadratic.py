"""The inner problem of proximal Newton: a quadratic model of the loss, plus the penalty.

Proximal gradient steps find which groups are 0. The penalty is smooth in the others, so Newton
steps finish the work, however correlated the columns are.
"""

import numpy as np

from multinomial.fitting.lasso.hessians import FromGrams, FromRows, Hessian
from multinomial.fitting.lasso.newton_step import DAMPING, NewtonSystem
from multinomial.fitting.lasso.penalty import GroupPenalty
from multinomial.fitting.lasso.problem import Problem
from multinomial.numerics import Array

_MOST_ROUNDS = 50
ROUNDING = 1e-14


class LocalProblem:
    """The loss's curvature at some probabilities, in the coefficients of some `columns`."""

    def __init__(self, problem: Problem, columns: Array, probabilities: Array, grams: bool) -> None:
        own = problem.take(columns)
        self.columns, self.has_grams, self._penalty = columns, grams, own.penalty
        self._hessian: Hessian = (FromGrams if grams else FromRows)(own, probabilities)
        diagonal, sums = self._hessian.diagonal, own.penalty.sums
        self._damping = DAMPING * max(diagonal.max(), 1e-12)
        self._diagonal = sums(diagonal) / sums(np.ones(own.shape)) + self._damping
        self._step = 1.0

    def minimise(self, coef: Array, gradient: Array, strength: float, tolerance: float) -> Array:
        """Minimise the model that has this gradient at `coef`, plus the penalty."""
        penalty, iterating = self._penalty.scaled(strength), True
        for _ in range(_MOST_ROUNDS):
            for _ in range(3):
                coef, gradient = self._descend(coef, gradient, penalty)
            # After an exact step that takes a group to 0, solve again without that group.
            again = True
            while again:
                system = NewtonSystem(self._hessian, penalty, coef, gradient)
                step = system.by_iteration(self._diagonal, tolerance) if iterating else None
                if step is None:
                    step, iterating = system.by_factoring(self._damping), False
                coef, gradient, dropped = self._search(coef, gradient, penalty, step)
                again = dropped and not iterating
            if penalty.violations(coef, gradient).max() <= tolerance:
                break
        return coef

    def _descend(self, coef: Array, gradient: Array, penalty: GroupPenalty) -> tuple[Array, Array]:
        """Take a proximal gradient step, scaled by the diagonal, and short enough to descend."""
        while True:
            steps = self._step / self._diagonal
            new = penalty.proximal(coef - steps * gradient, steps)
            change = new - coef
            product = self._hessian.times(change)
            if not np.vdot(change, product) > 1.5 * np.vdot(change, change / steps):
                return penalty.recentred(new), gradient + product
            self._step /= 2

    def _search(
        self, coef: Array, gradient: Array, penalty: GroupPenalty, direction: Array
    ) -> tuple[Array, Array, bool]:
        """Go along a direction as far as pays. Also say whether any group reached 0."""
        # A group stops at 0 once the step has used up its length.
        squares, inward = penalty.sums(coef * coef), -penalty.sums(coef * direction)
        stops = (inward > 0) & (penalty.l1 > 0)
        reach = np.divide(squares, inward, out=np.full(squares.shape, np.inf), where=stops)
        first, before = min(reach.min(), 1.0), penalty.value(coef)
        longer = [size for size in (1.0, 0.5, 0.25, 0.1, 0.03, 0.01) if size > first]
        for size in (*longer, first, first / 2, first / 8):
            new = np.where(reach <= size, 0.0, coef + size * direction)
            change = new - coef
            product = self._hessian.times(change)
            rise = np.vdot(change, gradient + product / 2) + penalty.value(new) - before
            if rise <= ROUNDING * before:
                return new, gradient + product, bool((reach <= size).any())
        return coef, gradient, False

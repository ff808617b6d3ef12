"""Proximal Newton's method on a working set of columns, from one penalty to the next."""

from collections.abc import Iterator

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.fitting.lasso.problem import GroupPenalty, Problem
from multinomial.fitting.lasso.quadratic import MOST_TO_FORM, ROUNDING, LocalProblem
from multinomial.numerics import Array

# How far from the optimality conditions a fit may end, and a point that only draws the path.
FIT_TOLERANCE, PATH_TOLERANCE = 1e-11, 1e-6
_MOST_STEPS = 500
# A penalty that no gradient on standardised columns can overcome.
_PROHIBITIVE = 1e100


class Solver:
    """It starts from the fit of the unpenalised columns, and keeps a Hessian while that serves.

    `top` is the least penalty that leaves every other slope at 0.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._model: LocalProblem | None = None
        start = np.zeros(problem.shape)
        start[:, problem.intercept_at] = np.log(problem.shares.sum(axis=1))
        self.null, self.null_loss = self.solve(_PROHIBITIVE, start.ravel(), FIT_TOLERANCE)
        self.top = float(self._pull(problem.gradient(problem.loss(self.null)[1])).max())

    def _pull(self, gradient: Array) -> Array:
        """Return the penalty below which each coefficient at 0 would leave it."""
        penalty = self.problem.penalty
        return penalty.norms(gradient) / np.where(penalty.l1 > 0, penalty.l1, np.inf)

    def along(self, strengths: Array, tolerance: float) -> Iterator[tuple[Array, float]]:
        """Yield the coefficients and the loss at penalties that fall by a constant ratio."""
        before = coef = self.null
        loss, ratio = self.null_loss, strengths[1] / strengths[0]
        for strength in strengths:
            if strength < self.top:
                # The path is nearly linear in the penalty. Follow that line, but not through 0.
                start = coef + ratio * (coef - before)
                start[self.problem.penalty.sums(start * coef) <= 0] = 0
                before, (coef, loss) = coef, self.solve(strength, start, tolerance)
            yield coef, loss

    def at(self, strength: float) -> tuple[Array, float]:
        """Solve for one penalty. Approaching it in stages keeps the working set small."""
        if strength >= self.top * (1 - 1e-12):
            return self.null, self.null_loss
        stages = np.geomspace(self.top, strength, 2 + int(3 * np.log(self.top / strength)))
        *_, (start, _) = self.along(stages, PATH_TOLERANCE)
        return self.solve(strength, start, FIT_TOLERANCE)

    def solve(self, strength: float, coef: Array, tolerance: float) -> tuple[Array, float]:
        """Step from `coef` until every column meets the optimality conditions."""
        problem, penalty = self.problem, self.problem.penalty.scaled(strength)
        (loss, probabilities), last = problem.loss(coef), np.inf
        for _ in range(_MOST_STEPS):
            gradient = problem.gradient(probabilities)
            violations = penalty.violations(coef, gradient)
            if (worst := violations.max()) <= tolerance:
                return coef, loss
            needed = ((coef != 0) | (violations > tolerance)).reshape(problem.shape).any(axis=0)
            needed |= problem.free_columns
            if worst > last / 3 or not self._covers(needed):
                self._model = None  # frees its memory first
                self._model = LocalProblem(
                    problem, self._working_set(needed, gradient), probabilities
                )
            assert self._model is not None
            places, target, last = self._model.places, coef.copy(), worst
            target[places] = self._model.minimise(
                coef[places], gradient[places], strength, max(worst / 30, tolerance / 3)
            )
            coef, loss, probabilities = self._backtrack(coef, target, loss, penalty)
        raise MultinomialError(
            f"The lasso did not converge at penalty {min(strength, _PROHIBITIVE):.3g}. Use a "
            "larger penalty or an l1_ratio below 1, or leave out nearly collinear columns."
        )

    def _covers(self, needed: Array) -> bool:
        return self._model is not None and needed[self._model.columns].sum() == needed.sum()

    def _working_set(self, needed: Array, gradient: Array) -> Array:
        """Add the columns that are nearest to entering, so that the set lasts a while."""
        pull = self._pull(gradient).reshape(self.problem.shape).max(axis=0)
        count, formable = int(needed.sum()), MOST_TO_FORM // self.problem.shape[0]
        size = min(2 * count + 10, formable if count <= formable else len(pull), len(pull))
        least = np.sort(np.where(needed, np.inf, pull))[-size]
        # A group's columns tie on `pull`, so they enter the working set together.
        return np.flatnonzero(needed | ((pull >= least) & (pull > 1e-100)))

    def _backtrack(
        self, coef: Array, target: Array, loss: float, penalty: GroupPenalty
    ) -> tuple[Array, float, Array]:
        """Halve the step until the objective doesn't rise."""
        before = loss + penalty.value(coef)
        for _ in range(60):
            loss, probabilities = self.problem.loss(target)
            if loss + penalty.value(target) <= before + ROUNDING * (1 + before):
                break
            target = (coef + target) / 2
        return target, loss, probabilities

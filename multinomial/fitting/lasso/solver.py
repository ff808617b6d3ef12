"""Proximal Newton's method on a working set of columns, from one penalty to the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.fitting.lasso.hessians import has_small_grams
from multinomial.fitting.lasso.penalty import GroupPenalty
from multinomial.fitting.lasso.problem import Problem
from multinomial.fitting.lasso.quadratic import ROUNDING, LocalProblem
from multinomial.numerics import Array

# How far from the optimality conditions a fit may end, and a point that only draws the path.
FIT_TOLERANCE, PATH_TOLERANCE = 1e-11, 1e-6
_STAGE_SHARE = 0.1
_MOST_STEPS = 500
# A penalty that no gradient on standardised columns can overcome.
_PROHIBITIVE = 1e100
# One set of candidate columns serves until the penalty has fallen to this share.
_FALL = 0.68


class Point(NamedTuple):
    coef: Array
    loss: float
    probabilities: Array


class PathSolver:
    """It starts from the fit of the unpenalised columns.

    `top` is the least penalty that leaves every other slope at 0.
    """

    def __init__(self, problem: Problem, intercept_at: int) -> None:
        self.problem, self._whole = problem, Solver(problem)
        start, free = np.zeros(problem.shape), np.flatnonzero(problem.free)
        start[:, intercept_at] = np.log(problem.shares.sum(axis=1))
        null = Solver(problem.take(free)).solve(_PROHIBITIVE, start[:, free], FIT_TOLERANCE)
        self.null = self._widened(null, free)
        self._pulls = problem.penalty.pulls(problem.gradient(null.probabilities))
        self.top = float(self._pulls.max())

    def _widened(self, point: Point, columns: Array) -> Point:
        coef = np.zeros(self.problem.shape)
        coef[:, columns] = point.coef
        return point._replace(coef=coef)

    def along(self, strengths: Array, share: float = 0.0) -> Iterator[Point]:
        """Yield the points at penalties that fall by a constant ratio.

        Several are solved on the columns that are nearest to entering. One product then checks
        them against the others, and the work resumes from the first that fails. A point that
        only leads to the next may be off by a `share` of its penalty.
        """
        problem, ratio = self.problem, strengths[1] / strengths[0]
        before = coef = self.null.coef
        pulls, wanted = self._pulls, problem.free
        done = np.count_nonzero(strengths >= self.top)
        yield from [self.null] * done
        while done < len(strengths):
            needed = wanted | problem.penalty.nonzero(coef).any(axis=0)
            size = 3 * np.count_nonzero(needed) + 100
            if 2 * size >= len(needed):
                break
            columns, rest = _nearest(needed, pulls, int(size)), strengths[done:]
            some = rest[rest >= _FALL * rest[0]]
            solver = Solver(problem.take(columns))
            starts = before.take(columns, 1), coef.take(columns, 1)
            points = list(solver.along(some, ratio, *starts, share))
            gradients = problem.gradient(np.array([point.probabilities for point in points]))
            for strength, point, gradient in zip(some, points, gradients, strict=True):
                pulls = problem.penalty.pulls(gradient)
                missed = (pulls - strength) * problem.penalty.l1 > _tolerance(strength, share)
                missed[columns], point = False, self._widened(point, columns)
                if missed.any():
                    wanted = needed | missed | problem.penalty.nonzero(point.coef).any(axis=0)
                    break
                before, coef, wanted, done = coef, point.coef, problem.free, done + 1
                yield point
        yield from self._whole.along(strengths[done:], ratio, before, coef, share)

    def at(self, strength: float) -> Point:
        """Solve for one penalty. Approaching it in stages keeps the working set small."""
        if strength >= self.top * (1 - 1e-12):
            return self.null
        stages = np.geomspace(self.top, strength, 2 + int(3 * np.log(self.top / strength)))
        for point in self.along(stages, _STAGE_SHARE):
            start = point.coef
        return self._whole.solve(strength, start, FIT_TOLERANCE)


def _tolerance(strength: float, share: float) -> float:
    return max(PATH_TOLERANCE, share * strength)


def _nearest(needed: Array, pulls: Array, size: int) -> Array:
    """Add the columns that are nearest to entering, up to about `size` in all."""
    least = np.partition(np.where(needed, np.inf, pulls), -size)[-size]
    # A group's columns have the same pull, so they come together.
    return np.flatnonzero(needed | ((pulls >= least) & (pulls > 1e-100)))


class Solver:
    """It keeps a Hessian that was costly to form for as long as that serves."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._model: LocalProblem | None = None

    def along(
        self, strengths: Array, ratio: float, before: Array, coef: Array, share: float
    ) -> Iterator[Point]:
        """Go on from the last two points of a path."""
        for strength in strengths:
            # The path is nearly linear in the penalty. Follow that line, but not through 0.
            start = coef + ratio * (coef - before)
            start *= self.problem.penalty.sums(start * coef) > 0
            point = self.solve(strength, start, _tolerance(strength, share))
            before, coef = coef, point.coef
            yield point

    def solve(self, strength: float, coef: Array, tolerance: float) -> Point:
        """Step from `coef` until every column meets the optimality conditions."""
        problem, penalty = self.problem, self.problem.penalty.scaled(strength)
        point, last = Point(coef, *problem.loss(coef)), np.inf
        for _ in range(_MOST_STEPS):
            coef, gradient = point.coef, problem.gradient(point.probabilities)
            violations = penalty.violations(coef, gradient)
            if (worst := violations.max()) <= tolerance:
                return point
            needed = (penalty.nonzero(coef) | (violations > tolerance)).any(axis=0) | problem.free
            if worst > last / 3 or not self._serves(needed):
                self._model = None  # frees its memory first
                self._model = self._new_model(needed, gradient, point.probabilities)
            assert self._model is not None
            columns, target, last = self._model.columns, coef.copy(), worst
            target[:, columns] = self._model.minimise(
                coef.take(columns, axis=1),
                gradient.take(columns, axis=1),
                strength,
                max(worst / 30, tolerance / 3),
            )
            point = self._backtrack(point, target, penalty)
        raise MultinomialError(
            f"The lasso did not converge at penalty {min(strength, _PROHIBITIVE):.3g}. Use a "
            "larger penalty or an l1_ratio below 1, or leave out nearly collinear columns."
        )

    def _serves(self, needed: Array) -> bool:
        model = self._model
        return bool(model and model.has_grams and needed[model.columns].sum() == needed.sum())

    def _new_model(self, needed: Array, gradient: Array, probabilities: Array) -> LocalProblem:
        problem, columns = self.problem, np.flatnonzero(needed)
        size = min(2 * len(columns) + 10, len(needed))
        if grams := has_small_grams(problem, size):
            # With some columns to spare, they last a while.
            columns = _nearest(needed, problem.penalty.pulls(gradient), size)
        return LocalProblem(problem, columns, probabilities, grams)

    def _backtrack(self, point: Point, target: Array, penalty: GroupPenalty) -> Point:
        """Halve the step until the objective doesn't rise."""
        before = point.loss + penalty.value(point.coef)
        for _ in range(60):
            new = Point(target, *self.problem.loss(target))
            if new.loss + penalty.value(target) <= before + ROUNDING * (1 + before):
                break
            target = (point.coef + target) / 2
        return new

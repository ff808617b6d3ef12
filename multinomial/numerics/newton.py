"""Damped Newton-Raphson, with quasi-Newton steps between information matrices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy.linalg import lapack

from multinomial.errors import MultinomialError
from multinomial.numerics import Array, as_array

Solve: TypeAlias = Callable[[Array], Array]

MAXITER = 200
# A step this small ends the search. Working columns have unit variance, so it is also about the
# change in the log-odds.
_STEP_TOLERANCE = 2e-9


@dataclass(frozen=True)
class Point:
    """An objective's value and derivatives at some coefficients.

    `worst` is the lowest log-probability of a row, and `rounding` the likely error of the
    value. `curvature` is minus the Hessian, or a function that solves with it, or None if
    it wasn't asked for.
    """

    coef: Array
    value: float
    gradient: Array
    worst: float
    rounding: float
    curvature: Any = None


class Objective(Protocol):
    """A function to maximise."""

    @property
    def patience(self) -> int:
        """The quasi-Newton steps allowed for a tenfold fall in the decrement; 0 for none."""

    def at(self, coef: Array, curvature: bool) -> Point: ...


@dataclass(frozen=True)
class Optimum:
    """Where the search stopped, the Newton step from there, and the values on the way."""

    point: Point
    step: Array
    converged: bool
    iterations: int
    history: tuple[float, ...]

    @property
    def coef(self) -> Array:
        return self.point.coef + self.step

    def checked(self) -> "Optimum":
        if not self.converged:
            raise MultinomialError(
                "The fit did not converge. Raise "
                "maxiter, or look for extreme values in the predictors and offsets."
            )
        return self


def project(vectors: Array, fixed: Array | None) -> Array:
    """Remove the part of each vector that lies along the orthonormal `fixed` columns."""
    return vectors if fixed is None else vectors - fixed @ (fixed.T @ vectors)


def restrict(matrix: Array, fixed: Array | None) -> Array:
    """Return P M P + c F F', where F is `fixed` and P = I - F F'.

    It equals M on the free directions, and has full rank so that it can be factored.
    """
    if fixed is None:
        return matrix
    scale = matrix.diagonal().mean() or 1.0
    return project(project(matrix, fixed).T, fixed) + scale * (fixed @ fixed.T)


@dataclass(frozen=True)
class _Restricted:
    """An objective with its gradient projected off `fixed`, where BFGS would magnify rounding."""

    objective: Objective
    fixed: Array

    @property
    def patience(self) -> int:
        return self.objective.patience

    def at(self, coef: Array, curvature: bool) -> Point:
        point = self.objective.at(coef, curvature)
        return replace(point, gradient=project(point.gradient, self.fixed))


def cholesky(matrix: Array) -> Array:
    """Return the upper factor. If rounding makes that fail, add a little to the diagonal."""
    factor, failed = lapack.dpotrf(matrix)
    damping = failed and 1e-15 * max(matrix.trace(), 1e-100)
    while failed and np.isfinite(damping):
        factor, failed = lapack.dpotrf(matrix + damping * np.eye(len(matrix)))
        damping *= 100
    return factor


def solver(curvature: Any, fixed: Array | None) -> Solve:
    """Return the function that turns a gradient into a Newton step."""
    if callable(curvature):
        return curvature
    factor = cholesky(restrict(curvature, fixed))
    return lambda gradient: project(lapack.dpotrs(factor, gradient)[0], fixed)


def maximise(
    objective: Objective,
    start: Array | Optimum,
    *,
    fixed: Array | None = None,
    guess: Solve | None = None,
    enough: float = 0.0,
    maxiter: int = MAXITER,
) -> Optimum:
    """Maximise an objective, without moving along the orthonormal columns of `fixed`.

    With gradient g and curvature H, the step is H^-1 g. The search ends when the step is
    negligible, or when the Newton decrement g' H^-1 g is below `enough` or is only rounding
    error.

    `start` may be an earlier search to carry on. `guess` solves with an approximate H. It
    affects only the speed, because the last step always uses the exact H.
    """
    objective = objective if fixed is None else _Restricted(objective, fixed)
    if isinstance(start, Optimum):
        point, history, taken = start.point, list(start.history), start.iterations
    else:
        point = objective.at(start, curvature=guess is None)
        history, taken = [point.value], 0
    if guess is not None:
        point = _quasi_newton(objective, [point], guess, history)
    previous = np.inf
    while True:
        if not np.isfinite(point.value):
            return Optimum(point, 0 * point.coef, False, taken, tuple(history))
        if point.curvature is None:
            point = objective.at(point.coef, curvature=True)
        solve = solver(point.curvature, fixed)
        step = solve(point.gradient)
        decrement = float(step @ point.gradient)
        only_rounding_left = previous / 2 <= decrement <= point.rounding / 10
        if decrement <= enough or only_rounding_left or _negligible(step, point.coef):
            return Optimum(point, step, taken <= maxiter, taken, tuple(history))
        use_bfgs = objective.patience > 0
        moved = _line_search(objective, point, step, not use_bfgs) if taken < maxiter else None
        if moved is None:
            return Optimum(point, step, False, taken, tuple(history))
        history.append(moved.value)
        previous, taken = decrement, taken + 1
        point = _quasi_newton(objective, [point, moved], solve, history) if use_bfgs else moved


def _negligible(step: Array, coef: Array) -> bool:
    scale = max(1.0, np.abs(coef).max() / 10)
    return bool(np.abs(step).max() <= _STEP_TOLERANCE * scale)


def keeps_rows(point: Any, trial: Any) -> Any:
    """Say whether no row has become far less likely. The total can rise while a rare class is
    pushed to where its curvature vanishes."""
    return trial.worst >= 2 * point.worst - 10


def gains_enough(point: Any, trial: Any, promised: Any) -> Any:
    """Say whether a step gains 1e-4 of what its slope promises (Armijo's condition)."""
    least = point.value + 1e-4 * promised - point.rounding
    return keeps_rows(point, trial) & (trial.value >= least)


def shortening(point: Any, trial: Any) -> Any:
    """Return what the length of a rejected step is multiplied by."""
    return np.where(trial.worst >= 10 * point.worst - 50, 0.5, 0.1)


def _line_search(objective: Objective, point: Point, step: Array, curvature: bool) -> Point | None:
    slope, length = step @ point.gradient, 1.0
    while length > 1e-30:
        trial = objective.at(point.coef + length * step, curvature and length == 1)
        if gains_enough(point, trial, length * slope):
            return trial
        length *= shortening(point, trial)
    return None


def _quasi_newton(
    objective: Objective, path: list[Point], solve: Solve, history: list[float]
) -> Point:
    """Take BFGS steps, preconditioned by `solve`, for as long as the decrement falls quickly."""
    decrements: list[float] = []
    patience = objective.patience or 3
    for _ in range(12 * patience):
        point = path[-1]
        step = _bfgs_step(path, solve)
        decrements.append(float(step @ point.gradient))
        slow = len(decrements) > patience and decrements[-1] > 0.1 * decrements[-1 - patience]
        if slow or _negligible(2 * step, point.coef):
            break
        # If the next step is likely to be negligible, compute the exact curvature in this pass
        # over the rows, which saves another.
        shrinkage = np.sqrt(abs(decrements[-1] / decrements[-2])) if len(decrements) > 1 else 1
        moved = _line_search(objective, point, step, _negligible(2 * shrinkage * step, point.coef))
        if moved is None:
            break
        path.append(moved)
        history.append(moved.value)
    return path[-1]


def _bfgs_step(path: list[Point], solve: Solve) -> Array:
    """Return the BFGS step by the two-loop recursion (Nocedal and Wright, 2006, algorithm 7.4)."""
    step = path[-1].gradient
    updates = []
    for after, before in zip(path[:0:-1], path[-2::-1], strict=True):
        move, change = after.coef - before.coef, before.gradient - after.gradient
        product = move @ change
        if product > 0:
            weight = move @ step / product
            step = step - weight * change
            updates.append((move, change, product, weight))
    step = solve(step)
    for move, change, product, weight in reversed(updates):
        step = step + (weight - change @ step / product) * move
    return step


@dataclass(frozen=True)
class Quadratic:
    """θ' S θ / 2 + `slope`' θ + `constant` / 2, where S = kron(classes, columns)."""

    classes: Array
    columns: Array
    slope: Array | float = 0.0
    constant: float = 0.0

    @cached_property
    def matrix(self) -> Array:
        return np.kron(self.classes, as_array(self.columns))

    def times(self, theta: Array) -> Array:
        """Return S θ, without forming S."""
        by_class = self.classes @ theta.reshape(len(self.classes), -1)
        return (self.columns @ by_class.T).T.ravel()  # quicker from the left, if it is sparse

    def at(self, theta: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""
        gradient = self.times(theta) + self.slope
        return (float((gradient + self.slope) @ theta) + self.constant) / 2, gradient


@dataclass(frozen=True)
class Penalised:
    """An objective less a quadratic penalty."""

    objective: Objective
    penalty: Quadratic

    @property
    def patience(self) -> int:
        return self.objective.patience

    def at(self, coef: Array, curvature: bool) -> Point:
        point, (value, pull) = self.objective.at(coef, curvature), self.penalty.at(coef)
        matrix = point.curvature + self.penalty.matrix if curvature else None
        # The penalty's terms may be far larger than their sum, and its rounding goes with them.
        squares = coef.reshape(len(self.penalty.classes), -1) ** 2
        sizes = self.penalty.classes.diagonal() @ squares @ self.penalty.columns.diagonal()
        rounding = point.rounding + 1e-15 * float(sizes)
        return Point(
            coef, point.value - value, point.gradient - pull, point.worst, rounding, matrix
        )

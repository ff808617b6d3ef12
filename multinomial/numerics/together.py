"""Many searches for a maximum, taken in step so that each pass over the rows serves them all.

They use BFGS, preconditioned by information that is known already, and may fail. The caller
then turns to `newton`, which is slower and surer.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from multinomial.numerics import Array
from multinomial.numerics.newton import Point, gains_enough, shortening

_MEMORY = 8
_MOST_AT_ONCE = 256
_SHORTEST = 1e-12


@dataclass
class Points:
    """B of `Point`, along the first axis. An objective that has the curvatures' `inverse` at no
    cost also gives that."""

    coef: Array
    value: Array
    gradient: Array
    worst: Array
    rounding: Array
    curvature: Any = None
    inverse: Any = None

    def one(self, at: int) -> Point:
        curvature = None if self.curvature is None else self.curvature[at]
        value, worst, rounding = float(self.value[at]), self.worst[at], self.rounding[at]
        return Point(self.coef[at], value, self.gradient[at], worst, rounding, curvature)

    def take(self, sets: Array) -> "Points":
        parts = (getattr(self, each.name) for each in fields(self))
        return Points(*(None if part is None else part[sets] for part in parts))  # type: ignore[arg-type]

    def put(self, sets: Array, other: "Points") -> None:
        for each in fields(self):
            if (part := getattr(self, each.name)) is not None:
                part[sets] = getattr(other, each.name)


# Evaluates the coefficients of the searches with these numbers.
Evaluate: TypeAlias = Callable[[Array, Array], Points]


@dataclass(frozen=True)
class Preconditioner:
    """Turns gradients into steps by a covariance V, without moving along each search's `held`.

    `held` is B x m x q, with orthonormal columns C that may be padded with 0. The step is
    V g - V C (C' V C)^-1 C' V g. With no `covariance`, V is each point's own `inverse`.
    """

    covariance: Array | None
    held: Array | None = None

    @cached_property
    def _shared_pulls(self) -> Array:
        return self.pulls(self.covariance, self.held)

    @staticmethod
    def pulls(covariance: Any, held: Any) -> Array:
        """Return V C (C' V C)^-1: the cheapest moves that change each of C' b by 1."""
        moves = covariance @ held
        # This keeps C' V C invertible in spite of padding and rounding.
        floor = 1e-14 * np.einsum("...ii->...", covariance)[..., None, None] * np.eye(held.shape[2])
        return np.linalg.solve(held.mT @ moves + floor, moves.mT).mT

    def steps(self, gradients: Array, points: Points, sets: Array) -> Array:
        shared = self.covariance
        steps = _times(points.inverse, gradients) if shared is None else gradients @ shared
        if self.held is None:
            return steps
        held = self.held[sets]
        pulls = self.pulls(points.inverse, held) if shared is None else self._shared_pulls[sets]
        return steps - _times(pulls, _times(held.mT, steps))

    def free_part(self, vectors: Array, sets: Array) -> Array:
        """Remove what is held. The gradient is large there, so BFGS would magnify rounding."""
        if self.held is None:
            return vectors
        held = self.held[sets]
        return vectors - _times(held, _times(held.mT, vectors))


def batches(count: int, floats_each: int) -> list[slice]:
    """Cut some searches into batches, so that the largest array of one has about 2^20 numbers."""
    step = max(1, min(2**20 // max(floats_each, 1), _MOST_AT_ONCE))
    return [slice(at, min(at + step, count)) for at in range(0, count, step)]


def padded(directions: Sequence[Array]) -> Array:
    """Stack m x q matrices whose q differ."""
    most = max(each.shape[1] for each in directions)
    return np.array([np.pad(each, [(0, 0), (0, most - each.shape[1])]) for each in directions])


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


@dataclass(frozen=True)
class Climbs:
    """Where each search stopped, the step from there, and whether it is at a maximum."""

    points: Points
    steps: Array
    converged: Array

    @property
    def values(self) -> Array:
        """The values after those steps, or NaN."""
        gains = np.vecdot(self.steps, self.points.gradient) / 2
        return np.where(self.converged, self.points.value + gains, np.nan)


def climb_together(
    evaluate: Evaluate, starts: Array, metric: Preconditioner, enough: float, most_steps: int = 50
) -> Climbs:
    """Climb from each row of `starts`, until the decrement is below `enough`."""
    sets = np.arange(len(starts))
    with np.errstate(all="ignore"):  # a search that leaves the model's range just fails
        points = evaluate(starts.copy(), sets)
        steps, lengths = np.zeros(starts.shape), np.ones(len(starts))
        converged, history = np.zeros(len(starts), bool), deque[Any](maxlen=_MEMORY)
        moved = sets = sets[np.isfinite(points.value)]
        for _ in range(most_steps):
            steps[moved] = _bfgs_steps(points.take(moved), moved, metric, history)
            slopes = np.vecdot(steps[sets], metric.free_part(points.gradient[sets], sets))
            converged[sets] = np.abs(slopes) <= enough
            going = ~converged[sets] & (slopes > 0) & (lengths[sets] > _SHORTEST)
            if not len(sets := sets[going]):
                break
            here = points.take(sets)
            trial = evaluate(here.coef + lengths[sets, None] * steps[sets], sets)
            gained = gains_enough(here, trial, lengths[sets] * slopes[going])
            lengths[sets] = np.where(gained, 1, lengths[sets] * shortening(here, trial))
            moved, trial, here = sets[gained], trial.take(gained), here.take(gained)
            moves, changes = np.zeros((2, *starts.shape))
            moves[moved] = trial.coef - here.coef
            changes[moved] = metric.free_part(here.gradient - trial.gradient, moved)
            products = np.vecdot(moves, changes)
            history.append((moves, changes, np.where(products > 0, 1 / products, 0)))
            points.put(moved, trial)
    return Climbs(points, steps, converged)


def _bfgs_steps(
    points: Points, sets: Array, metric: Preconditioner, history: Sequence[Any]
) -> Array:
    """Take the two-loop recursion of `newton` for each search. A weight of 0 skips an update."""
    steps, updates = metric.free_part(points.gradient, sets), []
    for moves, changes, weights in reversed(history):
        move, change, weight = moves[sets], changes[sets], weights[sets]
        along = weight * np.vecdot(move, steps)
        steps = steps - along[:, None] * change
        updates.append((move, change, weight, along))
    steps = metric.steps(steps, points, sets)
    for move, change, weight, along in reversed(updates):
        steps += (along - weight * np.vecdot(change, steps))[:, None] * move
    return metric.free_part(steps, sets)

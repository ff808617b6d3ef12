"""Maximum likelihood, or its supremum when the data are separated."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.families.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.covariance import Covariance, invert
from multinomial.numerics.newton import MAXITER, Objective, Optimum, Point, maximise, solver
from multinomial.numerics.solution import Limit, Solution
from multinomial.separation.detection import (
    both,
    drift,
    explore,
    find_limit,
    find_threshold_limit,
    maximum_exists,
)


@dataclass(frozen=True)
class Penalised:
    """An objective less (b - centre)' S (b - centre) / 2, where S = kron(classes, columns)."""

    objective: Objective
    classes: Array
    columns: Array
    centre: Array | float = 0.0

    @property
    def patience(self) -> int:
        return self.objective.patience

    def pull(self, coef: Array) -> Array:
        """Return S b for flat coefficients b, without forming S."""
        return (self.classes @ coef.reshape(len(self.classes), -1) @ self.columns).ravel()

    def at(self, coef: Array, curvature: bool) -> Point:
        point, pull = self.objective.at(coef, curvature), self.pull(coef - self.centre)
        matrix = None
        if curvature:
            matrix = point.curvature + np.kron(self.classes, self.columns)
        value = point.value - float(pull @ (coef - self.centre)) / 2
        return replace(point, value=value, gradient=point.gradient - pull, curvature=matrix)


def null_start(likelihood: Likelihood, constant: Array | None) -> Array:
    """Return the coefficients that give every row the overall class shares, or the nearest
    allowed."""
    start = np.zeros(likelihood.size)
    if constant is not None:
        start = np.outer(likelihood.family.linear_at(likelihood.class_totals), constant).ravel()
    return start if likelihood.restriction is None else likelihood.restriction.nearest(start)


def maximum_likelihood(
    likelihood: Likelihood,
    start: Array,
    fixed: Array | None = None,
    maxiter: int = MAXITER,
) -> tuple[Optimum, Limit | None]:
    """Maximise the likelihood without moving along `fixed`.

    Under separation the optimum is that of the limiting model.
    """
    subsample, fixed = likelihood.thinned(), likelihood.holding(fixed)
    if likelihood.family.has_thresholds:
        limit = find_threshold_limit(likelihood, subsample, fixed)
    elif (near := _from_few_blocks(likelihood, start, fixed)) is not None:
        return maximise(likelihood, near, fixed=fixed, maxiter=maxiter).checked(), None
    else:
        trial = explore(subsample, start, fixed)
        if maximum_exists(subsample, trial, fixed):
            return _finish(likelihood, subsample, trial, fixed, maxiter), None
        limit = find_limit(likelihood, subsample, trial, fixed)
    if limit is not None:
        likelihood, fixed = likelihood.limited(limit), both(fixed, limit.null)
        subsample = likelihood.thinned()
    if subsample is likelihood:
        return maximise(likelihood, start, fixed=fixed, maxiter=maxiter).checked(), limit
    # The subsample may lack a rare class or level. A weak penalty keeps its fit finite.
    weak = 1e-6 * subsample.weight
    penalised = Penalised(
        subsample, np.eye(subsample.n_classes - 1), weak * np.eye(subsample.width), start
    )
    trial = maximise(penalised, start, fixed=fixed, enough=weak, maxiter=40)
    if likelihood.crossing(trial.coef):  # the other rows may have no likelihood there
        return maximise(likelihood, start, fixed=fixed, maxiter=maxiter).checked(), limit
    return _finish(likelihood, subsample, trial, fixed, maxiter), limit


def _from_few_blocks(
    likelihood: Likelihood, start: Array, fixed: Array | None
) -> Array | Optimum | None:
    """On a cluster, return a start if a few partitions prove that the whole has a maximum.

    Theirs is the start if it is near the whole's. In sorted data it may be far off.
    """
    if (rows := likelihood.rows.few()) is None:
        return None
    few = replace(likelihood, rows=rows)
    try:
        trial = explore(few, start, fixed, most_steps=10)
    except MultinomialError:  # they may have no fitted rows, and any other fault will come again
        return None
    if not trial.converged or not maximum_exists(few, trial, fixed):
        return None
    first = maximise(likelihood, trial.coef, fixed=fixed, maxiter=0)
    is_near = np.abs(first.step).max() < 0.25 and first.point.worst > 2 * trial.point.worst - 10
    return first if is_near else start


def _finish(
    likelihood: Likelihood,
    subsample: Likelihood,
    trial: Optimum,
    fixed: Array | None,
    maxiter: int,
) -> Optimum:
    """Go on from a trial fit to the maximum.

    If the trial used a subsample, its information, scaled up, preconditions the first steps.
    """
    if subsample is likelihood:
        return maximise(likelihood, trial, fixed=fixed, maxiter=maxiter).checked()
    scale = likelihood.weight / subsample.weight
    guess = solver(scale * trial.point.curvature, fixed)
    return maximise(likelihood, trial.coef, fixed=fixed, guess=guess, maxiter=maxiter).checked()


def solution_at(
    optimum: Optimum,
    basis: Basis,
    likelihood: Likelihood,
    limit: Limit | None,
    fixed: Array | None = None,
) -> Solution:
    """Describe a maximum. Directions that were `fixed`, or that diverge, have no variance."""
    point, coef, fixed = optimum.point, optimum.coef, likelihood.holding(fixed)
    inverse = invert(point.curvature, fixed if limit is None else both(fixed, limit.null))
    return Solution(
        basis=basis,
        coef=basis.to_raw(coef),
        working=coef,
        llf=point.value,
        objective=point.value,
        covariance=Covariance(inverse, basis.transform),
        history=optimum.history,
        limit=limit,
        drift=0.0 if limit is None else basis.to_raw(drift(likelihood, limit, coef)),
    )

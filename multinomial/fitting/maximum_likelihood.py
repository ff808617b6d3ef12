"""Maximum likelihood, or its supremum when the data are separated."""

import numpy as np

from multinomial.fitting.few_blocks import FewBlocks, newton_on_cluster
from multinomial.fitting.separation.detection import (
    both,
    drift,
    explore,
    find_limit,
    maximum_exists,
)
from multinomial.models.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.covariance import invert
from multinomial.numerics.newton import (
    MAXITER,
    Optimum,
    Penalised,
    Quadratic,
    maximise,
    solver,
)
from multinomial.numerics.solution import Limit, Solution


def maximum_likelihood(
    likelihood: Likelihood,
    start: Array,
    fixed: Array | None = None,
    maxiter: int = MAXITER,
) -> tuple[Optimum, Limit | None]:
    """Maximise the likelihood without moving along `fixed`.

    Under separation the optimum is that of the limiting model.
    """
    if (few := FewBlocks.of(likelihood, start, fixed)) is not None:
        return few.maximum(maxiter) or newton_on_cluster(likelihood, start, fixed, maxiter), None
    subsample = likelihood.thinned()
    trial = explore(subsample, start, fixed)
    if maximum_exists(subsample, trial, fixed):
        return _finish(likelihood, subsample, start, trial, fixed, maxiter), None
    limit = find_limit(likelihood, subsample, trial, fixed)
    if limit is not None:
        likelihood, fixed = likelihood.limited(limit), both(fixed, limit.null)
        subsample = likelihood.thinned()
    if subsample is likelihood:
        return maximise(likelihood, start, fixed=fixed, maxiter=maxiter).checked(), limit
    # The subsample may lack a rare class or level. A weak penalty keeps its fit finite.
    weak = 1e-6 * subsample.weight
    pull = Quadratic(
        np.ones((1, 1)), weak * np.eye(len(start)), -weak * start, weak * float(start @ start)
    )
    trial = maximise(Penalised(subsample, pull), start, fixed=fixed, enough=weak, maxiter=40)
    return _finish(likelihood, subsample, start, trial, fixed, maxiter), limit


def _finish(
    likelihood: Likelihood,
    subsample: Likelihood,
    start: Array,
    trial: Optimum,
    fixed: Array | None,
    maxiter: int,
) -> Optimum:
    """Go on from a trial fit to the maximum.

    If the trial used a subsample, its information, scaled up, preconditions the first steps.
    """
    if subsample is likelihood:
        return maximise(likelihood, trial, fixed=fixed, maxiter=maxiter).checked()
    if likelihood.crossing(trial.coef):  # the other rows may have no likelihood there
        return maximise(likelihood, start, fixed=fixed, maxiter=maxiter).checked()
    scale = likelihood.weight / subsample.weight
    guess = solver(scale * trial.point.curvature, fixed)
    return maximise(likelihood, trial.coef, fixed=fixed, guess=guess, maxiter=maxiter).checked()


def solution_at(optimum: Optimum, likelihood: Likelihood, limit: Limit | None) -> Solution:
    """Describe a maximum. The directions that diverge have no variance."""
    point, theta = optimum.point, optimum.coef
    covariance = invert(point.curvature, None if limit is None else limit.null)
    moved = 0.0 if limit is None else drift(likelihood, limit, theta)
    return Solution(
        theta, point.value, point.value, covariance, optimum.history, True, limit, moved
    )

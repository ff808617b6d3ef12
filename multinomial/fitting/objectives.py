"""The objectives that tests and intervals rest on: the likelihood, plain or with Firth's
penalty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.fitting.firth import FirthObjective, highest_peaks
from multinomial.fitting.maximum_likelihood import maximum_likelihood, solution_at
from multinomial.fitting.separation.detection import both, drift, unmoved_space
from multinomial.models.likelihood import Likelihood
from multinomial.models.penalties import Firth, Penalty
from multinomial.numerics import Array
from multinomial.numerics.newton import MAXITER, Point, maximise
from multinomial.numerics.restriction import DEPENDENT, Restriction
from multinomial.numerics.solution import Limit, Solution
from multinomial.numerics.together import Evaluate


class MaximumLikelihood:
    ratio_name = "likelihood-ratio"
    # Whether a restricted fit must keep the larger model's objective, and not use its own.
    keeps_penalty = False

    def fit(self, likelihood: Likelihood, maxiter: int = MAXITER) -> Solution:
        if not likelihood.size:  # a submodel, or constraints, may leave nothing to estimate
            value = likelihood.at(np.empty(0), curvature=False).value
            return Solution(np.empty(0), value, value, np.empty((0, 0)), (value,))
        optimum, limit = maximum_likelihood(likelihood, likelihood.null_start(), None, maxiter)
        if limit is not None and likelihood.crossing(limit.direction):
            raise MultinomialError(
                "The thresholds' curves cross without end, so the model has no fit with positive "
                "probabilities. A middle class is probably absent at some level of a nominal "
                "term. Merge that class or level with its neighbour, or free fewer terms."
            )
        return solution_at(optimum, likelihood, limit)

    def refit(self, likelihood: Likelihood, start: Array) -> tuple[Array, Limit | None]:
        """Fit a replicate, which may lack a level. Return a finite θ, and the directions in which
        it is not determined."""
        held = None
        if (joined := _joined_thresholds(likelihood)) is not None:
            held, start = joined.fixed, joined.nearest(start)
        flat = unmoved_space(likelihood, held)
        unknown = flat if flat.size else None
        fixed = held if unknown is None else both(held, flat)
        theta, limit = self._peak(replace(likelihood, flat=unknown), start, fixed)
        if limit is None:
            return theta, None if unknown is None else Limit(0 * theta, unknown)
        if likelihood.crossing(limit.direction):
            return start, Limit(0 * theta, np.eye(len(theta)))
        return theta + drift(likelihood, limit, theta), Limit(
            limit.direction, both(unknown, limit.null)
        )

    def _peak(
        self, likelihood: Likelihood, start: Array, fixed: Array | None
    ) -> tuple[Array, Limit | None]:
        optimum, limit = maximum_likelihood(likelihood, start, fixed)
        return optimum.coef, limit

    def climb(self, likelihood: Likelihood, start: Array, fixed: Array) -> Point:
        """Return the peak that is reached from `start`."""
        return maximum_likelihood(likelihood, start, fixed)[0].point

    def highest(
        self, likelihood: Likelihood, found: Sequence[Point], held: Array | None
    ) -> list[Point]:
        """Look for higher peaks, each still along its own of the B x m x q `held`.

        The likelihood is concave, so it has no other.
        """
        return list(found)

    def evaluator(self, likelihood: Likelihood) -> Evaluate:
        """Return the objective, for searches that are taken together."""
        return lambda coefs, sets: likelihood.at_each(coefs, sets, curvature=False)


def _joined_thresholds(likelihood: Likelihood) -> Restriction | None:
    """Join the two thresholds around each middle class that a replicate lacks."""
    absent, predictor = likelihood.class_totals[1:-1] == 0, cast(Any, likelihood.predictor)
    if not likelihood.family.can_cross or not absent.any():
        return None
    gaps = np.kron(np.diff(np.eye(len(absent) + 1), axis=0)[absent], np.eye(predictor.basis.width))
    rows = predictor.reduce(gaps.reshape(len(gaps), len(absent) + 1, -1))
    return Restriction(linalg.orth(rows.T, DEPENDENT), np.zeros(likelihood.size))


class FirthLikelihood(MaximumLikelihood):
    """Firth's. A restricted fit keeps the full model's penalty (Heinze and Schemper, 2002)."""

    ratio_name = "penalised likelihood-ratio"
    keeps_penalty = True

    def fit(self, likelihood: Likelihood, maxiter: int = MAXITER) -> Solution:
        objective = FirthObjective(likelihood)
        optimum = maximise(objective, likelihood.null_start(), maxiter=maxiter).checked()
        [peak] = self.highest(likelihood, [optimum.point], None)
        if peak is not optimum.point:
            optimum = maximise(objective, peak.coef, maxiter=maxiter).checked()
        solution = solution_at(optimum, likelihood, None)
        return replace(solution, llf=likelihood.at(optimum.coef, curvature=False).value)

    def _peak(
        self, likelihood: Likelihood, start: Array, fixed: Array | None
    ) -> tuple[Array, Limit | None]:
        return maximise(
            FirthObjective(likelihood), start, fixed=fixed, enough=1e-14
        ).checked().coef, None

    def climb(self, likelihood: Likelihood, start: Array, fixed: Array) -> Point:
        return (
            maximise(FirthObjective(likelihood), start, fixed=fixed, enough=1e-12).checked().point
        )

    def highest(
        self, likelihood: Likelihood, found: Sequence[Point], held: Array | None
    ) -> list[Point]:
        return highest_peaks(FirthObjective(likelihood), found, held)

    def evaluator(self, likelihood: Likelihood) -> Evaluate:
        return FirthObjective(likelihood).at_each


def objective_of(penalty: Penalty) -> MaximumLikelihood:
    return FirthLikelihood() if isinstance(penalty, Firth) else MaximumLikelihood()

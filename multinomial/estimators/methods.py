"""The methods of fitting, and the objective that each one's tests and intervals rest on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.estimators.firth import Firth, highest_peaks
from multinomial.estimators.maximum import maximum_likelihood, null_start, solution_at
from multinomial.families.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.newton import MAXITER, Point, maximise
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.solution import Limit, Solution
from multinomial.numerics.together import Evaluate
from multinomial.separation.detection import both, drift, unmoved_space


class MaximumLikelihood:
    """The plain likelihood."""

    ratio_name = "likelihood-ratio"
    # Whether a restricted fit must keep the larger model's objective, and not use its own.
    keeps_penalty = False

    def fit(
        self,
        likelihood: Likelihood,
        basis: Basis,
        maxiter: int = MAXITER,
        start: Array | None = None,
        fixed: Array | None = None,
    ) -> Solution:
        """Maximise, without moving from `start` along the orthonormal columns of `fixed`."""
        start = null_start(likelihood, basis.constant) if start is None else start
        optimum, limit = maximum_likelihood(likelihood, start, fixed, maxiter)
        if limit is not None and likelihood.crossing(limit.direction):
            raise MultinomialError(
                "The thresholds' curves cross without end, so the model has no fit with positive "
                "probabilities. A middle class is probably absent at some level of a nominal "
                "term. Merge that class or level with its neighbour, or free fewer terms."
            )
        return solution_at(optimum, basis, likelihood, limit, fixed)

    def refit(self, likelihood: Likelihood, start: Array) -> tuple[Array, Limit | None]:
        """Fit a replicate, which may lack a level. Return finite coefficients, and the
        directions in which they are not determined."""
        if likelihood.family.can_cross:
            likelihood, start = _without_absent_classes(likelihood, start)
        flat = unmoved_space(likelihood, likelihood.holding(None))
        fixed = flat if flat.size else None
        coef, limit = self._peak(replace(likelihood, flat=fixed), start, fixed)
        if limit is not None and likelihood.crossing(limit.direction):
            return start, Limit(0 * coef, np.eye(len(coef)))
        if limit is not None:
            return coef + drift(likelihood, limit, coef), Limit(
                limit.direction, both(fixed, limit.null)
            )
        return coef, None if fixed is None else Limit(0 * coef, fixed)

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


def _without_absent_classes(likelihood: Likelihood, start: Array) -> tuple[Likelihood, Array]:
    """Join the two thresholds around each middle class that a replicate lacks."""
    absent, size = likelihood.class_totals[1:-1] == 0, likelihood.size
    if not absent.any():
        return likelihood, start
    gaps = np.kron(
        np.diff(np.eye(likelihood.n_classes - 1), axis=0)[absent], np.eye(likelihood.width)
    )
    joined = (likelihood.restriction or Restriction.none(size)).with_zero(gaps)
    assert joined is not None
    return replace(likelihood, restriction=joined), joined.nearest(start)


class PenalisedLikelihood(MaximumLikelihood):
    """Firth's. A restricted fit keeps the full model's penalty (Heinze and Schemper, 2002)."""

    ratio_name = "penalised likelihood-ratio"
    keeps_penalty = True

    def fit(
        self,
        likelihood: Likelihood,
        basis: Basis,
        maxiter: int = MAXITER,
        start: Array | None = None,
        fixed: Array | None = None,
    ) -> Solution:
        objective = Firth(likelihood)
        start = null_start(likelihood, basis.constant) if start is None else start
        optimum = maximise(objective, start, fixed=fixed, maxiter=maxiter).checked()
        [peak] = self.highest(likelihood, [optimum.point], None if fixed is None else fixed[None])
        if peak is not optimum.point:
            optimum = maximise(objective, peak.coef, fixed=fixed, maxiter=maxiter).checked()
        solution = solution_at(optimum, basis, likelihood, None, fixed)
        return replace(solution, llf=likelihood.at(optimum.coef, curvature=False).value)

    def _peak(
        self, likelihood: Likelihood, start: Array, fixed: Array | None
    ) -> tuple[Array, Limit | None]:
        return maximise(Firth(likelihood), start, fixed=fixed, enough=1e-14).checked().coef, None

    def climb(self, likelihood: Likelihood, start: Array, fixed: Array) -> Point:
        return maximise(Firth(likelihood), start, fixed=fixed, enough=1e-12).checked().point

    def highest(
        self, likelihood: Likelihood, found: Sequence[Point], held: Array | None
    ) -> list[Point]:
        return highest_peaks(Firth(likelihood), found, held)

    def evaluator(self, likelihood: Likelihood) -> Evaluate:
        return Firth(likelihood).at_each


@dataclass(frozen=True)
class Method:
    """What a summary calls a method, what a table says of it, and its objective."""

    title: str
    note: str
    objective: MaximumLikelihood


METHODS = {
    "newton": Method("Newton", "", MaximumLikelihood()),
    "firth": Method("Firth", "Fitted by Firth's penalised likelihood.", PenalisedLikelihood()),
    "nnet": Method("as R's nnet", "Fitted as by R's nnet.", MaximumLikelihood()),
    "gd": Method("gradient descent", "", MaximumLikelihood()),
}

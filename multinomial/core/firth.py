"""Firth's fit: the likelihood penalised by Jeffreys' prior, half its log information."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from multinomial.core import Array
from multinomial.core.basis import Basis
from multinomial.core.covariance import invert, quadratic_forms
from multinomial.core.estimate import Estimate
from multinomial.core.likelihood import Block, Likelihood
from multinomial.core.maximum import null_start
from multinomial.core.newton import Point, maximise, project

_CLIMBS_WITHOUT_GAIN = 16


@dataclass(frozen=True)
class Firth:
    """The penalised likelihood. The information stands in for its curvature."""

    likelihood: Likelihood
    # Scoring alone converges slowly in small samples; BFGS learns the missing part.
    patience = 25

    def at(self, coef: Array, curvature: bool) -> Point:
        point = self.likelihood.at(coef, curvature=True)
        factor, singular = lapack.dpotrf(point.curvature)
        if singular or factor.diagonal().min() < 1e-50:
            return replace(point, value=-np.inf)
        inverse = invert(point.curvature, None)

        def penalty_gradient(block: Block) -> Array:
            # Half the derivative, in each linear predictor, of tr(Q (diag p - p p')),
            # where Q is the covariance of the row's linear predictors.
            probs = block.probabilities(coef)[1:]
            spread = quadratic_forms(inverse, block.x.to_array())
            pull = np.einsum("kkn->kn", spread) - 2 * np.einsum("kln,ln->kn", spread, probs)
            pull -= (probs * pull).sum(axis=0)
            return block.x.cross(block.totals * probs * pull / 2)

        return replace(
            point,
            value=point.value + np.log(factor.diagonal()).sum(),
            gradient=point.gradient + self.likelihood.rows.sum(penalty_gradient).ravel(),
        )


def search_peaks(objective: Firth, found: Point, fixed: Array) -> Point:
    """Climb from seeded starts around a restricted peak, and return the highest.

    The penalty is not concave. In small, separated samples a restricted fit can have
    several peaks, and a lower one would overstate the evidence against the restriction.
    """
    generator, best, climbs = np.random.default_rng(0), found, 0
    while climbs < _CLIMBS_WITHOUT_GAIN:
        noise = generator.normal(0, generator.choice([1, 4]), len(best.coef))
        start = best.coef + project(generator.uniform(-1, 0.5) * best.coef + noise, fixed)
        other = maximise(objective, start, fixed=fixed, enough=1e-9, maxiter=5)
        climbs += 1
        if other.converged and other.point.value > best.value + 1e-6:
            best, climbs = other.point, 0
    return best


def fit_firth(likelihood: Likelihood, basis: Basis, maxiter: int) -> Estimate:
    """Maximise the penalised likelihood. `objective` is on the working columns' scale."""
    start = null_start(likelihood, basis.constant)
    optimum = maximise(Firth(likelihood), start, maxiter=maxiter).checked()
    estimate = Estimate.at(optimum, basis, likelihood, None)
    return replace(estimate, llf=likelihood.at(optimum.coef, curvature=False).value)

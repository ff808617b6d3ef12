"""Firth's fit: the likelihood penalised by Jeffreys' prior, half its log information."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from multinomial.families.likelihood import Likelihood
from multinomial.families.softmax import softmax
from multinomial.numerics import Array
from multinomial.numerics.covariance import invert, quadratic_forms
from multinomial.numerics.newton import Point, maximise, project
from multinomial.numerics.rows import Block

_CLIMBS_WITHOUT_GAIN = 16
_MOST_OBSERVATIONS_EACH = 100
_MOST_COEFFICIENTS = 60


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
            probs = softmax(block.linear(coef))[1:]
            spread = quadratic_forms(inverse, block.x.to_array())
            pull = np.einsum("kkn->kn", spread) - 2 * np.einsum("kln,ln->kn", spread, probs)
            pull -= (probs * pull).sum(axis=0)
            return block.x.cross(block.totals * probs * pull / 2)

        return replace(
            point,
            value=point.value + np.log(factor.diagonal()).sum(),
            # A determinant loses as many digits as its matrix's condition number has.
            rounding=point.rounding + 1e-15 * float(point.curvature.trace() * inverse.trace()),
            gradient=point.gradient + self.likelihood.rows.sum(penalty_gradient).ravel(),
        )


def highest_peak(objective: Firth, found: Point, fixed: Array | None) -> Point:
    """Climb from seeded starts around a peak, and return the highest.

    The penalty is not concave, so a small sample, or one with outliers, can have several
    peaks. A large one is left alone, and so is a model too costly to fit many times.
    """
    likelihood = objective.likelihood
    small = likelihood.weight <= _MOST_OBSERVATIONS_EACH * likelihood.size
    if not small or likelihood.size > _MOST_COEFFICIENTS or not likelihood.n_local_rows:
        return found
    generator, best, climbs = np.random.default_rng(0), found, 0
    while climbs < _CLIMBS_WITHOUT_GAIN:
        noise = generator.normal(0, generator.choice([1, 4]), len(best.coef))
        start = best.coef + project(generator.uniform(-1, 0.5) * best.coef + noise, fixed)
        other = maximise(objective, start, fixed=fixed, enough=1e-6, maxiter=5)
        climbs += 1
        if other.converged and other.point.value > best.value + 1e-5:
            best, climbs = maximise(objective, other, fixed=fixed, enough=1e-12).point, 0
    return best

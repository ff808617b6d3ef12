"""Firth's (1993) fit: maximise log L + log det(I) / 2, where I is the information."""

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
    """The penalised likelihood. Its curvature is approximated by I, without the penalty's part."""

    likelihood: Likelihood
    # Steps that use only I converge slowly in small samples. BFGS estimates the rest.
    patience = 25

    def at(self, coef: Array, curvature: bool) -> Point:
        point = self.likelihood.at(coef, curvature=True)
        factor, singular = lapack.dpotrf(point.curvature)
        if singular or factor.diagonal().min() < 1e-50:
            return replace(point, value=-np.inf)
        inverse = invert(point.curvature, None)

        def penalty_gradient(block: Block) -> Array:
            # With Q the covariance of a row's linear predictors, the penalty's derivative in
            # eta_k is n p_k (a_k - p'a) / 2, where a = diag(Q) - 2 Q p.
            probs = softmax(block.linear(coef))[1:]
            q = quadratic_forms(inverse, block.x.to_array())
            a = np.einsum("kkn->kn", q) - 2 * np.einsum("kln,ln->kn", q, probs)
            a -= (probs * a).sum(axis=0)
            return block.x.cross(block.totals * probs * a / 2)

        return replace(
            point,
            value=point.value + np.log(factor.diagonal()).sum(),
            # The error of log det I grows with I's condition number, which the traces bound.
            rounding=point.rounding + 1e-15 * float(point.curvature.trace() * inverse.trace()),
            gradient=point.gradient + self.likelihood.rows.sum(penalty_gradient).ravel(),
        )


def highest_peak(objective: Firth, found: Point, fixed: Array | None) -> Point:
    """Maximise from seeded starts around a local maximum, and return the highest one found.

    The penalty is not concave, so a small sample, or one with outliers, can have several
    maxima. The search is skipped for large samples, for large models and on Dask.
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

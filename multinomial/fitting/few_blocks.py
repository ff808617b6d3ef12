"""Fitting on a cluster, where every pass reads the data: a few partitions do most of the work."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.fitting.separation.detection import explore, maximum_exists
from multinomial.models.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.newton import Optimum, Point, maximise, restrict

# The relative error that the information may keep. The estimates' error is about its square.
_TOLERANCE = 1e-7
_MOST_CORRECTIONS = 3


@dataclass(frozen=True)
class _Corrected:
    """The likelihood of a few blocks, times `scale`, plus the quadratic that gives it the value,
    gradient and information of the `whole` at one point. `own` is theirs at that point."""

    few: Likelihood
    scale: float
    own: Point
    whole: Point
    patience = 0

    def at(self, coef: Array, curvature: bool) -> Point:
        point, own, whole, scale = self.few.at(coef, True), self.own, self.whole, self.scale
        move, bend = coef - whole.coef, whole.curvature - scale * own.curvature
        slope = whole.gradient - scale * own.gradient
        gain = scale * (point.value - own.value) + (slope - bend @ move / 2) @ move
        return replace(
            whole,
            coef=coef,
            value=whole.value + gain,
            gradient=scale * point.gradient + slope - bend @ move,
            curvature=scale * point.curvature + bend,
        )

    def mismatch(self, fixed: Array | None) -> float:
        """Return the largest relative error of their information, in any direction."""
        pair = (restrict(point.curvature, fixed) for point in (self.whole, self.own))
        return float(np.abs(linalg.eigvalsh(*pair) / self.scale - 1).max())


@dataclass(frozen=True)
class FewBlocks:
    """Some blocks that have a maximum of their own, which proves that the `whole` has one."""

    whole: Likelihood
    few: Likelihood
    trial: Optimum
    fixed: Array | None

    @classmethod
    def of(cls, whole: Likelihood, start: Array, fixed: Array | None) -> "FewBlocks | None":
        if (rows := whole.rows.few()) is None:
            return None
        few = replace(whole, rows=rows)
        try:
            trial = explore(few, start, fixed, most_steps=10)
        except MultinomialError:  # they may be empty; the full fit raises any other error
            return None
        proven = trial.converged and maximum_exists(few, trial, fixed)
        return cls(whole, few, trial, fixed) if proven else None

    def maximum(self, maxiter: int) -> Optimum | None:
        """Go on from their estimate to the whole's, unless they are unlike it, as in sorted data.

        Each pass over the whole corrects their likelihood, whose maximum is the next point. That
        leaves about the mismatch times the error of a Newton step, so two passes usually do.
        """
        own, fixed = self.trial.point, self.fixed
        for _ in range(_MOST_CORRECTIONS):
            last = maximise(self.whole, own.coef, fixed=fixed, maxiter=0)
            if not np.abs(last.step).max() < 0.25 or not last.point.worst > 2 * own.worst - 10:
                return None
            corrected = _Corrected(self.few, self.whole.weight / self.few.weight, own, last.point)
            if (mismatch := corrected.mismatch(fixed)) > 100:
                return None
            if mismatch > 0.5:
                break
            found = maximise(corrected, last, fixed=fixed, maxiter=min(maxiter, 5))
            if not found.converged:
                break
            if mismatch * np.abs(last.step).max() < _TOLERANCE:
                return found
            own = self.few.at(found.coef, curvature=True)
        return newton_on_cluster(self.whole, last, fixed, maxiter)


def newton_on_cluster(
    likelihood: Likelihood, start: Array | Optimum, fixed: Array | None, maxiter: int
) -> Optimum:
    """Maximise a likelihood that is known to have a maximum, to steps of the tolerance."""
    enough = _TOLERANCE**2 / 10 * likelihood.weight
    return maximise(likelihood, start, fixed=fixed, enough=enough, maxiter=maxiter).checked()

"""Fits near a full one: with some contrasts held, or with the rows weighted again.

They share its working columns, start from it, are preconditioned by its information, and run many
at once. One that fails, or that may be separated in a new way, is left for the caller to fit alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from multinomial.estimators.methods import MaximumLikelihood
from multinomial.families.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.newton import project, restrict
from multinomial.numerics.restriction import DEPENDENT, Restriction
from multinomial.numerics.solution import Solution
from multinomial.numerics.threads import blas_threads_for
from multinomial.numerics.together import Climbs, Metric, Points, batches, climb_together, padded

# A replicate must keep this share of the information, in every direction.
_LEAST_INFORMATION = 1e-3
# After a step this small, Newton's error is about its square.
_LAST_STEP = 1e-6


@dataclass(frozen=True)
class Refits:
    """The full fit's objective, likelihood and solution."""

    objective: MaximumLikelihood
    likelihood: Likelihood
    solution: Solution

    @cached_property
    def _limiting(self) -> Likelihood:
        limit = self.solution.limit
        return self.likelihood if limit is None else self.likelihood.limited(limit)

    @property
    def covariance(self) -> Array:
        assert self.solution.covariance is not None
        return self.solution.covariance.matrix

    def _metric(self, held: Array | None) -> Metric:
        covariance = None if self.objective.keeps_penalty else self.covariance
        return Metric(covariance, held, self.likelihood.holding(None))

    def batches(self, count: int, n_held: int) -> list[slice]:
        """Cut refits into batches that are small in memory, and short enough to show progress."""
        size = self.likelihood.size
        n_columns = size if self.objective.keeps_penalty else n_held
        return batches(count, size * max(n_columns, self.likelihood.n_local_rows // 128))

    def replicate_batches(self, count: int) -> list[slice]:
        n_rows = self.likelihood.n_local_rows or 8192  # on a cluster, about a block's
        return batches(count, max(8 * self.likelihood.size**2, 4 * n_rows))

    def holding(self, held: Array, starts: Array) -> Climbs:
        """Climb from each start, without moving along its own of the B x m x q `held`.

        Those must be free directions that the full fit determines. Then the maximum exists, in the
        full fit's limiting model.
        """
        evaluate = self.objective.evaluator(self._limiting)
        enough = max(1e-12, 1e-15 * self.likelihood.weight)
        with blas_threads_for(self.likelihood.size):
            return climb_together(evaluate, starts, self._metric(held), enough)

    def maxima(self, additions: Sequence[Restriction | None]) -> Iterator[float]:
        """Yield the maximum under each addition to the fit's restriction, or NaN.

        None, or an addition that touches what separation leaves free, gets NaN at once.
        """
        limit, coef = self.solution.limit, self.solution.working

        def is_determined(each: Restriction) -> bool:
            return limit is None or np.abs(limit.null.T @ each.fixed).max(initial=0) < DEPENDENT

        most = max((each.count for each in additions if each), default=0)
        for part in self.batches(len(additions), most):
            found = np.full(len(additions[part]), np.nan)
            usable = {at: r for at, r in enumerate(additions[part]) if r and is_determined(r)}
            if usable:
                held = padded([each.fixed for each in usable.values()])
                gaps = np.array([each.origin - coef for each in usable.values()])[..., None]
                moves = Metric.pulls(self.covariance, held) @ (held.mT @ gaps)
                moves += held @ (held.mT @ (gaps - moves))  # for rounding
                found[list(usable)] = self.holding(held, coef + moves[..., 0]).values
            yield from found

    @cached_property
    def _least_information(self) -> Array:
        information = self.likelihood.at(self.solution.working, curvature=True).curvature
        return _LEAST_INFORMATION * information

    def replicates(self, likelihood: Likelihood, count: int) -> Array:
        """Return the coefficients, or NaN, for each replicate in another likelihood's rows.

        Where the information has full rank and Newton's step is tiny, the maximum exists and is
        unique. So the last step is Newton's, except in Firth's fit, which always exists.
        """
        coefs = np.full((count, likelihood.size), np.nan)
        if self.solution.limit is not None:
            return coefs
        firth, starts = self.objective.keeps_penalty, np.tile(self.solution.working, (count, 1))
        enough = 1e-16 if firth else _LAST_STEP**2 * self.likelihood.weight
        evaluate = self.objective.evaluator(likelihood)
        climbs = climb_together(evaluate, starts, self._metric(None), enough)
        # A replicate that lacks an ordinal class can converge where its thresholds cross.
        totals = likelihood.rows.sum(
            lambda block: np.inner(block.counts, np.asarray(block.factors))
        )
        sets = np.flatnonzero(climbs.converged & totals.all(axis=0))
        near = (climbs.points.coef + climbs.steps)[sets]
        for _ in range(3):
            if not len(sets):
                break
            steps = self._newton_steps(likelihood.at_each(near, sets, curvature=True))
            if firth:  # it needs only the check of the information
                steps[~np.isnan(steps)] = 0
            near, sizes = near + steps, np.abs(steps).max(axis=1)
            coefs[sets[sizes <= _LAST_STEP]] = near[sizes <= _LAST_STEP]
            sets, near = sets[sizes > _LAST_STEP], near[sizes > _LAST_STEP]
        return coefs

    def _newton_steps(self, points: Points) -> Array:
        """Return each point's step, or NaN if it has lost nearly all of some information."""
        fixed, steps = self.likelihood.holding(None), np.full(points.coef.shape, np.nan)
        spare = points.curvature - self._least_information
        for at, gradient in enumerate(project(points.gradient.T, fixed).T):
            if not lapack.dpotrf(restrict(spare[at], fixed))[1]:
                steps[at] = lapack.dposv(restrict(points.curvature[at], fixed), gradient)[1]
        return project(steps.T, fixed).T

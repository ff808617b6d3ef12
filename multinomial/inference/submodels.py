"""Fits to subsets of a fit's columns, each made once, and the tests between them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from multinomial.estimators.refits import Refits
from multinomial.families.likelihood import Likelihood
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.likelihood_ratios import restricted_maxima, zero_test
from multinomial.numerics import Array
from multinomial.numerics.basis import whiten
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.solution import Solution

# With more coefficients than this, a submodel that lacks most of them is quicker on its own.
_MOST_TO_HOLD = 300


class Maximum(NamedTuple):
    """A log-likelihood, and the number of free coefficients. It is NaN if the constraints rule
    the submodel out."""

    llf: float
    n_free: float


class Submodels:
    """A submodel is given by a mask of the design's columns."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.fit = analysis, analysis.fit
        everything = np.ones(len(analysis.spec.design.names), bool).tobytes()
        self._size = len(self.fit.exact.working)
        self._found = {everything: Maximum(self.fit.exact.llf, self._size - self.fit.n_fixed)}

    @cached_property
    def _whole(self) -> Likelihood:
        return self.analysis.likelihood()

    def maxima(self, masks: Sequence[Array]) -> Iterator[Maximum]:
        """Yield each submodel's maximum likelihood."""
        new = {key: mask for mask in masks if (key := mask.tobytes()) not in self._found}
        is_plain = self.fit.restriction is None and not self.fit.n_random
        found = (self._plain if is_plain else self._restricted)(list(new.values()))
        for mask in masks:
            if (key := mask.tobytes()) not in self._found:
                self._found[key] = next(found)
            yield self._found[key]

    def _in_each_equation(self, rows: Array) -> Array:
        return np.kron(np.eye(self.fit.n_classes - 1), rows)

    def _plain(self, masks: list[Array]) -> Iterator[Maximum]:
        """Hold the other coefficients at 0, or else fit the submodel alone."""
        additions = [self._zeros_outside(mask) for mask in masks]
        values: Iterable[float] = [np.nan] * len(masks)
        if any(additions):
            values = Refits(self.fit.objective, self._whole, self.fit.exact).maxima(additions)
        for mask, value in zip(masks, values, strict=True):
            if not np.isnan(value):
                yield Maximum(value, (self.fit.n_classes - 1) * int(mask.sum()))
            elif mask.any():
                alone = self._alone(mask)[0]
                yield Maximum(alone.llf, len(alone.working))
            else:
                yield Maximum(self._whole.at(np.zeros(self._size), curvature=False).value, 0)

    def _zeros_outside(self, mask: Array) -> Restriction | None:
        """Return None if it is quicker alone, or if an aliased column may return in the
        submodel."""
        basis = self.fit.exact.basis
        if not basis.kept.all() or (self._size > _MOST_TO_HOLD and mask.mean() <= 0.5):
            return None
        directions = linalg.qr(basis.transform[~mask].T, mode="economic")[0]
        return Restriction(self._in_each_equation(directions), np.zeros(self._size))

    def _restricted(self, masks: list[Array]) -> Iterator[Maximum]:
        own, basis = self.fit.restriction or Restriction.none(self._size), self.fit.exact.basis
        outside = (basis.outside(np.eye(len(mask))[:, mask]) for mask in masks)
        additions = [own.addition(self._in_each_equation(rows)) for rows in outside]
        values = restricted_maxima(self.analysis, self._whole, additions)
        for each, value in zip(additions, values, strict=True):
            yield Maximum(value, self._size - own.count - each.count if each else np.nan)

    def _alone(self, mask: Array) -> tuple[Solution, Likelihood]:
        """Fit a submodel on working columns of its own."""
        rows = self.analysis.sample.blocks().map(lambda b: replace(b, x=b.x.select(mask)))
        basis = whiten(rows, self.fit.spec.design.intercept)
        likelihood = Likelihood.on(basis, rows, self.fit.n_classes, self.fit.family)
        return self.fit.objective.fit(likelihood, basis), likelihood

    def tests(self, nested: Sequence[tuple[Array, Array]]) -> Iterator[Test]:
        """Yield the test of each pair of a larger submodel and a smaller."""
        if self.fit.objective.keeps_penalty:
            yield from (self._penalised_test(*pair) for pair in nested)
            return
        found = self.maxima([mask for pair in nested for mask in pair])
        for larger, smaller in zip(found, found, strict=True):
            ratio, df = 2 * (larger.llf - smaller.llf), larger.n_free - smaller.n_free
            yield NO_TEST if np.isnan(df) else Test(self.fit.objective.ratio_name, ratio, df)

    def _penalised_test(self, larger: Array, smaller: Array) -> Test:
        solution, likelihood = (
            (self.fit.exact, self._whole) if larger.all() else self._alone(larger)
        )
        outside = solution.basis.outside(np.eye(larger.sum())[:, smaller[larger]])
        return zero_test(self.fit, solution, likelihood, self._in_each_equation(outside))

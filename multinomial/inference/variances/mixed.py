"""Model-based errors with random intercepts, on which averaged probabilities also depend."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from multinomial.inference.analysis import Analysis, Estimand, Spread
from multinomial.inference.quantities import Quantity
from multinomial.inference.variances.delta import ModelBased
from multinomial.numerics import Array
from multinomial.numerics.solution import RandomIntercepts

_STEP = 1e-6


@dataclass(frozen=True)
class Mixed(ModelBased):
    """The delta method, with the gradient in the loadings, or in a group's shift, by
    differences."""

    def _gradient(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array, Array]:
        """Return a quantity, its whole gradient, and the covariance that goes with that."""
        quantity, random = of(analysis), analysis.fit.solution.random
        assert random is not None
        columns = [analysis.model_covariance.working(quantity.gradient)]
        for moved in _nudged(random):
            fit = replace(analysis.fit, solution=replace(analysis.fit.solution, random=moved))
            columns.append(
                (of(replace(analysis, fit=fit)).values - quantity.values)[:, None] / _STEP
            )
        gradient = np.nan_to_num(np.hstack(columns))
        extra = np.eye(gradient.shape[1] - len(random.covariance))
        return quantity, gradient, linalg.block_diag(random.covariance, extra)

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        quantity, gradient, covariance = self._gradient(analysis, of)
        return Spread(quantity, np.einsum("qm,qm->q", gradient @ covariance, gradient).clip(0))

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity, gradient, covariance = self._gradient(analysis, of)
        return quantity, gradient @ covariance @ gradient.T


def _nudged(random: RandomIntercepts) -> Iterator[RandomIntercepts]:
    for direction in random.directions:
        yield replace(random, loadings=random.loadings + _STEP * direction)
    if random.shift is not None and random.shift_root is not None:
        for direction in random.shift_root.T:
            yield replace(random, shift=random.shift + _STEP * direction)

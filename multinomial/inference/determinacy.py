"""Which predicted probabilities the data determine, under aliasing or separation."""

from dataclasses import dataclass

import numpy as np

from multinomial.core import Array
from multinomial.core.columns import Columns
from multinomial.core.cone import TIE, generic_vector, implied, lowest_cells
from multinomial.core.estimate import Estimate
from multinomial.core.likelihood import softmax
from multinomial.fitting.fitted import Fitted

_MOST_CELLS = 3000
# A probability below this is one that separation has sent to 0.
VANISHED = 1e-12


@dataclass(frozen=True)
class Determinacy:
    """A row's probabilities are determined if it keeps the design's collinearities, and
    every separating direction rules out the same classes for it.

    The latter holds if its cells are non-negative combinations of fitted `cells`. Only
    the tightest of those are kept, so any doubt counts as undetermined.
    """

    estimate: Estimate
    cells: Array | None

    @classmethod
    def of(cls, fitted: Fitted) -> "Determinacy":
        limit = fitted.estimate.limit
        if limit is None:
            return cls(fitted.estimate, None)
        cells = lowest_cells(fitted.likelihood(), limit.direction, limit.null, np.inf, _MOST_CELLS)
        return cls(fitted.estimate, cells @ limit.null)

    @property
    def always(self) -> bool:
        return self.cells is None and not self.estimate.basis.aliases.size

    def rows(self, x: Columns, origin: Columns | None = None, every: bool = False) -> Array:
        """Mark the determined rows of a raw design.

        `origin` has the fitted rows from which these were made. With `every`, the caller
        only asks whether all are determined, so the search may stop at the first that isn't.
        """
        estimate, limit = self.estimate, self.estimate.limit
        determined = ~estimate.outside_span(x.to_array())
        if limit is None or self.cells is None:
            return determined
        z = estimate.basis.apply(x)
        probed, tolerance = self._scores(z, generic_vector(limit.null)), TIE * z.norms()
        moved = determined.copy()
        if origin is not None:
            before = self._scores(estimate.basis.apply(origin), generic_vector(limit.null))
            moved &= (np.abs(probed - before) > tolerance).any(axis=0)
        along = self._scores(z, limit.direction)
        winners, places = along.argmax(axis=0), np.arange(len(determined))
        keys = probed[winners, places] - probed
        losers, rows = np.nonzero((np.abs(keys) > tolerance) & moved)
        probs = softmax(x.times(estimate.coef + estimate.drift))
        determined[rows[probs[losers, rows] > 1e-6]] = False
        _, first, same = np.unique(keys[losers, rows], return_index=True, return_inverse=True)
        if every and (len(first) > _MOST_CELLS or not determined.all()):
            return np.zeros_like(determined)
        null = limit.null.reshape(len(along) - 1, z.width, -1)
        null, dense = np.concatenate([np.zeros_like(null[:1]), null]), z.to_array()
        vectors = (dense[:, rows[c]] @ (null[winners[rows[c]]] - null[losers[c]]) for c in first)
        inside = np.array([implied(self.cells, vector) for vector in vectors], bool)
        determined[rows[~inside[same]]] = False
        return determined

    def _scores(self, z: Columns, direction: Array) -> Array:
        scores = z.times(direction.reshape(-1, z.width))
        return np.vstack([np.zeros_like(scores[:1]), scores])

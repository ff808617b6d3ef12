"""Which predicted probabilities the data determine, under aliasing or separation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from multinomial.estimators.fit import Fit
from multinomial.families.likelihood import softmax
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.solution import Solution
from multinomial.separation.cone import TIE, generic_vector, implied, lowest_cells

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

    estimate: Solution
    cells: Array | None

    @classmethod
    def of(cls, fitted: Fit) -> "Determinacy":
        limit = fitted.estimate.limit
        if limit is None:
            return cls(fitted.estimate, None)
        cells = lowest_cells(fitted.likelihood(), limit.direction, limit.null, np.inf, _MOST_CELLS)
        return cls(fitted.estimate, cells @ limit.null)

    @property
    def always(self) -> bool:
        return self.cells is None and not self.estimate.basis.aliases.size

    def rows(self, x: Columns) -> Array:
        """Mark the determined rows of a raw design."""
        return self._check(x, None, None, quick=False)

    def everywhere(
        self, x: Columns, origin: Columns | None, nearby: Sequence[Columns] = ()
    ) -> bool:
        """Say whether all rows are determined, and with them their slopes towards `nearby`.

        `origin` has the fitted rows from which those of `x` were made.
        """
        checks = [(x, None), *((each, x) for each in nearby)]
        return all(self._check(each, origin, centre, quick=True).all() for each, centre in checks)

    def _check(
        self, x: Columns, origin: Columns | None, centre: Columns | None, quick: bool
    ) -> Array:
        estimate, limit = self.estimate, self.estimate.limit
        determined = ~estimate.outside_span(x.to_array())
        if limit is None or self.cells is None:
            return determined
        z, probe = estimate.basis.apply(x), generic_vector(limit.null)
        probed, along, tolerance = z.scores(probe), z.scores(limit.direction), TIE * z.norms()
        winners = along.argmax(axis=0)
        keys = probed[winners, np.arange(len(winners))] - probed
        doubtful = (np.abs(keys) > tolerance) & determined
        if origin is not None:
            before = estimate.basis.apply(origin).scores(probe)
            doubtful &= (np.abs(probed - before) > tolerance).any(axis=0)
        if centre is not None:
            # If the separation needs nothing of this slope, what it ruled out stays out.
            before = estimate.basis.apply(centre).scores(limit.direction)
            steady = (np.abs(along - before) <= tolerance).all(axis=0)
            doubtful &= ~(steady & (along.max(axis=0) - along > 0.5))
        losers, rows = np.nonzero(doubtful)
        probs = softmax(x.times(estimate.finite_coef))
        determined[rows[probs[losers, rows] > 1e-6]] = False
        _, first, same = np.unique(keys[losers, rows], return_index=True, return_inverse=True)
        if quick and (len(first) > _MOST_CELLS or not determined.all()):
            return np.zeros_like(determined)
        null = limit.null.reshape(len(along) - 1, z.width, -1)
        null, dense = np.concatenate([np.zeros_like(null[:1]), null]), z.to_array()
        vectors = (dense[:, rows[c]] @ (null[winners[rows[c]]] - null[losers[c]]) for c in first)
        inside = np.array([implied(self.cells, vector) for vector in vectors], bool)
        determined[rows[~inside[same]]] = False
        return determined

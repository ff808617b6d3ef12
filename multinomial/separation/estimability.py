"""Which predicted probabilities the data determine, under aliasing or separation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.families.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.solution import Limit, Solution
from multinomial.separation.cone import TIE, generic_vector, implied, lowest_cells

_MOST_CELLS = 3000
# Log-odds below this, about a million to one, have not been settled by the separation.
_SETTLED = 14
# A probability below this is one that separation has sent to 0.
VANISHED = 1e-12


def boundary_cells(likelihood: Likelihood, limit: Limit) -> Array:
    """Return the vectors of the fitted cells with the lowest margins, in the null space's basis."""
    return lowest_cells(likelihood, limit.direction, limit.null, np.inf, _MOST_CELLS) @ limit.null


@dataclass(frozen=True)
class Estimability:
    """Decides for which rows the data determine the probabilities.

    A row must keep the design's collinearities, and every separating direction must rule out
    the same classes for it. The latter holds if its cells' vectors are non-negative
    combinations of the fitted `cells` (Farkas's lemma). Only the cells nearest the boundary are
    kept, so a determined row may be called undetermined, but not the reverse. A stored fit may
    have no cells.
    """

    solution: Solution
    cells: Array | None

    @property
    def always(self) -> bool:
        return self.cells is None and not self.solution.basis.aliases.size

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
        solution, limit = self.solution, self.solution.limit
        determined = ~solution.outside_span(x.to_array())
        if limit is None or self.cells is None:
            return determined
        z, probe = solution.basis.apply(x), generic_vector(limit.null)
        probed, along, tolerance = z.scores(probe), z.scores(limit.direction), TIE * z.norms()
        (winners, losers), each = limit.contests(along), np.arange(along.shape[1])
        keys = probed[winners, each] - probed[losers, each]
        doubtful = (np.abs(keys) > tolerance) & determined
        if origin is not None:
            before = solution.basis.apply(origin).scores(probe)
            doubtful &= (np.abs(probed - before) > tolerance).any(axis=0)
        if centre is not None:
            # A cell that is removed at `centre` has no slope: its probability falls exponentially
            # along the separating direction, and the slope of its log-odds grows only linearly.
            doubtful &= limit.margins(solution.basis.apply(centre)) <= 0.5
        winners, losers, rows = winners[doubtful], losers[doubtful], np.nonzero(doubtful)[1]
        linear = x.times(solution.finite_coef)
        determined[rows[linear[winners, rows] - linear[losers, rows] < _SETTLED]] = False
        _, first, same = np.unique(keys[doubtful], return_index=True, return_inverse=True)
        if quick and (len(first) > _MOST_CELLS or not determined.all()):
            return np.zeros_like(determined)
        if len(first) and not len(self.cells):
            raise MultinomialError(
                "Because of separation, only the fitted rows can tell whether some of these "
                "predictions are determined, and a stored fit doesn't hold them. Pass data= to "
                "mn.load, or use fit.with_data(data)."
            )
        null = limit.null.reshape(len(along) - 1, z.width, -1)
        null, dense = np.concatenate([np.zeros_like(null[:1]), null]), z.to_array()
        vectors = (dense[:, rows[c]] @ (null[winners[c]] - null[losers[c]]) for c in first)
        inside = np.array([implied(self.cells, vector) for vector in vectors], bool)
        determined[rows[~inside[same]]] = False
        return determined

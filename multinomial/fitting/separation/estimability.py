"""Which predicted probabilities the data determine, under aliasing or separation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.fitting.fit import Fit
from multinomial.fitting.separation.cone import (
    TIE,
    cell_vectors,
    generic_vector,
    implied,
    lowest_cells,
)
from multinomial.models.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.rows import possible_cells
from multinomial.numerics.solution import Limit

_MOST_CELLS = 3000
# Log-odds below this, about a million to one, have not been settled by the separation.
_SETTLED = 14
# A probability below this is one that separation has sent to 0.
VANISHED = 1e-12


def boundary_cells(likelihood: Likelihood, limit: Limit) -> Array:
    """Return the vectors of the fitted cells with the lowest margins, in the null space's basis."""
    null = limit.null[: likelihood.size]
    return lowest_cells(likelihood, limit.direction, null, np.inf, _MOST_CELLS) @ null


@dataclass(frozen=True)
class Estimability:
    """Decides for which rows the data determine the probabilities.

    A row must keep the design's collinearities, and every separating direction must rule out
    the same classes for it. The latter holds if its cells' vectors are non-negative
    combinations of the fitted `cells` (Farkas's lemma). Only the cells nearest the boundary are
    kept, so a determined row may be called undetermined, but not the reverse. A stored fit may
    have no cells.
    """

    fit: Fit
    cells: Array | None

    @property
    def always(self) -> bool:
        return self.cells is None and not self.fit.exact.model.predictor.aliased.any()

    def rows(self, x: Any, offset: Array | None) -> Array:
        """Mark the determined rows of a raw design."""
        return self._check(x, None, None, quick=False, offset=offset)

    def everywhere(
        self, x: Any, offset: Array | None, origin: Any, nearby: Sequence[Any] = ()
    ) -> bool:
        """Say whether all rows are determined, and with them their slopes towards `nearby`.

        `origin` has the fitted rows from which those of `x` were made.
        """
        checks = [(x, None), *((each, x) for each in nearby)]
        return all(self._check(own, origin, at, True, offset).all() for own, at in checks)

    def _check(
        self,
        x: Columns,
        origin: Columns | None,
        centre: Columns | None,
        quick: bool,
        offset: Array | None = None,
    ) -> Array:
        model, limit = self.fit.exact.model, self.fit.solution.limit
        predictor, family, determined = (
            model.predictor,
            model.family,
            ~model.predictor.outside_span(x),
        )
        if limit is None or self.cells is None:
            return determined
        z, probe = predictor.working_columns(x), generic_vector(limit.null)
        probed, along = predictor.change(z, probe), predictor.change(z, limit.direction)
        (winners, losers), each = family.sides(along, offset), np.arange(along.shape[1])
        tolerance = TIE * z.norms()
        keys = probed[winners, each] - probed[losers, each]
        doubtful = (np.abs(keys) > tolerance) & determined & possible_cells(offset)
        if origin is not None:
            before = predictor.change(predictor.working_columns(origin), probe)
            doubtful &= (np.abs(probed - before) > tolerance).any(axis=0)
        if centre is not None:
            # A cell that is removed at `centre` has no slope: its probability falls exponentially
            # along the separating direction, and the slope of its log-odds grows only linearly.
            before = predictor.change(predictor.working_columns(centre), limit.direction)
            doubtful &= family.separation_rates(before, offset) <= 0.5
        winners, losers, rows = winners[doubtful], losers[doubtful], np.nonzero(doubtful)[1]
        linear = self.fit.at(x, None).fixed_part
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
        vectors = cell_vectors(
            predictor, z.take(rows[first]), len(along), winners[first], losers[first]
        )
        vectors = vectors @ limit.null[: predictor.size]
        inside = np.array([implied(self.cells, vector) for vector in vectors], bool)
        determined[rows[~inside[same]]] = False
        return determined

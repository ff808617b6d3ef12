"""Counts, moments and quantiles of the fitted rows, by class or by other groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, listing
from multinomial.formula.design import Variable
from multinomial.formula.nodes import columns_of
from multinomial.formula.values import ColumnValues
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks

Reading = Callable[[ColumnValues], Array]


@dataclass(frozen=True)
class Tallies:
    """Sums over the fitted rows. Results have a row for each class, then one for all together.

    `carried` names any columns to read besides those of the model. The levels of `by` take the
    place of the classes, and a row where it is missing counts nowhere.
    """

    sample: Sample
    carried: tuple[str, ...] = ()
    by: Variable | None = None

    def chunks(self) -> Blocks[Chunk]:
        """Return the rows, with their counts by group."""
        by = self.by
        if by is None:
            return self.sample.chunks(collapse=False, carry=self.carried)
        groups = np.arange(len(by.levels or ()))[:, None]
        chunks = self.sample.chunks(collapse=False, carry=(*self.carried, *columns_of(by.node)))
        return chunks.map(
            lambda chunk: replace(chunk, counts=(by.values(chunk.table) == groups) * chunk.totals)
        )

    def imputations(self) -> list["Tallies"]:
        """Return the tallies of each imputed copy, or else just these."""
        if self.sample.copies == 1:
            return [self]
        return [replace(self, sample=self.sample.imputation(n)) for n in range(self.sample.copies)]

    def _sum(self, function: Callable[[ColumnValues, Array, Array], Array]) -> Array:
        """Sum function(rows, sizes, weights) over the chunks. Both arrays are (K + 1) x n."""
        surveyed, copies = self.sample.recipe.groups.sampling_weights, self.sample.copies

        def of_chunk(chunk: Chunk) -> Array:
            weights = np.vstack([chunk.counts, chunk.totals])
            # A survey's respondent is one observation, whatever their weight.
            sizes = (weights > 0) / copies if surveyed else weights
            return function(chunk.table, sizes, weights)

        return self.chunks().sum(of_chunk)

    def sizes(self) -> Array:
        return self._whole(self._sum(lambda table, sizes, weights: sizes.sum(axis=1)))

    def _whole(self, counts: Array) -> Array:
        """Round counts that are means over imputations."""
        return counts.round() if self.sample.copies > 1 else counts

    def by_level(self, codes: Reading, n_levels: int) -> Array:
        """Return counts and weights, each (K + 1) x (levels + 1). Missing values come last."""

        def tally(table: ColumnValues, sizes: Array, weights: Array) -> Array:
            own = codes(table).astype(int) % (n_levels + 1)
            return np.array(
                [[np.bincount(own, row, n_levels + 1) for row in rows] for rows in (sizes, weights)]
            )

        sizes, weights = self._sum(tally)
        return np.array([self._whole(sizes), weights])

    def known(self, values: Reading) -> Array:
        """Return the counts of known and of missing numbers, (K + 1) x 2."""
        return self.by_level(lambda table: -np.isnan(values(table)).astype(int), 1)[0]

    def moments(self, values: Reading) -> tuple[Array, Array]:
        """Return the weighted mean m and the SD; NaN where there are too few rows.

        With n observations, SD² = n / (n - 1) * sum(w (x - m)²) / sum(w).
        """

        def totals(table: ColumnValues, sizes: Array, weights: Array) -> Array:
            x = values(table)
            if np.isinf(x).any():
                raise MultinomialError(f"{listing(self.carried)} has infinite values.")
            known = ~np.isnan(x)
            return np.array([sizes @ known, weights @ known, weights[:, known] @ x[known]])

        size, weight, total = self._sum(totals)
        mean = total / np.where(weight > 0, weight, np.nan)

        def squares(table: ColumnValues, sizes: Array, weights: Array) -> Array:
            return np.nansum(weights * (values(table) - mean[:, None]) ** 2, axis=1)

        scale = np.where(size > 1, weight * (size - 1), np.nan)
        return mean, np.sqrt(self._sum(squares) * size / scale)

    def quartiles(self, values: Reading) -> Array:
        """Return the lower quartile, the median and the upper quartile.

        With imputations, each is its mean over the copies in which the group has values.
        """
        self.sample.require_local("A median")
        if self.sample.copies > 1:
            found = np.array([copy.quartiles(values) for copy in self.imputations()])
            return np.ma.masked_invalid(found).mean(axis=0).filled(np.nan)
        parts = self.chunks().sum(
            lambda chunk: [np.vstack([values(chunk.table), chunk.counts, chunk.totals])]
        )
        rows = np.hstack(parts)
        rows = rows[:, ~np.isnan(rows[0])]
        x, *weights = rows[:, np.argsort(rows[0])]
        repeats = not self.sample.recipe.groups.sampling_weights and bool((rows[1:] % 1 == 0).all())
        return np.array([_quartiles(x[own > 0], own[own > 0], repeats) for own in weights])


def _quartiles(x: Array, weights: Array, repeats: bool) -> Array:
    """Return the quartiles of sorted x.

    If the weights count repeats, interpolate at position q (n - 1), as R and NumPy do.
    Otherwise take the least x whose cumulative share of the weight reaches q.
    """
    if not len(x):
        return np.full(3, np.nan)
    reached, shares = np.cumsum(weights), np.array([0.25, 0.5, 0.75])
    if not repeats:
        return x[np.searchsorted(reached, shares * reached[-1] * (1 - 1e-12))]
    at = shares * (reached[-1] - 1)
    below, above = (x[np.searchsorted(reached, end(at), "right")] for end in (np.floor, np.ceil))
    return below + (above - below) * (at % 1)

"""One variable's known values, with the group, weight and sampling unit of each."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.survey import Groups
from multinomial.data.tallies import Reading, Tallies
from multinomial.formula.values import numbers
from multinomial.numerics import Array


class NoComparisonError(Exception):
    """The groups can't be compared on a variable. The message is the reason, as a clause."""


@dataclass(frozen=True)
class Observations:
    """A row of counts gives one observation for each class that it has.

    `units` numbers the clusters, or else the rows, and `repeats` says how many separate units
    each observation's stands for. `sizes` counts it with no sampling weight. `replicates` has a row
    for each replicate weight.
    """

    design: Groups
    cov_type: str
    values: Array
    groups: Array
    weights: Array
    units: Array
    strata: Array
    repeats: Array
    sizes: Array
    replicates: Array

    @classmethod
    def of(cls, tallies: Tallies, read: Reading, is_factor: bool, cov_type: str) -> "Observations":
        recipe, design = tallies.sample.recipe, tallies.sample.recipe.groups
        names = design.replicates.columns if design.replicates else ()

        def of_chunk(chunk: Chunk) -> list[tuple[Array, ...]]:
            values, units, n_rows = read(chunk.table), chunk.units, chunk.table.n_rows
            known = values >= 0 if is_factor else ~np.isnan(values)
            groups, rows = np.nonzero(chunk.counts * known)
            assert chunk.rows is not None
            replicates = [numbers(chunk.table.columns[name])[rows] for name in names]
            repeats = np.ones(n_rows) if design.clustered or units.copies is None else units.copies
            return [
                (
                    values[rows],
                    groups,
                    chunk.counts[groups, rows],
                    chunk.rows.start + rows if units.clusters is None else units.clusters[rows],
                    (np.zeros(n_rows, int) if units.strata is None else units.strata)[rows],
                    repeats[rows],
                    (chunk.counts / recipe.sampling_weights(chunk.table))[groups, rows],
                    np.reshape(replicates, (len(names), len(rows))),
                )
            ]

        parts = tallies.chunks().sum(of_chunk)
        return cls(
            design, cov_type, *(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        )

    @property
    def totals(self) -> Array:
        """The weight of each group."""
        return np.bincount(self.groups, self.weights)

    def means(self, columns: Array, weights: Array) -> Array:
        """Return the K x q means of q x n columns; NaN for a group with no weight."""
        totals = np.bincount(self.groups, weights)
        sums = np.array([np.bincount(self.groups, weights * column) for column in columns])
        return (sums / np.where(totals > 0, totals, np.nan)).T

    def ranked(self) -> "Observations":
        """Replace each value by the share of the weight below it, with half of that of its ties."""
        places = np.unique(self.values, return_inverse=True)[1]
        tied = np.bincount(places, self.weights)
        return replace(self, values=((np.cumsum(tied) - tied / 2) / tied.sum())[places])


def against_first(n_groups: int) -> Array:
    """Return the contrasts of each later group with the first."""
    return np.eye(n_groups)[1:] - np.eye(n_groups)[0]

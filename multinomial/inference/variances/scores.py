"""The middle of a sandwich covariance: the spread of the scores between sampling units."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from multinomial.data.recipe import Chunk
from multinomial.data.replicate_weights import ReplicateWeights
from multinomial.data.survey import Units
from multinomial.estimators.fit import Fit
from multinomial.formula.values import numbers
from multinomial.inference.analysis import Analysis
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.columns import Columns, from_pairs, pairs
from multinomial.numerics.rows import Block

# Gives a block's E x n residuals, whose products with its columns are the rows' scores.
Residuals: TypeAlias = Callable[[Block], Array]
# Clusters are taken in runs whose scores hold this many numbers, one pass over the rows for each.
_FLOATS_AT_ONCE = 2**23


@dataclass
class GroupSums:
    """Sums for some groups. Adding widens the left side to all groups."""

    groups: Array
    sums: Array
    n_groups: int

    def widened(self) -> Array:
        if len(self.groups) < self.n_groups:
            sums = np.zeros((self.n_groups, *self.sums.shape[1:]))
            sums[self.groups] = self.sums
            self.groups, self.sums = np.arange(self.n_groups), sums
        return self.sums

    def __iadd__(self, other: "GroupSums") -> "GroupSums":
        sums = self.widened()
        if len(other.groups) == self.n_groups:
            sums += other.sums
        elif math.prod(sums.shape[1:]) < 1000:
            sums[other.groups] += other.sums
        else:  # that would copy them twice
            for group, each in zip(other.groups, other.sums, strict=True):
                sums[group] += each
        return self


def _score_sums(x: Columns, residuals: Array, groups: Array, n_groups: int) -> GroupSums:
    present, position = np.arange(n_groups), groups
    if n_groups > len(groups) or 2 * np.ptp(groups) < n_groups:
        present, position = np.unique(groups, return_inverse=True)
    by_row = np.ascontiguousarray(x.to_array().T)
    starts, shape = np.arange(len(groups) + 1), (len(present), len(groups))
    sums = [sparse.csc_array((each, position, starts), shape) @ by_row for each in residuals]
    return GroupSums(present, np.hstack(sums), n_groups)


def working_rows(
    analysis: Analysis, clusters: Array | None = None, collapse: bool = False
) -> Blocks[tuple[Block, Chunk]]:
    """Return the limiting model's blocks on working columns, each with the chunk it came from.

    `clusters` marks those whose rows are wanted.
    """
    recipe, basis, limit = analysis.spec.recipe, analysis.fit.exact.basis, analysis.fit.exact.limit

    def working(chunk: Chunk) -> tuple[Block, Chunk]:
        if clusters is not None and not clusters.all():
            chunk = chunk.take(np.flatnonzero(clusters[chunk.units.clusters]))
        block = recipe.block(chunk)
        block = replace(block, x=basis.apply(block.x))
        return block if limit is None else limit.applied(block), chunk

    return analysis.sample.chunks(collapse).map(working)


def model_residuals(fit: Fit) -> Residuals:
    family, coef = fit.family, fit.exact.working
    return lambda block: family(block.linear(coef)).scores(block.counts, block.totals)


def cluster_scores(
    analysis: Analysis, residuals: Residuals, size: int
) -> Iterator[tuple[slice, Array]]:
    """Yield runs of clusters, and the total score of each, which has `size` numbers."""
    keys = analysis.spec.recipe.groups.keys
    assert keys is not None
    step = max(1, _FLOATS_AT_ONCE // size)
    for start in range(0, len(keys), step):
        run, wanted = slice(start, start + step), np.zeros(len(keys), bool)
        wanted[run] = True

        def sums(
            item: tuple[Block, Any], start: int = start, count: int = int(wanted.sum())
        ) -> GroupSums:
            block, chunk = item
            return _score_sums(block.x, residuals(block), chunk.units.clusters - start, count)

        yield run, working_rows(analysis, wanted).sum(sums).widened()


def score_spread(
    analysis: Analysis, residuals: Residuals, size: int, by_count: bool = False
) -> Array:
    """Estimate the covariance of the total score, which has `size` numbers.

    For independent rows it is the sum of their squares. In a design, it is the sum over strata
    of `Sampling.factors` times the squares of the units' deviations from their stratum's mean.
    A row of counts is one unit or, `by_count`, as many as it counts.
    """
    groups = analysis.spec.recipe.groups
    if groups.replicates is not None:
        return _between_replicates(analysis, residuals, groups.replicates)
    sampling = groups.sampling
    if sampling is None:
        by_count |= analysis.spec.recipe.count_columns is None
        return _row_squares(analysis, residuals, np.ones(1), by_count)[0]
    factors, strata = sampling.factors, sampling.stratum_of_cluster
    if strata is None:
        squares, totals = _row_squares(analysis, residuals, factors, False)
    else:
        squares, totals = np.zeros((size, size)), np.zeros((len(factors), size))
        for run, scores in cluster_scores(analysis, residuals, size):
            totals += (
                sparse.coo_array(
                    (np.ones(len(scores)), (strata[run], np.arange(len(scores)))),
                    (len(factors), len(scores)),
                )
                @ scores
            )
            scores *= np.sqrt(factors[strata[run]])[:, None]
            squares += scores.T @ scores
    # A lone unit has no mean of its own, and is compared with the overall one, which is 0.
    centring = np.divide(
        factors, sampling.sizes, out=np.zeros(len(factors)), where=sampling.sizes > 1
    )
    return squares - totals.T @ (totals * centring[:, None])


def _row_squares(
    analysis: Analysis, residuals: Residuals, factors: Array, by_count: bool
) -> tuple[Array, Array]:
    """Return the rows' squared scores, weighted by their strata's factors, and each stratum's
    total."""

    def sums(item: tuple[Block, Chunk]) -> tuple[Array, GroupSums]:
        block, units = item[0], item[1].units
        if by_count:
            classes, rows = block.observed()
            copies = block.counts[classes, rows]
            counts = (classes == np.arange(len(block.counts))[:, None]) * copies
            block, units = replace(block.take(rows), counts=counts, totals=copies), Units(copies)
        values = residuals(block)
        strata = np.zeros(len(block.totals), int) if units.strata is None else units.strata
        # Each of a row's c copies has 1 / c of its score.
        weights = factors[strata] / (1 if units.copies is None else units.copies)
        first, second = pairs(len(values), diagonal=True)
        grams = block.x.grams(values[first] * values[second] * weights)
        return grams, _score_sums(block.x, values, strata, len(factors))

    grams, by_stratum = working_rows(analysis, collapse=by_count).sum(sums)
    size = by_stratum.sums.shape[1]
    return from_pairs(grams, size // grams.shape[1], True).reshape(size, size), by_stratum.widened()


def _between_replicates(
    analysis: Analysis, residuals: Residuals, design: ReplicateWeights
) -> Array:
    scale = analysis.spec.recipe.weight_scale * design.unit

    def totals(item: tuple[Block, Chunk]) -> Array:
        block, columns = item[0], item[1].table.columns
        unweighted = residuals(block) * scale / block.totals
        return np.array(
            [block.x.cross(unweighted * numbers(columns[name])).ravel() for name in design.columns]
        )

    found = working_rows(analysis).sum(totals)
    found -= 0 if design.about_estimate else found.mean(axis=0)
    return found.T @ (found * design.scales[:, None])

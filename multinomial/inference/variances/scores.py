"""The middle of a sandwich covariance: the spread of the scores between sampling units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from multinomial.data.survey import Sampling, Units
from multinomial.families.family import Family
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.columns import Columns, from_pairs, pairs
from multinomial.numerics.rows import Block

# Takes a block with one observation a row, and their classes; gives E x n residuals.
Residuals: TypeAlias = Callable[[Block, Array], Array]


@dataclass
class _GroupSums:
    """Sums of scores for some groups. Adding widens the left side to all groups."""

    groups: Array
    sums: Array
    n_groups: int

    def widened(self) -> Array:
        if len(self.groups) < self.n_groups:
            sums = np.zeros((self.n_groups, self.sums.shape[1]))
            sums[self.groups] = self.sums
            self.groups, self.sums = np.arange(self.n_groups), sums
        return self.sums

    def __iadd__(self, other: "_GroupSums") -> "_GroupSums":
        self.widened()[other.groups] += other.sums
        return self


def _group_sums(x: Columns, residuals: Array, groups: Array, n_groups: int) -> _GroupSums:
    present, position = np.unique(groups, return_inverse=True)
    by_row = np.ascontiguousarray(x.to_array().T)
    starts, shape = np.arange(len(groups) + 1), (len(present), len(groups))
    sums = [sparse.csc_array((each, position, starts), shape) @ by_row for each in residuals]
    return _GroupSums(present, np.hstack(sums), n_groups)


def model_scores(family: type[Family], coef: Array) -> Residuals:
    """Return the residuals whose products with the columns are the model's scores."""

    def residuals(block: Block, classes: Array) -> Array:
        counts = 1.0 * (classes == np.arange(len(block.counts))[:, None])
        return family(block.linear(coef)).scores(counts, np.ones(len(classes)))

    return residuals


def score_spread(
    rows: Blocks[tuple[Block, Units]], residuals: Residuals, sampling: Sampling | None
) -> Array:
    """Estimate the covariance of the total score.

    Without `sampling` this is the plain sum of squares (HC0). With it, units are
    compared with their stratum's mean, and a stratum of n is scaled by n / (n - 1).
    A frequency weight stands for that many separate observations.
    """
    sizes = np.ones(1) if sampling is None else np.where(sampling.sizes > 1, sampling.sizes, 2)
    scale = sizes if sampling is None else sizes / (sizes - 1)
    cluster_strata = None if sampling is None else sampling.stratum_of_cluster

    def sums(item: tuple[Block, Units]) -> tuple[Any, _GroupSums]:
        block, units = item
        classes, at = block.observed()
        single, weights = block.take(at), block.counts[classes, at]
        values = residuals(single, classes)
        if units.clusters is not None and cluster_strata is not None:
            clusters = units.clusters[at]
            return 0, _group_sums(single.x, values * weights, clusters, len(cluster_strata))
        strata = np.zeros(len(at), int) if units.strata is None else units.strata[at]
        squared = weights * scale[strata]
        if units.sampling_weights is not None:
            squared *= units.sampling_weights[at]
        first, second = pairs(len(values), diagonal=True)
        grams = single.x.grams(values[first] * values[second] * squared)
        return grams, _group_sums(single.x, values * weights, strata, len(sizes))

    grams, by_group = rows.sum(sums)
    totals = by_group.widened()
    size = totals.shape[1]
    if cluster_strata is None:
        squares = from_pairs(grams, size // grams.shape[1], True).reshape(size, size)
    else:
        scaled = totals * np.sqrt(scale[cluster_strata])[:, None]
        squares = scaled.T @ scaled
        totals = np.zeros((len(sizes), size))
        np.add.at(totals, cluster_strata, by_group.sums)
    if sampling is None:
        return squares
    return squares - totals.T @ (totals * (scale / sizes)[:, None])

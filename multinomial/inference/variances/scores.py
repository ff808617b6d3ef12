"""The middle of a sandwich covariance: the spread of the scores between sampling units."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from multinomial.data.replicate_weights import ReplicateWeights
from multinomial.data.sample import Specification
from multinomial.data.survey import Sampling
from multinomial.fitting.unit_scores import Contributions, RowContributions, contributions
from multinomial.formula.values import numbers
from multinomial.inference.analysis import Analysis, statistic
from multinomial.models.predictor import group_sums
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks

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


# Gives the units of some marked clusters, or of all, and perhaps takes a row of counts as many.
UnitsOf: TypeAlias = Callable[[Array | None, bool], Blocks[Any]]


def units_of(analysis: Analysis) -> UnitsOf:
    return partial(contributions, analysis.fit, analysis.sample)


def kept_units(analysis: Analysis) -> UnitsOf:
    """The same, but all the units together are made only once, for several passes."""
    some = units_of(analysis)
    every = cache(lambda: some(None, False).cache())
    return lambda clusters, by_count: (
        every() if clusters is None or clusters.all() else some(clusters, False)
    )


def sums_by(add_up: Callable[[Array, int], Array], groups: Array, n_groups: int) -> GroupSums:
    """Add up within the groups that are present, if those are few."""
    present, position = np.arange(n_groups), groups
    if n_groups > len(groups) or 2 * np.ptp(groups) < n_groups:
        present, position = np.unique(groups, return_inverse=True)
    return GroupSums(present, add_up(position, len(present)), n_groups)


def cluster_scores(spec: Specification, units: UnitsOf, size: int) -> Iterator[tuple[slice, Array]]:
    """Yield runs of clusters, and the total score of each, which has `size` numbers."""
    keys = spec.recipe.groups.keys
    assert keys is not None
    step = max(1, _FLOATS_AT_ONCE // size)
    for start in range(0, len(keys), step):
        run, wanted = slice(start, start + step), np.zeros(len(keys), bool)
        wanted[run] = True

        def sums(
            each: Contributions, start: int = start, count: int = int(wanted.sum())
        ) -> GroupSums:
            return sums_by(each.scores_by, np.asarray(each.units.clusters) - start, count)

        yield run, units(wanted, False).sum(sums).widened()


class ScoreSums(NamedTuple):
    """The units' squared scores, times their `Sampling.factors`, and each stratum's total score."""

    squares: Array
    totals: Array


def score_sums(spec: Specification, units: UnitsOf, size: int, by_count: bool = False) -> ScoreSums:
    """A row of counts is one unit or, `by_count`, as many as it counts."""
    sampling = spec.recipe.groups.sampling
    if sampling is None:
        return _row_squares(units(None, by_count or spec.recipe.count_columns is None), np.ones(1))
    factors, strata = sampling.factors, sampling.stratum_of_cluster
    if strata is None:
        return _row_squares(units(None, False), factors)
    squares, totals = np.zeros((size, size)), np.zeros((len(factors), size))
    for run, scores in cluster_scores(spec, units, size):
        totals += group_sums(strata[run], len(factors), np.ones(len(scores)), scores)
        scores *= np.sqrt(factors[strata[run]])[:, None]
        squares += scores.T @ scores
    return ScoreSums(squares, totals)


@statistic
def summed_scores(analysis: Analysis) -> ScoreSums:
    return score_sums(analysis.spec, units_of(analysis), analysis.fit.model.size)


def centred(squares: Array, totals: Array, sampling: Sampling | None) -> Array:
    """Take the squares about their strata's means, which estimates the total's covariance."""
    return squares if sampling is None else squares - (totals.T * sampling.centring) @ totals


def score_spread(spec: Specification, units: UnitsOf, size: int, by_count: bool = False) -> Array:
    """Estimate the covariance of the total score under any design."""
    groups = spec.recipe.groups
    if groups.replicates is not None:
        return _between_replicates(units(None, False), groups.replicates, spec.recipe.weight_scale)
    return centred(*score_sums(spec, units, size, by_count), groups.sampling)


def _row_squares(rows: Blocks[RowContributions], factors: Array) -> ScoreSums:
    def sums(each: RowContributions) -> tuple[Array, GroupSums]:
        # Each of a row's c copies has 1 / c of its score.
        squares = each.squares(factors[each.strata] / each.copies)
        return squares, sums_by(each.scores_by, each.strata, len(factors))

    squares, by_stratum = rows.sum(sums)
    return ScoreSums(squares, by_stratum.widened())


def _between_replicates(
    rows: Blocks[RowContributions], design: ReplicateWeights, scale: float
) -> Array:
    def totals(each: RowContributions) -> Array:
        weights = (numbers(each.table.columns[name]) for name in design.columns)
        return np.array([each.total(own * scale * design.unit / each.sizes) for own in weights])

    found = rows.sum(totals)
    found -= 0 if design.about_estimate else found.mean(axis=0)
    return found.T @ (found * design.scales[:, None])

"""What each independent unit adds to a fit's score and information, for robust errors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from multinomial.data.recipe import Chunk, Recipe
from multinomial.data.sample import Sample
from multinomial.data.survey import Units
from multinomial.fitting.fit import Fit
from multinomial.fitting.maximum_likelihood import maximum_likelihood
from multinomial.fitting.objectives import objective_of
from multinomial.fitting.separation.estimability import VANISHED
from multinomial.fitting.unit_search import parts_of
from multinomial.fitting.units import UnitRows, cluster_of_groups
from multinomial.formula.values import ColumnValues
from multinomial.models.family import Family
from multinomial.models.likelihood import limited_block, row_information
from multinomial.models.predictor import Predictor, group_sums
from multinomial.models.softmax import Softmax
from multinomial.models.units import Derivatives, Part
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.covariance import invert
from multinomial.numerics.rows import Block


class UnitSums(NamedTuple):
    """Sums within units: of the scores and the information, and perhaps of what gives a score's
    variance. With ρ the correlation of two observations, that is (1 - ρ) `within` + ρ M M'.

    M is `shared`. `residuals` adds up Pearson's, and `tallies` their squared lengths, the
    observations, their dimensions and their weights.
    """

    scores: Array
    information: Array
    within: Any = None
    shared: Any = None
    residuals: Any = None
    tallies: Any = None


class Contributions(Protocol):
    """Some units: rows or cases, or a mixing's groups. `sizes` has their weights."""

    @property
    def units(self) -> Units: ...

    @property
    def sizes(self) -> Array: ...

    def scores_by(self, groups: Array, n_groups: int) -> Array:
        """Add up the units' scores within groups of them."""

    @property
    def weights(self) -> Array | float:
        """Any sampling weights, which are part of `sizes`."""

    def sums_by(self, groups: Array, n_groups: int, with_variance: bool) -> UnitSums:
        """The information is the expected one, where that differs much."""

    def rough_leverage(self) -> Array: ...


@dataclass(frozen=True)
class RowContributions:
    """Independent rows of a working block, with their scores in the linear predictors."""

    predictor: Predictor
    family: Family
    block: Block
    linear: Array
    units: Units
    table: ColumnValues
    weights: Any = 1.0
    # Replaces the family's scores. The IIA test puts two fits' scores here.
    stacked_scores: Array | None = None

    @property
    def sizes(self) -> Array:
        return self.block.totals

    @cached_property
    def scores(self) -> Array:
        if self.stacked_scores is not None:
            return self.stacked_scores
        return self.family(self.linear).scores(self.block.counts, self.block.totals)

    def scores_by(self, groups: Array, n_groups: int) -> Array:
        return self.predictor.gradients_by(self.block.x, self.scores, groups, n_groups)

    def squares(self, weights: Array) -> Array:
        """Return the weighted sum of the outer products of the scores."""
        return self.predictor.squares(self.block.x, self.scores, weights)

    def total(self, weights: Array) -> Array:
        return self.predictor.pull_back(self.block.x, (self.scores * weights)[:, None])[0]

    def row_information(self) -> Array:
        return row_information(
            self.family.expected(self.block, self.linear), self.family(self.linear)
        )

    @property
    def copies(self) -> Array:
        return np.ones(len(self.sizes)) if self.units.copies is None else self.units.copies

    @property
    def strata(self) -> Array:
        return np.zeros(len(self.sizes), int) if self.units.strata is None else self.units.strata

    def take(self, rows: Array) -> "RowContributions":
        block, linear, units = self.block.take(rows), self.linear[:, rows], self.units.take(rows)
        weights = np.broadcast_to(self.weights, len(self.sizes))[rows]
        return RowContributions(
            self.predictor, self.family, block, linear, units, ColumnValues({}, len(rows)), weights
        )

    def sums_by(self, groups: Array, n_groups: int, with_variance: bool) -> UnitSums:
        z, by = self.block.x, (groups, n_groups)
        sums = self.scores_by(*by), self.predictor.information_by(z, self.row_information(), *by)
        if not with_variance:
            return UnitSums(*sums)
        fitted, ones = self.family(self.linear), np.ones(len(self.sizes))
        if not getattr(self.predictor.parameters, "named", True):
            # Unnamed alternatives share nothing from one case to the next.
            within = self.row_information() * (self.weights * ones)[:, None, None]
            tallies = np.outer(self.sizes, [0, 0, 0, 1])
            return UnitSums(
                *sums,
                self.predictor.information_by(z, within, *by),
                np.zeros((*sums[0].shape, 1)),
                np.zeros((n_groups, 1)),
                group_sums(*by, ones, tallies),
            )
        probs = np.where(fitted.probabilities > VANISHED, fitted.probabilities, 0)
        # Class k's score times the root of its probability. Their squares add up to W.
        classes = np.eye(len(probs))[:, :, None] * ones
        roots = np.array(
            [
                np.where(p > 0, np.sqrt(p) * fitted.scores(own, ones), 0)
                for p, own in zip(probs, classes, strict=True)
            ]
        )
        within = sums[1].copy()  # sums are added to in place
        if np.ndim(self.weights) or not isinstance(self.family, Softmax):
            squares = (
                roots.T @ roots.transpose(2, 0, 1) * (self.sizes * self.weights)[:, None, None]
            )
            within = self.predictor.information_by(z, squares, *by)
        shared = np.stack(
            [self.predictor.gradients_by(z, each * self.sizes, *by) for each in roots], axis=2
        )
        counts, sizes = self.block.counts / self.weights, self.sizes / self.weights
        inverse = np.divide(1, probs, out=np.zeros(probs.shape), where=probs > 0)
        residuals = (counts - sizes * probs) * np.sqrt(inverse)
        lengths, dimensions = (
            (counts * inverse * (1 - probs)).sum(axis=0),
            np.count_nonzero(probs, axis=0) - 1,
        )
        tallies = np.array([lengths, sizes, sizes * dimensions.clip(0), self.sizes])
        return UnitSums(
            *sums, within, shared, *(group_sums(*by, ones, each.T) for each in (residuals, tallies))
        )

    def rough_leverage(self) -> Array:
        return self.block.x.norms() ** 2 * self.block.totals


@dataclass(frozen=True)
class _GroupContributions:
    """A mixing's units."""

    part: Part
    units: Units

    weights = 1.0

    @cached_property
    def _derivatives(self) -> Derivatives:
        with np.errstate(over="ignore"):  # at points that have no weight
            return self.part.derivatives(by_unit=True)

    @property
    def sizes(self) -> Array:
        return self.part.batch.counts.sum(axis=(1, 2)) * self.part.batch.weights

    def scores_by(self, groups: Array, n_groups: int) -> Array:
        return group_sums(groups, n_groups, np.ones(len(groups)), self._derivatives.scores)

    def sums_by(self, groups: Array, n_groups: int, with_variance: bool) -> UnitSums:
        """The groups are taken to be independent, within a cluster too."""
        each = self._derivatives.information
        information = group_sums(
            groups, n_groups, np.ones(len(groups)), each.reshape(len(each), -1)
        )
        return UnitSums(self.scores_by(groups, n_groups), information.reshape(-1, *each.shape[1:]))

    def rough_leverage(self) -> Array:
        batch = self.part.batch
        by_row = batch.rows.x.norms() ** 2 * batch.rows.totals
        return by_row.reshape(len(batch.numbers), -1).sum(axis=1) * batch.weights


def contribution_of(
    fit: Fit, recipe: Recipe, chunk: Chunk, by_count: bool = False
) -> RowContributions:
    """Return some rows in the limiting model.

    A row of counts is one unit or, `by_count`, as many as it counts.
    """
    model, solution = fit.exact.model, fit.exact.solution
    predictor, family = model.predictor, model.family
    block, units = predictor.working(recipe.block(chunk)), chunk.units
    if by_count and recipe.several:
        units = Units(block.totals)
    elif by_count:
        classes, rows = block.observed()
        units = Units(block.counts[classes, rows])
        counts = (classes == np.arange(len(block.counts))[:, None]) * units.copies
        block = replace(block.take(rows), counts=counts, totals=counts.sum(axis=0))
    block = limited_block(predictor, family, solution.limit, block)
    linear = predictor.linear(block, solution.theta)
    return RowContributions(
        predictor, family, block, linear, units, chunk.table, recipe.sampling_weights(chunk.table)
    )


def row_contributions(
    fit: Fit, sample: Sample, clusters: Array | None = None, by_count: bool = False
) -> Blocks[RowContributions]:
    """Return all the fitted rows, or just those of some marked `clusters`."""
    recipe = sample.recipe

    def of_chunk(chunk: Chunk) -> RowContributions:
        if clusters is not None and not clusters.all():
            chunk = chunk.take(np.flatnonzero(clusters[chunk.units.clusters]))
        return contribution_of(fit, recipe, chunk, by_count)

    return sample.observations(collapse=by_count).map(of_chunk)


def contributions(
    fit: Fit, sample: Sample, clusters: Array | None = None, by_count: bool = False
) -> Blocks[Any]:
    """Return the fit's independent units, or just those of some marked `clusters`."""
    if not (model := fit.model).mixing.size:
        return row_contributions(fit, sample, clusters, by_count)
    rows = UnitRows(fit, sample)
    batches, cluster_of = rows.batches(model.mixing), cluster_of_groups(sample, rows.groups)
    if clusters is not None:
        wanted = ((each, clusters[cluster_of[each.numbers]]) for each in batches)
        batches = [each.take(marked) for each, marked in wanted if marked.any()]
    return parts_of(batches, model.family, model.mixing, fit.solution.theta).map(
        lambda part: _GroupContributions(part, Units(None, cluster_of[part.batch.numbers]))
    )


def expected_covariance(fit: Fit, sample: Sample) -> Array:
    """Return the inverse of the information that `information_by` shares out."""
    fit, family, predictor = fit.exact, fit.exact.model.family, fit.exact.model.predictor
    if not family.can_cross or fit.model.mixing.size:
        return fit.covariance
    theta, limit = fit.solution.theta, fit.solution.limit
    rows = fit.likelihood(sample).limited(limit).rows

    def information(block: Block) -> Array:
        expected = family.expected(block, predictor.linear(block, theta))
        return predictor.sums(expected, family, theta[None], curvature=True).information

    return invert(
        predictor.assembled(rows.sum(information))[0], None if limit is None else limit.null
    )


def held_by_penalty(fit: Fit, sample: Sample) -> Array | None:
    """Return the model-based covariance along the directions N in which only Firth's penalty keeps
    the estimates finite, if there are any. With I the information, it is N (N' I N)^-1 N'."""
    if not objective_of(fit.model.penalty).keeps_penalty:
        return None
    if (limit := maximum_likelihood(fit.likelihood(sample), fit.solution.theta)[1]) is None:
        return None
    information = limit.null.T @ np.linalg.solve(fit.covariance, limit.null)
    return limit.null @ np.linalg.solve(information, limit.null.T)

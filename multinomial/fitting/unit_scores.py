"""What each independent unit adds to a fit's score and information, for robust errors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.data.survey import Units
from multinomial.fitting.fit import Fit
from multinomial.fitting.maximum_likelihood import maximum_likelihood
from multinomial.fitting.objectives import objective_of
from multinomial.fitting.random_intercepts import cluster_of_groups, group_codes, grouped_likelihood
from multinomial.formula.values import ColumnValues
from multinomial.models.family import Family
from multinomial.models.likelihood import limited_block, row_information
from multinomial.models.mixing import RandomIntercepts
from multinomial.models.predictor import Predictor, group_sums, information_from
from multinomial.models.random_likelihood import Posterior, embedding
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.covariance import invert
from multinomial.numerics.rows import Block


class Contributions(Protocol):
    """Some units: rows or cases, or the groups of random intercepts. `sizes` has their weights."""

    @property
    def units(self) -> Units: ...

    @property
    def sizes(self) -> Array: ...

    def scores_by(self, groups: Array, n_groups: int) -> Array:
        """Add up the units' scores within groups of them."""

    def information_by(self, groups: Array, n_groups: int) -> Array:
        """Add up their information, the expected one where that differs much."""

    def reach(self) -> Array:
        """Return a rough measure of each unit's leverage."""


@dataclass(frozen=True)
class RowContributions:
    """Independent rows of a working block, with their scores in the linear predictors."""

    predictor: Predictor
    family: Family
    block: Block
    linear: Array
    units: Units
    table: ColumnValues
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

    def information_by(self, groups: Array, n_groups: int) -> Array:
        return self.predictor.information_by(self.block.x, self.row_information(), groups, n_groups)

    def reach(self) -> Array:
        return self.block.x.norms() ** 2 * self.block.totals


@dataclass(frozen=True)
class _GroupContributions:
    """Groups with random intercepts. `to_flat` has θ's directions among their coefficients."""

    posterior: Posterior
    to_flat: Array
    units: Units

    @cached_property
    def _derivatives(self) -> tuple[Array, Array, Array]:
        return self.posterior.derivatives(by_group=True)

    @property
    def sizes(self) -> Array:
        return self.posterior.batch.counts.sum(axis=(0, 2))

    def scores_by(self, groups: Array, n_groups: int) -> Array:
        return group_sums(
            groups, n_groups, np.ones(len(groups)), self._derivatives[0] @ self.to_flat
        )

    def information_by(self, groups: Array, n_groups: int) -> Array:
        (_, grams, spread), size = self._derivatives, self.to_flat.shape[1]
        each = information_from(grams, len(self.posterior.loadings)) - spread
        flat = (self.to_flat.T @ each @ self.to_flat).reshape(len(groups), size**2)
        return group_sums(groups, n_groups, np.ones(len(groups)), flat).reshape(-1, size, size)

    def reach(self) -> Array:
        batch = self.posterior.batch
        return np.einsum("gsr,gsr,kgs->g", batch.x, batch.x, batch.counts)


def row_contributions(
    fit: Fit, sample: Sample, clusters: Array | None = None, by_count: bool = False
) -> Blocks[RowContributions]:
    """Return the rows of the limiting model, or just those of some marked `clusters`.

    A row of counts is one unit or, `by_count`, as many as it counts.
    """
    recipe, model, solution = sample.recipe, fit.exact.model, fit.exact.solution
    predictor, family = model.predictor, model.family

    def of_chunk(chunk: Chunk) -> RowContributions:
        if clusters is not None and not clusters.all():
            chunk = chunk.take(np.flatnonzero(clusters[chunk.units.clusters]))
        block, units = predictor.working(recipe.block(chunk)), chunk.units
        if by_count:
            classes, rows = block.observed()
            units = Units(block.counts[classes, rows])
            counts = (classes == np.arange(len(block.counts))[:, None]) * units.copies
            block = replace(block.take(rows), counts=counts, totals=counts.sum(axis=0))
        block = limited_block(predictor, family, solution.limit, block)
        linear = predictor.linear(block, solution.theta)
        return RowContributions(predictor, family, block, linear, units, chunk.table)

    return sample.observations(collapse=by_count).map(of_chunk)


def contributions(
    fit: Fit, sample: Sample, clusters: Array | None = None, by_count: bool = False
) -> Blocks[Any]:
    """Return the fit's independent units, or just those of some marked `clusters`."""
    mixing, predictor = fit.model.mixing, cast(Any, fit.model.predictor)
    if not isinstance(mixing, RandomIntercepts):
        return row_contributions(fit, sample, clusters, by_count)
    likelihood, coef = grouped_likelihood(fit, sample)
    cluster_of = cluster_of_groups(sample, group_codes(sample)[1])
    if clusters is not None:
        batches = [each.take(clusters[cluster_of[each.numbers]]) for each in likelihood.batches]
        likelihood = replace(likelihood, batches=batches)
    to_flat = embedding(predictor.expand(np.eye(predictor.size)), mixing.directions[:, 1:])
    return likelihood.posteriors(coef, mixing.n_points).map(
        lambda each: _GroupContributions(each, to_flat, Units(None, cluster_of[each.batch.numbers]))
    )


def total_score(fit: Fit, sample: Sample) -> Array | float:
    """Return the sum of the scores, which is 0 at the maximum likelihood, but not under a
    penalty."""
    if not objective_of(fit.model.penalty).keeps_penalty:
        return 0.0
    return fit.likelihood(sample).at(fit.solution.theta, curvature=False).gradient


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

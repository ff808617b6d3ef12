"""The likelihood of groups with random intercepts, by adaptive Gauss-Hermite quadrature.

A group's u is q more columns of its rows, and the loadings are those columns' coefficients. So
the coefficients here are (K-1) x (r + q). With the posterior of u as weights, the gradient is
the mean score, and the information is the mean information less the scores' covariance
(Louis, 1982).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from multinomial import progress
from multinomial.models.family import Distribution, Family
from multinomial.models.predictor import information_from
from multinomial.models.softmax import Softmax, shifted_log_likelihoods
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.columns import pairs
from multinomial.numerics.quadrature import hermite_grid
from multinomial.numerics.rows import Block

# Rows x quadrature points in one batch, few enough to stay in the CPU's cache.
_CELLS = 2**15
_MODE_STEPS = 200


@dataclass(frozen=True)
class Batch:
    """G groups, padded to S rows with counts of 0.

    `x` is G x S x r, and `counts` and `offset` are K x G x S. `modes` is G x q, and is updated.
    """

    numbers: Array
    x: Array
    counts: Array
    offset: Array | None
    modes: Array

    def take(self, groups: slice | Array) -> "Batch":
        offset = None if self.offset is None else self.offset[:, groups]
        parts = self.numbers[groups], self.x[groups], self.counts[:, groups]
        return Batch(*parts, offset, self.modes[groups])


def group_batches(block: Block, groups: Array, dimensions: int) -> list[Batch]:
    """Sort rows into batches of groups whose sizes are within a fifth of each other."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts, x, found = np.cumsum(sizes) - sizes, block.x.to_array().T, []
    tiers = np.floor(np.log(sizes.clip(1)) / np.log(1.2))
    for tier in np.unique(tiers[sizes > 0]):
        members = np.flatnonzero((tiers == tier) & (sizes > 0))
        steps = np.arange(sizes[members].max())
        real = steps < sizes[members, None]
        rows = order[starts[members, None] + steps * real]
        offset = None if block.offset is None else block.offset[:, rows]
        modes = np.zeros((len(members), dimensions))
        found.append(Batch(members, x[rows], block.counts[:, rows] * real, offset, modes))
    return found


class Posterior:
    """A batch's groups at some coefficients: their G x J x q points u, and each one's weight."""

    def __init__(self, batch: Batch, family: Family, coef: Array, n_points: int) -> None:
        self.batch, self.family, width = batch, family, batch.x.shape[2]
        coef = np.vstack([np.zeros(coef.shape[1]), coef])
        self.loadings = coef[:, width:]
        self.fixed = np.moveaxis(batch.x @ coef[:, :width].T, 2, 0)
        if batch.offset is not None:
            self.fixed = self.fixed + batch.offset
        roots, (grid, weights) = self._adapt(), hermite_grid(n_points, self.loadings.shape[1])
        self.points = batch.modes[:, None] + grid @ roots
        step = max(1, 4 * _CELLS // batch.counts[0].size)
        self.parts = [slice(at, at + step) for at in range(0, len(grid), step)]
        lengths = np.einsum("gjq,gjq->gj", self.points, self.points)
        logs = np.log(weights) + (grid**2).sum(axis=1) / 2 - lengths / 2
        for part in self.parts:
            logs[:, part] += self._log_likelihoods(self.points[:, part])
        peaks = logs.max(axis=1, keepdims=True)
        self.weights = np.exp(logs - peaks)
        totals = self.weights.sum(axis=1, keepdims=True)
        self.weights /= totals
        self.value = float(np.log(totals).sum() + peaks.sum())
        self.value += np.log(np.einsum("gqq->gq", roots)).sum()

    def _shifts(self, points: Array) -> Array:
        """Return the K x G x J changes in the linear predictors."""
        return np.tensordot(self.loadings, points, (1, 2))

    def _log_likelihoods(self, points: Array) -> Array:
        """Return the G x J log-likelihoods, by group and quadrature point."""
        if isinstance(self.family, Softmax):
            return shifted_log_likelihoods(self.fixed, self._shifts(points), self.batch.counts)
        family, counts, totals = self._at(points)
        by_row = family.log_likelihoods(counts, totals)
        return by_row.reshape(*self.batch.x.shape[:2], -1).sum(axis=1)

    def _at(self, points: Array) -> tuple[Distribution, Array, Array]:
        """Return the family, the counts and the totals, flat in the order group, row, point."""
        eta = np.add(self.fixed[..., None], self._shifts(points)[:, :, None], order="C")
        counts = self.batch.counts.reshape(len(eta), -1)
        repeated = (each.repeat(points.shape[1], axis=-1) for each in (counts, counts.sum(axis=0)))
        return self.family(eta.reshape(len(eta), -1)), *repeated  # type: ignore[return-value]

    def _adapt(self) -> Array:
        """Move to each group's mode, and return R with R'R the inverse curvature there."""
        modes, loadings, shape = self.batch.modes, self.loadings, self.batch.x.shape[:2]
        first, second = pairs(len(loadings), diagonal=False)
        gaps = loadings[first] - loadings[second]
        for _ in range(_MODE_STEPS):
            family, counts, totals = self._at(modes[:, None])
            scores = family.scores(counts, totals).reshape(-1, *shape).sum(axis=2)
            weights = family.pair_weights(counts, totals, first, second).reshape(-1, *shape)
            curvature = (gaps.T * weights.sum(axis=2).T[:, None]) @ gaps + np.eye(modes.shape[1])
            step = np.linalg.solve(curvature, (scores.T @ loadings[1:] - modes)[..., None])[..., 0]
            # Damp Newton's step by log(1 + d) / d, where d is its largest change in log-odds.
            # For the logit, that always raises the posterior density.
            reach = np.abs(step @ gaps.T).max(axis=1, keepdims=True).clip(1e-12)
            modes += np.nan_to_num(step * np.log1p(reach) / reach)
            if not reach.max() > 1e-4:
                break
        return np.linalg.inv(np.linalg.cholesky(curvature))

    def derivatives(self, by_group: bool = False) -> tuple[Array, Array, Array]:
        """Return the gradient, the mean information by pair of classes, and the scores' spread.

        Each has an axis first, for the groups or else of length 1 for their sum.
        """
        (n_groups, size, width), n_classes = self.batch.x.shape, len(self.loadings)
        x, (first, second) = self.batch.x, pairs(n_classes, diagonal=False)
        count, total = n_groups if by_group else 1, width + self.loadings.shape[1]
        flat, grams = x.reshape(count, -1, width), np.zeros((len(first), count, total, total))
        means = np.zeros((n_groups, (n_classes - 1) * total))
        squares = np.zeros((count, means.shape[1], means.shape[1]))
        for part in self.parts:
            u, weights = self.points[:, part], self.weights[:, part]
            family, counts, totals = self._at(u)
            by_pair = family.pair_weights(counts, totals, first, second)
            by_pair = by_pair.reshape(len(first), n_groups, size, -1)
            moments = by_pair @ np.dstack([weights, weights[..., None] * u])
            moments = moments.reshape(len(first), *flat.shape[:2], -1)
            grams[..., :width, :width] += (flat.mT * moments[:, :, None, :, 0]) @ flat
            grams[..., :width, width:] += flat.mT @ moments[..., 1:]
            flat_u, on_points = u.reshape(count, -1, u.shape[2]), by_pair.sum(axis=2) * weights
            grams[..., width:, width:] += (
                flat_u.mT * on_points.reshape(len(first), count, 1, -1)
            ) @ flat_u
            residuals = family.scores(counts, totals).reshape(n_classes - 1, n_groups, size, -1)
            scores = np.empty((n_classes - 1, total, *weights.shape))
            scores[:, :width] = (x.mT @ residuals).transpose(0, 2, 1, 3)
            scores[:, width:] = residuals.sum(axis=2)[:, None] * u.transpose(2, 0, 1)
            scores = scores.reshape(-1, *weights.shape)
            means += np.einsum("mgj,gj->gm", scores, weights)
            scores = (scores * np.sqrt(weights)).reshape(len(scores), count, -1).swapaxes(0, 1)
            squares += scores @ scores.mT
        grams[..., width:, :width] = grams[..., :width, width:].mT
        means = means.reshape(count, -1, means.shape[1])
        return means.sum(axis=1), grams.swapaxes(0, 1), squares - means.mT @ means


@dataclass(frozen=True)
class GroupedLikelihood:
    batches: list[Batch]
    family: Family

    @property
    def n_groups(self) -> int:
        return sum(len(batch.x) for batch in self.batches)

    def posteriors(self, coef: Array, n_points: int, cells: int = _CELLS) -> LocalBlocks[Posterior]:
        n_nodes = len(hermite_grid(n_points, self.batches[0].modes.shape[1])[1])

        def cut() -> Iterator[Batch]:
            for batch in self.batches:
                step = max(1, cells // (batch.x.shape[1] * n_nodes))
                for at in range(0, len(batch.x), step):
                    yield batch.take(slice(at, at + step))

        def posterior(batch: Batch) -> Posterior:
            progress.advance()
            with np.errstate(all="ignore"):  # a trial step may leave the model's range
                return Posterior(batch, self.family, coef, n_points)

        return LocalBlocks(list(cut()), posterior)

    def value(self, coef: Array, n_points: int) -> float:
        return self.posteriors(coef, n_points, 4 * _CELLS).sum(lambda each: each.value)

    def derivatives(self, coef: Array, n_points: int) -> tuple[float, Array, Array]:
        """Return the log-likelihood, its gradient and the information."""

        def sums(each: Posterior) -> tuple[Any, ...]:
            return each.value, *(each.derivatives() if np.isfinite(each.value) else (0, 0, 0))

        value, gradient, grams, spread = self.posteriors(coef, n_points).sum(sums)
        if not np.isfinite(value):
            return -np.inf, np.empty(0), np.empty(0)
        information = (information_from(grams, len(coef) + 1) - spread)[0]
        return value, gradient[0], information

    def moments(self, coef: Array, n_points: int) -> tuple[Array, Array]:
        """Return each group's posterior mean of u and its covariance, by the groups' numbers."""

        def of_batch(each: Posterior) -> list[tuple[Array, ...]]:
            means = np.einsum("gj,gjq->gq", each.weights, each.points)
            centred = each.points - means[:, None]
            spreads = centred.transpose(0, 2, 1) @ (centred * each.weights[..., None])
            return [(each.batch.numbers, means, spreads)]

        found = self.posteriors(coef, n_points).sum(of_batch)
        numbers, means, spreads = map(np.concatenate, zip(*found, strict=True))
        return means[np.argsort(numbers)], spreads[np.argsort(numbers)]


def embedding(moving: Array, directions: Array) -> Array:
    """Return, as columns over the flat coefficients, some s x (K-1) x r directions of the working
    coefficients, and then some d x (K-1) x q of the loadings."""
    (count, n_equations, width), dimensions = moving.shape, directions.shape[2]
    found = np.zeros((count + len(directions), n_equations, width + dimensions))
    found[:count, :, :width], found[count:, :, width:] = moving, directions
    return found.reshape(len(found), -1).T

"""The likelihood of groups with random effects, at points that adapt to each group's posterior.

With that posterior as weights, the gradient is the mean score, and the information is the mean
information less the scores' covariance (Louis, 1982).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multinomial import progress
from multinomial.models.at_points import AtPoints, at_points
from multinomial.models.effects import Deviations
from multinomial.models.family import Family
from multinomial.models.score_sums import ScoreSums
from multinomial.models.units import Batch, Derivatives, squares_by
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs
from multinomial.numerics.quadrature import draws, hermite_grid

# Cells x points in one run, few enough to stay in the CPU's cache.
_CELLS = 2**18
_MODE_STEPS = 200
LARGE_GROUP = 100
# Draws count only this share of the curvature at the mode, since a logit's posterior is skewed. A
# lognormal effect skews it more.
_SHARE, _SHARE_IF_LOGGED = 0.6, 0.3


@dataclass(frozen=True)
class Rule:
    """Gauss-Hermite quadrature with `count` points a dimension or, with a `seed`, so many draws."""

    count: int
    seed: int | None = None

    @property
    def is_simulated(self) -> bool:
        return self.seed is not None

    def points(self, dimensions: int, n_rows: int) -> tuple[Array, Array, Array]:
        """Return B x q x J sets of points, the logarithms of their weights over the normal's
        density, and some rotations, for groups of so many rows."""
        if self.seed is None:
            # A large group's information is a small difference of two sums that go with its size.
            # The corners' usual share of those could be 1% of a standard error.
            grid, weights = hermite_grid(self.count, dimensions, finely=n_rows >= LARGE_GROUP)
            logs = np.log(weights) + (grid**2).sum(axis=1) / 2
            return grid.T[None], logs[None], np.eye(dimensions)[None]
        return draws(self.count, dimensions, self.seed)


class Posterior:
    """A batch's groups at some θ."""

    def __init__(
        self, batch: Batch, family: Family, theta: Array, deviations: Deviations, rule: Rule
    ) -> None:
        self.batch, self.family, self.deviations, self.rule = batch, family, deviations, rule
        self._kind, self._dimensions = at_points(family), deviations.loadings.shape[1]
        self._fixed = batch.by_unit(batch.predictor.linear(batch.rows, theta))
        self._sets, self._logs, turns = rule.points(self._dimensions, batch.counts.shape[2])
        self._modes, curvature = self._adapt()
        if rule.is_simulated:
            curvature *= _SHARE_IF_LOGGED if len(deviations.logged) else _SHARE
        lower = np.linalg.cholesky(np.eye(self._dimensions) + curvature)
        self._roots = np.linalg.inv(lower).mT @ turns[batch.numbers % len(turns)]
        self._log_volumes = -np.log(np.einsum("gqq->gq", lower)).sum(axis=1)

    @cached_property
    def _columns(self) -> Array:
        """The effects' columns, G x K x S x b. One row may stand for all."""
        return self.batch.by_unit(self.batch.columns)

    @cached_property
    def _design(self) -> Array:
        design = np.concatenate([self._fixed[..., None], self._columns], axis=3)
        return self._kind.prepared(design, self.batch.counts)

    def _slopes(self, modes: Array) -> tuple[Array, Array]:
        """Return the effects' scores at one point each, and the `pair_weights` of `_columns`."""
        at = self._kind(self.family, self._design, self.batch.counts, self.deviations.at(modes))
        classes = self.family.related_pairs(self._columns.shape[1])
        scores = at.scores(self._columns)
        weights = at.pair_moments(*classes, np.ones_like(modes[:, :1]))
        return scores, weights.reshape(len(modes), -1, 1)

    def _adapt(self) -> tuple[Array, Array]:
        """Return each group's mode, G x q x 1, and the likelihood's curvature there."""
        deviations, columns, loadings = self.deviations, self._columns, self.deviations.loadings
        n_groups, identity = len(columns), np.eye(self._dimensions)
        modes = self.batch.memory.get("modes", np.empty(0))
        if modes.shape != (n_groups, self._dimensions, 1):
            modes = self.batch.memory["modes"] = np.zeros((n_groups, self._dimensions, 1))
        first, second = self.family.related_pairs(columns.shape[1])
        gaps = (columns[:, first] - columns[:, second]).reshape(n_groups, -1, len(loadings))
        for _ in range(_MODE_STEPS):
            rates, (scores, weights) = deviations.rates(modes), self._slopes(modes)
            moves = gaps @ (rates * loadings)
            curvature = moves.mT @ (moves * weights)
            # A lognormal effect bends as well. Only where that steadies the step does it count.
            bends, logged = (-scores * rates)[:, deviations.logged], loadings[deviations.logged]
            curvature += logged.T @ (bends.clip(0) * logged)
            step = np.linalg.solve(curvature + identity, loadings.T @ (scores * rates) - modes)
            # Damp Newton's step by log(1 + d) / d, where d is its largest change in log-odds.
            # For the logit, that always raises the posterior density.
            changes = np.concatenate([moves @ step, logged @ step], axis=1)
            reach = np.abs(changes).max(axis=1, keepdims=True).clip(1e-12)
            modes += np.nan_to_num(step * np.log1p(reach) / reach)
            if not reach.max() > (0.05 if self.rule.is_simulated else 1e-4):
                break
        return modes, curvature

    @property
    def _cells_each(self) -> int:
        """The numbers that a group needs at each point."""
        return self.batch.counts[0].size + self._dimensions**2

    def _runs(self) -> Iterator[tuple[slice, list[slice]]]:
        """Yield runs of groups, each with its runs of points."""
        n_points, each = self._sets.shape[2], self._cells_each
        step, length = max(1, _CELLS // (each * n_points)), max(1, _CELLS // each)
        for at in range(0, len(self._modes), step):
            progress.advance()
            yield slice(at, at + step), [slice(j, j + length) for j in range(0, n_points, length)]

    def _points(self, run: slice) -> tuple[Array, Array]:
        """Return some groups' u, and the logarithms of their weights before the likelihood's."""
        sets, kind = self.batch.numbers[run] % len(self._sets), self._sets.dtype
        own = self._sets if len(self._sets) == 1 else self._sets[sets]
        u = self._roots[run].astype(kind) @ own
        u += self._modes[run].astype(kind)
        return u, self._logs[sets] - np.einsum("gqj,gqj->gj", u, u) / 2

    @cached_property
    def _arrays(self) -> tuple[Array, Array]:
        """The design and the counts, in the points' precision. Draws need only single."""
        return self._design.astype(self._sets.dtype), self.batch.counts.astype(self._sets.dtype)

    def _at(self, run: slice, u: Array) -> AtPoints:
        design, counts = self._arrays
        return self._kind(self.family, design[run], counts[run], self.deviations.at(u))

    def _weights(self, run: slice, logs: Array) -> Array:
        """Turn the points' logarithms into weights that sum to 1, and note their totals."""
        peaks = logs.max(axis=1, keepdims=True)
        weights = np.exp(logs - peaks)
        totals = weights.sum(axis=1, keepdims=True, dtype=float)
        weights /= totals.astype(weights.dtype)
        self._values[run] = (np.log(totals) + peaks)[:, 0] + self._log_volumes[run]
        self._errors[run] = weights @ self._halves
        return weights

    @cached_property
    def _halves(self) -> Array:
        """The two halves of a set of draws are sets too, and their difference shows its error."""
        count = self._sets.shape[2]
        signs = np.where(np.arange(count) < count // 2, 1, -1) * self.rule.is_simulated
        return signs.astype(self._sets.dtype)

    def _weighed(self, keep: bool = False) -> Iterator[tuple[slice, Array, Array, Iterator]]:
        """Yield runs of groups with their points and weights, and the family at runs of those."""
        self._values, self._errors = np.zeros((2, len(self._modes)))
        for run, parts in self._runs():
            u, logs = self._points(run)
            if keep and len(parts) == 1:
                at = self._at(run, u)
                yield (
                    run,
                    u,
                    self._weights(run, logs + at.log_likelihoods()),
                    iter([(parts[0], at)]),
                )
                continue
            logs += np.hstack([self._at(run, u[..., part]).log_likelihoods() for part in parts])
            families = ((part, self._at(run, u[..., part])) for part in parts)
            yield run, u, self._weights(run, logs), families

    @property
    def value(self) -> float:
        if not hasattr(self, "_values"):
            for _ in self._weighed():
                pass
        return float(self._values @ self.batch.weights)

    @property
    def noise(self) -> float:
        return float(((self._errors * self.batch.weights) ** 2).sum())

    def moments(self) -> tuple[Array, Array]:
        """Return the posterior means of each group's effects, and their covariance."""
        means, spreads = [], []
        for _, u, weights, _ in self._weighed():
            effects = self.deviations.at(u).astype(float)
            means.append(effects @ weights[..., None])
            spreads.append(((effects - means[-1]) * weights[:, None]) @ (effects - means[-1]).mT)
        return np.concatenate(means)[..., 0], np.concatenate(spreads)

    def derivatives(self, by_unit: bool = False) -> Derivatives:
        deviations, batch, jacobian = self.deviations, self.batch, self.batch.jacobian
        n_groups, n_classes, n_rows, first = jacobian.shape
        columns = np.concatenate([jacobian, self._columns], axis=3, dtype=self._sets.dtype)
        classes, size = self.family.related_pairs(n_classes), first + len(deviations.effect)
        n_products = len(pairs(deviations.multiplier.max() + 1, diagonal=True)[0])
        moments = np.zeros((n_groups, len(classes[0]), n_rows, n_products))
        n_means = 1 + self._dimensions * bool(len(deviations.logged))
        sums = ScoreSums(batch, size, n_means, by_unit, self.rule.is_simulated)
        for run, points, weights, families in self._weighed(keep=True):
            for part, at in families:
                multipliers = deviations.multipliers(points[..., part])
                weighted = multipliers * weights[:, None, part]
                moments[run] += at.pair_moments(*classes, products_of(weighted, multipliers))
                scores = at.scores(columns[run])
                features = scores[:, first + deviations.effect]
                features *= multipliers[:, deviations.multiplier]
                scores = np.concatenate([scores[:, :first], features], axis=1)
                sums.add(run, scores, weighted[:, :n_means], self._halves[part])
            sums.finish(run, self._errors[run])
        moments *= batch.weights[:, None, None, None]
        return self._from_sums(sums, self._mean_information(jacobian, moments, sums.count))

    def _from_sums(self, sums: ScoreSums, mean_information: Array) -> Derivatives:
        deviations, first = self.deviations, self.batch.predictor.size
        information = mean_information - sums.covariance
        to_theta = np.vstack([np.eye(first, deviations.to_theta.shape[1]), deviations.to_theta])
        information, means = to_theta.T @ information @ to_theta, sums.totals
        if len(deviations.logged):
            information -= deviations.bending(means[:, first:])
        return Derivatives(means[..., 0] @ to_theta, information, *sums.noise(to_theta))

    @property
    def _product_numbers(self) -> Array:
        """The place of each two multipliers' product, in `products_of`."""
        size = self.deviations.multiplier.max() + 1
        numbers, (low, high) = np.zeros((size, size), int), pairs(size, diagonal=True)
        numbers[low, high] = numbers[high, low] = np.arange(len(low))
        return numbers

    def _mean_information(self, jacobian: Array, moments: Array, count: int) -> Array:
        """Return that of the predictor's parameters and the features, given `pair_moments` for
        each product of two multipliers."""
        effect, multiplier, batch = self.deviations.effect, self.deviations.multiplier, self.batch
        n_groups, n_classes, n_rows, first = jacobian.shape
        product, (lower, upper) = self._product_numbers, self.family.related_pairs(n_classes)
        found = np.zeros((count, first + len(effect), first + len(effect)))
        gaps = (self._columns[:, lower] - self._columns[:, upper])[..., effect]
        for each in np.unique(multiplier):
            own, weighted = multiplier == each, moments[..., product[each, multiplier]] * gaps
            found[:, first:, first:][:, own] = squares_by(count, gaps[..., own], weighted)
        signs = np.eye(n_classes)[:, lower] - np.eye(n_classes)[:, upper]
        weighted = moments[..., product[0, multiplier]] * gaps
        by_class = signs @ weighted.reshape(n_groups, len(lower), -1)
        found[:, :first, first:] = squares_by(
            count, jacobian, by_class.reshape(n_groups, n_classes, n_rows, -1)
        )
        found[:, first:, :first] = found[:, :first, first:].mT
        by_row = np.zeros((n_groups * n_rows, n_classes, n_classes))
        by_pair = moments[..., 0].mT.reshape(len(by_row), -1)
        by_row[:, lower, upper] = by_row[:, upper, lower] = -by_pair
        np.einsum("nkk->nk", by_row)[:] = -by_row.sum(axis=2)
        units = np.arange(len(by_row)) * count // len(by_row)
        found[:, :first, :first] = batch.predictor.information_by(
            batch.rows.x, by_row[:, 1:, 1:], units, count
        )
        return found


def products_of(left: Array, right: Array) -> Array:
    """Return left[a] right[b] for a <= b, along the middle axis."""
    size = left.shape[1]
    found, at = np.empty((len(left), size * (size + 1) // 2, left.shape[2]), left.dtype), 0
    for a in range(size):
        np.multiply(left[:, a : a + 1], right[:, a:], out=found[:, at : (at := at + size - a)])
    return found

"""What a predictor provides: K x n linear predictors that are linear in θ, with class 0's at 0.

A predictor's m parameters come first in θ, so it takes a longer θ and ignores the rest. `x` is a
block's design as the recipe gives it, and `z` the same on working columns. `d` is (K-1) x n: the
derivatives of something in the linear predictors after the first.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from multinomial.errors import listing
from multinomial.models.family import Distribution, Family
from multinomial.models.reporting import Reporter
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.blocks import add
from multinomial.numerics.columns import Columns, pairs
from multinomial.numerics.covariance import Gradient, dense
from multinomial.numerics.newton import Quadratic
from multinomial.numerics.rows import Block

_CELLS_IN_CACHE, _FLOATS_AT_ONCE = 2**16, 2**21


class Sums(NamedTuple):
    """For each of B sets of θ: the lowest log-probability of a row, the weight, the log-likelihood
    and its gradient. `information` is in whatever form `Predictor.assembled` takes, or is 0."""

    worst: Array
    weight: Array
    value: Array
    gradient: Array
    information: Any

    def plus(self, other: "Sums") -> "Sums":
        return Sums(np.minimum(self.worst, other.worst), *add(self[1:], other[1:]))


def sets_in_cache(n_sets: int, cells_each: int) -> list[slice]:
    step = max(1, _CELLS_IN_CACHE // max(cells_each, 1))
    return [slice(at, at + step) for at in range(0, n_sets, step)]


def group_sums(groups: Array, n_groups: int, weights: Array, rows: Array) -> Array:
    """Add up n x m rows within groups, with weights."""
    starts = np.arange(len(groups) + 1)
    return sparse.csc_array((weights, groups, starts), (n_groups, len(groups))) @ rows


class Predictor(Reporter):
    """A new predictor needs the abstract methods. It may override the others for speed."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def n_classes(self) -> int:
        return len(self.parameters.classes)

    # The likelihood and its derivatives.

    @abstractmethod
    def working_columns(self, x: Any) -> Any: ...

    def working(self, block: Block) -> Block:
        return replace(block, x=self.working_columns(block.x))

    @abstractmethod
    def changes(self, z: Any, thetas: Array) -> Array:
        """Return the K x B x n linear predictors of B x m parameters, without offsets."""

    @abstractmethod
    def pull_back(self, z: Any, d: Array) -> Array:
        """Turn (K-1) x B x n derivatives into B x m gradients, summed over the rows."""

    @abstractmethod
    def row_gradients(self, z: Any, d: Array) -> Array:
        """Turn derivatives into each row's gradient, n x m."""

    @abstractmethod
    def information(
        self,
        z: Any,
        family: Family,
        fitted: Distribution,
        counts: Array,
        totals: Array,
        n_sets: int,
    ) -> Array:
        """Return each set's information, from a distribution of the B n rows."""

    def assembled(self, information: Array) -> Array:
        """Turn the sums of `information` into B x m x m matrices."""
        return information

    def change(self, z: Any, theta: Array) -> Array:
        return self.changes(z, theta[None])[:, 0]

    def linear(self, block: Block, theta: Array) -> Array:
        """Return a working block's K x n linear predictors, with offsets."""
        return self.linear_each(block, theta[None])[:, 0]

    def linear_each(self, block: Block, thetas: Array) -> Array:
        linear = self.changes(block.x, thetas)
        if block.offset is not None:
            linear += block.offset[:, None]
        return linear

    def sums(self, block: Block, family: Family, thetas: Array, curvature: bool) -> Sums:
        """Sum over a block's rows, giving the family the B sets as one run of B n rows."""
        parts = []
        for sets in sets_in_cache(len(thetas), block.counts.size):
            own, n_sets = block.of_sets(sets), len(thetas[sets])
            counts, totals = own.side_by_side(n_sets)
            fitted = family(self.linear_each(own, thetas[sets]).reshape(counts.shape))
            by_row = fitted.log_likelihoods(counts, totals)
            means = by_row / np.where(totals > 0, totals, 1)
            shape = n_sets, len(own.totals)
            scores = fitted.scores(counts, totals).reshape(len(counts) - 1, *shape)
            parts.append(
                Sums(
                    means.reshape(shape).min(axis=1, initial=0),
                    totals.reshape(shape).sum(axis=1),
                    by_row.reshape(shape).sum(axis=1),
                    self.pull_back(own.x, scores),
                    curvature and self.information(own.x, family, fitted, counts, totals, n_sets),
                )
            )
        if len(parts) == 1:
            return parts[0]
        worst, weight, value, gradient, information = zip(*parts, strict=True)
        joined = map(np.concatenate, (worst, weight, value, gradient))
        return Sums(*joined, curvature and np.concatenate(information))  # type: ignore[call-arg]

    def narrowed(self, family: Family) -> tuple["Predictor", Callable[[Block], Block]] | None:
        """Return a predictor, and a way to cut blocks down for it, that give quicker `sums`."""
        return None

    # The same by independent unit.

    def jacobian(self, z: Any, n_rows: int) -> Array:
        """Return the n x (K-1) x m derivatives of the linear predictors."""
        units = np.eye(self.n_classes - 1)[:, :, None] * np.ones(n_rows)
        return np.stack([self.row_gradients(z, each) for each in units], axis=1)

    def _runs(self, n_rows: int) -> Iterator[Array]:
        step = max(1, _FLOATS_AT_ONCE // (self.n_classes * max(self.size, 1)))
        return (np.arange(at, min(at + step, n_rows)) for at in range(0, n_rows, step))

    def gradients_by(self, z: Any, d: Array, groups: Array, n_groups: int) -> Array:
        """Add up the rows' gradients within groups."""
        return group_sums(groups, n_groups, np.ones(len(groups)), self.row_gradients(z, d))

    def squares(self, z: Any, d: Array, weights: Array) -> Array:
        """Return the weighted sum of the outer products of the rows' gradients."""
        rows = self.row_gradients(z, d)
        return rows.T @ (rows * weights[:, None])

    def information_by(self, z: Any, weights: Array, groups: Array, n_groups: int) -> Array:
        """Add up the rows' information within groups, given their n x (K-1) x (K-1) W."""
        found = np.zeros((n_groups, self.size, self.size))
        for run in self._runs(len(groups)):
            jacobian = self.jacobian(z.take(run), len(run))
            weighted = weights[run] @ jacobian
            for members, rows in groups_by_size(groups[run]):
                left, right = (
                    e[rows].reshape(len(rows), -1, self.size) for e in (jacobian, weighted)
                )
                found[members] += left.mT @ right
        return found

    def linear_covariance(self, z: Any, n_rows: int, covariance: Array) -> Array:
        """Return the (K-1) x (K-1) x n covariances of each row's linear predictors.

        Any axes before those of θ's covariance come first in the result too.
        """
        parts = []
        for run in self._runs(n_rows):
            jacobian = self.jacobian(z.take(run), len(run))
            spread = jacobian.reshape(-1, self.size) @ covariance
            parts.append(spread.reshape(*covariance.shape[:-2], *jacobian.shape) @ jacobian.mT)
        return np.moveaxis(np.concatenate(parts, axis=-3), -3, -1)

    # Predictions for rows as the recipe gives them.

    @property
    def width(self) -> int:
        """The numbers that `chain` holds for each row and class."""
        return self.size

    def predict(self, x: Any, theta: Array) -> Array:
        """Return K x n linear predictors, without the formula's offsets."""
        return self.change(self.working_columns(x), theta)

    def chain(self, x: Any, derivatives: Array) -> Gradient:
        """Turn J x K x n derivatives in the linear predictors into J n gradients."""
        z = self.working_columns(x)
        return np.vstack([self.row_gradients(z, each[1:]) for each in derivatives])

    @abstractmethod
    def outside_span(self, x: Any) -> Array:
        """Mark the rows that break a collinearity of the fitted ones."""

    # The P parameters that are reported.

    @abstractmethod
    def reported(self, theta: Array) -> Array: ...

    @property
    @abstractmethod
    def bases(self) -> list[tuple[Basis, Array]]:
        """Each basis, with the numbers of the parameters on its columns, a row to an equation."""

    @cached_property
    def aliased(self) -> Array:
        """Mark the parameters that have no estimate, since earlier columns determine theirs."""
        marked = np.zeros(len(self.parameters.column_of), bool)
        for basis, places in self.bases:
            marked[places[:, ~basis.kept]] = True
        return marked

    def why_aliased(self, aliased: Array) -> str:
        names = listing(self.parameters.naming(aliased), 12)
        return f"Aliased, being determined by earlier columns: {names}."

    @property
    def collinearities(self) -> Array:
        """For each aliased parameter in turn, a change in the parameters that moves no row."""
        if not self.aliased.any():
            return np.empty((len(self.aliased), 0))
        signs = self.parameters.signs
        found: dict[int, Array] = {}
        for basis, places in self.bases:
            for column, alias in zip(
                np.flatnonzero(~basis.kept), basis.collinearities.T, strict=True
            ):
                for row in places:
                    found.setdefault(row[column], np.zeros(len(signs)))[row] = alias * signs[row]
        return np.array([found[at] for at in sorted(found)]).T

    @property
    @abstractmethod
    def constants(self) -> Array | None:
        """The directions in θ of the null model, whose probabilities are the same in all rows.
        None if the model has no such constants, and so doesn't contain the null."""

    @property
    def contains_null(self) -> bool:
        return self.constants is not None

    def start(self, linear: Array) -> Array:
        """Return the θ that comes nearest to giving every row these K - 1 linear predictors."""
        constants = self.constants
        return (
            np.zeros(self.size) if constants is None or not constants.size else constants @ linear
        )

    def nearest(self, reported: Array) -> Array:
        """Return the θ whose parameters are nearest to each of some B x P."""
        wanted = reported - self.reported(np.zeros(self.size))
        return linalg.lstsq(dense(self.reported_gradient), wanted.T)[0].T

    def ridge(self, strength: float) -> "Quadratic":
        """Return the ridge penalty: half the strength times the sum of the squared slopes."""
        rows = np.sqrt(strength) * self.parameters.slopes_to_shrink()
        gradient, origin = self.gradient_of(rows), rows @ self.reported(np.zeros(self.size))
        return Quadratic(np.ones((1, 1)), gradient.T @ gradient, origin @ gradient, origin @ origin)

    def against(self, baseline: int) -> Self:
        return replace(self, parameters=self.parameters.against(baseline))  # type: ignore[type-var]


class ColumnPredictor(Predictor):
    """A predictor in which each class has coefficients on the same columns, given by θ."""

    basis: Basis

    @abstractmethod
    def expand(self, thetas: Array) -> Array:
        """Turn θ into (K-1) x r working coefficients, by an orthonormal map. Axes may precede."""

    @abstractmethod
    def reduce(self, gradients: Array) -> Array:
        """Turn gradients in those coefficients into gradients in θ: `expand`, transposed."""

    def working_columns(self, x: Columns) -> Columns:
        return self.basis.apply(x)

    def row_gradients(self, z: Columns, d: Array) -> Array:
        return self.reduce(d.T[:, :, None] * z.to_array().T[:, None])

    def coefficients(self, theta: Array) -> Array:
        """Return the K x p raw coefficients."""
        raw = np.zeros((self.n_classes, len(self.basis.kept)))
        raw[1:] = self.expand(theta) @ self.basis.transform.T
        return raw

    def from_coefficients(self, gradients: Array) -> Array:
        """Turn q x K x p gradients in the raw coefficients into gradients in θ."""
        return self.reduce(gradients[:, 1:] @ self.basis.transform)

    def predict(self, x: Columns, theta: Array) -> Array:
        return x.times(self.coefficients(theta))

    def outside_span(self, x: Columns) -> Array:
        return self.basis.outside_span(x.to_array())

    def reported(self, theta: Array) -> Array:
        return self.parameters.among(self.coefficients(theta))

    def gradient_of(self, matrix: Array) -> Array:
        return self.from_coefficients(self.parameters.contrasts(matrix))

    @property
    def bases(self) -> list[tuple[Basis, Array]]:
        return [(self.basis, self.parameters.places)]

    @property
    def constants(self) -> Array | None:
        if self.basis.constant is None:
            return None
        return self.reduce(np.eye(self.n_classes - 1)[:, :, None] * self.basis.constant).T


def groups_by_size(groups: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the groups that have equally many rows, and those rows, so that they can share one
    batch of matrix products."""
    present, sizes = np.unique(groups, return_counts=True)
    order, starts = np.argsort(groups, kind="stable"), np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        yield present[sizes == size], order[starts[sizes == size, None] + np.arange(size)]


def pair_grams(
    z: Columns, family: Family, fitted: Distribution, counts: Array, totals: Array, n_sets: int
) -> Array:
    """Return Z diag(w_kl) Z' for each set and each pair k < l (see `Distribution.pair_weights`)."""
    size, width = len(counts), z.width
    grams = np.zeros((n_sets, size * (size - 1) // 2, width, width))
    first, second = family.related_pairs(size)
    places = first * (2 * size - first - 3) // 2 + second - 1
    # A few pairs at a time, so that hundreds of classes need little memory.
    step = max(1, 2**22 // max(len(totals), 1))
    for part in (slice(at, at + step) for at in range(0, len(first) if width else 0, step)):
        weights = fitted.pair_weights(counts, totals, first[part], second[part])
        found = z.grams(weights.reshape(len(weights) * n_sets, len(totals) // n_sets))
        grams[:, places[part]] = found.reshape(-1, n_sets, width, width).swapaxes(0, 1)
    return grams


def information_from(grams: Array, n_classes: int) -> Array:
    """Assemble m x m information from pairs x r x r Gram matrices, with any axes before those.

    Block (k, l) is minus that pair's Gram matrix, and block (k, k) is the sum of class k's.
    """
    *sets, _, width, _ = grams.shape
    others, (lower, upper) = n_classes - 1, pairs(n_classes - 1, diagonal=False)
    full = np.zeros((*sets, others, width, others, width))
    # The first K - 1 pairs are those with class 0, which has no block.
    blocks, diagonal = full.swapaxes(-3, -2), np.einsum("...kikj->...kij", full)
    blocks[..., lower, upper, :, :] = blocks[..., upper, lower, :, :] = -grams[..., others:, :, :]
    np.subtract(grams[..., :others, :, :], blocks.sum(axis=-3), out=diagonal)
    return full.reshape(*sets, others * width, others * width)


def in_two_parts(first: Array, mixed: Array, second: Array) -> Array:
    """Join B x s x s, B x s x t and B x t x t blocks into symmetric matrices."""
    return np.block([[first, mixed], [mixed.mT, second]])

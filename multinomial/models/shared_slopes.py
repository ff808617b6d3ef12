"""An ordinal model's predictor: slopes that the thresholds share, and some of their own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.models.family import Distribution, Family
from multinomial.models.ordinal_parameters import OrdinalParameters
from multinomial.models.predictor import (
    ColumnPredictor,
    Predictor,
    group_sums,
    in_two_parts,
    information_from,
    pair_grams,
)
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.columns import Columns, pairs
from multinomial.numerics.rows import Block

# With more classes than this, a cumulative model's sums are quicker on each row's two thresholds.
_MOST_CLASSES_WHOLE = 4


@dataclass(frozen=True)
class SharedSlopes(ColumnPredictor):
    """eta_k = c_k b' S' z + a_k' O' z. θ has b, and then each threshold's a_k.

    The orthonormal columns of `own`, O, span the intercept and the nominal columns, and those of
    `shared`, S, the rest. c is the `pattern`.
    """

    parameters: OrdinalParameters
    basis: Basis
    own: Array
    shared: Array

    @classmethod
    def of(cls, parameters: OrdinalParameters, basis: Basis) -> "SharedSlopes":
        free = parameters.by_threshold
        for at, alias in zip(np.flatnonzero(~basis.kept), basis.collinearities.T, strict=True):
            if at in free and np.delete(alias, free).any():
                raise MultinomialError(
                    f"{parameters.columns[at]} differs by threshold, but shared columns determine "
                    "it. Take one of them out, or put it first."
                )
        free = [at for at in free if basis.kept[at]]
        turned = linalg.qr(basis.to_working(np.eye(len(basis.kept))[:, free]))[0]
        return cls(parameters, basis, turned[:, : len(free)], turned[:, len(free) :])

    @cached_property
    def pattern(self) -> Array:
        """How a shared slope moves the linear predictors after the first, at unit length."""
        return self.parameters.shared_move[1:] / np.linalg.norm(self.parameters.shared_move)

    @property
    def size(self) -> int:
        return self.shared.shape[1] + len(self.pattern) * self.own.shape[1]

    def _parts(self, thetas: Array) -> tuple[Array, Array]:
        """Return the working coefficients S b, and the (K-1) x c numbers a."""
        count, shape = self.shared.shape[1], (len(self.pattern), self.own.shape[1])
        own = thetas[..., count : self.size].reshape(*thetas.shape[:-1], *shape)
        return thetas[..., :count] @ self.shared.T, own

    def _joined(self, working: Array, own: Array) -> Array:
        flat = own.reshape(*own.shape[:-2], own.shape[-2] * own.shape[-1])
        return np.concatenate([working @ self.shared, flat], axis=-1)

    def expand(self, thetas: Array) -> Array:
        slopes, own = self._parts(thetas)
        return own @ self.own.T + self.pattern[:, None] * slopes[..., None, :]

    def reduce(self, gradients: Array) -> Array:
        return self._joined(self.pattern @ gradients, gradients @ self.own)

    def changes(self, z: Any, thetas: Array) -> Array:
        slopes, own = self._parts(thetas)
        shared = z.times(slopes)
        linear = np.zeros((self.n_classes, *shared.shape))
        linear[1:] = own.swapaxes(0, 1) @ z.times(self.own.T) + self.pattern[:, None, None] * shared
        return linear

    def pull_back(self, z: Any, d: Array) -> Array:
        own = (d @ z.times(self.own.T).T).swapaxes(0, 1)
        return self._joined(z.cross(np.tensordot(self.pattern, d, 1)), own)

    def row_gradients(self, z: Columns, d: Array) -> Array:
        own = d.T[:, :, None] * z.times(self.own.T).T[:, None]
        return self._joined((z.to_array() * (self.pattern @ d)).T, own)

    def information(
        self,
        z: Any,
        family: Family,
        fitted: Distribution,
        counts: Array,
        totals: Array,
        n_sets: int,
    ) -> Array:
        own = z.times(self.own.T)
        weighted = fitted.information_times(
            counts, totals, self.pattern[:, None] * np.ones(len(totals))
        )
        weighted = weighted.reshape(len(weighted), n_sets, 1, own.shape[1])
        slopes = z.grams(np.tensordot(self.pattern, weighted[:, :, 0], 1))
        products = (weighted * own).swapaxes(0, 1)
        mixed = z.cross(products.reshape(math.prod(products.shape[:3]), own.shape[1]))
        grams = pair_grams(Columns(own), family, fitted, counts, totals, n_sets)
        return in_two_parts(
            self.shared.T @ slopes @ self.shared,
            (mixed.reshape(n_sets, -1, z.width) @ self.shared).mT,
            information_from(grams, self.n_classes),
        )

    def narrowed(self, family: Family) -> tuple[Predictor, Callable[[Block], Block]] | None:
        if not family.can_cross or self.own.shape[1] > 1 or self.n_classes <= _MOST_CLASSES_WHOLE:
            return None
        return _TwoThresholds(self.parameters, self.basis, self.own, self.shared), _windows


class _Window(NamedTuple):
    """Working columns, and the first of the two thresholds that each row has."""

    z: Columns
    first: Array


def _windows(block: Block) -> Block:
    """Give each observed cell a row of three classes: its own, and those next to it.

    In a cumulative model its likelihood depends on no other threshold.
    """
    rows, classes = np.nonzero(block.counts.T)
    counts, z = block.counts[classes, rows], block.x
    if not np.array_equal(rows, np.arange(len(block.totals))):
        z = z.take(rows)
    first = (classes - 1).clip(0, len(block.counts) - 3)
    near, offset = first + np.arange(3)[:, None], None
    if block.offset is not None:
        offset = block.offset[near, rows]
        offset[0] = block.offset[0, rows]
    factors = None if block.factors is None else block.factors[:, rows]
    return Block(_Window(z, first), (near == classes) * counts, counts, offset, factors)


class _TwoThresholds(SharedSlopes):
    """The same θ, on `_windows`. The only column of a threshold's own is the constant."""

    @cached_property
    def _constant(self) -> float:
        return 1 / float(np.asarray(self.basis.constant) @ self.own[:, 0])

    def _by_threshold(self, window: _Window, values: Array) -> Array:
        """Add 2 x B x n values, or 1 x B x n, into B x (K-1) sums."""
        count, size = len(values), len(self.pattern)
        sets = size * np.arange(values.shape[1])[:, None]
        places = window.first + sets + np.arange(count)[:, None, None]
        return np.bincount(places.ravel(), values.ravel(), size * len(sets)).reshape(-1, size)

    def changes(self, z: _Window, thetas: Array) -> Array:
        slopes, own = self._parts(thetas)
        shared, own = z.z.times(self.pattern[0] * slopes), self._constant * own[..., 0]
        return np.array([0 * shared, shared + own[:, z.first], shared + own[:, z.first + 1]])

    def pull_back(self, z: _Window, d: Array) -> Array:
        own = self._constant * self._by_threshold(z, d)
        return self._joined(self.pattern[0] * z.z.cross(d[0] + d[1]), own[..., None])

    def information(
        self,
        z: Any,
        family: Family,
        fitted: Distribution,
        counts: Array,
        totals: Array,
        n_sets: int,
    ) -> Array:
        weights = fitted.pair_weights(counts, totals, *pairs(3, diagonal=False))
        weights, size = weights.reshape(3, n_sets, len(z.first)), len(self.pattern)
        weighted, between = weights[:2], self._by_threshold(z, weights[2:])[:, :-1]
        by_row, steps = np.ascontiguousarray(z.z.to_array().T), np.arange(size)
        mixed = [
            sum(group_sums(z.first + at, size, own[at], by_row) for at in (0, 1))
            for own in weighted.swapaxes(0, 1)
        ]
        own = np.zeros((n_sets, size, size))
        own[:, steps, steps] = self._by_threshold(z, weighted + weights[2])
        own[:, steps[1:], steps[:-1]] = own[:, steps[:-1], steps[1:]] = -between
        shared = self.pattern[0] * self.shared
        return in_two_parts(
            shared.T @ z.z.grams(weighted[0] + weighted[1]) @ shared,
            self._constant * (np.array(mixed) @ shared).mT,
            self._constant**2 * own,
        )

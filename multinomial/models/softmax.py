"""The multinomial logit: p_k = exp(eta_k) / sum_l exp(eta_l)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from multinomial.models.family import Family, OverRows
from multinomial.models.links import LOGIT
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs
from multinomial.numerics.rows import REMOVED, Block, possible_cells


def softmax(eta: Array) -> Array:
    """Turn K x n linear predictors into probabilities."""
    return SoftmaxRows(eta).probabilities


class SoftmaxRows:
    """See `Distribution` for the methods' shapes."""

    def __init__(self, eta: Array) -> None:
        # With the largest at 0, exp can't overflow.
        self.eta = eta - eta.max(axis=0)
        self.probabilities = np.exp(self.eta)
        self._sums = self.probabilities.sum(axis=0)
        self.probabilities *= 1 / self._sums

    @property
    def predicted(self) -> Array:
        return self.probabilities

    def log_likelihoods(self, counts: Array, totals: Array) -> Array:
        return np.einsum("kn,kn->n", counts, self.eta) - totals * np.log(self._sums)

    def scores(self, counts: Array, totals: Array) -> Array:
        """Observed less expected counts."""
        expected = self.probabilities[1:] * totals
        return np.subtract(counts[1:], expected, out=expected)

    def pair_weights(self, counts: Array, totals: Array, first: Array, second: Array) -> Array:
        """n p_k p_l. Summing these never forms 1 - p, which loses digits when p is near 1."""
        return (self.probabilities * totals)[first] * self.probabilities[second]

    def information_times(self, counts: Array, totals: Array, direction: Array) -> Array:
        """n p_k (d_k - p'd)."""
        others = self.probabilities[1:]
        found = direction - np.einsum("kn,...kn->...n", others, direction)[..., None, :]
        found *= others * totals
        return found

    def falling(self, block: Block, step: Array) -> Array:
        return (self.log_slopes(step) <= -0.5) & (block.counts == 0) & possible_cells(block.offset)

    def log_slopes(self, direction: Array) -> Array:
        """Return the derivatives of log p_k in a direction d: d_k - sum_l p_l d_l."""
        return direction - np.einsum("kn,kn->n", self.probabilities, direction)

    def slopes(self, direction: Array) -> Array:
        return self.probabilities * self.log_slopes(direction)

    @cached_property
    def _pair_products(self) -> Array:
        first, second = pairs(len(self.eta), diagonal=False)
        return self.probabilities[first] * self.probabilities[second]

    def jacobian(self, over_rows: OverRows, along: Array | None = None) -> Array:
        """-p_k p_l off the diagonal. Each row of it sums to 0, which gives the diagonal."""
        size, products = len(self.eta), self._pair_products
        first, second = pairs(size, diagonal=False)
        if along is not None:
            change = self.log_slopes(along)
            products = products * (change[first] + change[second])
        by_pair = over_rows(products)
        jacobian = np.zeros((size, size, by_pair.shape[1]))
        jacobian[first, second] = jacobian[second, first] = -by_pair
        jacobian[np.arange(size), np.arange(size)] = -jacobian.sum(axis=1)
        return jacobian


@dataclass(frozen=True)
class Softmax(Family):
    """Classes that compete on equal terms."""

    name: ClassVar[str] = "softmax"
    link = LOGIT

    def __call__(self, eta: Array) -> SoftmaxRows:
        return SoftmaxRows(eta)

    def linear_at(self, shares: Array) -> Array:
        return np.log(shares[1:]) - np.log(shares[0])

    def related_pairs(self, n_classes: int) -> tuple[Array, Array]:
        return pairs(n_classes, diagonal=False)

    def with_equal_weights(self, block: Block) -> Block:
        plain = replace(block, offset=None, totals=np.ones_like(block.totals))
        return plain if block.offset is None else plain.without(block.offset <= REMOVED / 2)

    def separating_pairs(self, block: Block) -> tuple[Array, Array, Array | bool]:
        """An observed class is set against every other that the row could have."""
        winners, rows = block.observed()
        return winners, rows, block.offset is None or block.offset[:, rows] > REMOVED / 2

    def sides(self, along: Array, offset: Array | None) -> tuple[Array, Array]:
        winners = np.where(possible_cells(offset), along, -np.inf).argmax(axis=0)
        losers = np.arange(len(along))[:, None]
        return np.broadcast_to(winners, along.shape), np.broadcast_to(losers, along.shape)

    def separation_rates(self, along: Array, offset: Array | None) -> Array:
        return (
            along.max(axis=0) - along if offset is None else super().separation_rates(along, offset)
        )

    def removed(self, along: Array, offset: Array | None) -> Array:
        return self.separation_rates(along, offset) > 0.5

    def limited(self, block: Block, along: Array) -> Block:
        return block.without(self.removed(along, block.offset))

    def fallen(self, eta: Array, along: Array, offset: Array | None) -> Array:
        return np.where(self.removed(along, offset), -np.inf, eta).max(axis=0) - eta


SOFTMAX = Softmax()

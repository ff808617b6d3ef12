"""What a family provides: probabilities from K x n linear predictors, and their derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Protocol

import numpy as np

from multinomial.models.links import Link
from multinomial.numerics import Array
from multinomial.numerics.rows import Block, possible_cells

# A linear map applied along the rows, such as a weighted sum of products with the columns.
OverRows = Callable[[Array], Array]


class Distribution(Protocol):
    """The distribution of n rows' classes at some linear predictors `eta`.

    `counts` is K x n, and `totals` its sums. Derivatives in `eta[1:]` are (K-1) x n.
    """

    @property
    def probabilities(self) -> Array:
        """K x n, with columns that sum to 1. A row is NaN if one of its own would be negative."""

    @property
    def predicted(self) -> Array:
        """The probabilities that `predict` reports."""

    def log_likelihoods(self, counts: Array, totals: Array) -> Array:
        """Return each row's log-likelihood."""

    def scores(self, counts: Array, totals: Array) -> Array:
        """Return the derivatives of that in `eta[1:]`."""

    def pair_weights(self, counts: Array, totals: Array, first: Array, second: Array) -> Array:
        """Return w_kl for some pairs k < l.

        A row's information W about `eta` is the sum over pairs of w_kl (e_k - e_l)(e_k - e_l)'.
        """

    def information_times(self, counts: Array, totals: Array, direction: Array) -> Array:
        """Return W d, for directions d in `eta[1:]` with any axes before theirs."""

    def slopes(self, direction: Array) -> Array:
        """Return the K x n derivatives of the probabilities as `eta` moves in a direction."""

    def jacobian(self, over_rows: OverRows, along: Array | None = None) -> Array:
        """Return `over_rows` of dp_k / d eta_l, as K x K x anything.

        With `along`, it is the derivative of that as `eta` moves in this direction.
        """

    def falling(self, block: Block, step: Array) -> Array:
        """Mark the cells whose term of the score falls by half or more, to first order, when
        `eta` moves by `step`.

        If Newton's step leaves none, the maximum exists: see `separation.detection`.
        """


class Family(ABC):
    """Turns linear predictors into a `Distribution`, and says what separation does to one.

    `along` is the K x n change in the linear predictors along a direction of separation.
    """

    name: ClassVar[str]
    link: Link
    # Whether some linear predictors imply a negative probability.
    can_cross: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, eta: Array) -> Distribution: ...

    @abstractmethod
    def linear_at(self, shares: Array) -> Array:
        """Return the K - 1 values of `eta[1:]` that give these probabilities."""

    @abstractmethod
    def related_pairs(self, n_classes: int) -> tuple[Array, Array]:
        """List the pairs k < l whose `pair_weights` can differ from 0."""

    def expected(self, block: Block, eta: Array) -> Block:
        """Return rows whose information is the expected one, where the observed differs much."""
        return block

    @abstractmethod
    def with_equal_weights(self, block: Block) -> Block:
        """Return rows whose information at θ = 0 has the same rank, but no tiny weights."""

    @abstractmethod
    def separating_pairs(self, block: Block) -> tuple[Array, Array, Array | bool]:
        """List the differences eta[winner] - eta[k] that raise a row's likelihood as they grow.

        Return J winners, their J rows, and a K x J mask of the k that each is set against.
        """

    @abstractmethod
    def sides(self, along: Array, offset: Array | None) -> tuple[Array, Array]:
        """For each of K x n cells, return the two classes whose difference is its margin."""

    def separation_rates(self, along: Array, offset: Array | None) -> Array:
        """Return the rate at which each cell's log-odds run off. It is 0, or else at least 1."""
        winners, losers = self.sides(along, offset)
        rates = np.take_along_axis(along, winners, 0) - np.take_along_axis(along, losers, 0)
        return rates * possible_cells(offset)

    @abstractmethod
    def removed(self, along: Array, offset: Array | None) -> Array:
        """Mark the cells whose probability goes to 0."""

    def settled(self, block: Block, along: Array) -> Array:
        """The same for fitted rows, whose counts a family may need."""
        return self.removed(along, block.offset)

    def distance(self, block: Block, eta: Array, along: Array, log_odds: float) -> float:
        """Return how far to go, and at least 1, for those cells' log-odds to run off so far."""
        rates = self.separation_rates(along, block.offset)
        behind = self.fallen(eta, along, block.offset)
        return float(((log_odds - behind[rates > 0.5]) / rates[rates > 0.5]).max(initial=1))

    @abstractmethod
    def limited(self, block: Block, along: Array) -> Block:
        """Return the rows as they are at the end of the direction."""

    @abstractmethod
    def fallen(self, eta: Array, along: Array, offset: Array | None) -> Array:
        """Return how far each cell's log-odds have run off at some linear predictors."""

"""A block of rows as solvers see it: the design, the counts and the offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from multinomial.numerics import Array
from multinomial.numerics.columns import Columns

# The offset that gives a cell probability 0. It is not -inf, because 0 * inf is NaN.
REMOVED = -1e30


@dataclass(frozen=True)
class Block:
    """Rows of data: the design, weighted counts per class, their sums, and offsets.

    `factors` is B x n. It multiplies the rows' weights in each of B replicates.
    """

    x: Columns
    counts: Array
    totals: Array
    offset: Array | None = None
    factors: Array | None = None

    def take(self, rows: Array) -> "Block":
        assert self.factors is None
        offset = None if self.offset is None else self.offset.take(rows, axis=1)
        counts = self.counts.take(rows, axis=1)
        return Block(self.x.take(rows), counts, self.totals[rows], offset)

    def of_sets(self, sets: Array | slice) -> "Block":
        """Keep some of the replicates."""
        return self if self.factors is None else replace(self, factors=self.factors[sets])

    def replicate(self, number: int) -> "Block":
        """Return the rows that one replicate has, with its weights."""
        assert self.factors is not None
        own = self.factors[number]
        return Block(self.x, self.counts * own, self.totals * own, self.offset).take(
            np.flatnonzero(own)
        )

    def side_by_side(self, n_sets: int) -> tuple[Array, Array]:
        """Return the K x Bn counts and the Bn totals of B sets."""
        if self.factors is None and n_sets == 1:
            return self.counts, self.totals
        factors = np.ones((n_sets, 1)) if self.factors is None else self.factors
        counts = self.counts[:, None] * factors
        return counts.reshape(len(counts), -1), (self.totals * factors).ravel()

    def without(self, cells: Array) -> "Block":
        """Give probability 0 to the (class, row) cells of a boolean mask."""
        offset = 0.0 if self.offset is None else self.offset
        return replace(self, offset=np.where(cells, REMOVED, offset))

    def observed(self) -> tuple[Array, Array]:
        """Return the class and the row of each cell that has a count."""
        return np.divmod(np.flatnonzero(self.counts > 0), len(self.totals))

    def scores(self, coef: Array) -> Array:
        """Return K x n linear predictors, without offsets, for flat coefficients."""
        return self.x.scores(coef)

    def linear(self, coef: Array) -> Array:
        """Return K x n linear predictors, with offsets."""
        linear = self.scores(coef)
        if self.offset is not None:
            linear += self.offset
        return linear

    def linear_each(self, coefs: Array) -> Array:
        """Return K x B x n linear predictors, with offsets, for B x m coefficients."""
        if len(coefs) == 1:
            return self.linear(coefs)[:, None]
        by_class = coefs.reshape(len(coefs), -1, self.x.width).swapaxes(0, 1)
        linear = np.zeros((len(self.counts), len(coefs), len(self.totals)))
        linear[1:] = self.x.times(by_class.reshape(-1, self.x.width)).reshape(linear[1:].shape)
        if self.offset is not None:
            linear += self.offset[:, None]
        return linear


def join(blocks: Sequence[Block]) -> Block:
    """Join blocks into one, with a dense design."""
    offsets = [block.offset for block in blocks if block.offset is not None]
    return Block(
        Columns(np.hstack([block.x.to_array() for block in blocks])),
        np.hstack([block.counts for block in blocks]),
        np.hstack([block.totals for block in blocks]),
        np.hstack(offsets) if offsets else None,
    )

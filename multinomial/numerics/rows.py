"""A block of rows as solvers see it: the design, the counts and the offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.numerics import Array

# The offset that gives a cell probability 0. It is not -inf, because 0 * inf is NaN.
REMOVED = -1e30


@dataclass(frozen=True)
class Block:
    """Rows of data: the design, weighted counts per class, their sums, and offsets.

    `x` is `Columns`, or whatever else the model's predictor reads. `factors` is B x n.
    It multiplies the rows' weights in each of B replicates.
    """

    x: Any
    counts: Array
    totals: Array
    offset: Array | None = None
    factors: Array | None = None

    def take(self, rows: Array) -> "Block":
        offset, factors = (
            None if each is None else each.take(rows, axis=1)
            for each in (self.offset, self.factors)
        )
        counts = self.counts.take(rows, axis=1)
        return Block(self.x.take(rows), counts, self.totals[rows], offset, factors)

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
        return replace(self, offset=np.where(cells, REMOVED, offset_of(self)))

    def observed(self) -> tuple[Array, Array]:
        """Return the class and the row of each cell that has a count."""
        return np.divmod(np.flatnonzero(self.counts > 0), len(self.totals))


def offset_of(block: Block) -> Array | float:
    return 0.0 if block.offset is None else block.offset


def possible_cells(offset: Array | None) -> Array | bool:
    """Mark the cells that an offset hasn't removed."""
    return True if offset is None else offset > REMOVED / 2


def join(blocks: Sequence[Block]) -> Block:
    """Join blocks into one, with a dense design."""
    offsets = [block.offset for block in blocks if block.offset is not None]
    return Block(
        blocks[0].x.joined([block.x for block in blocks]),
        np.hstack([block.counts for block in blocks]),
        np.hstack([block.totals for block in blocks]),
        np.hstack(offsets) if offsets else None,
    )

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
    """Rows of data: the design, weighted counts per class, their sums, and offsets."""

    x: Columns
    counts: Array
    totals: Array
    offset: Array | None = None

    def take(self, rows: Array) -> "Block":
        offset = None if self.offset is None else self.offset.take(rows, axis=1)
        counts = self.counts.take(rows, axis=1)
        return Block(self.x.take(rows), counts, self.totals[rows], offset)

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


def join(blocks: Sequence[Block]) -> Block:
    """Join blocks into one, with a dense design."""
    offsets = [block.offset for block in blocks if block.offset is not None]
    return Block(
        Columns(np.hstack([block.x.to_array() for block in blocks])),
        np.hstack([block.counts for block in blocks]),
        np.hstack([block.totals for block in blocks]),
        np.hstack(offsets) if offsets else None,
    )

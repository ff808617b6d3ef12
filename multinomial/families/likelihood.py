"""The multinomial log-likelihood and its derivatives, block by block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks, LocalBlocks, add
from multinomial.numerics.columns import Columns, from_pairs, pairs
from multinomial.numerics.newton import Point

# The offset of a removed cell. It is finite so that a count of 0 times it is 0.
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

    def probabilities(self, coef: Array) -> Array:
        return softmax(self.linear(coef))


def join(blocks: Sequence[Block]) -> Block:
    """Join blocks into one, with a dense design."""
    offsets = [block.offset for block in blocks if block.offset is not None]
    return Block(
        Columns(np.hstack([block.x.to_array() for block in blocks])),
        np.hstack([block.counts for block in blocks]),
        np.hstack([block.totals for block in blocks]),
        np.hstack(offsets) if offsets else None,
    )


def softmax(linear: Array) -> Array:
    """Turn K x n linear predictors into probabilities."""
    probs = np.exp(linear - linear.max(axis=0))
    probs /= probs.sum(axis=0)
    return probs


def row_likelihoods(block: Block, coef: Array) -> tuple[Array, Array]:
    """Return each row's weighted log-likelihood, and the probabilities."""
    linear = block.linear(coef)
    linear -= linear.max(axis=0)
    by_row = np.einsum("kn,kn->n", block.counts, linear)
    probs = np.exp(linear, out=linear)
    norm = probs.sum(axis=0)
    by_row -= block.totals * np.log(norm)
    probs *= 1 / norm
    return by_row, probs


def pair_grams(block: Block, probs: Array) -> Array:
    """Return X diag(w p_k p_l) X' for each pair of classes k < l."""
    first, second = pairs(len(probs), diagonal=False)
    weighted = probs * block.totals
    # A few pairs at a time, so that hundreds of classes need little memory.
    step = max(1, 2**22 // max(probs.shape[1], 1))
    grams = [
        block.x.grams(weighted[first[at : at + step]] * probs[second[at : at + step]])
        for at in range(0, len(first), step)
    ]
    return grams[0] if len(grams) == 1 else np.concatenate(grams)


def information_from(grams: Array, n_classes: int) -> Array:
    """Assemble the m x m information matrix from `pair_grams`.

    A diagonal block is the sum of its class's pairs. That never forms 1 - p, which
    loses its digits when p is near 1.
    """
    full = from_pairs(grams, n_classes, diagonal=False)
    classes = np.arange(n_classes)
    full[classes, :, classes, :] = -full.sum(axis=2)
    size = (n_classes - 1) * grams.shape[1]
    return np.negative(full[1:, :, 1:, :]).reshape(size, size)


def _combine(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    return (min(left[0], right[0]), *add(left[1:], right[1:]))


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood of blocks of working columns, as an objective to maximise."""

    rows: Blocks[Block]
    n_classes: int
    width: int

    @property
    def size(self) -> int:
        return (self.n_classes - 1) * self.width

    @property
    def n_local_rows(self) -> int:
        """The number of rows in this process's memory."""
        if not isinstance(self.rows, LocalBlocks):
            return 0
        return sum(len(block.totals) for block in self.rows.items)

    @property
    def patience(self) -> int:
        # On a cluster every pass pays for reading the data, so none is cheap.
        return 3 if self.size >= 20 and self.n_local_rows * self.size**2 > 2e7 else 0

    def at(self, coef: Array, curvature: bool) -> Point:
        def sums(block: Block) -> tuple[Any, ...]:
            by_row, probs = row_likelihoods(block, coef)
            residuals = probs[1:] * block.totals
            np.subtract(block.counts[1:], residuals, out=residuals)
            return (
                (by_row / block.totals).min(initial=0),
                block.totals.sum(),
                by_row.sum(),
                block.x.cross(residuals),
                pair_grams(block, probs) if curvature else 0,
            )

        worst, weight, value, gradient, grams = self.rows.sum(sums, _combine)
        information = information_from(grams, self.n_classes) if curvature else None
        rounding = 1e-14 * float(weight - value)
        return Point(coef, float(value), gradient.ravel(), float(worst), rounding, information)

    def without(self, cells: Any) -> "Likelihood":
        """Remove the cells that a function of a block marks."""
        rows = self.rows.map(lambda block: block.without(cells(block)))
        return replace(self, rows=rows.cache())

    @cached_property
    def class_totals(self) -> Array:
        return self.rows.sum(lambda block: block.counts.sum(axis=1))

    @property
    def weight(self) -> float:
        return float(self.class_totals.sum())

    def thinned(self) -> "Likelihood":
        """Return a seeded subsample where that saves time, and otherwise itself."""
        n_rows = self.n_local_rows
        wanted = max(4000, 25 * self.size, min(n_rows // 25, 200_000))
        if not isinstance(self.rows, LocalBlocks) or n_rows < 4 * wanted:
            return self
        if self.rows.items[0].x.sparse is not None:
            return self  # a sample has too few rows for each level of a large factor
        generator = np.random.default_rng(0)

        def thin(block: Block) -> Block:
            size = len(block.totals)
            chosen = (
                generator.integers(size, size=size * wanted // n_rows) if size else np.empty(0, int)
            )
            return block.take(np.sort(chosen))

        parts = [thin(block) for block in self.rows.items]
        n_blocks = min(len(parts), max(2, wanted // 20_000))
        blocks = [join(parts[start::n_blocks]) for start in range(n_blocks)]
        return replace(self, rows=LocalBlocks(blocks))

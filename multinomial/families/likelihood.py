"""A family's log-likelihood and its derivatives, summed over blocks of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from multinomial.families.family import Family
from multinomial.families.softmax import Softmax
from multinomial.families.sums import Sums, block_sums
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import pairs
from multinomial.numerics.newton import Point
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.rows import Block, join
from multinomial.numerics.solution import Limit
from multinomial.numerics.together import Points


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
    return full.reshape(*sets, others * width, -1)


def row_information(block: Block, family: Family) -> Array:
    """Return each row's information about its linear predictors, as n x (K-1) x (K-1)."""
    size, (first, second) = len(block.counts), pairs(len(block.counts), diagonal=False)
    full = np.zeros((len(block.totals), size, size))
    full[:, first, second] = full[:, second, first] = -family.pair_weights(
        block.counts, block.totals, first, second
    ).T
    full[:, np.arange(size), np.arange(size)] = -full.sum(axis=2)
    return full[:, 1:, 1:]


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood of blocks of working columns, as an objective to maximise."""

    rows: Blocks[Block]
    n_classes: int
    width: int
    family: type[Family] = Softmax
    # Orthonormal directions that move no row. They get a curvature of 1, so that it can be
    # factored.
    flat: Array | None = None
    restriction: Restriction | None = None

    @classmethod
    def on(
        cls, basis: Basis, rows: Blocks[Block], n_classes: int, family: type[Family] = Softmax
    ) -> "Likelihood":
        """Build it from blocks of design columns."""
        working = rows.map(lambda block: replace(block, x=basis.apply(block.x)))
        return cls(working.cache(), n_classes, basis.width, family)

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
        # Steps without the information save time only when it is costly. On a cluster every
        # pass must read the data, which costs more than the information.
        return 3 if self.size >= 20 and self.n_local_rows * self.size**2 > 2e7 else 0

    def at(self, coef: Array, curvature: bool) -> Point:
        return self.at_each(coef[None], slice(None), curvature).one(0)

    def at_each(self, coefs: Array, sets: Array | slice, curvature: bool) -> Points:
        """Evaluate B x m coefficients. If the rows have replicates, `sets` says whose they are."""
        family = self.family
        found = self.rows.sum(
            lambda block: block_sums(block.of_sets(sets), family, coefs, curvature), Sums.plus
        )
        information = information_from(found.grams, self.n_classes) if curvature else None
        if information is not None and self.flat is not None:
            information += self.flat @ self.flat.T
        rounding = 1e-14 * (found.weight - found.value)
        return Points(coefs, found.value, found.gradient, found.worst, rounding, information)

    def holding(self, fixed: Array | None) -> Array | None:
        """Return an orthonormal basis of some directions and those of the restriction."""
        if self.restriction is None:
            return fixed
        more = Restriction(self.restriction.fixed, np.zeros(self.size))
        return more.fixed if fixed is None else (more.with_zero(fixed.T) or more).fixed

    def limited(self, limit: Limit) -> "Likelihood":
        """Return the likelihood that remains at the end of a direction of separation."""
        return replace(self, rows=self.rows.map(limit.applied).cache())

    def crossing(self, coef: Array) -> float:
        """Count the observations in rows that would have a negative probability."""

        def count(block: Block) -> float:
            return float(
                block.totals @ (np.diff(block.scores(coef)[1:], axis=0) > 1e-7).any(axis=0)
            )

        return self.rows.sum(count) if self.family.can_cross else 0.0

    def without(self, cells: Any) -> "Likelihood":
        """Remove the cells that a function of a block marks."""
        rows = self.rows.map(lambda block: block.without(cells(block)))
        return replace(self, rows=rows.cache())

    @cached_property
    def class_totals(self) -> Array:
        return self.rows.sum(lambda block: block.counts.sum(axis=1))

    def with_known(self, class_totals: Array) -> "Likelihood":
        """Return it with its `class_totals`, which saves a pass over the rows."""
        known = replace(self)
        vars(known)["class_totals"] = class_totals
        return known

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

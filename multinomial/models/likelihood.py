"""The log-likelihood of independent rows and its derivatives, summed over blocks."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from multinomial.models.constraints import Constrained
from multinomial.models.family import Distribution, Family
from multinomial.models.predictor import Predictor, Sums
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import pairs
from multinomial.numerics.newton import Point
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.rows import Block, join
from multinomial.numerics.solution import Limit
from multinomial.numerics.together import Points


def row_information(block: Block, fitted: Distribution) -> Array:
    """Return each row's information about its linear predictors, as n x (K-1) x (K-1)."""
    size, (first, second) = len(block.counts), pairs(len(block.counts), diagonal=False)
    full = np.zeros((len(block.totals), size, size))
    full[:, first, second] = full[:, second, first] = -fitted.pair_weights(
        block.counts, block.totals, first, second
    ).T
    full[:, np.arange(size), np.arange(size)] = -full.sum(axis=2)
    return full[:, 1:, 1:]


def limited_block(predictor: Predictor, family: Family, limit: Limit | None, block: Block) -> Block:
    return (
        block
        if limit is None
        else family.limited(block, predictor.change(block.x, limit.direction))
    )


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood of blocks of working columns, as an objective to maximise."""

    rows: Blocks[Block]
    predictor: Predictor
    family: Family = SOFTMAX
    # Orthonormal directions that move no row. They get a curvature of 1, so that it can be
    # factored.
    flat: Array | None = None

    @property
    def size(self) -> int:
        return self.predictor.size

    def fitted(self, block: Block, theta: Array) -> Distribution:
        return self.family(self.predictor.linear(block, theta))

    @cached_property
    def summed(self) -> tuple[Predictor, Blocks[Block]]:
        """The predictor and the rows that give the sums most quickly."""
        narrowed = self.predictor.narrowed(self.family)
        if narrowed is None:
            return self.predictor, self.rows
        return narrowed[0], self.rows.map(narrowed[1]).cache()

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
        family, (predictor, rows) = self.family, self.summed
        found = rows.sum(
            lambda block: predictor.sums(block.of_sets(sets), family, coefs, curvature), Sums.plus
        )
        information = predictor.assembled(found.information) if curvature else None
        if information is not None and self.flat is not None:
            information += self.flat @ self.flat.T
        rounding = 1e-14 * (found.weight - found.value)
        return Points(coefs, found.value, found.gradient, found.worst, rounding, information)

    def limited(self, limit: Limit | None) -> "Likelihood":
        """Return the likelihood that remains at the end of a direction of separation."""
        if limit is None:
            return self
        cut = partial(limited_block, self.predictor, self.family, limit)
        return replace(self, rows=self.rows.map(cut).cache())

    def within(self, restriction: Restriction) -> "Likelihood":
        """Return the likelihood of a submodel, on a θ of its own."""
        predictor = Constrained.within(self.predictor, restriction)
        return Likelihood(self.rows.map(predictor.shifted).cache(), predictor, self.family)

    def null_start(self) -> Array:
        """Return the θ that gives every row the overall class shares, or the nearest allowed."""
        totals = self.class_totals
        return self.predictor.start(self.family.linear_at(totals + (not totals.all()) / 2))

    def crossing(self, theta: Array) -> float:
        """Count the observations in rows that would have a negative probability."""
        predictor: Any = self.predictor

        def count(block: Block) -> float:
            steps = np.diff(predictor.change(block.x, theta)[1:], axis=0)
            return float(block.totals @ (steps > 1e-7).any(axis=0))

        if not self.family.can_cross:
            return 0.0
        if predictor.narrowed(self.family) is None:
            return self.rows.sum(count)
        # Only the intercept differs by threshold, so one row stands for all.
        steps = np.diff(predictor.coefficients(theta)[1:, predictor.parameters.intercept_at])
        return self.weight * bool((steps > 1e-7).any())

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

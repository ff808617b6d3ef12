"""The independent units of a model with a mixing: groups of rows, people's choices, or cases."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from multinomial.models.predictor import Predictor
from multinomial.numerics import Array
from multinomial.numerics.rows import Block

_FLOATS_IN_BATCH = 2**21


@dataclass(frozen=True)
class Batch:
    """G units, each padded to S rows with counts of 0. `rows` has the G S working rows.

    `columns` has what the mixing reads of them, with the rows last. `weights` multiplies the units'
    log-likelihoods. A mixing may keep in `memory` where its last search for them ended.
    """

    numbers: Array
    rows: Block
    columns: Array
    weights: Array
    predictor: Predictor
    memory: dict[str, Array]

    def by_unit(self, values: Array) -> Array:
        """Turn K x G S values into G x K x S. Any axes between the two come last."""
        parted = values.reshape(*values.shape[:-1], len(self.numbers), -1)
        return np.moveaxis(parted, (-2, 0, -1), (0, 1, 2))

    @cached_property
    def counts(self) -> Array:
        return np.ascontiguousarray(self.by_unit(self.rows.counts))

    @property
    def jacobian(self) -> Array:
        """The G x K x S x m derivatives of the linear predictors. Class 0's are 0."""
        if (known := self.memory.get("jacobian")) is not None:
            return known
        n_units, n_classes, size = self.counts.shape
        found = np.zeros((n_units, n_classes, size, self.predictor.size))
        by_row = self.predictor.jacobian(self.rows.x, n_units * size)
        found[:, 1:] = by_row.reshape(n_units, size, *by_row.shape[1:]).swapaxes(1, 2)
        if found.size <= 4 * self.rows.x.n_floats:  # small enough to keep
            self.memory["jacobian"] = found
        return found

    def take(self, units: Array) -> "Batch":
        rows = np.arange(len(self.rows.totals)).reshape(len(self.numbers), -1)[units].ravel()
        parts = self.numbers[units], self.rows.take(rows), self.columns[..., rows]
        return Batch(*parts, self.weights[units], self.predictor, {})


def batches_of(
    predictor: Predictor, rows: Block, columns: Array, units: Array, outside: bool, width: int
) -> list[Batch]:
    """Sort working rows into batches of units whose sizes are within a fifth of each other.

    The rows' weights repeat them within their units, unless they belong `outside`, to whole units.
    The mixing holds `width` numbers for each row.
    """
    order, sizes = np.argsort(units, kind="stable"), np.bincount(units)
    starts, found = np.cumsum(sizes) - sizes, []
    weights = rows.totals[order[starts]] if outside else np.ones(len(sizes))
    if outside:
        rows = replace(rows, counts=rows.counts / rows.totals, totals=np.ones(len(units)))
    tiers = np.floor(np.log(sizes) / np.log(1.2))
    for tier in np.unique(tiers):
        members = np.flatnonzero(tiers == tier)
        steps = np.arange(sizes[members].max())
        floats = len(members) * len(steps) * (width + len(rows.counts) * predictor.size)
        for own in np.array_split(members, min(-(-floats // _FLOATS_IN_BATCH), len(members))):
            real = steps < sizes[own, None]
            places = order[starts[own, None] + steps * real].ravel()
            block, real = rows.take(places), real.ravel()
            block = replace(block, counts=block.counts * real, totals=block.totals * real)
            found.append(Batch(own, block, columns[..., places], weights[own], predictor, {}))
    return found


class Derivatives(NamedTuple):
    """The scores and the information in θ: of each unit or, along an axis of length 1, of all.

    If they are simulated, `score_noise` is the covariance of the total score's error, and
    `information_errors` has independent matrices whose sum is like the information's error.
    """

    scores: Array
    information: Array
    score_noise: Any = 0.0
    information_errors: Any = 0.0


class Part(Protocol):
    """A batch's units at some θ. `noise` is the variance of any error in their log-likelihood."""

    batch: Batch

    @property
    def value(self) -> float: ...

    @property
    def noise(self) -> float: ...

    def derivatives(self, by_unit: bool = False) -> Derivatives: ...


def squares_by(count: int, left: Array, right: Array) -> Array:
    """Add up products of the last axes: within each unit or, with a `count` of 1, over all."""
    return left.reshape(count, -1, left.shape[-1]).mT @ right.reshape(count, -1, right.shape[-1])

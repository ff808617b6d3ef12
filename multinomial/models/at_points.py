"""A family at G x K x S rows, each at J values of its group's random effects.

This is where a mixed model spends its time. Arrays have the points last.
"""

from functools import cached_property

import numpy as np

from multinomial.models.family import Family
from multinomial.models.softmax import Softmax
from multinomial.numerics import Array
from multinomial.numerics.rows import REMOVED


class AtPoints:
    """`design` is G x K x S x (1 + b): the fixed part of eta, and the effects' columns."""

    def __init__(self, family: Family, design: Array, counts: Array, effects: Array) -> None:
        self.family, self.counts, self.totals = family, counts, counts.sum(axis=1)
        self.coefficients = np.concatenate([np.ones_like(effects[:, :1]), effects], axis=1)
        self.design = design.reshape(len(design), -1, design.shape[3])

    @staticmethod
    def prepared(design: Array, counts: Array) -> Array:
        return design

    def _linear(self) -> Array:
        return (self.design @ self.coefficients).reshape(*self.counts.shape, -1)

    @cached_property
    def _flat(self) -> tuple:
        """The distribution, the counts and the totals, in the order group, row, point."""
        eta = self._linear().swapaxes(0, 1).astype(float, order="C")
        counts = self.counts.swapaxes(0, 1).reshape(len(eta), -1).repeat(eta.shape[3], axis=1)
        return self.family(eta.reshape(len(eta), -1)), counts, counts.sum(axis=0)

    def _by_group(self, values: Array) -> Array:
        parted = values.reshape(len(values), len(self.counts), -1, self.coefficients.shape[2])
        return parted.swapaxes(0, 1).reshape(len(self.counts), -1, parted.shape[3])

    def log_likelihoods(self) -> Array:
        """Return each group's, G x J."""
        fitted, *counts = self._flat
        return self._by_group(fitted.log_likelihoods(*counts)[None]).sum(axis=1)

    def scores(self, columns: Array) -> Array:
        """Return the G x c x J scores of coefficients with G x K x S x c columns."""
        fitted, *counts = self._flat
        flat = columns[:, 1:].reshape(len(columns), -1, columns.shape[3])
        return flat.mT @ self._by_group(fitted.scores(*counts))

    def pair_moments(self, first: Array, second: Array, weights: Array) -> Array:
        """Return the G x pairs x S x c sums of `pair_weights` over the points, with c weights."""
        fitted, *counts = self._flat
        found = self._by_group(fitted.pair_weights(*counts, first, second)) @ weights.mT
        return found.reshape(len(found), len(first), -1, found.shape[2])


class SoftmaxAtPoints(AtPoints):
    """The same in fewer passes, and in the precision of its arguments."""

    @staticmethod
    def prepared(design: Array, counts: Array) -> Array:
        """Measure from an observed class. Then the sum of exp(eta) is 1 or more."""
        observed = np.where(design[..., 0] > REMOVED / 2, counts, -1).argmax(axis=1)
        return design - np.take_along_axis(design, observed[:, None, :, None], 1)

    @cached_property
    def _powers(self) -> tuple[Array, Array, Array]:
        """exp(eta) and its sums, both over exp(top), and the top."""
        eta, top = self._linear(), np.zeros((), self.design.dtype)
        if not eta.max() < 60:  # exp could overflow
            top = eta.max(axis=1)
            eta -= top[:, None]
        np.exp(eta, out=eta)
        return eta, eta.sum(axis=1), top

    def log_likelihoods(self) -> Array:
        _, sums, top = self._powers
        linear = self.counts.reshape(len(sums), 1, -1) @ self.design @ self.coefficients
        logs = np.log(sums)
        return (linear - self.totals[:, None] @ (logs + top if top.ndim else logs))[:, 0]

    @cached_property
    def _probabilities(self) -> Array:
        powers, sums, _ = self._powers
        return np.multiply(powers, (1 / sums)[:, None], out=powers)

    def scores(self, columns: Array) -> Array:
        shape = len(columns), -1, columns.shape[3]
        observed = columns.reshape(shape).mT @ self.counts.reshape(len(columns), -1, 1)
        weighted = (columns * self.totals[:, None, :, None]).reshape(shape).mT
        return observed - weighted @ self._probabilities.reshape(
            len(columns), weighted.shape[2], -1
        )

    def pair_moments(self, first: Array, second: Array, weights: Array) -> Array:
        """The pairs are all of them, in order."""
        p, found = self._probabilities, []
        for k in range(p.shape[1] - 1):
            products = p[:, k + 1 :] * p[:, k : k + 1]
            found.append(products.reshape(len(p), -1, p.shape[3]) @ weights.mT)
        moments = np.concatenate(found, axis=1).reshape(len(p), len(first), p.shape[2], -1)
        return moments * self.totals[:, None, :, None]


def at_points(family: Family) -> type[AtPoints]:
    return SoftmaxAtPoints if isinstance(family, Softmax) else AtPoints

"""Coefficients that differ between groups, and how they follow from standard normal u."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from multinomial.models.predictor import Predictor
from multinomial.numerics import Array

CONSTANT = -1


@dataclass(frozen=True)
class Effects:
    """b random coefficients. Each multiplies a standardised column of the design, or a `CONSTANT`,
    and moves the K linear predictors by its row of `patterns`.

    A lognormal one has in `medians` the number of the parameter that it varies about, and a normal
    one has -1. In a choice model, `names` has those parameters' names.
    """

    columns: Array
    patterns: Array
    centres: Array
    scales: Array
    medians: Array
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, columns: Array, patterns: Array) -> "Effects":
        """Return normal ones, on the columns as they are."""
        size = len(columns)
        return cls(columns, patterns, np.zeros(size), np.ones(size), np.full(size, -1))

    @property
    def are_constant(self) -> bool:
        return bool((self.columns == CONSTANT).all())

    @property
    def logged(self) -> Array:
        return np.flatnonzero(self.medians >= 0)

    def values(self, x: Any, n_rows: int) -> Array:
        """Return the K x b x n changes in the linear predictors for a unit of each."""
        cells: Any = np.ones((1, 1, 1))
        if not self.are_constant:
            cells = np.where((self.columns == CONSTANT)[:, None, None], 1, x.by_cell(self.columns))
        cells = (cells - self.centres[:, None, None]) / self.scales[:, None, None]
        patterns, like = self.patterns, getattr(x, "like", None)
        if like is not None and patterns.shape[1] > 1:
            patterns = patterns[:, like]
        found = (cells * patterns[:, :, None]).swapaxes(0, 1)
        return np.broadcast_to(found - found[0], (*found.shape[:2], n_rows))

    def spreads(self, loadings: Array) -> Array:
        """Return how far each u moves the log-odds of a row that is 3 SDs from the centre."""
        sizes = np.ptp(self.patterns, axis=1).clip(1) * np.where(self.columns == CONSTANT, 1, 3)
        return np.ptp(np.pad(loadings * sizes[:, None], [(0, 1), (0, 0)]), axis=0)


class Deviations:
    """The effects at some θ. With v = L u, a normal one is v, and a lognormal one c (exp(v) - 1).

    L is a sum of the d x b x q `directions`, and c is the median, which is linear in θ. Points run
    along the last axis. The derivatives in θ go through F *features*: each moves one `effect`, by
    one of the `multipliers` of a point.
    """

    def __init__(
        self, effects: Effects, directions: Array, predictor: Predictor, theta: Array
    ) -> None:
        self.directions, self.logged, first = directions, effects.logged, predictor.size
        self.loadings = np.tensordot(theta[first : first + len(directions)], directions, 1)
        numbers, scales = effects.medians[self.logged, None], effects.scales[self.logged, None]
        picks = (numbers == np.arange(len(predictor.parameters.column_of))) * scales
        self.medians = picks @ predictor.reported(theta) if len(picks) else np.empty(0)
        self.median_gradient = predictor.gradient_of(picks) if len(picks) else np.empty((0, first))
        # First a feature for each entry of L that is free, and then one for each median.
        self._rows, self._axes = np.nonzero(directions.any(axis=0))
        self.effect = np.append(self._rows, self.logged)
        is_logged = np.isin(self.effect, self.logged)
        self.multiplier = np.append(1 + self._axes, np.zeros(len(picks), int))
        self.multiplier[is_logged] = 1 + directions.shape[2] + np.arange(is_logged.sum())
        factors = np.ones(len(self.loadings))
        factors[self.logged] = self.medians
        self.to_theta = np.zeros((len(self.effect), len(theta)))
        self.to_theta[: len(self._rows), first : first + len(directions)] = (
            directions[:, self._rows, self._axes] * factors[self._rows]
        ).T
        self.to_theta[len(self._rows) :, :first] = self.median_gradient

    def _growth(self, u: Array) -> Array:
        """Return exp(v). The cap keeps it finite at points that have no weight."""
        return np.exp(np.minimum(self.loadings[self.logged].astype(u.dtype) @ u, 20))

    def at(self, u: Array) -> Array:
        found = self.loadings.astype(u.dtype) @ u
        if len(self.logged):
            found[..., self.logged, :] = self.medians[:, None] * (self._growth(u) - 1)
        return found

    def rates(self, u: Array) -> Array:
        """Return the effects' derivatives in v."""
        found = np.ones((*u.shape[:-2], len(self.loadings), u.shape[-1]))
        found[..., self.logged, :] = self.medians[:, None] * self._growth(u)
        return found

    def multipliers(self, u: Array) -> Array:
        """Return 1 and u, and for lognormal effects exp(v) u and exp(v) - 1."""
        parts = [np.ones_like(u[..., :1, :]), u]
        if len(self.logged):
            growth, own = self._growth(u), np.isin(self._rows, self.logged)
            places = np.searchsorted(self.logged, self._rows[own])
            parts += [growth[..., places, :] * u[..., self._axes[own], :], growth - 1]
        return np.concatenate(parts, axis=-2)

    def bending(self, moments: Array) -> Array:
        """Return the part of the Hessian in θ that lognormal effects add by not being linear.

        `moments` has the means of each feature's score times 1 and u, with an axis before those.
        """
        (count, _, dimensions), first = self.directions.shape, self.median_gradient.shape[1]
        by_entry = np.zeros((len(moments), *self.loadings.shape, 1 + dimensions))
        by_entry[:, self._rows, self._axes] = moments[:, : len(self._rows)]
        own, directions = by_entry[:, self.logged], self.directions[:, self.logged]
        found = np.zeros((len(moments), *[self.to_theta.shape[1]] * 2))
        amounts = slice(first, first + count)
        bent = np.einsum("gbef,jbf->gbej", own[..., 1:] * self.medians[:, None, None], directions)
        found[:, amounts, amounts] = np.einsum("ibe,gbej->gij", directions, bent)
        crossed = np.einsum("ibe,gbe->gib", directions, own[..., 0]) @ self.median_gradient
        found[:, amounts, :first], found[:, :first, amounts] = crossed, crossed.mT
        return found

"""The posterior means and covariances of some groups' scores, and the errors that draws leave.

The two halves of a set of draws are sets too, so their difference shows the whole set's error.
"""

from typing import Any

import numpy as np

from multinomial.models.units import Batch, squares_by
from multinomial.numerics import Array

# The groups' errors in the covariance are added up in so many independent parts.
_PARTS = 32


class ScoreSums:
    """It takes runs of a batch's groups, each in one or more runs of points."""

    def __init__(
        self, batch: Batch, size: int, n_means: int, by_unit: bool, is_simulated: bool
    ) -> None:
        self._batch, self._by_unit, self._is_simulated = batch, by_unit, is_simulated
        self.count = len(batch.numbers) if by_unit else 1
        self._means = np.zeros((len(batch.numbers), size, n_means))
        self._squares = np.zeros((self.count, size, size))
        self._mean_errors = np.zeros((len(batch.numbers), size))
        self._square_errors = np.zeros((_PARTS * is_simulated, size, size))
        self._own: Any = 0.0
        self._signed: Any = 0.0

    def add(self, run: slice, scores: Array, weights: Array, halves: Array) -> None:
        """Take G x size x J scores. The first of the G x n_means x J `weights` is the posterior."""
        self._means[run] += scores @ weights.mT
        weighted = scores * weights[:, :1]
        if self._by_unit or self._is_simulated or scores.shape[1] < scores.shape[2]:
            self._own += weighted @ scores.mT
        else:  # a matrix for each group would be larger than its scores
            weighted *= self._batch.weights[run, None, None]
            self._squares += squares_by(1, weighted.mT, scores.mT)
        if self._is_simulated:
            self._mean_errors[run] += weighted @ halves
            self._signed += (weighted * halves) @ scores.mT

    def finish(self, run: slice, errors: Array) -> None:
        """`errors` has the differences between the halves' weights."""
        weights, own, signed = self._batch.weights[run], self._own, self._signed
        self._own = self._signed = 0.0
        if self._by_unit:
            self._squares[run] = own * weights[:, None, None]
        elif np.ndim(own):
            self._squares += np.tensordot(weights, own, 1)
        if self._is_simulated:
            means = self._means[run, :, 0]
            self._mean_errors[run] -= means * errors[:, None]
            crossed = means[:, :, None] * self._mean_errors[run, None]
            gaps = signed - own * errors[:, None, None] - crossed - crossed.mT
            parts = self._batch.numbers[run] % _PARTS == np.arange(_PARTS)[:, None]
            self._square_errors += np.tensordot(parts * weights, gaps, 1)

    @property
    def totals(self) -> Array:
        weighted = self._means * self._batch.weights[:, None, None]
        return weighted.reshape(self.count, -1, *weighted.shape[1:]).sum(axis=1)

    @property
    def covariance(self) -> Array:
        means = self._means[..., 0]
        return self._squares - squares_by(self.count, means, means * self._batch.weights[:, None])

    def noise(self, to_theta: Array) -> tuple[Any, ...]:
        """Return the last two of `Derivatives`."""
        if not self._is_simulated:
            return ()
        errors = self._mean_errors * self._batch.weights[:, None] @ to_theta
        return errors.T @ errors, to_theta.T @ self._square_errors @ to_theta

"""Ordered classes. eta[k] is a log-odds of passing the threshold between classes k - 1 and k.

With s = expit(eta), each log-likelihood is the sum over thresholds of
passed * log s + stopped * log(1 - s). The cumulative one has a further term.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from multinomial.families.family import OverRows
from multinomial.numerics import Array


def _from_top(counts: Array) -> Array:
    """Return the (K-1) x n counts at or above each threshold."""
    return np.cumsum(counts[::-1], axis=0)[-2::-1]


class Thresholds(ABC):
    """What the ordinal families share. See `Family` for the methods' shapes."""

    has_thresholds: ClassVar[bool] = True
    can_cross: ClassVar[bool] = False

    def __init__(self, eta: Array) -> None:
        self.eta = eta[1:] - eta[0]
        # Both are computed, since 1 - s loses digits when s is near 1.
        self.passing, self.stopping = special.expit(self.eta), special.expit(-self.eta)

    @staticmethod
    @abstractmethod
    def passed_and_stopped(counts: Array) -> tuple[Array, Array]:
        """Return the (K-1) x n counts on each side of each threshold."""

    @abstractmethod
    def _derivatives(self, along: Array | None) -> Array:
        """Return dp_k / d eta_l as K x (K-1) x n, or its derivative in a direction."""

    @cached_property
    @abstractmethod
    def probabilities(self) -> Array: ...

    @property
    def predicted(self) -> Array:
        return self.probabilities

    @staticmethod
    def linear_at(shares: Array) -> Array:
        return np.log(_from_top(shares)) - np.log(np.cumsum(shares)[:-1])

    @classmethod
    def contests(cls, counts: Array) -> tuple[Array, Array, Array | bool]:
        """eta[0] is 0, so passing threshold k sets k against 0, and stopping 0 against k."""
        sides, thresholds, rows = np.nonzero(np.array(cls.passed_and_stopped(counts)) > 0)
        winners, losers = (thresholds + 1) * (1 - sides), (thresholds + 1) * sides
        return winners, rows, np.arange(len(counts))[:, None] == losers

    def log_likelihoods(self, counts: Array, totals: Array) -> Array:
        passed, stopped = self.passed_and_stopped(counts)
        # log s = min(eta, 0) - log(1 + exp(-|eta|)), and log(1 - s) = log s - eta.
        shared = np.log(np.maximum(self.passing, self.stopping))
        terms = passed * self.eta.clip(max=0) - stopped * self.eta.clip(0)
        return (terms + (passed + stopped) * shared).sum(axis=0)

    def scores(self, counts: Array, totals: Array) -> Array:
        passed, stopped = self.passed_and_stopped(counts)
        return passed * self.stopping - stopped * self.passing

    def pair_weights(self, counts: Array, totals: Array, first: Array, second: Array) -> Array:
        passed, stopped = self.passed_and_stopped(counts)
        weights = np.zeros((len(first), len(totals)))
        weights[first == 0] = ((passed + stopped) * self.passing * self.stopping)[
            second[first == 0] - 1
        ]
        return weights

    def slopes(self, direction: Array) -> Array:
        return np.einsum("kln,ln->kn", self._derivatives(None), direction[1:] - direction[0])

    def jacobian(self, over_rows: OverRows, along: Array | None = None) -> Array:
        derivatives = self._derivatives(None if along is None else along[1:] - along[0])
        size, _, n_rows = derivatives.shape
        found = over_rows(derivatives.reshape(size * (size - 1), n_rows))
        found = found.reshape(size, size - 1, found.shape[1])
        return np.concatenate([-found.sum(axis=1, keepdims=True), found], axis=1)

    def _padded(self) -> tuple[Array, Array]:
        """Return, for each class, s at the threshold below it, and 1 - s at the one above."""
        ones = np.ones((1, self.eta.shape[1]))
        return np.vstack([ones, self.passing]), np.vstack([self.stopping, ones])


class Continuation(Thresholds):
    """s_k = P(y >= k | y >= k - 1), so p_k = s_1 ... s_k (1 - s_(k+1))."""

    name: ClassVar[str] = "continuation"

    @staticmethod
    def passed_and_stopped(counts: Array) -> tuple[Array, Array]:
        return _from_top(counts), counts[:-1]

    @staticmethod
    def linear_at(shares: Array) -> Array:
        return np.log(_from_top(shares)) - np.log(shares[:-1])

    @cached_property
    def probabilities(self) -> Array:
        below, above = self._padded()
        return np.cumprod(below, axis=0) * above

    def _derivatives(self, along: Array | None) -> Array:
        size = len(self.eta) + 1
        passes, stops = np.tri(size, size - 1, -1)[..., None], np.eye(size, size - 1)[..., None]
        of_logs = passes * self.stopping - stops * self.passing
        if along is not None:
            bending = (passes + stops) * (self.passing * self.stopping * along)
            of_logs = (of_logs * along).sum(axis=1, keepdims=True) * of_logs - bending
        return self.probabilities[:, None] * of_logs


class Cumulative(Thresholds):
    """s_k = P(y >= k). With the gap d = eta_k - eta_(k+1), p_k = s_k (1 - s_(k+1)) (1 - exp(-d)).

    Its information is the observed one, as in Stata and R's `clm`.
    """

    name: ClassVar[str] = "cumulative"
    can_cross: ClassVar[bool] = True

    def __init__(self, eta: Array) -> None:
        super().__init__(eta)
        self.gaps = self.eta[:-1] - self.eta[1:]

    @staticmethod
    def passed_and_stopped(counts: Array) -> tuple[Array, Array]:
        return counts[1:], counts[:-1]

    @cached_property
    def _shares(self) -> Array:
        """1 - exp(-d), kept positive so that a class that a row doesn't have adds just 0."""
        return -np.expm1(-self.gaps.clip(1e-100))

    @cached_property
    def probabilities(self) -> Array:
        below, above = self._padded()
        found = below * above
        found[1:-1] *= self._shares
        return np.where((self.gaps < -1e-10).any(axis=0), np.nan, found)

    def log_likelihoods(self, counts: Array, totals: Array) -> Array:
        found = super().log_likelihoods(counts, totals)
        found += (counts[1:-1] * np.log(self._shares)).sum(axis=0)
        return np.where(((self.gaps <= 0) & (counts[1:-1] > 0)).any(axis=0), -np.inf, found)

    def scores(self, counts: Array, totals: Array) -> Array:
        found, pull = super().scores(counts, totals), counts[1:-1] * (1 / self._shares - 1)
        found[:-1] += pull
        found[1:] -= pull
        return found

    def pair_weights(self, counts: Array, totals: Array, first: Array, second: Array) -> Array:
        weights = super().pair_weights(counts, totals, first, second)
        neighbours = (first > 0) & (second == first + 1)
        of_gaps = counts[1:-1] * (1 - self._shares) / self._shares**2
        weights[neighbours] = of_gaps[first[neighbours] - 1]
        return weights

    def _derivatives(self, along: Array | None) -> Array:
        size, densities = len(self.eta) + 1, self.passing * self.stopping
        if along is not None:
            densities = densities * (self.stopping - self.passing) * along
        return (np.eye(size, size - 1, -1) - np.eye(size, size - 1))[..., None] * densities


class SeparateLogits(Cumulative):
    """A binary logit of y >= k at each threshold, as if they were independent, for Brant's test.

    This is no distribution of y, so only its estimates and a sandwich covariance have a meaning.
    """

    name: ClassVar[str] = "separate logits"
    can_cross: ClassVar[bool] = False
    log_likelihoods = Thresholds.log_likelihoods
    scores = Thresholds.scores
    pair_weights = Thresholds.pair_weights

    @staticmethod
    def passed_and_stopped(counts: Array) -> tuple[Array, Array]:
        return _from_top(counts), np.cumsum(counts, axis=0)[:-1]

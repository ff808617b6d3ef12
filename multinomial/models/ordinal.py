"""Ordered classes. The link turns eta[k] into s_k, a chance of passing the threshold below class k.

Each family counts the observations that `passed` each threshold and those that `stopped` at it.
With a and b the rates at which their log-probabilities rise and fall in eta, the score is
passed * a - stopped * b.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from multinomial.models.family import Distribution, Family, OverRows
from multinomial.models.links import LOGIT, Link
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs
from multinomial.numerics.rows import Block, offset_of

# A linear predictor at which a probability is exactly 1 in float64, whatever a fit adds to it.
_CERTAIN = 1e4


def _from_top(counts: Array) -> Array:
    """Return the (K-1) x n counts at or above each threshold."""
    return np.cumsum(counts[::-1], axis=0)[-2::-1]


class _ThresholdRows(ABC):
    """A binary model at each threshold. See `Distribution` for the methods' shapes."""

    def __init__(self, family: "Thresholds", eta: Array) -> None:
        self.family, self.eta = family, eta[1:] - eta[0]
        self.log_passing, self.log_stopping = family.link.tails(self.eta)
        self._known: tuple[Any, Any] = None, None

    @cached_property
    def _density(self) -> tuple[Array, Array]:
        """log s', and s'' / s'."""
        return self.family.link.density(self.eta, self.log_passing, self.log_stopping)

    @property
    def _logs(self) -> tuple[Array, Array]:
        """The log-probabilities of what is counted as passed and as stopped."""
        return self.log_passing, self.log_stopping

    @cached_property
    @abstractmethod
    def probabilities(self) -> Array: ...

    @abstractmethod
    def _derivatives(self, along: Array | None) -> Array:
        """Return dp_k / d eta_l as K x (K-1) x n, or its derivative in a direction."""

    @property
    def predicted(self) -> Array:
        return self.probabilities

    def _terms(self, counts: Array) -> tuple[Array, Array, Array, Array]:
        """Return passed, a, stopped and b. A rate that no count multiplies is left at 0."""
        if self._known[0] is not counts:
            passed, stopped = self.family.passed_and_stopped(counts)
            rising, falling = (
                np.exp(np.minimum(self._density[0] - log, 300)) * (own != 0)
                for own, log in zip((passed, stopped), self._logs, strict=True)
            )
            self._known = counts, (passed, rising, stopped, falling)
        return self._known[1]

    def log_likelihoods(self, counts: Array, totals: Array) -> Array:
        passed, stopped = self.family.passed_and_stopped(counts)
        return (passed * self.log_passing + stopped * self.log_stopping).sum(axis=0)

    def scores(self, counts: Array, totals: Array) -> Array:
        passed, a, stopped, b = self._terms(counts)
        return passed * a - stopped * b

    def _bands(self, counts: Array) -> tuple[Array, Array]:
        """Return W's diagonal, and minus its entries between neighbouring thresholds."""
        (passed, a, stopped, b), bend = self._terms(counts), self._density[1]
        return passed * a * (a - bend) + stopped * b * (b + bend), np.zeros(a[1:].shape)

    def pair_weights(self, counts: Array, totals: Array, first: Array, second: Array) -> Array:
        own, between = self._bands(counts)
        own[:-1] -= between
        own[1:] -= between
        weights = np.zeros((len(first), len(totals)))
        neighbours = (first > 0) & (second == first + 1)
        weights[first == 0] = own[second[first == 0] - 1]
        weights[neighbours] = between[first[neighbours] - 1]
        return weights

    def information_times(self, counts: Array, totals: Array, direction: Array) -> Array:
        own, between = self._bands(counts)
        found = own * direction
        found[..., :-1, :] -= between * direction[..., 1:, :]
        found[..., 1:, :] -= between * direction[..., :-1, :]
        return found

    def _rate_changes(self, counts: Array, step: Array) -> tuple[Array, Array]:
        """Return the changes in log a and log b along a step."""
        (_, a, _, b), bend = self._terms(counts), self._density[1]
        return (bend - a) * step, (bend + b) * step

    def falling(self, block: Block, step: Array) -> Array:
        passed, _, stopped, _ = self._terms(block.counts)
        of_a, of_b = self._rate_changes(block.counts, step[1:] - step[0])
        return ((of_a <= -0.5) & (passed > 0)) | ((of_b <= -0.5) & (stopped > 0))

    def slopes(self, direction: Array) -> Array:
        return np.einsum("kln,ln->kn", self._derivatives(None), direction[1:] - direction[0])

    def jacobian(self, over_rows: OverRows, along: Array | None = None) -> Array:
        derivatives = self._derivatives(None if along is None else along[1:] - along[0])
        size, _, n_rows = derivatives.shape
        found = over_rows(derivatives.reshape(size * (size - 1), n_rows))
        found = found.reshape(size, size - 1, found.shape[1])
        return np.concatenate([-found.sum(axis=1, keepdims=True), found], axis=1)


class _ContinuationRows(_ThresholdRows):
    @cached_property
    def probabilities(self) -> Array:
        logs = np.zeros((len(self.eta) + 1, self.eta.shape[1]))
        logs[1:] = np.cumsum(self.log_passing, axis=0)
        logs[:-1] += self.log_stopping
        return np.exp(logs)

    def _derivatives(self, along: Array | None) -> Array:
        size, bend = len(self.eta) + 1, self._density[1]
        passes, stops = np.tri(size, size - 1, -1)[..., None], np.eye(size, size - 1)[..., None]
        a, b = (np.exp((self._density[0] - log).clip(max=100)) for log in self._logs)
        of_logs = passes * a - stops * b
        if along is not None:
            bending = (passes * a * (a - bend) + stops * b * (b + bend)) * along
            of_logs = (of_logs * along).sum(axis=1, keepdims=True) * of_logs - bending
        return self.probabilities[:, None] * of_logs


class _SeparateRows(_ThresholdRows):
    """p_k = s_k - s_(k+1), with the likelihood of separate binary models."""

    @cached_property
    def gaps(self) -> Array:
        return self.eta[:-1] - self.eta[1:]

    @cached_property
    def log_probabilities(self) -> Array:
        """A middle class's is a difference in whichever tail is the smaller, so it keeps its
        digits. It stays finite where the thresholds touch or cross."""
        passing, stopping, low = self.log_passing, self.log_stopping, self.eta[:-1] < -self.eta[1:]
        larger = np.where(low, passing[:-1], stopping[1:])
        ratio = (np.where(low, passing[1:], stopping[:-1]) - larger).clip(max=-1e-100)
        return np.vstack([stopping[:1], larger + np.log(-np.expm1(ratio)), passing[-1:]])

    @cached_property
    def probabilities(self) -> Array:
        return np.where((self.gaps < -1e-10).any(axis=0), np.nan, np.exp(self.log_probabilities))

    def _derivatives(self, along: Array | None) -> Array:
        size, densities = len(self.eta) + 1, np.exp(self._density[0])
        if along is not None:
            densities = densities * self._density[1] * along
        return (np.eye(size, size - 1, -1) - np.eye(size, size - 1))[..., None] * densities


class _CumulativeRows(_SeparateRows):
    """Class k passed threshold k and stopped at k + 1, and both rates are relative to p_k."""

    @property
    def _logs(self) -> tuple[Array, Array]:
        return self.log_probabilities[1:], self.log_probabilities[:-1]

    def log_likelihoods(self, counts: Array, totals: Array) -> Array:
        crossed = ((self.gaps <= 0) & (counts[1:-1] > 0)).any(axis=0)
        return np.where(crossed, -np.inf, np.einsum("kn,kn->n", counts, self.log_probabilities))

    def _bands(self, counts: Array) -> tuple[Array, Array]:
        _, a, _, b = self._terms(counts)
        return super()._bands(counts)[0], counts[1:-1] * a[:-1] * b[1:]

    def _rate_changes(self, counts: Array, step: Array) -> tuple[Array, Array]:
        (_, a, _, b), (of_a, of_b) = self._terms(counts), super()._rate_changes(counts, step)
        of_a[:-1] += b[1:] * step[1:]
        of_b[1:] -= a[:-1] * step[:-1]
        return of_a, of_b


@dataclass(frozen=True)
class Thresholds(Family):
    """What the ordinal families share. Separation sends a threshold's eta to ±infinity."""

    link: Link = LOGIT
    rows: ClassVar[Any]

    def __call__(self, eta: Array) -> Distribution:
        return self.rows(self, eta)

    @abstractmethod
    def passed_and_stopped(self, counts: Array) -> tuple[Array, Array]:
        """Return the (K-1) x n counts on each side of each threshold."""

    def linear_at(self, shares: Array) -> Array:
        above, below = _from_top(shares), np.cumsum(shares)[:-1]
        return self.link.inverse(above / shares.sum(), below / shares.sum())

    def related_pairs(self, n_classes: int) -> tuple[Array, Array]:
        first, second = pairs(n_classes, diagonal=False)
        related = (first == 0) | (second == first + 1)
        return first[related], second[related]

    def with_equal_weights(self, block: Block) -> Block:
        equal = np.append(0, self.linear_at(np.ones(len(block.counts))))
        offset = np.broadcast_to(equal[:, None], block.counts.shape)
        return replace(block, counts=1.0 * (block.counts > 0), offset=offset)

    def separating_pairs(self, block: Block) -> tuple[Array, Array, Array | bool]:
        """eta[0] is 0, so passing threshold k sets k against 0, and stopping 0 against k."""
        sides, thresholds, rows = np.nonzero(np.array(self.passed_and_stopped(block.counts)) > 0)
        winners, losers = (thresholds + 1) * (1 - sides), (thresholds + 1) * sides
        return winners, rows, np.arange(len(block.counts))[:, None] == losers

    def sides(self, along: Array, offset: Array | None) -> tuple[Array, Array]:
        thresholds = np.arange(len(along))[:, None]
        return thresholds * (along > 0), thresholds * (along <= 0)

    def removed(self, along: Array, offset: Array | None) -> Array:
        """The classes above a threshold that is never passed, or just below one that always is."""
        return np.logical_or.accumulate(along < -0.5) | (np.roll(along, -1, axis=0) > 0.5)

    def limited(self, block: Block, along: Array) -> Block:
        return replace(block, offset=_CERTAIN * _signs(along) + offset_of(block))

    def fallen(self, eta: Array, along: Array, offset: Array | None) -> Array:
        # A log-log link's slower tail is exponential, like the logit's.
        return _signs(along) * eta


def _signs(along: Array) -> Array:
    return np.sign(along) * (np.abs(along) > 0.5)


class Continuation(Thresholds):
    """s_k = P(y >= k | y >= k - 1), so p_k = s_1 ... s_k (1 - s_(k+1))."""

    name, rows = "continuation", _ContinuationRows

    def passed_and_stopped(self, counts: Array) -> tuple[Array, Array]:
        return _from_top(counts), counts[:-1]

    def linear_at(self, shares: Array) -> Array:
        at_risk = _from_top(shares) + shares[:-1]
        return self.link.inverse(_from_top(shares) / at_risk, shares[:-1] / at_risk)


class Cumulative(Thresholds):
    """s_k = P(y >= k). Its information is the observed one, as in Stata and R's `clm`."""

    name, rows, can_cross = "cumulative", _CumulativeRows, True

    def passed_and_stopped(self, counts: Array) -> tuple[Array, Array]:
        return counts[1:], counts[:-1]

    def expected(self, block: Block, eta: Array) -> Block:
        """Use expected counts: with observed ones, a rare class's few rows carry all the
        information about the gap between its thresholds."""
        expected = self(eta).probabilities * block.totals
        return replace(block, counts=np.where(np.isnan(expected), block.counts, expected))


class SeparateThresholds(Thresholds):
    """A binary model of y >= k at each threshold, as if they were independent, for Brant's test.

    This is no distribution of y, so only its estimates and a sandwich covariance have a meaning.
    """

    name, rows = "separate", _SeparateRows

    def passed_and_stopped(self, counts: Array) -> tuple[Array, Array]:
        return _from_top(counts), np.cumsum(counts, axis=0)[:-1]

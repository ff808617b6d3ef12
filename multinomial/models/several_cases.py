"""The exact likelihood of matched sets, given that a set has m cases.

Any m of its rows are the cases with probability exp(the sum of their eta) / e_m, where e_m adds
that up over all such subsets. A set's counts share its weight equally among its cases, so they
still add up to its total, and m is the number that aren't 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np
from scipy import special

from multinomial.errors import MultinomialError
from multinomial.models.family import Family
from multinomial.models.links import LOGIT
from multinomial.models.softmax import SOFTMAX
from multinomial.models.support import refusal
from multinomial.numerics import Array
from multinomial.numerics.rows import REMOVED, Block, possible_cells

_FLOATS_AT_ONCE = 2**21


def _no_probabilities(*_: Any, **__: Any) -> NoReturn:
    raise MultinomialError(f"A prediction {refusal(['several cases'], 'predict')}")


class _Walk:
    """Decides the K rows of n sets in turn, each given the number of cases still to be placed.

    With j + 1 of those, row k is one with probability `yes[k, j]`, whose log-odds are
    eta_k + log e_j - log e_(j+1), over the later rows. Only those logarithms and probabilities
    are held, so nothing overflows.
    """

    def __init__(self, eta: Array, cases: Array) -> None:
        self.cases, self.n_cases, self._sets = cases, cases.sum(axis=0), np.arange(eta.shape[1])
        eta = eta - np.where(cases, eta, 0).sum(axis=0) / self.n_cases
        self.log_odds = np.empty((len(eta), self.n_cases.max(), eta.shape[1]))
        logs = np.full((self.n_cases.max() + 1, eta.shape[1]), REMOVED)
        logs[0] = 0
        for k in reversed(range(len(eta))):
            taken = eta[k] + logs[:-1]
            self.log_odds[k] = taken - logs[1:]
            logs[1:] = np.logaddexp(taken, logs[1:])
        self.yes, self.no = special.expit(self.log_odds), special.expit(-self.log_odds)

    @property
    def log_likelihoods(self) -> Array:
        left = self.n_cases - self.cases.cumsum(axis=0) + self.cases
        own = np.take_along_axis(self.log_odds, (left - 1).clip(0)[:, None], 1)[:, 0]
        return (special.log_expit(np.where(self.cases, own, -own)) * (left > 0)).sum(axis=0)

    @cached_property
    def reached(self) -> Array:
        """The probability that j + 1 cases are left when row k is reached."""
        found = np.zeros(self.yes.shape)
        found[0, self.n_cases - 1, self._sets] = 1
        for k in range(len(found) - 1):
            found[k + 1] = found[k] * self.no[k]
            found[k + 1, :-1] += found[k, 1:] * self.yes[k, 1:]
        return found

    @property
    def residuals(self) -> Array:
        """y - P(y = 1). It never forms 1 - P, which loses digits when P is near 1."""
        chances, others = (np.einsum("kjn,kjn->kn", self.reached, p) for p in (self.yes, self.no))
        last = self.reached[:, 0] * self.yes[:, 0]
        others[1:] += last[:-1].cumsum(axis=0)
        return np.where(self.cases, others, -chances)

    def _gaps(self, own: Array) -> Array:
        """Differentiate the log-odds along K x S x 1 x n directions d. The derivatives of log e_j
        are means of d'y."""
        gaps = np.empty((*own.shape[:2], *self.yes.shape[1:]))
        means = np.zeros((own.shape[1], self.yes.shape[1] + 1, len(self._sets)))
        for k in reversed(range(len(own))):
            gaps[k] = own[k] + means[:, :-1] - means[:, 1:]
            means[:, 1:] += self.yes[k] * gaps[k]
        return gaps

    def derivatives(self, directions: Array, twice: bool) -> Array:
        """Differentiate each P(y = 1) along S x K x n directions, once or twice."""
        gaps = self._gaps(directions.swapaxes(0, 1)[:, :, None])
        spread, found = self.yes * self.no, np.empty(directions.shape)
        bends = self._bends(gaps, spread) if twice else gaps
        # The first and second derivatives of `reached`.
        first, second = np.zeros((2, *gaps.shape[1:]))
        for k, (yes, reached) in enumerate(zip(self.yes, self.reached, strict=True)):
            slopes = spread[k] * gaps[k]
            if twice:
                last = _moved(second, second * yes + 2 * first * slopes + reached * bends[k])
            flows = _moved(first, first * yes + reached * slopes)
            found[:, k] = (last if twice else flows).sum(axis=1)
        return found

    def _bends(self, gaps: Array, spread: Array) -> Array:
        """Return the second derivatives of `yes`. Those of log e_j are variances of d'y."""
        bends = np.empty(gaps.shape)
        variances = np.zeros((gaps.shape[1], gaps.shape[2] + 1, gaps.shape[3]))
        for k in reversed(range(len(gaps))):
            change, squares = variances[:, :-1] - variances[:, 1:], gaps[k] ** 2
            bends[k] = spread[k] * ((self.no[k] - self.yes[k]) * squares + change)
            variances[:, 1:] += self.yes[k] * change + spread[k] * squares
        return bends


def _moved(states: Array, flows: Array) -> Array:
    """Move some flows, in place, to the states with one case fewer left. Return the flows."""
    states -= flows
    states[:, :-1] += flows[:, 1:]
    return flows


class SetsOfCases:
    """See `Distribution` for the methods' shapes. It is an exponential family, so the scores are
    y - E(y), and the information is the covariance of y."""

    probabilities: Any = property(_no_probabilities)
    predicted: Any = probabilities
    slopes = jacobian = _no_probabilities

    def __init__(self, eta: Array) -> None:
        self.eta = eta
        self._known: tuple[Array, Array, Array] | None = None

    def _walks(self, counts: Array, width: int = 1) -> Iterator[tuple[slice, Array, _Walk]]:
        """Yield runs of sets that are alike in size, so that one large set slows no others."""
        cases = counts > 0
        sizes = len(cases) - (self.eta[::-1] > REMOVED / 2).argmax(axis=0)
        n_cases = cases.sum(axis=0)
        kinds = np.where(n_cases, 64 * np.frexp(sizes)[1] + np.frexp(n_cases)[1], 0)
        for kind in np.unique(kinds[kinds > 0]):
            alike = np.flatnonzero(kinds == kind)
            rows = slice(sizes[alike].max())
            step = max(1, _FLOATS_AT_ONCE // (rows.stop * n_cases[alike].max() * width))
            for sets in np.split(alike, range(step, len(alike), step)):
                yield rows, sets, _Walk(self.eta[rows, sets], cases[rows, sets])

    def _fitted(self, counts: Array) -> tuple[Array, Array]:
        if self._known is None or self._known[0] is not counts:
            values, residuals = np.zeros(counts.shape[1]), np.zeros(counts.shape)
            for rows, sets, walk in self._walks(counts):
                values[sets], residuals[rows, sets] = walk.log_likelihoods, walk.residuals
            self._known = counts, values, residuals
        return self._known[1:]

    def log_likelihoods(self, counts: Array, totals: Array) -> Array:
        return self._fitted(counts)[0] * totals

    def scores(self, counts: Array, totals: Array) -> Array:
        return self._fitted(counts)[1][1:] * totals

    def derivatives(self, counts: Array, direction: Array, twice: bool = False) -> Array:
        """Differentiate all K of E(y), once or twice, along directions in `eta[1:]`."""
        shape = direction.shape[:-2]
        flat = np.zeros((int(np.prod(shape)), *counts.shape))
        flat[:, 1:] = direction.reshape(len(flat), *direction.shape[-2:])
        found = np.zeros(flat.shape)
        for rows, sets, walk in self._walks(counts, max(len(flat), 1)):
            step = max(1, _FLOATS_AT_ONCE // walk.yes.size)
            for part in (slice(at, at + step) for at in range(0, len(flat), step)):
                found[part, rows, sets] = walk.derivatives(flat[part, rows, sets], twice)
        return found.reshape(*shape, *counts.shape)

    def information_times(self, counts: Array, totals: Array, direction: Array) -> Array:
        return self.derivatives(counts, direction)[..., 1:, :] * totals

    def pair_weights(self, counts: Array, totals: Array, first: Array, second: Array) -> Array:
        """Minus the covariances of y."""
        units = np.eye(len(counts) - 1)[:, :, None]
        return -self.derivatives(counts, units)[second - 1, first] * totals

    def falling(self, block: Block, step: Array) -> Array:
        """A subset's term of the score falls most if it has the m lowest steps."""
        cases = block.counts > 0
        ordered = np.sort(np.where(possible_cells(block.offset), step, np.inf), axis=0)
        lowest = np.where(np.arange(len(step))[:, None] < cases.sum(axis=0), ordered, 0).sum(axis=0)
        expected = ((cases - self._fitted(block.counts)[1]) * step).sum(axis=0)
        return (lowest - expected <= -0.5) & ~cases & possible_cells(block.offset)


@dataclass(frozen=True)
class SeveralCases(Family):
    """Separation puts no case below a control of its set. A case that is above all the controls is
    then certain, as is a control below all the cases, and the limiting model lacks both."""

    name: ClassVar[str] = "several cases"
    link = LOGIT

    def __call__(self, eta: Array) -> SetsOfCases:
        return SetsOfCases(eta)

    def linear_at(self, shares: Array) -> Array:
        return np.zeros(len(shares) - 1)

    def related_pairs(self, n_classes: int) -> tuple[Array, Array]:
        return SOFTMAX.related_pairs(n_classes)

    def with_equal_weights(self, block: Block) -> Block:
        return SOFTMAX.with_equal_weights(block)

    def separating_pairs(self, block: Block) -> tuple[Array, Array, Array | bool]:
        winners, rows = block.observed()
        return winners, rows, _controls(block)[:, rows]

    def settled(self, block: Block, along: Array) -> Array:
        return _margins(block, along) > 0.5

    def limited(self, block: Block, along: Array) -> Block:
        settled = self.settled(block, along)
        return replace(block.without(settled), counts=block.counts * ~settled)

    def distance(self, block: Block, eta: Array, along: Array, log_odds: float) -> float:
        rates, now = _margins(block, along), _margins(block, eta)
        moving = (rates > 0.5) & np.isfinite(rates)
        return float(((log_odds - now[moving]) / rates[moving]).max(initial=1))

    # Without the cases, as in new data, nothing says which rows separation settles.
    sides = removed = fallen = _no_probabilities


def _controls(block: Block) -> Array:
    return (block.counts == 0) & possible_cells(block.offset)


def _margins(block: Block, values: Array) -> Array:
    """Return how far each case is above all its controls, and each control below all its cases."""
    cases, controls = block.counts > 0, _controls(block)
    above = values - np.where(controls, values, -np.inf).max(axis=0)
    below = np.where(cases, values, np.inf).min(axis=0) - values
    return np.where(cases, above, np.where(controls, below, 0))


SEVERAL_CASES = SeveralCases()

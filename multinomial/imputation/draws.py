"""Drawing a model's parameters from their posterior, given one completed data set."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from multinomial.models.by_class import ByClass
from multinomial.models.family import Family
from multinomial.models.likelihood import Likelihood
from multinomial.models.predictor import Predictor
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics import Array
from multinomial.numerics.basis import whiten
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.newton import cholesky, maximise
from multinomial.numerics.rows import Block

# Newton's last step is taken unchecked once it is about a standard error long.
_NEAR_ENOUGH = 1.0


def effective_weights(weights: Array) -> Array:
    """Scale weights to Kish's effective number of rows, so that draws vary as much as they
    should."""
    return weights * weights.sum() / (weights @ weights)


@dataclass
class ClassModel:
    """A model of classes, which starts each fit from its last."""

    family: Family = SOFTMAX
    _last: Array | None = None

    def draw(self, predictor: Predictor, block: Block, generator: np.random.Generator) -> Array:
        """Draw θ from the normal approximation.

        As under Firth's penalty, each row gives half its leverage to every class, or less to a rare
        one. That keeps a rare level, or separation, from sending the draws to infinity.
        """
        block, total = predictor.working(block), block.totals.sum()
        leverages = block.x.norms() ** 2 * block.totals / total
        shares = (block.counts.sum(axis=1) + 0.5) / total
        counts = block.counts + np.sqrt(shares * len(shares)).clip(max=1)[:, None] * leverages / 2
        rows: LocalBlocks[Block] = LocalBlocks(
            [replace(block, counts=counts, totals=counts.sum(axis=0))]
        )
        likelihood, found = Likelihood(rows, predictor, self.family), None
        if self._last is not None:
            start = predictor.nearest(self._last[None])[0]
            found = maximise(likelihood, start, enough=_NEAR_ENOUGH)
        if found is None or not found.converged:
            found = maximise(likelihood, likelihood.null_start(), enough=_NEAR_ENOUGH).checked()
        self._last = predictor.reported(mode := found.coef)
        root = cholesky(found.point.curvature)
        return mode + linalg.solve_triangular(root, generator.normal(size=len(mode)))

    def draw_logit(
        self, x: Array, codes: Array, size: int, weights: Array, generator: np.random.Generator
    ) -> Callable[[Array], Array]:
        """Draw a multinomial logit of some codes. Return its log-odds as a function of x."""
        block = Block(Columns(x), (codes == np.arange(size)[:, None]) * weights, weights)
        basis = whiten(LocalBlocks([block]), True)
        predictor = replace(ByClass.unlabelled(size, len(x)), basis=basis)
        theta = self.draw(predictor, block, generator)
        return lambda at: predictor.predict(Columns(at), theta)


class NumberModel:
    """A number is a rising function of a score, which is normal about a line, with an SD of 1.

    The function is a step for each observed value: value k has the scores between cuts k and k + 1.
    """

    def __init__(self, codes: Array) -> None:
        self._slopes: Array | None = None
        self._cuts = special.ndtri(_shares_below(np.bincount(codes)))

    def proposals(
        self,
        x: Array,
        codes: Array,
        weights: Array,
        rows: Array,
        count: int,
        generator: np.random.Generator,
    ) -> Array:
        """Draw the model from the completed codes, and then `count` codes for each of some rows."""
        # A value, above all a tied one, only bounds its score (Hoff, 2007).
        means = 0 if self._slopes is None else self._slopes @ x
        low, high = self._cuts[[codes, codes + 1]] - means
        scores = means + _normal_between(low, high, generator)
        self._slopes = _drawn_slopes(x, scores, weights, generator)
        means = self._slopes @ x
        # The observed values are a biased sample, so the cuts come from the completed ones: each
        # has as many scores below it as values. The Bayesian bootstrap gives them their error
        # (Kowal and Wu, 2024).
        weights = weights * generator.standard_exponential(len(weights))
        self._cuts = _quantiles(means, weights, _shares_below(np.bincount(codes, weights)))
        return np.searchsorted(self._cuts, generator.normal(means[rows], 1, (count, len(rows)))) - 1


def _shares_below(counts: Array) -> Array:
    passed = np.append(0, counts.cumsum())
    return passed / passed[-1]


def _normal_between(low: Array, high: Array, generator: np.random.Generator) -> Array:
    """Draw standard normals within bounds. Far in a tail, that is the nearer bound."""
    below = special.ndtr(low)
    shares = below + (special.ndtr(high) - below) * generator.random(len(low))
    return special.ndtri(shares.clip(1e-16, 1 - 1e-16)).clip(low, high)


def _drawn_slopes(x: Array, scores: Array, weights: Array, generator: np.random.Generator) -> Array:
    """Draw a linear model with normal errors. Return its slopes over its SD."""
    weighted = x * weights
    sizes, axes = np.linalg.eigh(weighted @ x.T)
    kept = sizes > 1e-10 * sizes[-1]
    root = axes[:, kept] / np.sqrt(sizes[kept])
    slopes = root @ (root.T @ (weighted @ scores))
    # One more observation with an error of 1 keeps the SD above 0.
    squares = weights @ (scores - slopes @ x) ** 2 + 1
    spread = np.sqrt(squares / generator.chisquare(max(weights.sum() - kept.sum(), 1) + 1))
    return slopes / spread + root @ generator.normal(size=kept.sum())


def _quantiles(means: Array, weights: Array, shares: Array) -> Array:
    """Return quantiles of a mixture of normals with an SD of 1, by smoothing the means' histogram.

    The first and last shares are 0 and 1.
    """
    step = max(1 / 16, np.ptp(means) / 2**14)
    reach = int(6 / step) + 1
    histogram = np.bincount(np.rint((means - means.min()) / step).astype(int), weights)
    masses = np.convolve(histogram, np.exp(-((step * np.arange(-reach, reach + 1)) ** 2) / 2))
    edges = means.min() + step * (np.arange(len(masses) + 1) - reach - 0.5)
    inner = np.interp(shares[1:-1], _shares_below(masses), edges)
    return np.concatenate([[-np.inf], inner, [np.inf]])

"""Drawing a model's parameters from their posterior, given one completed data set."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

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

    def log_probabilities(
        self, x: Array, codes: Array, size: int, weights: Array, rows: Array, generator: Any
    ) -> Array:
        """Draw a multinomial logit of some codes, and return its log-odds at some rows."""
        block = Block(Columns(x), (codes == np.arange(size)[:, None]) * weights, weights)
        basis = whiten(LocalBlocks([block]), True)
        predictor = replace(ByClass.unlabelled(size, len(x)), basis=basis)
        return predictor.predict(Columns(x[:, rows]), self.draw(predictor, block, generator))


def normal_model(
    x: Array, scores: Array, weights: Array, generator: np.random.Generator
) -> tuple[Array, float]:
    """Draw a linear model with normal errors. Return its means, and its SD."""
    basis = whiten(LocalBlocks([Block(Columns(x), weights[None], weights)]), True)
    z, total = basis.apply(Columns(x)).dense, weights.sum()
    slopes = z @ (weights * scores) / total
    # One more observation with the scores' own variance keeps the SD above 0.
    squares = weights @ (scores - slopes @ z) ** 2 + 1
    spread = np.sqrt(squares / generator.chisquare(max(total - len(z), 1) + 1))
    return (slopes + spread * generator.normal(size=len(z)) / np.sqrt(total)) @ z, float(spread)

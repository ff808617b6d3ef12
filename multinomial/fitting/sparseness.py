"""How far the mean of a likelihood ratio is above its degrees of freedom, in sparse data."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from multinomial.models.likelihood import Likelihood
from multinomial.models.predictor import Predictor, sets_in_cache
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.rows import Block

# A row costs K³. Past this much in all, a sample of the rows stands for them.
_MOST_WORK, _FEWEST_ROWS = 2**28, 100
# A product over several directions at once is worth this many times the cache's memory.
_CACHES = 16


class _AtNull(NamedTuple):
    """A block's K x n probabilities, each class's n x K x (K-1) scores, and the n x (K-1) x (K-1)
    covariances of the linear predictors."""

    block: Block
    probabilities: Array
    scores: Array
    spreads: Array


@dataclass(frozen=True)
class Sparseness:
    """The rows at the null model, where R R' is the inverse of the information for the `root` R."""

    predictor: Predictor
    root: Array
    rows: Blocks[_AtNull]

    @classmethod
    def of(
        cls, likelihood: Likelihood, information: Array, n_rows: int, fourth_powers: float
    ) -> "Sparseness":
        """`information` is the expected one at the null, and `fourth_powers` the sum of ‖z‖⁴."""
        predictor, family, theta = likelihood.predictor, likelihood.family, likelihood.null_start()
        sizes, axes = linalg.eigh(information)
        kept = sizes > 1e-15 * len(sizes) * sizes.max(initial=0)
        root = axes[:, kept] / np.sqrt(sizes[kept])
        covariance = root @ root.T
        wanted = max(_MOST_WORK / predictor.n_classes**3, _FEWEST_ROWS)

        def at_null(block: Block) -> _AtNull:
            block = _thinned(block, fourth_powers / wanted) if n_rows > wanted else block
            fitted, ones = family(predictor.linear(block, theta)), np.ones(len(block.totals))
            classes = np.eye(len(fitted.probabilities))[:, :, None] * ones
            scores = np.array([fitted.scores(own, ones) for own in classes]).transpose(2, 0, 1)
            spreads = predictor.linear_covariance(block.x, len(ones), covariance)
            return _AtNull(block, fitted.probabilities, scores, np.moveaxis(spreads, -1, 0))

        return cls(predictor, root, likelihood.rows.map(at_null).cache())

    def excess(self, larger: Restriction, smaller: Restriction) -> float:
        """Estimate it for the ratio between two submodels.

        Let a row's classes have probabilities p and scores s, and let G_kl be s_k' I^-1 s_l. A
        model adds (Σ p_k G_kk² + 2 Σ p_k p_l G_kl²) / 6 for each observation. For a factor in a
        multinomial model, that is Williams' (1976) correction.
        """
        predictor, root = self.predictor, self.root
        # A restriction takes D D' from the covariance, with a column of D for each that it fixes.
        lost = [root @ np.linalg.qr(root.T @ each.fixed)[0] for each in (larger, smaller)]

        def squares(rows: _AtNull, directions: Array) -> Array:
            spreads = rows.spreads.copy()
            for part in sets_in_cache(directions.shape[1], rows.probabilities.size // _CACHES):
                moves = predictor.changes(rows.block.x, directions.T[part])[1:].transpose(2, 0, 1)
                moves = np.ascontiguousarray(moves)
                spreads -= moves @ moves.mT
            return (rows.scores @ spreads @ rows.scores.mT) ** 2

        def total(rows: _AtNull) -> float:
            change, probs = squares(rows, lost[0]) - squares(rows, lost[1]), rows.probabilities
            by_row = np.einsum("nkk,kn->n", change, probs)
            by_row += 2 * np.einsum("nkl,kn,ln->n", change, probs, probs)
            return float(by_row @ rows.block.totals)

        return self.rows.sum(total) / 6


def _thinned(block: Block, spacing: float) -> Block:
    """Take rows at even steps along the running sum of ‖z‖⁴. Each stands for its step."""
    sizes = block.x.norms() ** 4 * block.totals
    if not 0 < (count := math.ceil(sizes.sum() / spacing)) < len(sizes):
        return block
    step = sizes.sum() / count
    rows = np.searchsorted(sizes.cumsum(), (np.arange(count) + 0.5) * step)
    return replace(block.take(rows), totals=block.totals[rows] * step / sizes[rows])

"""Newton steps by conjugate gradients, for penalised fits with many coefficients."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.models.family import Distribution
from multinomial.models.likelihood import Likelihood
from multinomial.numerics import Array, as_array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.newton import Penalised, Point, Solve, solver
from multinomial.numerics.rows import Block

_MOST_COLUMNS_TO_FACTOR = 2000
_MOST_FLOATS_TO_FACTOR = 10**8
# A preconditioner is rebuilt once a solve takes more iterations than this.
_STALE_AFTER = 6
# The preconditioner leaves out rows whose p (1 - p) is tiny beside the largest.
_NEGLIGIBLE_VARIANCE = 2e-3


@dataclass
class HessianFree:
    """A penalised likelihood whose Newton steps need only products of the Hessian with vectors."""

    penalised: Penalised
    likelihood: Likelihood
    patience = 0
    _precondition: Solve | None = None
    _stale: bool = False

    def at(self, coef: Array, curvature: bool) -> Point:
        point = self.penalised.at(coef, curvature=False)
        return replace(point, curvature=lambda gradient: self._solve(coef, gradient))

    def _solve(self, coef: Array, gradient: Array) -> Array:
        from scipy.sparse.linalg import LinearOperator, cg

        predictor: Any = self.likelihood.predictor
        rows = self.likelihood.rows.map(
            lambda block: (block, self.likelihood.fitted(block, coef))
        ).cache()
        if self._stale:
            self._precondition = self._by_class(rows)
        iterations = 0

        def curvature_times(vector: Array) -> Array:
            nonlocal iterations
            iterations += 1

            def product(item: tuple[Block, Distribution]) -> Array:
                (block, fitted), change = item, predictor.change(item[0].x, vector)[1:]
                return block.x.cross(fitted.information_times(block.counts, block.totals, change))

            return rows.sum(product).ravel() + self.penalised.penalty.times(vector)

        # Solve roughly far from the optimum, and more exactly near it (Nocedal and Wright, 2006,
        # section 7.1).
        mean_gradient = np.linalg.norm(gradient) / self.likelihood.weight
        shape = (len(coef), len(coef))
        step, _ = cg(
            LinearOperator(shape, curvature_times, dtype=float),
            gradient,
            M=LinearOperator(shape, self._precondition or self._equal_shares, dtype=float),
            rtol=float(np.clip(np.sqrt(mean_gradient), 0.03, 0.3)),
            maxiter=1000,
        )
        width = predictor.basis.width
        self._stale = (
            iterations > _STALE_AFTER
            and width <= _MOST_COLUMNS_TO_FACTOR
            and self.likelihood.predictor.n_classes * width**2 <= _MOST_FLOATS_TO_FACTOR
        )
        return step

    def _equal_shares(self, vector: Array) -> Array:
        """Precondition by I + 11', the inverse of I - 11'/K.

        With equal probabilities, the information across classes is proportional to that matrix.
        """
        by_class = vector.reshape(self.likelihood.predictor.n_classes - 1, -1)
        return (by_class + by_class.sum(axis=0)).ravel()

    def _by_class(self, rows: Blocks[tuple[Block, Distribution]]) -> Solve:
        """Precondition by each class's block of the Hessian: X diag(n p (1 - p)) X' + penalty."""
        binary = self.likelihood.predictor.n_classes == 2

        def grams(item: tuple[Block, Distribution]) -> Array:
            block, probs = item[0], item[1].probabilities
            found = []
            for p in probs[int(binary) :]:
                variances = p * (1 - p)
                kept = np.flatnonzero(variances >= _NEGLIGIBLE_VARIANCE * 4 * variances.max())
                found.append(block.x.take(kept).grams((variances * block.totals)[None, kept])[0])
            return np.array(found)

        penalty = as_array(self.penalised.penalty.columns)
        solves = [solver(gram + penalty, None) for gram in rows.sum(grams)]

        def precondition(vector: Array) -> Array:
            by_class = vector.reshape(len(solves) - 1, -1)
            steps = np.array([solve(g) for solve, g in zip(solves[1:], by_class, strict=True)])
            return (steps + solves[0](by_class.sum(axis=0))).ravel()

        return solves[0] if binary else precondition

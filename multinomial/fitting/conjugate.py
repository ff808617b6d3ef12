"""Newton steps by conjugate gradients, for penalised fits with many coefficients.

Only the steps are approximate. The gradient is exact, and it alone decides where the maximum is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from multinomial.models.likelihood import Likelihood
from multinomial.models.softmax import SoftmaxRows
from multinomial.numerics import Array, as_array
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.newton import Penalised, Point, Solve, solver
from multinomial.numerics.rows import Block, join

_MOST_COLUMNS_TO_FACTOR = 2000
_MOST_FLOATS_TO_FACTOR = 10**8
# The preconditioner leaves out rows whose p (1 - p) is tiny beside the largest.
_NEGLIGIBLE_VARIANCE = 2e-3
# Products are in single precision for so many steps, of so many products. A fit that needs more is
# ill-conditioned, and rounding could hide what little curvature it has.
_SINGLE_STEPS, _SINGLE_PRODUCTS = 14, 100
# With up to this many coefficients, the Hessian is formed after all if double precision fails too.
_MOST_AS_LAST_RESORT = 3000
# A step's error need not be below this, on working columns.
_EXACT_ENOUGH = 1e-10
_FLOATS_IN_CACHE = 100_000
# A smaller product takes less time than handing it to threads.
_WORK_FOR_THREADS = 2**22


class _Run(NamedTuple):
    """Some rows, held for many products. Their totals are shares of the whole weight.

    `forward` is their design again, in the form that is quickest for `times`.
    """

    rows: Block
    forward: Columns
    fitted: Any = None

    def at(self, by_class: Array) -> "_Run":
        linear = np.zeros(self.rows.counts.shape, by_class.dtype)
        linear[1:] = self.forward.times(by_class)
        if self.rows.offset is not None:
            linear += self.rows.offset - self.rows.offset.max(axis=0)
        # Arithmetic is slow on numbers near the smallest that a float can hold.
        floor = linear.max(axis=0) + np.log(np.finfo(linear.dtype).tiny) / 2
        return self._replace(fitted=SoftmaxRows(np.maximum(linear, floor)))

    def information_times(self, by_class: Array) -> Array:
        rows, change = self.rows, self.forward.times(by_class)
        return rows.x.cross(self.fitted.information_times(rows.counts, rows.totals, change))

    @property
    def variances(self) -> Array:
        """Each class's p (1 - p). Two classes have only one between them."""
        probs = self.fitted.probabilities
        return probs[:1] * probs[1:] if len(probs) == 2 else probs * (1 - probs)

    def moments(self) -> Array:
        """Return each class's weighted sums of the columns, and of their squares."""
        x, weights = self.rows.x, self.variances * self.rows.totals
        return np.array([x.cross(weights), x.squared().cross(weights)])


def _runs_of(block: Block, dtype: Any, weight: float) -> list[_Run]:
    """Cut a dense block into runs that stay in cache between the two halves of a product."""
    x, n_rows = block.x, max(len(block.totals), 1)
    step = max(_FLOATS_IN_CACHE // x.width, 512) if x.sparse is None else n_rows
    sparse = None if x.sparse is None else x.sparse.astype(dtype)
    runs = []
    for part in (slice(at, at + step) for at in range(0, n_rows, step)):
        own = Columns(x.dense[:, part].astype(dtype), sparse, x.is_sparse)
        offset = None if block.offset is None else block.offset[:, part]
        shares = (block.totals[part] / weight).astype(dtype)
        # SciPy's products are quickest with a CSC matrix, and `cross` takes the transpose.
        forward = own if sparse is None else replace(own, sparse=sparse.tocsc())
        runs.append(_Run(Block(own, block.counts[:, part], shares, offset), forward))
    return runs


def _work(runs: list[_Run], n_classes: int) -> int:
    """Count the multiplications in half a product."""
    designs = [run.rows.x for run in runs]
    return (n_classes - 1) * sum(x.dense.size + getattr(x.sparse, "nnz", 0) for x in designs)


@dataclass
class HessianFree:
    """A penalised multinomial logit whose Newton steps need only products of the Hessian with
    vectors."""

    penalised: Penalised
    likelihood: Likelihood
    patience = 0
    _dtype: Any = np.float32
    _forms_hessian: bool = False
    _runs: Any = None
    _n_steps: int = 0
    _factored: Solve | None = None
    # The products that the last step took, and the first step with the present factors.
    _n_products: int = 0
    _n_when_fresh: int = 0

    def at(self, coef: Array, curvature: bool) -> Point:
        if self._forms_hessian:
            return self.penalised.at(coef, curvature)
        point = self.penalised.at(coef, curvature=False)
        return replace(point, curvature=partial(self._solve, coef))

    def _solve(self, coef: Array, gradient: Array) -> Array:
        n_classes, weight = self.likelihood.predictor.n_classes, self.likelihood.weight
        self._n_steps += 1
        if self._n_steps > _SINGLE_STEPS:
            self._use_doubles()
        dtype = self._dtype
        if self._runs is None:
            self._runs = self.likelihood.rows.map(lambda b: _runs_of(b, dtype, weight)).cache()
            if _work(runs := self._runs.sum(list), n_classes) < _WORK_FOR_THREADS:
                self._runs = LocalBlocks([runs])
        by_class = coef.reshape(n_classes - 1, -1).astype(dtype)
        runs = self._runs.map(lambda own: [run.at(by_class) for run in own]).cache()

        def curvature_times(vector: Array) -> Array:
            size = np.abs(vector).max()
            unit = (vector / size).astype(dtype).reshape(by_class.shape)
            found = self._total(runs, lambda run: run.information_times(unit))
            return size * found.ravel() + self.penalised.penalty.times(vector)

        if refactors := self._pays_to_factor(n_classes, by_class.shape[1]):
            self._factored = self._by_blocks(runs)
        precondition = partial(
            _across_classes, self._factored or self._by_diagonals(runs), n_classes
        )
        # Solve roughly far from the optimum, and more exactly near it (Nocedal and Wright, 2006,
        # section 7.1).
        share = np.clip(np.sqrt(np.linalg.norm(gradient / weight)), 1e-3, 0.3)
        most = _SINGLE_PRODUCTS if dtype == np.float32 else 1000
        found = _conjugate_gradients(curvature_times, gradient, precondition, share, most)
        step, self._n_products, is_solved = found
        if refactors:
            self._n_when_fresh = self._n_products
        if not is_solved and dtype == np.float32:
            self._use_doubles()
            return self._solve(coef, gradient)
        self._forms_hessian = not is_solved and len(coef) <= _MOST_AS_LAST_RESORT
        return (
            solver(self.at(coef, True).curvature, None)(gradient) if self._forms_hessian else step
        )

    def _use_doubles(self) -> None:
        if self._dtype == np.float32:
            self._dtype, self._runs, self._n_when_fresh = np.float64, None, 0
            self._factored = None

    def _total(self, runs: Blocks[list[_Run]], function: Callable[[_Run], Array]) -> Array:
        found = runs.sum(lambda own: sum(map(function, own)))
        return np.multiply(found, self.likelihood.weight, dtype=float)

    def _pays_to_factor(self, n_classes: int, width: int) -> bool:
        """Factors cost products in proportion to the width, and new ones help only if the old
        have gone stale."""
        fits = width <= _MOST_COLUMNS_TO_FACTOR and n_classes * width**2 <= _MOST_FLOATS_TO_FACTOR
        return fits and self._n_products > max(8, width / 50, 2 * self._n_when_fresh)

    # Each preconditioner turns a gradient for each class into its step, as if the others were held.

    def _by_diagonals(self, runs: Blocks[list[_Run]]) -> Solve:
        """Take the diagonal of each class's block of the Hessian, once the columns are centred with
        that class's weights."""
        predictor: Any = self.likelihood.predictor
        constant, (sums, squares) = predictor.basis.constant, self._total(runs, _Run.moments)
        squares += self.penalised.penalty.columns.diagonal()
        squares = squares.clip(1e-30 * self.likelihood.weight)
        if constant is None:
            return lambda gradients: gradients / squares
        # One working column is 1 / c in every row. These regress the others on it.
        at = np.abs(constant).argmax()
        slopes = sums / constant[at] / squares[:, [at]]
        slopes[:, at] = 0
        scales = 1 / np.maximum(squares - slopes**2 * squares[:, [at]], 1e-5 * squares)

        def solve(gradients: Array) -> Array:
            steps = (gradients - slopes * gradients[:, [at]]) * scales
            steps[:, at] -= np.einsum("kp,kp->k", slopes, steps)
            return steps

        return solve

    def _by_blocks(self, runs: Blocks[list[_Run]]) -> Solve:
        """Factor each class's block of the Hessian: X diag(n p (1 - p)) X' + penalty."""

        def grams(own: list[_Run]) -> Array:
            rows = join([run.rows for run in own]) if own[1:] else own[0].rows
            found = []
            for each in np.hstack([run.variances for run in own]):
                kept = np.flatnonzero(each >= _NEGLIGIBLE_VARIANCE * 4 * each.max(initial=0))
                found.append(rows.x.take(kept).grams((each * rows.totals)[None, kept])[0])
            return np.array(found)

        penalty, weight = as_array(self.penalised.penalty.columns), self.likelihood.weight
        solves = [solver(weight * gram + penalty, None) for gram in runs.sum(grams)]
        return lambda gradients: np.array([f(g) for f, g in zip(solves, gradients, strict=True)])


def _across_classes(solve: Solve, n_classes: int, gradient: Array) -> Array:
    """Apply a preconditioner that treats all classes alike to θ, which is against class 0."""
    others = gradient.reshape(n_classes - 1, -1)
    if n_classes == 2:
        return solve(others)[0]
    steps = solve(np.vstack([-others.sum(axis=0), others]))
    return (steps[1:] - steps[0]).ravel()


def _conjugate_gradients(
    times: Solve, gradient: Array, precondition: Solve, share: float, most: int
) -> tuple[Array, int, bool]:
    """Solve until the residual has this share of its first size, in the preconditioner's norm.

    Return a step that goes uphill, the number of products, and whether it is that solution.
    """
    step, residual = np.zeros(len(gradient)), gradient
    direction = precondition(residual)
    first = size = residual @ direction
    if not first > 0:
        return direction, 0, not gradient.any()
    gain = 0.0
    for count in range(1, most + 1):
        image = times(direction)
        curvature = direction @ image
        length = size / curvature if curvature > 0 else np.nan
        longer, gain = step + length * direction, gain + length * size
        # The two sides are equal, unless rounding has spoilt the products.
        if not longer @ gradient > gain / 2:
            return step if count > 1 else direction, count, False
        step, residual = longer, residual - length * image
        scaled, before = precondition(residual), size
        size = residual @ scaled
        if size / first <= max(share, min(0.03, _EXACT_ENOUGH / np.abs(step).max())) ** 2:
            return step, count, True
        direction = scaled + size / before * direction
    return step, most, False

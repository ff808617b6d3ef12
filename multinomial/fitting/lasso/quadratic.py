"""The inner problem of proximal Newton: a quadratic model of the loss, plus the penalty.

Proximal gradient steps find which groups are 0. The penalty is smooth in the others, so Newton
steps finish the work, however correlated the columns are.
"""

from itertools import combinations

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dtrsv

from multinomial.fitting.lasso.problem import GroupPenalty, Problem
from multinomial.numerics import Array

# With more coefficients than this the Hessian is not formed, and there are no Newton steps.
MOST_TO_FORM = 6000
_MOST_ROUNDS = 50
# Adding one vector to every class changes no probability, so the Hessian needs this to factor.
_DAMPING = 1e-11
ROUNDING = 1e-14


_FLOATS_AT_ONCE = 2**16


class Hessian:
    """The sum over pairs of classes k < l of (e_k - e_l)(e_k - e_l)' kron X diag(w p_k p_l) X'."""

    def __init__(self, problem: Problem, columns: Array, probabilities: Array) -> None:
        classes, width = np.eye(len(probabilities)), len(columns)
        self._pairs = list(combinations(range(len(classes)), 2))
        self._differences = np.array([classes[one] - classes[other] for one, other in self._pairs])
        self._grams = np.zeros((len(self._pairs), width, width))
        size = max(_FLOATS_AT_ONCE // width, 256)
        for start in range(0, len(problem.weights), size):
            rows = slice(start, start + size)
            x, roots = problem.x[columns, rows], np.sqrt(probabilities[:, rows])
            x *= np.sqrt(problem.weights[rows])
            for gram, (one, other) in zip(self._grams, self._pairs, strict=True):
                scaled = x * (roots[one] * roots[other])
                gram += scaled @ scaled.T

    def times(self, vector: Array) -> Array:
        by_pair = self._differences @ vector.reshape(-1, self._grams.shape[1])
        return (self._differences.T @ (self._grams @ by_pair[:, :, None])[:, :, 0]).ravel()

    def among(self, places: Array) -> Array:
        """Return the rows and columns of some coefficients, given in rising order."""
        classes, columns = np.divmod(places, self._grams.shape[1])
        edges = np.searchsorted(classes, np.arange(self._differences.shape[1] + 1))
        spans = list(map(slice, edges, edges[1:]))
        matrix = np.empty((len(places), len(places)))
        for gram, (one, other) in zip(self._grams, self._pairs, strict=True):
            first, second = spans[one], spans[other]
            block = -gram[columns[first]].take(columns[second], axis=1)
            matrix[first, second], matrix[second, first] = block, block.T
        for span, signs in zip(spans, self._differences.T, strict=True):
            own = self._grams[signs != 0].sum(axis=0)
            matrix[span, span] = own[columns[span]].take(columns[span], axis=1)
        return matrix


class HessianProducts:
    """The same matrix, for too many coefficients to form it. Each product reads the rows."""

    def __init__(self, problem: Problem, columns: Array, probabilities: Array) -> None:
        self._x = problem.x if len(columns) == len(problem.x) else problem.x[columns]
        self._probabilities, self._weights = probabilities, problem.weights

    def times(self, vector: Array) -> Array:
        change = self._probabilities * (vector.reshape(-1, len(self._x)) @ self._x)
        change -= self._probabilities * change.sum(axis=0)
        return ((change * self._weights) @ self._x.T).ravel()


class LocalProblem:
    """The loss's curvature at some probabilities, in the coefficients of some `columns`."""

    def __init__(self, problem: Problem, columns: Array, probabilities: Array) -> None:
        n_classes, width = problem.shape
        self.columns = columns
        self.places = (columns + width * np.arange(n_classes)[:, None]).ravel()
        self._penalty = problem.penalty.take(self.places)
        form = Hessian if len(self.places) <= MOST_TO_FORM else HessianProducts
        self._hessian = form(problem, columns, probabilities)
        self._factor: tuple[Array, Array] | None = None
        self._largest = self._largest_eigenvalue()

    def _largest_eigenvalue(self) -> float:
        """Estimate it by the power method, with a margin because that falls short."""
        vector = np.random.default_rng(0).normal(size=len(self.places))
        for _ in range(15):
            vector = self._hessian.times(vector / max(float(np.linalg.norm(vector)), 1e-150))
        return max(1.3 * float(np.linalg.norm(vector)), 1e-12)

    def minimise(self, coef: Array, gradient: Array, strength: float, tolerance: float) -> Array:
        """Minimise the model that has this gradient at `coef`, plus the penalty."""
        penalty, last = self._penalty.scaled(strength), np.inf
        at_origin = gradient - self._hessian.times(coef)
        formed = isinstance(self._hessian, Hessian)
        for number in range(1, _MOST_ROUNDS + 1):
            coef = self._descend(coef, at_origin, penalty, 2 if formed else 8 * number)
            dropped = formed
            while dropped:
                coef, dropped = self._newton_step(coef, at_origin, penalty)
            violation = penalty.violations(coef, at_origin + self._hessian.times(coef)).max()
            if violation <= tolerance:
                break
            if violation > last / 4:
                self._factor = None
            last = violation
        return coef

    def _descend(self, coef: Array, at_origin: Array, penalty: GroupPenalty, steps: int) -> Array:
        """Take accelerated proximal gradient steps (FISTA)."""
        ahead, step = coef, 1 / self._largest
        for number in range(steps):
            new = penalty.proximal(ahead - step * (at_origin + self._hessian.times(ahead)), step)
            coef, ahead = new, new + number / (number + 3) * (new - coef)
        return coef

    def _newton_step(
        self, coef: Array, at_origin: Array, penalty: GroupPenalty
    ) -> tuple[Array, bool]:
        """Step in the groups that aren't 0. Say whether any of them reached 0."""
        squares = penalty.sums(coef * coef)
        support = np.flatnonzero((squares > 0) | (penalty.l1 == 0))
        if self._factor is None or not np.array_equal(support, self._factor[0]):
            self._factor = None  # frees its memory first
            self._factor = support, self._factored(coef, penalty, support)
        gradient, direction = at_origin + self._hessian.times(coef), np.zeros(len(coef))
        total = (gradient + penalty.slope(coef))[support]
        lower = self._factor[1]
        direction[support] = -dtrsv(lower, dtrsv(lower, total, lower=1), lower=1, trans=1)
        # A group stops at 0 once the step has used up its length.
        inward = -penalty.sums(coef * direction) * (penalty.l1 > 0)
        reach = np.divide(squares, inward, out=np.full(len(coef), np.inf), where=inward > 0)
        first, before = min(reach.min(), 1.0), penalty.value(coef)
        longer = [size for size in (1.0, 0.5, 0.25) if size > first]
        for size in (*longer, first, first / 2, first / 8):
            new = np.where(reach <= size, 0.0, coef + size * direction)
            change = new - coef
            rise = (
                change @ (gradient + self._hessian.times(change) / 2) + penalty.value(new) - before
            )
            if rise <= ROUNDING * before:
                return new, bool((reach <= size).any())
        self._factor = None
        return coef, False

    def _factored(self, coef: Array, penalty: GroupPenalty, support: Array) -> Array:
        """Add the penalty's curvature, l1 (I - u u') / |b| + l2 I for u = b / |b|, and factor."""
        assert isinstance(self._hessian, Hessian)
        norms, groups = penalty.norms(coef)[support], penalty.groups[support]
        unit, bend = coef[support] / norms, penalty.l1[support] / norms
        matrix = self._hessian.among(support)
        rows, columns = np.nonzero(groups[:, None] == groups)
        across = (rows == columns) - unit[rows] * unit[columns]
        matrix[rows, columns] += bend[rows] * across
        diagonal = np.diag_indices_from(matrix)
        matrix[diagonal] += penalty.l2[support] + _DAMPING * (self._largest + matrix[diagonal])
        return linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0]

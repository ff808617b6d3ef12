"""The Hessian of the lasso's loss, held in whichever way makes its products cheaper.

Its block for classes k and l is X diag(w p_k ([k = l] - p_l)) X'. Each kind gives its K x p
`diagonal`, multiplies K x p vectors, and forms the upper triangle `among` marked coefficients.
"""

from itertools import combinations

import numpy as np

from multinomial.fitting.lasso.problem import Problem
from multinomial.numerics import Array

# No matrix is formed for more coefficients than this.
MOST_TO_FORM = 6000


def has_small_grams(problem: Problem, width: int) -> bool:
    """Say whether the Gram matrices of so many columns are well below the size of their rows."""
    n_classes, full_width = problem.shape
    per_column = problem.x.values.size / full_width
    return n_classes * width <= MOST_TO_FORM and n_classes * (n_classes - 1) * width <= per_column


def _by_class(marked: Array) -> tuple[list[slice], Array, Array]:
    """Return each class's span among the marked coefficients, and their classes and columns."""
    classes, columns = np.nonzero(marked)
    edges = np.searchsorted(classes, np.arange(len(marked) + 1))
    return list(map(slice, edges, edges[1:])), classes, columns


class FromRows:
    """It costs almost nothing to set up, and each product reads the rows twice."""

    def __init__(self, problem: Problem, probabilities: Array) -> None:
        self._x, self._probabilities = problem.x, probabilities
        self._expected = probabilities * problem.weights
        self._variances = self._expected * (1 - probabilities)
        self.diagonal = self._x.squares(self._variances)
        # The multiplications in a product, and for each entry of a matrix.
        self.product_cost = 2 * len(probabilities) * self._x.values.size
        self.entry_cost = len(problem.weights)

    def times(self, vector: Array) -> Array:
        change = self._x.times(vector)
        change -= np.add.reduce(self._probabilities * change)
        change *= self._expected
        return self._x.cross(change)

    def among(self, marked: Array) -> Array:
        spans, classes, columns = _by_class(marked)
        matrix = np.zeros((len(columns), len(columns)))
        for rows, run in self._x.runs():
            x = run[columns]
            left, right = x * self._expected[classes, rows], x * -self._probabilities[classes, rows]
            for own, span in enumerate(spans):
                matrix[span, span] += x[span] * self._variances[own, rows] @ x[span].T
                matrix[span, span.stop :] += left[span] @ right[span.stop :].T
        return matrix


class FromGrams:
    """The sum over pairs of classes k < l of (e_k - e_l)(e_k - e_l)' kron X diag(w p_k p_l) X'."""

    entry_cost = 0

    def __init__(self, problem: Problem, probabilities: Array) -> None:
        classes, width = np.eye(len(probabilities)), problem.shape[1]
        self._pairs = list(combinations(range(len(classes)), 2))
        self._differences = np.array([classes[one] - classes[other] for one, other in self._pairs])
        self._grams = np.zeros((len(self._pairs), width, width))
        for rows, run in problem.x.runs():
            x, roots = run * np.sqrt(problem.weights[rows]), np.sqrt(probabilities[:, rows])
            for gram, (one, other) in zip(self._grams, self._pairs, strict=True):
                scaled = x * (roots[one] * roots[other])
                gram += scaled @ scaled.T
        self.diagonal = np.abs(self._differences.T) @ self._grams.diagonal(axis1=1, axis2=2)
        self.product_cost = 2 * self._grams.size

    def times(self, vector: Array) -> Array:
        by_pair = self._differences @ vector
        return self._differences.T @ (self._grams @ by_pair[:, :, None])[:, :, 0]

    def among(self, marked: Array) -> Array:
        spans, _, columns = _by_class(marked)
        matrix = np.zeros((len(columns), len(columns)))
        for gram, (one, other) in zip(self._grams, self._pairs, strict=True):
            first, second = spans[one], spans[other]
            matrix[first, second] = -gram[columns[first]].take(columns[second], axis=1)
        for span, signs in zip(spans, self._differences.T, strict=True):
            own = self._grams[signs != 0].sum(axis=0)
            matrix[span, span] = own[columns[span]].take(columns[span], axis=1)
        return matrix


Hessian = FromRows | FromGrams

"""The Hessian of the cross-entropy in some columns: formed, or known only by its products."""

from itertools import combinations

import numpy as np

from multinomial.fitting.lasso.problem import Problem
from multinomial.numerics import Array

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

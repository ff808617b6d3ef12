"""Covariances of coefficients, kept on working columns to protect their digits."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from multinomial.numerics import Array
from multinomial.numerics.newton import cholesky, project, restrict


def invert(information: Array, null: Array | None) -> Array:
    """Invert an information matrix on the directions that are orthogonal to `null`."""
    upper = lapack.dpotri(cholesky(restrict(information, null)))[0]
    inverse = upper + np.triu(upper, 1).T
    return project(project(inverse, null).T, null)


@dataclass(frozen=True)
class Covariance:
    """The m x m covariance of coefficients against class `reference`.

    `transform` turns those coefficients into raw ones.
    """

    matrix: Array
    transform: Array
    reference: int = 0

    def _working(self, contrasts: Array) -> Array:
        free = np.delete(contrasts, self.reference, axis=1)
        working = free.reshape(-1, free.shape[2]) @ self.transform
        return working.reshape(len(contrasts), len(self.matrix))

    def of(self, contrasts: Array) -> Array:
        """Return the covariance of q x K x p contrasts of raw coefficients."""
        working = self._working(contrasts)
        return working @ self.matrix @ working.T

    def variances(self, contrasts: Array) -> Array:
        """Return the diagonal of `of`."""
        working = self._working(contrasts)
        return np.einsum("qm,qm->q", working @ self.matrix, working).clip(0)

    def _block(self, first: int, second: int) -> Array | float:
        if self.reference in (first, second):
            return 0.0
        width = self.transform.shape[1]
        row, column = (width * (k - (k > self.reference)) for k in (first, second))
        return self.matrix[row : row + width, column : column + width]

    def _against(self, baseline: int, first: int, second: int) -> Array:
        block = self._block
        return np.asarray(
            block(first, second)
            - block(first, baseline)
            - block(baseline, second)
            + block(baseline, baseline)
        )

    def _others(self, baseline: int) -> list[int]:
        n_classes = len(self.matrix) // self.transform.shape[1] + 1
        return [k for k in range(n_classes) if k != baseline]

    def coefficient_variances(self, baseline: int) -> Array:
        """Return the (K-1) x p variances of the raw coefficients against a baseline."""
        spread = [
            (self.transform @ self._against(baseline, k, k) * self.transform).sum(axis=1)
            for k in self._others(baseline)
        ]
        return np.array(spread).clip(0)

    def of_coefficients(self, baseline: int) -> Array:
        """Return the covariance of the raw coefficients, equation by equation."""
        others, transform = self._others(baseline), self.transform
        full = np.block(
            [
                [transform @ self._against(baseline, k, j) @ transform.T for j in others]
                for k in others
            ]
        )
        return (full + full.T) / 2

    def of_linear_predictors(self, x: Array) -> Array:
        """Return the K x K x n covariance of each row's linear predictors."""
        others = self._others(self.reference)
        forms = np.zeros((len(others) + 1, len(others) + 1, x.shape[1]))
        forms[np.ix_(others, others)] = quadratic_forms(self.matrix, self.transform.T @ x)
        return forms


def quadratic_forms(matrix: Array, z: Array) -> Array:
    """Return z_i' M_kl z_i for each pair of the matrix's r x r blocks and each row i."""
    width, n_rows = z.shape
    size = len(matrix) // width
    blocks = matrix.reshape(size, width, size, width)
    forms = np.empty((size, size, n_rows))
    for k in range(size):
        for j in range(k, size):
            forms[k, j] = forms[j, k] = np.einsum("pn,pn->n", blocks[k, :, j] @ z, z)
    return forms

"""Covariances of coefficients, kept on working columns to protect their digits."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from multinomial.numerics import Array
from multinomial.numerics.newton import cholesky, project, restrict


def invert(information: Array, fixed: Array | None) -> Array:
    """Invert an information matrix on the directions that are orthogonal to `fixed`."""
    # Not LAPACK's potri, which OpenBLAS spreads over threads even for a tiny matrix.
    root = lapack.dtrtri(cholesky(restrict(information, fixed)), overwrite_c=True)[0]
    return project(project(root @ root.T, fixed).T, fixed)


@dataclass(frozen=True)
class Products:
    """The gradients of J n quantities, in factored form to save memory.

    Quantity (j, i) has the K x p gradient outer(classes[j, :, i], columns[:, i]), as
    coefficients and predictions do. `classes` is J x K x n, or J x K x 1 if it is the same for
    all i. `columns` is p x n, or None for the identity.
    """

    classes: Array
    columns: Array | None


# Derivatives of q quantities in the raw coefficients: q x K x p, or factored.
Gradient: TypeAlias = Array | Products


@dataclass(frozen=True)
class Covariance:
    """The m x m covariance of working coefficients against class `reference`.

    `transform` turns those coefficients into raw ones.
    """

    matrix: Array
    transform: Array
    reference: int = 0

    def _factors(self, gradient: Products) -> tuple[Array, Array]:
        columns = self.transform.T
        columns = columns if gradient.columns is None else columns @ gradient.columns
        return np.delete(gradient.classes, self.reference, axis=1), columns

    def working(self, gradient: Gradient) -> Array:
        """Return the q x m derivatives in the working coefficients."""
        if isinstance(gradient, Products):
            classes, columns = self._factors(gradient)
            working = classes.transpose(0, 2, 1)[..., None] * columns.T[:, None]
        else:
            free = np.delete(gradient, self.reference, axis=1)
            working = free.reshape(-1, free.shape[2]) @ self.transform
        return working.reshape(-1, len(self.matrix))

    def of(self, gradient: Gradient) -> Array:
        """Return the q x q covariance of some quantities, by the delta method: G V G'."""
        if not isinstance(gradient, Products) or gradient.classes.shape[2] > 1:
            working = self.working(gradient)
            return working @ self.matrix @ working.T
        classes, columns = self._factors(gradient)

        def times_gradient(matrix: Array) -> Array:
            by_equation = matrix.reshape(len(matrix), -1, len(columns)) @ columns
            return (classes[:, :, 0] @ by_equation).reshape(len(matrix), -1)

        full = times_gradient(times_gradient(self.matrix).T)
        return (full + full.T) / 2

    def variances(self, gradient: Gradient) -> Array:
        """Return the q variances, without forming the q x q covariance."""
        if not isinstance(gradient, Products):
            working = self.working(gradient)
            return np.einsum("qm,qm->q", working @ self.matrix, working).clip(0)
        classes, columns = self._factors(gradient)
        by_column, forms = classes.transpose(2, 0, 1), quadratic_forms(self.matrix, columns)
        return (by_column @ forms.transpose(2, 0, 1) * by_column).sum(axis=2).T.ravel().clip(0)


def quadratic_forms(matrix: Array, z: Array) -> Array:
    """Return z_i' M_kl z_i for each r x r block (k, l) of M and each row i, as (K-1) x (K-1) x n.

    If M is the coefficients' covariance, this is the covariance of each row's linear
    predictors. Any axes before M's come first in the result too.
    """
    width, n_rows = z.shape
    sets, size = matrix.shape[:-2], matrix.shape[-1] // width
    forms = np.empty((*sets, size, size, n_rows))
    for k in range(size):
        below = matrix[..., k * width :, k * width : (k + 1) * width].reshape(-1, width) @ z
        forms[..., k, k:, :] = forms[..., k:, k, :] = np.einsum(
            "...pn,pn->...n", below.reshape(*sets, size - k, width, n_rows), z
        )
    return forms

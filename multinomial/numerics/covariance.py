"""Gradients in θ, and the covariances that the delta method gives them."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from multinomial.numerics import Array, as_array
from multinomial.numerics.newton import cholesky, project, restrict


def invert(information: Array, fixed: Array | None) -> Array:
    """Invert an information matrix on the directions that are orthogonal to `fixed`."""
    # Not LAPACK's potri, which OpenBLAS spreads over threads even for a tiny matrix.
    root = lapack.dtrtri(cholesky(restrict(information, fixed)), overwrite_c=True)[0]
    return project(project(root @ root.T, fixed).T, fixed)


@dataclass(frozen=True)
class Products:
    """The gradients of J n quantities, in factored form to save memory.

    Quantity (j, i) has the gradient kron(classes[j, :, i], columns[:, i]), as a multinomial
    model's coefficients and predictions do. `classes` is J x (K-1) x n, or J x (K-1) x 1 if it is
    the same for all i. `columns` is r x n.
    """

    classes: Array
    columns: Array


# The derivatives of q quantities in θ: q x m, or factored.
Gradient: TypeAlias = Array | Products


def dense(gradient: Gradient) -> Array:
    if not isinstance(gradient, Products):
        return gradient
    columns = as_array(gradient.columns)
    whole = gradient.classes.transpose(0, 2, 1)[..., None] * columns.T[:, None]
    return whole.reshape(whole.shape[0] * whole.shape[1], whole.shape[2] * whole.shape[3])


def among_all(gradient: Gradient, present: Array, count: int) -> Gradient:
    """Put the gradients of `count` quantities at some marked rows among 0s for the other rows."""
    if present.all():
        return gradient
    if isinstance(gradient, Products):
        classes, columns = (
            np.zeros((*each.shape[:-1], len(present))) for each in vars(gradient).values()
        )
        classes[..., present], columns[:, present] = gradient.classes, gradient.columns
        return Products(classes, columns)
    whole = np.zeros((count * len(present), gradient.shape[1]))
    whole[np.tile(present, count)] = gradient
    return whole


def lengths_of(gradient: Gradient) -> Array:
    if not isinstance(gradient, Products):
        return np.linalg.norm(gradient, axis=1)
    classes, columns = gradient.classes, as_array(gradient.columns)
    return (np.linalg.norm(classes, axis=1) * np.linalg.norm(columns, axis=0)).ravel()


def times(gradient: Gradient, matrix: Array) -> Array:
    """Return G M, for an m x d matrix."""
    if not isinstance(gradient, Products) or gradient.classes.shape[2] > 1:
        return dense(gradient) @ matrix
    classes, columns = gradient.classes[:, :, 0], gradient.columns
    by_equation = columns.T @ matrix.reshape(classes.shape[1], len(columns), matrix.shape[1])
    return np.tensordot(classes, by_equation, 1).reshape(-1, matrix.shape[1])


def delta_covariance(gradient: Gradient, covariance: Array) -> Array:
    """Return the q x q covariance of some quantities: G V G'."""
    found = times(gradient, times(gradient, covariance).T)
    return (found + found.T) / 2


def delta_variances(gradient: Gradient, covariance: Array) -> Array:
    """Return the q variances, without forming the q x q covariance."""
    if not isinstance(gradient, Products):
        return np.einsum("qm,qm->q", gradient @ covariance, gradient).clip(0)
    by_column = gradient.classes.transpose(2, 0, 1)
    forms = quadratic_forms(covariance, gradient.columns).transpose(2, 0, 1)
    return (by_column @ forms * by_column).sum(axis=2).T.ravel().clip(0)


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

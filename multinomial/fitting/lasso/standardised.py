"""Columns with mean 0 and variance 1, which stay sparse if they were."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from multinomial.numerics import Array
from multinomial.numerics.columns import Columns

_FLOATS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Standardised:
    """A p x n design. If `values` is sparse, each column's `shift` has yet to be subtracted."""

    values: Any
    shift: Array | None = None

    def take(self, columns: Array) -> "Standardised":
        shift = None if self.shift is None else self.shift[columns]
        return Standardised(self.values[columns], shift)

    def times(self, coef: Array) -> Array:
        """Multiply K x p coefficients into K x n values."""
        if self.shift is None:
            return coef @ self.values
        return np.subtract(coef @ self.values, (coef @ self.shift)[:, None], order="C")

    def cross(self, values: Array) -> Array:
        """Multiply K x n values into K x p sums over the rows."""
        if self.shift is None:
            return values @ self.values.T
        shifts = np.outer(values.sum(axis=1), self.shift)
        return np.subtract((self.values @ values.T).T, shifts, order="C")

    def squares(self, weights: Array) -> Array:
        """Return the K x p sums of the columns' squares, for K x n weights."""
        sums = Standardised(self.values**2).cross(weights)
        if self.shift is None:
            return sums
        # With x = v - shift, x^2 = v^2 - shift (2 x + shift).
        shifts = np.outer(weights.sum(axis=1), self.shift)
        return sums - self.shift * (2 * self.cross(weights) + shifts)

    def dense(self, rows: slice = slice(None)) -> Array:
        part = self.values[:, rows]
        return part if self.shift is None else part.toarray() - self.shift[:, None]

    def runs(self) -> Iterator[tuple[slice, Array]]:
        """Yield a few rows at a time, densely."""
        width, n_rows = self.values.shape
        size = max(_FLOATS_AT_ONCE // width, 256)
        for rows in (slice(start, start + size) for start in range(0, n_rows, size)):
            yield rows, self.dense(rows)


def standardise(x: Columns, weights: Array, intercept_at: int) -> tuple[Standardised, Array, Array]:
    """Also return the means and scales. A column that doesn't vary becomes 0.

    To save memory, the dense columns of `x` are overwritten.
    """
    if x.sparse is None:
        return Standardised(x.dense), *_in_place(x.dense, weights, intercept_at)
    # Subtracting a mean after a product costs digits only in a column that is mostly filled.
    by_column = x.sparse.T.tocsr()
    filled = (by_column != 0) @ weights
    full, is_sparse = filled > 0.5, x.is_sparse.copy()
    is_sparse[x.is_sparse] = ~full
    dense = x.select(~is_sparse).to_array()
    means, scales = np.zeros(x.width), np.zeros(x.width)
    place = int(np.count_nonzero(~is_sparse[:intercept_at]))
    means[~is_sparse], scales[~is_sparse] = _in_place(dense, weights, place)
    by_column = by_column[~full]
    means[is_sparse] = by_column @ weights
    deviations = np.sqrt(by_column**2 @ weights - means[is_sparse] ** 2)
    scales[is_sparse] = 1 / np.where(deviations > 0, deviations, np.inf)
    by_column.data = by_column.data * np.repeat(scales[is_sparse], np.diff(by_column.indptr))
    stacked = sparse.vstack([sparse.csr_array(dense), by_column], format="csr")
    order = np.argsort(np.argsort(is_sparse, kind="stable"))
    return Standardised(stacked[order], means * scales * is_sparse), means, scales


def _in_place(x: Array, weights: Array, intercept_at: int) -> tuple[Array, Array]:
    varies = np.ptp(x, axis=1) > 1e-14 * np.abs(x[:, 0])
    means = x @ weights
    means[intercept_at] = 0
    x -= means[:, None]
    varies[intercept_at] = True
    deviations = np.sqrt(np.einsum("pn,pn,n->p", x, x, weights))
    scales = np.divide(1, deviations, out=np.zeros(len(x)), where=varies)
    x *= scales[:, None]
    return means, scales

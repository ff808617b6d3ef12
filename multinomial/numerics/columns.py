"""A block of the design matrix, and the products that solvers need from it.

Sums over rows use np.dot, because @ keeps the GIL when its result is small.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from multinomial.numerics import Array, as_array, as_slice

_CACHE_FLOATS = 2**17


@dataclass(frozen=True)
class Columns:
    """A p x n design. A sparse `exog` and large factors' dummies are kept apart, as sparse.

    `sparse` is n x s, by rows, and `is_sparse` marks its places among the p columns.
    """

    dense: Array
    sparse: Any = None
    is_sparse: Any = None

    @property
    def width(self) -> int:
        return len(self.dense if self.sparse is None else self.is_sparse)

    @property
    def n_floats(self) -> int:
        return self.width * self.dense.shape[1]

    @cached_property
    def _places(self) -> list[Array | slice]:
        """The places of the dense and the sparse columns."""
        return [as_slice(np.flatnonzero(marked)) for marked in (~self.is_sparse, self.is_sparse)]

    @cached_property
    def _transposed(self) -> Any:
        return self.sparse.T

    def times(self, coef: Array) -> Array:
        """Multiply E x p coefficients into E x n values."""
        if self.sparse is None:
            return coef @ self.dense
        dense, sparse = self._places
        values = np.dot(coef[:, dense], self.dense)
        values += _sparse_times(self.sparse, coef[:, sparse])
        return values

    def cross(self, values: Array) -> Array:
        """Multiply E x n values into E x p sums over the rows."""
        if self.sparse is None:
            return np.dot(values, self.dense.T)
        dense, sparse = self._places
        sums = np.empty((len(values), self.width), np.result_type(values, self.dense))
        sums[:, dense] = np.dot(values, self.dense.T)
        sums[:, sparse] = _sparse_times(self._transposed, values)
        return sums

    def grams(self, weights: Array) -> Array:
        """Return X diag(w) X' for each of E rows of weights, as E x p x p."""
        if self.sparse is None:
            return _dense_grams(self.dense, weights)
        dense, sparse = np.flatnonzero(~self.is_sparse), np.flatnonzero(self.is_sparse)
        grams = np.zeros((len(weights), self.width, self.width))
        grams[:, dense[:, None], dense] = _dense_grams(self.dense, weights)
        entries = np.diff(self.sparse.indptr)
        by_column = self.sparse.T.tocsr()
        dense_by_row = np.ascontiguousarray(self.dense.T)
        for gram, weight in zip(grams, weights, strict=True):
            weighted = self.sparse.copy()
            weighted.data *= np.repeat(weight, entries)
            mixed = weighted.T @ dense_by_row
            gram[sparse[:, None], dense] = mixed
            gram[dense[:, None], sparse] = mixed.T
            pairs = (by_column @ weighted).tocoo()
            gram[sparse[pairs.row], sparse[pairs.col]] = pairs.data
        return grams

    def norms(self) -> Array:
        """Return the length of each row of data."""
        squares = np.einsum("pn,pn->n", self.dense, self.dense)
        if self.sparse is not None:
            squares += self.sparse.power(2).sum(axis=1)
        return np.sqrt(squares)

    def take(self, rows: Array) -> "Columns":
        """Keep the given rows of data."""
        sparse = None if self.sparse is None else self.sparse[rows]
        return Columns(self.dense.take(rows, axis=1), sparse, self.is_sparse)

    @staticmethod
    def joined(parts: Sequence["Columns"]) -> "Columns":
        """Join the rows of several, as dense columns."""
        return Columns(np.hstack([part.to_array() for part in parts]))

    def select(self, keep: Array) -> "Columns":
        """Keep the columns of a boolean mask."""
        if self.sparse is None:
            return Columns(self.dense[keep])
        return Columns(
            self.dense[keep[~self.is_sparse]],
            self.sparse[:, np.flatnonzero(keep[self.is_sparse])],
            self.is_sparse[keep],
        )

    def sparse_only(self, chosen: Array) -> "Columns":
        """Make dense all the sparse columns but some."""
        if np.array_equal(chosen, self.is_sparse):
            return self
        return Columns(self.select(~chosen).to_array(), self.select(chosen).sparse, chosen)

    def scaled(self, weights: Array) -> "Columns":
        """Multiply each row of data by its weight."""
        sparse = None if self.sparse is None else self.sparse.multiply(weights[:, None]).tocsr()
        return Columns(self.dense * weights, sparse, self.is_sparse)

    def squared(self) -> "Columns":
        sparse = None if self.sparse is None else self.sparse.power(2)
        return Columns(self.dense**2, sparse, self.is_sparse)

    def shifted(self, shift: Array) -> "Columns":
        """Subtract a number from each dense column."""
        dense_shift = shift if self.sparse is None else shift[~self.is_sparse]
        return replace(self, dense=self.dense - dense_shift[:, None])

    def _shifted_runs(self, shift: Array) -> Iterator[tuple[slice, Array]]:
        """Yield runs of the dense columns less `shift`, all in one small buffer."""
        n_rows = self.dense.shape[1]
        step = max(2048, -(-n_rows // 4))
        buffer = np.empty((self.width, min(step, n_rows)))
        for rows in (slice(start, start + step) for start in range(0, n_rows, step)):
            part = self.dense[:, rows]
            yield rows, np.subtract(part, shift[:, None], out=buffer[:, : part.shape[1]])

    def shifted_times(self, shift: Array, coef: Array) -> Array:
        """Return `shifted(shift).times(coef)`."""
        if self.sparse is not None:
            return self.shifted(shift).times(coef)
        values = np.empty((len(coef), self.dense.shape[1]))
        for rows, run in self._shifted_runs(shift):
            np.matmul(coef, run, out=values[:, rows])
        return values

    def shifted_gram(self, shift: Array, weights: Array) -> Array:
        """Return the Gram matrix of `shifted(shift)`, for weights of 0 or more."""
        if self.sparse is not None:
            return self.shifted(shift).grams(weights[None])[0]
        gram, roots = np.zeros((self.width, self.width)), np.sqrt(weights)
        for rows, run in self._shifted_runs(shift):
            run *= roots[rows]
            gram += np.dot(run, run.T)
        return gram

    def by_cell(self, columns: Array) -> Array:
        """Return some columns as q x 1 x n: all of a row's classes have the same values."""
        return self.to_array()[columns, None]

    def moved(self, columns: Array, change: Array) -> "Columns":
        dense = self.to_array().copy()
        dense[columns] += change
        return Columns(dense)

    def to_array(self) -> Array:
        if self.sparse is None:
            return self.dense
        made_dense = as_array(self.sparse.T)
        full = np.empty((self.width, self.dense.shape[1]))
        full[~self.is_sparse] = self.dense
        full[self.is_sparse] = made_dense
        return full


def _sparse_times(matrix: Any, vectors: Array) -> Array:
    """Multiply an m x s sparse matrix by E x s vectors, into E x m."""
    count = len(vectors)
    # SciPy's loop over the vectors is slow for a few, and quickest for a multiple of 4.
    if 0 < count < 4:
        return np.array([matrix @ each for each in vectors])
    padded = np.zeros((matrix.shape[1], count + -count % (16 // vectors.itemsize)), vectors.dtype)
    padded[:, :count] = vectors.T
    return (matrix @ padded)[:, :count].T


def _dense_grams(x: Array, weights: Array) -> Array:
    # With many sets of weights, it is quicker to form each product of two columns once than to
    # take a symmetric matrix product (BLAS's syrk) for each set.
    if len(weights) >= 3 + len(x) / 3 and 0 < len(x) <= 128:
        return _grams_from_column_products(x, weights)
    grams = np.zeros((len(weights), len(x), len(x)))
    step = max(2048, _CACHE_FLOATS // max(2 * len(x), 1))
    for gram, weight in zip(grams, weights, strict=True):
        if weight.min(initial=0) < 0:
            gram += np.dot(x * weight, x.T)
            continue
        root = np.sqrt(weight)
        for start in range(0, x.shape[1], step):
            scaled = x[:, start : start + step] * root[start : start + step]
            gram += np.dot(scaled, scaled.T)  # NumPy sees the symmetry and calls syrk
    return grams


def _grams_from_column_products(x: Array, weights: Array) -> Array:
    """Return X diag(w) X' for each w, as one matrix product of the weights with every x_j x_k.

    Pairing column j with j + lag (mod p), for lags up to p / 2, covers every pair in one NumPy
    call. Looping over a triangle would take p calls.
    """
    width, n_rows = x.shape
    lags = width // 2 + 1
    wrapped = np.concatenate([x, x[: lags - 1]])
    lagged = sliding_window_view(wrapped, width, axis=0).transpose(0, 2, 1)
    step = max(256, 2 * _CACHE_FLOATS // (lags * width))
    sums = np.zeros((lags * width, len(weights)))
    buffer = np.empty(lags * width * step)
    for start in range(0, n_rows, step):
        rows = slice(start, min(start + step, n_rows))
        products = buffer[: lags * width * (rows.stop - start)].reshape(lags, width, -1)
        np.multiply(lagged[:, :, rows], x[:, rows], out=products)
        sums += products.reshape(lags * width, -1) @ weights[:, rows].T
    first = np.tile(np.arange(width), lags)
    second = (first + np.repeat(np.arange(lags), width)) % width
    grams = np.empty((len(weights), width, width))
    grams[:, first, second] = grams[:, second, first] = sums.T
    return grams


@cache
def pairs(size: int, diagonal: bool) -> tuple[Array, Array]:
    """List the pairs (k, l) with k < l, or with k <= l."""
    first, second = np.triu_indices(size, 0 if diagonal else 1)
    return first, second


def from_pairs(grams: Array, size: int, diagonal: bool) -> Array:
    """Lay the Gram matrices of `pairs` out as a symmetric size x p x size x p array."""
    first, second = pairs(size, diagonal)
    width = grams.shape[1]
    full = np.zeros((size, width, size, width))
    full[first, :, second, :] = full[second, :, first, :] = grams
    return full


@dataclass(frozen=True)
class CaseColumns:
    """The design of n cases: s x K x n values by alternative, and the columns of the cases.

    Before a predictor sorts them, both have every column, `of_cases` has the values of each case's
    first alternative, and those that aren't `present` repeat them. If new alternatives follow the
    fitted ones, `like` has for each of them all the fitted one whose parameters it takes.
    """

    varying: Array
    of_cases: Columns
    present: Array | None = None
    like: Array | None = None
    sparse = None

    @property
    def n_floats(self) -> int:
        return self.varying.size + self.of_cases.n_floats

    def take(self, cases: Array) -> "CaseColumns":
        present = None if self.present is None else self.present[:, cases]
        varying = self.varying.take(cases, axis=2)
        return CaseColumns(varying, self.of_cases.take(cases), present, self.like)

    def by_cell(self, columns: Array) -> Array:
        return self.varying[columns]

    def moved(self, columns: Array, change: Array) -> "CaseColumns":
        """Add a q x K x n change to some columns, before a predictor has sorted them."""
        present, varying = np.asarray(self.present), self.varying.copy()
        of_first = np.take_along_axis(change, present.argmax(axis=0)[None, None], 1)
        varying[columns] += np.where(present, change, of_first)
        return replace(self, varying=varying, of_cases=self.of_cases.moved(columns, of_first[:, 0]))

    def norms(self) -> Array:
        squares = np.einsum("skn,skn->n", self.varying, self.varying)
        return np.sqrt(squares + self.of_cases.norms() ** 2)

    @staticmethod
    def joined(parts: Sequence["CaseColumns"]) -> "CaseColumns":
        varying = np.concatenate([part.varying for part in parts], axis=2)
        masks = [part.present for part in parts if part.present is not None]
        of_cases = Columns.joined([part.of_cases for part in parts])
        return CaseColumns(varying, of_cases, np.hstack(masks) if masks else None)

"""Working columns: the design centred and whitened, less its collinear columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from multinomial.errors import MultinomialError
from multinomial.numerics import Array, as_array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.rows import Block

# A column is aliased if its residual on the earlier columns is less than this share of its
# length, as in R's glm.
_ALIASED = 1e-11
# X X' holds squares, so it loses half the digits. A squared residual below this share of the
# column's squared length is computed again from the rows.
_DOUBTFUL = 1e-8
# Dummies stay sparse, and so unwhitened, up to this condition number. The relative error of a
# standard error is about its square times the machine epsilon.
_WORST_SPARSE_CONDITION = 3e3


@dataclass(frozen=True)
class Basis:
    """The map from p design columns x to r working columns z = centred' (x - shift).

    `centred` is p x r, and `kept` marks the columns that aren't aliased. Each column a of
    `aliases` is a collinearity: a'x = 0 in every row. `constant` is the c with c'z = 1 in every
    row, if there is one. The columns that stay sparse are only scaled, and for a sparse `exog`,
    `centred` is sparse itself.
    """

    shift: Array
    centred: Array
    kept: Array
    aliases: Array
    constant: Array | None
    is_sparse: Array | None = None

    @property
    def width(self) -> int:
        return self.centred.shape[1]

    @classmethod
    def of_columns(cls, selector: Array, constant: Array | None = None) -> "Basis":
        """Return the basis whose working columns are the p x r `picks` of the raw ones."""
        size = selector.shape[0]
        return cls(np.zeros(size), selector, np.ones(size, bool), np.empty((size, 0)), constant)

    @cached_property
    def transform(self) -> Array:
        """The p x r matrix that turns working coefficients into raw ones."""
        return _uncentred(self.centred, self.shift)

    def to_working(self, raw: Array) -> Array:
        """Turn p x s raw coefficients into the r x s working ones that give the same values."""
        on_kept = (raw - self.aliases @ raw[~self.kept])[self.kept]
        return np.linalg.solve(self.transform[self.kept], on_kept)

    def nearest(self, raw: Array) -> Array:
        """Return the working coefficients that come nearest to giving p x s raw ones."""
        if not sparse.issparse(self.centred):
            return linalg.lstsq(self.transform, raw)[0]
        from scipy.sparse.linalg import splu

        return splu(self.transform).solve(raw)

    @cached_property
    def collinearities(self) -> Array:
        """`aliases`, without the rounding error on columns that take no part."""
        return self.aliases * self._breaks(np.eye(len(self.kept))).T

    def outside_span(self, x: Array) -> Array:
        """Mark the rows of a p x n design that break a collinearity of the fitted one."""
        return np.logical_or.reduce(self._breaks(x))

    def _breaks(self, x: Array) -> Array:
        """Mark, for each collinearity a and each row x, whether a'x differs from 0."""
        aliases = self.aliases
        # Rounding gives unrelated columns tiny weights in a, so the tolerance allows for those.
        typical = 1 / np.abs(self.centred).max(axis=1, initial=0).clip(1e-300)
        typical[~self.kept] = 0
        reach = np.abs(aliases).T
        traces = 1e-10 * (reach @ typical)[:, None] * x.any(axis=0)
        return np.abs(aliases.T @ x) > 1e-9 * (reach @ np.abs(x)) + traces

    def apply(self, x: Columns) -> Columns:
        """Turn design columns into working columns."""
        if self.is_sparse is None or x.sparse is None:
            return Columns(x.shifted_times(self.shift, self.centred.T))
        x, working = x.sparse_only(self.is_sparse).shifted(self.shift), self.is_sparse[self.kept]
        dense = as_array(self.centred[np.ix_(~self.is_sparse, ~working)]).T @ x.dense
        if not working.any():
            return Columns(dense)
        scaled = (x if self.kept.all() else x.select(self.kept)).sparse.copy()
        scales = self.centred[np.flatnonzero(self.kept & self.is_sparse), np.flatnonzero(working)]
        scaled.data *= scales[scaled.indices]
        return Columns(dense, scaled, working)


def _uncentred(vectors: Array, shift: Array) -> Array:
    """Turn coefficients on x - shift into ones on x, by adjusting the intercept."""
    if sparse.issparse(vectors):
        first = sparse.eye_array(len(shift), 1)
        return (vectors - first @ sparse.csr_array((shift @ vectors)[None])).tocsc()
    raw = vectors.copy()
    raw[:1] -= shift @ vectors
    return raw


@dataclass(frozen=True)
class Moments:
    """Weighted sums of the columns less `shift`, and of their products."""

    shift: Array
    weight: float
    sums: Array
    gram: Array
    is_sparse: Array | None

    @classmethod
    def of(cls, rows: Blocks[Block], intercept: bool) -> "Moments":
        """Take the moments about the means if column 0 is an intercept, else about 0."""

        def moments(block: Block) -> Moments:
            x, weights = block.x, block.totals[None]
            weight = float(weights.sum())
            shift = np.zeros(x.width)
            if intercept:
                shift[1:] = x.cross(weights)[0, 1:] / weight
                if x.sparse is not None:
                    shift[x.is_sparse] = 0
            with np.errstate(over="ignore", invalid="ignore"):
                gram = x.shifted_gram(shift, block.totals)
            sums = gram[0] if intercept else x.cross(weights)[0]
            return cls(shift, weight, sums, gram, x.is_sparse)

        total = rows.sum(moments, cls._merge)
        _check_squares(total.gram)
        return total

    def _merge(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        shift = self.shift + (other.shift - self.shift) * (other.weight / weight)
        left, right = self._about(shift), other._about(shift)
        return replace(
            left, weight=weight, sums=left.sums + right.sums, gram=left.gram + right.gram
        )

    def _about(self, shift: Array) -> "Moments":
        """Return the same moments about another shift."""
        move = self.shift - shift
        cross = np.outer(move, self.sums + self.weight / 2 * move)
        sums = self.sums + self.weight * move
        return replace(self, shift=shift, sums=sums, gram=self.gram + cross + cross.T)


def column_squares(rows: Blocks[Block], intercept: bool) -> tuple[Array, Array]:
    """Return the diagonal of `Moments.gram`, and each column's share of rows with an entry."""

    def of_sparse(block: Block) -> tuple[Array, Array, int]:
        part, n_rows = block.x.sparse, len(block.totals)
        with np.errstate(over="ignore"):
            squares = block.totals @ part.power(2)
        return squares, np.bincount(part.indices, minlength=part.shape[1]), n_rows

    is_sparse = rows.sum(lambda block: block.x.is_sparse, lambda first, _: first)
    if is_sparse is None:
        squares = Moments.of(rows, intercept).gram.diagonal()
        return squares, np.ones(len(squares))
    squares, filled = np.ones((2, len(is_sparse)))
    squares[is_sparse], entries, n_rows = rows.sum(of_sparse)
    _check_squares(squares)
    filled[is_sparse] = entries / n_rows
    dense = rows.map(lambda block: replace(block, x=Columns(block.x.dense)))
    squares[~is_sparse] = Moments.of(dense, intercept).gram.diagonal()
    return squares, filled


def _check_squares(squares: Array) -> None:
    if not np.isfinite(squares).all():
        raise MultinomialError("A predictor is too large to square. Rescale it.")


def whiten(rows: Blocks[Block], intercept: bool) -> Basis:
    """Find working columns with unit variance and no correlation.

    A column that earlier ones determine is left out. Sparse columns stay sparse if they can.
    """
    moments = Moments.of(rows, intercept)
    everything = np.ones(len(moments.shift), bool)
    full, kept = _orthonormalise(rows, moments, everything)
    aliases = _uncentred(full[:, ~kept], moments.shift)
    aliases = linalg.solve_triangular(aliases[~kept], aliases.T, "T").T if aliases.size else aliases
    centred = full[:, kept]
    constant: Any = centred.T @ moments.sums / moments.weight
    if constant @ constant < 1 - 1e-10:
        constant = None
    basis = Basis(moments.shift, centred, kept, aliases, constant)
    return basis if moments.is_sparse is None else _kept_sparse(basis, rows, moments)


def _kept_sparse(whole: Basis, rows: Blocks[Block], moments: Moments) -> Basis:
    """Whiten the dense columns and only scale the sparse ones, if that is well conditioned."""
    assert moments.is_sparse is not None
    kept, dense = whole.kept, whole.kept & ~moments.is_sparse
    whitened = _orthonormalise(rows, moments, dense)[0] if dense.any() else 0
    scales = np.sqrt(moments.weight / np.maximum(moments.gram.diagonal(), 1e-300))
    partial = np.where(moments.is_sparse, np.diag(scales), whitened)[:, kept]
    to_whitened = linalg.solve_triangular(partial[kept], whole.centred[kept])
    if np.abs(to_whitened).max() > _WORST_SPARSE_CONDITION:
        return whole
    constant = None if whole.constant is None else to_whitened @ whole.constant
    return replace(whole, centred=partial, constant=constant, is_sparse=moments.is_sparse)


def _orthonormalise(rows: Blocks[Block], moments: Moments, chosen: Array) -> tuple[Array, Array]:
    """Orthonormalise the chosen columns in order, from their Gram matrix (Cholesky QR).

    Returns p x p combinations of the columns, and a mask of those with unit length. The others
    are 0 in every row: their columns are aliased. If a residual is too small to judge from the
    Gram matrix, the combinations are evaluated on the rows and the step is repeated.
    """
    gram = moments.gram / moments.weight
    lengths = np.sqrt(gram.diagonal() + moments.shift**2)
    combinations = np.eye(len(gram))
    kept = chosen & (gram.diagonal() > (_ALIASED * lengths) ** 2)
    constant = chosen & ~kept
    combinations[0, constant] -= moments.sums[constant] / moments.weight
    for _ in range(4):
        step, doubtful = _gram_schmidt(gram[kept][:, kept])
        combinations[:, kept] = combinations[:, kept] @ step
        if not doubtful:
            break
        gram = _measure(rows, moments, combinations)
        size = np.sqrt(gram.diagonal())
        rounding = 1e-13 * (lengths @ np.abs(combinations))
        tolerance = _ALIASED * lengths * np.abs(combinations.diagonal())
        kept &= size > np.maximum(tolerance, rounding)
    if combinations[chosen & ~kept][:, kept].any():
        # An aliased column entered the combinations of later ones, so start again without it.
        combinations[:, kept] = _orthonormalise(rows, moments, kept)[0][:, kept]
    return combinations, kept


def _measure(rows: Blocks[Block], moments: Moments, combinations: Array) -> Array:
    """Return the mean products of some combinations of the columns, computed from the rows."""

    def gram(block: Block) -> Array:
        formed = Columns(block.x.shifted_times(moments.shift, combinations.T))
        return formed.grams(block.totals[None])[0]

    return rows.sum(gram) / moments.weight


def _gram_schmidt(gram: Array) -> tuple[Array, bool]:
    """Return a triangular T with T' gram T = I, and whether any residual was too small to trust.

    Such a residual is left unscaled, and later columns don't use it.
    """
    if not len(gram):
        return gram, False
    factor, failed = lapack.dpotrf(gram)
    if not failed and (factor.diagonal() ** 2 > _DOUBTFUL * gram.diagonal()).all():
        return lapack.dtrtri(factor)[0], False
    lower = np.zeros_like(gram)
    for j in range(len(gram)):
        residual = gram[j:, j] - lower[j:, :j] @ lower[j, :j]
        if residual[0] > _DOUBTFUL * gram[j, j]:
            lower[j:, j] = residual / np.sqrt(residual[0])
    doubtful = np.flatnonzero(lower.diagonal() == 0)
    lower[doubtful, doubtful] = 1
    return lapack.dtrtri(lower.T)[0], True

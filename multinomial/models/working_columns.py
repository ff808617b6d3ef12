"""Finding the working columns of a design, with or without a ridge penalty."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from multinomial.errors import MultinomialError
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis, Moments, column_squares, whiten
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.newton import cholesky
from multinomial.numerics.rows import Block, join


def basis_of(
    rows: Blocks[Block], intercept_at: int | None, ridge: float, in_span: bool = False
) -> Basis:
    if ridge:
        return _ridge_basis(rows, intercept_at, ridge, in_span)
    return whiten(rows, intercept_at == 0)


def design_basis(
    rows: Blocks[Block], intercept_at: int | None, ridge: float, in_span: bool = False
) -> Basis:
    basis = basis_of(rows, intercept_at, ridge, in_span)
    if not basis.width:
        raise MultinomialError("Every column of the design is 0: there is nothing to fit.")
    return basis


# A typical p (1 - p) at the optimum. It sets the working columns, so it affects only the speed.
_TYPICAL_VARIANCE = 0.03
# A sparse column with entries in this share of the rows is whitened with the dense ones, unless
# there are too many such.
_WELL_FILLED, _MOST_WHITENED = 0.3, 2000


def sparse_basis(rows: Blocks[Block], intercept_at: int | None, strength: float) -> Basis:
    """Find ridge's working columns for a sparse `exog`, in memory that goes with its entries."""
    squares, filled = column_squares(rows, intercept_at == 0)
    weight = rows.sum(lambda block: block.totals.sum())
    width, is_sparse = len(filled), filled < _WELL_FILLED
    if np.count_nonzero(~is_sparse) > _MOST_WHITENED:
        is_sparse = np.arange(width) != intercept_at
    dense, scaled = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
    shift, constant = np.zeros(width), None
    scales = np.sqrt(weight / (squares[scaled] + strength / _TYPICAL_VARIANCE))
    centred = sparse.csc_array((scales, (scaled, scaled)), (width, width))
    if len(dense):
        at = None if intercept_at is None else int(np.searchsorted(dense, intercept_at))
        part = rows.map(lambda b: replace(b, x=Columns(b.x.select(~is_sparse).to_array()))).cache()
        inner = _ridge_basis(part, at, strength, False)
        place = sparse.eye_array(width, format="csc")[:, dense]
        centred += (
            place @ sparse.csc_array(inner.transform if intercept_at else inner.centred) @ place.T
        )
        shift = place @ inner.shift * (not intercept_at)
        constant = None if inner.constant is None else place @ inner.constant
    return Basis(shift, centred, np.ones(width, bool), np.empty((width, 0)), constant, is_sparse)


def _ridge_basis(
    rows: Blocks[Block], intercept_at: int | None, strength: float, in_span: bool
) -> Basis:
    """Find working columns that whiten X X' + strength / v, where v is a typical p (1 - p).

    The penalty identifies every column, so none is aliased. With fewer rows than columns, a
    solution that is `in_span` of the rows needs only that span.
    """
    intercept, span = intercept_at is not None, None
    if in_span and isinstance(rows, LocalBlocks):
        span = _row_span(join(rows.gather()).x.dense, intercept_at)
    elif intercept_at:
        span = np.roll(np.eye(rows.sum(lambda block: block.x.width, max)), -intercept_at, axis=1)
    if span is not None:
        rows = rows.map(lambda block: replace(block, x=Columns(block.x.times(span.T))))
    moments = Moments.of(rows, intercept)
    gram = moments.gram.copy()
    penalised = np.arange(int(intercept), len(gram))
    gram[penalised, penalised] += strength / _TYPICAL_VARIANCE
    if moments.is_sparse is not None:
        apart = moments.is_sparse | moments.is_sparse[:, None]
        gram[apart & ~np.eye(len(gram), dtype=bool)] = 0
    gram *= (1 + 1e-10 * np.eye(len(gram))) / moments.weight
    centred = lapack.dtrtri(cholesky(gram))[0]
    constant = np.eye(len(gram))[0] / centred[0, 0] if intercept else None
    width = len(gram if span is None else span)
    kept, no_aliases = np.ones(width, bool), np.empty((width, 0))
    basis = Basis(moments.shift, centred, kept, no_aliases, constant, moments.is_sparse)
    if span is None:
        return basis
    return replace(basis, shift=np.zeros(width), centred=span @ basis.transform)


def _row_span(x: Array, intercept_at: int | None) -> Array:
    """Return orthonormal columns that span the rows, the intercept's first."""
    if intercept_at is None:
        return linalg.qr(x, mode="economic")[0]
    span = linalg.qr(np.delete(x, intercept_at, axis=0), mode="economic")[0]
    return np.insert(np.pad(span, [(0, 0), (1, 0)]), intercept_at, np.eye(1, span.shape[1] + 1), 0)

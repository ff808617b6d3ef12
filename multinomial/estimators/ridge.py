"""Ridge: the most probable coefficients under a Gaussian prior on the softmax weights."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from multinomial.estimators.conjugate import HessianFree
from multinomial.estimators.maximum import Penalised
from multinomial.families.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis, Moments
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.covariance import invert
from multinomial.numerics.newton import Objective, Optimum, cholesky
from multinomial.numerics.rows import Block, join
from multinomial.numerics.solution import Solution

# With more coefficients than this, conjugate gradients are quicker than forming the Hessian.
_MOST_TO_FACTOR = 300
# A typical p (1 - p) at the optimum. It sets the working columns, so it affects only the speed.
_TYPICAL_VARIANCE = 0.03


def ridge_basis(
    rows: Blocks[Block], intercept_at: int | None, strength: float, shape: tuple[int, int]
) -> Basis:
    """Find working columns that whiten X X' + strength / v, where v is a typical p (1 - p).

    The penalty identifies every column, so none is aliased. If the design's `shape` has fewer
    rows than columns, the solution lies in the span of the rows, and only that span is kept.
    """
    intercept, span = intercept_at is not None, None
    if shape[0] < shape[1] and isinstance(rows, LocalBlocks):
        span = _row_span(join(rows.gather()).x.dense, intercept_at)
    elif intercept_at:
        span = np.roll(np.eye(shape[1]), -intercept_at, axis=1)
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
    kept, no_aliases = np.ones(shape[1], bool), np.empty((shape[1], 0))
    basis = Basis(moments.shift, centred, kept, no_aliases, constant, moments.is_sparse)
    if span is None:
        return basis
    return replace(basis, shift=np.zeros(shape[1]), centred=span @ basis.transform)


def _row_span(x: Array, intercept_at: int | None) -> Array:
    """Return orthonormal columns that span the rows, the intercept's first."""
    if intercept_at is None:
        return linalg.qr(x, mode="economic")[0]
    span = linalg.qr(np.delete(x, intercept_at, axis=0), mode="economic")[0]
    return np.insert(np.pad(span, [(0, 0), (1, 0)]), intercept_at, np.eye(1, span.shape[1] + 1), 0)


def ridge_penalty(
    likelihood: Likelihood, basis: Basis, intercept_at: int | None, strength: float
) -> Penalised:
    """Penalise by strength / 2 times sum_k |b_k - mean(b)|^2, over the K classes' slopes b_k.

    With two classes the sum is replaced by |b_1 - b_0|^2, as in scikit-learn.
    """
    n_classes = likelihood.n_classes
    classes = np.eye(n_classes - 1) - (1 / n_classes if n_classes > 2 else 0)
    slopes = basis.centred if intercept_at is None else np.delete(basis.centred, intercept_at, 0)
    return Penalised(likelihood, classes, strength * (slopes.T @ slopes))


def newton_objective(penalised: Penalised, likelihood: Likelihood) -> Objective:
    """Choose between factoring the Hessian and conjugate gradients."""
    if likelihood.size <= _MOST_TO_FACTOR or not likelihood.n_local_rows:
        return penalised
    return HessianFree(penalised, likelihood)


def ridge_solution(optimum: Optimum, basis: Basis, penalised: Penalised) -> Solution:
    """Describe a penalised optimum. It has no covariance."""
    coef, value = optimum.coef, optimum.point.value
    llf = penalised.objective.at(coef, curvature=False).value
    return Solution(basis, basis.to_raw(coef), coef, llf, value, None, optimum.history)


def effective_df(penalised: Penalised, coef: Array) -> float:
    """Return the trace of (I + S)^-1 I, for information I and penalty S: m - tr((I + S)^-1 S)."""
    inverse = invert(penalised.at(coef, curvature=True).curvature, None)
    by_class = inverse.reshape((len(penalised.classes), len(penalised.columns)) * 2)
    traces = np.einsum("kilj,ij->kl", by_class, penalised.columns)
    return float(len(coef) - np.vdot(traces, penalised.classes))

"""Ridge: the most probable coefficients under a Gaussian prior on the softmax weights."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from multinomial.core import Array
from multinomial.core.basis import Basis, Moments
from multinomial.core.blocks import Blocks, LocalBlocks
from multinomial.core.columns import Columns
from multinomial.core.conjugate import HessianFree
from multinomial.core.estimate import Estimate
from multinomial.core.likelihood import Block, Likelihood, join
from multinomial.core.maximum import Penalised
from multinomial.core.newton import Objective, Optimum, cholesky, solver

# With more coefficients than this, forming the Hessian costs more than solving without it.
_MOST_TO_FACTOR = 300
# A typical p (1 - p) at the optimum. It shapes the working columns, so only the speed.
_TYPICAL_VARIANCE = 0.03


def ridge_basis(rows: Blocks[Block], intercept: bool, strength: float, few_rows: bool) -> Basis:
    """Find working columns that whiten the data and the penalty together.

    No column is aliased. With `few_rows`, fewer than the columns, the solution lies in the span
    of the rows, and that span is all that is kept.
    """
    span = None
    if few_rows and isinstance(rows, LocalBlocks):
        span = _row_span(join(rows.gather()).x.dense, intercept)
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
    shift = moments.shift
    if span is not None:
        shift, centred = span @ shift, span @ centred
    kept, no_aliases = np.ones(len(shift), bool), np.empty((len(shift), 0))
    return Basis(shift, centred, kept, no_aliases, constant, moments.is_sparse)


def _row_span(x: Array, intercept: bool) -> Array:
    span = linalg.qr(x[int(intercept) :], mode="economic")[0]
    return linalg.block_diag(1.0, span) if intercept else span


def ridge_penalty(
    likelihood: Likelihood, basis: Basis, intercept: bool, strength: float
) -> Penalised:
    """Penalise half the squared length of the K weight vectors that sum to zero.

    With two classes the penalty is on their difference, as in scikit-learn.
    """
    n_classes = likelihood.n_classes
    classes = np.eye(n_classes - 1) - (1 / n_classes if n_classes > 2 else 0)
    slopes = basis.centred[int(intercept) :]
    return Penalised(likelihood, classes, strength * (slopes.T @ slopes))


def newton_objective(penalised: Penalised, likelihood: Likelihood) -> Objective:
    """Choose between factoring the Hessian and conjugate gradients."""
    if likelihood.size <= _MOST_TO_FACTOR or not likelihood.n_local_rows:
        return penalised
    return HessianFree(penalised, likelihood)


def ridge_estimate(optimum: Optimum, basis: Basis, penalised: Penalised) -> Estimate:
    """Describe a penalised optimum. It has no covariance."""
    coef, value = optimum.coef, optimum.point.value
    llf = penalised.objective.at(coef, curvature=False).value
    return Estimate(basis, basis.to_raw(coef), coef, llf, value, None, optimum.history)


def effective_df(penalised: Penalised, coef: Array) -> float:
    """Return the trace of (information + penalty)^-1 information."""
    information = penalised.objective.at(coef, curvature=True).curvature
    solve = solver(information + np.kron(penalised.classes, penalised.columns), None)
    return float(solve(information).trace())

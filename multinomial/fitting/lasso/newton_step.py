"""Newton's step in the groups that aren't 0, where the penalty is smooth."""

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dtrsv

from multinomial.fitting.lasso import hessians
from multinomial.fitting.lasso.penalty import GroupPenalty
from multinomial.numerics import Array

_LEAST_ITERATIONS, _MOST_ITERATIONS = 12, 500
# Adding one vector to every class changes no probability, so the Hessian needs this to factor.
DAMPING = 1e-11
# The multiplications that BLAS does in the time of an iteration's calls to NumPy.
_CALLS_COST = 500_000


class NewtonSystem:
    """The Hessian plus the penalty's curvature, which is bend (I - u u') + l2 I in each group b.

    There u = b / |b| and bend = l1 / |b|.
    """

    def __init__(
        self, hessian: hessians.Hessian, penalty: GroupPenalty, coef: Array, gradient: Array
    ) -> None:
        self._hessian, self._penalty = hessian, penalty
        nonzero, norms = penalty.nonzero(coef), penalty.norms(coef)
        self._support = np.broadcast_to(nonzero | (penalty.l1 == 0), coef.shape)
        self._unit, self._bend = coef / norms, penalty.l1 / norms * (nonzero & penalty.is_curved)
        self._downhill = -(gradient + penalty.slope(coef)) * self._support

    def by_iteration(self, diagonal: Array, tolerance: float) -> Array | None:
        """Solve roughly, by conjugate gradients. Return None if factoring is cheaper.

        `diagonal` stands for the Hessian in the preconditioner, and is equal within each group.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        hessian, penalty, unit = self._hessian, self._penalty, self._unit
        size, most = np.count_nonzero(self._support), _MOST_ITERATIONS
        if can_factor := size <= hessians.MOST_TO_FORM:
            factoring = size**2 * (size / 6 + hessian.entry_cost / 2 + 100)
            most = min(most, int(factoring / (hessian.product_cost + _CALLS_COST)))
            if most < _LEAST_ITERATIONS:
                return None
        # As in Levenberg's method, a ridge that fades with the gradient keeps the step finite.
        worst = np.abs(self._downhill).max() + 1e-300
        ridge = penalty.l2 + (DAMPING + 100 * worst) * diagonal
        inside, straight, bent = self._support.astype(float), ridge + self._bend, self._bend * unit
        across = inside / (diagonal + straight)
        along = unit * (1 / (diagonal + ridge) - across)

        def times(vector: Array) -> Array:
            vector = vector.reshape(unit.shape)
            product = hessian.times(vector) + straight * vector
            if penalty.is_curved:
                product -= bent * penalty.sums(unit * vector)
            return (product * inside).ravel()

        def precondition(vector: Array) -> Array:
            vector = vector.reshape(unit.shape)
            step = across * vector
            if penalty.is_curved:
                step += along * penalty.sums(unit * vector)
            return step.ravel()

        step, failed = cg(
            LinearOperator((unit.size, unit.size), times, dtype=float),
            self._downhill.ravel(),
            M=LinearOperator((unit.size, unit.size), precondition, dtype=float),
            rtol=min(max(tolerance / 2 / worst, 0.03), 0.5),
            maxiter=most,
        )
        return None if failed and can_factor else step.reshape(unit.shape)

    def by_factoring(self, damping: float) -> Array:
        """Solve exactly, by Cholesky's method."""
        support, penalty = self._support, self._penalty
        matrix, columns = self._hessian.among(support), np.nonzero(support)[1]
        if penalty.is_curved:
            groups, unit = penalty.numbers(len(support))[support], self._unit[support]
            bend = np.broadcast_to(self._bend, support.shape)[support]
            one, other = np.nonzero(groups[:, None] == groups)
            matrix[one, other] += bend[one] * ((one == other) - unit[one] * unit[other])
        matrix.flat[:: len(matrix) + 1] += (
            penalty.l2[columns] + damping + DAMPING * matrix.diagonal()
        )
        lower = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0]
        step = np.zeros(support.shape)
        step[support] = dtrsv(
            lower, dtrsv(lower, self._downhill[support], lower=1), lower=1, trans=1
        )
        return step

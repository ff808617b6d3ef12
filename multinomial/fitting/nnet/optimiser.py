"""An optimiser that takes the steps of R's nnet::multinom, and so stops where it stops.

It is the variable-metric (BFGS) method of Nash (1990, Compact Numerical Methods, algorithm 21),
started at zero on the raw columns. Class 0 of the blocks here is the user's baseline.

On ill-conditioned data, rounding errors grow until they change the digits that R prints. So
sums run from left to right, never through BLAS, and exp is the C library's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from multinomial.models.likelihood import Likelihood
from multinomial.models.softmax import Softmax, SoftmaxRows
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.rows import Block

_SATURATED_LOGIT = 15.0
_UNDERFLOW_COST = 1000.0


@dataclass(frozen=True)
class NnetSettings:
    """nnet's options, with its defaults."""

    maxiter: int = 100
    reltol: float = 1e-8
    abstol: float = 1e-4
    decay: float = 0.0
    trace: bool = False


@dataclass(frozen=True)
class Run:
    """Where the optimiser stopped, and the iteration and objective after each attempt."""

    coef: Array
    converged: bool
    path: tuple[tuple[int, float], ...]

    @property
    def value(self) -> float:
        return self.path[-1][1]


def saturated(linear: Array) -> Array:
    """Two classes' probabilities as nnet has them: 0 and 1 beyond a log-odds of 15."""
    log_odds = linear[1] - linear[0]
    second = np.where(np.abs(log_odds) > _SATURATED_LOGIT, log_odds > 0, special.expit(log_odds))
    return np.array([1 - second, second])


class _SaturatedRows(SoftmaxRows):
    @property
    def predicted(self) -> Array:
        return saturated(self.eta)


class NnetLogistic(Softmax):
    """Two classes, predicted as nnet predicts them."""

    def __call__(self, eta: Array) -> SoftmaxRows:
        return _SaturatedRows(eta)


class _Unfused(Softmax):
    """Softmax, kept from the C kernel: its order of sums would move R's last digits."""


def _dot(left: Array, right: Array) -> Array:
    """Return dot products, added from left to right."""
    return np.cumsum(left * right, axis=-1)[..., -1]


@dataclass(frozen=True)
class _Rows:
    """A block with its design stored both ways, so that einsum adds terms in order."""

    block: Block
    by_column: Array
    by_row: Array
    shares: Array
    binary: bool

    @classmethod
    def of(cls, block: Block, binary: bool) -> "_Rows":
        x = block.x.to_array()
        return cls(block, x, np.ascontiguousarray(x.T), block.counts / block.totals, binary)

    def probabilities(self, coef: Array) -> Array:
        linear = np.zeros(self.shares.shape)
        for eta, weights in zip(linear[1:], coef.reshape(len(linear) - 1, -1), strict=True):
            np.einsum("p,pn->n", weights, self.by_column, out=eta)
        if self.block.offset is not None:
            linear += self.block.offset
        if self.binary:
            return saturated(linear)
        # inv_boxcox(x, 0) calls the C library's exp. NumPy's exp can differ in the last bit.
        odds = special.inv_boxcox(linear - linear.max(axis=0), 0)
        return odds / odds.sum(axis=0)

    def loss(self, coef: Array) -> float:
        probs = self.probabilities(coef) + (1e-80 if self.binary else 0)
        logs = np.log(probs, out=np.full_like(probs, -_UNDERFLOW_COST), where=probs != 0)
        return -float((self.block.counts * logs).sum())

    def gradient(self, coef: Array) -> Array:
        errors = self.shares.sum(axis=0) * self.probabilities(coef) - self.shares
        weighted = np.ascontiguousarray((errors[1:] * self.block.totals).T)
        return np.einsum("nk,np->kp", weighted, self.by_row).ravel()


def run_nnet(blocks: Blocks[Block], size: int, binary: bool, settings: NnetSettings) -> Run:
    """Minimise nnet's objective. `binary` is its logistic form for a two-level factor."""
    rows = blocks.map(lambda block: _Rows.of(block, binary)).cache()

    def loss(coef: Array) -> float:
        return rows.sum(lambda each: each.loss(coef)) + settings.decay * float(coef @ coef)

    def gradient(coef: Array) -> Array:
        return rows.sum(lambda each: each.gradient(coef)) + 2 * settings.decay * coef

    return _variable_metric(loss, gradient, size, settings)


def _variable_metric(
    loss: Callable[[Array], float],
    gradient_at: Callable[[Array], Array],
    size: int,
    settings: NnetSettings,
) -> Run:
    coef = np.zeros(size)
    iteration, value, gradient = 1, loss(coef), gradient_at(coef)
    path = [(iteration, value)]
    inverse, since_restart = np.eye(size), 0
    while True:
        direction = -_dot(inverse, gradient)
        slope = float(direction @ gradient)
        stalled, updated = True, False
        if slope < 0:
            before = value
            move, value = _backtrack(loss, coef, value, direction, slope)
            coef = coef + move
            small = settings.reltol * (abs(before) + settings.reltol)
            stalled = value <= settings.abstol or abs(value - before) <= small
            if not stalled:
                previous, gradient, iteration = gradient, gradient_at(coef), iteration + 1
                updated = _update(inverse, move, gradient - previous)
        path.append((iteration, value))
        cut_off = iteration >= settings.maxiter
        if cut_off or (stalled and since_restart == 0):
            return Run(coef, not cut_off, tuple(path))
        since_restart += 1
        if not updated or since_restart > 2 * size:
            inverse, since_restart = np.eye(size), 0


def _backtrack(
    loss: Callable[[Array], float], start: Array, value: float, direction: Array, slope: float
) -> tuple[Array, float]:
    """Return a move that meets Armijo's condition, or is too short to matter, and its loss."""
    length = 1.0
    while True:
        move = length * direction
        if np.array_equal(10 + (start + move), 10 + start):
            return move, value
        found = loss(start + move)
        if np.isfinite(found) and found <= value + 1e-4 * length * slope:
            return move, found
        length *= 0.2


def _update(inverse: Array, move: Array, change: Array) -> bool:
    """Apply the BFGS update to the inverse Hessian in place, if move'change > 0. Say if it did."""
    product = _dot(move, change)
    if product <= 0:
        return False
    mapped = _dot(inverse, change)
    stretched = (1 + _dot(mapped, change) / product) * move
    cross = np.outer(mapped, move)
    lower = np.tril((np.outer(stretched, move) - cross - cross.T) / product)
    inverse += lower + np.tril(lower, -1).T
    return True


def truncated_inverse(likelihood: Likelihood, coef: Array, binary: bool) -> tuple[Array, int]:
    """Return R's generalised inverse of the information, and how many singular values it drops.

    Those below sqrt(machine epsilon) times the largest are dropped.
    """
    likelihood = replace(likelihood, family=_Unfused())
    if binary:
        linear = likelihood.predictor.linear
        likelihood = likelihood.without(lambda block: saturated(linear(block, coef)) == 0)
    left, values, right = linalg.svd(likelihood.at(coef, curvature=True).curvature)
    kept = values > np.sqrt(np.finfo(float).eps) * values[0]
    return right[kept].T / values[kept] @ left[:, kept].T, int((~kept).sum())

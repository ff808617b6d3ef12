"""The path that R's nnet::multinom takes, so as to stop where it stops.

It runs Nash's variable-metric method (Compact Numerical Methods, algorithm 21) from
zero, on the raw columns. Class 0 of the blocks here is the user's baseline.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from multinomial.core import Array
from multinomial.core.blocks import Blocks
from multinomial.core.likelihood import Block, Likelihood

_SATURATED_LOGIT = 15.0
_UNDERFLOW_COST = 1000.0


@dataclass(frozen=True)
class Settings:
    """nnet's options, with its defaults."""

    maxiter: int = 100
    reltol: float = 1e-8
    abstol: float = 1e-4
    decay: float = 0.0
    trace: bool = False


@dataclass(frozen=True)
class Run:
    """Where the optimiser stopped, and its objective at each iteration."""

    coef: Array
    value: float
    converged: bool
    history: tuple[float, ...]


def saturated(linear: Array) -> Array:
    """Two classes' probabilities as nnet has them: 0 and 1 beyond a log-odds of 15."""
    log_odds = linear[1] - linear[0]
    second = 1 / (1 + np.exp(-log_odds.clip(-_SATURATED_LOGIT, _SATURATED_LOGIT)))
    second = np.where(np.abs(log_odds) > _SATURATED_LOGIT, log_odds > 0, second)
    return np.array([1 - second, second])


def _loss(block: Block, coef: Array, binary: bool) -> tuple[float, Array]:
    if binary:
        probs = saturated(block.linear(coef))
        logs = np.log(probs + 1e-80)
    else:
        probs = block.probabilities(coef)
        logs = np.log(probs, out=np.full_like(probs, -_UNDERFLOW_COST), where=probs > 0)
    gradient = block.x.cross(probs[1:] * block.totals - block.counts[1:])
    return -float((block.counts * logs).sum()), gradient.ravel()


def run_nnet(rows: Blocks[Block], size: int, binary: bool, settings: Settings) -> Run:
    """Minimise nnet's objective. `binary` is its logistic form for a two-level factor."""

    def objective(coef: Array) -> tuple[float, Array]:
        value, gradient = rows.sum(lambda block: _loss(block, coef, binary))
        return value + settings.decay * float(coef @ coef), gradient + 2 * settings.decay * coef

    return _variable_metric(objective, size, settings)


def _variable_metric(
    objective: Callable[[Array], tuple[float, Array]], size: int, settings: Settings
) -> Run:
    coef = np.zeros(size)
    value, gradient = objective(coef)
    history = [value]
    inverse, since_restart = np.eye(size), 0
    while True:
        direction = -inverse @ gradient
        slope = float(direction @ gradient)
        stalled, curved = True, False
        if slope < 0:
            before, start = value, coef
            coef, found = _backtrack(objective, start, value, direction, slope)
            if found is not None:
                value = found[0]
                small = settings.reltol * (abs(before) + settings.reltol)
                stalled = value <= settings.abstol or abs(value - before) <= small
                if not stalled:
                    history.append(value)
                    curved = _update(inverse, coef - start, found[1] - gradient)
                    gradient = found[1]
        cut_off = len(history) >= settings.maxiter
        if cut_off or (stalled and since_restart == 0):
            return Run(coef, value, not cut_off, tuple(history))
        since_restart += 1
        if not curved or since_restart > 2 * size:
            inverse, since_restart = np.eye(size), 0


def _backtrack(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    value: float,
    direction: Array,
    slope: float,
) -> tuple[Array, tuple[float, Array] | None]:
    """Return the point reached, with its value and gradient unless the search stalled."""
    length = 1.0
    while True:
        coef = start + length * direction
        if np.array_equal(10 + coef, 10 + start):
            return coef, None
        found = objective(coef)
        if np.isfinite(found[0]) and found[0] <= value + 1e-4 * length * slope:
            return coef, found
        length *= 0.2


def _update(inverse: Array, move: Array, change: Array) -> bool:
    """Apply the BFGS update in place, if the curvature along the move is positive."""
    product = move @ change
    if product <= 0:
        return False
    image = inverse @ change
    stretch = 1 + image @ change / product
    inverse += (np.outer(move, stretch * move - image) - np.outer(image, move)) / product
    return True


def truncated_inverse(likelihood: Likelihood, coef: Array, binary: bool) -> tuple[Array, int]:
    """Invert the information as R does, and count the singular values it discards."""
    if binary:
        likelihood = likelihood.without(lambda block: saturated(block.linear(coef)) == 0)
    left, values, right = linalg.svd(likelihood.at(coef, curvature=True).curvature)
    kept = values > np.sqrt(np.finfo(float).eps) * values[0]
    return right[kept].T / values[kept] @ left[:, kept].T, int((~kept).sum())

"""Gradient descent on the mean cross-entropy, on working columns."""

from dataclasses import dataclass

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.models.likelihood import Likelihood
from multinomial.models.predictor import Predictor
from multinomial.models.softmax import softmax
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.newton import Optimum, Penalised, Point
from multinomial.numerics.rows import Block, join

_GRADIENT_TOLERANCE = 1e-10


@dataclass(frozen=True)
class DescentSettings:
    """The options of `method="gd"`. An iteration is one pass over the data."""

    maxiter: int = 20_000
    learning_rate: float | None = None
    batch_size: int | None = None
    seed: int = 0


def descend(
    likelihood: Likelihood, penalty: Penalised | None, settings: DescentSettings
) -> Optimum:
    """Descend from zero until the gradient vanishes.

    Without a learning rate, a full-batch step has length s'y / y'y, where s is the last move
    and y the change in the gradient (Barzilai and Borwein, 1988). A step that raises the loss
    is halved.
    """
    objective = likelihood if penalty is None else penalty
    weight = likelihood.weight
    batches = None
    if settings.batch_size is not None:
        batches = _Batches.of(likelihood, penalty, settings.batch_size, settings.seed)
    point = objective.at(np.zeros(likelihood.size), curvature=False)
    history = [point.value]
    rate = settings.learning_rate or (2.0 if batches is None else batches.safe_rate())
    for _ in range(settings.maxiter):
        if np.abs(point.gradient).max() <= _GRADIENT_TOLERANCE * weight:
            point = objective.at(point.coef, curvature=penalty is None)
            return Optimum(point, 0 * point.coef, True, len(history) - 1, tuple(history))
        with np.errstate(all="ignore"):
            if batches is None:
                coef = point.coef + rate * point.gradient / weight
            else:
                coef = batches.epoch(point, rate)
            moved = objective.at(coef, curvature=False)
        if settings.learning_rate is not None:
            if not moved.value >= history[0] * (1 + 1e-12):
                raise MultinomialError(
                    f"Gradient descent diverged: with learning_rate={rate:g} the loss rose "
                    "above its starting value. Lower it, or leave it out."
                )
        elif not moved.value >= point.value - 1e-14 * abs(point.value):
            rate /= 2
            continue
        elif batches is None:
            move, change = moved.coef - point.coef, point.gradient - moved.gradient
            if move @ change > 0:
                rate = weight * (move @ change) / (change @ change)
        else:
            rate *= 1.1
        point = moved
        history.append(point.value)
    advice = "" if settings.learning_rate is None else ", leave learning_rate out"
    raise MultinomialError(
        f"Gradient descent did not converge in {settings.maxiter:,} passes; the loss is "
        f'{-point.value / weight:.6g}. Raise maxiter{advice}, or use method="newton".'
    )


@dataclass(frozen=True)
class _Batches:
    """Mini-batch steps, each corrected by the epoch's full gradient.

    The correction (SVRG; Johnson and Zhang, 2013) removes the noise that would keep
    plain stochastic steps from reaching the optimum.
    """

    data: Block
    predictor: Predictor
    penalty: Penalised | None
    size: int
    generator: np.random.Generator

    @classmethod
    def of(
        cls, likelihood: Likelihood, penalty: Penalised | None, size: int, seed: int
    ) -> "_Batches":
        if not isinstance(likelihood.rows, LocalBlocks):
            raise MultinomialError("batch_size is not available on a Dask frame.")
        data = join(likelihood.rows.gather())
        return cls(
            data,
            likelihood.predictor,
            penalty,
            min(size, len(data.totals)),
            np.random.default_rng(seed),
        )

    def safe_rate(self) -> float:
        """Return a first learning rate from a bound on one batch's curvature."""
        steepest = (self.data.x.norms() ** 2 * self.data.totals).max()
        return 1 / (1 + steepest / self.data.totals.mean() / self.size)

    def epoch(self, anchor: Point, rate: float) -> Array:
        """Step by g(anchor) + g_batch(coef) - g_batch(anchor) for each batch of shuffled rows."""
        weight, n_rows = self.data.totals.sum(), len(self.data.totals)
        coef, linear = anchor.coef, self.predictor.linear
        order = self.generator.permutation(n_rows)
        for rows in np.array_split(order, -(-n_rows // self.size)):
            batch = self.data.take(rows)
            change = softmax(linear(batch, coef)) - softmax(linear(batch, anchor.coef))
            correction = batch.x.cross(change[1:] * batch.totals).ravel() * n_rows / len(rows)
            if self.penalty is not None:
                correction += self.penalty.penalty.times(coef - anchor.coef)
            coef = coef + rate * (anchor.gradient - correction) / weight
        return coef

"""A model: four parts on one flat vector θ, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from multinomial.models.family import Family
from multinomial.models.likelihood import Likelihood
from multinomial.models.mixing import Mixing
from multinomial.models.penalties import Penalty
from multinomial.models.predictor import Predictor
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.covariance import Gradient, dense
from multinomial.numerics.rows import Block


@dataclass(frozen=True)
class Model:
    """θ has the predictor's parameters, and then the mixing's.

    The predictor turns θ into linear predictors, and the family those into probabilities. The
    mixing says which rows are independent, and the penalty what is added to their likelihood.
    """

    predictor: Predictor
    family: Family
    mixing: Mixing = Mixing()
    penalty: Penalty = Penalty()

    @property
    def size(self) -> int:
        return self.predictor.size + self.mixing.size

    @property
    def count_name(self) -> str:
        """What a summary calls the number of parameters."""
        return self.penalty.count_name or ("Parameters" if self.mixing.size else "Coefficients")

    def against(self, baseline: int) -> "Model":
        if baseline == self.predictor.parameters.baseline:
            return self
        return replace(self, predictor=self.predictor.against(baseline))

    def of_mixing(self, theta: Array) -> Array:
        return theta[self.predictor.size :]

    def padded(self, gradient: Gradient) -> Gradient:
        """Extend a gradient in the predictor's parameters to all of θ."""
        if not self.mixing.size:
            return gradient
        return np.pad(dense(gradient), [(0, 0), (0, self.mixing.size)])

    def likelihood(self, rows: Blocks[Block]) -> Likelihood:
        """Return the likelihood of some blocks of the design, were their rows independent."""
        return Likelihood(rows.map(self.predictor.working).cache(), self.predictor, self.family)


class Predictions:
    """A model's probabilities at some rows of the design, with their gradients in θ."""

    def __init__(self, model: Model, theta: Array, x: Any, offset: Array | None) -> None:
        self.model, self.theta, self.x = model, theta, x
        fixed = model.predictor.predict(x, theta)
        self.fixed_part = fixed if offset is None else fixed + offset

    @cached_property
    def _fitted(self) -> Any:
        model = self.model
        return model.mixing.distribution(model.family, self.fixed_part, model.of_mixing(self.theta))

    @property
    def linear(self) -> Array:
        """The linear predictors that `predict` reports."""
        linear = self.model.mixing.known_part(self.fixed_part)
        return self.model.predictor.parameters.linear_predictors(linear)

    @property
    def probabilities(self) -> Array:
        """K x n. A row is NaN if its thresholds cross."""
        return self._fitted.probabilities

    @property
    def predicted(self) -> Array:
        """The probabilities that `predict` reports."""
        return self._fitted.predicted

    def gradient(self, scales: Array, sums: Array | None = None) -> Gradient:
        """Return the gradients of the K n probabilities, or of J n weighted `sums` of them, each
        multiplied by its scale."""
        in_eta, in_mixing = self._derivatives(scales, sums)
        found = self.model.predictor.chain(self.x, in_eta)
        if in_mixing is None:
            return found
        own = in_mixing.swapaxes(1, 2).reshape(scales.size, in_mixing.shape[1])
        return np.hstack([dense(found), own])

    def _derivatives(
        self, scales: Array, sums: Array | None, along: Array | None = None
    ) -> list[Any]:
        """Return those derivatives by row: in the linear predictors, and in any mixing's own."""
        found = self.model.mixing.derivatives(self._fitted, lambda by_row: by_row, along)
        return [
            e if e is None else (e if sums is None else np.tensordot(sums, e, 1)) * scales[:, None]
            for e in found
        ]

    def _direction(self, places: Array, slopes: Array, of_offset: Any) -> Array:
        """Return the linear predictors' slopes along a move."""
        predictor: Any = self.model.predictor
        return predictor.coefficients(self.theta)[:, places] @ slopes + of_offset

    def by_row(self, moves: Sequence[tuple[Array, Array, Any]]) -> Array:
        """Return the Q x K x n values that `totals` adds up."""
        slopes = (self._fitted.slopes(self._direction(*move)) for move in moves)
        return np.array([self.probabilities, *slopes])

    def totals(
        self, weights: Array, moves: Sequence[tuple[Array, Array, Any]]
    ) -> tuple[Array, Array]:
        """Return weighted sums over the rows, Q x K, and their Q x K x m gradients.

        The first are of the probabilities. The others are of their slopes along each move: some
        columns of the design, those columns' slopes, and the offsets'.
        """
        predictor: Any = self.model.predictor
        derivatives = partial(self.model.mixing.derivatives, self._fitted)
        weighted = self.x.scaled(weights)
        values, gradients = [self.probabilities @ weights], [derivatives(weighted.cross)]
        for places, slopes, of_offset in moves:
            # The slope is J d, where J = dp/d eta and d = B dx. Both depend on the coefficients B,
            # so its gradient has two terms.
            direction = self._direction(places, slopes, of_offset)
            values.append(self._fitted.slopes(direction) @ weights)
            gradients.append(derivatives(weighted.cross, direction))
            gradients[-1][0][:, :, places] += derivatives(Columns(slopes * weights).cross)[0]
        found = predictor.from_coefficients(np.concatenate([each for each, _ in gradients]))
        if self.model.mixing.size:
            found = np.hstack(
                [found, np.concatenate([cast(Array, each) @ weights for _, each in gradients])]
            )
        return np.array(values), found.reshape(len(values), len(values[0]), -1)

    def relative_totals(
        self, weights: Array, move: tuple[Array, Array, Any], sums: Array
    ) -> tuple[Array, Array]:
        """Add up the slopes of the logarithms of J `sums` of probabilities, with their gradients.

        With P such a sum and s its slope, the gradient of s / P is (ds - (s / P) dP) / P.
        """
        predictor: Any = self.model.predictor
        direction, inverse = self._direction(*move), 1 / (sums @ self.probabilities)
        ratios = sums @ self._fitted.slopes(direction) * inverse
        plain, bent = (self._derivatives(inverse * weights, sums, d) for d in (None, direction))

        def summed(columns: Any, by_row: Array) -> Array:
            flat = by_row.reshape(len(sums) * len(direction), len(weights))
            return columns.cross(flat).reshape(len(sums), len(direction), -1)

        gradients = summed(self.x, bent[0] - ratios[:, None] * plain[0])
        gradients[:, :, move[0]] += summed(Columns(move[1]), plain[0])
        found = predictor.from_coefficients(gradients)
        if self.model.mixing.size:
            found = np.hstack([found, (bent[1] - ratios[:, None] * plain[1]).sum(axis=2)])
        return ratios @ weights, found

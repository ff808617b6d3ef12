"""A model's probabilities at some rows of the design, and their slopes, with gradients in θ."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from multinomial.models.mixing import Slopes
from multinomial.models.model import Model
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.covariance import Gradient, dense


class Move(NamedTuple):
    """Some columns of the design, their slopes in a variable, and the offsets' slopes.

    `step` is a small change in that variable.
    """

    places: Array
    slopes: Array
    of_offset: Any
    step: float


def predictions(model: Model, theta: Array, x: Any, offset: Array | None) -> "Predictions":
    is_linear = not model.mixing.size and isinstance(x, Columns)
    return (_ByColumn if is_linear else Predictions)(model, theta, x, offset)


class Predictions:
    """Any model's. It needs only probabilities with their gradients, and takes slopes from those
    by central differences, to about nine digits."""

    def __init__(self, model: Model, theta: Array, x: Any, offset: Array | None) -> None:
        self.model, self.theta, self.x, self.offset = model, theta, x, offset
        fixed = model.predictor.predict(x, theta)
        self.fixed_part = fixed if offset is None else fixed + offset

    @cached_property
    def _fitted(self) -> Any:
        model = self.model
        if not model.mixing.size:
            return model.family(self.fixed_part)
        given = model.predictor, model.family, self.x, self.fixed_part, self.theta
        return model.mixing.mixture(*given)

    @property
    def linear(self) -> Array:
        """The linear predictors that `predict` reports."""
        linear = self.model.mixing.known_part(self.x, self.fixed_part)
        return self.model.predictor.parameters.linear_predictors(linear)

    @property
    def probabilities(self) -> Array:
        """K x n. A row is NaN if its thresholds cross."""
        return self._fitted.probabilities

    @property
    def predicted(self) -> Array:
        """The probabilities that `predict` reports."""
        return self.probabilities if self.model.mixing.size else self._fitted.predicted

    def _slopes(self, scales: Array, sums: Array | None) -> Slopes:
        """Return the derivatives of the probabilities, or of J `sums` of them, times J x n
        scales."""
        if self.model.mixing.size:
            *found, to_theta = self._fitted.slopes()
        else:
            size, n_rows = self.fixed_part.shape
            found = [self._fitted.jacobian(lambda by_row: by_row), np.empty((size, 0, n_rows))]
            to_theta = np.empty((0, self.model.size))
        in_linear, in_others = (
            (each if sums is None else np.tensordot(sums, each, 1)) * scales[:, None]
            for each in found
        )
        return Slopes(in_linear, in_others, to_theta)

    def gradient(self, scales: Array, sums: Array | None = None) -> Gradient:
        """Return the gradients of the K n probabilities, or of J n weighted `sums` of them, each
        multiplied by its scale."""
        in_linear, in_others, to_theta = self._slopes(scales, sums)
        found = self.model.predictor.chain(self.x, in_linear)
        if not self.model.mixing.size:
            return found
        others = in_others.swapaxes(1, 2).reshape(scales.size, len(to_theta))
        return dense(self.model.padded(found)) + others @ to_theta

    def summed_gradient(self, scales: Array, sums: Array | None = None) -> Array:
        """Add up `gradient` over the rows."""
        predictor, (in_linear, in_others, to_theta) = (
            self.model.predictor,
            self._slopes(scales, sums),
        )
        z = predictor.working_columns(self.x)
        found = predictor.pull_back(z, in_linear[:, 1:].swapaxes(0, 1))
        return dense(self.model.padded(found)) + in_others.sum(axis=2) @ to_theta

    def _either_side(self, move: Move) -> list["Predictions"]:
        def at(step: float) -> Predictions:
            offset = None if self.offset is None else self.offset + step * move.of_offset
            x = self.x.moved(move.places, step * move.slopes)
            return Predictions(self.model, self.theta, x, offset)

        return [at(move.step), at(-move.step)]

    def by_row(self, moves: Sequence[Move]) -> Array:
        """Return the Q x K x n values that `totals` adds up."""
        found = [self.probabilities]
        for move in moves:
            up, down = self._either_side(move)
            found.append((up.probabilities - down.probabilities) / (2 * move.step))
        return np.array(found)

    def total_values(self, weights: Array, moves: Sequence[Move]) -> Array:
        """Return `totals` without their gradients."""
        return self.by_row(moves) @ weights

    def _total(self, weights: Array) -> Array:
        """Return each class's gradient, and last its value."""
        gradient = self.summed_gradient(np.broadcast_to(weights, self.fixed_part.shape))
        return np.column_stack([gradient, self.probabilities @ weights])

    def totals(self, weights: Array, moves: Sequence[Move]) -> tuple[Array, Array]:
        """Return weighted sums over the rows, Q x K, and their Q x K x m gradients.

        The first are of the probabilities. The others are of their slopes along each move.
        """
        found = [self._total(weights)]
        for move in moves:
            up, down = (each._total(weights) for each in self._either_side(move))
            found.append((up - down) / (2 * move.step))
        return np.array(found)[..., -1], np.array(found)[..., :-1]

    def relative_totals(self, weights: Array, move: Move, sums: Array) -> tuple[Array, Array]:
        """Add up the slopes of the logarithms of J `sums` of probabilities, with their gradients.

        Each sum may have weights of its own. A row whose weight is 0 is left out.
        """

        def total(at: Predictions) -> Array:
            values = np.where(weights == 0, 1, sums @ at.probabilities)
            gradient = at.summed_gradient(weights / values, sums)
            return np.column_stack([gradient, (np.log(values) * weights).sum(axis=1)])

        up, down = map(total, self._either_side(move))
        found = (up - down) / (2 * move.step)
        return found[:, -1], found[:, :-1]


class _ByColumn(Predictions):
    """For independent rows whose classes have coefficients on the same columns, slopes are
    exact."""

    def _direction(self, move: Move) -> Array:
        """Return the linear predictors' slopes along a move."""
        predictor: Any = self.model.predictor
        return predictor.coefficients(self.theta)[:, move.places] @ move.slopes + move.of_offset

    def by_row(self, moves: Sequence[Move]) -> Array:
        slopes = (self._fitted.slopes(self._direction(move)) for move in moves)
        return np.array([self.probabilities, *slopes])

    def total_values(self, weights: Array, moves: Sequence[Move]) -> Array:
        """All the moves share the derivatives dp / d eta."""
        if not moves or any(np.ndim(move.of_offset) for move in moves):
            return super().total_values(weights, moves)
        predictor: Any = self.model.predictor

        def over_rows(by_row: Array) -> Array:
            weighted = by_row * weights
            return np.hstack([weighted @ move.slopes.T for move in moves])

        jacobian = self._fitted.jacobian(over_rows)
        places = np.concatenate([move.places for move in moves])
        by_column = (jacobian * predictor.coefficients(self.theta)[:, places]).sum(axis=1)
        parts = np.split(by_column, np.cumsum([len(move.places) for move in moves])[:-1], axis=1)
        return np.array([self.probabilities @ weights, *(each.sum(axis=1) for each in parts)])

    def totals(self, weights: Array, moves: Sequence[Move]) -> tuple[Array, Array]:
        predictor: Any = self.model.predictor
        jacobian, weighted = self._fitted.jacobian, self.x.scaled(weights)
        values, gradients = [self.probabilities @ weights], [jacobian(weighted.cross)]
        for move in moves:
            # The slope is J d, where J = dp/d eta and d = B dx. Both depend on the coefficients B,
            # so its gradient has two terms.
            direction = self._direction(move)
            values.append(self._fitted.slopes(direction) @ weights)
            gradients.append(jacobian(weighted.cross, direction))
            gradients[-1][:, :, move.places] += jacobian(Columns(move.slopes * weights).cross)
        found = predictor.from_coefficients(np.concatenate(gradients))
        return np.array(values), found.reshape(len(values), len(values[0]), -1)

    def relative_totals(self, weights: Array, move: Move, sums: Array) -> tuple[Array, Array]:
        """With P such a sum and s its slope, the gradient of s / P is (ds - (s / P) dP) / P."""
        predictor: Any = self.model.predictor
        direction, inverse = self._direction(move), 1 / (sums @ self.probabilities)
        ratios = sums @ self._fitted.slopes(direction) * inverse
        plain, bent = (
            np.tensordot(sums, self._fitted.jacobian(lambda by_row: by_row, along), 1)
            * (inverse * weights)[:, None]
            for along in (None, direction)
        )

        def summed(columns: Any, by_row: Array) -> Array:
            flat = by_row.reshape(len(sums) * len(direction), len(weights))
            return columns.cross(flat).reshape(len(sums), len(direction), -1)

        gradients = summed(self.x, bent - ratios[:, None] * plain)
        gradients[:, :, move.places] += summed(Columns(move.slopes), plain)
        return ratios @ weights, predictor.from_coefficients(gradients)

"""A family's probabilities, averaged over random intercepts."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from multinomial.families.family import Family, OverRows
from multinomial.numerics import Array
from multinomial.numerics.quadrature import averaging_grid

_FLOATS_AT_ONCE = 2**17


class Averaged:
    """The mean over u of a family at `eta` + `loadings` @ u. It has a `Family`'s methods for
    predictions, but no likelihood: that belongs to whole groups."""

    def __init__(self, family: type[Family], eta: Array, loadings: Array) -> None:
        self.family, self.eta = family, eta
        points, self.weights = averaging_grid(loadings)
        self.shifts = loadings @ points.T

    def _parts(self) -> Iterator[tuple[Family, Array]]:
        """Yield the family at some points, each with all the rows, and those points' weights."""
        step = max(1, _FLOATS_AT_ONCE // max(self.eta.size, 1))
        for at in range(0, len(self.weights), step):
            eta = self.shifts[:, at : at + step, None] + self.eta[:, None]
            yield self.family(eta.reshape(len(eta), -1)), self.weights[at : at + step]

    def _mean(self, values: Array, weights: Array) -> Array:
        return weights @ values.reshape(len(values), len(weights), self.eta.shape[1])

    @cached_property
    def probabilities(self) -> Array:
        return sum((self._mean(f.probabilities, w) for f, w in self._parts()), 0 * self.eta)

    @property
    def predicted(self) -> Array:
        return self.probabilities

    def slopes(self, direction: Array) -> Array:
        parts = (self._mean(f.slopes(np.tile(direction, len(w))), w) for f, w in self._parts())
        return sum(parts, 0 * self.eta)

    def jacobian(self, over_rows: OverRows, along: Array | None = None) -> Array:
        size, n_rows = self.eta.shape
        total = np.zeros((size, size, n_rows))
        for family, weights in self._parts():
            tiled = None if along is None else np.tile(along, len(weights))
            total += family.jacobian(partial(self._mean, weights=weights), tiled)
        found = over_rows(total.reshape(size * size, n_rows))
        return found.reshape(size, size, found.shape[1])

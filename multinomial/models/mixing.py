"""How rows make independent units: each by itself, or in groups that share random intercepts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from multinomial.models.family import Distribution, Family, OverRows
from multinomial.models.parameters import Parameters
from multinomial.numerics import Array
from multinomial.numerics.quadrature import averaging_grid
from multinomial.text import Note

_FLOATS_AT_ONCE = 2**17
# A variance below this is reported as 0. A correlation within this of ±1 is at the boundary.
BOUNDARY = 1e-6


class Mixing:
    """Independent rows. A mixing's `size` parameters come last in θ, and it gets only those."""

    size = n_estimated = 0

    def distribution(self, family: Family, linear: Array, theta: Array) -> Any:
        """Return what a prediction needs of a `Distribution`."""
        return family(linear)

    def derivatives(
        self, fitted: Any, over_rows: OverRows, along: Array | None = None
    ) -> tuple[Array, Array | None]:
        """Return `jacobian`, and any K x `size` x n derivatives in the mixing's own parameters."""
        return fitted.jacobian(over_rows, along), None

    def against(self, smaller: "Mixing") -> tuple[bool, str]:
        """Say whether a smaller model's mixing lies on this one's boundary and, if it has no random
        intercepts at all, what structure they have here."""
        return False, ""

    def known_part(self, linear: Array) -> Array:
        """Add to linear predictors whatever isn't averaged over."""
        return linear

    def notes(self, parameters: Parameters, theta: Array) -> list[Note]:
        return []


@dataclass(frozen=True)
class RandomIntercepts(Mixing):
    """Each group of `column` adds L u to its rows' K linear predictors, with u standard normal.

    The K x q loadings L are a sum of the d x K x q `directions`, with the parameters as weights.
    `plain_llf` is the log-likelihood with no random intercepts. If `shift` is set, predictions add
    it in place of averaging. Its error is then `shift_root` times further parameters, which are 0
    with a variance of 1.
    """

    column: str
    n_groups: int
    structure: str
    directions: Array
    n_points: int
    plain_llf: float
    shift: Array | None = None
    shift_root: Array | None = None

    @property
    def n_estimated(self) -> int:  # type: ignore[override]
        return len(self.directions)

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.n_estimated + (0 if self.shift_root is None else self.shift_root.shape[1])

    def loadings(self, theta: Array) -> Array:
        return np.tensordot(theta[: self.n_estimated], self.directions, 1)

    def covariance(self, parameters: Parameters, theta: Array) -> tuple[Array, Array]:
        """Return the covariance of the equations' intercepts, and its derivatives by entry.

        An ordinal model's equations share one intercept. A variance at the boundary is 0.
        """
        equations = parameters.on([]).equations
        loadings = equations @ self.loadings(theta)
        loadings[(loadings**2).sum(axis=1) < BOUNDARY] = 0
        moves = equations @ self.directions @ loadings.T
        return loadings @ loadings.T, (moves + moves.mT).reshape(len(moves), -1).T

    def distribution(self, family: Family, linear: Array, theta: Array) -> "Averaged":
        if self.shift is not None:
            moves = np.zeros((len(linear), self.size, 1))
            if self.shift_root is not None:
                moves[:, self.n_estimated :, 0] = self.shift_root
            return Averaged(family, linear, self.shift[:, None], np.ones(1), moves)
        loadings = self.loadings(theta)
        points, weights = averaging_grid(loadings)
        moves = (self.directions @ points.T).swapaxes(0, 1)
        return Averaged(family, linear, loadings @ points.T, weights, moves)

    def derivatives(
        self, fitted: Any, over_rows: OverRows, along: Array | None = None
    ) -> tuple[Array, Array | None]:
        return fitted.derivatives(over_rows, along)

    def against(self, smaller: Mixing) -> tuple[bool, str]:
        if isinstance(smaller, RandomIntercepts):
            return smaller.directions.shape[2] != self.directions.shape[2], ""
        return True, self.structure

    def known_part(self, linear: Array) -> Array:
        return linear if self.shift is None else linear + self.shift[:, None]

    def notes(self, parameters: Parameters, theta: Array) -> list[Note]:
        """Say what the figures mean, and whether the fit is at a boundary."""
        structure = f" ({self.structure})" * (len(parameters.on([]).equations) > 1)
        whose = "for a group whose intercepts are 0" if self.shift_root is None else "for one group"
        slopes = "Odds ratios" if parameters.is_log_ratio.any() else "Coefficients"
        text = (
            f"Random intercepts{structure} for {self.n_groups:,} groups of {self.column}. {slopes} "
            "are within-group; probabilities are "
            f"{'averaged over groups' if self.shift is None else whose}."
        )
        variances = np.linalg.eigvalsh(self.covariance(parameters, theta)[0])
        if np.count_nonzero(variances > BOUNDARY) < self.directions.shape[2]:
            text += (
                " Their covariance is at a boundary: a variance is 0, or they are perfectly "
                "correlated. The other estimates hold."
            )
        return [Note.everywhere(text)]


@dataclass(frozen=True)
class Averaged:
    """The weighted mean of a family at `eta` plus each of K x J `shifts`.

    `moves` has the shifts' K x d x J derivatives in the mixing's parameters.
    """

    family: Family
    eta: Array
    shifts: Array
    weights: Array
    moves: Array

    def _parts(self) -> Iterator[tuple[Distribution, slice]]:
        """Yield the family at some of the shifts, each with all the rows."""
        step = max(1, _FLOATS_AT_ONCE // max(self.eta.size, 1))
        for part in (slice(at, at + step) for at in range(0, len(self.weights), step)):
            eta = self.shifts[:, part, None] + self.eta[:, None]
            yield self.family(eta.reshape(len(eta), -1)), part

    def _by_shift(self, values: Array, part: slice) -> Array:
        return values.reshape(len(values), len(self.weights[part]), self.eta.shape[1])

    def _mean(self, function: Callable[[Distribution, int], Array]) -> Array:
        total = np.zeros(self.eta.shape)
        for fitted, part in self._parts():
            weights = self.weights[part]
            total += weights @ self._by_shift(function(fitted, len(weights)), part)
        return total

    @cached_property
    def probabilities(self) -> Array:
        return self._mean(lambda fitted, count: fitted.probabilities)

    @property
    def predicted(self) -> Array:
        return self.probabilities

    def slopes(self, direction: Array) -> Array:
        return self._mean(lambda fitted, count: fitted.slopes(np.tile(direction, count)))

    def derivatives(self, over_rows: OverRows, along: Array | None) -> tuple[Array, Array]:
        (size, n_rows), count = self.eta.shape, self.moves.shape[1]
        in_eta, in_mixing = np.zeros((size, size, n_rows)), np.zeros((size, count, n_rows))
        for fitted, part in self._parts():
            weights = self.weights[part]
            tiled = None if along is None else np.tile(along, len(weights))
            each = fitted.jacobian(lambda by_row: by_row, tiled)
            each = each.reshape(size, size * len(weights), n_rows)
            in_eta += weights @ each.reshape(size, size, len(weights), n_rows)
            in_mixing += (self.moves[:, :, part] * weights).swapaxes(0, 1).reshape(count, -1) @ each
        found = over_rows(in_eta.reshape(size * size, n_rows))
        return found.reshape(size, size, found.shape[1]), in_mixing

"""Newton's method on a likelihood of groups, with as many points as its accuracy needs."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile

import numpy as np
from scipy import linalg

from multinomial import limits
from multinomial.errors import MultinomialError
from multinomial.models.random_likelihood import GroupedLikelihood, embedding
from multinomial.numerics import Array
from multinomial.numerics.newton import Quadratic
from multinomial.numerics.quadrature import hermite_grid

INSTEAD = "For dependent rows, take out the random intercept and use cluster= instead."
# Points lie about π / √n apart, and must resolve a step of width 1 / SD. So n goes with SD².
POINTS = (5, 7, 9, 11, 13, 17, 21, 27, 35, 45, 61, 85, 121, 171, 271, 431, 681, 1081, 1711, 2711)
# Neighbouring numbers of points must agree in the deviance to a third of the promised 0.01.
_AGREEMENT = 0.003
# The estimates' error depends on the quadrature's error per group. So while maximising, the
# tolerance is multiplied by max(1, groups / this).
_GROUPS_TO_AGREE = 10_000
_CONVERGED, _LONGEST_STEP, _LARGEST_SD = 1e-7, 0.9, 25


def is_within_limit(n_points: int, dimensions: int) -> bool:
    """Count a grid's points without its corners, unless it is too large even to build."""
    return (
        n_points**dimensions <= 20 * limits.NODES
        and len(hermite_grid(n_points, dimensions)[1]) <= limits.NODES
    )


@dataclass(frozen=True)
class Peak:
    """`information` is along the coefficients' free directions, and then `directions`."""

    coef: Array
    value: float
    information: Array
    directions: Array
    n_points: int
    converged: bool


@dataclass(frozen=True)
class QuadratureSearch:
    """The coefficients are (K-1) x (r + q): those of the working columns, and then the loadings.

    The first may move along the s x (K-1) x r `moving`, and the loadings along the d x (K-1) x q
    `directions`. With none given, their covariance is unstructured.
    """

    likelihood: "GroupedLikelihood | ShrunkGroups"
    moving: Array
    dimensions: int
    directions: Array | None

    @property
    def _leeway(self) -> float:
        """What the search multiplies its tolerances in the log-likelihood by."""
        return max(1, self.likelihood.n_groups / _GROUPS_TO_AGREE)

    def _aligned(self, coef: Array) -> tuple[Array, Array]:
        """Return equivalent coefficients, and the directions of their loadings.

        Turning unstructured loadings changes nothing. On their principal axes, any that vanish come
        last, so that a triangle of directions stays well conditioned at a boundary.
        """
        if self.directions is not None:
            return coef, self.directions
        size = self.dimensions
        axes, lengths, turn = np.linalg.svd(coef[:, -size:])
        axes = axes * np.where(turn.diagonal() < 0, -1, 1)
        rows, columns = np.tril_indices(size)
        directions = axes.T[rows, :, None] * np.eye(size)[columns, None]
        return np.hstack([coef[:, :-size], axes * lengths]), directions

    def climb(self, coef: Array, n_points: int, enough: float = _CONVERGED) -> Peak:
        """Take Newton steps until the decrement is `enough`.

        The likelihood is not concave, so each curvature counts by its size, whatever its sign.
        """
        coef, directions = self._aligned(coef)
        value, gradient, whole = self.likelihood.derivatives(coef, n_points)
        for _ in range(100):
            free = embedding(self.moving, directions)
            information, slope = free.T @ whole @ free, gradient @ free
            sizes, axes = linalg.eigh(information)
            step = axes @ (slope @ axes / np.abs(sizes).clip(1e-10 * sizes[-1]))
            move, decrement = (free @ step).reshape(coef.shape), slope @ step
            peak = Peak(coef + move, value + decrement / 2, information, directions, n_points, True)
            # The gradient is the integral's, so a step may lose as much as the quadrature's error.
            least = value - _AGREEMENT * self._leeway
            if decrement < enough:
                if sizes[0] > -1e-2:
                    return peak
                # Loadings of 0 have no gradient even when larger ones are better.
                move, least = (free @ axes[:, 0]).reshape(coef.shape) / 2, value + 1e-6
            move *= _LONGEST_STEP / max(_LONGEST_STEP, np.abs(move).max())
            for length in 0.5 ** np.arange(3 if enough > _CONVERGED else 12):
                moved = self._aligned(coef + length * move)
                if (trial := self.likelihood.derivatives(moved[0], n_points))[0] >= least:
                    break
            else:
                if decrement < enough:
                    return peak
                break
            (coef, directions), (value, gradient, whole) = moved, trial
            if np.abs(coef[:, -self.dimensions :]).max() > _LARGEST_SD:
                raise MultinomialError(
                    "The variance of the random intercepts grows without end: within the groups, "
                    f"the data are separated, or nearly so. {INSTEAD}"
                )
        return Peak(coef, value, information, directions, n_points, False)

    def best_start(self, starts: list[Array]) -> Array:
        if len(starts) == 1:
            return starts[0]
        peaks = (self.climb(start, 11, 1e-3) for start in starts)
        return max(peaks, key=lambda peak: peak.value).coef

    def accurate_peak(self, coef: Array) -> Peak:
        """Find the peak with enough points for the estimates, and its value with enough for the
        deviance. Only that last step takes more points as the groups grow in number."""
        size = self.dimensions
        counts = list(takewhile(lambda n: is_within_limit(n, size), POINTS))
        coef, tries = self.climb(coef, counts[0], 0.3 * self._leeway).coef, Counter[int]()
        while True:
            counts, value = self._enough_points(coef, counts, _AGREEMENT * self._leeway)
            peak = self.climb(coef, counts[1])
            if peak.converged and peak.value - value < 0.5 * self._leeway:
                break
            # The fit failed or moved far, so check the quadrature's accuracy again. After two
            # tries with one number of points, use more.
            tries[counts[1]] += 1
            coef, counts = peak.coef, counts[1:] if tries[counts[1]] == 2 else counts
        if self._leeway == 1:
            return peak
        counts, value = self._enough_points(peak.coef, counts, _AGREEMENT)
        return replace(peak, value=value, n_points=counts[1])

    def _enough_points(self, coef: Array, counts: list[int], gap: float) -> tuple[list[int], float]:
        """Drop leading numbers of points until the first three agree in the deviance. Also return
        the log-likelihood with the second.

        The error swings in sign as points are added, so two numbers alone may agree by chance.
        """
        value_at = cache(lambda n_points: self.likelihood.value(coef, n_points))
        for at in range(len(counts) - 2):
            if all(2 * np.ptp([value_at(n) for n in counts[at : at + k]]) < gap for k in (2, 3)):
                return counts[at:], value_at(counts[at + 1])
        raise MultinomialError(
            f"With {counts[-1]} points a dimension, the integral over the random intercepts is "
            "still not accurate: their variance is large, or the groups are nearly separated. "
            f"{INSTEAD}"
        )


@dataclass(frozen=True)
class ShrunkGroups:
    """The likelihood of groups, less a ridge penalty on the predictor's parameters."""

    likelihood: GroupedLikelihood
    penalty: Quadratic
    # The predictor's directions, as `embedding` gives them.
    to_flat: Array

    @property
    def n_groups(self) -> int:
        return self.likelihood.n_groups

    def value(self, coef: Array, n_points: int) -> float:
        return (
            self.likelihood.value(coef, n_points) - self.penalty.at(coef.ravel() @ self.to_flat)[0]
        )

    def derivatives(self, coef: Array, n_points: int) -> tuple[float, Array, Array]:
        value, gradient, information = self.likelihood.derivatives(coef, n_points)
        if not np.isfinite(value):
            return value, gradient, information
        cost, pull = self.penalty.at(coef.ravel() @ self.to_flat)
        curvature = self.to_flat @ self.penalty.matrix @ self.to_flat.T
        return value - cost, gradient - self.to_flat @ pull, information + curvature

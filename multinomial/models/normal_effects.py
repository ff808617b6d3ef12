"""Groups that share random effects: intercepts, slopes, or a mixed logit's coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from multinomial.models.effects import CONSTANT, Deviations, Effects
from multinomial.models.family import Distribution, Family
from multinomial.models.mixing import Boundary, Mixing, Slopes
from multinomial.models.parameters import Parameters
from multinomial.models.predictor import Predictor
from multinomial.models.random_intercepts import InterceptsPosterior
from multinomial.models.random_likelihood import Posterior, Rule
from multinomial.models.softmax import Softmax
from multinomial.models.units import Batch
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.quadrature import averaging_grid
from multinomial.text import Note

_FLOATS_AT_ONCE = 2**16
# A standardised variance below this is reported as 0. A correlation within this of ±1 is at the
# boundary.
BOUNDARY = 1e-6
AT_BOUNDARY = (
    "Their covariance is at a boundary: a variance is 0, or they are perfectly correlated. The "
    "other estimates hold."
)
_MERGE_FROM_POINTS = 256
_LARGEST_SD = 25


@dataclass(frozen=True)
class NormalEffects(Mixing):
    """Each group of `column` has the `effects` L u, with u standard normal.

    The b x q loadings L are a sum of the `directions`, with the parameters as weights. `error` is
    the standard error that any draws leave in the log-likelihood, and `plain_llf` is that with no
    effects. If `shift` is set, predictions add it in place of averaging. Its error is then
    `shift_root` times further parameters, which are 0 with a variance of 1.
    """

    column: str
    n_groups: int
    structure: str
    effects: Effects
    directions: Array
    rule: Rule
    plain_llf: float
    error: float = 0.0
    shift: Array | None = None
    shift_root: Array | None = None

    @property
    def n_estimated(self) -> int:  # type: ignore[override]
        return len(self.directions)

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.n_estimated + (0 if self.shift_root is None else self.shift_root.shape[1])

    @property
    def dimensions(self) -> int:
        return self.directions.shape[2]

    @property
    def depends_on_baseline(self) -> bool:  # type: ignore[override]
        return self.structure == "independent"

    def loadings(self, theta: Array) -> Array:
        return np.tensordot(self.own(theta)[: self.n_estimated], self.directions, 1)

    def with_loadings(self, theta: Array, loadings: Array) -> Array:
        """Follow the predictor's parameters with the weights that come nearest to some loadings."""
        flat = self.directions.reshape(self.n_estimated, -1)
        return np.append(theta, np.linalg.lstsq(flat.T, loadings.ravel())[0])

    def columns(self, x: Any, n_rows: int) -> Array:
        return self.effects.values(x, n_rows)

    def width(self, n_classes: int) -> int:
        multipliers = 1 + self.dimensions * (1 + len(self.effects.logged))
        return n_classes**2 // 2 * (multipliers**2 // 2 + self.n_estimated)

    def part(self, batch: Batch, family: Family, theta: Array) -> Posterior:
        deviations = Deviations(self.effects, self.directions, batch.predictor, theta)
        shifts = self.effects.are_constant and isinstance(family, Softmax)
        is_quick = shifts and isinstance(batch.rows.x, Columns) and not len(self.effects.logged)
        kind = InterceptsPosterior if is_quick else Posterior
        return kind(batch, family, theta, deviations, self.rule)

    def canonical(self, theta: Array) -> tuple[Self, Array]:
        """Turning unstructured loadings changes nothing. On their principal axes, any that vanish
        come last, so that a triangle of directions stays well conditioned at a boundary."""
        if self.structure != "unstructured" or self.dimensions == 1:
            return self, theta
        axes, lengths, turn = np.linalg.svd(self.loadings(theta))
        axes = axes * np.where(turn.diagonal() < 0, -1, 1)
        rows, columns = np.tril_indices(self.dimensions)
        directions = axes.T[rows, :, None] * np.eye(self.dimensions)[columns, None]
        amounts = np.diag(lengths)[rows, columns]
        return replace(self, directions=directions), np.append(theta[: -self.size], amounts)

    def runs_off(self, theta: Array) -> bool:
        return bool(np.abs(self.loadings(theta)).max() > _LARGEST_SD)

    def mixture(
        self, predictor: Predictor, family: Family, x: Any, linear: Array, theta: Array
    ) -> "Averaged":
        columns, size = self.effects.values(x, linear.shape[1]), len(self.effects.columns)
        if self.shift is not None:
            to_theta = np.zeros((size, len(theta)))
            if self.shift_root is not None:
                to_theta[:, -self.shift_root.shape[1] :] = self.shift_root
            features = np.arange(size), np.zeros(size, int), to_theta
            points = self.shift[:, None], np.ones((1, 1))
            return Averaged(family, linear, columns, *points, *features)
        own = Deviations(self.effects, self.directions, predictor, theta)
        most = 17 if self.effects.are_constant else 11
        grid, weights = averaging_grid(self.effects.spreads(own.loadings), most)
        points = own.at(grid.T), own.multipliers(grid.T) * weights
        return Averaged(family, linear, columns, *points, own.effect, own.multiplier, own.to_theta)

    def known_part(self, x: Any, linear: Array) -> Array:
        if self.shift is None:
            return linear
        return linear + self.shift @ self.effects.values(x, linear.shape[1])

    @property
    def terms(self) -> list[int]:
        """The columns of the design that have effects, each once."""
        return list(dict.fromkeys(self.effects.columns.tolist()))

    def to_reported(self, parameters: Parameters) -> Array:
        """Return what turns the effects into each of `terms`' coefficients, in each equation."""
        effects, terms = self.effects, np.array(self.terms)[:, None]
        raw = ((terms == effects.columns) - (terms == CONSTANT) * effects.centres) / effects.scales
        equations = parameters.on([]).equations @ effects.patterns.T
        return (raw[:, None] * equations).reshape(-1, len(effects.columns))

    def covariance(self, parameters: Parameters, theta: Array) -> tuple[Array, Array]:
        """Return the reported effects' covariance, and its entries' gradients in θ.

        A variance at the boundary is 0.
        """
        to_reported = self.to_reported(parameters)
        loadings = to_reported @ self.loadings(theta)
        loadings[(loadings**2).sum(axis=1) < BOUNDARY * (to_reported**2).max(axis=1)] = 0
        moves = to_reported @ self.directions @ loadings.T
        gradient = (moves + moves.mT).reshape(len(moves), -1).T
        padding = len(theta) - self.size, self.size - self.n_estimated
        return loadings @ loadings.T, np.pad(gradient, [(0, 0), padding])

    def is_singular(self, theta: Array) -> bool:
        return bool(np.linalg.svd(self.loadings(theta), compute_uv=False)[-1] ** 2 < BOUNDARY)

    @property
    def integration(self) -> str:
        if not self.rule.is_simulated:
            return f"Adaptive quadrature with {self.rule.count} points a dimension."
        return (
            f"{self.rule.count:,} adaptive draws for each {self.column}. The log-likelihood's "
            f"integration error has a standard deviation of {self.error:.2g}."
        )

    def notes(self, parameters: Parameters, theta: Array) -> list[Note]:
        """Say what the figures mean, and whether the fit is at a boundary."""
        structure = f" ({self.structure})" * (len(self.to_reported(parameters)) > 1)
        kind = "intercepts" if self.effects.are_constant else "effects"
        whose = f"for a group whose {kind} are 0" if self.shift_root is None else "for one group"
        slopes = "Odds ratios" if parameters.is_log_ratio.any() else "Coefficients"
        slopes += " at the mean slopes" * (not self.effects.are_constant)
        text = (
            f"Random {kind}{structure} for {self.n_groups:,} groups of {self.column}. {slopes} "
            "are within-group; probabilities are "
            f"{'averaged over groups' if self.shift is None else whose}."
        )
        return list(map(Note.everywhere, [text, *[AT_BOUNDARY] * self.is_singular(theta)]))

    def why_apart(self, smaller: Mixing) -> str:
        return "" if type(smaller) is type(self) else super().why_apart(smaller)

    def boundary(self, smaller: Mixing, parameters: Parameters) -> Boundary:
        if isinstance(smaller, NormalEffects):
            return Boundary(smaller.dimensions != self.dimensions)
        return Boundary(True, (self.structure, len(self.to_reported(parameters)), self.n_estimated))


@dataclass(frozen=True)
class Averaged:
    """The mean of a family at `eta` plus K x b x n `columns` times each of b x J `effects`.

    `weights` has each point's weight times its multipliers, of which the first is 1. The last three
    describe the features of `Deviations`.
    """

    family: Family
    eta: Array
    columns: Array
    effects: Array
    weights: Array
    effect: Array
    multiplier: Array
    to_theta: Array

    @cached_property
    def _distinct(self) -> tuple[Array, Array, Any]:
        """Return `eta` and `columns` for the rows that differ, and each row's place among those.

        A designed experiment repeats a few choice sets. With few points, looking doesn't pay.
        """
        if self.effects.shape[1] < _MERGE_FROM_POINTS or not self.eta.size:
            return self.eta, self.columns, slice(None)
        rows = np.vstack([self.eta, *self.columns]).T.copy()
        keys = rows.view(f"V{rows[0].nbytes}").ravel()
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        return self.eta[:, first], self.columns[..., first], places

    def _runs(self) -> Iterator[tuple[slice, Distribution]]:
        """Yield the family at some of the distinct rows, each at all the points."""
        fixed, columns, _ = self._distinct
        size, n_rows = fixed.shape
        step = max(1, _FLOATS_AT_ONCE // (size * self.effects.shape[1]))
        for run in (slice(at, at + step) for at in range(0, n_rows, step)):
            eta = columns[..., run].mT @ self.effects
            eta += fixed[:, run, None]
            yield run, self.family(eta.reshape(size, -1))

    def _means(self, values: Array, weights: Array) -> Array:
        return (values.reshape(-1, weights.shape[1]) @ weights.T).reshape(len(values), -1)

    @cached_property
    def probabilities(self) -> Array:
        fixed, _, places = self._distinct
        found = np.empty(fixed.shape)
        for run, fitted in self._runs():
            found[:, run] = self._means(fitted.probabilities, self.weights[:1])
        return found[:, places]

    def slopes(self) -> Slopes:
        fixed, columns, places = self._distinct
        (size, n_rows), probabilities = fixed.shape, np.empty(fixed.shape)
        means = np.empty((size, size, n_rows, len(self.weights)))
        for run, fitted in self._runs():
            probabilities[:, run] = self._means(fitted.probabilities, self.weights[:1])
            jacobian = fitted.jacobian(lambda values: self._means(values, self.weights))
            means[:, :, run] = jacobian.reshape(size, size, -1, len(self.weights))
        vars(self)["probabilities"] = probabilities[:, places]
        in_features = [
            np.einsum("kln,ln->kn", means[..., multiplier], columns[:, effect])
            for effect, multiplier in zip(self.effect, self.multiplier, strict=True)
        ]
        return Slopes(
            means[:, :, places, 0], np.stack(in_features, axis=1)[..., places], self.to_theta
        )

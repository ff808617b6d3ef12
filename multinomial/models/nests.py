"""The nested logit: alternatives in a nest share a random part of their utility.

With a scale s for each nest, P(k) = q_k Q_a. Within nest a, q is the softmax of eta / s. Among the
nests, Q is the softmax of V_a = s log Σ exp(eta / s).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.errors import listing
from multinomial.formula.labels import label_text
from multinomial.models.family import Family
from multinomial.models.mixed_parameters import MixedParameters
from multinomial.models.mixing import Mixing, Slopes
from multinomial.models.parameters import ALL, Extra, Parameters
from multinomial.models.predictor import Predictor
from multinomial.models.reporting import Figures
from multinomial.models.softmax import SoftmaxRows
from multinomial.models.units import Batch, Derivatives, squares_by
from multinomial.numerics import Array
from multinomial.text import Note

# A scale beyond these is on its way to 0 or to infinity.
_LEAST_SCALE, _MOST_SCALE = 1e-3, 1e3


@dataclass(frozen=True)
class Nests(Mixing):
    """`nest_of` has each alternative's nest. The first have `names` and a scale; the others have
    one alternative each."""

    names: tuple[str, ...]
    nest_of: Array

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.names)

    n_estimated = size

    def part(self, batch: Batch, family: Family, theta: Array) -> "NestedCases":
        return NestedCases(self, batch, theta)

    def runs_off(self, theta: Array) -> bool:
        return not ((self.own(theta) > _LEAST_SCALE) & (self.own(theta) < _MOST_SCALE)).all()

    def mixture(
        self, predictor: Predictor, family: Family, x: Any, linear: Array, theta: Array
    ) -> "NestedRows":
        nests = self if x.like is None else replace(self, nest_of=self.nest_of[x.like])
        return NestedRows(nests, linear, theta)

    def parameters(self, plain: Parameters) -> Parameters:
        own = [
            Extra(ALL, f"lambda({name})", "Nest scales", (name,), is_ratio=True)
            for name in self.names
        ]
        return MixedParameters.of(plain, "Nested logit", own)

    def figures(self, predictor: Predictor, theta: Array) -> Figures:
        gradient = np.eye(len(theta))[predictor.size :]
        return Figures(self.own(theta), gradient, np.zeros(self.size, int))

    @property
    def members(self) -> list[frozenset[int]]:
        return [frozenset(np.flatnonzero(self.nest_of == at).tolist()) for at in range(self.size)]

    def notes(self, parameters: Parameters, theta: Array) -> list[Note]:
        notes = [
            f"Nest {name}: {listing(label_text(parameters.classes[k]) for k in sorted(own))}."
            for name, own in zip(self.names, self.members, strict=True)
        ]
        notes.append("Each scale is tested against 1, the conditional logit's.")
        if above := [n for n, scale in zip(self.names, self.own(theta), strict=True) if scale > 1]:
            notes.append(
                f"The scale is outside 0 to 1 for {listing(above)}, so the fit doesn't agree with "
                "utility maximisation at all values of the predictors."
            )
        return list(map(Note.everywhere, notes))

    def why_apart(self, smaller: Mixing) -> str:
        if not isinstance(smaller, Nests):
            return super().why_apart(smaller)
        return "" if set(smaller.members) <= set(self.members) else "not nested"


class NestedRows:
    """The model at K x n linear predictors."""

    def __init__(self, nests: Nests, eta: Array, theta: Array) -> None:
        self.nest_of, self._size, self._n_theta = nests.nest_of, nests.size, len(theta)
        self.inside = 1.0 * (np.arange(self.nest_of.max() + 1)[:, None] == self.nest_of)
        self.scales = np.pad(
            nests.own(theta), (0, len(self.inside) - nests.size), constant_values=1
        )
        scaled = eta / self.scales[self.nest_of, None]
        tops = np.array([scaled[own > 0].max(axis=0) for own in self.inside])
        scaled -= tops[self.nest_of]
        logs = np.log(self.inside @ np.exp(scaled))
        self.log_within = scaled - logs[self.nest_of]
        self.within, self.among = (
            np.exp(self.log_within),
            SoftmaxRows(self.scales[:, None] * (tops + logs)),
        )
        self.probabilities = self.within * self.among.probabilities[self.nest_of]

    def log_gradients(self, jacobian: Array) -> tuple[Array, Array]:
        """Return the gradients of log q, n x K x (m + d), and of log Q, by nest.

        They are in some parameters, given eta's n x K x m derivatives, and then in the d scales.
        """
        logs = np.where(self.within > 0, self.log_within, 0)
        entropies = -(self.inside @ (self.within * logs))
        own, nest_of = np.eye(len(self.inside), self._size), self.nest_of
        means = self.inside @ (self.within.T[..., None] * jacobian)
        of_scales = -(logs + entropies[nest_of]).T[..., None] * own[nest_of]
        within = np.dstack([jacobian - means[:, nest_of], of_scales]) / self.scales[nest_of, None]
        values = np.dstack([means, entropies.T[..., None] * own])
        return within, values - self.among.probabilities.T[:, None] @ values

    def slopes(self) -> Slopes:
        size = len(self.nest_of)
        within, among = self.log_gradients(np.eye(size)[None])
        found = (within + among[:, self.nest_of]).transpose(1, 2, 0) * self.probabilities[:, None]
        return Slopes(found[:, :size], found[:, size:], np.eye(self._n_theta)[-self._size :])


class NestedCases:
    """A batch of cases, each a unit."""

    noise = 0.0

    def __init__(self, nests: Nests, batch: Batch, theta: Array) -> None:
        self.batch, self._counts = batch, batch.rows.counts * batch.weights
        self._rows = rows = NestedRows(nests, batch.predictor.linear(batch.rows, theta), theta)
        self._by_nest, self._size = rows.inside @ self._counts, nests.size
        of_nests = rows.among.log_likelihoods(self._by_nest, self._by_nest.sum(axis=0)).sum()
        value = float(np.vdot(self._counts, rows.log_within) + of_nests)
        self.value = value if rows.scales.min() > 0 else -np.inf

    def derivatives(self, by_unit: bool = False) -> Derivatives:
        rows, counts, by_nest = self._rows, self._counts, self._by_nest
        within, among = rows.log_gradients(self.batch.jacobian[:, :, 0])
        count, scales = len(within) if by_unit else 1, rows.scales[:, None]
        expected = rows.among.probabilities * counts.sum(axis=0)
        # Each V has the Hessian s Cov(d log q). A choice within its nest adds Cov(d log q) too.
        weights = rows.within * (by_nest * (1 - scales) + expected * scales)[rows.nest_of]
        information = squares_by(count, within, within * weights.T[..., None])
        information += squares_by(count, among, among * expected.T[..., None])
        observed = rows.inside @ (within * counts.T[..., None])
        crossed = (observed / scales)[:, : self._size]
        crossed = crossed.reshape(count, -1, *crossed.shape[1:]).sum(axis=1)
        information[:, -self._size :] += crossed
        information[:, :, -self._size :] += crossed.mT
        scores = observed + among * by_nest.T[..., None]
        return Derivatives(scores.reshape(count, -1, scores.shape[2]).sum(axis=1), information)

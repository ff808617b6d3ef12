"""The mixed logit: a choice model's random coefficients, which it reports with the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from multinomial.errors import listing
from multinomial.models.mixed_parameters import MixedParameters
from multinomial.models.mixing import Mixing
from multinomial.models.normal_effects import AT_BOUNDARY, BOUNDARY, NormalEffects
from multinomial.models.parameters import ALL, Extra, Parameters
from multinomial.models.predictor import Predictor
from multinomial.models.reporting import Figures
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs
from multinomial.text import Note


@dataclass(frozen=True)
class RandomCoefficients(NormalEffects):
    """A lognormal coefficient is reported by its median, and by the SD of its logarithm."""

    @property
    def depends_on_baseline(self) -> bool:  # type: ignore[override]
        """An alternative's own coefficient may be a difference from the baseline's."""
        return self.effects.patterns.shape[1] > 1

    def to_reported(self, parameters: Parameters) -> Array:
        return np.diag(np.where(self.effects.medians < 0, 1 / self.effects.scales, 1))

    @property
    def _pairs(self) -> tuple[Array, Array]:
        return pairs(self.dimensions * (self.structure == "unstructured"), diagonal=False)

    def parameters(self, plain: Parameters) -> Parameters:
        names, own = self.effects.names, []
        for name, median in zip(names, self.effects.medians, strict=True):
            term, title = ("sd", "Standard deviations") if median < 0 else ("sdlog", "SDs of logs")
            own.append(Extra(ALL, f"{term}({name})", title, (name,), bounds=(0, np.inf)))
        for both in ((names[a], names[b]) for a, b in zip(*self._pairs, strict=True)):
            own.append(Extra(ALL, f"cor({', '.join(both)})", "Correlations", both, bounds=(-1, 1)))
        return MixedParameters.of(plain, "Mixed logit", own)

    def figures(self, predictor: Predictor, theta: Array) -> Figures:
        matrix, gradient = self.covariance(predictor.parameters, theta)
        gradient, (a, b) = gradient.reshape(*matrix.shape, -1), self._pairs
        sds = np.sqrt(matrix.diagonal())
        inverse = np.divide(1, sds, out=np.zeros(len(sds)), where=sds > 0)
        of_logs = np.einsum("iim->im", gradient) * inverse[:, None] ** 2 / 2
        scale = inverse[a] * inverse[b]
        rho = (matrix[a, b] * scale).clip(-1, 1)
        of_rho = gradient[a, b] * scale[:, None] - rho[:, None] * (of_logs[a] + of_logs[b])
        status = np.where(scale == 0, Status.UNDEFINED, (abs(rho) > 1 - BOUNDARY) * Status.BOUNDARY)
        return Figures(
            np.append(sds, rho),
            np.vstack([of_logs * sds[:, None], of_rho]),
            np.append((sds == 0) * Status.BOUNDARY, status),
        )

    def tastes(self, part: Any, estimates: Array, names: list[str]) -> tuple[Array, Array]:
        (means, spreads), scales = part.moments(), self.effects.scales
        found = np.full((2, len(means), len(names)), np.nan)
        for at, name in enumerate(self.effects.names):
            found[0, :, names.index(name)] = (
                estimates[0, names.index(name)] + means[:, at] / scales[at]
            )
            found[1, :, names.index(name)] = spreads[:, at, at] / scales[at] ** 2
        return found[0], found[1]

    def notes(self, parameters: Parameters, theta: Array) -> list[Note]:
        notes = [f"Coefficients vary by {self.column} (n = {self.n_groups:,})."]
        if logged := [self.effects.names[at] for at in self.effects.logged]:
            notes.append(
                f"Lognormal, and given by the median: {listing(logged)}. "
                f"{'SDs and correlations' if len(self._pairs[0]) else 'SDs'} of those are on the "
                "log of the absolute value."
            )
        notes += [AT_BOUNDARY] * self.is_singular(theta)
        return [*map(Note.everywhere, notes), Note(self.integration)]

    def why_apart(self, smaller: Mixing) -> str:
        if not isinstance(smaller, RandomCoefficients):
            return super().why_apart(smaller)
        inner, outer = (
            set(zip(each.effects.names, each.effects.medians < 0, strict=True))
            for each in (smaller, self)
        )
        allowed = self.structure == "unstructured" or not len(smaller._pairs[0])
        return "" if inner <= outer and allowed else "not nested"

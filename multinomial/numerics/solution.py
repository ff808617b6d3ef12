"""What a fit found, and which functions of the coefficients the data determine."""

from dataclasses import dataclass

import numpy as np

from multinomial.families.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.covariance import Covariance, invert
from multinomial.numerics.newton import Optimum
from multinomial.separation.detection import Limit

_ORTHOGONAL = 1e-7


@dataclass(frozen=True)
class Solution:
    """The result of any method.

    `coef` is K x p and raw, and `working` is the same on working columns. Under
    separation they belong to the limiting model, and `coef + drift` is a finite point
    at which the removed cells have vanished. `objective` is `llf` with any penalty.
    """

    basis: Basis
    coef: Array
    working: Array
    llf: float
    objective: float
    covariance: Covariance | None
    history: tuple[float, ...]
    converged: bool = True
    limit: Limit | None = None
    drift: Array | float = 0.0

    @classmethod
    def at(
        cls, optimum: Optimum, basis: Basis, likelihood: Likelihood, limit: Limit | None
    ) -> "Solution":
        """Describe a maximum of the likelihood, or of its limiting model."""
        point, coef = optimum.point, optimum.coef
        inverse = invert(point.curvature, None if limit is None else limit.null)
        return cls(
            basis=basis,
            coef=basis.to_raw(coef),
            working=coef,
            llf=point.value,
            objective=point.value,
            covariance=Covariance(inverse, basis.transform),
            history=optimum.history,
            limit=limit,
            drift=0.0 if limit is None else basis.to_raw(limit.drift(likelihood, coef)),
        )

    @property
    def finite_coef(self) -> Array:
        return self.coef + self.drift

    def diverges(self, baseline: int | None) -> Array:
        """Mark the K x p coefficients that separation leaves free.

        They are taken against a baseline or, with None, against the mean of the classes.
        """
        if self.limit is None:
            return np.zeros(self.coef.shape, bool)
        transform = self.basis.transform
        null = self.limit.null.reshape(len(self.coef) - 1, self.basis.width, -1)
        moves = np.concatenate([np.zeros_like(null[:1]), null])
        moves -= moves.mean(axis=0) if baseline is None else moves[baseline].copy()
        sizes = np.linalg.norm(transform @ moves, axis=2)
        return sizes > _ORTHOGONAL * np.linalg.norm(transform, axis=1)

    def contrast_diverges(self, contrasts: Array) -> Array:
        """Mark the q x K x p contrasts that separation leaves free."""
        if self.limit is None:
            return np.zeros(len(contrasts), bool)
        working = (contrasts[:, 1:] @ self.basis.transform).reshape(len(contrasts), -1)
        sizes = np.linalg.norm(working @ self.limit.null, axis=1)
        return sizes > _ORTHOGONAL * np.linalg.norm(working, axis=1)

    def outside_span(self, x: Array) -> Array:
        """Mark the rows of a p x n design that break a collinearity of the fitted one."""
        if not self.basis.aliases.size:
            return np.zeros(x.shape[1], bool)
        return np.logical_or.reduce(self._breaks(x))

    def alias_members(self) -> Array:
        """Mark, for each aliased column, the columns that take part in its collinearity."""
        return self._breaks(np.eye(len(self.basis.kept)))

    def _breaks(self, x: Array) -> Array:
        aliases = self.basis.aliases
        # Rounding leaves traces of unrelated columns in an alias.
        typical = 1 / np.abs(self.basis.centred).max(axis=1).clip(1e-300)
        typical[~self.basis.kept] = 0
        reach = np.abs(aliases).T
        traces = 1e-10 * (reach @ typical)[:, None] * x.any(axis=0)
        return np.abs(aliases.T @ x) > 1e-9 * (reach @ np.abs(x)) + traces

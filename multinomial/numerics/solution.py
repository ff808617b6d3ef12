"""What a fit found, and which functions of the coefficients the data determine."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.columns import Columns
from multinomial.numerics.covariance import Covariance
from multinomial.numerics.rows import Block

_ORTHOGONAL = 1e-7
# Log-odds at which a probability is exactly 1 in float64, whatever a fit adds to them.
CERTAIN = 1e4


@dataclass(frozen=True)
class Limit:
    """How the likelihood of separated data reaches its supremum.

    Along `direction`, the log-odds of each removed cell against its row's observed class fall
    at a rate of 1 or more. The orthonormal columns of `null` span the directions that leave the
    likelihood of the remaining cells unchanged. Both are on working columns.
    """

    direction: Array
    null: Array

    def margins(self, z: Columns) -> Array:
        """Return the K x n rates at which each cell's log-odds against its row's top class fall."""
        along = z.scores(self.direction)
        return along.max(axis=0) - along

    def removed(self, block: Block) -> Array:
        return self.removed_from(block.x)

    def removed_from(self, z: Columns) -> Array:
        """Mark the cells whose probability goes to 0. A margin is 0, or else at least 1."""
        return self.margins(z) > 0.5

    def applied(self, block: Block) -> Block:
        return block.without(self.removed(block))

    def contests(self, along: Array) -> tuple[Array, Array]:
        """For each of K x n cells, return the classes whose difference is its margin."""
        winners, losers = along.argmax(axis=0), np.arange(len(along))[:, None]
        return np.broadcast_to(winners, along.shape), np.broadcast_to(losers, along.shape)

    def behind(self, linear: Array, z: Columns) -> Array:
        """Return how far each cell's log-odds have fallen at some linear predictors."""
        return np.where(self.removed_from(z), -np.inf, linear).max(axis=0) - linear


@dataclass(frozen=True)
class ThresholdLimit(Limit):
    """The same for ordered classes, where the log-odds at a threshold go to plus or minus
    infinity."""

    def margins(self, z: Columns) -> Array:
        return np.abs(z.scores(self.direction))

    def _signs(self, z: Columns) -> Array:
        along = z.scores(self.direction)
        return np.sign(along) * (np.abs(along) > 0.5)

    def removed_from(self, z: Columns) -> Array:
        """Mark the classes above a threshold that is never passed, or just below one that
        always is."""
        signs = self._signs(z)
        return np.logical_or.accumulate(signs < 0) | (np.roll(signs, -1, axis=0) > 0)

    def applied(self, block: Block) -> Block:
        return replace(block, offset=CERTAIN * self._signs(block.x))

    def contests(self, along: Array) -> tuple[Array, Array]:
        thresholds = np.arange(len(along))[:, None]
        return thresholds * (along > 0), thresholds * (along <= 0)

    def behind(self, linear: Array, z: Columns) -> Array:
        return self._signs(z) * linear


@dataclass(frozen=True)
class RandomIntercepts:
    """A group adds `loadings` @ u to its rows' K linear predictors, with u standard normal.

    Each of the d `directions` is a K x q change in the loadings. `covariance` is that of the
    working coefficients and, after them, those d amounts. `plain_llf` is the log-likelihood with
    no random intercepts. If `shift` is set, predictions add it in place of averaging, and
    `shift_root` times a standard normal vector is its error.
    """

    structure: str
    loadings: Array
    directions: Array
    covariance: Array
    n_points: int
    plain_llf: float
    shift: Array | None = None
    shift_root: Array | None = None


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
    random: RandomIntercepts | None = None

    @property
    def finite_coef(self) -> Array:
        return self.coef + self.drift

    def diverges(self, equations: Array) -> Array:
        """Mark the J x p coefficients with no finite estimate, for J x K class weights.

        A coefficient is estimable if it is orthogonal to the limiting model's null space.
        """
        if self.limit is None:
            return np.zeros((len(equations), self.coef.shape[1]), bool)
        transform = self.basis.transform
        null = self.limit.null.reshape(len(self.coef) - 1, self.basis.width, -1)
        sizes = np.linalg.norm(transform @ np.tensordot(equations[:, 1:], null, 1), axis=2)
        return sizes > _ORTHOGONAL * np.linalg.norm(transform, axis=1)

    @property
    def separating_columns(self) -> Array:
        """Mark the columns whose coefficient has no finite estimate in some equation."""
        return np.logical_or.reduce(self.diverges(np.eye(len(self.coef))))

    def contrast_diverges(self, contrasts: Array) -> Array:
        """Mark the q x K x p contrasts with no finite estimate."""
        if self.limit is None:
            return np.zeros(len(contrasts), bool)
        working = self.basis.working_contrasts(contrasts)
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
        """Mark, for each collinearity a and each row x, whether a'x differs from 0."""
        aliases = self.basis.aliases
        # Rounding gives unrelated columns tiny weights in a, so the tolerance allows for those.
        typical = 1 / np.abs(self.basis.centred).max(axis=1).clip(1e-300)
        typical[~self.basis.kept] = 0
        reach = np.abs(aliases).T
        traces = 1e-10 * (reach @ typical)[:, None] * x.any(axis=0)
        return np.abs(aliases.T @ x) > 1e-9 * (reach @ np.abs(x)) + traces

"""What a search for the maximum found."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from multinomial.numerics import Array
from multinomial.numerics.covariance import Gradient, lengths_of, times


@dataclass(frozen=True)
class Limit:
    """How the likelihood of separated data reaches its supremum.

    Along `direction`, the log-odds of each removed cell against its row's observed class fall
    at a rate of 1 or more. The orthonormal columns of `null` span the directions that leave the
    likelihood of the remaining cells unchanged. Both are in θ.
    """

    direction: Array
    null: Array

    def padded(self, count: int) -> "Limit":
        """Extend it to a θ with more parameters, which it leaves alone."""
        return Limit(np.pad(self.direction, (0, count)), np.pad(self.null, [(0, count), (0, 0)]))

    def diverges(self, gradient: Gradient) -> Array:
        """Mark the linear functions of θ that have no finite estimate: those that `null` moves."""
        moved = np.linalg.norm(times(gradient, self.null), axis=1)
        return moved > 1e-7 * lengths_of(gradient)


@dataclass(frozen=True)
class Solution:
    """The result of any method.

    Under separation `theta` belongs to the limiting model, and `theta + drift` is a finite point
    at which the removed cells have vanished. `objective` is `llf` with any penalty. `covariance`
    is the inverse of the information, unless a penalty rules it out.
    """

    theta: Array
    llf: float
    objective: float
    covariance: Array | None
    history: tuple[float, ...]
    converged: bool = True
    limit: Limit | None = None
    drift: Array | float = 0.0

    @property
    def finite(self) -> Array:
        return self.theta + self.drift

    def with_known(self, size: int, count: int) -> "Solution":
        """Keep the first parameters, and add `count` that are 0 with a variance of 1."""
        limit, covariance = self.limit, self.covariance
        return replace(
            self,
            theta=np.pad(self.theta[:size], (0, count)),
            covariance=None
            if covariance is None
            else linalg.block_diag(covariance[:size, :size], np.eye(count)),
            limit=limit and Limit(limit.direction[:size], limit.null[:size]).padded(count),
            drift=np.pad((self.finite - self.theta)[:size], (0, count)),
        )

    @property
    def n_undetermined(self) -> int:
        """The number of directions that separation leaves free."""
        return 0 if self.limit is None else self.limit.null.shape[1]

"""Linear equalities in θ."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from multinomial.numerics import Array

# A unit vector that is nearer than this to the fixed directions lies among them.
DEPENDENT = 1e-8


@dataclass(frozen=True)
class Restriction:
    """The θ that are `origin` + d, for any d orthogonal to the orthonormal columns of `fixed`."""

    fixed: Array
    origin: Array

    @property
    def count(self) -> int:
        return self.fixed.shape[1]

    @property
    def free(self) -> Array:
        """An orthonormal basis of the directions in which θ may move."""
        return linalg.qr(self.fixed)[0][:, self.count :] if self.count else np.eye(len(self.fixed))

    def nearest(self, theta: Array) -> Array:
        return self.origin + theta - self.fixed @ (theta @ self.fixed)


def solved(
    rows: Array, values: Array, tolerance: float, size: float
) -> tuple[Array, Restriction] | None:
    """Solve `rows` @ θ = `values`, or return None if the equations contradict each other.

    The rows' lengths are at most 1, and the values' about `size`. Also return the mixtures of the
    equations whose rows are the restriction's orthonormal directions.
    """
    if not rows.size:
        empty = np.empty((0, len(rows))), Restriction(rows.T[:, :0], np.zeros(rows.shape[1]))
        return None if np.linalg.norm(values) > DEPENDENT * size else empty
    left, lengths, right = np.linalg.svd(rows, full_matrices=False)
    kept = lengths > tolerance * max(lengths[0], 1)
    left, fixed = left[:, kept], right[kept].T
    if np.linalg.norm(values - left @ (values @ left)) > DEPENDENT * size:
        return None
    mixtures = (left / lengths[kept]).T
    return mixtures, Restriction(fixed, fixed @ (mixtures @ values))

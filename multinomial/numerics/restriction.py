"""Linear equalities among the working coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from multinomial.numerics import Array

# A unit vector that is nearer than this to the fixed directions lies among them.
DEPENDENT = 1e-8


@dataclass(frozen=True)
class Restriction:
    """The coefficients `origin` + d, for any d orthogonal to the orthonormal columns of `fixed`."""

    fixed: Array
    origin: Array

    @classmethod
    def none(cls, size: int) -> "Restriction":
        return cls(np.empty((size, 0)), np.zeros(size))

    @property
    def count(self) -> int:
        return self.fixed.shape[1]

    def free_part(self, rows: Array) -> Array:
        return rows - rows @ self.fixed @ self.fixed.T

    def nearest(self, coef: Array) -> Array:
        return self.origin + self.free_part(coef)

    def determines(self, rows: Array) -> Array:
        """Mark the linear functions of the coefficients that can have only one value."""
        lengths = np.linalg.norm(rows, axis=1)
        return np.linalg.norm(self.free_part(rows), axis=1) < DEPENDENT * lengths

    def addition(self, rows: Array) -> "Restriction | None":
        """Return `with_zero(rows)` without the directions that this one has already."""
        found = self.with_zero(rows)
        return found and Restriction(found.fixed[:, self.count :].copy(), found.origin)

    def plus(self, addition: "Restriction") -> "Restriction":
        return Restriction(np.hstack([self.fixed, addition.fixed]), addition.origin)

    def with_zero(self, rows: Array) -> "Restriction | None":
        """Also make some linear functions 0, or return None if they can't be."""
        if not len(rows):
            return self
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        left, sizes, right = linalg.svd(self.free_part(rows), full_matrices=False)
        new = sizes > DEPENDENT
        origin = self.origin - right[new].T @ (left[:, new].T @ (rows @ self.origin) / sizes[new])
        if np.linalg.norm(rows @ origin) > DEPENDENT * np.linalg.norm(self.origin):
            return None
        return Restriction(np.hstack([self.fixed, right[new].T]), origin)

"""The multinomial logit's predictor: each class has coefficients of its own.

Its sums go to the C kernel, if that could be built. `Predictor.sums` is the kernel's reference.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from multinomial.models.family import Distribution, Family
from multinomial.models.parameters import Parameters, spread_of_classes
from multinomial.models.predictor import (
    ColumnPredictor,
    Sums,
    group_sums,
    groups_by_size,
    information_from,
    pair_grams,
)
from multinomial.models.softmax import Softmax
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.columns import Columns, from_pairs, pairs
from multinomial.numerics.covariance import Gradient, Products, quadratic_forms
from multinomial.numerics.newton import Quadratic
from multinomial.numerics.rows import Block

try:
    import _multinomial_kernel as kernel
except ImportError:
    kernel = None

# Past these numbers of columns, coefficients, Gram matrices and their entries, BLAS is quicker.
_KERNEL_LIMITS = 128, 2000, 5000, 150_000


@dataclass(frozen=True)
class ByClass(ColumnPredictor):
    """θ has each class's r working coefficients in turn, but for those of `reference`, which are 0.

    That is class 0 in every fit but nnet's, whose figures must be taken as R has them.
    """

    parameters: Parameters
    basis: Basis
    reference: int = 0

    @classmethod
    def unlabelled(cls, n_classes: int, width: int) -> "ByClass":
        """Return the predictor on some columns as they are, for a fit that isn't reported."""
        parameters = Parameters(tuple(range(n_classes)), ("",) * width, 0, None)
        return cls(parameters, Basis.of_columns(np.eye(width)))

    @property
    def size(self) -> int:
        return (self.n_classes - 1) * self.basis.width

    def expand(self, thetas: Array) -> Array:
        shape = *thetas.shape[:-1], self.n_classes - 1, self.basis.width
        return thetas[..., : self.size].reshape(shape)

    def reduce(self, gradients: Array) -> Array:
        return gradients.reshape(*gradients.shape[:-2], self.size)

    def changes(self, z: Columns, thetas: Array) -> Array:
        by_class = self.expand(thetas).swapaxes(0, 1).reshape(-1, z.width)
        n_rows = z.dense.shape[1]
        linear = np.empty((self.n_classes * len(thetas), n_rows))
        linear[: len(thetas)] = 0
        if z.sparse is None:
            np.matmul(by_class, z.dense, out=linear[len(thetas) :])
        else:
            linear[len(thetas) :] = z.times(by_class)
        return linear.reshape(self.n_classes, len(thetas), n_rows)

    def pull_back(self, z: Columns, d: Array) -> Array:
        equations, n_sets, n_rows = d.shape
        sums = z.cross(d.reshape(equations * n_sets, n_rows))
        return self.reduce(sums.reshape(equations, n_sets, z.width).swapaxes(0, 1))

    def information(
        self,
        z: Any,
        family: Family,
        fitted: Distribution,
        counts: Array,
        totals: Array,
        n_sets: int,
    ) -> Array:
        return pair_grams(z, family, fitted, counts, totals, n_sets)

    def assembled(self, information: Array) -> Array:
        return information_from(information, self.n_classes)

    def sums(self, block: Block, family: Family, thetas: Array, curvature: bool) -> Sums:
        width, n_classes = block.x.width, len(block.counts)
        n_grams = curvature * n_classes * (n_classes - 1) // 2
        sizes = width, thetas.shape[1], n_grams, n_grams * width**2
        suits = type(family) is Softmax and block.x.sparse is None
        if kernel and suits and all(a <= b for a, b in zip(sizes, _KERNEL_LIMITS, strict=True)):
            return kernel_sums(block, thetas, curvature, kernel.LANES)
        return super().sums(block, family, thetas, curvature)

    def gradients_by(self, z: Columns, d: Array, groups: Array, n_groups: int) -> Array:
        by_row = np.ascontiguousarray(z.to_array().T)
        return np.hstack([group_sums(groups, n_groups, each, by_row) for each in d])

    def squares(self, z: Columns, d: Array, weights: Array) -> Array:
        first, second = pairs(len(d), diagonal=True)
        grams = z.grams(d[first] * d[second] * weights)
        return from_pairs(grams, len(d), diagonal=True).reshape(self.size, self.size)

    def information_by(self, z: Columns, weights: Array, groups: Array, n_groups: int) -> Array:
        by_row, equations = z.to_array().T, weights.shape[1]
        found = np.empty((n_groups, equations, z.width, self.size))
        for members, rows in groups_by_size(groups):
            x = by_row[rows]
            for k in range(equations):
                weighted = (weights[rows, k][..., None] * x[:, :, None]).reshape(*rows.shape, -1)
                found[members, k] = x.mT @ weighted
        return found.reshape(n_groups, self.size, self.size)

    def linear_covariance(self, z: Columns, n_rows: int, covariance: Array) -> Array:
        return quadratic_forms(covariance, z.to_array())

    @property
    def _others(self) -> Array:
        return np.arange(self.n_classes) != self.reference

    def coefficients(self, theta: Array) -> Array:
        raw = np.zeros((self.n_classes, len(self.basis.kept)))
        raw[self._others] = self.expand(theta) @ self.basis.transform.T
        return raw

    def from_coefficients(self, gradients: Array) -> Array:
        others = gradients[:, self._others]
        working = others.reshape(-1, others.shape[2]) @ self.basis.transform
        return working.reshape(len(gradients), self.size)

    @property
    def width(self) -> int:
        return self.basis.width

    def chain(self, x: Columns, derivatives: Array) -> Gradient:
        return Products(derivatives[:, self._others], self.basis.transform.T @ x.to_array())

    @property
    def reported_gradient(self) -> Gradient:
        return Products(self.parameters.equations[:, self._others, None], self.basis.transform.T)

    def nearest(self, reported: Array) -> Array:
        by_equation = reported.reshape(len(reported), self.n_classes - 1, -1)
        raw = np.linalg.inv(self.parameters.equations[:, 1:]) @ by_equation
        return self.basis.nearest(raw.reshape(-1, raw.shape[2]).T).T.reshape(
            len(reported), self.size
        )

    def ridge(self, strength: float) -> Quadratic:
        intercept_at, centred = self.parameters.intercept_at, self.basis.centred
        slopes = centred[np.flatnonzero(np.arange(centred.shape[0]) != intercept_at)]
        return Quadratic(spread_of_classes(self.n_classes), strength * (slopes.T @ slopes))


def kernel_sums(block: Block, coefs: Array, curvature: bool, lanes: int) -> Sums:
    """Run the kernel, with vectors of `lanes` numbers."""
    width, n_pairs = block.x.width, len(block.counts) * (len(block.counts) - 1) // 2
    given = block.x.dense, block.counts, block.totals, block.offset, block.factors, coefs
    arrays = [None if each is None else np.ascontiguousarray(each, float) for each in given]
    figures, gradient = np.empty((len(coefs), 3)), np.empty(coefs.shape)
    grams = np.empty((len(coefs), n_pairs, width, width)) if curvature else None
    kernel.sums(*arrays, figures, gradient, grams, lanes)
    return Sums(figures[:, 0], figures[:, 1], figures[:, 2], gradient, grams if curvature else 0)

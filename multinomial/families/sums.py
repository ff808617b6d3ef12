"""A block's log-likelihood and its derivatives, for B sets of coefficients at once.

The NumPy code serves every family. It is also the reference for the C kernel, which does the
dense softmax in one pass, if it could be built.
"""

from typing import Any, NamedTuple

import numpy as np

from multinomial.families.family import Family
from multinomial.families.softmax import Softmax
from multinomial.numerics import Array
from multinomial.numerics.blocks import add
from multinomial.numerics.columns import pairs
from multinomial.numerics.rows import Block

try:
    import _multinomial_kernel as kernel
except ImportError:
    kernel = None

# Past these numbers of columns, coefficients, Gram matrices and their entries, BLAS is quicker.
_KERNEL_LIMITS = 128, 2000, 5000, 150_000
_CELLS_IN_CACHE = 2**16


class Sums(NamedTuple):
    """For each set: the lowest log-probability of a row, the weight, the log-likelihood and its
    gradient. `grams` has X diag(w_kl) X' for each pair k < l (see `Family.pair_weights`), or is 0.
    """

    worst: Array
    weight: Array
    value: Array
    gradient: Array
    grams: Any

    def plus(self, other: "Sums") -> "Sums":
        return Sums(np.minimum(self.worst, other.worst), *add(self[1:], other[1:]))


def block_sums(block: Block, family: type[Family], coefs: Array, curvature: bool) -> Sums:
    """Sum over a block's rows, for B x m coefficients."""
    width, n_classes = block.x.width, len(block.counts)
    n_grams = curvature * n_classes * (n_classes - 1) // 2
    sizes = width, coefs.shape[1], n_grams, n_grams * width**2
    suits = family is Softmax and block.x.sparse is None
    if kernel and suits and all(a <= b for a, b in zip(sizes, _KERNEL_LIMITS, strict=True)):
        return kernel_sums(block, coefs, curvature, kernel.LANES)
    parts = [
        numpy_sums(block.of_sets(sets), family, coefs[sets], curvature)
        for sets in sets_in_cache(len(coefs), block.counts.size)
    ]
    if len(parts) == 1:
        return parts[0]
    *figures, grams = zip(*parts, strict=True)
    worst, weight, value, gradient = map(np.concatenate, figures)
    return Sums(worst, weight, value, gradient, np.concatenate(grams) if curvature else 0)


def sets_in_cache(n_sets: int, cells_each: int) -> list[slice]:
    step = max(1, _CELLS_IN_CACHE // max(cells_each, 1))
    return [slice(at, at + step) for at in range(0, n_sets, step)]


def kernel_sums(block: Block, coefs: Array, curvature: bool, lanes: int) -> Sums:
    """Run the kernel, with vectors of `lanes` numbers."""
    width, n_pairs = block.x.width, len(block.counts) * (len(block.counts) - 1) // 2
    given = block.x.dense, block.counts, block.totals, block.offset, block.factors, coefs
    arrays = [None if each is None else np.ascontiguousarray(each, float) for each in given]
    figures, gradient = np.empty((len(coefs), 3)), np.empty(coefs.shape)
    grams = np.empty((len(coefs), n_pairs, width, width)) if curvature else None
    kernel.sums(*arrays, figures, gradient, grams, lanes)
    return Sums(figures[:, 0], figures[:, 1], figures[:, 2], gradient, grams if curvature else 0)


def numpy_sums(block: Block, family: type[Family], coefs: Array, curvature: bool) -> Sums:
    """Give the family the B sets as one run of B n rows."""
    n_sets, x = len(coefs), block.x
    counts, totals = block.side_by_side(n_sets)
    fitted = family(block.linear_each(coefs).reshape(counts.shape))
    by_row = fitted.log_likelihoods(counts, totals)
    means = by_row / (totals if block.factors is None else np.where(totals > 0, totals, 1))

    def by_set(values: Array) -> Array:
        return values.reshape(len(values) * n_sets, len(block.totals))

    gradient = x.cross(by_set(fitted.scores(counts, totals))).reshape(-1, n_sets, x.width)
    grams: Any = 0
    if curvature:
        first, second = pairs(len(counts), diagonal=False)
        grams = np.empty((n_sets, len(first), x.width, x.width))
        # A few pairs at a time, so that hundreds of classes need little memory.
        step = max(1, 2**22 // max(len(totals), 1))
        for part in (slice(at, at + step) for at in range(0, len(first), step)):
            found = x.grams(by_set(fitted.pair_weights(counts, totals, first[part], second[part])))
            grams[:, part] = found.reshape(-1, n_sets, x.width, x.width).swapaxes(0, 1)
    return Sums(
        by_set(means[None]).min(axis=1, initial=0),
        by_set(totals[None]).sum(axis=1),
        by_set(by_row[None]).sum(axis=1),
        gradient.swapaxes(0, 1).reshape(coefs.shape),
        grams,
    )

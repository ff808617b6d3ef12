"""Anything that is estimated: a coefficient, a contrast, a margin or a prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from multinomial.data.recipe import Chunk
from multinomial.fitting.fit import Fit
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.covariance import Gradient


@dataclass(frozen=True)
class RowTerms:
    """How some quantities depend on the rows that they average over.

    `of_rows` gives a chunk's n x (B + 1) terms in its group's B averages, with the row's share of
    that group's weight last, and each row's group. The quantities are `mixing` times the averages.
    """

    chunks: Blocks[Chunk]
    of_rows: Callable[[Chunk], tuple[Array, Array]]
    n_groups: int
    mixing: sparse.csr_array


@dataclass(frozen=True)
class Quantity:
    """q functions of θ: their values, derivatives and statuses.

    With the `scale` "probability", an interval is made on the logit. With "logit" the values are
    logits, reported as probabilities. `keys` identifies them. `by_row` is set if the rows that they
    average over count as sampled.
    """

    values: Array
    gradient: Gradient
    status: Array
    scale: str = "identity"
    keys: tuple[Any, ...] = ()
    by_row: RowTerms | None = None


def parameters_of(fit: Fit) -> Quantity:
    """Return the parameters that the fit reports."""
    values, keys = (
        _without_rounding(fit.estimates, fit.status),
        ("parameters against", fit.baseline),
    )
    return Quantity(values, fit.gradient, fit.status, keys=keys)


def _without_rounding(values: Array, status: Array) -> Array:
    """A value that is fixed at 0 comes out as rounding error."""
    return np.where(status == Status.FIXED, values.round(11) + 0.0, values)


def with_fixed_marked(fit: Fit, quantity: Quantity) -> Quantity:
    status = np.maximum(quantity.status, fit.constrained(quantity.gradient) * Status.FIXED)
    return replace(quantity, values=_without_rounding(quantity.values, status), status=status)


def combinations_of(fit: Fit, matrix: Array, null: Any = 0.0) -> Quantity:
    """Return q x P combinations of the parameters, less `null`."""
    gradient = fit.model.padded(fit.model.predictor.gradient_of(matrix))
    found = Quantity(matrix @ fit.estimates - null, gradient, fit.status_of(matrix))
    return with_fixed_marked(fit, found)

"""Anything that is estimated: a coefficient, a contrast, a margin or a prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.fitting.fit import Fit
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import Gradient


@dataclass(frozen=True)
class Quantity:
    """q functions of θ: their values, derivatives and statuses.

    `scale` says how an interval is made. With "probability" it is cut at 0 and 1. With
    "logit" the values are logits, reported as probabilities.
    `keys` identifies them.
    """

    values: Array
    gradient: Gradient
    status: Array
    scale: str = "identity"
    keys: tuple[Any, ...] = ()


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

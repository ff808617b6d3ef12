"""Anything that is estimated: a coefficient, a contrast, a margin or a prediction."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from multinomial.estimators.fit import Fit
from multinomial.numerics import Array
from multinomial.numerics.covariance import Gradient


class Status(IntEnum):
    """Why a quantity lacks some of its figures. Where several apply, the last one is given."""

    OK = 0
    FEW_CLUSTERS = 1  # it has every figure, but so few degrees of freedom that they are rough
    UNSUPPORTED = 2  # the clusters or strata can't estimate its standard error
    UNSTABLE = 3  # it has no finite estimate in some replicates
    FIXED = 4  # the constraints give its value
    NOT_SELECTED = 5  # the lasso set it to 0
    BOUNDARY = 6  # a probability is 0 or 1, where the limiting model has no sampling error
    SEPARATED = 7
    UNDETERMINED = 8  # it depends on where a separating boundary lies, or on a collinearity
    CURVES_CROSS = 9  # an ordinal model would give a negative probability
    COLLINEAR = 10  # another column is aliased, and that takes away this one's meaning
    ALIASED = 11


STATUS_NAMES = np.array([each.name.lower().replace("_", " ") for each in Status], object)


@dataclass(frozen=True)
class Quantity:
    """q functions of the coefficients: their values, derivatives and statuses.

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
    equations, solution = fit.parameters.equations, fit.solution
    status = np.where(solution.diverges(equations), Status.SEPARATED, Status.OK)
    if fit.penalty:
        is_slope = np.arange(status.shape[1]) != fit.spec.intercept_at
        status[(equations @ solution.coef == 0) & is_slope] = Status.NOT_SELECTED
    status[:, fit.unidentified_columns] = Status.COLLINEAR
    status[:, ~solution.basis.kept] = Status.ALIASED
    (rows, columns, signs), keys = fit.parameters.picks, ("parameters against", fit.baseline)
    values = (equations @ solution.coef)[rows, columns] * signs
    found = Quantity(values, fit.parameters.gradient, status[rows, columns], keys=keys)
    return with_fixed_marked(fit, found)


def with_fixed_marked(fit: Fit, quantity: Quantity) -> Quantity:
    if fit.restriction is None:
        return quantity
    assert fit.solution.covariance is not None
    fixed = fit.restriction.determines(fit.solution.covariance.working(quantity.gradient))
    # A value that is fixed at 0 comes out as rounding error.
    values = np.where(fixed, quantity.values.round(11) + 0.0, quantity.values)
    return replace(
        quantity, values=values, status=np.maximum(quantity.status, fixed * Status.FIXED)
    )


def contrasts_of(fit: Fit, contrasts: Array, null: Any = 0.0) -> Quantity:
    """Return q x K x p contrasts of the coefficients, less `null`."""
    solution = fit.solution
    status = np.where(solution.contrast_diverges(contrasts), Status.SEPARATED, Status.OK)
    # A contrast may use aliased columns in a combination that the data do determine.
    uses = contrasts[:, :, fit.unidentified_columns].any(axis=(1, 2))
    outside = solution.outside_span(contrasts.reshape(-1, contrasts.shape[2]).T)
    status[uses & outside.reshape(len(contrasts), -1).any(axis=1)] = Status.ALIASED
    values = np.einsum("qkp,kp->q", contrasts, solution.coef) - null
    return with_fixed_marked(fit, Quantity(values, contrasts, status))

"""Anything that is estimated: a coefficient, a contrast, a margin or a prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse, special

from multinomial.data.recipe import Chunk
from multinomial.fitting.fit import Fit
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import Gradient, dense, lengths_of

# A column that `RowTerms` may ask for, with each row's position in the data.
POSITION = "(position)"


@dataclass(frozen=True)
class RowTerms:
    """How some quantities depend on the rows that they average over.

    `of_rows` gives a chunk's n x (B + 1) terms in its group's B averages, with the row's share of
    that group's weight last, and each row's group. It reads some more `columns` of the data.
    """

    of_rows: Callable[[Chunk], tuple[Array, Array]]
    columns: tuple[str, ...]
    n_groups: int


@dataclass(frozen=True)
class Quantity:
    """q functions of θ: their values, derivatives and statuses.

    With the `scale` "probability", an interval is made on the logit. With "logit" the values are
    logits, reported as probabilities. `keys` identifies them. `by_row` has their derivatives in
    any averages whose rows count as sampled.
    """

    values: Array
    gradient: Gradient
    status: Array
    scale: str = "identity"
    keys: tuple[Any, ...] = ()
    by_row: dict[RowTerms, sparse.csr_array] = field(default_factory=dict)

    def through(self, values: Array, jacobian: sparse.csr_array) -> "Quantity":
        """Apply the chain rule to some functions of these quantities.

        Each has the gravest status of those that it has an entry for.
        """
        status, rows = np.zeros(len(values), int), jacobian.tocoo().row
        np.maximum.at(status, rows, self.status[jacobian.indices])
        undefined = ~np.isfinite(values + abs(jacobian).sum(axis=1))
        status[undefined & (status < Status.SEPARATED)] = Status.UNDEFINED
        jacobian = jacobian.copy()
        jacobian.data[undefined[rows]] = 0
        own = dense(self.gradient)
        gradient = jacobian @ own
        # Where the parts cancel, what is left is rounding error.
        gradient[lengths_of(gradient) < 1e-12 * (abs(jacobian) @ lengths_of(own))] = 0
        by_row = {terms: jacobian @ weights for terms, weights in self.by_row.items()}
        return Quantity(values, gradient, status, by_row=by_row)

    def combined(self, weights: Any) -> "Quantity":
        """Return some weighted sums."""
        weights = sparse.csr_array(weights, dtype=float)
        weights.eliminate_zeros()
        return self.through(weights @ self.values, weights)

    def take(self, rows: Array) -> "Quantity":
        by_row = {terms: weights[rows] for terms, weights in self.by_row.items()}
        found = self.values[rows], dense(self.gradient)[rows], self.status[rows]
        return Quantity(*found, by_row=by_row)

    @staticmethod
    def stacked(parts: Sequence["Quantity"]) -> "Quantity":
        widths = {terms: own.shape[1] for each in parts for terms, own in each.by_row.items()}
        by_row = {
            terms: sparse.vstack(
                [e.by_row.get(terms, sparse.csr_array((len(e.values), width))) for e in parts],
                "csr",
            )
            for terms, width in widths.items()
        }
        return Quantity(
            np.concatenate([each.values for each in parts]),
            np.vstack([dense(each.gradient) for each in parts]),
            np.concatenate([each.status for each in parts]),
            by_row=by_row,
        )


# Each function's derivative in each of its arguments.
DERIVATIVES: dict[Any, Callable[..., tuple[Any, ...]]] = {
    np.add: lambda x, y: (1, 1),
    np.subtract: lambda x, y: (1, -1),
    np.multiply: lambda x, y: (y, x),
    np.divide: lambda x, y: (1 / y, -x / y**2),
    np.power: lambda x, y: (y * x ** (y - 1), x**y * np.log(x)),
    np.maximum: lambda x, y: (x >= y, x < y),
    np.minimum: lambda x, y: (x <= y, x > y),
    np.negative: lambda x: (-1,),
    np.positive: lambda x: (1,),
    np.absolute: lambda x: (np.sign(x),),
    np.reciprocal: lambda x: (-1 / x**2,),
    np.square: lambda x: (2 * x,),
    np.sqrt: lambda x: (0.5 / np.sqrt(x),),
    np.exp: lambda x: (np.exp(x),),
    np.expm1: lambda x: (np.exp(x),),
    np.log: lambda x: (1 / x,),
    np.log1p: lambda x: (1 / (1 + x),),
    np.log2: lambda x: (1 / (x * np.log(2)),),
    np.log10: lambda x: (1 / (x * np.log(10)),),
    special.logit: lambda x: (1 / (x * (1 - x)),),
    special.expit: lambda x: (special.expit(x) * special.expit(-x),),
}


def applied(function: Any, *arguments: Quantity | Array) -> Quantity:
    """Apply one of `DERIVATIVES` to equally many quantities and numbers, one by one."""
    values = [each.values if isinstance(each, Quantity) else each for each in arguments]
    with np.errstate(all="ignore"):
        found, slopes = function(*values), DERIVATIVES[function](*values)
    pairs = zip(arguments, slopes, strict=True)
    parts, rates = zip(*(pair for pair in pairs if isinstance(pair[0], Quantity)), strict=True)
    whole, count = Quantity.stacked(parts), len(found)
    # A function of a constrained value may vary, and one of an infinite value may be finite.
    status = np.where(np.isin(whole.status, [Status.FIXED, Status.NOT_SELECTED]), 0, whole.status)
    status[status == Status.SEPARATED] = Status.UNDETERMINED
    entries = np.concatenate([np.broadcast_to(each, count) for each in rates], dtype=float)
    places = np.arange(len(entries))
    with np.errstate(invalid="ignore"):
        jacobian = sparse.csr_array((entries, (places % count, places)))
        return replace(whole, status=status).through(found, jacobian)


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
    gradient = fit.model.padded(fit.reporter.gradient_of(matrix))
    found = Quantity(matrix @ fit.estimates - null, gradient, fit.status_of(matrix))
    return with_fixed_marked(fit, found)

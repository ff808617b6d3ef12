"""A survey's replicate weights: their checks, their scales and their degrees of freedom."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from multinomial.data.options import DataOptions
from multinomial.data.selection import Selection, check_amounts
from multinomial.errors import MultinomialError, check_choice, check_fraction, quoted
from multinomial.formula.compiler import naming
from multinomial.formula.nodes import evaluate
from multinomial.formula.source import Source, tables
from multinomial.formula.values import ColumnValues, numbers
from multinomial.numerics import Array

# What each type multiplies the squared deviations by, for R replicates and Fay's rho. None leaves
# that to `replicate_scales`.
_FACTORS: dict[str, Callable[[int, float], float] | None] = {
    "JK1": lambda count, rho: (count - 1) / count,
    "JK2": lambda count, rho: 1,
    "JKn": None,
    "BRR": lambda count, rho: 1 / count,
    "Fay": lambda count, rho: 1 / (count * (1 - rho) ** 2),
    **dict.fromkeys(["SDR", "successive-difference", "ACS"], lambda count, rho: 4 / count),
    "bootstrap": lambda count, rho: 1 / (count - 1),
    "other": None,
}
TYPES = tuple(_FACTORS)


@dataclass(frozen=True)
class ReplicateWeights:
    """The variance is the sum over replicates of `scales` times a squared deviation.

    Deviations are from the replicates' mean or, with `about_estimate`, from the estimate.
    `unit` puts the columns on the scale of the sampling weights.
    """

    columns: tuple[str, ...]
    kind: str
    scales: Array
    about_estimate: bool
    df: float
    unit: float = 1.0

    @property
    def keywords(self) -> dict[str, Any]:
        """The keywords that describe these columns."""
        rho = 1 - (self.scales[0] * len(self.columns)) ** -0.5 if self.kind == "Fay" else None
        return {
            "replicate_type": self.kind,
            "replicate_rho": rho and round(rho, 12),
            "replicate_scales": self.scales if _FACTORS[self.kind] is None else None,
            "replicate_center": "estimate" if self.about_estimate else "mean",
        }


def read_replicates(
    source: Source, selection: Selection, options: DataOptions
) -> ReplicateWeights | None:
    names = options.replicate_columns(source)
    if not names:
        for name, value in vars(options).items():
            if name.startswith("replicate_") and value is not None:
                raise MultinomialError(f"{name} needs replicate_weights.")
        return None
    if options.sampling_weights is None:
        raise MultinomialError("replicate_weights needs sampling_weights, the full sample's.")
    if any(each is not None for each in (options.cluster, options.strata, options.fpc)):
        raise MultinomialError(
            "replicate_weights stand for the clusters, strata and fpc. Leave those out."
        )
    kinds = {kind.lower(): kind for kind in TYPES}
    if (kind := kinds.get(str(options.replicate_type).lower())) is None:
        raise MultinomialError(
            f"replicate_type must be {quoted(TYPES, 12, last='or')}, not "
            f"{options.replicate_type!r}. The survey's documentation says which."
        )
    check_choice("replicate_center", options.replicate_center, [None, "mean", "estimate"])
    scales = _scales(kind, len(names), options)
    # The Census Bureau's formula, like R's survey, centres the ACS at the estimate.
    centre = options.replicate_center or ("estimate" if kind == "ACS" else "mean")
    return ReplicateWeights(
        tuple(names), kind, scales, centre == "estimate", *df_and_unit(source, selection, names)
    )


def _scales(kind: str, count: int, options: DataOptions) -> Array:
    rho, given = options.replicate_rho, options.replicate_scales
    if (kind == "Fay") != (rho is not None):
        raise MultinomialError(
            'replicate_rho, such as 0.5, goes with replicate_type="Fay", which needs it.'
        )
    if rho is not None and rho != 0:
        check_fraction("replicate_rho", rho)
    if (factor := _FACTORS[kind]) is not None:
        if given is not None:
            raise MultinomialError(
                f'replicate_type="{kind}" sets the factor to {factor(count, rho or 0):.4g}, '
                "so replicate_scales would count it twice. Leave that out or, for a factor of your "
                'own, use replicate_type="other".'
            )
        return np.full(count, float(factor(count, rho or 0)))
    if given is None:
        raise MultinomialError(
            f'replicate_type="{kind}" needs replicate_scales: what each squared deviation is '
            "multiplied by. For JKn it is (n - 1) / n, where n counts the clusters of its stratum."
        )
    try:
        scales = np.broadcast_to(np.asarray(given, float), count)
    except (TypeError, ValueError):
        scales = np.full(count, np.nan)
    if not (np.isfinite(scales) & (scales >= 0)).all() or not scales.any():
        raise MultinomialError(
            f"replicate_scales must be one number, or {count}, none of them negative."
        )
    return scales.copy()


def df_and_unit(source: Source, selection: Selection, names: list[str]) -> tuple[float, float]:
    """Check the weights of the fitted rows. The df is their rank less 1, as in R's survey."""
    assert selection.weights is not None
    full_weights = selection.weights

    def sums(table: ColumnValues) -> tuple[Array, Array]:
        rows = selection.apply(table)[0]
        table = table if rows is None else table.take(rows)
        weights = np.empty((len(names), table.n_rows))
        for name, replicate in zip(names, weights, strict=True):
            with naming(f"the replicate weights {name!r}"):
                replicate[:] = numbers(table.columns[name])
            # Some agencies' calibration leaves a few of them negative.
            check_amounts(f"the replicate weights {name!r}", np.abs(replicate))
        typical, full = weights.mean(axis=0), numbers(evaluate(full_weights, table))
        three = np.array([np.ones(len(full)), typical, full])
        return weights @ weights.T, three @ three.T

    gram, products = tables(source.imputation(0), selection.columns + names).sum(sums)
    if not gram.diagonal().all():
        raise MultinomialError(
            f"The replicate weights {names[gram.diagonal().argmin()]!r} are 0 in every fitted row."
        )
    # With each scaled to a sum of 1, is the mean replicate nearer a constant or the full weights?
    scaled = products / np.outer(products[0], products[0])
    from_one, _, from_full = scaled.diagonal() + scaled[1, 1] - 2 * scaled[1]
    if from_one < from_full / 4 - 1e-9 * scaled[0, 0]:
        raise MultinomialError(
            "The replicate weights look like multipliers: they don't follow the sampling "
            "weights. Multiply each by the sampling weights."
        )
    variances = np.linalg.eigvalsh(gram)
    rank = np.count_nonzero(variances > 1e-11 * variances[-1])
    if rank < 2:
        raise MultinomialError("The replicate weights don't differ among the fitted rows.")
    return float(rank - 1), float(products[0, 2] / products[0, 1])

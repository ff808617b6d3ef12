"""Rao's score test, for terms whose likelihood ratio is too large in sparse data."""

import numpy as np
from scipy import linalg, special

from multinomial.fitting.refits import Refits
from multinomial.numerics import Array
from multinomial.numerics.rows import Block

# A χ² approximation stands while it makes a 5% test reject at most this often: the 7% that the
# manual allows, less a margin for the error of the estimate.
_LARGEST_SIZE = 0.065


def is_inflated(excess: float, df: float) -> bool:
    """Say whether a statistic whose mean is `excess` above its df would reject too often."""
    if not (df > 0 and excess > 0):
        return False
    return bool(special.chdtrc(df, special.chdtri(df, 0.05) * df / (df + excess)) > _LARGEST_SIZE)


def is_too_sparse(refits: Refits, larger: Array, smaller: Array, df: float) -> bool:
    """Say whether the likelihood ratio between two submodels, given by their columns, is inflated.

    Against the null, its mean is above its df by about (mean ‖z‖⁴ - 1) (Σ 1 / c - 1) / 6 n, for
    orthonormal columns z and class shares c. For a factor, that is Williams' (1976) correction.
    """
    fit, predictor = refits.fit, refits.predictor
    basis = getattr(getattr(predictor, "inner", predictor), "basis", None)
    if basis is None or fit.model.mixing.size or refits.objective.keeps_penalty:
        return False
    totals = fit.spec.class_totals[fit.spec.class_totals > 0]
    # A shared slope acts as in one equation with even odds.
    classes = (
        (totals.sum() / totals).sum() - 1
        if len(fit.parameters.on([]).equations) > 1 or len(totals) == 2
        else 3
    )
    scale, rows = classes / (6 * totals.sum() ** 2), refits.likelihood.rows
    if not is_inflated(scale * refits.fourth_powers, df):
        return False
    dropped = [
        linalg.orth(_unit_rows(basis.transform[~mask & basis.kept]).T).T
        for mask in (larger, smaller)
    ]

    def change(block: Block) -> float:
        whole = block.x.norms() ** 2
        with_term, without = (whole - (block.x.times(each) ** 2).sum(axis=0) for each in dropped)
        return float((with_term**2 - without**2) @ block.totals)

    return is_inflated(scale * rows.sum(change), df)


def _unit_rows(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def score_test(refits: Refits, larger: Array, smaller: Array) -> tuple[float, float]:
    """Return the statistic and its df, from the score at the smaller model's maximum.

    Fitting that model's p columns shrinks the information, which the factor (n - p) / n allows
    for. With no other term, this is the "N - 1" χ² test of a table.
    """
    wide, narrow = refits.without(larger), refits.without(smaller)
    if wide is None or narrow is None:
        return np.nan, np.nan
    theta = narrow.origin + narrow.free @ refits.fit_within(narrow).solution.finite
    point, found = refits.likelihood.at(theta, curvature=True), []
    for free in (wide.free, narrow.free):
        # Directions that separation has emptied carry no information, and no degree of freedom.
        sizes, axes = linalg.eigh(free.T @ point.curvature @ free)
        kept = sizes > 1e-9 * np.abs(point.curvature).max()
        found.append(
            [((point.gradient @ free @ axes[:, kept]) ** 2 / sizes[kept]).sum(), kept.sum()]
        )
    statistic, df = np.subtract(*found)
    n_columns = len(
        set(refits.fit.parameters.column_of[~refits.predictor.aliased])
        & set(np.flatnonzero(smaller))
    )
    return float(statistic * (1 - n_columns / refits.sample.nobs)), int(df)

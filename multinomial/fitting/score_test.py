"""Rao's score test, for terms whose likelihood ratio is too large in sparse data."""

import numpy as np
from scipy import linalg, special

from multinomial.fitting.refits import Refits
from multinomial.numerics.covariance import dense, lengths_of
from multinomial.numerics.restriction import DEPENDENT, Restriction

# A χ² approximation stands while it makes a 5% test reject at most this often: the 7% that the
# manual allows, less a margin for the error of the estimate.
_LARGEST_SIZE = 0.065


def is_inflated(excess: float, df: float) -> bool:
    """Say whether a statistic whose mean is `excess` above its df would reject too often."""
    if not (df > 0 and excess > 0):
        return False
    return bool(special.chdtrc(df, special.chdtri(df, 0.05) * df / (df + excess)) > _LARGEST_SIZE)


def may_be_sparse(refits: Refits, df: float) -> bool:
    """Rule out, in one cheap pass, that a likelihood ratio on so many df is inflated.

    A multinomial model's excess is mean ‖z‖⁴ (Σ 1 / c - 1) / 6 n, for orthonormal columns z and
    class shares c. A slope that the equations share acts as in the most even split of the classes.
    """
    fit, parameters = refits.fit, refits.fit.parameters
    if not fit.supports("score tests"):
        return False
    totals = fit.spec.class_totals[fit.spec.class_totals > 0]
    shares, slopes = totals / totals.sum(), parameters.column_of != parameters.intercept_at
    if np.bincount(parameters.column_of[slopes], minlength=1).max() > 1:
        classes = (1 / shares).sum() - 1
    else:
        classes = 1 / np.clip(1 - shares.max(), 1e-9, 0.25) + 1
    return is_inflated(classes * refits.fourth_powers / (6 * totals.sum() ** 2), df)


def score_test(refits: Refits, larger: Restriction, smaller: Restriction) -> tuple[float, float]:
    """Return the statistic and its df, from the score at the smaller model's maximum.

    Fitting that model's p columns shrinks the information, which the factor (n - p) / n allows
    for. With no other term, this is the "N - 1" χ² test of a table.
    """
    theta = smaller.origin + smaller.free @ refits.fit_within(smaller).solution.finite
    score, found = refits.likelihood.at(theta, curvature=False).gradient, []
    information = refits.expected_information(theta)
    for free in (larger.free, smaller.free):
        # Directions that separation has emptied carry no information, and no degree of freedom.
        sizes, axes = linalg.eigh(free.T @ information @ free)
        kept = sizes > 1e-9 * np.abs(information).max()
        found.append([((score @ free @ axes[:, kept]) ** 2 / sizes[kept]).sum(), kept.sum()])
    statistic, df = np.subtract(*found)
    gradient = dense(refits.predictor.reported_gradient)
    moves = lengths_of(gradient @ smaller.free) > DEPENDENT * lengths_of(gradient)
    n_columns = len(set(refits.fit.parameters.column_of[moves]))
    return float(statistic * (1 - n_columns / refits.sample.nobs)), int(df)

"""Standardised differences: absolute, and with more than two groups the mean over all pairs."""

from itertools import combinations

import numpy as np
from scipy import linalg

from multinomial.describe.observations import NoComparisonError
from multinomial.numerics import Array


def difference_of_means(means: Array, spreads: Array) -> float:
    """Return |m1 - m2| / sqrt((s1² + s2²) / 2), from each group's mean and SD."""
    if np.isnan(means).any():
        raise NoComparisonError("all missing" if np.isnan(means).all() else "a group has no values")
    if np.isnan(spreads).any():
        raise NoComparisonError("a group has only one value")
    spreads = np.where(spreads > 1e-12 * np.abs(means), spreads, 0)
    if not spreads.any() and np.allclose(means, means[0], 1e-12, 0):
        raise NoComparisonError("constant")
    return _over_pairs(means[:, None], spreads[:, None, None] ** 2)


def difference_of_shares(table: Array) -> float:
    """Return Yang and Dalton's (2012) distance, from the weights of groups x levels.

    It is sqrt(d' S^-1 d), with d the difference in shares p and S the mean of diag(p) - p p'.
    """
    totals = table.sum(axis=1, keepdims=True)
    if not totals.all():
        raise NoComparisonError("a group has no values" if totals.any() else "all missing")
    if np.count_nonzero(table.sum(axis=0)) < 2:
        raise NoComparisonError("constant")
    shares = table / totals
    return _over_pairs(shares, np.array([np.diag(p) - np.outer(p, p) for p in shares]))


def _over_pairs(means: Array, covariances: Array) -> float:
    distances = []
    for a, b in combinations(range(len(means)), 2):
        gap, spread = means[a] - means[b], (covariances[a] + covariances[b]) / 2
        solved = linalg.pinvh(spread, rtol=1e-12) @ gap
        # A gap along which neither group varies is infinitely many SDs wide.
        if np.abs(spread @ solved - gap).max() > 1e-8 * np.abs(means).max():
            raise NoComparisonError("two groups have no value in common")
        distances.append(np.sqrt(max(gap @ solved, 0)))
    return float(np.mean(distances))

"""Tests for independent rows. They work from sums, so a frequency weight repeats its row.

Each `*_estimate` gives the differences b between the groups and their covariance V, for which
b' V^-1 b is the test's χ². That is the form in which imputations are pooled.
"""

import numpy as np

from multinomial.describe.fisher import fisher_test
from multinomial.describe.observations import NoComparisonError, Observations, against_first
from multinomial.inference.distributions import Test
from multinomial.inference.joint import JointEstimate, quadratic_form
from multinomial.numerics import Array

_LEAST_EXPECTED = 5
# As in R, Wilcoxon's test is exact if there are no ties and both groups are smaller than this.
_EXACT_BELOW = 50


def _differences(means: Array, variances: Array, spread: Array, df: float) -> JointEstimate:
    """Contrast K x q means, where those of group k have covariance variances[k] * spread."""
    contrasts = against_first(len(means))
    covariance = np.kron(contrasts * variances @ contrasts.T, spread)
    return JointEstimate((contrasts @ means).ravel(), covariance, df, None)


def _chi_squared(estimate: JointEstimate) -> Test:
    return Test("", quadratic_form(estimate.values, estimate.covariance), len(estimate.values))


def welch_estimate(sizes: Array, means: Array, spreads: Array) -> JointEstimate:
    """With v = SD² / n and shares s = (1 / v) / Σ(1 / v), Welch's (1951) degrees of freedom are
    (K² - 1) / (3 Σ (1 - s)² / (n - 1))."""
    if (sizes < 2).any():
        raise NoComparisonError("a group has only one value")
    variances = spreads**2 / sizes
    varies = spreads > 1e-12 * np.abs(means)
    if len(sizes) == 2 and varies.any():
        shares = variances[::-1] / variances.sum()
    elif varies.all():
        shares = 1 / variances / (1 / variances).sum()
    else:
        raise NoComparisonError("constant within a group")
    df = (len(sizes) ** 2 - 1) / (3 * ((1 - shares) ** 2 / (sizes - 1)).sum())
    return _differences(means, variances, np.ones((1, 1)), df)


def welch_test(sizes: Array, means: Array, spreads: Array) -> tuple[str, float]:
    estimate, k = welch_estimate(sizes, means, spreads), len(sizes) - 1
    statistic = _chi_squared(estimate).statistic / (k + 2 * k * (k - 1) / (3 * estimate.df))
    name = "Welch's t test" if k == 1 else "Welch's ANOVA"
    return name, Test(name, statistic, k, estimate.df).p_value


def rank_estimate(rows: Observations) -> JointEstimate:
    """Kruskal and Wallis's statistic compares mean ranks by the variance of all the ranks."""
    ranks, sizes = rows.ranked().values, rows.totals
    variance = rows.weights @ (ranks - 0.5) ** 2 / (sizes.sum() - 1)
    means = rows.means(ranks[None], rows.weights)
    return _differences(means, 1 / sizes, np.array([[variance]]), np.inf)


def rank_test(rows: Observations) -> tuple[str, float]:
    estimate, sizes = rank_estimate(rows), rows.totals
    if len(sizes) > 2:
        return "the Kruskal–Wallis test", _chi_squared(estimate).p_value
    name = "the Wilcoxon rank-sum test"
    if sizes.max() < _EXACT_BELOW and len(np.unique(rows.values)) == sizes.sum():
        from scipy import stats  # slow to import

        first, second = (rows.values[rows.groups == group] for group in range(2))
        return name, float(stats.mannwhitneyu(first, second, method="exact").pvalue)
    # The rank sum is n1 n2 b from its mean. The continuity correction takes 1/2 off that.
    corrected = max(abs(estimate.values[0]) - 0.5 / sizes.prod(), 0)
    return name, Test(name, corrected**2 / estimate.covariance[0, 0], 1).p_value


def is_sparse(table: Array) -> bool:
    """Say whether an expected count is too small for Pearson's test."""
    return bool(table.sum(axis=0).min() * table.sum(axis=1).min() < _LEAST_EXPECTED * table.sum())


def pearson_estimate(table: Array) -> JointEstimate:
    """Compare the groups' shares of all levels but the first. `table` is groups x levels."""
    sizes, shares = table.sum(axis=1), table.sum(axis=0)[1:] / table.sum()
    spread = np.diag(shares) - np.outer(shares, shares)
    return _differences(table[:, 1:] / sizes[:, None], 1 / sizes, spread, np.inf)


def table_test(table: Array) -> tuple[str, float]:
    if is_sparse(table):
        return fisher_test(table)
    from scipy import stats

    return "Pearson's χ² test", float(stats.chi2_contingency(table, correction=False).pvalue)

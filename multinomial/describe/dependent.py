"""Tests for surveys and clusters: of the groups' means of a number, its ranks or its levels."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from multinomial.describe.observations import NoComparisonError, Observations, against_first
from multinomial.inference.distributions import Test
from multinomial.inference.joint import VANISHING, JointEstimate
from multinomial.inference.variances.leverages import Leverages
from multinomial.numerics import Array


def _unit_totals(rows: Observations, terms: Array) -> sparse.csr_array:
    """Add up q x n terms by unit and group, into a units x Kq matrix."""
    places = rows.groups * len(terms) + np.arange(len(terms))[:, None]
    units = np.broadcast_to(rows.units, terms.shape)
    return sparse.coo_array((terms.ravel(), (units.ravel(), places.ravel()))).tocsr()


def _linearised(rows: Observations, influences: Array) -> tuple[Array, float, float]:
    """Sum over strata the squared deviations of the units' totals, times `Sampling.factors`.

    A unit with no observations has a total of 0, as a subpopulation requires.
    """
    design = rows.design.sampling
    assert design is not None
    design = replace(design, fitted=np.bincount(rows.strata, minlength=len(design.sizes)) > 0)
    totals = _unit_totals(rows, influences)
    scales = np.zeros(totals.shape[0])
    scales[rows.units] = design.factors[rows.strata] / rows.repeats
    by_stratum = _unit_totals(replace(rows, units=rows.strata), influences).toarray()
    # A lone unit has no mean of its own, and is compared with the overall one, which is 0.
    centring = (design.factors * (design.sizes > 1) / design.sizes.clip(1))[: len(by_stratum)]
    squares = (totals.T @ totals.multiply(scales[:, None])).toarray()
    return squares - by_stratum.T * centring @ by_stratum, design.df, np.inf


def _replicated(rows: Observations, columns: Array) -> tuple[Array, float, float]:
    design = rows.design.replicates
    assert design is not None
    draws = np.array([rows.means(columns, weights).ravel() for weights in rows.replicates])
    if np.isnan(draws).any():
        raise NoComparisonError("a group has no weight in some replicate")
    full = rows.means(columns, rows.weights).ravel()
    draws -= full if design.about_estimate else draws[design.scales > 0].mean(axis=0)
    return draws.T * design.scales @ draws, design.df, np.inf


def _clustered(rows: Observations, influences: Array) -> tuple[Array, float, float]:
    """Return CR2 and its degrees of freedom. A cluster's leverage is its share of each group."""
    rows = replace(rows, units=np.unique(rows.units, return_inverse=True)[1])
    shares = _unit_totals(rows, rows.weights[None]).toarray() / rows.totals
    totals = _unit_totals(rows, influences / np.sqrt(1 - shares[rows.units, rows.groups]))
    (n_clusters, n_groups), root = shares.shape, np.diag(rows.totals**-0.5)
    axes = np.broadcast_to(np.eye(n_groups), (n_clusters, n_groups, n_groups))
    sizes = np.bincount(rows.units, rows.weights)
    leverages = Leverages(root, np.arange(n_clusters), np.ones(n_clusters), shares, axes, sizes)
    return (totals.T @ totals).toarray(), *leverages.joint_df(root @ against_first(n_groups).T)


def _covariance_of_means(rows: Observations, columns: Array) -> tuple[Array, float, float]:
    """Return the covariance of the groups' means of q x n columns, its df and `df_by_size`."""
    if rows.design.replicates is not None:
        return _replicated(rows, columns)
    residuals = columns - rows.means(columns, rows.weights)[rows.groups].T
    influences = residuals * rows.weights / rows.totals[rows.groups]
    return (_linearised if rows.design.survey else _clustered)(rows, influences)


def check_units(rows: Observations) -> None:
    """Refuse a group within one unit: its mean would seem to have no variance."""
    for group in range(len(rows.totals)):
        own = rows.groups == group
        if not np.ptp(rows.units[own]) and rows.repeats[own][0] < 2:
            lone = "lies in one cluster" if rows.design.clustered else "has only one value"
            raise NoComparisonError(f"a group {lone}")


def effective_units(rows: Observations) -> Array:
    """Return Kish's (Σw)² / Σw² for each group, with w its weight in each unit."""
    weights = _unit_totals(rows, (rows.weights / np.sqrt(rows.repeats))[None])
    return rows.totals**2 / weights.power(2).sum(axis=0)


def design_estimate(rows: Observations, columns: Array) -> JointEstimate:
    """Contrast the groups' means. The model is of independent rows that share one distribution."""
    columns = columns - np.average(columns, 1, rows.weights)[:, None]
    covariance, df, df_by_size = _covariance_of_means(rows, columns)
    between = against_first(len(rows.totals))
    contrasts = np.kron(between, np.eye(len(columns)))
    spread = columns * rows.weights @ columns.T / len(rows.weights)
    return JointEstimate(
        contrasts @ rows.means(columns, rows.weights).ravel(),
        contrasts @ covariance @ contrasts.T,
        df,
        np.kron(between / rows.totals @ between.T, spread),
        df_by_size,
    )


def rao_scott_table_test(rows: Observations) -> Test:
    """Rao and Scott's (1984) second-order correction of Pearson's X², for values 0, 1, ...

    With p the cells' shares, V their covariance, D = diag(p) and C the contrasts of interaction,
    the design effects are Δ = n (C' D^-1 C)^-1 C' D^-1 V D^-1 C. Then X² / tr Δ is F on
    ν = (tr Δ)² / tr Δ² and ν d. An empty cell has 0 in D^-1, and n cancels.
    """
    n_groups, n_levels = len(rows.totals), rows.values.max() + 1
    cells = rows.groups * n_levels + rows.values
    shares = np.bincount(cells, rows.weights, n_groups * n_levels) / rows.weights.sum()
    table = shares.reshape(n_groups, n_levels)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0))
    contrasts = np.kron(against_first(n_groups), against_first(n_levels))
    scaled = contrasts / np.where(shares > 0, shares, np.inf)
    as_one = replace(rows, groups=0 * rows.groups)
    covariance, df, _ = _covariance_of_means(as_one, scaled[:, cells])
    effects = linalg.pinvh(scaled @ contrasts.T) @ covariance
    trace = np.trace(effects)
    if trace * len(cells) <= VANISHING:
        return Test("", np.nan, np.nan)
    own_df = trace**2 / np.trace(effects @ effects)
    return Test("", ((table - expected) ** 2 / expected).sum() / trace, own_df, own_df * df)

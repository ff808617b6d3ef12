"""Tests for surveys and clusters: of the groups' means of a number, its ranks or its levels."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from multinomial.data.survey import Sampling
from multinomial.describe.observations import NoComparisonError, Observations, against_first
from multinomial.inference.distributions import Test
from multinomial.inference.joint import VANISHING, JointEstimate
from multinomial.inference.variances.leverages import design_weights
from multinomial.inference.variances.moments import (
    UnitMoments,
    bias_and_df,
    wishart_df,
    within_correlation,
)
from multinomial.inference.variances.sandwich import LINEARISED
from multinomial.numerics import Array

_FLOATS_AT_ONCE = 2**19


def _unit_totals(rows: Observations, terms: Array) -> sparse.csr_array:
    """Add up q x n terms by unit and group, into a units x Kq matrix."""
    places = rows.groups * len(terms) + np.arange(len(terms))[:, None]
    units = np.broadcast_to(rows.units, terms.shape)
    return sparse.coo_array((terms.ravel(), (units.ravel(), places.ravel()))).tocsr()


def _sampling(rows: Observations) -> Sampling:
    design = rows.design.sampling
    assert design is not None
    return replace(design, fitted=np.bincount(rows.strata, minlength=len(design.sizes)) > 0)


def _linearised(rows: Observations, influences: Array, centred: bool = True) -> Array:
    """Sum over strata the squared deviations of the units' totals, times `Sampling.factors`.

    A unit with no observations has a total of 0, as a subpopulation requires.
    """
    design, totals = _sampling(rows), _unit_totals(rows, influences)
    scales = np.zeros(totals.shape[0])
    scales[rows.units] = (design.factors - design.centring * (not centred))[
        rows.strata
    ] / rows.repeats
    by_stratum = _unit_totals(replace(rows, units=rows.strata), influences).toarray()
    squares = (totals.T @ totals.multiply(scales[:, None])).toarray()
    return squares - centred * by_stratum.T * design.centring[: len(by_stratum)] @ by_stratum


def _replicated(rows: Observations, columns: Array) -> tuple[Array, float]:
    design = rows.design.replicates
    assert design is not None
    draws = np.array([rows.means(columns, weights).ravel() for weights in rows.replicates])
    if np.isnan(draws).any():
        raise NoComparisonError("a group has no weight in some replicate")
    full = rows.means(columns, rows.weights).ravel()
    draws -= full if design.about_estimate else draws[design.scales > 0].mean(axis=0)
    return draws.T * design.scales @ draws, design.df


def _moments(rows: Observations, residuals: Array) -> tuple[UnitMoments, Array]:
    """Return those of the groups' means, and each observation's correction.

    A unit's leverage is its share of each group, so all the matrices start as diagonal ones.
    """
    first = np.unique(rows.units, return_index=True)[1]
    repeats, roots = rows.repeats[first], np.sqrt(rows.totals)

    def by_unit(terms: Array, by_group: bool = True) -> Array:
        own = rows if by_group else replace(rows, groups=0 * rows.groups)
        return _unit_totals(own, np.atleast_2d(terms)).toarray() / repeats[:, None]

    shares, correlation = by_unit(rows.weights) / rows.totals, 0.0
    within = shares
    if rows.cov_type == "BRL":
        within, sizes = by_unit(rows.weights**2 / rows.sizes) / rows.totals, rows.sizes
        sums = by_unit(
            np.vstack([residuals, (residuals**2).sum(axis=0), np.ones(len(sizes))]) * sizes, False
        )
        correlation = within_correlation(
            sums[:, :-2], sums[:, -2], sums[:, -1], len(residuals) * sums[:, -1], repeats
        )
    room = _FLOATS_AT_ONCE // len(roots) ** 2
    largest = shares.max(axis=1)
    own = largest > (np.sort(largest)[-room - 1] * (1 + 1e-9) if len(shares) > room else 0)
    # The units that are left over are small, and are taken as one entry.
    left, between = repeats * ~own, shares * roots * np.sqrt(correlation)
    n_others = (left @ within.sum(axis=1)) ** 2 / max(left @ within.sum(axis=1) ** 2, 1e-300)
    weights = design_weights(
        _sampling(rows), rows.design.stratified, rows.strata[first][own], repeats[own], n_others
    )
    identity, count = np.eye(len(roots)), len(weights.counts)
    leverages = np.vstack([shares[own], left @ shares / weights.counts[-1]])[:count]
    variances = (1 - correlation) * within[own, None] * identity + between[own, None] * between[
        own, :, None
    ]
    rest = (1 - correlation) * np.diag(left @ within) + (between.T * left) @ between
    variances = np.concatenate([variances, rest[None] / weights.counts[-1]])[:count]
    found = UnitMoments.of(
        (1 - leverages[:, None]) ** -0.5 * identity,
        leverages[:, None] * identity,
        variances,
        weights,
    )
    return found, (1 - shares[rows.units, rows.groups]) ** -0.5


def _influences(rows: Observations, columns: Array) -> tuple[Array, Array]:
    """Return the residuals of q x n columns from their groups' means, and their parts in those."""
    residuals = columns - rows.means(columns, rows.weights)[rows.groups].T
    return residuals, residuals * rows.weights / rows.totals[rows.groups]


def _covariance_of_means(rows: Observations, columns: Array) -> tuple[Array, float]:
    """Return the uncorrected covariance of the groups' means, and its degrees of freedom."""
    if rows.design.replicates is not None:
        return _replicated(rows, columns)
    return _linearised(rows, _influences(rows, columns)[1]), _sampling(rows).df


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
    """Contrast the groups' means. The model is that all the groups have one distribution."""
    columns = columns - np.average(columns, 1, rows.weights)[:, None]
    between = against_first(len(rows.totals))
    contrasts = np.kron(between, np.eye(len(columns)))
    values = contrasts @ rows.means(columns, rows.weights).ravel()
    spread = columns * rows.weights @ columns.T / rows.weights.sum()
    model = between / rows.totals @ between.T
    if rows.cov_type in LINEARISED:
        covariance, df = _covariance_of_means(rows, columns)
        model = np.kron(model, spread) * rows.weights.mean()
        return JointEstimate(values, contrasts @ covariance @ contrasts.T, df, model)

    rows = replace(rows, units=np.unique(rows.units, return_inverse=True)[1])
    (residuals, influences), scaled = _influences(rows, columns), (between / np.sqrt(rows.totals)).T
    sizes, axes = linalg.eigh(residuals * rows.weights @ residuals.T / rows.weights.sum())
    kept = sizes > VANISHING * sizes[-1]
    moments, corrections = _moments(rows, (axes[:, kept] / np.sqrt(sizes[kept])).T @ residuals)
    covariance = (
        contrasts
        @ _linearised(rows, influences * corrections, rows.design.stratified)
        @ contrasts.T
    )
    if rows.cov_type == "CR2":
        return JointEstimate(
            values, covariance, wishart_df(moments, scaled, model, True), np.kron(model, spread)
        )
    expected, target = (scaled.T @ each @ scaled for each in (moments.expected, moments.target))
    bias, df, df_each = bias_and_df(moments, scaled, expected, target)
    return JointEstimate(values, covariance / bias, df, np.kron(target, spread), df_each)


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
    covariance, df = _covariance_of_means(as_one, scaled[:, cells])
    effects = linalg.pinvh(scaled @ contrasts.T) @ covariance
    trace = np.trace(effects)
    if trace * len(cells) <= VANISHING:
        return Test("", np.nan, np.nan)
    own_df = trace**2 / np.trace(effects @ effects)
    return Test("", ((table - expected) ** 2 / expected).sum() / trace, own_df, own_df * df)

"""The variance of a function of several fits.

Independent fits add their own variances. For fits that share units, each unit's influences on them
are added, and their spread is taken under the design, as in Stata's `suest` (Weesie, 1999).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from multinomial.data.survey import Sampling
from multinomial.errors import MultinomialError
from multinomial.inference.analysis import Analysis, Estimand, Spread
from multinomial.inference.quantities import Quantity
from multinomial.inference.variances.replicates import Replicates
from multinomial.inference.variances.rubin import pooled_spread
from multinomial.inference.variances.shared_units import BY_COUNT, Units, are_dependent
from multinomial.models.predictor import group_sums
from multinomial.models.status import Status
from multinomial.numerics import Array

_FLOATS_AT_ONCE = 2**24


def _linearised(members: Sequence[Units], quantities: Sequence[Quantity]) -> Array:
    """Return the design's variance of each fit's part of some quantities, and last of their sum."""
    labels, strata, copies, values = zip(*map(Units.influences, members, quantities), strict=True)
    if len({each.nlevels for each in labels}) > 1:
        raise MultinomialError("Fits to rows of counts must have the same kind of standard error.")
    codes, every = labels[0].append(list(labels[1:])).factorize()
    stratum, count = np.zeros(len(every), int), np.ones(len(every))
    stratum[codes], count[codes] = np.concatenate(strata), np.concatenate(copies)
    samplings = [each.groups.sampling for each in members if each.groups.sampling is not None]
    if members[0].design[2] is None:
        size = max([count.sum(), *(each.sizes[0] for each in samplings)])
        samplings = [Sampling(np.array([size]))]
    sampling = samplings[0]

    def variances(units: Array, influences: Array) -> Array:
        whole = group_sums(units, len(every), np.ones(len(units)), influences)
        totals = group_sums(stratum, len(sampling.sizes), np.ones(len(every)), whole)
        return sampling.factors[stratum] / count @ whole**2 - sampling.centring @ totals**2

    places = np.split(codes, np.cumsum([len(each) for each in labels])[:-1])
    return np.array([*map(variances, places, values), variances(codes, np.vstack(values))]).clip(0)


def _replicated(members: Sequence[Units], estimands: Sequence[Estimand]) -> Array:
    """Return the same as `_linearised`, from replicate weights that the fits share."""
    found = []
    for each, of in zip(members, estimands, strict=True):
        if not isinstance(variance := each.analysis.variance, Replicates):
            raise MultinomialError("This fit was saved without its replicates. Use fit.update().")
        found.append(variance.deviations(each.analysis, of, of(each.analysis)))
        scales = variance.scales
    return scales @ np.array([*found, sum(found)]) ** 2


def _of_dependent(
    members: Sequence[Units], estimands: Sequence[Estimand], spreads: Sequence[Spread]
) -> tuple[Array, Array]:
    """Return the joint variances, with the fits' own corrections for small samples, and df."""
    own, count = np.array([each.variances for each in spreads]), len(spreads[0].variances)
    if not all(each.analysis.has_errors for each in members):
        return np.full(count, np.nan), np.full(count, np.inf)
    for each in members:
        mixing = each.analysis.fit.model.mixing
        each.analysis.fit.require("robust errors", "A covariance between fits")
        if mixing.size > mixing.n_estimated:
            raise MultinomialError("One group's intercepts have no covariance with another fit.")
    if members[0].groups.replicates:
        plain = _replicated(members, estimands)
    else:
        n_rows = sum(each.sample.dropped.kept for each in members)
        batches = np.array_split(
            np.arange(count), min(count, 1 + count * n_rows // _FLOATS_AT_ONCE)
        )
        plain = np.hstack(
            [_linearised(members, [e.quantity.take(b) for e in spreads]) for b in batches]
        )
    variances = [each.analysis.variance for each in members]
    if not (scaled := np.array([each.cov_type not in BY_COUNT for each in variances])).any():
        # What the smaller of two models lacks looks like dispersion.
        least = min(variances, key=lambda each: each.dispersion)
        return plain[-1] * least.dispersion, np.full(count, least.df)
    ratios = own[scaled].sum(axis=0) / plain[:-1][scaled].sum(axis=0).clip(1e-300)
    df = np.where(own > 0, [np.broadcast_to(each.df, count) for each in spreads], np.inf)
    ratios = np.where(plain[:-1][scaled].any(axis=0), ratios, 1)
    return plain[-1] * ratios, df.min(axis=0)


def joint_spread(
    analyses: Sequence[Analysis], of: Callable[[Sequence[Analysis], int, Analysis], Quantity]
) -> Spread:
    """`of` takes a copy of each fit, the number of one, and an analysis to stand in its place."""
    for each in analyses:
        each.sample.require_local("A function of several fits")
    copies = [each.copies for each in analyses]
    if len({len(each) for each in copies} - {1}) > 1:
        raise MultinomialError("The fits must have the same number of imputations.")
    count, frames = max(map(len, copies)), [each[0].sample.source.frame for each in copies]

    def units_in(number: int) -> list[Units]:
        return [
            Units(
                own[number % len(own)],
                not frame.index.is_unique and all(f.index.equals(frame.index) for f in frames),
            )
            for own, frame in zip(copies, frames, strict=True)
        ]

    first, links = units_in(0), np.eye(len(analyses))
    for a, b in combinations(range(len(analyses)), 2):
        links[a, b] = are_dependent(first[a], first[b])
        if links[a, b] and len(copies[a]) != len(copies[b]):
            raise MultinomialError(
                "The covariance of an imputed fit with one that isn't is unknown. Fit both to the "
                "imputations."
            )
    from scipy.sparse.csgraph import connected_components  # slow to import

    sets = connected_components(links, directed=False)[1]

    def of_copy(units: list[Units]) -> Spread:
        at = [each.analysis for each in units]
        estimands = [partial(of, at, number) for number in range(len(at))]
        spreads = [e.variance.spread(e, own) for e, own in zip(at, estimands, strict=True)]
        parts = [
            _of_dependent(
                [units[n] for n in members],
                [estimands[n] for n in members],
                [spreads[n] for n in members],
            )
            if len(members) > 1
            else (spreads[members[0]].variances, spreads[members[0]].df)
            for members in (np.flatnonzero(sets == each) for each in np.unique(sets))
        ]
        total = np.sum([variances for variances, _ in parts], axis=0)
        with np.errstate(all="ignore"):  # Welch's degrees of freedom
            df = 1 / np.nansum([(variances / total) ** 2 / df for variances, df in parts], axis=0)
        # A fit that plays no part in an estimate can't leave it with too few clusters.
        statuses = (
            e.quantity.status * ((e.quantity.status != Status.FEW_CLUSTERS) | (e.variances > 0))
            for e in spreads
        )
        return Spread(
            replace(spreads[0].quantity, status=np.max(list(statuses), axis=0)), total, df
        )

    found = [of_copy(units_in(number) if number else first) for number in range(count)]
    return found[0] if count == 1 else pooled_spread(found, min(e.variance.df for e in analyses))

"""The variance of a function of several fits.

Independent fits add their own variances. For fits that share units, each unit's influences on them
are added, and their spread is taken under the design, as in Stata's `suest` (Weesie, 1999).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from multinomial.data.overlap import are_one_table, cannot_tell
from multinomial.data.prediction_rows import layout_of
from multinomial.data.recipe import Chunk
from multinomial.data.survey import CASE, CLUSTER, STRATA, Sampling
from multinomial.errors import MultinomialError
from multinomial.fitting.unit_scores import contribution_of
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import evaluate
from multinomial.formula.values import as_factor, numbers
from multinomial.inference.analysis import Analysis, Spread
from multinomial.inference.quantities import Quantity
from multinomial.inference.variances.predictors import row_influences
from multinomial.inference.variances.rubin import pooled_spread
from multinomial.inference.variances.scores import cluster_scores, units_of
from multinomial.models.predictor import group_sums
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import times

_FLOATS_AT_ONCE = 2**24
# These take every count for an observation of its own.
_BY_COUNT = ("nonrobust", "quasi")


class _Units:
    """A fit's sampling units, with labels by which another fit's can be matched to them."""

    def __init__(self, analysis: Analysis, by_position: bool) -> None:
        self.analysis, self.sample, self.by_position = analysis, analysis.sample, by_position
        self.groups = self.sample.recipe.groups

    def _texts(self, role: str, codes: Any) -> Array:
        levels = (
            as_factor(self.sample.source.template(role)).levels
            if role in self.groups.unit_columns
            else ()
        )
        return (
            np.array([label_text(e) for e in levels], object)[codes]
            if levels
            else np.array(codes, object)
        )

    @cached_property
    def observations(self) -> pd.DataFrame:
        """Each fitted row's or case's number of copies, stratum and cluster, under its label."""
        sample = self.sample

        def of_chunk(chunk: Chunk) -> Array:
            units, ones = chunk.units, np.ones(chunk.table.n_rows)
            parts = zip((units.copies, units.strata, units.clusters), (1, 0, 0), strict=True)
            return np.array([ones * (default if own is None else own) for own, default in parts])

        copies, strata, clusters = sample.by_row(of_chunk, "estimate")
        index = sample.index
        if CASE in self.groups.inner:
            index = layout_of(self.analysis.rows, None, "estimate").index
        elif self.by_position:
            index = pd.RangeIndex(len(index)) if sample.rows is None else pd.Index(sample.rows)
        found = {"copies": copies, "stratum": self._texts(STRATA, strata.astype(int))}
        if self.groups.clustered:
            found["cluster"] = self.labels.get_level_values(1)[clusters.astype(int)]
        return pd.DataFrame(found, index)

    @cached_property
    def labels(self) -> pd.Index:
        if self.groups.keys is None:
            return self.observations.index
        strata, clusters = np.divmod(self.groups.keys, 2**32)
        return pd.MultiIndex.from_arrays(
            [self._texts(STRATA, strata), self._texts(CLUSTER, clusters)]
        )

    @property
    def design(self) -> tuple[Any, ...]:
        """What two fits to the same units must have in common."""
        groups, sampling = self.groups, self.groups.sampling
        counted = sampling is not None and (groups.stratified or groups.fpc is not None)
        sizes = (
            (sampling.sizes.tolist(), np.ravel(sampling.factors).tolist())
            if sampling and counted
            else None
        )
        replicates = groups.replicates and (groups.replicates.columns, groups.replicates.kind)
        return groups.clustered, CASE in groups.inner, sizes, replicates

    def influences(self, quantity: Quantity) -> tuple[pd.Index, Array, Array, Array]:
        """Return the units' labels, strata and copies, and their influences on some quantities."""
        analysis, fit, recipe = self.analysis, self.analysis.fit, self.sample.recipe
        directions = times(quantity.gradient, fit.covariance).T
        by_row = row_influences(analysis, quantity) if quantity.by_row else None
        if (sampling := self.groups.sampling) is not None and self.groups.clustered:
            runs = cluster_scores(analysis.spec, units_of(analysis), fit.model.size)
            found = np.vstack([scores @ directions for _, scores in runs])
            if by_row is not None:
                clusters = self.sample.by_row(lambda c: np.asarray(c.units.clusters), "estimate")
                found += group_sums(clusters, len(found), np.ones(len(clusters)), by_row)
            return self.labels, np.asarray(sampling.stratum_of_cluster), np.ones(len(found)), found
        by_count = recipe.count_columns is not None and analysis.variance.cov_type in _BY_COUNT

        def of_chunk(chunk: Chunk) -> list[tuple[Array, ...]]:
            rows = contribution_of(fit, recipe, chunk, by_count)
            each, part = np.arange(len(rows.sizes)), chunk.rows or slice(0)
            classes, places = recipe.block(chunk).observed() if by_count else (0 * each, each)
            found = rows.scores_by(each, len(each)) @ directions
            if by_row is not None:
                found += by_row[part][places] * (rows.sizes / chunk.totals[places])[:, None]
            return [(places + part.start, classes, rows.strata, rows.copies, found)]

        parts = self.sample.observations(collapse=False).sum(of_chunk)
        places, classes, *rest = map(np.concatenate, zip(*parts, strict=True))
        labels = self.labels[places]
        if by_count:
            labels = pd.MultiIndex.from_arrays(
                [labels.to_flat_index(), self.sample.labels[classes]]
            )
        return labels, rest[0], rest[1], rest[2]

    def replicated(self, influences: Array) -> Array:
        """Return the totals of the rows' influences under each set of replicate weights."""
        sample, design = self.sample, self.groups.replicates
        assert design is not None
        weights: Any = sample.recipe.selection.weights

        def totals(chunk: Chunk) -> Array:
            own = influences[chunk.rows] / numbers(evaluate(weights, chunk.table))[:, None]
            return np.array([numbers(chunk.table.columns[n]) @ own for n in design.columns])

        return sample.observations(collapse=False).sum(totals) * design.unit


def _are_dependent(one: _Units, other: _Units) -> bool:
    if not are_one_table(one.sample, other.sample):
        if one.groups.clustered and other.groups.clustered and one.labels.isin(other.labels).any():
            raise cannot_tell("their rows are different, but their clusters have the same labels")
        return False
    a, b = one.observations, other.observations
    if not (a.index.is_unique and b.index.is_unique):
        raise cannot_tell("their indexes have repeated labels")
    shared = a.index.intersection(b.index)
    by_design = any(each.groups.stratified or each.groups.replicates for each in (one, other))
    clustered = one.groups.clustered and other.groups.clustered
    same_kind = (CASE in one.groups.inner) == (CASE in other.groups.inner)
    if same_kind and not (
        len(shared) or by_design or (clustered and one.labels.isin(other.labels).any())
    ):
        return False
    if one.design != other.design or not a.loc[shared].equals(b.loc[shared]):
        raise MultinomialError(
            "Fits to the same data must have the same cases, clusters, strata, frequency weights "
            "and replicates. Give each the same keywords and the whole frame, with any subset=. "
            "The groups of random intercepts count as clusters."
        )
    return True


def _linearised(members: Sequence[_Units], quantities: Sequence[Quantity]) -> Array:
    """Return the design's variance of each fit's part of some quantities, and last of their sum."""
    labels, strata, copies, values = zip(*map(_Units.influences, members, quantities), strict=True)
    if (design := members[0].groups.replicates) is not None:
        totals = np.array(list(map(_Units.replicated, members, values)))
        totals -= totals.mean(axis=1, keepdims=True) * (not design.about_estimate)
        return design.scales @ np.vstack([totals, totals.sum(axis=0)[None]]) ** 2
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


def _of_dependent(members: Sequence[_Units], spreads: Sequence[Spread]) -> tuple[Array, Array]:
    """Return the joint variances, with the fits' own corrections for small samples, and their
    df."""
    own, count = np.array([each.variances for each in spreads]), len(spreads[0].variances)
    if not all(each.analysis.has_errors for each in members):
        return np.full(count, np.nan), np.full(count, np.inf)
    for each in members:
        mixing = each.analysis.fit.model.mixing
        each.analysis.fit.require("robust errors", "A covariance between fits")
        if mixing.size > mixing.n_estimated:
            raise MultinomialError("One group's intercepts have no covariance with another fit.")
    n_rows = sum(each.sample.dropped.kept for each in members)
    batches = np.array_split(np.arange(count), min(count, 1 + count * n_rows // _FLOATS_AT_ONCE))
    plain = np.hstack(
        [_linearised(members, [e.quantity.take(b) for e in spreads]) for b in batches]
    )
    variances = [each.analysis.variance for each in members]
    if not (scaled := np.array([each.cov_type not in _BY_COUNT for each in variances])).any():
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

    def units_in(number: int) -> list[_Units]:
        return [
            _Units(
                own[number % len(own)],
                not frame.index.is_unique and all(f.index.equals(frame.index) for f in frames),
            )
            for own, frame in zip(copies, frames, strict=True)
        ]

    first, links = units_in(0), np.eye(len(analyses))
    for a, b in combinations(range(len(analyses)), 2):
        links[a, b] = _are_dependent(first[a], first[b])
        if links[a, b] and len(copies[a]) != len(copies[b]):
            raise MultinomialError(
                "The covariance of an imputed fit with one that isn't is unknown. Fit both to the "
                "imputations."
            )
    sets = connected_components(links, directed=False)[1]

    def of_copy(units: list[_Units]) -> Spread:
        at = [each.analysis for each in units]
        spreads = [e.variance.spread(e, partial(of, at, number)) for number, e in enumerate(at)]
        parts = []
        for members in (np.flatnonzero(sets == each) for each in np.unique(sets)):
            own = [spreads[each] for each in members]
            parts.append(
                _of_dependent([units[each] for each in members], own)
                if len(own) > 1
                else (own[0].variances, own[0].df)
            )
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

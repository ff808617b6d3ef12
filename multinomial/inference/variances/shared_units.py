"""The sampling units of a fit, and whether another fit shares them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.overlap import are_one_table, cannot_tell
from multinomial.data.prediction_rows import layout_of
from multinomial.data.recipe import Chunk
from multinomial.data.survey import CASE, CLUSTER, GROUP, STRATA
from multinomial.errors import MultinomialError
from multinomial.fitting.unit_scores import contribution_of
from multinomial.formula.labels import label_text
from multinomial.formula.values import as_factor
from multinomial.inference.analysis import Analysis
from multinomial.inference.quantities import Quantity
from multinomial.inference.variances.predictors import row_influences
from multinomial.inference.variances.scores import cluster_scores, units_of
from multinomial.models.predictor import group_sums
from multinomial.numerics import Array
from multinomial.numerics.covariance import times

# These take every count for an observation of its own.
BY_COUNT = ("nonrobust", "quasi")


class Units:
    """A fit's sampling units, with labels by which another fit's can be matched to them."""

    def __init__(self, analysis: Analysis, by_position: bool) -> None:
        self.analysis, self.sample, self.by_position = analysis, analysis.sample, by_position
        self.groups = self.sample.recipe.groups
        # A mixing whose units are the cases has those as its clusters, unless there are others.
        self._by_case = not analysis.fit.supports("panels") and GROUP not in self.groups.inner
        if self._by_case:
            self.groups = replace(self.groups, clustered=False, keys=None)

    def _levels(self, role: str) -> Sequence[Any]:
        is_given = role in self.groups.unit_columns
        return as_factor(self.sample.source.template(role)).levels if is_given else [None]

    @property
    def lack_labels(self) -> bool:
        return not (self._levels(STRATA) and self._levels(CLUSTER))

    def _texts(self, role: str, codes: Array) -> Array:
        if role not in self.groups.unit_columns or self.lack_labels:
            return codes.astype(object)
        return np.array([label_text(each) for each in self._levels(role)], object)[codes]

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
    def cases(self) -> pd.Series:
        """The case of each fitted row of a choice model, under the row's label."""
        cases = as_factor(self.sample.table("estimate").columns[CASE])
        return pd.Series(np.array(cases.levels, object)[cases.codes], self.sample.index)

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
        if (sampling := self.groups.sampling) is not None and (
            self.groups.clustered or self._by_case
        ):
            runs = cluster_scores(analysis.spec, units_of(analysis), fit.model.size)
            found = np.vstack([scores @ directions for _, scores in runs])
            clusters = self.sample.by_row(lambda c: np.asarray(c.units.clusters), "estimate")
            if by_row is not None:
                found += group_sums(clusters, len(found), np.ones(len(clusters)), by_row)
            units = clusters if self._by_case else np.arange(len(found))
            strata = np.asarray(sampling.stratum_of_cluster)[units]
            return self.labels, strata, np.ones(len(units)), found[units]
        by_count = recipe.count_columns is not None and analysis.variance.cov_type in BY_COUNT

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


def are_dependent(one: Units, other: Units) -> bool:
    """Say whether two fits share units or a design. Refuse if their designs are at odds."""
    if one.sample.source is not other.sample.source and (one.lack_labels or other.lack_labels):
        raise MultinomialError(
            "A stored fit's clusters and strata have lost their labels, so they can't be matched "
            "with another fit's. Pass its data to with_data, with those as columns, or fit again."
        )
    if not are_one_table(one.sample, other.sample):
        if one.groups.clustered and other.groups.clustered and one.labels.isin(other.labels).any():
            raise cannot_tell("their rows are different, but their clusters have the same labels")
        return False
    a, b = one.observations, other.observations
    if not (a.index.is_unique and b.index.is_unique):
        raise cannot_tell("their indexes have repeated labels")
    shared = a.index.intersection(b.index)
    is_alike = one.design == other.design and a.loc[shared].equals(b.loc[shared])
    if not is_alike or (CASE in one.groups.inner and not _have_same_cases(one.cases, other.cases)):
        raise MultinomialError(
            "Fits to the same data must have the same cases, clusters, strata, frequency weights "
            "and replicates. Give each the same keywords and the whole frame, with any subset=. "
            "The groups of random effects, and the people of a choice model, count as clusters."
        )
    if len(shared) or one.groups.stratified or one.groups.replicates:
        return True
    return one.groups.clustered and bool(one.labels.isin(other.labels).any())


def _have_same_cases(one: pd.Series, other: pd.Series) -> bool:
    """Say whether the rows that two choice models share are in cases of the same names."""
    if not (one.index.is_unique and other.index.is_unique):
        return not one.index.equals(other.index) or one.equals(other)
    return pd.Series.equals(*one.align(other, join="inner"))

"""Clusters and strata: the independent units behind robust and survey errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.data.selection import Selection
from multinomial.errors import MultinomialError, counted, quoted
from multinomial.formula.nodes import evaluate
from multinomial.formula.source import Source, tables
from multinomial.formula.values import ColumnValues, as_factor, numbers
from multinomial.numerics import Array

CLUSTER, STRATA = "(cluster)", "(strata)"


@dataclass(frozen=True)
class Units:
    """Each row's sampling weight, cluster and stratum, where the model has them."""

    sampling_weights: Array | None = None
    clusters: Array | None = None
    strata: Array | None = None


@dataclass(frozen=True)
class Sampling:
    """How many independent units each stratum has, and the stratum of each cluster."""

    sizes: Array
    stratum_of_cluster: Array | None = None


@dataclass(frozen=True)
class Groups:
    """What the user gave, and once counted, the sorted keys of the clusters."""

    clustered: bool = False
    stratified: bool = False
    sampling_weights: bool = False
    keys: Array | None = None
    sampling: Sampling | None = None

    @property
    def survey(self) -> bool:
        return self.stratified or self.sampling_weights

    @property
    def columns(self) -> list[str]:
        return [CLUSTER] * self.clustered + [STRATA] * self.stratified

    def _codes(self, table: ColumnValues) -> tuple[Array, Array]:
        clusters, strata = (
            as_factor(table.columns[name]).codes.astype(np.int64)
            if name in self.columns
            else np.zeros(table.n_rows, np.int64)
            for name in (CLUSTER, STRATA)
        )
        return clusters, strata

    def units(self, table: ColumnValues, weights: Array | None) -> Units:
        if self.sampling is None:
            return Units()
        clusters, strata = self._codes(table)
        return Units(
            weights if self.sampling_weights else None,
            None if self.keys is None else np.searchsorted(self.keys, _key(clusters, strata)),
            strata if self.stratified else None,
        )

    def counted(self, source: Source, selection: Selection) -> "Groups":
        """Count the units in each stratum.

        As in R's survey package, a survey's units count even if their rows are left
        out: the fit is to a domain of the sample. Plain clusters count only if fitted.
        """
        if not self.clustered and not self.survey:
            return self
        labels = as_factor(source.template(STRATA)).levels if self.stratified else ("",)

        def count(table: ColumnValues) -> tuple[Array, Array]:
            fitted = selection.apply(table)[0]
            rows: Any = slice(None) if fitted is None else fitted
            clusters, strata = self._codes(table)
            for name, codes in (("cluster", clusters), ("strata", strata)):
                if missing := int((codes[rows] < 0).sum()):
                    raise MultinomialError(
                        f"{name} is missing in {counted(missing, 'fitted row')}. Fill it "
                        "in, or leave those rows out."
                    )
            if self.survey:
                rows = (clusters >= 0) & (strata >= 0)
            sizes = np.bincount(strata[rows], self._copies(table, selection)[rows], len(labels))
            return np.unique(_key(clusters, strata)[rows]), sizes

        keys, sizes = tables(source, selection.columns + self.columns).sum(
            count, lambda a, b: (np.union1d(a[0], b[0]), a[1] + b[1])
        )
        if self.clustered:
            sizes = np.bincount(keys >> 32, minlength=len(labels)).astype(float)
        self._check_sizes(sizes, labels)
        sampling = Sampling(sizes, keys >> 32 if self.clustered else None)
        return replace(self, keys=keys if self.clustered else None, sampling=sampling)

    def _copies(self, table: ColumnValues, selection: Selection) -> Array:
        """Return how many separate observations each row stands for."""
        copies = np.ones(table.n_rows)
        if selection.weights is not None and not self.sampling_weights:
            copies *= numbers(evaluate(selection.weights, table))
        if selection.counts is not None:
            copies *= evaluate(selection.counts, table).values.sum(axis=0)
        return np.nan_to_num(copies)

    def _check_sizes(self, sizes: Array, labels: tuple[Any, ...]) -> None:
        lonely = [label for label, size in zip(labels, sizes, strict=True) if 0 < size <= 1]
        unit = "cluster" if self.clustered else "row"
        if lonely and self.stratified:
            raise MultinomialError(
                f"Stratum {quoted(lonely)} has only one {unit}, so its variance can't be "
                "estimated. Merge it with a similar stratum."
            )
        if lonely:
            raise MultinomialError(f"There is only one {unit}; standard errors need two or more.")


def _key(clusters: Array, strata: Array) -> Array:
    """Clusters are nested: the same label in two strata means two clusters."""
    return (strata << 32) + clusters

"""Clusters, strata and survey designs: the independent units behind standard errors."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.replicate_weights import ReplicateWeights
from multinomial.data.selection import Selection
from multinomial.errors import MultinomialError, counted, quoted
from multinomial.formula.compiler import naming
from multinomial.formula.nodes import Column, Node, columns_of, evaluate
from multinomial.formula.source import Source, tables
from multinomial.formula.values import ColumnValues, as_factor, marked, numbers
from multinomial.numerics import Array

CLUSTER, STRATA, GROUP, CASE = "(cluster)", "(strata)", "(group)", "(case)"
_IN_ANY = "(fitted in any copy)"
# Below this many degrees of freedom, t intervals no longer keep their level (Tipton, 2015).
FEW_DF = 4
LONE_CLUSTER = ("certainty", "adjust", "average")


@dataclass(frozen=True)
class Units:
    """For some rows: how many separate units each stands for, its cluster and its stratum."""

    copies: Array | None = None
    clusters: Array | None = None
    strata: Array | None = None

    def take(self, rows: Array) -> "Units":
        return Units(*(None if each is None else each[rows] for each in vars(self).values()))


@dataclass(frozen=True)
class Sampling:
    """For each stratum: its number of units, whether it has fitted rows, and the share of its
    population that was sampled. Units are clusters if there are any, and otherwise rows."""

    sizes: Array
    stratum_of_cluster: Array | None = None
    fitted: Array | bool = True
    fractions: Array | float = 0.0
    lone_cluster: str | None = None
    n_fitted_clusters: float = np.inf

    @property
    def df(self) -> float:
        """Units less strata, over the strata that hold fitted rows."""
        return float(((self.sizes - 1).clip(0) * self.fitted).sum())

    @property
    def too_few(self) -> bool:
        return min(self.df, self.n_fitted_clusters - 1) < FEW_DF

    @property
    def lone(self) -> Array:
        """Mark the strata whose variance one unit would have to give."""
        return (self.sizes > 0) & (self.sizes <= 1) & self.fitted & (np.asarray(self.fractions) < 1)

    @property
    def factors(self) -> Array:
        """What each stratum's sum of squares is multiplied by: (1 - f) n / (n - 1)."""
        sizes, lone = self.sizes, self.lone
        factors = np.divide(sizes, sizes - 1, out=np.zeros(len(sizes)), where=sizes > 1)
        if self.lone_cluster == "adjust":
            factors[lone] = 1
        elif self.lone_cluster == "average":
            n_strata = np.count_nonzero(sizes * self.fitted)
            factors *= n_strata / (n_strata - lone.sum())
        return factors * (1 - self.fractions)

    @property
    def centring(self) -> Array:
        """The same for its squared total. A lone unit is compared with the overall mean of 0."""
        return self.factors * (self.sizes > 1) / self.sizes.clip(1)


@dataclass(frozen=True)
class Groups:
    """What the user gave, and once counted, the sorted keys of the clusters.

    `inner` names columns that join rows within those units: a choice model's cases, or the groups
    of random intercepts if there are clusters besides. Otherwise those groups are the clusters.
    """

    clustered: bool = False
    stratified: bool = False
    sampling_weights: bool = False
    keys: Array | None = None
    sampling: Sampling | None = None
    fpc: Node | None = None
    lone_cluster: str | None = None
    replicates: ReplicateWeights | None = None
    inner: tuple[str, ...] = ()

    @property
    def survey(self) -> bool:
        return self.stratified or self.sampling_weights or self.fpc is not None

    @property
    def too_few(self) -> bool:
        return self.sampling is not None and self.sampling.too_few

    @property
    def unit_columns(self) -> list[str]:
        return [CLUSTER] * self.clustered + [STRATA] * self.stratified

    @property
    def group_column(self) -> str:
        """The column that has the groups of any random intercepts."""
        return GROUP if GROUP in self.inner else CLUSTER

    @property
    def label_columns(self) -> list[str]:
        return [*self.unit_columns, *self.inner]

    @property
    def columns(self) -> list[str]:
        return [*self.label_columns, *(self.replicates.columns if self.replicates else ())]

    def _codes(self, table: ColumnValues) -> tuple[Array, Array]:
        clusters, strata = (
            as_factor(table.columns[name]).codes.astype(np.int64)
            if name in self.label_columns
            else np.zeros(table.n_rows, np.int64)
            for name in (CLUSTER, STRATA)
        )
        return clusters, strata

    def _copies(self, table: ColumnValues, selection: Selection) -> Array:
        """A frequency weight stands for that many units. A row of counts is one."""
        if selection.weights is None or self.sampling_weights:
            return np.ones(table.n_rows)
        return np.nan_to_num(numbers(evaluate(selection.weights, table)))

    def units(self, table: ColumnValues, selection: Selection) -> Units:
        if self.sampling is None and selection.weights is None:
            return Units()
        clusters, strata = self._codes(table)
        numbered = None
        if self.keys is not None:
            # With no strata and no empty cluster, the codes are the numbers already.
            plain = self.keys[-1] == len(self.keys) - 1
            numbered = clusters if plain else np.searchsorted(self.keys, _key(clusters, strata))
        return Units(self._copies(table, selection), numbered, strata if self.stratified else None)

    def counted(self, source: Source, selection: Selection) -> "Groups":
        """Count the units in each stratum.

        As in R's survey package, a survey's units count even if their rows are left
        out: the fit is to a domain of the sample. Plain clusters count only if fitted.
        """
        if not self.clustered and not self.survey:
            return self
        source, selection = _in_any_copy(source, selection)
        labels = as_factor(source.template(STRATA)).levels if self.stratified else ("",)

        def count(table: ColumnValues) -> tuple[Array, Array, Array, Array]:
            chosen = selection.apply(table)[0]
            fitted: Any = slice(None) if chosen is None else chosen
            clusters, strata = self._codes(table)
            for name, codes in (("cluster", clusters), ("strata", strata)):
                if missing := int((codes[fitted] < 0).sum()):
                    raise MultinomialError(
                        f"{name} is missing in {counted(missing, 'fitted row')}. Fill it "
                        "in, or leave those rows out."
                    )
            rows = (clusters >= 0) & (strata >= 0) if self.survey else fitted
            copies = self._copies(table, selection)[rows]
            if CASE in self.inner:  # a case is one unit, however many rows it has
                copies = copies * ~pd.Index(as_factor(table.columns[CASE]).codes[rows]).duplicated()
            sizes = np.bincount(strata[rows], copies, len(labels))
            tallies = np.array([sizes, np.bincount(strata[fitted], minlength=len(labels))])
            ends = self._population_ends(table, strata, fitted, len(labels))
            keys = _key(clusters, strata)
            return pd.unique(keys[rows]), pd.unique(keys[fitted]), tallies, ends

        columns = selection.columns + self.columns + columns_of(*filter(None, [self.fpc]))
        keys, fitted_keys, (sizes, n_fitted), ends = tables(source, columns).sum(
            count,
            lambda a, b: (*map(np.union1d, a[:2], b[:2]), a[2] + b[2], np.maximum(a[3], b[3])),
        )
        keys = np.sort(keys)
        if self.clustered:
            sizes = np.bincount(keys >> 32, minlength=len(labels)).astype(float)
        fractions = self._fractions(-ends[0], ends[1], sizes, n_fitted > 0, labels)
        if (
            self.fpc is not None
            and not self.sampling_weights
            and np.ptp(fractions[n_fitted > 0]) > 1e-9
        ):
            raise MultinomialError(
                "By fpc, the strata were sampled at different rates, so their rows need "
                "sampling_weights: each stratum's population over its sample."
            )
        strata = keys >> 32 if self.clustered else None
        sampling = Sampling(
            sizes,
            strata,
            n_fitted > 0,
            fractions,
            self.lone_cluster,
            len(fitted_keys) if self.clustered else np.inf,
        )
        self._check_sizes(sampling, labels)
        return replace(self, keys=keys if self.clustered else None, sampling=sampling)

    def within(self, source: Source, selection: Selection) -> "Groups":
        """Return the design for some of the fitted rows.

        A survey keeps its count of units, which the rows at hand may no longer show.
        """
        whole = self.sampling
        if whole is None or not self.survey:
            return self.counted(source, selection)

        def fitted_keys(table: ColumnValues) -> Array:
            rows, keys = selection.apply(table)[0], _key(*self._codes(table))
            return np.unique(keys if rows is None else keys[rows])

        columns = selection.columns + self.label_columns
        keys = tables(source, columns).sum(fitted_keys, np.union1d)
        sampling = replace(
            whole,
            fitted=np.isin(np.arange(len(whole.sizes)), keys >> 32),
            n_fitted_clusters=len(keys) if self.clustered else np.inf,
        )
        self._check_sizes(sampling, ())
        return replace(self, sampling=sampling)

    def _population_ends(self, table: ColumnValues, strata: Array, rows: Any, size: int) -> Array:
        """Return minus the least, and the greatest, `fpc` of each stratum's fitted rows."""
        ends = np.full((2, size), -np.inf)
        if self.fpc is not None:
            with naming("fpc"):
                values = np.broadcast_to(numbers(evaluate(self.fpc, table)), table.n_rows)[rows]
            if not (values > 0).all():
                raise MultinomialError("fpc is missing, 0 or negative in some fitted rows.")
            np.maximum.at(ends[0], strata[rows], -values)
            np.maximum.at(ends[1], strata[rows], values)
        return ends

    def _fractions(self, low: Array, high: Array, sizes: Array, fitted: Array, labels: Any) -> Any:
        """Read `fpc` as sampling fractions if none is above 1, and otherwise as populations."""
        if self.fpc is None:
            return 0.0

        def where(marked: Array) -> str:
            return f" in stratum {quoted(compress(labels, marked))}" if self.stratified else ""

        if (varies := fitted & (low != high)).any():
            raise MultinomialError(
                f"fpc must be the same in all rows of a stratum, but varies{where(varies)}."
            )
        if high.max() <= 1:
            return np.where(fitted, high, 0)
        if (short := fitted & (high < sizes)).any():
            raise MultinomialError(
                f"fpc is {high[short][0]:,.10g}{where(short)}, below the {sizes[short][0]:,.10g} "
                f"{self._unit}s that were sampled. It counts the {self._unit}s in the population."
            )
        return np.where(fitted, sizes / high, 0)

    @property
    def _unit(self) -> str:
        return "cluster" if self.clustered else "case" if CASE in self.inner else "row"

    def _check_sizes(self, sampling: Sampling, labels: tuple[Any, ...]) -> None:
        if not sampling.df:
            each = " or person" * (self.clustered and CASE in self.inner)
            each += " in each stratum" * self.stratified
            raise MultinomialError(
                f"There is only one {self._unit}{each}; standard errors need two or more."
            )
        if sampling.lone.any() and self.lone_cluster is None:
            raise MultinomialError(
                f"Stratum {quoted(compress(labels, sampling.lone))} has only one {self._unit}, so "
                "its variance can't be estimated. Merge it with a similar stratum, or set "
                f"lone_cluster to {quoted(LONE_CLUSTER, last='or')}."
            )


def _in_any_copy(source: Source, selection: Selection) -> tuple[Source, Selection]:
    """Return one imputed copy, and choose in it the rows that are fitted in any."""
    if source.copies == 1:
        return source, selection
    first = source.imputation(0)
    rows = tables(source, selection.columns).sum(lambda table: selection.apply(table)[0])
    if rows is not None:
        first.keep_as(_IN_ANY, marked(np.unique(rows % len(first.frame)), len(first.frame)))
    return first, replace(selection, required={}, subset=None if rows is None else Column(_IN_ANY))


def _key(clusters: Array, strata: Array) -> Array:
    """Clusters are nested: the same label in two strata means two clusters."""
    return (strata << 32) + clusters

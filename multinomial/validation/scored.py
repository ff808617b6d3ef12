"""Predictions beside the observed classes, and the standard error of any score of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Rows, Sample, Specification
from multinomial.data.survey import FEW_DF
from multinomial.formula.frames import as_frame, column_labels, only_place
from multinomial.formula.reading import read_identifiers
from multinomial.formula.values import as_factor
from multinomial.inference.variances.rubin import rubin_rules
from multinomial.numerics import Array


@dataclass(frozen=True)
class Scored:
    """K x n weighted counts and probabilities.

    `units` numbers each row's cluster. It is None if each count is an independent observation.
    `withheld` says why there can be no intervals, if that is so. Unless the weights `are_counts`,
    a row is one observation. Where imputed copies stand side by side, `parts` has each alone.
    """

    counts: Array
    probs: Array
    units: Array | None = None
    withheld: str = ""
    are_counts: bool = True
    parts: tuple["Scored", ...] = ()

    @property
    def copies(self) -> tuple["Scored", ...]:
        return self.parts or (self,)

    @property
    def nobs(self) -> float:
        return float(self.counts.sum() if self.are_counts else self.counts.shape[1])

    @property
    def df(self) -> float:
        return np.inf if self.units is None else float(self.units.max())

    def std_error(self, influence: Array, sides: list[list[int]] | None = None) -> float:
        """Linearise a score, given its derivative with respect to each of the K x n counts.

        The variance is m / (m - 1) times the sum of the m units' squared influences. DeLong's,
        for a score that compares some `sides` of classes, takes that factor within each side.
        """
        groups = sides or [list(range(len(self.counts)))]
        if self.withheld or not all(map(self._has_two_units, groups)):
            return np.nan
        if self.units is not None:
            sums = np.bincount(self.units, (self.counts * influence).sum(axis=0))
            return float(np.sqrt(len(sums) * sums.var(ddof=1)))
        variance = 0.0
        for group in groups:
            counts = self.counts[group]
            variance += (counts * influence[group] ** 2).sum() / (1 - 1 / counts.sum())
        return float(np.sqrt(variance))

    def _has_two_units(self, classes: list[int]) -> bool:
        totals = self.counts[classes].sum(axis=0)
        if self.units is None:
            return bool(totals.sum() > 1)
        return bool(totals.any() and np.ptp(self.units[totals > 0]))


def scored(counts: Array, probs: Array, units: Array | str | None, sampled: bool = False) -> Scored:
    """Keep the complete rows that have weight. `units` is as `independent_units` gives it, and
    `sampled` says that the weights are sampling weights."""
    rows = (counts.sum(axis=0) > 0) & ~np.isnan(probs).any(axis=0)
    if not rows.all():
        counts, probs = counts[:, rows], probs[:, rows]
    are_counts = not sampled and bool((counts == counts.round()).all())
    if isinstance(units, str):
        return Scored(counts, probs, None, units, are_counts)
    if units is None and are_counts:
        return Scored(counts, probs)
    units = np.arange(len(rows)) if units is None else units
    if (units[rows] < 0).any():
        return Scored(counts, probs, None, "some rows have no cluster", are_counts)
    numbers = pd.factorize(units[rows])[0]
    few = f"there are under {FEW_DF + 1} clusters" if numbers.max(initial=0) < FEW_DF else ""
    return Scored(counts, probs, numbers, few, are_counts)


@dataclass(frozen=True)
class Predicted:
    """All the rows of one copy of the data, complete or not.

    The highest of a row's `scores` is its chosen class. `places` are the rows' in the data.
    """

    counts: Array
    probs: Array
    scores: Array
    units: Array | str | None
    places: Array
    sampled: bool

    @cached_property
    def scored(self) -> Scored:
        return scored(self.counts, self.probs, self.units, self.sampled)

    @property
    def usable(self) -> Array:
        return (self.counts.sum(axis=0) > 0) & ~np.isnan(self.probs).any(axis=0)

    def take(self, rows: Array) -> "Predicted":
        arrays = {n: own[..., rows] for n, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]


def side_by_side(copies: list[Predicted]) -> Scored:
    """Join M imputed copies, with weights of 1 / M. A person's copies are in one unit."""
    if len(copies) == 1:
        return copies[0].scored
    parts = tuple(copy.scored for copy in copies)
    units = [copy.units if isinstance(copy.units, np.ndarray) else copy.places for copy in copies]
    joined = scored(
        np.hstack([copy.counts for copy in copies]) / len(copies),
        np.hstack([copy.probs for copy in copies]),
        np.concatenate(units),
    )
    return replace(joined, withheld=max(part.withheld for part in parts), parts=parts)


def pooled(values: Array, errors: Array, df: Any) -> tuple[Array, Array, Any]:
    """Pool M x q scores of imputed copies by Rubin's rules, into estimates, errors and df."""
    if len(values) == 1:
        return values[0], errors[0], df
    variances, df, _ = rubin_rules(values, errors**2, df)
    return values.mean(axis=0), np.sqrt(variances), df


def fitted_clusters(sample: Sample) -> Array:
    def of_chunk(chunk: Chunk) -> Any:
        return chunk.units.clusters

    return sample.by_row(of_chunk, "Finding the clusters")


def independent_units(spec: Specification, rows: Rows, data: Any) -> Array | str | None:
    """Return each row's cluster, None if there are none, or why they are unknown."""
    groups = spec.recipe.groups
    if groups.replicates is not None:
        return "replicate weights don't show the clusters"
    if not groups.clustered:
        return None
    if data is None:
        return fitted_clusters(rows())
    frame = as_frame(data)
    places, codes = column_labels(frame), {}
    # The same label in two strata means two clusters.
    for name in (spec.outside[role] for role in groups.unit_columns):
        if name not in places:
            return f"the fit has clusters, but the test data have no column {name!r}"
        column = frame.iloc[:, only_place(places, name)]
        codes[name] = as_factor(read_identifiers(column, name)).codes
    labels = pd.DataFrame(codes)
    return np.where((labels < 0).any(axis=1), -1, labels.groupby(list(codes)).ngroup())

"""Predictions beside the observed classes, and the standard error of any score of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Rows, Sample, Specification
from multinomial.data.survey import FEW_DF
from multinomial.formula.frames import as_frame, column_labels, only_place
from multinomial.formula.reading import read_identifiers
from multinomial.formula.values import as_factor
from multinomial.numerics import Array


@dataclass(frozen=True)
class Scored:
    """K x n weighted counts and probabilities.

    `units` numbers each row's cluster. It is None if each count is an independent observation.
    `withheld` says why there can be no intervals, if that is so.
    """

    counts: Array
    probs: Array
    units: Array | None = None
    withheld: str = ""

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


def scored(counts: Array, probs: Array, units: Array | str | None) -> Scored:
    """Keep the complete rows that have weight. `units` is as `independent_units` gives it."""
    rows = (counts.sum(axis=0) > 0) & ~np.isnan(probs).any(axis=0)
    if not rows.all():
        counts, probs = counts[:, rows], probs[:, rows]
    if isinstance(units, str):
        return Scored(counts, probs, withheld=units)
    if units is None and (counts != counts.round()).any():
        units = np.arange(len(rows))  # fractional weights aren't counts, so each row is one unit
    if units is None:
        return Scored(counts, probs)
    if (units[rows] < 0).any():
        return Scored(counts, probs, withheld="some rows have no cluster")
    numbers = pd.factorize(units[rows])[0]
    few = f"there are under {FEW_DF + 1} clusters" if numbers.max(initial=0) < FEW_DF else ""
    return Scored(counts, probs, numbers, few)


def fitted_clusters(sample: Sample) -> Array:
    def of_chunk(chunk: Chunk) -> Any:
        return chunk.units.clusters

    return sample.by_row(of_chunk, "Finding the clusters")


def independent_units(
    spec: Specification, rows: Rows, data: Any, n_rows: int
) -> Array | str | None:
    """Return each row's unit, None for independent observations, or why the units are unknown."""
    groups = spec.recipe.groups
    if groups.replicates is not None:
        return "replicate weights don't show the clusters"
    if not groups.clustered:
        return np.arange(n_rows) if groups.sampling_weights else None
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

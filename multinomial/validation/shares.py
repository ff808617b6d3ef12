"""Proportions of test rows, with intervals that hold for few cases, weights and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from multinomial.inference.distributions import critical_value
from multinomial.inference.variances.rubin import rubin_rules
from multinomial.numerics import Array
from multinomial.validation.scored import Scored

# Wilson's bound is too near a count that rounds to 3 or less.
_FEW = 3.5


@dataclass(frozen=True)
class Shares:
    """Proportions, each as precise as one of `size` independent observations."""

    values: Array
    variances: Array
    size: Array
    df: Array

    @classmethod
    def pooled(cls, copies: Sequence["Shares"]) -> "Shares":
        """Apply Rubin's rules, with each copy's variance taken at the pooled proportion."""
        if len(copies) == 1:
            return copies[0]
        values, variances, sizes, df = map(
            np.array, zip(*(vars(each).values() for each in copies), strict=True)
        )
        mean, complete = values.mean(axis=0), df.min(axis=0)
        spread = (mean * (1 - mean)).clip(1e-100)
        total, pooled_df, _ = rubin_rules(values, spread / sizes, complete)
        return cls(mean, rubin_rules(values, variances, complete)[0], spread / total, pooled_df)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return Wilson's interval, as Brown, Cai and DasGupta (2001) modify it near 0 and 1."""
        z, n = critical_value(alpha, self.df), self.size

        def lower(share: Array) -> Array:
            x = share * n
            bound = x**2 / (x + z**2 / 2 + z * np.sqrt(x * (1 - share) + z**2 / 4))
            poisson = special.gammaincinv(x.clip(1e-100), alpha)
            return np.where(x < _FEW, np.minimum(bound, poisson), bound) / n

        return lower(self.values), 1 - lower(1 - self.values)


def _sizes(rows: Scored, weights: Array) -> tuple[float, float]:
    """Return Kish's (Σw)² / Σw² over the observations, and over the independent units."""
    total = weights.sum()
    apart = total if rows.are_counts else total**2 / (weights**2).sum()
    if rows.units is None:
        return apart, apart
    return apart, total**2 / (np.bincount(rows.units, weights) ** 2).sum()


def within_units(rows: Scored, values: Array) -> float:
    """Return the correlation r within units of some values, one for each of the K x n counts.

    Their mean's variance is σ² ((1 - r) / n + r / m), for n observations in m units.
    """
    apart, together = _sizes(rows, rows.counts.sum(axis=0))
    total = rows.counts.sum()
    centred = values - (rows.counts * values).sum() / total
    variance = (rows.counts * centred**2).sum() / total
    if variance < 1e-20 or np.isclose(apart, together):
        return 0.0
    excess = rows.std_error(centred / total) ** 2 / variance - 1 / apart
    return float(np.clip(excess / (1 / together - 1 / apart), 0, 1))


def share_of(rows: Scored, hits: Array, misses: Array, correlation: float) -> tuple[float, ...]:
    """Return the fields of `Shares` for hits / (hits + misses), given each row's weight in both.

    The size is p (1 - p) / variance, and at most that of unclustered rows. A share of 0 or 1
    shows no variance, so its size rests on a `correlation` within units from elsewhere.
    """
    weights = hits + misses
    if not (total := weights.sum()):
        return np.nan, np.nan, np.nan, rows.df
    share = hits.sum() / total
    spread = share * (1 - share)
    if rows.withheld:
        return share, np.nan, np.nan, rows.df
    if rows.units is None:
        return share, spread / total, total, rows.df
    influence = np.array([[1 - share], [-share]]) / total
    variance = replace(rows, counts=np.array([hits, misses])).std_error(influence) ** 2
    apart, together = _sizes(rows, weights)
    if variance > 1e-24:
        return share, variance, min(spread / variance, apart), rows.df
    return share, 0.0, 1 / ((1 - correlation) / apart + correlation / together), rows.df

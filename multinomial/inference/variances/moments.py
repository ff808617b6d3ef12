"""The mean and variance of a sandwich covariance, from which its degrees of freedom follow.

Coordinates are such that the information is the identity. Unit g has the leverage L_g, a correction
A_g, and a score whose variance is taken to be Ω_g, with sum Ω. For r x q contrasts C, the
corrected scores u_g = C' A_g s_g then have covariances (Bell and McCaffrey, 2002)

    P_gh = [g = h] C' A_g Ω_g A_g C - (E_g C)' (B_h C) - (B_g C)' (E_h C)

with B_g = L_g A_g and E_g = Ω_g A_g - Ω B_g / 2. The estimate V is the weighted sum of the u u'.
A stratum's total is one more u, whose negative weight centres the stratum's units.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from multinomial.inference.joint import VANISHING
from multinomial.models.predictor import group_sums
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs

_FLOATS_AT_ONCE, _MOST_WORK = 2**21, 2 * 10**10


class Weights(NamedTuple):
    """For each entry: how many equal units it stands for, their factor in V, their stratum, and
    its number of units. That is infinite where they aren't centred."""

    counts: Array
    factors: Array
    strata: Array
    sizes: Array

    @property
    def shares(self) -> Array:
        """The part of each unit's variance that V estimates: 1, but for a finite population."""
        return self.factors * (1 - 1 / self.sizes)


@dataclass(frozen=True)
class UnitMoments:
    """E_g and B_g for each unit and stratum, with their weights. `expected` is E(V), and `target`
    what V is to estimate. `own` and `linked` give the terms in which [g = h] has a part."""

    weights: Array
    outer: Array
    inner: Array
    own: Array
    linked: Array
    expected: Array
    target: Array

    @classmethod
    def of(
        cls, corrections: Array, leverages: Array, variances: Array, by: Weights
    ) -> "UnitMoments":
        counts, factors, centred = by.counts, by.factors, np.flatnonzero(np.isfinite(by.sizes))
        inner, outer = leverages @ corrections, variances @ corrections
        own = corrections @ outer
        outer -= np.tensordot(counts, variances, 1) @ inner / 2

        _, first, stratum = np.unique(by.strata[centred], return_index=True, return_inverse=True)

        def with_totals(each: Array) -> Array:
            flat = each[centred].reshape(len(centred), each[0].size)
            totals = group_sums(stratum, len(first), counts[centred], flat)
            return np.concatenate([each, totals.reshape(len(first), *each.shape[1:])])

        own, outer, inner = map(with_totals, (own, outer, inner))
        centring = -(factors / by.sizes)[centred[first]]
        weights, itself = np.append(counts * factors, centring), _symmetric(outer.mT @ inner)
        linked = np.append(counts * factors**2, centring**2)[:, None, None] * (own - 2 * itself)
        # A unit is also part of its stratum's total.
        total = len(counts) + stratum
        with_total = outer[centred].mT @ inner[total] + inner[centred].mT @ outer[total]
        both = 2 * weights[centred] * weights[total]
        linked[centred] += both[:, None, None] * (own[centred] - _symmetric(with_total))
        target = np.tensordot(counts * by.shares, variances, 1)
        return cls(
            weights, outer, inner, own, linked, np.tensordot(weights, own - itself, 1), target
        )

    def squares(self, contrasts: Array) -> Array:
        """Return Σ P_gh² for each of q x r contrasts by itself: half the variance of its V."""
        step = max(1, _FLOATS_AT_ONCE // self.own[..., 0].size)
        found = [np.empty(0)]
        for part in (contrasts[at : at + step] for at in range(0, len(contrasts), step)):
            own, linked, outer, inner = (
                (part @ each.reshape(-1, each.shape[2]).T).reshape(len(part), *each.shape[:2])
                for each in (self.own, self.linked, self.outer, self.inner)
            )
            direct = ((own @ part[..., None]) * (linked @ part[..., None])).sum(axis=(1, 2))
            found.append(direct + _sum_of_squares(outer, inner, self.weights))
        return np.concatenate(found)

    def norms(self, contrasts: Array) -> float:
        """Return Σ ‖P_gh‖², for r x q contrasts."""
        outer, inner = (each @ contrasts for each in (self.outer, self.inner))
        return self._direct(contrasts)[0] + self._crossed(outer, inner)

    def _crossed(self, outer: Array, inner: Array) -> float:
        """Return the part of `norms` in which [g = h] has no part."""
        rows = (each.mT.reshape(-1, each.shape[1]) for each in (outer, inner))
        return float(_sum_of_squares(next(rows), next(rows), self.weights.repeat(outer.shape[2])))

    def total_variance(self, contrasts: Array, exactly: bool) -> float:
        """Return the summed variances of V's entries, Σ tr(P_gh)² + tr(P_gh P_gh), if the scores
        are normal (Pustejovsky and Tipton, 2018). Unless `exactly`, ‖P_gh‖² bounds the second."""
        outer, inner = (each @ contrasts for each in (self.outer, self.inner))
        (count, size, width), (products, traces) = outer.shape, self._direct(contrasts)
        flat = (each.reshape(count, -1) for each in (outer, inner))
        traces += float(_sum_of_squares(next(flat), next(flat), self.weights))
        if not exactly or min(count, 2 * size) * count * size * width**2 > _MOST_WORK:
            return float(traces + products + self._crossed(outer, inner))
        left, right = np.hstack([outer, inner]), np.hstack([inner, outer])
        if (2 * size * width) ** 2 <= 8 * _FLOATS_AT_ONCE:
            grams = (_gram(each.reshape(count, -1), self.weights) for each in (left, right))
            shaped = (each.reshape(2 * size, width, 2 * size, width) for each in grams)
            return float(traces + products + np.einsum("asbt,atbs->", *shaped))
        rows = left.mT.reshape(-1, 2 * size)
        by_pair = ((rows @ each).reshape(count, width, width) for each in right)
        crossed = [self.weights @ np.einsum("gst,gts->g", each, each) for each in by_pair]
        return float(traces + products + self.weights @ crossed)

    def _direct(self, contrasts: Array) -> tuple[float, float]:
        own, linked = (contrasts.T @ each @ contrasts for each in (self.own, self.linked))
        return float(np.vdot(own, linked)), float(
            np.einsum("gss->g", own) @ np.einsum("gss->g", linked)
        )

    def forms(self, exactly: bool) -> "Forms":
        """Return what gives the same sums, and has no part for any one unit, so it can be saved."""
        size = self.own.shape[1]
        own, linked, outer, inner = (
            each.reshape(len(each), -1) for each in (self.own, self.linked, self.outer, self.inner)
        )

        def sums(first: Array, second: Array) -> Array:
            return ((first.T * self.weights) @ second).reshape((size,) * 4)

        def paired(first: Array, second: Array) -> Array:
            return np.einsum("iajc,ibjd->abcd", first, second, optimize=True)

        # The sum over g and h of P_gh[a, b] P_gh[c, d], up to the order within each pair.
        alike, mixed = paired(sums(outer, outer), sums(inner, inner)), sums(outer, inner)
        whole = alike + paired(mixed, mixed.transpose(2, 3, 0, 1))
        whole = whole + whole.transpose(1, 0, 3, 2) + (own.T @ linked).reshape(whole.shape)
        norms = _on_triangle(whole.transpose(0, 2, 1, 3))
        second = _on_triangle(whole.transpose(0, 3, 1, 2)) if exactly else norms
        return Forms(_on_triangle(whole) + second, None if exactly else norms)


@dataclass(frozen=True)
class Forms:
    """`UnitMoments`' sums as quadratic forms v' W v, where v is the upper triangle of C C'."""

    of_variance: Array
    of_norms: Array | None

    def squares(self, contrasts: Array) -> Array:
        first, second = pairs(contrasts.shape[1], diagonal=True)
        parts = np.array_split(contrasts, 1 + len(contrasts) * len(first) // _FLOATS_AT_ONCE)
        products = (part[:, first] * part[:, second] for part in parts)
        return np.concatenate([np.vecdot(v @ self.of_variance, v) for v in products]) / 2

    def norms(self, contrasts: Array) -> float:
        return _at(np.asarray(self.of_norms), contrasts)

    def total_variance(self, contrasts: Array, exactly: bool) -> float:
        return _at(self.of_variance, contrasts)


def _at(form: Array, contrasts: Array) -> float:
    products = (contrasts @ contrasts.T)[pairs(len(contrasts), diagonal=True)]
    return float(products @ form @ products)


def _on_triangle(form: Array) -> Array:
    """Turn Σ form[a, b, c, d] S_ab S_cd into a form in the upper triangle of a symmetric S."""
    form = form + form.transpose(1, 0, 2, 3)
    form = form + form.transpose(0, 1, 3, 2)
    first, second = pairs(len(form), diagonal=True)
    halves = np.where(first == second, 0.5, 1)
    return form[first, second][:, first, second] * np.outer(halves, halves)


def _symmetric(matrices: Array) -> Array:
    return matrices + matrices.mT


def _gram(rows: Array, weights: Array, others: Array | None = None) -> Array:
    return (rows.mT * weights) @ (rows if others is None else others)


def _sum_of_squares(outer: Array, inner: Array, weights: Array) -> Array:
    """Return Σ w_g w_h (e_g' b_h + b_g' e_h)², by the smaller of two Gram matrices."""
    if len(weights) <= outer.shape[-1]:
        return _symmetric(outer @ inner.mT) ** 2 @ weights @ weights
    alike, mixed = _gram(outer, weights) * _gram(inner, weights), _gram(outer, weights, inner)
    return 2 * (alike + mixed * mixed.mT).sum(axis=(-2, -1))


def standardised(contrasts: Array, mean: Array) -> Array | None:
    """Mix r x q contrasts so that a q x q `mean` becomes the identity, if it has full rank."""
    variances, axes = linalg.eigh(mean)
    if variances[0] <= VANISHING * variances[-1]:
        return None
    return contrasts @ axes / np.sqrt(variances)


def wishart_df(sums: UnitMoments | Forms, contrasts: Array, mean: Array, exactly: bool) -> float:
    """Match the total variance of V, which has this mean, to a Wishart's: q (q + 1) / df."""
    if (scaled := standardised(contrasts, mean)) is None:
        return np.nan
    return len(mean) * (len(mean) + 1) / sums.total_variance(scaled, exactly)


def bias_and_df(
    sums: UnitMoments | Forms, contrasts: Array, expected: Array, target: Array
) -> tuple[float, float, float]:
    """Return V's mean ratio to its `target`, the df of its shape, and those of each dimension."""
    if (scaled := standardised(contrasts, target)) is None:
        return np.nan, np.nan, np.nan
    size, ratio = len(target), float(np.trace(linalg.solve(target, expected))) / len(target)
    if not ratio > VANISHING:
        return np.nan, np.nan, np.nan
    scaled = scaled / np.sqrt(ratio)
    return ratio, size * (size + 1) / sums.total_variance(scaled, False), size / sums.norms(scaled)


def within_correlation(
    residuals: Array, squares: Array, sizes: Array, dimensions: Array, counts: Array
) -> float:
    """Estimate the correlation of two observations in one unit, within 0 and 1.

    Each unit has the sum of its `sizes` observations' Pearson residuals, of their squared lengths,
    and of their `dimensions`. Large units count no more than in an analysis of variance.
    """
    weights = counts / sizes.clip(1)
    products = weights @ ((residuals**2).sum(axis=1) - squares)
    n_pairs = weights @ ((sizes - 1).clip(0) * dimensions)
    return float(np.clip(products / n_pairs, 0, 1)) if n_pairs > 1e-6 else 0.0

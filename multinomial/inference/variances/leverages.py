"""The units' leverages, and the variances that their scores are taken to have.

With R R' the inverse of the information and H_g a unit's part of the information, its leverage is
L_g = R' H_g R. The leverages add up to the identity. A unit is a cluster, or else a row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from multinomial.data.survey import Sampling
from multinomial.fitting.unit_scores import Contributions, UnitSums, expected_covariance
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.moments import UnitMoments, Weights, within_correlation
from multinomial.inference.variances.scores import GroupSums, UnitsOf
from multinomial.numerics import Array

# With G clusters and m parameters: the limits on G m³, G m² and G for CR2 and CR3 to be exact.
_MOST_WORK, _MOST_FLOATS, _MOST_CLUSTERS = 2 * 10**9, 2**24, 20_000
# Otherwise this many units have their own leverage, and so has any whose trace may pass the second.
_LARGEST, _NOTABLE = 200, 0.1
# An eigenvalue this near 1 is a direction that one unit alone determines.
_FULL_LEVERAGE = 1 - 1e-9


class _Selected(NamedTuple):
    """The units with most leverage: their sums, their strata, and how many each stands for.

    Of the others it has the effective number, their mean weight, and their summed squared sizes.
    """

    sums: UnitSums
    strata: Array
    counts: Array
    n_others: float = 0.0
    weight_of_others: float = 1.0
    squares_of_others: float = 0.0


@dataclass(frozen=True)
class Leverages:
    """The eigenvalues and eigenvectors of each leverage, and the variance of each score.

    Only the first units have their own, and their `scores`. Any last entry is the others' mean.
    """

    root: Array
    values: Array
    vectors: Array
    variances: Array
    scores: Array
    weights: Weights
    power: float
    correlation: float

    def function(self, of: Callable[[Array], Array]) -> Array:
        """Apply a function to each leverage, taking it as 0 at an eigenvalue of 1."""
        partial = self.values < _FULL_LEVERAGE
        scaled = self.vectors * (of(self.values * partial) * partial)[:, None]
        return scaled @ self.vectors.mT

    @cached_property
    def corrections(self) -> Array:
        return self.function(lambda values: (1 - values) ** self.power)

    @property
    def unestimable(self) -> Array | None:
        """The part of the inverse information along the eigenvalues of 1."""
        return _along_full(self.root, self.values, self.vectors)

    @cached_property
    def moments(self) -> UnitMoments:
        leverages = self.function(lambda values: values)
        return UnitMoments.of(self.corrections, leverages, self.variances, self.weights)


def _selected(analysis: Analysis, units: UnitsOf, kind: str) -> tuple[Array, _Selected]:
    """Return a root of the inverse information, and the units that have their own leverage."""
    variances, axes = linalg.eigh(expected_covariance(analysis.fit, analysis.sample))
    lost = max(analysis.fit.solution.n_undetermined, int((variances < 1e-14 * variances[-1]).sum()))
    root, groups = axes[:, lost:] * np.sqrt(variances[lost:].clip(0)), analysis.spec.recipe.groups
    select = _selected_clusters if groups.clustered else _selected_rows
    return root, select(groups.sampling, units, len(root), kind)


def _along_full(root: Array, values: Array, vectors: Array) -> Array | None:
    directions = root @ vectors.transpose(1, 0, 2)[:, values >= _FULL_LEVERAGE]
    return directions @ directions.T if directions.size else None


def unestimable_of(analysis: Analysis, units: UnitsOf, kind: str) -> Array | None:
    """Return just `Leverages.unestimable`. For an eigenvalue of 1, the traces of a leverage and of
    its square must be 1 or more."""
    root, found = _selected(analysis, units, kind)
    covariance, large = root @ root.T, found.sums.information
    large = large[np.tensordot(large, covariance) >= _FULL_LEVERAGE]
    squares = np.array([np.vdot(each.T, each) for each in map(covariance.dot, large)])
    large = large[squares >= _FULL_LEVERAGE**2]
    return _along_full(root, *np.linalg.eigh(root.T @ large @ root))


def leverages_of(analysis: Analysis, units: UnitsOf, kind: str) -> Leverages:
    """For BRL, the scores' variances allow for weights, and for correlation within units."""
    (root, found), groups = _selected(analysis, units, kind), analysis.spec.recipe.groups
    sampling: Any = groups.sampling
    sums, counts, n_others = found.sums, found.counts, found.n_others

    each = root.T @ sums.information @ root
    working, correlation = each, 0.0
    between = np.zeros((1, *each.shape[1:]))
    if sums.within is not None:
        squares, sizes, dimensions, _ = sums.tallies.T
        correlation = within_correlation(sums.residuals, squares, sizes, dimensions, counts)
        shared = root.T @ sums.shared
        between = correlation * shared @ shared.mT
        working = (1 - correlation) * root.T @ sums.within @ root + between
    weights = design_weights(sampling, groups.stratified, found.strata, counts, n_others)
    if n_others:
        n_others = weights.counts[-1]
        rest = np.eye(root.shape[1]) - np.tensordot(counts, each, 1)
        variance = rest
        if sums.within is not None:
            # The others' correlated part is taken to be like these units', by their sizes.
            ratio = found.squares_of_others / max(counts @ sums.tallies[:, 3] ** 2, 1e-300)
            variance = (1 - correlation) * found.weight_of_others * rest
            variance = variance + ratio * np.tensordot(counts, between, 1)
        each = np.concatenate([each, rest[None] / n_others])
        working = np.concatenate([working, variance[None] / n_others])
    values, vectors = np.linalg.eigh(each)
    power = -1 if kind == "CR3" else -0.5
    parts = values.clip(0, 1), vectors, working, sums.scores @ root, weights, power, correlation
    return Leverages(root, *parts)


def design_weights(
    sampling: Sampling, stratified: bool, strata: Array, counts: Array, n_others: float
) -> Weights:
    """Weigh some units, and then any others as one entry. Only strata are centred."""
    sizes = np.where(sampling.sizes > 1, sampling.sizes, np.inf)
    shares = sampling.factors * (1 - 1 / sizes)
    factors, sizes = (sampling.factors, sizes) if stratified else (shares, sizes + np.inf)
    found = [counts, factors[strata], strata, sizes[strata]]
    if n_others:
        fitted = sampling.sizes * sampling.fitted
        n_others = max(n_others * (sampling.df / fitted.sum() if stratified else 1), 2)
        others = n_others, np.average(shares, weights=fitted), -1, np.inf
        found = list(map(np.append, found, others))
    return Weights(*found)


def _room(size: int, working: bool) -> int:
    """How many units fit in memory. With `working` variances, each needs more matrices."""
    return max(_MOST_FLOATS // (4 if working else 1) // size**2, 1)


def _cut_off(rough: Array, total: float, size: int, room: int) -> float:
    """Return the rough leverage above which a unit has its own. Ties fall on one side."""
    ranked = np.append(np.sort(rough)[::-1], -1.0)
    least = _NOTABLE * total / size
    cut = max(min(ranked[min(_LARGEST, len(rough))], least), ranked[min(room, len(rough))])
    return cut * (1 + 1e-9)


def _others(
    rough: float, weighted: float, squares: float, size_squares: float
) -> tuple[float, ...]:
    """From their sums of rough leverages, of those times the weights, and of the latter squared."""
    return weighted**2 / squares, weighted / rough, size_squares


def _selected_clusters(sampling: Any, units: UnitsOf, size: int, kind: str) -> _Selected:
    count, others, working = len(sampling.stratum_of_cluster), list[float](), kind == "BRL"
    exact = min(max(_MOST_WORK // size**3, 100), _MOST_CLUSTERS)
    most = exact if kind in ("CR2", "CR3") else _LARGEST
    wanted, room = np.ones(count, bool), _room(size, working)
    if count > min(most, room):

        def roughly(each: Contributions) -> Array:
            clusters, rough = np.asarray(each.units.clusters), each.rough_leverage()
            columns = rough, rough * each.weights, each.sizes
            return np.array([np.bincount(clusters, own, count) for own in columns])

        rough, weighted, sizes = units(None, False).sum(roughly)
        wanted = rough > max(_cut_off(rough, rough.sum(), size, room), 0)
        rough, weighted, sizes = (each[~wanted] for each in (rough, weighted, sizes))
        if rough.any():
            others += _others(rough.sum(), weighted.sum(), weighted @ weighted, sizes @ sizes)
    place, n_wanted = np.cumsum(wanted) - 1, int(wanted.sum())

    def sums(each: Contributions) -> tuple[Any, ...]:
        present, position = np.unique(place[each.units.clusters], return_inverse=True)
        found = each.sums_by(position, len(present), working)
        return tuple(GroupSums(present, own, n_wanted) for own in found if own is not None)

    found = UnitSums(*(each.widened() for each in units(wanted, False).sum(sums)))
    return _Selected(found, sampling.stratum_of_cluster[wanted], np.ones(n_wanted), *others)


def _selected_rows(sampling: Any, units: UnitsOf, size: int, kind: str) -> _Selected:
    room = _room(size, working := kind == "BRL")
    most = min(max(_LARGEST, round(size / _NOTABLE)), room) + 1

    def tallied(rows: Any, rough: Array) -> Array:
        weighted, copies = rough * rows.weights, rows.copies
        return np.array([rough, weighted, weighted**2, (rows.sizes / copies) ** 2]) @ copies

    def candidates(rows: Any) -> tuple[list[Any], Array, int]:
        rough = rows.rough_leverage() / rows.copies
        largest = (
            np.argsort(-rough)[:most]
            if len(rough) <= most
            else np.argpartition(-rough, most)[:most]
        )
        return [(rows.take(largest), rough[largest])], tallied(rows, rough), len(rough)

    parts, totals, n_rows = units(None, False).sum(candidates)
    cut = _cut_off(np.concatenate([rough for _, rough in parts]), totals[0], size, room)
    chosen = [(rows.take(np.flatnonzero(rough > cut)), rough[rough > cut]) for rows, rough in parts]
    each = [rows.sums_by(np.arange(len(rough)), len(rough), working) for rows, rough in chosen]
    counts = np.concatenate([rows.copies for rows, _ in chosen])
    sums = UnitSums(*((np.concatenate(own).T / counts).T for own in zip(*each, strict=True)))
    strata = np.concatenate([rows.strata for rows, _ in chosen])
    if len(counts) == n_rows:
        return _Selected(sums, strata, counts)
    return _Selected(
        sums, strata, counts, *_others(*(totals - sum(tallied(*own) for own in chosen)))
    )

"""Clusters' leverages, and the degrees of freedom that follow from them.

With R R' the inverse of the information and H_g a cluster's part of the information, its
leverage is L_g = R' H_g R. The leverages add up to the identity.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from multinomial.fitting.unit_scores import Contributions, expected_covariance
from multinomial.inference.analysis import Analysis, statistic
from multinomial.inference.joint import VANISHING
from multinomial.inference.variances.scores import GroupSums, units_of
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs

# With G clusters and m parameters: the limits on G m³, G m² and G for exact leverages.
_MOST_WORK, _MOST_FLOATS, _MOST_CLUSTERS = 2 * 10**9, 2**24, 20_000
# An eigenvalue this near 1 is a direction that one cluster alone determines.
_WHOLE = 1 - 1e-9


@dataclass(frozen=True)
class Leverages:
    """The eigenvalues and eigenvectors of each leverage, and how many clusters have it.

    Past a size, only the `clusters` with most leverage have their own, and the last entry
    stands for all the others, with their mean. `sizes` has their observations, and `scales`
    what their variances are multiplied by.
    """

    root: Array
    clusters: Array
    counts: Array
    values: Array
    vectors: Array
    sizes: Array
    scales: Array | float = 1.0

    @cached_property
    def by_size(self) -> "Leverages | None":
        """The same with variances in proportion to the sizes, unless those are all equal."""
        return replace(self, scales=self.sizes[:, None, None]) if np.ptp(self.sizes) else None

    def function(self, of: Callable[[Array], Array]) -> Array:
        """Apply a function to each leverage, taking it as 0 at an eigenvalue of 1."""
        partial_values = np.where(self.values < _WHOLE, self.values, 0)
        scaled = self.vectors * (of(partial_values) * (self.values < _WHOLE))[:, None]
        return scaled @ self.vectors.transpose(0, 2, 1)

    @property
    def unestimable(self) -> Array | None:
        """The part of the inverse information along the eigenvalues of 1."""
        directions = self.root @ self.vectors.transpose(1, 0, 2)[:, self.values >= _WHOLE]
        return directions @ directions.T if directions.size else None

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        """M = A L A and B = L A, for A = (I - L)^-1/2."""
        outer = self.function(lambda v: v / (1 - v))
        inner = self.function(lambda v: v / np.sqrt(1 - v))
        return outer * self.scales, inner * np.sqrt(self.scales)

    @cached_property
    def expected(self) -> Array:
        """E(V), on R's columns."""
        return np.tensordot(self.counts, self.function(lambda v: v) * self.scales, 1)

    def instability(self, contrasts: Array) -> float:
        """Return the summed variances of the entries of C' V C, for m x q contrasts of R's columns.

        With P_st[g, h] = [g = h] c_s' M_g c_t - (B_g c_s)' (B_h c_t), entry (s, t) has variance
        tr(P_st P_st) + tr(P_ss P_tt) if the scores are normal (Pustejovsky and Tipton, 2018).
        """
        counts, (outer, inner) = self.counts, self._parts
        own, moved = contrasts.T @ outer @ contrasts, inner @ contrasts
        shared = moved.transpose(0, 2, 1) @ moved

        def squares(a: Array, b: Array) -> Array:
            return np.einsum("gst,gts->g", a, b) + np.einsum("gss->g", a) * np.einsum("gss->g", b)

        flat = (moved * np.sqrt(counts)[:, None, None]).reshape(len(counts), -1)
        gram = flat @ flat.T if len(flat) <= flat.shape[1] else flat.T @ flat
        size, width = contrasts.shape
        if width == 1:
            crossed = (gram**2).sum()
        elif len(counts) ** 2 * width**2 * size <= 10 * _MOST_WORK:
            rows = flat.reshape(moved.shape).transpose(0, 2, 1).reshape(-1, size)
            products = (
                (rows @ each).reshape(-1, width, width) for each in flat.reshape(moved.shape)
            )
            crossed = sum(np.einsum("gst,gts->", each, each) for each in products)
        else:  # the terms with g ≠ h are then under a thousandth of the total
            crossed = counts**2 @ np.einsum("gst,gts->g", shared, shared)
        return float(counts @ squares(own, own - 2 * shared) + (gram**2).sum() + crossed)

    def joint_df(self, contrasts: Array) -> tuple[float, float]:
        """Return the degrees of freedom of C' V C, and those `by_size`."""

        def df(each: Leverages) -> float:
            return wishart_df(contrasts, contrasts.T @ each.expected @ contrasts, each.instability)

        return df(self), np.inf if self.by_size is None else df(self.by_size)

    def quartic_form(self) -> Array:
        """Return the W with `instability(C)` = v' W v, where v is the upper triangle of C C'.

        It has no part for any one cluster, so it can be saved, and its size doesn't grow with them.
        """
        (outer, inner), size = self._parts, len(self.root.T)
        own, shared, moved = (each.reshape(len(each), -1) for each in (outer, inner @ inner, inner))
        mixed = (own.T * self.counts) @ (own / 2 - shared)
        sums = ((moved.T * self.counts) @ moved).reshape((size,) * 4)
        traces = (mixed + mixed.T).reshape(sums.shape) + np.einsum(
            "iajd,ibjc->abcd", sums, sums, optimize=True
        )
        form = traces + traces.transpose(0, 2, 1, 3)
        form += form.transpose(1, 0, 2, 3).copy()
        form += form.transpose(0, 1, 3, 2).copy()
        first, second = pairs(size, diagonal=True)
        halves = np.where(first == second, 0.5, 1)
        return form[first, second][:, first, second] * np.outer(halves, halves)


def wishart_df(contrasts: Array, mean: Array, instability: Callable[[Array], float]) -> float:
    """Match the total variance of C' V C, which has this mean, to a Wishart's: q (q + 1) / df."""
    variances, axes = linalg.eigh(mean)
    if variances[0] <= VANISHING * variances[-1]:
        return np.nan
    size = len(variances)
    return float(size * (size + 1) / instability(contrasts @ axes / np.sqrt(variances)))


@statistic
def cluster_leverages(analysis: Analysis) -> Leverages:
    variances, axes = linalg.eigh(expected_covariance(analysis.fit, analysis.sample))
    lost = max(analysis.fit.solution.n_undetermined, int((variances < 1e-14 * variances[-1]).sum()))
    root = axes[:, lost:] * np.sqrt(variances[lost:].clip(0))
    wanted = _clusters_with_own_leverage(analysis, len(root))
    information, sizes = _cluster_information(analysis, wanted)
    each, counts = root.T @ information @ root, np.ones(len(sizes))
    if rest := np.count_nonzero(~wanted):
        mean = (np.eye(root.shape[1]) - each.sum(axis=0)) / rest
        each, counts = np.concatenate([each, mean[None]]), np.append(counts, rest)
        sizes = np.append(sizes, (analysis.spec.class_totals.sum() - sizes.sum()) / rest)
    values, vectors = np.linalg.eigh(each)
    return Leverages(root, np.flatnonzero(wanted), counts, values.clip(0, 1), vectors, sizes)


def _clusters_with_own_leverage(analysis: Analysis, size: int) -> Array:
    """Mark all clusters or, if that costs too much, those with most leverage in the design."""
    keys = analysis.spec.recipe.groups.keys
    assert keys is not None
    count, room = len(keys), _MOST_FLOATS // size**2
    if count <= min(room, max(_MOST_WORK // size**3, 100), _MOST_CLUSTERS):
        return np.ones(count, bool)

    def reach(each: Contributions) -> Array:
        return np.bincount(np.asarray(each.units.clusters), each.reach(), count)

    shares = units_of(analysis)(None, False).sum(reach)
    large = np.count_nonzero(shares > shares.sum() / 200)
    chosen = min(room, count, max(large, min(_MOST_WORK // size**3, _MOST_CLUSTERS) // 10))
    return np.bincount(np.argsort(-shares, kind="stable")[:chosen], minlength=count) > 0


def _cluster_information(analysis: Analysis, wanted: Array) -> tuple[Array, Array]:
    """Return the information and the size of each wanted cluster."""
    place, count, size = np.cumsum(wanted) - 1, int(wanted.sum()), analysis.fit.model.size

    def sums(each: Contributions) -> tuple[GroupSums, Array]:
        clusters = place[each.units.clusters]
        present, position = np.unique(clusters, return_inverse=True)
        found = GroupSums(present, each.information_by(position, len(present)), count)
        return found, np.bincount(clusters, each.sizes, count)

    if not count:
        return np.empty((0, size, size)), np.empty(0)
    information, sizes = units_of(analysis)(wanted, False).sum(sums)
    return information.widened(), sizes

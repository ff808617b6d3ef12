"""Dividing rows into folds that share out each class evenly, and keep clusters whole."""

from collections.abc import Iterator

import numpy as np

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.numerics import Array


def held_out_counts(sample: Sample, counts: Array, n_folds: int, seed: int) -> Iterator[Array]:
    """Yield the part of the K x n counts that each fold holds."""
    groups = sample.recipe.groups
    if groups.clustered or sample.copies > 1:
        clusters = np.unique(_units(sample), return_inverse=True)[1]
        what = "clusters" if groups.clustered else "rows"
        n_folds = _fold_count(sample, n_folds, int(clusters.max()) + 1, what)
        folds = _fold_of_cluster(counts, clusters, n_folds, np.random.default_rng(seed))
        yield from (counts * (folds == fold) for fold in range(n_folds))
        return
    # A whole-number frequency is that many observations, which may fall in several folds.
    countable = not groups.sampling_weights and (counts % 1 == 0).all()
    units = counts if countable else (counts > 0).astype(float)
    if sample.distinct is not None:
        units = (counts > 0) * sample.distinct
    n_folds = _fold_count(sample, n_folds, int(units.sum()), "observations")
    yield from dealt_counts(counts, units, n_folds, seed)


def _units(sample: Sample) -> Array:
    """Number the rows that must stay in one fold: a cluster's, or the imputed copies of one row."""
    if sample.recipe.groups.clustered:
        sample.require_local("Cross-validation")
        chunks = sample.observations(collapse=False)
        return np.concatenate(chunks.sum(lambda chunk: [np.asarray(chunk.units.clusters)]))
    size = len(sample.source.frame)
    return (np.arange(size) if sample.rows is None else sample.rows) % (size // sample.copies)


def _fold_of_cluster(
    counts: Array, clusters: Array, n_folds: int, generator: np.random.Generator
) -> Array:
    """Return each row's fold. Each cluster in turn joins the fold with least of its classes."""
    shares = np.array([np.bincount(clusters, row) / (row.sum() or 1) for row in counts]).T
    # Large clusters go first. Sizes within a factor of 2 tie, so that the seed has a say.
    order = generator.permutation(len(shares))
    order = order[np.argsort(-np.floor(np.log2(shares[order].max(axis=1))), kind="stable")]
    filled, folds = np.zeros((n_folds, len(counts))), np.empty(len(shares), int)
    for cluster in order:
        folds[cluster] = np.lexsort((filled.sum(axis=1), filled @ shares[cluster]))[0]
        filled[folds[cluster]] += shares[cluster]
    return folds[clusters]


def _fold_count(sample: Sample, n_folds: int, count: int, what: str) -> int:
    """Refuse more folds than units, except in a resample, which has fewer than the user's data."""
    if count < (n_folds if sample.distinct is None else 2):
        raise MultinomialError(
            f"Cross-validation with cv={n_folds} needs as many {what}, but there are {count}. Use "
            "fewer folds."
        )
    return min(n_folds, count)


def dealt(units: Array, order: Array, n_folds: int) -> Iterator[Array]:
    """Yield how many of each cell's units a fold gets, taking the last axis in `order`."""
    ends = np.empty(units.shape)
    ends[..., order] = units[..., order].cumsum().reshape(units.shape)
    for fold in range(n_folds):
        yield (ends + fold) // n_folds - (ends - units + fold) // n_folds


def dealt_counts(counts: Array, units: Array, n_folds: int, seed: int) -> Iterator[Array]:
    """Yield each fold's part of K x n counts, dealing their units class by class, shuffled."""
    order = np.random.default_rng(seed).permutation(counts.shape[1])
    each = np.divide(counts, units, out=np.zeros_like(counts), where=units > 0)
    return (each * held for held in dealt(units, order, n_folds))

"""Dividing rows into folds that share out each class evenly, and keep clusters whole."""

from collections.abc import Iterator

import numpy as np

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.numerics import Array


def held_out_counts(sample: Sample, counts: Array, n_folds: int, seed: int) -> Iterator[Array]:
    """Yield the part of the K x n counts that each fold holds."""
    generator, groups = np.random.default_rng(seed), sample.recipe.groups
    if groups.clustered:
        clusters = sample.by_row(lambda chunk: np.asarray(chunk.units.clusters), "The lasso")
        folds = _fold_of_cluster(
            counts, np.unique(clusters, return_inverse=True)[1], n_folds, generator
        )
        yield from (counts * (folds == fold) for fold in range(n_folds))
        return
    # A whole-number frequency is that many observations, which may fall in several folds.
    countable = not groups.sampling_weights and not sample.whole_rows and (counts % 1 == 0).all()
    units = counts if countable else (counts > 0).astype(float)
    _check_enough(int(units.sum()), "observations", n_folds)
    # Line the observations up class by class, shuffled within each, and deal them out in turn.
    order, ends = generator.permutation(counts.shape[1]), np.empty_like(units)
    ends[:, order] = units[:, order].cumsum().reshape(units.shape)
    each = np.divide(counts, units, out=np.zeros_like(counts), where=units > 0)
    for fold in range(n_folds):
        yield each * ((ends + fold) // n_folds - (ends - units + fold) // n_folds)


def _fold_of_cluster(
    counts: Array, clusters: Array, n_folds: int, generator: np.random.Generator
) -> Array:
    """Return each row's fold. Each cluster in turn joins the fold with least of its classes."""
    shares = np.array([np.bincount(clusters, row) / row.sum() for row in counts]).T
    _check_enough(len(shares), "clusters", n_folds)
    # Large clusters go first. Sizes within a factor of 2 tie, so that the seed has a say.
    order = generator.permutation(len(shares))
    order = order[np.argsort(-np.floor(np.log2(shares[order].max(axis=1))), kind="stable")]
    filled, folds = np.zeros((n_folds, len(counts))), np.empty(len(shares), int)
    for cluster in order:
        folds[cluster] = np.lexsort((filled.sum(axis=1), filled @ shares[cluster]))[0]
        filled[folds[cluster]] += shares[cluster]
    return folds[clusters]


def _check_enough(count: int, what: str, n_folds: int) -> None:
    if count < n_folds:
        raise MultinomialError(
            f"cv={n_folds} needs as many {what}, but there are {count}. Use fewer folds."
        )

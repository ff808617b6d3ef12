"""Dealing observations to folds in turn, where a row may hold several."""

from collections.abc import Iterator

import numpy as np

from multinomial.numerics import Array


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

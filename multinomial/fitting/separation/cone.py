"""The cone of directions along which the likelihood never falls (Albert and Anderson, 1984).

For a row with observed class y and another class k, the cell's vector a is the gradient of
eta_y - eta_k, and its margin along a direction d is a'd: the change in the log-odds of y against k.
The cone is the d with no negative margin. The data are separated if some d in it has a positive
one. For ordered classes the cells are those of `Family.rivals`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.models.likelihood import Likelihood
from multinomial.models.predictor import Predictor
from multinomial.numerics import Array
from multinomial.numerics.rows import Block

# Classes closer than this many standard deviations count as touching.
TIE = 1e-8
_WIDE_ENOUGH = 1 - 1e-4
_MOST_ROUNDS = 500
_TOO_CLOSE = (
    "The classes come too close to separation to tell whether the estimates exist. Merge rare "
    "levels or classes, drop a term, or use ridge=."
)


@dataclass(frozen=True)
class Cells:
    """Some distinct cells: their margins, keys that identify repeats, and their vectors."""

    margins: Array
    keys: Array
    vectors: Array


def cell_vectors(
    predictor: Predictor, z: Any, n_classes: int, winners: Array, losers: Array
) -> Array:
    """Return, for each row of working columns, the gradient of a winner's log-odds over a loser."""
    classes = np.arange(1, n_classes)[:, None]
    return predictor.row_gradients(z, 1.0 * (classes == winners) - (classes == losers))


def generic_vector(space: Array) -> Array:
    """Return a seeded random vector v in a space.

    Almost surely, a'v = 0 only if a is orthogonal to the whole space, so one product tests
    that.
    """
    weights = np.random.default_rng(0).standard_normal(space.shape[1:])
    return space @ weights


def _lowest_distinct(margins: Array, keys: Array, most: int) -> Array:
    """Return the places of the `most` lowest margins, with one for each key."""
    if len(margins) > 8 * most:
        near = np.argpartition(margins, 2 * most)[: 2 * most]
        if len(np.unique(keys[near])) >= most:
            return near[_lowest_distinct(margins[near], keys[near], most)]
    distinct = np.unique(keys, return_index=True)[1]
    return distinct[np.argsort(margins[distinct], kind="stable")[:most]]


def lowest_cells(
    likelihood: Likelihood, direction: Array, space: Array, below: float, most: int
) -> Array:
    """Return the vectors of the cells with the lowest margins along a direction.

    Cells that no direction in `space` moves are left out, and so are repeats.
    """
    probe, predictor = generic_vector(space), likelihood.predictor

    def lowest(block: Block) -> Cells:
        winners, rows, against = likelihood.family.separating_pairs(block)
        along, probed = predictor.change(block.x, direction), predictor.change(block.x, probe)
        margins = along[winners, rows] - along.take(rows, axis=1)
        keys = probed[winners, rows] - probed.take(rows, axis=1)
        moves = (np.abs(keys) > TIE * block.x.norms()[rows]) & against
        cells = np.flatnonzero(moves & (margins < below))
        margins, keys = margins.ravel()[cells], keys.ravel()[cells].astype(np.float32)
        chosen = _lowest_distinct(margins, keys, most)
        losers, at = np.divmod(cells[chosen], len(rows))
        vectors = cell_vectors(predictor, block.x.take(rows[at]), len(along), winners[at], losers)
        return Cells(margins[chosen], keys[chosen], vectors)

    def merge(left: Cells, right: Cells) -> Cells:
        margins = np.concatenate([left.margins, right.margins])
        keys = np.concatenate([left.keys, right.keys])
        chosen = _lowest_distinct(margins, keys, most)
        vectors = np.vstack([left.vectors, right.vectors])
        return Cells(margins[chosen], keys[chosen], vectors[chosen])

    return likelihood.rows.sum(lowest, merge).vectors


def widest_direction(likelihoods: list[Likelihood], space: Array) -> tuple[Array, Array] | None:
    """Find the direction in `space` that separates every cell that can be separated.

    Returns the shortest d that gives those cells a margin of 1 or more, and the subspace in
    which all other cells have margin 0. None means that there is no separation.

    A cell's constraint is added only once it is violated (cutting planes). The last of
    `likelihoods` is that of all the rows; a subsample before it finds most constraints cheaply.
    """
    cells = np.empty((0, len(space)))
    direction = np.zeros(len(space))
    for likelihood in likelihoods:
        for _ in range(_MOST_ROUNDS):
            if not space.shape[1]:
                return None
            most = max(200, 2 * space.shape[1])
            violated = lowest_cells(likelihood, direction, space, _WIDE_ENOUGH, most)
            if not len(violated):
                break
            cells = np.vstack([cells, violated])
            direction, space = _shortest_direction(cells, space)
        else:
            raise MultinomialError(_TOO_CLOSE)
    return (direction, space) if direction.any() else None


def _shortest_direction(cells: Array, space: Array) -> tuple[Array, Array]:
    """Minimise |d| in `space` subject to cells @ d >= 1 (Lawson and Hanson, 1974, chapter 23).

    If no such d exists, non-negative least squares finds cells with a positive combination that
    is 0. Their margins are 0 throughout the cone, so the space is cut down to the directions
    orthogonal to them, and the problem is solved again. Returns d and that space.
    """
    lengths = np.linalg.norm(cells, axis=1)
    within = cells @ space
    while space.shape[1]:
        moves = np.linalg.norm(within, axis=1) > TIE * lengths / 100
        within, lengths = within[moves], lengths[moves]
        if not len(within):
            break
        system = np.vstack([within.T / np.median(lengths), np.ones(len(within))])
        target = np.zeros(len(system))
        target[-1] = 1
        weights, distance = _non_negative_fit(system, target)
        if distance > TIE / 10:
            touching = within[weights > 0]
            shortest = linalg.lstsq(touching, np.ones(len(touching)))[0]
            if (within @ shortest).min() < _WIDE_ENOUGH:
                raise MultinomialError(_TOO_CLOSE)
            return space @ shortest, space
        cancelling = within[weights > 1e-7 * weights.max()]
        cancelling /= np.linalg.norm(cancelling, axis=1, keepdims=True)
        remaining = linalg.null_space(cancelling, rcond=10 * TIE)
        space, within = space @ remaining, within @ remaining
    return np.zeros(len(space)), space


def implied(generators: Array, vector: Array) -> bool:
    """Say whether a vector is a non-negative combination of the rows of `generators`."""
    return bool(_non_negative_fit(generators.T, vector)[1] <= 10 * TIE * np.linalg.norm(vector))


def _non_negative_fit(matrix: Array, target: Array) -> tuple[Array, float]:
    """Minimise |matrix w - target| over w >= 0, and return w and that distance.

    SciPy's nnls can stop at a wrong point when columns tie. So check that the gradient is 0
    where w > 0 and not negative elsewhere, and otherwise use the slower bounded least squares.
    """
    from scipy.optimize import lsq_linear, nnls

    weights = nnls(matrix, target, maxiter=50 * matrix.shape[1])[0]
    gradient = matrix.T @ (matrix @ weights - target)
    rounding = (
        1e-11
        * np.linalg.norm(matrix, axis=0)
        * np.linalg.norm(np.abs(matrix) @ weights + np.abs(target))
    )
    if (np.where(weights > 0, np.abs(gradient), -gradient) > rounding).any():
        weights = lsq_linear(matrix, target, (0, np.inf), method="bvls", tol=1e-15).x
    return weights, float(np.linalg.norm(matrix @ weights - target))

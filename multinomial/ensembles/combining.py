"""Rules that turn the members' log-odds into probabilities of classes, or votes."""

from collections.abc import Callable

import numpy as np
from scipy import special

from multinomial.models.softmax import softmax
from multinomial.numerics import Array

# Takes members x n log-odds and the K x members sides; gives K x n probabilities or votes.
Rule = Callable[[Array, Array], Array]


def votes(log_odds: Array, sides: Array) -> Array:
    first = np.heaviside(log_odds, 0)
    return (sides == 1) @ first + (sides == 0) @ (1 - first)


def against_baseline(log_odds: Array, sides: Array) -> Array:
    return softmax((sides == 1) @ log_odds)


def normalised(log_odds: Array, sides: Array) -> Array:
    return softmax(special.log_expit(log_odds))


def decoded(log_odds: Array, sides: Array) -> Array:
    """Weigh each class by the probability of its code word, taking the bits as independent."""
    return softmax(sides @ log_odds)


def coupled(log_odds: Array, sides: Array) -> Array:
    """Pairwise coupling: the second method of Wu, Lin and Weng (2004), solved exactly."""
    n_classes, ones, zeros = len(sides), (sides == 1).argmax(axis=0), (sides == 0).argmax(axis=0)
    probs = np.full((n_classes, log_odds.shape[1]), np.nan)
    complete = np.flatnonzero(~np.isnan(log_odds).any(axis=0))
    step, diagonal = max(1, 2**20 // n_classes**2), np.arange(n_classes)
    for rows in (complete[at : at + step] for at in range(0, len(complete), step)):
        wins = np.zeros((len(rows), n_classes, n_classes))
        wins[:, ones, zeros] = special.expit(log_odds[:, rows].T)
        wins[:, zeros, ones] = special.expit(-log_odds[:, rows].T)
        form = -wins * wins.transpose(0, 2, 1)
        form[:, diagonal, diagonal] = (wins**2).sum(axis=1)
        # Adding 1 everywhere makes the form invertible and keeps its minimum on the simplex.
        found = np.linalg.solve(form + 1, np.ones((len(rows), n_classes, 1)))[:, :, 0].clip(0)
        probs[:, rows] = found.T / found.sum(axis=1)
    return probs


RULES: dict[str, Rule] = {
    rule.__name__: rule for rule in (against_baseline, normalised, decoded, coupled)
}

"""Rules that turn the members' log-odds into probabilities of classes, or votes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from multinomial.data.sample import class_number
from multinomial.errors import MultinomialError, check_whole, listing, quoted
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


def _least_distance(book: Array) -> int:
    differences = book @ (1 - book).T
    return int((differences + differences.T)[np.triu_indices(len(book), 1)].min())


def random_code(n_classes: int, n_bits: int | None, seed: int) -> Array:
    """Draw codes of distinct splits, and keep the one whose words are furthest apart."""
    n_splits = 2 ** (n_classes - 1) - 1
    n_bits = min(int(np.ceil(10 * np.log2(n_classes))), n_splits) if n_bits is None else n_bits
    check_whole("n_bits", n_bits, int(np.ceil(np.log2(n_classes))))
    check_whole("seed", seed, 0)
    if n_bits > min(n_splits, 1000):
        raise MultinomialError(
            f"With {n_classes} classes, n_bits can be {min(n_splits, 1000)} at most."
        )
    generator = np.random.default_rng(seed)

    def draw() -> Array:
        splits: dict[tuple[int, ...], None] = {}
        while len(splits) < n_bits:
            if (bits := generator.integers(2, size=n_classes - 1)).any():
                splits[0, *bits] = None
        return np.array(list(splits)).T

    book = max((draw() for _ in range(50)), key=_least_distance)
    if not _least_distance(book):
        raise MultinomialError(
            f"No random code of {n_bits} bits told the classes apart. Raise n_bits."
        )
    return book


def given_code(code_book: Any, classes: tuple[Any, ...]) -> Array:
    frame = pd.DataFrame(code_book if pd.api.types.is_list_like(code_book) else None)
    if len(frame) != len(classes):
        raise MultinomialError(f"code_book needs a row for each class: {quoted(classes)}.")
    if not isinstance(frame.index, pd.RangeIndex):
        frame = frame.iloc[[class_number(label, tuple(frame.index), "class") for label in classes]]
    if not (frame.isin([0, 1]).all(axis=None) or frame.isin([-1, 1]).all(axis=None)):
        raise MultinomialError("code_book must hold 0 and 1, or -1 and 1.")
    book = (frame.to_numpy() == 1).astype(int)
    if len(constant := np.flatnonzero(book.min(axis=0) == book.max(axis=0))):
        raise MultinomialError(
            f"Bit {listing(constant + 1)} of code_book is the same for every class."
        )
    if not _least_distance(book):
        raise MultinomialError("Two classes have the same word in code_book.")
    return book

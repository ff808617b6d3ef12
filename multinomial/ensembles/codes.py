"""Code books for error-correcting output codes."""

from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.sample import class_number
from multinomial.errors import MultinomialError, check_whole, listing, quoted
from multinomial.numerics import Array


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

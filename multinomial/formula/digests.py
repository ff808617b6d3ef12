"""A checksum of rows, by which a fit notices that its data have changed."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.formula.values import Factor, Value, is_time
from multinomial.numerics import Array

_ODD = np.uint64(0x9E3779B97F4A7C15)
_ROWS_IN_CACHE = 2**14
MODULUS = 2**64


def _arrays(value: Value) -> Sequence[Array]:
    array: Any = value.codes if isinstance(value, Factor) else getattr(value, "values", value)
    return list(np.atleast_2d(array.view(np.int64) if is_time(array) else array))


def digest(columns: Iterable[Value], n_rows: int) -> int:
    """Hash each row and add the hashes, so that order and partitions don't matter."""
    arrays = [array for value in columns for array in _arrays(value)]

    # Reused, since Dask's workers hand freed memory back to the system, and pay to get it again.
    buffers = np.empty((2, min(_ROWS_IN_CACHE, n_rows)), np.uint64)

    def block(start: int) -> int:
        hashes, spare = buffers[:, : n_rows - start]
        hashes[:] = 1
        for array in arrays:
            hashes += (
                array[start : start + _ROWS_IN_CACHE].astype(float, copy=False).view(np.uint64)
            )
            # Mix the bits: multiplying spreads a change to the high ones, and the shift to the low.
            hashes *= _ODD
            hashes ^= np.right_shift(hashes, 32, out=spare)
        return int(hashes.sum())

    return sum(map(block, range(0, n_rows, _ROWS_IN_CACHE))) % MODULUS


def row_hashes(entries: Array, places: Array, starts: Array) -> Array:
    """Return a number for each row of a CSR array, from its entries and their places."""
    hashes = places.astype(np.uint64)
    for more in (np.uint64(1), entries.view(np.uint64), np.uint64(1)):
        hashes = (hashes + more) * _ODD
        hashes ^= hashes >> 32
    running = np.append(np.uint64(0), hashes.cumsum())
    return (np.diff(running[starts]) >> 11).astype(float)


def data_changed() -> MultinomialError:
    return MultinomialError(
        "The data have changed since the model first read them, so they no longer match its "
        "estimates. Fit again, from data that stay as they are."
    )

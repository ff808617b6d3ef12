"""Checksums of the fitted rows, by which a stored fit knows its data."""

import zlib
from typing import Any

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.formula.digests import digest
from multinomial.formula.labels import label_text
from multinomial.formula.values import (
    LONG,
    Factor,
    Matrix,
    Value,
    is_long,
    is_time,
    numbers,
)
from multinomial.numerics import Array

# The largest prime below 2^53. Remainders by it are exact as floats.
_PRIME = LONG - 111


def _rounded(value: Value) -> Any:
    """Drop the last 22 bits of a fraction, which a round trip through text can change."""
    if is_time(value):
        return value
    given = value.values if isinstance(value, Matrix) else numbers(value)
    x = np.nan_to_num(given, nan=np.pi) + 0.0
    bits = np.uint64(22)
    rounded = ((x.view(np.uint64) + np.uint64(2**21)) >> bits << bits).view(float)
    long = np.abs(x) >= LONG
    rounded = np.where((x % 1 == 0) & ~long, x, rounded)
    if isinstance(value, np.ndarray) and is_long(value):
        long &= np.isfinite(given)
        rounded[long] = value[long] % _PRIME
    return rounded


def _label_hashes(factor: Factor) -> Array:
    """Return a number for each level, and last one for a missing value."""
    texts = (label_text(level).encode(errors="backslashreplace") for level in factor.levels)
    return np.array([*map(zlib.crc32, texts), -1], float)


def checksums(sample: Sample) -> dict[str, str]:
    """Return one checksum for each column, and under "" one for whole rows."""
    groups = sample.recipe.groups
    names = sorted({*sample.templates, *groups.columns})
    # Text goes by its labels, whatever other levels there are. Clusters go by their numbers.
    hashes = {
        name: _label_hashes(template)
        for name in sample.templates
        if isinstance(template := sample.source.template(name), Factor)
    }

    def hashed(name: str, value: Value) -> Any:
        if not isinstance(value, Factor):
            return _rounded(value)
        return hashes[name][value.codes] if name in hashes else value

    def of_chunk(chunk: Chunk) -> Array:
        columns = [hashed(name, chunk.table.columns[name]) for name in names]
        parts = [*([each] for each in columns), columns]
        return np.array([digest(part, chunk.table.n_rows) for part in parts], np.uint64)

    found = sample.chunks(collapse=False).sum(of_chunk)
    return {name: f"{value:016x}" for name, value in zip([*names, ""], found.tolist(), strict=True)}

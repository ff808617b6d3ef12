"""What a column or an expression evaluates to.

Numbers and dates are plain 1-D arrays. Whole numbers stay integers, so that a long identifier
keeps its digits; if some are missing, a long one is a Python int in an array of objects.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial.errors import MultinomialError, quoted
from multinomial.formula.labels import label_key, text_for_numbers
from multinomial.numerics import Array

# From here on, a float can't tell neighbouring whole numbers apart.
LONG = 2**53


@dataclass(frozen=True)
class Logical:
    """1 for TRUE, 0 for FALSE and NaN for missing."""

    values: Array


@dataclass(frozen=True)
class Factor:
    """Codes into `levels`, with -1 for missing.

    The levels never depend on which rows are at hand. `declared` is False for plain
    text, which is checked for typing mistakes before it is used as a factor.
    """

    codes: Array
    levels: tuple[Any, ...]
    declared: bool = True
    contrast: Any = None

    def recoded(self, mapping: Any, levels: Any) -> "Factor":
        """Give each old level the new code at its place in `mapping`."""
        codes = np.append(np.asarray(mapping, dtype=np.int32), np.int32(-1))[self.codes]
        return replace(self, codes=codes, levels=tuple(levels))


@dataclass(frozen=True)
class Matrix:
    """Several numeric columns, m x n, and the endings of their names.

    For a sparse `exog`, the values are a CSC array: its transpose has the rows of data in turn.
    """

    values: Array
    suffixes: tuple[str, ...]


Value: TypeAlias = Array | Logical | Factor | Matrix


@dataclass(frozen=True)
class ColumnValues:
    """Columns by name, for some rows."""

    columns: dict[str, Value]
    n_rows: int

    def take(self, rows: Array | slice) -> "ColumnValues":
        n_rows = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        return ColumnValues(
            {name: take(value, rows) for name, value in self.columns.items()}, n_rows
        )

    def with_value(self, name: str, value: Value) -> "ColumnValues":
        """Set a column, in every row, to a value of length 1."""
        column = take(value, np.zeros(self.n_rows, int))
        return ColumnValues({**self.columns, name: column}, self.n_rows)


def take(value: Any, rows: Array | slice) -> Any:
    if isinstance(value, np.ndarray):
        return value[rows]
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    return replace(value, values=value.values[..., rows])


def row_sizes(values: Any) -> Array:
    """Return m x n numbers as they are or, if they are sparse, 1 x n that are missing or infinite
    in the same rows."""
    return abs(values).sum(axis=0)[None] if sparse.issparse(values) else values


def scattered(value: Value, rows: Array, n_rows: int) -> Value:
    """Put values at some rows of a longer column. The other rows repeat a neighbour."""
    return take(value, np.searchsorted(rows, np.arange(n_rows)).clip(max=len(rows) - 1))


def marked(rows: Array, n_rows: int) -> Logical:
    """Return a column that is true at some positions."""
    return Logical(np.bincount(rows, minlength=n_rows).astype(float))


def takes_any_label(template: Value) -> bool:
    """Say whether this is the template of a text column that was stored without its levels."""
    return isinstance(template, Factor) and not template.levels


def concatenated(first: Any, second: Any) -> Any:
    """Put the rows of one value after those of another with the same type and levels."""
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second], dtype=object if is_long(first) else None)
    if isinstance(first, Factor):
        return replace(first, codes=np.concatenate([first.codes, second.codes]))
    return replace(first, values=np.concatenate([first.values, second.values], axis=-1))


def is_time(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "mM"


def is_number(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not is_time(value)


def is_long(value: Any) -> bool:
    """Say whether a value has whole numbers that would lose digits as floats."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "iuO":
        return False
    return (
        value.dtype == object or max(int(value.max(initial=0)), -int(value.min(initial=0))) >= LONG
    )


def _array(value: Value) -> Array:
    if isinstance(value, np.ndarray):
        return value.astype(float) if value.dtype == object else value
    return value.codes if isinstance(value, Factor) else row_sizes(value.values)


def length(value: Value) -> int:
    return _array(value).shape[-1]


def is_missing(value: Value) -> Array:
    if isinstance(value, Factor):
        return value.codes < 0
    return np.asarray(np.isnan(np.atleast_2d(_array(value))).any(axis=0))


def is_complete(value: Value) -> bool:
    """Say quickly that nothing is missing or infinite."""
    if isinstance(value, Factor):
        return bool(value.codes.min(initial=0) >= 0)
    return bool(np.isfinite(_array(value)).all())


def numbers(value: Any) -> Array:
    """Return a value as float64, refusing text."""
    if isinstance(value, Factor):
        problem = text_for_numbers(value.levels)
        raise MultinomialError(f"it needs numbers, but {problem}")
    if is_time(value):
        raise MultinomialError("it needs numbers, but has dates or times; as.numeric() gives days")
    if isinstance(value, Matrix) and value.values.shape[0] == 1:
        return value.values[0]
    if not isinstance(value, np.ndarray | Logical):
        raise MultinomialError("it needs a single column of numbers")
    return _array(value).astype(float, copy=False)


def logical(truth: Array, missing: Array) -> Logical:
    return Logical(np.where(missing, np.nan, truth))


def as_factor(value: Value) -> Factor:
    """Return a value as a factor. For numbers, the levels are the values in these rows."""
    if isinstance(value, Factor):
        return value
    if isinstance(value, Logical):
        return Factor(np.nan_to_num(value.values, nan=-1).astype(np.int8), (False, True))
    column = value if isinstance(value, np.ndarray) else numbers(value)
    codes, levels = pd.factorize(column, sort=True)
    return Factor(codes, as_labels(levels))


def as_labels(values: Array) -> tuple[Any, ...]:
    """Return distinct numbers as Python's. A float32 has the digits that it prints with."""
    return tuple(
        values.astype(str).astype(float).tolist() if values.dtype == np.float32 else values.tolist()
    )


def check_digits_kept(codes: Array) -> None:
    """Refuse, as labels, floats so large that different codes may have become one."""
    if codes.dtype.kind != "f":
        return
    largest = np.abs(codes[np.isfinite(codes)]).max(initial=0)
    if largest >= 2.0 ** (np.finfo(codes.dtype).nmant + 1):
        raise MultinomialError(
            f"the codes are floats as large as {largest:.0f}, so they may have lost their last "
            'digits. Store them as text or as "Int64"'
        )


def match_levels(value: Value, levels: tuple[Any, ...]) -> tuple[Factor, list[Any]]:
    """Recode to the given levels by label. Also list the labels that have no match."""
    factor = as_factor(value)
    if factor.levels == levels:
        return replace(factor, levels=levels), []
    by_key = {label_key(level): code for code, level in enumerate(levels)}
    by_value = {level: code for code, level in enumerate(levels)}
    mapping = [by_value.get(old, by_key.get(label_key(old), -1)) for old in factor.levels]
    matched = factor.recoded(mapping, levels)
    strays = np.unique(factor.codes[(matched.codes < 0) & (factor.codes >= 0)])
    return matched, [factor.levels[code] for code in strays]


def unseen_levels(name: str, strays: list[Any], levels: tuple[Any, ...]) -> MultinomialError:
    return MultinomialError(
        f"{name} has {quoted(strays)}, which the fit never saw. Its levels are "
        f"{quoted(levels, 12)}."
    )

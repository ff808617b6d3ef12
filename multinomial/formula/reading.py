"""From pandas columns to our values."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from multinomial.errors import MultinomialError
from multinomial.formula.frames import as_frame, as_series
from multinomial.formula.labels import (
    are_distinct,
    distinct_labels,
    in_r_order,
    label_key,
    text_for_numbers,
)
from multinomial.formula.values import (
    LONG,
    Factor,
    Logical,
    Matrix,
    Value,
    as_factor,
    check_digits_kept,
    is_missing,
    is_time,
    match_levels,
    numbers,
    takes_any_label,
    unseen_levels,
)

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_TEXT = ("string", "mixed", "mixed-integer")
_DATES = ("date", "datetime", "datetime64")
_DURATIONS = ("timedelta", "timedelta64")


def read_column(column: pd.Series, name: str) -> Value:
    """Read a column as numbers, dates, logical values or a factor."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return column.to_numpy().astype(dtype.newbyteorder("="), copy=False)
    if isinstance(dtype, pd.CategoricalDtype):
        categorical = column.array
        assert isinstance(categorical, pd.Categorical)
        found = dtype.categories.tolist()
        return _factor(categorical.codes, found, distinct_labels(found).values(), declared=True)
    arrow_type = getattr(dtype, "pyarrow_dtype", None)
    if hasattr(arrow_type, "index_type") or str(arrow_type) == "string_view":
        return read_column(as_series(column.array.__arrow_array__()), name)
    kind = types.infer_dtype(column, skipna=True)
    if kind in ("mixed", "mixed-integer"):
        kind = types.infer_dtype(column.dropna())
    if kind == "boolean":
        return Logical(column.to_numpy(dtype=float, na_value=np.nan))
    if kind in _NUMERIC or types.is_numeric_dtype(dtype) and kind != "complex":
        return _read_numbers(column)
    if kind in _TEXT:
        return _read_labels(column, name)
    if kind in _DATES or dtype.kind == "M":
        # A time with a zone keeps its local clock time.
        column = column.dt.tz_localize(None) if dtype.kind == "M" else column
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    if kind in _DURATIONS or dtype.kind == "m":
        return pd.to_timedelta(column).to_numpy("timedelta64[us]")
    raise MultinomialError(
        f"Column {name!r} holds {kind} values, not numbers or text. Make it a Categorical if "
        "they are levels."
    )


def _read_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "iu" and not column.hasnans:
        return column.to_numpy(np.uint64 if column.dtype.kind == "u" else np.int64)
    floats = column.to_numpy(dtype=float, na_value=np.nan)
    long = (np.abs(floats) >= LONG) & np.isfinite(floats)
    if column.dtype.kind == "f" or not long.any():
        return floats
    originals = column.to_numpy(dtype=object)[long]
    if any(isinstance(number, float) for number in originals):
        return floats
    exact = floats.astype(object)
    exact[long] = [int(number) for number in originals]
    return exact


def _factor(codes: np.ndarray, found: list[Any], levels: Iterable[Any], declared: bool) -> Factor:
    """Recode from the spellings that were `found` to their cleaned `levels`."""
    levels = tuple(levels)
    if list(levels) == found:
        return Factor(codes, levels, declared)
    code_of = {label_key(level): code for code, level in enumerate(levels)}
    mapping = [code_of.get(label_key(label), -1) for label in found]
    return Factor(codes, (), declared).recoded(mapping, levels)


def _read_labels(column: pd.Series, name: str, sort: Any = in_r_order) -> Factor:
    try:
        # Append None so that pandas compares Python objects. If all are text it compares C
        # strings, which end at a NUL or a lone surrogate.
        codes, distinct = pd.factorize(
            np.append(column, np.array([None])) if column.dtype == object else column
        )
    except TypeError:
        raise MultinomialError(f"Column {name!r} holds lists or other containers.") from None
    found = distinct.tolist()
    return _factor(
        codes[: len(column)], found, sort(distinct_labels(found).values()), declared=False
    )


def read_identifiers(column: pd.Series, name: str) -> Factor:
    """Read clusters or strata, whose labels may be of any type and number in millions."""
    if types.infer_dtype(column, skipna=True) not in (*_NUMERIC, "categorical"):
        if str(getattr(column.dtype, "pyarrow_dtype", "")) == "string_view":
            column = as_series(column.array.__arrow_array__())
        return _read_labels(column, name, lambda labels: sorted(labels, key=label_key))
    value = read_column(column, name)
    if isinstance(value, np.ndarray):
        check_digits_kept(value)
    return as_factor(value)


def read_vector(values: Any, name: str) -> Value:
    """Read a list, array, Series or frame that doesn't belong to the data."""
    if isinstance(values, Matrix):
        return values
    nested = isinstance(values, list | tuple) and all(map(types.is_list_like, values[:1] or [0]))
    values = as_frame(values) if hasattr(values, "schema") else values
    if not nested and getattr(values, "ndim", 1) < 2:
        return read_column(as_series(values if types.is_list_like(values) else [values]), name)
    try:
        frame = pd.DataFrame(values)
        matrix = frame.to_numpy(dtype=float, na_value=np.nan).T.copy()
    except (TypeError, ValueError):
        raise MultinomialError(
            f"{name} has several columns, so it must be a table of numbers."
        ) from None
    named = isinstance(values, pd.DataFrame)
    suffixes = frame.columns if named else range(1, len(matrix) + 1)
    return Matrix(matrix, tuple(map(str, suffixes)))


def read_like(column: pd.Series, template: Value, name: str) -> Value:
    """Read a column of new data. A factor's labels may be of any type, such as intervals."""
    labels = isinstance(template, Factor) and column.dtype.kind not in "biuf"
    if labels and _has_twins(template):
        codes, found = pd.factorize(column.astype(object))
        kept = [code if label_key(label) else -1 for code, label in enumerate(found)]
        return conform(Factor(codes, ()).recoded(kept, found), template, name)
    return conform((read_identifiers if labels else read_column)(column, name), template, name)


def _has_twins(template: Value) -> bool:
    """Say whether some levels differ only in spaces or Unicode form, as in a fit from 0.1.0."""
    return isinstance(template, Factor) and not are_distinct(template.levels)


def conform(value: Value, template: Value, name: str) -> Value:
    """Give new values the type and levels that the column had in the fit."""
    if takes_any_label(template):
        return replace(as_factor(value), declared=as_factor(template).declared)
    if isinstance(template, Factor):
        factor, strays = match_levels(value, template.levels)
        if strays:
            raise unseen_levels(f"Column {name!r}", strays, template.levels)
        return replace(template, codes=factor.codes)
    if isinstance(template, Matrix):
        return value
    if is_time(template) != is_time(value):
        if is_missing(value).all():
            return np.full(len(is_missing(value)), None, getattr(template, "dtype", float))
        kind = "dates or times" if is_time(template) else "no dates or times"
        raise MultinomialError(f"Column {name!r} had {kind} in the fit, so it must here too.")
    if isinstance(value, Factor):
        if any(isinstance(level, str) for level in value.levels) and not is_missing(value).all():
            kind = "logical" if isinstance(template, Logical) else "numeric"
            problem = text_for_numbers(value.levels)
            raise MultinomialError(f"Column {name!r} was {kind} in the fit, but {problem}.")
        value = np.append(pd.to_numeric(list(value.levels), errors="coerce"), np.nan)[value.codes]
    if not isinstance(template, Logical):
        return value if isinstance(value, np.ndarray) else numbers(value)
    truth = numbers(value)
    if not np.isin(truth[~np.isnan(truth)], (0, 1)).all():
        raise MultinomialError(f"Column {name!r} was logical in the fit: use True or False.")
    return Logical(truth)


def common_template(left: Value, right: Value, name: str) -> Value:
    """Return a value with no rows whose type and levels cover those of two parts."""
    if isinstance(left, Factor) and isinstance(right, Factor):
        if left.levels == right.levels:
            return left
        levels = in_r_order(distinct_labels(left.levels + right.levels).values())
        return replace(left, levels=tuple(levels))
    if type(left) is not type(right):
        raise MultinomialError(f"Column {name!r} has numbers in some rows and text in others.")
    return left

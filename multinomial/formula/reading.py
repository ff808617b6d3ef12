"""From pandas columns, and other people's frames, to our values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from multinomial.errors import MultinomialError, missing_extra
from multinomial.formula.labels import in_r_order, text_for_numbers
from multinomial.formula.values import (
    Factor,
    Logical,
    Matrix,
    Value,
    is_missing,
    match_levels,
    numbers,
    unseen_levels,
)

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_TEXT = ("string", "mixed", "mixed-integer")
_DATES = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def as_frame(data: Any) -> pd.DataFrame:
    """Return a pandas frame for a frame, a polars frame, an Arrow table or a dict."""
    if isinstance(data, pd.DataFrame):
        return data
    if is_dask(data):
        raise MultinomialError("This needs data in memory, not a Dask frame: use data.compute().")
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        return pd.DataFrame(data)
    if isinstance(data, Mapping):
        one_row = all(np.ndim(column) == 0 for column in data.values())
        try:
            return pd.DataFrame([data] if one_row else dict(data))
        except ValueError as error:
            raise MultinomialError(f"The data's columns don't form a table: {error}") from None
    if hasattr(data, "to_pandas") and hasattr(data, "schema"):
        return _from_arrow(data)
    raise MultinomialError(f"The data must be a data frame, not {type(data).__name__}.")


def _from_arrow(data: Any) -> pd.DataFrame:
    try:
        frame = data.to_pandas()
    except ImportError as error:
        raise missing_extra("pyarrow", "files") from error
    # A dictionary's order is that of first appearance, unless someone chose it.
    described = (getattr(data.schema, "pandas_metadata", None) or {}).get("columns", [])
    chosen = {column["name"] for column in described if column["pandas_type"] == "categorical"}
    accidental = {
        name: object
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered and name not in chosen
    }
    return frame.astype(accidental) if accidental else frame


def column_labels(frame: Any) -> dict[str, list[int]]:
    """Map each column's name, as text, to the places where it stands."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(frame.columns):
        places.setdefault(str(name), []).append(place)
    return places


def only_place(places: dict[str, list[int]], name: str) -> int:
    if len(places[name]) > 1:
        raise MultinomialError(
            f"The data have {len(places[name])} columns named {name!r}. Rename or drop one."
        )
    return places[name][0]


def read_column(column: pd.Series, name: str) -> Value:
    """Read a column as numbers, logical values or a factor."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return column.to_numpy().astype(dtype.newbyteorder("="), copy=False)
    if isinstance(dtype, pd.CategoricalDtype):
        categorical = column.array
        assert isinstance(categorical, pd.Categorical)
        return Factor(categorical.codes, tuple(dtype.categories.tolist()))
    arrow_type = getattr(dtype, "pyarrow_dtype", None)
    if arrow_type is not None and hasattr(arrow_type, "index_type"):
        if arrow_type.ordered:
            return read_column(column.array.__arrow_array__().to_pandas(), name)
        column = column.astype(object)
    kind = types.infer_dtype(column, skipna=True)
    if kind in ("mixed", "mixed-integer"):
        kind = types.infer_dtype(column.dropna())
    if kind == "boolean":
        return Logical(column.to_numpy(dtype=float, na_value=np.nan))
    if kind in _NUMERIC or types.is_numeric_dtype(dtype) and kind != "complex":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if kind in _TEXT:
        return _read_text(column, name)
    if kind in _DATES or dtype.kind in "mM":
        raise MultinomialError(
            f"Column {name!r} holds dates or times. Turn it into numbers, such as years "
            "since a start, or into a Categorical, or leave it out of the formula."
        )
    raise MultinomialError(f"Column {name!r} holds {kind} values, not numbers or text.")


def _read_text(column: pd.Series, name: str) -> Factor:
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise MultinomialError(f"Column {name!r} holds lists or other containers.") from None
    found = distinct.tolist()
    levels = in_r_order(level for level in found if str(level).strip())
    code_of = {level: code for code, level in enumerate(levels)}
    mapping = [code_of.get(level, -1) for level in found]
    return Factor(codes, (), declared=False).recoded(mapping, levels)


def read_vector(values: Any, name: str) -> Value:
    """Read a list, array, Series or frame that doesn't belong to the data."""
    nested = isinstance(values, list | tuple) and all(map(types.is_list_like, values[:1] or [0]))
    if not nested and getattr(values, "ndim", 1) < 2:
        listed = values if types.is_list_like(values) else [values]
        return read_column(pd.Series(listed, copy=True), name)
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
    return conform((_read_text if labels else read_column)(column, name), template, name)


def conform(value: Value, template: Value, name: str) -> Value:
    """Give new values the type and levels that the column had in the fit."""
    if isinstance(template, Factor):
        factor, strays = match_levels(value, template.levels)
        if strays:
            raise unseen_levels(f"Column {name!r}", strays, template.levels)
        return replace(template, codes=factor.codes)
    if isinstance(template, Matrix):
        return value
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
        levels = in_r_order(dict.fromkeys(left.levels + right.levels))
        return replace(left, levels=tuple(levels))
    if type(left) is not type(right):
        raise MultinomialError(f"Column {name!r} has numbers in some rows and text in others.")
    return left

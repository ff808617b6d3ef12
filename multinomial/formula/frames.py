"""Other libraries' tables and columns as pandas ones, with no value changed on the way."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from multinomial.errors import MultinomialError, missing_extra, require


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def _library(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def as_frame(data: Any) -> pd.DataFrame:
    """Return a pandas frame for a frame, a polars frame, an Arrow table or a dict."""
    if isinstance(data, pd.DataFrame):
        return data
    if is_dask(data):
        raise MultinomialError("This needs data in memory, not a Dask frame: use data.compute().")
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, Mapping):
        return _from_columns(data)
    if hasattr(data, "to_pandas") and hasattr(data, "schema"):
        return _from_arrow(data)
    raise MultinomialError(f"The data must be a data frame, not {type(data).__name__}.")


def _from_columns(data: Mapping[Any, Any]) -> pd.DataFrame:
    if not any(map(types.is_list_like, data.values())):
        data = {name: [value] for name, value in data.items()}
    try:
        # Series are aligned by their index. Other columns have none, and go by position.
        return pd.DataFrame(
            {name: as_series(col).array if _lacks_index(col) else col for name, col in data.items()}
        )
    except ValueError as error:
        raise MultinomialError(f"The data's columns don't form a table: {error}") from None


def _lacks_index(column: Any) -> bool:
    return isinstance(column, list | tuple) or _library(column) in ("polars", "pyarrow")


def as_series(values: Any) -> pd.Series:
    """Return a list, or a column from NumPy, polars or Arrow, as a new Series."""
    if _library(values) == "polars":
        return _from_arrow(values.to_frame()).iloc[:, 0]
    if _library(values) == "pyarrow":
        return _from_arrow(require("pyarrow", "files").table({"": values})).iloc[:, 0].rename(None)
    if not isinstance(values, list | tuple):
        return pd.Series(values, copy=True)
    exact = pd.Series(values, dtype=object)
    kind = types.infer_dtype(exact.dropna())
    if kind == "integer" and exact.hasnans:
        # pandas would make floats of these, and a float holds only 15 digits.
        fits = max(map(abs, exact.dropna())) < 2**63
        return exact.astype("Int64") if fits else exact
    return exact if kind == "string" else exact.infer_objects()


def _from_arrow(data: Any) -> pd.DataFrame:
    try:
        import pyarrow as pa
    except ImportError as error:
        raise missing_extra("pyarrow", "files") from error
    if _library(data) == "polars":
        # Older versions of polars don't tell Arrow that an Enum is in order.
        kinds = {name: type(dtype).__name__ for name, dtype in data.schema.items()}
        text = {name: str for name, kind in kinds.items() if kind in ("Enum", "Categorical")}
        frame = _from_arrow(data.cast(text).to_arrow())
        for name in (name for name, kind in kinds.items() if kind == "Enum"):
            frame[name] = pd.Categorical(frame[name], data.schema[name].categories.to_list())
        return frame
    table = pa.table(data)
    # An Arrow dictionary lists its levels as they first appear. Keep that order only if it is
    # marked as ordered or came from a pandas Categorical.
    described = (table.schema.pandas_metadata or {}).get("columns", [])
    chosen = {column["name"] for column in described if column["pandas_type"] == "categorical"}
    for place, field in enumerate(table.schema):
        column = table.column(place)
        if pa.types.is_dictionary(field.type) and not (field.type.ordered or field.name in chosen):
            parts = [part.dictionary_decode() for part in column.chunks]
            column = pa.chunked_array(parts, field.type.value_type)
        if pa.types.is_string_view(column.type):
            column = column.cast(pa.large_string())
        table = table.set_column(place, field.name, column)

    def nullable(kind: Any) -> Any:
        if not pa.types.is_integer(kind):
            return None
        return pd.array(np.empty(0, kind.to_pandas_dtype())).dtype

    return table.to_pandas(types_mapper=nullable)


def index_of(labels: Sequence[Any]) -> pd.Index:
    """Return a new Index. One of text is remembered, since pandas is slow to convert that."""
    if all(type(label) is str for label in labels):
        return _text_index(tuple(labels)).copy(deep=True)
    return pd.Index(list(labels), tupleize_cols=False)


@lru_cache(maxsize=32)
def _text_index(labels: tuple[str, ...]) -> pd.Index:
    return pd.Index(list(labels))


def column_labels(frame: Any) -> dict[str, list[int]]:
    """Map each column's name, as text, to the places where it stands."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(frame.columns.tolist()):
        places.setdefault(str(name), []).append(place)
    return places


def only_place(places: dict[str, list[int]], name: str) -> int:
    if len(places[name]) > 1:
        raise MultinomialError(
            f"The data have {len(places[name])} columns named {name!r}. Rename or drop one."
        )
    return places[name][0]

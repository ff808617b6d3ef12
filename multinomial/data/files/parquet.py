"""Parquet files, with the types that their writers meant."""

from pathlib import Path
from typing import Any

import pandas as pd

from multinomial.data.files.contents import Contents
from multinomial.errors import require


def read_parquet(path: Path) -> Contents:
    """Read a Parquet file. A named index becomes a column."""
    parquet, arrow = require("pyarrow.parquet", "files"), require("pyarrow", "files")
    schema = parquet.read_schema(path)
    frame = pd.read_parquet(path, engine="pyarrow")
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    described = (schema.pandas_metadata or {}).get("columns", [])
    chosen = {
        column["field_name"]: column["metadata"]["ordered"]
        for column in described
        if column["pandas_type"] == "categorical"
    }
    names = {str(name): name for name in frame.columns}
    for field in (field for field in schema if field.name in names):
        column = frame[names[field.name]]
        if arrow.types.is_integer(field.type) and column.dtype.kind == "f":
            # pandas makes floats of integers with a gap, which rounds long identifiers.
            exact = pd.read_parquet(path, columns=[field.name], dtype_backend="numpy_nullable")
            column = pd.Series(exact.iloc[:, 0].array, index=frame.index)
        if not isinstance(column.dtype, pd.CategoricalDtype):
            # Parquet restores only Categoricals of text.
            if field.name in chosen:
                levels = column.dropna().drop_duplicates().sort_values().tolist()
                column = column.astype(pd.CategoricalDtype(levels, chosen[field.name]))
        elif field.name not in chosen and _by_accident(column, field, schema):
            column = column.astype(column.cat.categories.dtype)
        frame[names[field.name]] = column
    return Contents(frame)


def _by_accident(column: pd.Series, field: Any, schema: Any) -> bool:
    """Say whether nobody chose the order of a column's levels."""
    marks = str(field.metadata)
    if column.cat.ordered or "ENUM" in marks or b"r" in (schema.metadata or {}):
        return False
    as_they_appear = column.dropna().unique().tolist() == column.cat.categories.tolist()
    return as_they_appear or "_PL_CATEGORICAL" in marks

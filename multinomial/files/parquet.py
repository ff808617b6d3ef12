"""Parquet files, with the types that their writers meant."""

from pathlib import Path
from typing import Any

import pandas as pd

from multinomial.errors import MultinomialError, require
from multinomial.files.contents import Contents, gapped


def read_parquet(path: Path) -> Contents:
    """Read a Parquet file, or a folder of them. A named index becomes a column."""
    parquet, arrow = require("pyarrow.parquet", "files"), require("pyarrow", "files")
    dataset = parquet.ParquetDataset(path)
    if not dataset.files:
        raise MultinomialError(f"The folder {path} holds no Parquet files.")
    schema, stored = dataset.schema, parquet.read_schema(dataset.files[0]).names
    frame = pd.read_parquet(path, engine="pyarrow")
    unnamed = (None, "__null_dask_index__", *frame)
    named = [name for name in frame.index.names if name not in unnamed]
    frame = frame.reset_index(named) if named else frame
    frame = frame.reset_index(drop=True) if path.is_dir() else frame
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
            column = column if field.name in chosen else gapped(column)
        if not isinstance(column.dtype, pd.CategoricalDtype):
            # Parquet restores only Categoricals of text.
            if field.name in chosen:
                levels = column.dropna().drop_duplicates().sort_values().tolist()
                column = column.astype(pd.CategoricalDtype(levels, chosen[field.name]))
        elif field.name not in chosen and (
            field.name not in stored or _by_accident(column, field, schema)
        ):
            column = column.astype(object).infer_objects()
        frame[names[field.name]] = column
    return Contents(frame)


def _by_accident(column: pd.Series, field: Any, schema: Any) -> bool:
    """Say whether nobody chose the order of a column's levels."""
    marks = str(field.metadata)
    if column.cat.ordered or "ENUM" in marks or b"r" in (schema.metadata or {}):
        return False
    as_they_appear = column.dropna().unique().tolist() == column.cat.categories.tolist()
    return as_they_appear or "_PL_CATEGORICAL" in marks

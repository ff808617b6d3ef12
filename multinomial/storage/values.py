"""Python's, NumPy's and pandas' values as JSON values. docs/storage.md lists the forms."""

import base64
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial.errors import MultinomialError
from multinomial.numerics import Array

# A longer array is written as its bytes, which are a third of the size and far quicker.
_MOST_WRITTEN_OUT = 1000
Convert = Callable[[Any], Any]


def encode_array(array: Array, encode: Convert) -> dict[str, Any]:
    little = array.astype(array.dtype.newbyteorder("<"), copy=False)
    found = {"type": "array", "dtype": little.dtype.str, "shape": list(array.shape)}
    if array.dtype.kind in "mM" or (array.size > _MOST_WRITTEN_OUT and array.dtype != object):
        return found | {"base64": base64.b64encode(little.tobytes()).decode()}
    return found | {"values": [encode(value) for value in array.ravel().tolist()]}


def decode_array(stored: dict[str, Any], decode: Convert) -> Array:
    dtype = np.dtype(stored["dtype"])
    if "base64" in stored:
        flat = np.frombuffer(base64.b64decode(stored["base64"]), dtype).copy()
    else:
        flat = np.fromiter(map(decode, stored["values"]), dtype)
    return flat.reshape(stored["shape"])


def _index_fields(index: pd.Index) -> tuple[Any, ...]:
    if isinstance(index, pd.RangeIndex):
        return (index.name,), (index.start, index.stop, index.step), ()
    levels = (index.get_level_values(at).to_numpy() for at in range(index.nlevels))
    return tuple(index.names), None, tuple(levels)


def _index(names: Any, steps: Any, levels: Any) -> pd.Index:
    if steps is not None:
        return pd.RangeIndex(*steps, name=names[0])
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(list(levels), names=names)
    return pd.Index(levels[0], name=names[0], tupleize_cols=False)


def _frame(index: pd.Index, columns: pd.Index, values: Any) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(values))).set_axis(index).set_axis(columns, axis=1)


def _sparse(shape: tuple[int, int], *arrays: Array) -> Any:
    matrix = sparse.csc_array(arrays, shape)
    matrix.check_format()  # products don't check their indices, and a file may be damaged
    return matrix


def _duration_fields(value: timedelta) -> tuple[str, str]:
    duration = pd.Timedelta(value)
    return str(duration), duration.unit


def _period(ordinal: int, frequency: str) -> pd.Period:
    return pd.Period(ordinal=ordinal, freq=frequency)


def unknown_name(name: Any) -> MultinomialError:
    return MultinomialError(
        f"The stored fit names {name!r}, which this version doesn't know. It is damaged, or from "
        "a newer multinomial."
    )


def _ufunc(name: str) -> np.ufunc:
    if not isinstance(function := vars(np).get(name), np.ufunc):
        raise unknown_name(name)
    return function


# Each type's name, its class, its parts, and how to put them together. A subclass comes first.
TYPES: list[tuple[str, Any, Callable[[Any], Any], Callable[..., Any]]] = [
    ("float", float, lambda value: (repr(value),), float),
    ("list", list, tuple, lambda *items: list(items)),
    ("set", frozenset, sorted, lambda *items: frozenset(items)),
    ("counter", Counter, lambda value: value.items(), lambda *items: Counter(dict(items))),
    ("dict", dict, lambda value: value.items(), lambda *items: dict(items)),
    ("column's place", type(...), lambda value: (), lambda: ...),
    ("numpy function", np.ufunc, lambda value: (value.__name__,), _ufunc),
    ("decimal", Decimal, lambda value: (str(value),), Decimal),
    ("time", datetime, lambda value: (value.isoformat(),), pd.Timestamp),
    ("date", date, lambda value: (value.isoformat(),), date.fromisoformat),
    ("duration", timedelta, _duration_fields, lambda text, unit: pd.Timedelta(text).as_unit(unit)),
    ("period", pd.Period, lambda value: (value.ordinal, value.freqstr), _period),
    ("interval", pd.Interval, lambda v: (v.left, v.right, v.closed), pd.Interval),
    (
        "sparse",
        sparse.csc_array,
        lambda v: (v.shape, v.data, v.indices, v.indptr),
        _sparse,
    ),
    ("index", pd.Index, _index_fields, _index),
    (
        "frame",
        pd.DataFrame,
        lambda v: (v.index, v.columns, tuple(c.to_numpy() for _, c in v.items())),
        _frame,
    ),
]

"""The user's functions in a stored fit. JSON holds none, and a pickle none that holds data."""

import io
import pickle
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, warn
from multinomial.formula.callers import UserFunction
from multinomial.storage.rows import RecordOfRows

_PYTHON = "{}.{}".format(*sys.version_info)
_MANY_ENTRIES = 50
_FRAME_LIBRARIES = ("polars", "pyarrow", "dask", "distributed", "multinomial")


class _HoldsData(Exception):
    pass


class _WithoutData(cloudpickle.Pickler):
    """Pickles a function. A frame of the fit's data that it mentions is cut down to the rows
    and columns of the fit, and any other value that may be data stops it."""

    def __init__(
        self, file: io.BytesIO, spec: Specification, record: RecordOfRows, may_cut: bool
    ) -> None:
        super().__init__(file)
        self.spec, self.record, self.may_cut = spec, record, may_cut

    def persistent_id(self, value: Any) -> Any:
        record = self.record
        if self.may_cut and isinstance(value, pd.DataFrame) and len(value) == record.total:
            rows = slice(None) if record.marks is None else record.positions
            columns = [str(name) in self.spec.templates for name in value.columns]
            used = value.iloc[rows].loc[:, columns]
            if record.index is not None and used.index.equals(record.index):
                return pickle.dumps(_without_unused_labels(used))
        if _may_be_data(value, self.spec.dropped.kept):
            raise _HoldsData
        return None


def _may_be_data(value: Any, n_fitted: int) -> bool:
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        return True
    if isinstance(value, dict):
        return len(value) >= n_fitted
    if isinstance(value, np.ndarray):
        return value.size >= _MANY_ENTRIES
    if isinstance(value, list | tuple | set | frozenset | deque | ExtensionArray):
        return len(value) >= _MANY_ENTRIES
    return not isinstance(value, type) and type(value).__module__.startswith(_FRAME_LIBRARIES)


def _without_unused_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop what pandas remembers of other rows: categories, levels of the index, and attrs."""
    index = frame.index
    levels = [index.get_level_values(at).to_numpy() for at in range(index.nlevels)]
    frame = frame.set_index(levels).rename_axis(index.names)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.remove_unused_categories()
    frame.attrs = {}
    return frame


class _WithFrames(pickle.Unpickler):
    def persistent_load(self, frame: bytes) -> Any:
        return pickle.loads(frame)


def pickled_function(function: UserFunction, spec: Specification, record: RecordOfRows) -> Any:
    """Return the version of Python and the function's pickle, or None if it can't be kept."""
    if function.function is None:
        return None
    file = io.BytesIO()
    with suppress(_HoldsData):
        # Only a trial can show that cutting a frame down leaves the results as they were.
        _WithoutData(file, spec, record, may_cut=bool(function.trial)).dump(function.function)
        code = _PYTHON, file.getvalue()
        if restored_function(replace(function, function=None), {}, code).function is not None:
            return code
    warn(
        f"{function.name}() mentions data beyond the fit's rows and columns, so the pickle leaves "
        "it out. Give it back with fit.with_data(functions=...)."
    )
    return None


def restored_function(function: UserFunction, given: Mapping[str, Any], code: Any) -> UserFunction:
    """Return the function as the user gave it or as a pickle kept it, or else with none."""
    if function.name in given:
        restored = replace(function, function=given[function.name])
        if not callable(restored.function) or not restored.passes_trial:
            raise MultinomialError(
                f"The function given for {function.name}() doesn't return what it did in the fit."
            )
        return restored
    if callable(code):
        return replace(function, function=code)
    # Compiled code runs only under the Python that wrote it. JSON can't hold bytes.
    if (
        code is not None
        and isinstance(code[1], bytes)
        and (code[0] == _PYTHON or b"_make_function" not in code[1])
    ):
        with suppress(Exception):  # its module may be gone
            restored = replace(function, function=_WithFrames(io.BytesIO(code[1])).load())
            return restored if restored.passes_trial else function
    return function

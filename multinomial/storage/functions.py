"""The user's functions in a stored fit. JSON holds none, and a pickle none that holds data."""

import io
import pickle
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, warn
from multinomial.formula.callers import UserFunction
from multinomial.storage.rows import RecordOfRows

_PYTHON = "{}.{}".format(*sys.version_info)
_FRAME_LIBRARIES = ("polars", "pyarrow", "dask", "distributed", "multinomial")


class _HoldsData(Exception):
    pass


class _WithoutData(cloudpickle.Pickler):
    """Pickles a function. A frame of the fit's data that it mentions is cut down to the rows
    and columns of the fit, and any other value with an entry for each row stops it."""

    def __init__(self, file: io.BytesIO, spec: Specification, record: RecordOfRows) -> None:
        super().__init__(file)
        self.spec, self.record = spec, record

    def persistent_id(self, value: Any) -> Any:
        spec, total = self.spec, self.record.total
        if isinstance(value, pd.DataFrame) and len(value) == total:
            rows = slice(None) if self.record.marks is None else self.record.positions
            used = value.iloc[rows].loc[:, [str(name) in spec.templates for name in value.columns]]
            if self.record.index is not None and used.index.equals(self.record.index):
                used.attrs = {}
                return pickle.dumps(used)
        sized = isinstance(
            value, pd.DataFrame | pd.Series | pd.Index | np.ndarray | list | set | dict
        )
        if (
            sized
            and np.ndim(value) + isinstance(value, set | dict)
            and len(value) >= spec.dropped.kept
        ):
            raise _HoldsData
        if not isinstance(value, type) and type(value).__module__.startswith(_FRAME_LIBRARIES):
            raise _HoldsData
        return None


class _WithFrames(pickle.Unpickler):
    def persistent_load(self, frame: bytes) -> Any:
        return pickle.loads(frame)


def pickled_function(function: UserFunction, spec: Specification, record: RecordOfRows) -> Any:
    """Return the version of Python and the function's pickle, or None if it can't be kept."""
    if function.function is None:
        return None
    file = io.BytesIO()
    with suppress(_HoldsData):
        _WithoutData(file, spec, record).dump(function.function)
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
        if not restored.passes_trial:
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

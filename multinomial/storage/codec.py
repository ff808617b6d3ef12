"""A fit as a tree of plain values, and back. Only registered classes and operations are built."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

from multinomial.checks.nonlinearity import curvatures
from multinomial.data.sample import Rows, Specification
from multinomial.effects.derived import derived_columns
from multinomial.effects.ranges import fitted_ranges
from multinomial.errors import MultinomialError
from multinomial.estimators.fit import Fit
from multinomial.formula.callers import UserFunction
from multinomial.formula.nodes import OPERATIONS
from multinomial.inference.analysis import Analysis
from multinomial.inference.model_tests import null_test, term_tests
from multinomial.inference.statistics import (
    n_parameters,
    null_log_likelihood,
    separating_cells,
    separation,
)
from multinomial.inference.variances.clusters import Satterthwaite
from multinomial.storage.functions import pickled_function, restored_function
from multinomial.storage.labels import revealing_functions, without_private_labels
from multinomial.storage.records import FAMILIES, RECORDS
from multinomial.storage.reopening import reopened
from multinomial.storage.rows import RecordOfRows, snapshot
from multinomial.storage.values import TYPES, Convert, decode_array, encode_array, unknown_name

_ROW_FREE = {
    each.__name__: each
    for each in (
        null_log_likelihood,
        n_parameters,
        separation,
        null_test,
        curvatures,
        fitted_ranges,
        derived_columns,
    )
}


def _record(kind: str, value: Any, encode: Convert, skip: str = "") -> dict[str, Any]:
    names = [each.name for each in fields(value) if each.name != skip]
    return {"type": kind, **{name.lstrip("_"): encode(getattr(value, name)) for name in names}}


class Encoder:
    """Writes JSON values. For a pickle it also keeps the fitted rows and the user's functions,
    and leaves arrays as they are. A tree that stays `in_process` leaves nothing out."""

    def __init__(self, for_pickle: bool, in_process: bool = False) -> None:
        self.for_pickle, self.in_process = for_pickle, in_process
        self._kinds = {cls: kind for kind, cls in RECORDS.items()}
        self._snapshot: tuple[Specification, RecordOfRows]
        self._revealing: list[UserFunction] = []

    def __call__(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, tuple):
            return [self(item) for item in value]
        if isinstance(value, np.ndarray):
            return value if self.for_pickle else encode_array(value, self)
        if type(value) in self._kinds and isinstance(value, dict):
            return {"type": self._kinds[type(value)], "parts": self(tuple(value.items()))}
        if type(value) in self._kinds:
            return _record(self._kinds[type(value)], value, self)
        for kind, cls, parts, _ in TYPES:
            if isinstance(value, cls):
                return {"type": kind, "parts": [self(part) for part in parts(value)]}
        return self._ours(value)

    def _ours(self, value: Any) -> Any:
        if isinstance(value, Analysis):
            rows = self(value.rows)
            has_rows = self._snapshot[1].values is not None
            statistics = stored_statistics(value, has_rows)
            parts = {
                "variance": self(
                    value.variance
                    if has_rows or self.in_process
                    else value.variance.for_storage(value)
                ),
                "statistics": self(statistics),
            }
            return {
                "type": "analysis",
                "rows": rows,
                "fit": _record("fit", value.fit, self, "spec"),
                **parts,
            }
        if isinstance(value, Rows):
            spec, record = self._snapshot = snapshot(value, self.for_pickle)
            if not self.in_process:
                self._revealing = revealing_functions(spec)
                spec, record = without_private_labels(spec, record)
            return {"type": "rows", "specification": self(spec), "record": self(record)}
        if isinstance(value, UserFunction):
            code = value.function if self.in_process else None
            if self.for_pickle and not self.in_process:
                code = pickled_function(value, *self._snapshot)
            if any(value is each for each in self._revealing):
                value = replace(value, trial=(), expected=None)
            return _record("function", value, self, "function") | {"code": code}
        if isinstance(value, type) and value in FAMILIES.values():
            return {"type": "family", "name": value.name}  # type: ignore[attr-defined]
        if OPERATIONS.get(name := getattr(value, "__name__", "")) is value:
            return {"type": "operation", "name": name}
        if self.for_pickle:
            return {"type": "object", "value": value}
        if hasattr(value, "code_without_intercept"):
            raise MultinomialError(
                "A contrast object is code, so it can't be saved. Pass its matrix."
            )
        return str(value)  # a label of another type: labels are matched by their text


class Decoder:
    """Builds a fit again, with the user's `functions` and, if they are given, its `data`."""

    def __init__(self, data: Any = None, functions: Mapping[str, Any] | None = None) -> None:
        if not isinstance(functions, Mapping | None):
            raise MultinomialError('functions must be a dict, such as {"senior": senior}.')
        self.data, self.functions = data, functions or {}
        self.rows: list[Rows] = []
        self._builders = {kind: build for kind, _, _, build in TYPES}

    def __call__(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return tuple(map(self, stored))
        if not isinstance(stored, dict):
            return stored
        kind = stored["type"]
        if kind in RECORDS:
            return self._built(RECORDS[kind], stored)
        if kind in self._builders:
            return self._builders[kind](*map(self, stored["parts"]))
        match kind:
            case "array":
                return decode_array(stored, self)
            case "analysis":
                rows = self(stored["rows"])
                fit = self._built(Fit, stored["fit"], spec=rows.spec)
                return Analysis(fit, self(stored["variance"]), rows, self(stored["statistics"]))
            case "rows":
                spec, record = self(stored["specification"]), self(stored["record"])
                self.rows.append(reopened(spec, record, self.data, self.functions))
                return self.rows[-1]
            case "function":
                function = self._built(UserFunction, stored, function=None)
                return restored_function(function, self.functions, stored["code"])
            case "object":
                return stored["value"]
            case "family" if stored["name"] in FAMILIES:
                return FAMILIES[stored["name"]]
            case "operation" if stored["name"] in OPERATIONS:
                return OPERATIONS[stored["name"]]
        raise unknown_name(stored.get("name", kind))

    def _built(self, cls: Any, stored: dict[str, Any], **given: Any) -> Any:
        if issubclass(cls, dict):
            return cls(self(stored["parts"]))
        names = {each.name.lstrip("_"): each.name for each in fields(cls)}
        found = {name: self(stored[key]) for key, name in names.items() if key in stored}
        if cls.__dataclass_params__.init:
            return cls(**found, **given)
        built = cls.__new__(cls)
        vars(built).update(found)
        return built


def stored_statistics(analysis: Analysis, has_rows: bool) -> dict[str, Any]:
    """Return the figures to keep, computing those that would otherwise need the rows."""
    if not has_rows:
        for compute in _ROW_FREE.values():
            with suppress(MultinomialError):  # the data may have changed, or gone
                compute(analysis)
    statistics = {name: value for name, value in analysis.statistics.items() if name in _ROW_FREE}
    variance = analysis.copies[0].variance
    if not has_rows and isinstance(variance, Satterthwaite) and variance.form is None:
        with suppress(MultinomialError):
            statistics["term_tests"] = {test: term_tests(analysis, test) for test in (None, "wald")}
    if len(copies := analysis.copies) > 1:
        statistics["imputations"] = [stored_statistics(copy, has_rows) for copy in copies]
        return statistics
    limit = analysis.fit.solution.limit
    if limit is not None and not has_rows:
        # Cells near a boundary are rows of data. They are kept only if they have no more
        # directions than the null space, when they tell only which cells are empty.
        with suppress(MultinomialError):
            cells: Any = separating_cells(analysis)
            unit = cells / np.linalg.norm(cells, axis=1, keepdims=True)
            first = np.unique(unit.round(6) + 0.0, axis=0, return_index=True)[1]
            if len(first) <= limit.null.shape[1]:
                statistics["separating_cells"] = unit[first]
    return statistics

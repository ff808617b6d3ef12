"""A fit as a tree of plain values, and back. Only registered classes and operations are built."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from multinomial.data.sample import Rows, Specification
from multinomial.effects.derived import derived_columns
from multinomial.effects.nonlinearity import curvatures
from multinomial.effects.ranges import fitted_ranges
from multinomial.errors import MultinomialError
from multinomial.fitting.fit import Fit
from multinomial.fitting.nnet.following import as_nnet_has_it
from multinomial.fitting.settings import Settings
from multinomial.formula.callers import UserFunction
from multinomial.formula.nodes import OPERATIONS
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.model_tests import null_test, term_tests
from multinomial.inference.statistics import (
    n_parameters,
    null_log_likelihood,
    separating_cells,
    separation,
)
from multinomial.inference.variances.rubin import Rubin
from multinomial.models.by_class import ByClass
from multinomial.models.model import Model
from multinomial.models.parameters import Parameters
from multinomial.models.predictor import Predictor
from multinomial.models.status import Status
from multinomial.storage.functions import pickled_function, restored_function
from multinomial.storage.labels import revealing_functions, without_private_labels
from multinomial.storage.reopening import reopened
from multinomial.storage.rows import RecordOfRows, snapshot
from multinomial.storage.schema import RECORDS
from multinomial.storage.values import TYPES, decode_array, encode_array, unknown_name

_PARTS = ("predictor", "mixing", "penalty")
_FUNCTION = ("name", "arguments", "template", "trial", "expected")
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


class Encoder:
    """Writes JSON values. For a pickle it also keeps the fitted rows and the user's functions,
    and leaves arrays as they are. A tree that stays `in_process` leaves nothing out."""

    def __init__(self, for_pickle: bool, in_process: bool = False) -> None:
        self.for_pickle, self.in_process = for_pickle, in_process
        self._kinds = {record.cls: kind for kind, record in RECORDS.items()}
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
        if kind := next(
            (self._kinds[cls] for cls in type(value).__mro__ if cls in self._kinds), None
        ):
            if isinstance(value, dict):
                return {"type": kind, "parts": self(tuple(value.items()))}
            stored = RECORDS[kind].fields.items()
            return {"type": kind, **{key: self(getattr(value, name)) for key, name in stored}}
        for kind, cls, parts, _ in TYPES:
            if isinstance(value, cls):
                return {"type": kind, "parts": [self(part) for part in parts(value)]}
        return self._ours(value)

    def _ours(self, value: Any) -> Any:
        if isinstance(value, Analysis):
            return self._analysis(value)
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
            stored = {name: self(getattr(value, name)) for name in _FUNCTION}
            return {"type": "function", **stored, "code": code}
        if OPERATIONS.get(name := getattr(value, "__name__", "")) is value:
            return {"type": "operation", "name": name}
        if self.for_pickle:
            return {"type": "object", "value": value}
        if hasattr(value, "code_without_intercept"):
            raise MultinomialError(
                "A contrast object is code, so it can't be saved. Pass its matrix."
            )
        return str(value)  # a label of another type: labels are matched by their text

    def _analysis(self, analysis: Analysis) -> dict[str, Any]:
        rows, fit = self(analysis.rows), analysis.fit
        has_rows = self._snapshot[1].values is not None
        statistics = stored_statistics(analysis, has_rows)
        is_whole = has_rows or self.in_process
        estimates = [
            {
                "type": "estimate",
                "class_totals": self(copy.spec.class_totals),
                **{name: self(getattr(copy.fit.exact.model, name)) for name in _PARTS},
                "solution": self(copy.fit.exact.solution),
                "variance": self(copy.variance.for_storage(copy, is_whole)),
            }
            for copy in analysis.copies
        ]
        nnet = None
        if fit.approximate:
            reference = cast(ByClass, fit.model.predictor).reference
            nnet = {
                "type": "nnet",
                "reference": reference,
                "solution": self(replace(fit.solution, limit=None)),
            }
        found = analysis.mean(
            lambda copy: np.where(copy.fit.status >= Status.SEPARATED, np.nan, copy.fit.estimates)
        )
        parts = {
            "formula": fit.spec.formula_text,
            "parameters": tuple(zip(fit.parameters.names, found.tolist(), strict=True)),
            "structure": fit.settings.structure,
            "baseline": fit.baseline,
            "keywords": fit.settings.keywords,
            "complete_df": analysis.variance.df if len(estimates) > 1 else None,
            "notes": fit.notes,
            "crossing": fit.crossing,
            "searches": fit.searches,
            "recalibrated": fit.recalibrated,
            "statistics": statistics,
        }
        stored = {name: self(value) for name, value in parts.items()}
        return {"type": "analysis", **stored, "rows": rows, "estimates": estimates, "nnet": nnet}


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
            return self.built(stored)
        if kind in self._builders:
            return self._builders[kind](*map(self, stored["parts"]))
        match kind:
            case "array":
                return decode_array(stored, self)
            case "analysis":
                return self.analysis(stored)
            case "rows":
                spec, record = self(stored["specification"]), self(stored["record"])
                self.rows.append(reopened(spec, record, self.data, self.functions))
                return self.rows[-1]
            case "function":
                function = UserFunction(
                    function=None, **{name: self(stored[name]) for name in _FUNCTION}
                )
                return restored_function(function, self.functions, stored["code"])
            case "object":
                return stored["value"]
            case "operation" if stored["name"] in OPERATIONS:
                return OPERATIONS[stored["name"]]
        raise unknown_name(stored.get("name", kind))

    def built(self, stored: dict[str, Any], **given: Any) -> Any:
        record = RECORDS[stored["type"]]
        if issubclass(record.cls, dict):
            return record.build(self(stored["parts"]))
        return record.build(
            **{n: self(stored[key]) for key, n in record.fields.items() if key in stored}, **given
        )

    def _predictor(self, stored: dict[str, Any], parameters: Parameters) -> Predictor:
        if "inner" not in stored:
            return self.built(stored, parameters=parameters)
        outer = {key: value for key, value in stored.items() if key != "inner"}
        return self.built(outer, inner=self._predictor(stored["inner"], parameters))

    def analysis(self, stored: dict[str, Any]) -> Analysis:
        rows, structure = self(stored["rows"]), self(stored["structure"])
        parameters = structure.parameters(rows.spec, stored["baseline"])
        copies: list[tuple[Any, ...]] = []
        for each in stored["estimates"]:
            predictor = self._predictor(each["predictor"], parameters)
            family = structure.family_for(rows.spec)
            model = Model(predictor, family, self(each["mixing"]), self(each["penalty"]))
            copies.append(
                (model, *(self(each[key]) for key in ("solution", "variance", "class_totals")))
            )
        details = {name: self(stored[name]) for name in ("notes", "crossing", "searches")}
        details["recalibrated"] = stored.get("recalibrated", False)
        settings, nnet = Settings.of(self(stored["keywords"]), structure), stored["nnet"]
        fit = Fit(rows.spec, settings, copies[0][0], copies[0][1], **details)
        if nnet is not None:
            fit = as_nnet_has_it(fit, self(nnet["solution"]), nnet["reference"])
        variance = variance_of_copies(copies, self(stored["complete_df"]))
        return Analysis(fit, variance, rows, self(stored["statistics"]))


def variance_of_copies(copies: list[tuple[Any, ...]], complete_df: Any) -> Variance:
    """Return the variance, given each imputation's model, solution, variance and class totals."""
    models, solutions, variances, totals = zip(*copies, strict=True)
    if len(copies) == 1:
        return variances[0]
    return Rubin(models, solutions, variances, np.array(totals), complete_df, variances[0].cov_type)


def stored_statistics(analysis: Analysis, has_rows: bool) -> dict[str, Any]:
    """Return the figures to keep, computing those that would otherwise need the rows."""
    if not has_rows:
        for compute in _ROW_FREE.values():
            with suppress(MultinomialError):  # the data may have changed, or gone
                compute(analysis)
    statistics = {name: value for name, value in analysis.statistics.items() if name in _ROW_FREE}
    if not has_rows and analysis.copies[0].variance.needs_rows:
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

"""The caller's own variables and functions, looked up by name when a model is built."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, calling_frame
from multinomial.formula.nodes import (
    Apply,
    Constant,
    Learner,
    Node,
    columns_of,
    evaluate,
    settings,
)
from multinomial.formula.reading import common_template, conform, read_vector
from multinomial.formula.source import LocalSource, tables
from multinomial.formula.values import (
    Factor,
    Logical,
    Matrix,
    Table,
    Value,
    is_missing,
    length,
    numbers,
    take,
)


def caller_scope() -> Mapping[str, Any]:
    """Return the names that the user's line can see, apart from Python's builtins."""
    frame = calling_frame()[0]
    return ChainMap(frame.f_locals, frame.f_globals)


def _to_python(value: Value) -> Any:
    if isinstance(value, Matrix):
        return value.values.T.copy()
    if isinstance(value, Factor):
        labels = pd.Categorical.from_codes(value.codes, pd.Index(value.levels))
        return pd.Series(labels if value.declared else labels.astype(object))
    if isinstance(value, Logical) and not np.isnan(value.values).any():
        return pd.Series(value.values == 1)
    return pd.Series(numbers(value), copy=True)


@dataclass(frozen=True)
class _CallerFunction:
    """A function and its constant arguments. Columns take the places marked `...`."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[tuple[str | None, Any], ...]
    template: Value | None = None

    def __call__(self, *values: Value) -> Value:
        if self.template is not None and not length(values[0]):
            return self.template
        columns = iter(values)
        filled = [(k, _to_python(next(columns)) if v is ... else v) for k, v in self.arguments]
        try:
            result = self.function(
                *(value for key, value in filled if key is None),
                **{key: value for key, value in filled if key is not None},
            )
        except Exception as error:
            raise MultinomialError(f"{self.name}() raised {error!r}") from error
        value = read_vector(result, self.name)
        if values and length(value) == length(values[0]):
            # In Python NaN > 3 is False, which would turn a missing value into a level.
            value = _blanked(value, np.logical_or.reduce([is_missing(each) for each in values]))
        return value if self.template is None else conform(value, self.template, self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        # By value, so that a lambda or a notebook's function loads in another process.
        fields = (self.name, self.function, self.arguments, self.template)
        return _load_function, (cloudpickle.dumps(fields),)


def _blanked(value: Value, rows: Any) -> Value:
    if isinstance(value, Factor):
        return replace(value, codes=np.where(rows, -1, value.codes))
    if isinstance(value, np.ndarray):
        return np.where(rows, np.nan, value)
    return replace(value, values=np.where(rows, np.nan, value.values))


def _load_function(fields: bytes) -> _CallerFunction:
    return _CallerFunction(*cloudpickle.loads(fields))


def _same(left: Value, right: Value) -> bool:
    a, b = pd.DataFrame(_to_python(left)), pd.DataFrame(_to_python(right))
    if a.shape != b.shape or isinstance(left, Factor) or isinstance(right, Factor):
        return a.astype(object).equals(b.astype(object))
    return np.allclose(a.to_numpy(float), b.to_numpy(float), 1e-12, 0, equal_nan=True)


def _works_row_by_row(node: Apply, table: Table, whole: Value) -> bool:
    middle = table.n_rows // 2
    parts = [slice(0, 2), slice(middle, middle + 1), slice(middle, None), slice(0, middle + 1)]
    try:
        return all(_same(evaluate(node, table.take(p)), take(whole, p)) for p in parts)
    except MultinomialError:
        return False


def call_function(
    learner: Learner,
    text: str,
    function: Callable[..., Any],
    arguments: list[tuple[str | None, Node]],
) -> Node | Value:
    """Compile a call to the caller's function.

    If a row's result depends on other rows, the function can't be replayed on new data.
    Its values are returned in place of a node.
    """

    def plain(node: Node) -> Any:
        if not isinstance(node, Constant):
            return ...
        values = [
            int(value) if isinstance(value, float) and value.is_integer() else value
            for value in settings(node, "argument")
        ]
        return values[0] if len(values) == 1 else values

    wrapped = _CallerFunction(
        text.partition("(")[0], function, tuple((key, plain(node)) for key, node in arguments)
    )
    try:
        # A copy, so that later changes to the variables it reads don't reach the fit.
        wrapped = cloudpickle.loads(cloudpickle.dumps(wrapped))
    except Exception as error:
        raise MultinomialError(f"the function can't be stored with the fit: {error}") from error
    node = Apply(wrapped, tuple(node for _, node in arguments if not isinstance(node, Constant)))
    if not node.operands:
        return Constant(wrapped())
    local = isinstance(learner.source, LocalSource)

    def inspect(table: Table) -> tuple[Value, bool]:
        value = evaluate(node, table)
        if length(value) == table.n_rows and _works_row_by_row(node, table, value):
            return take(value, np.empty(0, int)), True
        if not local:
            raise MultinomialError(
                "its value in one row depends on other rows, which a Dask frame keeps apart"
            )
        return value, False

    value, replayable = tables(learner.source, columns_of(node)).sum(
        inspect, lambda a, b: (common_template(a[0], b[0], text), True)
    )
    if replayable:
        return replace(node, function=replace(wrapped, template=value))
    return Constant(value) if length(value) == 1 else _to_python(value)

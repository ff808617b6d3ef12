"""The user's own functions in a formula.

New data, margins and blocks of rows need a function whose result for a row depends on that
row alone, and stays the same. One rule checks both: every call carries some made-up trial
rows, whose results must never change.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, calling_frame
from multinomial.formula.nodes import (
    Apply,
    Constant,
    DataSummaries,
    Node,
    columns_of,
    evaluate,
    settings,
)
from multinomial.formula.reading import common_template, conform, read_vector
from multinomial.formula.source import tables
from multinomial.formula.values import (
    ColumnValues,
    Factor,
    Logical,
    Matrix,
    Value,
    as_factor,
    concatenated,
    is_long,
    is_missing,
    is_time,
    length,
    numbers,
    take,
)
from multinomial.numerics import Array

_TRIAL_ROWS = 400
# The first and the last trial rows lie outside the data, up to 1,000 ranges away. They expose
# a function that looks across rows only for outliers, as one that clips at 4 SDs does.
_OUTSIDE = np.geomspace(0.02, 1000, 20)
_READS_MISSING = frozenset("fillna isna isnull notna notnull isnan nan_to_num".split())


def caller_scope() -> Mapping[str, Any]:
    """Return the names that the user's line can see, apart from Python's builtins."""
    frame = calling_frame()[0]
    scopes = [frame.f_locals]
    # A comprehension runs in a frame of its own, inside that of the function around it.
    while frame.f_back and re.fullmatch(r"<(genexpr|\w+comp)>", frame.f_code.co_name):
        if frame.f_back.f_globals is not frame.f_globals:
            break
        frame = frame.f_back
        scopes.append(frame.f_locals)
    return ChainMap(*scopes, frame.f_globals)


def _to_python(value: Value, index: pd.Index | None = None) -> Any:
    if isinstance(value, Matrix):
        return value.values.T.copy()
    if isinstance(value, Factor):
        labels = pd.Categorical.from_codes(value.codes, pd.Index(value.levels))
        return pd.Series(labels if value.declared else labels.astype(object), index)
    if isinstance(value, Logical) and not np.isnan(value.values).any():
        return pd.Series(value.values == 1, index)
    return pd.Series(
        value if is_long(value) or is_time(value) else numbers(value), index, copy=True
    )


@dataclass(frozen=True)
class UserFunction:
    """A function and its constant arguments. Columns take the places marked `...`.

    `template` has the type and levels of its results, and `expected` its results on `trial`.
    A stored fit has no trial if that would show the labels of an identifier.
    """

    name: str
    function: Callable[..., Any] | None
    arguments: tuple[tuple[str | None, Any], ...]
    template: Any = None
    trial: tuple[Value, ...] = ()
    expected: Any = None

    def __call__(self, *values: Value) -> Value:
        if not length(values[0]):
            return self.template
        result = self.beside_trial(values) if self.trial else self.run(values)
        if result is None:
            raise MultinomialError(
                f"{self.name}() no longer gives the results that it gave in the fit. Either "
                "something that it reads has changed, or it looks across rows. Fit again"
            )
        return conform(result, self.template, self.name)

    @property
    def passes_trial(self) -> bool:
        try:
            return not self.trial or _same(self.run(self.trial), self.expected)
        except MultinomialError:
            return False

    def beside_trial(self, values: Sequence[Value]) -> Value | None:
        """Return the results for some rows, or None if the trial rows' results change."""
        n_rows = length(values[0])
        result = self.run([concatenated(*pair) for pair in zip(values, self.trial, strict=True)])
        unchanged = _same(take(result, slice(n_rows, None)), self.expected)
        return take(result, slice(n_rows)) if unchanged else None

    def returned(self, values: Sequence[Value], index: pd.Index | None = None) -> Any:
        if self.function is None:
            raise MultinomialError(
                f"The stored fit doesn't hold your function {self.name}(). Pass "
                f'functions={{"{self.name}": {self.name}}} to mn.load or to fit.with_data.'
            )
        columns = (_to_python(value, index) for value in values)
        filled = [(key, next(columns) if own is ... else own) for key, own in self.arguments]
        try:
            with np.errstate(all="ignore"):
                return self.function(
                    *(value for key, value in filled if key is None),
                    **{key: value for key, value in filled if key is not None},
                )
        except Exception as error:
            raise MultinomialError(f"{self.name}() raised {error!r}") from error

    def run(self, values: Sequence[Value]) -> Value:
        return _missing_kept(read_vector(self.returned(values), self.name), values)

    def __reduce__(self) -> tuple[Any, ...]:
        # By value, so that a lambda or a notebook's function runs on Dask's workers.
        return _load_function, (cloudpickle.dumps(tuple(vars(self).values())),)


def _load_function(fields: bytes) -> UserFunction:
    return UserFunction(*cloudpickle.loads(fields))


def _missing_kept(result: Value, arguments: Sequence[Value]) -> Value:
    """Blank the rows with a missing argument. In Python, NaN > 3 is False, not missing."""
    if not arguments or length(result) != length(arguments[0]):
        return result
    rows = np.logical_or.reduce([is_missing(each) for each in arguments])
    if isinstance(result, Factor):
        return replace(result, codes=np.where(rows, -1, result.codes))
    if isinstance(result, np.ndarray):
        return pd.Series(result).mask(rows).to_numpy()
    return replace(result, values=np.where(rows, np.nan, result.values))


def _same(left: Value, right: Value) -> bool:
    a, b = pd.DataFrame(_to_python(left)), pd.DataFrame(_to_python(right))
    if a.shape != b.shape or any(isinstance(v, Factor) or is_time(v) for v in (left, right)):
        return a.astype(object).equals(b.astype(object))
    x, y = a.to_numpy(float), b.to_numpy(float)
    typical = np.median(np.append(np.abs(y[np.isfinite(y)]), 0))
    # Single precision differs in its last digits from one processor to another.
    with np.errstate(over="ignore"):
        single = all(np.array_equal(own, own.astype(np.float32), equal_nan=True) for own in (x, y))
    tolerance = 1e-6 if single and (y[np.isfinite(y)] % 1).any() else 1e-10
    return np.allclose(x, y, tolerance, tolerance / 100 * typical, equal_nan=True)


def _trial_column(summaries: DataSummaries, node: Node, place: int) -> Value:
    """Make up values: low outliers, a grid over the data's range, and high outliers.

    Each argument's grid is shuffled in its own way, so that their combinations are tried too.
    """
    template, steps, edge = summaries.template(node), np.arange(_TRIAL_ROWS), len(_OUTSIDE) + 1
    np.random.default_rng(place).shuffle(steps[edge:-edge])
    if isinstance(template, Factor | Logical):
        codes = steps % len(as_factor(template).levels)
        return (
            Logical(1.0 * codes)
            if isinstance(template, Logical)
            else replace(template, codes=codes)
        )
    if isinstance(template, Matrix):
        return replace(
            template, values=np.sin(np.add.outer(range(len(template.values)), steps)) + 2
        )
    if is_time(template):
        return np.zeros(1, template.dtype) + np.timedelta64(60, "D") * steps

    def finite_ends(value: Value) -> Array:
        x = numbers(value)
        x = x[np.isfinite(x)]
        return np.array([(-x).max(initial=-np.inf), x.max(initial=-np.inf), (x % 1).any()])

    below, high, fractional = np.nan_to_num(
        summaries.summarise(node, finite_ends, lambda a, b: np.fmax(a, b)), neginf=0
    )
    low, reach = -below, _OUTSIDE * (high + below)
    if fractional and high > low:
        # The trial rows are saved with the fit, so their ends are rounded off the data's.
        unit = 10 ** np.floor(np.log10(high - low) - 2)
        low, high, reach = (
            np.ceil(low / unit) * unit,
            np.floor(high / unit) * unit,
            _OUTSIDE * 1000 * unit,
        )
    inside = np.linspace(low, high, _TRIAL_ROWS - 2 * len(reach))
    grid = np.concatenate([low - reach[::-1], inside, high + reach])[steps]
    return grid if fractional else grid.round()


def with_trial(
    function: UserFunction, summaries: DataSummaries, operands: Iterable[Node]
) -> UserFunction | None:
    """Give the function the widest set of trial rows that it accepts, if it accepts any."""
    columns = [_trial_column(summaries, node, place) for place, node in enumerate(operands)]
    edge = len(_OUTSIDE)
    for rows in (slice(None), slice(edge, None), slice(edge, -edge), np.array([edge, -edge - 1])):
        trial = tuple(take(column, rows) for column in columns)
        try:
            return replace(function, trial=trial, expected=function.run(trial))
        except MultinomialError:
            continue
    return None


def _row_by_row(function: UserFunction, values: list[Value], whole: Value) -> bool:
    """Say whether the data's results stay the same in other company."""
    middle = length(values[0]) // 2
    for rows in (slice(None), slice(0, middle + 1), slice(middle, None)):
        try:
            found = function.beside_trial([take(value, rows) for value in values])
        except MultinomialError:
            return False
        if found is None or not _same(found, take(whole, rows)):
            return False
    return True


def _constant_argument(node: Node) -> Any:
    if not isinstance(node, Constant):
        return ...
    values = [
        int(value) if isinstance(value, float) and value.is_integer() else value
        for value in settings(node, "argument")
    ]
    return values[0] if len(values) == 1 else values


def call_function(
    summaries: DataSummaries,
    text: str,
    function: Callable[..., Any],
    arguments: list[tuple[str | None, Node]],
) -> Node | Any:
    """Compile a call to the user's function.

    If a row's result depends on other rows, or on the index, the function can't be run on
    new data. Its values for the data are then returned in place of a node.
    """
    constants = tuple((key, _constant_argument(node)) for key, node in arguments)
    operands = tuple(node for _, node in arguments if not isinstance(node, Constant))
    plain = UserFunction(text.partition("(")[0], function, constants)
    if not operands:
        return Constant(plain.run(()))
    source = summaries.source
    index = source.frame.index if source.in_memory else None

    def inspect(table: ColumnValues) -> tuple[Any, bool]:
        values = [evaluate(node, table) for node in operands]
        returned = plain.returned(values, index)
        whole = _missing_kept(given := read_vector(returned, plain.name), values)
        fills = _READS_MISSING & set(getattr(getattr(function, "__code__", None), "co_names", ()))
        if fills and (is_missing(whole) != is_missing(given)).any():
            raise MultinomialError(
                "the function gives values to rows with a missing argument, but those rows would "
                "be dropped. Write ifelse(is.na(x), ...) in the formula, or fill the column first"
            )
        if tried and length(whole) == table.n_rows and _row_by_row(tried, values, whole):
            return take(whole, np.empty(0, int)), True
        if index is None:
            raise MultinomialError(
                "its value in one row depends on other rows, which a Dask frame keeps apart"
            )
        if source.copies > 1 or summaries.within is not None:
            raise MultinomialError(
                "the function looks across rows, so it would mix a survey's subpopulation with "
                "the rest, or one imputation with another. Store its values in a column"
            )
        summaries.require_all_rows()
        # With the index that came back, so that rows in another order are noticed.
        own = returned.index if isinstance(returned, pd.Series) else None
        return Constant(whole) if length(whole) == 1 else _to_python(whole, own), False

    tried = with_trial(plain, summaries, operands)
    found, row_by_row = tables(source, columns_of(*operands)).sum(
        inspect, lambda a, b: (common_template(a[0], b[0], text), True)
    )
    if tried is None or not row_by_row:
        return found
    try:
        # A copy, so that later changes to the variables it reads don't reach the fit.
        return Apply(cloudpickle.loads(cloudpickle.dumps(replace(tried, template=found))), operands)
    except Exception as error:
        raise MultinomialError(f"the function can't be stored with the fit: {error}") from error

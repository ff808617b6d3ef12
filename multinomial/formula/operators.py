"""R's operators and row-by-row functions. Arithmetic is in float64; missing stays missing."""

import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, unknown
from multinomial.formula.labels import in_r_order, label_text
from multinomial.formula.nodes import operation
from multinomial.formula.values import (
    LONG,
    Factor,
    Logical,
    Matrix,
    Value,
    as_factor,
    is_long,
    is_missing,
    is_time,
    logical,
    match_levels,
    numbers,
)
from multinomial.numerics import Array

ARITHMETIC: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
COMPARISONS: dict[str, Any] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_DATE_AND_NUMBER = (
    'it compares a date with a number. Write the date in quotes, as in "2002-01-01", or use '
    "as.numeric() for days since 1970"
)


@operation
def chain(*arguments: Any) -> Value:
    """Fold operands from the left. The last argument lists the operators."""
    result, *operands, operators = arguments
    for operator, operand in zip(operators, operands, strict=True):
        result = binary(operator, result, operand)
    return result


def binary(operator: str, left: Value, right: Value) -> Value:
    if operator == "-" and is_time(left) and is_time(right):
        return np.subtract(left, right)  # type: ignore[arg-type]
    if operator in ("%%", "%/%") and is_long(left):
        # Divide exactly: these operators take a region or a household out of a long identifier.
        found = map(partial(_whole_division, operator), *np.broadcast_arrays(left, numbers(right)))  # type: ignore[arg-type]
        exact = np.array(list(found), object)
        return exact if (np.abs(numbers(exact)) >= LONG).any() else numbers(exact)
    if operator in ARITHMETIC:
        return ARITHMETIC[operator](numbers(left), numbers(right))
    missing = is_missing(left) | is_missing(right)
    if operator in COMPARISONS:
        return logical(COMPARISONS[operator](*_comparable(operator, left, right)), missing)
    x, y = numbers(left), numbers(right)
    if operator == "&":
        false = (x == 0) | (y == 0)
        return logical(~false, missing & ~false)
    true = (np.abs(x) > 0) | (np.abs(y) > 0)
    return logical(true, missing & ~true)


def _whole_division(operator: str, left: Any, right: float) -> Any:
    if pd.isna(left) or not right or right % 1:
        return ARITHMETIC[operator](float(left), right)
    return divmod(int(left), int(right))[operator == "%%"]


def _is_date(value: Any) -> bool:
    return is_time(value) and value.dtype.kind == "M"


def _comparable(operator: str, left: Any, right: Any) -> tuple[Array, Array]:
    if is_time(left) or is_time(right):
        left, right = _times(left), _times(right)
        if _is_date(left) != _is_date(right):
            raise MultinomialError(_DATE_AND_NUMBER)
        return as_numeric(left), as_numeric(right)
    arrays = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    if arrays and (is_long(left) or is_long(right)):
        return left.astype(object), right.astype(object)
    if not isinstance(left, Factor) and not isinstance(right, Factor):
        # Compare in float32 if either side is, because float32(0.3) != float64(0.3).
        single = any(getattr(side, "dtype", None) == np.float32 for side in (left, right))
        precision = np.float32 if single else float
        x, y = (numbers(side).astype(precision, copy=False) for side in (left, right))
        return x, y
    if operator in ("==", "!="):
        first = as_factor(left)
        return first.codes, match_levels(right, first.levels)[0].codes
    declared = [side for side in (left, right) if isinstance(side, Factor) and side.declared]
    if not declared:
        raise MultinomialError(f"text has no order for {operator}; use ordered(x, levels=)")
    ranks = []
    for side in (left, right):
        matched, strays = match_levels(side, declared[0].levels)
        if strays:
            raise unknown("level", strays[0], declared[0].levels)
        ranks.append(matched.codes)
    return ranks[0], ranks[1]


@operation
def negation(value: Value) -> Logical:
    return logical(numbers(value) == 0, is_missing(value))


@operation
def is_in(value: Value, choices: list[Any]) -> Logical:
    if _is_date(value) and any(isinstance(choice, int | float) for choice in choices):
        raise MultinomialError(_DATE_AND_NUMBER)
    # R gives FALSE for a missing value; like every comparison here, it stays missing.
    matched = match_levels(value, tuple(choices))[0]
    return logical(matched.codes >= 0, is_missing(value))


@operation
def is_na(value: Value) -> Logical:
    return Logical(is_missing(value).astype(float))


@operation
def elementwise(*arguments: Any) -> Value:
    """Call a NumPy function, the last argument, on numbers."""
    *operands, function = arguments
    values = [numbers(operand) for operand in operands]
    result = function(*values)
    if result.dtype == bool:
        return logical(result, reduce(np.logical_or, map(np.isnan, values)))
    return result


@operation
def folded(*arguments: Any) -> Array:
    """Fold numbers with a NumPy function of two, the last argument, as pmin does."""
    *operands, function = arguments
    return reduce(function, map(numbers, operands))


@operation
def rounded(value: Value, digits: int) -> Array:
    """Round as R 4 does: to the nearer candidate as stored, and on a tie to the even one."""
    x, scale = numbers(value), 10.0**digits
    floor = np.floor(x * scale)
    below, above = floor / scale, np.ceil(x * scale) / scale
    upward = (above - x < x - below) | ((above - x == x - below) & (floor % 2 == 1))
    return np.where(upward, above, below)


@operation
def numpy_rounded(value: Value, digits: int) -> Array:
    return np.round(numbers(value), digits)


@operation
def as_date(value: Any, layout: str) -> Array:
    if not is_time(times := _times(value, layout)):
        raise MultinomialError("it needs dates, or text such as 2020-12-31")
    return times.astype("datetime64[D]").astype(times.dtype)


def _times(value: Any, layout: str = "ISO8601") -> Any:
    """Read text such as "2020-12-31" as dates."""
    if not isinstance(value, Factor):
        return value
    labels = pd.Series([*map(label_text, value.levels), None], dtype=object)
    dates = pd.to_datetime(labels, format=layout, errors="coerce", utc=True)
    if len(strays := labels[:-1][dates[:-1].isna()]):
        wanted = "year-month-day" if layout == "ISO8601" else layout
        raise MultinomialError(f"{strays.iloc[0]!r} is not a date written as {wanted}")
    return dates.dt.tz_localize(None).to_numpy("datetime64[us]")[value.codes]


@operation
def as_numeric(value: Any) -> Array:
    """As in R: a factor's level numbers, plain text read as numbers, or days since 1970."""
    if is_time(value):
        return (value - np.zeros(1, value.dtype)) / np.timedelta64(1, "D")
    if not isinstance(value, Factor):
        return numbers(value)
    if value.declared:
        return np.where(value.codes < 0, np.nan, value.codes + 1.0)
    parsed = pd.to_numeric(pd.Series(value.levels, dtype=object), errors="coerce")
    if len(parsed) and parsed.isna().all() and re.match(r"\d{4}-\d\d-\d\d", str(value.levels[0])):
        return as_numeric(_times(value))
    if len(parsed) and parsed.isna().all():
        numbers(value)  # raises the error that quotes the text
    return np.append(parsed.to_numpy(float), np.nan)[value.codes]


@operation
def if_else(test: Value, yes: Value, no: Value) -> Value:
    chosen, missing = numbers(test) != 0, is_missing(test)
    if isinstance(yes, Factor) or isinstance(no, Factor):
        return _if_else_text(chosen, missing, yes, no)
    values = np.where(missing, np.nan, np.where(chosen, numbers(yes), numbers(no)))
    return Logical(values) if isinstance(yes, Logical) and isinstance(no, Logical) else values


def _if_else_text(chosen: Array, missing: Array, yes: Value, no: Value) -> Factor:
    if any(not isinstance(side, Factor) and not is_missing(side).all() for side in (yes, no)):
        raise MultinomialError("it gives text in one case and numbers in the other")
    sides = [side.levels for side in (yes, no) if isinstance(side, Factor)]
    levels = tuple(in_r_order({label_text(v): v for side in sides for v in side}.values()))
    codes = np.where(chosen, *(match_levels(side, levels)[0].codes for side in (yes, no)))
    return Factor(np.where(missing, -1, codes), levels, declared=False)


@operation
def bind_columns(*arguments: Any) -> Matrix:
    """cbind. The last argument has a name, or "", for each operand."""
    *operands, names = arguments
    columns, suffixes = [], []
    for name, operand in zip(names, operands, strict=True):
        wide = isinstance(operand, Matrix) and len(operand.values) > 1
        columns += list(operand.values) if wide else [numbers(operand)]
        suffixes += list(operand.suffixes) if wide else [name]
    if not any(suffixes):
        suffixes = [str(place + 1) for place in range(len(columns))]
    return Matrix(np.array(np.broadcast_arrays(*columns)), tuple(suffixes))


@operation
def interact(*arguments: Any) -> Factor:
    """Cross factors, the first varying fastest. The last argument is the separator."""
    *factors, separator = arguments
    codes, labels = factors[0].codes.astype(int), [label_text(v) for v in factors[0].levels]
    for factor in factors[1:]:
        crossed = codes + len(labels) * factor.codes.astype(int)
        codes = np.where((codes < 0) | (factor.codes < 0), -1, crossed)
        labels = [a + separator + label_text(b) for b in factor.levels for a in labels]
    return Factor(codes, tuple(labels))


def _takes_floats(function: Any) -> bool:
    return any(loop.startswith("d" * function.nin + "->") for loop in function.types)


def numpy_function(name: str) -> Callable[..., Any] | None:
    """Return the NumPy function behind a name such as `sqrt` or `np.arcsinh`."""
    renamed = {"ceiling": "ceil", "asin": "arcsin", "atan": "arctan", "asinh": "arcsinh"}
    plain = "log2 log10 log1p exp expm1 sqrt abs floor sign sin cos tan tanh".split()
    prefix, _, rest = name.partition(".")
    if prefix in ("np", "numpy"):
        found = vars(np).get(rest)
        usable = isinstance(found, np.ufunc) and found.nout == 1 and not found.signature
        return found if usable and _takes_floats(found) else None
    return getattr(np, renamed.get(name, name)) if name in plain or name in renamed else None

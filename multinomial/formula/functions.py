"""The functions that a formula may call, each of which builds a node."""

from collections.abc import Callable
from typing import Any

import numpy as np

from multinomial import limits
from multinomial.errors import MultinomialError
from multinomial.formula import bases, factors, operators
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import (
    Constant,
    DataSummaries,
    Node,
    apply,
    is_given,
    number_settings,
    setting,
    settings,
    whole_setting,
)
from multinomial.formula.values import LONG, Factor, Logical, is_long, numbers


def number(value: Any) -> Constant:
    long = isinstance(value, int) and abs(value) >= LONG
    return Constant(np.atleast_1d(np.asarray(value, object if long else float)))


def texts(values: list[str]) -> Constant:
    levels = tuple(dict.fromkeys(values))
    code_of = {level: code for code, level in enumerate(levels)}
    return Constant(Factor(np.array([code_of[v] for v in values]), levels, declared=False))


def call_numpy(function: Any, *operands: Node) -> Node:
    return apply(operators.elementwise, *operands, state=(function,))


def _identity(summaries: DataSummaries, x: Node) -> Node:
    return x


def _concatenate(summaries: DataSummaries, *parts: Node) -> Node:
    listed = [value for part in parts for value in settings(part, "each part of c()")]
    values = [part.value for part in parts if isinstance(part, Constant)]
    if any(isinstance(value, Factor) for value in values):
        return texts([label_text(value) for value in listed])
    exact = [value.astype(object) if is_long(value) else numbers(value) for value in values]
    joined = np.concatenate([np.empty(0), *exact])
    all_logical = values and all(isinstance(value, Logical) for value in values)
    return Constant(Logical(joined) if all_logical else joined)


def _as_numeric(summaries: DataSummaries, x: Node) -> Node:
    if getattr(summaries.template(x), "declared", False):
        summaries.require_all_rows()  # a level's number depends on which other levels occur
    return apply(operators.as_numeric, x)


def _log(summaries: DataSummaries, x: Node, base: Any = None) -> Node:
    natural = call_numpy(np.log, x)
    if not is_given(base):
        return natural
    return apply(operators.chain, natural, call_numpy(np.log, base), state=(("/",),))


def _round(summaries: DataSummaries, x: Node, digits: Any = 0) -> Node:
    return apply(operators.rounded, x, state=(whole_setting(digits, "digits", -20, 20),))


def _numpy_round(summaries: DataSummaries, x: Node, digits: Any = 0) -> Node:
    return apply(operators.numpy_rounded, x, state=(whole_setting(digits, "decimals", -20, 20),))


def _parallel(strict: Any, lenient: Any) -> Callable[..., Node]:
    """Build pmin or pmax. `strict` propagates missing values, and `lenient` skips them."""

    def build(summaries: DataSummaries, x: Node, *others: Node, na_rm: Any = False) -> Node:
        function = lenient if setting(na_rm, "na.rm") else strict
        return apply(operators.folded, x, *others, state=(function,))

    return build


def _sequence(
    summaries: DataSummaries, start: Node, to: Node, by: Any = None, *, length_out: Any = None
) -> Node:
    ends = [float(number_settings(setting(end, "each end"), "each end")[0]) for end in (start, to)]
    if not np.isfinite(ends).all() or (is_given(by) and is_given(length_out)):
        raise MultinomialError("it needs finite ends, and by or length.out but not both")
    if is_given(length_out):
        return number(
            np.linspace(ends[0], ends[1], whole_setting(length_out, "length.out", 1, limits.LEVELS))
        )
    size = (
        number_settings(setting(by, "by"), "by")[0]
        if is_given(by)
        else np.copysign(1, ends[1] - ends[0])
    )
    if not size or not 0 <= (steps := (ends[1] - ends[0]) / float(size)) <= limits.LEVELS:
        raise MultinomialError(f"by must lead to the end in {limits.LEVELS:,} steps at most")
    return number(ends[0] + size * np.arange(int(steps + 1e-10) + 1))


def _statistic(compute: Callable[[DataSummaries, Node], Any]) -> Callable[..., Node]:
    # Missing values are always left out, so na.rm changes nothing.
    return lambda summaries, x, *, na_rm=True: number(compute(summaries, x))


def _quantile(summaries: DataSummaries, x: Node, probs: Any = None, *, na_rm: Any = True) -> Node:
    shares = number_settings(probs, "probs") if is_given(probs) else np.linspace(0, 1, 5)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise MultinomialError("probs must be from 0 to 1")
    return number(np.quantile(summaries.sorted_values(x, "write the numbers out"), shares))


def _if_else(summaries: DataSummaries, test: Node, yes: Node, no: Node) -> Node:
    sides = [summaries.template(side) for side in (yes, no)]
    if any(isinstance(side, Factor) for side in sides) and any(
        not isinstance(side, Factor) and not isinstance(node, Constant)
        for side, node in zip(sides, (yes, no), strict=True)
    ):
        raise MultinomialError("it gives text in one case and numbers in the other")
    return apply(operators.if_else, test, yes, no)


FUNCTIONS: dict[str, Callable[..., Node]] = {
    "(": _identity,
    "I": _identity,
    "offset": _identity,
    "[": _concatenate,
    "c": _concatenate,
    "factor": factors.factor,
    "as.factor": factors.all_levels,
    "ordered": factors.ordered,
    "as.ordered": factors.ordered,
    "relevel": factors.relevel,
    "interaction": factors.interaction,
    "cut": factors.cut,
    "C": factors.categorical,
    "Treatment": factors.treatment,
    "as.numeric": _as_numeric,
    "as.integer": lambda summaries, x: call_numpy(np.trunc, _as_numeric(summaries, x)),
    "as.character": factors.as_character,
    "droplevels": lambda summaries, x: factors.factor(summaries, x),
    "as.Date": lambda summaries, x, format="ISO8601": apply(
        operators.as_date, x, state=(str(setting(format, "format")),)
    ),
    "as.logical": lambda summaries, x: apply(operators.negation, apply(operators.negation, x)),
    "as.matrix": _identity,
    "np.isnan": lambda summaries, x: apply(operators.is_na, x),
    "np.clip": lambda summaries, x, low, high: call_numpy(
        np.minimum, call_numpy(np.maximum, x, low), high
    ),
    "seq": _sequence,
    "Sum": factors.sum_to_zero,
    "is.na": lambda summaries, x: apply(operators.is_na, x),
    "ifelse": _if_else,
    "np.where": _if_else,
    "log": _log,
    "round": _round,
    "np.round": _numpy_round,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "mean": _statistic(DataSummaries.mean),
    "np.mean": _statistic(DataSummaries.mean),
    "sd": _statistic(lambda summaries, x: summaries.spread(x, summaries.mean(x))),
    "np.std": _statistic(lambda summaries, x: summaries.spread(x, summaries.mean(x), ddof=0)),
    "min": _statistic(lambda summaries, x: summaries.extremes(x)[0]),
    "max": _statistic(lambda summaries, x: summaries.extremes(x)[1]),
    "median": lambda summaries, x, *, na_rm=True: _quantile(summaries, x, 0.5),
    "quantile": _quantile,
    "scale": bases.scale,
    "center": bases.center,
    "standardize": bases.standardize,
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    "rcs": bases.rcs,
}

# Text passed to one of these is not checked for typing mistakes: the call says how to read it.
TAKE_TEXT_AS_MEANT = frozenset(
    "factor as.factor ordered as.ordered C as.numeric as.integer as.Date is.na".split()
)

"""Formula functions that make factors. Each learns its levels from all the data."""

import math
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits
from multinomial.errors import MultinomialError
from multinomial.formula import operators
from multinomial.formula.contrasts import Sum, Treatment, contrast_name, place_of
from multinomial.formula.labels import in_r_order, label_text
from multinomial.formula.nodes import (
    Constant,
    DataSummaries,
    Node,
    apply,
    is_given,
    number_settings,
    operation,
    setting,
    settings,
    whole_setting,
)
from multinomial.formula.values import (
    Factor,
    Logical,
    Value,
    as_factor,
    as_labels,
    check_digits_kept,
    match_levels,
    numbers,
    unseen_levels,
)
from multinomial.numerics import Array


def distinct_numbers(summaries: DataSummaries, x: Node) -> Array:
    """Return a numeric node's distinct values in order, cut off at ten times the level limit."""
    most = 10 * limits.LEVELS

    def distinct(value: Value) -> Array:
        found = pd.unique(value if isinstance(value, np.ndarray) else numbers(value))
        check_digits_kept(found)
        return np.sort(found[~pd.isna(found)][:most])

    return summaries.summarise(x, distinct, lambda a, b: np.union1d(a, b)[:most])


def _levels(summaries: DataSummaries, x: Node) -> tuple[Any, ...]:
    template = summaries.template(x)
    if isinstance(template, Factor):
        return template.levels
    if isinstance(template, Logical):
        return (False, True)
    found = distinct_numbers(summaries, x)
    if found.dtype.kind == "f" and np.isinf(found).any():
        raise MultinomialError("it has infinite values")
    if len(found) >= 10 * limits.LEVELS:
        raise MultinomialError(f"it has more levels than the limit, {limits.LEVELS:,}")
    return as_labels(found)


def _levels_with_rows(summaries: DataSummaries, x: Node) -> tuple[Any, ...]:
    levels = _levels(summaries, x)
    if not isinstance(summaries.template(x), Factor | Logical):
        return levels

    def count(value: Value) -> Array:
        codes = as_factor(value).codes
        return np.bincount(codes[codes >= 0], minlength=len(levels))

    return tuple(compress(levels, summaries.summarise(x, count)))


@operation
def to_factor(value: Value, levels: tuple[Any, ...], closed: bool, contrast: Any) -> Factor:
    """Recode to `levels`. Another value is an error if they are `closed`, else missing."""
    matched, strays = match_levels(value, levels)
    if strays and closed:
        raise unseen_levels("it", strays, levels)
    return Factor(matched.codes, levels, contrast=contrast or matched.contrast)


@operation
def relabelled(value: Factor, labels: tuple[Any, ...]) -> Factor:
    distinct = list(dict.fromkeys(labels))
    return value.recoded([distinct.index(label) for label in labels], distinct)


def factor(
    summaries: DataSummaries, x: Node, levels: Any = None, labels: Any = None, ordered: Any = False
) -> Node:
    """As in R, levels with no rows are dropped unless `levels` lists them."""
    given = is_given(levels)
    chosen = (
        _in_own_type(tuple(settings(levels, "levels")))
        if given
        else _levels_with_rows(summaries, x)
    )
    if len(set(chosen)) < len(chosen):
        raise MultinomialError("a level is listed twice")
    contrast = "poly" if setting(ordered, "ordered") else None
    node = apply(to_factor, x, state=(chosen, not given, contrast))
    return _labelled(node, labels, len(chosen))


def all_levels(summaries: DataSummaries, x: Node) -> Node:
    """R's `as.factor`, which leaves a factor's levels as they are."""
    return apply(to_factor, x, state=(_levels(summaries, x), True, None))


def _in_own_type(levels: tuple[Any, ...]) -> tuple[Any, ...]:
    """Numbers typed in a formula are floats, but whole ones are meant as integers."""
    whole = all(isinstance(level, float) and level.is_integer() for level in levels)
    return tuple(map(int, levels)) if whole else levels


def _labelled(node: Node, labels: Any, n_levels: int) -> Node:
    if not is_given(labels):
        return node
    names = _in_own_type(tuple(settings(labels, "labels")))
    if len(names) != n_levels:
        raise MultinomialError(f"it has {n_levels} levels but {len(names)} labels")
    return apply(relabelled, node, state=(names,))


def ordered(summaries: DataSummaries, x: Node, levels: Any = None, labels: Any = None) -> Node:
    return factor(summaries, x, levels, labels, ordered=True)


def relevel(summaries: DataSummaries, x: Node, ref: Any) -> Node:
    levels = list(_levels(summaries, x))
    reference = setting(ref, "ref")
    if isinstance(reference, float) and reference in range(1, len(levels) + 1):
        # R reads a number as a position. Refuse one that is also another level's label.
        at = int(reference) - 1
        if any(str(v) in (str(reference), str(at + 1)) for v in levels[:at] + levels[at + 1 :]):
            raise MultinomialError(
                f"ref = {at + 1} could be the level {at + 1} or, as in R, the level in that "
                f"position, {levels[at]}; put the label in quotes"
            )
    levels.insert(0, levels.pop(place_of(reference, tuple(levels), 1)))
    return apply(to_factor, x, state=(tuple(levels), True, None))


@operation
def with_contrast(value: Factor, contrast: Any) -> Factor:
    return replace(value, contrast=contrast)


def categorical(
    summaries: DataSummaries, x: Node, contrast: Any = None, *, levels: Any = None, base: Any = None
) -> Node:
    node = factor(summaries, x, levels) if is_given(levels) else all_levels(summaries, x)
    if is_given(base):
        if is_given(contrast) and contrast_name(str(contrast.value)) != "treatment":
            raise MultinomialError("base goes with treatment contrasts")
        found = summaries.template(node).levels
        contrast = Constant(Treatment(found[whole_setting(base, "base", 1, len(found)) - 1]))
    if not is_given(contrast):
        return node
    if not isinstance(contrast, Constant):
        raise MultinomialError("the contrast must be a constant, not a column")
    named = isinstance(contrast.value, Factor)
    chosen = setting(contrast, "contrast") if named else contrast.value
    return apply(with_contrast, node, state=(chosen,))


def treatment(summaries: DataSummaries, reference: Any = None) -> Node:
    return Constant(Treatment(setting(reference, "reference")))


def sum_to_zero(summaries: DataSummaries, omit: Any = None) -> Node:
    return Constant(Sum(setting(omit, "omit")))


def as_character(summaries: DataSummaries, x: Node) -> Node:
    node = factor(summaries, x)
    labels = tuple(map(label_text, summaries.template(node).levels))
    text = apply(relabelled, node, state=(labels,))
    return apply(
        undeclared, apply(to_factor, text, state=(tuple(in_r_order(set(labels))), True, None))
    )


@operation
def undeclared(value: Factor) -> Factor:
    """Mark a factor as plain text, whose levels have no declared order."""
    return Factor(value.codes, value.levels, declared=False)


def interaction(summaries: DataSummaries, *parts: Node, sep: Any = ".", drop: Any = False) -> Node:
    factors = [all_levels(summaries, part) for part in parts]
    n_levels = math.prod(len(summaries.template(each).levels) for each in factors)
    if not factors or n_levels > 10 * limits.LEVELS:
        raise MultinomialError(f"it must have from 1 to {limits.LEVELS:,} levels")
    node = apply(operators.interact, *factors, state=(str(setting(sep, "sep")),))
    levels = summaries.template(node).levels
    if len(set(levels)) < len(levels):
        raise MultinomialError("two combinations get the same label; choose another sep")
    return factor(summaries, node) if setting(drop, "drop") else node


@operation
def binned(
    value: Value, breaks: Array, right: bool, closed_end: bool, labels: tuple[str, ...]
) -> Factor:
    x = numbers(value)
    breaks = breaks.astype(np.float32) if getattr(value, "dtype", None) == np.float32 else breaks
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if closed_end:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(labels) - 1
    return Factor(np.where(codes < len(labels), codes, -1), labels)


def cut(
    summaries: DataSummaries,
    x: Node,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
    *,
    ordered: Any = False,
) -> Node:
    points = np.sort(number_settings(breaks, "breaks"))
    if len(points) == 1:
        count = whole_setting(breaks, "the number of intervals", 2, limits.LEVELS)
        low, high = summaries.extremes(x)
        points = np.linspace(low, high, count + 1)
        points[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    if len(points) < 2 or not (points[1:] > points[:-1]).all():
        raise MultinomialError("its breaks must be distinct")
    ends = bool(setting(right, "right")), bool(setting(include_lowest, "include.lowest"))
    names = _interval_names(points, whole_setting(dig_lab, "dig.lab", 1, 15), *ends)
    node = apply(binned, x, state=(points, *ends, names))
    if is_given(labels) and settings(labels, "labels") == [False]:
        return apply(operators.as_numeric, node)
    node = _labelled(node, labels, len(names))
    in_order = setting(ordered_result, "ordered_result") or setting(ordered, "ordered")
    return apply(with_contrast, node, state=("poly",)) if in_order else node


def _interval_names(points: Array, digits: int, right: bool, closed_end: bool) -> tuple[str, ...]:
    for precision in range(digits, 18):
        texts = [f"{point + 0.0:.{precision}g}" for point in points]
        if len(set(texts)) == len(texts):
            break
    # R pads Inf to the width of -Inf when it has both.
    texts = [
        {"inf": " Inf" if "-inf" in texts else "Inf", "-inf": "-Inf"}.get(text, text)
        for text in texts
    ]
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if closed_end:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return tuple(names)

"""Whether a predictor's marginal effect is a slope or a set of discrete changes."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.effects.averaging import slopes_in
from multinomial.errors import MultinomialError, unknown, warn
from multinomial.formula.design import Variable
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import Column, columns_of
from multinomial.formula.values import ColumnValues, Factor, Logical, Value, as_factor, is_number
from multinomial.numerics import Array

_MOST_STEPS = 50


@dataclass(frozen=True)
class Steps:
    """The values to which a column is set in turn, the reference first."""

    labels: list[str]
    values: list[Value]


def names_list(names: Any) -> list[str]:
    if names is None:
        return []
    return list(dict.fromkeys(str(name) for name in (names if np.ndim(names) else [names])))


def changeable(sample: Sample) -> list[str]:
    """List the design's columns, but for one that names the alternatives."""
    return [name for name in sample.design.columns if name != sample.recipe.classes_column]


def effect_variables(
    sample: Sample, variables: Any, skip: Container[str] = ()
) -> dict[str, float | Steps]:
    """Return the steps of each discrete predictor, and the scale of each continuous one."""
    known = changeable(sample)
    names = (
        [name for name in known if name not in skip] if variables is None else names_list(variables)
    )
    for name in names:
        if name not in known:
            raise unknown("predictor", name, known)
    no_rows = ColumnValues(dict(sample.templates), 0)
    smooth = [
        name
        for name in names
        if is_number(no_rows.columns[name]) and slopes_in(sample.recipe, no_rows, name, 1)
    ]
    spreads = dict(zip(smooth, _spreads(sample, smooth), strict=True))
    spreads = {
        name: spread for name, spread in spreads.items() if not _only_steps(sample, name, spread)
    }
    kinds: dict[str, float | Steps] = {}
    for name in names:
        kind = spreads[name] if name in spreads else _steps(sample, name, no_rows.columns[name])
        if kind is None:
            problem = f"{name!r} has neither a slope nor a few levels of its own in this model"
            if variables is not None:
                raise MultinomialError(f"{problem}. Give change= an amount, or (from, to).")
            warn(f"{problem}, so it has no marginal effect here.")
        elif isinstance(kind, Steps) and len(kind.values) < 2:
            continue  # a factor with one level
        elif kind or variables is not None:
            kinds[name] = kind or 1.0
    if not kinds and not skip:
        raise MultinomialError("The model has no predictor to take a marginal effect of.")
    return kinds


def _only_steps(sample: Sample, name: str, spread: float) -> bool:
    """Say whether a column's slope is 0 in every row, as with a user's step function."""
    variables = (sample.design.variables[text] for text in sample.design.readers[name])
    if not spread or any(isinstance(variable.node, Column) for variable in variables):
        return False

    def moves(chunk: Chunk) -> int:
        slopes = slopes_in(sample.recipe, chunk.table, name, spread)
        return sum(bool(slope.any()) for slope in slopes.values())

    return not sample.chunks().sum(moves)


def _spreads(sample: Sample, names: list[str]) -> list[float]:
    """Return a sixth of each column's range, which is near its standard deviation."""

    def extremes(chunk: Chunk) -> Array:
        columns: Any = chunk.table.columns
        return np.array(
            [[-float(columns[n].min()), float(columns[n].max())] for n in names]
        ).reshape(-1, 2)

    return (sample.chunks().sum(extremes, lambda a, b: np.maximum(a, b)).sum(axis=1) / 6).tolist()


def _steps(sample: Sample, name: str, template: Value) -> Steps | None:
    """Return a discrete column's levels or steps, or None if it has too many to compare."""
    readers = [sample.design.variables[text] for text in sample.design.readers[name]]
    if isinstance(template, Factor | Logical):
        return _levels(sample, name, template, readers)
    if not is_number(template) or any(columns_of(v.node) != [name] for v in readers):
        return None

    def examples(chunk: Chunk) -> dict[tuple[float, ...], float]:
        """Map each state of the variables to the lowest value that gives it."""
        column: Any = chunk.table.columns[name]
        order = np.argsort(column)
        states = np.vstack([variable.values(chunk.table) for variable in readers])[:, order]
        changes = np.flatnonzero(np.append(True, (np.diff(states) != 0).any(axis=0)))[::-1]
        return {tuple(states[:, at]): column[order[at]].item() for at in changes}

    found = sample.chunks().sum(
        examples, lambda a, b: a | {k: min(v, a.get(k, v)) for k, v in b.items()}
    )
    if len(readers) == 1 and readers[0].levels:
        levels, first = readers[0].levels, readers[0].coding.reference or 0
        codes = sorted((int(state[0]) for state in found), key=lambda code: (code != first, code))
        return Steps([label_text(levels[c]) for c in codes], [np.array([found[c,]]) for c in codes])
    if len(found) > _MOST_STEPS:
        return None
    lowest = sorted(found.values())
    return Steps([f"from {label_text(v)}" for v in lowest], [np.array([v]) for v in lowest])


def _levels(
    sample: Sample, name: str, template: Factor | Logical, readers: list[Variable]
) -> Steps:
    levels = as_factor(template).levels

    def count(chunk: Chunk) -> Array:
        codes = as_factor(chunk.table.columns[name]).codes
        return np.bincount(codes[codes >= 0], minlength=len(levels))

    codes = list(np.flatnonzero(sample.chunks().sum(count)))
    in_formula = readers[0].levels
    if in_formula and set(in_formula) == {levels[code] for code in codes}:
        # The order and the reference that the formula chose, as with relevel().
        reference = in_formula[readers[0].coding.reference or 0]
        codes.sort(key=lambda code: (levels[code] != reference, in_formula.index(levels[code])))
    values: list[Value] = [
        replace(template, codes=np.array([code]))
        if isinstance(template, Factor)
        else Logical(np.array([float(code)]))
        for code in codes
    ]
    return Steps([label_text(levels[code]) for code in codes], values)

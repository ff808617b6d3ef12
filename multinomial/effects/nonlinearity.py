"""Wald tests that the log-odds are a straight line in a number.

One rule serves every basis. The number's columns f give the curve b'f(x). It is straight if
b'r(x) = 0 at every x, where r is what is left of f after regressing it on 1 and x. So the
hypothesis is the span of those residuals. With an interaction it must hold for the curve that
multiplies each column of the other variables.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.data.sample import Specification
from multinomial.effects.curves import design_along, parameters_for
from multinomial.effects.derived import check_moved
from multinomial.effects.doses import check_dose, probes, terms_reading
from multinomial.errors import MultinomialError
from multinomial.formula.nodes import Apply, columns_of, evaluate
from multinomial.formula.values import ColumnValues, Value, is_number, numbers
from multinomial.inference.analysis import Analysis, statistic
from multinomial.inference.distributions import Test
from multinomial.inference.model_tests import frame_of
from multinomial.inference.wald import joint_test
from multinomial.models.parameters import ALL
from multinomial.numerics import Array

# Unit vectors that are nearer than this differ only by rounding.
_ROUNDING = 1e-7


def nonlinearity_test(analysis: Analysis, name: str) -> pd.DataFrame:
    """Test all the equations together, and then each one."""
    check_dose(analysis.spec, name, "nonlinearity_test")
    check_moved(analysis, [name])
    analysis.fit.require("nonlinearity_test")
    rows = analysis.statistics.get(curvatures.__name__, {}).get(name)
    rows = _curvature(analysis, name) if rows is None else rows
    parameters = parameters_for(analysis.fit, name)
    together = joint_test(analysis, parameters.in_equations(rows), wald=False)
    tests = {ALL: together} | dict(
        zip(parameters.outcomes, _by_equation(analysis, name, rows), strict=True)
    )
    frame = frame_of(tests.values())
    frame.insert(0, "outcome", pd.Index(list(tests)))
    frame.insert(1, "term", name)
    return frame


def curve_tests(
    analysis: Analysis, name: str, settings: dict[str, Value]
) -> tuple[list[Test], list[Test]]:
    """Test, in each equation, that the curve at these settings is flat, and that it is straight.

    The second test has no degrees of freedom if the model has no line and curve to compare.
    """
    x = probes(analysis.sample, name)
    columns = design_along(analysis.spec, name, x, settings)
    splits = (_beyond_line(columns, line) for line in _lines(analysis.spec, name, x))
    curved = next((rows for rows, has_line in splits if has_line), np.empty((0, len(columns))))
    return _by_equation(analysis, name, _variation(columns)[1]), _by_equation(
        analysis, name, curved
    )


@statistic
def curvatures(analysis: Analysis) -> dict[str, Array]:
    """Find the hypothesis for each number that has one, so that a saved fit needs no rows."""
    found = {}
    for name in analysis.spec.design.columns:
        with suppress(MultinomialError):
            if _may_bend(analysis.spec, name):
                check_dose(analysis.spec, name, "nonlinearity_test")
                found[name] = _curvature(analysis, name)
    return found


def _by_equation(analysis: Analysis, name: str, rows: Array) -> list[Test]:
    parameters = parameters_for(analysis.fit, name)
    equations = range(len(parameters.outcomes))
    return [joint_test(analysis, parameters.in_equations(rows, [k]), wald=False) for k in equations]


def _may_bend(spec: Specification, name: str) -> bool:
    """Say whether a column has more than one design column of its own."""
    variables = (spec.design.variables[text] for text in spec.design.readers[name])
    return sum(len(each.coding.suffixes) for each in variables) > 1


def _curvature(analysis: Analysis, name: str) -> Array:
    """Return rows over the design's columns that are all 0 if the number acts linearly."""
    spec, readers = analysis.spec, analysis.spec.design.readers[name]
    for text in readers:
        if columns_of(spec.design.variables[text].node) != [name]:
            raise MultinomialError(
                f"nonlinearity_test can't set {name!r} apart from the other columns in {text}. "
                "Write an interaction with : or *."
            )
    no_curve = MultinomialError(
        f"{name!r} enters the model linearly, as {' + '.join(readers)}, so there is no "
        f"curve to test. Fit a spline, such as rcs({name}, 4), in its place."
    )
    if not _may_bend(spec, name):
        raise no_curve
    x = probes(analysis.sample, name)
    curves = list(_curves(spec, name, x))
    for line in _lines(spec, name, x):
        splits = [_beyond_line(columns, line) for _, columns in curves]
        if any(has_line for _, has_line in splits):
            identity = np.eye(len(spec.design.names))
            parts = zip(curves, splits, strict=True)
            found = np.vstack([rows @ identity[places] for (places, _), (rows, _) in parts])
            if not len(found):
                raise no_curve
            return found
    raise MultinomialError(
        f"A straight line in {name!r} is not a special case of {' + '.join(readers)}, so the "
        f"two can't be compared. Add {name} to the model."
    )


def _lines(spec: Specification, name: str, x: Array) -> Iterator[Array]:
    """Yield the scales on which a curve may be straight: x, then the log x of rcs(log(x))."""
    yield x
    first, *others = (spec.design.variables[text].node for text in spec.design.readers[name])
    if not others and isinstance(first, Apply) and columns_of(first.operands[0]) == [name]:
        inner = evaluate(first.operands[0], ColumnValues({name: x}, len(x)))
        if is_number(inner):
            yield numbers(inner)


def _curves(spec: Specification, name: str, x: Array) -> Iterator[tuple[list[int], Array]]:
    """Group the number's design columns by the column of other variables that multiplies them.

    Yield each group's places in the design, and its functions of the number at x.
    """
    design, table = spec.design, ColumnValues({name: x}, len(x))
    values = {text: design.variables[text].values(table) for text in design.readers[name]}
    groups: dict[Any, dict[int, Array]] = {}
    for term in terms_reading(spec, name):
        functions = {}
        for text, coding in zip(term.variables, term.codings, strict=True):
            if text in values:
                alone = replace(term, variables=(text,), codings=(coding,))
                columns = design.term_columns(alone, values)
                functions[text] = dict(zip(coding.suffixes, columns, strict=True))
        for place, suffixes in enumerate(term.parts(), term.start):
            parts = list(zip(term.variables, suffixes, strict=True))
            multiplier = frozenset(part for part in parts if part[0] not in values)
            own = [functions[text][suffix] for text, suffix in parts if text in values]
            groups.setdefault(multiplier, {})[place] = np.prod(own, axis=0, dtype=float)
    return ((list(group), np.array(list(group.values()))) for group in groups.values())


def _variation(columns: Array) -> tuple[Array, Array]:
    """Factor m x n columns, less their means, as (shapes @ rows)'. The shapes are orthonormal."""
    varies = np.ptp(columns, axis=1) > 0
    centred = columns[varies] - columns[varies].mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1)
    shapes, sizes, mixing = np.linalg.svd(centred.T / lengths, full_matrices=False)
    kept = sizes > 1e-11
    rows = np.zeros((kept.sum(), len(columns)))
    rows[:, varies] = (sizes[:, None] * mixing * lengths)[kept]
    return shapes[:, kept], rows


def _beyond_line(columns: Array, line: Array) -> tuple[Array, bool]:
    """Return the rows that are 0 for a straight curve, and whether the columns hold the line."""
    (shapes, rows), unit = _variation(columns), _variation(line[None])[0]
    along = shapes.T @ unit
    if not along.size or np.linalg.norm(unit - shapes @ along) > _ROUNDING:
        return rows, False
    return linalg.null_space(along.T).T @ rows, True

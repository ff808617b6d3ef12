"""Odds ratios along a number, against a reference value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits
from multinomial.data.sample import Specification
from multinomial.effects.derived import check_moved
from multinomial.effects.doses import check_dose, fitted_quantiles, modifiers, terms_reading
from multinomial.effects.grid import AtGrid
from multinomial.errors import MultinomialError, quoted, unknown
from multinomial.fitting.fit import Fit
from multinomial.formula.design import told_apart
from multinomial.formula.values import ColumnValues, Value
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import estimate, exponentiated
from multinomial.inference.wald import linear_combinations
from multinomial.models.parameters import Parameters
from multinomial.numerics import Array

_POINTS = 100
# The figures on the log scale of a value against itself, which has no sampling error.
_AT_REFERENCE = {"estimate": 0, "std_error": 0, "conf_low": 0, "conf_high": 0, "status": "ok"}


def fixed_modifiers(spec: Specification, name: str, at: Any) -> AtGrid:
    """Read `at`, which must set every column with which the dose interacts."""
    at = {} if at is None else at
    if not isinstance(at, Mapping):
        raise MultinomialError('at must be a dict of values, such as {"sex": "female"}.')
    at = {str(other): given for other, given in at.items()}
    for other in at:
        if other == name:
            raise MultinomialError(f"The values of {name!r} go in values, not in at.")
        if other not in spec.design.columns:
            raise unknown("predictor", other, spec.design.columns)
    if free := [other for other in modifiers(spec, name) if other not in at]:
        example = ", ".join(f"{other!r}: ..." for other in free)
        raise MultinomialError(
            f"The odds ratio of {name!r} depends on {quoted(free)}. Choose with at={{{example}}}."
        )
    return AtGrid.of(spec, at)


def design_along(spec: Specification, name: str, x: Array, settings: dict[str, Value]) -> Array:
    """Return the p x n design at n doses. Terms that lack the dose cancel, and are left at 0."""
    design, table = spec.design, ColumnValues({name: x}, len(x))
    for other, value in settings.items():
        table = table.with_value(other, value)
    columns = np.zeros((len(design.names), len(x)))
    for term in terms_reading(spec, name):
        values = {text: design.variables[text].values(table) for text in term.variables}
        for text, own in values.items():
            defined: Any = np.isfinite(own).all(axis=0) if own.ndim == 2 else own >= 0
            if not defined.all():
                raise MultinomialError(f"{text} has no value where {name} is {x[~defined][0]:g}.")
        columns[term.span] = design.term_columns(term, values)
    return columns


def parameters_for(fit: Fit, name: str) -> Parameters:
    """Return the parameters with just the equations in which a column's effect can differ."""
    terms = terms_reading(fit.spec, name)
    return fit.parameters.on([at for term in terms for at in range(term.start, term.stop)])


def _finite_numbers(given: Any, option: str, wanted: str, dimensions: int) -> Array:
    found = np.asarray(given)
    usable = found.dtype.kind in "iuf" and found.ndim <= dimensions and found.size
    if not usable or not np.isfinite(found).all():
        raise MultinomialError(f"{option} must be {wanted}.")
    return found.astype(float).ravel()


def reference_and_values(
    analysis: Analysis, name: str, reference: Any, values: Any
) -> tuple[float, Array]:
    """Default to the median, and to the 1st to the 99th percentile with the reference."""
    if reference is None or values is None:
        low, median, high = fitted_quantiles(
            analysis.sample, name, [0.01, 0.5, 0.99], "give reference= and values="
        )
        reference = median if reference is None else reference
    reference = _finite_numbers(reference, "reference", "one finite number", 0).item()
    if values is None:
        grid = np.linspace(min(low, reference), max(high, reference), _POINTS)
        return reference, np.union1d(grid, [reference])
    return reference, _finite_numbers(values, "values", "a list of finite numbers", 1)


def odds_ratio_curve(
    analysis: Analysis, name: str, reference: Any, values: Any, at: Any, alpha: float
) -> pd.DataFrame:
    """Estimate exp((d(x) - d(reference))' b) in each equation, where d is the design's row."""
    spec, fit = analysis.spec, analysis.fit
    fit.require("odds_ratio_curve")
    check_dose(spec, name, "odds_ratio_curve")
    check_moved(analysis, [name])
    critical_value(alpha)
    grid = fixed_modifiers(spec, name, at)
    reference, x = reference_and_values(analysis, name, reference, values)
    if len(x) * len(grid.settings) > limits.GRID_POINTS:
        raise MultinomialError(f"The curve passes the limit of {limits.GRID_POINTS:,} points.")
    designs = [design_along(spec, name, np.append(x, reference), each) for each in grid.settings]
    rows = np.hstack([np.where(x == reference, 0, d[:, :-1] - d[:, -1:]) for d in designs]).T
    parameters = parameters_for(fit, name)
    columns = exponentiated(_log_ratios(analysis, parameters.in_equations(rows), alpha))

    outcomes, taken = parameters.outcomes, ["outcome", "term", *columns]
    points = [(*setting, value) for setting in grid.labels for value in x]
    headings = told_apart([*taken, *grid.names, name])[len(taken) :]
    frame = pd.DataFrame(points * len(outcomes), columns=list(headings))
    frame.insert(0, "outcome", outcomes.repeat(len(points)))
    frame.insert(1, "term", name)
    frame = frame.assign(**columns)
    frame.attrs["reference"] = reference
    return frame


def _log_ratios(analysis: Analysis, contrasts: Array, alpha: float) -> dict[str, Array]:
    """Estimate contrasts. One of all zeros is exactly 0, so the variance is not asked about it."""
    moves = contrasts.any(axis=1)
    asked = contrasts[moves] if moves.any() else np.zeros_like(contrasts[:1])
    columns = {}
    for name, found in estimate(analysis, linear_combinations(asked), alpha).items():
        columns[name] = np.full(len(contrasts), _AT_REFERENCE.get(name, np.nan), found.dtype)
        columns[name][moves] = found
    return columns

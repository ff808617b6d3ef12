"""Probabilities and their slopes, averaged over rows, with gradients for the delta method.

Only sums of coefficient size are kept, so memory doesn't grow with the rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from multinomial.data.recipe import Recipe
from multinomial.effects.outcomes import variation
from multinomial.fitting.fit import Fit
from multinomial.fitting.separation.estimability import VANISHED, Estimability
from multinomial.formula.design import Design
from multinomial.formula.nodes import Constant
from multinomial.formula.slopes import slope
from multinomial.formula.values import ColumnValues, Matrix, Value, numbers
from multinomial.models.predictions import Move
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns

# The key of the offsets among the variables. No variable's text is empty.
OFFSET = ""


@dataclass(frozen=True)
class ByRow:
    """A value for each row, in the column with this name."""

    column: str


@dataclass(frozen=True)
class Scenario:
    """The columns to set, and those to differentiate in.

    `slopes` maps each of the latter to its scale, which sizes numerical differences. If they are
    `relative`, they are those of log p in log x. `shifts` has amounts to add to columns, after they
    are set.
    """

    settings: Mapping[str, Value | ByRow]
    slopes: dict[str, float] = field(default_factory=dict)
    shifts: dict[str, float] = field(default_factory=dict)
    relative: bool = False

    def applied(self, table: ColumnValues) -> ColumnValues:
        table = set_columns(table, self.settings)
        shifted = {name: numbers(table.columns[name]) + by for name, by in self.shifts.items()}
        return replace(table, columns=table.columns | shifted) if shifted else table

    def then(self, other: "Scenario") -> "Scenario":
        return replace(other, settings={**self.settings, **other.settings})


@dataclass(frozen=True)
class Inputs:
    """The values of the design's variables, and their slopes in each wanted column."""

    values: dict[str, Array]
    slopes: list[dict[str, Array]]


@dataclass
class Averages:
    """Weighted sums over rows of Q quantities: the probabilities, then each slope.

    For J outcomes, `values` is Q x J and `gradients` Q x J x m. `undetermined` has Q entries, which
    are positive where the data don't determine some row. `p_times_rest` has each one's p (1 - p).
    """

    values: Array
    gradients: Array
    undetermined: Array
    p_times_rest: Array

    def __iadd__(self, other: "Averages") -> "Averages":
        self.values += other.values
        self.gradients += other.gradients
        self.undetermined += other.undetermined
        self.p_times_rest += other.p_times_rest
        return self


def set_columns(table: ColumnValues, settings: Mapping[str, Value | ByRow]) -> ColumnValues:
    for name, value in settings.items():
        if isinstance(value, ByRow):
            table = replace(table, columns=table.columns | {name: table.columns[value.column]})
        else:
            table = table.with_value(name, value)
    return table


def inputs_of(
    recipe: Recipe, table: ColumnValues, scenario: Scenario, numeric: ColumnValues | None = None
) -> Inputs:
    """Evaluate the variables. If `numeric` is given, those that aren't factors read it."""
    table = scenario.applied(table)
    numeric = table if numeric is None else scenario.applied(numeric)
    variables = recipe.design.variables
    values = {t: v.values(table if v.levels else numeric) for t, v in variables.items()}
    if (offset := recipe.offset.values(numeric)) is not None:
        values[OFFSET] = offset
    slopes = [slopes_in(recipe, numeric, *each) for each in scenario.slopes.items()]
    for name, own in zip(scenario.slopes if scenario.relative else (), slopes, strict=False):
        own.update({text: each * numbers(numeric.columns[name]) for text, each in own.items()})
    return Inputs(values, slopes)


def slopes_in(recipe: Recipe, table: ColumnValues, name: str, spread: float) -> dict[str, Array]:
    """Differentiate every variable that is smooth in a column."""
    slopes = {}
    for text in recipe.design.readers.get(name, ()):
        if (
            derivative := slope(recipe.design.variables[text].node, name, table, spread)
        ) is not None:
            slopes[text] = np.atleast_2d(derivative)
    moving = [slope(node, name, table, spread) for node in recipe.offset.nodes]
    constants = [
        Constant(Matrix(np.atleast_2d(derivative), ()))
        for derivative in moving
        if derivative is not None
    ]
    if (offset := replace(recipe.offset, nodes=tuple(constants)).values(table)) is not None:
        slopes[OFFSET] = offset
    return slopes


def summed(design: Design, inputs: Inputs, weights: Array) -> tuple[Array, ...]:
    """Sum each input over the rows, with weights. A factor gives the weight of each level."""

    def total(text: str, values: Array) -> Array:
        if values.ndim == 2:
            return values @ weights
        return np.bincount(values, weights, len(design.variables[text].levels or ()))

    return tuple(total(*item) for part in (inputs.values, *inputs.slopes) for item in part.items())


def unsummed(like: Inputs, sums: tuple[Array, ...], weight: float) -> Inputs:
    """Turn the sums from `summed` into one average row, laid out as `like` is."""
    means = iter(sums)
    parts = [
        {t: next(means)[:, None] / weight for t in part} for part in (like.values, *like.slopes)
    ]
    return Inputs(parts[0], parts[1:])


def design_of(design: Design, values: dict[str, Array], n_rows: int) -> Columns:
    """Build the design, where a factor may be given as its levels' shares and not as codes."""
    if all(
        value.ndim == 1 for text, value in values.items() if text and design.variables[text].levels
    ):
        return design.matrix_from(values, n_rows)
    terms = [design.term_columns(term, values) for term in design.terms]
    return Columns(np.vstack([np.ones((int(design.intercept), n_rows)), *terms]))


def _design_slope(
    design: Design, values: dict[str, Array], slopes: dict[str, Array]
) -> tuple[Array, Array]:
    """Return the design columns that move, and their slopes, by the product rule."""
    places, columns = [np.empty(0, int)], []
    for term in design.terms:
        parts = [
            design.term_columns(term, values | {t: slopes[t]})
            for t in term.variables
            if t in slopes
        ]
        if parts:
            places.append(np.arange(term.start, term.stop))
            columns.append(sum(parts[1:], parts[0]))
    n_rows = next(iter(slopes.values())).shape[1]
    return np.concatenate(places), np.vstack([np.empty((0, n_rows)), *columns])


def moves_of(design: Design, inputs: Inputs, scenario: Scenario) -> list[Move]:
    """For each slope, return the design's columns that move, their slopes, and the offsets'."""
    moves = []
    for slopes, spread in zip(inputs.slopes, scenario.slopes.values(), strict=True):
        if not all(np.isfinite(derivative).all() for derivative in slopes.values()):
            slopes = {text: np.full_like(derivative, np.nan) for text, derivative in slopes.items()}
        step = 1e-5 if scenario.relative else 1e-4 * spread
        moves.append(
            Move(*_design_slope(design, inputs.values, slopes), slopes.get(OFFSET, 0), step)
        )
    return moves


def row_values(fit: Fit, outcomes: Array, scenario: Scenario, table: ColumnValues) -> Array:
    """Return the Q x J x n values that `average` adds up."""
    inputs = inputs_of(fit.spec.recipe, table, scenario)
    x = design_of(fit.spec.design, inputs.values, table.n_rows)
    found = fit.at(x, inputs.values.get(OFFSET)).by_row(moves_of(fit.spec.design, inputs, scenario))
    found = outcomes @ found
    if scenario.relative:
        with np.errstate(all="ignore"):
            found[1:] /= found[0]
    return found


def average(
    fit: Fit,
    estimability: Estimability,
    outcomes: Array,
    scenario: Scenario,
    inputs: Inputs,
    weights: Array,
    origin: Columns | None,
) -> Averages:
    """Sum the J x K `outcomes` of the probabilities, and their slopes, over rows. `origin` is their
    design as it was fitted."""
    x, moves = (
        design_of(fit.spec.design, inputs.values, len(weights)),
        moves_of(fit.spec.design, inputs, scenario),
    )
    determined = [estimability.always or estimability.everywhere(x, origin)]
    for (places, dx, *_), spread in zip(moves, scenario.slopes.values(), strict=True):
        nearby = (x.moved(places, way * spread * dx) for way in (-1e-3, 1e-3))
        determined.append(estimability.always or estimability.everywhere(x, origin, list(nearby)))
    found = fit.at(x, inputs.values.get(OFFSET))
    undetermined = 1.0 - np.array(determined)
    by_row = variation(outcomes, found.probabilities)
    values, gradients = found.totals(weights, [] if scenario.relative else moves)
    values, gradients = values @ outcomes.T, outcomes @ gradients
    if scenario.relative:
        with np.errstate(all="ignore"):
            slopes, their = zip(
                *(found.relative_totals(weights, m, outcomes) for m in moves), strict=True
            )
        # A probability that separation sends to 0 has no logarithm. An infinite slope gives NaN.
        lost = (np.abs(outcomes) @ found.probabilities < VANISHED).any(axis=1) & fit.is_separated
        values, gradients = (
            np.vstack([values, np.where(lost, np.inf, slopes)]),
            np.vstack([gradients, their]),
        )
    return Averages(values, gradients, undetermined, by_row @ weights)

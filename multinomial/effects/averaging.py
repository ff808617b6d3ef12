"""Probabilities and their slopes, averaged over observations, with their gradients.

Only sums of coefficient size are kept, so memory doesn't grow with the rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from multinomial.data.recipe import Chunk, Recipe
from multinomial.effects.outcomes import variation
from multinomial.fitting.fit import Fit
from multinomial.fitting.separation.estimability import VANISHED, Estimability
from multinomial.formula.design import Design
from multinomial.formula.nodes import Constant
from multinomial.formula.slopes import slope
from multinomial.formula.values import (
    ColumnValues,
    Factor,
    Matrix,
    Value,
    concatenated,
    numbers,
    take,
)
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
class Slope:
    """A column to differentiate in, `only` in the rows of any alternatives that are listed.

    Its `scale` sizes numerical differences.
    """

    name: str
    scale: float
    only: tuple[int, ...] = ()


@dataclass(frozen=True)
class Scenario:
    """The columns to set, `before` which another scenario may apply, and the slopes to take.

    `shifts` has amounts to add to columns, after they are set. Both change a column in `only` just
    for those alternatives. The cases do `without` some, and `like` is as in `CaseColumns`. If the
    slopes are `relative` they are in log x, and if they are `of_logs` they are those of log p.
    """

    settings: Mapping[str, Value | ByRow]
    slopes: tuple[Slope, ...] = ()
    shifts: dict[str, float] = field(default_factory=dict)
    relative: bool = False
    of_logs: bool = False
    only: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    without: tuple[int, ...] = ()
    like: Array | None = None
    before: "Scenario | None" = None

    def offered(self, chunk: Any) -> Chunk:
        """Give some observations the alternatives that are on offer."""
        chunk = chunk if self.like is None else replace(chunk, like=self.like)
        return chunk.without(self.without) if self.without else chunk

    def applied(self, table: ColumnValues, chunk: Any) -> ColumnValues:
        """Change a table of a chunk's `design_rows`."""
        table = table if self.before is None else self.before.applied(table, chunk)
        new = set_columns(table, self.settings).columns
        new = new | {name: numbers(new[name]) + by for name, by in self.shifts.items()}
        for name in self.only.keys() & {*self.settings, *self.shifts}:
            new[name] = _where(chunk.rows_with(self.only[name]), new[name], table.columns[name])
        return replace(table, columns=new)

    def then(self, other: "Scenario") -> "Scenario":
        return replace(other, before=self, without=self.without, like=self.like)


def _where(marked: Array, new: Any, old: Any) -> Value:
    if isinstance(old, Factor):  # a stored fit may not know a column's levels
        levels = list(dict.fromkeys([*old.levels, *new.levels]))
        old, new = (e.recoded(list(map(levels.index, e.levels)), levels) for e in (old, new))
    return take(concatenated(old, new), np.arange(len(marked)) + len(marked) * marked)


@dataclass(frozen=True)
class Inputs:
    """The values of the design's variables, and their slopes in each wanted column."""

    values: dict[str, Array]
    slopes: list[dict[str, Array]]


@dataclass
class Averages:
    """Weighted sums over rows of Q quantities: the probabilities, then each slope.

    Beside slopes of logarithms, the first is 1 for an outcome that is on offer, and otherwise 0.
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
    recipe: Recipe, chunk: Any, scenario: Scenario, numeric: ColumnValues | None = None
) -> Inputs:
    """Evaluate the variables. If `numeric` is given, those that aren't factors read it."""
    table = scenario.applied(chunk.design_rows, chunk)
    numeric = table if numeric is None else scenario.applied(numeric, chunk)
    variables = recipe.design.variables
    values = {t: v.values(table if v.levels else numeric) for t, v in variables.items()}
    if (offset := recipe.offset.values(numeric)) is not None:
        values[OFFSET] = offset
    slopes = []
    for each in scenario.slopes:
        own = slopes_in(recipe, numeric, each.name, each.scale)
        if scenario.relative:
            own = {text: dx * numbers(numeric.columns[each.name]) for text, dx in own.items()}
        if each.only:
            own = {text: np.where(chunk.rows_with(each.only), dx, 0) for text, dx in own.items()}
        slopes.append(own)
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
    if len(columns) == 1:  # as is usual, and then it needs no copy
        return places[1], columns[0]
    n_rows = next(iter(slopes.values())).shape[1]
    return np.concatenate(places), np.vstack([np.empty((0, n_rows)), *columns])


def _at(
    design: Design, chunk: Chunk, inputs: Inputs, scenario: Scenario
) -> tuple[Any, Array | None, list[Move]]:
    """Return the observations' design and offsets, and how those move along each slope."""
    x = design_of(design, inputs.values, chunk.design_rows.n_rows)
    moves = []
    for slopes, each in zip(inputs.slopes, scenario.slopes, strict=True):
        if not all(np.isfinite(derivative).all() for derivative in slopes.values()):
            slopes = {text: np.full_like(derivative, np.nan) for text, derivative in slopes.items()}
        places, dx = _design_slope(design, inputs.values, slopes)
        of_offset: Any = 0
        if OFFSET in slopes:
            of_offset = chunk.by_observation(slopes[OFFSET]).reshape(len(chunk.counts), -1)
        step = 1e-5 if scenario.relative else 1e-4 * each.scale
        moves.append(Move(places, chunk.by_observation(dx), of_offset, step))
    return *chunk.gathered(x, inputs.values.get(OFFSET)), moves


def _on_offer(outcomes: Array, chunk: Chunk) -> Array:
    return np.abs(outcomes) @ chunk.on_offer > 0


def row_values(fit: Fit, outcomes: Array, scenario: Scenario, chunk: Chunk) -> Array:
    """Return the Q x J x n values that `average` adds up."""
    chunk = scenario.offered(chunk)
    inputs = inputs_of(fit.spec.recipe, chunk, scenario)
    x, offset, moves = _at(fit.spec.design, chunk, inputs, scenario)
    found = outcomes @ fit.at(x, offset).by_row(moves)
    if scenario.of_logs:
        with np.errstate(all="ignore"):
            found = np.where(_on_offer(outcomes, chunk), found / found[0], 0)
    return found


def average(
    fit: Fit,
    estimability: Estimability,
    outcomes: Array,
    scenario: Scenario,
    chunk: Chunk,
    inputs: Inputs,
    weights: Array,
    origin: Any,
    with_gradients: bool = True,
) -> Averages:
    """Sum the J x K `outcomes` of the probabilities, and their slopes, over observations. `origin`
    is their design as it was fitted."""
    x, offset, moves = _at(fit.spec.design, chunk, inputs, scenario)
    determined = [estimability.always or estimability.everywhere(x, offset, origin)]
    for (places, dx, *_), each in zip(moves, scenario.slopes, strict=True):
        step = 1e-3 * (1 if scenario.relative else each.scale)
        nearby = (x.moved(places, way * step * dx) for way in (-1, 1))
        determined.append(
            estimability.always or estimability.everywhere(x, offset, origin, list(nearby))
        )
    found, offered = fit.at(x, offset), _on_offer(outcomes, chunk)
    if scenario.of_logs:
        own = weights if offered.all() else weights * offered
        with np.errstate(all="ignore"):
            slopes, their = zip(
                *(found.relative_totals(own, m, outcomes) for m in moves), strict=True
            )
        # A probability that separation sends to 0 has no logarithm. An infinite slope gives NaN.
        lost = (np.abs(outcomes) @ found.probabilities < VANISHED) & offered & fit.is_separated
        values = np.vstack([offered @ weights, np.where(lost.any(axis=1), np.inf, slopes)])
        gradients = np.array([np.zeros_like(their[0]), *their])
    elif not with_gradients:
        values = found.total_values(weights, moves) @ outcomes.T
        gradients = np.zeros((*values.shape, fit.model.size))
    else:
        values, gradients = found.totals(weights, moves)
        values, gradients = values @ outcomes.T, outcomes @ gradients
    by_row = variation(outcomes, found.probabilities)
    return Averages(values, gradients, 1.0 - np.array(determined), by_row @ weights)

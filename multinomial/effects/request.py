"""Where margins are taken: `at` and `by`, checked, and the cells that they make."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial import limits
from multinomial.data.sample import Rows, Sample
from multinomial.effects.averaging import Averages, ByRow, Scenario
from multinomial.effects.comparisons import Cell
from multinomial.effects.derived import check_moved
from multinomial.effects.grid import AS_OBSERVED, CHANGED, AtGrid, is_profiles, values_by_row
from multinomial.effects.groups import ByGroups, averages_by_group, row_terms
from multinomial.effects.markets import ALTERNATIVE, Market
from multinomial.effects.outcomes import Outcomes
from multinomial.effects.predictions import boundary_status
from multinomial.effects.variables import names_list
from multinomial.errors import MultinomialError, check_choice
from multinomial.fitting.fit import Fit
from multinomial.formula.design import told_apart
from multinomial.formula.labels import label_text
from multinomial.inference.analysis import Analysis
from multinomial.inference.quantities import Quantity
from multinomial.models.status import Status

# A column of `at` or `by` that has one of these names gets a suffix, as in "status.1".
RESERVED = "outcome term contrast comparison profile estimate std_error statistic df".split()
RESERVED += "p_value conf_low conf_high fmi status".split()


@dataclass(frozen=True)
class Request:
    """`at`'s points, `by`'s groups, and what is averaged in each."""

    grid: AtGrid
    # The scenario at each of the grid's points.
    points: list[Scenario]
    market: Market
    # The grid's columns of values by row, in each imputed copy.
    by_row: dict[Rows, dict[str, Any]]
    groups: ByGroups
    outcomes: Outcomes
    at_means: bool
    # Whether the rows that are averaged over count as a sample, and whether the call said so.
    sampled: bool
    said_predictors: bool

    @classmethod
    def of(
        cls,
        analysis: Analysis,
        at: Any,
        by: Any,
        at_means: bool,
        outcomes: Any,
        predictors: str | None,
        compares: bool,
        alternatives: Mapping[str, Any],
    ) -> "Request":
        analysis.fit.require("margins")
        if at_means:
            analysis.fit.require("at_means")
        market = Market.of(analysis, **alternatives)
        sample = market.new or analysis.copies[0].sample
        _check_plain_columns(sample)
        at = at if is_profiles(at) or not isinstance(at, Mapping) else {str(n): at[n] for n in at}
        needs_two = compares and not names_list(by)
        grid, has_reference = _grid_of(sample, at, needs_two, bool(market.added or market.removed))
        points = [
            market.scenario(point, has_reference and not number)
            for number, point in enumerate(grid.settings)
        ]
        crossed = (
            []
            if is_profiles(at)
            else [
                n
                for n in grid.names
                if not isinstance(grid.settings[-1][n], ByRow) and np.size(at[n]) > 1
            ]
        )
        for moved, changed in dict.fromkeys(
            (tuple(point), tuple(n for n, v in point.items() if isinstance(v, ByRow)))
            for point in grid.settings
        ):
            check_moved(analysis, moved, False, changed, crossed, at_means)
        by_row = {
            copy.rows: {
                key: values_by_row(market.new or copy.sample, *each)
                for key, each in grid.by_row.items()
            }
            for copy in analysis.copies
        }
        groups = ByGroups.of(market.new or analysis.sample, names_list(by))
        for name in (name for name in groups.names if any(name in each for each in grid.settings)):
            raise MultinomialError(f"{name!r} is in both at and by. Set it, or group by it.")
        if (cells := len(grid.settings) * math.prod(map(len, groups.levels))) > limits.CELLS:
            raise MultinomialError(
                f"at and by together make {cells:,} cells, and the limit is {limits.CELLS:,}. "
                "Use fewer points or groups."
            )
        check_choice("predictors", predictors, [None, "sampled", "fixed"])
        if at_means and predictors == "sampled":
            raise MultinomialError(
                "at_means predicts for one fixed row, so its predictors aren't sampled."
            )
        if market.new and predictors == "sampled":
            raise MultinomialError("The cases of data= are taken as given, so they aren't sampled.")
        predictors = "fixed" if market.new else predictors
        by_default = analysis.copies[0].variance.samples_predictors and not at_means
        sampled = predictors == "sampled" if predictors else by_default
        if sampled:
            analysis.fit.require("sampled predictors", 'predictors="sampled"')
        outcomes = Outcomes.of(analysis, outcomes, market.new)
        said = predictors is not None
        return cls(grid, points, market, by_row, groups, outcomes, at_means, sampled, said)

    @property
    def names(self) -> list[str]:
        """The columns that label a cell."""
        taken = RESERVED + [ALTERNATIVE] * bool(self.market.attributes)
        names = list(told_apart([*taken, *self.groups.names, *self.grid.names]))
        names[len(taken) + len(self.groups.names) : 0] = ["profile"] * bool(self.grid.titles)
        return names[len(taken) :]

    @property
    def set_names(self) -> list[str]:
        """The columns that `at` sets."""
        return list(dict.fromkeys(name for point in self.grid.settings for name in point))

    def described(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Record what was set that the frame's rows may not show."""
        grid = self.grid
        frame.attrs["profiles"] = {
            title: {
                n: label_text(v) for n, v in zip(grid.names, point, strict=True) if v is not None
            }
            for title, point in zip(grid.titles or [], grid.labels, strict=False)
        }
        return frame

    @property
    def notes(self) -> list[str]:
        changed = dict.fromkeys(name for name, _ in self.grid.by_row.values())
        notes = [f"{name} is set to a value of its own in each row." for name in changed]
        notes += ["Other predictors are at their means."] * self.at_means
        return [*notes, *self.market.notes(self.set_names), *self.outcomes.notes]

    def averages(self, analysis: Analysis, states: list[Scenario]) -> tuple[list[Cell], Quantity]:
        """Return the cells' labels, and their averages.

        Those run by cell, by state, by the probability and then each slope, and by outcome.
        """
        grid, by_row, weights = self.grid, self.by_row[analysis.rows], self.outcomes.weights
        scenarios = [point.then(state) for point in self.points for state in states]
        given = analysis, self.groups, weights, scenarios
        found = averages_by_group(*given, self.at_means, by_row, self.market)
        cells = [
            (*self.groups.label(group), *(grid.titles or [])[at : at + 1], *point)
            for group in found
            for at, point in enumerate(grid.labels)
        ]
        whole = Quantity.stacked(
            [_quantity(analysis.fit, e) for _, own in found.values() for e in own]
        )
        if not self.sampled or analysis.reweighting is not None:
            return cells, whole
        identity = sparse.eye_array(len(whole.values), format="csr")
        return cells, replace(whole, by_row={row_terms(*given, by_row, found): identity})


def _quantity(fit: Fit, averages: Averages) -> Quantity:
    values, status = averages.values, boundary_status(fit, averages.p_times_rest)
    unknown = (averages.undetermined > 0)[:, None] | np.isnan(values)
    status = np.maximum(status, unknown * Status.UNDETERMINED)
    status = np.where(np.isinf(values), Status.UNDEFINED, status)
    # What is left of a vanished probability is rounding.
    values = np.where(status == Status.BOUNDARY, values.round(10) + 0.0, values)
    gradient = np.nan_to_num(averages.gradients, posinf=0, neginf=0)
    return Quantity(values.ravel(), gradient.reshape(values.size, -1), status.ravel())


def _grid_of(sample: Sample, at: Any, needs_two: bool, new_offer: bool) -> tuple[AtGrid, bool]:
    """Read `at`, and say whether its first point is a reference that was added.

    If one point `needs_two`, its changed columns and any `new_offer` of alternatives are set
    against the data as they are.
    """
    if is_profiles(at):
        return AtGrid.of_profiles(sample, at), False
    if not isinstance(at, Mapping | None):
        raise MultinomialError(
            'at must be a dict of values, such as {"age": [30, 60]}, or a list of profiles. '
            "For the means, use at_means=True."
        )
    grid = AtGrid.on_rows(sample, at or {})
    if not (needs_two and (grid.by_row or new_offer) and len(grid.labels) == 1):
        return grid, False
    fixed = dict(zip(grid.names, grid.labels[0], strict=True))
    both = {AS_OBSERVED: fixed, CHANGED: dict(at or {}) | fixed}
    return AtGrid.of_profiles(sample, both if new_offer else list(both.values())), True


def _check_plain_columns(sample: Sample) -> None:
    made = [
        name
        for name in sample.recipe.predictors
        if re.search(r"[(:\[]", name) and (sample.from_arrays or name in sample.outside)
    ]
    if made:
        raise MultinomialError(
            f"Margins follow each variable through its transforms and interactions, but {made[0]} "
            "came ready-made. Fit from a formula whose functions work row by row."
        )

"""Where margins are taken: `at` and `by`, checked, and the cells that they make."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits
from multinomial.data.sample import Sample
from multinomial.effects.averaging import Averages, Scenario
from multinomial.effects.comparisons import Cell
from multinomial.effects.derived import check_moved
from multinomial.effects.grid import AtGrid, check_predictors, is_profiles, values_by_row
from multinomial.effects.groups import ByGroups, averages_by_group, row_terms
from multinomial.effects.variables import names_list
from multinomial.errors import MultinomialError, check_choice
from multinomial.formula.design import told_apart
from multinomial.formula.labels import label_text
from multinomial.inference.analysis import Analysis
from multinomial.inference.quantities import RowTerms

# A column of `at` or `by` that has one of these names gets a suffix, as in "status.1".
RESERVED = "outcome term contrast comparison profile estimate std_error statistic df".split()
RESERVED += "p_value conf_low conf_high fmi status".split()


@dataclass(frozen=True)
class Request:
    """`at`'s points and row-by-row values, and `by`'s groups."""

    grid: AtGrid
    by_row: dict[str, Any]
    groups: ByGroups
    at_means: bool
    # Whether the rows that are averaged over count as a sample.
    sampled: bool

    @classmethod
    def of(
        cls, analysis: Analysis, at: Any, by: Any, at_means: bool, predictors: str | None
    ) -> "Request":
        analysis.fit.require("margins")
        spec, sample, by_row = analysis.spec, analysis.copies[0].sample, {}
        _check_plain_columns(sample)
        if is_profiles(at):
            grid = AtGrid.of_profiles(spec, at)
        elif isinstance(at, Mapping | None):
            at = {str(name): given for name, given in (at or {}).items()}
            check_predictors(spec, at)
            found = {name: values_by_row(sample, name, given) for name, given in at.items()}
            by_row = {name: values for name, values in found.items() if values is not None}
            grid = AtGrid.of(spec, {name: at[name] for name in at if name not in by_row})
        else:
            raise MultinomialError(
                'at must be a dict of values, such as {"age": [30, 60]}, or a list of profiles. '
                "For the means, use at_means=True."
            )
        crossed = [] if is_profiles(at) else [n for n in grid.names if np.size(at[n]) > 1]
        for moved in dict.fromkeys((*point, *by_row) for point in grid.settings):
            check_moved(analysis, moved, False, by_row, crossed, at_means)
        groups = ByGroups.of(analysis.sample, names_list(by))
        for name in (name for name in groups.names if name in (*grid.names, *by_row)):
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
        by_default = analysis.copies[0].variance.samples_predictors and not at_means
        return cls(
            grid, by_row, groups, at_means, predictors == "sampled" if predictors else by_default
        )

    @property
    def names(self) -> list[str]:
        """The columns that label a cell."""
        names = list(told_apart([*RESERVED, *self.groups.names, *self.grid.names]))
        names[len(RESERVED) + len(self.groups.names) : 0] = ["profile"] * bool(self.grid.titles)
        return names[len(RESERVED) :]

    def described(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Record what was set that the frame's rows may not show."""
        grid = self.grid
        frame.attrs["profiles"] = {
            title: {
                n: label_text(v) for n, v in zip(grid.names, point, strict=True) if v is not None
            }
            for title, point in zip(grid.titles or [], grid.labels, strict=False)
        }
        frame.attrs["set by row"] = list(self.by_row)
        frame.attrs["sampled"] = self.sampled
        return frame

    def averages(
        self, analysis: Analysis, states: list[Scenario]
    ) -> tuple[list[Cell], list[list[Averages]], Callable[[Any], RowTerms]]:
        """Return the cells' labels, each one's average in each state, and a way to get
        `RowTerms`."""
        grid, size = self.grid, len(states)
        scenarios = [Scenario(point).then(state) for point in grid.settings for state in states]
        found = averages_by_group(analysis, self.groups, scenarios, self.at_means, self.by_row)
        cells = [
            (*self.groups.label(group), *(grid.titles or [])[at : at + 1], *point)
            for group in found
            for at, point in enumerate(grid.labels)
        ]
        averages = [
            own[at : at + size] for _, own in found.values() for at in range(0, len(own), size)
        ]
        return (
            cells,
            averages,
            partial(row_terms, analysis, self.groups, scenarios, self.by_row, found),
        )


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

"""Average predicted probabilities and marginal effects, on the user's own variables."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.sample import Sample
from multinomial.effects.averaging import Averages, Scenario
from multinomial.effects.grid import AtGrid, values_by_row
from multinomial.effects.groups import ByGroups, averages_by_group
from multinomial.effects.predictions import boundary_status
from multinomial.effects.variables import Steps, effect_variables, names_list
from multinomial.errors import MultinomialError, check_choice, quoted, unknown, warn
from multinomial.estimators.fit import Fit
from multinomial.formula.design import told_apart
from multinomial.formula.values import numbers
from multinomial.inference.analysis import Analysis, Estimand
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import columns_from
from multinomial.inference.quantities import Quantity, Status

_RESERVED = ["outcome", "term", "contrast", "estimate", "std_error", "statistic", "df", "p_value"]
_RESERVED += ["conf_low", "conf_high", "fmi", "status"]


@dataclass(frozen=True)
class _Request:
    """Where to average: `at`'s grid and row-by-row values, and `by`'s groups."""

    grid: AtGrid
    by_row: dict[str, Any]
    groups: ByGroups
    at_means: bool

    @classmethod
    def of(cls, analysis: Analysis, at: Any, by: Any, at_means: bool) -> "_Request":
        spec, sample = analysis.spec, analysis.copies[0].sample
        _check_plain_columns(sample)
        if not isinstance(at, Mapping | None):
            raise MultinomialError(
                'at must be a dict of values, such as {"age": [30, 60]}. For the means, use '
                "at_means=True."
            )
        at = {str(name): given for name, given in (at or {}).items()}
        groups = ByGroups.of(analysis.sample, names_list(by))
        for name in at:
            if name not in spec.recipe.predictors:
                raise unknown("predictor", name, spec.recipe.predictors)
            if name in groups.names:
                raise MultinomialError(f"{name!r} is in both at and by. Set it, or group by it.")
        found = {name: values_by_row(sample, name, given) for name, given in at.items()}
        by_row = {name: values for name, values in found.items() if values is not None}
        grid = AtGrid.of(spec, {name: given for name, given in at.items() if name not in by_row})
        return cls(grid, by_row, groups, at_means)

    def averages(self, analysis: Analysis, scenarios: list[Scenario]) -> Any:
        return averages_by_group(analysis, self.groups, scenarios, self.at_means, self.by_row)

    def frame(
        self, analysis: Analysis, of: Estimand, first: list[str], alpha: float, method: str
    ) -> pd.DataFrame:
        """Estimate a quantity that has K values for each of its keys."""
        critical_value(alpha)
        check_choice("method", method, ["wald", "percentile"])
        with progress.task("Averaging", analysis.fit.options.progress):
            spread = analysis.variance.spread(analysis, of)
        names = told_apart([*_RESERVED, *self.groups.names, *self.grid.names])[len(_RESERVED) :]
        keys, labels = (
            pd.DataFrame(spread.quantity.keys, columns=[*first, *names]),
            analysis.spec.labels,
        )
        frame = keys.iloc[np.arange(len(keys)).repeat(len(labels))].reset_index(drop=True)
        frame.insert(0, "outcome", labels[np.tile(np.arange(len(labels)), len(keys))])
        return frame.assign(**columns_from(spread, alpha, 0, method))


def _check_plain_columns(sample: Sample) -> None:
    made = [
        name
        for name in sample.recipe.predictors
        if re.search(r"[(:\[]", name) and (sample.from_arrays or name in sample.outside)
    ]
    if made := made or (_products_of_others(sample) if sample.from_arrays else []):
        raise MultinomialError(
            f"Margins follow each variable through its transforms and interactions, but {made[0]} "
            "came ready-made. Fit from a formula whose functions work row by row."
        )


def _products_of_others(sample: Sample) -> list[str]:
    """List the columns of a ready design that are the square or the product of others."""
    names, table = sample.recipe.predictors, sample.table("Margins")
    some = table.take(slice(None, None, 1 + table.n_rows // 2000))
    x = np.array([numbers(some.columns[name]) for name in names]).reshape(len(names), -1)
    varies = np.ptp(x, axis=1) > 0
    # Equal columns have equal sums under random weights, and others almost surely don't.
    weighted = x * np.random.default_rng(0).uniform(size=x.shape[1])
    products, found = weighted @ x.T, []
    for at in np.flatnonzero(varies):
        others = varies & (x != x[at]).any(axis=1)
        if np.isclose(products[np.ix_(others, others)], weighted[at].sum(), 1e-13, 0).any():
            found.append(names[at])
    return found


def _average(fit: Fit, averages: Averages, place: int) -> Quantity:
    """Return the K probabilities (place 0), or their slopes in one column."""
    values, status = averages.values[place], boundary_status(fit, averages.values[0])
    if averages.undetermined[place] or not np.isfinite(values).all():
        status[:] = Status.UNDETERMINED
    # What is left of a vanished probability is rounding.
    values = np.where(status == Status.BOUNDARY, values.round(10) + 0.0, values)
    return Quantity(values, np.nan_to_num(averages.gradients[place]), status)


def _difference(one: Any, other: Any) -> Quantity:
    status = np.maximum(one.status, other.status)
    return Quantity(one.values - other.values, one.gradient - other.gradient, status)


def _stacked(parts: list[tuple[Any, Any]], scale: str) -> Quantity:
    keys, quantities = zip(*parts, strict=True)
    arrays = (
        np.concatenate([getattr(q, n) for q in quantities])
        for n in ("values", "gradient", "status")
    )
    values, gradient, status = arrays
    return Quantity(values, gradient, status, scale, keys)


def margins(
    analysis: Analysis, at: Any, by: Any, at_means: bool, alpha: float, method: str = "wald"
) -> pd.DataFrame:
    request = _Request.of(analysis, at, by, at_means)
    scenarios = [Scenario(settings) for settings in request.grid.settings]

    def probabilities(each: Analysis) -> Quantity:
        parts = [
            ((*group, *point), _average(each.fit, averages, 0))
            for group, by_scenario in request.averages(each, scenarios)
            for point, averages in zip(request.grid.labels, by_scenario, strict=True)
        ]
        return _stacked(parts, "probability")

    return request.frame(analysis, probabilities, [], alpha, method).drop(
        columns=["statistic", "p_value"]
    )


def marginal_effects(
    analysis: Analysis,
    variables: Any,
    at: Any,
    by: Any,
    at_means: bool,
    alpha: float,
    method: str = "wald",
) -> pd.DataFrame:
    request = _Request.of(analysis, at, by, at_means)
    kinds = effect_variables(analysis.sample, variables)
    spreads = {name: kind for name, kind in kinds.items() if not isinstance(kind, Steps)}
    scenarios = []
    for settings in request.grid.settings:
        scenarios.append(Scenario(settings, spreads))
        for name, kind in kinds.items():
            if isinstance(kind, Steps):
                scenarios += [Scenario(settings | {name: value}) for value in kind.values]
    steep: dict[str, None] = {}

    def at_one_point(fit: Fit, results: Iterator[Averages]) -> Iterator[tuple[str, str, Quantity]]:
        slopes = next(results)
        for name, kind in kinds.items():
            if isinstance(kind, Steps):
                first, *others = (_average(fit, next(results), 0) for _ in kind.values)
                for label, other in zip(kind.labels[1:], others, strict=True):
                    yield name, f"{label} vs {kind.labels[0]}", _difference(other, first)
                continue
            place = 1 + list(spreads).index(name)
            if not np.isfinite(slopes.values[place]).all():
                steep[name] = None
            yield name, "slope", _average(fit, slopes, place)

    def effects(each: Analysis) -> Quantity:
        parts = []
        for group, by_scenario in request.averages(each, scenarios):
            results = iter(by_scenario)
            for point in request.grid.labels:
                found = at_one_point(each.fit, results)
                parts += [((name, how, *group, *point), effect) for name, how, effect in found]
        return _stacked(parts, "identity")

    frame = request.frame(analysis, effects, ["term", "contrast"], alpha, method)
    if steep:
        problem = (
            f"The slope in {quoted(steep)} is infinite in some rows, as that of a square root is "
            "at 0, so it has no average. Compare its values with margins(at=...)."
        )
        if variables is not None and len(steep) == len(kinds):
            raise MultinomialError(problem)
        warn(problem)
    return frame

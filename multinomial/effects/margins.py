"""Average predicted probabilities and marginal effects, on the user's own variables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits, progress
from multinomial.data.sample import Sample
from multinomial.effects.averaging import Averages, Scenario
from multinomial.effects.groups import Subgroups, averages_by_group
from multinomial.effects.variables import Steps, effect_variables, names_list
from multinomial.errors import MultinomialError, quoted, unknown, warn
from multinomial.estimators.fit import Fit
from multinomial.formula.design import told_apart
from multinomial.formula.frames import as_series, is_dask
from multinomial.formula.reading import read_like
from multinomial.formula.values import Value, is_missing, length, take
from multinomial.inference.coefficients import critical_value, wald_columns
from multinomial.numerics import Array
from multinomial.numerics.covariance import Covariance
from multinomial.separation.estimability import VANISHED

_RESERVED = "outcome term contrast estimate std_error statistic p_value conf_low conf_high".split()


@dataclass(frozen=True)
class _Grid:
    names: list[str]
    labels: list[tuple[Any, ...]]
    settings: list[dict[str, Value]]

    @classmethod
    def of(cls, fitted: Fit, at: Any) -> "_Grid":
        names, axes = list(at), []
        for name, given in at.items():
            labels = list(given) if np.ndim(given) else [given]
            values = read_like(pd.Series(labels), fitted.sample.source.template(name), name)
            if not length(values) or is_missing(values).any():
                raise MultinomialError(f"at needs values for {name!r}, none of them missing.")
            axes.append([(label, take(values, slice(i, i + 1))) for i, label in enumerate(labels)])
        if math.prod(map(len, axes)) > limits.GRID_POINTS:
            raise MultinomialError(f"at has more than the limit of {limits.GRID_POINTS:,} points.")
        points = list(product(*axes))
        return cls(
            names,
            [tuple(label for label, _ in point) for point in points],
            [{n: value for n, (_, value) in zip(names, point, strict=True)} for point in points],
        )


@dataclass(frozen=True)
class _Quantity:
    """K averages, their gradients, and which of them get a standard error."""

    values: Array
    gradients: Array
    determined: bool
    has_error: Array

    @classmethod
    def of(cls, fitted: Fit, averages: Averages, place: int) -> "_Quantity":
        probs = averages.values[0]
        # At 0 or 1, the limiting model knows nothing of the sampling error.
        interior = (probs * (1 - probs) >= VANISHED) | (fitted.estimate.limit is None)
        determined = not averages.undetermined[place] and np.isfinite(averages.values[place]).all()
        values = np.where(interior, averages.values[place], averages.values[place].round(10))
        return cls(values + 0.0, averages.gradients[place], determined, interior)

    def __sub__(self, other: "_Quantity") -> "_Quantity":
        return _Quantity(
            self.values - other.values,
            self.gradients - other.gradients,
            self.determined and other.determined,
            self.has_error & other.has_error,
        )


def _frame(
    fitted: Fit, names: list[str], rows: list[tuple[tuple[Any, ...], _Quantity]], alpha: float
) -> pd.DataFrame:
    estimates, errors = [], []
    for _, quantity in rows:
        error = np.full(fitted.n_classes, np.nan)
        if fitted.covariance is not None and not fitted.penalised and quantity.determined:
            found = fitted.std_errors(partial(Covariance.variances, contrasts=quantity.gradients))
            error = np.where(quantity.has_error, found, np.nan)
        estimates.append(np.where(quantity.determined, quantity.values, np.nan))
        errors.append(error)
    keys = pd.DataFrame([key for key, _ in rows], columns=names)
    frame = keys.iloc[np.arange(len(rows)).repeat(fitted.n_classes)].reset_index(drop=True)
    frame.insert(0, "outcome", fitted.labels[np.tile(np.arange(fitted.n_classes), len(rows))])
    return frame.assign(**wald_columns(np.ravel(estimates), np.ravel(errors), alpha))


def _setup(
    fitted: Fit, at: Any, by: Any, alpha: float
) -> tuple[_Grid, Subgroups, list[str], dict[str, Value]]:
    critical_value(alpha)
    _check_plain_columns(fitted)
    if not isinstance(at, Mapping | None):
        raise MultinomialError(
            'at must be a dict of values, such as {"age": [30, 60]}. For the means, use '
            "at_means=True."
        )
    at = {str(name): given for name, given in (at or {}).items()}
    groups = Subgroups.of(fitted.sample, names_list(by))
    for name in at:
        if name not in fitted.sample.recipe.predictors:
            raise unknown("predictor", name, fitted.sample.recipe.predictors)
        if name in groups.names:
            raise MultinomialError(f"{name!r} is in both at and by. Set it, or group by it.")
    found = {name: _row_by_row(fitted.sample, name, given) for name, given in at.items()}
    by_row = {name: values for name, values in found.items() if values is not None}
    grid = _Grid.of(fitted, {name: given for name, given in at.items() if name not in by_row})
    names = told_apart([*_RESERVED, *groups.names, *grid.names])[len(_RESERVED) :]
    return grid, groups, list(names), by_row


def _row_by_row(sample: Sample, name: str, given: Any) -> Value | None:
    """Return a column for all the data if `given` has a value for each row, as `x + 10` has."""
    if is_dask(given):
        raise MultinomialError("With a Dask frame, at takes lists of values, not columns.")
    if not sample.is_local or np.ndim(given) != 1:
        return None
    index, values = sample.source.frame.index, as_series(given)
    if len(values) not in (len(index), sample.dropped.kept):
        return None
    # A grid that happens to be as long as the data has no repeats, and is typed out or in order.
    typed_out = isinstance(given, list | tuple) or values.is_monotonic_increasing
    if values.is_unique and typed_out and not isinstance(given, pd.Series):
        return None
    own = index if len(values) == len(index) else sample.index
    if isinstance(given, pd.Series) and not given.index.equals(own):
        raise MultinomialError(
            f"at has a value of {name!r} for each row, but not under the data's index. Reindex "
            "it, or pass .to_numpy() to go by position."
        )
    column = read_like(values, sample.source.template(name), name)
    if own is index:
        return column
    return take(column, np.searchsorted(sample.rows, np.arange(len(index))).clip(max=len(own) - 1))  # type: ignore[arg-type]


def _check_plain_columns(fitted: Fit) -> None:
    sample = fitted.sample
    built = [
        name
        for name in sample.recipe.predictors
        if ("(" in name or ":" in name or "[" in name)
        and (sample.from_arrays or name not in sample.source.places)
    ]
    if built:
        raise MultinomialError(
            f"Margins follow each variable through its transforms and interactions, but {built[0]} "
            "came ready-made. Fit from a formula whose functions work row by row."
        )


def margins(fitted: Fit, at: Any, by: Any, at_means: bool, alpha: float) -> pd.DataFrame:
    grid, groups, names, by_row = _setup(fitted, at, by, alpha)
    with progress.task("Averaging", fitted.options.progress):
        found = averages_by_group(
            fitted, groups, [Scenario(s) for s in grid.settings], at_means, by_row
        )
    rows = [
        ((*group, *point), _Quantity.of(fitted, averages, 0))
        for group, by_scenario in found
        for point, averages in zip(grid.labels, by_scenario, strict=True)
    ]
    frame = _frame(fitted, names, rows, alpha).drop(columns=["statistic", "p_value"])
    return frame.assign(
        conf_low=frame["conf_low"].clip(0), conf_high=frame["conf_high"].clip(upper=1)
    )


def marginal_effects(
    fitted: Fit, variables: Any, at: Any, by: Any, at_means: bool, alpha: float
) -> pd.DataFrame:
    grid, groups, names, by_row = _setup(fitted, at, by, alpha)
    kinds = effect_variables(fitted.sample, variables)
    spreads = {name: kind for name, kind in kinds.items() if not isinstance(kind, Steps)}
    scenarios = []
    for settings in grid.settings:
        scenarios.append(Scenario(settings, spreads))
        for name, kind in kinds.items():
            if isinstance(kind, Steps):
                scenarios += [Scenario(settings | {name: value}) for value in kind.values]
    with progress.task("Averaging", fitted.options.progress):
        found = averages_by_group(fitted, groups, scenarios, at_means, by_row)

    rows = []
    steep: dict[str, None] = {}
    for group, by_scenario in found:
        results = iter(by_scenario)
        for point in grid.labels:
            slopes = next(results)
            for name, kind in kinds.items():
                if isinstance(kind, Steps):
                    first, *others = (_Quantity.of(fitted, next(results), 0) for _ in kind.values)
                    effects = {
                        f"{label} vs {kind.labels[0]}": other - first
                        for label, other in zip(kind.labels[1:], others, strict=True)
                    }
                else:
                    place = 1 + list(spreads).index(name)
                    effects = {"slope": _Quantity.of(fitted, slopes, place)}
                    if not np.isfinite(slopes.values[place]).all():
                        steep[name] = None
                rows += [((name, how, *group, *point), effect) for how, effect in effects.items()]
    if steep:
        problem = (
            f"The slope in {quoted(steep)} is infinite in some rows, as that of a square root is "
            "at 0, so it has no average. Compare its values with margins(at=...)."
        )
        if variables is not None and len(steep) == len(kinds):
            raise MultinomialError(problem)
        warn(problem)
    return _frame(fitted, ["term", "contrast", *names], rows, alpha)

"""The statistics of each model as rows at the foot of a table."""

import math
from collections.abc import Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, check_choice, counted, unknown
from multinomial.inference.statistics import fit_statistics, log_likelihood, pseudo_r_squared
from multinomial.inference.variance_components import covariance_entries, random_of
from multinomial.output.entries import ShownModel, heading_text
from multinomial.output.language import say
from multinomial.output.names import Names
from multinomial.output.numbers import count_text, decimal_text
from multinomial.output.tables.estimates import FootRow
from multinomial.output.writers.grid import Text
from multinomial.text import one_line

# Each statistic's label and decimals.
_ROWS = {
    "n": ("N", 0),
    "log_likelihood": ("Log-likelihood", 1),
    "aic": ("AIC", 1),
    "bic": ("BIC", 1),
    "r2": ("McFadden's R²", 3),
}


def chosen_statistics(statistics: Any) -> list[str]:
    if isinstance(statistics, bool | np.bool_ | None):
        return list(_ROWS) if statistics else []
    names = [statistics] if isinstance(statistics, str) else statistics
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise MultinomialError('statistics must be True, False or names such as ["n", "aic"].')
    for name in names:
        check_choice("statistic", name.lower(), list(_ROWS))
    return list(dict.fromkeys(name.lower() for name in names))


def _cell(model: ShownModel, name: str) -> str:
    fit = model.fits[0]
    if name == "n":
        return count_text(fit.spec.nobs)
    if model.crude:
        return ""
    if name == "r2":
        value = pseudo_r_squared(fit)["mcfadden"]
    elif name == "log_likelihood":
        value = log_likelihood(fit) if fit.variance.information_criteria else math.nan
    else:
        value = fit_statistics(fit)[name]
    return "" if math.isnan(value) else f"{value:z,.{_ROWS[name][1]}f}"


def statistic_rows(models: list[ShownModel], statistics: Any) -> list[FootRow]:
    """Return the rows. One that is blank for all models is kept only if asked for by name."""
    rows = [
        FootRow(say(_ROWS[name][0]), {model.name: _cell(model, name) for model in models})
        for name in chosen_statistics(statistics)
    ]
    by_name = isinstance(statistics, str | list | tuple)
    return [row for row in rows if by_name or any(row.cells.values())]


def variance_rows(models: list[ShownModel], names: Names, digits: int) -> list[FootRow]:
    cells: dict[str, dict[str, str]] = {}
    groups = {}
    for model in models:
        analysis = model.fits[0]
        if not analysis.fit.supports("random_effects"):
            continue
        groups[model.name] = count_text(random_of(analysis.fit).n_groups)
        headings = analysis.fit.parameters.on([]).headings(names.classes(analysis.spec))
        headings, size = [heading_text(each) for each in headings], len(headings)
        entries = covariance_entries(analysis)
        figures = {
            say("Variance (SE)") + f", {each}" * (size > 1): entries[at, at]
            for at, each in enumerate(headings)
        }
        if random_of(analysis.fit).structure != "independent":
            for a, b in combinations(range(size), 2):
                which = f", {headings[a]}{say(' and ')}{headings[b]}" * (size > 2)
                figures[say("Covariance (SE)") + which] = entries[a, b]
        for label, (value, error) in figures.items() if not model.crude else ():
            spread = f" ({error:.{digits}f})" * bool(error > 0)
            cells.setdefault(label, {})[model.name] = f"{value:z.{digits}f}{spread}"
    if not groups:
        return []
    rows = [FootRow(label, by_model, True) for label, by_model in cells.items()]
    return [FootRow(say("Random intercepts"), {}), *rows, FootRow(say("Groups"), groups, True)]


def own_rows(models: list[ShownModel], given: Any) -> list[FootRow]:
    """Read `rows`: for each label, a value for all the models, a list, or a dict by model."""
    if not isinstance(given, Mapping | None):
        raise MultinomialError(
            'rows must be a dict, such as {"Year fixed effects": [False, True]}.'
        )
    names, rows = list(dict.fromkeys(model.name for model in models)), []
    for label, values in (given or {}).items():
        if isinstance(values, Mapping):
            for name in (name for name in values if str(name) not in names):
                raise unknown("model in rows", name, names)
            values = [{str(k): v for k, v in values.items()}.get(name) for name in names]
        values = list(values) if pd.api.types.is_list_like(values) else [values] * len(names)
        if len(values) != len(names):
            raise MultinomialError(
                f"The row {label!r} has {counted(len(values), 'value')} for "
                f"{counted(len(names), 'model')}."
            )
        rows.append(
            FootRow(one_line(str(label)), dict(zip(names, map(_own_cell, values), strict=True)))
        )
    return rows


def _own_cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return say("Yes" if value else "No")
    if isinstance(value, Real):
        number = float(value)
        return f"{number:.0f}" if number.is_integer() else decimal_text(number, 3, 2)
    return "" if value is None else Text(one_line(str(value)))

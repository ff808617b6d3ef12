"""The statistics of each model as rows at the foot of a table."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, check_choice, counted, unknown
from multinomial.inference.statistics import fit_statistics, log_likelihood, pseudo_r_squared
from multinomial.inference.variance_components import covariance_entries, random_of
from multinomial.numerics import Array
from multinomial.output.entries import ShownModel, effect_titles, heading_text
from multinomial.output.language import listed, say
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
    """Give the random effects' variances: each under its comparison, or else in its own row."""
    groups: dict[str, str] = {}
    # By the comparisons that they are about, or "" if a model has no others, and then by model.
    variances: dict[str, dict[str, str]] = {}
    covariances: dict[str, dict[str, str]] = {}
    of_slopes: dict[str, dict[str, str]] = {}
    slopes = any(model.fits[0].spec.formula.slopes for model in models if not model.crude)
    for model in (each for each in models if each.fits[0].fit.supports("random_effects")):
        analysis = model.fits[0]
        groups[model.name] = count_text(random_of(analysis.fit).n_groups)
        if model.crude:
            continue
        headings = effect_titles(analysis, names, slopes)
        entries, size = covariance_entries(analysis), len(headings)
        for at, heading in enumerate(headings):
            own = (of_slopes if slopes else variances).setdefault(
                heading * (size > 1 or slopes), {}
            )
            own[model.name] = _with_error(entries[at, at], digits)
        is_free = random_of(analysis.fit).structure != "independent"
        for a, b in combinations(range(size), 2) if is_free else ():
            pair = listed(heading_text(headings[at]) for at in (a, b)) * (size > 2 or slopes)
            covariances.setdefault(pair, {})[model.name] = _with_error(entries[a, b], digits)
    if not groups:
        return []

    def row(title: str, about: str, cells: dict[str, str], layout: str | None = None) -> FootRow:
        label = say(", ").join(filter(None, [say(title), about]))
        return FootRow(label, cells, indented=True, layout=layout)

    under = {heading: cells for heading, cells in variances.items() if heading}
    return [
        FootRow(say("Random effects" if of_slopes else "Random intercepts"), {}),
        *(row("Variance (SE)", heading_text(e), variances[e], "stacked") for e in variances),
        *[replace(row("Variance (SE)", "", variances.get("", {}), "wide"), under=under)]
        * bool(variances),
        *(row("Variance (SE)", title, cells) for title, cells in of_slopes.items()),
        *(row("Covariance (SE)", pair, cells) for pair, cells in covariances.items()),
        row("Groups", "", groups),
    ]


def _with_error(entry: Array, digits: int) -> str:
    value, error = entry
    return f"{value:z.{digits}f}" + f" ({error:.{digits}f})" * bool(error > 0)


def own_rows(models: list[ShownModel], given: Any) -> list[FootRow]:
    """Read `rows`: for each label, a value for all the models, a list, or a dict by model."""
    if not isinstance(given, Mapping | None):
        raise MultinomialError(
            'rows must be a dict, such as {"Year fixed effects": [False, True]}.'
        )
    names, rows = list(dict.fromkeys(model.name for model in models)), []
    for label, values in (given or {}).items():
        if isinstance(values, Mapping | pd.Series):
            values = dict(values.items())
            for name in (name for name in values if str(name) not in names):
                raise unknown("model in rows", name, names)
            values = [{str(k): v for k, v in values.items()}.get(name) for name in names]
        values = (
            list(values)
            if pd.api.types.is_list_like(values, allow_sets=False)
            else [values] * len(names)
        )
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
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return say("Yes" if value else "No")
    if isinstance(value, Real):
        number = float(value)
        return f"{number:.0f}" if number.is_integer() else decimal_text(number, 3, 2)
    return Text(one_line(str(value)))

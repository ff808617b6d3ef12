"""The statistics of each model as rows at the foot of a table."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError, check_choice
from multinomial.inference.statistics import fit_statistics, log_likelihood, pseudo_r_squared
from multinomial.inference.variance_components import covariance_of, random_of
from multinomial.output.entries import ShownModel
from multinomial.output.names import Names
from multinomial.output.numbers import count_text
from multinomial.output.tables.estimates import FootRow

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
        FootRow(_ROWS[name][0], {model.name: _cell(model, name) for model in models})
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
        matrix = analysis.mean(lambda copy: covariance_of(copy.fit))
        headings = analysis.fit.parameters.on([]).headings(names.classes(analysis.spec))
        several = len(headings) > 1
        figures = {
            "Variance" + f", {each}" * several: matrix[at, at] for at, each in enumerate(headings)
        }
        if random_of(analysis.fit).structure != "independent":
            for a, b in combinations(range(len(headings)), 2):
                which = f", {headings[a]} and {headings[b]}" * (len(headings) > 2)
                figures[f"Covariance{which}"] = matrix[a, b]
        for label, value in figures.items() if not model.crude else ():
            cells.setdefault(label, {})[model.name] = f"{value:z.{digits}f}"
    if not groups:
        return []
    rows = [FootRow(label, by_model, True) for label, by_model in cells.items()]
    return [FootRow("Random intercepts", {}), *rows, FootRow("Groups", groups, True)]

"""The statistics of each model as rows at the foot of a table."""

import math
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError, check_choice
from multinomial.inference.statistics import fit_statistics, log_likelihood, pseudo_r_squared
from multinomial.output.entries import ShownModel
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

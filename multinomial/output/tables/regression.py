"""The regression table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError, check_choice, check_fraction, check_whole
from multinomial.inference.model_tests import term_tests
from multinomial.output.entries import (
    Fits,
    Model,
    Place,
    TextColumn,
    add_coefficients,
    add_effects,
    chosen_groups,
    interval_method,
    lines_of,
    read_models,
    read_names,
)
from multinomial.output.footnotes import coding_notes, curve_notes, mark_notes, model_notes
from multinomial.output.names import Labels, LevelLabels, Names, Variables, variable_names
from multinomial.output.numbers import p_text
from multinomial.output.tables.cells import CellStyle
from multinomial.output.tables.counts import count_columns
from multinomial.output.tables.estimates import FootRow, checked_grid, estimates_table
from multinomial.output.tables.statistics import chosen_statistics, statistic_rows
from multinomial.output.terms import Group, term_group
from multinomial.output.writers.grid import Row
from multinomial.output.writers.table import Table

_KINDS = {
    "or": ("OR", "OR, odds ratio"),
    "rrr": ("RRR", "RRR, relative-risk ratio"),
    "coef": ("Coef.", "Coef., log-odds coefficient"),
    "effects": ("AME", "AME, average marginal effect on the probability"),
}
_STARS = (0.1, 0.05, 0.01)


def table(
    fit: Fits,
    kind: str = "or",
    *,
    uncertainty: str | None = None,
    alpha: float = 0.05,
    p_values: bool | None = None,
    stars: bool | Sequence[float] | None = None,
    overall_p: bool = False,
    counts: bool = False,
    statistics: bool | str | Sequence[str] = False,
    layout: str | None = None,
    intercept: bool | None = None,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    order: Variables = None,
    keep: Variables = None,
    drop: Variables = None,
    digits: int | None = None,
    caption: str | None = None,
    notes: Variables = None,
) -> Table:
    """Make the regression table of a paper.

    Parameters
    ----------
    fit : MultinomialResults or dict
        A fit, or fits by name to set side by side. `crude_models` counts as one fit.
    kind : {"or", "rrr", "coef", "effects"}
        Odds ratios; the same, headed as relative-risk ratios; log-odds coefficients; or
        average marginal effects.
    uncertainty : {"ci", "profile", "percentile", "se"}, optional
        Wald, profile-likelihood or bootstrap intervals, or standard errors. The default is
        "se" for coefficients and otherwise "ci".
    alpha : float
        Intervals have level 1 - alpha.
    p_values : bool, optional
        Whether each estimate has a column of p-values. By default, beside intervals.
    stars : bool or list of float, optional
        True for stars at 0.1, 0.05 and 0.01, or your own levels. By default, beside
        standard errors.
    overall_p : bool
        Add one p-value for each term, from `anova`.
    counts : bool
        Add the number of observations of each class at each level.
    statistics : bool or list of {"n", "log_likelihood", "aic", "bic", "r2"}
        Show these, or with True all of them, as rows at the foot and not in the notes.
    layout : {"wide", "stacked"}, optional
        Each comparison as a block of columns, or of rows. By default, a page gets the stacked
        table if there are several models or the wide one doesn't fit, and frames and
        spreadsheets get the wide one.
    intercept : bool, optional
        Whether to show it. By default, for coefficients only.
    labels : dict, optional
        Such as {"age": "Age (years)"}, for predictors, terms and the outcome.
    level_labels : dict of dict, optional
        Such as {"sex": {"f": "Female"}}, for factors and the outcome.
    order, keep, drop : str or list of str, optional
        The variables or terms to put first, to show alone, or to leave out.
    digits : int, optional
        Decimals: 2 for ratios and otherwise 3. A cell gets more only if these would hide
        its effect or its uncertainty.
    caption : str, optional
    notes : str or list of str, optional
        Notes to follow the table's own.

    Returns
    -------
    Table

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
    >>> mn.table(fit).to_frame().loc[("education", "high school")].iloc[0]
    'Reference'
    """
    models = read_models(fit, "table")
    names = read_names(models, labels, level_labels)
    check_choice("kind", kind, list(_KINDS))
    switches = {"p_values": p_values, "overall_p": overall_p, "counts": counts}
    for option, value in (switches | {"intercept": intercept}).items():
        if not isinstance(value, bool | np.bool_ | None):
            raise MultinomialError(f"{option} must be True or False, not {value!r}.")
    if not any(model.has_errors for model in models):
        asked = {"uncertainty": uncertainty, "alpha": alpha != 0.05, "stars": bool(stars)}
        for option in (k for k, v in (asked | switches).items() if v and k != "counts"):
            models[0].fits[0].require_errors(option)
    in_rows = chosen_statistics(statistics)
    style = _style(kind, uncertainty, alpha, stars, digits)
    if kind == "effects" and (overall_p or intercept or uncertainty == "profile"):
        raise MultinomialError(
            'overall_p, intercept and uncertainty="profile" are about coefficients, so they '
            'can\'t go with kind="effects".'
        )

    for model in models:
        method = interval_method(uncertainty)
        if kind == "effects":
            add_effects(model, names, alpha, method)
        else:
            add_coefficients(model, names, alpha, style.ratios, method)
    show_intercept = kind == "coef" if intercept is None else intercept
    groups = chosen_groups(models, order, keep, drop, show_intercept)
    places = [place for _, _, place in lines_of(groups)]
    with_p = style.intervals if p_values is None else p_values
    overall_columns, overall_rows = _overall(models, names, groups) if overall_p else ([], [])

    statuses = {
        own[place].status
        for model in models
        for own in model.entries.values()
        for place in places
        if place in own
    }
    own_notes = [
        *model_notes(models, names, groups, overall_p, in_rows),
        _legend(models, kind, uncertainty, style, with_p),
        *(curve_notes(models, names) if kind != "effects" else []),
        *(coding_notes(models, style.ratios) if kind != "effects" else []),
        *mark_notes(models, names, statuses),
    ]
    samples = (model.fits[0].spec for model in models)
    if counts and any(sample.recipe.groups.sampling_weights for sample in samples):
        own_notes.append("The counts of observations are unweighted.")
    return estimates_table(
        models,
        groups,
        _KINDS[kind][0],
        style,
        alpha=alpha,
        p_values=with_p,
        before=count_columns(models, names, places) if counts else [],
        after=overall_columns,
        foot=[*overall_rows, *statistic_rows(models, statistics)],
        layout=layout,
        own_notes=own_notes,
        caption=caption,
        notes=notes,
    )


def finished(
    corner: str,
    columns: list[tuple[str, ...]],
    rows: list[Row],
    caption: Any,
    own_notes: list[str],
    notes: Any,
) -> Table:
    """Check the user's caption and notes, and build the table."""
    return Table(checked_grid(corner, columns, rows, caption, own_notes, notes))


def check_digits(digits: Any, least: int) -> None:
    check_whole("digits", digits, least)
    if digits > 12:
        raise MultinomialError(f"digits must be 12 or fewer, not {digits}.")


def _style(kind: str, uncertainty: Any, alpha: float, stars: Any, digits: Any) -> CellStyle:
    check_choice("uncertainty", uncertainty, [None, "ci", "profile", "percentile", "se"])
    check_fraction("alpha", alpha)
    ratios = kind in ("or", "rrr")
    intervals = kind != "coef" if uncertainty is None else uncertainty != "se"
    if ratios and not intervals:
        raise MultinomialError(
            'Standard errors are on the log-odds scale, so they go with kind="coef", not with '
            "ratios."
        )
    if not intervals and alpha != 0.05:
        raise MultinomialError('alpha sets the level of intervals: add uncertainty="ci".')
    digits = (2 if ratios else 3) if digits is None else digits
    check_digits(digits, 1)
    stars = not intervals if stars is None else stars
    if isinstance(stars, bool):
        stars = _STARS * stars
    if not isinstance(stars, list | tuple):
        raise MultinomialError("stars must be True, False or levels such as [0.05, 0.01, 0.001].")
    for level in stars:
        check_fraction("Each level of stars", level)
    return CellStyle(ratios, intervals, digits, tuple(sorted(set(stars), reverse=True)))


def _legend(models: list[Model], kind: str, uncertainty: Any, style: CellStyle, p: bool) -> str:
    terms = [_KINDS[kind][1]]
    if not any(model.has_errors for model in models):
        return f"{terms[0]}."
    if not style.intervals:
        terms.append("SE, standard error")
    elif uncertainty in ("profile", "percentile"):
        how = "profile-likelihood" if uncertainty == "profile" else "bootstrap percentile"
        tests = "; p-values are from Wald tests" * bool(p or style.stars)
        terms.append(f"CI, {how} confidence interval{tests}")
    else:
        terms.append("CI, confidence interval")
    levels = [f"{'*' * n} p < {level:g}" for n, level in enumerate(style.stars, 1)]
    return " ".join(f"{'; '.join(part)}." for part in (terms, levels) if part)


def _overall(
    models: list[Model], names: Names, groups: list[Group]
) -> tuple[list[TextColumn], list[FootRow]]:
    """Return each term's p-value: in columns for a wide table, and in rows for a stacked one."""
    found = {model.name: _term_p_values(model, names) for model in models if model.has_errors}
    columns = [
        TextColumn(("Overall p", name) if name else ("Overall p",), cells, layout="wide")
        for name, cells in found.items()
    ]

    def row(label: str, group: Group | None, indented: bool = False) -> FootRow:
        cells = {name: own.get((group.key, None), "") for name, own in found.items() if group}
        return FootRow(label, cells, indented, is_test=True, layout="stacked")

    tested = [group for group in groups if any(row("", group).cells.values())]
    if len(groups) == 1:
        return columns, [row("Overall p", group) for group in tested]
    return columns, [row("Overall p", None), *(row(group.label, group, True) for group in tested)]


def _term_p_values(model: Model, names: Names) -> dict[Place, str]:
    cells: dict[Place, str] = {}
    for fit in model.fits:
        spec, plain = fit.spec, variable_names(fit.spec)
        for term, test in zip(spec.design.terms, term_tests(fit, None).values(), strict=True):
            model.overall_test = test.name or model.overall_test
            cells[term_group(spec, term, plain, names)[0].key, None] = p_text(test.p_value) or "–"
    return cells

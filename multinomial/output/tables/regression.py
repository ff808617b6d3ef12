"""The regression table."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError, check_choice, check_fraction, check_whole
from multinomial.inference.model_tests import term_tests
from multinomial.output.entries import (
    Fits,
    Model,
    Place,
    add_coefficients,
    add_effects,
    chosen_groups,
    headings_of,
    interval_method,
    lines_of,
    read_models,
    read_names,
)
from multinomial.output.footnotes import coding_notes, mark_notes, model_notes
from multinomial.output.names import Labels, LevelLabels, Names, Variables, variable_names
from multinomial.output.numbers import count_text, p_text
from multinomial.output.tables.cells import CellStyle
from multinomial.output.tables.tallies import Tallies
from multinomial.output.terms import level_row, term_group
from multinomial.output.writers.grid import Grid, Row
from multinomial.output.writers.table import Table
from multinomial.text import one_line

_Columns = dict[tuple[str, ...], dict[Place, str]]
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
    """Make the regression table of a paper, with a block of columns for each outcome.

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
    intercept : bool, optional
        Whether to show it. By default, for coefficients only.
    labels : dict, optional
        Such as {"age": "Age (years)"}, for predictors, terms and the outcome.
    level_labels : dict of dict, optional
        Such as {"sex": {"f": "Female"}}, for factors and the outcome.
    order, keep, drop : str or list of str, optional
        The variables or terms to put first, to show alone, or to leave out.
    digits : int, optional
        Decimals: 2 for ratios and otherwise 3. A tiny effect gets more.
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
    lines = lines_of(groups)
    with_p = style.intervals if p_values is None else p_values
    spread = f"{100 * (1 - alpha):.6g}% CI" if style.intervals else "SE"
    columns = _count_columns(models, names, [place for _, _, place in lines]) if counts else {}
    columns |= _estimate_columns(models, style, _KINDS[kind][0], spread, with_p)
    columns |= _overall_columns(models, names) if overall_p else {}

    statuses = {
        own[place].status
        for model in models
        for own in model.entries.values()
        for _, _, place in lines
        if place in own
    }
    own_notes = [
        *model_notes(models, names, groups, overall_p),
        _legend(models, kind, uncertainty, style, with_p),
        *(coding_notes(models, style.ratios) if kind != "effects" else []),
        *mark_notes(models, names, statuses),
    ]
    samples = (model.fits[0].spec for model in models)
    if counts and any(sample.recipe.groups.sampling_weights for sample in samples):
        own_notes.append("The counts of observations are unweighted.")
    rows = [
        Row(label, tuple(cells.get(place, "") for cells in columns.values()), indented)
        for label, indented, place in lines
    ]
    return finished("Variable", list(columns), rows, caption, own_notes, notes)


def finished(
    corner: str,
    columns: list[tuple[str, ...]],
    rows: list[Row],
    caption: Any,
    own_notes: list[str],
    notes: Any,
) -> Table:
    """Check the user's caption and notes, and build the table."""
    notes = [] if notes is None else notes if isinstance(notes, list | tuple) else [notes]
    if not isinstance(caption, str | None) or not all(isinstance(note, str) for note in notes):
        raise MultinomialError("caption must be text, and notes text or a list of texts.")
    all_notes = tuple(one_line(note) for note in (*own_notes, *notes) if note)
    return Table(Grid(corner, tuple(columns), tuple(rows), one_line(caption or ""), all_notes))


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


def _estimate_columns(
    models: list[Model], style: CellStyle, title: str, spread: str, with_p: bool
) -> _Columns:
    """Order the columns by comparison and then by model, so a panel holds all the models."""
    columns: _Columns = {}
    for heading in headings_of(models):
        for model in (model for model in models if heading in model.entries):
            path = (heading, model.name) if model.name else (heading,)
            entries = model.entries[heading].items()
            leaf = f"{title} ({spread})" if model.has_errors else title
            columns[*path, leaf] = {place: style.estimate(entry) for place, entry in entries}
            if with_p and model.has_errors:
                columns[*path, "p"] = {place: p_text(entry.p_value) for place, entry in entries}
    return columns


def _overall_columns(models: list[Model], names: Names) -> _Columns:
    columns: _Columns = {}
    for model in (model for model in models if model.has_errors):
        cells = columns[("Overall p", model.name) if model.name else ("Overall p",)] = {}
        for fit in model.fits:
            sample = fit.spec
            plain = variable_names(sample)
            for term, test in zip(sample.design.terms, term_tests(fit, None).values(), strict=True):
                model.overall_test = test.name or model.overall_test
                cells[term_group(sample, term, plain, names)[0].key, None] = (
                    p_text(test.p_value) or "–"
                )
    return columns


def _level_counts(model: Model, names: Names) -> dict[str, dict[Hashable, str]]:
    """Return, for each class, its observations at each level of each factor."""
    found: dict[str, dict[Hashable, str]] = {}
    for sample in (fit.sample for fit in model.fits):
        tallies, plain, classes = Tallies(sample), variable_names(sample), names.classes(sample)
        for label, size in zip(classes, tallies.sizes(), strict=False):
            found.setdefault(f"{label}\n(n = {count_text(size)})", {})
        for text, variable in sample.design.variables.items():
            if variable.levels:
                sizes = tallies.by_level(variable.values, len(variable.levels))[0]
                rows = [level_row(plain[text], level) for level in variable.levels]
                for cells, own in zip(found.values(), sizes, strict=False):
                    cells |= dict(zip(rows, map(count_text, own), strict=False))
    return found


def _count_columns(models: list[Model], names: Names, places: list[Place]) -> _Columns:
    """Give one block of counts if the models agree on them, and otherwise one each."""
    found = [_level_counts(model, names) for model in models]
    merged: dict[str, dict[Hashable, str]] = {label: {} for own in found for label in own}
    for own in found:
        for label, cells in own.items():
            merged[label] |= cells
    agree = all(
        own.keys() == merged.keys() and all(own[k].items() <= merged[k].items() for k in own)
        for own in found
    )
    blocks = {("Observations", model.name): own for model, own in zip(models, found, strict=True)}
    return {
        (*path, label): {place: cells.get(place[1], "") for place in places if _is_main(place)}
        for path, own in ({("Observations",): merged} if agree else blocks).items()
        for label, cells in own.items()
    }


def _is_main(place: Place) -> bool:
    """Say whether a row is a main effect. Counts aren't repeated in interaction rows."""
    return isinstance(place[0], frozenset) and len(place[0]) == 1

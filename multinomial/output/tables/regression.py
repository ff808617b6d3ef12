"""The regression table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from multinomial.errors import MultinomialError, check_choice
from multinomial.inference.progress_bars import shows_progress
from multinomial.keywords import takes_synonyms
from multinomial.output.entries import (
    Fits,
    FrameModels,
    ShownModel,
    add_coefficients,
    add_effects,
    add_trends,
    chosen_groups,
    interval_method,
    lines_of,
    measure_of,
    read_models,
    read_names,
    statuses_shown,
)
from multinomial.output.footnotes import coding_notes, curve_notes, mark_notes, model_notes
from multinomial.output.frames import are_frames, read_frames, refuse_options
from multinomial.output.language import Language, joined, say, speaking
from multinomial.output.measures import KINDS, MEASURES, NOT_RRR
from multinomial.output.names import Labels, LevelLabels, Names, Variables
from multinomial.output.notes import MARKS
from multinomial.output.tables.cells import CellStyle
from multinomial.output.tables.compact import compacted
from multinomial.output.tables.counts import count_columns
from multinomial.output.tables.estimates import FootRow, estimates_table, has_p_values
from multinomial.output.tables.reports.choosing import as_frames, reader_of, report_table
from multinomial.output.tables.statistics import (
    chosen_statistics,
    own_rows,
    statistic_rows,
    variance_rows,
)
from multinomial.output.tables.styles import cell_styles, legend_text
from multinomial.output.tables.term_tests import heterogeneity_columns, overall_p_values
from multinomial.output.terms import Group
from multinomial.output.writers.table import Table

_WIDEST_MATRIX = 6
_SWITCHES = "p_values overall_p heterogeneity counts intercept compact percent details".split()


@shows_progress
@takes_synonyms()
def table(
    fit: Fits,
    kind: Literal["or", "rrr", "coef", "effects", "rr"] | None = None,
    *,
    uncertainty: Literal["ci", "profile", "percentile", "se"] | None = None,
    alpha: float = 0.05,
    p_values: bool | None = None,
    stars: bool | Sequence[float] | None = None,
    overall_p: bool = False,
    trend: Variables | Mapping[str, Any] = None,
    heterogeneity: bool = False,
    counts: bool = False,
    statistics: bool | str | Sequence[str] = False,
    rows: Mapping[str, Any] | None = None,
    layout: Literal["wide", "stacked"] | None = None,
    compact: bool = False,
    percent: bool = False,
    intercept: bool | None = None,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    order: Variables = None,
    keep: Variables = None,
    drop: Variables = None,
    digits: int | None = None,
    caption: str | None = None,
    notes: Variables | bool = None,
    details: bool = False,
    language: Language = "en",
) -> Table:
    """Make the regression table of a paper.

    Parameters
    ----------
    fit : results, DataFrame, dict or list
        A fit, or fits by name to set side by side. `crude_models` counts as one fit. Or the same
        of our frames of results, such as margins, contrasts, subgroups, tests or scores. A list of
        one fit's frames makes one table, with a column for each measure.
    kind : {"or", "rrr", "coef", "effects", "rr"}, optional
        Odds ratios, the default; the same, headed as relative-risk ratios; log-odds
        coefficients; average marginal effects; or adjusted risk ratios. A frame is shown as it is,
        but "or" and "rrr" exponentiate one of coefficients.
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
    trend : str, list of str or dict, optional
        Ordered factors that get a row "p for trend"; or a dict of their `scores` for `trend_test`.
    heterogeneity : bool
        Add a column with each term's p-value from `heterogeneity_test`.
    counts : bool
        Add the number of observations of each class at each level, or in each subgroup.
    statistics : bool or list of {"n", "log_likelihood", "aic", "bic", "r2"}
        Show these, or with True all of them, as rows at the foot.
    rows : dict, optional
        Your own rows at the foot, such as {"Year fixed effects": [False, True]}: a value for each
        model, a dict by model, or one value for all.
    layout : {"wide", "stacked"}, optional
        Each comparison as a block of columns, or of rows. By default, a page gets the stacked
        table if there are several models or the wide one doesn't fit, and frames and
        spreadsheets get the wide one.
    compact : bool
        Drop the rows of reference levels, and put a variable with two levels on one line.
    percent : bool
        Show probabilities as percentages, and their differences in percentage points.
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
    notes : str, list of str or False, optional
        Notes to follow the table's own, or False for none at all.
    details : bool
        Also note the figures of fit, the tests, the knots of splines and the rows left out.
    language : str or dict
        That of our own words: "en", "zh", another of `mn.languages`, or a dict like those.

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
    options = _Options(**{name: value for name, value in locals().items() if name != "fit"})
    with speaking(language):
        fit = as_frames(fit)
        if not are_frames(fit):
            return _of_fits(read_models(fit, "table"), options)
        options.refuse("a fit", "alpha", "overall_p", "trend", "heterogeneity", "statistics")
        refuse_options(uncertainty=interval_method(uncertainty) != "wald")
        if reader_of(fit) is None:
            return _of_frames(fit, options)
        unused = "kind stars order keep drop counts rows compact percent".split()
        options.refuse("a fit, or a frame of its estimates", *unused)
        refuse_options("a fit, or a frame of its estimates", uncertainty=uncertainty == "se")
        names = Names.of([], labels, level_labels)
        return report_table(fit, names, digits, caption, notes, details)


class _Options(SimpleNamespace):
    """The arguments of `table`."""

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        check_choice("kind", self.kind, [None, *KINDS])
        for name in _SWITCHES:
            if not isinstance(given[name], bool | np.bool_ | None):
                raise MultinomialError(f"{name} must be True or False, not {given[name]!r}.")

    def asked(self, *names: str) -> list[str]:
        """List those of some options that were given a value which asks for something."""
        given = vars(self) | {"alpha": self.alpha != 0.05}
        return [name for name in names if given[name] is not None and given[name] is not False]

    def refuse(self, needed: str, *names: str) -> None:
        refuse_options(needed, **dict.fromkeys(self.asked(*names), True))

    def groups(self, models: list[ShownModel]) -> list[Group]:
        measures = (MEASURES[model.measure] for model in models)
        by_default = all(each.by_equation and not each.is_ratio for each in measures)
        intercept = by_default if self.intercept is None else self.intercept
        return chosen_groups(models, self.order, self.keep, self.drop, intercept)

    def styles(self, measures: list[str], uncertainty: Any) -> dict[str, CellStyle]:
        return cell_styles(measures, uncertainty, self.alpha, self.stars, self.digits, self.percent)


def _of_frames(given: Any, options: _Options) -> Table:
    found = read_frames(
        given, options.kind, options.labels, options.level_labels, True, options.counts
    )
    styles = options.styles([model.measure for model in found.models], options.uncertainty or "ci")
    entries = (e for model in found.models for own in model.entries.values() for e in own.values())
    if options.uncertainty == "se" and any(e.std_error == np.inf and not e.mark for e in entries):
        raise MultinomialError("The frame has no std_error column.")
    if options.compact:
        found.before[:] = [replace(column, once=True) for column in found.before]
    corner = "Subgroup" if found.before else "Variable"
    groups = options.groups(found.models)
    return _laid_out(found, groups, styles, Names({}, {}), options, [], found.joint, corner)


def _of_fits(models: list[ShownModel], options: _Options) -> Table:
    measure, alpha = measure_of(models, options.kind), options.alpha
    names = read_names(models, options.labels, options.level_labels)
    method = interval_method(options.uncertainty)
    if not any(model.has_errors for model in models):
        for option in options.asked(
            "uncertainty", "alpha", "stars", "p_values", "overall_p", "heterogeneity"
        ):
            models[0].fits[0].fit.require("tests", option)
    chosen_statistics(options.statistics)
    styles, said = options.styles([measure], options.uncertainty), []
    for model in models:
        model.measure = measure
    if measure in ("effects", "rr"):
        if options.asked("overall_p", "trend", "heterogeneity", "intercept") or method == "profile":
            raise MultinomialError(
                'overall_p, trend, heterogeneity, intercept and uncertainty="profile" are about '
                f'coefficients, so they can\'t go with kind="{measure}".'
            )
        for model in models:
            name = MEASURES[measure].name
            add_effects(model, names, alpha, options.keep, options.drop, method, measure=name)
    else:
        add_coefficients(models, names, alpha, styles[measure].ratios, method)
        said += curve_notes(models, names) if options.details else []
        said += coding_notes(models, styles[measure].ratios)
    add_trends(models, options.trend)
    groups = options.groups(models)
    if measure == "rr":
        per_unit = any(None in group.rows for group in groups)
        said.append(
            joined([say(NOT_RRR), say("A number's ratio is for one unit more.") * per_unit])
        )
    found, foot = FrameModels(models, measure, alpha, [], []), list[FootRow]()
    if options.counts:
        places = [place for _, _, place in lines_of(groups)]
        found.before.extend(count_columns(models, names, places, options.compact))
        if any(model.fits[0].spec.recipe.groups.sampling_weights for model in models):
            said.append(say("Counts are unweighted."))
    if options.overall_p:
        columns, foot = overall_p_values(models, names, groups)
        found.after.extend(columns)
    if options.heterogeneity:
        found.after.extend(heterogeneity_columns(models, names))
    foot += variance_rows(models, names, styles[measure].digits)
    return _laid_out(found, groups, styles, names, options, foot, said, "Variable")


def _laid_out(
    found: FrameModels,
    groups: list[Group],
    styles: dict[str, CellStyle],
    names: Names,
    options: _Options,
    foot: list[FootRow],
    said: list[str],
    corner: str,
) -> Table:
    """Add the notes and the foot that fits and frames have alike."""
    models, statuses = found.models, statuses_shown(found.models, groups)
    cells = (text for column in found.after for text in column.cells.values())
    statuses |= {"few clusters" for text in cells if text.endswith(MARKS["few clusters"].cell)}
    p_values, layout = options.p_values, options.layout
    if len(models) == 1 and models[0].is_matrix and len(models[0].entries) <= _WIDEST_MATRIX:
        p_values, layout = bool(p_values), layout or (None if p_values else "wide")
    with_p = any(has_p_values(each, styles[each.measure], p_values) for each in models)
    own_notes = [
        *model_notes(models, names, groups, options.details, chosen_statistics(options.statistics)),
        joined([legend_text(models, styles, options.uncertainty, with_p), *said]),
        *mark_notes(models, names, statuses),
    ]
    return estimates_table(
        models,
        compacted(models, groups, found.before + found.after) if options.compact else groups,
        styles,
        alpha=found.alpha,
        p_values=p_values,
        before=found.before,
        after=found.after,
        foot=[*foot, *own_rows(models, options.rows), *statistic_rows(models, options.statistics)],
        layout=layout,
        compact=options.compact,
        corner=corner,
        own_notes=own_notes,
        caption=options.caption,
        notes=options.notes,
    )

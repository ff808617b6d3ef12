"""The regression table."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, check_choice
from multinomial.inference.progress_bars import shows_progress
from multinomial.output.entries import (
    Fits,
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
from multinomial.output.measures import KINDS, MEASURES
from multinomial.output.names import Labels, LevelLabels, Names, Variables
from multinomial.output.notes import MARKS
from multinomial.output.tables.counts import count_columns
from multinomial.output.tables.estimates import estimates_table
from multinomial.output.tables.figures import (
    check_distinct,
    check_one_statistic,
    figures_table,
    reader_of,
)
from multinomial.output.tables.joint_tests import is_joint_tests, joint_tests_table
from multinomial.output.tables.of_frames import frames_table
from multinomial.output.tables.overall import overall_p_values
from multinomial.output.tables.statistics import chosen_statistics, statistic_rows
from multinomial.output.tables.styles import cell_style, legend
from multinomial.output.tables.variances import variance_rows
from multinomial.output.writers.table import Table


@shows_progress
def table(
    fit: Fits,
    kind: Literal["or", "rrr", "coef", "effects"] | None = None,
    *,
    uncertainty: Literal["ci", "profile", "percentile", "se"] | None = None,
    alpha: float = 0.05,
    p_values: bool | None = None,
    stars: bool | Sequence[float] | None = None,
    overall_p: bool = False,
    trend: Variables | Mapping[str, Any] = None,
    counts: bool = False,
    statistics: bool | str | Sequence[str] = False,
    layout: Literal["wide", "stacked"] | None = None,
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
    fit : results, DataFrame or dict
        A fit, or fits by name to set side by side. `crude_models` counts as one fit. Or the same
        of our frames of results, such as margins, contrasts, subgroups, tests or scores.
    kind : {"or", "rrr", "coef", "effects"}, optional
        Odds ratios, the default; the same, headed as relative-risk ratios; log-odds
        coefficients; or average marginal effects. A frame is shown as it is, but "or" and
        "rrr" exponentiate one of coefficients.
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
    check_choice("kind", kind, [None, *KINDS])
    if are_frames(fit):
        refuse_options(
            alpha=alpha != 0.05,
            uncertainty=interval_method(uncertainty) != "wald",
            overall_p=overall_p,
            trend=trend,
            counts=counts,
            statistics=statistics,
        )
        if isinstance(fit, pd.DataFrame) and (reader_of(fit) or is_joint_tests(fit)):
            refuse_options(
                "a fit, or a frame of its estimates",
                kind=kind,
                uncertainty=uncertainty == "se",
                stars=stars is not None and stars is not False,
                order=order is not None,
                keep=keep is not None,
                drop=drop is not None,
            )
            if reader_of(fit):
                names = Names.of([], labels, level_labels)
                return figures_table(fit, names, digits, caption, notes)
            tests = joint_tests_table(fit, labels, caption, notes)
            check_distinct([row.label for row in tests._grid.rows])
            check_one_statistic(fit)
            return tests
        found = read_frames(fit, kind, labels, level_labels)
        groups = chosen_groups(
            found.models,
            order,
            keep,
            drop,
            MEASURES[found.measure].is_coefficient if intercept is None else intercept,
        )
        style = cell_style(found.measure, uncertainty or "ci", 0.05, stars, digits)
        return frames_table(found, groups, style, p_values, layout, caption, notes)
    models = read_models(fit, "table")
    measure = measure_of(models, kind)
    names = read_names(models, labels, level_labels)
    switches = {"p_values": p_values, "overall_p": overall_p, "counts": counts}
    for option, value in (switches | {"intercept": intercept}).items():
        if not isinstance(value, bool | np.bool_ | None):
            raise MultinomialError(f"{option} must be True or False, not {value!r}.")
    if not any(model.has_errors for model in models):
        asked = {"uncertainty": uncertainty, "alpha": alpha != 0.05, "stars": bool(stars)}
        for option in (k for k, v in (asked | switches).items() if v and k != "counts"):
            models[0].fits[0].fit.require("tests", option)
    in_rows = chosen_statistics(statistics)
    style = cell_style(measure, uncertainty, alpha, stars, digits)
    if kind == "effects" and (overall_p or trend or intercept or uncertainty == "profile"):
        raise MultinomialError(
            'overall_p, trend, intercept and uncertainty="profile" are about coefficients, so they '
            'can\'t go with kind="effects".'
        )

    if kind == "effects":
        for model in models:
            add_effects(model, names, alpha, interval_method(uncertainty))
    else:
        add_coefficients(models, names, alpha, style.ratios, interval_method(uncertainty))
    add_trends(models, trend)
    show_intercept = MEASURES[measure].is_coefficient if intercept is None else intercept
    groups = chosen_groups(models, order, keep, drop, show_intercept)
    places = [place for _, _, place in lines_of(groups)]
    with_p = style.intervals if p_values is None else p_values
    overall_columns, overall_rows = (
        overall_p_values(models, names, groups) if overall_p else ([], [])
    )

    statuses = statuses_shown(models, groups)
    if any(
        text.endswith(MARKS["few clusters"].cell)
        for column in overall_columns
        for text in column.cells.values()
    ):
        statuses.add("few clusters")
    own_notes = [
        *model_notes(models, names, groups, overall_p, in_rows),
        legend(models, measure, uncertainty, style, with_p),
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
        MEASURES[measure].title,
        style,
        alpha=alpha,
        p_values=with_p,
        before=count_columns(models, names, places) if counts else [],
        after=overall_columns,
        foot=[
            *overall_rows,
            *variance_rows(models, names, style.digits),
            *statistic_rows(models, statistics),
        ],
        layout=layout,
        own_notes=own_notes,
        caption=caption,
        notes=notes,
    )

"""The regression table."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, check_choice
from multinomial.inference.joint import common_name
from multinomial.inference.model_tests import term_tests
from multinomial.inference.progress_bars import shows_progress
from multinomial.output.entries import (
    Fits,
    Place,
    ShownModel,
    TextColumn,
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
from multinomial.output.frames import FrameModels, are_frames, read_frames, refuse_options
from multinomial.output.measures import KINDS, MEASURES, NOT_RRR
from multinomial.output.names import Labels, LevelLabels, Names, Variables, variable_names
from multinomial.output.notes import MARKS
from multinomial.output.numbers import p_text
from multinomial.output.tables.cells import CellStyle
from multinomial.output.tables.counts import count_columns
from multinomial.output.tables.estimates import FootRow, estimates_table
from multinomial.output.tables.figures import (
    check_distinct,
    check_one_statistic,
    figures_table,
    reader_of,
)
from multinomial.output.tables.joint_tests import is_joint_tests, joint_tests_table
from multinomial.output.tables.statistics import chosen_statistics, statistic_rows, variance_rows
from multinomial.output.tables.styles import cell_style, legend_text
from multinomial.output.terms import Group, term_group
from multinomial.output.writers.table import Table


@shows_progress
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
    averaged = kind in ("effects", "rr")
    if averaged and (overall_p or trend or intercept or uncertainty == "profile"):
        raise MultinomialError(
            'overall_p, trend, intercept and uncertainty="profile" are about coefficients, so they '
            f'can\'t go with kind="{kind}".'
        )

    if averaged:
        for model in models:
            method = interval_method(uncertainty)
            add_effects(model, names, alpha, keep, drop, method, measure=MEASURES[measure].name)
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
        legend_text(models, measure, uncertainty, style, with_p),
        NOT_RRR * (kind == "rr"),
        "A number's ratio is for one unit more than each row has."
        * (kind == "rr" and any(None in group.rows for group in groups)),
        *(curve_notes(models, names) if not averaged else []),
        *(coding_notes(models, style.ratios) if not averaged else []),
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


def overall_p_values(
    models: list[ShownModel], names: Names, groups: list[Group]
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


def _term_p_values(model: ShownModel, names: Names) -> dict[Place, str]:
    cells: dict[Place, str] = {}
    for fit in model.fits:
        spec, plain = fit.spec, variable_names(fit.spec)
        for term, test in zip(spec.design.terms, term_tests(fit, None).values(), strict=True):
            model.overall_test = common_name([test.name, model.overall_test])
            text = p_text(test.p_value)
            key = term_group(spec, term, plain, names)[0].key
            cells[key, None] = (
                text + MARKS["few clusters"].cell * test.few_clusters if text else "–"
            )
    return cells


def frames_table(
    found: FrameModels,
    groups: list[Group],
    style: CellStyle,
    p_values: bool | None,
    layout: str | None,
    caption: Any,
    notes: Any,
) -> Table:
    models = found.models
    entries = [e for model in models for block in model.entries.values() for e in block.values()]
    if not style.intervals and any(e.std_error == np.inf and not e.mark for e in entries):
        raise MultinomialError("The frame has no std_error column.")
    with_p = style.intervals if p_values is None else p_values
    with_p = with_p and any(entry.p_value >= 0 for entry in entries)
    own_notes = [
        *found.notes,
        legend_text(models, found.measure, None, style, with_p),
        *mark_notes(models, Names({}, {}), statuses_shown(models, groups)),
    ]
    return estimates_table(
        models,
        groups,
        MEASURES[found.measure].title,
        style,
        alpha=found.alpha,
        p_values=with_p,
        before=found.before,
        after=found.after,
        layout=layout,
        corner="Subgroup" if found.before else "Variable",
        own_notes=own_notes,
        caption=caption,
        notes=notes,
    )

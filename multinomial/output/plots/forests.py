"""Plots with a row for each estimate: odds ratios and marginal effects."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from multinomial.errors import MultinomialError, check_choice, check_fraction
from multinomial.inference.progress_bars import shows_progress
from multinomial.output.entries import (
    Fits,
    ShownModel,
    TextColumn,
    add_coefficients,
    add_effects,
    chosen_groups,
    headings_of,
    interval_method,
    lines_of,
    measure_of,
    read_models,
    read_names,
)
from multinomial.output.frames import FrameModels, are_frames, read_frames, refuse_options
from multinomial.output.measures import MEASURES, Measure
from multinomial.output.names import Labels, LevelLabels, Variables
from multinomial.output.numbers import interval_name, p_text
from multinomial.output.plots import canvas
from multinomial.output.plots.intervals import Line, Series, Texts, draw_intervals
from multinomial.output.tables.cells import CellStyle, Entry
from multinomial.output.tables.styles import check_digits
from multinomial.output.terms import Group
from multinomial.output.writers.grid import MINUS, unbroken

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REMARKS = {
    "few clusters": "Some intervals rest on too few clusters to be trusted",
    "unsupported": "No interval where too few clusters inform the estimate",
    "unstable": "Some estimates are infinite in replicates",
}


@shows_progress
def forest(
    fit: Fits,
    kind: Literal["or", "rrr", "coef"] | None = None,
    *,
    uncertainty: Literal["ci", "profile", "percentile"] | None = None,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    order: Variables = None,
    keep: Variables = None,
    drop: Variables = None,
    numbers: bool | None = None,
    digits: int | None = None,
    ax: Any = None,
) -> "Figure":
    """Plot odds ratios and their intervals, with a panel for each comparison.

    Parameters
    ----------
    fit : results, DataFrame or dict
        A fit or a frame of results, or several by name, as for `table`.
    kind : {"or", "rrr", "coef"}, optional
        Odds ratios (the default for a fit) or relative-risk ratios on a log scale, or log-odds
        coefficients.
    uncertainty : {"ci", "profile", "percentile"}, optional
        Wald intervals, which are the default, or profile-likelihood or bootstrap ones.
    alpha, labels, level_labels, order, keep, drop
        As for `table`.
    numbers : bool, optional
        Print each estimate and its interval in a column beside the plot. By default, for subgroups.
    digits : int, optional
        The decimals of those numbers, as for `table`.
    ax : Axes or list of Axes, optional
        One to hold all the comparisons, or one for each.

    Returns
    -------
    Figure
    """
    check_choice("kind", kind, [None, "or", "rrr", "coef"])
    check_choice("uncertainty", uncertainty, [None, "ci", "profile", "percentile"])
    method = interval_method(uncertainty)
    if are_frames(fit):
        refuse_options(alpha=alpha != 0.05, uncertainty=method != "wald")
        found = read_frames(fit, kind, labels, level_labels)
    else:
        models = _models(fit, "forest", alpha, uncertainty)
        found = FrameModels(models, measure_of(models, kind), alpha, [], [])
        names = read_names(found.models, labels, level_labels)
        add_coefficients(found.models, names, alpha, MEASURES[found.measure].is_ratio, method)
    # A figure of subgroups must say what its ratios are of.
    said = [note for note in found.models[0].notes if note.startswith("Exposure: ")]
    said += [canvas.folded(note, 70) for note in found.joint]
    return estimates_forest(
        found.models,
        chosen_groups(found.models, order, keep, drop, intercept=False),
        MEASURES[found.measure],
        alpha=found.alpha,
        numbers=bool(found.before) if numbers is None else numbers,
        digits=digits,
        before=found.before,
        after=found.after,
        notes=[note.removesuffix(".") for note in said],
        ax=ax,
    )


@shows_progress
def marginal_effects(
    fit: Fits,
    *,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    order: Variables = None,
    keep: Variables = None,
    drop: Variables = None,
    numbers: bool = False,
    digits: int | None = None,
    ax: Any = None,
) -> "Figure":
    """Plot average marginal effects and their intervals, with a panel for each class.

    Parameters
    ----------
    fit, alpha, labels, level_labels, order, keep, drop
        As for `table`.
    numbers : bool
        Print each estimate and its interval in a column beside the plot.
    digits : int, optional
        The decimals of those numbers, as for `table`.
    ax : Axes or list of Axes, optional
        One to hold all the classes, or one for each.

    Returns
    -------
    Figure
    """
    models = _models(fit, "marginal_effects", alpha, None)
    names = read_names(models, labels, level_labels)
    for model in models:
        add_effects(model, names, alpha, keep, drop)
    groups = chosen_groups(models, order, keep, drop, intercept=False)
    return estimates_forest(
        models, groups, MEASURES["effects"], alpha=alpha, numbers=numbers, digits=digits, ax=ax
    )


def _models(fit: Fits, what: str, alpha: float, uncertainty: str | None) -> list[ShownModel]:
    check_fraction("alpha", alpha)
    models = read_models(fit, what)
    if (uncertainty or alpha != 0.05) and not any(model.has_errors for model in models):
        models[0].fits[0].fit.require("tests", "An interval")
    return models


def with_level(
    label: str, alpha: float | None, has_errors: bool, statuses: Iterable[str] = ()
) -> str:
    """Add the level of the intervals to an axis's label, and what some of them lack."""
    remarks = [_REMARKS[status] for status in dict.fromkeys(statuses) if status in _REMARKS]
    return "\n".join([f"{label} ({interval_name(alpha)})", *remarks]) if has_errors else label


def estimates_forest(
    models: list[ShownModel],
    groups: list[Group],
    measure: Measure,
    *,
    alpha: float | None = 0.05,
    numbers: bool = False,
    digits: int | None = None,
    before: Sequence[TextColumn] = (),
    after: Sequence[TextColumn] = (),
    notes: Sequence[str] = (),
    ax: Any = None,
) -> "Figure":
    """Draw the models' entries, with `notes` under the axis. It reads no fit."""
    title, label, ratios = measure.title, measure.axis, measure.is_ratio
    if not isinstance(numbers, bool | np.bool_):
        raise MultinomialError(f"numbers must be True or False, not {numbers!r}.")
    if digits is not None and not numbers:
        raise MultinomialError("digits sets the decimals of the numbers: add numbers=True.")
    digits = (2 if ratios else 3) if digits is None else digits
    check_digits(digits, 1)
    cell_style, lines = CellStyle(ratios, True, digits, ()), lines_of(groups)
    series = []
    for heading in headings_of(models):
        for style, model in enumerate(models):
            if heading in model.entries:
                entries = [model.entries[heading].get(place) for _, _, place in lines]
                printed = [_number_text(entry, cell_style) for entry in entries if numbers]
                series.append(Series(heading, model.name, style, entries, printed))
    texts = [
        Texts("\n".join(c.titles), [c.cells.get(at, "") for _, _, at in lines], first, c.heading)
        for first, columns in ((True, before), (False, after))
        for c in columns
    ]
    statuses = (entry.status for each in series for entry in each.entries if entry is not None)
    has_errors = any(model.has_errors for model in models)
    return draw_intervals(
        [Line(text, indent) for text, indent, _ in lines],
        series,
        ratios,
        "\n".join([with_level(label, alpha, has_errors, statuses), *notes]),
        ax,
        with_level(title, alpha, has_errors) if numbers else "",
        texts,
    )


def _number_text(entry: Entry | None, style: CellStyle) -> str:
    if entry is None:
        return ""
    if entry.is_test:
        p = p_text(entry.p_value)
        return f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
    # A figure has no footnotes, so the signs that point to them are left off.
    words = "".join(c for c in entry.mark if c.isalpha() or c == " ")
    text = unbroken(style.estimate(replace(entry, mark=words)))
    return text.replace("-", MINUS).replace("inf", "∞")

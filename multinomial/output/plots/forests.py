"""Plots with a row for each estimate: odds ratios and marginal effects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from multinomial.effects import margins
from multinomial.effects.changes import Measure as EffectMeasure
from multinomial.effects.variables import names_list
from multinomial.errors import MultinomialError, check_choice, check_fraction, unknown
from multinomial.formula.values import is_number
from multinomial.inference.analysis import Analysis
from multinomial.output.descriptions import margins_frame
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
from multinomial.output.language import Language, say
from multinomial.output.measures import MEASURES, Measure
from multinomial.output.names import Labels, LevelLabels, Names, Variables
from multinomial.output.numbers import p_text
from multinomial.output.plots import canvas, words
from multinomial.output.plots.along import effect_along, moderator_in
from multinomial.output.plots.intervals import Line, Series, Texts, draw_intervals
from multinomial.output.tables.cells import CellStyle, Entry
from multinomial.output.tables.styles import check_digits
from multinomial.output.terms import Group
from multinomial.output.writers.grid import MINUS, unbroken

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@words.public_plot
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
    language: Language = "en",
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
    alpha, labels, level_labels, language, order, keep, drop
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
    return estimates_forest(
        found.models,
        chosen_groups(found.models, order, keep, drop, intercept=False),
        MEASURES[found.measure],
        alpha=found.alpha,
        numbers=bool(found.before) if numbers is None else numbers,
        digits=digits,
        before=found.before,
        after=found.after,
        notes=[canvas.folded(note, 70) for note in words.as_notes([*said, *found.joint])],
        ax=ax,
    )


@words.public_plot
def marginal_effects(
    fit: Fits,
    variables: Variables = None,
    at: Any = None,
    by: Variables = None,
    *,
    along: str | None = None,
    alternative: Any = None,
    change: Any = None,
    at_means: bool = False,
    measure: EffectMeasure = "difference",
    outcomes: Any = None,
    predictors: Literal["sampled", "fixed"] | None = None,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    order: Variables = None,
    keep: Variables = None,
    drop: Variables = None,
    numbers: bool = False,
    digits: int | None = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Plot average marginal effects and their intervals, with a panel for each outcome.

    Each effect has a row. The effect of one variable along a moderator is a curve with a band.

    Parameters
    ----------
    fit : results or dict
        A fit or, for rows, several by name.
    variables, at, by, alternative, change, at_means, measure, outcomes, predictors
        As for `fit.marginal_effects`. Ratios have a logarithmic axis.
    along : str, optional
        The moderator. Its values are those in `at`, or else its 1st to its 99th percentile, or its
        levels. For one variable of one fit, it defaults to a name with several values in `at`.
    alpha, labels, level_labels, language, order, keep, drop
        As for `table`. The last three are for rows.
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
    models, asked = _models(fit, "marginal_effects", alpha, None), names_list(variables)
    options = {"change": change, "outcomes": outcomes, "predictors": predictors}
    options["alternative"] = alternative
    options = {name: given for name, given in options.items() if given is not None}
    options |= {"at_means": at_means} if at_means else {}
    options |= {"measure": measure} if measure != "difference" else {}
    for_rows = bool(numbers) or any(each is not None for each in (order, keep, drop, digits))
    is_one = len(asked) == 1 and not isinstance(fit, Mapping)
    if along is None and is_one and not for_rows:
        along = moderator_in(models[0].fits[0], at)
    if along is not None:
        if not is_one:
            raise MultinomialError(
                "along shows the effect of one variable in one fit, as in "
                f'marginal_effects(fit, "x", along={along!r}).'
            )
        if for_rows:
            raise MultinomialError("order, keep, drop, numbers and digits are for rows, not along.")
        analysis = models[0].fits[0]
        return effect_along(
            analysis, asked[0], along, at, by, options, alpha, labels, level_labels, ax
        )
    names, key = read_names(models, labels, level_labels), "effects"
    notes: list[str] = []
    if options or any(each is not None for each in (variables, at, by)):
        options |= {"variables": variables, "at": at, "by": by}
        found, notes = _effect_frames(models, names, alpha, options)
        models, key = found.models, found.measure
    else:
        for model in models:
            add_effects(model, names, alpha, keep, drop)
    groups = chosen_groups(models, order, keep, drop, intercept=False)
    return estimates_forest(
        models,
        groups,
        MEASURES[key],
        alpha=alpha,
        numbers=numbers,
        digits=digits,
        notes=notes,
        ax=ax,
    )


def _effect_frames(
    models: list[ShownModel], names: Names, alpha: float, options: dict[str, Any]
) -> tuple[FrameModels, list[str]]:
    """Read each model's effects from its frame, and return what a reader must be told of them."""
    frames, said = {}, []
    for model in models:
        parts = []
        for fit in model.fits:
            fit.fit.require("marginal_effects")
            names = words.naming_sums(names, fit.spec, options.get("outcomes"))
            own = _for_crude(fit, options, model.fits) if model.crude else options
            if own["variables"] is None or len(own["variables"]):
                asked = margins.marginal_effects(fit, **own)
                parts.append(margins_frame(asked, fit, alpha, "wald", None))
                said += asked.notes
        frames[model.name] = pd.concat(parts, ignore_index=True)
        frames[model.name].attrs = parts[0].attrs
    found = read_frames(frames, None, names.labels, names.levels)
    profiles = tuple(f"{title}: " for title in parts[0].attrs.get("profiles", {}))
    said += [note for note in found.models[0].notes if note.startswith(("At ", *profiles))]
    return found, words.as_notes(dict.fromkeys(said))


def _for_crude(fit: Analysis, options: dict[str, Any], fits: list[Analysis]) -> dict[str, Any]:
    """Give one of the crude models just the variables and changes that it has."""
    known = list(dict.fromkeys(name for each in fits for name in each.spec.design.columns))
    change, asked = options.get("change"), names_list(options["variables"])
    by_name = change if isinstance(change, Mapping) else dict.fromkeys(known, change)
    for name in (name for name in (*asked, *by_name) if name not in known):
        raise unknown("predictor", name, known)
    own = [name for name in asked or known if name in fit.spec.design.columns]
    changes = {
        name: by_name[name]
        for name in own
        if by_name.get(name) is not None
        and (by_name is change or is_number(fit.spec.templates[name]))
    }
    return options | {"variables": own, "change": changes}


def _models(fit: Fits, what: str, alpha: float, uncertainty: str | None) -> list[ShownModel]:
    check_fraction("alpha", alpha)
    models = read_models(fit, what)
    if (uncertainty or alpha != 0.05) and not any(model.has_errors for model in models):
        models[0].fits[0].fit.require("tests", "An interval")
    return models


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
    title, label, ratios = say(measure.title), words.axis_name(measure), measure.is_ratio
    if not isinstance(numbers, bool | np.bool_):
        raise MultinomialError(f"numbers must be True or False, not {numbers!r}.")
    if digits is not None and not numbers:
        raise MultinomialError("digits sets the decimals of the numbers: add numbers=True.")
    digits = (2 if ratios else 3) if digits is None else digits
    check_digits(digits, 1)
    cell_style, lines = CellStyle(ratios, True, digits, ()), lines_of(groups)
    series = []

    def named(heading: Any) -> Any:
        """An equation's heading is ours, but an outcome's is the user's."""
        return say(heading) if heading and measure.by_equation else heading

    for heading in headings_of(models):
        for style, model in enumerate(models):
            if heading in model.entries:
                entries = [model.entries[heading].get(place) for _, _, place in lines]
                printed = [_number_text(entry, cell_style) for entry in entries if numbers]
                series.append(Series(named(heading), model.name, style, entries, printed))
    texts = [
        Texts(
            "\n".join([*c.titles[:-1], *map(say, c.titles[-1:])]),
            [c.cells.get(at, "") for _, _, at in lines],
            first,
            named(c.heading),
        )
        for first, columns in ((True, before), (False, after))
        for c in columns
    ]
    statuses = (entry.status for each in series for entry in each.entries if entry is not None)
    has_errors = any(model.has_errors for model in models)
    return draw_intervals(
        [Line(text, indent) for text, indent, _ in lines],
        series,
        ratios,
        "\n".join([words.with_level(label, alpha, has_errors), *words.cautions(statuses), *notes]),
        ax,
        words.with_level(title, alpha, has_errors) if numbers else "",
        texts,
    )


def _number_text(entry: Entry | None, style: CellStyle) -> str:
    if entry is None:
        return ""
    if entry.is_test:
        p = p_text(entry.p_value)
        return f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
    # A figure has no footnotes, so the signs that point to them are left off.
    mark = "".join(c for c in entry.mark if c.isalpha() or c == " ")
    text = style.estimate(replace(entry, mark=mark))
    text = unbroken(say(text) if text == mark else text)
    return text.replace("-", MINUS).replace("inf", "∞")

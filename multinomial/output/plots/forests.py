"""Plots with a row for each estimate: odds ratios and marginal effects."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from multinomial.errors import check_choice, check_fraction
from multinomial.output.entries import (
    Fits,
    Model,
    add_coefficients,
    add_effects,
    chosen_groups,
    headings_of,
    interval_method,
    lines_of,
    read_models,
    read_names,
)
from multinomial.output.names import Labels, LevelLabels, Variables
from multinomial.output.plots.intervals import Line, Series, draw_intervals
from multinomial.output.terms import Group

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REMARKS = {
    "few clusters": "Some intervals rest on too few clusters to be trusted",
    "unsupported": "No interval where too few clusters inform the estimate",
    "unstable": "Some estimates are infinite in replicates",
}
_KINDS = {"or": "Odds ratio", "rrr": "Relative-risk ratio", "coef": "Log-odds coefficient"}


def forest(
    fit: Fits,
    kind: str = "or",
    *,
    uncertainty: str | None = None,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    order: Variables = None,
    keep: Variables = None,
    drop: Variables = None,
    ax: Any = None,
) -> "Figure":
    """Plot odds ratios and their intervals, with a panel for each comparison.

    Parameters
    ----------
    fit : MultinomialResults or dict
        A fit, or fits by name, as for `table`.
    kind : {"or", "rrr", "coef"}
        Odds ratios or relative-risk ratios on a log scale, or log-odds coefficients.
    uncertainty : {"ci", "profile", "percentile"}, optional
        Wald intervals, which are the default, or profile-likelihood or bootstrap ones.
    alpha, labels, level_labels, order, keep, drop
        As for `table`.
    ax : Axes or list of Axes, optional
        One to hold all the comparisons, or one for each.

    Returns
    -------
    Figure
    """
    check_choice("kind", kind, list(_KINDS))
    check_choice("uncertainty", uncertainty, [None, "ci", "profile", "percentile"])
    models = _models(fit, "forest", alpha, uncertainty)
    names, ratios = read_names(models, labels, level_labels), kind != "coef"
    method = interval_method(uncertainty)
    for model in models:
        add_coefficients(model, names, alpha, ratios, method)
    groups = chosen_groups(models, order, keep, drop, intercept=False)
    return _draw(models, groups, ratios, _KINDS[kind], alpha, ax)


def marginal_effects(
    fit: Fits,
    *,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    order: Variables = None,
    keep: Variables = None,
    drop: Variables = None,
    ax: Any = None,
) -> "Figure":
    """Plot average marginal effects and their intervals, with a panel for each class.

    Parameters
    ----------
    fit, alpha, labels, level_labels, order, keep, drop
        As for `table`.
    ax : Axes or list of Axes, optional
        One to hold all the classes, or one for each.

    Returns
    -------
    Figure
    """
    models = _models(fit, "marginal_effects", alpha, None)
    names = read_names(models, labels, level_labels)
    for model in models:
        add_effects(model, names, alpha)
    groups = chosen_groups(models, order, keep, drop, intercept=False)
    return _draw(models, groups, False, "Average marginal effect on the probability", alpha, ax)


def _models(fit: Fits, what: str, alpha: float, uncertainty: str | None) -> list[Model]:
    check_fraction("alpha", alpha)
    models = read_models(fit, what)
    if (uncertainty or alpha != 0.05) and not any(model.has_errors for model in models):
        models[0].fits[0].require_errors("An interval")
    return models


def with_level(label: str, alpha: float, has_errors: bool, statuses: Iterable[str] = ()) -> str:
    """Add the level of the intervals to an axis's label, and what some of them lack."""
    remarks = [_REMARKS[status] for status in dict.fromkeys(statuses) if status in _REMARKS]
    return "\n".join([f"{label} ({100 * (1 - alpha):.6g}% CI)", *remarks]) if has_errors else label


def _draw(
    models: list[Model], groups: list[Group], ratios: bool, label: str, alpha: float, ax: Any
) -> "Figure":
    lines = lines_of(groups)
    series = [
        Series(heading, model.name, style, [model.entries[heading].get(at) for _, _, at in lines])
        for heading in headings_of(models)
        for style, model in enumerate(models)
        if heading in model.entries
    ]
    statuses = (entry.status for each in series for entry in each.entries if entry is not None)
    label = with_level(label, alpha, any(model.has_errors for model in models), statuses)
    return draw_intervals(
        [Line(text, indent) for text, indent, _ in lines], series, ratios, label, ax
    )

"""The lasso's path of coefficients, and its cross-validation curve."""

from typing import Any

import numpy as np

from multinomial.errors import MultinomialError, check_whole
from multinomial.fitting.lasso.path import CoefficientPath, chosen_penalty
from multinomial.formula.labels import label_text
from multinomial.models.penalties import LASSO_RULES
from multinomial.output.language import Language, say
from multinomial.output.plots import canvas, words


@words.public_plot
def lasso_path(path: Any, *, named: int = 7, language: Language = "en", ax: Any = None) -> Any:
    """Plot each coefficient against the penalty, with a panel for each class.

    Coefficients are per standard deviation of their column, and sum to zero over the classes.

    Parameters
    ----------
    path : LassoPath
    named : int
        How many columns get a colour and a name: the first to enter. The others are grey.
    language : str or dict
        As for `table`.
    ax : list of matplotlib Axes, optional
        One for each class.

    Returns
    -------
    matplotlib.figure.Figure
    """
    traced = _traced(path, "lasso_path")
    check_whole("named", named, 0)
    classes, names = path._sample.classes, path._sample.design.names[1:]
    slopes = (traced.coef * traced.deviations)[:, :, 1:]
    slopes = slopes - slopes.mean(axis=1, keepdims=True)
    used = slopes.any(axis=1)
    entered = [at for at in np.argsort(used.argmax(axis=0), kind="stable") if used[:, at].any()]
    down, across = canvas.grid_shape(len(classes), 3)
    if ax is None:
        axes = canvas.new_axes(len(classes), across, (canvas.PAGE_INCHES, 1 + 2.3 * down))
    elif len(axes := canvas.given_axes(ax, len(classes))) < len(classes):
        raise MultinomialError(f"ax must have one Axes for each of the {len(classes)} classes.")
    handles = {}
    for k, panel in enumerate(axes):
        if rest := entered[named:]:
            panel.plot(traced.penalties, slopes[:, k, rest], color="0.8", linewidth=0.7)
        for place, at in enumerate(entered[:named]):
            style = {"color": canvas.colour(place), "linestyle": canvas.dashes(place)}
            (handles[names[at]],) = panel.plot(traced.penalties, slopes[:, k, at], **style)
        if ax is None and k:
            panel.sharey(axes[0])
        _penalty_axis(panel, path, labelled=k == 0)
        canvas.dress(panel, label_text(classes[k]), y=say("Coefficient per SD") * (k % across == 0))
    if ax is None:
        axes[0].set_ylim(1.08 * slopes.min(), slopes.max() + 0.2 * np.ptp(slopes))
    canvas.label_below(axes, say("Penalty"), ax is None, across)
    if handles:
        canvas.legend(axes[-1], handles, "", ax is None)
    return canvas.figure_of(axes[0])


@words.public_plot
def lasso_validation(path: Any, *, language: Language = "en", ax: Any = None) -> Any:
    """Plot the held-out log-loss against the penalty, in a band of one standard error.

    Parameters
    ----------
    path : LassoPath
    language : str or dict
        As for `table`.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    penalties = _traced(path, "lasso_validation").penalties
    if path._validation is None:
        raise MultinomialError("lasso_validation needs cross-validation, which cv=None skipped.")
    frame = path.summary()
    loss, error = frame["log_loss"].to_numpy(), frame["std_error"].to_numpy()
    (panel,) = canvas.new_axes(1, 1, (5, 3.4)) if ax is None else canvas.given_axes(ax, 1)
    colour = canvas.colour(0)
    panel.fill_between(penalties, loss - error, loss + error, color=colour, alpha=0.2, linewidth=0)
    panel.plot(penalties, loss, color=colour)
    _penalty_axis(panel, path, labelled=True)
    canvas.dress(panel, x=say("Penalty"), y=say("Held-out log-loss"))
    above, ticks = panel.secondary_xaxis("top"), slice(None, None, 11)
    above.set_xticks(penalties[ticks], [str(count) for count in frame["columns"].iloc[ticks]])
    above.minorticks_off()
    above.tick_params(labelsize=canvas.FONT_POINTS)
    above.set_xlabel(label := say("Columns in the model"), **canvas.as_typed(label))
    return canvas.figure_of(panel)


def _traced(path: Any, what: str) -> CoefficientPath:
    if not isinstance(getattr(path, "_path", None), CoefficientPath):
        raise MultinomialError(f"{what} needs a path from lasso(), not a {type(path).__name__}.")
    return path._path


def _penalty_axis(panel: Any, path: Any, labelled: bool) -> None:
    """Run from the strongest penalty to the weakest, and mark what each rule chooses."""
    panel.set_xscale("log")
    panel.set_xlim(1.3 * path.penalties[0], path.penalties[-1])
    if path._validation is None:
        return
    for rule, side, shift in zip(LASSO_RULES, ("left", "right"), (2, -1), strict=True):
        penalty = chosen_penalty(path._validation, rule)
        panel.axvline(penalty, color=canvas.GREY, linestyle=":", linewidth=1)
        if labelled:
            panel.annotate(
                rule,
                (penalty, 0.98),
                (shift, 0),
                xycoords=panel.get_xaxis_transform(),
                textcoords="offset points",
                ha=side,
                va="top",
                rotation=90,
                color=canvas.GREY,
                fontsize=canvas.FONT_POINTS,
            )

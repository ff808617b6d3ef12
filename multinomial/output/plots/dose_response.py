"""Odds ratios along a number, above its distribution."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from multinomial.data.sample import Sample
from multinomial.effects import curves, doses
from multinomial.effects.nonlinearity import curve_tests
from multinomial.errors import MultinomialError
from multinomial.inference.analysis import HasAnalysis, analysis_of
from multinomial.inference.distributions import Test
from multinomial.numerics import Array
from multinomial.output.language import Language, say
from multinomial.output.measures import MEASURES
from multinomial.output.names import Labels, LevelLabels, Names
from multinomial.output.numbers import p_text
from multinomial.output.plots import canvas, words
from multinomial.output.plots.canvas import mark_ratios, ratio_limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BINS = 30
# A band is cut off at this ratio, or it would flatten the curve.
_WIDEST = 100
# The shares of a panel's height that the histogram and the p-values take.
_BELOW, _ABOVE = 0.15, 0.15


@words.public_plot
def odds_ratio_curve(
    fit: HasAnalysis,
    x: str,
    *,
    reference: float | None = None,
    values: Sequence[float] | None = None,
    at: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Plot the odds ratio along a number, with a panel for each comparison.

    Each panel has a pointwise band, the number's weighted histogram, and the p-values of the
    tests that its curve is flat (overall) and that it is straight (non-linearity).

    Parameters
    ----------
    fit : results
    x, reference, values, alpha
        As for `fit.odds_ratio_curve`.
    at : dict, optional
        One value for each predictor with which `x` interacts.
    labels, level_labels, language
        As for `table`.
    ax : Axes or list of Axes, optional
        One for each comparison.

    Returns
    -------
    Figure
    """
    analysis = analysis_of(fit, "odds_ratio_curve")
    spec = analysis.spec
    names = Names.of([spec], labels, level_labels)
    doses.check_dose(spec, x, "odds_ratio_curve")
    grid = curves.fixed_modifiers(spec, x, at)
    if len(grid.settings) > 1:
        raise MultinomialError("The plot takes one value for each name in at. Draw one at a time.")
    reference, points = curves.reference_and_values(analysis, x, reference, values)
    if len(points := np.unique(points)) < 2:
        raise MultinomialError(f"The plot needs two values of {x!r} or more. Give values=.")
    if points[0] < reference < points[-1]:
        points = np.union1d(points, [reference])
    frame = curves.odds_ratio_curve(analysis, x, reference, points, at, alpha)
    titles = curves.parameters_for(analysis.fit, x).headings(names.classes(spec))
    remarks = [""] * len(titles)
    if analysis.has_errors:
        remarks = list(map(_p_values, *curve_tests(analysis, x, grid.settings[0])))
    edges, shares = _histogram(analysis.sample, x, points[0], points[-1])

    axes, across = _panels(ax, len(titles))
    panels = [frame[at : at + len(points)] for at in range(0, len(frame), len(points))]
    spans = canvas.scales_of(list(map(_span, panels)), canvas.are_linked(axes, "y"))
    alike = len(set(spans)) == 1
    for place, (own, curve, span) in enumerate(zip(axes, panels, spans, strict=True)):
        _draw_curve(own, points, curve, reference, ratio_limits(np.exp(span), 0.03))
        canvas.histogram(own, edges, shares, _BELOW)
        text = remarks[place]
        own.text(0.04, 0.99, text, transform=own.transAxes, va="top", **canvas.as_typed(text))
        own.set_xlim(edges[0], edges[-1])
        own.locator_params(axis="x", nbins=max(10 // across, 4))
        canvas.dress(own, canvas.folded(say(titles[place]), 76 / across))

    fixed = zip(grid.names, grid.labels[0], strict=True)
    details = [say(f"reference: {reference:.6g}")]
    details += [f"{names.column(name)}: {names.level(name, value)}" for name, value in fixed]
    x_label = f"{names.column(x)}; {'; '.join(details)}"
    x_label += f"; {say('gaps are not estimable')}" * bool(frame["estimate"].isna().any())
    notes = [*words.cautions(frame["status"]), *[say(words.OWN_SCALES)] * (not alike)]
    canvas.label_below(axes, "\n".join([x_label, *notes]), ax is None, across)
    y_label = words.with_level(words.axis_name(MEASURES["or"]), alpha, analysis.has_errors)
    for place, own in enumerate(axes):
        if ax is None and place % across:
            own.tick_params(labelleft=not alike)
        else:
            canvas.dress(own, y=y_label)
    if ax is None:
        canvas.make_room(axes, across, 2.6 if across < 3 else 2.1)
    return canvas.figure_of(axes[0])


def _span(curve: pd.DataFrame) -> tuple[float, float]:
    """Return the range of log odds ratios that a curve needs."""
    ends = curve[["conf_low", "conf_high"]].where(curve["status"] != "separated")
    ratios = [curve["estimate"], *ends.clip(1 / _WIDEST, _WIDEST).T.to_numpy()]
    low, high = np.log(ratio_limits(ratios, 0))
    return low, high


def _p_values(overall: Test, curvature: Test) -> str:
    lines = []
    for name, test in {"p overall": overall, "p for non-linearity": curvature}.items():
        if test.df != 0:
            shown = p_text(test.p_value).replace("<", "< ")
            sign = "= " * shown[:1].isdigit()
            lines.append(f"{say(name)} {sign}{shown or say('not estimable')}")
    return "\n".join(lines)


def _histogram(sample: Sample, name: str, low: float, high: float) -> tuple[Array, Array]:
    """Return the edges of bins, and each one's share of the weight."""
    edges = np.linspace(low, high, _BINS + 1)
    seen = doses.probes(sample, name)
    step = np.diff(seen).min(initial=np.inf)
    if 0 < (high - low) / step < 10 * _BINS:
        # Rounded values, such as ages, need bins that each hold equally many of them.
        width = step * np.ceil((high - low) / step / _BINS / 1.5)
        start = seen[0] + step * (np.floor((low - seen[0]) / step) - 0.5)
        edges = np.arange(start, high + width, width)
    return edges, doses.shares_between(sample, name, edges)


def _panels(ax: Any, count: int) -> tuple[list[Any], int]:
    """Return the axes, and how many are side by side."""
    if ax is None:
        down, across = canvas.grid_shape(count, 3)
        inches = canvas.PAGE_INCHES if count > 1 else 4.2
        return canvas.new_axes(count, across, (inches, 3.2 * down)), across
    if np.size(np.array(ax, dtype=object)) != count:
        raise MultinomialError(f"ax must have one matplotlib Axes for each comparison: {count}.")
    return canvas.given_axes(ax, count), min(count, 3)


def _draw_curve(
    axes: Any, x: Array, curve: pd.DataFrame, reference: float, limits: tuple[float, float]
) -> None:
    colour, (low, high) = canvas.colour(0), limits
    known = curve["estimate"].notna()
    band = [curve[end].where(known).clip(low, high) for end in ("conf_low", "conf_high")]
    axes.set_yscale("log")
    axes.axhline(1, color=canvas.GREY, linewidth=0.7, linestyle="--")
    axes.fill_between(x, *band, color=colour, alpha=0.18, linewidth=0)
    axes.plot(x, curve["estimate"], color=colour, linewidth=1.5)
    if x[0] <= reference <= x[-1]:
        look = {"color": colour, "markerfacecolor": "white", "markersize": 4.5}
        axes.plot([reference], [1], "o", clip_on=False, in_layout=False, **look)
    whole = (high / low) ** (1 / (1 - _BELOW - _ABOVE))
    axes.set_ylim(low / whole**_BELOW, high * whole**_ABOVE)
    mark_ratios(axes.yaxis, low, high * whole**_ABOVE, 8)

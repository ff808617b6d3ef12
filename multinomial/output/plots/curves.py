"""Estimates along a variable, and calibration, ROC and decision curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from multinomial.effects.doses import weighted_quantiles
from multinomial.errors import MultinomialError
from multinomial.output.language import say
from multinomial.output.plots import canvas
from multinomial.output.plots.words import OWN_SCALES

_MOST_IN_ONE_PANEL = 4
# A band may reach this many times its median before it is cut off.
_WIDEST_BAND = 4
# The share of a calibration panel's height that its histogram takes.
_BELOW = 0.16
# Risks go on a square-root scale if half of them lie in this share of the axis.
_CROWDED = 0.06


@dataclass(frozen=True)
class Curve:
    """One outcome's estimates, in one group. A missing end or estimate is NaN."""

    outcome: str
    group: str
    x: np.ndarray
    estimate: np.ndarray
    conf_low: np.ndarray
    conf_high: np.ndarray


class Scale(NamedTuple):
    """The y axis: a value that it must hold, if any, and the kind of its estimates."""

    null: float | None
    ratios: bool
    probabilities: bool


class Risks(NamedTuple):
    """A class's calibration: in bins, perhaps as a curve, and the distribution of its risks."""

    bins: Curve
    line: Curve | None
    slope: str
    probs: np.ndarray
    weights: np.ndarray


class Benefits(NamedTuple):
    """An outcome's net benefit at some thresholds: by model, and of treating all."""

    outcome: str
    thresholds: np.ndarray
    models: dict[str, np.ndarray]
    of_all: np.ndarray


def _panels(ax: Any, n_outcomes: int, apart: bool) -> tuple[list[Any], int]:
    """Return the axes, and how many are side by side."""
    if ax is not None:
        axes = canvas.given_axes(ax, n_outcomes)
        return axes, min(len(axes), 3)
    if not apart:
        return canvas.new_axes(1, 1, (5.2, 3.8)), 1
    down, across = canvas.grid_shape(n_outcomes, 3 if n_outcomes in (5, 6, 9) else 4)
    return canvas.new_axes(n_outcomes, across, (canvas.PAGE_INCHES, 3 * down)), across


def _finish(
    axes: list[Any], across: int, titles: list[str], x: str, y: str, ours: bool, alike: bool = True
) -> None:
    y = canvas.folded(y, 38 * (-(-len(axes) // across) if ours else 1) + 8 * (len(axes) == 1))
    for place, own in enumerate(axes):
        titled = len(axes) == len(titles)
        canvas.dress(own, canvas.folded(titles[place], 72 / across) if titled else "")
        if ours and place % across:
            own.tick_params(labelleft=not alike)
        elif not ours or len(axes) <= across:
            canvas.dress(own, y=y)
    if ours and len(axes) > across:
        axes[0].figure.supylabel(y, **canvas.as_typed(y), multialignment="center")
    canvas.label_below(axes, x if alike else f"{x}\n{say(OWN_SCALES)}", ours, across)


def _points(axes: Any, curve: Curve, shift: float, colour: str, marker: str) -> Any:
    axes.vlines(curve.x + shift, curve.conf_low, curve.conf_high, color=colour, linewidth=1.1)
    look = {"color": colour, "marker": marker, "markersize": 4, "linestyle": "none"}
    return axes.plot(curve.x + shift, curve.estimate, clip_on=False, in_layout=False, **look)[0]


def _band(axes: Any, curve: Curve, colour: str, dashes: Any) -> Any:
    axes.fill_between(curve.x, curve.conf_low, curve.conf_high, color=colour, alpha=0.16, lw=0)
    known = np.pad(~np.isnan(curve.estimate), 1)
    if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():  # no line reaches these
        axes.plot(curve.x[alone], curve.estimate[alone], ".", color=colour, clip_on=False)
    return axes.plot(curve.x, curve.estimate, color=colour, linestyle=dashes, linewidth=1.5)[0]


def _span(curves: Sequence[Curve], scale: Scale, bands: bool) -> tuple[float, float]:
    """Return the range that some curves need, in logarithms for ratios.

    Where a band flares, as it does in sparse data, it is cut off, or it would flatten the curves.
    """
    ends = np.hstack([[curve.estimate, curve.conf_low, curve.conf_high] for curve in curves])
    if scale.ratios:
        ends = np.log(np.where(ends > 0, ends, np.nan))
    centres = ends[0][np.isfinite(ends[0])].tolist() + [0] * (scale.null is not None) or [0]
    low, high, reach = min(centres), max(centres), np.abs(ends[1:] - ends[0])
    if not (known := np.isfinite(reach)).any():
        return low, high
    most = max(_WIDEST_BAND * np.median(reach[known]), high - low) if bands else np.inf
    ends = ends[1:][known].clip(low - most, high + most)
    return min(low, ends.min()), max(high, ends.max())


def _set_scale(axes: Any, low: float, high: float, scale: Scale) -> None:
    if scale.probabilities:
        axes.set_ylim(0, min(1, 1.08 * high or 0.01))
        return
    margin = 0.06 * (high - low or 1)
    limits = np.array([low - margin, high + margin])
    if scale.ratios:
        limits = np.exp(limits.clip(-200, 200))
        axes.set_yscale("log")
        canvas.mark_ratios(axes.yaxis, limits[0], limits[1], 7)
    axes.set_ylim(limits)
    if scale.null is not None:
        axes.axhline(scale.null, color=canvas.GREY, linewidth=0.7, zorder=1)


def draw_curves(
    curves: Sequence[Curve],
    levels: list[str] | None,
    scale: Scale,
    x: str,
    y: str,
    key: str,
    ax: Any,
) -> Any:
    """Draw lines with bands or, along a factor's `levels`, points with bars."""
    outcomes = list(dict.fromkeys(curve.outcome for curve in curves))
    groups = list(dict.fromkeys(curve.group for curve in curves))
    spans = [
        _span([curve for curve in curves if curve.outcome == outcome], scale, levels is None)
        for outcome in outcomes
    ]
    crowded = len(groups) > 1 or len(outcomes) > _MOST_IN_ONE_PANEL or not scale.probabilities
    apart = crowded or len(set(canvas.scales_of(spans, False))) > 1
    axes, across = _panels(ax, len(outcomes), apart and len(outcomes) > 1)
    spans = canvas.scales_of(spans, len(axes) == 1 or canvas.are_linked(axes, "y"))
    together, handles = len(axes) < len(outcomes), {}
    for place, curve in enumerate(curves):
        outcome, group = outcomes.index(curve.outcome), groups.index(curve.group)
        own = axes[0 if together else outcome]
        hue = outcome if together else group
        shape = group if len(groups) > 1 else hue
        name = ", ".join(filter(None, (curve.outcome * together, curve.group)))
        if levels is None:
            handles[name] = _band(own, curve, canvas.colour(hue), canvas.dashes(shape))
        else:
            slot, slots = (place, len(curves)) if together else (group, len(groups))
            shift = min(0.15, 0.7 / slots) * (slot - (slots - 1) / 2)
            handles[name] = _points(own, curve, shift, canvas.colour(hue), canvas.marker(shape))
    for own, span in zip(axes, spans, strict=False):
        _set_scale(own, *span, scale)
        if levels is None:
            own.set_xlim(curves[0].x.min(), curves[0].x.max())
            own.locator_params(axis="x", nbins=max(8 // across, 4))
        else:
            canvas.category_ticks(own, levels, 68 / across)
            own.set_xlim(-0.5, len(levels) - 0.5)
    _finish(axes, across, outcomes, x, y, ax is None, len(set(spans)) == 1)
    if any(handles):
        canvas.legend(axes[0], handles, key, ax is None)
    if ax is None:
        canvas.make_room(
            axes, across, 2.7 if len(axes) == 1 else 2.1 if len(axes) == across else 1.8
        )
    return canvas.figure_of(axes[0])


def _unit_square(axes: Any) -> None:
    axes.axline((0, 0), (1, 1), color=canvas.GREY, linewidth=0.7, linestyle="--", zorder=0)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    axes.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])


def draw_roc(
    curves: Sequence[tuple[str, np.ndarray, np.ndarray]], key: str, x: str, ax: Any
) -> Any:
    """Draw each labelled curve of false against true positive rates."""
    axes, across = _panels(ax, len(curves), apart=len(curves) > _MOST_IN_ONE_PANEL)
    together, handles = len(axes) == 1, {}
    for place, (label, false, true) in enumerate(curves):
        own, style = (axes[0], place) if together else (axes[place], 0)
        look = {"color": canvas.colour(style), "linestyle": canvas.dashes(style), "linewidth": 1.5}
        handles[label] = own.plot(false, true, clip_on=False, in_layout=False, **look)[0]
    for own in axes:
        _unit_square(own)
    _finish(axes, across, [curve[0] for curve in curves], x, say("Sensitivity"), ax is None)
    if together:
        canvas.legend(axes[0], handles, key, own_figure=False, loc="lower right", frameon=False)
    if ax is None:
        canvas.make_room(axes, across, 4.5 if together else 5.6 / across)
    return canvas.figure_of(axes[0])


def _risk_span(risks: Risks) -> tuple[float, float]:
    """Return a range that holds the bins, their bars, the curve and 98% of the risks."""
    bins, line = risks.bins, risks.line
    parts = [bins.x, bins.estimate, bins.conf_low, bins.conf_high]
    parts += [line.estimate] if line else []
    held = np.concatenate([*parts, weighted_quantiles(risks.probs, risks.weights, [0.01, 0.99])])
    low, high = np.nanmin(held), np.nanmax(held)
    if high - low > 0.65:
        return 0, 1
    margin = 0.05 * (high - low or 0.2)
    return low - margin if low > (high - low) / 2 else 0, min(high + margin, 1)


def _calibration_scale(axes: Any, low: float, high: float, power: float, most_ticks: int) -> None:
    """Give both axes one scale, on which risks have a `power`, and leave room for the histogram."""
    from matplotlib.ticker import MaxNLocator

    ticks = np.array(MaxNLocator(most_ticks, steps=[1, 2, 5, 10]).tick_values(low, high)).round(12)
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    if power != 1:
        ticks = np.array([0, float(f"{ticks[-1] / 5:.1g}"), ticks[-1]])
        functions = partial(_raised, power=power), partial(_raised, power=1 / power)
        axes.set_xscale("function", functions=functions)
        axes.set_yscale("function", functions=functions)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.plot([low, high], [low, high], color=canvas.GREY, linewidth=0.7, linestyle="--", zorder=0)
    foot = low**power - (high**power - low**power) * (_BELOW + 0.02) / (1 - _BELOW)
    axes.set(xlim=(low, high), ylim=(_raised(foot, 1 / power), high))
    axes.spines["left"].set_bounds(low, high)


def _raised(x: Any, power: float) -> Any:
    return np.sign(x) * np.abs(x) ** power


def draw_calibration(classes: Sequence[Risks], x: str, y: str, ax: Any) -> Any:
    axes, across = _panels(ax, len(classes), apart=True)
    together, handles = len(axes) == 1, {}
    spans = [_risk_span(risks) for risks in classes]
    if shared := together or canvas.are_linked(axes, "x") or canvas.are_linked(axes, "y"):
        spans = canvas.scales_of(spans, shared=True)
    for place, (risks, (low, high)) in enumerate(zip(classes, spans, strict=True)):
        own, style = (axes[0], place) if together else (axes[place], 0)
        colour, name = canvas.colour(style), f"{risks.bins.outcome}, {risks.slope}"
        handles[name] = _points(own, risks.bins, 0, colour, canvas.marker(style))
        if line := risks.line:
            cut = {end: getattr(line, end).clip(low) for end in ("conf_low", "conf_high")}
            _band(own, replace(line, **cut), colour, canvas.dashes(style))
        median = weighted_quantiles(risks.probs, risks.weights, [0.5])[0]
        power = 0.5 if not shared and median < _CROWDED * high else 1
        if place == len(classes) - 1 or not together:
            _calibration_scale(own, low, high, power, 6 if across < 3 else 4)
        edges = np.linspace(low**power, high**power, 31) ** (1 / power)
        shares = np.histogram(risks.probs, edges, weights=risks.weights)[0]
        look = {"color": colour, "alpha": 0.35} if together else {}
        canvas.histogram(own, edges, shares, _BELOW, **look)
        if not together:
            text = risks.slope + f"\n{say('square-root axes')}" * (power != 1)
            own.text(0.04, 0.99, text, transform=own.transAxes, va="top", **canvas.as_typed(text))
    titles = [risks.bins.outcome for risks in classes]
    _finish(axes, across, titles, x, y, ax is None, len(set(spans)) == 1)
    if together:
        corner = {"loc": "upper left", "handletextpad": 0, "borderaxespad": 0}
        canvas.legend(axes[0], handles, "", own_figure=False, frameon=False, **corner)
    if ax is None:
        canvas.make_room(axes, across, 6 / across)
    return canvas.figure_of(axes[0])


def draw_benefits(panels: Sequence[Benefits], x: str, ax: Any) -> Any:
    axes, across = _panels(ax, len(panels), apart=len(panels) > 1)
    if len(axes) < len(panels):
        raise MultinomialError("ax must have an Axes for each outcome. Choose one with outcomes=.")
    handles = {}
    for own, (_, cuts, models, of_all) in zip(axes, panels, strict=True):
        for place, (name, net) in enumerate(models.items()):
            look = {"color": canvas.colour(place), "linestyle": canvas.dashes(place), "zorder": 3}
            handles[name] = own.plot(cuts, net, linewidth=1.5, **look)[0]
        handles[say("Treat all")] = own.plot(cuts, of_all, color=canvas.GREY, linewidth=1)[0]
        handles[say("Treat none")] = own.axhline(0, color="black", linewidth=1, linestyle=":")
        # Treating all falls without limit, so the axis shows only a little below 0.
        top = max(each.max() for each in (of_all, *models.values()))
        top = top if top > 0 else 0.05
        own.set(xlim=cuts[[0, -1]], ylim=(-0.2 * top, 1.06 * top))
        own.locator_params(nbins=max(8 // across, 4))
    titles = [each.outcome for each in panels]
    _finish(axes, across, titles, x, say("Net benefit"), ax is None, len(axes) == 1)
    canvas.legend(axes[0], handles, "", ax is None, frameon=False)
    if ax is None:
        canvas.make_room(axes, across, 2.7 if len(axes) == 1 else 2.1)
    return canvas.figure_of(axes[0])

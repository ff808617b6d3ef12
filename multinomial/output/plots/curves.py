"""Probabilities along a variable, calibration and ROC curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from multinomial.output.plots import canvas

_MOST_IN_ONE_PANEL = 4


@dataclass(frozen=True)
class Curve:
    """One class's probabilities, in one group. A missing end or estimate is NaN."""

    outcome: str
    group: str
    x: np.ndarray
    estimate: np.ndarray
    conf_low: np.ndarray
    conf_high: np.ndarray


def _panels(ax: Any, n_outcomes: int, apart: bool) -> tuple[list[Any], int]:
    """Return the axes, and how many are side by side."""
    if ax is not None:
        axes = canvas.given_axes(ax, n_outcomes)
        return axes, min(len(axes), 3)
    if not apart:
        return canvas.new_axes(1, 1, (5.2, 3.8)), 1
    down, across = canvas.grid_shape(n_outcomes, 3 if n_outcomes in (5, 6, 9) else 4)
    return canvas.new_axes(n_outcomes, across, (canvas.PAGE_INCHES, 3 * down)), across


def _finish(axes: list[Any], across: int, titles: list[str], x: str, y: str, ours: bool) -> None:
    for place, own in enumerate(axes):
        canvas.dress(own, canvas.folded(titles[place], 72 / across) if len(axes) > 1 else "")
        if ours and place % across:
            own.tick_params(labelleft=False)
        elif not ours or len(axes) == 1:
            canvas.dress(own, y=y)
    if ours and len(axes) > 1:
        axes[0].figure.supylabel(y, **canvas.as_typed(y))
    canvas.label_below(axes, x, ours, across)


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


def draw_probabilities(
    curves: Sequence[Curve], levels: list[str] | None, x: str, y: str, key: str, ax: Any
) -> Any:
    """Draw lines with bands or, along a factor's `levels`, points with bars."""
    outcomes = list(dict.fromkeys(curve.outcome for curve in curves))
    groups = list(dict.fromkeys(curve.group for curve in curves))
    apart = len(groups) > 1 or len(outcomes) > _MOST_IN_ONE_PANEL
    axes, across = _panels(ax, len(outcomes), apart)
    together, handles = len(axes) == 1, {}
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
    tops = np.concatenate([[0.01], *(np.fmax(curve.estimate, curve.conf_high) for curve in curves)])
    for own in axes:
        own.set_ylim(0, min(1, 1.08 * np.nanmax(tops)))
        if levels is None:
            own.set_xlim(curves[0].x.min(), curves[0].x.max())
            own.locator_params(axis="x", nbins=max(8 // across, 3))
        else:
            canvas.category_ticks(own, levels, 68 / across)
            own.set_xlim(-0.5, len(levels) - 0.5)
    _finish(axes, across, outcomes, x, y, ax is None)
    if any(handles):
        canvas.legend(axes[0], handles, key, ax is None)
    if ax is None:
        canvas.make_room(axes, across, 2.7 if together else 1.8)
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
    _finish(axes, across, [curve[0] for curve in curves], x, "Sensitivity", ax is None)
    if together:
        canvas.legend(axes[0], handles, key, own_figure=False, loc="lower right", frameon=False)
    if ax is None:
        canvas.make_room(axes, across, 4.5 if together else 5.6 / across)
    return canvas.figure_of(axes[0])


def draw_calibration(
    curves: Sequence[Curve], lines: Sequence[Curve], x: str, y: str, ax: Any
) -> Any:
    axes, across = _panels(ax, len(curves), apart=True)
    together, handles = len(axes) == 1, {}
    for place, curve in enumerate(curves):
        own, style = (axes[0], place) if together else (axes[place], 0)
        handles[curve.outcome] = _points(own, curve, 0, canvas.colour(style), canvas.marker(style))
        if lines:
            _band(own, lines[place], canvas.colour(style), canvas.dashes(style))
    for own in axes:
        _unit_square(own)
    titles = [curve.outcome for curve in curves]
    _finish(axes, across, titles, x, y, ax is None)
    if together:
        canvas.legend(axes[0], handles, "", own_figure=False)
    if ax is None:
        canvas.make_room(axes, across, 5.6 / across)
    return canvas.figure_of(axes[0])

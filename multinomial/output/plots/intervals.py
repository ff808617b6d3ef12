"""Estimates with intervals, a row each: the forest plot and its kin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from wcwidth import width

from multinomial.output.plots import canvas
from multinomial.output.tables.cells import REFERENCE, Entry

_LABEL_CHARACTERS, _MOST_LOG = 30, 1e30


@dataclass(frozen=True)
class Line:
    label: str
    indented: bool


@dataclass(frozen=True)
class Series:
    """One model's entry for each line, in one panel. `style` picks the colour and marker."""

    panel: str
    name: str
    style: int
    entries: list[Entry | None]


def _labels(lines: Sequence[Line]) -> list[str]:
    return [canvas.folded(line.label, _LABEL_CHARACTERS) for line in lines]


def _heights(lines: Sequence[Line], n_series: int) -> np.ndarray:
    """Return each row's height in lines of text: enough for its label and its markers."""
    return np.array(
        [max(1.35 + text.count("\n"), 0.85 * n_series + 0.4) for text in _labels(lines)]
    )


def _limits(series: Sequence[Series], ratios: bool) -> tuple[float, float]:
    entries = [entry for each in series for entry in each.entries if entry]
    ends = np.array([[e.estimate, e.conf_low, e.conf_high] for e in entries]).ravel()
    if ratios:
        ends = np.log(ends[(ends > 1 / _MOST_LOG) & (ends < _MOST_LOG)])
    ends = np.append(ends[np.isfinite(ends)], 0)
    margin = 0.06 * (np.ptp(ends) or 1)
    low, high = ends.min() - margin, ends.max() + margin
    return (math.exp(low), math.exp(high)) if ratios else (low, high)


def _scale(axes: Any, limits: tuple[float, float], ratios: bool, most_ticks: int) -> None:
    from matplotlib import ticker

    low, high = limits
    if not ratios:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(most_ticks - 1, steps=[1, 2, 5, 10]))
        axes.set_xlim(limits)
        return
    if high / low < 3:
        ticks = ticker.MaxNLocator(most_ticks - 1, steps=[1, 2, 5, 10]).tick_values(low, high)
    else:
        # Take the densest ticks that fit: 1, 2, 5, 10; then 1, 3, 10; then powers of ten.
        steps = np.arange(-32.0, 33)
        ladders = [np.outer(10**steps, rungs).ravel() for rungs in ([1, 2, 5], [1, 3])]
        ladders += [10 ** steps[steps % stride == 0] for stride in (1, 2, 3, 5, 10, 30)]
        inside = (ladder[(ladder >= low) & (ladder <= high)].tolist() for ladder in ladders)
        ticks = next(found for found in inside if len(found) <= most_ticks)
    axes.set_xscale("log")
    axes.set_xticks(
        ticks, [f"{tick:.12g}" if 1e-4 <= tick < 1e5 else f"{tick:.0e}" for tick in ticks]
    )
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.set_xlim(limits)


def _draw(axes: Any, series: Series, heights: np.ndarray, null: float) -> Any:
    colour, marker = canvas.colour(series.style), canvas.marker(series.style)
    low, high = axes.get_xlim()
    points, references = [], []
    for y, entry in zip(heights, series.entries, strict=True):
        if entry is None:
            continue
        if entry.mark == REFERENCE:
            references.append(y)
        elif low <= entry.estimate <= high:
            points.append((y, entry.estimate, max(entry.conf_low, low), min(entry.conf_high, high)))
        else:
            axes.annotate(
                "not estimable" if entry.mark else "off the scale",
                (0.5, y),
                xycoords=("axes fraction", "data"),
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
                ha="center",
                va="center",
                color=colour,
                fontsize=canvas.FONT_POINTS - 2,
                fontstyle="italic",
                in_layout=False,
            )
    y, estimates, lows, highs = np.reshape(points, (-1, 4)).T
    look = {"color": colour, "marker": marker, "markersize": 4, "linestyle": "none"}
    axes.hlines(y, lows, highs, color=colour, linewidth=1.2)
    (dots,) = axes.plot(estimates, y, **look)
    axes.plot([null] * len(references), references, markerfacecolor="white", **look)
    return dots


def _name_lines(axes: Any, lines: Sequence[Line], middles: np.ndarray) -> None:
    labels = _labels(lines)
    axes.set_yticks(middles, labels, **canvas.as_typed(*labels))
    for text, line in zip(axes.get_yticklabels(), lines, strict=True):
        text.set_fontweight("normal" if line.indented else "bold")


def _new_panels(lines: Sequence[Line], panels: list[str], n_series: int) -> tuple[list[Any], int]:
    down, across = canvas.grid_shape(len(panels), 3)
    label = max(width(part) for text in _labels(lines) for part in text.split("\n"))
    inches = min(canvas.PAGE_INCHES, 0.085 * label + 0.4 + 3 * across)
    title = max(canvas.folded(panel, _title_room(across)).count("\n") for panel in panels)
    each = 0.15 * (_heights(lines, n_series).sum() + title) + 0.55
    size = (inches, down * each + 0.3 + 0.3 * (n_series > 1))
    return canvas.new_axes(len(panels), across, size), across


def _title_room(across: int) -> float:
    return 52 / across


def draw_intervals(
    lines: Sequence[Line], series: Sequence[Series], ratios: bool, label: str, ax: Any
) -> Any:
    panels = list(dict.fromkeys(each.panel for each in series))
    if ax is None:
        axes, across = _new_panels(lines, panels, len({each.name for each in series}))
    else:
        axes = canvas.given_axes(ax, len(panels))
        across = min(len(axes), 3)
    if len(axes) < len(panels):
        panels = [""]
        series = [
            Series("", ": ".join(filter(None, (each.panel, each.name))), style, each.entries)
            for style, each in enumerate(series)
        ]
    n_series = 1 + max(each.style for each in series)
    heights, limits, null = _heights(lines, n_series), _limits(series, ratios), float(ratios)
    middles = np.cumsum(heights) - heights / 2
    handles = {}
    for place, (own, panel) in enumerate(zip(axes, panels, strict=True)):
        canvas.dress(own, canvas.folded(panel, _title_room(across)))
        _scale(own, limits, ratios, {1: 7, 2: 5, 3: 4}[across])
        own.set_ylim(heights.sum(), 0)
        own.axvline(null, color=canvas.GREY, linewidth=0.7)
        _name_lines(own, lines, middles)
        first = place % across == 0 if ax is None else place == 0 or _starts_row(own)
        own.tick_params(axis="y", length=0, labelleft=first)
        own.spines["left"].set_visible(False)
        for line, top in list(zip(lines, middles - heights / 2, strict=True))[1:]:
            if not line.indented:
                own.axhline(top, color="0.88", linewidth=0.6, zorder=0)
        for each in (each for each in series if each.panel == panel):
            shift = 0.85 * (each.style - (n_series - 1) / 2)
            handles[each.name] = _draw(own, each, middles + shift, null)
    canvas.label_below(axes, label, ax is None, across)
    if len(handles) > 1:
        # The rows leave no room for a key inside the axes.
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False}
        canvas.legend(axes[-1], handles, "", ax is None, **(beside if axes[1:] else above))
    return canvas.figure_of(axes[0])


def _starts_row(axes: Any) -> bool:
    spec = axes.get_subplotspec()
    return spec is None or bool(spec.is_first_col())

"""Estimates with intervals, a row each: the forest plot and its kin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from wcwidth import width

from multinomial.output.language import say
from multinomial.output.plots import canvas
from multinomial.output.plots.words import OWN_SCALES
from multinomial.output.tables.cells import REFERENCE, Entry

_LABEL_CHARACTERS, _MOST_LOG = 30, 1e30
# In lines of text: from one model's marker to the next, without and with numbers beside them.
_STEP, _STEP_WITH_NUMBERS = 0.85, 1.05
_LEAST_PLOT_INCHES = 1.15
# An interval is cut off this many times beyond all the ratios, or it would flatten the others.
_WIDEST = 100


_POINTS, _GAP = canvas.FONT_POINTS - 1, 8


@dataclass(frozen=True)
class SideColumn:
    """A title, and each cell's height on the y axis, text and colour."""

    title: str
    cells: list[tuple[float, str, str]]
    least_points: float = 0

    @cached_property
    def points(self) -> float:
        """Return its width, with the gap beside it."""
        sizes = (canvas.text_points(text, _POINTS) for _, text, _ in self.cells)
        widest = max([canvas.text_points(self.title, _POINTS, "bold"), *sizes])
        return max(_GAP + widest, self.least_points)


# A panel's columns before its plot, and after it.
Sides = tuple[list[SideColumn], list[SideColumn]]


def points_of(columns: Sequence[SideColumn]) -> float:
    return sum(column.points for column in columns)


def with_equal_weights(panels: dict[str, Sides]) -> dict[str, Sides]:
    """Give columns of one title the same width in all panels, so that they line up."""
    widths: dict[str, float] = {}
    for column in (column for before, after in panels.values() for column in before + after):
        widths[column.title] = max(widths.get(column.title, 0), column.points)

    def widened(side: list[SideColumn]) -> list[SideColumn]:
        return [replace(column, least_points=widths[column.title]) for column in side]

    return {panel: (widened(before), widened(after)) for panel, (before, after) in panels.items()}


def write_columns(axes: Any, before: Sequence[SideColumn], after: Sequence[SideColumn]) -> None:
    """Write the columns left and right of the axes, flush right, with their titles above 0."""
    for side, columns, edge in ((0, before, -points_of(before) - _GAP / 2), (1, after, 0.0)):
        for column in columns:
            edge += column.points
            _write(axes, column.title, side, edge, -0.2, va="bottom", fontweight="bold")
            for y, text, colour in column.cells:
                _write(axes, text, side, edge, y, va="center_baseline", color=colour)
    if before:
        axes.tick_params(axis="y", pad=points_of(before) + _GAP / 2)


def _write(axes: Any, text: str, side: int, points: float, y: float, **look: Any) -> None:
    axes.annotate(
        text,
        (side, y),
        (points, 0),
        xycoords=("axes fraction", "data"),
        textcoords="offset points",
        annotation_clip=False,
        ha="right",
        **canvas.as_typed(text) | {"fontsize": _POINTS} | look,
    )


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
    numbers: Sequence[str] = ()


@dataclass(frozen=True)
class Texts:
    """A text for each line, `before` the plot or after it, in one panel or with None in all."""

    title: str
    cells: list[str]
    before: bool
    panel: str | None = None


def _labels(lines: Sequence[Line]) -> list[str]:
    return [canvas.folded(line.label, _LABEL_CHARACTERS) for line in lines]


def _heights(lines: Sequence[Line], n_series: int, step: float) -> np.ndarray:
    """Return each row's height in lines of text: enough for its label and its markers."""
    return np.array(
        [max(1.35 + text.count("\n"), step * n_series + 0.4) for text in _labels(lines)]
    )


def _span(series: Sequence[Series], ratios: bool) -> tuple[float, float]:
    """Return the range that some entries need, in logarithms for ratios."""
    entries = [entry for each in series for entry in each.entries if entry]
    ends = np.reshape([[e.estimate, e.conf_low, e.conf_high] for e in entries], (-1, 3))
    if ratios:
        ends = np.log(np.where((ends > 1 / _MOST_LOG) & (ends < _MOST_LOG), ends, np.nan))
        centres, most = np.nan_to_num(ends[:, 0]), math.log(_WIDEST)
        ends = ends.clip(centres.min(initial=0) - most, centres.max(initial=0) + most)
    known = ends[np.isfinite(ends)]
    return known.min(initial=0), known.max(initial=0)


def _limits(low: float, high: float, ratios: bool) -> tuple[float, float]:
    margin = 0.06 * (high - low or 1)
    low, high = low - margin, high + margin
    return (math.exp(low), math.exp(high)) if ratios else (low, high)


def _scale(axes: Any, limits: tuple[float, float], ratios: bool, most_ticks: int) -> None:
    from matplotlib import ticker

    if ratios:
        axes.set_xscale("log")
        canvas.mark_ratios(axes.xaxis, *limits, most_ticks)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(most_ticks - 1, steps=[1, 2, 5, 10]))
    axes.set_xlim(limits)


def _draw(axes: Any, series: Series, heights: np.ndarray, null: float) -> Any:
    colour, marker = canvas.colour(series.style), canvas.marker(series.style)
    low, high = axes.get_xlim()
    points, references = [], []
    for y, entry in zip(heights, series.entries, strict=True):
        if entry is None or (math.isnan(entry.estimate) and not entry.mark):
            continue
        if entry.mark == REFERENCE:
            references.append(y)
        elif low <= entry.estimate <= high:
            points.append((y, entry.estimate, max(entry.conf_low, low), min(entry.conf_high, high)))
        else:
            reason = entry.status if entry.status == "not selected" else "not estimable"
            axes.annotate(
                text := say(reason if entry.mark else "off the scale"),
                (0.5, y),
                xycoords=("axes fraction", "data"),
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
                ha="center",
                va="center",
                color=colour,
                fontstyle="italic",
                in_layout=False,
                **canvas.as_typed(text) | {"fontsize": canvas.FONT_POINTS - 2},
            )
    y, estimates, lows, highs = np.reshape(points, (-1, 4)).T
    look = {"color": colour, "marker": marker, "markersize": 4, "linestyle": "none"}
    axes.hlines(y, lows, highs, color=colour, linewidth=1.2)
    (dots,) = axes.plot(estimates, y, **look)
    axes.plot([null] * len(references), references, markerfacecolor="white", **look)
    for ends, edge, head in ((lows, low, 4), (highs, high, 5)):  # matplotlib's carets
        if (cut := ends == edge).any():
            axes.scatter(ends[cut], y[cut], 20, colour, marker=head, linewidths=0, clip_on=False)
    return dots


def _name_lines(axes: Any, lines: Sequence[Line], middles: np.ndarray) -> None:
    labels = _labels(lines)
    axes.set_yticks(middles, labels, **canvas.as_typed(*labels))
    for text, line in zip(axes.get_yticklabels(), lines, strict=True):
        text.set_fontweight("normal" if line.indented else "bold")


def _new_panels(
    lines: Sequence[Line], panels: list[str], n_series: int, height: float, text_inches: float
) -> tuple[list[Any], int]:
    """Make panels that are `height` lines tall, each with room for columns of text."""
    label = 0.085 * max(width(part) for text in _labels(lines) for part in text.split("\n")) + 0.4
    least = text_inches + _LEAST_PLOT_INCHES
    most = min(max(int((canvas.PAGE_INCHES - label) // least), 1), 3) if text_inches else 3
    down, across = canvas.grid_shape(len(panels), most)
    inches = min(canvas.PAGE_INCHES, label + (3 + text_inches) * across)
    if text_inches:
        inches = max(inches, label + least)
    title = max(canvas.folded(panel, _title_room(across)).count("\n") for panel in panels)
    each = 0.15 * (height + title) + 0.55
    size = (inches, down * each + 0.3 + 0.3 * (n_series > 1))
    return canvas.new_axes(len(panels), across, size), across


def _title_room(across: int) -> float:
    return 52 / across


def _in_one_panel(
    series: Sequence[Series], texts: Sequence[Texts]
) -> tuple[list[Series], list[Texts]]:
    def joined(panel: str | None, name: str, joint: str) -> str:
        return joint.join(filter(None, (panel, name)))

    return [
        replace(each, panel="", name=joined(each.panel, each.name, ": "), style=style)
        for style, each in enumerate(series)
    ], [replace(each, panel=None, title=joined(each.panel, each.title, "\n")) for each in texts]


def _columns(
    drawn: list[tuple[Series, np.ndarray]], texts: list[Texts], title: str, middles: np.ndarray
) -> Sides:
    """Return a panel's columns before and after the plot. Each series comes with its heights."""

    def cells(heights: np.ndarray, own: Sequence[str], colour: str = "black") -> list[Any]:
        return [(y, text, colour) for y, text in zip(heights, own, strict=False) if text]

    numbers = [
        cell
        for each, heights in drawn
        for cell in cells(
            heights, each.numbers, canvas.colour(each.style) if each.name else "black"
        )
    ]
    before, after = (
        [
            SideColumn(each.title, cells(middles, each.cells))
            for each in texts
            if each.before == side
        ]
        for side in (True, False)
    )
    return before, [SideColumn(title, numbers)] * bool(title) + after


def draw_intervals(
    lines: Sequence[Line],
    series: Sequence[Series],
    ratios: bool,
    label: str,
    ax: Any,
    numbers_title: str = "",
    texts: Sequence[Texts] = (),
) -> Any:
    """Draw the series. With a `numbers_title`, their numbers stand in a column beside them."""
    panels = list(dict.fromkeys(each.panel for each in series))
    axes = [] if ax is None else canvas.given_axes(ax, len(panels))
    if 0 < len(axes) < len(panels):
        panels, (series, texts) = [""], _in_one_panel(series, texts)
    n_series = 1 + max(each.style for each in series)
    step = _STEP_WITH_NUMBERS if numbers_title else _STEP
    heights, null = _heights(lines, n_series, step), float(ratios)
    spans = [_span([each for each in series if each.panel == panel], ratios) for panel in panels]
    spans = canvas.scales_of(spans, canvas.are_linked(axes, "x"))
    label += f"\n{say(OWN_SCALES)}" * (len(set(spans)) > 1)
    middles = np.cumsum(heights) - heights / 2
    drawn: dict[str, list[tuple[Series, np.ndarray]]] = {panel: [] for panel in panels}
    for each in series:
        drawn[each.panel].append((each, middles + step * (each.style - (n_series - 1) / 2)))
    columns = {
        panel: _columns(own, [t for t in texts if t.panel in (None, panel)], numbers_title, middles)
        for panel, own in drawn.items()
    }
    columns = with_equal_weights(columns)
    titles = [column.title for before, after in columns.values() for column in before + after]
    head = max((1.3 + title.count("\n") for title in titles), default=0)
    if ax is None:
        text_inches = max(points_of(before + after) for before, after in columns.values()) / 72
        axes, across = _new_panels(lines, panels, n_series, heights.sum() + head, text_inches)
    else:
        across = min(len(axes), 3)
    handles = {}
    for place, (own, panel) in enumerate(zip(axes, panels, strict=True)):
        canvas.dress(own, canvas.folded(panel, _title_room(across)))
        limits = _limits(*spans[place], ratios)
        _scale(own, limits, ratios, {1: 7, 2: 5, 3: 4}[min(across + bool(titles), 3)])
        own.set_ylim(heights.sum(), -head)
        own.axvline(null, color=canvas.GREY, linewidth=0.7)
        _name_lines(own, lines, middles)
        first = place % across == 0 if ax is None else place == 0 or _starts_row(own)
        own.tick_params(axis="y", length=0, labelleft=first)
        own.spines["left"].set_visible(False)
        for line, top in list(zip(lines, middles - heights / 2, strict=True))[1:]:
            if not line.indented:
                own.axhline(top, color="0.88", linewidth=0.6, zorder=0)
        for each, places in drawn[panel]:
            handles[each.name] = _draw(own, each, places, null)
        write_columns(own, *columns[panel])
    canvas.label_below(axes, label, ax is None, across)
    if len(handles) > 1:
        # The rows leave no room for a key inside the axes.
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        beside["bbox_transform"] = _shifted(axes[-1], points_of(columns[panels[-1]][1]), 0)
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "frameon": False}
        below["bbox_transform"] = _shifted(
            axes[-1], 0, -28 - 11 * axes[-1].get_xlabel().count("\n")
        )
        canvas.legend(axes[-1], handles, "", ax is None, **(beside if axes[1:] else below))
    return canvas.figure_of(axes[0])


def _shifted(axes: Any, right: float, up: float) -> Any:
    from matplotlib.transforms import offset_copy

    return offset_copy(axes.transAxes, canvas.figure_of(axes), right, up, units="points")


def _starts_row(axes: Any) -> bool:
    spec = axes.get_subplotspec()
    return spec is None or bool(spec.is_first_col())

"""What all figures share: axes, colours, legends, and labels that stay text."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from wcwidth import width

from multinomial.errors import MultinomialError, counted, require
from multinomial.output.plots import fonts
from multinomial.output.writers.layout import fold

FONT_POINTS, PAGE_INCHES, GREY = 9, 6.5, "0.45"
# Okabe and Ito's palette for colour-blind readers, less its yellow, which is faint on paper.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_LONGEST_SLANTED = 20
_MARKERS = "os^DvPX*"
_DASHES = [(), (5, 2), (1, 1.2), (5, 1.5, 1, 1.5), (9, 2), (2.5, 2.5), (4, 1, 1, 1, 1, 1), (1, 3)]
# Panels share a scale unless one needs over this many times the range of another.
_MOST_UNEQUAL = 3


def colour(place: int) -> str:
    return _COLOURS[place % len(_COLOURS)]


def marker(place: int) -> str:
    return _MARKERS[place % len(_MARKERS)]


def dashes(place: int) -> Any:
    return (0, _DASHES[place % len(_DASHES)])


def folded(text: str, size: float) -> str:
    return "\n".join(fold(text, size))


def as_typed(*texts: str) -> dict[str, Any]:
    """Return the properties that make matplotlib show text as it is, dollar signs and all."""
    from matplotlib import rcParams

    families = fonts.families_for("".join(texts), rcParams["font.family"])
    return {"parse_math": False, "usetex": False, "fontfamily": families, "fontsize": FONT_POINTS}


def text_points(text: str, size: float, weight: str = "normal") -> float:
    """Measure the longest line of some text, in points."""
    require("matplotlib", "plots")
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(family=as_typed(text)["fontfamily"], size=size, weight=weight)
    measure = text_to_path.get_text_width_height_descent
    return max((measure(line, font, False)[0] for line in text.split("\n") if line), default=0)


def grid_shape(n_panels: int, most_across: int) -> tuple[int, int]:
    down = math.ceil(n_panels / most_across)
    return down, math.ceil(n_panels / down)


def given_axes(ax: Any, n_panels: int) -> list[Any]:
    """Check the user's axes: one for everything, or one for each panel."""
    require("matplotlib", "plots")
    from matplotlib.axes import Axes

    axes = list(np.ravel(np.array(ax, dtype=object)))
    if not all(isinstance(each, Axes) for each in axes) or len(axes) not in (1, n_panels):
        several = f", or one for each of the {counted(n_panels, 'panel')}" * (n_panels > 1)
        raise MultinomialError(f"ax must be one matplotlib Axes{several}.")
    return axes


def new_axes(n_panels: int, across: int, size: tuple[float, float]) -> list[Any]:
    pyplot = require("matplotlib.pyplot", "plots")
    from multinomial.output.plots.figure import PaperFigure

    figure = pyplot.figure(figsize=size, layout="constrained", FigureClass=PaperFigure)
    down = math.ceil(n_panels / across)
    return [figure.add_subplot(down, across, place + 1) for place in range(n_panels)]


def make_room(axes: Sequence[Any], across: int, inches: float) -> None:
    """Make the figure tall enough for panels of `inches` each, plus their labels and key."""
    figure = axes[0].figure
    around = max(
        each.get_tightbbox(bbox_extra_artists=[]).height - each.bbox.height for each in axes
    )
    level = [text for text in figure.texts if not text.get_rotation()]
    outside = sum(each.get_window_extent().height for each in (*figure.legends, *level))
    down = math.ceil(len(axes) / across)
    figure.set_figheight(down * (inches + 0.1) + (down * around + outside) / figure.dpi + 0.1)


def figure_of(axes: Any) -> Any:
    """Return the whole figure, even if the axes are in a subfigure."""
    figure = axes.figure.figure
    figure._repr_mimebundle_ = partial(_show_once, figure)
    return figure


def _show_once(figure: Any, **_: Any) -> None:
    """A notebook shows a cell's value, and then all open figures. So close one that it shows."""
    from matplotlib import get_backend, pyplot

    if "inline" in get_backend():
        pyplot.close(figure)


def scales_of(spans: Sequence[tuple[float, float]], shared: bool) -> list[tuple[float, float]]:
    """Give the panels one range if they are `shared` or alike, and otherwise each its own."""
    whole = min(low for low, _ in spans), max(high for _, high in spans)
    sizes = [high - low for low, high in spans if high > low]
    if shared or not sizes or max(sizes) <= _MOST_UNEQUAL * min(sizes):
        return [whole] * len(spans)
    return [(low, high) if high > low else whole for low, high in spans]


def are_linked(axes: Sequence[Any], name: str) -> bool:
    """Whether some of the user's axes share their "x" or "y"."""
    siblings = (getattr(each, f"get_shared_{name}_axes")().get_siblings(each) for each in axes)
    return any(len(set(each) & set(axes)) > 1 for each in siblings)


def dress(axes: Any, title: str = "", x: str = "", y: str = "") -> None:
    from multinomial.output.plots.figure import PaperFigure

    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=FONT_POINTS)
    if not isinstance(axes.figure, PaperFigure):  # for a title that the user may add
        axes.title.set_fontfamily([*axes.title.get_fontfamily(), *fonts.east_asian()])
    for write, text in ((axes.set_title, title), (axes.set_xlabel, x), (axes.set_ylabel, y)):
        if text:
            write(text, **as_typed(text))


def label_below(axes: Sequence[Any], text: str, own_figure: bool, across: int) -> None:
    """Give our own figure one x label for all panels, and the user's axes one each."""
    if not own_figure or len(axes) == 1:
        for each in axes:
            dress(
                each,
                x=folded(text, 12.5 * each.figure.get_figwidth() if own_figure else 60 / across),
            )
    else:
        axes[0].figure.supxlabel(folded(text, 80), **as_typed(text))


def histogram(axes: Any, edges: Any, shares: Any, height: float, **look: Any) -> None:
    """Draw a distribution along the foot of the axes, in a share of their height."""
    heights, limits = 0.93 * height * shares / (shares.max() or 1), axes.axis()
    look = {"color": "0.75", "edgecolor": "white", "linewidth": 0.3, "align": "edge"} | look
    axes.bar(edges[:-1], heights, np.diff(edges), transform=axes.get_xaxis_transform(), **look)
    axes.axis(limits)


def category_ticks(axes: Any, labels: Sequence[str], characters: float) -> None:
    """Name the places 0, 1, ... along the x axis, slanting the names if they would touch."""
    room = characters / len(labels) - 1
    texts = [folded(label, room) for label in labels]
    slant: dict[str, Any] = {}
    if any(max(map(width, t.split("\n"))) > room or t.count("\n") > 2 for t in texts):
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        texts = list(labels)
        if room < 3 or max(map(width, labels)) > _LONGEST_SLANTED:
            slant = {"rotation": 90}
            longest = max(map(width, labels))
            texts = [folded(label, max(18, 1.3 * longest / max(room // 2, 1))) for label in labels]
    axes.set_xticks(range(len(labels)), texts, **as_typed(*labels), **slant)


def legend(axes: Any, handles: dict[str, Any], title: str, own_figure: bool, **place: Any) -> None:
    """Add a key: above our own figure, where it hides nothing, or on the user's axes."""
    texts = [folded(label, 36) for label in handles]
    longest = max(width(line) for text in texts for line in text.split("\n"))
    across = max(int(axes.figure.get_figwidth() * 13 // (longest + 7)), 1) if own_figure else 1
    options = {"loc": "outside upper center", "frameon": False} if own_figure else place
    # The texts are set afterwards, because one that starts with "_" would be left out.
    key = (axes.figure if own_figure else axes).legend(
        list(handles.values()),
        ["?"] * len(texts),
        ncols=grid_shape(len(texts), across)[1],
        fontsize=FONT_POINTS,
        handlelength=2.6,
        **options,
    )
    key.set_title(folded(title, 70))
    key.get_title().set(**as_typed(title))
    for artist, text in zip(key.get_texts(), texts, strict=True):
        artist.set(text=text, **as_typed(text))


def ratio_limits(ratios: Any, margin: float) -> tuple[float, float]:
    """Return limits that hold 1 and the ratios, with a margin that is a share of their range."""
    logs = np.log(np.clip(np.append(ratios, 1), 1e-100, 1e100))
    low, high = np.nanmin(logs), np.nanmax(logs)
    room = margin * (high - low or 1)
    return float(np.exp(low - room)), float(np.exp(high + room))


def mark_ratios(axis: Any, low: float, high: float, most: int) -> None:
    """Put the densest round ticks that fit between two ratios on a logarithmic axis."""
    from matplotlib import ticker

    powers = np.arange(-100.0, 101)
    rungs = ([1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3])
    ladders = [np.outer(10**powers, each).ravel() for each in rungs]
    ladders += [10 ** powers[powers % stride == 0] for stride in (1, 2, 3, 5, 10, 30, 100)]
    if high / low < 3:
        even = (ticker.MaxNLocator(n, steps=[1, 2, 5, 10]) for n in range(most + 1, 1, -1))
        ladders[:0] = [np.array(each.tick_values(low, high)) for each in even]
    inside = (ladder[(ladder >= low) & (ladder <= high)] for ladder in ladders)
    ticks = next(found for found in inside if len(found) <= most)
    axis.set_ticks(ticks, [f"{t:.12g}" if 1e-4 <= t < 1e5 else f"{t:.0e}" for t in ticks])
    axis.set_minor_locator(ticker.NullLocator())

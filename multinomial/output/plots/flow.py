"""The flow of participants, drawn as CONSORT does: a column of boxes, with exclusions beside it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from multinomial.output.plots import canvas
from multinomial.output.writers.layout import fold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# All in points: the widest text of a box and of an exclusion, a line's height, the room inside a
# box, the room above and below an exclusion, and the shortest arrow.
_WIDEST_BOX, _WIDEST_EXCLUSION, _LINE, _PAD, _GAP, _ARROW = 170, 220, 12, 6, 7, 24


def draw_flow(steps: Sequence[tuple[str, str]], ax: Any = None) -> "Figure":
    """Draw each step's box and, beside the arrow to the next, its exclusion if it has one."""
    boxes = [_folded(box, _WIDEST_BOX) for box, _ in steps]
    exclusions = [_folded(exclusion, _WIDEST_EXCLUSION, "    ") for _, exclusion in steps]
    box_width, side_width = _width(boxes), _width(exclusions)
    # An exclusion stands between two boxes, so it may start before their right edge.
    middle = box_width / 2
    side = middle + max(_ARROW, middle / 2)
    gaps = [_height(text) + 2 * _GAP if text else _ARROW for text in exclusions[:-1]]
    width = max(box_width, (side + side_width) * any(exclusions))
    height = sum(map(_height, boxes)) + sum(gaps)
    if ax is None:
        (axes,) = canvas.new_axes(1, 1, ((width + 2 * _PAD) / 72, (height + 2 * _PAD) / 72))
    else:
        (axes,) = canvas.given_axes(ax, 1)
    canvas.dress(axes)
    axes.set(xlim=(-1, width + 1), ylim=(height + 1, -1))
    axes.set_axis_off()
    top = 0.0
    for box, exclusion, gap in zip(boxes, exclusions, [*gaps, 0], strict=True):
        _box(axes, box, 0, top, box_width, centred=True)
        top += _height(box)
        if gap:
            _arrow(axes, (middle, top), (middle, top + gap))
        if gap and exclusion:
            _arrow(axes, (middle, top + gap / 2), (side, top + gap / 2))
            _box(axes, exclusion, side, top + _GAP, side_width, centred=False)
        top += gap
    return canvas.figure_of(axes)


def _points(text: str) -> float:
    return canvas.text_points(text, canvas.FONT_POINTS)


def _folded(text: str, points: float, indent: str = "") -> str:
    """Fold each line, and indent what runs over."""
    return "\n".join(f"\n{indent}".join(fold(line, points, _points)) for line in text.split("\n"))


def _width(texts: Sequence[str]) -> float:
    return 1.03 * max(map(_points, texts)) + 3 * _PAD  # hinting widens text on a screen


def _height(text: str) -> float:
    return _LINE * (text.count("\n") + 1) + 2 * _PAD


def _box(axes: Any, text: str, left: float, top: float, width: float, centred: bool) -> None:
    from matplotlib.patches import Rectangle

    look: dict[str, Any] = {"facecolor": "white", "edgecolor": "black", "linewidth": 0.8}
    axes.add_patch(Rectangle((left, top), width, _height(text), **look))
    x, align = (left + width / 2, "center") if centred else (left + 1.5 * _PAD, "left")
    place = {"ha": align, "va": "center", "linespacing": 1.25, "in_layout": False}
    axes.text(x, top + _height(text) / 2, text, **place, **canvas.as_typed(text))


def _arrow(axes: Any, start: tuple[float, float], end: tuple[float, float]) -> None:
    look = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=look, fontsize=canvas.FONT_POINTS, in_layout=False)

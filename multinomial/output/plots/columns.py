"""Columns of text beside a forest's panels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from multinomial.output.plots import canvas

_POINTS, _GAP = canvas.FONT_POINTS - 1, 8


@dataclass(frozen=True)
class Column:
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
Sides = tuple[list[Column], list[Column]]


def points_of(columns: Sequence[Column]) -> float:
    return sum(column.points for column in columns)


def evened(panels: dict[str, Sides]) -> dict[str, Sides]:
    """Give columns of one title the same width in all panels, so that they line up."""
    widths: dict[str, float] = {}
    for column in (column for before, after in panels.values() for column in before + after):
        widths[column.title] = max(widths.get(column.title, 0), column.points)

    def widened(side: list[Column]) -> list[Column]:
        return [replace(column, least_points=widths[column.title]) for column in side]

    return {panel: (widened(before), widened(after)) for panel, (before, after) in panels.items()}


def write_columns(axes: Any, before: Sequence[Column], after: Sequence[Column]) -> None:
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

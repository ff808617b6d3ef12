"""Fitting a table to a page: the width of each column, and panels if it is too wide."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from wcwidth import width

from multinomial.output.writers.grid import Grid, Row, Span, Text, typeset

FONT_POINTS, _TIGHT_POINTS, _TIGHT_GAP, _TIGHT_LABEL_SHARE = 9, 8, 0.7, 0.18
_POINTS_PER_CM = 72 / 2.54
# Long labels and headings wrap: each is sure of 30% of the line at most, and a heading is
# given the width that it needs to fit in about 2.5 lines.
_LABEL_SHARE, _HEADING_SHARE, _HEADING_LINES = 0.3, 0.3, 2.5
_EMS = {
    **dict.fromkeys(" .,:;'()[]|!fijlrt", 0.35),
    **dict.fromkeys("mwMW%&@<>=+×−∞", 0.85),
}


def ems(text: str) -> float:
    """Estimate the printed width of text, a little above that of Computer Modern."""
    return sum(_EMS.get(c) or (0.76 if c.isupper() else 0.52 * width(c)) for c in text)


def _cell_ems(cell: str) -> float:
    return sum(ems(text) * (0.8 if raised else 1) for text, raised in typeset(cell))


@dataclass(frozen=True)
class Page:
    """The length of a line, the space between columns and the indent, in one unit."""

    line: float
    gap: float = 1
    indent: float = 1
    measure: Callable[[str], float] = ems
    measure_cell: Callable[[str], float] = _cell_ems
    points: int | None = None  # the size of the type, if it is ours to choose
    label_share: float = _LABEL_SHARE

    @classmethod
    def printed(cls, centimetres: float) -> "Page":
        return cls(centimetres * _POINTS_PER_CM / FONT_POINTS, points=FONT_POINTS)

    @property
    def is_tight(self) -> bool:
        return self.points == _TIGHT_POINTS

    def tightened(self) -> "Page":
        """Return the page with less room for labels and, in print, smaller type and gaps."""
        if self.points is None:
            return replace(self, label_share=_TIGHT_LABEL_SHARE)
        line = self.line * self.points / _TIGHT_POINTS
        return replace(
            self, line=line, gap=_TIGHT_GAP, points=_TIGHT_POINTS, label_share=_TIGHT_LABEL_SHARE
        )


@dataclass(frozen=True)
class Panel:
    """Some of a table's columns, with their widths and that of the labels, gaps included."""

    grid: Grid
    label_width: float
    widths: tuple[float, ...]

    def across(self, span: Span) -> float:
        return sum(self.widths[span.start : span.stop])

    def shares(self) -> list[float]:
        """Return the labels' share of the line and each column's, stretched to fill it."""
        total = self.label_width + sum(self.widths)
        return [size / total for size in (self.label_width, *self.widths)]

    def reach(self, row: Row, page: Page) -> int:
        """Count the empty cells that a label runs across, sooner than wrap."""
        # The width of text is an estimate, so leave it a margin.
        if row.indented or 1.1 * page.measure(row.label) + page.gap <= self.label_width:
            return 0
        return len(list(takewhile(lambda cell: not cell, row.cells)))

    def height(self, page: Page) -> int:
        """Estimate the number of lines."""

        def lines(text: str, size: float) -> int:
            return len(fold(text, size - page.gap, page.measure))

        def room(row: Row) -> float:
            beside = sum(self.widths[: self.reach(row, page)])
            return self.label_width + beside - page.indent * row.indented

        return sum(
            max(lines(span.text, self.across(span)) for span in spans)
            for spans in self.grid.headings()
        ) + sum(
            max(
                lines(row.label, page.line if row.spans else room(row)),
                *(1 + cell.count("\n") for cell in row.cells),
            )
            for row in self.grid.rows
        )


def _longest_piece(text: str, page: Page) -> float:
    return max((page.measure(piece.strip()) for piece in pieces(text)), default=0)


def column_widths(grid: Grid, page: Page, heading_lines: float = _HEADING_LINES) -> list[float]:
    widths = [
        page.gap + max(page.measure_cell(line) for cell in cells for line in cell.split("\n"))
        for cells in zip(*(row.cells for row in grid.rows), strict=True)
    ]
    for spans in reversed(grid.headings()):
        for span in spans:
            whole = max(map(page.measure, span.text.split("\n")))
            short = whole <= page.measure("Overall p-value")
            folded = min(whole / heading_lines, _HEADING_SHARE * page.line)
            needed = page.gap + (whole if short else max(folded, _longest_piece(span.text, page)))
            lacking = max(needed - sum(widths[span.start : span.stop]), 0)
            for at in range(span.start, span.stop):
                widths[at] += math.ceil(lacking / (span.stop - span.start) * 4) / 4
    return widths


def _blocks(grid: Grid, page: Page, room: float, places: list[int], level: int) -> list[list[int]]:
    """Group columns under their headings, going a level down where a group is too wide."""
    blocks = []
    for _, members in groupby(places, lambda at: grid.columns[at][: level + 1]):
        block = list(members)
        fits = len(block) == 1 or sum(column_widths(grid.only(block), page)) <= room
        innermost = level and all(len(grid.columns[at]) <= level + 1 for at in block)
        blocks += [block] if fits or innermost else _blocks(grid, page, room, block, level + 1)
    return blocks


def _packed(grid: Grid, page: Page, room: float) -> list[list[int]]:
    """Split the columns into the fewest panels that fit, with widths as equal as possible."""
    widths = column_widths(grid, page)
    if sum(widths) <= room:
        return [list(range(len(widths)))]
    # A lone first column, such as Table 1's "Overall", shouldn't get a panel to itself.
    beside = widths[0] if len(grid.columns[0]) == 1 else 0
    blocks = _blocks(grid, page, room - beside, list(range(len(widths))), 0)

    sizes = Counter(path[0] for path in grid.columns)

    def muddled(places: list[int]) -> bool:
        """Say whether a part of one group of columns would stand beside another group."""
        groups = Counter(grid.columns[at][0] for at in places if len(grid.columns[at]) > 1)
        return len(groups) > 1 and any(count < sizes[name] for name, count in groups.items())

    # Dynamic programming: best[i] lays out the first i blocks, as (number of panels, sum of
    # their squared widths, each panel's columns). The least sum has the most equal widths.
    best: list[tuple[int, float, list[list[int]]]] = [(0, 0.0, [])]
    for stop in range(1, len(blocks) + 1):
        ways: list[tuple[int, float, list[list[int]]]] = []
        places: list[int] = []
        for start in reversed(range(stop)):
            places = blocks[start] + places
            size = sum(widths[at] for at in places)
            if ways and size > room:
                break
            if not muddled(places):
                count, squares, earlier = best[start]
                ways.append((count + 1, squares + size**2, [*earlier, places]))
        best.append(min(ways))
    return best[-1][2]


def _label_widths(grid: Grid, page: Page) -> tuple[float, float]:
    """Return the least room for the labels, and the room in which none of them wraps."""
    rows = (row for row in grid.rows if not row.spans)
    labels = [(grid.corner, 0.0), *((row.label, page.indent * row.indented) for row in rows)]
    natural = page.gap + max(page.measure(text) + indent for text, indent in labels)
    least = page.gap + max(_longest_piece(text, page) + indent for text, indent in labels)
    # The corner may wrap freely, since the headings beside it are tall.
    wanted = page.gap + max(page.measure(text) + indent for text, indent in labels[1:])
    return max(least, min(wanted, page.label_share * page.line)), natural


def fits(grid: Grid, page: Page) -> bool:
    return _label_widths(grid, page)[0] + sum(column_widths(grid, page)) <= page.line


def panels(grid: Grid, page: Page, fill: bool = True) -> list[Panel]:
    """Split a table into panels that fit the line. With `fill`, they take all of it."""
    least, natural = _label_widths(grid, page)
    parts = [grid.only(places) for places in _packed(grid, page, page.line - least)]
    needs = [column_widths(part, page) for part in parts]
    spare = page.line - max(map(sum, needs)) - least
    # Labels get up to three quarters of the spare room; the rest is for wrapped headings.
    label_width = least + max(min(natural - least, spare * 0.75), 0)
    found = []
    for part, needed in zip(parts, needs, strict=True):
        unfolded = column_widths(part, page, heading_lines=1)
        widths = unfolded if label_width + sum(unfolded) <= page.line else needed
        extra = max(page.line - label_width - sum(widths), 0) if fill else 0
        stretched = tuple(size * (1 + extra / sum(widths)) for size in widths)
        found.append(Panel(part, label_width, stretched))
    return found


def fitted(grids: Sequence[Grid], page: Page) -> tuple[Grid, Page]:
    """Return the first form that fits the line, or else the last grid, to be split in panels."""
    return next((form for form in _forms(grids, page) if fits(*form)), (grids[-1], page))


def _forms(grids: Sequence[Grid], page: Page) -> Iterator[tuple[Grid, Page]]:
    last = grids[-1]
    for grid in grids:
        yield grid, page
        if grid.is_stacked or grid is last:
            yield grid, page.tightened()
    if last.is_stacked:
        yield _on_two_lines(last), page.tightened()


def _on_two_lines(grid: Grid) -> Grid:
    """Put each interval under its estimate, and each second count under the first."""

    def broken(cell: str) -> str:
        return cell if isinstance(cell, Text) else cell.replace(" (", "\n(").replace("/", "/\n")

    rows = (replace(row, cells=tuple(map(broken, row.cells))) for row in grid.rows)
    columns = ((*path[:-1], re.sub(r" (?=\(\S+ CI\)$)", "\n", path[-1])) for path in grid.columns)
    return replace(grid, columns=tuple(columns), rows=tuple(rows))


LONGEST_WORD = 16


def pieces(text: str) -> list[str]:
    """Cut text at the places where a line may break. The pieces join to give it back."""
    found = []
    for word in re.findall(r"[^ \n]+ *| +|\n", text):
        if any(width(character) == 2 for character in word):
            # Chinese breaks anywhere, except before a mark of punctuation.
            found += re.findall(rf"(?:[!-~]{{1,{LONGEST_WORD}}}|.)[，。、；：）》」,.;:) ]*", word)
        elif len(word.rstrip()) > LONGEST_WORD:
            found += re.findall(rf".[^_./-]{{0,{LONGEST_WORD - 2}}}[_./-]? *", word)
        else:
            found.append(word)
    return found


def fold(text: str, size: float, measure: Callable[[str], float] = width) -> list[str]:
    lines = [""]
    for piece in pieces(text):
        if piece == "\n":
            lines.append("")
        elif lines[-1] and measure(lines[-1] + piece.rstrip()) > size:
            lines.append(piece)
        else:
            lines[-1] += piece
    return [line.rstrip() for line in lines]

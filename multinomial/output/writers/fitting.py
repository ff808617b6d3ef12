"""Choosing the form of a table that keeps it in one piece on a page."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from multinomial.output.writers.grid import Grid
from multinomial.output.writers.layout import Page, fits


def fitted(grids: Sequence[Grid], page: Page) -> tuple[Grid, Page]:
    """Return the first form that fits the line, or else the last grid, to be split in panels."""
    return next((form for form in _forms(grids, page) if fits(*form)), (grids[-1], page))


def _forms(grids: Sequence[Grid], page: Page) -> Iterator[tuple[Grid, Page]]:
    yield from ((grid, page) for grid in grids)
    yield (last := grids[-1]), page.tightened()
    if last.is_stacked:
        yield _on_two_lines(last), page.tightened()


def _on_two_lines(grid: Grid) -> Grid:
    """Put each interval under its estimate, and each second count under the first."""

    def broken(cell: str) -> str:
        return cell.replace(" (", "\n(").replace("/", "/\n")

    rows = (replace(row, cells=tuple(map(broken, row.cells))) for row in grid.rows)
    columns = ((*path[:-1], re.sub(r" (?=\(\S+ CI\)$)", "\n", path[-1])) for path in grid.columns)
    return replace(grid, columns=tuple(columns), rows=tuple(rows))

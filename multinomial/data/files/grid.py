"""Rows of cells as a file holds them, before any is known to be a header or data."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Merged(NamedTuple):
    """Cells of a sheet that are merged: their first and last lines, and columns from 0."""

    top: int
    bottom: int
    left: int
    right: int


class Grid:
    """Ragged rows, stored end to end so that one long row doesn't widen the others.

    Parameters
    ----------
    name
        The file, and any sheet, as messages name them.
    rows
        Each row's line number and cells. A cell is text, a number or a date; "" is empty.
    sep
        The separator, or None for a sheet.
    merged
        A sheet's merged cells. Only the first of each holds the value.
    """

    def __init__(
        self,
        name: str,
        rows: Iterable[tuple[int, Sequence[Any]]],
        sep: str | None = None,
        merged: Sequence[Merged] = (),
    ) -> None:
        lines, widths = [], []
        cells: list[Any] = []
        for line, row in rows:
            if row:
                lines.append(line)
                widths.append(len(row))
                cells += row
        self.name, self.sep, self.merged = name, sep, merged
        self._takes_from: dict[int, NDArray[np.intp]] = {}
        self.lines, self.widths = np.array(lines, np.intp), np.array(widths, np.intp)
        self._starts = np.cumsum(self.widths) - self.widths
        cells.append("")  # what `column` gives past the end of a row
        self._cells = np.fromiter(cells, object, len(cells))
        #: The number of cells in each row that aren't empty.
        self.filled = np.add.reduceat(self._cells != "", self._starts, dtype=np.intp)

    def row(self, row: int) -> list[Any]:
        start = self._starts[row]
        return self._cells[start : start + self.widths[row]].tolist()

    def texts(self, row: int) -> list[str]:
        """Return a row's cells as text, without outer spaces."""
        return [str(cell).strip() for cell in self.row(row)]

    def column(self, column: int, rows: NDArray[np.intp]) -> NDArray[np.object_]:
        rows = self._takes_from[column][rows] if column in self._takes_from else rows
        return self._cells[np.where(column < self.widths[rows], self._starts[rows] + column, -1)]

    def fill_down(self, body: NDArray[np.intp]) -> None:
        """Have `column` give a value that is merged down from a row of data in each of its rows."""
        starts = set(self.lines[body].tolist())
        for each in (m for m in self.merged if m.top in starts and m.bottom > m.top):
            first, last = np.searchsorted(self.lines, [each.top, each.bottom + 1])
            if each.left not in self._takes_from:
                self._takes_from[each.left] = np.arange(len(self.lines))
            self._takes_from[each.left][first:last] = first

    def shown(self, line: int, column: int, merged: Sequence[Merged]) -> str:
        """Return the text that a cell shows, which may be that of one of some merged cells."""
        for each in merged:
            if each.top <= line <= each.bottom and each.left <= column <= each.right:
                line, column = each.top, each.left
        row = np.flatnonzero(self.lines == line)
        return str(self.column(column, row)[0]).strip() if len(row) else ""

    def used_columns(self, rows: NDArray[np.intp]) -> list[int]:
        """List the columns that have a value in any of some rows."""
        chosen = np.zeros(len(self.widths), bool)
        chosen[rows] = True
        places = np.flatnonzero(np.repeat(chosen, self.widths) & (self._cells[:-1] != ""))
        return np.unique(places - np.repeat(self._starts, self.widths)[places]).tolist()

    def place(self, row: int, column: int | None = None) -> str:
        """Name a line of text, or a sheet's row or cell."""
        line = self.lines[row]
        if self.sep is not None:
            return f"line {line} of {self.name}"
        where = f"row {line}" if column is None else f"cell {_letters(column)}{line}"
        return f"{where} of {self.name}"


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)

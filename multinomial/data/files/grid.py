"""Rows of cells as a file holds them, before any is known to be a header or data."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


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
    """

    def __init__(
        self, name: str, rows: Iterable[tuple[int, Sequence[Any]]], sep: str | None = None
    ) -> None:
        lines, widths = [], []
        cells: list[Any] = []
        for line, row in rows:
            if row:
                lines.append(line)
                widths.append(len(row))
                cells += row
        self.name, self.sep = name, sep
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
        return self._cells[np.where(column < self.widths[rows], self._starts[rows] + column, -1)]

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

"""The neutral table: plain text in rows and columns, with no markup of any format."""

import re
from dataclasses import dataclass, replace
from itertools import groupby

MINUS = "\N{MINUS SIGN}"


@dataclass(frozen=True)
class Row:
    """A label, which may be any text, and formatted cells, which may have two lines."""

    label: str
    cells: tuple[str, ...]
    indented: bool = False


@dataclass(frozen=True)
class Span:
    """A heading over the columns from `start` up to `stop`."""

    text: str
    start: int
    stop: int


@dataclass(frozen=True)
class Grid:
    """A table. Each column is its headings from the top down, such as ("B vs A", "p")."""

    corner: str
    columns: tuple[tuple[str, ...], ...]
    rows: tuple[Row, ...]
    caption: str = ""
    notes: tuple[str, ...] = ()

    def headings(self) -> list[list[Span]]:
        """Return the rows of headings. A column with fewer headings is blank at the top."""
        depth = max(map(len, self.columns))
        paths = [("",) * (depth - len(path)) + path for path in self.columns]
        rows = []
        for level in range(depth - 1):
            spans: list[Span] = []
            for prefix, members in groupby(path[: level + 1] for path in paths):
                start = spans[-1].stop if spans else 0
                spans.append(Span(prefix[-1], start, start + len(list(members))))
            rows.append(spans)
        return [*rows, [Span(path[-1], at, at + 1) for at, path in enumerate(paths)]]

    def flat_headings(self) -> list[str]:
        """Return one heading a column, for formats that have a single row of them."""
        return [unbroken(": ".join(path)) for path in self.columns]

    def only(self, places: list[int]) -> "Grid":
        rows = (replace(row, cells=tuple(row.cells[at] for at in places)) for row in self.rows)
        return replace(self, columns=tuple(self.columns[at] for at in places), rows=tuple(rows))

    def opens_group(self, place: int) -> bool:
        """Say whether a row heads indented levels, so that no page break should follow it."""
        below = self.rows[place + 1 : place + 2]
        return not self.rows[place].indented and any(row.indented for row in below)


def unbroken(text: str) -> str:
    return text.replace("\n", " ")


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d[\d,]*(\.\d+)?", cell))


def typeset(cell: str) -> list[tuple[str, bool]]:
    """Split a cell into (text, is raised), with true minus signs and powers of ten."""
    cell = re.sub(r"\binf\b", "∞", cell)
    cell = re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", "×10\t\\1\\2\t", cell).replace("-", MINUS)
    return [(text, place % 2 == 1) for place, text in enumerate(cell.split("\t")) if text]

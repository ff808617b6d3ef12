"""The neutral table: plain text in rows and columns, with no markup of any format."""

import re
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

MINUS = "\N{MINUS SIGN}"
# That of Word's tables. A catalogue may give the one for its East Asian characters.
FONT = "Times New Roman"
_MOST_LINES_IN_A_WHOLE_BLOCK = 30


class Text(str):
    """A cell of the user's words, which is not to be typeset as a number."""


@dataclass(frozen=True)
class Row:
    """A label, which may be any text, and formatted cells, which may have two lines.

    A row that `spans` the table heads a block, such as "B vs A". A `ruled` one starts the foot.
    """

    label: str
    cells: tuple[str, ...]
    indented: bool = False
    spans: bool = False
    ruled: bool = False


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
    # The words that a writer adds, such as "(continued)", in the table's language.
    words: tuple[tuple[str, str], ...] = ()

    def word(self, english: str) -> str:
        return dict(self.words).get(english, english)

    @property
    def is_stacked(self) -> bool:
        return any(row.spans for row in self.rows)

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

    def kept_with_next(self) -> set[int]:
        """Return the rows that no page break should follow.

        They are the headings of blocks and of levels, and the inside of a short block or foot.
        """
        rows = self.rows
        kept = {
            at
            for at, (row, below) in enumerate(pairwise(rows))
            if row.spans or below.ruled or (below.indented and not row.indented)
        }
        starts = [at for at, row in enumerate(rows) if row.spans or row.ruled]
        for start, stop in pairwise([*starts, len(rows)]):
            lines = sum(1 + any("\n" in cell for cell in row.cells) for row in rows[start:stop])
            if lines <= _MOST_LINES_IN_A_WHOLE_BLOCK:
                kept.update(range(start, stop - 1))
        return kept


def unbroken(text: str) -> str:
    return text.replace("\n", " ")


def is_number(cell: str) -> bool:
    return not isinstance(cell, Text) and bool(re.fullmatch(r"-?\d[\d,]*(\.\d+)?", cell))


def typeset(cell: str) -> list[tuple[str, bool]]:
    """Split a cell into (text, is raised), with true minus signs and powers of ten."""
    if isinstance(cell, Text):
        return [(cell, False)]
    cell = re.sub(r"\binf\b", "∞", cell)
    cell = re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", "×10\t\\1\\2\t", cell).replace("-", MINUS)
    return [(text, place % 2 == 1) for place, text in enumerate(cell.split("\t")) if text]

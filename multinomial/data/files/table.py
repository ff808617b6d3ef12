"""Finding the table in a grid of cells, among titles, comments and notes."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from multinomial.data.files.columns import Column
from multinomial.data.files.contents import Contents, Doubt, option
from multinomial.data.files.grid import Grid
from multinomial.data.files.spellings import is_number
from multinomial.data.files.totals import check_totals, subtotals
from multinomial.errors import MultinomialError
from multinomial.formula.labels import CELL_ERROR

_HEAD_ROWS = 200
FOOTNOTE = re.compile(r"```|[*†]+ ?\w|(data )?(sources?|notes?|quelle|fuente) ?:", re.IGNORECASE)
# Padding ragged rows to a rectangle may take this many cells for each cell in the file.
_MOST_PADDING = 100
_SMALL_TABLE = 10**7


def read_table(grid: Grid, decimal: str | None, header_first: bool) -> Contents:
    """Turn a grid into a frame. With `header_first`, no title is looked for."""
    header, body = locate(grid, header_first)
    names, body = _names(grid, header, body)
    grid.fill_down(body)
    columns = _columns(grid, header, names, body)
    marks = proven_marks(columns)
    typed = [(column.name, *column.typed(decimal, marks)) for column in columns]
    return assemble_table(typed, lambda row: grid.place(body[row]))


def locate(grid: Grid, header_first: bool) -> tuple[int, NDArray[np.intp]]:
    """Return the header's row, and the rows of data."""
    rows = _without_blanks(grid)
    if not len(rows):
        raise MultinomialError(f"Can't read {grid.name}: there is no table in it.")
    start = 0 if header_first else _find_header(grid, rows)
    header = int(rows[start])
    body = _without_notes(grid, header, rows[start + 1 :])
    _check_shape(grid, header, body)
    return header, body


def proven_marks(columns: Iterable[Column]) -> set[str]:
    """Collect the decimal marks that some column leaves in no doubt."""
    return {mark for column in columns if (mark := column.proven_mark())}


def assemble_table(
    columns: list[tuple[str, Any, Doubt | None]], place: Callable[[int], str]
) -> Contents:
    """Build the frame from each column's name, values and doubt. `place` names a row."""
    frame = pd.DataFrame(dict(enumerate(values for _, values, _ in columns)), copy=False)
    frame.columns = pd.Index([name for name, _, _ in columns])  # repeated names stay so
    check_totals(frame, place)
    doubts = {name: doubt for name, _, doubt in columns if doubt}
    return Contents(frame, doubts | subtotals(frame, place))


def _without_blanks(grid: Grid) -> NDArray[np.intp]:
    keep = grid.filled > 0
    for row in np.flatnonzero(grid.filled == 1).tolist():
        keep[row] = any(grid.texts(row))
    return np.flatnonzero(keep)


def _find_header(grid: Grid, rows: NDArray[np.intp]) -> int:
    """Return the header's position among the rows. Titles fill fewer cells than it does."""
    head = rows[:_HEAD_ROWS]
    usual_width = np.median(grid.widths[head])
    texts = [grid.texts(row) for row in head]
    filled = np.array(
        [
            0 if _is_comment(grid, row, usual_width) else sum(map(bool, cells))
            for row, cells in zip(head, texts, strict=True)
        ]
    )
    fullest, first_wide = int(filled.argmax()), int((2 * filled > filled.max()).argmax())
    for start in (fullest, first_wide):
        if not filled[:start].any() or _are_names(texts[start], texts[start + 1 :]):
            return start
    raise MultinomialError(
        f"Can't tell whether the header is {grid.place(head[first_wide])} or above it. Give the "
        f"number of lines above the header with {option('skiprows')}, and check the separator."
    )


def _are_names(cells: list[str], below: list[list[str]]) -> bool:
    """Say whether a row is unlike data: it has no numbers, and nothing recurs beneath it."""
    recurs = any(a and a == b for row in below for a, b in zip(cells, row, strict=False))
    return not recurs and not any(map(is_number, cells))


def _is_comment(grid: Grid, row: int, width: float) -> bool:
    """Tell a comment from a full row whose first cell starts with #, as "#12" does."""
    first = grid.texts(row)[0]
    if not first.startswith("#") or CELL_ERROR.fullmatch(first) or width < 2:
        return False
    ragged = grid.sep is not None and grid.widths[row] != width and first.startswith("# ")
    return bool(ragged or (grid.filled[row] == 1 and not first[1:2].isdigit()))


def _without_notes(grid: Grid, header: int, body: NDArray[np.intp]) -> NDArray[np.intp]:
    width = int(grid.widths[header])
    odd = body[(grid.widths[body] != width) | (grid.filled[body] == 1)]
    body = body[~np.isin(body, [row for row in odd.tolist() if _is_comment(grid, row, width)])]
    if grid.filled[header] < 2:
        return body
    # Below the last row of data, drop what is worded as a note or is set apart from the table.
    end = len(body)
    for place in range(len(body) - 1, 0, -1):
        row = body[place]
        text = next(filter(None, grid.texts(row)), "")
        lone = grid.filled[row] == 1 and not is_number(text)
        apart = grid.lines[row] - grid.lines[body[place - 1]] > 1
        ragged = grid.sep is not None and grid.widths[row] != width
        if FOOTNOTE.match(text) and (lone or ragged or text.endswith(":")):
            end = place
        elif not lone:
            break
        elif apart and not _occurs(grid, text, body[:place]):
            end = place
    return body[:end]


def _occurs(grid: Grid, text: str, rows: NDArray[np.intp]) -> bool:
    return any(text in grid.texts(row) for row in rows[:_HEAD_ROWS])


def _check_shape(grid: Grid, header: int, body: NDArray[np.intp]) -> None:
    names = grid.row(header)
    if grid.sep is not None:
        if len(names) == 1 and re.search(r"[,;\t|]", names[0]):
            raise MultinomialError(
                f"{grid.name} was read as one column, {names[0][:60]!r}. Name the separator with "
                f"{option('sep')}, or the lines above the header with {option('skiprows')}."
            )
        for row in body[grid.widths[body] > len(names)].tolist():
            if any(grid.texts(row)[len(names) :]):
                raise MultinomialError(
                    f"There are {grid.widths[row]} cells in {grid.place(row)}, but the header has "
                    f"{len(names)}. Put any cell that holds {grid.sep!r} in quotes, or see "
                    f"{option('sep')} and {option('skiprows')}."
                )
    if grid.filled[header] > 1:
        for row in body[grid.column(len(names) - 1, body) == names[-1]].tolist():
            if grid.row(row) == names:
                raise MultinomialError(f"The header is repeated in {grid.place(row)}. Delete it.")


def _names(
    grid: Grid, header: int, body: NDArray[np.intp]
) -> tuple[dict[int, str], NDArray[np.intp]]:
    """Return the columns' names, and the rows of data without any that the header is merged into.

    There, a name that stands over several columns is completed by the cell below it.
    """
    line, texts = int(grid.lines[header]), grid.texts(header)
    merged = [each for each in grid.merged if each.top <= line <= each.bottom]
    last = max((each.bottom for each in merged), default=line)
    below, body = body[grid.lines[body] <= last], body[grid.lines[body] > last]
    names = dict(enumerate(texts))
    for place in range(max([len(texts), *grid.widths[below]]) if merged else 0):
        own = grid.shown(line, place, merged)
        is_shared = any(each.left <= place <= each.right > each.left for each in merged)
        if len(below) and (is_shared or not own):
            own = " ".join(
                [own, *(str(cell).strip() for cell in grid.column(place, below))]
            ).strip()
        elif is_shared:
            own = names.get(place, "")
        names[place] = own
    return {place: name for place, name in names.items() if name}, body


def _columns(
    grid: Grid, header: int, names: dict[int, str], body: NDArray[np.intp]
) -> list[Column]:
    """Make the columns that have a name or a value."""
    places = sorted(names)
    if len(names) < grid.widths[body].max(initial=0):
        places = sorted({*names, *grid.used_columns(body)})
    if len(places) * len(body) > max(_SMALL_TABLE, _MOST_PADDING * int(grid.widths.sum())):
        raise MultinomialError(
            f"{grid.name} has {len(places):,} columns, but most of its rows are far shorter. "
            f"Check that the header is {grid.place(header)}."
        )
    columns = [Column.of_grid(grid, body, place, names.get(place, "")) for place in places]
    return [column for column in columns if column.name or column.cells]

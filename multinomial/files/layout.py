"""Finding the header and the data among a file's titles, comments and notes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, zip_longest
from statistics import median
from typing import Any, TypeAlias

import pandas as pd

from multinomial.errors import MultinomialError, warn
from multinomial.files.columns import is_number
from multinomial.files.contents import Origin, option
from multinomial.formula.labels import CELL_ERROR

#: Each row's cells, by the line where it starts. A cell is text, a number or a date; "" is empty.
Rows: TypeAlias = dict[int, list[Any]]

_SAMPLE_ROWS = 200
_MOST_PADDING = 10**8  # empty cells, to make a rectangle of ragged rows
_NOTE = re.compile(r"```|[*†]+ ?\w|(data )?(sources?|notes?|quelle|fuente) ?(:|$)", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|合计|总计):?", re.IGNORECASE)
_STATISTIC = re.compile(r"median|sd|std\.? ?(dev\.?)?|stdev|min|max|count|n", re.IGNORECASE)


@dataclass
class SheetLayout:
    """The header's line, the columns' names and labels, and the rows of data."""

    origin: Origin
    line: int
    names: list[str]
    labels: dict[str, str]
    body: Rows
    has_row_names: bool = False

    def name(self, place: int) -> str:
        return "".join(self.names[place : place + 1])

    def cells(self) -> pd.DataFrame:
        """Return the data by line and by place in a row, at the places with a name or a value."""
        rows = self.body.values()
        places = sorted({at for row in (self.names, *rows) for at, c in enumerate(row) if c != ""})
        if len(places) * len(rows) - sum(map(len, rows)) > _MOST_PADDING:
            raise MultinomialError(
                f"Most rows of {self.origin.name} are far shorter than its {len(places):,} "
                f"columns. Give the number of lines above the header with {option('skiprows')}."
            )
        padded = {at: [row[at] if at < len(row) else "" for row in rows] for at in places}
        return pd.DataFrame(padded, list(self.body), dtype=object)


def locate(rows: Iterable[tuple[int, list[Any]]], origin: Origin) -> SheetLayout:
    """Find the table. `skiprows` and `skipfooter` turn off the guesses at its two ends."""
    kept = {line: row for line, row in rows if any(str(cell).strip() for cell in row)}
    lines = list(kept)[: max(0, len(kept) - (origin.skipfooter or 0))]
    if not lines:
        raise MultinomialError(f"Can't read {origin.name}: there is no table in it.")
    top = lines[0] if origin.skiprows is not None else _header(kept, lines[:_SAMPLE_ROWS], origin)
    names, below = _texts(kept[top]), [n for n in lines if n >= top][origin.header_rows != 0 :]
    body = {n: kept[n] for n in below if not _is_comment(kept[n], len(names), origin)}
    if len(body) < len(below) and any(str(row[0]).startswith("#") for row in body.values()):
        # Where labels start with #, only "# " starts a comment.
        body = {n: kept[n] for n in below if n in body or not re.match(r"\s*#+\s", kept[n][0])}
    labels = _take_questions(names, body) if origin.header_rows is None else {}
    if origin.header_rows == 0:
        names = [f"V{at + 1}" for at in range(max(map(len, body.values()), default=0))]
    for line in list(body)[: max(0, (origin.header_rows or 0) - 1)]:
        del body[line]
    if (width := sum(map(bool, names))) > 1 and origin.skipfooter is None:
        _drop_notes(body, width, len(names) if origin.sep else None)
        _refuse_total(body, lines, origin)
    return SheetLayout(origin, top, names, labels, body)


def check_header(layout: SheetLayout) -> SheetLayout:
    """Refuse a header that looks like data, or a first row that looks like more of the header."""
    origin, names = layout.origin, layout.names
    rows = [row for row in map(_texts, islice(layout.body.values(), _SAMPLE_ROWS)) if row != names]
    if origin.header_rows is not None or not rows:
        return layout
    columns = [set(cells) for cells in zip_longest(*rows[1:], fillvalue="")]
    filled, numbers = _filled(names), list(filter(is_number, names))
    n_labels = sum(name in own - {"", *numbers} for name, own in zip(names, columns, strict=False))
    # Whole numbers in order, such as years, may well be names.
    unordered = not "".join(numbers).isdecimal() or numbers != sorted(set(numbers), key=int)
    if 2 * (n_labels + len(numbers)) > len(filled) if n_labels else numbers == filled and unordered:
        raise MultinomialError(
            f"The header, {origin.place(layout.line)}, looks like data. Set "
            f"{option('header_rows')} to 0 if the table has no header, or to 1 if that is it."
        )
    first = [(cell, own) for cell, own in zip(rows[0], columns, strict=False) if cell]
    n_odd = sum(4 * len(own) < len(rows) for _, own in first if own != {""})
    if n_odd > 1 and not any(cell in own or is_number(cell) for cell, own in first):
        said = f"The first row under the header, {origin.place(min(layout.body))}, is like no other"
        said += f". Set {option('header_rows')} to the header's number of rows: 1 if this is data."
        if origin.skiprows is None:
            raise MultinomialError(said)
        warn(said)
    return layout


def _texts(row: list[Any]) -> list[str]:
    return [str(cell).strip() for cell in row]


def _filled(row: list[Any]) -> list[str]:
    return list(filter(None, _texts(row)))


def _header(rows: Rows, lines: list[int], origin: Origin) -> int:
    """Return the header's line. Titles fill fewer cells than it does."""
    width = median(len(rows[line]) for line in lines)
    texts = [_texts(rows[line]) for line in lines]
    filled = [0 if _is_comment(row, width, origin) else len(_filled(row)) for row in texts]
    first_wide = next((at for at, count in enumerate(filled) if 2 * count > max(filled)), 0)
    for start in (filled.index(max(filled)), first_wide):
        if not any(filled[:start]) or _are_names(texts[start], texts[start + 1 :]):
            return lines[start]
    raise MultinomialError(
        f"Can't tell whether the header is {origin.place(lines[first_wide])} or above it. Give the "
        f"number of lines above the header with {option('skiprows')}, and check the separator."
    )


def _are_names(cells: list[str], below: list[list[str]]) -> bool:
    """Say whether a row heads a table: it has no numbers, and nothing recurs beneath it."""
    recurs = any(a and a == b for row in below for a, b in zip(cells, row, strict=False))
    heads_columns = 2 * sum(len(row) > 1 for row in below) >= len(below) > 0
    return heads_columns and not recurs and not any(map(is_number, cells))


def _is_comment(row: list[Any], width: float, origin: Origin) -> bool:
    """Tell a comment from a full row whose first cell starts with #, as "#12" does."""
    first = str(row[0]).strip()
    if not first.startswith("#") or CELL_ERROR.fullmatch(first) or width < 2:
        return False
    ragged = origin.sep is not None and len(row) != width and first.startswith("# ")
    return ragged or (len(_filled(row)) == 1 and not first[1:2].isdigit())


def _take_questions(names: list[str], body: Rows) -> dict[str, str]:
    """Remove the rows that Qualtrics puts under the names, and return its questions."""
    first = list(body)[:2]
    ids = [line for line in first if re.match(r"\{.ImportId.:", _filled(body[line])[0])]
    questions = dict(zip(names, _texts(body[first[0]]), strict=False)) if first else {}
    if not ids and questions.get("ResponseId") != "Response ID":  # its workbooks have no ids
        return {}
    for line in {first[0], *ids}:
        del body[line]
    return {} if first[0] in ids else {n: " ".join(q.split()) for n, q in questions.items() if q}


def _drop_notes(body: Rows, n_names: int, width: int | None) -> None:
    """Drop, under the last row of data, what is worded as a note or set apart from the table."""
    lines = list(body)
    end, all_lone, all_labels = len(lines), True, True
    for at in range(len(lines) - 1, max(0, len(lines) - _SAMPLE_ROWS), -1):
        first, *others = cells = _filled(body[lines[at]])
        if any(first in _texts(body[line]) for line in lines[: min(at, _SAMPLE_ROWS)]):
            break  # one of the data's labels
        lone = not others and not is_number(first)
        all_lone &= lone
        prose = lone or first.endswith(":") or width not in (None, len(body[lines[at]]))
        # A single word over a column of text may be a label, in a row with no other values.
        all_labels &= bool(re.fullmatch(r"[!-~]+", first)) and not is_number(body[lines[0]][0])
        apart = all_lone and not all_labels and lines[at] - lines[at - 1] > 1
        if apart or (prose and _NOTE.match(first)):
            end, all_lone = at, True
        elif len(cells) >= n_names or any(map(is_number, cells)):
            break
    for line in lines[end:]:
        del body[line]


def _refuse_total(body: Rows, lines: list[int], origin: Origin) -> None:
    """Refuse a last row with a label of its own such as "Total", or one above other statistics."""
    for line in list(body)[:0:-1][:_SAMPLE_ROWS]:
        cells = _texts(body[line])
        for place in (place for place, cell in enumerate(cells) if _TOTAL.fullmatch(cell)):
            if sum(_texts(row[place : place + 1]) == [cells[place]] for row in body.values()) == 1:
                raise MultinomialError(
                    f"The row that says {cells[place]!r}, {origin.place(line)}, seems not to be "
                    f"data. Set {option('skipfooter')} to {len(lines) - lines.index(line)} to "
                    "leave it out, or to 0 to keep it."
                )
        is_text = len(_filled(cells)) == 1 and not any(map(is_number, cells))
        if not is_text and not any(map(_STATISTIC.fullmatch, cells)):
            return

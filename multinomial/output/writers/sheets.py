"""A table as a data frame, as CSV and as an Excel workbook. None of them has panels."""

import csv
import io
import math
import re
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
from wcwidth import width

from multinomial.errors import require
from multinomial.output.writers.grid import MINUS, Grid, Row, Text, is_number, unbroken
from multinomial.output.writers.layout import Page, column_widths, fold

_LINE_POINTS, _WIDEST_LABEL = 15, 50
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
# What a spreadsheet converts: a formula, an error, a truth value, or digits with nothing but
# the marks and words of numbers, dates and times. It also drops a leading apostrophe.
_CONVERTED = re.compile(
    r"[-=+@#'].*|true|false|(?=.*\d)"
    rf"(?:[-+\d\s.,:/()%$€£¥年月日]|{_MONTH}|(?<=[\d. ])(?:[ap]m?|[etz]))+",
    re.IGNORECASE,
)
# These are converted too, but then shown just as they were typed.
_SHOWN_ALIKE = re.compile(r"TRUE|FALSE|(0|[1-9]\d{0,5})(\.\d{0,3}[1-9])?")


def _named_rows(grid: Grid) -> list[tuple[tuple[str, ...], Row]]:
    """Name each row by its variable and level, and first by its block if the table is stacked."""
    block, variable = "", grid.corner
    found: list[tuple[tuple[str, ...], Row]] = []
    for row in grid.rows:
        if row.spans or row.ruled:
            block = row.label * row.spans
        if not row.spans:
            variable = variable if row.indented else row.label
            names = (block, variable, row.label * row.indented)
            found.append((names if grid.is_stacked else names[1:], row))
    return found


def to_frame(grid: Grid) -> pd.DataFrame:
    depth = max(map(len, grid.columns))
    paths = [(*map(unbroken, path), *[""] * (depth - len(path))) for path in grid.columns]
    names, rows = zip(*_named_rows(grid), strict=True)
    levels = ["comparison"] * grid.is_stacked + ["variable", "level"]
    return pd.DataFrame(
        [list(map(unbroken, row.cells)) for row in rows],
        pd.MultiIndex.from_tuples(names, names=levels),
        pd.MultiIndex.from_tuples(paths),
    )


def _as_text(label: str) -> str:
    """Put an apostrophe before a label that a spreadsheet would change, such as 007 or 1/2."""
    changed = _CONVERTED.fullmatch(label.strip()) and not _SHOWN_ALIKE.fullmatch(label)
    return f"'{label}" if changed else label


def _csv_cell(cell: str) -> str:
    if isinstance(cell, Text):
        return _as_text(cell)
    # After a hyphen, anything but a bare number would be read as a formula.
    cell = cell if is_number(cell) else re.sub("(?<!e)-", MINUS, unbroken(cell))
    return _as_text(cell) if "/" in cell else cell  # or 3/12 is a date


def to_csv(grid: Grid) -> str:
    first = [grid.word("Comparison"), grid.word("Variable")] if grid.is_stacked else [grid.corner]
    rows = [[*map(_as_text, first), grid.word("Level"), *map(_as_text, grid.flat_headings())]]
    for names, row in _named_rows(grid):
        rows.append([*map(_as_text, names), *map(_csv_cell, row.cells)])
    below = [text for text in (grid.caption, *grid.notes) if text]
    rows += [[_as_text(text), *[""] * (len(rows[0]) - 1)] for text in below]
    file = io.StringIO()
    csv.writer(file).writerows(rows)
    return file.getvalue()


def _put(sheet: Any, row: int, start: int, stop: int, text: str, **alignment: Any) -> Any:
    """Write text across some columns, counted from 0, and make the row tall enough."""
    from openpyxl.cell.rich_text import CellRichText
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    # Excel reads _x0020_ as the code of a character, unless it is split between two runs of
    # text. The format's own escape, _x005F_, would show in pandas and openpyxl.
    runs = re.split(r"(?<=_)(?=x[0-9A-Fa-f]{1,4}_)", text)
    cell = sheet.cell(row, start + 1, CellRichText(runs) if runs[1:] else text or None)
    if text:
        cell.data_type = "s"  # openpyxl takes "=1+1" for a formula and "#N/A" for an error
    cell.alignment = Alignment(wrap_text=True, **{"vertical": "top", **alignment})
    if stop - start > 1:
        sheet.merge_cells(start_row=row, end_row=row, start_column=start + 1, end_column=stop)
    room = sum(
        sheet.column_dimensions[get_column_letter(at + 1)].width for at in range(start, stop)
    )
    needed = _LINE_POINTS * len(fold(text, room - 1 - 2 * alignment.get("indent", 0)))
    sheet.row_dimensions[row].height = max(sheet.row_dimensions[row].height or 0, needed)
    return cell


def to_xlsx(grid: Grid) -> bytes:
    book = require("openpyxl", "tables").Workbook()
    from openpyxl.styles import Border, Font, Side
    from openpyxl.utils import get_column_letter

    sheet, thin, end = book.active, Side("thin"), len(grid.columns) + 1
    sheet.title, sheet.sheet_view.showGridLines = "Table", False
    labels = 5 + max(width(text) for text in (grid.corner, *(row.label for row in grid.rows)))
    widths = column_widths(grid, Page(math.inf, 3, 2, width, width), heading_lines=2)
    for at, size in enumerate([min(labels, _WIDEST_LABEL), *widths]):
        sheet.column_dimensions[get_column_letter(at + 1)].width = size
    if grid.caption:
        _put(sheet, 1, 0, end, grid.caption).font = Font(name="Calibri", size=11, bold=True)
    top, headings = 1 + bool(grid.caption), grid.headings()
    body = top + len(headings)
    _put(sheet, body - 1, 0, 1, grid.corner, vertical="bottom")
    for line, spans in enumerate(headings, top):
        for span in spans:
            place = line, span.start + 1, span.stop + 1
            _put(sheet, *place, span.text, horizontal="center", vertical="bottom")
    for line, row in enumerate(grid.rows, body):
        if row.spans:
            _put(sheet, line, 0, end, row.label).font = Font(name="Calibri", size=11, bold=True)
            continue
        _put(sheet, line, 0, 1, row.label, horizontal="left", indent=int(row.indented))
        for at, text in enumerate(row.cells, 1):
            cell = _put(sheet, line, at, at + 1, text, horizontal="center")
            if is_number(text):
                cell.value = float(text.replace(",", ""))
                cell.number_format = "#,##" * ("," in text) + re.sub(
                    r"\d", "0", re.sub(r"^-?[\d,]+", "0", text)
                )
    below = body + len(grid.rows)
    for at in range(1, end + 1):
        sheet.cell(body - 1, at).border = sheet.cell(below - 1, at).border = Border(bottom=thin)
        sheet.cell(top, at).border = Border(top=thin, bottom=thin if top == body - 1 else None)
    for line in (line for line, row in enumerate(grid.rows, body) if row.ruled):
        for at in range(1, end + 1):
            sheet.cell(line - 1, at).border = Border(bottom=thin)
    for line, note in enumerate(grid.notes, below):
        _put(sheet, line, 0, end, note)
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0
    return _zipped(book)


def _zipped(book: Any) -> bytes:
    """Save a workbook in memory alone.

    openpyxl's own way drafts each sheet in a temporary file, which a full disk can cut short
    with no error.
    """
    from openpyxl.worksheet._writer import WorksheetWriter
    from openpyxl.writer.excel import ExcelWriter

    file = io.BytesIO()
    archive = ZipFile(file, "w", ZIP_DEFLATED)

    class InMemory(ExcelWriter):
        def write_worksheet(self, sheet: Any) -> None:
            draft = WorksheetWriter(sheet, io.BytesIO())
            draft.write()
            archive.writestr(sheet.path.lstrip("/"), draft.read())
            self.manifest.append(sheet)

    InMemory(book, archive).save()
    return file.getvalue()

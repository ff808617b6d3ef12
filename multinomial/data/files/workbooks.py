"""Excel workbooks. They are read cell by cell, since pandas makes error cells missing."""

import re
import warnings
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias

from multinomial.data.files.contents import Contents, option
from multinomial.data.files.grid import Grid, Merged
from multinomial.data.files.table import read_table
from multinomial.errors import MultinomialError, quoted, require, unknown
from multinomial.formula.labels import UNCALCULATED

_Rows: TypeAlias = Callable[[str], Iterator[list[Any]]]
_Merges: TypeAlias = Callable[[str], list[Merged]]


def read_workbook(
    path: Path, decimal: str | None = None, skiprows: int | None = None, sheet: str | None = None
) -> Contents:
    """Read the named sheet, or the one that holds a table."""
    with warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would drop on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        visible, rows_of, merged = (_open_xls if path.suffix.lower() == ".xls" else _open_xlsx)(
            path
        )
        if sheet is not None and str(sheet) not in visible:
            raise unknown("sheet", sheet, visible)

        def grid_of(name: str) -> Grid:
            rows = ((line, _tidied(row)) for line, row in enumerate(rows_of(name), 1))
            kept = ((line, row) for line, row in rows if line > (skiprows or 0))
            return Grid(f"sheet {name!r} in {path}", kept, merged=merged(name))

        names = [name for name in visible if visible[name]] if sheet is None else [str(sheet)]
        grid = _choose(path, names, grid_of)
    return read_table(grid, decimal, header_first=skiprows is not None)


def _choose(path: Path, names: list[str], grid_of: Callable[[str], Grid]) -> Grid:
    first = grid_of(names[0])
    if _has_table(first):
        return first
    tables = {name: grid for name in names[1:] if _has_table(grid := grid_of(name))}
    if len(tables) > 1:
        raise MultinomialError(
            f"The sheets {quoted(tables)} of {path} each hold a table. Name one with "
            f"{option('sheet')}."
        )
    return next(iter(tables.values()), first)


def _has_table(grid: Grid) -> bool:
    return bool((grid.filled > 1).sum() > 1)


def _tidied(row: list[Any]) -> list[Any]:
    while row and row[-1] in (None, ""):
        row.pop()
    return [_plain(cell) for cell in row]


def _plain(cell: Any) -> Any:
    if isinstance(cell, bool):
        return str(cell).upper()  # Python would take True for 1
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return "" if cell is None else cell


def _open_xlsx(path: Path) -> tuple[dict[str, bool], _Rows, _Merges]:
    """Return whether each sheet is visible, and functions that give its rows and merged cells."""
    openpyxl, content = require("openpyxl", "files"), path.read_bytes()

    def book(data_only: bool = False) -> Any:
        # From memory, since openpyxl leaves a file open if its rows aren't read to the end.
        return openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=data_only)

    def cells(name: str, data_only: bool) -> Iterator[Any]:
        sheet = book(data_only)[name]
        sheet.reset_dimensions()  # some programs record a wrong size
        yield from sheet.rows

    def rows_of(name: str) -> Iterator[list[Any]]:
        # A formula whose result was never saved looks like an empty cell. Only a second
        # reading tells them apart, and it goes no further than the last such cell.
        formulas = enumerate(cells(name, data_only=False))
        absent = openpyxl.cell.read_only.EMPTY_CELL
        for number, row in enumerate(cells(name, data_only=True)):
            values = [cell.value for cell in row]
            empty = [
                place
                for place, cell in enumerate(row)
                if cell is not absent and cell.value is None and cell.data_type == "n"
            ]
            if empty:
                written = next(found for at, found in formulas if at == number)
                for place in empty:
                    values[place] = UNCALCULATED if written[place].data_type == "f" else None
            yield values

    def merged(name: str) -> list[Merged]:
        # openpyxl lists them only for a sheet that it holds whole, with an object for each cell.
        xml = book()[name]._get_source().read()
        ranges = re.findall(rb"<(?:\w+:)?mergeCell\s+ref=.([A-Z]+\d+:[A-Z]+\d+)", xml)
        corners = (openpyxl.utils.range_boundaries(each.decode()) for each in ranges)
        return [Merged(top, bottom, left - 1, right - 1) for left, top, right, bottom in corners]

    visible = {sheet.title: sheet.sheet_state == "visible" for sheet in book().worksheets}
    return visible, rows_of, merged


def _open_xls(path: Path) -> tuple[dict[str, bool], _Rows, _Merges]:
    xlrd = require("xlrd", "files")
    book = xlrd.open_workbook(path, formatting_info=True, ragged_rows=True)

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows_of(name: str) -> Iterator[list[Any]]:
        return ([value(cell) for cell in row] for row in book.sheet_by_name(name).get_rows())

    def merged(name: str) -> list[Merged]:
        ranges = book.sheet_by_name(name).merged_cells
        return [Merged(above + 1, last, left, past - 1) for above, last, left, past in ranges]

    return {sheet.name: not sheet.visibility for sheet in book.sheets()}, rows_of, merged

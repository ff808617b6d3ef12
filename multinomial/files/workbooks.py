"""Excel workbooks. They are read cell by cell, since pandas makes error cells missing."""

import re
import warnings
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from multinomial.errors import require, unknown
from multinomial.files.contents import Contents, Origin, only_one
from multinomial.files.layout import Rows, SheetLayout, check_header, locate
from multinomial.files.table import read_table
from multinomial.formula.labels import UNCALCULATED

# How a workbook writes a control character, such as the _x000D_ of a line break.
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_LAST_DAY = 2_957_000  # in the year 9999


class _Merged(NamedTuple):
    """Merged cells: their first and last lines, and columns from 0. The first holds the value."""

    top: int
    bottom: int
    left: int
    right: int


_Sheet: TypeAlias = tuple[Rows, list[_Merged]]


def read_workbook(path: Path, sheet: str | None = None, **table: Any) -> Contents:
    """Read the named sheet, or the one that holds a table."""
    with warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would drop on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        visible, read = (_open_xls if path.suffix.lower() == ".xls" else _open_xlsx)(path)
        if sheet is not None and str(sheet) not in visible:
            raise unknown("sheet", sheet, visible)
        name, *others = [n for n in visible if visible[n]] if sheet is None else [str(sheet)]
        rows, merged = read(name)
        if not _has_table(rows) and (
            tables := {other: found for other in others if _has_table((found := read(other))[0])}
        ):
            rows, merged = tables[name := only_one(list(tables), path)]
    origin = Origin(f"sheet {name!r} in {path}", None, **table)
    layout = locate((row for row in rows.items() if row[0] > (origin.skiprows or 0)), origin)
    if origin.header_rows != 0:
        _join_header(layout, rows, [m for m in merged if m.top <= layout.line <= m.bottom])
    for each in (each for each in merged if each.top in layout.body):
        for line in range(each.top + 1, min(each.bottom, len(rows)) + 1):
            _put(layout.body.get(line, []), each.left, _cell(rows, each.top, each.left))
    return read_table(check_header(layout))


def _has_table(rows: Rows) -> bool:
    return sum(len(row) - row.count("") > 1 for row in rows.values()) > 1


def _cell(rows: Rows, line: int, place: int) -> Any:
    return rows[line][place] if place < len(rows.get(line, [])) else ""


def _put(row: list[Any], place: int, value: Any) -> None:
    row += [""] * (place + 1 - len(row))
    row[place] = value


def _join_header(layout: SheetLayout, rows: Rows, merged: list[_Merged]) -> None:
    """Take in the rows that the header is merged into. They complete a name over several cells."""
    last = max((each.bottom for each in merged), default=0)
    below = [line for line in layout.body if line <= last]
    for place in range(max([len(layout.names), *(len(layout.body.pop(n)) for n in below)])):
        alone = _Merged(layout.line, layout.line, place, place)
        over = next((each for each in merged if each.left <= place <= each.right), alone)
        parts = [_cell(rows, over.top, over.left)] if below or place == over.left else []
        if over.right > over.left or parts == [""]:
            parts += [_cell(rows, line, place) for line in below]
        _put(layout.names, place, " ".join(str(part).strip() for part in parts).strip())


def _tidied(rows: Any) -> Rows:
    tidied = {line: list(map(_plain, row)) for line, row in enumerate(rows, 1)}
    for row in tidied.values():
        while row and row[-1] == "":
            row.pop()
    return tidied


def _plain(cell: Any) -> Any:
    if isinstance(cell, bool):
        return str(cell).upper()  # Python would take True for 1
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if isinstance(cell, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), cell)
    return "" if cell is None else cell


def _open_xlsx(path: Path) -> tuple[dict[str, bool], Callable[[str], _Sheet]]:
    """Return whether each sheet is visible, and a function that reads one."""
    # From memory, since openpyxl leaves a file open if its rows aren't read to the end.
    openpyxl, content = require("openpyxl", "files"), BytesIO(path.read_bytes())
    book, archive = openpyxl.load_workbook(content, True, data_only=True), ZipFile(content)
    # A program that can't calculate asks for it on loading, and may save 0 for every result.
    about = b"".join(archive.read(n) for n in archive.namelist() if n.endswith("workbook.xml"))
    stand_in = "0" if re.search(rb"fullCalcOnLoad=.(1|true)", about) else ""

    def read(name: str) -> _Sheet:
        book[name].reset_dimensions()  # some programs record a wrong size
        rows, merged, line = _tidied(book[name].values), [], 0
        unsaved, calculated, to_tuple = [], set(), openpyxl.utils.coordinate_to_tuple
        # In this mode openpyxl lists no merged cells, and no formulas beside their results.
        for _, node in iterparse(book[name]._get_source()):
            if node.tag.endswith("}mergeCell"):
                left, top, right, bottom = openpyxl.utils.range_boundaries(node.attrib["ref"])
                merged.append(_Merged(top, bottom, left - 1, right - 1))
            elif node.tag.endswith("}row"):
                line, xmlns = int(node.get("r", line + 1)), node.tag.removesuffix("row")
                for at, cell in enumerate(node, 1):
                    if cell.find(f"{xmlns}f") is None:
                        continue
                    place = (to_tuple(cell.attrib["r"])[1] if cell.get("r") else at) - 1
                    result = cell.findtext(f"{xmlns}v")
                    if result is None or (result in ("", stand_in) and cell.get("t") != "str"):
                        unsaved.append((line, place, result))
                    else:
                        calculated.add(place)
                node.clear()
        for line, place, result in unsaved:
            if not result or place not in calculated:  # among real results, a 0 is real too
                _put(rows[line], place, UNCALCULATED)
        return rows, merged

    return {sheet.title: sheet.sheet_state == "visible" for sheet in book.worksheets}, read


def _open_xls(path: Path) -> tuple[dict[str, bool], Callable[[str], _Sheet]]:
    xlrd = require("xlrd", "files")
    book = xlrd.open_workbook(path, formatting_info=True, ragged_rows=True)

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < _LAST_DAY:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def read(name: str) -> _Sheet:
        sheet = book.sheet_by_name(name)
        merged = [
            _Merged(up + 1, end, left, past - 1) for up, end, left, past in sheet.merged_cells
        ]
        return _tidied(map(value, row) for row in sheet.get_rows()), merged

    return {sheet.name: not sheet.visibility for sheet in book.sheets()}, read

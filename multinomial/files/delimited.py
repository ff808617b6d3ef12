"""Delimited text: CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import pandas as pd

from multinomial.errors import MultinomialError
from multinomial.files.bulk import read_in_bulk
from multinomial.files.columns import SAMPLE_ROWS
from multinomial.files.contents import Contents, Origin, option
from multinomial.files.layout import SheetLayout, check_header, locate
from multinomial.files.table import read_table

# In order of preference: commas come last because they also occur in numbers and names.
_SEPARATORS = "\t;|,"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_SNIFFED_LINES = 100
_HEAD_LINES, _FOOT_LINES = SAMPLE_ROWS + 100, 100
_LONGEST_CELL = 2**31 - 1


def read_delimited(
    path: Path, sep: str | None = None, encoding: str = "UTF-8", quote: Any = None, **table: Any
) -> Contents:
    """Read a text file with one row to a line."""
    # As UTF-8 bytes, which pandas parses, and which split only at \r and \n.
    lines = path.read_bytes().decode(encoding).removeprefix("\ufeff").encode().splitlines(True)
    top = table.get("skiprows", 0)
    if top < len(lines) and (declared := _SEP_LINE.fullmatch(lines[top].decode())):
        sep, top = sep or declared[1], top + 1
    found, padded = _dialect(path, b"".join(lines[top : top + _SNIFFED_LINES]).decode(), sep)
    if aligned := found == " " and padded:
        lines = [line.expandtabs(1).strip() + b"\n" for line in lines]
    origin = Origin(str(path), found, **table)
    dialect: dict[str, Any] = {"delimiter": found, "skipinitialspace": padded}
    dialect |= {"quoting": csv.QUOTE_NONE} if quote == "" else {"quotechar": quote or '"'}

    def layout_of(*parts: range) -> SheetLayout:
        rows = (_rows(lines, part, dialect, origin, check=quote is None) for part in parts)
        layout = locate(chain(*rows), origin)
        if sep is None and len(layout.names) == 1 and re.search(r"[,;\t|:]\S", layout.names[0]):
            raise MultinomialError(
                f"{path} was read as one column, {layout.names[0][:60]!r}. Name the separator "
                f"with {option('sep')}, or the lines above the header with {option('skiprows')}."
            )
        return check_header(_squared(layout, lines[layout.line - 1].startswith(b'"'), aligned))

    usual_limit, every = csv.field_size_limit(_LONGEST_CELL), range(top, len(lines))
    try:
        if len(every) > _HEAD_LINES + _FOOT_LINES and len(found.encode()) == 1:
            # What the two ends refuse is judged again with all the rows, below.
            with suppress(MultinomialError, pd.errors.ParserError):
                foot = every[-_FOOT_LINES:]
                ends = layout_of(every[:_HEAD_LINES], foot)
                reaches_foot = max(ends.body, default=0) > foot.start
                if reaches_foot and (contents := read_in_bulk(lines, ends, dialect)):
                    return contents
        layout = layout_of(every)
        return read_table(layout, layout.cells())
    finally:
        csv.field_size_limit(usual_limit)


def _dialect(path: Path, text: str, sep: str | None) -> tuple[str, bool]:
    """Return the separator, and whether spaces pad it."""
    # Separators inside quotes and comments say nothing about the dialect.
    unquoted = re.sub(r'"[^"]*"', "x", text).splitlines()
    lines = [line for line in unquoted if line.strip() and not line.startswith("# ")]
    sep = sep or _sniff(lines, path.suffix.lower() == ".csv")
    if sep == " ":  # unless every line has as many cells either way, a run of spaces is one
        return sep, len({line.count(" ") for line in lines}) > 1 or _run(lines, " ") == len(lines)
    text = "\n".join(lines)
    return sep, 2 * text.count(f"{sep} ") > text.count(sep)


def _sniff(lines: list[str], is_csv: bool) -> str:
    """Choose the mark on which the most lines in a row agree, unless the header leaves no doubt."""
    for mark in _SEPARATORS if lines and "," not in lines[0] else "":
        if mark in lines[0] and sum(mark in line for line in lines) > 0.7 * len(lines):
            return mark
    spaced = not is_csv and _run(lines, " ") > 0.7 * len(lines)
    best = max(_SEPARATORS + " " * spaced, key=lambda mark: _run(lines, mark))
    return best if _run(lines, best) > (len(lines) > 1) else "," if is_csv else "\t"


def _run(lines: list[str], sep: str) -> int:
    """Return the length of the longest run of lines with the same number of cells, 2 or more."""
    widths = (len(line.split(None if sep == " " else sep)) for line in lines)
    return max((len(list(run)) for width, run in groupby(widths) if width > 1), default=0)


def _rows(
    lines: list[bytes], part: range, dialect: dict[str, Any], origin: Origin, check: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row of some lines with the line where it starts, and refuse stray quotes."""
    # An empty last line is an empty row, unless a quote is still open and swallows it.
    reader = csv.reader(chain((lines[at].decode() for at in part), ["\n"]), **dialect)
    end, width = part.start, 0  # the width is that of the latest row of the table
    # Spaces after a separator are padding or, if the file has none, a sign of prose.
    after = " *" if dialect["skipinitialspace"] else "" if origin.sep == "\t" else "(?! )"
    separators = re.compile((re.escape(dialect["delimiter"]) + after).encode()).findall
    for row in reader:
        start, end = end, part.start + reader.line_num
        # A quote is stray if the lines of its row would be whole rows without it.
        is_odd = check and (end - start > 1 or 0 < len(row) < width) and b'"' in lines[start]
        odd = lines[start:end] if is_odd else []
        whole = sum(len(separators(line)) == (width or len(row)) - 1 > 0 for line in odd)
        if (row and end > part.stop) or 2 * whole > len(odd):
            raise MultinomialError(
                f'A quote (") that opens a cell in {origin.place(start + 1)} seems to swallow the '
                f"cells after it. Set {option('quote')} to '' if quotes are plain text in this "
                "file, or to '\"' if they are all meant and closed."
            )
        width = len(row) if len(row) > 1 else width
        yield start + 1, row


def _squared(layout: SheetLayout, quoted_header: bool, aligned: bool) -> SheetLayout:
    """Refuse rows whose cells can't be matched to the header."""
    origin, rows, width = layout.origin, layout.body.values(), len(layout.names)
    # R's write.table starts each row with its name, and the header with none. Without quotes,
    # tabs or row numbers, the extra cell may be half of "1,5" or of "New York".
    if all(len(row) == width + 1 for row in rows) and any(row[-1].strip() for row in rows):
        first = {row[0] for row in rows}
        numbered = origin.sep != "," and "".join(first).isdigit()
        if len(first) == len(rows) and (quoted_header or origin.sep == "\t" or numbered):
            layout.names, layout.has_row_names, width = ["", *layout.names], True, width + 1
    for line, row in layout.body.items():
        if "".join(row[width:]).strip() or (aligned and len(row) < width):
            raise MultinomialError(
                f"There are {len(row)} cells in {origin.place(line)}, but the header has {width}. "
                f"Put any cell that holds {origin.sep!r} in quotes and write NA for a missing one, "
                f"or see {option('sep')}, {option('skiprows')} and {option('skipfooter')}."
            )
    return layout

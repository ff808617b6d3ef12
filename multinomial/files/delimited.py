"""Delimited text: CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import pandas as pd

from multinomial.errors import MultinomialError
from multinomial.files.bulk import read_in_bulk
from multinomial.files.columns import SAMPLE_ROWS
from multinomial.files.contents import Contents, Origin, option
from multinomial.files.layout import SheetLayout, check_header, locate
from multinomial.files.lines import Lines, rows_of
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
    lines, top = Lines(_as_utf8(path.read_bytes(), encoding)), table.get("skiprows", 0)
    if top < len(lines) and (declared := _SEP_LINE.fullmatch(lines[top].decode())):
        sep, top = sep or declared[1], top + 1
    found, padded = _dialect(path, lines.joined(top, top + _SNIFFED_LINES).decode(), sep)
    if aligned := found == " " and padded:
        lines = Lines(b"\n".join([*map(bytes.strip, lines.data.expandtabs(1).splitlines()), b""]))
    origin = Origin(str(path), found, **table)
    dialect: dict[str, Any] = {"delimiter": found, "skipinitialspace": padded}
    dialect |= {"quoting": csv.QUOTE_NONE} if quote == "" else {"quotechar": quote or '"'}

    def rows_in(part: range) -> Iterator[tuple[int, list[str]]]:
        return rows_of(lines, part, dialect, origin, check=quote is None)

    def layout_of(*rows: Iterable[tuple[int, list[str]]]) -> SheetLayout:
        layout = locate(chain(*rows), origin)
        if sep is None and len(layout.names) == 1 and re.search(r"[,;\t|:]\S", layout.names[0]):
            raise MultinomialError(
                f"{path} was read as one column, {layout.names[0][:60]!r}. Name the separator "
                f"with {option('sep')}, or the lines above the header with {option('skiprows')}."
            )
        return check_header(_squared(layout, lines[layout.line - 1].startswith(b'"'), aligned))

    usual_limit, every = csv.field_size_limit(_LONGEST_CELL), range(top, len(lines))
    try:
        if len(every) > _HEAD_LINES + _FOOT_LINES and found.isascii() and not found.isalnum():
            # What the two ends refuse is judged again with all the rows, below.
            with suppress(MultinomialError, pd.errors.ParserError):
                head = list(islice(rows_in(every), _HEAD_LINES))
                foot = _foot(lines, dialect.get("quotechar"))
                if head[-1][0] <= foot.start:
                    ends = layout_of(head, rows_in(foot))
                    if min(ends.body, default=0) <= foot.start < max(ends.body, default=0) and (
                        contents := read_in_bulk(lines, ends, dialect, quote is None)
                    ):
                        return contents
        return read_table(layout_of(rows_in(every)))
    finally:
        csv.field_size_limit(usual_limit)


def _as_utf8(data: bytes, encoding: str) -> bytes:
    """pandas parses UTF-8 bytes, and those split only at \\r and \\n."""
    if encoding == "UTF-8" and data.isascii():
        return data
    return data.decode(encoding).removeprefix("\ufeff").encode()


def _foot(lines: Lines, quote: str | None) -> range:
    """Return the last lines, from one that seems not to be inside a quoted cell."""
    stop = len(lines)
    starts = range(stop - _FOOT_LINES, stop - 2 * _FOOT_LINES, -1)
    even = (at for at in starts if quote and lines.joined(at, stop).count(quote.encode()) % 2 == 0)
    return range(next(even, starts[0]), stop)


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

"""Delimited text: CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from multinomial.data.files.bulk import read_in_bulk
from multinomial.data.files.contents import Contents, option
from multinomial.data.files.grid import Grid
from multinomial.data.files.table import read_table
from multinomial.errors import MultinomialError

# In order of preference: commas come last because they also occur in numbers and names.
_SEPARATORS = "\t;|,"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_SAMPLE_LINES = 100
_SNIFFED_LINES = 5
_LONG = 5_000
_LONGEST_CELL = 2**31 - 1


def read_delimited(
    path: Path,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "UTF-8",
    skiprows: int | None = None,
) -> Contents:
    """Read a text file with one row to a line."""

    def reopen() -> TextIO:
        return path.open(encoding=encoding, newline="")

    usual_limit = csv.field_size_limit(_LONGEST_CELL)
    header_first = skiprows is not None
    try:
        with reopen() as file:
            lines = chain([file.readline().removeprefix("\ufeff")], file)
            first_lines = list(islice(islice(lines, skiprows, None), _SAMPLE_LINES))
            if first_lines and (declared := _SEP_LINE.fullmatch(first_lines[0])):
                sep, first_lines[0] = sep or declared[1], "\n"
            sep, padded = _dialect(path, first_lines, sep)
            records = _records(path, chain(first_lines, lines), (skiprows or 0) + 1, sep, padded)
            head = list(islice(records, _LONG))
            if len(head) == _LONG:
                grid = Grid(str(path), head, sep)
                if contents := read_in_bulk(reopen, grid, padded, decimal, header_first):
                    return contents
            return read_table(Grid(str(path), chain(head, records), sep), decimal, header_first)
    except UnicodeError as error:
        raise MultinomialError(
            f"{path} is not {encoding} text. Name its encoding, such as cp1252, utf-16 or gbk, "
            f"with {option('encoding')}."
        ) from error
    finally:
        csv.field_size_limit(usual_limit)


def _dialect(path: Path, lines: list[str], sep: str | None) -> tuple[str, bool]:
    """Return the separator, and whether spaces pad it."""
    # Separators inside quotes and comments say nothing about the dialect.
    unquoted = re.sub(r'"[^"]*"', "x", "".join(lines)).splitlines()
    sample = [line for line in unquoted if line.strip() and not line.startswith("# ")]
    sep = sep or _sniff(sample) or ("," if path.suffix.lower() == ".csv" else "\t")
    text = "\n".join(sample)
    return sep, sep == " " or 2 * text.count(f"{sep} ") > text.count(sep)


def _sniff(lines: list[str]) -> str | None:
    """Find the separator in the first run of lines that agree on one, which skips titles."""
    spread = {mark: sum(mark in line for line in lines) for mark in _SEPARATORS}
    common = "".join(mark for mark in spread if spread[mark] > 0.7 * max(spread.values()))
    if not common:
        return None
    # The Sniffer needs rows of equal length, so a clear header goes before it.
    if on_top := [mark for mark in common if mark in lines[0] and "," not in lines[0]]:
        return on_top[0]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    lines = [re.sub("['\"]", "", line) for line in lines]  # or it would guess from apostrophes
    for length in (_SNIFFED_LINES, 2):
        for start in range(len(lines) - length + 1):
            with suppress(csv.Error):
                run = "\n".join(lines[start : start + length])
                return sniffer.sniff(run, common).delimiter
    return None


def _records(
    path: Path, lines: Iterable[str], first_line: int, sep: str, padded: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield each record with the line where it starts, and refuse stray quotes."""
    # An empty last line is an empty record, unless a quote is still open and swallows it.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=sep, skipinitialspace=padded)
    line = start = first_line
    width = 0  # of the latest row of the table
    row: list[str] = []
    for row in reader:
        start, line = line, first_line + reader.line_num
        if (line - start > 1 or len(row) < width) and _hides_cells(row, sep, width, padded):
            break
        if len(row) > 1:
            width = len(row)
        yield start, row
    if row:
        raise MultinomialError(
            f'A quote (") that opens a cell on line {start} of {path} is not closed in that '
            "cell, so it swallows the cells after it. Delete it, or put the cell in quotes and "
            'double the quote, as in """text".'
        )


def _hides_cells(row: list[str], sep: str, width: int, padded: bool) -> bool:
    """Say whether a record would be whole rows of the table if its quotes were plain text."""
    if not any(sep in cell for cell in row):
        return False
    text = sep.join(row)
    if not padded and sep != "\t":
        text = text.replace(f"{sep} ", " ")  # the punctuation of prose
    counts = [line.count(sep) for line in re.split("[\r\n]+", text)]
    if len(counts) == 1:
        return counts[0] == width - 1
    least = max(2, min(width, len(row))) - 1
    return sum(count >= least for count in counts) > len(counts) / 2

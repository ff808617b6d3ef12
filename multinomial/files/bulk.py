"""Long text files: the two ends give the layout, and pandas parses the data between them.

The result is the one that reading each row would give. Where that isn't sure, there is none.
"""

import inspect
import re
import warnings
from io import BytesIO
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from multinomial.files.columns import MISSING, CodedCells, are_whole
from multinomial.files.contents import Contents
from multinomial.files.layout import SheetLayout
from multinomial.files.lines import Lines, pieces, rows_of
from multinomial.files.table import coded, proven_marks, typed_table

# The default parser of older pandas can be off in the last digit.
_HAS_PRECISION = "float_precision" in inspect.signature(pd.read_csv).parameters
_EXACT = {"float_precision": "round_trip"} if _HAS_PRECISION else {}
# From here on, a float may be an identifier that has lost digits.
_LARGE = 1e11


def read_in_bulk(
    lines: Lines, ends: SheetLayout, dialect: dict[str, Any], check_quotes: bool
) -> Contents | None:
    """Read the data, or return None unless they are all full rows."""
    last = max(ends.body)
    every = np.arange(min(ends.body) - 1, last + _line_breaks(ends.body[last]).sum())
    nonempty = lines.nonempty(every)
    contents = _read_lines(lines, nonempty, ends, dialect, check_quotes)
    if contents is None and len(nonempty) < len(every):  # the empty ones may be within cells
        return _read_lines(lines, every, ends, dialect, check_quotes)
    return contents


def _read_lines(
    lines: Lines,
    numbers: np.ndarray,
    ends: SheetLayout,
    dialect: dict[str, Any],
    check_quotes: bool,
) -> Contents | None:
    data = lines.take(numbers)
    cells, columns, proven = _parse(data, ends, dialect)

    # Each row takes a line, and one more for each break in its cells.
    heights, n_separators = np.ones(len(cells), int), 0
    for column in columns.values() if dialect.get("quotechar", "\0").encode() in data else ():
        heights += np.append(_line_breaks(column.texts), 0)[column.codes]
        n_separators += _count(column.texts, dialect["delimiter"]) @ column.counts
    n_separators += len(cells) * (len(ends.names) - 1)
    found = sum(np.count_nonzero(codes == ord(dialect["delimiter"])) for codes in pieces(data))
    if found != n_separators or heights.sum() != len(numbers):
        return None
    tops, bottoms = numbers[np.cumsum(heights) - heights], numbers[np.cumsum(heights) - 1]
    index = pd.Index(tops + 1)
    if (bottoms - tops >= heights).any() or -1 in index.get_indexer(list(ends.body)):
        return None

    # Rows that may be empty, comments or the work of a stray quote are read one by one.
    odd = (heights > 1) | _may_not_be_data(cells, columns)
    spans = zip(index[odd].tolist(), heights[odd].tolist(), strict=True)
    again = Lines(b"".join(lines.joined(line - 1, line - 1 + height) for line, height in spans))
    rows = rows_of(again, range(len(again)), dialect, ends.origin, check_quotes)
    for _, row in list(rows)[:-1]:  # the last is always empty
        filled = list(filter(str.strip, row))
        if not filled or (len(filled) == 1 and row[0].lstrip().startswith("#")):
            return None
    for column in columns.values():
        column.lines = index
    return typed_table(ends, cells.set_axis(index), columns, proven)


def _parse(
    data: bytes, ends: SheetLayout, dialect: dict[str, Any]
) -> tuple[pd.DataFrame, dict[int, CodedCells], set[str]]:
    """Return the cells, the columns of them that are still text, and the proven decimal marks."""
    origin, places, sep = ends.origin, range(len(ends.names)), dialect["delimiter"]
    samples = coded(ends, ends.cells())
    commas = proven_marks(samples.values()) == {","} and sep != ","
    mark = origin.decimal or ("," if commas else ".")
    # pandas types the varied numbers. The rest stay text, so that 01 and 1 stay apart.
    numeric = {place for place, sample in samples.items() if _is_measured(sample, mark)}
    whole = {place for place in numeric if are_whole(samples[place].stripped)}
    proving = {place for place in numeric if samples[place].proven_mark == mark}
    # Categories are quick unless there are many, of which cells seen only once are the sign.
    few = {p for p, each in samples.items() if 10 * (each.counts == 1).sum() < len(each.codes)}
    while True:
        types = {p: "category" if p in few else object for p in places if p not in numeric}
        cells = _read_csv(data, places, types, mark, dialect)
        columns = coded(ends, cells.drop(columns=list(numeric)))
        proven = proven_marks(columns.values()) | ({mark} if proving & numeric else set())
        # 1.100 is 1.1 only if the file leaves no doubt of its mark.
        settled = origin.decimal or proven == {mark} or (sep + mark == ",." and not proven)
        exact = {p for p in numeric if _is_exact(cells[p], bool(settled) or p in proving)}
        if exact & whole and _has_leading_zeros(data, cells, columns, dialect):
            exact -= whole
        if exact == numeric:
            return cells, columns, proven
        numeric = exact


def _read_csv(
    data: bytes, places: range, types: dict[int, Any], mark: str, dialect: dict[str, Any]
) -> pd.DataFrame:
    """Have pandas read some columns as text of the given `types`, and the rest as numbers."""
    # Without a word above them, newer pandas makes numbers of categories such as 01 and 1.
    top = dialect["delimiter"].join("text" if place in types else "0" for place in places)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*float_precision")
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("ignore", pd.errors.ParserWarning)  # ragged rows are counted
        cells = pd.read_csv(
            BytesIO(f"{top}\n".encode() + data),
            names=places,
            index_col=False,
            dtype=types,
            decimal=mark,
            keep_default_na=False,
            na_values={place: MISSING for place in places if place not in types},
            skip_blank_lines=False,
            **dialect | _EXACT,
        )
    return cells.iloc[1:]


def _is_measured(sample: CodedCells, mark: str) -> bool:
    """Say whether a column starts with varied numbers that pandas reads as we do."""
    plain = re.fullmatch(rf"[-+\d{mark}einfty]+", "".join(sample.stripped), re.IGNORECASE)
    padded = are_whole(sample.stripped) and _leading_zeros(" ".join(sample.stripped).encode(), "")
    return bool(sample.is_varied and mark in sample.marks and plain and not padded)


def _is_exact(values: pd.Series, mark_is_sure: bool) -> bool:
    if values.dtype == "int64":
        return values.min() > -(2**63)
    return mark_is_sure and values.dtype == float and values.abs().max() < _LARGE


def _has_leading_zeros(
    data: bytes, cells: pd.DataFrame, columns: dict[int, CodedCells], dialect: dict[str, Any]
) -> bool:
    """Say whether the data have more numbers such as 007 than the `columns` of text account for."""
    marks = dialect["delimiter"] + dialect.get("quotechar", "")
    left = _leading_zeros(data, marks)
    for place, column in columns.items() if left else ():
        if _leading_zeros("\n".join(column.texts).encode(), marks):
            left -= _leading_zeros("\n".join(cells[place].tolist()).encode(), marks)
    return left != 0


def _leading_zeros(text: bytes, marks: str) -> int:
    """Count the numbers such as 007 or -01 that come after a space or one of some marks."""
    opens, count = np.arange(256) <= ord(" "), 0
    opens[list(marks.encode())] = True
    for piece in pieces(text):
        codes = np.append(np.zeros(2, np.uint8), piece)
        digit = codes - ord("0") < 10
        before = np.flatnonzero(~digit[:-2] & (codes[1:-1] == ord("0")) & digit[2:])
        signed = (codes[before] == ord("-")) | (codes[before] == ord("+"))
        count += int(opens[codes[before - signed]].sum())
    return count


def _may_not_be_data(cells: pd.DataFrame, columns: dict[int, CodedCells]) -> np.ndarray:
    """Mark the rows that have no value but the first, which is missing or starts with #."""
    missing = [columns[p].codes < 0 if p in columns else cells[p].isna().to_numpy() for p in cells]
    if 0 in columns:
        comment = [text[0] == "#" for text in columns[0].stripped]
        missing[0] = np.array([*comment, True])[columns[0].codes]
    return np.all(missing, axis=0)


def _count(texts: list[str], part: str) -> np.ndarray:
    return np.fromiter(map(str.count, texts, repeat(part)), int, len(texts))


def _line_breaks(texts: list[str]) -> np.ndarray:
    joined = "".join(texts)
    if "\r" in joined:
        return _count(texts, "\n") + _count(texts, "\r") - _count(texts, "\r\n")
    return _count(texts, "\n") if "\n" in joined else np.zeros(len(texts), int)

"""A faster way through long text files: pandas' parser, for rows with nothing odd in them.

It gives what `read_table` would give, or None where it can't be sure of that.
"""

import inspect
import warnings
from collections.abc import Callable
from itertools import islice
from typing import Any, TextIO

import numpy as np
import pandas as pd

from multinomial.data.files.columns import Column
from multinomial.data.files.contents import Contents
from multinomial.data.files.grid import Grid
from multinomial.data.files.table import FOOTNOTE, assemble_table, locate, proven_marks

# The default parser of older pandas can be off in the last digit.
_HAS_PRECISION = "float_precision" in inspect.signature(pd.read_csv).parameters
_EXACT = {"float_precision": "round_trip"} if _HAS_PRECISION else {}


def read_in_bulk(
    reopen: Callable[[], TextIO], head: Grid, padded: bool, decimal: str | None, header_first: bool
) -> Contents | None:
    """Read a file whose first rows are in `head`."""
    header, body = locate(head, header_first)
    names, above = head.texts(header), int(head.lines[header])
    if head.filled[header] < 2 or any("\n" in cell or "\r" in cell for cell in head.row(header)):
        return None
    samples = [Column.of_grid(head, body, place, name) for place, name in enumerate(names)]
    marks = proven_marks(samples)
    mark = decimal or ("," if marks == {","} and head.sep != "," else ".")
    types = {place: _first_type(sample, mark) for place, sample in enumerate(samples)}

    def parse(types: dict[int, Any], **more: Any) -> pd.DataFrame:
        with reopen() as file:
            next(islice(file, above, above), None)
            return _parse(file, len(names), types, head.sep, padded, mark, **more)

    try:
        frame = parse(types)
        numeric = [p for p in types if not types[p] and _is_safe(frame[p], samples[p])]
        if again := {p: object for p in types if not types[p] and p not in numeric}:
            frame[list(again)] = parse(again, usecols=list(again))
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        return None
    texts = {p: pd.factorize(frame[p]) for p in types if p not in numeric}
    filled = np.zeros(len(frame), np.intp)
    for place in numeric:
        filled += frame[place].notna().to_numpy()
    for codes, distinct in texts.values():
        filled += np.append(distinct != "", False)[codes]
    if _is_odd(frame, filled, texts, names, str(head.sep)):
        return None
    rows = np.flatnonzero(filled)

    def where(row: int) -> str:
        return f"line {above + 1 + rows[row]} of {head.name}"

    columns = {
        place: Column(names[place], codes[rows], distinct.to_numpy(object), where, head.sep)
        for place, (codes, distinct) in texts.items()
    }
    marks = proven_marks(columns.values()) | proven_marks(samples[place] for place in numeric)
    if mark == "," and not decimal and marks != {","}:
        return None
    typed = [
        (name, frame[place].to_numpy()[rows], None)
        if place in numeric
        else (name, *columns[place].typed(decimal, marks))
        for place, name in enumerate(names)
        if name or place in numeric or columns[place].cells
    ]
    return assemble_table(typed, where)


def _first_type(sample: Column, mark: str) -> Any:
    """Choose how to parse a column: as text, or (None) as numbers if none seems to recur."""
    distinct = len(sample.cells) == (sample.codes >= 0).sum()
    plain = sample.proven_mark() == mark or all(cell.isdigit() for cell in sample.cells)
    return None if distinct and plain else object


def _is_safe(values: pd.Series, sample: Column) -> bool:
    """Say whether parsed numbers can stand: if none recurs, no two spellings were merged."""
    if values.dtype != (np.float64 if sample.proven_mark() else np.int64):
        return False
    ordered = np.sort(values.to_numpy())
    return not (ordered[1:] == ordered[:-1]).any()


def _parse(
    file: TextIO,
    width: int,
    types: dict[int, Any],
    sep: str | None,
    padded: bool,
    mark: str,
    **more: Any,
) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*float_precision")
        # pandas only warns when it drops the ends of rows that are longer than the header.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return pd.read_csv(
            file,
            sep=sep,
            decimal=mark,
            skipinitialspace=padded,
            header=None,
            names=range(width),
            index_col=False,
            dtype={place: dtype for place, dtype in types.items() if dtype},
            keep_default_na=False,
            na_values={place: ["", "NA"] for place, dtype in types.items() if not dtype},
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT,
            **more,
        )


def _is_odd(
    frame: pd.DataFrame, filled: Any, texts: dict[int, Any], names: list[str], sep: str
) -> bool:
    """Look for any sign of a comment, a note, a stray quote or a repeated header."""
    if (filled == 1).any() or not filled.any():
        return True
    last_row, last_column = frame.iloc[np.flatnonzero(filled)[-1]], frame[len(names) - 1]
    if any(FOOTNOTE.match(str(cell).strip()) for cell in last_row):
        return True
    for place, (codes, distinct) in texts.items():
        cells = distinct.tolist()
        text = "\0".join(["", *cells])
        if "\n" in text or "\r" in text or (codes < 0).any():
            return True
        if place == 0 and any(cell.lstrip().startswith("#") for cell in cells):
            return True
        if sep in text:
            # A row that is short of cells may have lost them inside quotes.
            ends = last_column[np.array([sep in cell for cell in cells])[codes]]
            if (ends.isna() | (ends == "")).any():
                return True
    return all(
        place in texts and name in map(str.strip, texts[place][1].tolist())
        for place, name in enumerate(names)
    )

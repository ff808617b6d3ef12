"""Noticing rows of totals, which would otherwise be fitted as data."""

import math
import re
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from multinomial.data.files.contents import Doubt
from multinomial.errors import MultinomialError, quoted

_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|合计|总计):?", re.IGNORECASE)
_STATISTIC = re.compile(r"median|sd|std\.? ?(dev\.?)?|stdev|min|max|count|n", re.IGNORECASE)
# These are also ordinary labels, so they count only beside a sum.
_MAYBE_TOTAL = re.compile(r"(all|both|overall|(sub-?)?totals?|sum|gesamt|summe)\b.*", re.IGNORECASE)
# In fewer rows, one value is too often the sum of the others by chance.
_ENOUGH_ROWS = 6
_FOOT_ROWS = 8
_MOST_LABELS = 1000


def check_totals(frame: pd.DataFrame, place: Callable[[int], str]) -> None:
    """Refuse a total at the top or the foot of a table. `place` names a row in the file."""
    if len(frame) < 2:
        return
    numbers = frame.select_dtypes("number")
    # Lines of text may stand between the total and the end of the file.
    with_numbers = np.flatnonzero(numbers.notna().any(axis=1))
    for _, column in frame.select_dtypes(exclude="number").items():
        # Under a mean or a total there may be further statistics.
        for row in with_numbers[::-1][:_FOOT_ROWS].tolist():
            _refuse_if_named(column, row, place)
            if not _says(_STATISTIC, column.iloc[row]):
                break
        _refuse_if_named(column, len(frame) - 1, place)
    for row in with_numbers[[-1, 0]].tolist() if len(with_numbers) else []:
        if names := _summed(frame, numbers, row):
            raise MultinomialError(
                f"In {place(row)}, the row is the sum of the others in {quoted(names)}. Delete "
                "it if it is a total. If it is data, move it between two other rows."
            )


def subtotals(frame: pd.DataFrame, place: Callable[[int], str]) -> dict[str, Doubt]:
    """Doubt the columns in which the rows of a label such as "Total" sum all the others.

    Official tables often have such rows, which a subset can leave out: they are not refused.
    """
    doubts: dict[str, Doubt] = {}
    for _, labels in frame.select_dtypes(exclude="number").items():
        # A label of subtotals recurs all through a table, so it is among the first.
        for label in labels.dropna().unique()[:_MOST_LABELS]:
            if not _says(_MAYBE_TOTAL, label):
                continue
            rows = (labels == label).to_numpy(bool)
            numbers = frame.select_dtypes("number").items()
            names = [str(name) for name, column in numbers if _add_up(column, rows)]
            message = (
                f"The rows that say {label!r}, as in {place(int(rows.argmax()))}, are the sum of "
                f"the others in {quoted(names)}. If they are totals, leave them out with a subset."
            )
            doubts |= dict.fromkeys(names, Doubt("caution", message))
    return doubts


def _add_up(column: pd.Series, rows: NDArray[np.bool_]) -> bool:
    values = column.to_numpy(float, na_value=0)
    own, others = values[rows], values[~rows]
    # Each total has two terms or more. Two groups of one size may well have equal sums.
    few_and_large = len(others) >= 2 * len(own) and own.max() > others.max()
    return bool(few_and_large and others.min() >= 0 and math.isclose(own.sum(), others.sum()))


def _refuse_if_named(column: pd.Series, row: int, place: Callable[[int], str]) -> None:
    cell = column.iloc[row]
    if _says(_TOTAL, cell) and (column == cell).sum() == 1:
        raise MultinomialError(f"The row that says {cell!r}, {place(row)}, is not data. Delete it.")


def _says(words: re.Pattern[str], cell: object) -> bool:
    return isinstance(cell, str) and bool(words.fullmatch(cell.strip()))


def _summed(frame: pd.DataFrame, numbers: pd.DataFrame, row: int) -> list[str]:
    """List the columns that a row sums, if they are too many for chance."""
    names, tried, longest = [], 0, 0
    for name, column in numbers.items():
        values = column.to_numpy(float, na_value=np.nan)
        own, others = values[row], np.delete(values, row)
        # Values of both signs often add up to one of their own.
        if not 0 < own < np.inf or (others < 0).any():
            continue
        tried += 1
        whole = np.array_equal(values, values.round(), equal_nan=True)
        rounding = 0 if whole else 1e-3
        terms = int((others > 0).sum())
        if terms > 1 and math.isclose(own, np.nansum(others), rel_tol=rounding):
            names.append(str(name))
            longest = max(longest, terms + 1)
    cells = frame.iloc[row]
    marked = cells.isna().any() or any(_says(_MAYBE_TOTAL, cell) for cell in cells)
    signs = (len(names) > 1) + bool(marked) + (longest >= _ENOUGH_ROWS) + (2 * len(names) >= tried)
    return names if signs > 1 else []

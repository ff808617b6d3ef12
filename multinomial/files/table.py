"""From a table's cells to a frame, with a check for rows that may not be data."""

import math
import re
from collections.abc import Iterable

import pandas as pd

from multinomial.errors import MultinomialError
from multinomial.files.columns import CodedCells
from multinomial.files.contents import Contents, Problem, option
from multinomial.files.layout import SheetLayout

# These are also ordinary labels, so they count only beside a sum.
_MAYBE_TOTAL = re.compile(r"(all|both|overall|(sub-?)?totals?|sum|gesamt|summe)\b", re.IGNORECASE)
_MOST_LABELS = 1000


def read_table(layout: SheetLayout) -> Contents:
    """Type the cells of a layout that holds all its rows."""
    cells = layout.cells()
    columns = coded(layout, cells)
    return typed_table(layout, cells, columns, proven_marks(columns.values()))


def coded(layout: SheetLayout, cells: pd.DataFrame) -> dict[int, CodedCells]:
    return {place: CodedCells(layout.name(place), cells[place], layout.origin) for place in cells}


def proven_marks(columns: Iterable[CodedCells]) -> set[str]:
    return {mark for column in columns if (mark := column.proven_mark)}


def typed_table(
    layout: SheetLayout, cells: pd.DataFrame, columns: dict[int, CodedCells], proven: set[str]
) -> Contents:
    """Type the `columns`, given the `proven` decimal marks. The other cells are numbers already."""
    names = {place: layout.name(place) for place in cells}
    values, problems = {}, _repeated_header(layout, cells)
    for place, name in names.items():
        if place not in columns:
            values[place] = cells[place].reset_index(drop=True)
        elif name or columns[place].cells:
            values[place], problem = columns[place].typed(proven)
            problems |= {name: problem} if problem else {}
    frame = pd.DataFrame(values, copy=False)
    frame = frame.set_index(0).rename_axis(None) if layout.has_row_names else frame
    frame.columns = pd.Index([names[place] for place in frame])  # repeated names stay so
    frame.attrs["labels"] = layout.labels
    for column in columns.values():
        problems |= {} if column.marks else _subtotals(frame, column)
    return Contents(frame, problems)


def _repeated_header(layout: SheetLayout, cells: pd.DataFrame) -> dict[str, Problem]:
    named = {place: name for place, name in enumerate(layout.names) if name}
    if any(cells[place].dtype.kind != "O" for place in named):  # a name is no parsed number
        return {}
    for place, name in named.items():
        cells = cells[cells[place] == name]
    if len(named) < 2 or cells.empty:
        return {}
    message = f"The header is repeated in {layout.origin.place(cells.index[0])}. Delete that row"
    if layout.origin.skiprows is None:
        message += f" or, if it is data, set {option('skiprows')} to {layout.line - 1}."
        raise MultinomialError(message)
    return dict.fromkeys(named.values(), Problem("caution", f"{message} unless it is data."))


def _subtotals(frame: pd.DataFrame, labels: CodedCells) -> dict[str, Problem]:
    """Refuse rows of a label such as "Total" that sum all the others. With `skipfooter`, warn."""
    problems = {}
    for label in filter(_MAYBE_TOTAL.match, labels.texts[:_MOST_LABELS]):
        rows = labels.codes == labels.texts.index(label)
        for name, column in frame.select_dtypes("number").items():
            values = column.to_numpy(float, na_value=0)
            own, others = values[rows], values[~rows]
            # Each total has two terms or more. Two groups of one size may well have equal sums.
            few_and_large = len(others) >= 2 * len(own) and own.max() > others.max()
            if few_and_large and others.min() >= 0 and math.isclose(own.sum(), others.sum()):
                where = labels.origin.place(labels.lines[rows.argmax()])
                message = f"The rows that say {label!r}, as in {where}, sum the others in {name!r}."
                message += " Leave totals out with a subset."
                if labels.origin.skipfooter is None:
                    raise MultinomialError(f"{message} First set {option('skipfooter')} to 0.")
                problems[name] = Problem("caution", message)
    return problems

"""The groups of `by=`, such as sites, among test rows or fitted ones."""

from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.sample import Rows
from multinomial.errors import MultinomialError, unknown
from multinomial.formula.frames import as_frame, column_labels, only_place
from multinomial.formula.reading import read_identifiers
from multinomial.formula.source import tables
from multinomial.formula.values import as_factor
from multinomial.numerics import Array

_MOST_GROUPS = 1000


def rows_by_group(by: Any, rows: Rows, data: Any, kept: Array | bool = True) -> dict[Any, Array]:
    """Return the places of each group's `kept` rows. A row whose label is missing is in none."""
    if not isinstance(by, str):
        raise MultinomialError("by must be the name of one column. To cross two, make it a column.")
    if data is None:
        sample = rows()
        if by not in sample.source.places:
            raise unknown("column", by, sample.source.places)
        table = tables(sample.source, [by]).sum(lambda table: table)
        factor = as_factor((table if sample.rows is None else table.take(sample.rows)).columns[by])
    else:
        frame = as_frame(data)
        if by not in (places := column_labels(frame)):
            raise unknown("column", by, places)
        factor = read_identifiers(frame.iloc[:, only_place(places, by)], by)
    codes = pd.Series(np.where(kept, factor.codes, -1))
    found: dict[Any, Any] = codes.groupby(codes).indices
    found.pop(-1, None)
    if not found:
        raise MultinomialError(f"by={by!r} is missing in every row.")
    if len(found) > _MOST_GROUPS:
        raise MultinomialError(
            f"by={by!r} makes {len(found):,} groups, and the limit is {_MOST_GROUPS:,}."
        )
    return {factor.levels[code]: found[code] for code in sorted(found)}


def shared_labels(by: str, copies: list[dict[Any, Array]]) -> list[Any]:
    """Return the groups' labels, which must be the same in every imputed copy."""
    if odd := set().union(*copies) - set(copies[0]).intersection(*copies):
        raise MultinomialError(
            f"The group {min(odd, key=str)!r} of by={by!r} has no rows in some imputations, so it "
            "can't be pooled. Merge the rare groups."
        )
    return list(copies[0])

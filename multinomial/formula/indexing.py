"""R's ways to pick columns of the user's own objects: `d$x`, `d[, 4]` and `X[, -1]`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, unknown
from multinomial.formula.frames import as_frame, column_labels, only_place
from multinomial.formula.tree import Call, Name


def table_of(call: Call, scope: Mapping[str, Any]) -> pd.DataFrame | np.ndarray:
    """Return the frame or matrix that a call of `$` or `[` picks from."""
    owner = call.arguments[0][1]
    if not isinstance(owner, Name) or owner.name not in scope:
        raise MultinomialError(
            "there is no such frame or matrix. For a column of the data, write its name alone"
        )
    table = scope[owner.name]
    return table if isinstance(table, np.ndarray) and table.ndim == 2 else as_frame(table)


def positions(chosen: list[Any], size: int, what: str) -> np.ndarray:
    """Turn R's positions, which count from 1 and leave out the negative, into Python's."""
    numeric = all(isinstance(each, int | float) and each % 1 == 0 for each in chosen)
    if not numeric or not chosen or not all(0 < abs(each) <= size for each in chosen):
        raise MultinomialError(f"{what} are counted as in R, from 1 to {size:,}")
    if min(chosen) < 0 < max(chosen):
        raise MultinomialError("positive and negative positions can't be mixed")
    places = np.abs(chosen).astype(int) - 1
    return places if chosen[0] > 0 else np.delete(np.arange(size), places)


def pick_columns(table: pd.DataFrame | np.ndarray, chosen: list[Any]) -> Any:
    """Return the columns with these names or positions; a single one as a vector."""
    if chosen and all(isinstance(each, str) for each in chosen):
        known = column_labels(table) if isinstance(table, pd.DataFrame) else {}
        for name in chosen:
            if name not in known:
                raise unknown("column", name, known)
        places = np.array([only_place(known, name) for name in chosen])
    else:
        places = positions(chosen, table.shape[1], "columns")
    at: Any = places[0] if len(places) == 1 else places
    return table.iloc[:, at] if isinstance(table, pd.DataFrame) else table[:, at]

"""New data for a fitted model, read with the types and levels of the fit."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.arrays import exog_frame, not_ones
from multinomial.data.recipe import Recipe
from multinomial.data.sample import Specification
from multinomial.data.selection import check_finite, count_undefined
from multinomial.errors import MultinomialError, counted, unknown, warn
from multinomial.formula.frames import as_frame, column_labels, only_place
from multinomial.formula.reading import read_like
from multinomial.formula.values import ColumnValues, Matrix, Value, row_sizes
from multinomial.numerics import Array

# Takes the design and the offsets of some complete rows; gives values with rows last.
RowFunction = Callable[[Any, Array | None], Array]


@dataclass(frozen=True)
class Reader:
    """Reads a model's columns from new data. It holds none of the old."""

    recipe: Recipe
    templates: dict[str, Value]
    exog_names: tuple[str, ...] | None

    @classmethod
    def of(cls, spec: Specification, more: Iterable[str] = ()) -> "Reader":
        templates = {name: spec.templates[name] for name in (*spec.recipe.predictors, *more)}
        return cls(spec.recipe, templates, spec.design.names if spec.from_arrays else None)

    def frame(self, data: Any) -> pd.DataFrame:
        # A Series is one row if it is indexed by columns, and otherwise one column.
        is_series = isinstance(data, pd.Series)
        one_row = is_series and not self.templates.keys().isdisjoint(map(str, data.index))
        if is_series and not self.templates:
            one_row = not isinstance(data.name, str)
        if is_series and not one_row:
            data = data.to_frame()
        if self.exog_names is None or isinstance(data, dict) or one_row:
            return as_frame(data)
        frame, first = exog_frame(data, self.exog_names), self.exog_names[0]
        if self.recipe.design.intercept and first in frame and not (frame[first] == 1).all():
            raise not_ones(first)
        return frame

    def table(self, frame: pd.DataFrame) -> ColumnValues:
        places, columns = column_labels(frame), {}
        for name, template in self.templates.items():
            if name not in places:
                hint = unknown("column", name, places).args[0].partition(". ")[2]
                if "(" in name or isinstance(template, Matrix):
                    hint = (
                        "If it was computed from all the rows at once, or came from outside the "
                        "data, store it in a column and fit again."
                    )
                raise MultinomialError(f"The new data have no column {name!r}. {hint}".strip())
            column = frame.iloc[:, only_place(places, name)]
            columns[name] = read_like(column, template, name)
        return ColumnValues(columns, len(frame))


@dataclass(frozen=True)
class DesignRows:
    """The design and offsets of the complete rows among some new ones.

    `undefined` counts, for each variable, the rows that have its columns but give it no value.
    """

    x: Any
    offset: Array | None
    complete: Array
    undefined: Counter[str]

    def spread_out(self, values: Array, filler: Any) -> Array:
        """Put results for the complete rows in their places among all the rows."""
        if self.complete.all():
            return values
        result = np.full((*values.shape[:-1], len(self.complete)), filler, values.dtype)
        result[..., self.complete] = values
        return result


def design_rows(recipe: Recipe, table: ColumnValues) -> DesignRows:
    design, complete = recipe.design, np.ones(table.n_rows, bool)
    values, offset = design.values(table), recipe.offset.values(table)
    undefined: Counter[str] = Counter()
    for text, own in (values if offset is None else {**values, "The offset": offset}).items():
        # Numbers are columns x rows, and a factor is one row of codes.
        sizes = row_sizes(own)
        if own.ndim == 2 and not np.isfinite(sizes).all():
            check_finite(text, Matrix(sizes, ()), slice(None))
        lost: Any = np.isnan(sizes).any(axis=0) if own.ndim == 2 else own < 0
        complete &= ~lost
        if text in values and lost.any():
            undefined += Counter({text: count_undefined(design.variables[text].node, table, lost)})
    if not complete.all():
        values = {text: own[..., complete] for text, own in values.items()}
        offset = None if offset is None else offset[:, complete]
    return DesignRows(design.matrix_from(values, int(complete.sum())), offset, complete, undefined)


def warn_undefined(undefined: Counter[str]) -> None:
    for text, count in undefined.items():
        warn(
            f"{text} has no value for {counted(count, 'row')} of the new data, as outside the "
            "breaks of cut(). They get no prediction."
        )

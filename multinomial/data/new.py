"""New data for a fitted model, read with the types and levels of the fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.arrays import exog_frame
from multinomial.data.recipe import Recipe
from multinomial.data.sample import Sample
from multinomial.data.selection import check_finite, count_undefined
from multinomial.errors import MultinomialError, counted, unknown, warn
from multinomial.formula.frames import as_frame, column_labels, only_place
from multinomial.formula.reading import read_like
from multinomial.formula.values import ColumnValues, Matrix, Value
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.columns import Columns

# Takes the design and the offsets of some complete rows; gives values with rows last.
RowFunction = Callable[[Columns, Array | None], Array]


@dataclass(frozen=True)
class Reader:
    """Reads a model's columns from new data. It holds none of the old."""

    recipe: Recipe
    templates: dict[str, Value]
    exog_names: tuple[str, ...] | None

    @classmethod
    def of(cls, sample: Sample, more: tuple[str, ...] = ()) -> "Reader":
        names = [*sample.recipe.predictors, *more]
        templates = {name: sample.source.template(name) for name in names}
        return cls(sample.recipe, templates, sample.design.names if sample.from_arrays else None)

    def frame(self, data: Any) -> pd.DataFrame:
        one_row = isinstance(data, pd.Series) and set(self.templates) <= set(map(str, data.index))
        if self.exog_names is None or isinstance(data, dict) or one_row:
            return as_frame(data)
        frame, first = exog_frame(data, self.exog_names), self.exog_names[0]
        if self.recipe.design.intercept and first in frame and not (frame[first] == 1).all():
            raise MultinomialError(
                f"Column {first!r} of the new exog must be all 1s, as in the fit. Are the columns "
                "in the same order?"
            )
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


def by_row(recipe: Recipe, table: ColumnValues, function: RowFunction) -> Array:
    """Apply a function to a table's rows. A row with a missing value gives NaN."""

    undefined: list[tuple[str, int]] = []

    def part(rows: slice) -> Array:
        piece, design = table.take(rows), recipe.design
        values, offset = design.values(piece), recipe.offset.values(piece)
        numeric = {text: own for text, own in values.items() if own.ndim == 2}
        complete = np.ones(piece.n_rows, bool)
        for text, own in (numeric if offset is None else {**numeric, "The offset": offset}).items():
            if not np.isfinite(own).all():
                check_finite(text, Matrix(own, ()), slice(None))
                complete &= ~np.isnan(own).any(axis=0)
        for text in values.keys() - numeric.keys():
            complete &= values[text] >= 0
        if complete.all():
            return function(design.matrix_from(values, piece.n_rows), offset)
        for text, own in values.items():
            lost: Any = np.isnan(own).any(axis=0) if own.ndim == 2 else own < 0
            undefined.append((text, count_undefined(design.variables[text].node, piece, lost)))
        values = {text: own[..., complete] for text, own in values.items()}
        x = design.matrix_from(values, int(complete.sum()))
        found = function(x, None if offset is None else offset[:, complete])
        result = np.full((*found.shape[:-1], piece.n_rows), np.nan)
        result[..., complete] = found
        return result

    parts = LocalBlocks(recipe.slices(table.n_rows) or [slice(0, 0)], part)
    found = np.concatenate(parts.gather(), axis=-1)
    for text in recipe.design.variables:
        if count := sum(count for own, count in undefined if own == text):
            warn(
                f"{text} has no value for {counted(count, 'row')} of the new data, as outside "
                "the breaks of cut(). They get no prediction."
            )
    return found

"""The rows to predict for, and how results for them are labelled."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd

from multinomial.data.arrays import read_like_sparse
from multinomial.data.cases import CaseRecipe, arranged, by_case, classes_in, rows_of
from multinomial.data.new import DesignRows, Reader, RowFunction, design_rows, warn_undefined
from multinomial.data.sample import Rows, Specification
from multinomial.data.selection import truth_of
from multinomial.data.sources.memory import LocalSource
from multinomial.data.subsets import compile_subset
from multinomial.data.survey import CASE
from multinomial.errors import MultinomialError
from multinomial.formula.compiler import Compiler
from multinomial.formula.design import SPARSE_EXOG
from multinomial.formula.frames import is_dask
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import DataSummaries
from multinomial.formula.parser import parse_expression
from multinomial.formula.reading import read_identifiers
from multinomial.formula.tree import names_in
from multinomial.formula.values import ColumnValues, is_missing
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks, LocalBlocks


def labelled(values: Array, index: pd.Index, spec: Specification, which: str) -> Any:
    if which != "class":
        # An ordinal model's linear predictors are one fewer than its classes.
        columns = spec.labels if len(values) == len(spec.classes) else threshold_names(spec.classes)
        return pd.DataFrame(values.T, index, columns)
    classes = pd.Categorical.from_codes(likeliest(values), spec.labels)
    return pd.Series(classes, index, name=spec.recipe.outcome.text)


def likeliest(scores: Array) -> Array:
    """Return each row's best class, the first of any that tie within rounding; -1 for NaN."""
    best = (scores >= scores.max(axis=0) - 1e-9).argmax(axis=0)
    return np.where(np.isnan(scores).any(axis=0), -1, best)


def threshold_names(labels: Sequence[Any]) -> list[str]:
    return [f"{label_text(low)}|{label_text(high)}" for low, high in pairwise(labels)]


class PredictionRows:
    """Rows that are each an observation. Results have the observations along their last axis."""

    def __init__(self, spec: Specification, table: ColumnValues, index: pd.Index) -> None:
        self.spec, self.table, self.index = spec, table, index

    @classmethod
    def read(cls, spec: Specification, data: Any) -> "PredictionRows":
        if spec.is_sparse:
            index, matrix = read_like_sparse(data, spec)
            return cls(spec, ColumnValues({SPARSE_EXOG: matrix}, len(index)), index)
        reader = Reader.of(spec)
        frame = reader.frame(data)
        return cls(spec, reader.table(frame), frame.index)

    def slices(self) -> list[slice]:
        return self.spec.recipe.slices(self.table.n_rows)

    def design(self, part: slice) -> DesignRows:
        return design_rows(self.spec.recipe, self.table.take(part))

    def apply(self, function: RowFunction) -> Array:
        """Apply a function to the observations. One with a missing value gives NaN."""

        def of_part(part: slice) -> tuple[list[Array], Counter[str]]:
            found = self.design(part)
            return [found.spread_out(function(found.x, found.offset), np.nan)], found.undefined

        slices: Blocks[slice] = LocalBlocks(self.slices() or [slice(0, 0)])
        parts, undefined = slices.sum(of_part)
        warn_undefined(undefined)
        return np.concatenate(parts, axis=-1)

    def wide(self, values: Array, which: str = "probs") -> Any:
        """Label K x n values or, for "class", the likeliest classes."""
        return labelled(values, self.index, self.spec, which)

    def long(self, columns: dict[str, Array], labels: pd.Index, sums: Array) -> pd.DataFrame:
        """Label some J x n columns, with a row for each observation and each of J x K `sums`."""
        size = len(labels)
        outcomes = labels[np.tile(np.arange(size), len(self.index))]
        flat = {name: own.T.ravel() for name, own in columns.items()}
        return pd.DataFrame({"outcome": outcomes, **flat}, self.index.repeat(size))


class PredictionCases(PredictionRows):
    """Long rows, gathered into cases. Results for unnamed alternatives go back to those rows."""

    def __init__(
        self, spec: Specification, table: ColumnValues, index: pd.Index, offered: Any = True
    ) -> None:
        self.recipe = cast(CaseRecipe, spec.recipe)
        named, self._row_index = self.recipe.alternative, index
        rows = np.flatnonzero(np.broadcast_to(offered, len(index)))
        unnamed = named is not None and (classes_in(named, table, rows) < 0).any()
        if unnamed or is_missing(table.columns[CASE])[rows].any():
            raise MultinomialError("The new data have rows with no case or no alternative.")
        cases, self.places = arranged(table, named, rows)
        labels = pd.Index([cases.levels[code] for code in cases.codes], tupleize_cols=False)
        super().__init__(spec, table, labels.rename(spec.outside[CASE]))

    @classmethod
    def read(cls, spec: Specification, data: Any) -> "PredictionCases":
        reader, source, name = Reader.of(spec), LocalSource(data), spec.outside[CASE]
        if name not in source.places:
            raise MultinomialError(f"The new data have no column {name!r} for the cases.")
        table = reader.table(source.frame)
        table.columns[CASE] = read_identifiers(source.series(name), name)
        offered = offered_rows(cast(CaseRecipe, spec.recipe), source)
        return cls(spec, table, source.frame.index, offered)

    def slices(self) -> list[slice]:
        return self.recipe.case_slices(self.places)

    def design(self, part: slice) -> DesignRows:
        """A case is complete if all its rows are: the others' shares depend on each of them."""
        long, places = rows_of(self.table, self.places[:, part])
        rows = design_rows(self.recipe, long)
        complete: Any = np.append(rows.complete, True)[places].all(axis=0)
        places = np.append(rows.complete.cumsum() - 1, -1)[places[:, complete]]
        return DesignRows(
            *by_case(rows.x.to_array(), rows.offset, places), complete, rows.undefined
        )

    def _by_row(self, values: Array, absent: float) -> Array:
        found = np.full(len(self._row_index), absent, values.dtype)
        found[self.places[self.places >= 0]] = values[self.places >= 0]
        return found

    def wide(self, values: Array, which: str = "probs") -> Any:
        if self.recipe.alternative is not None:
            return super().wide(values, which)
        if which == "class":
            best = likeliest(values)
            values = np.where(best < 0, np.nan, best == np.arange(len(values))[:, None])
        found = self._by_row(values, -np.inf if which == "linear" else 0)
        series = pd.Series(found, self._row_index, name=self.recipe.outcome.text)
        return series.astype("boolean") if which == "class" else series

    def long(self, columns: dict[str, Array], labels: pd.Index, sums: Array) -> pd.DataFrame:
        if self.recipe.alternative is not None:
            return super().long(columns, labels, sums)[
                ((self.places.T >= 0) @ (sums != 0).T).ravel()
            ]
        present = self.places.T.ravel() >= 0
        rows = self.places.T.ravel()[present]
        flat = {name: own.T.ravel()[present] for name, own in columns.items()}
        frame = pd.DataFrame({"outcome": self.recipe.outcome.text, **flat}, self._row_index[rows])
        return frame.iloc[np.argsort(rows)]


def offered_rows(recipe: CaseRecipe, source: LocalSource) -> Array:
    """Data without the columns that say what is available have only rows that are."""
    if (text := recipe.available) is None or not (
        text in source.places
        or set(names_in(parse_expression(text, "available"))) & source.places.keys()
    ):
        return np.ones(len(source.frame), bool)
    node: Any = compile_subset(Compiler(source, {}), text, "available")
    return truth_of(DataSummaries(source).summarise(node, lambda v: v), "available")


def layout_of(rows: Rows, data: Any, what: str) -> PredictionRows:
    """Lay out new data or, for None, the fitted rows."""
    kind = PredictionCases if isinstance(rows.spec.recipe, CaseRecipe) else PredictionRows
    if is_dask(data):
        raise MultinomialError(f"{what} needs data in memory: pass data.compute() or a part of it.")
    if data is not None:
        return kind.read(rows.spec, data)
    rows().require_one_copy(what)
    return kind(rows.spec, rows().table(what), rows().index)

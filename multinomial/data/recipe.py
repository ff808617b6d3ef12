"""How a partition of the data becomes blocks. It holds no data, so it can travel."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.selection import Selection
from multinomial.data.survey import Groups, Units
from multinomial.formula.design import Design, Variable
from multinomial.formula.nodes import Node, columns_of, evaluate
from multinomial.formula.values import (
    ColumnValues,
    Factor,
    Logical,
    Matrix,
    Value,
    as_factor,
    numbers,
)
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.rows import Block

# Large enough to spread the cost of each NumPy call, small enough to stay in cache.
_BLOCK_FLOATS = 2**19
_COLLAPSE_FROM_ROWS = 5000


@dataclass(frozen=True)
class Chunk:
    """Some fitted rows: their columns, their K x n weighted counts and their units."""

    table: ColumnValues
    counts: Array
    units: Units = Units()
    # Their places among the fitted rows of their partition, unless equal rows were merged.
    rows: slice | None = None

    @property
    def totals(self) -> Array:
        return self.counts.sum(axis=0)

    def take(self, rows: Array) -> "Chunk":
        return Chunk(self.table.take(rows), self.counts[:, rows], self.units.take(rows))

    # How the rows that the design reads make observations. Here each is one.

    @property
    def design_rows(self) -> ColumnValues:
        return self.table

    def with_rows(self, rows: ColumnValues) -> "Chunk":
        return replace(self, table=rows)

    @property
    def on_offer(self) -> Array:
        """Mark the K x n classes that the observations can have."""
        return np.ones(self.counts.shape, bool)

    def gathered(self, x: Columns, offset: Array | None) -> tuple[Any, Array | None]:
        """Turn the design and offsets of those rows into the observations'."""
        return x, offset

    def by_observation(self, values: Array) -> Array:
        """Arrange q values for each of those rows as the observations' design has them."""
        return values

    def varies(self, values: Array) -> bool:
        """Say whether q values for each of those rows differ within some observation."""
        return False


@dataclass(frozen=True)
class Offset:
    """Offsets with a column for each class, or single ones.

    Those belong to one class or, in an ordinal model, move each class by its part of `pattern`.
    """

    nodes: tuple[Node, ...]
    n_classes: int
    single_class: int
    pattern: Array | None = None

    def values(self, table: ColumnValues) -> Array | None:
        if not self.nodes:
            return None
        total = np.zeros((self.n_classes, table.n_rows))
        for node in self.nodes:
            value = evaluate(node, table)
            if isinstance(value, Matrix) and len(value.values) > 1:
                total += value.values
            elif self.pattern is not None:
                total += self.pattern[:, None] * numbers(value)
            else:
                total[self.single_class] += numbers(value)
        return total


@dataclass(frozen=True)
class Recipe:
    """The design, the outcome and the rule for rows.

    The outcome's `levels` are the classes. For a count matrix, `count_columns` marks
    the columns that have any count. Weights are multiplied by `weight_scale`.
    `carried` names more columns that chunks should have.
    """

    design: Design
    offset: Offset
    outcome: Variable
    count_columns: Array | None
    selection: Selection
    groups: Groups
    weight_scale: float
    carried: tuple[str, ...] = ()

    @property
    def n_classes(self) -> int:
        return self.offset.n_classes

    @property
    def several(self) -> bool:
        """Whether one observation can be of several classes at once."""
        return False

    @property
    def tallied_by(self) -> Variable | None:
        """What a table counts the rows by, if that is not their class."""
        return None

    @property
    def classes_column(self) -> str | None:
        """The column whose values the classes are, if that is not the outcome."""
        return None

    @property
    def predictors(self) -> list[str]:
        """The columns that a prediction needs."""
        return list(dict.fromkeys(self.design.columns + columns_of(*self.offset.nodes)))

    @property
    def columns(self) -> list[str]:
        names = self.predictors + self.selection.columns + self.groups.columns
        return list(dict.fromkeys([*names, *self.carried, *columns_of(self.outcome.node)]))

    def slices(self, n_rows: int) -> list[slice]:
        terms = self.design.terms
        width = 1 + sum(1 if term.is_sparse else term.stop - term.start for term in terms)
        # Each block returns sums of coefficient size, which more rows must pay for.
        least = 8 * len(self.design.names) if any(t.is_sparse for t in terms) else 2 * width
        size = min(32768, max(2048, least, _BLOCK_FLOATS // (width + self.n_classes)))
        # Margins and influence hold a value for each row and pair of classes.
        size = min(size, max(64, least, 8 * _BLOCK_FLOATS // self.n_classes**2))
        count = math.ceil(n_rows / size)
        count += count % 2 if count > 1 else 0
        return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]

    def chunks(self, table: ColumnValues, rows: Array | None, collapse: bool) -> LocalBlocks[Chunk]:
        """Cut the fitted rows into chunks, merging equal rows if that is allowed and pays."""
        n_rows = table.n_rows if rows is None else len(rows)
        merged = (
            self._collapsed(table, rows) if collapse and n_rows >= _COLLAPSE_FROM_ROWS else None
        )
        if merged is not None:
            patterns, counts = merged
            return LocalBlocks(
                self.slices(patterns.n_rows),
                lambda part: Chunk(patterns.take(part), counts[:, part]),
            )
        return LocalBlocks(
            self.slices(n_rows),
            lambda part: replace(
                self._chunk(table.take(part if rows is None else rows[part])), rows=part
            ),
        )

    def observations(
        self, table: ColumnValues, rows: Array | None, collapse: bool
    ) -> LocalBlocks[Chunk]:
        """Cut the fitted observations into chunks. Here each is a row."""
        return self.chunks(table, rows, collapse)

    def block(self, chunk: Chunk) -> Block:
        table = chunk.table
        return Block(
            self.design.matrix(table), chunk.counts, chunk.totals, self.offset.values(table)
        )

    def _weights(self, table: ColumnValues) -> Array | None:
        node = self.selection.weights
        if node is None:
            return None if self.weight_scale == 1 else np.full(table.n_rows, self.weight_scale)
        return numbers(evaluate(node, table)) * self.weight_scale

    def sampling_weights(self, table: ColumnValues) -> Any:
        return self._weights(table) if self.groups.sampling_weights else 1.0

    def _chunk(self, table: ColumnValues) -> Chunk:
        if self.count_columns is None:
            classes = np.arange(self.n_classes)[:, None]
            counts = (self.outcome.values(table) == classes).astype(float)
        else:
            counts = evaluate(self.outcome.node, table).values[self.count_columns]
        weights = self._weights(table)
        if weights is not None:
            counts *= weights
        return Chunk(table, counts, self.groups.units(table, self.selection))

    def _collapsed(
        self, table: ColumnValues, rows: Array | None
    ) -> tuple[ColumnValues, Array] | None:
        n_rows = table.n_rows if rows is None else len(rows)
        names = list(dict.fromkeys([*self.predictors, *self.carried]))
        predictors = [table.columns[name] for name in names]
        if self.count_columns is not None or not _few_patterns(predictors, n_rows):
            return None
        table = table if rows is None else table.take(rows)
        coded = [_codes(table.columns[name]) for name in names]
        n_cells = self.n_classes * math.prod(size for _, size in coded)
        if n_cells > 16 * n_rows:
            return None
        cells: Array = np.zeros(n_rows, np.int32 if n_cells < 2**31 else np.int64)
        for codes, size in [*coded, (self.outcome.values(table), self.n_classes)]:
            cells *= size
            np.add(cells, codes, out=cells, casting="unsafe")
        counts = np.bincount(cells, self._weights(table), n_cells).reshape(-1, self.n_classes)
        present = np.flatnonzero(counts.any(axis=1))
        example = np.empty(len(counts), int)
        example[cells // self.n_classes] = np.arange(n_rows)
        return table.take(example[present]), counts[present].T.astype(float, order="C")


def _few_patterns(columns: list[Value], n_rows: int) -> bool:
    """Guess, from a few rows, whether equal rows are common."""
    patterns = 1
    for column in columns:
        if isinstance(column, Matrix):
            return False
        if isinstance(column, Factor | Logical):
            patterns *= len(column.levels) if isinstance(column, Factor) else 2
        else:
            patterns *= len(np.unique(column[:: len(column) // 1000]))
        if patterns > n_rows:
            return False
    return True


def _codes(column: Value) -> tuple[Array, int]:
    if isinstance(column, np.ndarray):
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        return codes, len(distinct)
    factor = as_factor(column)
    if factor.codes.min() >= 0:
        return factor.codes, len(factor.levels)
    return factor.codes.astype(int) + 1, len(factor.levels) + 1

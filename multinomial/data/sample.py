"""A model's data: the source, the recipe for its blocks, and what a census of it found."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.recipe import Chunk, Recipe
from multinomial.data.selection import Dropped
from multinomial.data.sources.memory import LocalSource
from multinomial.errors import MultinomialError, unknown
from multinomial.families.likelihood import Block
from multinomial.formula.design import Design
from multinomial.formula.labels import label_key
from multinomial.formula.nodes import Node
from multinomial.formula.source import Source
from multinomial.formula.terms import Formula
from multinomial.formula.tree import text_of
from multinomial.formula.values import ColumnValues
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks, LocalBlocks


@dataclass(frozen=True)
class Sample:
    """The fitted rows. `rows` has their positions in a local frame, or None for all."""

    source: Source
    formula: Formula
    recipe: Recipe
    rows: Array | None
    dropped: Dropped
    class_totals: Array
    empty_levels: dict[str, list[Any]]
    contrasts: dict[str, Any]
    from_arrays: bool = False
    constant_column: int | None = None

    @property
    def intercept_at(self) -> int | None:
        """The intercept's column. Only in a design from arrays can it be other than the first."""
        return 0 if self.design.intercept else self.constant_column

    @property
    def design(self) -> Design:
        return self.recipe.design

    @property
    def nodes(self) -> dict[str, Node]:
        """The compiled outcome, variables and offsets, by their text."""
        variables = (self.recipe.outcome, *self.design.variables.values())
        offsets = zip(map(text_of, self.formula.offsets), self.recipe.offset.nodes, strict=True)
        return {variable.text: variable.node for variable in variables} | dict(offsets)

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.recipe.outcome.levels or ()

    @property
    def labels(self) -> pd.Index:
        """The classes as an index."""
        return pd.Index(self.classes, tupleize_cols=False)

    @property
    def nobs(self) -> int | float:
        """The number of observations, in which a frequency weight counts in full."""
        total = float(self.class_totals.sum())
        return round(total) if abs(total - round(total)) <= 1e-9 * total else total

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of fitted rows and of design columns."""
        return self.dropped.kept, len(self.design.names)

    @property
    def is_local(self) -> bool:
        return isinstance(self.source, LocalSource)

    def chunks(self, collapse: bool = True, carry: tuple[str, ...] = ()) -> Blocks[Chunk]:
        """Return the fitted rows. Unless `collapse` is off, equal rows may be merged."""
        self.source.check_unchanged()
        recipe, local, known = replace(self.recipe, carried=carry), self.is_local, self.rows

        def cut(table: ColumnValues) -> LocalBlocks[Chunk]:
            rows = known if local else recipe.selection.apply(table)[0]
            return recipe.chunks(table, rows, collapse)

        return self.source.split(recipe.columns, cut)

    def blocks(self, collapse: bool = True) -> Blocks[Block]:
        return self.chunks(collapse).map(self.recipe.block)

    def require_local(self, what: str) -> None:
        if not self.is_local:
            raise MultinomialError(
                f"{what} is not available for a Dask frame, because it would bring all the "
                "rows to this machine. Fit to data.compute() or to a sample for that."
            )

    def by_row(self, function: Callable[[Chunk], Array], what: str) -> Array:
        """Join a function's results for the fitted rows, which run along the last axis."""
        self.require_local(what)
        parts = self.chunks(collapse=False).sum(lambda chunk: [function(chunk)])
        return np.concatenate(parts, axis=-1)

    @property
    def index(self) -> pd.Index:
        index = self.source.frame.index
        return index if self.rows is None else index[self.rows]


def class_number(label: Any, classes: tuple[Any, ...], what: str = "baseline") -> int:
    """Find a class by its label, which may be typed as text. None is the first class."""
    if label is None:
        return 0
    label = label.item() if isinstance(label, np.generic) else label
    for number, known in enumerate(classes):
        if str(known) == str(label) or label_key(known) == label_key(label):
            return number
    raise unknown(what, label, classes)

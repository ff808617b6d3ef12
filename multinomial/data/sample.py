"""A model's specification, which holds no rows, and the sample that adds them."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.recipe import Chunk, Recipe
from multinomial.data.selection import Dropped
from multinomial.data.survey import CASE, GROUP
from multinomial.errors import MultinomialError, unknown
from multinomial.formula.design import SPARSE_EXOG, Design
from multinomial.formula.labels import label_key
from multinomial.formula.nodes import Column, DataSummaries, Node
from multinomial.formula.source import Source, tables
from multinomial.formula.terms import Formula
from multinomial.formula.tree import text_of
from multinomial.formula.values import ColumnValues, Matrix, Value, marked
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.rows import Block

FITTED, DOMAIN = "(fitted)", "(domain)"


@dataclass(frozen=True)
class Specification:
    """What is modelled, how rows become a design, and how many rows there were.

    `templates` has the type and levels of each column that new data need. `outside` maps each
    one that came from beside the data to the name it had. `data_columns` is None once the
    fit has been stored, and the data's other columns are forgotten. Imputed data have several
    `copies`, which the column `imputations` may number; the counts are those of an average one.
    """

    formula: Formula
    recipe: Recipe
    dropped: Dropped
    class_totals: Array
    empty_levels: dict[str, list[Any]]
    contrasts: dict[str, Any]
    templates: dict[str, Value]
    outside: dict[str, str]
    variable_labels: dict[str, str]
    data_columns: tuple[str, ...] | None
    from_arrays: bool = False
    constant_column: int | None = None
    copies: int = 1
    fractional_weights: bool = False
    imputations: Any = None
    # A choice model's formula in its parts, which `formula` joins.
    in_parts: str = ""

    def specification(self) -> "Specification":
        """Return the specification alone, with no rows."""
        return Specification(
            **{each.name: getattr(self, each.name) for each in fields(Specification)}
        )

    @property
    def formula_text(self) -> str:
        return self.in_parts or self.formula.text

    @property
    def title(self) -> str:
        """The formula, cut short if it is long."""
        text = self.formula_text
        if self.from_arrays:
            at = self.intercept_at
            columns = [name for place, name in enumerate(self.design.names) if place != at]
            text = f"{self.recipe.outcome.text} ~ {' + '.join(columns) or 1}{' - 1' * (at is None)}"
        return text if len(text) <= 400 else f"{text[:400].rpartition(' + ')[0]} + ..."

    @property
    def unit(self) -> str:
        """Say what the clusters are. In a choice model with none given, they are what it mixes."""
        inner, group = self.recipe.groups.inner, self.formula.group
        if group is None or CASE not in inner or GROUP in inner:
            return "cluster"
        return "case" if group == self.outside.get(CASE) else "person"

    @property
    def intercept_at(self) -> int | None:
        """The intercept's column. Only in a design from arrays can it be other than the first."""
        return 0 if self.design.intercept else self.constant_column

    @property
    def is_sparse(self) -> bool:
        """Whether the design is a sparse `exog`, whose columns are no variables of their own."""
        return SPARSE_EXOG in self.design.variables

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

    @cached_property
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


@dataclass(frozen=True, kw_only=True)
class Sample(Specification):
    """The fitted rows. `rows` has their positions in a frame in memory, or None for all."""

    source: Source
    rows: Array | None
    # A survey's subpopulation, which its transforms learn from, unless that is all the rows.
    domain: Node | None = None
    # In a resample, how many distinct observations each row holds. Its weight also counts their
    # copies, which no cross-validation may part.
    distinct: Array | None = None

    @classmethod
    def of(cls, spec: Specification, source: Source, rows: Array | None) -> "Sample":
        return cls(**vars(spec.specification()), source=source, rows=rows)

    @property
    def is_local(self) -> bool:
        return self.source.in_memory

    def chunks(self, collapse: bool = True, carry: tuple[str, ...] = ()) -> Blocks[Chunk]:
        """Return the fitted rows. Unless `collapse` is off, equal rows may be merged."""
        return self._cut(type(self.recipe).chunks, collapse, carry)

    def observations(self, collapse: bool = True, carry: tuple[str, ...] = ()) -> Blocks[Chunk]:
        """Return what the likelihood adds up: the fitted rows, or a choice model's cases."""
        return self._cut(type(self.recipe).observations, collapse, carry)

    def _cut(self, into: Any, collapse: bool, carry: tuple[str, ...]) -> Blocks[Chunk]:
        self.source.check_unchanged()
        # With these weights, a sum over stacked imputations is an average over them.
        scale = self.recipe.weight_scale / self.copies
        recipe = replace(self.recipe, carried=carry, weight_scale=scale)
        local, known = self.is_local, self.rows

        def cut(table: ColumnValues) -> LocalBlocks[Chunk]:
            rows = known if local else recipe.selection.apply(table)[0]
            return into(recipe, table, rows, collapse)

        return self.source.split(recipe.columns, cut)

    def blocks(self, collapse: bool = True) -> Blocks[Block]:
        return self.observations(collapse).map(self.recipe.block)

    def offset_widths(self) -> dict[str, int]:
        """Count the columns of each offset."""
        nodes, summaries = self.recipe.offset.nodes, DataSummaries(self.source)
        found = (summaries.template(node) for node in nodes)
        widths = (len(each.values) if isinstance(each, Matrix) else 1 for each in found)
        return dict(zip(map(text_of, self.formula.offsets), widths, strict=True))

    def require_local(self, what: str) -> None:
        if not self.is_local:
            raise MultinomialError(
                f"{what} is not available for a Dask frame, because it would bring all the "
                "rows to this machine. Fit to data.compute() or to a sample for that."
            )

    def require_one_copy(self, what: str) -> None:
        if self.copies > 1:
            raise MultinomialError(
                f"{what} is about single rows, which differ among imputations. Ask it of each of "
                "fit.imputations."
            )

    def by_row(self, function: Callable[[Chunk], Array], what: str) -> Array:
        """Join a function's results for the observations, which run along the last axis."""
        self.require_local(what)
        self.require_one_copy(what)
        parts = self.observations(collapse=False).sum(lambda chunk: [function(chunk)])
        return np.concatenate(parts, axis=-1)

    def table(self, what: str) -> ColumnValues:
        """Return the fitted rows of the columns that the model reads."""
        self.require_local(what)
        self.source.check_unchanged()
        whole = tables(self.source, self.recipe.columns).sum(lambda table: table)
        return whole if self.rows is None else whole.take(self.rows)

    def rows_of(self, number: int) -> Array | None:
        """Return the places of one imputed copy's fitted rows, within that copy."""
        if self.rows is None:
            return None
        size = len(self.source.frame) // self.copies
        return self.rows[self.rows // size == number] - number * size

    def imputation(self, number: int) -> "Sample":
        """Return the sample of one imputed copy, counted from 0."""
        source, rows = self.source.imputation(number), self.rows_of(number)
        dropped = self.dropped if rows is None else self.dropped.keeping(len(rows))
        sample = replace(self, source=source, rows=rows, dropped=dropped, copies=1)
        return replace(
            sample, class_totals=sample.observations().sum(lambda chunk: chunk.counts.sum(axis=1))
        )

    def on_fixed_rows(self) -> "Sample":
        """Choose the same rows by a mark, so that the columns that chose them may change or go."""
        if not self.is_local:
            return self
        source, subset = self.source.forked(), None
        if self.rows is not None:
            subset = Column(FITTED)
            source.keep_as(FITTED, marked(self.rows, len(source.frame)))
        selection = replace(self.recipe.selection, required={}, subset=subset)
        return replace(self, source=source, recipe=replace(self.recipe, selection=selection))

    @property
    def index(self) -> pd.Index:
        index = self.source.frame.index
        return index if self.rows is None else index[self.rows]


class RowsNotStored(MultinomialError):
    """A stored fit was asked for rows that it doesn't hold."""


class Rows:
    """A specification, and the way to its sample. Calling it gives the sample or a refusal.

    A fit that has been stored opens its rows only when they are needed, and may have none.
    Its `record` says which rows they were, and `has_data` that the user gave them again.
    """

    def __init__(
        self,
        spec: Specification,
        opener: Callable[[], Sample],
        record: Any = None,
        has_data: bool = False,
    ) -> None:
        self.spec, self.record, self.has_data, self._opener = spec, record, has_data, cache(opener)

    @classmethod
    def of(cls, sample: Sample) -> "Rows":
        return cls(sample.specification(), lambda: sample)

    @classmethod
    def of_copies(cls, samples: list[Sample]) -> "Rows":
        """Hold imputations whose rows differ, as a subgroup's may. The first stands for all."""
        rows = cls(replace(samples[0].specification(), copies=len(samples)), lambda: samples[0])
        rows.imputations = [cls.of(sample) for sample in samples]
        return rows

    @cached_property
    def imputations(self) -> list["Rows"]:
        spec, dropped = replace(self.spec, copies=1), self.spec.dropped
        own = [replace(spec, dropped=dropped.keeping(n)) for n in dropped.kept_by_copy]
        specs = own or [spec] * self.spec.copies
        return [Rows(each, partial(self._imputation, at)) for at, each in enumerate(specs)]

    def _imputation(self, number: int) -> Sample:
        return self().imputation(number)

    def __call__(self) -> Sample:
        return self._opener()


def class_number(label: Any, classes: tuple[Any, ...], what: str = "baseline") -> int:
    """Find a class by its label, which may be typed as text. None is the first class."""
    if label is None:
        return 0
    label = label.item() if isinstance(label, np.generic) else label
    for number, known in enumerate(classes):
        if str(known) == str(label) or label_key(known) == label_key(label):
            return number
    raise unknown(what, label, classes)

"""A choice model's data: long rows, one for each alternative, gathered into cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial import limits
from multinomial.data.outcome import outcome_variable
from multinomial.data.rebuild import rebuild_sample
from multinomial.data.recipe import Chunk, Offset, Recipe
from multinomial.data.sample import Sample
from multinomial.data.selection import truth_of
from multinomial.data.survey import CASE
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.design import Variable
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import DataSummaries, Node, columns_of, evaluate
from multinomial.formula.source import tables
from multinomial.formula.values import ColumnValues, Factor, as_factor, marked
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.columns import CaseColumns, Columns
from multinomial.numerics.rows import REMOVED, Block

_BLOCK_FLOATS = 2**19
_YES, _NO = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}


def arranged(
    table: ColumnValues, alternative: Variable | None, rows: Array
) -> tuple[Factor, Array]:
    """Return the cases of some rows, and the K x n row of each alternative, or -1 if it is absent.

    Alternatives with no names take the places in their case in turn.
    """
    cases = as_factor(table.columns[CASE])
    codes, numbers, sizes = np.unique(cases.codes[rows], return_inverse=True, return_counts=True)
    if alternative is None:
        order, classes = np.argsort(numbers, kind="stable"), np.empty(len(rows), int)
        classes[order] = np.arange(len(rows)) - (np.cumsum(sizes) - sizes).repeat(sizes)
    else:
        classes = classes_in(alternative, table, rows)
    n_classes = int(sizes.max(initial=2)) if alternative is None else len(alternative.levels or ())
    if n_classes > limits.CLASSES or n_classes * len(codes) > limits.DENSE_CELLS:
        raise MultinomialError(
            f"Case {_named(cases, codes[[sizes.argmax()]])} has {sizes.max():,} rows. The limits "
            f"are {limits.CLASSES:,} alternatives, and {limits.DENSE_CELLS:,} times the cases."
        )
    places = np.full((n_classes, len(codes)), -1)
    places[classes, numbers] = rows
    if len(twice := np.flatnonzero(places[classes, numbers] != rows)):
        assert alternative is not None and alternative.levels
        raise MultinomialError(
            f"Case {_named(cases, codes[numbers[twice[:1]]])} has the alternative "
            f"{quoted([alternative.levels[classes[twice[0]]]])} more than once. Each choice "
            "needs a case of its own, with one row for each alternative."
        )
    return replace(cases, codes=codes), places


def classes_in(alternative: Variable, table: ColumnValues, rows: Array) -> Array:
    """Number the alternatives of some rows. The other rows may have ones that aren't fitted."""
    own = {name: table.columns[name] for name in columns_of(alternative.node)}
    return alternative.values(ColumnValues(own, table.n_rows).take(rows))


def _named(cases: Factor, codes: Array) -> str:
    return quoted((cases.levels[code] for code in codes[:6]), 5).replace("1 more", "more")


def first_rows(places: Array) -> Array:
    """Return the row of each case's first alternative."""
    return places[(places >= 0).argmax(axis=0), np.arange(places.shape[1])]


def by_case(x: Array, offset: Array | None, places: Array) -> tuple[CaseColumns, Array | None]:
    """Gather a design and its offsets by case. An absent alternative gets probability 0."""
    present, first = places >= 0, first_rows(places)
    filled = np.where(present, places, first)
    offset = None if offset is None else offset[0, filled]
    if not present.all():
        offset = np.where(present, 0.0 if offset is None else offset, REMOVED)
    return CaseColumns(x[:, filled], Columns(x[:, first]), present), offset


@dataclass(frozen=True, kw_only=True)
class CaseChunk(Chunk):
    """Some cases. `table` has each one's first row, and `places` their rows in `long`.

    `like` is as in `CaseColumns`.
    """

    long: ColumnValues
    places: Array
    like: Array | None = None

    def take(self, rows: Array) -> "CaseChunk":
        long, places = rows_of(self.long, self.places[:, rows])
        return replace(self, **vars(super().take(rows)), long=long, places=places)

    @property
    def design_rows(self) -> ColumnValues:
        return self.long

    @property
    def on_offer(self) -> Array:
        return self.places >= 0

    def gathered(self, x: Columns, offset: Array | None) -> tuple[CaseColumns, Array | None]:
        columns, offset = by_case(x.to_array(), offset, self.places)
        return replace(columns, like=self.like), offset

    def by_observation(self, values: Array) -> Array:
        return values[:, np.where(self.on_offer, self.places, first_rows(self.places))]

    def varies(self, values: Array) -> bool:
        return bool(np.diff(self.by_observation(values), axis=1).any())

    def rows_with(self, alternatives: Sequence[int]) -> Array:
        """Mark the long rows of some alternatives."""
        return np.isin(np.arange(self.long.n_rows), self.places[list(alternatives)])

    def without(self, alternatives: Sequence[int]) -> "CaseChunk":
        places = self.places.copy()
        places[list(alternatives)] = -1
        if len(empty := np.flatnonzero((places < 0).all(axis=0))):
            cases = as_factor(self.table.columns[CASE])
            raise MultinomialError(
                f"Case {_named(cases, cases.codes[empty])} would have no alternative left."
            )
        long, places = rows_of(self.long, places)
        return replace(self, long=long, places=places)


@dataclass(frozen=True, kw_only=True)
class CaseRecipe(Recipe):
    """The outcome's `levels` are the alternatives. `chosen` is 1 in each case's chosen row.

    `available` is the user's text for the rows on offer, which new data may have too.
    """

    chosen: Variable
    alternative: Variable | None
    available: str | None = None

    @property
    def n_classes(self) -> int:
        return len(self.outcome.levels or ())

    @property
    def tallied_by(self) -> Variable:
        return replace(self.chosen, levels=("not chosen", "chosen"))

    @property
    def classes_column(self) -> str | None:
        return None if self.alternative is None else self.alternative.text

    @property
    def predictors(self) -> list[str]:
        own = [] if self.alternative is None else columns_of(self.alternative.node)
        return list(dict.fromkeys(super().predictors + own))

    def _chunk(self, table: ColumnValues) -> Chunk:
        """By itself, a row has only its weight."""
        weights = self._weights(table)
        return Chunk(table, np.ones((1, table.n_rows)) if weights is None else weights[None])

    def chunks(self, table: ColumnValues, rows: Array | None, collapse: bool) -> LocalBlocks[Chunk]:
        return super().chunks(table, rows, collapse=False)

    def case_slices(self, places: Array) -> list[slice]:
        size, count = len(places), places.shape[1]
        step = max(64, _BLOCK_FLOATS // (size * (len(self.design.names) + 1)))
        return [slice(at, min(at + step, count)) for at in range(0, count, step)]

    def observations(
        self, table: ColumnValues, rows: Array | None, collapse: bool
    ) -> LocalBlocks[Chunk]:
        rows = np.arange(table.n_rows) if rows is None else rows
        places = arranged(table, self.alternative, rows)[1]

        def chunk(part: slice) -> CaseChunk:
            long, own = rows_of(table, places[:, part])
            first = long.take(first_rows(own))
            counts = ((self.chosen.values(long)[own] == 1) & (own >= 0)).astype(float)
            if (weights := self._weights(first)) is not None:
                counts *= weights
            units = self.groups.units(first, self.selection)
            return CaseChunk(first, counts, units, part, long=long, places=own)

        return LocalBlocks(self.case_slices(places), chunk)

    def block(self, chunk: Any) -> Block:
        x, offset = self.design.matrix(chunk.long).to_array(), self.offset.values(chunk.long)
        columns, offset = by_case(x, offset, chunk.places)
        return Block(columns, chunk.counts, chunk.totals, offset)


def rows_of(table: ColumnValues, places: Array) -> tuple[ColumnValues, Array]:
    """Return the rows of some cases, and their places among those."""
    present = places >= 0
    return table.take(places[present]), np.where(
        present, present.cumsum().reshape(places.shape) - 1, -1
    )


def _chosen_of(sample: Sample) -> Variable:
    """Code the outcome of long rows as 1 for chosen and 0 for not."""
    outcome = sample.recipe.outcome
    labels = as_factor(DataSummaries(sample.source).template(outcome.node)).levels
    words = [label_text(label).lower() for label in labels]
    if not {label_text(label).lower() for label in outcome.levels or ()} <= _YES | _NO:
        raise MultinomialError(
            f"The outcome {outcome.text} must mark each case's chosen row by 1, True or yes, but "
            f"it has {quoted(outcome.levels or ())}. Write a condition that is true of the chosen "
            f'rows, or of the cases in a matched study, such as I({outcome.text} == "case").'
        )
    return replace(outcome, levels=(False, True), recode=np.array([int(w in _YES) for w in words]))


def with_whole_cases(sample: Sample, available: Node | None, scope: Mapping[str, Any]) -> Sample:
    """Leave out the cases whose chosen row isn't fitted, and refuse any that never had one."""
    chosen, source, dropped = _chosen_of(sample), sample.source, sample.dropped
    names = [CASE, *columns_of(chosen.node, *filter(None, [available]))]
    table = tables(source, names).sum(lambda whole: whole)
    cases, marks, size = as_factor(table.columns[CASE]), chosen.values(table), table.n_rows
    # The last number stands for a missing case. Each imputed copy has numbers of its own.
    count = len(cases.levels) + 1
    codes = cases.codes % count + count * (np.arange(size) // (size // sample.copies))
    fitted = np.ones(size, bool) if sample.rows is None else marked(sample.rows, size).values == 1

    def having(rows: Array) -> Array:
        return np.bincount(codes[rows], minlength=count * sample.copies)

    def refuse(faulty: Array, problem: str) -> None:
        if len(found := np.unique(np.flatnonzero(faulty & (having(fitted) > 0)) % count)):
            raise MultinomialError(f"Case {_named(cases, found)}: {problem}")

    refuse(
        having(marks != 0) == 0,
        f"no row is chosen. Each case needs one row where {chosen.text} is 1: correct it, or leave "
        "the case out.",
    )
    refuse(
        having(fitted & (marks == 1)) > 1, "several rows are chosen, and each case needs just one."
    )
    if available is not None:
        offered = truth_of(evaluate(available, table), "available")
        refuse(having((marks == 1) & ~offered) > 0, "the chosen alternative is not available.")
        absent = int((~offered).sum()) // sample.copies
        dropped = replace(
            dropped, outside_subset=dropped.outside_subset - absent, unavailable=absent
        )
    kept = fitted & (having(fitted & (marks == 1)) > 0)[codes]
    dropped = replace(dropped, without_choice=int((fitted & ~kept).sum()) // sample.copies)
    if dropped.kept_by_copy:
        by_copy = kept.reshape(sample.copies, -1).sum(axis=1)
        dropped = replace(dropped, kept_by_copy=tuple(by_copy.tolist()))
    if (kept == fitted).all():
        return replace(sample, dropped=dropped)
    fewer = replace(sample, rows=np.flatnonzero(kept), dropped=dropped).on_fixed_rows()
    groups = fewer.recipe.groups.within(fewer.source, fewer.recipe.selection)
    return rebuild_sample(
        replace(fewer, recipe=replace(fewer.recipe, groups=groups)), sample.formula, scope
    )


def as_cases(
    sample: Sample, alternative: Variable | None, available: str | None, of_case: Sequence[str]
) -> Sample:
    """Turn a sample of long rows into one of cases. `of_case` names variables that describe
    those."""
    source, outcome, rows = sample.source, sample.recipe.outcome, sample.rows
    if alternative is not None:
        found = as_factor(DataSummaries(source).summarise(alternative.node, lambda value: value))
        sizes = np.bincount(
            found.codes if rows is None else found.codes[rows], minlength=len(found.levels)
        )
        alternative = outcome_variable(alternative.text, alternative.node, found.levels, sizes)
    known: Any = vars(sample.recipe) | {
        "offset": Offset(sample.recipe.offset.nodes, 1, 0),
        "weight_scale": 1.0,
    }
    recipe = CaseRecipe(
        **known, chosen=_chosen_of(sample), alternative=alternative, available=available
    )
    sample, by_copy = replace(sample, recipe=recipe), []
    for number in range(sample.copies):
        own = sample.rows_of(number)
        table = replace(sample, source=source.imputation(number), rows=own).table("A choice model")
        cases, places = arranged(table, alternative, np.arange(table.n_rows))
        _check_constant(sample, table, cases, places, of_case)
        picked, weights = (
            (recipe.chosen.values(table)[places] == 1) & (places >= 0),
            recipe._weights(table),
        )
        by_copy.append(
            (picked if weights is None else np.where(picked, weights[places], 0)).sum(axis=1)
        )
    totals = np.mean(by_copy, axis=0)
    scale = float(places.shape[1] / totals.sum()) if recipe.groups.sampling_weights else 1.0
    labels = tuple(range(1, len(places) + 1)) if alternative is None else alternative.levels
    return replace(
        sample,
        recipe=replace(
            recipe, outcome=replace(outcome, levels=labels, recode=None), weight_scale=scale
        ),
        class_totals=totals * scale,
        templates={name: source.template(name) for name in recipe.predictors} | sample.templates,
    )


def _check_constant(
    sample: Sample, table: ColumnValues, cases: Factor, places: Array, of_case: Sequence[str]
) -> None:
    """Refuse what must belong to a whole case, but differs among its rows."""
    recipe, present = sample.recipe, places >= 0
    rows, first = places[present], np.broadcast_to(first_rows(places), places.shape)[present]
    nodes = [recipe.selection.weights, recipe.groups.fpc]
    columns = [*columns_of(*filter(None, nodes)), *recipe.groups.columns]
    values: dict[str, Any] = {
        sample.outside.get(name, name): table.columns.get(name) for name in columns if name != CASE
    }
    values |= {text: sample.design.variables[text].values(table) for text in of_case}
    for name, value in values.items():
        if value is None:
            continue
        own = np.atleast_2d(
            value.codes if isinstance(value, Factor) else getattr(value, "values", value)
        )
        if (differs := (own[:, rows] != own[:, first]).any(axis=0)).any():
            advice = (
                "The formula's second part is for what describes the case. Move it to the first, "
                "or to the third for a slope for each alternative."
                if name in of_case
                else "Weights, clusters and strata belong to whole cases."
            )
            code = cases.codes[np.nonzero(present)[1][differs][:1]]
            raise MultinomialError(f"{name} varies within case {_named(cases, code)}. {advice}")

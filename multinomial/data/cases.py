"""A choice model's data: long rows, one for each alternative, gathered into cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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
from multinomial.formula.nodes import Column, DataSummaries, Node, columns_of, evaluate
from multinomial.formula.source import tables
from multinomial.formula.values import ColumnValues, Factor, as_factor, marked
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import CaseColumns, Columns
from multinomial.numerics.rows import REMOVED, Block

_BLOCK_FLOATS = 2**19
_YES, _NO = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}


def arranged(
    table: ColumnValues, alternative: Variable | None, rows: Array | None, least: int = 2
) -> tuple[Factor, Array]:
    """Return the cases of some rows, and the K x n row of each alternative, or -1 if it is absent.

    Alternatives with no names take the places in their case in turn, of which there are `least`
    or more.
    """
    cases = as_factor(table.columns[CASE])
    numbers = cases.codes if rows is None else cases.codes[rows]
    sizes = np.bincount(numbers)
    codes = np.flatnonzero(sizes)
    if len(codes) < len(sizes):
        numbers, sizes = (np.cumsum(sizes > 0) - 1)[numbers], sizes[codes]
    if alternative is None:
        classes = np.arange(len(numbers)) - (np.cumsum(sizes) - sizes).repeat(sizes)
        if (numbers[1:] < numbers[:-1]).any():
            classes[np.argsort(numbers, kind="stable")] = classes.copy()
    else:
        classes = classes_in(alternative, table, rows)
    n_classes = (
        int(sizes.max(initial=least)) if alternative is None else len(alternative.levels or ())
    )
    if n_classes > limits.CLASSES or n_classes * len(codes) > limits.DENSE_CELLS:
        raise MultinomialError(
            f"Case {_named(cases, codes[[sizes.argmax()]])} has {sizes.max():,} rows. The limits "
            f"are {limits.CLASSES:,} alternatives, and {limits.DENSE_CELLS:,} times the cases."
        )
    rows = np.arange(table.n_rows) if rows is None else rows
    places = np.full((n_classes, len(codes)), -1)
    places[classes, numbers] = rows
    if np.count_nonzero(places >= 0) < len(rows):
        assert alternative is not None and alternative.levels
        twice = np.flatnonzero(places[classes, numbers] != rows)
        raise MultinomialError(
            f"Case {_named(cases, codes[numbers[twice[:1]]])} has the alternative "
            f"{quoted([alternative.levels[classes[twice[0]]]])} more than once. Each choice "
            "needs a case of its own, with one row for each alternative."
        )
    return replace(cases, codes=codes), places


def classes_in(alternative: Variable, table: ColumnValues, rows: Array | None) -> Array:
    """Number the alternatives of some rows. The other rows may have ones that aren't fitted."""
    own = ColumnValues({n: table.columns[n] for n in columns_of(alternative.node)}, table.n_rows)
    return alternative.values(own if rows is None else own.take(rows))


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
    in_order = np.array_equal(filled.ravel(), np.arange(x.shape[1]))
    varying = x.reshape(len(x), *filled.shape) if in_order else x.take(filled, axis=1)
    return CaseColumns(varying, Columns(x.take(first, axis=1)), present), offset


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

    def with_rows(self, rows: ColumnValues) -> "CaseChunk":
        return replace(self, long=rows)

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
            # A partition of a Dask frame has only the cases' codes.
            which = f"Case {_named(cases, cases.codes[empty])}" if cases.levels else "A case"
            raise MultinomialError(f"{which} would have no alternative left.")
        long, places = rows_of(self.long, places)
        return replace(self, long=long, places=places)


@dataclass(frozen=True, kw_only=True)
class CaseRecipe(Recipe):
    """The outcome's `levels` are the alternatives. `chosen` is 1 in each case's chosen row.

    `available` is the user's text for the rows on offer, which new data may have too. A matched
    set may have up to `most_chosen` cases, whose counts share its weight.
    """

    chosen: Variable
    alternative: Variable | None
    available: str | None = None
    most_chosen: int = 1

    @property
    def several(self) -> bool:
        return self.most_chosen > 1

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

    def picked(self, table: ColumnValues, places: Array) -> Array:
        """Mark the chosen ones among K x n rows."""
        return (self.chosen.values(table) == 1)[places] & (places >= 0)

    def observations(
        self, table: ColumnValues, rows: Array | None, collapse: bool
    ) -> LocalBlocks[Chunk]:
        places = arranged(table, self.alternative, rows, self.n_classes)[1]
        chosen = self.picked(table, places)

        def chunk(part: slice) -> CaseChunk:
            long, own = rows_of(table, places[:, part])
            first = long.take(first_rows(own))
            counts = chosen[:, part] / chosen[:, part].sum(axis=0)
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
    if (present := places >= 0).all():
        return table.take(places.ravel()), np.arange(places.size).reshape(places.shape)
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


class _Tally(NamedTuple):
    """For each case, the numbers of its partitions and of some kinds of row."""

    partitions: Array
    fitted: Array
    picked: Array  # chosen and fitted
    marked: Array  # chosen
    unknown: Array  # with no outcome
    withdrawn: Array  # chosen, but not on offer
    absent: Array  # not on offer


def _case_numbers(table: ColumnValues, count: int, copies: int) -> Array:
    """Number the rows' cases. Each imputed copy has `count` numbers of its own, of which the first
    stands for a missing case."""
    codes = as_factor(table.columns[CASE]).codes.astype(np.intp) + 1
    if copies > 1:
        codes += count * np.arange(copies).repeat(table.n_rows // copies)
    return codes


def _tally(sample: Sample, chosen: Variable, available: Node | None) -> _Tally:
    selection, copies, local, known = (
        sample.recipe.selection,
        sample.copies,
        sample.is_local,
        sample.rows,
    )
    count = len(as_factor(sample.source.template(CASE)).levels) + 1

    def of_table(table: ColumnValues) -> list[tuple[Array, Array]]:
        codes, marks = _case_numbers(table, count, copies), chosen.values(table)
        rows = known if local else selection.apply(table)[0]
        fitted = (
            np.ones(table.n_rows, bool) if rows is None else marked(rows, table.n_rows).values == 1
        )
        absent = np.zeros(table.n_rows, bool)
        if available is not None:
            absent = ~truth_of(evaluate(available, table), "available")
        sizes, picked = np.bincount(codes), marks == 1
        kinds = fitted, fitted & picked, picked, marks < 0, absent & picked, absent
        found = [np.bincount(codes[own], minlength=len(sizes)) for own in kinds]
        present = np.flatnonzero(sizes)
        return [(present, np.array([sizes > 0, *found], np.int32)[:, present])]

    names = [CASE, *columns_of(chosen.node, *filter(None, [available]))]
    total = np.zeros((len(_Tally._fields), count * copies), np.int32)
    for present, found in tables(sample.source, names + selection.columns).sum(of_table):
        total[:, present] += found
    return _Tally(*total)


def with_whole_cases(
    sample: Sample, available: Node | None, scope: Mapping[str, Any], named: bool
) -> Sample:
    """Leave out the cases whose chosen row isn't fitted, and refuse any that never had one.

    Unless the alternatives are `named`, a set may have several. Then any number is plausible, and
    the sets that have no case or no control are left out.
    """
    chosen, dropped, copies = _chosen_of(sample), sample.dropped, sample.copies
    cases, tally = as_factor(sample.source.template(CASE)), _tally(sample, chosen, available)
    count = len(cases.levels) + 1

    def refuse(faulty: Array, problem: str) -> None:
        if len(found := np.unique(np.flatnonzero(faulty & (tally.fitted > 0)) % count)):
            raise MultinomialError(f"Case {_named(cases, found - 1)}: {problem}")

    refuse(
        tally.partitions > 1,
        "its rows are in several partitions of the Dask frame. Bring each case's rows together, "
        f"as data.shuffle({sample.outside.get(CASE)!r}) does.",
    )
    several = not named and tally.marked.reshape(copies, count)[:, 1:].max() > 1
    if not several:
        refuse(
            tally.marked + tally.unknown == 0,
            f"no row is chosen. Each case needs one row where {chosen.text} is 1: correct it, or "
            "leave the case out.",
        )
        refuse(
            tally.picked > 1,
            "several rows are chosen, and each case needs just one. Only matched sets, which have "
            "no alternative=, may have more.",
        )
    refuse(tally.withdrawn > 0, "the chosen alternative is not available.")
    kept = (tally.picked > 0) & ((tally.picked < tally.fitted) | (not several))
    if not kept.any():
        raise MultinomialError("No case has a chosen row and another among the fitted rows.")
    absent, lost = int(tally.absent.sum()) // copies, int(tally.fitted[~kept].sum())
    by_copy = (tally.fitted * kept).reshape(copies, count).sum(axis=1).tolist()
    dropped = replace(
        dropped,
        outside_subset=dropped.outside_subset - absent,
        unavailable=absent,
        without_choice=0 if several else lost // copies,
        uninformative=lost // copies if several else 0,
        kept_by_copy=tuple(by_copy) if dropped.kept_by_copy else (),
    )
    sample = replace(sample, dropped=dropped)
    return _only(sample, kept, several, scope) if lost else sample


def _only(sample: Sample, kept: Array, several: bool, scope: Mapping[str, Any]) -> Sample:
    """Fit only the rows of some marked cases."""
    source, selection = sample.source, sample.recipe.selection
    if sample.is_local:
        table = tables(source, [CASE]).sum(lambda whole: whole)
        marks = kept[_case_numbers(table, len(kept) // sample.copies, sample.copies)]
        rows = np.flatnonzero(marks) if sample.rows is None else sample.rows[marks[sample.rows]]
        sample = replace(sample, rows=rows).on_fixed_rows()
    else:
        selection = replace(
            selection, cases=Column(CASE), chosen=_chosen_of(sample), several=several
        )
        sample = replace(sample, recipe=replace(sample.recipe, selection=selection))
    groups = sample.recipe.groups.within(sample.source, sample.recipe.selection)
    return rebuild_sample(
        replace(sample, recipe=replace(sample.recipe, groups=groups)), sample.formula, scope
    )


def as_cases(
    sample: Sample, alternative: Variable | None, available: str | None, of_case: Sequence[str]
) -> Sample:
    """Turn a sample of long rows into one of cases. `of_case` names variables that describe
    those."""
    source, outcome = sample.source, sample.recipe.outcome
    if alternative is not None:
        node = alternative.node
        levels = as_factor(DataSummaries(source).template(node)).levels
        sizes = _fitted_tables(sample, columns_of(node)).sum(
            lambda table: np.bincount(as_factor(evaluate(node, table)).codes, minlength=len(levels))
        )
        alternative = outcome_variable(alternative.text, node, levels, sizes)
    known: Any = vars(sample.recipe) | {
        "offset": Offset(sample.recipe.offset.nodes, 1, 0),
        "weight_scale": 1.0,
        "chosen": _chosen_of(sample),
    }
    recipe = CaseRecipe(**known, alternative=alternative, available=available)
    sample, outside = replace(sample, recipe=recipe), sample.outside
    names = as_factor(source.template(CASE)).levels

    def of_table(table: ColumnValues) -> list[tuple[Array, int, int]]:
        named = replace(as_factor(table.columns[CASE]), levels=names)  # a partition has only codes
        table = replace(table, columns=table.columns | {CASE: named})
        cases, places = arranged(table, alternative, None)
        _check_constant(recipe, outside, table, cases, places, of_case)
        picked, weights = recipe.picked(table, places), recipe._weights(table)
        n_chosen = picked.sum(axis=0)
        if (faulty := (n_chosen == 0) | ((n_chosen > 1) & (alternative is not None))).any():
            raise MultinomialError(
                f"Case {_named(cases, cases.codes[faulty])}: {recipe.chosen.text} marks no row as "
                "chosen, or several. Fit a new outcome afresh."
            )
        shares = (1 if weights is None else weights[first_rows(places)]) / n_chosen
        return [(picked @ shares, len(n_chosen), int(n_chosen.max(initial=1)))]

    parts: list[tuple[Array, int, int]] = []
    for number in range(sample.copies):
        copy = replace(sample, source=source.imputation(number), rows=sample.rows_of(number))
        parts += _fitted_tables(copy, recipe.columns).sum(of_table)
    each, n_cases, most = zip(*parts, strict=True)
    size = max(map(len, each))
    totals = np.sum([np.pad(own, (0, size - len(own))) for own in each], axis=0)
    scale = float(sum(n_cases) / totals.sum()) if recipe.groups.sampling_weights else 1.0
    labels = tuple(range(1, size + 1)) if alternative is None else alternative.levels
    outcome = replace(outcome, levels=labels, recode=None)
    return replace(
        sample,
        recipe=replace(recipe, outcome=outcome, weight_scale=scale, most_chosen=max(most)),
        class_totals=totals * scale / sample.copies,
        templates={name: source.template(name) for name in recipe.predictors} | sample.templates,
    )


def _fitted_tables(sample: Sample, names: Sequence[str]) -> Blocks[ColumnValues]:
    """Return some columns of the fitted rows, a whole partition to a block."""
    selection, local, known = sample.recipe.selection, sample.is_local, sample.rows

    def fitted(table: ColumnValues) -> ColumnValues:
        rows = known if local else selection.apply(table)[0]
        return table if rows is None else table.take(rows)

    return tables(sample.source, [*names, *([] if local else selection.columns)]).map(fitted)


def _check_constant(
    recipe: Recipe,
    outside: Mapping[str, str],
    table: ColumnValues,
    cases: Factor,
    places: Array,
    of_case: Sequence[str],
) -> None:
    """Refuse what must belong to a whole case, but differs among its rows."""
    nodes = [recipe.selection.weights, recipe.groups.fpc]
    columns = [*columns_of(*filter(None, nodes)), *recipe.groups.columns]
    values: dict[str, Any] = {
        outside.get(name, name): table.columns.get(name) for name in columns if name != CASE
    }
    values |= {text: recipe.design.variables[text].values(table) for text in of_case}
    if not (values := {name: value for name, value in values.items() if value is not None}):
        return
    present = places >= 0
    rows, first = places[present], np.broadcast_to(first_rows(places), places.shape)[present]
    for name, value in values.items():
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

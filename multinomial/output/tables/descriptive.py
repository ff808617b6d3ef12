"""Table 1: the fitted rows, described by class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, unknown
from multinomial.formula import factors
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.nodes import DataSummaries, Node, evaluate
from multinomial.formula.values import ColumnValues, Factor, Logical, Matrix, as_factor, numbers
from multinomial.inference.analysis import Results, analysis_of
from multinomial.numerics import Array
from multinomial.output.names import Labels, LevelLabels, Names, Variables, names_of, variable_names
from multinomial.output.notes import data_notes, in_brief
from multinomial.output.numbers import count_text, decimal_text
from multinomial.output.tables.regression import finished
from multinomial.output.tables.styles import check_digits
from multinomial.output.tables.tallies import Reading, Tallies
from multinomial.output.writers.grid import Row
from multinomial.output.writers.table import Table

_MOST_LEVELS = 100


@dataclass(frozen=True)
class _Described:
    """A variable of the table. `read` gives codes if it has `levels`, and otherwise values."""

    name: str
    label: str
    read: Reading
    levels: tuple[object, ...] | None = None


def _codes(node: Node, rows: ColumnValues) -> Array:
    return as_factor(evaluate(node, rows)).codes


def _values(name: str, rows: ColumnValues) -> Array:
    return numbers(rows.columns[name])


def _missing(read: Reading, rows: ColumnValues) -> Array:
    """Code a known value as 0 and a missing one as -1, to be counted like a factor."""
    return -np.isnan(read(rows)).astype(int)


def _described(sample: Sample, name: str, as_levels: bool, names: Names) -> _Described:
    """Treat a column as a factor if the model, its type or `as_levels` makes it one."""
    readers = [sample.design.variables[text] for text in sample.design.readers.get(name, [])]
    plain = variable_names(sample) if readers else {}
    for variable in readers:
        if variable.levels and plain[variable.text] == name:
            return _Described(name, names.column(name), variable.values, variable.levels)
    template = sample.source.template(name)
    if isinstance(template, Matrix):
        raise MultinomialError(f"{name} has several columns. List the others in variables=.")
    if not as_levels and not isinstance(template, Factor | Logical):
        return _Described(name, names.column(name), partial(_values, name))
    summaries = DataSummaries(sample.source)
    with naming(name):
        node = factors.factor(summaries, Compiler(sample.source, {}).column(name, not as_levels))
    levels = summaries.template(node).levels
    if len(levels) > _MOST_LEVELS:
        raise MultinomialError(f"{name} has {len(levels):,} levels, too many for a table.")
    return _Described(name, names.column(name), partial(_codes, node), levels)


def _overall_first(cells: list[str]) -> tuple[str, ...]:
    return (cells[-1], *cells[:-1])


def _percent(part: float, whole: float) -> str:
    if not whole:
        return "–"
    share = 100 * part / whole
    return (
        "<0.1" if 0 < share < 0.05 else ">99.9" if 99.95 <= share < 100 - 1e-9 else f"{share:.1f}"
    )


def _missing_row(sizes: Array) -> Iterator[Row]:
    if sizes[-1]:
        yield Row("Missing, n", _overall_first(list(map(count_text, sizes))), True)


def _factor_rows(tallies: Tallies, each: _Described, names: Names) -> Iterator[Row]:
    levels = each.levels or ()
    sizes, weights = tallies.by_level(each.read, len(levels))
    yield Row(f"{each.label}, n (%)", ("",) * len(sizes))
    for at, level in enumerate(levels):
        cells = [
            f"{count_text(size[at])} ({_percent(weight[at], weight[:-1].sum())})"
            for size, weight in zip(sizes, weights, strict=True)
        ]
        if sizes[-1, at]:
            yield Row(names.level(each.name, level), _overall_first(cells), True)
    yield from _missing_row(sizes[:, -1])


def _number_rows(tallies: Tallies, each: _Described, median: bool, digits: int) -> Iterator[Row]:
    def text(value: float) -> str:
        return decimal_text(value, digits, 2) or "–"

    if median:
        cells = [f"{text(b)} ({text(a)}, {text(c)})" for a, b, c in tallies.quartiles(each.read)]
    else:
        means, spreads = tallies.moments(each.read)
        # Show rounding error as 0: a centred column's mean, or a constant column's SD.
        means[np.abs(means) < 1e-12 * spreads] = 0
        spreads[spreads < 1e-12 * np.abs(means)] = 0
        cells = [f"{text(m)} ({text(s)})" for m, s in zip(means, spreads, strict=True)]
    yield Row(
        f"{each.label}, {'median (Q1, Q3)' if median else 'mean (SD)'}", _overall_first(cells)
    )
    yield from _missing_row(tallies.by_level(partial(_missing, each.read), 1)[0, :, -1])


def table_one(
    fit: Results,
    variables: Variables = None,
    *,
    median: Variables = None,
    categorical: Variables = None,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    digits: int = 1,
    caption: str | None = None,
    notes: Variables = None,
) -> Table:
    """Describe the fitted rows, overall and by class: the "Table 1" of a paper.

    A number has its mean and standard deviation, and a factor its counts and column
    percentages. With sampling weights, the counts are respondents and the rest is weighted.

    Parameters
    ----------
    fit : MultinomialResults
    variables : str or list of str, optional
        Columns of the data, in order; the model's predictors by default.
    median : str or list of str, optional
        Numeric columns to describe by their median and quartiles.
    categorical : str or list of str, optional
        Numeric columns to describe as factors.
    labels, level_labels, caption, notes
        As for `table`.
    digits : int
        Decimals of means, standard deviations and quartiles. A small number gets more.

    Returns
    -------
    Table
    """
    sample = analysis_of(fit, "table_one").sample
    check_digits(digits, 0)
    chosen = sample.design.columns if variables is None else names_of(variables, "variables")
    names = Names.of([sample], labels, level_labels, chosen)
    if not chosen:
        raise MultinomialError("There is no variable to describe. Name some in variables=.")
    medians, as_levels = names_of(median, "median"), names_of(categorical, "categorical")
    for name in chosen:
        if name not in sample.source.places and name not in sample.design.columns:
            raise unknown("column", name, sample.source.places)
    for name in (*medians, *as_levels):
        if name not in chosen:
            raise unknown("variable of the table", name, chosen)

    rows: list[Row] = []
    for name in chosen:
        each, tallies = _described(sample, name, name in as_levels, names), Tallies(sample, (name,))
        if each.levels is None:
            rows += _number_rows(tallies, each, name in medians, digits)
        elif name in medians:
            raise MultinomialError(f"{name} is a factor here, so it has no median.")
        else:
            rows += _factor_rows(tallies, each, names)

    *sizes, total = map(count_text, Tallies(sample).sizes())
    above = (names.outcome(sample),) if names.outcome(sample) else ()
    columns = [
        (*above, f"{label}\n(n = {size})")
        for label, size in zip(names.classes(sample), sizes, strict=True)
    ]
    own_notes = in_brief(data_notes(sample))
    if sample.recipe.groups.sampling_weights:
        own_notes.append("Counts are unweighted; all other figures are weighted.")
    if sample.copies > 1:
        own_notes.append(
            f"Figures are averaged over {sample.copies} imputations, and counts rounded."
        )
    columns.insert(0, (f"Overall\n(N = {total})",))
    return finished("Characteristic", columns, rows, caption, [" ".join(own_notes)], notes)

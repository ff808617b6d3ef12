"""The variables of Table 1: how each is read, and the rows that describe it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import partial

import numpy as np

from multinomial.data.outcome import recoding
from multinomial.data.sample import Sample
from multinomial.data.tallies import Reading, Tallies
from multinomial.errors import MultinomialError
from multinomial.formula import factors
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.contrasts import Coding
from multinomial.formula.design import Variable
from multinomial.formula.nodes import DataSummaries, Node, evaluate
from multinomial.formula.values import ColumnValues, Factor, Logical, Matrix, as_factor, numbers
from multinomial.numerics import Array
from multinomial.output.language import say
from multinomial.output.names import Names, variable_names
from multinomial.output.numbers import count_text, decimal_text

BLANK = "–"
_MOST_LEVELS = 100
_MOST_NUMERIC_GROUPS = 20


class Kind(Enum):
    """How a variable is described, by the words that follow its label."""

    MEAN = "mean (SD)"
    MEDIAN = "median (Q1, Q3)"
    COUNT = "n (%)"


@dataclass(frozen=True)
class Characteristic:
    """A variable of the table. `read` gives codes if it has `levels`, and otherwise values."""

    name: str
    kind: Kind
    read: Reading
    levels: tuple[object, ...] = ()
    # A 0/1 number has one row, which counts its ones.
    is_indicator: bool = False


def _codes(node: Node, rows: ColumnValues) -> Array:
    return as_factor(evaluate(node, rows)).codes


def _values(name: str, rows: ColumnValues) -> Array:
    with naming(name):
        return numbers(rows.columns[name])


def _indicator_codes(name: str, rows: ColumnValues) -> Array:
    """Code 0 and 1 as themselves, any other number as 2, and a missing one as -1."""
    values = _values(name, rows)
    return np.select([values == 0, values == 1, np.isnan(values)], [0, 1, -1], 2)


def _factor_node(sample: Sample, name: str, always: bool) -> Node | None:
    """Read a column as a factor if the model or its type makes it one, or else if `always`."""
    readers = [sample.design.variables[text] for text in sample.design.readers.get(name, [])]
    plain = variable_names(sample) if readers else {}
    for variable in readers:
        if variable.levels and plain[variable.text] == name:
            return variable.node
    template = sample.source.template(name)
    if isinstance(template, Matrix):
        raise MultinomialError(f"{name} has several columns. List the others in variables=.")
    if not always and not isinstance(template, Factor | Logical):
        return None
    summaries = DataSummaries(sample.source)
    with naming(name):
        node = factors.factor(summaries, Compiler(sample.source, {}).column(name, not always))
    if (count := len(summaries.template(node).levels)) > _MOST_LEVELS:
        raise MultinomialError(f"{name} has {count:,} levels, too many for a table.")
    return node


def _levels(sample: Sample, node: Node) -> tuple[object, ...]:
    return as_factor(DataSummaries(sample.source).template(node)).levels


def characteristic(tallies: Tallies, name: str, asked: Kind | None) -> Characteristic:
    """Decide how to describe a column, unless the user has."""
    node = _factor_node(tallies.sample, name, asked == Kind.COUNT)
    if node is not None:
        if asked not in (None, Kind.COUNT):
            raise MultinomialError(f"{name} is a factor here, so it has no median or mean.")
        levels = _levels(tallies.sample, node)
        return Characteristic(name, Kind.COUNT, partial(_codes, node), levels)
    if asked is None:
        codes = partial(_indicator_codes, name)
        zeros, ones, others, _ = tallies.by_level(codes, 3)[1, -1]
        if zeros + ones and not others:
            return Characteristic(name, Kind.COUNT, codes, (0, 1), is_indicator=True)
    return Characteristic(name, asked or Kind.MEAN, partial(_values, name))


def grouping(sample: Sample, name: str) -> Variable:
    """Return the column that gives the groups, with the levels that have rows."""
    node = _factor_node(sample, name, False)
    numeric, node = node is None, node or _factor_node(sample, name, True)
    assert node is not None
    levels = _levels(sample, node)
    weights = Tallies(sample, (name,)).by_level(partial(_codes, node), len(levels))[1]
    present = weights[-1, :-1] > 0
    if not present.any():
        raise MultinomialError(f"{name} is missing in every row, so it gives no groups.")
    if numeric and present.sum() > _MOST_NUMERIC_GROUPS:
        raise MultinomialError(
            f"{name} has {present.sum()} different numbers, too many for by=. Group them first."
        )
    kept = tuple(level for level, has_rows in zip(levels, present, strict=True) if has_rows)
    return Variable(name, node, Coding(()), kept, recoding(present))


# A row's label, and its cell for each group and then for all together.
Line = tuple[str, list[str]]


def variable_lines(tallies: Tallies, each: Characteristic, names: Names, digits: int) -> list[Line]:
    """Return a variable's own row, and then those that go under it."""
    if each.kind == Kind.COUNT:
        return list(_count_lines(tallies, each, names))
    label = names.column(each.name) + say(", ") + say(each.kind.value)
    cells = _number_cells(tallies, each, digits)
    return [(label, cells), *_missing_line(tallies.known(each.read)[:, -1])]


def percent_text(part: float, whole: float) -> str:
    share = 100 * part / whole
    return (
        "<0.1" if 0 < share < 0.05 else ">99.9" if 99.95 <= share < 100 - 1e-9 else f"{share:.1f}"
    )


def _missing_line(sizes: Array) -> Iterator[Line]:
    if sizes[-1]:
        yield say("Missing, n"), list(map(count_text, sizes))


def _count_lines(tallies: Tallies, each: Characteristic, names: Names) -> Iterator[Line]:
    sizes, weights = tallies.by_level(each.read, len(each.levels))
    label, wholes = names.column(each.name), weights[:, :-1].sum(axis=1)

    def cells(at: int) -> list[str]:
        return [
            f"{count_text(size)} ({percent_text(part, whole)})" if whole else BLANK
            for size, part, whole in zip(sizes[:, at], weights[:, at], wholes, strict=True)
        ]

    if each.is_indicator:
        one = names.level(each.name, 1)
        yield label + (say(": ") + one) * (one != "1") + say(", ") + say(each.kind.value), cells(1)
    else:
        yield label + say(", ") + say(each.kind.value), [""] * len(sizes)
        for at, level in enumerate(each.levels):
            if weights[-1, at]:
                yield names.level(each.name, level), cells(at)
    yield from _missing_line(sizes[:, -1])


def _number_cells(tallies: Tallies, each: Characteristic, digits: int) -> list[str]:
    if each.kind == Kind.MEDIAN:
        figures = tallies.quartiles(each.read)[:, [1, 0, 2]]
    else:
        figures = np.column_stack(tallies.moments(each.read))
    # Show rounding error as 0: a centred column's mean, or a constant column's SD.
    sizes = np.nan_to_num(np.abs(figures))
    figures[sizes < 1e-12 * sizes.max(axis=1, keepdims=True)] = 0
    # One row has the same decimals throughout: enough for two digits of its SD or upper quartile.
    overall = np.abs(figures[-1])[np.abs(figures[-1]) > 0]
    typical = overall[-1] if len(overall) else 1
    decimals = max(digits, 1 - int(np.floor(np.log10(typical))))

    def text(value: float) -> str:
        plain = decimals <= max(digits, 6) and abs(value) < 1e6
        return f"{value:z.{decimals}f}" if plain else decimal_text(value, digits, 2) or BLANK

    return [
        BLANK if np.isnan(centre) else f"{text(centre)} ({', '.join(map(text, others))})"
        for centre, *others in figures
    ]

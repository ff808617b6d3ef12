"""Table 1's columns of p-values and standardised differences, with their notes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from multinomial.data.tallies import Tallies
from multinomial.describe.choosing import compare_levels, compare_numbers
from multinomial.describe.differences import difference_of_means, difference_of_shares
from multinomial.describe.observations import NoComparisonError
from multinomial.output.language import joined, listed, say
from multinomial.output.names import Names
from multinomial.output.numbers import p_text
from multinomial.output.tables.characteristics import BLANK, Characteristic, Kind

_FIGURES = {Kind.MEAN: "means", Kind.MEDIAN: "medians", Kind.COUNT: "percentages"}
Described = list[tuple[Characteristic, Tallies]]


@dataclass(frozen=True)
class ComparisonColumn:
    """A column, with a cell for each variable."""

    heading: str
    cells: list[str]
    note: str


def _test(each: Characteristic, tallies: Tallies, cov_type: str) -> tuple[str, float]:
    if each.kind == Kind.COUNT:
        return compare_levels(tallies, each.read, len(each.levels), cov_type)
    return compare_numbers(tallies, each.read, each.kind == Kind.MEDIAN, cov_type)


def _difference(each: Characteristic, tallies: Tallies) -> float:
    if each.kind == Kind.COUNT:
        return difference_of_shares(tallies.by_level(each.read, len(each.levels))[1, :-1, :-1])
    means, spreads = tallies.moments(each.read)
    return difference_of_means(means[:-1], spreads[:-1])


def smd_text(difference: float) -> str:
    return f"{difference:.3f}"


def _check_not_grouping(each: Characteristic, by: str) -> None:
    if each.name == by:
        raise NoComparisonError("it defines the groups")


def p_value_column(described: Described, by: str, names: Names, cov_type: str) -> ComparisonColumn:
    cells, reasons = [], {}
    tests: dict[Kind, dict[str, str]] = {kind: {} for kind in Kind}
    for each, tallies in described:
        label = names.column(each.name)
        try:
            _check_not_grouping(each, by)
            tests[each.kind][label], p_value = _test(each, tallies, cov_type)
            cells.append(p_text(p_value))
        except NoComparisonError as reason:
            reasons[label] = str(reason)
            cells.append(BLANK)
    clauses = [clause for kind in Kind for clause in _test_clauses(kind, tests[kind])]
    named = [say(f"p-values: {say('; ').join(clauses)}.")] if clauses else []
    return ComparisonColumn("p", cells, joined([*named, *_gaps("p-value", reasons)]))


def smd_column(described: Described, by: str, names: Names, n_groups: int) -> ComparisonColumn:
    cells, reasons = [], {}
    for each, tallies in described:
        try:
            _check_not_grouping(each, by)
            cells.append(smd_text(_difference(each, tallies)))
        except NoComparisonError as reason:
            reasons[names.column(each.name)] = str(reason)
            cells.append(BLANK)
    note = say("SMD, absolute standardised mean difference")
    if any(len(each.levels) > 2 for each, _ in described):
        note += say(" (Yang and Dalton's for several levels)")
    note += say(", averaged over all pairs of groups." if n_groups > 2 else ".")
    return ComparisonColumn("SMD", cells, joined([note, *_gaps("SMD", reasons)]))


def _sharing(texts: dict[str, str], text: str) -> str:
    return listed([label for label, own in texts.items() if own == text], len(texts))


def _test_clauses(kind: Kind, tests: dict[str, str]) -> Iterator[str]:
    """Name the variables of each test, but for the commonest, which takes all the others."""
    by_use = [test for test, _ in Counter(tests.values()).most_common()]
    for test in by_use[1:]:
        yield say(f"for {_sharing(tests, test)},") + say(" ") + say(test)
    if by_use:
        figures = f"for {'other ' * (len(by_use) > 1)}{_FIGURES[kind]},"
        yield say(figures) + say(" ") + say(by_use[0])


def _gaps(what: str, reasons: dict[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        yield say(f"No {what} for {_sharing(reasons, reason)}: {reason}.")

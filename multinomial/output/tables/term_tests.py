"""One p-value for each term of a regression table: overall, or of heterogeneity."""

from collections.abc import Callable, Mapping

from multinomial.errors import MultinomialError
from multinomial.formula.terms import Term
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import Test
from multinomial.inference.joint import common_name
from multinomial.inference.model_tests import heterogeneity_tests, term_tests
from multinomial.output.entries import Place, ShownModel, TextColumn
from multinomial.output.language import say
from multinomial.output.names import Names, variable_names
from multinomial.output.notes import MARKS
from multinomial.output.numbers import p_text
from multinomial.output.tables.estimates import FootRow
from multinomial.output.terms import Group, term_group


def _p_values(
    models: list[ShownModel],
    names: Names,
    tests_of: Callable[[Analysis], Mapping[Term, Test]],
    note: str,
) -> dict[str, dict[Place, str]]:
    """Return each model's cells, and add the `note` that names its test to its details."""
    found: dict[str, dict[Place, str]] = {}
    for model in (model for model in models if model.has_errors):
        used = []
        for fit in model.fits:
            spec, plain, tests = fit.spec, variable_names(fit.spec), tests_of(fit)
            for term in (term for term in spec.design.terms if term.variables in tests):
                test, key = tests[term.variables], term_group(spec, term, plain, names)[0].key
                text = p_text(test.p_value)
                text = text + MARKS["few clusters"].cell * test.few_clusters if text else "–"
                found.setdefault(model.name, {})[key, None] = text
                used.append(test.name)
        model.details += [note.format(common_name(used))] * any(used)
    return found


def _overall(fit: Analysis) -> dict[Term, Test]:
    terms = (term.variables for term in fit.spec.design.terms)
    return dict(zip(terms, term_tests(fit, None).values(), strict=True))


def overall_p_values(
    models: list[ShownModel], names: Names, groups: list[Group]
) -> tuple[list[TextColumn], list[FootRow]]:
    """Return each term's p-value: in columns for a wide table, and in rows for a stacked one."""
    found = _p_values(models, names, _overall, "Overall p: {} test of the term, for all outcomes.")
    title = say("Overall p")
    columns = [
        TextColumn((title, name) if name else (title,), cells, layout="wide")
        for name, cells in found.items()
    ]

    def row(label: str, group: Group | None, indented: bool = False) -> FootRow:
        cells = {name: own.get((group.key, None), "") for name, own in found.items() if group}
        return FootRow(label, cells, indented, is_test=True, layout="stacked")

    tested = [group for group in groups if any(row("", group).cells.values())]
    if len(groups) == 1:
        return columns, [row(title, group) for group in tested]
    return columns, [row(title, None), *(row(group.label, group, True) for group in tested)]


def heterogeneity_columns(models: list[ShownModel], names: Names) -> list[TextColumn]:
    note = "p for heterogeneity: {} test that the term acts alike on all outcomes."
    if not (found := _p_values(models, names, heterogeneity_tests, note)):
        raise MultinomialError(
            "heterogeneity compares a term's coefficients among outcomes, but each term here has "
            "only one."
        )
    title = say("p for\nheterogeneity")
    return [
        TextColumn((title, name) if name else (title,), cells, once=True)
        for name, cells in found.items()
    ]

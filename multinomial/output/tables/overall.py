"""Each term's one p-value, for all outcomes."""

from multinomial.inference.joint import common_name
from multinomial.inference.model_tests import term_tests
from multinomial.output.entries import Place, ShownModel, TextColumn
from multinomial.output.names import Names, variable_names
from multinomial.output.notes import MARKS
from multinomial.output.numbers import p_text
from multinomial.output.tables.estimates import FootRow
from multinomial.output.terms import Group, term_group


def overall_p_values(
    models: list[ShownModel], names: Names, groups: list[Group]
) -> tuple[list[TextColumn], list[FootRow]]:
    """Return each term's p-value: in columns for a wide table, and in rows for a stacked one."""
    found = {model.name: _term_p_values(model, names) for model in models if model.has_errors}
    columns = [
        TextColumn(("Overall p", name) if name else ("Overall p",), cells, layout="wide")
        for name, cells in found.items()
    ]

    def row(label: str, group: Group | None, indented: bool = False) -> FootRow:
        cells = {name: own.get((group.key, None), "") for name, own in found.items() if group}
        return FootRow(label, cells, indented, is_test=True, layout="stacked")

    tested = [group for group in groups if any(row("", group).cells.values())]
    if len(groups) == 1:
        return columns, [row("Overall p", group) for group in tested]
    return columns, [row("Overall p", None), *(row(group.label, group, True) for group in tested)]


def _term_p_values(model: ShownModel, names: Names) -> dict[Place, str]:
    cells: dict[Place, str] = {}
    for fit in model.fits:
        spec, plain = fit.spec, variable_names(fit.spec)
        for term, test in zip(spec.design.terms, term_tests(fit, None).values(), strict=True):
            model.overall_test = common_name([test.name, model.overall_test])
            text = p_text(test.p_value)
            key = term_group(spec, term, plain, names)[0].key
            cells[key, None] = (
                text + MARKS["few clusters"].cell * test.few_clusters if text else "–"
            )
    return cells

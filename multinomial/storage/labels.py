"""The labels that a stored fit leaves out, because they may be names and it doesn't need them.

A factor of the design needs its levels. A text column that is only compared, tested for missing
values or parsed doesn't: each row's result depends on its own label.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from multinomial.data.sample import Specification
from multinomial.formula import operators
from multinomial.formula.callers import UserFunction
from multinomial.formula.labels import are_distinct
from multinomial.formula.nodes import Apply, Column, Node
from multinomial.formula.values import Factor, Value, as_factor, match_levels
from multinomial.storage.rows import FEW_LABELS, RecordOfRows, with_selection


def without_private_labels(
    spec: Specification, record: RecordOfRows
) -> tuple[Specification, RecordOfRows]:
    """Drop the levels that aren't needed. A pickle's rows keep only their own labels."""
    private = _private_columns(spec) & spec.templates.keys()
    bare = {name: replace(as_factor(spec.templates[name]), levels=()) for name in private}
    spec = replace(spec, templates=spec.templates | bare)
    if record.private_subset:
        spec = with_selection(spec, replace(spec.recipe.selection, subset=None))
    if (table := record.values) is not None:
        pruned = {name: _pruned(as_factor(table.columns[name])) for name in private}
        record = replace(record, values=replace(table, columns=table.columns | pruned))
    return spec, record


def revealing_functions(spec: Specification) -> list[UserFunction]:
    """List the user's functions whose trial rows hold the levels that are left out."""
    private = _private_columns(spec)
    return [
        user.function
        for column, user, _ in _all_uses(spec)
        if column in private and user is not None and isinstance(user.function, UserFunction)
    ]


def _pruned(factor: Factor) -> Factor:
    used = np.isin(np.arange(len(factor.levels)), factor.codes)
    return factor.recoded(np.cumsum(used) - 1, (factor.levels[at] for at in np.flatnonzero(used)))


def _private_columns(spec: Specification) -> set[str]:
    private, needed = set(), set()
    for column, user, place in _all_uses(spec):
        # On Dask, a function may choose rows by a column that has no template.
        trial = getattr(user.function, "trial", ()) if user is not None else ()
        template = trial[place] if trial else spec.templates.get(column)
        if isinstance(template, Factor) and _goes_by_label(user, column, template, spec):
            private.add(column)
        else:
            needed.add(column)
    return private - needed


def _all_uses(spec: Specification) -> Iterator[tuple[str, Apply | None, int]]:
    selection = spec.recipe.selection
    for node in (*spec.nodes.values(), *selection.required.values(), selection.subset):
        yield from _uses(node, None, 0)
    yield from _uses(selection.counts, None, 0)


def _uses(
    node: Node | None, user: Apply | None, place: int
) -> Iterator[tuple[str, Apply | None, int]]:
    """Yield each column under a node, the operation that reads it, and its place there."""
    if isinstance(node, Column):
        yield node.name, user, place
    for at, operand in enumerate(node.operands if isinstance(node, Apply) else ()):
        yield from _uses(operand, node, at)  # type: ignore[arg-type]


def _goes_by_label(user: Apply | None, column: str, template: Factor, spec: Specification) -> bool:
    """Say whether an operation can do without a column's levels."""
    if user is None or not are_distinct(template.levels):
        return False
    function = user.function
    groups = [spec.outside.get(name) for name in spec.recipe.groups.label_columns]
    # A few labels are kept, so that a mistyped one is refused in new data.
    identifies = len(template.levels) > FEW_LABELS or column in groups
    if isinstance(function, UserFunction):
        return not function.trial or (identifies and _ignores_order_of_levels(function))
    if function is operators.chain:
        return identifies and set(user.state[0]) <= {"==", "!="}
    if function is operators.is_in:
        return identifies
    if function is operators.as_numeric:
        return not template.declared
    return function in (operators.is_na, operators.as_date)


def _ignores_order_of_levels(function: UserFunction) -> bool:
    """Say whether a function reads labels, and not a Categorical's codes."""

    def reversed_levels(value: Value) -> Value:
        return match_levels(value, value.levels[::-1])[0] if isinstance(value, Factor) else value

    if not any(getattr(value, "declared", False) for value in function.trial):
        return True
    return replace(function, trial=tuple(map(reversed_levels, function.trial))).passes_trial

"""From compiled variables to a sample: the classes, levels and codings that have rows."""

from collections.abc import Mapping
from typing import Any

from multinomial import limits
from multinomial.data.counting import RowCounts, count_rows
from multinomial.data.outcome import all_classes, is_counts, outcome_variable, recoding
from multinomial.data.recipe import Offset, Recipe
from multinomial.data.sample import Sample, class_number
from multinomial.data.selection import Selection
from multinomial.data.survey import Groups
from multinomial.errors import MultinomialError, counted, listing
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.contrasts import Coding, coding_for, dummies
from multinomial.formula.design import Design, Variable
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import Node, columns_of
from multinomial.formula.source import Source
from multinomial.formula.terms import Formula
from multinomial.formula.tree import text_of
from multinomial.formula.values import Factor, Logical, Matrix, as_factor, numbers

_ONE_COLUMN = Coding(("",))


def assemble_sample(
    compiler: Compiler,
    formula: Formula,
    outcome: Node,
    nodes: dict[str, Node],
    selection: Selection,
    groups: Groups,
    contrasts: dict[str, Any],
    baseline: Any,
) -> Sample:
    source, response = compiler.source, text_of(formula.response)
    templates = {text: compiler.summaries.template(node) for text, node in nodes.items()}
    outcome_template = compiler.summaries.template(outcome)
    labels = all_classes(outcome_template, response)
    factors = {text for text in formula.variables if isinstance(templates[text], Factor | Logical)}
    counted_rows = count_rows(source, selection, response, {response: outcome, **nodes}, factors)
    classes = outcome_variable(response, outcome, labels, counted_rows.class_totals)
    assert classes.levels is not None

    variables = {
        text: _variable(text, nodes[text], templates[text], counted_rows, contrasts)
        for text in formula.variables
    }
    offsets = {text_of(each): nodes[text_of(each)] for each in formula.offsets}
    for text in offsets:
        _check_offset(text, templates[text], classes.levels)
    first = class_number(baseline, classes.levels)
    present = counted_rows.class_totals > 0
    # Sampling weights are scaled to a mean of 1, so that their unit has no effect.
    scale = (
        counted_rows.dropped.kept / counted_rows.class_totals.sum()
        if groups.sampling_weights
        else 1.0
    )
    recipe = Recipe(
        Design.of(formula, variables),
        Offset(tuple(offsets.values()), len(classes.levels), int(first == 0)),
        classes,
        present if is_counts(outcome_template) else None,
        selection,
        groups,
        float(scale),
    )
    everything = {
        text: as_factor(templates[text]).levels for text in formula.variables if text in factors
    }
    counts = {response: counted_rows.class_totals, **counted_rows.level_counts}
    empty = {
        text: [level for level, count in zip(levels, counts[text], strict=True) if not count]
        for text, levels in {response: labels, **everything}.items()
    }
    return Sample(
        formula,
        recipe,
        counted_rows.dropped,
        counted_rows.class_totals[present] * scale,
        {text: levels for text, levels in empty.items() if levels},
        contrasts,
        **columns_described(source, recipe),
        copies=source.copies,
        fractional_weights=counted_rows.fractional_weights and not groups.sampling_weights,
        source=source,
        rows=counted_rows.rows,
    )


def columns_described(source: Source, recipe: Recipe) -> dict[str, Any]:
    """Return what a specification keeps of the source's columns."""
    read = recipe.predictors + columns_of(
        recipe.outcome.node, *filter(None, [recipe.selection.weights])
    )
    stored = source.frame.attrs.get("labels") if source.in_memory else None
    labels = {str(k): v for k, v in stored.items()} if isinstance(stored, Mapping) else {}
    return {
        "templates": {name: source.template(name) for name in read},
        "outside": {name: name for name in recipe.columns if name not in source.places},
        "variable_labels": {
            k: v.strip() for k, v in labels.items() if k in source.places and isinstance(v, str)
        },
        "data_columns": tuple(source.places),
    }


def _variable(
    text: str, node: Node, template: Any, counted_rows: RowCounts, contrasts: dict[str, Any]
) -> Variable:
    if text not in counted_rows.level_counts:
        if text in contrasts:
            raise MultinomialError(
                f"{text} is numeric, so it takes no contrasts. Use factor({text})."
            )
        wide = isinstance(template, Matrix) and template.values.shape[0] > 1
        return Variable(text, node, Coding(template.suffixes) if wide else _ONE_COLUMN)
    factor, present = as_factor(template), counted_rows.level_counts[text] > 0
    levels = tuple(level for level, kept in zip(factor.levels, present, strict=True) if kept)
    if len(levels) == 1:
        # Like a constant number, it gets a column that the intercept aliases.
        return Variable(text, node, dummies(levels, None), levels, recoding(present))
    _check_levels(
        text,
        levels,
        factor.declared,
        max(counted_rows.dropped.kept, counted_rows.class_totals.sum()),
    )
    contrast = contrasts.get(
        text, contrasts.get("") if factor.contrast is None else factor.contrast
    )
    with naming(text):
        return Variable(
            text, node, coding_for(contrast, levels, factor.levels), levels, recoding(present)
        )


def _check_levels(text: str, levels: tuple[Any, ...], declared: bool, size: float) -> None:
    each = size / len(levels)
    sparse = (len(levels) > 1000 and each < 10) or (len(levels) > 50 and each < 2 and not declared)
    if sparse or len(levels) > limits.LEVELS:
        raise MultinomialError(
            f"{text} looks like an identifier: it has {len(levels):,} levels in "
            f"{counted(size, 'row')} (the limit is {limits.LEVELS:,}, and each needs rows). "
            f'Take it out of the formula, as in ". - {text}", or pass it as cluster=.'
        )


def _check_offset(text: str, template: Any, classes: tuple[Any, ...]) -> None:
    n_classes, labels = len(classes), [label_text(label) for label in classes]
    width = len(template.values) if isinstance(template, Matrix) else 1
    if width == 1:
        with naming(text):
            numbers(template)
    elif any(
        name in labels and labels.index(name) != at
        for at, name in enumerate(template.suffixes)
        if not name.isdigit()
    ):
        raise MultinomialError(
            f"The columns of {text} are named after classes, but go by position. Put them in the "
            f"order {listing(labels)}."
        )
    if width not in (1, n_classes):
        raise offset_needs_classes(text, width, n_classes)


def offset_needs_classes(text: str, width: int, n_classes: int) -> MultinomialError:
    return MultinomialError(
        f"{text} has {counted(width, 'column')}, but it needs one for each of the "
        f"{n_classes} classes, as in offset(cbind(0, a, b))."
    )

"""Two-class samples cut from a sample of many classes, with the same design."""

from dataclasses import replace
from typing import Any

import numpy as np

from multinomial.data.counting import count_rows
from multinomial.data.outcome import outcome_variable
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.formula.nodes import Apply, operation
from multinomial.formula.values import Logical, Matrix, Value, as_factor, is_missing, numbers
from multinomial.numerics import Array


@operation
def two_sides(outcome: Value, sides: Array, labels: tuple[Any, Any]) -> Value:
    if isinstance(outcome, Matrix):
        counts = (sides == np.array([[0], [1]])) @ outcome.values
        return Matrix(counts, tuple(map(str, labels)))
    return as_factor(outcome).recoded(sides, labels)


@operation
def takes_part(outcome: Value, merged: Value, *subset: Value) -> Logical:
    # A missing outcome stays in, to be counted as missing.
    wanted = is_missing(outcome) | ~is_missing(merged)
    return Logical((wanted & (numbers(subset[0]) == 1) if subset else wanted).astype(float))


def binary_sample(sample: Sample, sides: Array, labels: tuple[Any, Any]) -> Sample:
    """Put each class on side 0 or 1, or leave its rows out where `sides` has -1."""
    recipe = sample.recipe
    if recipe.offset.nodes:
        raise MultinomialError("A set of binary models takes no offset.")
    old, selection = recipe.outcome, recipe.selection
    own_sides = sides if old.recode is None else np.append(sides, -1)[old.recode]
    node = Apply(two_sides, (old.node,), (own_sides, labels))
    subset = () if selection.subset is None else (selection.subset,)
    selection = replace(
        selection,
        required={**selection.required, old.text: node},
        counts=None if selection.counts is None else node,
        subset=Apply(takes_part, (old.node, node, *subset)),
    )
    counted_rows = count_rows(sample.source, selection, old.text, {old.text: node}, set())
    sampled = recipe.groups.sampling_weights
    scale = float(counted_rows.dropped.kept / counted_rows.class_totals.sum()) if sampled else 1.0
    recipe = replace(
        recipe,
        offset=replace(recipe.offset, n_classes=2, single_class=1),
        outcome=outcome_variable(old.text, node, labels, counted_rows.class_totals),
        count_columns=None if recipe.count_columns is None else np.ones(2, bool),
        selection=selection,
        groups=recipe.groups.counted(sample.source, selection),
        weight_scale=scale,
    )
    return replace(
        sample,
        recipe=recipe,
        rows=counted_rows.rows,
        dropped=counted_rows.dropped,
        class_totals=counted_rows.class_totals * scale,
    )

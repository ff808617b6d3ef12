"""Samples to describe and not to fit: a plain frame's rows, and the rows that a fit left out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from multinomial.data.assembly import columns_described
from multinomial.data.build import with_weights_settled
from multinomial.data.counting import count_rows
from multinomial.data.groups import per_row, read_groups
from multinomial.data.options import DataOptions
from multinomial.data.recipe import Offset, Recipe
from multinomial.data.sample import FITTED, Sample
from multinomial.data.selection import Selection, both_true
from multinomial.data.sources.imputed import check_not_stacked
from multinomial.data.subsets import compile_subset
from multinomial.errors import MultinomialError
from multinomial.formula.compiler import Compiler
from multinomial.formula.contrasts import Coding
from multinomial.formula.design import Design, Variable
from multinomial.formula.nodes import Apply, Column, Node
from multinomial.formula.source import Source
from multinomial.formula.terms import Formula
from multinomial.formula.values import Factor, Logical, Value, is_missing, length

_ALL = "(all)"
_FITTED_LEVELS = ("Included", "Left out")


def _one_class(value: Value) -> Factor:
    return Factor(np.zeros(length(value), np.int8), (_ALL,))


def everyone(column: str) -> Variable:
    """Put all rows in one group. Any column will do: it only gives the number of rows."""
    return Variable(_ALL, Apply(_one_class, (Column(column),)), Coding(()), (_ALL,))


def frame_sample(
    source: Source, column: str, scope: Mapping[str, Any], options: DataOptions
) -> Sample:
    """Return a frame's rows and design, as the sample of a model with one class and no terms."""
    options = with_weights_settled(source, options)
    if source.in_memory and not len(source.frame):
        raise MultinomialError("The data have no rows.")
    compiler, outcome = Compiler(source, scope), everyone(column)
    role = "weights" if options.sampling_weights is None else "sampling_weights"
    selection = Selection(
        {_ALL: outcome.node},
        None,
        compile_subset(compiler, options.subset),
        per_row(compiler, role, getattr(options, role)),
        role,
    )
    groups = read_groups(compiler, selection, options, {})
    counts = count_rows(source, selection, _ALL, selection.required, set())
    if counts.fractional_weights and role == "weights":
        raise MultinomialError(
            "weights counts how many times each row occurred, but some are fractions. If they are "
            "survey or propensity weights, pass them as sampling_weights=."
        )
    formula = Formula.parse(f"`{_ALL}` ~ 1", [])
    design, groups = Design.of(formula, {}), groups.counted(source, selection)
    recipe = Recipe(design, Offset((), 1, 0), outcome, None, selection, groups, 1.0)
    sample = Sample(
        formula,
        recipe,
        counts.dropped,
        counts.class_totals,
        empty_levels={},
        contrasts={},
        **columns_described(source, recipe),
        copies=source.copies,
        source=source,
        rows=counts.rows,
    )
    if options.imputations is None:
        check_not_stacked(sample)
    return sample


def _fitted_or_not(*values: Value) -> Factor:
    incomplete = np.any([is_missing(value) for value in values], axis=0)
    return Factor(incomplete.astype(np.int8), _FITTED_LEVELS)


def _known(*values: Value) -> Logical:
    return Logical(1.0 - _fitted_or_not(*values).codes)


def with_rows_left_out(sample: Sample) -> Sample:
    """Add the rows of the subset that have missing values. The classes become those two kinds.

    A row with no weight, cluster or stratum can't be placed in the design, and stays out.
    """
    recipe, source, old = sample.recipe, sample.source, sample.recipe.selection
    if not sample.dropped.missing:
        raise MultinomialError("The fit left out no rows for missing values, so none can be shown.")
    if old.counts is not None:
        raise MultinomialError(f'by="{FITTED}" needs an outcome of classes, not of counts.')
    if FITTED in old.columns or (sample.is_local and source.origin is not None):
        raise MultinomialError(
            f'by="{FITTED}" needs the rows that were left out, which a refit or a stored fit no '
            "longer has. Fit the model afresh with multinom()."
        )
    subset: Node | None = old.subset
    if needed := [*filter(None, [old.weights]), *map(Column, recipe.groups.columns)]:
        placed = Apply(_known, tuple(needed))
        subset = placed if subset is None else Apply(both_true, (subset, placed))
    node = Apply(_fitted_or_not, tuple(old.required.values()))
    selection = replace(old, required={FITTED: node}, subset=subset)
    counts = count_rows(source, selection, FITTED, selection.required, set())
    if not counts.class_totals.all():
        raise MultinomialError("No row that was left out has a weight and a place in the design.")
    recipe = replace(
        recipe,
        outcome=Variable(FITTED, node, Coding(()), _FITTED_LEVELS),
        offset=Offset((), len(_FITTED_LEVELS), 0),
        selection=selection,
        groups=recipe.groups.counted(source, selection),
    )
    return replace(
        sample,
        recipe=recipe,
        dropped=counts.dropped,
        class_totals=counts.class_totals * recipe.weight_scale,
        fractional_weights=counts.fractional_weights and not recipe.groups.sampling_weights,
        rows=counts.rows,
    )

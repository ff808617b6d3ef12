"""Building a sample: from the formula and the model's keywords to compiled variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from multinomial.data.groups import CLUSTER, STRATA, Groups
from multinomial.data.outcome import (
    compile_outcome,
    is_counts,
)
from multinomial.data.sample import Sample
from multinomial.data.selection import Dropped, Selection
from multinomial.data.settle import settle
from multinomial.errors import MultinomialError, check_choice, counted, listing, unknown, warn
from multinomial.formula.compiler import Compiler
from multinomial.formula.contrasts import contrast_name, own_contrast
from multinomial.formula.nodes import Column, Node
from multinomial.formula.parser import parse_expression
from multinomial.formula.reading import is_dask
from multinomial.formula.source import LocalSource, Source
from multinomial.formula.terms import Formula
from multinomial.formula.tree import Expression, Name, name_text, text_of


@dataclass(frozen=True)
class ModelOptions:
    """The keywords of the model step, as the user gave them."""

    baseline: Any = None
    weights: Any = None
    sampling_weights: Any = None
    cluster: Any = None
    strata: Any = None
    subset: Any = None
    missing: str = "drop"
    contrasts: Any = None

    def other_columns(self, source: Source) -> list[str]:
        """List the columns that `.` may stand for."""
        given = (self.weights, self.sampling_weights, self.cluster, self.strata, self.subset)
        taken = {str(name) for name in given if isinstance(name, str | int)}
        return [name for name in source.places if name not in taken]


def source_for(data: Any) -> Source:
    if is_dask(data):
        from multinomial.data.cluster import DaskSource

        return DaskSource(data)
    return LocalSource(data)


def build_sample(
    source: Source,
    formula: Formula,
    scope: Mapping[str, Any],
    options: ModelOptions,
    other_outcomes: Sequence[Expression] = (),
) -> Sample:
    """Build the sample of a first fit. Its rows must also have any `other_outcomes`."""
    check_choice("missing", options.missing, ["drop", "raise"])
    if options.weights is not None and options.sampling_weights is not None:
        raise MultinomialError(
            "Give weights (how many times each row occurred) or sampling_weights (from a "
            "survey design), not both."
        )
    if isinstance(source, LocalSource):
        if not len(source.frame):
            raise MultinomialError("The data have no rows.")
        plain = (formula.response, *formula.variables.values())
        source.read_ahead(each.name for each in plain if isinstance(each, Name))
    compiler = Compiler(source, scope)
    outcome = compile_outcome(compiler, formula.response)
    others = {text_of(each): compile_outcome(compiler, each) for each in other_outcomes}
    nodes = _compile(compiler, formula, {})
    counts = outcome if is_counts(compiler.learner.template(outcome)) else None
    role = "weights" if options.sampling_weights is None else "sampling_weights"
    if counts is not None and options.sampling_weights is not None:
        raise MultinomialError("sampling_weights needs one row per respondent, not counts.")
    given = getattr(options, role)
    selection = Selection(
        {text_of(formula.response): outcome, **others, **nodes},
        counts,
        _subset(compiler, options.subset),
        _per_row(compiler, role, given),
        f"{role} {given!r}" if isinstance(given, str) else role,
    )
    for name, groups in ((CLUSTER, options.cluster), (STRATA, options.strata)):
        if groups is not None:
            source.adopt_groups(name, _column_name(compiler, groups) or groups)
    design = Groups(options.cluster is not None, options.strata is not None, role != "weights")
    contrasts = _contrasts(options.contrasts, formula)
    sample = settle(
        compiler, formula, outcome, nodes, selection, design, contrasts, options.baseline
    )
    _report_missing(sample.dropped, options.missing)
    return replace(sample, recipe=replace(sample.recipe, groups=design.counted(source, selection)))


def rebuild_sample(first: Sample, formula: Formula, scope: Mapping[str, Any]) -> Sample:
    """Build the sample for another formula, on the same rows."""
    compiler, recipe = Compiler(first.source, scope), first.recipe
    known = {text: variable.node for text, variable in recipe.design.variables.items()}
    known |= recipe.selection.required
    outcome = known.get(text_of(formula.response)) or compile_outcome(compiler, formula.response)
    nodes = _compile(compiler, formula, known)
    single = first.classes[1 - recipe.offset.single_class] if len(first.classes) == 2 else None
    baseline = single if formula.response == first.formula.response else None
    return settle(
        compiler,
        formula,
        outcome,
        nodes,
        recipe.selection,
        recipe.groups,
        first.contrasts,
        baseline,
    )


def _compile(compiler: Compiler, formula: Formula, known: dict[str, Node]) -> dict[str, Node]:
    for expression in formula.removed:
        # A misspelt "- x" would otherwise leave x in the model.
        if isinstance(expression, Name) and text_of(expression) not in known:
            compiler.check_known(expression.name)
    expressions = {**formula.variables, **{text_of(each): each for each in formula.offsets}}
    return {
        text: known.get(text) or compiler.variable(expression)
        for text, expression in expressions.items()
    }


def _column_name(compiler: Compiler, given: Any) -> str | None:
    if pd.api.types.is_list_like(given) or is_dask(given):
        return None
    if str(given) not in compiler.source.places:
        raise compiler.unknown_column(str(given))
    return str(given)


def _per_row(compiler: Compiler, role: str, given: Any) -> Node | None:
    if given is None:
        return None
    name = _column_name(compiler, given)
    if name is None:
        name = f"({role})"
        compiler.source.adopt(name, given)
    return Column(name)


def _subset(compiler: Compiler, given: Any) -> Node | None:
    if isinstance(given, str) and given not in compiler.source.places:
        return compiler.variable(parse_expression(given, "subset"))
    return _per_row(compiler, "subset", given)


def _contrasts(given: Any, formula: Formula) -> dict[str, Any]:
    """Key the contrasts by variable. The key "" applies to every factor."""
    if isinstance(given, str) and contrast_name(given) is None:
        raise unknown("contrast", given, ["treatment", "sum", "helmert", "poly"])
    if given is None or isinstance(given, str):
        return {} if given is None else {"": given}
    if not isinstance(given, Mapping):
        raise MultinomialError('contrasts must be a dict, such as {"ses": "sum"}, or a name.')
    keyed = {}
    for name, contrast in given.items():
        text = str(name) if str(name) in formula.variables else name_text(str(name))
        if text not in formula.variables:
            raise unknown("variable in contrasts", name, formula.variables)
        keyed[text] = own_contrast(contrast)
    return keyed


def _report_missing(dropped: Dropped, missing: str) -> None:
    if dropped.missing and missing == "raise":
        where = listing(f"{name} ({count:,})" for name, count in dropped.by_variable.items())
        raise MultinomialError(
            f'There are missing values in {where}. Fill them in, or use missing="drop".'
        )
    for text, count in dropped.undefined.items():
        warn(f"{text} has no value for {counted(count, 'row')} of data; they were dropped.")

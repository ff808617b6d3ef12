"""Building a sample: from the formula and the model's keywords to compiled variables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from multinomial.data.assembly import assemble_sample
from multinomial.data.loose import loose_frame
from multinomial.data.outcome import compile_outcome, is_counts
from multinomial.data.sample import Sample
from multinomial.data.selection import Dropped, Selection
from multinomial.data.sources.memory import LocalSource
from multinomial.data.subsets import compile_subset
from multinomial.data.survey import CLUSTER, STRATA, Groups
from multinomial.errors import MultinomialError, check_choice, counted, listing, unknown, warn
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.contrasts import contrast_name, own_contrast
from multinomial.formula.frames import is_dask
from multinomial.formula.labels import check_cell_errors, check_spelling
from multinomial.formula.nodes import Column, Node, columns_of
from multinomial.formula.parser import parse_formula
from multinomial.formula.source import Source
from multinomial.formula.terms import Formula
from multinomial.formula.tree import PICKS, Call, Expression, Name, name_text, parts_of, text_of
from multinomial.formula.values import as_factor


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
        taken = {_group_column(name) for name in given if isinstance(name, str | int)}
        return [name for name in source.places if name not in taken]


def _group_column(given: str | int) -> str:
    """Return the column that `id` or `factor(id)` names."""
    return re.sub(r"^factor\(`?(.*?)`?\)$", r"\1", str(given))


def read_formula(
    formula: str, data: Any, scope: Mapping[str, Any], options: ModelOptions
) -> tuple[Source, Formula]:
    """Open the data, and expand the formula on their columns."""
    source = source_for(loose_frame(formula, scope) if data is None else data)
    columns, response = options.other_columns(source), parse_formula(formula)[0]
    if isinstance(response, Call) and any(
        isinstance(part, Call) and part.function in PICKS for part in parts_of(response)
    ):
        # `d[, 4] ~ .` must leave out the outcome's column, which it doesn't name.
        read = columns_of(Compiler(source, scope).variable(response))
        columns = [name for name in columns if name not in read]
    return source, Formula.parse(formula, columns)


def source_for(data: Any) -> Source:
    if is_dask(data):
        from multinomial.data.sources.dask import DaskSource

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
    nodes = compile_variables(compiler, formula, {})
    counts = outcome if is_counts(compiler.summaries.template(outcome)) else None
    role = "weights" if options.sampling_weights is None else "sampling_weights"
    if counts is not None and options.sampling_weights is not None:
        raise MultinomialError("sampling_weights needs one row per respondent, not counts.")
    given = getattr(options, role)
    selection = Selection(
        {text_of(formula.response): outcome, **others, **nodes},
        counts,
        compile_subset(compiler, options.subset),
        _per_row(compiler, role, given),
        f"{role} {given!r}" if isinstance(given, str) else role,
    )
    for name, groups in ((CLUSTER, options.cluster), (STRATA, options.strata)):
        if groups is not None:
            _adopt_groups(compiler, name, groups)
    design = Groups(options.cluster is not None, options.strata is not None, role != "weights")
    contrasts = _contrasts(options.contrasts, formula)
    sample = assemble_sample(
        compiler, formula, outcome, nodes, selection, design, contrasts, options.baseline
    )
    _report_missing(sample.dropped, options.missing)
    given_as = {f"({role})": given, CLUSTER: options.cluster, STRATA: options.strata}
    outside = {name: _name_of(given_as.get(name), name) for name in sample.outside}
    recipe = replace(sample.recipe, groups=design.counted(source, selection))
    return replace(sample, recipe=recipe, outside=outside)


def _name_of(given: Any, role: str) -> str:
    """Return the column in which to look for these values when the data are given again."""
    name = _group_column(given) if isinstance(given, str | int) else getattr(given, "name", None)
    return (
        role.removeprefix("(").removesuffix(")")
        if name is None and role.startswith("(")
        else str(name or role)
    )


def _adopt_groups(compiler: Compiler, role: str, given: Any) -> None:
    """Read clusters or strata, by the same rule for labels as a predictor's."""
    shown, source = role.strip("()"), compiler.source
    wrapped = isinstance(given, str) and given not in source.places
    name = _column_name(compiler, _group_column(given) if wrapped else given)
    with naming(f"{shown} {name!r}" if name else shown):
        source.adopt_groups(role, name or given)
    labels = as_factor(source.template(role))
    if not labels.declared and not wrapped:
        way_out = f'If they are meant, write {shown}="factor({name or "x"})" or use a Categorical.'
        check_cell_errors(f"The {shown} column", labels.levels)
        check_spelling(f"The {shown} column", labels.levels, way_out)


def with_clusters(first: Sample, clusters: Any) -> Sample:
    """Return the same sample, with clusters."""
    if first.recipe.groups.clustered:
        raise MultinomialError("The clusters are given twice: as cluster= and in cov_kwds.")
    source = first.source.forked()
    _adopt_groups(Compiler(source, {}), CLUSTER, clusters)
    groups = replace(first.recipe.groups, clustered=True).counted(source, first.recipe.selection)
    outside = first.outside | {CLUSTER: _name_of(clusters, CLUSTER)}
    return replace(
        first, source=source, recipe=replace(first.recipe, groups=groups), outside=outside
    )


def compile_variables(
    compiler: Compiler, formula: Formula, known: dict[str, Node]
) -> dict[str, Node]:
    for expression in formula.removed:
        # A misspelt "- x" would otherwise leave x in the model.
        if isinstance(expression, Name) and text_of(expression) not in known:
            compiler.check_known(expression.name)
    return {
        text: known.get(text) or compiler.variable(expression)
        for text, expression in formula.expressions.items()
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

"""Building a sample: from the formula and the model's keywords to compiled variables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from multinomial.data.assembly import assemble_sample
from multinomial.data.groups import given_name, inner_labels, per_row, read_groups
from multinomial.data.options import DataOptions
from multinomial.data.outcome import compile_outcome, is_counts
from multinomial.data.sample import Sample
from multinomial.data.selection import Dropped, Selection, both_true
from multinomial.data.sources.imputed import check_not_stacked, imputed_source, is_imputed
from multinomial.data.sources.memory import LocalSource
from multinomial.data.subsets import compile_subset
from multinomial.data.survey import CASE, CLUSTER, STRATA
from multinomial.data.suspect_values import check_suspect_values
from multinomial.errors import MultinomialError, check_choice, counted, listing, unknown, warn
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.contrasts import contrast_name, own_contrast
from multinomial.formula.frames import is_dask
from multinomial.formula.nodes import Apply, Column, DataSummaries, Node, columns_of
from multinomial.formula.parser import parse_formula
from multinomial.formula.source import Source
from multinomial.formula.terms import Formula
from multinomial.formula.tree import (
    DOT,
    PICKS,
    Call,
    Expression,
    Name,
    name_text,
    parts_of,
    text_of,
)


def read_formula(
    formula: str, data: Any, scope: Mapping[str, Any], options: DataOptions
) -> tuple[Source, Formula]:
    """Open the data, and expand the formula on their columns."""
    source = source_for(loose_frame(formula, scope) if data is None else data, options.imputations)
    columns, response = options.other_columns(source), parse_formula(formula)[0]
    if isinstance(response, Call) and any(
        isinstance(part, Call) and part.function in PICKS for part in parts_of(response)
    ):
        # `d[, 4] ~ .` must leave out the outcome's column, which it doesn't name.
        read = columns_of(Compiler(source, scope).variable(response))
        columns = [name for name in columns if name not in read]
    return source, Formula.parse(formula, columns)


def source_for(data: Any, imputations: Any = None) -> Source:
    if is_imputed(data, imputations):
        return imputed_source(data, imputations)
    if is_dask(data):
        from multinomial.data.sources.dask import DaskSource

        return DaskSource(data)
    return LocalSource(data)


def build_sample(
    source: Source,
    formula: Formula,
    scope: Mapping[str, Any],
    options: DataOptions,
    other_outcomes: Sequence[Expression] = (),
    case: Any = None,
    available: Node | None = None,
    known: Mapping[str, Node] | None = None,
) -> Sample:
    """Build the sample of a first fit. Its rows must also have any `other_outcomes`.

    A choice model's rows must have a `case`, and be `available`. Some variables may be `known`
    from an earlier fit, and so may a keyword's value, as a node.
    """
    check_choice("missing", options.missing, ["drop", "raise"])
    options = with_weights_settled(source, options)
    group = f"factor({formula.group})" if formula.is_group_factor else formula.group
    options, inner = inner_labels(options, group, source, case is not None)
    inner |= {} if case is None else {CASE: case}
    if isinstance(source, LocalSource):
        if not len(source.frame):
            raise MultinomialError("The data have no rows.")
        plain = (formula.response, *formula.variables.values())
        source.read_ahead(each.name for each in plain if isinstance(each, Name))
    compiler = Compiler(source, scope)
    subset = compile_subset(compiler, options.subset)
    if available is not None:
        subset = available if subset is None else Apply(both_true, (subset, available))
    # As in svyglm, a survey's transforms learn from its subpopulation.
    survey = any(
        each is not None for each in (options.sampling_weights, options.strata, options.fpc)
    )
    compiler.summaries = DataSummaries(source, subset if survey else None)
    known = dict(known or {})
    outcome = known.get(text_of(formula.response)) or compile_outcome(compiler, formula.response)
    others = {text_of(each): compile_outcome(compiler, each) for each in other_outcomes}
    nodes = compile_variables(compiler, formula, known)
    counts = outcome if is_counts(compiler.summaries.template(outcome)) else None
    role = "weights" if options.sampling_weights is None else "sampling_weights"
    if counts is not None and options.sampling_weights is not None:
        raise MultinomialError("sampling_weights needs one row per respondent, not counts.")
    given = getattr(options, role)
    selection = Selection(
        {text_of(formula.response): outcome, **others, **nodes},
        counts,
        subset,
        per_row(compiler, role, given),
        f"{role} {given!r}" if isinstance(given, str) else role,
    )
    design = read_groups(compiler, selection, options, inner)
    # A row with no group or case is dropped, as one with no predictor is.
    labels = {given_name(given, role): Column(role) for role, given in inner.items()}
    if formula.group is not None:
        labels[formula.group] = Column(design.group_column)
    selection = replace(selection, required=selection.required | labels) if labels else selection
    contrasts = _contrasts(options.contrasts, formula)
    sample = assemble_sample(
        compiler, formula, outcome, nodes, selection, design, contrasts, options.baseline
    )
    if options.imputations is None:
        check_not_stacked(sample)
    _report_missing(sample.dropped, options.missing)
    given_as = {f"({role})": given, CLUSTER: options.cluster, STRATA: options.strata, **inner}
    outside = {name: given_name(given_as.get(name), name) for name in sample.outside}
    check_suspect_values(sample, outside.values())
    recipe = replace(sample.recipe, groups=design.counted(source, selection))
    return replace(
        sample,
        recipe=recipe,
        outside=outside,
        imputations=options.imputations,
        domain=compiler.summaries.within,
    )


def with_weights_settled(source: Source, options: DataOptions) -> DataOptions:
    """Refuse to pass over the weights that a file declares. `weights=False` says to."""
    if options.weights is False:
        return replace(options, weights=None)
    if options.weights is not None and options.sampling_weights is not None:
        raise MultinomialError(
            "Give weights (how many times each row occurred) or sampling_weights (from a "
            "survey design), not both."
        )
    declared = source.frame.attrs.get("weights") if source.in_memory else None
    given = options.weights is not None or options.sampling_weights is not None
    if isinstance(declared, str) and not given:
        raise MultinomialError(
            f"The file says that its rows are weighted by {declared!r}. Pass "
            f'weights="{declared}" if that counts repeated rows, sampling_weights="{declared}" if '
            "it is a survey's weight, or weights=False for none."
            + " That column has since been dropped or renamed."
            * (declared not in source.places)
        )
    return options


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


def loose_frame(formula: str, scope: Mapping[str, Any]) -> pd.DataFrame:
    """Gather the columns that `d$x` picks, on the rows of the outcome.

    Other vectors join the frame when the formula is compiled, as they do beside any data.
    """
    left, right = parse_formula(formula)
    outcome = [] if left is None else list(parts_of(left))
    parts = [*outcome, *parts_of(right)]
    if DOT in parts:
        raise MultinomialError("A formula with . needs data, whose columns the . stands for.")
    compiler = Compiler(LocalSource(pd.DataFrame()), scope)
    found: dict[Any, Any] = {}
    for part in parts:
        if isinstance(part, Call) and part.function in PICKS:
            with naming(text_of(part)):
                found[part] = compiler.picked_values(part)
        elif isinstance(part, Name) and not part.quoted:
            found[part] = scope.get(part.name)
    vectors = (found.get(part) for part in outcome)
    first = next((each for each in vectors if pd.api.types.is_list_like(each)), None)
    if first is None:
        raise MultinomialError(
            "There are no data, and the outcome is not a variable of yours. Pass the data frame."
        )
    plain = isinstance(first, pd.Series | pd.DataFrame)
    frame = pd.DataFrame(index=first.index if plain else range(len(first)))
    for part, values in reversed(found.items()):
        name = getattr(values, "name", None)
        free = name is not None and found.get(Name(str(name))) is None
        if isinstance(part, Call) and free and values.index.equals(frame.index):
            frame[name] = values.array
    return frame

"""The sample for another formula on a fit's rows.

The user's names that a refit spells out take their present values. The variables that it
inherits through `.` keep the values that they had.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from multinomial.data.assembly import assemble_sample
from multinomial.data.build import compile_variables
from multinomial.data.groups import regrouped
from multinomial.data.outcome import compile_outcome
from multinomial.data.replicate_weights import df_and_unit
from multinomial.data.sample import Sample
from multinomial.data.selection import both_true
from multinomial.data.sources.memory import LocalSource
from multinomial.data.suspect_values import check_suspect_values
from multinomial.errors import MultinomialError
from multinomial.formula.compiler import Compiler
from multinomial.formula.digests import MODULUS, digest
from multinomial.formula.labels import label_key
from multinomial.formula.nodes import Apply, DataSummaries, Node, columns_of, evaluate
from multinomial.formula.source import Source, tables
from multinomial.formula.terms import Formula
from multinomial.formula.tree import Call, names_in, parts_of, text_of


def rebuild_sample(
    first: Sample,
    formula: Formula,
    scope: Mapping[str, Any],
    nested: bool = False,
    earlier: Mapping[str, Node] | None = None,
) -> Sample:
    """Build the sample. If it must be `nested` with the first, no variable may change.

    `earlier` has variables of an earlier fit to the same rows, which may come back.
    """
    old = {**(earlier or {}), **first.nodes}
    domain = first.domain
    first = first.on_fixed_rows()
    if formula.group != first.formula.group:
        first = regrouped(first, formula.group)
    recipe, response = first.recipe, text_of(formula.response)
    compiler = Compiler(first.source.forked(), scope)
    compiler.summaries = DataSummaries(compiler.source, domain)
    _check_columns_unchanged(formula, first)
    stale = _using_written_names(formula, first.source, scope)
    known = {text: node for text, node in old.items() if text not in stale}
    outcome = known.get(response) or compile_outcome(compiler, formula.response)
    nodes = compile_variables(compiler, formula, known)
    for text in stale & first.nodes.keys() & nodes.keys():
        may_change = not nested and text in formula.written
        if not may_change and _values(first.source, old[text]) != _values(
            compiler.source, nodes[text]
        ):
            raise MultinomialError(
                f"{text} has changed since the fit, but the new model inherits it. Fit afresh, "
                "or give the new values another name."
            )
    sample = assemble_sample(
        compiler, formula, outcome, nodes, recipe.selection, recipe.groups, first.contrasts, None
    )
    outside = {name: first.outside.get(name, name) for name in sample.outside}
    sample = replace(
        sample,
        dropped=first.dropped,
        domain=domain,
        imputations=first.imputations,
        outside=outside,
        variable_labels=first.variable_labels,
        data_columns=first.data_columns,
    )
    check_suspect_values(sample, outside.values())
    return with_offsets_kept(first, sample) if formula.offsets else sample


def subgroup_sample(
    first: Sample, formula: Formula, nodes: dict[str, Node], inside: Node
) -> Sample:
    """Build a sample of the fitted rows where `inside` is true. A survey keeps its whole design."""
    first = first.on_fixed_rows()
    source, recipe, groups = first.source, first.recipe, first.recipe.groups
    if recipe.selection.subset is not None:
        inside = Apply(both_true, (recipe.selection.subset, inside))
    selection, compiler = replace(recipe.selection, subset=inside), Compiler(source, {})
    nodes = compile_variables(compiler, formula, first.nodes | nodes)
    sample = assemble_sample(
        compiler, formula, recipe.outcome.node, nodes, selection, groups, first.contrasts, None
    )
    if groups.replicates is not None:
        df = df_and_unit(source, selection, list(groups.replicates.columns))[0]
        groups = replace(groups, replicates=replace(groups.replicates, df=df))
    sample = replace(sample, recipe=replace(sample.recipe, groups=groups.within(source, selection)))
    return with_offsets_kept(first, sample) if formula.offsets else sample


def _check_columns_unchanged(formula: Formula, first: Sample) -> None:
    """Refuse a new variable whose column the user has since changed: which one is meant?

    If the fit's own columns have changed too, that frame is other data now, and is ignored.
    """
    source = first.source
    if not isinstance(source, LocalSource):
        return
    written = (formula.expressions[text] for text in formula.written & formula.expressions.keys())
    stale = [name for each in written for name in names_in(each) if source.is_stale(name)]
    if stale and not any(source.is_stale(name) for name in first.templates if name not in stale):
        raise MultinomialError(
            f"Column {stale[0]!r} has been added to your data frame, or changed, since the fit "
            "copied it. To use it as it is now, pass the frame as data=."
        )


def _using_written_names(formula: Formula, source: Source, scope: Mapping[str, Any]) -> set[str]:
    """List the variables that share one of the user's names with a variable spelt out."""
    if not formula.written:
        return set()
    expressions = {text_of(formula.response): formula.response, **formula.expressions}
    own = {
        text: {n for n in names_in(each, functions=True) if n in scope}
        - (source.places.keys() - {p.function for p in parts_of(each) if isinstance(p, Call)})
        for text, each in expressions.items()
    }
    written = set().union(*(own[text] for text in formula.written & own.keys()))
    return {text for text, names in own.items() if names & written}


def _values(source: Source, node: Node) -> int:
    parts = tables(source, columns_of(node))
    return parts.sum(lambda table: digest([evaluate(node, table)], table.n_rows)) % MODULUS


def with_offsets_kept(first: Sample, sample: Sample) -> Sample:
    """Leave each offset with the class that it belonged to."""
    old, new = ([label_key(label) for label in each.classes] for each in (first, sample))
    offset = sample.recipe.offset
    if old != new and set(old) == set(new) and max(sample.offset_widths().values()) > 1:
        raise MultinomialError(
            "The outcome's classes are in a new order, so the offset's columns would move to "
            "other classes. Fit the model afresh, or use relevel() on the fit."
        )
    if len(old) == 2 and set(old) == set(new):
        offset = replace(offset, single_class=new.index(old[first.recipe.offset.single_class]))
    return replace(sample, recipe=replace(sample.recipe, offset=offset))


def kept_baseline(first: Sample, baseline: int, sample: Sample) -> int:
    """Find a fit's baseline in a refit, unless the new outcome itself chooses another."""
    response = sample.formula.response
    calls = [part for part in parts_of(response) if isinstance(part, Call)]
    chooses = any(call.function == "relevel" or len(call.arguments) > 1 for call in calls)
    keys, key = [label_key(label) for label in sample.classes], label_key(first.classes[baseline])
    changed = response != first.formula.response
    return keys.index(key) if key in keys and not (changed and chooses) else 0

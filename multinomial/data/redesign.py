"""A fit's sample again, with other keywords for its rows or its design."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from multinomial.data.build import build_sample
from multinomial.data.cases import CaseRecipe, with_whole_cases
from multinomial.data.options import DataOptions
from multinomial.data.rebuild import with_offsets_kept
from multinomial.data.sample import Sample
from multinomial.data.sources.memory import LocalSource
from multinomial.data.subsets import compile_subset
from multinomial.data.survey import CASE, CLUSTER, GROUP, STRATA
from multinomial.errors import MultinomialError
from multinomial.formula.compiler import Compiler
from multinomial.formula.nodes import Column
from multinomial.formula.tree import Name

DESIGN_KEYWORDS = tuple(
    each.name
    for each in fields(DataOptions)
    if each.name not in ("baseline", "contrasts", "imputations")
)


def _inherited(first: Sample, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords that would give a sample's design, less any that `changes` replace."""
    groups, weights = first.recipe.groups, first.recipe.selection.weights
    found: dict[str, Any] = {"weights": False, "fpc": groups.fpc, "imputations": first.imputations}
    if weights is not None and not changes.keys() & {"weights", "sampling_weights"}:
        found["sampling_weights" if groups.sampling_weights else "weights"] = weights
    if groups.clustered and (first.formula.group is None or GROUP in groups.inner):
        found["cluster"] = Column(CLUSTER)
    if groups.stratified and changes.get("strata", True) is not None:
        found |= {"strata": Column(STRATA), "lone_cluster": groups.lone_cluster}
    if (design := groups.replicates) is not None and "replicate_weights" not in changes:
        found |= {"replicate_weights": list(design.columns)} | design.keywords
    return found


def redesigned(first: Sample, changes: Mapping[str, Any], scope: Mapping[str, Any]) -> Sample:
    """Replace some keywords, and keep the rest. None takes one away.

    Variables keep what they learnt, such as knots. Only a new `subset` brings other rows.
    """
    if first.is_local and first.source.origin is not None:
        raise MultinomialError(
            f"Changing {next(iter(changes))} needs all the rows of the data, which a stored fit "
            "lacks. Pass them as data=."
        )
    if isinstance(first.source, LocalSource) and first.source.fitted_only:
        raise MultinomialError(
            f"Changing {next(iter(changes))} needs {first.source.fitted_only[0]} for all the rows "
            "of the data, and a pickle has it only for those that were fitted. Fit again."
        )
    recipe, chooses_rows = first.recipe, "subset" in changes
    fixed = first if chooses_rows else first.on_fixed_rows()
    kept: dict[str, Any] = {"subset": fixed.recipe.selection.subset} | _inherited(first, changes)
    options = DataOptions(**kept | dict(changes))
    source, others, offered = fixed.source.forked(), [], None
    if isinstance(recipe, CaseRecipe):
        others = [] if recipe.alternative is None else [Name(recipe.alternative.text, True)]
        if chooses_rows and first.dropped.unavailable and recipe.available is None:
            raise MultinomialError("A new subset needs a fit whose available= was given as text.")
        if chooses_rows:
            offered = compile_subset(Compiler(source, scope), recipe.available, "available")
    case = first.outside.get(CASE)
    sample = build_sample(source, first.formula, scope, options, others, case, offered, first.nodes)
    if case is not None:
        sample = with_whole_cases(sample, offered, scope, bool(others))
    if not chooses_rows and first.is_local:
        weightless = first.dropped.weightless + sample.dropped.weightless
        sample = replace(sample, dropped=replace(first.dropped, weightless=weightless))
    inherited = {n: own for n, own in first.outside.items() if sample.outside.get(n) == n}
    sample = replace(sample, contrasts=first.contrasts, outside=sample.outside | inherited)
    return with_offsets_kept(first, sample) if first.formula.offsets else sample

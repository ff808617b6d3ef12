"""From the keywords for clusters, strata and a survey's design to `Groups`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.options import DataOptions, group_column
from multinomial.data.replicate_weights import read_replicates
from multinomial.data.sample import Sample
from multinomial.data.selection import Selection
from multinomial.data.survey import CASE, CLUSTER, GROUP, LONE_CLUSTER, STRATA, Groups
from multinomial.errors import MultinomialError, check_choice
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.frames import is_dask
from multinomial.formula.functions import number
from multinomial.formula.labels import check_cell_errors, check_spelling
from multinomial.formula.nodes import Column, Node
from multinomial.formula.source import Source, tables
from multinomial.formula.values import as_factor


def column_name(compiler: Compiler, given: Any) -> str | None:
    """Return the column that a keyword names, or None if it has a value for each row."""
    if pd.api.types.is_list_like(given) or is_dask(given):
        return None
    if str(given) not in compiler.source.places:
        raise compiler.unknown_column(str(given))
    return str(given)


def per_row(compiler: Compiler, role: str, given: Any) -> Node | None:
    if given is None or isinstance(given, Node):
        return given
    name = column_name(compiler, given)
    if name is None:
        name = f"({role})"
        compiler.source.adopt(name, given)
    return Column(name)


def given_name(given: Any, role: str) -> str:
    """Return the column in which to look for these values when the data are given again."""
    name = group_column(given) if isinstance(given, str | int) else getattr(given, "name", None)
    return str(name) if name is not None else role[1:-1] if role.startswith("(") else role


def _check_random_intercepts(group: str, source: Source, has_survey: bool) -> None:
    if not source.in_memory:
        raise MultinomialError(
            "Random effects, nests and latent classes need data in memory, not a Dask frame. Use "
            "data.compute(), or cluster=."
        )
    if has_survey:
        raise MultinomialError(
            "Random effects can't go with sampling_weights, strata, fpc or replicate_weights. "
            f"For a survey, take out those of {group} and use cluster=."
        )


def inner_labels(
    options: DataOptions, group: str | None, source: Source, of_cases: bool
) -> tuple[DataOptions, dict[str, Any]]:
    """Make the groups of random intercepts the clusters, or else an inner column, by its role."""
    if group is None:
        return options, {}
    survey = (options.sampling_weights, options.strata, options.fpc, options.replicate_weights)
    _check_random_intercepts(group, source, not of_cases and any(e is not None for e in survey))
    if options.cluster is None:
        return replace(options, cluster=group), {}
    return options, {GROUP: group}


def regrouped(first: Sample, group: str | None) -> Sample:
    """Return the same rows with random intercepts for another column, or for none."""
    groups, source = first.recipe.groups, first.source.forked()
    if group is not None:
        _check_random_intercepts(group, source, groups.survey and CASE not in groups.inner)
    if groups.clustered and (first.formula.group is None or GROUP in groups.inner):
        inner = tuple(name for name in groups.inner if name != GROUP)
        if group is not None:
            _adopt_labels(Compiler(source, {}), GROUP, group)
            inner += (GROUP,)
        recipe = replace(first.recipe, groups=replace(groups, inner=inner))
        return replace(
            first, source=source, recipe=recipe, outside=first.outside | {GROUP: str(group)}
        )
    unclustered = replace(groups, clustered=False, keys=None, sampling=None)
    unclustered = unclustered.counted(source, first.recipe.selection)
    plain = replace(first, recipe=replace(first.recipe, groups=unclustered))
    return plain if group is None else with_clusters(plain, group)


def read_groups(
    compiler: Compiler, selection: Selection, options: DataOptions, inner: Mapping[str, Any]
) -> Groups:
    """Read the design's columns. The units are counted later, once the rows are known to be
    sound."""
    for role, given in ((CLUSTER, options.cluster), (STRATA, options.strata), *inner.items()):
        if given is not None and not isinstance(given, Node):
            _adopt_labels(compiler, role, given)
    check_choice("lone_cluster", options.lone_cluster, [None, *LONE_CLUSTER])
    if options.lone_cluster is not None and options.strata is None:
        raise MultinomialError(
            "lone_cluster is about strata with one cluster, so it needs strata=."
        )
    constant = (
        isinstance(options.fpc, int | float) and str(options.fpc) not in compiler.source.places
    )
    return Groups(
        options.cluster is not None,
        options.strata is not None,
        options.sampling_weights is not None,
        fpc=number(options.fpc) if constant else per_row(compiler, "fpc", options.fpc),
        lone_cluster=options.lone_cluster,
        replicates=read_replicates(compiler.source, selection, options),
        inner=tuple(inner),
    )


def _adopt_labels(compiler: Compiler, role: str, given: Any) -> None:
    """Read clusters or strata, by the same rule for labels as a predictor's."""
    shown, source = role.strip("()"), compiler.source
    wrapped = isinstance(given, str) and given not in source.places
    name = column_name(compiler, group_column(given) if wrapped else given)
    with naming(f"{shown} {name!r}" if name else shown):
        source.adopt_groups(role, name or given)
    labels = as_factor(source.template(role))
    if not labels.declared and not wrapped:
        way_out = (
            'If they are meant, make the column a Categorical, with .astype("category"). Where '
            f'{shown}= names it, {shown}="factor({name or "x"})" does the same.'
        )
        check_cell_errors(f"The {shown} column", labels.levels)
        check_spelling(f"The {shown} column", labels.levels, way_out)
    if source.copies > 1:
        codes = tables(source, [role]).sum(lambda table: as_factor(table.columns[role]).codes)
        if np.ptp(codes.reshape(source.copies, -1), axis=0).any():
            raise MultinomialError(
                f"The imputations differ in their {shown}. Are their rows in one order?"
            )


def with_clusters(first: Sample, clusters: Any) -> Sample:
    """Return the same sample, with clusters."""
    if first.recipe.groups.clustered or first.recipe.groups.replicates:
        raise MultinomialError("The model has its clusters already, so cov_kwds can't give others.")
    source, known = first.source.forked(), first.recipe.groups.sampling
    if known is not None:
        at_hand = replace(first.recipe.groups, fpc=None).counted(source, first.recipe.selection)
        if at_hand.sampling is None or at_hand.sampling.sizes.sum() < known.sizes.sum():
            raise MultinomialError(
                "A survey's clusters are counted in all its rows, which this model no longer has. "
                "Build it again, with cluster=."
            )
    _adopt_labels(Compiler(source, {}), CLUSTER, clusters)
    groups = replace(first.recipe.groups, clustered=True).counted(source, first.recipe.selection)
    outside = first.outside | {CLUSTER: given_name(clusters, CLUSTER)}
    return replace(
        first, source=source, recipe=replace(first.recipe, groups=groups), outside=outside
    )

"""One pass over the observations that averages each scenario within each subgroup."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial import limits
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.effects.averaging import (
    Averages,
    Inputs,
    Scenario,
    average,
    inputs_of,
    row_values,
    set_columns,
    summed,
    unsummed,
)
from multinomial.effects.markets import Market
from multinomial.errors import MultinomialError
from multinomial.fitting.refits import Reweighting
from multinomial.formula import factors
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.nodes import DataSummaries, Node, evaluate
from multinomial.formula.values import ColumnValues, Value, is_number, numbers, take
from multinomial.inference.analysis import Analysis
from multinomial.inference.quantities import POSITION, RowTerms
from multinomial.inference.statistics import estimability_of
from multinomial.numerics import Array
from multinomial.numerics.blocks import add


@dataclass(frozen=True)
class ByGroups:
    """The columns of `by`, as factors."""

    names: tuple[str, ...]
    nodes: tuple[Node, ...]
    levels: tuple[tuple[Any, ...], ...]
    # More columns for its sums to read.
    carried: tuple[str, ...] = ()

    @classmethod
    def of(cls, sample: Sample, names: list[str]) -> "ByGroups":
        summaries, nodes = DataSummaries(sample.source), []
        for name in names:
            if name not in sample.source.places and name not in sample.recipe.predictors:
                raise Compiler(sample.source, {}).unknown_column(name)
            with naming(f"by={name!r}"):
                nodes.append(
                    factors.factor(summaries, Compiler(sample.source, {}).column(name, True))
                )
        levels = tuple(summaries.template(node).levels for node in nodes)
        if math.prod(map(len, levels)) > limits.GRID_POINTS:
            raise MultinomialError(
                f"by makes more than the limit of {limits.GRID_POINTS:,} groups."
            )
        return cls(tuple(names), tuple(nodes), levels)

    def label(self, code: int) -> tuple[Any, ...]:
        places = np.unravel_index(code, [len(levels) for levels in self.levels])
        return tuple(levels[at] for levels, at in zip(self.levels, places, strict=True))

    def codes(self, chunk: Chunk) -> Array:
        """Return each observation's group."""
        for name, node in zip(self.names, self.nodes, strict=True):
            if ((column := evaluate(node, chunk.design_rows).codes) < 0).any():
                raise MultinomialError(f"by={name!r} is missing in some fitted rows. Fill it in.")
            if chunk.varies(column[None]):
                raise MultinomialError(f"by={name!r} varies within cases, but must group them.")
        table = chunk.table
        codes = [evaluate(node, table).codes for node in self.nodes]
        sizes = [len(levels) for levels in self.levels]
        return (
            np.asarray(np.ravel_multi_index(codes, sizes)) if codes else np.zeros(table.n_rows, int)
        )

    def parts(self, chunk: Chunk, weights: Array) -> Iterator[tuple[int, Chunk, Array]]:
        """Split some observations by group, giving each group's number, chunk and weights."""
        if not self.names:
            yield 0, chunk, weights
            return
        joint = self.codes(chunk)
        for code in np.unique(joint):
            rows = np.flatnonzero(joint == code)
            yield int(code), chunk.take(rows), weights[rows]

    def sum(
        self,
        sample: Sample,
        function: Callable[[int, Chunk, Array], Any],
        reweighting: Reweighting | None = None,
    ) -> dict[int, Any]:
        """Return, by group number, the group's total weight and the sum of a function over it."""

        def by_group(chunk: Chunk) -> dict[int, Any]:
            weights = chunk.totals if reweighting is None else chunk.totals * reweighting(chunk)
            parts = self.parts(chunk, weights)
            return {g: (w.sum(), function(g, own, w)) for g, own, w in parts}

        def merge(left: dict[int, Any], right: dict[int, Any]) -> dict[int, Any]:
            return left | {
                g: add(left[g], sums) if g in left else sums for g, sums in right.items()
            }

        return dict(
            sorted(
                sample.observations(reweighting is None, self.names + self.carried)
                .sum(by_group, merge)
                .items()
            )
        )


def averages_by_group(
    analysis: Analysis,
    groups: ByGroups,
    outcomes: Array,
    scenarios: list[Scenario],
    at_means: bool,
    by_row: dict[str, Value],
    market: Market,
) -> dict[int, tuple[float, list[Averages]]]:
    """Return each group's weight, and its weighted average under each scenario.

    `by_row` has the columns that the scenarios name.
    """
    fit, recipe, estimability = analysis.fit, analysis.spec.recipe, estimability_of(analysis)
    sample = market.new or analysis.sample
    sample = replace(sample, source=sample.source.forked())
    for name, column in by_row.items():
        sample.source.keep_as(name, column)
    # What goes to Dask's workers must not hold the analysis.
    groups, with_gradients = replace(groups, carried=tuple(by_row)), analysis.needs_gradients

    def over_rows(_: int, chunk: Chunk, weights: Array) -> tuple[Averages, ...]:
        origin = None if estimability.always or market.new else recipe.block(chunk).x
        found = []
        for each in scenarios:
            own = each.offered(chunk)
            inputs = _checked(inputs_of(recipe, own, each))
            for text in (t for t in market.of_cases if own.varies(np.atleast_2d(inputs.values[t]))):
                raise MultinomialError(f"{text} describes the case, so it can't vary within one.")
            given = each, own, inputs, weights, None if each.without else origin
            found.append(average(fit, estimability, outcomes, *given, with_gradients))
        return tuple(found)

    def at_mean(scenario: Scenario, inputs: Inputs) -> Averages:
        one = Chunk(ColumnValues({}, 1), np.ones((fit.n_classes, 1)))
        return average(fit, estimability, outcomes, scenario, one, inputs, np.ones(1), None)

    if at_means:
        rows = _mean_rows(sample, groups, scenarios)
        return {group: (1.0, list(map(at_mean, scenarios, own))) for group, own in rows.items()}
    found, reweighting = {}, None if market.new else analysis.reweighting
    for group, (weight, sums) in groups.sum(sample, over_rows, reweighting).items():
        scale = 1 / (weight or np.nan)  # a replicate may lack the group
        means = [
            Averages(s.values * scale, s.gradients * scale, s.undetermined, s.p_times_rest * scale)
            for s in sums
        ]
        found[group] = weight, means
    return found


def row_terms(
    analysis: Analysis,
    groups: ByGroups,
    outcomes: Array,
    scenarios: list[Scenario],
    by_row: dict[str, Value],
    found: dict[int, tuple[float, list[Averages]]],
) -> RowTerms:
    """Describe how the averages that were `found` depend on the rows."""
    fit, present = analysis.fit, np.array(list(found))
    weights = np.array([weight for weight, _ in found.values()])
    means = np.array(
        [np.concatenate([each.values.ravel() for each in own]) for _, own in found.values()]
    )

    def with_values(table: ColumnValues) -> ColumnValues:
        positions: Any = table.columns.get(POSITION)
        own = {name: take(each, positions) for name, each in by_row.items()}
        return replace(table, columns=table.columns | own)

    def of_rows(chunk: Chunk) -> tuple[Array, Array]:
        codes = np.searchsorted(present, groups.codes(chunk))
        chunk = chunk.with_rows(with_values(chunk.design_rows))
        values = np.concatenate([row_values(fit, outcomes, each, chunk) for each in scenarios])
        terms = np.ones((len(codes), means.shape[1] + 1))
        terms[:, :-1] = np.nan_to_num(
            values.reshape(means.shape[1], len(codes)).T - means[codes], posinf=0, neginf=0
        )
        terms *= (chunk.totals / weights[codes])[:, None]
        return terms, codes

    return RowTerms(of_rows, groups.names + (POSITION,) * bool(by_row), len(present))


def _checked(inputs: Inputs) -> Inputs:
    for text, values in inputs.values.items():
        if not (np.isfinite(values).all() if values.ndim == 2 else values.min(initial=0) >= 0):
            raise MultinomialError(
                f"{text or 'The offset'} has no value at these values of the predictors."
            )
    return inputs


def _mean_rows(
    sample: Sample, groups: ByGroups, scenarios: list[Scenario]
) -> dict[int, list[Inputs]]:
    """Return each group's average row: numbers at their means, factors at their shares."""
    recipe = sample.recipe
    templates = {name: sample.templates[name] for name in recipe.predictors}
    templates |= {name: sample.source.template(name) for name in groups.carried}
    numeric = [name for name, template in templates.items() if is_number(template)]
    totals = groups.sum(
        sample, lambda _, own, w: np.array([numbers(own.table.columns[n]) @ w for n in numeric])
    )
    means = {
        g: dict(zip(numeric, sums[:, None] / weight, strict=True))
        for g, (weight, sums) in totals.items()
    }

    def sums(group: int, chunk: Chunk, weights: Array) -> tuple[Any, ...]:
        centred = set_columns(chunk.table, means[group])
        return tuple(
            summed(recipe.design, _checked(inputs_of(recipe, chunk, each, centred)), weights)
            for each in scenarios
        )

    no_rows = Chunk(ColumnValues(templates, 0), np.empty((0, 0)))
    shapes = [inputs_of(recipe, no_rows, each) for each in scenarios]
    return {
        group: [unsummed(like, total, weight) for like, total in zip(shapes, found, strict=True)]
        for group, (weight, found) in groups.sum(sample, sums).items()
    }

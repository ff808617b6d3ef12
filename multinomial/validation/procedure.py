"""Repeating all that led to a fit on a resample of its rows: transforms, search and penalty."""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from multinomial.data.assembly import assemble_sample
from multinomial.data.build import compile_variables
from multinomial.data.new import design_rows
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.data.selection import Selection
from multinomial.data.sources.memory import LocalSource
from multinomial.data.survey import CLUSTER, Groups
from multinomial.effects.predictions import undetermined_rows
from multinomial.errors import MultinomialError
from multinomial.formula.callers import UserFunction
from multinomial.formula.compiler import Compiler
from multinomial.formula.nodes import Apply, Column, DataSummaries, Node, columns_of, evaluate
from multinomial.formula.source import tables
from multinomial.formula.tree import PICKS, Call, Expression, names_in, parts_of, text_of
from multinomial.formula.values import ColumnValues, Factor, Matrix, Value, as_factor, numbers
from multinomial.inference.analysing import analyse
from multinomial.inference.analysis import Analysis
from multinomial.numerics import Array
from multinomial.selection import stepwise
from multinomial.selection.neighbours import Names
from multinomial.validation.scored import fitted_clusters

# The formula functions that learn numbers from the data. Levels are not learnt again.
LEARNERS = frozenset(
    "scale center standardize poly bs ns rcs cut".split()
    + "mean sd min max median quantile np.mean np.std".split()
)
_WEIGHTS = "(resample weights)"


def _own_functions(node: Node) -> Iterator[UserFunction]:
    if isinstance(node, Apply):
        if isinstance(node.function, UserFunction) and node.function.function is not None:
            yield node.function
        for operand in node.operands:
            yield from _own_functions(operand)


def _calls(expression: Expression) -> list[Call]:
    return [part for part in parts_of(expression) if isinstance(part, Call)]


def _source_of(table: ColumnValues) -> LocalSource:
    return LocalSource.of_values(table, pd.RangeIndex(table.n_rows), ())


class Procedure:
    """The way that a fit was made, with the rows of every column that it may read.

    `stacked` is the sample that the transforms learnt from: all the copies of imputed data.
    """

    def __init__(self, analysis: Analysis, names: Names, stacked: Sample) -> None:
        self._analysis, self.fit, self.sample = analysis, analysis.fit, analysis.sample
        sample, searches = self.sample, self.fit.searches
        functions = (each for node in sample.nodes.values() for each in _own_functions(node))
        self._names = ChainMap({each.name: each.function for each in functions}, names)  # type: ignore[arg-type]
        self._start = searches[0].start if searches else sample.formula
        self._settings = self.fit.settings.for_refits
        if analysis.has_errors:  # predictions need none, so the cheapest kind will do
            self._settings = self._settings.changed({"cov_type": "nonrobust"})
        compiler = Compiler(sample.source.forked(), self._names)
        self._nodes = dict(sample.nodes)
        expressions: dict[str, Expression] = {}
        for formula in (self._start, *map(stepwise.upper_formula, searches)):
            self._nodes |= compile_variables(compiler, formula, self._nodes)
            expressions |= formula.expressions
        self.columns = columns_of(*self._nodes.values())
        whole = tables(compiler.source, self.columns).sum(lambda table: table)
        self._table = whole if sample.rows is None else whole.take(sample.rows)
        self.counts = sample.by_row(lambda chunk: chunk.counts, "validate")
        self.clusters = fitted_clusters(sample) if sample.recipe.groups.clustered else None

        self._learnt = {
            text: each
            for text, each in expressions.items()
            if any(
                call.function.split("::")[-1].replace("numpy.", "np.") in LEARNERS
                for call in _calls(each)
            )
        }
        for text, each in expressions.items():
            # A call that is stored as a column was computed from all the rows at once.
            if any(
                text in self._learnt if call.function in PICKS else text_of(call) in whole.columns
                for call in _calls(each)
            ):
                raise MultinomialError(
                    f"{text} was computed from all the rows, and validate can't learn it again in "
                    "each resample. If it doesn't use the outcome, make it a column of the data."
                )
        self._check_names(stacked)
        if searches:
            self._check_search()

    def _check_names(self, stacked: Sample) -> None:
        """Refuse if a name in a transform, such as k in ns(x, k), has changed since the fit."""
        compiler = Compiler(stacked.source.forked(), self._names)
        compiler.summaries = DataSummaries(compiler.source, stacked.domain)
        for text, expression in self._learnt.items():
            if set(names_in(expression)) <= self._table.columns.keys():
                continue
            old, new = (
                _plain(evaluate(node, self._table))
                for node in (self._nodes[text], compiler.variable(expression))
            )
            if old.shape != new.shape or not np.allclose(old, new):
                raise MultinomialError(
                    f"A name in {text} has changed since the fit, so validate can't learn that "
                    "transform again. Give the name its old value, or fit afresh."
                )

    def _check_search(self) -> None:
        again = self._fitted(self._nodes, np.ones(self._table.n_rows))
        if set(map(frozenset, again.spec.formula.terms)) != set(
            map(frozenset, self.sample.formula.terms)
        ):
            raise MultinomialError(
                "The stepwise search no longer finds this model, so an option, a column or a name "
                "in its scope has changed. Run step again."
            )

    def quick_predictions(
        self, resamples: Iterable[Array], count: int
    ) -> Iterator[tuple[Array, Array | None]]:
        """Yield each resample's factors, with its probabilities for all the rows if they need
        no `refit`. That is so where it only changes the weights of a regular fit."""
        fits = self._analysis.refits()
        if (
            self._learnt
            or self.fit.searches
            or not (self._analysis.has_errors and fits.gives_fresh_fits)
        ):
            yield from ((factors, None) for factors in resamples)
            return
        for batch in fits.replicate_batches(resamples, count):
            coefs = fits.replicates([partial(_of_rows, each) for each in batch])[0]
            for factors, coef in zip(batch, coefs, strict=True):
                yield factors, None if np.isnan(coef[0]) else fits.probabilities(coef)

    def refit(self, factors: Array) -> Analysis:
        """Repeat the procedure, with each row's weight multiplied by its factor."""
        repeats = np.where(factors > 0, factors.round().clip(1), 0).astype(int)
        nodes = dict(self._nodes)
        if self._learnt:
            drawn = self._table.take(np.repeat(np.arange(len(factors)), repeats))
            compiler = Compiler(_source_of(drawn), self._names)
            nodes |= {text: compiler.variable(each) for text, each in self._learnt.items()}
        return self._fitted(nodes, factors)

    def _fitted(self, nodes: dict[str, Node], factors: Array) -> Analysis:
        analysis = analyse(self._resample(nodes, factors), self.fit.baseline, self._settings)
        for search in self.fit.searches:
            analysis = stepwise.run_search(analysis, search, {}, nodes)[0]
        return analysis

    def _resample(self, nodes: dict[str, Node], factors: Array) -> Sample:
        """Hold each drawn row once, with a weight, so that no inner fold can part its copies."""
        first, rows = self.sample, np.flatnonzero(factors)
        source = _source_of(self._table.take(rows))
        weights = (self.counts.sum(axis=0) * factors)[rows]
        # Whole numbers must stay whole, in spite of rounding in the factors.
        source.keep_as(
            _WEIGHTS, weights.round() if np.allclose(weights, weights.round()) else weights
        )
        own = {text: nodes[text] for text in self._start.expressions}
        selection = Selection({}, None, None, Column(_WEIGHTS), "weights")
        groups = Groups()
        if self.clusters is not None and not self._analysis.has_errors:
            # The cross-validation of a penalty keeps clusters whole.
            codes, labels = pd.factorize(self.clusters[rows])
            source.keep_as(CLUSTER, Factor(codes, tuple(labels.tolist())))
            groups = Groups(clustered=True).counted(source, selection)
        sample = assemble_sample(
            Compiler(source, {}),
            self._start,
            first.recipe.outcome.node,
            own,
            selection,
            groups,
            first.contrasts,
            None,
        )
        offset = replace(sample.recipe.offset, single_class=first.recipe.offset.single_class)
        recipe = replace(sample.recipe, offset=offset)
        if first.from_arrays:
            recipe = replace(recipe, design=recipe.design.renamed(first.design.names))
        return replace(
            sample,
            recipe=recipe,
            from_arrays=first.from_arrays,
            constant_column=first.constant_column,
            distinct=self._distinct(factors)[rows],
        )

    def _distinct(self, factors: Array) -> Array:
        """Count each row's distinct observations in a resample."""
        if self.sample.recipe.groups.sampling_weights or self.sample.fractional_weights:
            return np.ones(len(factors))
        held = self.counts.sum(axis=0).round().clip(1)
        drawn = held * factors
        if (factors > 1).any():
            # d draws from w observations reach w (1 - (1 - 1 / w)^d) of them, on average.
            drawn = held * (1 - (1 - 1 / held) ** drawn)
        return drawn.round().clip(1)

    def predict(self, refit: Analysis, rows: Array) -> tuple[Array, int]:
        """Return a refit's probabilities for some fitted rows, and how many it couldn't predict.

        Those have a level that the resample lacked, say. They get the resample's class shares.
        """
        table, recipe = self._table.take(rows), refit.spec.recipe
        seen = np.ones(len(rows), bool)
        for variable in recipe.design.variables.values():
            if variable.recode is not None:
                seen &= variable.recode[as_factor(evaluate(variable.node, table)).codes] >= 0
        found = design_rows(recipe, table.take(np.flatnonzero(seen)))
        probs = np.full((recipe.n_classes, len(rows)), np.nan)
        predicted = refit.fit.at(found.x, found.offset).predicted
        predicted = np.where(undetermined_rows(refit.fit, found.x), np.nan, predicted)
        probs[:, seen] = found.spread_out(predicted, np.nan)
        unknown = np.isnan(probs).any(axis=0)
        probs[:, unknown] = refit.spec.class_totals[:, None] / refit.spec.class_totals.sum()
        return probs, int(unknown.sum())


def _of_rows(factors: Array, chunk: Chunk) -> Array:
    return factors[chunk.rows]


def _plain(value: Value) -> Array:
    if isinstance(value, Factor):
        return value.codes
    return value.values if isinstance(value, Matrix) else numbers(value)

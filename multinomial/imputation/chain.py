"""Chained equations that agree with the outcome's model (Bartlett and others, 2015).

A missing predictor x is drawn in proportion to f(x | the other columns) P(the row's class | all
the predictors), so squares, splines and interactions take part as the formula has them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from multinomial import progress
from multinomial.data.sample import Sample
from multinomial.formula.values import ColumnValues
from multinomial.imputation.columns import CodedColumn
from multinomial.imputation.draws import ClassModel, NumberModel, effective_weights
from multinomial.models.model import Model, Predictions
from multinomial.models.structures import Structure
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.rows import Block

# A number chooses among its present value and so many new ones. Any count gives the same
# distribution in the end, and more get there sooner.
_PROPOSALS = 12
_FLOATS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Problem:
    """The rows to impute. `classes` is -1 where the outcome is missing.

    `groups` numbers each row's cluster and stratum, if there are such.
    """

    sample: Sample
    structure: Structure
    predictors: Sequence[CodedColumn]
    auxiliary: Sequence[CodedColumn]
    classes: Array
    weights: Array
    groups: Sequence[Array]

    @property
    def incomplete(self) -> list[CodedColumn]:
        return [each for each in (*self.predictors, *self.auxiliary) if len(each.missing)]

    @cached_property
    def class_dummies(self) -> Array:
        """A missing outcome is one more class."""
        return 1.0 * (self.classes == np.unique(self.classes)[1:, None])

    @cached_property
    def group_means(self) -> dict[str, list[Array]]:
        return {e.name: [e.means_of_others(own) for own in self.groups] for e in self.incomplete}


class Chains:
    """Runs one chain after another. `_codes` has the present one's completed columns."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem, self._generator = problem, np.random.default_rng(seed)
        self._weights = effective_weights(problem.weights)
        self._outcome = ClassModel(problem.structure.family)
        self._factors = {each.name: ClassModel() for each in problem.incomplete}
        self._codes = {e.name: e.codes.copy() for e in (*problem.predictors, *problem.auxiliary)}
        self._numbers: dict[str, NumberModel] = {}

    def run(self, rounds: int) -> list[dict[str, Array]]:
        """Start from observed values drawn at random. Return each round's imputed codes."""
        problem, found = self._problem, []
        for column in problem.incomplete:
            codes, observed = self._codes[column.name], column.codes[column.codes >= 0]
            codes[column.missing] = self._generator.choice(observed, len(column.missing))
            if column.is_number:
                self._numbers[column.name] = NumberModel(codes)
        for _ in range(rounds):
            outcome = self._drawn_outcome_model()
            for column in (each for each in problem.incomplete if len(each.donors) > 1):
                self._redraw(column, outcome)
            found.append({e.name: self._codes[e.name][e.missing] for e in problem.incomplete})
            progress.advance("round")
        return found

    def _table(self, rows: Any, changed: Mapping[str, Array]) -> ColumnValues:
        columns = {
            each.name: each.values(changed.get(each.name, self._codes[each.name][rows]))
            for each in self._problem.predictors
        }
        return ColumnValues(columns, len(self._problem.classes[rows]))

    def _design(self, table: ColumnValues) -> tuple[Any, Array | None, Array]:
        """Return the design and offsets, with 0s in any rows that are marked as having none."""
        recipe, defined = self._problem.sample.recipe, np.ones(table.n_rows, bool)
        values, offset = recipe.design.values(table), recipe.offset.values(table)
        for own in values.values() if offset is None else (*values.values(), offset):
            defined &= np.isfinite(own).all(axis=0) if own.ndim == 2 else own >= 0
        if not defined.all():
            values = {text: np.where(defined, own, 0) for text, own in values.items()}
            offset = None if offset is None else np.where(defined, offset, 0)
        return recipe.design.matrix_from(values, table.n_rows), offset, defined

    def _drawn_outcome_model(self) -> tuple[Model, Array]:
        problem, structure = self._problem, self._problem.structure
        x, offset, defined = self._design(self._table(slice(None), {}))
        weights = effective_weights(problem.weights * (defined & (problem.classes >= 0)))
        counts = (problem.classes == np.arange(len(problem.sample.classes))[:, None]) * weights
        block = Block(x, counts, weights, offset)
        block = block if weights.all() else block.take(np.flatnonzero(weights))
        predictor = structure.predictor(problem.sample, 0, LocalBlocks([block]), 0.0)
        theta = self._outcome.draw(predictor, block, self._generator)
        return Model(predictor, structure.family), theta

    def _features(self, columns: Sequence[CodedColumn], but: Any = None) -> list[Array]:
        return [e.features.take(self._codes[e.name], axis=1) for e in columns if e is not but]

    def _regressors(self, column: CodedColumn) -> Array:
        """Return what predicts a column besides the outcome's model.

        That model already tells a predictor of the outcome. So the outcome's part is taken out of
        the auxiliary variables and the weights, or it would count twice.
        """
        problem, dummies = self._problem, self._problem.class_dummies
        ones, others = np.ones((1, len(self._weights))), self._features(problem.predictors, column)
        extra = self._features(problem.auxiliary, column)
        extra += [np.log(problem.weights)[None]] * bool(np.ptp(problem.weights))
        if not any(column is each for each in problem.predictors):
            extra.append(dummies)
        elif extra:
            given, x = (
                np.vstack(extra),
                np.vstack([dummies, ones, *self._features(problem.predictors)]),
            )
            slopes = linalg.lstsq(x @ x.T, x @ given.T, cond=1e-10)[0]
            rest = given - slopes[: len(dummies)].T @ dummies
            extra = [rest * (rest.std(axis=1) > 1e-6 * given.std(axis=1))[:, None]]
        return np.vstack([ones, *others, *extra, *problem.group_means[column.name]])

    def _redraw(self, column: CodedColumn, outcome: tuple[Model, Array]) -> None:
        generator, rows, codes = self._generator, column.missing, self._codes[column.name]
        x, size = self._regressors(column), len(column.donors)
        if column.is_number:
            drawn = self._numbers[column.name].proposals(
                x, codes, self._weights, rows, _PROPOSALS, generator
            )
            candidates = np.vstack([codes[rows], drawn])
            merits = np.zeros(candidates.shape)
        else:
            candidates = np.arange(size)[:, None].repeat(len(rows), axis=1)
            merits = self._factors[column.name].log_probabilities(
                x, codes, size, self._weights, rows, generator
            )
        if any(column is each for each in self._problem.predictors):
            merits += self._log_likelihoods(column, candidates, *outcome)
        # With Gumbel noise, each candidate is the best with a chance in proportion to exp(merit).
        chosen = (merits + generator.gumbel(size=merits.shape)).argmax(axis=0)
        codes[rows] = candidates[chosen, np.arange(len(rows))]

    def _log_likelihoods(
        self, column: CodedColumn, candidates: Array, model: Model, theta: Array
    ) -> Array:
        """Return the log-probability of each missing row's class, under each of its candidates."""
        problem, flat = self._problem, candidates.ravel()
        rows, found = np.tile(column.missing, len(candidates)), np.empty(candidates.size)
        step = max(
            256, _FLOATS_AT_ONCE // (len(problem.sample.design.names) + model.predictor.n_classes)
        )
        for part in (slice(at, at + step) for at in range(0, len(rows), step)):
            x, offset, defined = self._design(self._table(rows[part], {column.name: flat[part]}))
            classes = problem.classes[rows[part]]
            own = Predictions(model, theta, x, offset).probabilities[
                classes, np.arange(len(classes))
            ]
            # Where thresholds cross there is no probability, which counts as next to none.
            own = np.where(classes < 0, 1, np.nan_to_num(own)).clip(1e-100)
            found[part] = np.log(np.where(defined, own, 1e-300))
        return found.reshape(candidates.shape)

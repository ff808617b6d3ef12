"""Chained equations that agree with the outcome's model (Bartlett and others, 2015).

A missing predictor x is drawn in proportion to f(x | the other columns) P(the row's class | all
the predictors), so squares, splines and interactions take part as the formula has them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg

from multinomial import progress
from multinomial.data.sample import Sample
from multinomial.formula.values import ColumnValues
from multinomial.imputation.columns import CodedColumn
from multinomial.imputation.draws import ClassModel, NumberModel, effective_weights
from multinomial.models.model import Model
from multinomial.models.predictions import Predictions
from multinomial.models.structures import Structure
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.rows import Block

# A number chooses among its present value and so many new ones. Any count gives the same
# distribution in the end, and more get there sooner.
_PROPOSALS = 12
_FLOATS_AT_ONCE = 2**21
# The cost of a factor's model goes with the square of its levels.
_RESPONSE_LEVELS = 10
_ALL = slice(None)
_LEAST_ROUNDS, _MOST_ROUNDS, _LEFT_OF_START = 10, 100, 0.03

# The log-probability of what some rows show, if some of their predictors had other codes.
Evidence = Callable[[Array, Mapping[str, Array]], Array]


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

    @property
    def rounds_needed(self) -> int:
        """Where two columns are missing together, a round keeps r² of their distance from the
        chain's end, with r their largest canonical correlation."""
        kept = 0.0
        for pair in combinations(self.incomplete, 2):
            seen = np.sum([each.codes >= 0 for each in pair], axis=0)
            a, b = (each.features.take(each.codes[seen == 2], axis=1).T for each in pair)
            if (seen == 0).mean() >= 0.01 and len(a) > 2 * (a.shape[1] + b.shape[1]):
                a, b = (linalg.orth(each - each.mean(axis=0), 1e-8) for each in (a, b))
                kept = max(kept, linalg.norm(a.T @ b, 2) ** 2) if a.size and b.size else kept
        needed = np.log(_LEFT_OF_START) / np.log(np.clip(kept, 0.5, 0.999))
        return int(np.clip(needed, _LEAST_ROUNDS, _MOST_ROUNDS))

    @cached_property
    def responses(self) -> list[CodedColumn]:
        """The auxiliary factors that are modelled like further outcomes."""
        factors = (each for each in self.auxiliary if not each.is_number)
        return [each for each in factors if 1 < len(each.donors) <= _RESPONSE_LEVELS]

    @cached_property
    def other_auxiliary(self) -> list[CodedColumn]:
        return [each for each in self.auxiliary if each not in self.responses]

    @cached_property
    def class_dummies(self) -> Array:
        """A missing outcome is one more class."""
        return 1.0 * (self.classes == np.unique(self.classes)[1:, None])

    @cached_property
    def log_weights(self) -> Array:
        """One row, or none if the weights are equal."""
        logs = np.log(self.weights)
        return (logs - logs.mean())[None][: int(np.ptp(logs) > 1e-8)]

    @cached_property
    def group_means(self) -> dict[str, list[Array]]:
        return {e.name: [e.means_of_others(own) for own in self.groups] for e in self.incomplete}


class Chains:
    """Runs one chain after another. `_codes` has the present one's completed columns."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem, self._generator = problem, np.random.default_rng(seed)
        self._weights = effective_weights(problem.weights)
        self._outcome = ClassModel(problem.structure.family)
        self._responses = [ClassModel() for _ in problem.responses]
        self._factors = {each.name: ClassModel() for each in problem.incomplete}
        self._numbers: dict[str, NumberModel] = {}
        self._codes = {e.name: e.codes.copy() for e in (*problem.predictors, *problem.auxiliary)}

    def run(self, rounds: int) -> list[dict[str, Array]]:
        """Start from observed values drawn at random. Return each round's imputed codes."""
        problem, found = self._problem, []
        for column in problem.incomplete:
            codes, observed = self._codes[column.name], column.codes[column.codes >= 0]
            codes[column.missing] = self._generator.choice(observed, len(column.missing))
            if column.is_number:
                self._numbers[column.name] = NumberModel(codes)
        for _ in range(rounds):
            evidence = [self._of_outcome(), *map(self._of_response, range(len(self._responses)))]
            for column in (each for each in problem.incomplete if len(each.donors) > 1):
                self._redraw(column, evidence if column in problem.predictors else [])
            found.append({e.name: self._codes[e.name][e.missing] for e in problem.incomplete})
            progress.advance("round")
        return found

    def _redraw(self, column: CodedColumn, evidence: list[Evidence]) -> None:
        generator, rows, codes = self._generator, column.missing, self._codes[column.name]
        x, size = self._regressors(column), len(column.donors)
        if column.is_number:
            model = self._numbers[column.name]
            drawn = model.proposals(x, codes, self._weights, rows, _PROPOSALS, generator)
            candidates = np.vstack([codes[rows], drawn])
            merits = np.zeros(candidates.size)
        else:
            logit = self._factors[column.name].draw_logit(x, codes, size, self._weights, generator)
            candidates = np.arange(size)[:, None].repeat(len(rows), axis=1)
            merits = logit(x[:, rows]).ravel()
        sample, repeated = self._problem.sample, np.tile(rows, len(candidates))
        step = max(256, _FLOATS_AT_ONCE // (len(x) + sample.shape[1] + len(sample.classes)))
        for part in (slice(at, at + step) for at in range(0, candidates.size, step)):
            for each in evidence:
                merits[part] += each(repeated[part], {column.name: candidates.ravel()[part]})
        # With Gumbel noise, each candidate is the best with a chance in proportion to exp(merit).
        merits += generator.gumbel(size=len(merits))
        chosen = merits.reshape(candidates.shape).argmax(axis=0)
        codes[rows] = candidates[chosen, np.arange(len(rows))]

    def _regressors(self, column: CodedColumn) -> Array:
        """Return what predicts a column, apart from the evidence.

        That already tells a predictor of the outcome. So the outcome's part is taken out of the
        auxiliary variables and the weights, or it would count twice.
        """
        problem, dummies = self._problem, self._problem.class_dummies
        ones = np.ones((1, len(self._weights)))
        others = self._features([each for each in problem.predictors if each is not column])
        if column in problem.auxiliary:
            others += self._features([each for each in problem.auxiliary if each is not column])
            others += [problem.log_weights, dummies]
        elif len(
            given := np.vstack([*self._features(problem.other_auxiliary), problem.log_weights])
        ):
            x = np.vstack([dummies, ones, *others, *self._features([column])])
            slopes = linalg.lstsq(x @ x.T, x @ given.T, cond=1e-10)[0]
            rest = given - slopes[: len(dummies)].T @ dummies
            others.append(rest * (rest.std(axis=1) > 1e-6 * given.std(axis=1))[:, None])
        return np.vstack([ones, *others, *problem.group_means[column.name]])

    def _of_outcome(self) -> Evidence:
        """Draw the outcome's model."""
        problem, structure = self._problem, self._problem.structure
        x, offset, defined = self._design(_ALL, {})
        weights = effective_weights(problem.weights * (defined & (problem.classes >= 0)))
        counts = (problem.classes == np.arange(len(problem.sample.classes))[:, None]) * weights
        block = Block(x, counts, weights, offset)
        block = block if weights.all() else block.take(np.flatnonzero(weights))
        predictor = structure.predictor(problem.sample, 0, LocalBlocks([block]), 0.0)
        theta = self._outcome.draw(predictor, block, self._generator)
        model = Model(predictor, structure.family)

        def evidence(rows: Array, changed: Mapping[str, Array]) -> Array:
            (x, offset, defined), classes = self._design(rows, changed), problem.classes[rows]
            own = Predictions(model, theta, x, offset).probabilities[classes, np.arange(len(rows))]
            # Where thresholds cross there is no probability, which counts as next to none.
            own = np.where(classes < 0, 1, np.nan_to_num(own)).clip(1e-100)
            return np.log(np.where(defined, own, 1e-300))

        return evidence

    def _of_response(self, at: int) -> Evidence:
        """Draw the model of an auxiliary factor, given the outcome and the columns before it."""
        problem, column = self._problem, self._problem.responses[at]
        before = [*problem.predictors, *problem.other_auxiliary, *problem.responses[:at]]
        fixed = np.vstack([np.ones(len(self._weights)), problem.class_dummies, problem.log_weights])
        codes, features = self._codes[column.name], partial(self._features, before)
        logit = self._responses[at].draw_logit(
            np.vstack([fixed, *features()]),
            codes,
            len(column.donors),
            self._weights,
            self._generator,
        )

        def evidence(rows: Array, changed: Mapping[str, Array]) -> Array:
            odds = logit(np.vstack([fixed[:, rows], *features(rows, changed)]))
            odds -= odds.max(axis=0)
            return odds[codes[rows], np.arange(len(rows))] - np.log(np.exp(odds).sum(axis=0))

        return evidence

    def _features(
        self, columns: Sequence[CodedColumn], rows: Any = _ALL, changed: Any = ()
    ) -> list[Array]:
        return [e.features.take(self._at(e, rows, changed), axis=1) for e in columns]

    def _at(self, column: CodedColumn, rows: Any, changed: Mapping[str, Array]) -> Array:
        return changed[column.name] if column.name in changed else self._codes[column.name][rows]

    def _design(self, rows: Any, changed: Mapping[str, Array]) -> tuple[Any, Array | None, Array]:
        """Return the design and offsets, with 0s in any rows that are marked as having none."""
        columns = {e.name: e.values(self._at(e, rows, changed)) for e in self._problem.predictors}
        table = ColumnValues(columns, len(self._problem.classes[rows]))
        recipe, defined = self._problem.sample.recipe, np.ones(table.n_rows, bool)
        values, offset = recipe.design.values(table), recipe.offset.values(table)
        for own in values.values() if offset is None else (*values.values(), offset):
            defined &= np.isfinite(own).all(axis=0) if own.ndim == 2 else own >= 0
        if not defined.all():
            values = {text: np.where(defined, own, 0) for text, own in values.items()}
            offset = None if offset is None else np.where(defined, offset, 0)
        return recipe.design.matrix_from(values, table.n_rows), offset, defined

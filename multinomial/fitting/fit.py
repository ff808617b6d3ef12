"""A fit: what was estimated, and what was found. It holds no rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from multinomial.data.sample import Sample, Specification
from multinomial.errors import MultinomialError
from multinomial.fitting.settings import SOLVERS, Settings
from multinomial.formula.terms import Formula
from multinomial.models.likelihood import Likelihood
from multinomial.models.model import Model
from multinomial.models.parameters import Parameters
from multinomial.models.predictions import Predictions, predictions
from multinomial.models.predictor import ColumnPredictor
from multinomial.models.reporting import Extended, Figures, Reporter
from multinomial.models.status import Status
from multinomial.models.support import refusal, require_support
from multinomial.numerics import Array
from multinomial.numerics.covariance import Gradient, dense, lengths_of
from multinomial.numerics.solution import Solution
from multinomial.text import Note


@dataclass(frozen=True)
class StepwiseSearch:
    """The model that a search started from, and the arguments of `step`."""

    start: Formula
    scope: str | None
    keep: str | None
    direction: str
    criterion: str
    p_enter: float
    p_remove: float


@dataclass(frozen=True)
class Fit:
    """The result of any method.

    A method that stops short of the maximum on purpose, as nnet's does, keeps the fit there in
    `maximum`, and says in `notes` how far off it is. `crossing` counts the observations whose
    fitted probabilities would be negative. `searches` are the stepwise ones that chose the terms.
    A `recalibrated` fit has had its coefficients changed since, so it has no likelihood or errors.
    """

    spec: Specification
    settings: Settings
    model: Model
    solution: Solution
    maximum: "Fit | None" = None
    notes: tuple[str, ...] = ()
    crossing: float = 0.0
    searches: tuple[StepwiseSearch, ...] = ()
    recalibrated: bool = False

    @cached_property
    def kinds(self) -> list[str]:
        return ["recalibrated"] * self.recalibrated + self.settings.kinds(self.spec)

    def supports(self, feature: str) -> bool:
        return not refusal(self.kinds, feature)

    def require(self, feature: str, what: str = "") -> None:
        require_support(self.kinds, feature, what)

    def require_valid_likelihood(self, what: str) -> None:
        if self.crossing:
            raise MultinomialError(
                f"{what} rests on the likelihood, which is not valid where the thresholds' "
                "curves cross."
            )

    @property
    def exact(self) -> "Fit":
        return self.maximum or self

    @property
    def approximate(self) -> bool:
        """Whether the figures reproduce another program's, and not the exact maximum."""
        return self.maximum is not None

    @cached_property
    def parameters(self) -> Parameters:
        return self.model.mixing.parameters(self.model.predictor.parameters)

    @cached_property
    def _of_mixing(self) -> Figures | None:
        return self.model.mixing.figures(self.model.predictor, self.solution.theta)

    @cached_property
    def reporter(self) -> Reporter:
        """What gives the reported parameters their gradients."""
        model, own = self.model, self._of_mixing
        if own is None:
            return model.predictor
        gradient = np.vstack([dense(model.padded(model.predictor.reported_gradient)), own.gradient])
        return Extended(self.parameters, model.predictor, model.mixing.n_copies, gradient)

    @property
    def n_classes(self) -> int:
        return len(self.spec.classes)

    @property
    def baseline(self) -> int:
        return self.parameters.baseline

    @property
    def covariance(self) -> Array:
        """The inverse of the information."""
        assert self.solution.covariance is not None
        return self.solution.covariance

    @property
    def maximised(self) -> float:
        """What likelihood ratios compare: the log-likelihood, with Firth's penalty if it has it."""
        return self.solution.objective if self.settings.model.firth else self.solution.llf

    @property
    def selects(self) -> bool:
        """Whether the data chose its columns, by the lasso or a stepwise search."""
        return bool(self.settings.model.lasso or self.searches)

    @property
    def is_separated(self) -> bool:
        return self.exact.solution.limit is not None

    def against(self, baseline: int) -> "Fit":
        if baseline == self.baseline:
            return self
        return replace(
            self,
            model=self.model.against(baseline),
            maximum=self.maximum and self.maximum.against(baseline),
        )

    @property
    def depends_on_baseline(self) -> bool:
        """Whether another baseline needs another fit, as nnet's path and independent intercepts
        do."""
        return self.maximum is not None or self.model.mixing.depends_on_baseline

    def at(self, x: Any, offset: Array | None) -> Predictions:
        """Predict for some rows of the design."""
        return predictions(self.model, self.solution.finite, x, offset)

    def likelihood(self, sample: Sample) -> Likelihood:
        return self.model.likelihood(sample.blocks())

    @property
    def method_text(self) -> str:
        text = self.model.penalty.describe(SOLVERS[self.settings.solver.name])
        return text + ", recalibrated" * self.recalibrated

    @cached_property
    def estimates(self) -> Array:
        """The reported parameters, whether or not the data determine them."""
        found, own = self.model.predictor.reported(self.solution.theta), self._of_mixing
        return found if own is None else np.append(found, own.values)

    @property
    def coefficients(self) -> Array:
        """The K x p coefficients that predictions use, for a model that has such."""
        return cast(ColumnPredictor, self.model.predictor).coefficients(self.solution.finite)

    @property
    def gradient(self) -> Gradient:
        """Their gradients in θ."""
        return self.model.padded(self.reporter.reported_gradient)

    @cached_property
    def status(self) -> Array:
        """Their statuses."""
        exact, own = self.exact, self._of_mixing
        status = self.constrained(self.gradient) * np.full(len(self.estimates), Status.FIXED)
        status[self.model.penalty.not_selected(self.parameters, self.estimates)] = (
            Status.NOT_SELECTED
        )
        if self.solution.limit is not None:
            status[self.solution.limit.diverges(exact.gradient)] = Status.SEPARATED
        if own is not None:
            last = status[len(status) - len(own.status) :]
            last[own.status > 0] = own.status[own.status > 0]
            status[self.model.mixing.undetermined(dense(self.gradient))] = Status.SEPARATED
        status[self.unidentified] = Status.COLLINEAR
        status[exact.reporter.aliased] = Status.ALIASED
        return status

    def constrained(self, gradient: Gradient) -> Array | bool:
        """Mark the quantities whose value the constraints give."""
        return bool(self.parameters.constraints) and lengths_of(gradient) == 0

    def status_of(self, matrix: Array) -> Array:
        """Return the statuses of q x P combinations of the parameters."""
        exact, status = self.exact, np.zeros(len(matrix), int)
        if self.solution.limit is not None:
            gradient = exact.model.padded(exact.reporter.gradient_of(matrix))
            status[self.solution.limit.diverges(gradient)] = Status.SEPARATED
        if self._of_mixing is not None:
            own = np.pad(
                self._of_mixing.status, (len(self.status) - len(self._of_mixing.status), 0)
            )
            status = np.maximum(status, ((matrix != 0) * own).max(axis=1, initial=0))
            status[self.model.mixing.undetermined(self.reporter.gradient_of(matrix))] = (
                Status.SEPARATED
            )
        if self.unidentified.any():
            # One may use aliased columns in a combination that the data do determine.
            predictor = exact.reporter
            free, errors = predictor.collinearities, lengths_of(predictor.reported_gradient)
            # Rounding is judged on working columns, where units don't matter.
            steps = (np.abs(free) / np.where(errors > 0, errors, np.inf)[:, None]).max(axis=0)
            sizes = np.outer(lengths_of(predictor.gradient_of(matrix)), steps)
            sizes += np.abs(matrix) @ np.abs(free)
            moved = (np.abs(matrix @ free) > 1e-8 * sizes).any(axis=1)
            status[moved & matrix[:, self.unidentified].any(axis=1)] = Status.ALIASED
        return status

    @cached_property
    def unidentified(self) -> Array:
        """Mark the aliased parameters, and those that change their meaning because of them.

        As in R, the last of some collinear columns is aliased, and the other coefficients are
        those of the model without it. That changes their meaning if a term loses only some of
        its columns to other terms, or if an interaction loses one to a term within it. Then
        all in the collinearity are marked, as they always are for nnet, which drops no column.
        """
        predictor, terms = self.exact.reporter, self.spec.design.terms
        aliased, columns = predictor.aliased, self.parameters.column_of
        marked = aliased.copy()
        if not aliased.any():
            return marked
        term_of = np.full(len(self.parameters.columns), -1)
        for number, term in enumerate(terms):
            term_of[term.span] = number
        term_of = np.where(columns < 0, -1, term_of[columns])
        for members, own in zip(predictor.collinearities.T != 0, term_of[aliased], strict=True):
            others = set(term_of[members].tolist()) - {-1, own}
            partly = bool(others) and not aliased[term_of == own].all()
            within = any(set(terms[at].variables) < set(terms[own].variables) for at in others)
            if self.maximum is not None or (own >= 0 and (partly or within)):
                marked |= members
        return marked

    def notes_on_model(self, copies: Sequence["Fit"]) -> list[Note]:
        """Say what a reader must know of the model and its fit to each imputation."""
        model, thetas = self.model, [(each.model, each.solution.theta) for each in copies]
        mixings = (own.mixing.notes(self.parameters, theta) for own, theta in thetas)
        notes = [*self.parameters.notes, *max(mixings, key=lambda each: len(str(each)))]
        notes += self.parameters.counted(self.spec.dropped.kept)
        notes += model.penalty.notes(self.spec.formula)
        notes += [Note("", "Fitted as by R's nnet.")] * (self.maximum is not None)
        return notes + list(map(Note.everywhere, self.notes))

"""What is added to the log-likelihood: nothing, Firth's penalty, ridge, decay or the lasso."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits
from multinomial.errors import MultinomialError, check_whole, listing
from multinomial.formula.terms import Formula, Term
from multinomial.models.parameters import Parameters
from multinomial.models.predictor import Predictor
from multinomial.numerics import Array, as_array
from multinomial.numerics.covariance import invert
from multinomial.numerics.newton import Penalised
from multinomial.text import Note

LASSO_RULES = ("min", "1se")


def is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


@dataclass(frozen=True)
class LassoOptions:
    """`mn.lasso` describes them. `penalty` is a number, or the rule that chooses it."""

    penalty: float | str = "min"
    l1_ratio: float = 1.0
    grouped: bool = True
    whole_terms: bool = False
    unpenalised: tuple[Term, ...] = ()
    cv: int | None = 10
    seed: int = 0

    def __post_init__(self) -> None:
        penalty = self.penalty
        if not (
            penalty in LASSO_RULES
            if isinstance(penalty, str)
            else is_finite_number(penalty) and penalty > 0
        ):
            raise MultinomialError(
                f'The lasso\'s penalty must be a number above 0, "min" or "1se", not {penalty!r}.'
            )
        if not is_finite_number(self.l1_ratio) or not 0 < self.l1_ratio <= 1:
            raise MultinomialError(
                f"l1_ratio must be above 0 and at most 1, not {self.l1_ratio!r}. For a ridge "
                "penalty alone, use ridge= in multinom."
            )
        for name in ("grouped", "whole_terms"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise MultinomialError(f"{name} must be True or False, not {value!r}.")
        if self.cv is not None:
            check_whole("cv", self.cv, 2, limits.REPLICATES)
        check_whole("seed", self.seed, 0)

    @property
    def title(self) -> str:
        return "lasso" if self.l1_ratio == 1 else "elastic net"


class Penalty:
    """None. The others override what they change."""

    # What a summary calls the number of parameters, and a table the penalty.
    count_name, name = "", ""
    # Whether any p-values are shown, and whether AIC and BIC mean anything.
    has_tests = has_criteria = True
    strength = 0.0

    def describe(self, solver: str) -> str:
        """Name the method of fitting, given the solver's name."""
        return solver

    def notes(self, formula: Formula) -> list[Note]:
        return []

    def n_parameters(self, predictor: Any, theta: Array, likelihood: Callable[[], Any]) -> float:
        """Count the predictor's free parameters, or their effective number."""
        return predictor.size

    def is_slow_to_count(self, predictor: Predictor) -> bool:
        return False

    def not_selected(self, parameters: Parameters, values: Array) -> Array | bool:
        return False


class Firth(Penalty):
    """Half the log determinant of the information (Firth, 1993)."""

    def describe(self, solver: str) -> str:
        return "Firth"

    def notes(self, formula: Formula) -> list[Note]:
        return [Note("", "Fitted by Firth's penalised likelihood.")]


@dataclass(frozen=True)
class Decay(Penalty):
    """nnet's weight decay. R's summary still shows standard errors."""

    strength: float
    name = "Weight decay"


@dataclass(frozen=True)
class Ridge(Penalty):
    """A Gaussian prior on the slopes. `search` has the losses, if cross-validation chose it.

    `effective_df` is set where the solver has it, and the rows alone wouldn't give it.
    """

    strength: float
    search: pd.DataFrame | None = None
    effective_df: float | None = None
    count_name, name, has_tests = "Effective df", "Ridge penalty", False

    def describe(self, solver: str) -> str:
        return f"{solver}, ridge {self.strength:.4g}"

    def notes(self, formula: Formula) -> list[Note]:
        chosen = " Cross-validation chose the penalty." * (self.search is not None)
        return [Note(f"Ridge shrinks the coefficients, so they have no ordinary p-values.{chosen}")]

    def n_parameters(self, predictor: Any, theta: Array, likelihood: Callable[[], Any]) -> float:
        """Return tr((I + S)^-1 I), for information I and penalty S: m - tr((I + S)^-1 S)."""
        if self.effective_df is not None:
            return self.effective_df
        if predictor.size > limits.COEFFICIENTS:
            return np.nan  # it needs the whole information matrix
        penalty, theta = predictor.ridge(self.strength), theta[: predictor.size]
        inverse = invert(Penalised(likelihood(), penalty).at(theta, curvature=True).curvature, None)
        by_class = inverse.reshape((len(penalty.classes), penalty.columns.shape[0]) * 2)
        traces = np.einsum("kilj,ij->kl", by_class, as_array(penalty.columns))
        return float(len(theta) - np.vdot(traces, penalty.classes))

    def is_slow_to_count(self, predictor: Predictor) -> bool:
        return predictor.size > limits.QUICK_EFFECTIVE_DF


@dataclass(frozen=True)
class Lasso(Penalty):
    """The lasso or the elastic net, at the strength that was given or chosen."""

    strength: float
    options: LassoOptions = LassoOptions()
    has_tests = has_criteria = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.options.title.capitalize()} penalty"

    def describe(self, solver: str) -> str:
        return f"{self.options.title}, penalty {self.strength:.4g}"

    def notes(self, formula: Formula) -> list[Note]:
        lasso = self.options
        texts = [f"The L1 ratio is {lasso.l1_ratio:g}."] * (lasso.l1_ratio < 1)
        if isinstance(lasso.penalty, str):
            rule = "least log-loss" if lasso.penalty == "min" else "one-standard-error rule"
            texts.append(f"The penalty was chosen by {lasso.cv}-fold cross-validation ({rule}).")
        present = [set(term) for term in formula.terms]
        if free := [":".join(term) for term in lasso.unpenalised if set(term) in present]:
            texts.append(f"Not penalised: {listing(free)}.")
        shrunk = f"The {lasso.title} selects and shrinks, so there are no p-values and no AIC."
        return [Note(shrunk), *map(Note.everywhere, texts)]

    def n_parameters(self, predictor: Any, theta: Array, likelihood: Callable[[], Any]) -> float:
        """Count each column's distinct values over the classes, less one, whatever the baseline."""
        slopes = np.delete(predictor.coefficients(theta), predictor.parameters.intercept_at, axis=1)
        return len(slopes) - 1 + int(np.count_nonzero(np.diff(np.sort(slopes, axis=0), axis=0)))

    def not_selected(self, parameters: Parameters, values: Array) -> Array | bool:
        return (values == 0) & (parameters.column_of != parameters.intercept_at)

"""An analysis: a fit, the variance that gives it standard errors, and perhaps its rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from multinomial import progress
from multinomial.data.sample import Rows, Sample, Specification
from multinomial.data.survey import FEW_DF
from multinomial.errors import MultinomialError
from multinomial.fitting.fit import Fit
from multinomial.fitting.refits import Refits, Reweighting
from multinomial.inference.distributions import Test
from multinomial.inference.joint import JointEstimate, Style, joint_test_of
from multinomial.inference.quantities import Quantity
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import delta_covariance, dense

T = TypeVar("T")
# Computes a quantity from an analysis. A variance may ask it of each replicate or imputation.
Estimand: TypeAlias = Callable[["Analysis"], Quantity]


@dataclass(frozen=True)
class Linear:
    """An estimand that is linear in θ, so its gradient gives it in any replicate."""

    of: Estimand

    def __call__(self, analysis: "Analysis") -> Quantity:
        return self.of(analysis)


@dataclass(frozen=True)
class Spread:
    """A quantity with the variance and the degrees of freedom of each of its values.

    `draws` has their values in each bootstrap sample, and `more` any further columns to report.
    """

    quantity: Quantity
    variances: Array
    df: Array | float = np.inf
    draws: Array | None = None
    more: dict[str, Array] = field(default_factory=dict)


class Variance(ABC):
    """A way to measure uncertainty. Every interval and Wald test comes from one of these."""

    # Its name as a keyword, the degrees of freedom of t, and the form of joint tests.
    cov_type: str
    df = math.inf
    style = Style.CHI_SQUARED
    # Whether the likelihood is that of the data, so that its ratios and AIC hold.
    likelihood_ratios = False
    information_criteria = False
    # Whether averages allow, by default, for the sampling of the rows' predictors.
    samples_predictors = True
    # Whether a saved fit needs its rows for some tests.
    needs_rows = False
    dispersion = 1.0

    @abstractmethod
    def describe(self, spec: Specification) -> str:
        """Name it in words, as in "clustered (30 clusters)"."""

    def notes(self, spec: Specification) -> list[str]:
        """Say what a reader of its figures must know."""
        return []

    def advice(self, spec: Specification) -> str:
        """Say how to get other programs' figures, if these differ."""
        return ""

    def warning(self) -> str:
        """Say what a user who reads no notes must know."""
        return ""

    def cautions(self, spec: Specification) -> list[str]:
        """Pick the notes without which a table would mislead."""
        return [self.warning()] * bool(self.warning())

    def for_storage(self, analysis: "Analysis", with_rows: bool) -> "Variance":
        """Return it without anything from which a row or a cluster could be worked out."""
        return self

    def widened(self, extra: Array) -> "Variance":
        """Return it with another covariance of θ added."""
        raise NotImplementedError

    def copies(self, analysis: "Analysis") -> Sequence["Analysis"]:
        """Return the analyses whose estimates are averaged: one, unless data are imputed."""
        return [analysis]

    @abstractmethod
    def spread(self, analysis: "Analysis", of: Estimand) -> Spread:
        """Estimate a quantity, and the variance of each of its values."""

    @abstractmethod
    def covariance(self, analysis: "Analysis", of: Estimand) -> tuple[Quantity, Array]:
        """Estimate a quantity, and the covariance of its values."""

    def ratio_test(self, test: Test, dropped: Array) -> Test:
        """Adjust the likelihood-ratio test of some marked columns of the design."""
        return test

    def ratio_test_against(self, test: Test, smaller: "Variance") -> Test:
        """The same, against a smaller fit whose columns may be written otherwise."""
        return self.ratio_test(test, np.zeros(0, bool))

    def joint_estimate(
        self, analysis: "Analysis", estimate: JointEstimate, gradient: Array
    ) -> JointEstimate:
        """Give some values what their joint test needs, such as degrees of freedom of their own."""
        return estimate

    def test(self, estimates: Sequence[JointEstimate], wald: bool) -> Test:
        """Test that some values are all 0, given their estimate in each of `copies`."""
        return joint_test_of(estimates[0], self.style, wald)

    def joint(self, analysis: "Analysis", of: Estimand, wald: bool) -> Test:
        """Test that all of a quantity's values are 0: by the default test, or else by Wald's."""
        estimates, few = [], False
        for copy in analysis.copies:
            quantity, covariance = copy.variance.covariance(copy, of)
            gradient, known = (
                dense(quantity.gradient),
                (quantity.status <= Status.FEW_CLUSTERS).all(),
            )
            model = delta_covariance(gradient, copy.fit.covariance)
            found = JointEstimate(
                quantity.values, covariance + (0 if known else np.nan), copy.variance.df, model
            )
            estimates.append(
                copy.variance.joint_estimate(copy, found, gradient) if known else found
            )
            if not self.likelihood_ratios:
                few |= estimates[-1].df < FEW_DF or analysis.spec.recipe.groups.too_few
            few |= Status.FEW_CLUSTERS in quantity.status
        return replace(self.test(estimates, wald), few_clusters=bool(few))

    def adjusts_by_own_covariance(self, wald: bool) -> bool:
        """Say whether a type II test sets a term apart from its interactions by this
        covariance, as `car::Anova` does, and not by the model's."""
        return self.style == Style.CHI_SQUARED or (wald and self.style == Style.RAO_SCOTT)


@dataclass(frozen=True)
class Analysis:
    """What every result is computed from.

    `rows` gives the fitted rows, or explains why it can't. `statistics` keeps the few
    figures that need them, so that a saved fit has those too.
    """

    fit: Fit
    variance: Variance
    rows: Rows
    statistics: dict[str, Any] = field(default_factory=dict)
    # In a replicate, it gives the factors of the rows' weights.
    reweighting: Reweighting | None = None
    # Most replicates want only a quantity's values, so its gradient may be left at 0.
    needs_gradients: bool = True

    @property
    def spec(self) -> Specification:
        return self.fit.spec

    @property
    def sample(self) -> Sample:
        return self.rows()

    @property
    def copies(self) -> Sequence["Analysis"]:
        return self.variance.copies(self)

    def mean(self, function: Callable[["Analysis"], Any]) -> Any:
        """Average a function over the imputations, if there are any."""
        first, *others = map(function, self.copies)
        return sum(others, first) / (1 + len(others)) if others else first

    def against(self, baseline: int) -> "Analysis":
        return replace(self, fit=self.fit.against(baseline))

    def refits(self) -> Refits:
        return Refits(self.fit, self.sample)

    @property
    def has_errors(self) -> bool:
        return self.fit.supports("tests")

    @property
    def has_likelihood_ratios(self) -> bool:
        """Negative probabilities inflate the likelihood, so crossing curves rule them out too."""
        return self.variance.likelihood_ratios and not self.fit.crossing

    def require_likelihood_ratios(self, what: str) -> None:
        self.fit.require("tests", what)
        self.fit.require_valid_likelihood(what)
        if not self.variance.likelihood_ratios:
            raise MultinomialError(
                f"{what} rests on the likelihood, which is not valid with "
                f"{self.variance.describe(self.spec)} standard errors. Use Wald tests and "
                "intervals, which are the default: anova(), for example."
            )


class HasAnalysis(Protocol):
    """What users hold: any object that wraps an analysis."""

    @property
    def _analysis(self) -> Analysis: ...


def analysis_of(fit: Any, what: str) -> Analysis:
    if not isinstance(getattr(fit, "_analysis", None), Analysis):
        raise MultinomialError(
            f"{what} needs a fit, such as one from multinom(), not a {type(fit).__name__}."
        )
    return fit._analysis


def statistic(compute: Callable[[Analysis], T]) -> Callable[[Analysis], T]:
    """Compute a figure once, and keep it with the analysis under the function's name."""

    @wraps(compute)
    def remembered(analysis: Analysis) -> T:
        if compute.__name__ not in analysis.statistics:
            with progress.task("Computing", analysis.fit.settings.progress, None):
                analysis.statistics[compute.__name__] = compute(analysis)
        return analysis.statistics[compute.__name__]

    return remembered

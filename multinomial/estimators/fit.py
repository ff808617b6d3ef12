"""A fit's few primitives, and the scalars that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from multinomial import limits
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.estimators.maximum import maximum_likelihood, null_start
from multinomial.estimators.options import FitOptions
from multinomial.estimators.ridge import effective_df, ridge_penalty
from multinomial.families.likelihood import Block, Likelihood
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.covariance import Covariance
from multinomial.numerics.solution import Solution

VANISHING_SHARE = 1e-10


@dataclass(frozen=True)
class Audit:
    """For a fit that follows nnet: the exact fit, and how many singular values R drops."""

    exact: Solution
    discarded: int


@dataclass(frozen=True)
class Fit:
    """`covariance` is the chosen one; the estimate's own is the model-based one."""

    sample: Sample
    options: FitOptions
    estimate: Solution
    baseline: int
    cov_type: str
    covariance: Covariance | None
    ridge: float = 0.0
    ridge_search: pd.DataFrame | None = None
    audit: Audit | None = None

    @property
    def n_classes(self) -> int:
        return len(self.sample.classes)

    @property
    def others(self) -> list[int]:
        """The classes that have an equation."""
        return [k for k in range(self.n_classes) if k != self.baseline]

    @cached_property
    def labels(self) -> pd.Index:
        return self.sample.labels

    @property
    def penalised(self) -> bool:
        """Whether shrinkage rules out ordinary tests and intervals."""
        return bool(self.ridge or self.options.decay)

    @property
    def saturates(self) -> bool:
        """Whether this is nnet's logistic form for a two-level factor."""
        two_levels = self.n_classes == 2 and self.sample.recipe.count_columns is None
        return two_levels and self.options.method == "nnet"

    @property
    def has_constant(self) -> bool:
        return self.estimate.basis.constant is not None

    def likelihood(self) -> Likelihood:
        """Build the likelihood again, on the estimate's working columns."""
        return self.estimate.basis.likelihood(self.sample.blocks(), self.n_classes)

    @cached_property
    def n_params(self) -> int | float:
        """The number of free coefficients; for ridge, the effective number."""
        basis = self.estimate.basis
        size = (self.n_classes - 1) * basis.width
        if not self.ridge:
            return size
        if size > limits.COEFFICIENTS:
            return np.nan  # it needs the whole information matrix
        penalty = ridge_penalty(self.likelihood(), basis, self.sample.intercept_at, self.ridge)
        return effective_df(penalty, self.estimate.working)

    @property
    def df_model(self) -> int | float:
        return self.n_params - (self.n_classes - 1) * self.has_constant

    @cached_property
    def llnull(self) -> float:
        """The log-likelihood with only intercepts and the offsets."""
        totals = self.sample.class_totals
        if not self.sample.recipe.offset.nodes:
            return float(totals @ np.log(totals / totals.sum()))

        def constant_only(block: Block) -> Block:
            return replace(block, x=Columns(np.ones((1, len(block.totals)))))

        null = Likelihood(self.sample.blocks().map(constant_only).cache(), len(totals), 1)
        return maximum_likelihood(null, null_start(null, np.ones(1)))[0].point.value

    def criterion(self, name: str) -> float:
        """Return AIC or BIC, or NaN where dependent rows make them meaningless."""
        if self.cov_type in ("cluster", "survey"):
            return np.nan
        price = 2 if name == "aic" else np.log(self.sample.nobs)
        return float(-2 * self.estimate.llf + price * self.n_params)

    @property
    def has_likelihood_ratios(self) -> bool:
        return self.cov_type == "nonrobust" and not self.penalised

    def std_errors(self, variances: Callable[[Covariance], Array]) -> Array:
        """Return the roots of variances that a function takes from the chosen covariance.

        A sandwich is 0 along a contrast that no cluster varies, such as a cluster's own
        dummy. That says nothing of its precision, so it becomes NaN.
        """
        assert self.covariance is not None and self.estimate.covariance is not None
        chosen = variances(self.covariance)
        if self.cov_type != "nonrobust":
            vanishes = chosen < VANISHING_SHARE * variances(self.estimate.covariance)
            chosen = np.where(vanishes, np.nan, chosen)
        return np.sqrt(chosen)

    def require_inference(self, what: str) -> Covariance:
        if self.penalised or self.covariance is None:
            raise MultinomialError(
                f"{what} is not available for a penalised fit: shrinkage biases its estimates, "
                'so ordinary tests don\'t hold. Fit without a penalty, or use method="firth".'
            )
        return self.covariance

    def require_likelihood_ratios(self, what: str) -> None:
        self.require_inference(what)
        if not self.has_likelihood_ratios:
            raise MultinomialError(
                f"{what} rests on the likelihood, which is not valid with {self.cov_type} "
                'standard errors. Use Wald tests and intervals, such as anova(test="wald").'
            )

    def unidentified_columns(self) -> Array:
        """Mark the columns whose coefficients collinearity leaves without their meaning.

        As in R, the last of some collinear columns is aliased, and the others stay. But if an
        interaction loses a column, the terms within it no longer refer to the reference level,
        so all that take part are marked. nnet drops no column, so there too all are marked.
        """
        basis, terms = self.estimate.basis, self.sample.design.terms
        marked = ~basis.kept
        if not marked.any():
            return marked
        involved = self.estimate.alias_members()
        if self.audit is not None:
            return np.logical_or.reduce(involved)
        for members, column in zip(involved, np.flatnonzero(marked), strict=True):
            own = next((set(t.variables) for t in terms if t.start <= column < t.stop), set())
            if any(set(t.variables) < own and members[t.span].any() for t in terms):
                marked = marked | members
        return marked

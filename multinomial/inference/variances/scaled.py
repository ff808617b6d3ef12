"""Model-based errors that are scaled up: for overdispersed counts, and for few groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, special

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Specification
from multinomial.errors import counted
from multinomial.fitting.random_intercepts import group_codes
from multinomial.fitting.separation.estimability import VANISHED
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.distributions import Test
from multinomial.inference.joint import JointEstimate
from multinomial.inference.quantities import Quantity
from multinomial.inference.statistics import n_parameters
from multinomial.inference.variances.delta import ModelBased
from multinomial.models.hypotheses import zero_unless
from multinomial.numerics import Array
from multinomial.numerics.covariance import delta_covariance, delta_variances


@dataclass(frozen=True)
class Overdispersed(ModelBased):
    """The covariance times Pearson's `dispersion`, with t and F on its degrees of freedom."""

    dispersion: float = 1.0
    df: float = math.inf

    cov_type = "quasi"

    def describe(self, spec: Specification) -> str:
        return f"scaled by a dispersion of {self.dispersion:.3g}"

    def notes(self, spec: Specification) -> list[str]:
        return [
            "The counts vary more than the model allows, so standard errors are scaled, and tests "
            f"are t and F on {counted(round(self.df), 'degree')} of freedom. AIC and BIC aren't "
            "scaled."
        ]

    def advice(self, spec: Specification) -> str:
        return 'For the unscaled errors of R\'s nnet, use cov_type="nonrobust".'

    def matrix_of(self, analysis: Analysis) -> Array:
        return self.dispersion * analysis.fit.covariance

    def ratio_test(self, test: Test, dropped: Array) -> Test:
        statistic = test.statistic / self.dispersion / (test.df or np.nan)
        return replace(test, name=f"scaled {test.name}", statistic=statistic, df_denom=self.df)

    def test(self, estimates: Sequence[JointEstimate], wald: bool) -> Test:
        found = super().test(estimates, wald)
        return replace(found, statistic=found.statistic / found.df, df_denom=self.df)


def overdispersed(analysis: Analysis, kind: str) -> Variance:
    """Scale the errors if Pearson's test, over the rows that count several, rejects at 5%."""
    fit, recipe = analysis.fit, analysis.spec.recipe

    def sums(chunk: Chunk) -> Array:
        block, copies = recipe.block(chunk), 1 if chunk.units.copies is None else chunk.units.copies
        probs, sizes = fit.at(block.x, block.offset).probabilities, block.totals / copies
        inverse = np.divide(1, probs, out=np.zeros(probs.shape), where=probs > VANISHED)
        pearson = ((block.counts - probs * block.totals) ** 2 * inverse).sum(axis=0) / block.totals
        cells = np.count_nonzero(inverse, axis=0)
        # The exact variance of X², which small counts and rare classes make more than 2 df.
        variance = 2 * (cells - 1) + (inverse.sum(axis=0) - cells**2 - 2 * cells + 2) / sizes
        parts = np.array([pearson, (cells - 1) * copies, variance * copies, block.totals])
        return parts @ ((sizes > 1) & (cells > 1))

    pearson, cells, variance, total = analysis.sample.chunks(collapse=False).sum(sums)
    fitted = n_parameters(analysis) - fit.solution.n_undetermined
    df = cells - fitted * total / analysis.spec.nobs
    if not df > 0.5:
        return analysis.variance
    scale = max(variance / (2 * cells), 1)
    fits = special.chdtrc(df / scale, pearson / scale) >= 0.05 or pearson <= df
    return analysis.variance if fits else Overdispersed(float(pearson / df), float(df))


@dataclass(frozen=True)
class BetweenWithin(ModelBased):
    """For random intercepts in G groups, with p `columns` that are constant within them.

    Maximum likelihood shrinks the variance `between` groups by (G - p) / G, which is undone. A
    quantity that has most of its variance from there gets t on G - p, and any other z.
    """

    between: Any = None
    columns: Any = None
    n_groups: int = 0
    n_equations: int = 1

    cov_type = "between-within"

    @property
    def _between_df(self) -> float:
        return max(self.n_groups - int(self.columns.sum()), 1)

    def describe(self, spec: Specification) -> str:
        return "model-based, between-within"

    def notes(self, spec: Specification) -> list[str]:
        return [
            f"Tests use t on {counted(self._between_df, 'degree')} of freedom between groups, and "
            "z within them."
        ]

    def advice(self, spec: Specification) -> str:
        return 'For the errors of R\'s glmer and clmm, use cov_type="nonrobust".'

    def _padded(self, analysis: Analysis) -> Array:
        """One group's intercepts add parameters to θ."""
        return np.pad(self.between, (0, analysis.fit.model.size - len(self.between)))

    def matrix_of(self, analysis: Analysis) -> Array:
        return analysis.fit.covariance + (self.n_groups / self._between_df - 1) * self._padded(
            analysis
        )

    def df_of(self, analysis: Analysis, quantity: Quantity) -> Array:
        matrices = self._padded(analysis), analysis.fit.covariance
        between, whole = (delta_variances(quantity.gradient, each) for each in matrices)
        return np.where(between > whole / 2, self._between_df, np.inf)

    def ratio_test(self, test: Test, dropped: Array) -> Test:
        """Bartlett's factor for a multivariate regression of the groups, on d of its columns."""
        if not (count := np.count_nonzero(dropped & self.columns)):
            return test
        factor = max(self._between_df - (self.n_equations - count + 1) / 2, 0) / self.n_groups
        share = count / np.count_nonzero(dropped)
        statistic = test.statistic * (1 - share + share * factor)
        return replace(test, name=f"Bartlett-corrected {test.name}", statistic=statistic)

    def joint_estimate(
        self, analysis: Analysis, estimate: JointEstimate, gradient: Array
    ) -> JointEstimate:
        between = delta_covariance(gradient, self._padded(analysis))
        shares = linalg.eigvals(linalg.pinvh(np.asarray(estimate.model)) @ between).real
        # Only the dimensions between groups make the statistic vary more than χ².
        count = np.count_nonzero(shares > 0.5)
        return replace(estimate, df=self._between_df * len(shares) / count if count else np.inf)

    def test(self, estimates: Sequence[JointEstimate], wald: bool) -> Test:
        found, df = super().test(estimates, wald), estimates[0].df
        if df == np.inf:
            return found
        # Hotelling's T², for as many dimensions as share a column.
        denominator = max(df - min(self.n_equations, found.df) + 1, 1)
        return replace(
            found, statistic=found.statistic * denominator / df / found.df, df_denom=denominator
        )


def between_within(analysis: Analysis, kind: str) -> BetweenWithin:
    fit, sample, covariance = analysis.fit, analysis.sample, analysis.fit.covariance
    predictor, (labels, groups) = fit.model.predictor, group_codes(sample)
    x = sample.by_row(
        lambda chunk: sample.design.matrix(chunk.table).to_array(), "A random intercept"
    )
    example = np.empty(len(labels), int)
    example[groups] = np.arange(len(groups))
    constant = (np.abs(x - x[:, example[groups]]) <= 1e-10 * np.ptp(x, axis=1)[:, None]).all(axis=1)
    column_of = fit.parameters.column_of
    # What is left of the covariance when all the other parameters are known.
    others = linalg.block_diag(
        predictor.gradient_of(zero_unless(predictor, constant[column_of])),
        np.eye(fit.model.mixing.size),
    )
    known = linalg.orth(others.T / np.linalg.norm(others, axis=1).clip(1e-300))
    moved = covariance @ known
    between = covariance - moved @ linalg.pinvh(known.T @ moved, rtol=1e-10) @ moved.T
    constant[column_of[predictor.aliased]] = False
    return BetweenWithin(between, constant, len(labels), len(fit.parameters.on([]).equations))

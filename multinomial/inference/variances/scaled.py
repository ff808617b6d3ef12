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
from multinomial.fitting.separation.estimability import VANISHED
from multinomial.fitting.units import group_codes
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.distributions import Test
from multinomial.inference.joint import JointEstimate
from multinomial.inference.quantities import Quantity
from multinomial.inference.statistics import n_parameters
from multinomial.inference.variances.delta import ModelBased
from multinomial.models.effects import CONSTANT
from multinomial.models.hypotheses import zero_unless
from multinomial.models.predictor import group_sums
from multinomial.numerics import Array
from multinomial.numerics.covariance import delta_covariance, delta_variances


@dataclass(frozen=True)
class Overdispersed(ModelBased):
    """The covariance times Pearson's `dispersion`, with t and F on its degrees of freedom."""

    dispersion: float = 1.0
    df: float = math.inf

    cov_type = "quasi"

    def describe(self, spec: Specification) -> str:
        return "quasi-likelihood"

    def notes(self, spec: Specification) -> list[str]:
        return [
            "The counts vary more than the model allows, so errors are scaled. AIC and BIC aren't.",
            f"Tests use F, and t on {counted(round(self.df), 'degree')} of freedom, with a "
            f"dispersion of {self.dispersion:.3g}.",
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
    """For random intercepts in G groups, with p `columns` that vary mostly between them.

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
        return self._bartlett(test, int((dropped & self.columns).sum()), int(dropped.sum()))

    def ratio_test_against(self, test: Test, smaller: Variance) -> Test:
        if test.variances is not None:
            # As for a Wishart matrix on G - p df, whose eigenvalues are compared with G.
            size = 1 if test.variances[0] == "independent" else test.variances[1]
            lost = self.columns.sum() + (size + 1) / 3
            return replace(test, shrinkage=float(lost / np.sqrt(2 * self.n_groups)))
        if not isinstance(smaller, BetweenWithin):
            return test
        count = int(self.columns.sum() - smaller.columns.sum())
        return self._bartlett(test, count, len(self.columns) - len(smaller.columns))

    def _bartlett(self, test: Test, count: int, n_dropped: int) -> Test:
        """Use the factor for a multivariate regression of the groups on `count` more columns.

        With too few groups for that, there is no test.
        """
        if not 0 < count <= n_dropped:
            return test
        room = self.n_groups - self.columns.sum() - (self.n_equations - count + 1) / 2
        factor, share = room / self.n_groups if room > 0 else np.nan, count / n_dropped
        statistic = test.statistic * (1 - share + share * factor)
        name = f"Bartlett-corrected {test.name}"
        return replace(test, name=name, statistic=statistic, few_clusters=not room > 0)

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


def _between_groups(analysis: Analysis, groups: Array) -> Array:
    """Mark the columns whose slopes are random, or known mostly from differences between groups.

    As in a linear model whose errors have the variance 4, which is the logit's at even odds.
    """
    fit, sample, what = analysis.fit, analysis.sample, "A random intercept"
    x = sample.by_row(lambda chunk: sample.design.matrix(chunk.table).to_array(), what)
    totals = sample.by_row(lambda chunk: chunk.totals, what)
    x, sizes = x - x[:, :1], np.bincount(groups, totals)
    means = group_sums(groups, len(sizes), totals, x.T) / sizes[:, None]
    mixing: Any = fit.model.mixing
    intercepts = mixing.effects.patterns.T * (mixing.effects.columns == CONSTANT)
    loadings = fit.parameters.on([]).equations @ intercepts @ mixing.loadings(fit.solution.theta)
    variance = (loadings**2).sum(axis=1).mean()
    precisions = 1 / (variance + 4 / sizes)
    between = precisions @ (means - np.average(means, 0, precisions)) ** 2
    is_random = np.isin(np.arange(len(x)), mixing.terms)
    return is_random | (between >= (x - means[groups].T) ** 2 @ totals / 4)


def between_within(analysis: Analysis, kind: str) -> BetweenWithin:
    fit, sample, covariance = analysis.fit, analysis.sample, analysis.fit.covariance
    predictor, (labels, groups) = fit.model.predictor, group_codes(sample)
    marked = _between_groups(analysis, groups)
    column_of = fit.parameters.column_of
    # What is left of the covariance when all the other parameters are known.
    others = linalg.block_diag(
        predictor.gradient_of(zero_unless(predictor, marked[column_of])),
        np.eye(fit.model.mixing.size),
    )
    known = linalg.orth(others.T / np.linalg.norm(others, axis=1).clip(1e-300))
    moved = covariance @ known
    between = covariance - moved @ linalg.pinvh(known.T @ moved, rtol=1e-10) @ moved.T
    marked[column_of[predictor.aliased]] = False
    return BetweenWithin(between, marked, len(labels), len(fit.parameters.on([]).equations))

"""Sandwiches that are corrected for each unit's pull on its own fit: CR3, CR2 and BRL.

A unit's score s_g is replaced by A_g s_g. For CR2 and BRL, A_g is (I - L_g)^-1/2, which makes V
unbiased if the rows are independent and unweighted (Bell and McCaffrey, 2002). For CR3 it is
(I - L_g)^-1, which approximates the jackknife. `leverages` defines L_g.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from multinomial.data.sample import RowsNotStored, Specification
from multinomial.data.survey import Sampling
from multinomial.inference.analysis import Analysis, Estimand, Variance, statistic
from multinomial.inference.joint import VANISHING, JointEstimate, Style
from multinomial.inference.quantities import Quantity, parameters_of
from multinomial.inference.variances.leverages import Leverages, leverages_of
from multinomial.inference.variances.moments import Forms, UnitMoments, bias_and_df, wishart_df
from multinomial.inference.variances.sandwich import Sandwich, design_notes, sampling_notes
from multinomial.inference.variances.scores import (
    ScoreSums,
    centred,
    kept_units,
    score_sums,
    summed_scores,
    units_of,
)
from multinomial.models.predictor import group_sums
from multinomial.numerics import Array
from multinomial.numerics.covariance import Gradient, delta_covariance, delta_variances, times
from multinomial.numerics.threads import blas_threads_for

# With up to this many coefficients, a saved fit keeps `Forms` for its degrees of freedom.
_MOST_FOR_FORM = 30


@dataclass(frozen=True)
class Corrected(Sandwich):
    """CR3, with t on G - 1. Of the clusters, `n_exact` have their own correction."""

    n_exact: int = 0

    def notes(self, spec: Specification) -> list[str]:
        return [*design_notes(self, spec), *self._size_notes()]

    def _size_notes(self) -> list[str]:
        if self.n_exact > self.df:
            return []
        return [
            f"To save time, the {self.n_exact:,} clusters with most leverage have their own "
            f"{self.cov_type} correction, and the others share that of their mean."
        ]


@dataclass(frozen=True)
class Satterthwaite(Corrected):
    """CR2. Each quantity has its own degrees of freedom: those of the χ² that its estimated
    variance is most like. Joint tests are Pustejovsky and Tipton's approximate Hotelling T².

    Those need the rows. A saved fit has a `form` in their place or, with many coefficients, only
    its parameters' degrees of freedom, in `parameter_df` under its baseline.
    """

    root: Any = None
    form: Array | None = None
    parameter_df: dict[Any, Array] = field(default_factory=dict)
    form_of_norms: Array | None = None

    corrects_means = True

    @property
    def style(self) -> Style:  # type: ignore[override]
        return Style.HOTELLING

    def notes(self, spec: Specification) -> list[str]:
        method = (
            "Tests use t with Satterthwaite's degrees of freedom, and the approximate "
            "Hotelling F (HTZ)."
        )
        return [method, *self._size_notes()]

    @property
    def needs_rows(self) -> bool:  # type: ignore[override]
        return self.root.shape[1] > _MOST_FOR_FORM

    def for_storage(self, analysis: Analysis, with_rows: bool) -> Variance:
        if self.form is not None or self.parameter_df:
            return self
        if not self.needs_rows:
            forms = forms_of(analysis)
            return replace(self, form=forms.of_variance, form_of_norms=forms.of_norms)
        quantity = parameters_of(analysis.fit)
        return replace(self, parameter_df={quantity.keys: self.df_of(analysis, quantity)})

    def _sums(self, analysis: Analysis, n_values: int = 1) -> UnitMoments | Forms:
        if self.form is not None:
            return Forms(self.form, self.form_of_norms)
        try:
            is_many = not self.needs_rows and n_values > self.root.size
            return forms_of(analysis) if is_many else unit_leverages(analysis).moments
        except RowsNotStored as error:
            raise RowsNotStored(
                f"With {self.cov_type} and over {_MOST_FOR_FORM} coefficients, these degrees of "
                "freedom need the fitted rows. Pass data= to mn.load, or use fit.with_data(data)."
            ) from error

    @property
    def _expected(self) -> Array:
        """E(V), if the scores have the variances that are assumed."""
        return self.root @ self.root.T - (0 if self.unestimable is None else self.unestimable)

    def df_of(self, analysis: Analysis, quantity: Quantity) -> Array:
        """Return 2 E(v)² / Var(v) for the estimated variance v of each value."""
        if quantity.keys in self.parameter_df:
            return self.parameter_df[quantity.keys]
        expected = delta_variances(quantity.gradient, self._expected)
        # Scaled to E(v) = 1. One with no variance keeps 0s, and gets NaN.
        scales = np.sqrt(np.where(expected > 0, expected, np.inf))[:, None]
        found = self._sums(analysis, len(scales)).squares(
            times(quantity.gradient, self.root) / scales
        )
        return 1 / np.where(found > 0, found, np.nan)

    def joint_estimate(
        self, analysis: Analysis, estimate: JointEstimate, gradient: Array
    ) -> JointEstimate:
        mean = delta_covariance(gradient, self._expected)
        with blas_threads_for(len(self.root)):
            df = wishart_df(self._sums(analysis), (gradient @ self.root).T, mean, True)
        return replace(estimate, df=df)


@dataclass(frozen=True)
class BiasReduced(Satterthwaite):
    """Bias-reduced linearisation, for any design. Its moments allow for weights, strata and the
    estimated correlation within clusters (Imbens and Kolesár, 2016).

    Under those, V has the mean `expected` where it should have `target`. Each quantity's variance
    is divided by the ratio of the two.
    """

    expected: Any = None
    target: Any = None

    @property
    def style(self) -> Style:  # type: ignore[override]
        return Style.CORRECTED_RAO_SCOTT

    @property
    def _expected(self) -> Array:
        return self.expected

    def notes(self, spec: Specification) -> list[str]:
        method = (
            f"Tests use t with Satterthwaite's degrees of freedom, and the {self.style.value} F."
        )
        return [method, *sampling_notes(spec)]

    def advice(self, spec: Specification) -> str:
        if spec.recipe.groups.survey:
            return "For the errors of R's survey and Stata's svy, use cov_type=\"linearized\"."
        return 'For the errors of clubSandwich, use cov_type="CR2"; for Stata\'s, "CR1".'

    def widened(self, extra: Array) -> Variance:
        return replace(self, matrix=self.matrix + extra)

    def _biases(self, gradient: Gradient) -> Array:
        expected, target = (
            delta_variances(gradient, each) for each in (self.expected, self.target)
        )
        usable = (expected > VANISHING * target) & (target > 0)
        return np.divide(expected, target, out=np.ones(len(target)), where=usable)

    def _variances(self, analysis: Analysis, quantity: Quantity) -> tuple[Quantity, Array]:
        quantity, variances = super()._variances(analysis, quantity)
        return quantity, variances / self._biases(quantity.gradient)

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity, covariance = super().covariance(analysis, of)
        scales = self._biases(quantity.gradient) ** -0.5
        return quantity, covariance * np.outer(scales, scales)

    def joint_estimate(
        self, analysis: Analysis, estimate: JointEstimate, gradient: Array
    ) -> JointEstimate:
        covariance, expected, target = (
            delta_covariance(gradient, each) for each in (self.matrix, self.expected, self.target)
        )
        with blas_threads_for(len(self.root)):
            bias, df, df_each = bias_and_df(
                self._sums(analysis), (gradient @ self.root).T, expected, target
            )
        return JointEstimate(estimate.values, covariance / bias, df, target, df_each)


@statistic
def unit_leverages(analysis: Analysis) -> Leverages:
    return leverages_of(analysis, units_of(analysis), analysis.variance.cov_type)


@statistic
def forms_of(analysis: Analysis) -> Forms:
    return unit_leverages(analysis).moments.forms(exactly=analysis.variance.cov_type == "CR2")


def corrected(analysis: Analysis, kind: str) -> Corrected:
    units, groups = kept_units(analysis), analysis.spec.recipe.groups
    found = analysis.statistics[unit_leverages.__name__] = leverages_of(analysis, units, kind)
    sums = analysis.statistics[summed_scores.__name__] = score_sums(
        analysis.spec, units, len(found.root)
    )
    sampling: Any = groups.sampling
    root, matrix = found.root, _spread(found, sums, sampling, groups.stratified)
    parts = kind, root @ matrix @ root.T, sampling.df, found.unestimable, len(found.scores)
    if kind != "BRL":
        return Corrected(*parts) if kind == "CR3" else Satterthwaite(*parts, root)
    expected, target = (
        root @ each @ root.T for each in (found.moments.expected, found.moments.target)
    )
    return BiasReduced(*parts, root, expected=expected, target=target)


def _spread(found: Leverages, sums: ScoreSums, sampling: Sampling, stratified: bool) -> Array:
    """Return the spread of the corrected scores, by changing that of the plain ones."""
    root, scores, count = found.root, found.scores, len(found.scores)
    counts, factors, strata = (each[:count] for each in found.weights[:3])
    squares, totals = root.T @ sums.squares @ root, sums.totals @ root
    if not stratified:  # the total is 0, unless there is a penalty
        size = sampling.sizes[0]
        squares, scores = (
            centred(squares, totals, sampling) * (1 - 1 / size),
            scores - totals / size,
        )
    shared = found.corrections[count] if count < len(found.corrections) else np.eye(len(squares))
    own = np.linalg.solve(shared, np.einsum("gij,gj->ig", found.corrections[:count], scores)).T
    squares += (own.T * counts * factors) @ own - (scores.T * counts * factors) @ scores
    if stratified:
        totals += group_sums(strata, len(totals), counts, own - scores)
        squares = centred(squares, totals, sampling)
    return shared @ squares @ shared

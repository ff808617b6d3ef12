"""Rubin's rules, over M imputations that each have a fit and a variance of any kind."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from multinomial.data.sample import Rows, Specification
from multinomial.errors import MultinomialError
from multinomial.inference.analysis import Analysis, Estimand, Spread, Variance
from multinomial.inference.distributions import Test
from multinomial.inference.joint import JointEstimate, Style, is_rao_scott, joint_test_of
from multinomial.inference.quantities import Quantity
from multinomial.inference.statistics import n_parameters
from multinomial.models.model import Model
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.solution import Solution


@dataclass(frozen=True)
class Rubin(Variance):
    """The estimate is the copies' mean, and its variance T = U + (1 + 1/M) B, where U is their
    mean variance and B the variance between them. `df` is that of the complete data."""

    models: tuple[Model, ...]
    solutions: tuple[Solution, ...]
    variances: tuple[Variance, ...]
    class_totals: Array
    df: float = math.inf
    cov_type: str = ""

    def describe(self, spec: Specification) -> str:
        return f"{self.variances[0].describe(spec)}, pooled"

    def warning(self) -> str:
        return next(filter(None, (variance.warning() for variance in self.variances)), "")

    def notes(self, spec: Specification) -> list[str]:
        style = self.variances[0].style
        joint = "D1" if style == Style.CHI_SQUARED else f"the pooled {style.value} F"
        pooling = (
            f"{len(self.solutions)} imputations are pooled by Rubin's rules. Tests use t with "
            "Barnard "
            f"and Rubin's degrees of freedom, and {joint}. Figures of fit are their means."
        )
        others = (note for each in self.variances for note in each.notes(spec))
        return [
            pooling,
            *dict.fromkeys(note for note in others if not note.startswith("Tests use")),
        ]

    def cautions(self, spec: Specification) -> list[str]:
        return [*dict.fromkeys(note for each in self.variances for note in each.cautions(spec))]

    def copies(self, analysis: Analysis) -> list[Analysis]:
        known = analysis.statistics.setdefault("imputations", [{} for _ in self.solutions])
        parts = zip(
            self.models,
            self.solutions,
            self.variances,
            self.class_totals,
            analysis.rows.imputations,
            known,
            strict=True,
        )
        return [
            Analysis(
                replace(
                    analysis.fit,
                    spec=replace(rows.spec, class_totals=totals),
                    model=model.against(analysis.fit.baseline),
                    solution=solution,
                ),
                variance,
                rows,
                statistics,
            )
            for model, solution, variance, totals, rows, statistics in parts
        ]

    def advice(self, spec: Specification) -> str:
        return next(filter(None, (variance.advice(spec) for variance in self.variances)), "")

    def adjusts_by_own_covariance(self, wald: bool) -> bool:
        return False

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        return pooled_spread([copy.variance.spread(copy, of) for copy in analysis.copies], self.df)

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantities, matrices = zip(
            *(copy.variance.covariance(copy, of) for copy in analysis.copies), strict=True
        )
        quantity, values = _mean(quantities)
        return quantity, np.mean(matrices, axis=0) + _between(values)

    def test(self, estimates: Sequence[JointEstimate], wald: bool) -> Test:
        first = self.variances[0]
        return self.pooled_test(estimates, first.style, wald, self.df, first)

    @staticmethod
    def pooled_test(
        estimates: Sequence[JointEstimate],
        style: Style,
        wald: bool,
        complete_df: float,
        own: Variance | None = None,
    ) -> Test:
        """D1 (Li, Raghunathan and Rubin, 1991): Wald's test with covariance (1 + r) U, where r is
        the mean relative increase in variance. The copies' `own` variance keeps its small-sample
        form."""
        values = np.array([each.values for each in estimates])
        within, between = np.mean([each.covariance for each in estimates], axis=0), _between(values)
        model = (
            None
            if estimates[0].model is None
            else np.array([each.model for each in estimates]).mean(axis=0)
        )
        count, k = values.shape
        mean, df = values.mean(axis=0), float(np.mean([each.df for each in estimates]))
        if is_rao_scott(style, wald) and model is not None:
            total = within + between
            if not np.isfinite(total).all():
                return joint_test_of(JointEstimate(mean, total, df, model), style, wald)
            share = np.trace(linalg.solve(model, between)) / np.trace(linalg.solve(model, total))
            df_each = float(np.mean([each.df_each for each in estimates]))
            df, df_each = (1 / (1 / d + share**2 / (count - 1) + 1e-300) for d in (df, df_each))
            return joint_test_of(JointEstimate(mean, total, df, model, df_each), style, wald)
        complete = JointEstimate(mean, within, df, model)
        test = own.test([complete], wald) if own else joint_test_of(complete, style, wald)
        if np.isnan(test.statistic):
            return replace(test, df_denom=np.nan)
        increase = float(np.trace(linalg.solve(within, between))) / k
        if test.df_denom is None:
            return Test(
                "D1",
                test.statistic / k / (1 + increase),
                k,
                _d1_df(increase, k * (count - 1), k, min(complete_df, df)),
            )
        denominator = 1 / (1 / test.df_denom + 1 / _d1_df(increase, k * (count - 1), k, math.inf))
        return replace(test, statistic=test.statistic / (1 + increase), df_denom=denominator)


def pooled_spread(spreads: Sequence[Spread], complete_df: float) -> Spread:
    quantity, values = _mean([each.quantity for each in spreads])
    complete = np.minimum(np.array([each.df for each in spreads]).mean(axis=0), complete_df)
    total, df, missing = rubin_rules(values, [each.variances for each in spreads], complete)
    missing = np.where(quantity.status <= Status.FEW_CLUSTERS, missing, np.nan)
    return Spread(quantity, total, df, more={"fmi": missing})


def rubin_rules(values: Array, variances: Any, complete_df: Any) -> tuple[Array, Array, Array]:
    """Pool M x q values. Return their total variances, Barnard and Rubin's (1999) degrees of
    freedom, and the fractions of missing information."""
    count = len(values)
    between = (1 + 1 / count) * values.var(axis=0, ddof=1)
    total = np.mean(variances, axis=0) + between
    share = between / np.where(total > 0, total, np.nan)
    observed = (1 - 2 / (complete_df + 3)) * complete_df * (1 - share)
    with np.errstate(divide="ignore"):
        df = 1 / (share**2 / (count - 1) + 1 / observed.clip(1e-300))
    return total, df, share + (1 - share) * 2 / (df + 3)


def _mean(quantities: Sequence[Quantity]) -> tuple[Quantity, Array]:
    """Return the mean of a quantity over the copies, and its value in each."""
    if any(each.keys != quantities[0].keys for each in quantities):
        raise MultinomialError(
            "A group of by= has no rows in some imputations, so it can't be pooled."
        )
    values, status = (
        np.array([each.values for each in quantities]),
        np.max([each.status for each in quantities], axis=0),
    )
    values = np.where(np.isfinite(values), values, np.nan)
    return replace(quantities[0], values=values.mean(axis=0), status=status), values


def _between(values: Array) -> Array:
    return (1 + 1 / len(values)) * np.atleast_2d(np.cov(values, rowvar=False))


def _d1_df(r: float, t: int, k: int, complete: float) -> float:
    """Return D1's denominator df, for t = k (M - 1), with Reiter's (2007) small-sample form."""
    r = max(r, 1e-100)
    large = (
        4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
        if t > 4
        else t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
    )
    if complete == math.inf:
        return large
    observed, a = (complete + 1) / (complete + 3) * complete, r * t / max(t - 2, 1)
    first, second = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if t <= 4 or second <= 0:  # Reiter's form doesn't exist, so Barnard and Rubin's stands in
        return 1 / (1 / large + (1 + r) / observed)
    terms = (
        first / ((1 + a) ** 2 * second)
        + 8 * first / ((1 + a) * second**2)
        + 4 / ((1 + a) * second)
        + 4 / (second * first)
        + 16 * first / second**3
        + 8 / second**2
    )
    return 4 + 1 / (1 / second + a**2 * terms / (t - 4))


def _check_same_columns(analyses: Sequence[Analysis]) -> None:
    """Refuse copies that differ in what is aliased: their coefficients mean different things."""
    parameters = analyses[0].fit.parameters
    kept = np.array([~each.fit.model.predictor.aliased for each in analyses])
    for number, column in np.argwhere(~kept & kept.any(axis=0)):
        raise MultinomialError(
            f"Imputation {number + 1} doesn't determine "
            f"{parameters.columns[parameters.column_of[column]]}, though others do: some level or "
            "cell has no rows in it. Merge the rare levels."
        )


def pooled(analyses: Sequence[Analysis], rows: Rows) -> Analysis:
    """Join the analyses of the copies that `rows` holds."""
    first = analyses[0]
    _check_same_columns(analyses)
    notes = tuple(dict.fromkeys(note for each in analyses for note in each.fit.notes))
    # With model-based errors, the groups of random intercepts are no design that limits the df.
    sampling = None if first.variance.information_criteria else first.spec.recipe.groups.sampling
    variance = Rubin(
        tuple(each.fit.model for each in analyses),
        tuple(each.fit.solution for each in analyses),
        tuple(each.variance for each in analyses),
        np.array([each.spec.class_totals for each in analyses]),
        min(first.variance.df, sampling.df)
        if sampling
        else max(first.spec.nobs - n_parameters(first), 1),
        first.variance.cov_type,
    )
    return Analysis(
        replace(
            first.fit,
            spec=rows.spec,
            notes=notes,
            crossing=max(each.fit.crossing for each in analyses),
        ),
        variance,
        rows,
        {"imputations": [each.statistics for each in analyses]},
    )

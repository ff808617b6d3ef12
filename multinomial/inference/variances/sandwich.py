"""Sandwich covariances: V = H^-1 (spread of the scores) H^-1, with H the information."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.data.sample import Sample, Specification
from multinomial.data.survey import FEW_DF
from multinomial.errors import MultinomialError, counted
from multinomial.inference.analysis import Analysis, Estimand, Spread, Variance
from multinomial.inference.joint import VANISHING, Style
from multinomial.inference.quantities import Quantity
from multinomial.inference.statistics import n_parameters
from multinomial.inference.variances.delta import with_status
from multinomial.inference.variances.leverages import unestimable_of
from multinomial.inference.variances.predictors import with_sampled_predictors
from multinomial.inference.variances.scores import centred, summed_scores, units_of
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import delta_covariance, delta_variances

# An estimate is unsupported if more than this share of its variance lies where V is unestimable.
MOST_UNESTIMABLE = 0.05
_MANY_CLUSTERS = 50
# "survey" is another name for it.
LINEARISED = ("linearized", "survey")


@dataclass(frozen=True)
class Sandwich(Variance):
    """Robust, clustered or design-based errors, by the delta method.

    `matrix` is V for θ. `unestimable` is the part of H^-1 that single clusters
    determine, so that their scores are 0 there.
    """

    cov_type: str
    matrix: Array
    df: float = math.inf
    unestimable: Array | None = None

    # Whether it also corrects an average over rows for each unit's share of them.
    corrects_means = False

    @property
    def information_criteria(self) -> bool:  # type: ignore[override]
        return self.cov_type in ("HC0", "HC1")

    @property
    def style(self) -> Style:  # type: ignore[override]
        return joint_style(self.cov_type in LINEARISED, self.df)

    def describe(self, spec: Specification) -> str:
        groups = spec.recipe.groups
        if self.cov_type in ("HC0", "HC1"):
            return f"robust ({self.cov_type})"
        return (
            described("design-based", [self.cov_type] * (self.cov_type not in LINEARISED), spec)
            if groups.survey
            else described("clustered", [self.cov_type], spec)
        )

    def notes(self, spec: Specification) -> list[str]:
        return self.cautions(spec) or design_notes(self, spec)

    def cautions(self, spec: Specification) -> list[str]:
        sampling = spec.recipe.groups.sampling
        if (
            self.cov_type == "CR1"
            and sampling is not None
            and sampling.df < max(_MANY_CLUSTERS, len(self.matrix))
        ):
            return [
                "There are too few clusters for CR1: its intervals are too narrow, and its "
                "p-values too small."
            ]
        return []

    def _variances(self, analysis: Analysis, quantity: Quantity) -> tuple[Quantity, Array]:
        variances, plain = (
            delta_variances(quantity.gradient, each)
            for each in (self.matrix, analysis.fit.covariance)
        )
        # V is 0 along a contrast that no cluster varies, such as a cluster's own dummy.
        unsupported = variances < VANISHING * plain
        if self.unestimable is not None:
            unestimable = delta_variances(quantity.gradient, self.unestimable)
            # CR1 is asked for to get another program's figures, so they are shown, with a mark.
            status = Status.FEW_CLUSTERS if self.cov_type == "CR1" else Status.UNSUPPORTED
            quantity = with_status(quantity, unestimable > MOST_UNESTIMABLE * plain, status)
        return with_status(quantity, unsupported, Status.UNSUPPORTED), variances

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        quantity, variances = self._variances(analysis, of(analysis))
        parts = variances, self.df_of(analysis, quantity), True, self.corrects_means
        variances, df = with_sampled_predictors(analysis, quantity, *parts)
        few = np.asarray(df < FEW_DF) | analysis.spec.recipe.groups.too_few
        return Spread(with_status(quantity, few, Status.FEW_CLUSTERS), variances, df)

    def widened(self, extra: Array) -> Variance:
        return replace(self, matrix=self.matrix + extra)

    def df_of(self, analysis: Analysis, quantity: Quantity) -> Any:
        return self.df

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity = self._variances(analysis, of(analysis))[0]
        return quantity, delta_covariance(quantity.gradient, self.matrix)


def joint_style(survey: bool, df: float) -> Style:
    return Style.RAO_SCOTT if survey else Style.ADJUSTED if df < math.inf else Style.CHI_SQUARED


def described(kind: str, parts: list[str], spec: Specification) -> str:
    """Follow the kind of standard error with its details and the size of the design."""
    if (groups := spec.recipe.groups).keys is not None:
        parts = [*parts, counted(len(groups.keys), spec.unit).replace("persons", "people")]
    if groups.sampling is not None and (n_strata := np.count_nonzero(groups.sampling.sizes)) > 1:
        parts = [*parts, f"{n_strata:,} strata"]
    return f"{kind} ({', '.join(parts)})" if parts else kind


def design_notes(variance: Variance, spec: Specification) -> list[str]:
    if variance.df == math.inf:
        return sampling_notes(spec)
    df = counted(variance.df, "degree")
    return [
        f"Tests use t on {df} of freedom, and the {variance.style.value} F.",
        *sampling_notes(spec),
    ]


def sampling_notes(spec: Specification) -> list[str]:
    notes, sampling = [], spec.recipe.groups.sampling
    if spec.recipe.groups.fpc is not None:
        notes.append("With a finite population correction.")
    if sampling is not None and (lone := int(sampling.lone.sum())):
        strata = "1 stratum has" if lone == 1 else f"{lone} strata have"
        notes.append(f'{strata} a single unit, treated by the "{sampling.lone_cluster}" rule.')
    return notes


def sandwich(analysis: Analysis, kind: str) -> Sandwich:
    bread, sample = analysis.fit.covariance, analysis.sample
    sampling, units = sample.recipe.groups.sampling, units_of(analysis)
    meat = centred(*summed_scores(analysis), sampling).copy()
    if kind in ("HC0", "HC1") and sampling is not None:  # the groups of random intercepts
        meat /= sampling.factors[0]
    if kind == "HC1":
        count, size = (
            n_units(sample) if sampling is None else sampling.sizes[0],
            n_parameters(analysis),
        )
        if count <= size:
            raise MultinomialError("HC1 needs more rows, or groups, than coefficients.")
        meat *= count / (count - size)
    df = sampling.df if kind in LINEARISED and sampling is not None else math.inf
    clustered = sample.recipe.groups.clustered
    unestimable = unestimable_of(analysis, units, kind) if clustered else None
    return Sandwich(kind, bread @ meat @ bread, df, unestimable)


def n_units(sample: Sample) -> float:
    """Count independent rows: a frequency weight in full, and a row of counts as one."""
    if sample.recipe.count_columns is None:
        return sample.nobs
    return sample.chunks(collapse=False).sum(
        lambda chunk: chunk.table.n_rows if chunk.units.copies is None else chunk.units.copies.sum()
    )

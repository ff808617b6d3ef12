"""Sandwich covariances: V = H^-1 (spread of the scores) H^-1."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Specification
from multinomial.data.survey import Units
from multinomial.errors import MultinomialError, counted
from multinomial.inference.analysis import Analysis, Estimand, Spread, Variance
from multinomial.inference.distributions import VANISHING, Test
from multinomial.inference.quantities import Quantity, Status
from multinomial.inference.statistics import n_parameters
from multinomial.inference.variances.delta import model_covariance, wald_statistic, with_status
from multinomial.inference.variances.scores import model_scores, score_spread
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.rows import Block


@dataclass(frozen=True)
class Sandwich(Variance):
    """Robust, clustered or design-based errors. `matrix` is V on the working columns."""

    kind: str
    matrix: Array

    @property
    def cov_type(self) -> str:
        return self.kind

    @property
    def information_criteria(self) -> bool:  # type: ignore[override]
        return self.kind in ("HC0", "HC1")

    def describe(self, spec: Specification) -> str:
        sampling = spec.recipe.groups.sampling
        if sampling is None:
            return f"robust ({self.kind})"
        parts = []
        if sampling.stratum_of_cluster is not None:
            parts.append(counted(len(sampling.stratum_of_cluster), "cluster"))
        if (n_strata := np.count_nonzero(sampling.sizes)) > 1:
            parts.append(f"{n_strata:,} strata")
        kind = "design-based" if self.kind == "survey" else "clustered"
        return f"{kind} ({', '.join(parts)})" if parts else kind

    def notes(self, spec: Specification) -> list[str]:
        sampling, size = spec.recipe.groups.sampling, len(self.matrix)
        if sampling is None or sampling.sizes.sum() - np.count_nonzero(sampling.sizes) >= size:
            return []
        return [
            "There are too few clusters for this many coefficients. The standard errors may "
            "be far too small, and one that the clusters can't estimate is left blank."
        ]

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        quantity, model = of(analysis), model_covariance(analysis)
        variances = replace(model, matrix=self.matrix).variances(quantity.gradient)
        # V is 0 along a contrast that no cluster varies, such as a cluster's own dummy.
        vanishes = variances < VANISHING * model.variances(quantity.gradient)
        return Spread(with_status(quantity, vanishes, Status.UNSUPPORTED), variances)

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity = of(analysis)
        return quantity, replace(model_covariance(analysis), matrix=self.matrix).of(
            quantity.gradient
        )

    def joint(self, analysis: Analysis, of: Estimand, wald: bool) -> Test:
        return Test("Wald", *wald_statistic(analysis, of))

    def adjusts_by_own_covariance(self, wald: bool) -> bool:
        return True


def rows_with_units(analysis: Analysis) -> Blocks[tuple[Block, Units]]:
    """Return the working blocks of the limiting model, with their sampling units."""
    recipe, basis, limit = analysis.spec.recipe, analysis.fit.exact.basis, analysis.fit.exact.limit

    def working(chunk: Chunk) -> tuple[Block, Units]:
        block = recipe.block(chunk)
        block = replace(block, x=basis.apply(block.x))
        return block if limit is None else block.without(limit.removed(block)), chunk.units

    return analysis.sample.chunks(collapse=recipe.groups.sampling is None).map(working)


def sandwich(analysis: Analysis, kind: str) -> Sandwich:
    nobs, size, fit = analysis.spec.nobs, n_parameters(analysis), analysis.fit
    scores = model_scores(fit.family, fit.solution.working)
    meat = score_spread(rows_with_units(analysis), scores, analysis.spec.recipe.groups.sampling)
    if kind == "HC1":
        if nobs <= size:
            raise MultinomialError("HC1 needs more observations than coefficients.")
        meat *= nobs / (nobs - size)
    bread = model_covariance(analysis).matrix
    return Sandwich(kind, bread @ meat @ bread)

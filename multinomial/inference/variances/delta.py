"""The delta method: a quantity with gradient g has variance g' V g."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.data.sample import Specification
from multinomial.fitting.fit import Fit
from multinomial.inference.analysis import Analysis, Estimand, Spread, Variance
from multinomial.inference.quantities import Quantity
from multinomial.inference.variances.predictors import with_sampled_predictors
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import delta_covariance, delta_variances


@dataclass(frozen=True)
class ModelBased(Variance):
    """V is the inverse of the information. Tests are z and chi-squared."""

    likelihood_ratios = information_criteria = True
    samples_predictors = False
    cov_type = "nonrobust"

    def describe(self, spec: Specification) -> str:
        return "model-based"

    def matrix_of(self, analysis: Analysis) -> Array:
        return analysis.fit.covariance

    def df_of(self, analysis: Analysis, quantity: Quantity) -> Any:
        return self.df

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        quantity = of(analysis)
        variances = delta_variances(quantity.gradient, self.matrix_of(analysis))
        df = self.df_of(analysis, quantity)
        return Spread(
            quantity, *with_sampled_predictors(analysis, quantity, variances, df, False, False)
        )

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity = of(analysis)
        return quantity, delta_covariance(quantity.gradient, self.matrix_of(analysis))


@dataclass(frozen=True)
class Shrunk(ModelBased):
    """No variance: a penalty biases the estimates, so ordinary errors would mislead."""

    description: str
    information_criteria: bool = True
    likelihood_ratios = False

    def describe(self, spec: Specification) -> str:
        return self.description

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        quantity = of(analysis)
        return Spread(quantity, np.full(len(quantity.values), np.nan))

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity = of(analysis)
        return quantity, np.full((len(quantity.values),) * 2, np.nan)


def plain_variance(fit: Fit) -> Variance:
    """Return the variance of independent rows. With decay, the summary shows R's errors."""
    if fit.supports("tests"):
        return ModelBased()
    groups = fit.spec.recipe.groups
    is_design = groups.survey or (groups.clustered and not fit.model.mixing.size)
    return Shrunk("none" if fit.solution.covariance is None else "model-based", not is_design)


def with_status(quantity: Quantity, where: Array, status: Status) -> Quantity:
    """Give some values a status, unless they have a graver one."""
    return replace(quantity, status=np.maximum(quantity.status, where * status))

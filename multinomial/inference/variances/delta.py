"""The delta method: a quantity with gradient g has variance g' V g."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.data.sample import Specification
from multinomial.estimators.options import FitOptions
from multinomial.inference.analysis import Analysis, Estimand, Spread, Variance
from multinomial.inference.quantities import Quantity, Status
from multinomial.numerics import Array


@dataclass(frozen=True)
class ModelBased(Variance):
    """V is the inverse of the information. Tests are z and chi-squared."""

    likelihood_ratios = information_criteria = True
    cov_type = "nonrobust"

    def describe(self, spec: Specification) -> str:
        return "model-based"

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        quantity = of(analysis)
        return Spread(quantity, analysis.model_covariance.variances(quantity.gradient))

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity = of(analysis)
        return quantity, analysis.model_covariance.of(quantity.gradient)


@dataclass(frozen=True)
class Shrunk(ModelBased):
    """No variance: a penalty biases the estimates, so ordinary errors would mislead."""

    description: str
    likelihood_ratios = False

    def describe(self, spec: Specification) -> str:
        return self.description

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        quantity = of(analysis)
        return Spread(quantity, np.full(len(quantity.values), np.nan))

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity = of(analysis)
        return quantity, np.full((len(quantity.values),) * 2, np.nan)


def plain_variance(options: FitOptions) -> Variance:
    """Return the variance of independent rows. With decay, the summary shows R's errors."""
    return Shrunk("model-based" if options.decay else "none") if options.shrinks else ModelBased()


def with_status(quantity: Quantity, where: Array, status: Status) -> Quantity:
    """Give some values a status, unless they have a graver one."""
    return replace(quantity, status=np.maximum(quantity.status, where * status))

"""A model: four parts on one flat vector θ."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.models.family import Family
from multinomial.models.likelihood import Likelihood
from multinomial.models.mixing import Mixing
from multinomial.models.penalties import Penalty
from multinomial.models.predictor import Predictor
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.covariance import Gradient, dense
from multinomial.numerics.rows import Block


@dataclass(frozen=True)
class Model:
    """θ has the predictor's parameters, and then the mixing's.

    The predictor turns θ into linear predictors, and the family those into probabilities. The
    mixing says which rows are independent, and the penalty what is added to their likelihood.
    """

    predictor: Predictor
    family: Family
    mixing: Mixing = Mixing()
    penalty: Penalty = Penalty()

    @property
    def size(self) -> int:
        return self.predictor.size + self.mixing.size

    @property
    def count_name(self) -> str:
        """What a summary calls the number of parameters."""
        return self.penalty.count_name or ("Parameters" if self.mixing.size else "Coefficients")

    def against(self, baseline: int) -> "Model":
        if baseline == self.predictor.parameters.baseline:
            return self
        return replace(self, predictor=self.predictor.against(baseline))

    def padded(self, gradient: Gradient) -> Gradient:
        """Extend a gradient in the first parameters to all of θ."""
        if not self.mixing.size:
            return gradient
        gradient = dense(gradient)
        return np.pad(gradient, [(0, 0), (0, self.size - gradient.shape[1])])

    def likelihood(self, rows: Blocks[Block]) -> Likelihood:
        """Return the likelihood of some blocks of the design, were their rows independent."""
        return Likelihood(rows.map(self.predictor.working).cache(), self.predictor, self.family)

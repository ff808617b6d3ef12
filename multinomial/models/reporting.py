"""The P parameters that a model reports, as functions of θ. Hypotheses are written in these."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from multinomial.models.parameters import Parameters
from multinomial.numerics import Array
from multinomial.numerics.covariance import Gradient
from multinomial.numerics.restriction import Restriction, solved


class Reporter(ABC):
    """A predictor, or a predictor together with what a mixing adds to its parameters."""

    parameters: Parameters

    @abstractmethod
    def gradient_of(self, matrix: Array) -> Array:
        """Turn q x P combinations of the parameters into their gradients."""

    @property
    def reported_gradient(self) -> Gradient:
        return self.gradient_of(np.eye(len(self.parameters.column_of)))

    @property
    @abstractmethod
    def aliased(self) -> Array:
        """Mark the parameters that have no estimate, since earlier columns determine theirs."""

    @property
    @abstractmethod
    def collinearities(self) -> Array:
        """For each aliased parameter in turn, a change in the parameters that moves no row."""

    @property
    def constants(self) -> Array | None:
        """The directions in θ of the null model, if no intercept's parameters give them."""
        return None

    def restriction(self, matrix: Array, values: Any = 0.0) -> tuple[Array, Restriction] | None:
        """Solve `matrix` @ parameters = `values` for θ, as `numerics.restriction.solved` does.

        On working columns, the predictors' units can't make the equations look dependent.
        """
        rows = self.gradient_of(matrix)
        lengths = np.linalg.norm(rows, axis=1).clip(1e-300)
        wanted = values / lengths
        found = solved(rows / lengths[:, None], wanted, 1e-11, float(np.linalg.norm(wanted)))
        return found and (found[0] / lengths, found[1])


class Figures(NamedTuple):
    """Some parameters' values, their gradients in all of θ, and their statuses."""

    values: Array
    gradient: Array
    status: Array


@dataclass(frozen=True)
class Extended(Reporter):
    """Some copies of a predictor's parameters and then a mixing's own, linear near one θ."""

    parameters: Parameters
    predictor: Reporter
    n_copies: int
    gradient: Array

    def gradient_of(self, matrix: Array) -> Array:
        return matrix @ self.gradient

    @property
    def aliased(self) -> Array:
        copies = np.tile(self.predictor.aliased, self.n_copies)
        return np.pad(copies, (0, len(self.gradient) - len(copies)))

    @property
    def collinearities(self) -> Array:
        copies = linalg.block_diag(*[self.predictor.collinearities] * self.n_copies)
        return np.pad(copies, [(0, len(self.gradient) - len(copies)), (0, 0)])

"""The parameters that a fit reports, as labelled combinations of its K x p coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multinomial.formula.design import told_apart
from multinomial.numerics import Array
from multinomial.numerics.covariance import Products


@dataclass(frozen=True)
class Parameters:
    """One equation for each class against the baseline, each with its own slopes.

    Parameters are listed equation by equation.
    """

    classes: tuple[Any, ...]
    columns: tuple[str, ...]
    baseline: int

    @property
    def others(self) -> list[int]:
        """The classes that have an equation."""
        return [k for k in range(len(self.classes)) if k != self.baseline]

    @property
    def equations(self) -> Array:
        """The (K-1) x K weights that each equation gives the classes' coefficients."""
        identity = np.eye(len(self.classes))
        return identity[self.others] - identity[self.baseline]

    def headings(self, labels: Sequence[Any]) -> list[str]:
        """Head each equation, given what to call each class."""
        return [f"{labels[k]} vs {labels[self.baseline]}" for k in self.others]

    @property
    def outcomes(self) -> pd.Index:
        return pd.Index([self.classes[k] for k in self.others], tupleize_cols=False)

    @property
    def keys(self) -> dict[str, Any]:
        """The outcome and the term of each parameter."""
        terms = self.columns * len(self.others)
        return {"outcome": self.outcomes.repeat(len(self.columns)), "term": terms}

    @property
    def names(self) -> list[str]:
        """Each parameter's name in a hypothesis: "outcome:term", as in R's vcov."""
        names = [f"{self.classes[k]}:{term}" for k in self.others for term in self.columns]
        return list(told_apart(names))

    @property
    def gradient(self) -> Products:
        """The derivatives of the parameters in the coefficients."""
        return Products(self.equations[:, :, None], None)

    def contrasts(self, matrix: Array) -> Array:
        """Turn q rows over the parameters into q x K x p contrasts of the coefficients."""
        return self.equations.T @ matrix.reshape(len(matrix), -1, len(self.columns))

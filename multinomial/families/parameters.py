"""The parameters that a fit reports, as labelled combinations of its K x p coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from multinomial.families.constraints import Constraint, restriction_of
from multinomial.formula.design import told_apart
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.covariance import Gradient, Products
from multinomial.numerics.restriction import Restriction


@dataclass(frozen=True)
class Parameters:
    """One equation for each class against the baseline, perhaps under `constraints`.

    Parameters are listed equation by equation.
    """

    classes: tuple[Any, ...]
    columns: tuple[str, ...]
    baseline: int
    constraints: tuple[Constraint, ...] = ()

    title: ClassVar[str] = "Multinomial logit"
    is_ordered: ClassVar[bool] = False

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
    def picks(self) -> tuple[Array, Array, Array]:
        """Each parameter's equation, its column, and the sign that it gives that coefficient."""
        equations, columns = np.divmod(
            np.arange(len(self.others) * len(self.columns)), len(self.columns)
        )
        return equations, columns, np.ones(len(columns))

    @property
    def places(self) -> Array:
        """The number of the parameter in each equation and column."""
        return np.arange(len(self.others) * len(self.columns)).reshape(len(self.others), -1)

    def log_odds(self, linear: Array) -> Array:
        """Turn K x n linear predictors into those that `predict` reports."""
        return linear - linear[self.baseline]

    def on(self, columns: Any) -> "Parameters":
        """Return them with just the equations that differ in some columns."""
        return self

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        """Group the parameters' numbers under the headings of a summary."""
        return list(zip(self.headings(labels), self.places, strict=True))

    def setting(self, labels: Sequence[Any]) -> tuple[str, str]:
        """Say how the classes are compared, as ("Baseline", "A")."""
        return "Baseline", str(labels[self.baseline])

    @property
    def note(self) -> str:
        texts = "; ".join(each.text for each in self.constraints)
        return f"Constraints, against {self.constraints[0].baseline}: {texts}." if texts else ""

    def restriction(self, basis: Basis) -> Restriction | None:
        if not self.constraints:
            return None
        return restriction_of(self.constraints, self.classes, self.columns, basis)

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
    def gradient(self) -> Gradient:
        """The derivatives of the parameters in the coefficients."""
        return Products(self.equations[:, :, None], None)

    def contrasts(self, matrix: Array) -> Array:
        """Turn q rows over the parameters into q x K x p contrasts of the coefficients."""
        return self.equations.T @ matrix.reshape(len(matrix), -1, len(self.columns))

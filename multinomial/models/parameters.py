"""The parameters that a fit reports: their names, their headings and their places."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.formula.design import told_apart
from multinomial.formula.frames import index_of
from multinomial.numerics import Array
from multinomial.text import Note

# The outcome of a parameter that all equations share.
ALL = "(all)"


def spread_of_classes(n_classes: int) -> Array:
    """Return the Q with b' Q b = sum_k (b_k - mean(b))², for K - 1 slopes against a class whose
    own is 0. With two classes it gives b², as in scikit-learn."""
    return np.eye(n_classes - 1) - (1 / n_classes if n_classes > 2 else 0)


class Extra(NamedTuple):
    """A parameter of a mixing. A table has it in the `section`'s `row`, under any `heading`.

    It may belong to a `column` of the design. One that `is_ratio` is tested against 1. Any other's
    interval stays within the `bounds`.
    """

    outcome: Any
    term: str
    section: str
    row: tuple[str, ...]
    heading: str | None = None
    column: int = -1
    is_ratio: bool = False
    bounds: tuple[float, float] = (-np.inf, np.inf)


@dataclass(frozen=True)
class Parameters:
    """A multinomial model's: an equation for each class against the baseline, one after another.

    `columns` names the design's. The other models' parameters refine these.
    """

    classes: tuple[Any, ...]
    columns: tuple[str, ...]
    baseline: int
    intercept_at: int | None
    constraints: tuple[Any, ...] = ()

    # What a table calls the row of the intercept's column.
    constants_title: ClassVar[str] = "Intercept"
    # And the outcome `ALL` of a frame.
    shared_title: ClassVar[str] = "All outcomes"
    # Whether the model itself takes the classes in their order.
    is_ordered: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return "Multinomial logit"

    def against(self, baseline: int) -> Self:
        return replace(self, baseline=baseline)

    @property
    def others(self) -> list[int]:
        """The classes that have an equation."""
        return [k for k in range(len(self.classes)) if k != self.baseline]

    @property
    def equations(self) -> Array:
        """The weights that each equation gives the K classes' linear predictors."""
        identity = np.eye(len(self.classes))
        return identity[self.others] - identity[self.baseline]

    @property
    def outcomes(self) -> pd.Index:
        """Each equation's label in a frame."""
        return index_of([self.classes[k] for k in self.others])

    def headings(self, labels: Sequence[Any]) -> list[str]:
        """Head each equation, given what to call each class."""
        return [f"{labels[k]} vs {labels[self.baseline]}" for k in self.others]

    @property
    def compared_with(self) -> Any:
        """The class that every equation is against, if there is one."""
        return self.classes[self.baseline]

    def baselines(self, terms: Iterable[Any]) -> list[Any]:
        """Return the class that the parameters of each of some columns are against, or None."""
        return [self.compared_with for _ in terms]

    def on(self, columns: Any) -> Self:
        """Return them with just the equations that differ in some columns."""
        return self

    @property
    def places(self) -> Array:
        """The number of the parameter in each equation and column."""
        return np.arange(len(self.column_of)).reshape(-1, len(self.columns))

    @cached_property
    def column_of(self) -> Array:
        """Each parameter's column of the design."""
        return np.arange(len(self.columns) * (len(self.classes) - 1)) % len(self.columns)

    @property
    def signs(self) -> Array:
        """1 for each parameter that is a coefficient, and -1 for a threshold."""
        return np.ones(len(self.column_of))

    @property
    def is_log_ratio(self) -> Array:
        """Mark the parameters whose exponential is an odds ratio."""
        return self.signs > 0

    @property
    def extras(self) -> list[tuple[int, Extra]]:
        """The parameters that belong under no term, each with its number."""
        return []

    @property
    def owners(self) -> dict[str, tuple[str, Any]]:
        """For each outcome in `keys` that is our own coinage: its heading, and any class in it."""
        return {}

    def parts(self, name: str) -> tuple[Any, str]:
        """Split a parameter's name into its outcome and its term. A column's is of `ALL`."""
        keys = zip(*self.keys.values(), strict=True)
        return dict(zip(self.names, keys, strict=True)).get(name, (ALL, name))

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

    def naming(self, marked: Array) -> list[str]:
        """Name some parameters for a reader: by their column, if they are all that it has."""
        columns = self.column_of
        return list(
            dict.fromkeys(
                self.columns[columns[at]]
                if columns[at] >= 0 and marked[columns == columns[at]].all()
                else self.names[at]
                for at in np.flatnonzero(marked)
            )
        )

    def labelled(self, values: Array) -> Any:
        """Return a value for each parameter as `params` has them."""
        by_term = values.reshape(-1, len(self.columns)).T
        return pd.DataFrame(by_term, index_of(self.columns), self.outcomes, copy=True)

    def linear_predictors(self, linear: Array) -> Array:
        """Turn K x n linear predictors into those that `predict` reports."""
        return linear - linear[self.baseline]

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        """Group the parameters' numbers under the headings of a summary."""
        return list(zip(self.headings(labels), self.places, strict=True))

    def cells(self, column: int, labels: Sequence[Any]) -> list[tuple[str, str | None, int]]:
        """Place a column's parameters in a table: each one's heading, the title of its row if it
        needs a row to itself, and its number."""
        places = self.places[:, column].tolist()
        return [(each, None, at) for each, at in zip(self.headings(labels), places, strict=True)]

    def counted(self, n_rows: int) -> list[Note]:
        """Say what N counts, if that is not the rows."""
        return []

    def beside(self, others: Sequence["Parameters"]) -> Self:
        """Return them as a table shows them next to other models'."""
        return self

    def setting(self, labels: Sequence[Any]) -> tuple[str, str]:
        """Say how the classes are compared, as ("Baseline", "A")."""
        return "Baseline", str(labels[self.baseline])

    @property
    def notes(self) -> list[Note]:
        if not self.constraints:
            return []
        texts = "; ".join(each.text for each in self.constraints)
        return [Note.everywhere(f"Constraints, against {self.constraints[0].baseline}: {texts}.")]

    # Combinations of the parameters, each a row of P weights.

    def in_equations(self, rows: Array, equations: Any = slice(None)) -> Array:
        """Turn rows over the design's columns into combinations, equation by equation."""
        places = self.places[equations]
        found = np.zeros((len(places), len(rows), len(self.column_of)))
        for own, numbers in zip(found, places, strict=True):
            own[:, numbers[numbers >= 0]] = (rows * self.signs[numbers])[:, numbers >= 0]
        return found.reshape(-1, found.shape[2])

    def weights_of(self, row: Array) -> list[tuple[Any, int, float]]:
        """List a combination as (class, column, weight). The baseline has its weight too, so the
        meaning holds against any other."""
        contrast = self.contrasts(row[None])[0]
        return [
            (self.classes[k], j, float(contrast[k, j])) for k, j in np.argwhere(contrast).tolist()
        ]

    def row_of(self, weights: Sequence[tuple[Any, str, float]]) -> Array:
        """Undo `weights_of`, for columns that are given by name."""
        keys = zip(*self.keys.values(), strict=True)
        given = {(outcome, column): weight for outcome, column, weight in weights}
        return np.array([given.get(key, 0.0) for key in keys])

    def slopes_to_shrink(self) -> Array:
        """Return the combinations whose squares ridge adds up, whatever the baseline."""
        slopes = np.eye(len(self.columns))[np.arange(len(self.columns)) != self.intercept_at]
        return np.kron(linalg.cholesky(spread_of_classes(len(self.classes))), slopes)

    # Their tie to K x p coefficients, for a predictor that has those.

    def among(self, coefficients: Array) -> Array:
        return (self.equations @ coefficients).ravel()

    def contrasts(self, matrix: Array) -> Array:
        """Turn q combinations into q x K x p contrasts of the coefficients."""
        return self.equations.T @ matrix.reshape(len(matrix), len(self.others), len(self.columns))


class InOneSeries(Parameters):
    """Parameters of which some are shared, so that they make no table of terms by outcomes."""

    @property
    def names(self) -> list[str]:
        """Such as "x" if it is shared, "bus:x" or "a|b:x" if not, and "a|b" for a threshold."""
        keys = zip(*self.keys.values(), self.signs, strict=True)
        return list(told_apart([t if o is ALL or sign < 0 else f"{o}:{t}" for o, t, sign in keys]))

    def labelled(self, values: Array) -> Any:
        return pd.Series(values, index_of(self.names), copy=True)

    @property
    def notes(self) -> list[Note]:
        return [Note("", f"{self.title}."), *super().notes]

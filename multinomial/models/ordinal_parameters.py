"""An ordinal model's parameters: thresholds, and slopes that they share or not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from multinomial.data.prediction_rows import threshold_names
from multinomial.formula.labels import label_text
from multinomial.models.links import LOGIT, Link
from multinomial.models.parameters import ALL, InOneSeries, Parameters
from multinomial.numerics import Array


class _Wording(NamedTuple):
    """A kind of ordinal model's name, and what it compares: at all thresholds, and at one."""

    title: str
    shared: str
    single: str


_WORDING = {
    "cumulative": _Wording("Cumulative", "Higher vs lower", "≥ {high} vs ≤ {low}"),
    "adjacent": _Wording("Adjacent-category", "Next class up vs each", "{high} vs {low}"),
    "continuation": _Wording("Continuation-ratio", "Going on vs stopping", "> {low} vs {low}"),
}


@dataclass(frozen=True)
class OrdinalParameters(InOneSeries):
    """Equation k is x'b_k - threshold_k, and only the `nominal` columns' b differ with k.

    The parameters are the shared slopes, each equation's nominal ones, and the thresholds.
    With `shared_only`, the equations are shown as one.
    """

    kind: str = "cumulative"
    link: Link = LOGIT
    nominal: tuple[int, ...] = ()
    shared_only: bool = False

    constants_title: ClassVar[str] = "Thresholds"
    shared_title: ClassVar[str] = "All thresholds"
    is_ordered: ClassVar[bool] = True
    compared_with = None

    @property
    def title(self) -> str:
        return f"{_WORDING[self.kind].title} {self.link.title}"

    @property
    def by_threshold(self) -> list[int]:
        """The columns that have a coefficient at each threshold."""
        return [self.intercept_at or 0, *self.nominal]

    @property
    def _shared(self) -> list[int]:
        return sorted(set(range(len(self.columns))) - set(self.by_threshold))

    @property
    def shared_move(self) -> Array:
        """The change in the K linear predictors that adds 1 to every equation."""
        steps = np.arange(len(self.classes), dtype=float)
        return steps if self.kind == "adjacent" else steps.clip(max=1)

    @property
    def equations(self) -> Array:
        identity = np.eye(len(self.classes))
        below = identity[:-1] if self.kind == "adjacent" else identity[0]
        return (identity[1:] - below)[: 1 if self.shared_only else None]

    @property
    def outcomes(self) -> pd.Index:
        return pd.Index([ALL] if self.shared_only else threshold_names(self.classes))

    def headings(self, labels: Sequence[Any]) -> list[str]:
        wording = _WORDING[self.kind]
        singles = [wording.single.format(low=low, high=high) for low, high in pairwise(labels)]
        return [wording.shared] if self.shared_only else singles

    def on(self, columns: Any) -> Self:
        wanted = np.arange(len(self.columns))[columns]
        return replace(self, shared_only=not np.isin(wanted, self.nominal).any())

    @cached_property
    def _sources(self) -> Array:
        """Each parameter's equation, its column, and the sign that it gives that coefficient."""
        steps = range(len(self.classes) - 1)
        found = [(0, column, 1) for column in self._shared]
        found += [(k, column, 1) for k in steps for column in self.nominal]
        return np.array(found + [(k, self.by_threshold[0], -1) for k in steps]).T

    column_of = property(lambda self: self._sources[1])
    signs = property(lambda self: self._sources[2])

    @property
    def is_log_ratio(self) -> Array:
        return (self.signs > 0) & (self.link is LOGIT)

    @property
    def places(self) -> Array:
        equations, columns, _ = self._sources
        places = np.zeros((len(self.classes) - 1, len(self.columns)), int)
        places[equations, columns] = np.arange(len(columns))
        places[:, self._shared] = places[0, self._shared]
        return places[: 1 if self.shared_only else None]

    @property
    def keys(self) -> dict[str, Any]:
        names, shared, sources = threshold_names(self.classes), set(self._shared), self._sources.T
        return {
            "outcome": [ALL if at in shared else names[k] for k, at, _ in sources],
            "term": [self.columns[at] if sign > 0 else names[k] for k, at, sign in sources],
        }

    def linear_predictors(self, linear: Array) -> Array:
        return self.equations @ linear

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        places = self.places
        blocks = [(_WORDING[self.kind].shared, places[0, self._shared])]
        blocks += zip(self.headings(labels), places[:, list(self.nominal)], strict=True)
        blocks.append(("Thresholds", places[:, self.intercept_at]))
        return [(heading, numbers) for heading, numbers in blocks if len(numbers)]

    def cells(self, column: int, labels: Sequence[Any]) -> list[tuple[str, str | None, int]]:
        if column != self.intercept_at:
            return super().cells(column, labels)
        numbers = np.flatnonzero(self.signs < 0).tolist()
        return list(zip(cycle(self.headings(labels)), threshold_names(labels), numbers))

    def beside(self, others: Sequence[Parameters]) -> Self:
        """Ordinal models have one block, unless some of them have slopes that differ."""
        return replace(self, shared_only=not any(getattr(each, "nominal", ()) for each in others))

    def setting(self, labels: Sequence[Any]) -> tuple[str, str]:
        shown = labels if len(labels) <= 8 else [*labels[:3], "...", *labels[-2:]]
        return "Order", " < ".join(map(label_text, shown))

    def slopes_to_shrink(self) -> Array:
        return np.eye(len(self.signs))[self.signs > 0]

    def among(self, coefficients: Array) -> Array:
        equations, columns, signs = self._sources
        return (self.equations @ coefficients)[equations, columns] * signs

    def contrasts(self, matrix: Array) -> Array:
        equations, columns, signs = self._sources
        by_equation = np.zeros((len(matrix), len(self.classes) - 1, len(self.columns)))
        by_equation[:, equations, columns] = matrix * signs
        return self.equations.T @ by_equation

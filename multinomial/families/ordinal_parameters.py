"""The parameters of an ordinal model: shared slopes, freed ones, and thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError
from multinomial.families.family import Family
from multinomial.families.ordinal import Continuation, Cumulative, SeparateLogits
from multinomial.families.parameters import Parameters
from multinomial.families.softmax import Softmax
from multinomial.formula.design import told_apart
from multinomial.formula.labels import label_text
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.covariance import Gradient
from multinomial.numerics.restriction import Restriction

ALL = "(all)"


class Kind(NamedTuple):
    """A family, its name, and what its odds compare: at all thresholds, and at one."""

    family: type[Family]
    title: str
    shared: str
    single: str


KINDS = {
    "cumulative": Kind(Cumulative, "Cumulative logit", "Higher vs lower", "≥ {high} vs ≤ {low}"),
    "adjacent": Kind(
        Softmax, "Adjacent-category logit", "Next class up vs each", "{high} vs {low}"
    ),
    "continuation": Kind(
        Continuation, "Continuation-ratio logit", "Going on vs stopping", "> {low} vs {low}"
    ),
}
# Brant's test fits these through the same code.
SEPARATE = "(separate logits)"
EVERY_KIND = KINDS | {SEPARATE: KINDS["cumulative"]._replace(family=SeparateLogits)}


def threshold_names(labels: Sequence[Any]) -> list[str]:
    return [f"{label_text(low)}|{label_text(high)}" for low, high in pairwise(labels)]


@dataclass(frozen=True)
class OrdinalParameters(Parameters):
    """Equation k is x'b_k - threshold_k, and only the `nominal` columns' b differ with k.

    The parameters are the shared slopes, each equation's nominal ones, and the thresholds.
    With `shared_only`, the equations are shown as one.
    """

    kind: str = "cumulative"
    intercept_at: int = 0
    nominal: tuple[int, ...] = ()
    shared_only: bool = False

    is_ordered: ClassVar[bool] = True

    @property
    def title(self) -> str:  # type: ignore[override]
        return EVERY_KIND[self.kind].title

    @property
    def equations(self) -> Array:
        identity = np.eye(len(self.classes))
        below = identity[:-1] if self.kind == "adjacent" else identity[0]
        return (identity[1:] - below)[: 1 if self.shared_only else None]

    def headings(self, labels: Sequence[Any]) -> list[str]:
        kind, pairs = EVERY_KIND[self.kind], pairwise(labels)
        singles = [kind.single.format(low=low, high=high) for low, high in pairs]
        return [kind.shared] if self.shared_only else singles

    @property
    def outcomes(self) -> pd.Index:
        return pd.Index([ALL] if self.shared_only else threshold_names(self.classes))

    @property
    def _shared(self) -> list[int]:
        free = {self.intercept_at, *self.nominal}
        return [at for at in range(len(self.columns)) if at not in free]

    @cached_property
    def picks(self) -> tuple[Array, Array, Array]:
        steps = range(len(self.classes) - 1)
        picked = [(0, column, 1) for column in self._shared]
        picked += [(k, column, 1) for k in steps for column in self.nominal]
        picked += [(k, self.intercept_at, -1) for k in steps]
        equations, columns, signs = np.array(picked).T
        return equations, columns, signs

    @property
    def places(self) -> Array:
        equations, columns, _ = self.picks
        places = np.zeros((len(self.classes) - 1, len(self.columns)), int)
        places[equations, columns] = np.arange(len(columns))
        places[:, self._shared] = places[0, self._shared]
        return places[: len(self.equations)]

    def log_odds(self, linear: Array) -> Array:
        return self.equations @ linear

    def on(self, columns: Any) -> "OrdinalParameters":
        wanted = np.arange(len(self.columns))[columns]
        return replace(self, shared_only=not np.isin(wanted, self.nominal).any())

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        places = self.places
        blocks = [(EVERY_KIND[self.kind].shared, places[0, self._shared])]
        blocks += zip(self.headings(labels), places[:, list(self.nominal)], strict=True)
        blocks.append(("Thresholds", places[:, self.intercept_at]))
        return [(heading, numbers) for heading, numbers in blocks if len(numbers)]

    def setting(self, labels: Sequence[Any]) -> tuple[str, str]:
        shown = labels if len(labels) <= 8 else [*labels[:3], "...", *labels[-2:]]
        return "Order", " < ".join(map(label_text, shown))

    @property
    def note(self) -> str:
        return ""

    def restriction(self, basis: Basis) -> Restriction | None:
        """Keep the differences between equations within the intercept and the nominal columns."""
        free = [self.intercept_at, *self.nominal]
        for at, alias in zip(np.flatnonzero(~basis.kept), basis.aliases.T, strict=True):
            sizes = np.abs(alias) / np.abs(basis.centred).max(axis=1).clip(1e-300)
            on_shared = sizes[[each for each in self._shared if basis.kept[each]]]
            if at in free and on_shared.max(initial=0) > 1e-8 * sizes[basis.kept].max():
                raise MultinomialError(
                    f"{self.columns[at]} differs by threshold, but shared columns determine it. "
                    "Take one of them out, or put it first."
                )
        outside = basis.outside(np.eye(len(self.columns))[:, free])
        differences = np.diff(self.equations[:, 1:], axis=0)
        fixed = np.kron(np.linalg.qr(differences.T)[0], outside.T)
        return Restriction(fixed, np.zeros(len(fixed))) if fixed.size else None

    @property
    def keys(self) -> dict[str, Any]:
        names, shared = threshold_names(self.classes), set(self._shared)
        picked = list(zip(*self.picks, strict=True))
        return {
            "outcome": [ALL if at in shared else names[k] for k, at, _ in picked],
            "term": [self.columns[at] if sign > 0 else names[k] for k, at, sign in picked],
        }

    @property
    def names(self) -> list[str]:
        """Such as "x" for a shared slope, "a|b:x" for a nominal one and "a|b" for a threshold."""
        pairs = zip(*self.keys.values(), strict=True)
        return list(told_apart([t if o in (ALL, t) else f"{o}:{t}" for o, t in pairs]))

    @cached_property
    def gradient(self) -> Gradient:
        equations, columns, signs = self.picks
        by_class = self.equations[equations] * signs[:, None]
        return by_class[:, :, None] * (columns[:, None] == np.arange(len(self.columns)))[:, None]

    def contrasts(self, matrix: Array) -> Array:
        return np.tensordot(matrix, np.asarray(self.gradient), 1)

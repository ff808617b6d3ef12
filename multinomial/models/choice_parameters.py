"""A choice model's parameters: slopes that the alternatives share, and each one's own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.errors import MultinomialError, listing
from multinomial.models.parameters import ALL, InOneSeries, spread_of_classes
from multinomial.numerics import Array
from multinomial.numerics.rows import REMOVED
from multinomial.text import Note


@dataclass(frozen=True)
class ChoiceParameters(InOneSeries):
    """A slope for each `shared` column; each alternative's against the baseline for the columns
    `by_case`, which include any constant; and each one's own for the columns `by_alternative`.

    If the alternatives are not `named`, the classes are just the places within a case.
    """

    shared: tuple[int, ...] = ()
    by_case: tuple[int, ...] = ()
    by_alternative: tuple[int, ...] = ()
    named: bool = True
    # Which of those three kinds of column the equations are of.
    part: int = 0
    several: bool = False

    constants_title: ClassVar[str] = "Constants"
    shared_title: ClassVar[str] = "All alternatives"

    @property
    def title(self) -> str:
        return "Conditional logit"

    @cached_property
    def _sources(self) -> Array:
        """Each parameter's class, or -1 if it is shared, and its column."""
        found = [(-1, at) for at in self.shared]
        found += [(k, at) for k in self.others for at in self.by_case]
        found += [(k, at) for k in range(len(self.classes)) for at in self.by_alternative]
        return np.array(found, int).reshape(-1, 2).T

    column_of = property(lambda self: self._sources[1])

    @property
    def numbers(self) -> tuple[Array, Array, Array]:
        """The numbers of the three kinds of parameter, the last two with a row for each class."""
        size, ends = len(self.classes), (len(self.shared), len(self.others) * len(self.by_case))
        shared, by_case, own = np.split(np.arange(self._sources.shape[1]), np.cumsum(ends))
        return (
            shared,
            by_case.reshape(size - 1, len(self.by_case)),
            own.reshape(size, len(self.by_alternative)),
        )

    @property
    def compared_with(self) -> Any:
        return None

    def baselines(self, terms: Iterable[Any]) -> list[Any]:
        by_case = {self.columns[at] for at in self.by_case}
        return [self.classes[self.baseline] if term in by_case else None for term in terms]

    @property
    def outcomes(self) -> pd.Index:
        return pd.Index(self.headings(self.classes) if self.part else [ALL])

    def headings(self, labels: Sequence[Any]) -> list[str]:
        return [["chosen vs not chosen"], super().headings(labels), list(map(str, labels))][
            self.part
        ]

    def on(self, columns: Any) -> Self:
        wanted = set(np.arange(len(self.columns))[columns].tolist())
        for part, own in enumerate((self.shared, self.by_case, self.by_alternative)):
            if wanted <= set(own):
                return replace(self, part=part)
        raise MultinomialError(
            f"{listing(self.columns[at] for at in sorted(wanted))} are in different parts of the "
            "formula, so they make no single curve."
        )

    @property
    def places(self) -> Array:
        """The equations of one part, with -1 for the other parts' columns."""
        own = (self.shared, self.by_case, self.by_alternative)[self.part]
        numbers = np.atleast_2d(self.numbers[self.part])
        places = np.full((len(numbers), len(self.columns)), -1)
        places[:, list(own)] = numbers
        return places

    @property
    def keys(self) -> dict[str, Any]:
        return {
            "outcome": [ALL if k < 0 else self.classes[k] for k in self._sources[0]],
            "term": [self.columns[at] for at in self.column_of],
        }

    def linear_predictors(self, linear: Array) -> Array:
        return np.where(linear > REMOVED / 2, linear - self._origin(linear), -np.inf)

    def _origin(self, linear: Array) -> Array:
        """Return the baseline's linear predictor or, in a case without it, the first one's."""
        present = linear > REMOVED / 2
        origin = np.where(present[self.baseline], self.baseline, present.argmax(axis=0))
        return np.take_along_axis(linear, origin[None], 0)

    def _titles(self, labels: Sequence[Any]) -> list[str]:
        """Say whose each parameter is. A shared one gets ""."""
        return [
            "" if k < 0 else f"{labels[k]}" + f" vs {labels[self.baseline]}" * (at in self.by_case)
            for k, at in self._sources.T
        ]

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        titles = np.array(self._titles(labels), object)
        return [
            (
                title or ("All alternatives" if self.named else "Within sets"),
                np.flatnonzero(titles == title),
            )
            for title in dict.fromkeys(titles)
        ]

    def cells(self, column: int, labels: Sequence[Any]) -> list[tuple[str, str | None, int]]:
        titles, (heading,) = self._titles(labels), self.headings(labels)
        numbers = np.flatnonzero(self.column_of == column).tolist()
        return [(heading, titles[at] or None, at) for at in numbers]

    def setting(self, labels: Sequence[Any]) -> tuple[str, str]:
        if self.by_case:
            return super().setting(labels)
        if self.named:
            return "Alternatives", listing(labels, 6)
        return "Size of sets", f"up to {len(labels)}"

    def counted(self, n_rows: int) -> list[Note]:
        units = "choices" if self.named else "sets"
        notes = [f"The observations are {units}, with {n_rows:,} rows in all."]
        notes += [
            "Some sets have several cases: the likelihood is the exact conditional one."
        ] * self.several
        return list(map(Note.everywhere, notes))

    def weights_of(self, row: Array) -> list[tuple[Any, int, float]]:
        keys = zip(self.keys["outcome"], self.column_of, row.tolist(), strict=True)
        found = [(outcome, at, weight) for outcome, at, weight in keys if weight]
        for at, total in zip(self.by_case, row[self.numbers[1]].sum(axis=0).tolist(), strict=True):
            found += [(self.classes[self.baseline], at, -total)] * (total != 0)
        return found

    def slopes_to_shrink(self) -> Array:
        (shared, by_case, own), identity = self.numbers, np.eye(len(self.column_of))
        root = linalg.cholesky(spread_of_classes(len(self.classes)))
        slopes = (
            each
            for at, each in zip(self.by_case, by_case.T, strict=True)
            if at != self.intercept_at
        )
        return np.vstack(
            [identity[shared], identity[own.ravel()], *(root @ identity[each] for each in slopes)]
        )

"""The parameters of a choice model with nests, random coefficients or latent classes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from multinomial.models.choice_parameters import ChoiceParameters
from multinomial.models.parameters import ALL, Extra, Parameters
from multinomial.numerics import Array


def class_name(number: int) -> str:
    return f"class{number + 1}"


def class_heading(number: int) -> str:
    return f"Class {number + 1}"


@dataclass(frozen=True)
class MixedParameters(ChoiceParameters):
    """The conditional logit's, once for each latent class, and then the mixing's `own`."""

    model: str = ""
    own: tuple[Extra, ...] = ()
    n_copies: int = 1

    @classmethod
    def of(
        cls, plain: Parameters, model: str, own: Sequence[Extra], n_copies: int = 1
    ) -> "MixedParameters":
        given = {each.name: getattr(plain, each.name) for each in fields(plain)}
        return cls(**given, model=model, own=tuple(own), n_copies=n_copies)

    @cached_property
    def _plain(self) -> ChoiceParameters:
        return ChoiceParameters(**{e.name: getattr(self, e.name) for e in fields(ChoiceParameters)})

    @property
    def _each(self) -> int:
        return len(self._plain.column_of)

    @property
    def title(self) -> str:
        return self.model

    @cached_property
    def column_of(self) -> Array:
        own = np.array([each.column for each in self.own], int)
        return np.append(np.tile(self._plain.column_of, self.n_copies), own)

    @property
    def extras(self) -> list[tuple[int, Extra]]:
        return list(enumerate(self.own, self.n_copies * self._each))

    @property
    def owners(self) -> dict[str, tuple[str, Any]]:
        numbers = range(self.n_copies) if self.n_copies > 1 else ()
        found = {e.outcome: (f"{e.heading}: {e.section}", None) for e in self.own if e.heading}
        for name, heading in ((class_name(at), class_heading(at)) for at in numbers):
            found[name] = heading, None
            found |= {f"{name}:{each}": (heading, each) for each in self.classes}
        return found

    @property
    def keys(self) -> dict[str, Any]:
        outcomes, terms = self._plain.keys.values()
        if self.n_copies > 1:
            outcomes = [
                class_name(number) + f":{each}" * (each is not ALL)
                for number in range(self.n_copies)
                for each in outcomes
            ]
        return {
            "outcome": outcomes + [each.outcome for each in self.own],
            "term": terms * self.n_copies + [each.term for each in self.own],
        }

    def headings(self, labels: Sequence[Any]) -> list[str]:
        if self.n_copies == 1:
            return super().headings(labels)
        return list(map(class_heading, range(self.n_copies)))

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        blocks = self._plain.blocks(labels)
        if self.n_copies > 1:
            blocks = [
                (
                    heading + f", {title}" * (self._plain.keys["outcome"][numbers[0]] is not ALL),
                    numbers + at * self._each,
                )
                for at, heading in enumerate(self.headings(labels))
                for title, numbers in blocks
            ]
        sections: dict[str, list[int]] = {}
        for at, each in self.extras:
            title = ": ".join(filter(None, [each.heading, each.section]))
            sections.setdefault(title, []).append(at)
        return blocks + [(title, np.array(numbers)) for title, numbers in sections.items()]

    def cells(self, column: int, labels: Sequence[Any]) -> list[tuple[str, str | None, int]]:
        return [
            (heading, title, at + number * self._each)
            for number, heading in enumerate(self.headings(labels))
            for _, title, at in self._plain.cells(column, labels)
        ]

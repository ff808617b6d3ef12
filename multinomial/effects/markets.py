"""What a scenario says of alternatives: whose attributes change, and which are on offer to whom."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.new_cases import new_cases
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample, Specification, class_number
from multinomial.effects.averaging import Scenario
from multinomial.effects.ranges import warn_far_outside
from multinomial.errors import MultinomialError, listing
from multinomial.formula.labels import label_key, label_text
from multinomial.formula.nodes import columns_of
from multinomial.formula.values import Factor
from multinomial.inference.analysis import Analysis
from multinomial.numerics import Array

ALTERNATIVE = "alternative"
FEATURE = "scenarios by alternative"


@dataclass(frozen=True)
class Market:
    """`spec` has the alternatives, which the others give by their numbers.

    The `attributes` are the columns that vary by alternative, and `changed` says whose are to
    change. The variables `of_cases` mustn't vary. `new` has any cases to average over in place of
    the fitted ones, and `like` is as in `CaseColumns`.
    """

    spec: Specification
    attributes: frozenset[str] = frozenset()
    of_cases: tuple[str, ...] = ()
    changed: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()
    new: Sample | None = None
    like: Array | None = None

    @classmethod
    def of(
        cls,
        analysis: Analysis,
        alternative: Any = None,
        without: Any = None,
        data: Any = None,
        like: Any = None,
        named_by: Any = None,
    ) -> "Market":
        fit, spec = analysis.fit, analysis.spec
        if any(each is not None for each in (alternative, without, data, like, named_by)):
            fit.require(FEATURE, "A scenario with alternative, without, data, like or named_by")
        if not fit.supports(FEATURE):
            return cls(spec)
        if named_by is None or data is None:
            fit.require("shares of the fitted cases", "A share")
        if named_by is not None and fit.supports("outcomes"):
            raise MultinomialError("named_by is for a fit without alternative=.")
        if like is not None and named_by is not None:
            raise MultinomialError("Unnamed alternatives have no constants, so they need no like.")
        if like is not None and (data is None or not isinstance(like, Mapping)):
            raise MultinomialError(
                'like is a dict such as {"tram": "bus"}, for the new alternatives of data=.'
            )
        added = {new: _number(old, spec, "like") for new, old in (like or {}).items()}
        for label in (each for each in spec.classes for new in added if _is_same(new, each)):
            raise MultinomialError(f"like is for new alternatives, but {label!r} is a fitted one.")
        new = None
        if data is not None:
            new = new_cases(spec, data, str(spec.recipe.classes_column or named_by), added)
            warn_far_outside([analysis], new.table("data"))
        structure: Any = fit.settings.structure
        of_cases = tuple(t for e in (*structure.by_case, *structure.asked.membership) for t in e)
        every = np.array([*range(len(spec.classes)), *added.values()]) if added else None
        attributes = _attributes(new or analysis.copies[0].sample, of_cases)
        spec = new or spec
        changed, removed = _numbers(alternative, spec, ALTERNATIVE), _numbers(without, spec)
        for at in set(changed) & set(removed):
            raise MultinomialError(f"{spec.classes[at]!r} is in both alternative and without.")
        return cls(spec, attributes, of_cases, changed, removed, new, every)

    @property
    def added(self) -> tuple[int, ...]:
        like = () if self.like is None else self.like
        return tuple(at for at, own in enumerate(like) if at != own)

    def scenario(self, settings: Mapping[str, Any], as_before: bool) -> Scenario:
        """Set some columns. `as_before`, no alternative is added or removed."""
        only = {name: self.changed for name in self.attributes if self.changed}
        without = self.added if as_before else self.removed
        return Scenario(settings, only=only, without=without, like=self.like)

    def targets(self, name: str) -> list[tuple[int, ...]]:
        """List whose values of a column change, for each of its effects. Empty is everyone's."""
        if name not in self.attributes:
            return [()]
        every = (at for at in range(len(self.spec.classes)) if at not in self.removed)
        return [(at,) for at in self.changed or every]

    def label(self, numbers: tuple[int, ...]) -> Any:
        if len(numbers) > 1:
            return ", ".join(self._texts(numbers))
        return self.spec.classes[numbers[0]] if numbers else None

    def check_changes(self, names: Iterable[str]) -> None:
        if self.changed and self.attributes.isdisjoint(names):
            raise MultinomialError(
                "alternative says whose attribute changes, so it needs a variable that varies by "
                "alternative. To choose whose share is shown, use outcomes=."
            )

    def notes(self, set_names: Iterable[str]) -> list[str]:
        whose, notes = listing(self._texts(self.changed), 20), []
        for name in (name for name in set_names if name in self.attributes):
            notes.append(f"{name} is set for {f'{whose} only' if whose else 'every alternative'}.")
        notes += [f"Removed: {listing(self._texts(self.removed), 20)}."] * bool(self.removed)
        for at in (at for at in self.added if at not in self.removed):
            new, old = self._texts((at, np.asarray(self.like)[at]))
            notes.append(f"Added: {new}, with the parameters of {old}.")
        if self.new is not None:
            how = "unweighted" if self.new.recipe.selection.weights is None else "weighted"
            notes.append(f"Averages are over new cases: {self.new.nobs:,}, {how}.")
        return notes

    def _texts(self, numbers: Iterable[int]) -> list[str]:
        return [label_text(self.spec.classes[at]) for at in numbers]


def _is_same(one: Any, other: Any) -> bool:
    return str(one) == str(other) or label_key(one) == label_key(other)


def _number(label: Any, spec: Specification, keyword: str) -> int:
    if label is None:
        raise MultinomialError(f"{keyword} has None in place of an alternative.")
    what = ALTERNATIVE if keyword == ALTERNATIVE else f"alternative in {keyword}"
    return class_number(label, spec.classes, what)


def _numbers(given: Any, spec: Specification, keyword: str = "without") -> tuple[int, ...]:
    labels = [] if given is None else given if pd.api.types.is_list_like(given) else [given]
    return tuple(dict.fromkeys(_number(label, spec, keyword) for label in labels))


def _attributes(sample: Sample, of_cases: tuple[str, ...]) -> frozenset[str]:
    """Find the columns that vary within cases, or that make a term which must do so."""
    design, templates = sample.design, sample.templates
    names = [name for name in sample.recipe.predictors if name in templates]

    def varying(chunk: Chunk) -> set[str]:
        columns = ((name, chunk.design_rows.columns[name]) for name in names)
        return {
            name
            for name, own in columns
            if chunk.varies(
                np.atleast_2d(own.codes if isinstance(own, Factor) else getattr(own, "values", own))
            )
        }

    def read_by(texts: Iterable[str]) -> list[str]:
        return columns_of(*(design.variables[text].node for text in texts))

    alone = (read_by(term.variables) for term in design.terms)
    found = sample.observations().sum(varying, lambda left, right: left | right)
    return frozenset(found.union(*(e for e in alone if len(e) == 1)) - set(read_by(of_cases)))

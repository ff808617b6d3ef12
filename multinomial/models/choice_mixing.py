"""What the user asked to be random in a choice model: coefficients, nests or classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits
from multinomial.data.sample import Specification, class_number
from multinomial.errors import MultinomialError, check_choice, check_whole, quoted, unknown
from multinomial.formula.labels import label_key
from multinomial.formula.terms import Term
from multinomial.models.nests import Nests
from multinomial.models.parameters import Parameters

MIXING_KEYWORDS = ("person", "random", "nests", "latent_classes", "membership")
_DISTRIBUTIONS = ["normal", "lognormal", "-lognormal"]


@dataclass(frozen=True)
class ChoiceMixing:
    """`random` pairs terms or parameters with their distributions, and `nests` names with their
    alternatives. Without a `person`, each case is a unit by itself."""

    person: str | None = None
    random: tuple[tuple[str, str], ...] = ()
    nests: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    latent_classes: int = 0
    membership: tuple[Term, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.random or self.nests or self.latent_classes)

    @property
    def kinds(self) -> list[str]:
        found = {
            "nests": self.nests,
            "random coefficients": self.random,
            "latent classes": self.latent_classes,
            "a mixing with no person": self and self.person is None,
            "fixed coefficients": not (self.random or self.latent_classes),
            "no latent classes": not self.latent_classes,
        }
        return [name for name, applies in found.items() if applies]

    @property
    def keywords(self) -> set[str]:
        """The keywords of the fit step that it has a use for."""
        found = {"re_covariance", "points", "draws", "seed"} if self.random else set()
        return found | ({"starts", "seed"} if self.latent_classes else set())

    @property
    def suits_separation(self) -> bool:
        """Normal effects leave a direction of separation as it is."""
        are_normal = all(kind == "normal" for _, kind in self.random)
        return are_normal and not (self.nests or self.latent_classes)

    def changed(self, given: Mapping[str, Any]) -> "ChoiceMixing":
        """Apply the user's keywords. `membership` has been read into terms."""
        readers: dict[str, Any] = {"random": _random, "nests": _nests, "latent_classes": _count}
        readers["person"] = lambda name: None if name is None else str(name)
        found = replace(self, **{n: readers.get(n, lambda same: same)(given[n]) for n in given})
        named = [n for n in ("nests", "random", "latent_classes") if getattr(found, n)]
        if len(named) > 1:
            raise MultinomialError(
                "A model has only one of nests, random and latent_classes, and not "
                f"{quoted(named)}. In update, set the other to None."
            )
        if not found.latent_classes:
            if given.get("membership") and given.get("latent_classes") != 1:
                raise MultinomialError("membership needs latent_classes, the number of classes.")
            found = replace(found, membership=())
        if found.random or found.latent_classes:
            return found
        if given.get("person") is not None and given.get("latent_classes") != 1:
            raise MultinomialError(
                "person says whose coefficients are random, so it needs random or latent_classes. "
                "For errors that allow for a person's several choices, use cluster=."
            )
        return replace(found, person=None)

    def check(self, spec: Specification, parameters: Parameters) -> None:
        """Refuse the names that a first fit doesn't have. A refit just leaves such ones out."""
        for name, _ in self.random:
            if not _numbers(name, spec, parameters):
                raise unknown("coefficient in random", name, parameters.names)
        for label in (label for _, members in self.nests for label in members):
            class_number(label, spec.classes, "alternative in nests")
        if self.nests and self.nests_of(spec.classes) is None:
            raise MultinomialError(
                "nests needs a nest of two alternatives or more, but not of all."
            )

    def distributions(self, spec: Specification, parameters: Parameters) -> dict[int, str]:
        """Return those of the random parameters, by their numbers."""
        found = {at: kind for name, kind in self.random for at in _numbers(name, spec, parameters)}
        for at, kind in found.items():
            if kind != "normal" and parameters.baselines([parameters.keys["term"][at]]) != [None]:
                raise MultinomialError(
                    f"{parameters.names[at]} is a difference from the baseline, so it has no sign "
                    'of its own. Make it "normal".'
                )
        return dict(sorted(found.items()))

    def nests_of(self, alternatives: tuple[Any, ...]) -> Nests | None:
        """Return the nests that have a scale, if there are any."""
        known = [{label_key(each), str(each)} for each in alternatives]
        found = {
            name: [
                k
                for k, own in enumerate(known)
                if any({label_key(m), str(m)} & own for m in members)
            ]
            for name, members in self.nests
        }
        if not (found := {n: own for n, own in found.items() if 1 < len(own) < len(known)}):
            return None
        nest_of = np.full(len(known), -1)
        for number, own in enumerate(found.values()):
            nest_of[own] = number
        nest_of[nest_of < 0] = len(found) + np.arange((nest_of < 0).sum())
        return Nests(tuple(found), nest_of)


def is_named(term: Term, name: str) -> bool:
    """Say whether the user's name is a term's, with or without backticks, and as b:a for a:b."""
    own = ":".join(term).replace("`", "").split(":")
    return sorted(own) == sorted(name.replace("`", "").split(":"))


def _numbers(name: str, spec: Specification, parameters: Parameters) -> list[int]:
    """Find a parameter by its name, or else all those of a term or a column."""
    if name in parameters.names:
        return [parameters.names.index(name)]
    columns = [at for at, own in enumerate(parameters.columns) if own == name]
    for term in spec.design.terms:
        if is_named(term.variables, name):
            columns += range(term.start, term.stop)
    return np.flatnonzero(np.isin(parameters.column_of, columns)).tolist()


def _random(given: Any) -> tuple[tuple[str, str], ...]:
    if not isinstance(given, Mapping):
        names = [] if given is None else given if pd.api.types.is_list_like(given) else [given]
        given = dict.fromkeys(names, "normal")
    for kind in given.values():
        check_choice("distribution", kind, _DISTRIBUTIONS)
    return tuple((str(name), kind) for name, kind in given.items())


def _nests(given: Any) -> tuple[tuple[str, tuple[Any, ...]], ...]:
    if not isinstance(given, Mapping | None):
        raise MultinomialError('nests must be a dict, such as {"public": ["bus", "train"]}.')
    found, seen = [], set()
    for name, members in (given or {}).items():
        if isinstance(members, Mapping):
            raise MultinomialError("Nests have two levels only: a nest can't hold other nests.")
        own = pd.Index(list(members) if pd.api.types.is_list_like(members) else [members]).tolist()
        for label in own:
            if label_key(label) in seen:
                raise MultinomialError(f"{label!r} is in nests twice, but belongs to just one.")
            seen.add(label_key(label))
        found.append((str(name), tuple(own)))
    return tuple(found)


def _count(given: Any) -> int:
    if given is not None:
        check_whole("latent_classes", given, most=limits.LATENT_CLASSES)
    return 0 if given in (None, 1) else int(given)

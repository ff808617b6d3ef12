"""Turning a model's terms into labelled rows.

Models side by side share a row only if its key is equal: the same variable, coding and level.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from multinomial.data.arrays import term_by_column
from multinomial.data.sample import Specification
from multinomial.formula.contrasts import Coding
from multinomial.formula.design import INTERCEPT, TermColumns
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import columns_of
from multinomial.output.curves import curve_of
from multinomial.output.language import say
from multinomial.output.names import Names, variable_names
from multinomial.text import one_line

_TRENDS = {".L": "Linear trend", ".Q": "Quadratic trend", ".C": "Cubic trend"}


@dataclass
class Group:
    """A term's heading and rows. A term of one column has just the row None.

    `aliases` are the names by which `keep`, `drop` and `order` find it. In a section such as the
    SDs, each row is `about` some terms, which are given by their aliases.
    """

    key: Hashable
    label: str
    aliases: set[str]
    rows: dict[Hashable, str] = field(default_factory=dict)
    about: dict[Hashable, list[set[str]]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Part:
    """One variable of a term: how it is coded, and each column's key and label."""

    name: str
    title: str
    coding: Hashable
    columns: list[tuple[str, str]]


def level_row(name: str, level: Any) -> Hashable:
    return frozenset([(name, label_text(level))])


def factor_key(name: str) -> Hashable:
    return frozenset([(name, "levels")])


def intercept_group(spec: Specification, names: Names) -> Group:
    aliases = {INTERCEPT, spec.design.names[0]}
    label = next((names.labels[n] for n in aliases if n in names.labels), say("Intercept"))
    return Group(INTERCEPT, label, aliases, {None: ""})


def _deviating_levels(matrix: Any) -> list[int] | None:
    """For sum-to-zero contrasts, return the level whose deviation each column gives."""
    omitted = np.flatnonzero((matrix == -1).all(axis=1))
    rest = np.delete(matrix, omitted, axis=0)
    if len(omitted) == 1 and np.array_equal(rest, np.eye(matrix.shape[1])):
        return [at for at in range(len(matrix)) if at != omitted[0]]
    return None


def _part(spec: Specification, text: str, name: str, coding: Coding, names: Names) -> _Part:
    title, levels = names.variable(spec, text, name), spec.design.variables[text].levels
    suffixes = coding.suffixes
    if levels is None:
        labels = [say(f"Term {s}") if s.isdigit() else one_line(s) for s in suffixes]
        return _Part(
            name, title, curve_of(spec, text) or "numbers", list(zip(suffixes, labels, strict=True))
        )
    named = [(label_text(level), names.level(name, level)) for level in levels]
    if coding.matrix is None:
        kept = [each for at, each in enumerate(named) if at != coding.reference]
        return _Part(name, title, "all levels" if coding.reference is None else "levels", kept)
    # Two models share contrast rows only if both the matrix and the levels are the same.
    meaning = (coding.matrix.tobytes(), tuple(key for key, _ in named))
    if deviating := _deviating_levels(coding.matrix):
        return _Part(
            name, f"{title} ({say('vs mean of levels')})", meaning, [named[at] for at in deviating]
        )
    if suffixes[0] == ".L":
        labels = [say(_TRENDS.get(s, f"Trend of degree {s[1:]}")) for s in suffixes]
    else:
        labels = [say(f"Contrast {one_line(s)}") for s in suffixes]
    # The prefix keeps the key of contrast 1 apart from that of a level called 1.
    keys = [f"contrast {suffix}" for suffix in suffixes]
    return _Part(name, title, meaning, list(zip(keys, labels, strict=True)))


def term_groups(
    spec: Specification, names: Names
) -> list[tuple[Group, dict[Hashable, int | None]]]:
    spec = term_by_column(spec)
    plain = variable_names(spec)
    return [term_group(spec, term, plain, names) for term in spec.design.terms]


def term_group(
    spec: Specification, term: TermColumns, plain: dict[str, str], names: Names
) -> tuple[Group, dict[Hashable, int | None]]:
    """Return a term's rows, and each one's design column: None for a reference level."""
    parts = [
        _part(spec, text, plain[text], coding, names)
        for text, coding in zip(term.variables, term.codings, strict=True)
    ]
    name = ":".join(part.name for part in parts)
    label = " × ".join(part.title for part in parts)
    aliases = {name, term.label}
    if len(parts) == 1:
        aliases |= set(columns_of(spec.design.variables[term.variables[0]].node))
        label += f" ({say('no reference level')})" * (parts[0].coding == "all levels")
    else:
        label = names.labels.get(name, label)
    group = Group(frozenset((part.name, part.coding) for part in parts), label, aliases)
    places: dict[Hashable, int | None] = {}
    # The first variable varies fastest in the design, but should vary slowest on the page.
    strides = np.cumprod([1, *(len(part.columns) for part in parts[:-1])])
    for column_numbers in product(*(range(len(part.columns)) for part in parts)):
        chosen = [
            (part.name, *part.columns[at]) for part, at in zip(parts, column_numbers, strict=True)
        ]
        shown = [each for each in chosen if each[1:] != ("", "")]
        key = frozenset(each[:2] for each in shown) or None
        group.rows[key] = " × ".join(each[2] for each in shown)
        places[key] = term.start + int(strides @ column_numbers)
    varied = [at for at, part in enumerate(parts) if part.columns != [("", "")]]
    if len(varied) == 1 and parts[varied[0]].coding == "levels":
        factor, text = parts[varied[0]].name, term.variables[varied[0]]
        levels = spec.design.variables[text].levels or ()
        group.rows = {level_row(factor, level): names.level(factor, level) for level in levels}
        places = {key: places.get(key) for key in group.rows}
    return group, places

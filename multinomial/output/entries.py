"""Collecting the estimates of one or more models by row, for tables and forest plots."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.checks.crude import CrudeModels, check_fit
from multinomial.effects.variables import Steps, effect_variables
from multinomial.errors import MultinomialError, quoted, unknown
from multinomial.formula.design import INTERCEPT
from multinomial.formula.values import Factor, Logical
from multinomial.output.names import Names, names_of, variable_names
from multinomial.output.tables.cells import ALIASED, NO_ERROR, REFERENCE, SEPARATED, Entry
from multinomial.output.terms import Group, factor_key, intercept_group, level_row, term_group
from multinomial.results import MultinomialResults
from multinomial.text import one_line

Fits = MultinomialResults | Mapping[str, MultinomialResults | CrudeModels] | CrudeModels
# Identifies a row: the key of its term, then the key of its level or column within the term.
Place = tuple[Hashable, Hashable]


@dataclass
class Model:
    """A fit, or a set of crude ones, with its entries under each heading such as "B vs A"."""

    name: str
    fits: list[MultinomialResults]
    crude: bool
    groups: dict[Hashable, Group] = field(default_factory=dict)
    entries: dict[str, dict[Place, Entry]] = field(default_factory=dict)

    @property
    def has_errors(self) -> bool:
        return not any(fit._fitted.penalised for fit in self.fits)

    def add(self, group: Group, entries: dict[str, dict[Hashable, Entry]]) -> None:
        if self.groups.setdefault(group.key, group) is not group:
            raise MultinomialError(
                f"{group.label} is in more than one of the crude models, so it has no single "
                "crude estimate."
            )
        for heading, by_row in entries.items():
            own = self.entries.setdefault(heading, {})
            own |= {(group.key, row): entry for row, entry in by_row.items()}


def read_models(fits: Any, what: str) -> list[Model]:
    several = isinstance(fits, Mapping) and not isinstance(fits, CrudeModels)
    if isinstance(fits, list | tuple) or (isinstance(fits, Mapping) and not fits):
        raise MultinomialError(f'{what} takes a fit, or a dict such as {{"Model 1": fit, ...}}.')
    models = []
    for name, given in (fits if several else {"": fits}).items():
        crude = isinstance(given, CrudeModels) and bool(given)
        members = [check_fit(fit, what) for fit in (given.values() if crude else [given])]
        if len({(tuple(fit.classes), fit.baseline, fit.nobs) for fit in members}) > 1:
            raise MultinomialError("Crude models must share their rows, classes and baseline.")
        models.append(Model(one_line(str(name)), members, crude))
    titles = [model.name for model in models]
    if len(set(titles)) < len(titles) or (len(titles) > 1 and not all(titles)):
        raise MultinomialError(f"Each model needs a name of its own, unlike {quoted(titles)}.")
    return models


def read_names(models: list[Model], labels: Any, level_labels: Any) -> Names:
    samples = [fit._fitted.sample for model in models for fit in model.fits]
    return Names.of(samples, labels, level_labels)


def _entries(frame: pd.DataFrame) -> list[Entry]:
    numbers = [each.name for each in fields(Entry) if each.name != "mark"]
    return [Entry(*row) for row in frame[numbers].to_numpy().tolist()]


def add_coefficients(model: Model, names: Names, alpha: float, ratios: bool, method: str) -> None:
    for fit in model.fits:
        fitted, sample = fit._fitted, fit._fitted.sample
        classes, width = names.classes(sample), len(sample.design.names)
        reasons = np.where(fitted.unidentified_columns(), ALIASED, SEPARATED)
        marks = np.where(fit.estimable.to_numpy().T, "", reasons).ravel().tolist()
        found = _entries(fit.tidy(alpha, ratios, method))
        found = [replace(entry, mark=mark) for entry, mark in zip(found, marks, strict=True)]
        starts = {
            f"{classes[k]} vs {classes[fitted.baseline]}": equation * width
            for equation, k in enumerate(fitted.others)
        }
        plain = variable_names(sample)
        groups = [term_group(sample, term, plain, names) for term in sample.design.terms]
        if sample.design.intercept and not model.crude:
            groups.append((intercept_group(sample, names), {None: 0}))
        for group, places in groups:
            model.add(
                group,
                {
                    heading: {
                        row: Entry(mark=REFERENCE) if at is None else found[start + at]
                        for row, at in places.items()
                    }
                    for heading, start in starts.items()
                },
            )


def _effect_group(fit: MultinomialResults, column: str, kind: Any, names: Names) -> Group:
    if not isinstance(kind, Steps):
        return Group(frozenset([(column, "numbers")]), names.column(column), {column}, {None: ""})
    sample, name, label = fit._fitted.sample, column, names.column(column)
    text, *others = sample.design.readers[column]
    is_number = not isinstance(sample.source.template(column), Factor | Logical)
    if is_number and not others and sample.design.variables[text].levels:
        # For cut(age) and the like, the effects compare its intervals, so use its name.
        name = variable_names(sample)[text]
        label = names.variable(sample, text, name)
    rows = {level_row(name, level): names.level(name, level) for level in kind.labels}
    return Group(factor_key(name), label, {column, name}, rows)


def _marked_effect(entry: Entry, has_errors: bool) -> Entry:
    if np.isnan(entry.estimate):
        return Entry(mark=SEPARATED)
    return replace(entry, mark=NO_ERROR) if has_errors and np.isnan(entry.std_error) else entry


def add_effects(model: Model, names: Names, alpha: float) -> None:
    for fit in model.fits:
        kinds = effect_variables(fit._fitted.sample, None)
        frame = fit.marginal_effects(list(kinds), alpha=alpha)
        classes = names.classes(fit._fitted.sample)
        for column, kind in kinds.items():
            group = _effect_group(fit, column, kind, names)
            found = _entries(frame[frame["term"] == column])
            found = [_marked_effect(entry, model.has_errors) for entry in found]
            reference = [Entry(mark=REFERENCE)] * isinstance(kind, Steps)
            model.add(
                group,
                {
                    label: dict(zip(group.rows, reference + found[k :: len(classes)], strict=True))
                    for k, label in enumerate(classes)
                },
            )


def chosen_groups(
    models: list[Model], order: Any, keep: Any, drop: Any, intercept: bool
) -> list[Group]:
    """Merge the models' groups, then choose and order them. The intercept comes last."""
    merged: dict[Hashable, Group] = {}
    for group in (group for model in models for group in model.groups.values()):
        own = merged.setdefault(group.key, replace(group, aliases=set(), rows={}))
        own.aliases |= group.aliases
        own.rows |= {key: label for key, label in group.rows.items() if key not in own.rows}
    groups = sorted(merged.values(), key=lambda group: group.key == INTERCEPT)
    known = [alias for group in groups for alias in sorted(group.aliases)]

    def read(given: Any, option: str) -> list[str]:
        for name in (asked := names_of(given, option)):
            if name not in known:
                raise unknown(f"variable in {option}", name, dict.fromkeys(known))
        return asked

    first, kept, dropped = read(order, "order"), set(read(keep, "keep")), set(read(drop, "drop"))

    def shown(group: Group) -> bool:
        by_default = intercept if group.key == INTERCEPT else keep is None
        return bool(by_default or group.aliases & kept) and not group.aliases & dropped

    def rank(group: Group) -> int:
        return min(
            (at for at, name in enumerate(first) if name in group.aliases), default=len(first)
        )

    if not (groups := sorted(filter(shown, groups), key=rank)):
        raise MultinomialError("There is no variable left to show.")
    return groups


def headings_of(models: list[Model]) -> list[str]:
    return list(dict.fromkeys(heading for model in models for heading in model.entries))


def lines_of(groups: list[Group]) -> list[tuple[str, bool, Place]]:
    """Return each printed row's label, whether it is indented, and the key of its entry."""
    lines: list[tuple[str, bool, Place]] = []
    for group in groups:
        lines.append((group.label, False, (group.key, None)))
        lines += [(text, True, (group.key, row)) for row, text in group.rows.items() if row]
    return lines

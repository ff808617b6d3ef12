"""Collecting the estimates of one or more models by row, for tables and forest plots."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any, TypeAlias

import pandas as pd

from multinomial.data.sample import Specification
from multinomial.effects.crude import CrudeModels
from multinomial.effects.margins import marginal_effects
from multinomial.effects.markets import ALTERNATIVE
from multinomial.effects.outcomes import AT_MOST, MEAN
from multinomial.effects.trend import trend_test
from multinomial.effects.variables import Steps, effect_variables
from multinomial.errors import MultinomialError, quoted, unknown
from multinomial.formula.design import INTERCEPT
from multinomial.formula.values import Factor, Logical
from multinomial.inference.analysis import Analysis, HasAnalysis, analysis_of
from multinomial.inference.coefficients import tidy
from multinomial.inference.variance_components import effect_labels
from multinomial.models.parameters import ALL, Parameters
from multinomial.output.descriptions import SAMPLED
from multinomial.output.language import listed, say
from multinomial.output.names import Names, names_of, outcome_name, variable_names
from multinomial.output.notes import MARKS, Marks
from multinomial.output.tables.cells import REFERENCE, Entry
from multinomial.output.terms import (
    Group,
    factor_key,
    intercept_group,
    level_row,
    term_groups,
)
from multinomial.text import one_line

Fits: TypeAlias = (
    HasAnalysis
    | CrudeModels
    | pd.DataFrame
    | Mapping[str, HasAnalysis | CrudeModels | pd.DataFrame]
)
# Identifies a row: the key of its term, then the key of its level or column within the term.
Place = tuple[Hashable, Hashable]
_TREND = "trend"
# Marks the groups that follow the intercept.
LAST = "(other parameters)"


@dataclass
class ShownModel:
    """A fit, or a set of crude ones, with its entries under each heading such as "B vs A".

    `measure` is a key of `MEASURES`. A table says the `notes` or, on request, the `details` too.
    """

    name: str
    fits: list[Analysis] = field(default_factory=list)
    crude: bool = False
    groups: dict[Hashable, Group] = field(default_factory=dict)
    entries: dict[str, dict[Place, Entry]] = field(default_factory=dict)
    has_errors: bool = True
    notes: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    measure: str = "estimate"
    # Whether its rows are alternatives, as its headings are.
    is_matrix: bool = False

    def add(self, group: Group, entries: dict[str, dict[Hashable, Entry]]) -> None:
        if self.groups.setdefault(group.key, group) is not group:
            raise MultinomialError(
                f"{group.label} is in more than one of the crude models, so it has no single "
                "crude estimate."
            )
        for heading, by_row in entries.items():
            own = self.entries.setdefault(heading, {})
            own |= {(group.key, row): entry for row, entry in by_row.items()}


@dataclass(frozen=True)
class TextColumn:
    """A column of text beside the estimates, such as counts. `titles` run from the top down.

    With a `heading` it belongs to that comparison, and otherwise to all. With a `layout`, only
    tables of that layout have it. A table that shows it gets its `note`. In a stacked table, one
    that comes before the estimates and names a `model` stands among that model's columns. One
    that is shown `once` is in the first block alone.
    """

    titles: tuple[str, ...]
    cells: dict[Place, str]
    heading: str | None = None
    layout: str | None = None
    note: str = ""
    model: str = ""
    once: bool = False


@dataclass(frozen=True)
class FrameModels:
    """Models with the columns beside them. `measure` is the first model's."""

    models: list[ShownModel]
    measure: str
    alpha: float | None
    before: list[TextColumn]
    after: list[TextColumn]
    # Tests of all the comparisons together, which belong to no one panel or block.
    joint: list[str] = field(default_factory=list)


def read_models(fits: Any, what: str) -> list[ShownModel]:
    several = isinstance(fits, Mapping) and not isinstance(fits, CrudeModels)
    if isinstance(fits, list | tuple) or (isinstance(fits, Mapping) and not fits):
        raise MultinomialError(
            f'{what} takes a fit or a frame of results, or a dict such as {{"Model 1": fit, ...}}.'
        )
    models = []
    for name, given in (fits if several else {"": fits}).items():
        crude = isinstance(given, CrudeModels) and bool(given)
        members = [analysis_of(fit, what) for fit in (given.values() if crude else [given])]
        if len({(fit.spec.classes, fit.fit.baseline, fit.spec.nobs) for fit in members}) > 1:
            raise MultinomialError("Crude models must share their rows, classes and baseline.")
        has_errors = all(fit.has_errors for fit in members)
        models.append(ShownModel(one_line(str(name)), members, crude, has_errors=has_errors))
    titles = [model.name for model in models]
    if len(set(titles)) < len(titles) or (len(titles) > 1 and not all(titles)):
        raise MultinomialError(f"Each model needs a name of its own, unlike {quoted(titles)}.")
    return models


def measure_of(models: list[ShownModel], kind: str | None) -> str:
    """Name what is shown for the user's `kind`: by default odds ratios, if every model has them."""
    if all(each.fit.supports("odds ratios") for model in models for each in model.fits):
        return kind or "or"
    return "link coef" if kind in (None, "coef") else str(kind)


def read_names(models: list[ShownModel], labels: Any, level_labels: Any) -> Names:
    specs = [fit.spec for model in models for fit in model.fits]
    return Names.of(specs, labels, level_labels)


def entries_of(frame: pd.DataFrame) -> list[Entry]:
    frame = frame.assign(estimate=frame["estimate"].mask(frame["status"] == "not selected"))
    numbers = frame[["estimate", "std_error", "conf_low", "conf_high", "p_value"]].to_numpy()
    return [
        Entry(*row, mark=MARKS.get(status, Marks()).cell, status=status)  # type: ignore[misc]
        for row, status in zip(numbers.tolist(), frame["status"], strict=True)
    ]


def interval_method(uncertainty: str | None) -> str:
    return uncertainty if uncertainty in ("profile", "percentile") else "wald"


def add_coefficients(
    models: list[ShownModel], names: Names, alpha: float, ratios: bool, method: str
) -> None:
    members = [(model, analysis) for model in models for analysis in model.fits]
    for model, analysis in members:
        if ratios:
            analysis.fit.require("odds ratios", "An odds ratio")
        spec = analysis.spec
        parameters = analysis.fit.parameters.beside([each.fit.parameters for _, each in members])
        found, classes = entries_of(tidy(analysis, alpha, ratios, method)), names.classes(spec)
        groups = term_groups(spec, names)
        if parameters.constants_title != Parameters.constants_title:
            groups = [each for each in groups if spec.intercept_at not in each[1].values()]
            title = parameters.constants_title
            constants: Group | None = Group(title, say(title), {INTERCEPT, title}, {None: ""})
        else:
            constants = intercept_group(spec, names) if spec.design.intercept else None
        if constants and parameters.intercept_at is not None and not model.crude:
            groups.append((constants, {None: parameters.intercept_at}))
        placed = [_placed(*each, parameters, classes, found) for each in groups]
        ours = {heading: say(heading) for heading, _ in parameters.owners.values()}
        for group, entries in (*placed, *_sections(spec, parameters, names, classes, found)):
            # A factor that only predicts membership has nothing here but its reference.
            if any(e.mark != REFERENCE for own in entries.values() for e in own.values()):
                model.add(group, {ours.get(key, key): own for key, own in entries.items()})


def _columns(spec: Specification, names: Names) -> dict[str, tuple[str, set[str]]]:
    """Give each column of the design a title that can stand alone, and its term's aliases."""
    found = {INTERCEPT: (say("Intercept"), {INTERCEPT})}
    for group, columns in term_groups(spec, names):
        references = [group.rows[row] for row, at in columns.items() if at is None]
        against = f" vs {references[0]}" if len(references) == 1 else ""
        for row, at in ((row, at) for row, at in columns.items() if at is not None):
            level = group.rows[row] and say(", ") + group.rows[row] + against
            found[spec.design.names[at]] = group.label + level, group.aliases
    return found


def _sections(
    spec: Specification,
    parameters: Parameters,
    names: Names,
    classes: list[str],
    found: list[Entry],
) -> Iterable[tuple[Group, dict[str, dict[Hashable, Entry]]]]:
    """Group the parameters that belong under no term, such as SDs and the nests' scales."""
    columns = _columns(spec, names) if parameters.extras else {}

    def described(name: str) -> tuple[str, set[str]]:
        owner, column = parameters.parts(name)
        # What is of no column, as a nest is, is shown where the intercept is.
        title, aliases = columns.get(column, (one_line(column), {INTERCEPT}))
        if owner is not ALL:
            title = say("Constant") if column == INTERCEPT else title
            title += say(", ") + classes[spec.classes.index(owner)]
        return title, aliases

    sections: dict[str, tuple[Group, dict[str, dict[Hashable, Entry]]]] = {}
    for at, each in parameters.extras:
        group = Group(each.section, say(each.section), {each.section, LAST})
        group, entries = sections.setdefault(each.section, (group, {}))
        titles, about = zip(*map(described, each.row), strict=True)
        group.rows[each.row], group.about[each.row] = listed(titles), list(about)
        heading = each.heading or parameters.headings(classes)[0]
        entries.setdefault(heading, {})[each.row] = found[at]
    return sections.values()


def heading_text(heading: str) -> str:
    """Translate a comparison. The heading of one class is the user's own text."""
    return say(heading) if " vs " in heading else heading


def effect_titles(analysis: Analysis, names: Names, by_term: bool) -> list[str]:
    """Title each random effect by its comparison and, if asked, by its column."""
    headings = analysis.fit.parameters.on([]).headings(names.classes(analysis.spec))
    if not by_term:
        return headings
    columns, labels = _columns(analysis.spec, names), effect_labels(analysis.fit)
    terms = (columns[term][0] for term in labels.get("term", [INTERCEPT] * len(labels)))
    if len(headings) == 1:
        return list(terms)
    return [f"{t} ({heading_text(h)})" for t, h in zip(terms, cycle(headings))]


def outcome_text(names: Names, outcome: str, label: Any) -> str:
    """Label a class, or a sum of classes that `outcomes=` made."""
    if isinstance(label, str) and label.startswith(AT_MOST):
        return AT_MOST + names.level(outcome, label.removeprefix(AT_MOST))
    text = names.level(outcome, label)
    return say("Mean class") if text == MEAN else text


def _placed(
    group: Group,
    columns: dict[Any, int | None],
    parameters: Parameters,
    classes: list[str],
    found: list[Entry],
) -> tuple[Group, dict[str, dict[Hashable, Entry]]]:
    """Put a term's estimates under their headings. Some need rows of their own, as thresholds
    do."""
    entries: dict[str, dict[Hashable, Entry]] = {each: {} for each in parameters.headings(classes)}
    rows: dict[Any, str] = {}
    for row, column in columns.items():
        references = [(heading, None, None) for heading in entries]
        for heading, title, at in (
            references if column is None else parameters.cells(column, classes)
        ):
            key = row if title is None else (row, title)
            rows[key] = ", ".join(filter(None, [group.rows[row], title and heading_text(title)]))
            entries[heading][key] = Entry(mark=REFERENCE) if at is None else found[at]
    return replace(group, rows=rows), entries


def _effect_group(fit: Analysis, column: str, kind: Any, names: Names) -> Group:
    if not isinstance(kind, Steps):
        return Group(frozenset([(column, "numbers")]), names.column(column), {column}, {None: ""})
    spec, name, label = fit.spec, column, names.column(column)
    text, *others = spec.design.readers[column]
    is_number = not isinstance(spec.templates[column], Factor | Logical)
    if is_number and not others and spec.design.variables[text].levels:
        # For cut(age) and the like, the effects compare its intervals, so use its name.
        name = variable_names(spec)[text]
        label = names.variable(spec, text, name)
    rows = {level_row(name, level): names.level(name, level) for level in kind.labels}
    return Group(factor_key(name), label, {column, name}, rows)


def _by_alternative(group: Group, rows: pd.DataFrame, spec: Specification, names: Names) -> Group:
    """Give an attribute's effects a row for each alternative that changes."""
    levels, titles = list(group.rows.values()), []
    steps = [heading_text(f"{each} vs {levels[0]}") for each in levels[1:]] or [""]
    for label, step in zip(rows[ALTERNATIVE], cycle(steps)):
        own = names.level(str(spec.recipe.classes_column), label)
        titles.append(say(", ").join(filter(None, [own, step])))
    return replace(group, rows={title: title for title in titles})


def add_effects(
    model: ShownModel,
    names: Names,
    alpha: float,
    keep: Any,
    drop: Any,
    method: str = "wald",
    **options: Any,
) -> None:
    """Only the effects that `keep` and `drop` leave are computed, since another may have none.

    `options` are those of `marginal_effects`.
    """
    kept, dropped = set(names_of(keep, "keep")), set(names_of(drop, "drop"))
    for fit in model.fits:
        fit.fit.require("marginal_effects")
        kinds = effect_variables(fit.sample, None)
        groups = {name: _effect_group(fit, name, kind, names) for name, kind in kinds.items()}
        wanted = [
            name
            for name, group in groups.items()
            if (keep is None or group.aliases & kept) and not group.aliases & dropped
        ]
        if wanted:
            asked = marginal_effects(fit, wanted, **options)
            frame, labels = asked.frame(fit, alpha, method), asked.request.outcomes.labels
            model.notes += asked.notes
            model.details += [SAMPLED] * asked.request.sampled
            names.classes(fit.spec)
            classes = [
                outcome_text(names, fit.spec.recipe.classes_column or outcome_name(fit.spec), label)
                for label in labels
            ]
        for column, kind in kinds.items():
            group = groups[column]
            if column not in wanted:
                model.add(group, {})
                continue
            rows = frame[frame["term"] == column]
            if column in asked.request.market.attributes:
                group = _by_alternative(group, rows[:: len(classes)], fit.spec, names)
                model.is_matrix = True
            found = entries_of(rows)
            if not isinstance(kind, Steps) and rows["contrast"].iloc[0] == "1 vs 0":
                model.details.append(
                    f"The effect of {group.label} is that of a change from 0 to 1."
                )
            reference = [Entry(mark=REFERENCE)] * (len(group.rows) - len(found) // len(classes))
            model.add(
                group,
                {
                    label: dict(zip(group.rows, reference + found[k :: len(classes)], strict=True))
                    for k, label in enumerate(classes)
                },
            )


def add_trends(models: list[ShownModel], trend: Any) -> None:
    """Give each named factor a row "p for trend", in every model that has the factor."""
    asked = dict(trend) if isinstance(trend, Mapping) else dict.fromkeys(names_of(trend, "trend"))
    for name, scores in asked.items():
        having = [
            (model, fit, group)
            for model in models
            for fit in model.fits
            for group in model.groups.values()
            if name in group.aliases
            and (name in fit.spec.design.readers or name in fit.spec.design.variables)
        ]
        if not having:
            raise unknown("variable in trend", name, models[0].fits[0].spec.design.columns)
        for model, fit, group in having:
            found, group.rows[_TREND] = trend_test(fit, name, scores), say("p for trend")
            for entries, slope in zip(model.entries.values(), cycle(entries_of(found.slopes))):
                mark = "" if slope.p_value >= 0 else slope.mark
                entries[group.key, _TREND] = Entry(
                    p_value=slope.p_value, mark=mark, status=slope.status
                )
            model.details.append(f"{group.label}: {say(found.note)}")


def chosen_groups(
    models: list[ShownModel], order: Any, keep: Any, drop: Any, intercept: bool
) -> list[Group]:
    """Merge the models' groups, then choose and order them. The intercept comes last."""
    merged: dict[Hashable, Group] = {}
    for group in (group for model in models for group in model.groups.values()):
        own = merged.setdefault(group.key, replace(group, aliases=set(), rows={}, about={}))
        own.aliases |= group.aliases
        own.about |= group.about
        own.rows |= {key: label for key, label in group.rows.items() if key not in own.rows}
        own.rows |= {_TREND: own.rows.pop(_TREND)} if _TREND in own.rows else {}
    groups = sorted(merged.values(), key=lambda g: (LAST in g.aliases, INTERCEPT in g.aliases))
    known = [alias for group in groups for alias in sorted(group.aliases - {LAST})]
    known += sorted({n for g in groups for terms in g.about.values() for t in terms for n in t})

    def read(given: Any, option: str) -> list[str]:
        for name in (asked := names_of(given, option)):
            if name not in known:
                raise unknown(f"variable in {option}", name, dict.fromkeys(known))
        return asked

    first, kept, dropped = read(order, "order"), set(read(keep, "keep")), set(read(drop, "drop"))

    def is_asked(aliases: set[str]) -> bool:
        by_default = intercept if INTERCEPT in aliases else keep is None
        return bool(by_default or aliases & kept) and not aliases & dropped

    def shown(group: Group) -> bool:
        for row, terms in group.about.items():
            if not all(is_asked(group.aliases | each) for each in terms):
                del group.rows[row]
        return bool(group.rows) if group.about else is_asked(group.aliases)

    def rank(group: Group) -> int:
        return min(
            (at for at, name in enumerate(first) if name in group.aliases), default=len(first)
        )

    if not (groups := sorted(filter(shown, groups), key=rank)):
        raise MultinomialError("There is no variable left to show.")
    return groups


def headings_of(models: list[ShownModel]) -> list[str]:
    return list(dict.fromkeys(heading for model in models for heading in model.entries))


def lines_of(groups: list[Group]) -> list[tuple[str, bool, Place]]:
    """Return each printed row's label, whether it is indented, and the key of its entry."""
    lines: list[tuple[str, bool, Place]] = []
    for group in groups:
        lines.append((group.label, False, (group.key, None)))
        lines += [
            (text, True, (group.key, row)) for row, text in group.rows.items() if row is not None
        ]
    return lines


def statuses_shown(models: list[ShownModel], groups: list[Group]) -> set[str]:
    shown = {group.key for group in groups}
    blocks = (block for model in models for block in model.entries.values())
    return {entry.status for block in blocks for (key, _), entry in block.items() if key in shown}

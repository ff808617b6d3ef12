"""The notes under a regression table: what was fitted, and what the marks mean."""

import math
from collections.abc import Collection

from multinomial.formula.design import INTERCEPT
from multinomial.inference.analysis import Analysis
from multinomial.inference.model_tests import null_test
from multinomial.inference.statistics import (
    log_likelihood,
    pseudo_r_squared,
    separation,
    unasked_statistics,
)
from multinomial.output.curves import curve_of
from multinomial.output.entries import LAST, ShownModel
from multinomial.output.language import joined, listed, say
from multinomial.output.names import Names, outcome_name, variable_names
from multinomial.output.notes import (
    MARKS,
    likelihood_name,
    table_notes,
)
from multinomial.output.numbers import count_text, p_text
from multinomial.output.terms import Group
from multinomial.output.writers.grid import MINUS

_MOST_CAUSES = 3


def _statistics(analysis: Analysis, in_rows: Collection[str]) -> list[str]:
    criteria, test = unasked_statistics(analysis), null_test(analysis)
    numbers = {
        "log_likelihood": (likelihood_name(analysis.spec), log_likelihood(analysis), 1),
        "aic": ("AIC", criteria["aic"], 1),
        "bic": ("BIC", criteria["bic"], 1),
        "r2": ("McFadden's R²", pseudo_r_squared(analysis)["mcfadden"], 3),
    }
    found = [
        f"{name[0].upper()}{name[1:]} = " + f"{value:z,.{decimals}f}.".replace("-", MINUS)
        for key, (name, value, decimals) in numbers.items()
        if key not in in_rows and not math.isnan(value)
    ]
    if not math.isnan(test.p_value):
        p = p_text(test.p_value)
        found.append(
            f"Against the null, {test.name} test: {test.symbol} = {test.statistic:z,.1f}, "
            + (f"p < {p[1:]}." if p.startswith("<") else f"p = {p}.")
        )
    return found


def _of_fits(model: ShownModel, names: Names, details: bool, in_rows: Collection[str]) -> list[str]:
    first, spec = model.fits[0], model.fits[0].spec
    (how, classes), outcome = first.fit.parameters.setting(names.classes(spec)), names.outcome(spec)
    notes = [f"Outcome: {outcome}."] * bool(outcome)
    # The headings show a baseline, but not an order.
    notes += [f"{how}: {classes}."] * (details or first.fit.parameters.is_ordered)
    notes += [f"N = {count_text(spec.nobs)}."] * ("n" not in in_rows)
    notes += [note for each in model.fits for note in table_notes(each)[details]]
    notes += ["No intercept."] * (spec.intercept_at is None)
    if model.crude:
        return [*notes, "Each variable is in a model of its own."]
    return notes + (_statistics(first, in_rows) if details else [])


def _hidden(model: ShownModel, shown: list[Group]) -> list[str]:
    rows = {group.key: group.rows for group in shown}
    hidden = (group for key, group in model.groups.items() if key not in rows)
    labels = [group.label for group in hidden if not {INTERCEPT, LAST} & group.aliases]
    # A predictor of membership may be in no other row.
    terms = [group.aliases for group in model.groups.values()]
    labels += [
        group.rows[row]
        for group in model.groups.values()
        for row, about in group.about.items()
        if row not in rows.get(group.key, ())
        and not any(INTERCEPT in each or each in terms for each in about)
    ]
    return [f"Also adjusted for {listed(labels)}."] if labels and not model.crude else []


def model_notes(
    models: list[ShownModel],
    names: Names,
    shown: list[Group],
    details: bool,
    in_rows: Collection[str] = (),
) -> list[str]:
    """Say each sentence once: first those of all the models, and the rest under their names.

    `in_rows` names the statistics that the table has as rows.
    """
    owners: dict[str, dict[str, None]] = {}
    for model in models:
        own = _of_fits(model, names, details, in_rows) if model.fits else []
        # A frame's details stand in place of its notes.
        own += (
            model.details if details and not model.fits else model.notes + model.details * details
        )
        for sentence in (*own, *_hidden(model, shown)):
            owners.setdefault(sentence, {})[model.name] = None
    everyone = tuple(dict.fromkeys(model.name for model in models))
    by_owners: dict[tuple[str, ...], list[str]] = {everyone: []}
    for sentence, own_names in owners.items():
        by_owners.setdefault(tuple(own_names), []).append(say(sentence))
    shared = joined(by_owners.pop(everyone))
    others = sorted(by_owners, key=lambda each: (-len(each), everyone.index(each[0])))
    parts = [listed(each) + say(": ") + joined(by_owners[each]) for each in others]
    return [shared, *parts] if details else [joined([shared, *parts])]


def curve_notes(models: list[ShownModel], names: Names) -> list[str]:
    """Give the knots of each spline, and the degree of each polynomial."""
    notes = {
        names.variable(spec, text, text) + say(": ") + say(curve.description) + say("."): None
        for spec in (fit.spec for model in models for fit in model.fits)
        for text in spec.design.variables
        if (curve := curve_of(spec, text))
    }
    return [joined(list(notes))] if notes else []


def coding_notes(models: list[ShownModel], ratios: bool) -> list[str]:
    """Explain main effects under an interaction, and factors with no reference level."""
    notes = {}
    for fit in (fit for model in models for fit in model.fits):
        spec = fit.spec
        for term in spec.design.terms:
            coding, levels = term.codings[0], spec.design.variables[term.variables[0]].levels
            if len(term.variables) > 1:
                coded = any(each.matrix is not None for each in term.codings)
                where = "the centre of their contrasts" if coded else "their reference level"
                if any((text,) in spec.formula.terms for text in term.variables):
                    notes["interaction", coded] = (
                        f"Main effects apply where interacting variables are at zero or {where}."
                    )
            elif levels and coding.matrix is None and coding.reference is None and ratios:
                notes["odds", False] = (
                    "A factor with no reference level has odds in its rows, not ratios of them."
                )
    return [say(note) for note in notes.values()]


def _causes(fit: Analysis, names: Names) -> list[str]:
    if (separated := separation(fit)) is None:
        return []
    spec = fit.spec
    plain, outcome = variable_names(spec), outcome_name(spec)
    causes = [
        say(f"{names.level(outcome, a)} never overlaps with {names.level(outcome, b)}")
        for a, b in separated.pairs
    ]
    for cell, label in separated.empty_cells:
        where = say(" and ").join(
            f"{names.variable(spec, text, plain[text])} = {names.level(plain[text], level)}"
            for text, level in cell.items()
        )
        causes.append(say(f"{names.level(outcome, label)} never occurs with {where}"))
    return causes


def mark_notes(models: list[ShownModel], names: Names, statuses: set[str]) -> list[str]:
    found = [cause for model in models for fit in model.fits for cause in _causes(fit, names)]
    causes = list(dict.fromkeys(found))
    more = say(f"; and {len(causes) - _MOST_CAUSES} more") * (len(causes) > _MOST_CAUSES)
    why = f" ({say('; ').join(causes[:_MOST_CAUSES])}{more})" if causes else ""
    notes = (
        say(marks.footnote).replace("{why}", why)
        for name, marks in MARKS.items()
        if name in statuses
    )
    return list(dict.fromkeys(notes))

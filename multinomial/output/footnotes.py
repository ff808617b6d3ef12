"""The notes under a regression table: what was fitted, and what the marks mean."""

import math
from collections.abc import Callable, Collection

from multinomial.errors import listing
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
from multinomial.output.entries import ShownModel
from multinomial.output.names import Names, outcome_name, variable_names
from multinomial.output.notes import MARKS, data_notes, fit_notes, in_brief, likelihood_name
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
        f"{name} = " + f"{value:z,.{decimals}f}".replace("-", MINUS)
        for key, (name, value, decimals) in numbers.items()
        if key not in in_rows and not math.isnan(value)
    ]
    if not math.isnan(test.p_value):
        p = p_text(test.p_value)
        found.append(
            f"{test.name} {test.symbol} = {test.statistic:z,.1f}, "
            + (f"p < {p[1:]}" if p.startswith("<") else f"p = {p}")
        )
    return found


def _size(model: ShownModel, in_rows: Collection[str]) -> list[str]:
    fit = model.fits[0]
    parts = [] if "n" in in_rows else [f"N = {count_text(fit.spec.nobs)}"]
    parts += ["each variable in a model of its own"] if model.crude else _statistics(fit, in_rows)
    text = "; ".join(parts)
    return [f"{text[0].upper()}{text[1:]}."] if text else []


def _setting(model: ShownModel, names: Names) -> list[str]:
    first, spec = model.fits[0], model.fits[0].spec
    (how, classes), outcome = first.fit.parameters.setting(names.classes(spec)), names.outcome(spec)
    notes = [f"Outcome: {outcome}; {how.lower()}: {classes}." if outcome else f"{how}: {classes}."]
    if model.has_errors:
        notes.append(f"Standard errors: {first.variance.describe(spec)}.")
    else:
        penalties = {f"{each.fit.model.penalty.strength:.3g}" for each in model.fits}
        kind = first.fit.model.penalty.name
        notes.append(
            f"{kind} {listing(sorted(penalties, key=float))}: the estimates are shrunk, and "
            "have no standard errors."
        )
    of_fits = (note for each in model.fits for note in fit_notes(each))
    return [*notes, *dict.fromkeys(in_brief([*of_fits, *data_notes(spec)]))]


def _hidden(model: ShownModel, shown: list[Group]) -> list[str]:
    keys = {group.key for group in shown}
    hidden = (group for key, group in model.groups.items() if key not in keys)
    labels = [group.label for group in hidden if INTERCEPT not in group.aliases]
    return [f"Also adjusted for {listing(labels, 20)}."] if labels and not model.crude else []


def shared_first(
    models: list[ShownModel], sentences: Callable[[ShownModel], list[str]]
) -> list[str]:
    """Say once what holds for all models, and the rest under each model's name."""
    said = [sentences(model) for model in models]
    shared = [text for text in said[0] if all(text in own for own in said)]
    notes = [" ".join(shared)] if shared else []
    for model, own in zip(models, said, strict=True):
        if rest := [text for text in own if text not in shared]:
            notes.append(f"{model.name}: {' '.join(rest)}")
    return notes


def model_notes(
    models: list[ShownModel],
    names: Names,
    shown: list[Group],
    overall: bool,
    in_rows: Collection[str] = (),
) -> list[str]:
    """Describe the models. `in_rows` names the statistics that the table has as rows."""

    def sentences(model: ShownModel) -> list[str]:
        tests = [f"Overall p: {model.overall_test} test of the term, for all outcomes."]
        tests *= overall and model.has_errors
        return [
            *_size(model, in_rows),
            *_setting(model, names),
            *_hidden(model, shown),
            *tests,
            *model.notes,
        ]

    return shared_first(models, sentences)


def curve_notes(models: list[ShownModel], names: Names) -> list[str]:
    """Give the knots of each spline, and the degree of each polynomial."""
    notes = {
        f"{names.variable(spec, text, text)}: {curve.description}.": None
        for spec in (fit.spec for model in models for fit in model.fits)
        for text in spec.design.variables
        if (curve := curve_of(spec, text))
    }
    return [" ".join(notes)] if notes else []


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
                        "A variable's own rows apply where the variables that it interacts with "
                        f"are at zero or at {where}."
                    )
            elif levels and coding.matrix is None and coding.reference is None and ratios:
                notes["odds", False] = (
                    "A factor with no reference level has odds in its rows, not ratios of them."
                )
    return list(notes.values())


def _causes(fit: Analysis, names: Names) -> list[str]:
    if (separated := separation(fit)) is None:
        return []
    spec = fit.spec
    plain, outcome = variable_names(spec), outcome_name(spec)
    causes = [
        f"{names.level(outcome, a)} never overlaps with {names.level(outcome, b)}"
        for a, b in separated.pairs
    ]
    for cell, label in separated.empty_cells:
        where = " and ".join(
            f"{names.variable(spec, text, plain[text])} = {names.level(plain[text], level)}"
            for text, level in cell.items()
        )
        causes.append(f"{names.level(outcome, label)} never occurs with {where}")
    return causes


def mark_notes(models: list[ShownModel], names: Names, statuses: set[str]) -> list[str]:
    found = [cause for model in models for fit in model.fits for cause in _causes(fit, names)]
    causes = list(dict.fromkeys(found))
    more = f"; and {len(causes) - _MOST_CAUSES} more" * (len(causes) > _MOST_CAUSES)
    why = f" ({'; '.join(causes[:_MOST_CAUSES])}{more})" if causes else ""
    notes = (marks.footnote.format(why=why) for name, marks in MARKS.items() if name in statuses)
    return list(dict.fromkeys(notes))

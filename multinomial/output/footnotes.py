"""The notes under a regression table: what was fitted, and what the marks mean."""

import math
from collections.abc import Callable

from multinomial.data.sample import Sample
from multinomial.errors import counted, listing
from multinomial.formula.design import INTERCEPT
from multinomial.formula.tree import text_of
from multinomial.nnet.audit import audit_notes
from multinomial.output.entries import Model
from multinomial.output.names import Names, outcome_name, variable_names
from multinomial.output.numbers import count_text, p_text
from multinomial.output.summary import errors_text
from multinomial.output.tables.cells import ALIASED, NO_ERROR, SEPARATED
from multinomial.output.terms import Group
from multinomial.output.writers.grid import MINUS
from multinomial.results import MultinomialResults
from multinomial.text import one_line

_MOST_CAUSES = 3


def sample_notes(sample: Sample) -> list[str]:
    notes = []
    if sample.dropped.missing:
        notes.append(f"Left out for missing values: {counted(sample.dropped.missing, 'row')}.")
    if sample.recipe.groups.sampling_weights:
        notes.append("Sampling weights were applied.")
    elif sample.recipe.selection.weights or sample.recipe.count_columns is not None:
        notes.append(f"N is the total count in {counted(sample.dropped.kept, 'row')} of data.")
    return notes


def _test_name(fit: MultinomialResults) -> str:
    if not fit._fitted.has_likelihood_ratios:
        return "Wald"
    return "penalised likelihood-ratio" if fit.method == "firth" else "likelihood-ratio"


def _statistics(fit: MultinomialResults) -> list[str]:
    row = fit.glance().iloc[0]
    pseudo = "pseudo-" * (fit.cov_type == "survey")
    numbers = [
        (f"{pseudo}log-likelihood", row["llf"], 1),
        ("AIC", row["aic"], 1),
        ("BIC", row["bic"], 1),
        ("McFadden's R²", row["r2_mcfadden"], 3),
    ]
    found = [
        f"{name} = " + f"{value:z,.{decimals}f}".replace("-", MINUS)
        for name, value, decimals in numbers
        if not math.isnan(value)
    ]
    if not math.isnan(row["p_value"]):
        p = p_text(row["p_value"])
        found.append(
            f"{_test_name(fit)} χ²({row['df']:g}) = {row['statistic']:z,.1f}, "
            + (f"p < {p[1:]}" if p.startswith("<") else f"p = {p}")
        )
    return found


def _size(model: Model) -> str:
    fit = model.fits[0]
    size = f"N = {count_text(fit.nobs)}"
    if model.crude:
        return f"{size}; each variable in a model of its own."
    return "; ".join([size, *_statistics(fit)]) + "."


def _setting(model: Model, names: Names) -> list[str]:
    fit = model.fits[0]
    fitted, sample = fit._fitted, fit._fitted.sample
    baseline, outcome = names.classes(sample)[fitted.baseline], names.outcome(sample)
    notes = [f"Outcome: {outcome}; baseline: {baseline}." if outcome else f"Baseline: {baseline}."]
    if fitted.penalised:
        penalties = {f"{each.ridge or each._fitted.options.decay:.3g}" for each in model.fits}
        kind = "Ridge penalty" if fit.ridge else "Weight decay"
        notes.append(
            f"{kind} {listing(sorted(penalties, key=float))}: the estimates are shrunk, and "
            "have no standard errors."
        )
    else:
        notes.append(f"Standard errors: {errors_text(fitted)}.")
    if fit.method == "firth":
        notes.append("Fitted by Firth's penalised likelihood.")
    if fit.method == "nnet":
        notes.append("Fitted as by R's nnet.")
        notes += [one_line(note) for each in model.fits for note in audit_notes(each._fitted)]
    if sample.formula.offsets:
        notes.append(f"With {one_line(listing(map(text_of, sample.formula.offsets)))}.")
    if not sample.design.intercept and not (sample.from_arrays and fitted.has_constant):
        notes.append("No intercept.")
    if fit.step_history is not None:
        notes.append("A stepwise search chose the terms, so the p-values are too small.")
    return notes + sample_notes(sample)


def _hidden(model: Model, shown: list[Group]) -> list[str]:
    keys = {INTERCEPT, *(group.key for group in shown)}
    labels = [group.label for key, group in model.groups.items() if key not in keys]
    return [f"Also adjusted for {listing(labels, 20)}."] if labels and not model.crude else []


def _shared_first(models: list[Model], sentences: Callable[[Model], list[str]]) -> list[str]:
    """Say once what holds for all models, and the rest under each model's name."""
    said = [sentences(model) for model in models]
    shared = [text for text in said[0] if all(text in own for own in said)]
    notes = [" ".join(shared)] if shared else []
    for model, own in zip(models, said, strict=True):
        if rest := [text for text in own if text not in shared]:
            notes.append(f"{model.name}: {' '.join(rest)}")
    return notes


def model_notes(models: list[Model], names: Names, shown: list[Group], overall: bool) -> list[str]:
    def sentences(model: Model) -> list[str]:
        tests = [f"Overall p: {_test_name(model.fits[0])} test of the term, for all outcomes."]
        tests *= overall and model.has_errors
        return [_size(model), *_setting(model, names), *_hidden(model, shown), *tests]

    return _shared_first(models, sentences)


def coding_notes(models: list[Model], ratios: bool) -> list[str]:
    """Explain main effects under an interaction, and factors with no reference level."""
    notes = {}
    for fit in (fit for model in models for fit in model.fits):
        sample = fit._fitted.sample
        for term in sample.design.terms:
            coding, levels = term.codings[0], sample.design.variables[term.variables[0]].levels
            if len(term.variables) > 1:
                coded = any(each.matrix is not None for each in term.codings)
                where = "the centre of their contrasts" if coded else "their reference level"
                if any((text,) in sample.formula.terms for text in term.variables):
                    notes["interaction", coded] = (
                        "A variable's own rows apply where the variables that it interacts with "
                        f"are at zero or at {where}."
                    )
            elif levels and coding.matrix is None and coding.reference is None and ratios:
                notes["odds", False] = (
                    "A factor with no reference level has odds in its rows, not ratios of them."
                )
    return list(notes.values())


def _causes(fit: MultinomialResults, names: Names) -> list[str]:
    if fit.separation is None:
        return []
    sample = fit._fitted.sample
    plain, outcome = variable_names(sample), outcome_name(sample)
    causes = [
        f"{names.level(outcome, a)} never overlaps with {names.level(outcome, b)}"
        for a, b in fit.separation.pairs
    ]
    for cell, label in fit.separation.empty_cells:
        where = " and ".join(
            f"{names.variable(sample, text, plain[text])} = {names.level(plain[text], level)}"
            for text, level in cell.items()
        )
        causes.append(f"{names.level(outcome, label)} never occurs with {where}")
    return causes


def mark_notes(models: list[Model], names: Names, marks: set[str], effects: bool) -> list[str]:
    found = [cause for model in models for fit in model.fits for cause in _causes(fit, names)]
    causes = list(dict.fromkeys(found))
    more = f"; and {len(causes) - _MOST_CAUSES} more" * (len(causes) > _MOST_CAUSES)
    why = f" ({'; '.join(causes[:_MOST_CAUSES])}{more})" if causes else ""
    notes = {
        SEPARATED: "† The data don't determine this effect: they are separated or collinear."
        if effects
        else f"† No finite estimate exists, because the data are separated{why}.",
        ALIASED: "‡ Collinear with other terms of the model.",
        NO_ERROR: f"§ No standard error, because a fitted probability is 0 or 1{why}.",
    }
    return [note for mark, note in notes.items() if mark in marks]

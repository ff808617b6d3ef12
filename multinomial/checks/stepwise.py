"""Adding and dropping terms, with marginality respected and the rows held fixed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from multinomial import progress
from multinomial.data.rebuild import kept_baseline, rebuild_sample
from multinomial.errors import MultinomialError, check_choice, listing, unknown
from multinomial.estimators.options import FitOptions
from multinomial.fitting import analyse
from multinomial.formula.nodes import Node
from multinomial.formula.terms import Formula, Term, label
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST
from multinomial.inference.likelihood_ratios import nested_test
from multinomial.inference.statistics import fit_statistics, information_criterion

Scope = str | list[str]
Names = Mapping[str, Any]
SEARCHED = "A stepwise search chose the terms, so the p-values are too small."


def refit(
    analysis: Analysis,
    formula: Formula,
    names: Names,
    options: FitOptions | None = None,
    earlier: Mapping[str, Node] | None = None,
) -> Analysis:
    """Fit another formula to the same rows.

    New `options` make it a model of its own. Without them it is one to compare with the
    first, so it is fitted in the same way, and shared variables may not have changed.
    """
    if analysis.spec.from_arrays:
        raise MultinomialError("Changing a model's terms needs a fit made from a formula.")
    first, fit = analysis.sample, analysis.fit
    sample = rebuild_sample(first, formula, names, options is None, earlier)
    baseline = kept_baseline(first, fit.baseline, sample)
    return analyse(sample, baseline, options or replace(fit.options, trace=None))


def _scope_formula(analysis: Analysis, scope: Scope) -> Formula:
    """Read a scope: a list of terms or a formula's right side, where `.` is the model."""
    text = " + ".join(map(str, scope)) if isinstance(scope, list | tuple) else scope
    if not isinstance(text, str) or not text.strip():
        raise MultinomialError('A scope is text, such as "~ . + x + a:b", or a list of terms.')
    return analysis.spec.formula.updated(text if "~" in text else f"~ {text}")


def _as_sets(terms: tuple[Term, ...]) -> set[frozenset[str]]:
    return {frozenset(term) for term in terms}


def _droppable(formula: Formula, keep: set[frozenset[str]]) -> list[Term]:
    if len(formula.terms) == 1 and not formula.intercept:
        return []
    return [t for t in formula.terms if frozenset(t) not in keep and not formula.relatives(t)]


def _addable(formula: Formula, upper: Formula) -> list[Term]:
    present = _as_sets(formula.terms)
    absent = [term for term in upper.terms if frozenset(term) not in present]
    return [term for term in absent if not any(set(other) < set(term) for other in absent)]


def _dropping(analysis: Analysis, term: Term) -> Analysis:
    formula = analysis.spec.formula
    return refit(analysis, formula.with_terms(t for t in formula.terms if t != term), {})


def _adding(
    analysis: Analysis, term: Term, upper: Formula, names: Names, first: Analysis
) -> Analysis:
    formula = analysis.spec.formula
    return refit(
        analysis, formula.with_terms([*formula.terms, term], upper), names, earlier=first.spec.nodes
    )


def _changes(analysis: Analysis, terms: list[Term], change: Any, adding: bool) -> pd.DataFrame:
    rows = {"<none>": fit_statistics(analysis) | NO_TEST.row}
    with progress.task("Refitting", analysis.fit.options.progress, "fit", len(terms)):
        for term in terms:
            other = change(term)
            smaller, larger = (analysis, other) if adding else (other, analysis)
            test = nested_test(smaller, larger).row
            rows[label(term)] = fit_statistics(other) | test
            progress.advance("fit")
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"))


def drop1(analysis: Analysis, scope: Scope | None) -> pd.DataFrame:
    analysis.require_likelihood_ratios("drop1")
    formula = analysis.spec.formula
    terms = _droppable(formula, set())
    if scope is not None:
        own = {frozenset(term): term for term in terms}
        asked = _scope_formula(analysis, scope).terms
        for term in asked:
            if relatives := formula.relatives(term):
                raise MultinomialError(
                    f"{label(term)} can't be dropped while {listing(map(label, relatives))} stays."
                )
            if frozenset(term) not in own:
                raise unknown("term", label(term), map(label, terms))
        terms = [own[frozenset(term)] for term in asked]
    return _changes(analysis, terms, lambda term: _dropping(analysis, term), adding=False)


def add1(analysis: Analysis, scope: Scope, names: Names) -> pd.DataFrame:
    analysis.require_likelihood_ratios("add1")
    upper = _scope_formula(analysis, scope)
    terms = _addable(analysis.spec.formula, upper)
    if not terms:
        raise MultinomialError("The scope has no term that the model lacks.")
    return _changes(
        analysis, terms, lambda t: _adding(analysis, t, upper, names, analysis), adding=True
    )


def step(
    analysis: Analysis,
    scope: Scope | None,
    keep: Scope | None,
    direction: str,
    criterion: str,
    names: Names,
) -> tuple[Analysis, pd.DataFrame]:
    """Make the best single change until none lowers the criterion; also give the path."""
    analysis.require_likelihood_ratios("step")
    criterion = criterion.lower() if isinstance(criterion, str) else criterion
    check_choice("criterion", criterion, ["aic", "bic"])
    check_choice("direction", direction, ["both", "backward", "forward"])
    if direction == "forward" and scope is None:
        raise MultinomialError('A forward search needs a scope, such as "~ . + x + z".')
    upper = analysis.spec.formula if scope is None else _scope_formula(analysis, scope)
    kept = set() if keep is None else _as_sets(_scope_formula(analysis, keep).terms)
    if absent := kept - _as_sets(analysis.spec.formula.terms):
        raise MultinomialError(
            f"keep names {label(tuple(sorted(absent.pop())))}, which the model lacks."
        )

    def merit(candidate: tuple[str, Analysis]) -> tuple[float, int]:
        # Of two equal fits, as when a term is aliased, the shorter formula wins.
        return round(information_criterion(candidate[1], criterion), 7), len(
            candidate[1].spec.formula.terms
        )

    def candidates(current: Analysis) -> Any:
        formula = current.spec.formula
        for term in _droppable(formula, kept) if direction != "forward" else []:
            yield f"- {label(term)}", _dropping(current, term)
            progress.advance("fit")
        for term in _addable(formula, upper) if direction != "backward" else []:
            yield f"+ {label(term)}", _adding(current, term, upper, names, analysis)
            progress.advance("fit")

    best, path = ("", analysis), []
    with progress.task("Searching", analysis.fit.options.progress, "fit"):
        while True:
            path.append({"step": best[0], **fit_statistics(best[1])})
            found = min(candidates(best[1]), key=merit, default=best)
            if merit(found) >= merit(best):
                notes = (*dict.fromkeys([*best[1].fit.notes, SEARCHED]),)
                chosen = replace(best[1].fit, options=analysis.fit.options, notes=notes)
                return replace(best[1], fit=chosen), pd.DataFrame(path)
            best = found

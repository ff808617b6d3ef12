"""Adding and dropping terms, with marginality respected and the rows held fixed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.rebuild import kept_baseline, rebuild_sample
from multinomial.errors import MultinomialError, check_choice, listing, unknown
from multinomial.estimators.fit import Fit
from multinomial.fitting import fit_sample
from multinomial.formula.terms import Formula, Term, label
from multinomial.inference.likelihood_ratios import nested_statistic
from multinomial.inference.wald import chi2_row

Scope = str | list[str]
Names = Mapping[str, Any]


def refit(fitted: Fit, formula: Formula, names: Names, nested: bool = True) -> Fit:
    """Fit another formula to the same rows, in the same way."""
    if fitted.sample.from_arrays:
        raise MultinomialError("Changing a model's terms needs a fit made from a formula.")
    sample = rebuild_sample(fitted.sample, formula, names, nested)
    baseline = kept_baseline(fitted.sample, fitted.baseline, sample)
    return fit_sample(sample, baseline, fitted.options)


def _quiet(fitted: Fit) -> Fit:
    return replace(fitted, options=replace(fitted.options, trace=None))


def _scope_formula(fitted: Fit, scope: Scope) -> Formula:
    """Read a scope: a list of terms or a formula's right side, where `.` is the model."""
    text = " + ".join(map(str, scope)) if isinstance(scope, list | tuple) else scope
    if not isinstance(text, str) or not text.strip():
        raise MultinomialError('A scope is text, such as "~ . + x + a:b", or a list of terms.')
    return fitted.sample.formula.updated(text if "~" in text else f"~ {text}")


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


def _dropping(fitted: Fit, term: Term) -> Fit:
    formula = fitted.sample.formula
    return refit(fitted, formula.with_terms(t for t in formula.terms if t != term), {})


def _adding(fitted: Fit, term: Term, upper: Formula, names: Names) -> Fit:
    formula = fitted.sample.formula
    return refit(fitted, formula.with_terms([*formula.terms, term], upper), names)


def fit_statistics(fitted: Fit) -> dict[str, float]:
    criteria = {name: fitted.criterion(name) for name in ("aic", "bic")}
    return {"n_params": fitted.n_params, "deviance": -2 * fitted.estimate.llf, **criteria}


def _changes(fitted: Fit, terms: list[Term], change: Any, adding: bool) -> pd.DataFrame:
    rows = {"<none>": fit_statistics(fitted) | chi2_row(np.nan, np.nan)}
    with progress.task("Refitting", fitted.options.progress, "fit", len(terms)):
        for term in terms:
            other = change(term)
            smaller, larger = (fitted, other) if adding else (other, fitted)
            test = chi2_row(nested_statistic(smaller, larger), larger.n_params - smaller.n_params)
            rows[label(term)] = fit_statistics(other) | test
            progress.advance("fit")
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"))


def drop1(fitted: Fit, scope: Scope | None) -> pd.DataFrame:
    fitted.require_likelihood_ratios("drop1")
    formula = fitted.sample.formula
    terms = _droppable(formula, set())
    if scope is not None:
        own = {frozenset(term): term for term in terms}
        asked = _scope_formula(fitted, scope).terms
        for term in asked:
            if relatives := formula.relatives(term):
                raise MultinomialError(
                    f"{label(term)} can't be dropped while {listing(map(label, relatives))} stays."
                )
            if frozenset(term) not in own:
                raise unknown("term", label(term), map(label, terms))
        terms = [own[frozenset(term)] for term in asked]
    return _changes(fitted, terms, lambda term: _dropping(_quiet(fitted), term), adding=False)


def add1(fitted: Fit, scope: Scope, names: Names) -> pd.DataFrame:
    fitted.require_likelihood_ratios("add1")
    upper = _scope_formula(fitted, scope)
    terms = _addable(fitted.sample.formula, upper)
    if not terms:
        raise MultinomialError("The scope has no term that the model lacks.")
    return _changes(fitted, terms, lambda t: _adding(_quiet(fitted), t, upper, names), adding=True)


def step(
    fitted: Fit,
    scope: Scope | None,
    keep: Scope | None,
    direction: str,
    criterion: str,
    names: Names,
) -> tuple[Fit, pd.DataFrame]:
    """Make the best single change until none lowers the criterion; also give the path."""
    fitted.require_likelihood_ratios("step")
    criterion = criterion.lower() if isinstance(criterion, str) else criterion
    check_choice("criterion", criterion, ["aic", "bic"])
    check_choice("direction", direction, ["both", "backward", "forward"])
    if direction == "forward" and scope is None:
        raise MultinomialError('A forward search needs a scope, such as "~ . + x + z".')
    upper = fitted.sample.formula if scope is None else _scope_formula(fitted, scope)
    kept = set() if keep is None else _as_sets(_scope_formula(fitted, keep).terms)
    if absent := kept - _as_sets(fitted.sample.formula.terms):
        raise MultinomialError(
            f"keep names {label(tuple(sorted(absent.pop())))}, which the model lacks."
        )

    def merit(candidate: tuple[str, Fit]) -> tuple[float, int]:
        # Of two equal fits, as when a term is aliased, the shorter formula wins.
        return round(candidate[1].criterion(criterion), 7), len(candidate[1].sample.formula.terms)

    def candidates(current: Fit) -> Any:
        formula = current.sample.formula
        for term in _droppable(formula, kept) if direction != "forward" else []:
            yield f"- {label(term)}", _dropping(current, term)
            progress.advance("fit")
        for term in _addable(formula, upper) if direction != "backward" else []:
            yield f"+ {label(term)}", _adding(current, term, upper, names)
            progress.advance("fit")

    best, path = ("", _quiet(fitted)), []
    with progress.task("Searching", fitted.options.progress, "fit"):
        while True:
            path.append({"step": best[0], **fit_statistics(best[1])})
            found = min(candidates(best[1]), key=merit, default=best)
            if merit(found) >= merit(best):
                return replace(best[1], options=fitted.options), pd.DataFrame(path)
            best = found

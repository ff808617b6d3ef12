"""Adding and dropping terms, with marginality respected and the rows held fixed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.rebuild import kept_baseline, rebuild_sample
from multinomial.errors import MultinomialError, check_choice, check_fraction, listing, unknown
from multinomial.estimators.options import FitOptions
from multinomial.estimators.search import Search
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
_P_ENTER, _P_REMOVE = 0.05, 0.10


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


def _scope_text(scope: Scope) -> str:
    """Read a scope: a list of terms or a formula's right side, where `.` is the model."""
    text = " + ".join(map(str, scope)) if isinstance(scope, list | tuple) else scope
    if not isinstance(text, str) or not text.strip():
        raise MultinomialError('A scope is text, such as "~ . + x + a:b", or a list of terms.')
    return text if "~" in text else f"~ {text}"


def _scope_formula(first: Formula, scope: Scope) -> Formula:
    formula = first.updated(_scope_text(scope))
    if formula.group not in (None, first.group):
        raise MultinomialError(
            f"A scope can't add (1 | {formula.group}). Add it with update, and use compare."
        )
    return formula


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
    analysis: Analysis, term: Term, upper: Formula, names: Names, earlier: Mapping[str, Node]
) -> Analysis:
    formula = analysis.spec.formula
    return refit(
        analysis, formula.with_terms([*formula.terms, term], upper), names, earlier=earlier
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
        asked = _scope_formula(analysis.spec.formula, scope).terms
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
    upper = _scope_formula(analysis.spec.formula, scope)
    terms = _addable(analysis.spec.formula, upper)
    if not terms:
        raise MultinomialError("The scope has no term that the model lacks.")
    return _changes(analysis, terms, lambda t: _adding(analysis, t, upper, names, {}), adding=True)


def new_search(
    start: Formula,
    scope: Scope | None,
    keep: Scope | None,
    direction: str,
    criterion: str,
    p_enter: float | None,
    p_remove: float | None,
) -> Search:
    """Check the arguments of `step`."""
    criterion = criterion.lower() if isinstance(criterion, str) else criterion
    check_choice("criterion", criterion, ["aic", "bic", "p"])
    check_choice("direction", direction, ["both", "backward", "forward"])
    if direction == "forward" and scope is None:
        raise MultinomialError('A forward search needs a scope, such as "~ . + x + z".')
    for name, level in (("p_enter", p_enter), ("p_remove", p_remove)):
        if level is not None:
            check_fraction(name, level)
            if criterion != "p":
                raise MultinomialError(f'{name} is only used with criterion="p".')
    enter = float(p_enter or min(_P_ENTER, p_remove or 1))
    remove = float(p_remove or max(_P_REMOVE, enter))
    if direction == "both" and enter > remove:
        raise MultinomialError(
            "p_enter can't be above p_remove: a term could then leave as soon as it entered."
        )
    texts = (None if each is None else _scope_text(each) for each in (scope, keep))
    start = replace(start, written=frozenset(), removed=())
    return Search(start, next(texts), next(texts), direction, criterion, enter, remove)


def upper_formula(search: Search) -> Formula:
    return search.start if search.scope is None else search.start.updated(search.scope)


class _Move(NamedTuple):
    """A change of one term, the fit that it leads to, and any more columns for the history."""

    text: str
    analysis: Analysis
    test: Mapping[str, float] = {}


def _terms_of(analysis: Analysis) -> frozenset[frozenset[str]]:
    return frozenset(_as_sets(analysis.spec.formula.terms))


def _by_criterion(current: Analysis, moves: Iterable[_Move], criterion: str) -> _Move | None:
    def merit(analysis: Analysis) -> tuple[float, int]:
        # Of two equal fits, as when a term is aliased, the shorter formula wins.
        value = information_criterion(analysis, criterion)
        return round(value, 7), len(analysis.spec.formula.terms)

    best = min(moves, key=lambda move: merit(move.analysis), default=None)
    return best if best is not None and merit(best.analysis) < merit(current) else None


def _by_p_value(
    current: Analysis, drops: Iterable[_Move], adds: Iterable[_Move], search: Search
) -> _Move | None:
    """Remove the weakest term if it is above `p_remove`, or else enter the strongest."""

    def weakness(move: _Move) -> tuple[float, float]:
        # An aliased term has no test, and adds nothing. P-values that underflow to 0 tie.
        return np.nan_to_num(move.test["p_value"], nan=1), -np.nan_to_num(move.test["statistic"])

    tested = (move._replace(test=nested_test(move.analysis, current).row) for move in drops)
    worst = max(tested, key=weakness, default=None)
    if worst is not None and weakness(worst)[0] > search.p_remove:
        return worst
    tested = (move._replace(test=nested_test(current, move.analysis).row) for move in adds)
    best = min(tested, key=weakness, default=None)
    return best if best is not None and weakness(best)[0] < search.p_enter else None


def run_search(
    analysis: Analysis, search: Search, names: Names, nodes: Mapping[str, Node]
) -> tuple[Analysis, pd.DataFrame]:
    """Make the best single change until none is left; also give the path.

    `nodes` has variables that are compiled already.
    """
    analysis.require_likelihood_ratios("step")
    first = analysis.spec.formula
    upper = first if search.scope is None else _scope_formula(first, search.scope)
    kept = set() if search.keep is None else _as_sets(first.updated(search.keep).terms)
    if absent := kept - _as_sets(first.terms):
        raise MultinomialError(
            f"keep names {label(tuple(sorted(absent.pop())))}, which the model lacks."
        )
    # No model is visited twice, so the search can't cycle.
    visited: set[frozenset[frozenset[str]]] = set()

    def drops(current: Analysis) -> Iterator[_Move]:
        for term in _droppable(current.spec.formula, kept) if search.direction != "forward" else []:
            if _terms_of(current) - {frozenset(term)} not in visited:
                yield _Move(f"- {label(term)}", _dropping(current, term))
                progress.advance("fit")

    def adds(current: Analysis) -> Iterator[_Move]:
        for term in _addable(current.spec.formula, upper) if search.direction != "backward" else []:
            if _terms_of(current) | {frozenset(term)} not in visited:
                yield _Move(f"+ {label(term)}", _adding(current, term, upper, names, nodes))
                progress.advance("fit")

    move: _Move | None = _Move("", analysis, NO_TEST.row if search.criterion == "p" else {})
    path = []
    with progress.task("Searching", analysis.fit.options.progress, "fit"):
        while move is not None:
            current = move.analysis
            visited.add(_terms_of(current))
            path.append({"step": move.text, **fit_statistics(current), **move.test})
            if search.criterion == "p":
                move = _by_p_value(current, drops(current), adds(current), search)
            else:
                move = _by_criterion(
                    current, chain(drops(current), adds(current)), search.criterion
                )
    chosen = replace(
        current.fit,
        options=analysis.fit.options,
        notes=(*dict.fromkeys([*current.fit.notes, SEARCHED]),),
        searches=(*analysis.fit.searches, search),
    )
    return replace(current, fit=chosen), pd.DataFrame(path)

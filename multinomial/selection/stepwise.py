"""Adding and dropping terms, with marginality respected and the rows held fixed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.errors import MultinomialError, check_choice, check_fraction, listing, unknown
from multinomial.fitting.fit import StepwiseSearch
from multinomial.formula.nodes import Node
from multinomial.formula.terms import Formula, Term, label
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.model_tests import frame_of, with_names
from multinomial.inference.statistics import fit_statistics, information_criterion
from multinomial.selection.neighbours import Names, Neighbour, Neighbours

Scope = str | list[str]
SEARCHED = "A stepwise search chose the terms, so the p-values are too small."
_P_ENTER, _P_REMOVE = 0.05, 0.10


def _scope_text(scope: Scope) -> str:
    """Read a scope: a list of terms or a formula's right side, where `.` is the model."""
    text = " + ".join(map(str, scope)) if isinstance(scope, list | tuple) else scope
    if not isinstance(text, str) or not text.strip():
        raise MultinomialError('A scope is text, such as "~ . + x + a:b", or a list of terms.')
    return text if "~" in text else f"~ {text}"


def _scope_formula(first: Formula, scope: Scope) -> Formula:
    formula = first.updated(_scope_text(scope))
    if formula.group not in (None, first.group) or not all(map(first.has_slope, formula.slopes)):
        raise MultinomialError(
            f"A scope can't add random effects, such as (1 | {formula.group}). Add them with "
            "update, and use compare."
        )
    return formula


def _as_sets(terms: tuple[Term, ...]) -> set[frozenset[str]]:
    return {frozenset(term) for term in terms}


def _droppable(formula: Formula, keep: set[frozenset[str]]) -> list[Term]:
    if len(formula.terms) == 1 and not formula.intercept:
        return []
    keep = keep | _as_sets(formula.slopes)
    return [t for t in formula.terms if frozenset(t) not in keep and not formula.relatives(t)]


def _addable(formula: Formula, upper: Formula) -> list[Term]:
    present = _as_sets(formula.terms)
    absent = [term for term in upper.terms if frozenset(term) not in present]
    return [term for term in absent if not any(set(other) < set(term) for other in absent)]


def _require_tests(analysis: Analysis, what: str) -> None:
    analysis.fit.require("tests", what)
    analysis.fit.require_valid_likelihood(what)
    if not analysis.variance.likelihood_ratios:
        analysis.sample.require_local(f"With these standard errors, {what}")


def _changes(analysis: Analysis, neighbours: Iterable[Neighbour], count: int) -> pd.DataFrame:
    found = {"<none>": (fit_statistics(analysis), NO_TEST)}
    with progress.task("Refitting", analysis.fit.settings.progress, "fit", count):
        found |= {label(each.term): (each.statistics, each.test()) for each in neighbours}
    figures, tests = zip(*found.values(), strict=True)
    return _with_tests(pd.DataFrame(list(figures), pd.Index(list(found), name="term")), tests)


def _with_tests(frame: pd.DataFrame, tests: Sequence[Test]) -> pd.DataFrame:
    """Add a test to each row. The first row, of the model that the others change, has none."""
    tested = frame_of(tests, frame.index)
    frame = with_names(frame.join(tested), tests)
    frame.attrs["test"] = tested.attrs["test"]
    frame.attrs["notes"] = [f"Test: {tested.attrs['test']}."] * (len(tests) > 1)
    return frame


def drop1(analysis: Analysis, scope: Scope | None) -> pd.DataFrame:
    _require_tests(analysis, "drop1")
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
            if formula.has_slope(term):
                raise MultinomialError(
                    f"{label(term)} can't be dropped while its random slope stays. anova tests "
                    "its mean slope."
                )
            if frozenset(term) not in own:
                raise unknown("term", label(term), map(label, terms))
        terms = [own[frozenset(term)] for term in asked]
    neighbours = Neighbours(analysis, formula, {}, {}).dropping(analysis, terms)
    return _changes(analysis, neighbours, len(terms))


def add1(analysis: Analysis, scope: Scope, names: Names) -> pd.DataFrame:
    _require_tests(analysis, "add1")
    upper = _scope_formula(analysis.spec.formula, scope)
    terms = _addable(analysis.spec.formula, upper)
    if not terms:
        raise MultinomialError("The scope has no term that the model lacks.")
    neighbours = Neighbours(analysis, upper, names, {}).adding(analysis, terms)
    return _changes(analysis, neighbours, len(terms))


def new_search(
    start: Formula,
    scope: Scope | None,
    keep: Scope | None,
    direction: str,
    criterion: str,
    p_enter: float | None,
    p_remove: float | None,
) -> StepwiseSearch:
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
    return StepwiseSearch(start, next(texts), next(texts), direction, criterion, enter, remove)


def upper_formula(search: StepwiseSearch) -> Formula:
    return search.start if search.scope is None else search.start.updated(search.scope)


# The neighbour that a search moves to, and any test that chose it.
_Move = tuple[Neighbour, Test]


def _terms_of(analysis: Analysis) -> frozenset[frozenset[str]]:
    return frozenset(_as_sets(analysis.spec.formula.terms))


def _by_criterion(current: Analysis, others: Iterable[Neighbour], criterion: str) -> _Move | None:
    def scaled(figures: Mapping[str, float]) -> float:
        """For overdispersed counts this is QAIC or QBIC, whose deviance is divided."""
        change = figures["deviance"] * (1 / current.variance.dispersion - 1)
        return round(figures[criterion] + change, 7)

    def merit(other: Neighbour) -> tuple[float, int]:
        # Of two equal fits, as when a term is aliased, the shorter formula wins.
        return scaled(other.statistics), 1 if other.is_larger else -1

    best = min(others, key=merit, default=None)
    own = fit_statistics(current) | {criterion: information_criterion(current, criterion)}
    return (best, NO_TEST) if best is not None and merit(best) < (scaled(own), 0) else None


def _by_p_value(
    drops: Iterable[Neighbour], adds: Iterable[Neighbour], search: StepwiseSearch
) -> _Move | None:
    """Remove the weakest term if it is above `p_remove`, or else enter the strongest."""

    def weakness(move: _Move) -> tuple[float, float]:
        # An aliased term has no test, and adds nothing. P-values that underflow to 0 tie.
        row = move[1].row
        return np.nan_to_num(row["p_value"], nan=1), -np.nan_to_num(row["statistic"])

    worst = max(((each, each.test()) for each in drops), key=weakness, default=None)
    if worst is not None and weakness(worst)[0] > search.p_remove:
        return worst
    best = min(((each, each.test()) for each in adds), key=weakness, default=None)
    return best if best is not None and weakness(best)[0] < search.p_enter else None


def run_search(
    analysis: Analysis, search: StepwiseSearch, names: Names, nodes: Mapping[str, Node]
) -> tuple[Analysis, pd.DataFrame]:
    """Make the best single change until none is left; also give the path.

    `nodes` has variables that are compiled already.
    """
    _require_tests(analysis, "step")
    if search.criterion != "p" and not analysis.variance.information_criteria:
        raise MultinomialError(
            f"With {analysis.variance.describe(analysis.spec)} standard errors there is no "
            f'{search.criterion.upper()}. Use criterion="p".'
        )
    first = analysis.spec.formula
    upper = first if search.scope is None else _scope_formula(first, search.scope)
    kept = set() if search.keep is None else _as_sets(first.updated(search.keep).terms)
    if absent := kept - _as_sets(first.terms):
        raise MultinomialError(
            f"keep names {label(tuple(sorted(absent.pop())))}, which the model lacks."
        )
    # No model is visited twice, so the search can't cycle.
    visited: set[frozenset[frozenset[str]]] = set()
    neighbours = Neighbours(analysis, upper, names, nodes)

    def best_move(current: Analysis) -> _Move | None:
        def unvisited(terms: list[Term], ruled_out_by: str) -> list[Term]:
            new = [term for term in terms if _terms_of(current) ^ {frozenset(term)} not in visited]
            return [] if search.direction == ruled_out_by else new

        formula = current.spec.formula
        drops = neighbours.dropping(current, unvisited(_droppable(formula, kept), "forward"))
        adds = neighbours.adding(current, unvisited(_addable(formula, upper), "backward"))
        if search.criterion == "p":
            return _by_p_value(drops, adds, search)
        return _by_criterion(current, chain(drops, adds), search.criterion)

    current, tests = analysis, [NO_TEST]
    path = [{"step": "", **fit_statistics(current)}]
    with progress.task("Searching", analysis.fit.settings.progress, "fit"):
        visited.add(_terms_of(current))
        while move := best_move(current):
            (best, test), current = move, move[0].analysis()
            visited.add(_terms_of(current))
            text = f"{'+' if best.is_larger else '-'} {label(best.term)}"
            path.append({"step": text, **fit_statistics(current)})
            tests.append(test)
    history = pd.DataFrame(path)
    if search.criterion == "p":
        history = _with_tests(history, tests)
    chosen = replace(
        current.fit,
        settings=analysis.fit.settings,
        notes=(*dict.fromkeys([*current.fit.notes, SEARCHED]),),
        searches=(*analysis.fit.searches, search),
    )
    return replace(current, fit=chosen), history

"""The models that differ from a fit by one term, on the same rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from multinomial import progress
from multinomial.fitting.objectives import MaximumLikelihood
from multinomial.fitting.refits import Maximum, Refits
from multinomial.formula.design import Design
from multinomial.formula.nodes import Node
from multinomial.formula.terms import Formula, Term
from multinomial.inference.analysing import refit
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import Test
from multinomial.inference.nested_tests import nested_test, unless_sparse
from multinomial.inference.statistics import criteria_of, fit_statistics
from multinomial.numerics import Array

Names = Mapping[str, Any]


@dataclass(frozen=True)
class Neighbour:
    """A model with a term more or less. Its test and its whole fit are made only if asked for."""

    term: Term
    is_larger: bool
    statistics: dict[str, float]
    test: Callable[[], Test]
    analysis: Callable[[], Analysis]


class Neighbours:
    """Finds them during a search from `start`, with terms from `upper`.

    One that has only columns of the current model, or of the first, needs just its maximum.
    `nodes` has variables that are compiled already.
    """

    def __init__(
        self, start: Analysis, upper: Formula, names: Names, nodes: Mapping[str, Node]
    ) -> None:
        self._start, self._first = start, start.refits()
        self._upper, self._names, self._nodes = upper, names, nodes

    def dropping(self, current: Analysis, terms: Sequence[Term]) -> Iterator[Neighbour]:
        own = current.spec.formula
        formulas = {term: own.with_terms(t for t in own.terms if t != term) for term in terms}
        host = self._first if current is self._start else current.refits()
        return self._each(current, formulas, host, is_larger=False)

    def adding(self, current: Analysis, terms: Sequence[Term]) -> Iterator[Neighbour]:
        own = current.spec.formula
        formulas = {term: own.with_terms([*own.terms, term], self._upper) for term in terms}
        return self._each(current, formulas, self._first, is_larger=True)

    def _each(
        self, current: Analysis, formulas: dict[Term, Formula], host: Refits, is_larger: bool
    ) -> Iterator[Neighbour]:
        quick = current.variance.likelihood_ratios
        masks = {t: _columns_in(host, each) if quick else None for t, each in formulas.items()}
        maxima = host.submodels([mask for mask in masks.values() if mask is not None])
        names, nodes = (self._names, self._nodes) if is_larger else ({}, None)
        for term, formula in formulas.items():
            whole = partial(refit, current, formula, names, nodes)
            if masks[term] is None:
                yield _fitted(term, is_larger, current, whole())
            else:
                found = next(maxima)
                figures = criteria_of(found.value, found.n_free, current.spec.nobs)
                test = partial(_test, host, current, masks[term], found, is_larger)
                yield Neighbour(term, is_larger, figures, test, whole)
            progress.advance("fit")


def _fitted(term: Term, is_larger: bool, current: Analysis, other: Analysis) -> Neighbour:
    test = partial(nested_test, *((current, other) if is_larger else (other, current)))
    return Neighbour(term, is_larger, fit_statistics(other), test, lambda: other)


def _test(host: Refits, current: Analysis, mask: Any, other: Maximum, is_larger: bool) -> Test:
    own, sign = fit_statistics(current), 1 if is_larger else -1
    ratio, df = own["deviance"] + 2 * other.value, other.n_free - own["n_params"]
    test = Test(MaximumLikelihood.ratio_name, sign * ratio, sign * df)
    if (now := _columns_in(host, current.spec.formula)) is None:
        return test
    return unless_sparse(test, host, partial(map, host.without, [mask | now, mask & now]))


def _columns_in(host: Refits, formula: Formula) -> Array | None:
    """Mark a formula's columns among a fit's, if its own fit would be that submodel's.

    It may not be, since a factor's coding depends on the other terms.
    """
    design = host.sample.design
    if (
        not host.gives_fresh_submodels
        or host.sample.from_arrays
        or host.sample.recipe.count_columns is not None  # each fit has its own dispersion
        or not formula.variables.keys() <= design.variables.keys()
    ):
        return None
    spans = {(t.variables, *(c.suffixes for c in t.codings)): t.span for t in design.terms}
    mask = np.arange(len(design.names)) < design.intercept
    for term in Design.of(formula, design.variables).terms:
        if (span := spans.get((term.variables, *(c.suffixes for c in term.codings)))) is None:
            return None
        mask[span] = True
    return mask

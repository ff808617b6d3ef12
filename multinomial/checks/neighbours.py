"""The models that differ from a fit by one term, on the same rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from multinomial import progress
from multinomial.data.rebuild import kept_baseline, rebuild_sample
from multinomial.errors import MultinomialError
from multinomial.estimators.options import FitOptions
from multinomial.fitting import analyse
from multinomial.formula.design import Design
from multinomial.formula.nodes import Node
from multinomial.formula.terms import Formula, Term
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import Test
from multinomial.inference.likelihood_ratios import nested_test
from multinomial.inference.statistics import criteria_of, fit_statistics
from multinomial.inference.submodels import Maximum, Submodels
from multinomial.numerics import Array

Names = Mapping[str, Any]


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
        self._first, self._upper, self._names, self._nodes = Submodels(start), upper, names, nodes

    def dropping(self, current: Analysis, terms: Sequence[Term]) -> Iterator[Neighbour]:
        own = current.spec.formula
        formulas = {term: own.with_terms(t for t in own.terms if t != term) for term in terms}
        host = self._first if current is self._first.analysis else Submodels(current)
        return self._each(current, formulas, host, is_larger=False)

    def adding(self, current: Analysis, terms: Sequence[Term]) -> Iterator[Neighbour]:
        own = current.spec.formula
        formulas = {term: own.with_terms([*own.terms, term], self._upper) for term in terms}
        return self._each(current, formulas, self._first, is_larger=True)

    def _each(
        self, current: Analysis, formulas: dict[Term, Formula], host: Submodels, is_larger: bool
    ) -> Iterator[Neighbour]:
        masks = {term: _columns_in(host.analysis, formula) for term, formula in formulas.items()}
        maxima = host.maxima([mask for mask in masks.values() if mask is not None])
        names, nodes = (self._names, self._nodes) if is_larger else ({}, None)
        for term, formula in formulas.items():
            whole = partial(refit, current, formula, names, None, nodes)
            if masks[term] is None:
                yield _fitted(term, is_larger, current, whole())
            else:
                found = next(maxima)
                figures = criteria_of(found.llf, found.n_free, current.spec.nobs)
                test = partial(_ratio, current, found, is_larger)
                yield Neighbour(term, is_larger, figures, test, whole)
            progress.advance("fit")


def _fitted(term: Term, is_larger: bool, current: Analysis, other: Analysis) -> Neighbour:
    test = partial(nested_test, *((current, other) if is_larger else (other, current)))
    return Neighbour(term, is_larger, fit_statistics(other), test, lambda: other)


def _ratio(current: Analysis, other: Maximum, is_larger: bool) -> Test:
    own, sign = fit_statistics(current), 1 if is_larger else -1
    ratio, df = own["deviance"] + 2 * other.llf, other.n_free - own["n_params"]
    return Test(current.fit.objective.ratio_name, sign * ratio, sign * df)


def _columns_in(host: Analysis, formula: Formula) -> Array | None:
    """Mark a formula's columns among a fit's, if its own fit would be that submodel's.

    It may not be, since a factor's coding depends on the other terms.
    """
    fit, design = host.fit, host.spec.design
    options = fit.options
    if options.method != "newton" or options.constraints or options.nominal or fit.n_random:
        return None
    if host.spec.from_arrays or not formula.variables.keys() <= design.variables.keys():
        return None
    spans = {(t.variables, *(c.suffixes for c in t.codings)): t.span for t in design.terms}
    mask = np.arange(len(design.names)) < design.intercept
    for term in Design.of(formula, design.variables).terms:
        if (span := spans.get((term.variables, *(c.suffixes for c in term.codings)))) is None:
            return None
        mask[span] = True
    return mask

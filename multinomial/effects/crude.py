"""The one-variable models that go beside an adjusted one."""

from dataclasses import replace
from typing import Any

from multinomial import progress
from multinomial.errors import MultinomialError
from multinomial.formula.nodes import columns_of
from multinomial.formula.terms import Term
from multinomial.inference.analysing import refit
from multinomial.inference.analysis import Analysis


class CrudeModels(dict[str, Any]):
    """One-variable fits by variable. A table or a forest plot shows them as one model."""


def crude_analyses(analysis: Analysis) -> dict[str, Analysis]:
    spec = analysis.spec
    analysis.fit.require("crude_models")
    if spec.from_arrays:
        raise MultinomialError(
            "crude_models needs a fit from a formula: an array doesn't say which of its "
            "columns belong to one variable."
        )
    by_variable: dict[str, list[Term]] = {}
    for term in spec.formula.terms:
        if len(term) == 1:
            columns = sorted(columns_of(spec.design.variables[term[0]].node))
            by_variable.setdefault(", ".join(columns), []).append(term)
    if not by_variable:
        raise MultinomialError("The model has no variable outside an interaction to fit alone.")
    formula, models = replace(spec.formula, intercept=True), {}
    with progress.task(
        "Fitting crude models", analysis.fit.settings.progress, "fit", len(by_variable)
    ):
        for name, terms in by_variable.items():
            models[name] = refit(analysis, formula.with_terms(terms), {})
            progress.advance("fit")
    return models

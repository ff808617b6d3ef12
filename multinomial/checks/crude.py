"""The one-variable models that go beside an adjusted one."""

from dataclasses import replace
from typing import Any

from multinomial import progress
from multinomial.checks.stepwise import refit
from multinomial.errors import MultinomialError
from multinomial.formula.nodes import columns_of
from multinomial.formula.terms import Term
from multinomial.results import MultinomialResults


class CrudeModels(dict[str, MultinomialResults]):
    """One-variable fits by variable. A table or a forest plot shows them as one model."""


def check_fit(fit: Any, what: str) -> MultinomialResults:
    if not isinstance(fit, MultinomialResults):
        raise MultinomialError(
            f"{what} needs a fit from multinom() or MultinomialLogit.fit(), not a "
            f"{type(fit).__name__}."
        )
    return fit


def crude_models(fit: MultinomialResults) -> CrudeModels:
    """Fit each variable of a model on its own, to the same rows and in the same way.

    Terms of one variable, such as `age + I(age^2)`, stay together, and interactions are
    left out. Every model has an intercept and the offsets of `fit`.

    Parameters
    ----------
    fit : MultinomialResults
        The adjusted model, from a formula.

    Returns
    -------
    dict
        The fits by variable. It can stand for one model in `table` and `plot.forest`.

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.multinom("party ~ age + income", mn.datasets.load("election"))
    >>> table = mn.table({"Crude": mn.crude_models(fit), "Adjusted": fit})
    """
    fitted = check_fit(fit, "crude_models")._fitted
    sample = fitted.sample
    if sample.from_arrays:
        raise MultinomialError(
            "crude_models needs a fit from a formula: an array doesn't say which of its "
            "columns belong to one variable."
        )
    by_variable: dict[str, list[Term]] = {}
    for term in sample.formula.terms:
        if len(term) == 1:
            columns = sorted(columns_of(sample.design.variables[term[0]].node))
            by_variable.setdefault(", ".join(columns), []).append(term)
    if not by_variable:
        raise MultinomialError("The model has no variable outside an interaction to fit alone.")
    formula, models = replace(sample.formula, intercept=True), CrudeModels()
    with progress.task("Fitting crude models", fitted.options.progress, "fit", len(by_variable)):
        for name, terms in by_variable.items():
            models[name] = fit._sibling(refit(fitted, formula.with_terms(terms), {}))._announced()
            progress.advance("fit")
    return models

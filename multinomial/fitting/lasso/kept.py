"""The part of a design that a lasso kept, which is all that its predictions need."""

from dataclasses import replace

from multinomial.data.sample import Specification
from multinomial.fitting.fit import Fit


def for_new_rows(fit: Fit) -> Specification:
    """Return the specification less the terms whose coefficients are all 0.

    The others keep their places in the design. Arrays have theirs by position, so all are read.
    """
    spec = fit.spec
    if not fit.settings.model.lasso or spec.from_arrays:
        return spec
    used, design = fit.coefficients.any(axis=0), spec.design
    terms = tuple(term for term in design.terms if used[term.span].any())
    variables = {text: design.variables[text] for term in terms for text in term.variables}
    design = replace(design, terms=terms, variables=variables)
    return replace(spec, recipe=replace(spec.recipe, design=design))

"""From `constraints`, `kind`, `order` and `nominal` to a fit's family and parameters."""

from dataclasses import replace
from typing import Any

import numpy as np

from multinomial.data.options import ModelOptions
from multinomial.data.ordering import in_order, listed_order
from multinomial.data.sample import Sample, Specification
from multinomial.errors import MultinomialError
from multinomial.estimators.options import FitOptions
from multinomial.families.constraints import Constraint, applying
from multinomial.families.family import Family
from multinomial.families.ordinal_parameters import EVERY_KIND, OrdinalParameters
from multinomial.families.parameters import Parameters
from multinomial.families.softmax import Softmax
from multinomial.formula.terms import Formula, Term, label
from multinomial.inference.hypotheses import parse_hypotheses, written_out


def settled(sample: Sample, baseline: int, options: FitOptions) -> tuple[Sample, FitOptions]:
    """Order the classes, and read the user's text into a form that any refit can take."""
    if options.kind is None:
        if options.constraints is None:
            return sample, options
        return sample, replace(
            options, constraints=_constraints(sample, baseline, options.constraints)
        )
    check_ordinal(sample.formula)
    if sample.intercept_at is None:
        raise MultinomialError("An ordinal model needs an intercept, which gives its thresholds.")
    order, nominal = listed_order(options.order), options.nominal
    if nominal is not None and not _is_tuple_of(nominal, tuple):
        nominal = _nominal_terms(sample, nominal)
    return in_order(sample, order), replace(options, order=order, nominal=nominal)


def whole_formula(formula: Formula, model: ModelOptions, options: FitOptions | None) -> Formula:
    """Add an ordinal model's nominal terms, if it lacks them, before the rows are chosen."""
    if options is None or options.kind is None:
        return formula
    check_ordinal(formula)
    if model.baseline is not None:
        raise MultinomialError("An ordinal model has no baseline. To reverse it, use order=.")
    if options.nominal is None:
        return formula
    nominal = nominal_formula(formula, options.nominal)
    return replace(
        formula.with_terms([*formula.terms, *nominal.terms], nominal), written=frozenset()
    )


def check_ordinal(formula: Formula) -> None:
    if formula.offsets:
        raise MultinomialError("An ordinal model takes no offset.")


def _is_tuple_of(given: Any, kind: type) -> bool:
    return isinstance(given, tuple) and all(isinstance(each, kind) for each in given)


def nominal_formula(formula: Formula, nominal: Any) -> Formula:
    """Read a formula's right side, or a list of terms, where `.` is the model."""
    text = " + ".join(map(str, nominal)) or "1" if isinstance(nominal, list | tuple) else nominal
    if not isinstance(text, str) or not text.strip():
        raise MultinomialError('nominal must be text, such as "~ x + z", or a list of terms.')
    return formula.updated(f"~ {text.strip().removeprefix('~')}")


def _nominal_terms(spec: Specification, nominal: Any) -> tuple[Term, ...]:
    if spec.from_arrays:
        raise MultinomialError("nominal needs a model from a formula.")
    terms = nominal_formula(spec.formula, nominal).terms
    for term in terms:
        if set(term) not in map(set, spec.formula.terms):
            raise MultinomialError(f"nominal has {label(term)}, which the model lacks. Add it.")
    return terms


def _constraints(spec: Specification, baseline: int, given: Any) -> tuple[Constraint, ...]:
    if _is_tuple_of(given, Constraint) or (isinstance(given, list) and not given):
        return tuple(given)
    parameters = Parameters(spec.classes, spec.design.names, baseline)
    matrix, values = parse_hypotheses(given, parameters.names)
    return tuple(
        Constraint(
            written_out(row, value, parameters.names),
            tuple(
                (spec.classes[k], spec.design.names[j], float(contrast[k, j]))
                for k, j in np.argwhere(contrast)
            ),
            float(value),
            spec.classes[baseline],
        )
        for row, value, contrast in zip(matrix, values, parameters.contrasts(matrix), strict=True)
    )


def family_and_parameters(
    spec: Specification, baseline: int, options: FitOptions
) -> tuple[type[Family], Parameters]:
    classes, design = spec.classes, spec.design
    if options.kind is None:
        constraints = applying(options.constraints or (), classes, design.names)
        return Softmax, Parameters(classes, design.names, baseline, constraints)
    freed = [set(term) for term in options.nominal or ()]
    spans = [range(t.start, t.stop) for t in design.terms if set(t.variables) in freed]
    nominal = tuple(at for span in spans for at in span if at != spec.intercept_at)
    return EVERY_KIND[options.kind].family, OrdinalParameters(
        classes, design.names, 0, (), options.kind, spec.intercept_at or 0, nominal
    )

"""From `constraints`, `kind`, `order` and `nominal` to a fit's family and parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from multinomial.data.options import ModelOptions
from multinomial.data.ordering import in_order, listed_order
from multinomial.data.sample import Sample, Specification
from multinomial.errors import MultinomialError
from multinomial.estimators.options import FitOptions
from multinomial.estimators.random_intercepts import check_size
from multinomial.families.constraints import Constraint
from multinomial.families.family import Family
from multinomial.families.ordinal_parameters import EVERY_KIND, OrdinalParameters
from multinomial.families.parameters import Parameters
from multinomial.families.softmax import Softmax
from multinomial.formula.design import Design, TermColumns
from multinomial.formula.nodes import columns_of
from multinomial.formula.terms import Formula, Term, label
from multinomial.inference.hypotheses import parse_hypotheses, written_out
from multinomial.numerics import Array


def settled(sample: Sample, baseline: int, options: FitOptions) -> tuple[Sample, FitOptions]:
    """Order the classes, and read the user's text into a form that any refit can take."""
    _check_random(sample, options)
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
    return in_order(sample, order, options.kind == "adjacent"), replace(
        options, order=order, nominal=nominal
    )


def _check_random(sample: Sample, options: FitOptions) -> None:
    if sample.formula.group is None:
        return
    if options.method != "newton" or options.shrinks:
        raise MultinomialError(
            "Random intercepts are fitted by maximum likelihood, with no other method or penalty."
        )
    check_size(sample, options)


def whole_formula(formula: Formula, model: ModelOptions, options: FitOptions | None) -> Formula:
    """Add what an ordinal model's formula lacks, before the rows are chosen: its nominal terms,
    and the intercept that gives the thresholds, which statsmodels' users write as `0 +`."""
    if options is None or options.kind is None:
        return formula
    check_ordinal(formula)
    if model.baseline is not None:
        raise MultinomialError("An ordinal model has no baseline. To reverse it, use order=.")
    formula = replace(formula, intercept=True)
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
    (matrix, values), names = parse_hypotheses(given, parameters.names), _lasting_names(spec)
    return tuple(
        Constraint(
            written_out(row, value, parameters.names),
            tuple(
                (spec.classes[k], names[j], float(contrast[k, j])) for k, j in np.argwhere(contrast)
            ),
            float(value),
            spec.classes[baseline],
            _alike(spec.design, contrast.any(axis=0)),
        )
        for row, value, contrast in zip(matrix, values, parameters.contrasts(matrix), strict=True)
    )


def _lasting_names(spec: Specification) -> list[str]:
    """Name the design's columns so that x:b and b:x are the same."""
    names = list(spec.design.names)
    for term in () if spec.from_arrays else spec.design.terms:
        if len(term.variables) > 1:
            parts = (sorted(map(str.__add__, term.variables, each)) for each in term.parts())
            names[term.span] = map(":".join, parts)
    return names


def _reads(design: Design, term: TermColumns) -> frozenset[str]:
    return frozenset(columns_of(*(design.variables[text].node for text in term.variables)))


def _alike(design: Design, used: Array) -> tuple[tuple[str, ...], ...]:
    """List each used term's columns of the data, and then the other terms that read just those."""
    found = []
    for term in (term for term in design.terms if used[term.span].any()):
        reads = _reads(design, term)
        others = (t for t in design.terms if t is not term and _reads(design, t) == reads)
        found.append(
            (label(tuple(sorted(reads))), *(label(tuple(sorted(t.variables))) for t in others))
        )
    return tuple(found)


def _applying(constraints: Sequence[Constraint], spec: Specification) -> Iterator[Constraint]:
    """Put them in this design's names. Skip one that holds of itself, since its terms are gone."""
    design, names = spec.design, dict(zip(_lasting_names(spec), spec.design.names, strict=True))
    for each in constraints:
        if all(name in names and k in spec.classes for k, name, _ in each.weights):
            yield replace(each, weights=tuple((k, names[name], w) for k, name, w in each.weights))
            continue
        # A term that is still there in another form, as C(g) is for g, is not gone.
        lives_on = any(
            label(tuple(sorted(_reads(design, term)))) == reads
            and label(tuple(sorted(term.variables))) not in others
            for reads, *others in each.alike
            for term in design.terms
        )
        if each.value or lives_on or any(name in names for _, name, _ in each.weights):
            raise MultinomialError(
                f"The constraint {each.text} needs a coefficient that this model lacks. Fit it "
                "with other constraints, or with constraints=None."
            )


def family_and_parameters(
    spec: Specification, baseline: int, options: FitOptions
) -> tuple[type[Family], Parameters]:
    classes, design = spec.classes, spec.design
    if options.kind is None:
        constraints = tuple(_applying(options.constraints or (), spec))
        return Softmax, Parameters(classes, design.names, baseline, constraints)
    freed = [set(term) for term in options.nominal or ()]
    spans = [range(t.start, t.stop) for t in design.terms if set(t.variables) in freed]
    nominal = tuple(at for span in spans for at in span if at != spec.intercept_at)
    return EVERY_KIND[options.kind].family, OrdinalParameters(
        classes, design.names, 0, (), options.kind, spec.intercept_at or 0, nominal
    )

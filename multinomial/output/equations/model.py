"""From the variables to the linear predictors, and from those to the probabilities."""

import math
from typing import Any

import numpy as np

from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, check_whole, listing
from multinomial.fitting.fit import Fit
from multinomial.formula.compiler import naming
from multinomial.formula.contrasts import Coding
from multinomial.formula.design import Variable
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import Column, columns_of
from multinomial.formula.tree import name_text
from multinomial.formula.values import as_factor
from multinomial.inference.analysis import Analysis
from multinomial.numerics import Array
from multinomial.output.equations.arithmetic import Script, column, literal, summands, total
from multinomial.output.equations.variables import Variables
from multinomial.output.notes import in_brief, model_notes_of
from multinomial.validation.recalibration import require_finite

_DIGITS, _DIGITS_OF_TRANSFORMS = 6, 10
# The chance of passing a threshold, by link.
_PASSING = {
    "logit": "1 / (1 + exp(-{}))",
    "probit": "pnorm({})",
    "cloglog": "exp(-exp(-{}))",
    "loglog": "1 - exp(-exp({}))",
}
_GLOSSARY = {
    "pmax(": "pmax(a, b) is the larger of a and b.",
    "pmin(": "pmin(a, b) is the smaller of a and b.",
    "pnorm(": "pnorm is the standard normal distribution function.",
    "log(": "log is the natural logarithm.",
}


def _coded(variable: Variable, coding: Coding, variables: Variables, digits: int) -> list[str]:
    """Write a variable's columns in one term."""
    if variable.levels is None:
        return variables.columns(variable.node)
    tests = variables.tests(variable.node)
    if variable.recode is not None:
        tests = [test for test, code in zip(tests, variable.recode, strict=True) if code >= 0]
    if coding.matrix is None:
        return [test for at, test in enumerate(tests) if at != coding.reference]
    contrasts = (zip(own.round(14), tests, strict=True) for own in coding.matrix.T)
    return [f"({' '.join(summands(each, digits))})" for each in contrasts]


def _design(spec: Specification, used: Array, variables: Variables, digits: int) -> list[str]:
    """Write the design's columns. Those of the intercept and of unused terms are empty."""
    texts = [""] * len(used)
    for term in (term for term in spec.design.terms if used[term.span].any()):
        products: list[tuple[str, ...]] = [()]
        for text, coding in zip(term.variables, term.codings, strict=True):
            with naming(text):
                own = _coded(spec.design.variables[text], coding, variables, digits)
            products = [(*product, each) for each in own for product in products]
        texts[term.span] = map(" * ".join, products)
    if spec.intercept_at is not None:
        texts[spec.intercept_at] = ""
    return texts


def _offsets(spec: Specification, variables: Variables) -> tuple[list[str], Array]:
    """Write the offsets' columns, and return the K x q weights with which they enter."""
    offset, identity = spec.recipe.offset, np.eye(len(spec.classes))
    single = identity[offset.single_class] if offset.pattern is None else offset.pattern
    texts, weights = [], [identity[:, :0]]
    for own in map(variables.columns, offset.nodes):
        texts += own
        weights.append(identity if len(own) > 1 else single[:, None])
    return texts, np.hstack(weights)


def _multinomial(
    script: Script, fit: Fit, rows: Array, texts: list[str], digits: int, tag: str
) -> list[str]:
    labels, weights = [label_text(each) for each in fit.spec.classes], ["1"] * fit.n_classes
    script.heading(f"Log-odds against {labels[fit.baseline]}")
    for k, row in zip(fit.parameters.others, rows, strict=True):
        terms = column(summands(zip(row, texts, strict=True), digits))
        weights[k] = f"exp({script.define(f'lp_{labels[k]}{tag}', terms)})"
    script.heading("Probabilities")
    whole = script.define(f"total{tag}", " + ".join(weights))
    return [f"{each} / {whole}" for each in weights]


def _ordinal(
    script: Script, fit: Fit, rows: Array, texts: list[str], digits: int, tag: str
) -> list[str]:
    parameters: Any = fit.parameters
    own = np.isin(np.arange(len(texts)), parameters.by_threshold)
    script.heading("The part that all thresholds share")
    terms = summands(zip(rows[0] * ~own, texts, strict=True), digits)
    shared, linear = script.define(f"lp{tag}", column(terms)), []
    headings = parameters.headings(fit.spec.classes)
    script.heading("At each threshold")
    for at, row in enumerate(rows, 1):
        text = total([(1.0, shared), *zip(row * own, texts, strict=True)], digits)
        linear.append(script.define(f"lp_{at}{tag}", text, headings[at - 1]))
    script.heading("Probabilities")
    if parameters.kind == "adjacent":
        weights = ["1", *(f"exp({' + '.join(linear[:k])})" for k in range(1, len(linear) + 1))]
        whole = script.define(f"total{tag}", " + ".join(weights))
        return [f"{each} / {whole}" for each in weights]
    link = _PASSING[parameters.link.name]
    above = [script.define(f"above_{at}{tag}", link.format(e)) for at, e in enumerate(linear, 1)]
    if parameters.kind == "cumulative":
        return [f"{a} - {b}" for a, b in zip(["1", *above], above, strict=False)] + above[-1:]
    stops = [" * ".join([*above[:k], f"(1 - {each})"]) for k, each in enumerate(above)]
    return [*stops, " * ".join(above)]


def _inputs(script: Script, spec: Specification, used: Array) -> None:
    """Say what each column is, where it has a label or levels."""
    design, terms = spec.design, [t for t in spec.design.terms if used[t.span].any()]
    variables = [design.variables[text] for term in terms for text in term.variables]
    fitted = {each.node.name: each.levels for each in variables if isinstance(each.node, Column)}
    for name in columns_of(*(each.node for each in variables), *spec.recipe.offset.nodes):
        template = spec.templates[name]
        levels = fitted.get(name) or (as_factor(template).levels * hasattr(template, "levels"))
        label = spec.variable_labels.get(name)
        facts = [label if label != name else "", listing(map(literal, levels), 20, last="or")]
        if any(facts):
            script.comment(f"{name_text(name)}: {'; '.join(filter(None, facts))}")


def _digits_for(rows: Array) -> int:
    """Large terms that cancel, as the powers of a year do, show in large coefficients."""
    return min(_DIGITS + max(math.ceil(math.log10(np.abs(rows).max() or 1)) - 1, 0), 17)


def equation_text(analysis: Analysis, digits: int | None, pooled: bool) -> str:
    if not isinstance(pooled, bool | np.bool_):
        raise MultinomialError(f"pooled must be True or False, not {pooled!r}.")
    require_finite(analysis, "equation")
    fit, spec = analysis.fit, analysis.spec
    models = np.array([copy.fit.coefficients for copy in analysis.copies])
    differ = bool(np.ptp(models, axis=0).any())
    if pooled or not differ:
        models = models.mean(axis=0, keepdims=True)
    # An aliased column's coefficient is 0, and so is that of one which the lasso left out.
    models = fit.parameters.equations @ models
    digits = _digits_for(models) if digits is None else digits
    check_whole("digits", digits, 1, 17)
    used, finer = models.any(axis=(0, 1)), max(digits + 2, _DIGITS_OF_TRANSFORMS)

    body = Script(spec.templates)
    variables = Variables(spec.templates, body, finer)
    texts, (offsets, weights) = _design(spec, used, variables, finer), _offsets(spec, variables)
    body.lines[:0] = [""] * bool(body.lines)
    write, found = _ordinal if fit.parameters.is_ordered else _multinomial, []
    names = [f"p_{label_text(each)}" for each in spec.classes]
    for number, rows in enumerate(models, 1):
        tag = f"_imp{number}" * (len(models) > 1)
        rows = np.hstack([rows, fit.parameters.equations @ weights])
        formulas = write(body, fit, rows, texts + offsets, digits, tag)
        found.append([body.define(n + tag, e) for n, e in zip(names, formulas, strict=True)])
    if len(models) > 1:
        body.heading("Means over the imputations")
        for name, own in zip(names, zip(*found, strict=True), strict=True):
            body.define(name, f"({' + '.join(own)}) / {len(own)}")

    head, code = Script([]), "\n".join(body.lines)
    head.comment(f"{fit.parameters.title}: {spec.title}")
    notes = in_brief(model_notes_of(analysis))
    if differ:
        notes.append(
            f"The coefficients are pooled over {spec.copies} imputations. predict() averages their "
            "probabilities, which differs slightly."
            if pooled
            else f"Each of {spec.copies} imputations has a model. For one model with the pooled "
            "coefficients, use equation(pooled=True)."
        )
    if fit.model.predictor.aliased.any():
        notes.append("Aliased columns are left out: it holds only for rows that keep them aliased.")
    if any(sign in code for sign in (" == ", " > ", " >= ", " < ", " <= ")):
        notes.append("A condition counts as 1 if it holds, and otherwise as 0.")
    notes += [text for call, text in _GLOSSARY.items() if call in code]
    notes += [f"{name}() is defined outside this text." for name in variables.functions]
    for note in notes:
        if note != f"{fit.parameters.title}.":
            head.comment(note)
    _inputs(head, spec, used)
    return "\n".join([*head.lines, code])

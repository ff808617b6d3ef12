"""The test for trend: the same model and rows, with scores in place of ordered groups."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample, Specification
from multinomial.effects.derived import check_moved
from multinomial.effects.doses import check_followed, weighted_quantiles
from multinomial.errors import MultinomialError, listing, quoted, unknown
from multinomial.formula import factors
from multinomial.formula.design import Variable
from multinomial.formula.labels import label_key
from multinomial.formula.nodes import Apply, Column, DataSummaries, Node, columns_of, evaluate
from multinomial.formula.ordering import RECODINGS, declared_order
from multinomial.formula.terms import label
from multinomial.formula.tree import Call, text_of
from multinomial.formula.values import Value, as_factor, is_number, numbers
from multinomial.inference.analysing import refit
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import Test, critical_value
from multinomial.inference.intervals import estimate
from multinomial.inference.wald import joint_test, linear_combinations
from multinomial.numerics import Array


@dataclass(frozen=True)
class Trend:
    """Each equation's slope in log-odds per unit of score, their joint test, and the scores."""

    slopes: pd.DataFrame
    joint: Test
    scores: dict[Any, float]

    @property
    def note(self) -> str:
        scores = listing((f"{score:.4g}" for score in self.scores.values()), 20)
        return f"The trend is from a refit with the groups scored {scores}."


def trend_test(analysis: Analysis, name: str, scores: Any = None, alpha: float = 0.05) -> Trend:
    """Test for trend over a factor, which is named by its column or as the formula has it."""
    variable = _factor_named(analysis.spec, name)
    check_moved(analysis, columns_of(variable.node), slope=True)
    analysis.fit.require("trend_test")
    critical_value(alpha)
    by_level = _trend_scores(analysis.sample, variable, scores)
    if len(set(by_level.values())) < 2:
        raise MultinomialError(f"A trend over {variable.text} needs two different scores or more.")
    refitted, column = _with_scores(analysis, variable, by_level)
    parameters = refitted.fit.parameters.on([column])
    contrasts = parameters.in_equations(np.eye(len(refitted.spec.design.names))[[column]])
    columns = estimate(refitted, linear_combinations(contrasts), alpha)
    slopes = pd.DataFrame({"outcome": parameters.outcomes, "term": name, **columns})
    return Trend(slopes, joint_test(refitted, contrasts, wald=False), by_level)


def _factor_named(spec: Specification, name: Any) -> Variable:
    design = spec.design
    spelt = {text.replace(" ", ""): text for text in design.variables}
    text = spelt.get(name.replace(" ", "")) if isinstance(name, str) else None
    columns = columns_of(design.variables[text].node) if text else [name]
    for column in columns:
        check_followed(spec, column, "trend_test")
    texts = list(dict.fromkeys(each for column in columns for each in design.readers[column]))
    if not any(design.variables[each].levels for each in texts):
        raise MultinomialError(
            f"A trend needs ordered groups, but {name!r} enters the model as a number, through "
            f"{listing(texts)}. Group it with cut(), or for a spline use nonlinearity_test."
        )
    if len(texts) > 1:
        raise MultinomialError(
            f"{name!r} has no single trend: it enters the model through {listing(texts)}."
        )
    if crossed := [term for term in spec.formula.terms if texts[0] in term and len(term) > 1]:
        raise MultinomialError(
            f"{name!r} has no single trend: it is in the interaction "
            f"{listing(map(label, crossed))}. Fit without that, or within each subgroup."
        )
    return design.variables[texts[0]]


def _trend_scores(sample: Sample, variable: Variable, given: Any) -> dict[Any, float]:
    """Return the score of each level that has fitted rows."""
    levels = variable.levels or ()
    if isinstance(given, Mapping | pd.Series):
        return _scores_by_name(sample, variable, dict(given))
    if isinstance(given, str):
        return _medians(sample, variable, given)
    order = declared_order(DataSummaries(sample.source), variable.node)
    if order is None:
        example = ", ".join(f"{level!r}: ..." for level in levels[:2])
        raise MultinomialError(
            f"The levels of {variable.text} have no declared order. Give scores as a dict, such "
            f"as {{{example}}}, or make it a Categorical with its categories in order."
        )
    # A group with no rows keeps its place, so that the others keep their spacing.
    scores = _finite(range(1, len(order) + 1) if given is None else given)
    fitted = [level for level in order if level in levels]
    if len(scores) not in (len(order), len(fitted)):
        raise MultinomialError(
            f"scores needs {len(fitted)} numbers, for {quoted(fitted)}, not {len(scores)}."
        )
    scored = dict(zip(order if len(scores) == len(order) else fitted, scores, strict=True))
    return {level: scored[level] for level in fitted}


def _finite(scores: Any) -> list[float]:
    found = np.asarray(scores)
    if found.ndim != 1 or found.dtype.kind not in "iuf" or not np.isfinite(found).all():
        raise MultinomialError(
            'scores must be a list or a dict of finite numbers, "median", or the name of a column.'
        )
    return found.astype(float).tolist()


def _scores_by_name(sample: Sample, variable: Variable, given: dict[Any, Any]) -> dict[Any, float]:
    levels = variable.levels or ()
    known = {label_key(level) for level in (*levels, *sample.empty_levels.get(variable.text, []))}
    for level in given:
        if label_key(level) not in known:
            raise unknown(f"level of {variable.text}", level, levels)
    keyed = {label_key(level): score for level, score in given.items()}
    if lacking := [level for level in levels if label_key(level) not in keyed]:
        raise MultinomialError(f"scores has no number for {quoted(lacking)}.")
    return dict(zip(levels, _finite([keyed[label_key(level)] for level in levels]), strict=True))


def _grouped_number(summaries: DataSummaries, variable: Variable) -> Node:
    """Return the x of cut(x, ...) or of factor(x)."""
    node = variable.node
    while isinstance(node, Apply) and node.function in (*RECODINGS, factors.binned):
        node = node.operands[0]
    if not is_number(summaries.template(node)):
        raise MultinomialError(
            f"{variable.text} is not cut from a number in the formula, so it has no medians. Name "
            'the column to take them from, as in scores="age".'
        )
    return node


def _medians(sample: Sample, variable: Variable, column: str) -> dict[Any, float]:
    """Return a number's weighted median in each group of the fitted rows."""
    sample.require_local("The median of each group")
    if column == "median":
        node = _grouped_number(DataSummaries(sample.source), variable)
    elif column not in sample.source.places:
        raise unknown("column for scores", column, ["median", *sample.source.places])
    elif is_number(sample.source.template(column)):
        node = Column(column)
    else:
        raise MultinomialError(f"Column {column!r} is not numeric, so it can't give scores.")

    def gather(chunk: Chunk) -> list[Any]:
        return [[variable.values(chunk.table), numbers(evaluate(node, chunk.table)), chunk.totals]]

    codes, x, weights = np.hstack(sample.chunks(carry=tuple(columns_of(node))).sum(gather))
    medians = {}
    for code, level in enumerate(variable.levels or ()):
        rows = (codes == code) & ~np.isnan(x) & (weights > 0)
        if not rows.any():
            raise MultinomialError(f"Column {column!r} has no value in the group {level!r}.")
        medians[level] = weighted_quantiles(x[rows], weights[rows], 0.5)
    return dict(zip(medians, _finite(list(medians.values())), strict=True))


def _scored(value: Value, scores: dict[Any, float]) -> Array:
    factor = as_factor(value)
    return np.array([*(scores.get(level, np.nan) for level in factor.levels), np.nan])[factor.codes]


def _with_scores(
    analysis: Analysis, variable: Variable, scores: dict[Any, float]
) -> tuple[Analysis, int]:
    """Refit with the scores in the factor's place. Also return their column of the design."""
    formula = analysis.spec.formula
    expression = Call("scores of", ((None, formula.variables[variable.text]),))
    text = text_of(expression)
    # With no intercept, the factor's dummies may have been what gave the model its constant.
    changed = replace(
        formula,
        variables={**formula.variables, text: expression},
        slopes=(*formula.slopes, *[(text,)] * formula.has_slope((variable.text,))),
        intercept=formula.intercept or analysis.fit.exact.model.predictor.constants is not None,
    ).with_terms([*(term for term in formula.terms if term != (variable.text,)), (text,)])
    node = Apply(_scored, (variable.node,), (scores,))
    structure = analysis.fit.settings.structure.treating((text,), like=(variable.text,))
    refitted = refit(analysis, changed, {}, {text: node}, structure)
    return refitted, next(t.start for t in refitted.spec.design.terms if t.variables == (text,))

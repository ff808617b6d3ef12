"""A number taken as a dose: where it enters the model, and how it is distributed."""

from typing import Any

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample, Specification
from multinomial.errors import MultinomialError, unknown
from multinomial.formula.design import TermColumns
from multinomial.formula.nodes import columns_of
from multinomial.formula.tree import names_in
from multinomial.formula.values import is_number, numbers
from multinomial.numerics import Array

_MOST_PROBES = 1001


def check_followed(spec: Specification, name: Any, what: str) -> None:
    """Refuse a name unless it is a column whose every use in the model can be followed."""
    if spec.from_arrays:
        raise MultinomialError(
            f"{what} needs a fit from a formula: an array doesn't say which of its columns "
            "belong to one variable."
        )
    if not isinstance(name, str):
        raise MultinomialError(f"{what} takes the name of a column, not a {type(name).__name__}.")
    readers = spec.design.readers.get(name, [])
    for text, expression in spec.formula.variables.items():
        read = columns_of(spec.design.variables[text].node)
        ready_made = any(column in spec.outside and "(" in column for column in read)
        if ready_made and name in names_in(expression):
            raise MultinomialError(
                f"{what} can't follow {name!r} through {text}, which was computed from all the "
                "rows at once. Use functions that work row by row."
            )
    if not readers:
        raise unknown("predictor", name, spec.design.columns)
    if name in columns_of(*spec.recipe.offset.nodes):
        raise MultinomialError(f"{what} is not available for {name!r}, which is in an offset.")


def check_dose(spec: Specification, name: Any, what: str) -> None:
    """Refuse a name unless it is a column that enters the model as a number."""
    check_followed(spec, name, what)
    variables = (spec.design.variables[text] for text in spec.design.readers[name])
    if not is_number(spec.templates[name]) or all(each.levels for each in variables):
        raise MultinomialError(
            f"{what} needs a number, but {name!r} enters the model as a factor. For ordered "
            "groups, use trend_test."
        )


def terms_reading(spec: Specification, name: str) -> list[TermColumns]:
    readers = set(spec.design.readers[name])
    return [term for term in spec.design.terms if readers.intersection(term.variables)]


def modifiers(spec: Specification, name: str) -> list[str]:
    """List the other columns on which a column's effect depends."""
    texts = (text for term in terms_reading(spec, name) for text in term.variables)
    read = columns_of(*(spec.design.variables[text].node for text in texts))
    return [other for other in read if other != name]


def probes(sample: Sample, name: str) -> Array:
    """Return enough of a column's fitted values, ends included, to show any curve's shape."""

    def thinned(values: Array) -> Array:
        distinct = np.unique(values)
        places = np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_PROBES))
        return distinct[places.round().astype(int)]

    return sample.chunks().sum(
        lambda chunk: thinned(numbers(chunk.table.columns[name])),
        lambda left, right: thinned(np.concatenate([left, right])),
    )


def weighted_quantiles(values: Array, weights: Array, shares: Any) -> Array:
    """Return the values that have these shares of the weight below them.

    A share that falls between two values gives their mean, as the usual median does.
    """
    order = np.argsort(values)
    order = order[weights[order] > 0]
    below = np.cumsum(weights[order]) / weights.sum()
    sides = [np.searchsorted(below, np.add(shares, rounding)) for rounding in (-1e-11, 1e-11)]
    return values[order[np.minimum(sides, len(order) - 1)]].mean(axis=0)


def fitted_quantiles(sample: Sample, name: str, shares: list[float], instead: str) -> Array:
    """Return a column's weighted quantiles in the fitted rows."""
    if not sample.is_local:
        raise MultinomialError(f"A Dask frame can't give exact quantiles of {name!r}: {instead}.")
    parts = sample.chunks().sum(lambda chunk: [[numbers(chunk.table.columns[name]), chunk.totals]])
    values, weights = np.hstack(parts)
    return weighted_quantiles(values, weights, shares)


def shares_between(sample: Sample, name: str, edges: Array) -> Array:
    """Return the share of the fitted rows' weight that lies in each bin."""

    def tally(chunk: Chunk) -> tuple[Array, float]:
        x = numbers(chunk.table.columns[name])
        return np.histogram(x, edges, weights=chunk.totals)[0], chunk.totals.sum()

    inside, total = sample.chunks().sum(tally)
    return inside / total

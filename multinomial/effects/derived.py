"""Refusing to move a column while one that was computed from it, such as its square, stays."""

from collections.abc import Collection
from typing import Any

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.effects.relations import Relation, Values, relations_among
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.nodes import Column, columns_of
from multinomial.formula.tree import name_text
from multinomial.formula.values import Factor, Logical, as_factor, is_number, numbers
from multinomial.inference.analysis import Analysis, statistic
from multinomial.numerics import Array

# The search for products takes time as the cube of the columns.
_MOST_COLUMNS, _MOST_LEVELS = 500, 20
_MOST_ROWS, _MOST_VALUES = 5000, 500_000


def _some_rows(sample: Sample, names: list[str], transforms: list[str]) -> Array:
    """Return columns, and then variables of the formula, in a seeded choice of the fitted rows."""
    share = min(_MOST_ROWS, _MOST_VALUES / len(names)) / sample.dropped.kept
    variables = [sample.design.variables[text] for text in transforms]

    def of_chunk(chunk: Chunk) -> list[Array]:
        chosen = np.random.default_rng(0).random(chunk.table.n_rows) < share
        table = chunk.table.take(np.flatnonzero(chosen))
        columns = (table.columns[name] for name in names)
        plain = [numbers(each) if is_number(each) else as_factor(each).codes for each in columns]
        return [np.vstack([*plain, *(each.values(table) for each in variables)], dtype=float)]

    return np.hstack(sample.chunks(collapse=False).sum(of_chunk))


@statistic
def derived_columns(analysis: Analysis) -> tuple[tuple[Any, ...], ...]:
    """Find the fields of each `Relation` among the predictors. They hold no row's value."""
    spec, templates = analysis.spec, analysis.spec.templates
    names = [name for name in spec.recipe.predictors if is_number(templates[name])]
    n_numbers = len(names := names[:_MOST_COLUMNS])
    names += [n for n in spec.recipe.predictors if isinstance(templates[n], Factor | Logical)]
    if not n_numbers or len(names) < 2:
        return ()
    transforms = {
        text: read[0]
        for text, each in spec.design.variables.items()
        if len(each.coding.suffixes) == 1 and not each.levels and not isinstance(each.node, Column)
        if len(read := columns_of(each.node)) == 1
    }
    x, *copies = (_some_rows(each.sample, names, list(transforms)) for each in analysis.copies[:2])
    # A square that was imputed as just another variable is a square only where it was observed.
    if copies and (observed := (x == copies[0]).all(axis=0)).sum() >= 30:
        x = x[:, observed]
    labels = [(name, name_text(name)) for name in names] + [(n, t) for t, n in transforms.items()]
    plain: list[Values] = []
    factors: list[Values] = []
    others: list[Values] = []
    for at, (label, own) in enumerate(zip(labels, x, strict=True)):
        if not np.isfinite(own).all() or len(levels := np.unique(own)) < 2:
            continue
        kind = plain if at < n_numbers else factors if at < len(names) else others
        kind.append(Values(*label, own))
        as_levels = any(
            spec.design.variables[t].levels for t in spec.design.readers.get(label[0], ())
        )
        if (kind is factors or (kind is plain and as_levels)) and len(levels) <= _MOST_LEVELS:
            text = label[1] if kind is factors else f"factor({label[1]})"
            others += [Values(label[0], text, 1.0 * (own == level)) for level in levels]
    return tuple(map(tuple, relations_among(plain, factors, others[: _MOST_COLUMNS - len(plain)])))


def check_moved(analysis: Analysis, moved: Collection[str], slope: bool = False) -> None:
    """Refuse to move some columns together, if that would break a relation with another.

    A step, such as an age group beside age, has an effect of its own and leaves a `slope` alone.
    """
    try:
        relations = [Relation(*each) for each in derived_columns(analysis)] if moved else []
    except MultinomialError:  # the fit was stored with neither relations nor rows
        return
    for made, sources, term, is_step in relations:
        source_moves = any(name in moved for name in sources)
        if source_moves == (made in moved) or (is_step and (slope or not source_moves)):
            continue
        term = term or f"its expression, or a spline such as ns({name_text(sources[0])}, 3),"
        raise MultinomialError(
            f"In the fitted rows {made!r} is a function of {quoted(sources)}, so one can't change "
            f"while the {'others stay' if sources[1:] else 'other stays'} fixed. Fit from a "
            f"formula with {term} in place of {name_text(made)}."
        )
